/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that only pass through to a provider. Every object starts with a pointer to its
 * provider's table, and the provider checks the rest, so a post costs a compare and a jump here.
 */
#include "handles.h"

#define FIRST(first, ...) first
#define CALL(call, ...) DAT_HANDLE_TO_PROVIDER(FIRST(__VA_ARGS__, 0))->call##_func(__VA_ARGS__)

/* Defines dat_CALL. Its first argument goes through `resolve`, which gives NULL to refuse it. */
#define DISPATCH(resolve, subtype, call, parameters, ...)                                          \
	DAPL_EXPORT DAT_RETURN dat_##call parameters                                               \
	{                                                                                          \
		FIRST(__VA_ARGS__, 0) = resolve(FIRST(__VA_ARGS__, 0));                            \
		if (unlikely(!FIRST(__VA_ARGS__, 0)))                                              \
			return DAT_ERROR(DAT_INVALID_HANDLE, subtype);                             \
		return CALL(call, __VA_ARGS__);                                                    \
	}

#define ON_OBJECT(kind, ...) DISPATCH(datr_object, DAT_INVALID_HANDLE_##kind, __VA_ARGS__)
#define ON_IA(...) DISPATCH(datr_ia, DAT_INVALID_HANDLE_IA, __VA_ARGS__)
#define ON_ANY(...) DISPATCH(datr_any, DAT_INVALID_HANDLE1, __VA_ARGS__)

#include "calls.def"
#include "calls_2_0.def"
