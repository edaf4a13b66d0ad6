/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The adapters that a DAT 1.2 program is shown. Such a program reads only the first eight. Unless
 * its user has named some, it opens them all, warns of each that fails, and spreads its traffic
 * over the rest. So each entry is tried here first, and the list holds one name for each device
 * that works. The names that the user has given come ahead of those, if they work, since the
 * program opens nothing that is not listed.
 */
#include "base/address.h"
#include "listing.h"
#include "private.h"
#include "registry.h"
#include "wishes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From fastest to slowest between hosts. */
enum transport {
	VERBS,
	FABRIC,
	TCP,
	SHARED_MEMORY,
	NO_TRANSPORT,
};

enum {
	MAX_WISHES = 8,
};

struct trial {
	const struct datr_entry *entry;
	bool listed;
	DAT_RETURN ret;  /* of its open; 0 if it was not tried */
	char device[64]; /* equal for two names of one device; empty if the provider does not say */
};

struct survey {
	const struct datr_catalog *catalog;
	struct trial *trials;
	size_t count;
	enum transport best; /* the fastest that works, and reaches all that a slower one could */
	struct datr_listing listing;
	char wishes[MAX_WISHES][DAT_NAME_MAX_LENGTH];
	size_t wish_count;
};

static enum transport transport_of(const struct datr_entry *entry)
{
	if (datr_library_same(entry->library, DATR_LIBRARY_SHM))
		return SHARED_MEMORY;
	if (datr_library_same(entry->library, DATR_LIBRARY_OFI))
		return entry->fabric ? FABRIC : TCP;
	return VERBS;
}

static const char *attribute(const DAT_PROVIDER_ATTR *provider, const char *name)
{
	for (DAT_COUNT i = 0; i < provider->num_provider_specific_attr; i++)
		if (strcmp(provider->provider_specific_attr[i].name, name) == 0)
			return provider->provider_specific_attr[i].value;
	return NULL;
}

/* A verbs port has one GUID and number under cma, scm and ucm. The others have only an address. */
static void identify(struct trial *trial, const DAT_PROVIDER_ATTR *provider,
		     const union dapl_address *address)
{
	const char *guid = attribute(provider, "DAT_IB_NODE_GUID");
	const char *port = attribute(provider, "DAT_IB_PORT_NUMBER");
	enum transport transport = transport_of(trial->entry);
	uint8_t bytes[16];

	if (transport == SHARED_MEMORY) {
		strcpy(trial->device, "shm");
	} else if (transport != VERBS) {
		dapl_address_gid(address, bytes);
		for (size_t i = 0; i < sizeof(bytes); i++)
			sprintf(trial->device + 2 * i, "%02x", bytes[i]);
	} else if (guid && port) {
		snprintf(trial->device, sizeof(trial->device), "%s/%s", guid, port);
	}
}

static bool is_alias(const struct survey *survey, const struct trial *trial)
{
	const struct datr_entry *entry = trial->entry;

	for (const struct trial *other = survey->trials; other < trial; other++) {
		if (!other->listed)
			continue;
		if (*trial->device && strcmp(other->device, trial->device) == 0)
			return true;
		if (strcmp(other->entry->name, entry->name) == 0)
			return true;
		if (strcmp(other->entry->params, entry->params) == 0 &&
		    strcmp(other->entry->library, entry->library) == 0 && !other->entry->fabric)
			return true;
	}
	return false;
}

static struct datr_request request_for(const char *name, bool probing)
{
	struct datr_request request = {
		.key = { .dapl_version_major = 1, .dapl_version_minor = 2 },
		.for_1_2 = true,
		.probing = probing,
	};

	snprintf(request.key.ia_name, sizeof(request.key.ia_name), "%s", name);
	return request;
}

/* Opens the adapter and closes it again. With a trial, this also identifies its device. */
static DAT_RETURN probe(const char *name, struct trial *trial, union dapl_address *address)
{
	struct datr_request request = request_for(name, true);
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR attr;
	DAT_IA_HANDLE ia;

	request.key.is_thread_safe = trial && trial->entry->thread_safe ? DAT_TRUE : DAT_FALSE;

	DAT_RETURN ret = datr_open(&request, 1, &evd, &ia);
	bool is_open = ret == DAT_SUCCESS;

	if (is_open)
		ret = dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL,
				   &provider);
	if (ret == DAT_SUCCESS) {
		const char *state = attribute(&provider, "DAT_IB_PORT_STATUS");

		if (state && !strstr(state, "ACTIVE"))
			ret = DAPL_OPEN_LINK_DOWN;
		if (attr.ia_address_ptr)
			dapl_address_copy(address, attr.ia_address_ptr);
		if (trial)
			identify(trial, &provider, address);
	}
	if (is_open)
		dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	datr_note_open(&request, ret);
	return ret;
}

/* The program will not try what is not listed, so the failure is recorded on its behalf. */
static void give_up(const char *name, DAT_RETURN ret)
{
	struct datr_request request = request_for(name, false);

	datr_note_open(&request, ret);
}

static bool was_wished(const struct survey *survey, const char *name)
{
	for (size_t i = 0; i < survey->wish_count; i++)
		if (strcmp(survey->wishes[i], name) == 0)
			return true;
	return false;
}

static void list(struct survey *survey, const char *name, const struct datr_entry *entry)
{
	datr_listing_add(&survey->listing,
			 &(struct datr_entry){ .name = name,
					       .major = 1,
					       .minor = 2,
					       .thread_safe = entry && entry->thread_safe });
}

/* With DAT_ADAPTER, any name opens that adapter, and so any name can be listed. */
static void try_wish(void *context, const char *name)
{
	struct survey *survey = context;
	union dapl_address address;

	if (survey->wish_count == MAX_WISHES || was_wished(survey, name))
		return;
	snprintf(survey->wishes[survey->wish_count++], DAT_NAME_MAX_LENGTH, "%s", name);

	DAT_RETURN ret = probe(name, NULL, &address);

	if (ret == DAT_SUCCESS)
		list(survey, name, datr_catalog_find(survey->catalog, name));
	else
		give_up(name, ret);
}

static void try_entry(struct survey *survey, const struct datr_entry *entry)
{
	struct trial *trial = &survey->trials[survey->count++];
	enum transport transport = transport_of(entry);
	union dapl_address address = { .sa.sa_family = AF_UNSPEC };

	/* Unless the site asked for it, a slower transport must not get a share of the traffic. */
	trial->entry = entry;
	if ((!entry->line && transport > survey->best) || is_alias(survey, trial))
		return;
	trial->ret = probe(entry->name, trial, &address);
	trial->listed = trial->ret == DAT_SUCCESS && !is_alias(survey, trial);
	if (!trial->listed)
		return;
	if (transport == VERBS || entry->local_shm || !dapl_address_means_this_host(&address))
		survey->best = DAPL_MIN(survey->best, transport);
	if (!was_wished(survey, entry->name))
		list(survey, entry->name, entry);
}

/* DAT 1.2's own names are tried first, so that they are the ones that stand for their devices. */
static void try_entries(struct survey *survey)
{
	const struct datr_catalog *catalog = survey->catalog;

	for (unsigned major = 1; major <= 2; major++) {
		for (size_t i = 0; i < catalog->count; i++) {
			const struct datr_entry *entry = &catalog->entries[i];

			if (datr_entry_usable(entry) && !entry->alternate && entry->major == major)
				try_entry(survey, entry);
		}
	}
	for (size_t i = 0; i < survey->count && !survey->listing.count; i++)
		if (survey->trials[i].ret != DAT_SUCCESS)
			give_up(survey->trials[i].entry->name, survey->trials[i].ret);
}

DAPL_EXPORT DAT_RETURN dapl_list_for_1_2(DAT_COUNT max_to_return, DAT_COUNT *entries_returned,
					 DAT_PROVIDER_INFO *provider_list[])
{
	if (!entries_returned)
		return DAPL_BAD_ARG(2);
	*entries_returned = 0;

	const struct datr_catalog *catalog = datr_catalog_hold(true);

	if (!catalog)
		return DAPL_NO_MEMORY;

	struct survey survey = { .catalog = catalog,
				 .trials = calloc(catalog->count + 1, sizeof(struct trial)),
				 .best = NO_TRANSPORT,
				 .listing = { .room = max_to_return, .list = provider_list } };
	DAT_RETURN ret = DAPL_NO_MEMORY;

	if (survey.trials) {
		datr_each_wish(catalog, try_wish, &survey);
		if (datr_adapter_override())
			try_wish(&survey, datr_adapter_override());
		else
			try_entries(&survey);
		ret = datr_listing_end(&survey.listing, entries_returned);
	}
	free(survey.trials);
	datr_catalog_release();
	return ret;
}
