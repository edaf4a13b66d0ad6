/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What libdat2 exports for libdat.so.1 and datinfo alone. The first two take and return what the
 * DAT 2.0 calls of like name do, but they see the names that a DAT 1.2 program should see.
 */
#ifndef DAT_PRIVATE_H
#define DAT_PRIVATE_H

#include <dat2/udat.h>

DAT_RETURN dapl_open_for_1_2(const DAT_NAME_PTR name, DAT_COUNT async_event_qlen,
			     DAT_EVD_HANDLE *async_event_handle, DAT_IA_HANDLE *ia_handle,
			     DAT_UINT32 dapl_major, DAT_UINT32 dapl_minor,
			     DAT_BOOLEAN thread_safety);

DAT_RETURN dapl_list_for_1_2(DAT_COUNT max_to_return, DAT_COUNT *entries_returned,
			     DAT_PROVIDER_INFO *provider_list[]);

/* From now on each name opens its own adapter, whatever DAT_ADAPTER says. */
void dapl_ignore_adapter_override(void);

#endif
