/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved by DAT 1.2 for vendor additions. */
#include <dat/udat_config.h>

#include <dat2/dat_vendor_specific.h>
