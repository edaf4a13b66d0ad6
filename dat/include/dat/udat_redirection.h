/* SPDX-License-Identifier: BSD-2-Clause */
/* For source compatibility: no DAT 1.2 handle has a table that these macros could use. */
#include <dat/udat_config.h>

#include <dat2/udat_redirection.h>
