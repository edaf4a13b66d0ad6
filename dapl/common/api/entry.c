/* SPDX-License-Identifier: BSD-2-Clause */
/* What the registry sees of this library: one table for each dat.conf entry that names it. */
#include "common/api/api.h"

#include <stdlib.h>
#include <string.h>

#define FILL_SLOT(name) .name##_func = dapl_##name,

static const DAT_PROVIDER calls = { .device_name = "",
				    .lmr_sync_rdma_read_func = dapl_lmr_sync,
				    .lmr_sync_rdma_write_func = dapl_lmr_sync,
				    DAPL_CALLS(FILL_SLOT) };

static struct dapl_list entries = DAPL_LIST_INIT(entries);
static struct dapl_lock entries_lock;

/*
 * Entries that differ only in version or thread safety share a name. Our registry tells them apart
 * by passing the table's own string; for another's, the newest is the best guess.
 */
const struct dapl_entry *dapl_entry_find(const char *name)
{
	const struct dapl_entry *found = NULL;

	dapl_lock(&entries_lock);
	dapl_list_for_each(link, &entries) {
		const struct dapl_entry *entry = container_of(link, struct dapl_entry, link);

		if (name && strcmp(name, entry->info.ia_name) == 0)
			found = entry;
		if (name == entry->table.device_name)
			break;
	}
	dapl_unlock(&entries_lock);
	return found;
}

static void forget(struct dapl_entry *entry)
{
	dapl_lock(&entries_lock);
	dapl_list_remove(&entry->link);
	dapl_unlock(&entries_lock);
	free(entry);
}

static void lock_entries(void)
{
	dapl_lock(&entries_lock);
}

static void unlock_entries(void)
{
	dapl_unlock(&entries_lock);
}

/* The registry keeps an entry here only while one of its adapters is open. */
static void after_fork_in_child(void)
{
	if (!dapl_list_empty(&entries))
		dapl_handles_inherited();
	unlock_entries();
}

static __attribute__((constructor)) void on_load(void)
{
	dapl_objects_init(dapl_stale_table(&calls));
	pthread_atfork(lock_entries, unlock_entries, after_fork_in_child);
	dapl_fork_install_handlers();
}

DAPL_EXPORT void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params);
DAPL_EXPORT void dat_provider_fini(const DAT_PROVIDER_INFO *info);

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *params)
{
	size_t length = params ? strlen(params) : 0;
	struct dapl_entry *entry = calloc(1, sizeof(*entry) + length + 1);

	if (!entry)
		return;
	entry->info = *info;
	entry->table = calls;
	entry->table.device_name = entry->info.ia_name;
	if (length)
		memcpy(entry->params, params, length + 1);

	dapl_lock(&entries_lock);
	dapl_list_append(&entries, &entry->link);
	dapl_unlock(&entries_lock);
	if (dat_registry_add_provider(&entry->table, info) != DAT_SUCCESS)
		forget(entry);
}

static bool same_key(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b)
{
	return strcmp(a->ia_name, b->ia_name) == 0 &&
	       a->dapl_version_major == b->dapl_version_major &&
	       a->dapl_version_minor == b->dapl_version_minor &&
	       a->is_thread_safe == b->is_thread_safe;
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	struct dapl_entry *found = NULL;

	dapl_lock(&entries_lock);
	dapl_list_for_each(link, &entries) {
		struct dapl_entry *entry = container_of(link, struct dapl_entry, link);

		if (same_key(&entry->info, info))
			found = entry;
	}
	dapl_unlock(&entries_lock);

	if (found &&
	    DAT_GET_TYPE(dat_registry_remove_provider(&found->table, info)) != DAT_PROVIDER_IN_USE)
		forget(found);
}
