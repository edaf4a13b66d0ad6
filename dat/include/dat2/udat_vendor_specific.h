/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved by DAT for vendor additions. Ours are in dat_ng_extensions.h. */
#ifndef DAT2_UDAT_VENDOR_SPECIFIC_H
#define DAT2_UDAT_VENDOR_SPECIFIC_H

#include <dat2/dat_vendor_specific.h>

#endif
