/* SPDX-License-Identifier: BSD-2-Clause */
/* The providers that are registered, and loading them on demand. */
#ifndef DAT_REGISTRY_H
#define DAT_REGISTRY_H

#include "catalog.h"
#include "library.h"

/* The entry exists, but its library did not load or did not accept it. */
#define DATR_NO_LIBRARY DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE)

struct datr_provider {
	struct datr_provider *next;
	const DAT_PROVIDER *table;
	DAT_PROVIDER_INFO info;
	struct datr_library library; /* no handle if the program registered the table itself */
	char *params; /* what the library was given, which it may keep a pointer to */
	unsigned users;
	unsigned queries; /* the users that are query-only opens */
};

struct datr_request {
	DAT_PROVIDER_INFO key;
	bool for_1_2; /* it came through libdat.so.1 */
	bool probing; /* the registry itself is asking, so a failure is nothing to report */
};

/*
 * Reads the catalog of one API if that has not been done, and keeps it until the release. Returns
 * NULL, with nothing to release, if memory runs out.
 */
const struct datr_catalog *datr_catalog_hold(bool for_1_2);
void datr_catalog_release(void);

/* The value of DAT_ADAPTER, or NULL. It is known once a catalog has been read. */
const char *datr_adapter_override(void);

/* Opens an IA, as dat_ia_openv() does. */
DAT_RETURN datr_open(const struct datr_request *request, DAT_COUNT async_event_qlen,
		     DAT_EVD_HANDLE *async_event_handle, DAT_IA_HANDLE *ia_handle);

/* Records how an open ended. datr_open() does so itself, unless the request is a probe. */
void datr_note_open(const struct datr_request *request, DAT_RETURN ret);

/* Finds the best provider for a request, loading it if need be, and counts a use. */
DAT_RETURN datr_provider_get(const struct datr_request *request, struct datr_provider **provider);

/* Ends a use. After the last, a provider that was loaded is finalised and unloaded. */
void datr_provider_put(struct datr_provider *provider);

/*
 * A query-only open gets no IA number that could lead back to its provider. The open leaves its use
 * of the provider here, and the close claims it by the table that its handle points at.
 */
void datr_provider_leave_query(struct datr_provider *provider);
struct datr_provider *datr_provider_claim_query(const DAT_PROVIDER *table);

#endif
