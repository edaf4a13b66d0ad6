/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that take a handle of any kind, and those on a handle that is no longer valid. */
#include "common/api/api.h"

#include <string.h>

static struct dapl_object *any_object_from(DAT_HANDLE handle)
{
	for (int kind = 0; kind < DAPL_KIND_AH; kind++)
		if (dapl_object_from(handle, kind))
			return handle;
	return NULL;
}

DAT_RETURN dapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	__atomic_store_n(&object->context.as_64, context.as_64, __ATOMIC_RELEASE);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (!context)
		return DAPL_BAD_ARG(2);
	context->as_64 = __atomic_load_n(&object->context.as_64, __ATOMIC_ACQUIRE);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (!type)
		return DAPL_BAD_ARG(2);
	*type = object->kind;
	return DAT_SUCCESS;
}

static atomic_bool inherited;

void dapl_handles_inherited(void)
{
	inherited = true;
}

/* A child's exit handlers often tidy up what the parent made. That is no fault. */
static void explain_stale(const char *call)
{
	if (inherited && !strstr(call, "_free") && !strstr(call, "_disconnect") &&
	    atomic_exchange(&inherited, false) && dapl_log_enabled(DAPL_LOG_ERROR | DAPL_LOG_WARN))
		dapl_log_fault(
			"dat_%s was given an invalid handle; this process was forked with an "
			"adapter open, and handles do not survive a fork: open the adapter "
			"after it",
			call);
}

#define ON_OBJECT(kind, ...) ON_ANY(__VA_ARGS__)
#define ON_IA(...) ON_ANY(__VA_ARGS__)
#define ON_ANY(call, parameters, ...)                                                              \
	static DAPL_COLD DAT_RETURN stale_##call parameters                                        \
	{                                                                                          \
		explain_stale(#call);                                                              \
		return working.call##_func(__VA_ARGS__);                                           \
	}

static DAT_PROVIDER working, stale;

#include "dat/calls.def"
#include "dat/calls_2_0.def"

static DAT_RETURN stale_extension(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	explain_stale("extension_op");
	return working.handle_extendedop_func(handle, op, args);
}

#undef ON_ANY
#define ON_ANY(call, ...) stale.call##_func = stale_##call;

const DAT_PROVIDER *dapl_stale_table(const DAT_PROVIDER *calls)
{
	working = stale = *calls;
#include "dat/calls.def"
#include "dat/calls_2_0.def"
	stale.handle_extendedop_func = stale_extension;
	return &stale;
}
