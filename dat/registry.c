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
#include "history.h"
#include "private.h"
#include "report.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOT_FOUND(subtype) DAT_ERROR(DAT_PROVIDER_NOT_FOUND, subtype)

/* How well a key matches the one that a program wants, from worst to best. */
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
static struct datr_catalog *catalogs[2]; /* for DAT 2.0 and for DAT 1.2 */
static atomic_uint catalog_holders;
static struct datr_catalog *devices; /* read when a failure first has to be explained */
static bool may_discover, have_override;
static char adapter_override[DAT_NAME_MAX_LENGTH];

static void renew_lock(void)
{
	static const pthread_mutex_t open_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

	memcpy(&lock, &open_lock, sizeof(lock));
}

__attribute__((constructor)) static void guard_fork(void)
{
	pthread_atfork(NULL, NULL, renew_lock);
}

/* At exit, other threads may still be at work. One that needs a catalog reads it again. */
__attribute__((destructor)) static void drop_catalogs(void)
{
	if (pthread_mutex_trylock(&lock))
		return;
	datr_history_end(devices);
	datr_catalog_free(devices);
	devices = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(catalogs) && !catalog_holders; i++) {
		struct datr_catalog *old = catalogs[i];

		catalogs[i] = NULL;
		datr_catalog_free(old);
	}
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

static const struct datr_catalog *catalog_of(bool for_1_2)
{
	struct datr_catalog *catalog = catalogs[for_1_2];
	struct datr_settings settings;

	if (catalog)
		return catalog;
	dapl_settings_read(datr_setting_table, "registry", &settings);
	datr_report_configure(settings.registry_log_mask, settings.registry_log_to);
	if (settings.adapter && !have_override)
		snprintf(adapter_override, sizeof(adapter_override), "%s", settings.adapter);
	have_override = true;
	may_discover = settings.discover;

	catalog = for_1_2 ? datr_catalog_read_1_2(&settings, NULL)
			  : datr_catalog_read(&settings, NULL);
	catalogs[for_1_2] = catalog;
	if (catalog)
		datr_report_catalog(catalog);
	return catalog;
}

/* Only the names matter, so no interface need be chosen. May be NULL. */
static const struct datr_catalog *devices_present(void)
{
	if (!devices && may_discover)
		devices = datr_catalog_of_devices("lo");
	return devices;
}

const struct datr_catalog *datr_catalog_hold(bool for_1_2)
{
	int cancel = enter();
	const struct datr_catalog *catalog = catalog_of(for_1_2);

	if (catalog)
		catalog_holders++;
	leave(cancel);
	return catalog;
}

void datr_catalog_release(void)
{
	catalog_holders--;
}

const char *datr_adapter_override(void)
{
	return *adapter_override ? adapter_override : NULL;
}

DAPL_EXPORT void dapl_ignore_adapter_override(void)
{
	int cancel = enter();

	have_override = true;
	adapter_override[0] = '\0';
	leave(cancel);
}

void datr_note_open(const struct datr_request *request, DAT_RETURN ret)
{
	int cancel = enter();
	const struct datr_catalog *catalog = catalogs[request->for_1_2];
	struct datr_attempt attempt = {
		.name = *adapter_override ? adapter_override : request->key.ia_name,
		.ret = ret,
		.probing = request->probing,
	};

	attempt.entry = catalog ? datr_catalog_find(catalog, attempt.name) : NULL;
	datr_history_add(&attempt, ret == DAT_SUCCESS ? NULL : devices_present());
	leave(cancel);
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
	datr_entry_key(entry, &key);
	return fit(&key, wanted);
}

/* Returns the link to the first provider that matches in that way, or the list's last link. */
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
		return NOT_FOUND(DAT_NAME_NOT_REGISTERED);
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

/* One attempt to find a provider. */
struct lookup {
	const struct datr_catalog *catalog;
	struct datr_request request;
	bool no_memory;
};

/*
 * dat_provider_init() has no argument for the platform string, so what the ofi provider needs of it
 * follows the IA parameters. Returns NULL if memory runs out.
 */
static char *params_of(const struct datr_entry *entry)
{
	bool ofi = datr_library_same(entry->library, DATR_LIBRARY_OFI);
	const char *fabric = ofi ? entry->fabric : NULL;
	const char *domain = fabric ? entry->domain : NULL;
	char *params;

	if (asprintf(&params, "%s%s%s%s%s%s%s", entry->params, fabric ? " " DATR_FABRIC_WORD : "",
		     fabric ? fabric : "", domain ? " " DATR_DOMAIN_WORD : "", domain ? domain : "",
		     ofi && entry->local_shm ? " " DATR_LOCAL_SHM_WORD : "",
		     entry->any_address ? " listen=any" : "") < 0)
		return NULL;
	return params;
}

/* Lets the library register the entry. If it does not, the library is unloaded. */
static struct datr_provider *start(struct lookup *lookup, const struct datr_entry *entry,
				   const struct datr_library *library)
{
	char *params = params_of(entry);
	DAT_PROVIDER_INFO key;

	datr_entry_key(entry, &key);
	/* The call returns nothing, so only errno can tell that memory ran out. */
	errno = 0;
	if (params)
		library->init(&key, params);
	lookup->no_memory = !params || errno == ENOMEM;

	struct datr_provider *provider = *find(&key, EXACT);

	if (!provider) {
		if (!lookup->no_memory)
			datr_report_failure(entry, "the provider did not accept this entry",
					    lookup->request.probing);
		datr_library_unload(library);
		free(params);
		return NULL;
	}
	provider->library = *library;
	provider->params = params;
	dapl_log(DATR_LOG_LOADING, "%s: loaded %s", entry->name, entry->library);
	return provider;
}

static const char *load_library(const struct lookup *lookup, const struct datr_entry *entry,
				struct datr_library *library)
{
	if (lookup->request.for_1_2 && entry->major == 1 && !datr_library_for_1_2(entry->library))
		return "a provider built for DAT 1.2 cannot be loaded";
	return datr_library_load(library, entry->library);
}

/* Entries that match equally well are alternatives: the first whose library loads is used. */
static struct datr_provider *load(struct lookup *lookup, enum fit how)
{
	const struct datr_entry *failed = NULL;
	char cause[256];

	for (size_t i = 0; i < lookup->catalog->count; i++) {
		const struct datr_entry *entry = &lookup->catalog->entries[i];
		struct datr_library library;

		if (entry_fit(entry, &lookup->request.key) != how)
			continue;

		const char *error = load_library(lookup, entry, &library);

		if (!error)
			return start(lookup, entry, &library);
		failed = entry;
		snprintf(cause, sizeof(cause), "%s", error);
	}
	if (failed)
		datr_report_failure(failed, cause,
				    lookup->request.probing ||
					    datr_library_retired(failed->library));
	return NULL;
}

static DAT_RETURN explain_miss(const struct lookup *lookup)
{
	static const DAT_RETURN_SUBTYPE subtypes[] = {
		[OTHER_NAME] = DAT_NAME_NOT_REGISTERED,
		[OTHER_MAJOR] = DAT_MAJOR_NOT_FOUND,
		[OLDER_MINOR] = DAT_MINOR_NOT_FOUND,
		[NOT_THREAD_SAFE] = DAT_THREAD_SAFETY_NOT_FOUND,
	};
	const DAT_PROVIDER_INFO *wanted = &lookup->request.key;
	enum fit best = OTHER_NAME;

	for (size_t i = 0; i < lookup->catalog->count; i++)
		best = DAPL_MAX(best, entry_fit(&lookup->catalog->entries[i], wanted));
	for (const struct datr_provider *provider = providers; provider; provider = provider->next)
		best = DAPL_MAX(best, fit(&provider->info, wanted));
	return best >= COMPATIBLE ? DATR_NO_LIBRARY : NOT_FOUND(subtypes[best]);
}

static DAT_RETURN get(struct lookup *lookup, struct datr_provider **out)
{
	for (enum fit how = EXACT; how >= COMPATIBLE; how--) {
		struct datr_provider *provider = *find(&lookup->request.key, how);

		if (!provider)
			provider = load(lookup, how);
		if (provider) {
			provider->users++;
			*out = provider;
			return DAT_SUCCESS;
		}
		if (lookup->no_memory)
			return DAPL_NO_MEMORY;
	}
	return explain_miss(lookup);
}

/* A DAT 1.2 program gets the DAT 1.2 entry of a name if there is one, and else the DAT 2.0 entry.
 */
static DAT_RETURN get_for_1_2(struct lookup *lookup, struct datr_provider **out)
{
	DAT_PROVIDER_INFO *key = &lookup->request.key;

	if (key->dapl_version_major != 1 || key->dapl_version_minor > 2) {
		if (explain_miss(lookup) == NOT_FOUND(DAT_NAME_NOT_REGISTERED))
			return NOT_FOUND(DAT_NAME_NOT_REGISTERED);
		return NOT_FOUND(key->dapl_version_major != 1 ? DAT_MAJOR_NOT_FOUND
							      : DAT_MINOR_NOT_FOUND);
	}

	DAT_RETURN ret = get(lookup, out);

	if (ret != NOT_FOUND(DAT_MAJOR_NOT_FOUND))
		return ret;
	key->dapl_version_major = DAT_VERSION_MAJOR;
	key->dapl_version_minor = DAT_VERSION_MINOR;
	return get(lookup, out);
}

static DAT_RETURN look_up(const struct datr_request *request, struct datr_provider **out)
{
	struct lookup lookup = { .catalog = catalog_of(request->for_1_2), .request = *request };
	char *name = lookup.request.key.ia_name;

	if (!lookup.catalog)
		return DAPL_NO_MEMORY;
	if (*adapter_override) {
		dapl_log(DATR_LOG_GENERAL, "DAT_ADAPTER: opening %s in place of %s",
			 adapter_override, name);
		memcpy(name, adapter_override, sizeof(adapter_override));
	}

	DAT_RETURN ret = request->for_1_2 ? get_for_1_2(&lookup, out) : get(&lookup, out);

	if (ret == NOT_FOUND(DAT_NAME_NOT_REGISTERED))
		datr_report_unknown(lookup.catalog, *adapter_override ? devices_present() : NULL,
				    name, *adapter_override, request->for_1_2 ? 1 : 2);
	return ret;
}

DAT_RETURN datr_provider_get(const struct datr_request *request, struct datr_provider **provider)
{
	int cancel = enter();
	DAT_RETURN ret = look_up(request, provider);

	leave(cancel);
	return ret;
}

void datr_provider_put(struct datr_provider *provider)
{
	int cancel = enter();

	if (--provider->users == 0 && provider->library.handle) {
		struct datr_library library = provider->library;
		DAT_PROVIDER_INFO key = provider->info;
		char *params = provider->params;

		if (library.fini)
			library.fini(&key);
		/* If fini did not remove its table, that would point into the unloaded library. */
		remove_key(&key);
		datr_library_unload(&library);
		free(params);
		dapl_log(DATR_LOG_LOADING, "%s: unloaded", key.ia_name);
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
