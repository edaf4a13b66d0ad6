/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The adapters that a DAT 1.2 program is shown. Such a program reads only the first eight, opens
 * them all, and spreads its traffic over those that open. So each entry is tried here first, and
 * the list holds one name for each device that works, followed by the DAT 1.2 lines that do not.
 */
#include "base/address.h"
#include "listing.h"
#include "private.h"
#include "registry.h"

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

enum outcome {
	LEFT_OUT,
	WORKS,
	DOES_NOT_OPEN,
};

struct trial {
	const struct datr_entry *entry;
	enum outcome outcome;
	char device[64]; /* equal for two names of one device; empty if the provider does not say */
};

struct survey {
	struct trial *trials;
	size_t count;
	enum transport best; /* of the working adapters that other hosts can reach */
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
		if (other->outcome == LEFT_OUT)
			continue;
		if (*trial->device && strcmp(other->device, trial->device) == 0)
			return true;
		if (other->outcome == WORKS && strcmp(other->entry->name, entry->name) == 0)
			return true;
		if (strcmp(other->entry->params, entry->params) == 0 &&
		    strcmp(other->entry->library, entry->library) == 0 && !other->entry->fabric)
			return true;
	}
	return false;
}

static enum outcome inspect(struct survey *survey, struct trial *trial, DAT_IA_HANDLE ia)
{
	enum transport transport = transport_of(trial->entry);
	union dapl_address address = { .sa.sa_family = AF_UNSPEC };
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR attr;

	if (dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider))
		return LEFT_OUT;

	const char *state = attribute(&provider, "DAT_IB_PORT_STATUS");

	if (attr.ia_address_ptr)
		dapl_address_copy(&address, attr.ia_address_ptr);
	identify(trial, &provider, &address);
	if ((state && !strstr(state, "ACTIVE")) || is_alias(survey, trial))
		return LEFT_OUT;
	if (transport == VERBS || !dapl_address_means_this_host(&address))
		survey->best = DAPL_MIN(survey->best, transport);
	return WORKS;
}

static void try_entry(struct survey *survey, const struct datr_entry *entry)
{
	struct trial *trial = &survey->trials[survey->count++];
	struct datr_request request = { .for_1_2 = true, .probing = true };
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	/* Unless the site asked for it, a slower transport must not get a share of the traffic. */
	trial->entry = entry;
	if ((!entry->line && transport_of(entry) > survey->best) || is_alias(survey, trial))
		return;

	datr_entry_key(entry, &request.key);
	request.key.dapl_version_major = 1;
	request.key.dapl_version_minor = 2;
	if (datr_open(&request, 1, &evd, &ia) == DAT_SUCCESS) {
		trial->outcome = inspect(survey, trial, ia);
		dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	} else if (entry->line && entry->major == 1) {
		trial->outcome = DOES_NOT_OPEN;
	}
}

/* DAT 1.2's own names are tried first, so that they are the ones that stand for their devices. */
static void try_entries(struct survey *survey, const struct datr_catalog *catalog)
{
	const char *only = datr_adapter_override();

	for (unsigned major = 1; major <= 2; major++) {
		for (size_t i = 0; i < catalog->count; i++) {
			const struct datr_entry *entry = &catalog->entries[i];

			if (datr_entry_usable(entry) && !entry->alternate &&
			    entry->major == major && (!only || strcmp(entry->name, only) == 0))
				try_entry(survey, entry);
		}
	}
}

static bool is_listed(const struct survey *survey, const char *name)
{
	for (size_t i = 0; i < survey->count; i++)
		if (survey->trials[i].outcome == WORKS &&
		    strcmp(survey->trials[i].entry->name, name) == 0)
			return true;
	return false;
}

static void list_outcome(struct datr_listing *listing, const struct survey *survey,
			 enum outcome outcome)
{
	for (size_t i = 0; i < survey->count; i++) {
		struct datr_entry entry = *survey->trials[i].entry;

		entry.major = 1;
		entry.minor = 2;
		if (survey->trials[i].outcome == outcome &&
		    (outcome == WORKS || !is_listed(survey, entry.name)))
			datr_listing_add(listing, &entry);
	}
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

	struct datr_listing listing = { .room = max_to_return, .list = provider_list };
	struct survey survey = { .trials = calloc(catalog->count + 1, sizeof(struct trial)),
				 .best = NO_TRANSPORT };
	DAT_RETURN ret = DAPL_NO_MEMORY;

	if (survey.trials) {
		try_entries(&survey, catalog);
		list_outcome(&listing, &survey, WORKS);
		list_outcome(&listing, &survey, DOES_NOT_OPEN);
		ret = datr_listing_end(&listing, entries_returned);
	}
	free(survey.trials);
	datr_catalog_release();
	return ret;
}
