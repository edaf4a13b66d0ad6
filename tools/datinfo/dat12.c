/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a DAT 1.2 program sees. datinfo is a DAT 2.0 program, so it loads libdat.so.1 by hand, and
 * only in child processes. The two calls used here have the same arguments in both versions.
 */
#include "datinfo.h"

#include "dat/library.h"

#include <dlfcn.h>

static const char library_name[] = "libdat.so.1";

static void *find_call(const char *name)
{
	char directory[PATH_MAX], path[PATH_MAX];

	datr_library_directory(directory);

	void *library = dlopen(datr_library_in(directory, library_name, path) ? path : library_name,
			       RTLD_NOW | RTLD_LOCAL);
	void *call = library ? dlvsym(library, name, "DAT_1.2") : NULL;

	if (!call)
		tool_fail("%s", dlerror());
	return call;
}

/* DAT 2.0 inserted two subtypes, at 26 and 88. datinfo explains errors by their 2.0 numbers. */
static DAT_RETURN renumber(DAT_RETURN ret)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(ret);

	return ret + (subtype >= 26) + (subtype >= 87);
}

DAT_RETURN open_entry_1_2(struct tool_adapter *adapter, const struct datr_entry *entry)
{
	__typeof__(dat_ia_openv) *open_1_2 = find_call("dat_ia_openv");

	snprintf(adapter->name, sizeof(adapter->name), "%s", entry->name);
	return renumber(open_1_2(adapter->name, TOOL_ASYNC_EVENTS, &adapter->async_evd,
				 &adapter->ia, 1, 2, entry->thread_safe ? DAT_TRUE : DAT_FALSE));
}

static void fetch_list(void *argument)
{
	__typeof__(dat_registry_list_providers) *list = find_call("dat_registry_list_providers");
	struct listing *listing = argument;
	DAT_PROVIDER_INFO *pointers[MAX_LISTED];

	for (size_t i = 0; i < MAX_LISTED; i++)
		pointers[i] = &listing->entries[i];
	if (list(MAX_LISTED, &listing->count, pointers) != DAT_SUCCESS)
		tool_fail("dat_registry_list_providers failed");
	listing->count = MIN(listing->count, MAX_LISTED);
	listing->known = true;
}

static void try_to_list(void *argument)
{
	struct listing *listing = argument;

	tool_try(fetch_list, listing, &listing->failure);
}

void list_1_2(struct listing *listing)
{
	struct tool_failure failure;

	*listing = (struct listing){ .known = false };
	if (run_in_child(try_to_list, listing, sizeof(*listing), tool_timeout, &failure) !=
	    STATUS_OK)
		*listing = (struct listing){ .failure = failure };
}
