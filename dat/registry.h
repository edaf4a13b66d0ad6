/* SPDX-License-Identifier: BSD-2-Clause */
/* The providers that are registered, and loading them on demand. */
#ifndef DAT_REGISTRY_H
#define DAT_REGISTRY_H

#include "library.h"

/* The entry exists, but its library did not load or did not accept it. */
#define DATR_NO_LIBRARY DAT_ERROR(DAT_PROVIDER_NOT_FOUND, DAT_NO_SUBTYPE)

struct datr_provider {
	struct datr_provider *next;
	const DAT_PROVIDER *table;
	DAT_PROVIDER_INFO info;
	struct datr_library library; /* no handle if the program registered the table itself */
	unsigned users;
	unsigned queries; /* the users that are query-only opens */
};

/* Finds the best provider for a key, loading it if need be, and counts a use. */
DAT_RETURN datr_provider_get(const DAT_PROVIDER_INFO *wanted, struct datr_provider **provider);

/* Ends a use. After the last, a provider that was loaded is finalised and unloaded. */
void datr_provider_put(struct datr_provider *provider);

/* A query-only open has no number, so its use is left here, to be claimed by its table. */
void datr_provider_leave_query(struct datr_provider *provider);
struct datr_provider *datr_provider_claim_query(const DAT_PROVIDER *table);

#endif
