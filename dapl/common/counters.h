/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of an IA, an endpoint or an EVD, as the extensions present them. */
#ifndef DAPL_COUNTERS_H
#define DAPL_COUNTERS_H

#include "base/util.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_ng_extensions.h>

DAT_RETURN dapl_counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *out, bool reset);
DAT_RETURN dapl_counters_print(DAT_HANDLE handle, int which, bool reset);
DAT_RETURN dapl_counters_errors(DAT_EP_HANDLE handle, DAT_NG_ERROR_COUNTERS *out, bool reset);
DAT_RETURN dapl_counters_sample(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type, bool start);

#endif
