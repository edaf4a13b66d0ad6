/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libdat.so.1 is compiled against the DAT 2.0 headers, and declares for itself the few structures
 * that differ, as struct dat12_*. Handles, cookies and contexts pass through unchanged.
 *
 * Both libraries export the same names. So ours are defined with DAT12_CALL, and libdat2's are
 * called only through the `libdat2` table: a direct call would come back here.
 */
#ifndef DAT_COMPAT_LIBDAT2_H
#define DAT_COMPAT_LIBDAT2_H

#include "base/util.h"
#include "dat/handles.h"

#include <dat2/dat_registry.h>

/* Begins the definition of an exported function. */
#define DAT12_EXPORT(symbol, ...)                                                                  \
	DAPL_EXPORT DAT_RETURN compat_##symbol(__VA_ARGS__) __asm__(#symbol);                      \
	DAT_RETURN compat_##symbol(__VA_ARGS__)
#define DAT12_CALL(call, ...) DAT12_EXPORT(dat_##call, __VA_ARGS__)

/* Declares a member of a DAT 1.2 structure as its namesake in the DAT 2.0 structure is declared. */
#define DAT12_MEMBER(type, member)                                                                 \
	__typeof__(((type *)NULL)->member) member; // NOLINT(bugprone-macro-parentheses)

#define ON_OBJECT(kind, call, ...) LIBDAT2_CALL(call)
#define ON_IA(call, ...) LIBDAT2_CALL(call)
#define ON_ANY(call, ...) LIBDAT2_CALL(call)

struct libdat2 {
#define LIBDAT2_CALL(call) __typeof__(dat_##call) *call; // NOLINT(bugprone-macro-parentheses)
#include "dat/calls.def"
#include "dat/calls_2_0.def"
#undef LIBDAT2_CALL
	__typeof__(dat_ia_close) *ia_close;
	__typeof__(dat_registry_add_provider) *registry_add_provider;
	__typeof__(dat_registry_remove_provider) *registry_remove_provider;
	__typeof__(dat_strerror) *strerror;
	DAT_RETURN (*get_ia_handle)(DAT_IA_HANDLE handle, DAT_IA_HANDLE *translated);
};

#undef ON_OBJECT
#undef ON_IA
#undef ON_ANY

/* Filled in when this library is loaded. */
extern __attribute__((visibility("hidden"))) struct libdat2 libdat2;

/*
 * For the data path: the function that libdat2 would jump to, which saves that jump. A handle that
 * is no object's address goes to libdat2, which refuses it.
 */
#define DAT12_DIRECT(call, handle)                                                                 \
	(datr_object(handle) ? DAT_HANDLE_TO_PROVIDER(handle)->call##_func : libdat2.call)

/*
 * Translates a query's mask. DAT 2.0 inserted `count` bits at `position`, and `all` is every bit of
 * DAT 1.2. A mask with any other bit becomes one that the provider refuses.
 */
static inline uint64_t dat12_mask(uint64_t mask, uint64_t all, uint64_t position, unsigned count)
{
	uint64_t below = mask & (position - 1);

	return mask & ~all ? UINT64_MAX : below | (mask - below) << count;
}

#endif
