/* SPDX-License-Identifier: BSD-2-Clause */
/* The basic types of DAT 1.2. */
#include <dat/udat_config.h>

#include <dat2/dat_platform_specific.h>
