/* SPDX-License-Identifier: BSD-2-Clause */
#include "listing.h"

#include "registry.h"

void datr_listing_add(struct datr_listing *listing, const struct datr_entry *entry)
{
	if (listing->null_element || (listing->room > 0 && listing->count == listing->room))
		return;
	if (listing->room > 0 && listing->list) {
		listing->null_element = !listing->list[listing->count];
		if (listing->null_element)
			return;
		datr_entry_key(entry, listing->list[listing->count]);
	}
	listing->count++;
}

DAT_RETURN datr_listing_end(const struct datr_listing *listing, DAT_COUNT *count)
{
	*count = listing->count;
	if (listing->room <= 0)
		return DAPL_BAD_ARG(1);
	return listing->list && !listing->null_element ? DAT_SUCCESS : DAPL_BAD_ARG(3);
}

DAPL_EXPORT DAT_RETURN dat_registry_list_providers(DAT_COUNT max_to_return,
						   DAT_COUNT *entries_returned,
						   DAT_PROVIDER_INFO *provider_list[])
{
	if (!entries_returned)
		return DAPL_BAD_ARG(2);
	*entries_returned = 0;

	struct datr_listing listing = { .room = max_to_return, .list = provider_list };
	const struct datr_catalog *catalog = datr_catalog_hold(false);

	if (!catalog)
		return DAPL_NO_MEMORY;
	for (size_t i = 0; i < catalog->count; i++)
		if (datr_entry_usable(&catalog->entries[i]) && !catalog->entries[i].alternate)
			datr_listing_add(&listing, &catalog->entries[i]);
	datr_catalog_release();
	return datr_listing_end(&listing, entries_returned);
}
