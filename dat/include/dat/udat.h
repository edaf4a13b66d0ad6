/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT 1.2 user API. Link with -ldat; see dat-1.2(7). */
#include <dat/udat_config.h>

#include <dat2/udat.h>
