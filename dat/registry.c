/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One lock covers this file. It is held across a provider's init and fini, which call back, so it
 * is recursive. No call on an open IA takes it, except the close.
 *
 * A fork does not wait for the lock, since its holder may be in the dynamic linker, waiting for the
 * fork. The child takes a new one instead, so every change here is published by a single store.
 */
#include "registry.h"

#include "base/log.h"
#include "catalog.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

/* Bits of DAT_DBG_TYPE. */
enum {
	LOG_FAULTS = 0x1,
	LOG_GENERAL = 0x2,
	LOG_CONF = 0x4,
	LOG_LOADING = 0x8,
};

enum {
	MAX_BAD_LINES_SHOWN = 100,
};

/* How near a key comes to the one wanted. */
enum fit {
	OTHER_NAME,
	OTHER_MAJOR,
	OLDER_MINOR,
	NOT_THREAD_SAFE,
	COMPATIBLE,
	EXACT,
};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct datr_provider *providers;
static struct datr_catalog *catalog;

static void renew_lock(void)
{
	static const pthread_mutex_t open_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

	memcpy(&lock, &open_lock, sizeof(lock));
}

__attribute__((constructor)) static void guard_fork(void)
{
	pthread_atfork(NULL, NULL, renew_lock);
}

/* At exit, other threads may still be at work. One that needs the catalog reads it again. */
__attribute__((destructor)) static void drop_catalog(void)
{
	if (pthread_mutex_trylock(&lock))
		return;

	struct datr_catalog *old = catalog;

	catalog = NULL;
	datr_catalog_free(old);
	pthread_mutex_unlock(&lock);
}

/* A thread cancelled while it read a file would keep the lock for ever. */
static int enter(void)
{
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&lock);
	return cancel;
}

static void leave(int cancel)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
}

/* Starts with the place, as a compiler's message does, so it cannot go through dapl_log(). */
static void report_line(const struct dapl_settings *settings, unsigned line, const char *fault)
{
	if (!(settings->registry_log_mask & LOG_FAULTS))
		return;
	if (settings->registry_log_to & DAPL_LOG_TO_STDERR)
		fprintf(stderr, "%s:%u: %s\n", catalog->path, line, fault);
	if (settings->registry_log_to & DAPL_LOG_TO_SYSLOG)
		syslog(LOG_USER | LOG_WARNING, "%s:%u: %s", catalog->path, line, fault);
}

static void report_catalog(const struct dapl_settings *settings)
{
	unsigned bad = 0;

	dapl_log(LOG_GENERAL, "dat.conf: %s", *catalog->path ? catalog->path : "none");
	if (*catalog->fault)
		dapl_log(LOG_FAULTS, "%s: %s", catalog->path, catalog->fault);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!entry->fault)
			dapl_log(LOG_CONF, "%s %s: %s \"%s\"", entry->line ? "read" : "discovered",
				 entry->name, entry->library, entry->params);
		else if (++bad <= MAX_BAD_LINES_SHOWN)
			report_line(settings, entry->line, entry->fault);
	}
	if (bad > MAX_BAD_LINES_SHOWN)
		dapl_log(LOG_FAULTS, "%s: %u more bad lines; datinfo lists them", catalog->path,
			 bad - MAX_BAD_LINES_SHOWN);
}

static bool have_catalog(void)
{
	struct dapl_settings settings;

	if (catalog)
		return true;
	dapl_settings_read(&settings, "registry");
	dapl_log_configure(settings.registry_log_mask, settings.registry_log_to);
	catalog = datr_catalog_read(&settings, NULL);
	if (catalog)
		report_catalog(&settings);
	return catalog != NULL;
}

static void describe(const struct datr_entry *entry, DAT_PROVIDER_INFO *info)
{
	*info = (DAT_PROVIDER_INFO){ .dapl_version_major = entry->major,
				     .dapl_version_minor = entry->minor,
				     .is_thread_safe = entry->thread_safe ? DAT_TRUE : DAT_FALSE };
	snprintf(info->ia_name, sizeof(info->ia_name), "%s", entry->name);
}

static enum fit fit(const DAT_PROVIDER_INFO *key, const DAT_PROVIDER_INFO *wanted)
{
	if (strncmp(key->ia_name, wanted->ia_name, sizeof(key->ia_name)) != 0)
		return OTHER_NAME;
	if (key->dapl_version_major != wanted->dapl_version_major)
		return OTHER_MAJOR;
	if (key->dapl_version_minor < wanted->dapl_version_minor)
		return OLDER_MINOR;
	if (wanted->is_thread_safe && !key->is_thread_safe)
		return NOT_THREAD_SAFE;
	if (key->dapl_version_minor != wanted->dapl_version_minor ||
	    !key->is_thread_safe != !wanted->is_thread_safe)
		return COMPATIBLE;
	return EXACT;
}

static enum fit entry_fit(const struct datr_entry *entry, const DAT_PROVIDER_INFO *wanted)
{
	DAT_PROVIDER_INFO key;

	if (!datr_entry_usable(entry) || strcmp(entry->name, wanted->ia_name) != 0)
		return OTHER_NAME;
	describe(entry, &key);
	return fit(&key, wanted);
}

/* Returns the link to the first provider that fits so, or the empty link at the end. */
static struct datr_provider **find(const DAT_PROVIDER_INFO *wanted, enum fit how)
{
	struct datr_provider **link = &providers;

	while (*link && fit(&(*link)->info, wanted) != how)
		link = &(*link)->next;
	return link;
}

DAPL_EXPORT DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider,
						 const DAT_PROVIDER_INFO *provider_info)
{
	if (!provider)
		return DAPL_BAD_ARG(1);
	if (!provider_info)
		return DAPL_BAD_ARG(2);

	struct datr_provider *added = calloc(1, sizeof(*added));

	if (!added)
		return DAPL_NO_MEMORY;
	added->table = provider;
	added->info = *provider_info;

	int cancel = enter();
	struct datr_provider **link = find(provider_info, EXACT);
	bool taken = *link != NULL;

	if (!taken)
		*link = added;
	leave(cancel);

	if (!taken)
		return DAT_SUCCESS;
	free(added);
	return DAT_ERROR(DAT_PROVIDER_ALREADY_REGISTERED, DAT_NO_SUBTYPE);
}

static DAT_RETURN remove_key(const DAT_PROVIDER_INFO *key)
{
	struct datr_provider **link = find(key, EXACT);
	struct datr_provider *found = *link;

	if (!found)
		return DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
	if (found->users)
		return DAT_ERROR(DAT_PROVIDER_IN_USE, DAT_NO_SUBTYPE);
	*link = found->next;
	free(found);
	return DAT_SUCCESS;
}

DAPL_EXPORT DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider,
						    const DAT_PROVIDER_INFO *provider_info)
{
	if (!provider)
		return DAPL_BAD_ARG(1);
	if (!provider_info)
		return DAPL_BAD_ARG(2);

	int cancel = enter();
	DAT_RETURN ret = remove_key(provider_info);

	leave(cancel);
	return ret;
}

static DAT_RETURN list_entries(DAT_COUNT room, DAT_COUNT *count, DAT_PROVIDER_INFO *list[])
{
	*count = 0;
	if (!have_catalog())
		return DAPL_NO_MEMORY;
	for (size_t i = 0; i < catalog->count && (room <= 0 || *count < room); i++) {
		const struct datr_entry *entry = &catalog->entries[i];

		if (!datr_entry_usable(entry) || entry->alternate)
			continue;
		if (room > 0 && list) {
			if (!list[*count])
				return DAPL_BAD_ARG(3);
			describe(entry, list[*count]);
		}
		++*count;
	}
	if (room <= 0)
		return DAPL_BAD_ARG(1);
	return list ? DAT_SUCCESS : DAPL_BAD_ARG(3);
}

DAPL_EXPORT DAT_RETURN dat_registry_list_providers(DAT_COUNT max_to_return,
						   DAT_COUNT *entries_returned,
						   DAT_PROVIDER_INFO *provider_list[])
{
	if (!entries_returned)
		return DAPL_BAD_ARG(2);

	int cancel = enter();
	DAT_RETURN ret = list_entries(max_to_return, entries_returned, provider_list);

	leave(cancel);
	return ret;
}

/* Programs try entry after entry, so only the first such failure is shown unasked. */
static void report_failure(const struct datr_entry *entry, const char *cause)
{
	static bool said;
	unsigned when = said ? LOG_LOADING : LOG_LOADING | LOG_FAULTS;

	if (entry->line)
		dapl_log(when, "%s:%u: %s: %s; run datinfo for the remedy", catalog->path,
			 entry->line, entry->name, cause);
	else
		dapl_log(when, "%s: %s; run datinfo for the remedy", entry->name, cause);
	said = true;
}

/* Takes over the library. */
static struct datr_provider *start(const struct datr_entry *entry,
				   const struct datr_library *library, bool *no_memory)
{
	DAT_PROVIDER_INFO key;

	describe(entry, &key);
	/* The call returns nothing, so errno is the only word of a lack of memory. */
	errno = 0;
	library->init(&key, entry->params);
	*no_memory = errno == ENOMEM;

	struct datr_provider *provider = *find(&key, EXACT);

	if (!provider) {
		if (!*no_memory)
			report_failure(entry, "the provider did not accept this entry");
		datr_library_unload(library);
		return NULL;
	}
	provider->library = *library;
	dapl_log(LOG_LOADING, "%s: loaded %s", entry->name, entry->library);
	return provider;
}

/* Entries that fit equally are alternatives: the first whose library loads is the one. */
static struct datr_provider *load(const DAT_PROVIDER_INFO *wanted, enum fit how, bool *no_memory)
{
	const struct datr_entry *failed = NULL;
	char cause[256];

	for (size_t i = 0; i < catalog->count; i++) {
		const struct datr_entry *entry = &catalog->entries[i];
		struct datr_library library;

		if (entry_fit(entry, wanted) != how)
			continue;

		const char *error = datr_library_load(&library, entry->library);

		if (!error)
			return start(entry, &library, no_memory);
		failed = entry;
		snprintf(cause, sizeof(cause), "%s", error);
	}
	if (failed)
		report_failure(failed, cause);
	return NULL;
}

static DAT_RETURN explain_miss(const DAT_PROVIDER_INFO *wanted)
{
	static const DAT_RETURN_SUBTYPE subtypes[] = {
		[OTHER_NAME] = DAT_NAME_NOT_REGISTERED,
		[OTHER_MAJOR] = DAT_MAJOR_NOT_FOUND,
		[OLDER_MINOR] = DAT_MINOR_NOT_FOUND,
		[NOT_THREAD_SAFE] = DAT_THREAD_SAFETY_NOT_FOUND,
	};
	enum fit best = OTHER_NAME;

	for (size_t i = 0; i < catalog->count; i++)
		best = DAPL_MAX(best, entry_fit(&catalog->entries[i], wanted));
	for (const struct datr_provider *provider = providers; provider; provider = provider->next)
		best = DAPL_MAX(best, fit(&provider->info, wanted));
	return best >= COMPATIBLE ? DATR_NO_LIBRARY
				  : DAT_ERROR(DAT_PROVIDER_NOT_FOUND, subtypes[best]);
}

static DAT_RETURN get(const DAT_PROVIDER_INFO *wanted, struct datr_provider **out)
{
	if (!have_catalog())
		return DAPL_NO_MEMORY;
	for (enum fit how = EXACT; how >= COMPATIBLE; how--) {
		struct datr_provider *provider = *find(wanted, how);
		bool no_memory = false;

		if (!provider)
			provider = load(wanted, how, &no_memory);
		if (!provider && no_memory)
			return DAPL_NO_MEMORY;
		if (provider) {
			provider->users++;
			*out = provider;
			return DAT_SUCCESS;
		}
	}
	return explain_miss(wanted);
}

DAT_RETURN datr_provider_get(const DAT_PROVIDER_INFO *wanted, struct datr_provider **provider)
{
	int cancel = enter();
	DAT_RETURN ret = get(wanted, provider);

	leave(cancel);
	return ret;
}

void datr_provider_put(struct datr_provider *provider)
{
	int cancel = enter();

	if (--provider->users == 0 && provider->library.handle) {
		struct datr_library library = provider->library;
		DAT_PROVIDER_INFO key = provider->info;

		if (library.fini)
			library.fini(&key);
		/* A table that fini left behind would dangle. */
		remove_key(&key);
		datr_library_unload(&library);
		dapl_log(LOG_LOADING, "%s: unloaded", key.ia_name);
	}
	leave(cancel);
}

void datr_provider_leave_query(struct datr_provider *provider)
{
	int cancel = enter();

	provider->queries++;
	leave(cancel);
}

struct datr_provider *datr_provider_claim_query(const DAT_PROVIDER *table)
{
	int cancel = enter();
	struct datr_provider *provider = providers;

	while (provider && !(provider->table == table && provider->queries))
		provider = provider->next;
	if (provider)
		provider->queries--;
	leave(cancel);
	return provider;
}
