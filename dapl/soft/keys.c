/* SPDX-License-Identifier: BSD-2-Clause */
#include "soft/keys.h"

#include "common/ep.h"
#include "common/ia.h"

#include <stdlib.h>

/* Entries that rest before one is reused, so that a stale key stays wrong for millions of uses. */
enum {
	RESTING = 1024
};

#define NO_KEY DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION)

DAT_RETURN dapl_keys_init(struct dapl_keys *keys, struct dapl_ia *ia, void *table,
			  dapl_revoked_fn *revoked)
{
	/* Entry 0 is never used, so no key is 0. */
	*keys = (struct dapl_keys){
		.table = table, .revoked = revoked, .used = 1, .seed = dapl_random()
	};
	keys->retired = malloc(DAPL_KEY_COUNT * sizeof(*keys->retired));
	ia->keys = keys;
	return keys->retired ? DAT_SUCCESS : DAPL_NO_MEMORY;
}

void dapl_keys_fini(struct dapl_keys *keys)
{
	free(keys->retired);
}

static uint32_t next_key(struct dapl_keys *keys)
{
	uint32_t key = 0;

	dapl_lock(&keys->lock);
	if (keys->retired_count > (keys->used < DAPL_KEY_COUNT ? RESTING : 0)) {
		key = keys->retired[keys->first_retired] + DAPL_KEY_COUNT;
		keys->first_retired = (keys->first_retired + 1) % DAPL_KEY_COUNT;
		keys->retired_count--;
	} else if (keys->used < DAPL_KEY_COUNT) {
		/* Generations start scattered, so that one key does not give away its neighbours.
		 */
		keys->seed = keys->seed * UINT64_C(6364136223846793005) + 1;
		key = (uint32_t)(keys->seed >> 40) << DAPL_KEY_INDEX_BITS | keys->used++;
	}
	dapl_unlock(&keys->lock);
	return key;
}

static uint32_t grant(struct dapl_keys *keys, const struct dapl_range *range, uint32_t rights,
		      struct dapl_accessor to)
{
	uint32_t key = next_key(keys);

	if (!key)
		return 0;

	struct dapl_key *entry = &keys->table[key % DAPL_KEY_COUNT];

	entry->rights = rights;
	entry->zone = to.zone;
	entry->scope = to.scope;
	entry->base = dapl_range_base(range);
	entry->length = range->length;
	entry->address = range->address;
	entry->key = key;
	return key;
}

static void revoke_key(struct dapl_ia *ia, uint32_t key)
{
	struct dapl_keys *keys = ia->keys;

	if (!key)
		return;
	keys->table[key % DAPL_KEY_COUNT].key = 0;
	keys->revoked(ia, key);

	dapl_lock(&keys->lock);
	keys->retired[(keys->first_retired + keys->retired_count++) % DAPL_KEY_COUNT] = key;
	dapl_unlock(&keys->lock);
}

DAT_RETURN dapl_keys_lmr_init(struct dapl_lmr *lmr)
{
	lmr->local_key = grant(lmr->obj.ia->keys, &lmr->range,
			       lmr->range.rights | DAT_MEM_PRIV_LOCAL_READ_FLAG,
			       (struct dapl_accessor){ .zone = lmr->pz->obj.id });
	lmr->remote_key = lmr->local_key;
	return lmr->local_key ? DAT_SUCCESS : NO_KEY;
}

DAT_RETURN dapl_keys_lmr_fini(struct dapl_lmr *lmr)
{
	revoke_key(lmr->obj.ia, lmr->local_key);
	return DAT_SUCCESS;
}

void dapl_keys_rmr_fini(struct dapl_rmr *rmr)
{
	revoke_key(rmr->obj.ia, rmr->key);
}

DAT_RETURN dapl_keys_bind(struct dapl_work *work)
{
	struct dapl_rmr *rmr = work->bind.rmr;
	struct dapl_accessor to = { .zone = rmr->pz->obj.id };
	uint32_t key = 0;

	if (rmr->scope == DAT_RMR_SCOPE_EP)
		to.scope = dapl_work_ep(work)->obj.id;
	if (work->bind.lmr) {
		key = grant(rmr->obj.ia->keys, &work->bind.range,
			    work->bind.range.rights & DAPL_REMOTE_RIGHTS, to);
		if (!key)
			return NO_KEY;
	}
	revoke_key(rmr->obj.ia, rmr->key);
	rmr->key = key;
	return DAT_SUCCESS;
}

bool dapl_keys_invalidate(struct dapl_key *table, uint32_t key, struct dapl_accessor by)
{
	struct dapl_key *entry = &table[key % DAPL_KEY_COUNT];

	/* The entry stays the window's, until its next bind or its end retires the key. */
	return key && entry->scope == by.scope &&
	       atomic_compare_exchange_strong(&entry->key, &key, 0);
}
