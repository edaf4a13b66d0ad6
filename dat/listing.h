/* SPDX-License-Identifier: BSD-2-Clause */
/* Filling in the arguments of dat_registry_list_providers(), for either version of the API. */
#ifndef DAT_LISTING_H
#define DAT_LISTING_H

#include "conf.h"

/* A caller that has no room is told how many entries there are. */
struct datr_listing {
	DAT_COUNT room;
	DAT_PROVIDER_INFO **list;
	DAT_COUNT count;
	bool null_element;
};

void datr_listing_add(struct datr_listing *listing, const struct datr_entry *entry);
DAT_RETURN datr_listing_end(const struct datr_listing *listing, DAT_COUNT *count);

#endif
