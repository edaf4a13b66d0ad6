/* SPDX-License-Identifier: BSD-2-Clause */
/* For source compatibility: libdat.so.1 refuses to register a DAT 1.2 provider. */
#include <dat/udat_config.h>

#include <dat2/dat_registry.h>
