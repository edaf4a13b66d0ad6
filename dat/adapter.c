/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that open or close an IA. No lock is held while a provider does so. */
#include "handles.h"
#include "private.h"
#include "registry.h"

#include <string.h>

/* Returns false if the name is null or too long. */
static bool make_key(DAT_PROVIDER_INFO *key, const char *name, DAT_UINT32 major, DAT_UINT32 minor,
		     DAT_BOOLEAN thread_safe)
{
	*key = (DAT_PROVIDER_INFO){ .dapl_version_major = major,
				    .dapl_version_minor = minor,
				    .is_thread_safe = thread_safe };
	return name && memccpy(key->ia_name, name, '\0', sizeof(key->ia_name));
}

/*
 * Entries that differ in version or thread safety may share a name. Given the string that its own
 * table holds, a provider can tell from the address which of them is meant.
 */
static char *name_for(struct datr_provider *provider)
{
	const char *own = provider->table->device_name;

	return own && strcmp(own, provider->info.ia_name) == 0 ? (char *)own
							       : provider->info.ia_name;
}

static bool has_extensions(const DAT_PROVIDER *table, DAT_IA_HANDLE ia)
{
	DAT_IA_ATTR attr = { .extension_supported = DAT_EXTENSION_NONE };

	return table->ia_query_func(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL) == DAT_SUCCESS &&
	       attr.extension_supported != DAT_EXTENSION_NONE;
}

static DAT_RETURN open_ia(struct datr_provider *provider, DAT_COUNT length, DAT_EVD_HANDLE *evd,
			  DAT_IA_HANDLE *out)
{
	const DAT_PROVIDER *table = provider->table;
	DAT_IA_HANDLE ia = NULL;

	if (!evd)
		return DAPL_BAD_ARG(3);

	DAT_EVD_HANDLE given = *evd;
	DAT_RETURN ret = table->ia_open_func(name_for(provider), length, evd, &ia);

	if (ret != DAT_SUCCESS)
		return ret;

	DAT_IA_HANDLE number = datr_handle_new(ia, provider, has_extensions(table, ia));

	if (!number) {
		table->ia_close_func(ia, DAT_CLOSE_ABRUPT_FLAG);
		*evd = given;
		return DAPL_NO_MEMORY;
	}
	*out = number;
	return DAT_SUCCESS;
}

DAT_RETURN datr_open(const struct datr_request *request, DAT_COUNT async_event_qlen,
		     DAT_EVD_HANDLE *async_event_handle, DAT_IA_HANDLE *ia_handle)
{
	struct datr_provider *provider = NULL;

	if (!ia_handle)
		return DAPL_BAD_HANDLE(IA);

	DAT_RETURN ret = datr_provider_get(request, &provider);

	if (ret == DAT_SUCCESS)
		ret = open_ia(provider, async_event_qlen, async_event_handle, ia_handle);
	if (ret != DAT_SUCCESS && provider)
		datr_provider_put(provider);
	if (!request->probing)
		datr_note_open(request, ret);
	return ret;
}

DAPL_EXPORT DAT_RETURN dat_ia_openv(const DAT_NAME_PTR name, DAT_COUNT async_event_qlen,
				    DAT_EVD_HANDLE *async_event_handle, DAT_IA_HANDLE *ia_handle,
				    DAT_UINT32 dapl_major, DAT_UINT32 dapl_minor,
				    DAT_BOOLEAN thread_safety)
{
	struct datr_request request = { .for_1_2 = false };

	if (!make_key(&request.key, name, dapl_major, dapl_minor, thread_safety))
		return DAPL_BAD_ARG(1);
	return datr_open(&request, async_event_qlen, async_event_handle, ia_handle);
}

DAPL_EXPORT DAT_RETURN dapl_open_for_1_2(const DAT_NAME_PTR name, DAT_COUNT async_event_qlen,
					 DAT_EVD_HANDLE *async_event_handle,
					 DAT_IA_HANDLE *ia_handle, DAT_UINT32 dapl_major,
					 DAT_UINT32 dapl_minor, DAT_BOOLEAN thread_safety)
{
	struct datr_request request = { .for_1_2 = true };

	if (!make_key(&request.key, name, dapl_major, dapl_minor, thread_safety))
		return DAPL_BAD_ARG(1);
	return datr_open(&request, async_event_qlen, async_event_handle, ia_handle);
}

DAPL_EXPORT DAT_RETURN dat_ia_close(DAT_IA_HANDLE ia_handle, DAT_CLOSE_FLAGS ia_flags)
{
	struct datr_provider *provider = datr_handle_begin_close(ia_handle);

	if (!provider)
		return DAPL_BAD_HANDLE(IA);

	DAT_RETURN ret = provider->table->ia_close_func(datr_ia(ia_handle), ia_flags);

	datr_handle_end_close(ia_handle, ret == DAT_SUCCESS);
	if (ret == DAT_SUCCESS)
		datr_provider_put(provider);
	return ret;
}

#define NO_EXTENSIONS DAT_ERROR(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE)
#define BAD_HANDLE DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1)

static DAT_RETURN open_query(DAT_EXTENDED_OP op, va_list args)
{
	const char *name = va_arg(args, const char *);
	struct datr_request request = { .for_1_2 = false };
	struct datr_provider *provider = NULL;

	if (!name)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_ARG3);
	if (!make_key(&request.key, name, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_FALSE))
		return DAPL_BAD_ARG(1);

	DAT_RETURN ret = datr_provider_get(&request, &provider);

	if (ret != DAT_SUCCESS)
		return ret;

	DAT_HANDLE_EXTENDEDOP_FUNC extension = provider->table->handle_extendedop_func;

	ret = extension ? extension(name_for(provider), op, args) : NO_EXTENSIONS;
	if (ret == DAT_SUCCESS)
		datr_provider_leave_query(provider);
	else
		datr_provider_put(provider);
	datr_note_open(&request, ret);
	return ret;
}

static DAT_RETURN close_query(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	struct datr_provider *provider =
		datr_object(handle) ? datr_provider_claim_query(DAT_HANDLE_TO_PROVIDER(handle))
				    : NULL;

	if (!provider)
		return DAPL_BAD_HANDLE(IA);

	DAT_RETURN ret = provider->table->handle_extendedop_func(handle, op, args);

	if (ret == DAT_SUCCESS)
		datr_provider_put(provider);
	else
		datr_provider_leave_query(provider);
	return ret;
}

static DAPL_COLD DAT_RETURN unusual_extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	if (op & DAT_OPEN_EXTENSION_BASE)
		return open_query(op, args);
	if (op & DAT_CLOSE_EXTENSION_BASE)
		return close_query(handle, op, args);

	handle = datr_any(handle);
	if (!handle)
		return BAD_HANDLE;

	/* The table of a provider without extensions may end before their slot. */
	const DAT_PROVIDER *table = DAT_HANDLE_TO_PROVIDER(handle);

	if (datr_plain_ias && datr_table_is_plain(table))
		return NO_EXTENSIONS;
	return table->handle_extendedop_func(handle, op, args);
}

DAPL_EXPORT DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	DAT_RETURN ret;
	va_list args;

	va_start(args, op);
	if (likely(datr_object(handle) &&
		   !(op & (DAT_OPEN_EXTENSION_BASE | DAT_CLOSE_EXTENSION_BASE)) &&
		   !atomic_load_explicit(&datr_plain_ias, memory_order_relaxed)))
		ret = DAT_HANDLE_TO_PROVIDER(handle)->handle_extendedop_func(handle, op, args);
	else
		ret = unusual_extension(handle, op, args);
	va_end(args);
	return ret;
}

/* The question can be put to a provider only through an IA, so one is opened for it. */
static DAT_RETURN ask_related(char *name, char *other, DAT_HA_RELATIONSHIP *answer)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE handle = DAT_HANDLE_NULL;
	DAT_BOOLEAN related = DAT_FALSE;
	DAT_RETURN ret = dat_ia_open(name, 1, &evd, &handle);

	if (ret != DAT_SUCCESS)
		return ret;

	DAT_IA_HANDLE ia = datr_ia(handle);
	DAT_IA_HA_RELATED_FUNC ask = DAT_HANDLE_TO_PROVIDER(ia)->ia_ha_related_func;

	if (!ask || ask(ia, other, &related) != DAT_SUCCESS)
		*answer = DAT_HA_UNKNOWN;
	else
		*answer = related ? DAT_HA_TRUE : DAT_HA_FALSE;
	return dat_ia_close(handle, DAT_CLOSE_ABRUPT_FLAG);
}

DAPL_EXPORT DAT_RETURN dat_registry_providers_related(const DAT_NAME_PTR ia1_name,
						      const DAT_NAME_PTR ia2_name,
						      DAT_HA_RELATIONSHIP *related)
{
	DAT_HA_RELATIONSHIP first = DAT_HA_UNKNOWN, second = DAT_HA_UNKNOWN;

	if (!ia1_name)
		return DAPL_BAD_ARG(1);
	if (!ia2_name)
		return DAPL_BAD_ARG(2);
	if (!related)
		return DAPL_BAD_ARG(3);

	DAT_RETURN ret = ask_related(ia1_name, ia2_name, &first);

	if (ret == DAT_SUCCESS)
		ret = ask_related(ia2_name, ia1_name, &second);
	if (ret != DAT_SUCCESS)
		return ret;

	if (first == DAT_HA_UNKNOWN)
		*related = second;
	else if (second == DAT_HA_UNKNOWN || second == first)
		*related = first;
	else
		*related = DAT_HA_CONFLICTING;
	return DAT_SUCCESS;
}
