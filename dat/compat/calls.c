/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that have no structure to translate, and those that concern the registry. */
#include "dat/private.h"
#include "regions.h"
#include "status.h"

#define UNWRAP(...) __VA_ARGS__
#define PASS_ON(call, parameters, ...)                                                             \
	DAT12_CALL(call, UNWRAP parameters)                                                        \
	{                                                                                          \
		return dat12_status(libdat2.call(__VA_ARGS__));                                    \
	}

#define ON_OBJECT(kind, ...) PASS_ON(__VA_ARGS__)
#define ON_IA(...) PASS_ON(__VA_ARGS__)
#define ON_ANY(...) PASS_ON(__VA_ARGS__)

#include "dat/calls.def"

DAT12_CALL(cr_reject, DAT_CR_HANDLE cr)
{
	return dat12_status(libdat2.cr_reject(cr, 0, NULL));
}

/* Set while libdat2 may be loading a provider for this thread. It loads only DAT 2.0 providers. */
static _Thread_local bool loading;

DAT12_CALL(ia_openv, const DAT_NAME_PTR name, DAT_COUNT async_event_qlen, DAT_EVD_HANDLE *async_evd,
	   DAT_IA_HANDLE *ia, DAT_UINT32 major, DAT_UINT32 minor, DAT_BOOLEAN thread_safe)
{
	loading = true;
	DAT_RETURN ret =
		dapl_open_for_1_2(name, async_event_qlen, async_evd, ia, major, minor, thread_safe);
	loading = false;
	return dat12_status(ret);
}

DAT12_CALL(ia_close, DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	DAT_RETURN ret = libdat2.ia_close(ia, flags);

	if (ret == DAT_SUCCESS)
		dat12_regions_remove_all(ia);
	return dat12_status(ret);
}

DAT12_CALL(registry_list_providers, DAT_COUNT room, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
	loading = true;
	DAT_RETURN ret = dapl_list_for_1_2(room, count, list);
	loading = false;
	return dat12_status(ret);
}

/*
 * uDAPL 2.1's providers import the next three without a version, so in a DAT 1.2 program they bind
 * to ours, and must be passed on. A table of DAT 1.2 functions is refused: libdat2 cannot call it.
 */
DAT12_CALL(registry_add_provider, const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	if (table && info && info->dapl_version_major != DAT_VERSION_MAJOR && !loading)
		return dat12_status(DAPL_UNSUPPORTED);
	return dat12_status(libdat2.registry_add_provider(table, info));
}

DAT12_CALL(registry_remove_provider, const DAT_PROVIDER *table, const DAT_PROVIDER_INFO *info)
{
	return dat12_status(libdat2.registry_remove_provider(table, info));
}

DAT12_EXPORT(dats_get_ia_handle, unsigned long handle, DAT_IA_HANDLE *translated)
{
	return dat12_status(libdat2.get_ia_handle(dapl_pointer(handle), translated));
}
