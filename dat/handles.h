/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The consumer knows an IA by a small number, and its provider by a pointer. Nothing here takes a
 * lock or allocates, so it is safe from a provider's threads, a malloc hook and a forked child.
 */
#ifndef DAT_HANDLES_H
#define DAT_HANDLES_H

#include "base/util.h"

#include <dat2/dat_registry.h>

enum {
	DATR_NUMBERS = 65536, /* no object lies at an address below this */
	DATR_MAX_OPEN = 4096,
};

struct datr_provider;

/*
 * Each of these gives the provider's pointer for a handle, or NULL if it is not an IA, not an
 * object other than an IA, or neither.
 */
DAT_IA_HANDLE datr_ia(DAT_IA_HANDLE handle);

DAPL_INLINE DAT_HANDLE datr_object(DAT_HANDLE handle)
{
	return likely((uintptr_t)handle >= DATR_NUMBERS) ? handle : NULL;
}

DAPL_INLINE DAT_HANDLE datr_any(DAT_HANDLE handle)
{
	return likely(datr_object(handle)) ? handle : datr_ia(handle);
}

/* Gives a number to an IA that has just opened. Returns NULL if DATR_MAX_OPEN are open already. */
DAT_IA_HANDLE datr_handle_new(DAT_IA_HANDLE ia, struct datr_provider *provider, bool extended);

/*
 * Returns the IA's provider to one closing thread, and NULL to any other. The number still
 * translates until datr_handle_end_close() is told that the IA has gone.
 */
struct datr_provider *datr_handle_begin_close(DAT_IA_HANDLE handle);
void datr_handle_end_close(DAT_IA_HANDLE handle, bool closed);

/* How many open IAs have no extensions, and whether one of them uses this table. */
extern __attribute__((visibility("hidden"))) atomic_uint datr_plain_ias;
bool datr_table_is_plain(const DAT_PROVIDER *table);

/* For providers: turns a number into their pointer, or their pointer into its number. */
DAPL_EXPORT DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *translated);

#endif
