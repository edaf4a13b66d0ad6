/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that take a handle of any kind. */
#include "common/api/api.h"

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
