/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving out and revoking keys. */
#include "soft/soft.h"

#include <stdlib.h>

/* So many entries are retired before one is reused, so a stale key stays wrong for long. */
enum {
	QUARANTINE = 1024
};

#define NO_KEY DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION)

DAT_RETURN soft_keys_init(struct soft_keys *keys, struct soft_key *table, uint32_t capacity)
{
	/* Entry 0 is never used, so no key is 0. */
	*keys = (struct soft_keys){
		.table = table, .capacity = capacity, .used = 1, .seed = dapl_random()
	};
	keys->retired = malloc(capacity * sizeof(*keys->retired));
	return keys->retired ? DAT_SUCCESS : DAPL_NO_MEMORY;
}

void soft_keys_fini(struct soft_keys *keys)
{
	free(keys->retired);
}

static uint32_t next_key(struct soft_keys *keys)
{
	uint32_t key = 0;

	dapl_lock(&keys->lock);
	if (keys->retired_count > (keys->used < keys->capacity ? QUARANTINE : 0)) {
		key = keys->retired[keys->first_retired] + SOFT_KEY_COUNT;
		keys->first_retired = (keys->first_retired + 1) % keys->capacity;
		keys->retired_count--;
	} else if (keys->used < keys->capacity) {
		/* Generations start at random, so that one key does not give away the next. */
		keys->seed = keys->seed * UINT64_C(6364136223846793005) + 1;
		key = (uint32_t)(keys->seed >> 40) << SOFT_KEY_INDEX_BITS | keys->used++;
	}
	dapl_unlock(&keys->lock);
	return key;
}

static uint32_t grant(struct soft_keys *keys, const struct dapl_range *range, uint32_t rights,
		      struct soft_accessor to)
{
	const uint32_t writes = DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |
				DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
	uint32_t key = next_key(keys);

	if (!key)
		return 0;
	if (rights & writes && !soft_is_writable(range->address, range->length))
		rights = (rights & ~writes) | SOFT_IF_WRITABLE(rights & writes);

	struct soft_key *entry = &keys->table[key % SOFT_KEY_COUNT];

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
	struct soft_keys *keys = &soft_ia(ia)->keys;

	if (!key)
		return;
	keys->table[key % SOFT_KEY_COUNT].key = 0;
	soft_ops.revoked(ia, key);

	dapl_lock(&keys->lock);
	keys->retired[(keys->first_retired + keys->retired_count++) % keys->capacity] = key;
	dapl_unlock(&keys->lock);
}

DAT_RETURN soft_lmr_init(struct dapl_lmr *lmr)
{
	lmr->local_key = grant(&soft_ia(lmr->obj.ia)->keys, &lmr->range,
			       lmr->range.rights | DAT_MEM_PRIV_LOCAL_READ_FLAG,
			       (struct soft_accessor){ .zone = lmr->pz->obj.id });
	lmr->remote_key = lmr->local_key;
	return lmr->local_key ? DAT_SUCCESS : NO_KEY;
}

DAT_RETURN soft_lmr_fini(struct dapl_lmr *lmr)
{
	revoke_key(lmr->obj.ia, lmr->local_key);
	return DAT_SUCCESS;
}

void soft_rmr_fini(struct dapl_rmr *rmr)
{
	revoke_key(rmr->obj.ia, rmr->key);
}

DAT_RETURN soft_bind(struct dapl_wqe *wqe)
{
	struct dapl_rmr *rmr = wqe->bind.rmr;
	struct soft_accessor to = { .zone = rmr->pz->obj.id };
	uint32_t key = 0;

	if (rmr->scope == DAT_RMR_SCOPE_EP)
		to.scope = dapl_wqe_ep(wqe)->obj.id;
	if (wqe->bind.lmr) {
		key = grant(&soft_ia(rmr->obj.ia)->keys, &wqe->bind.range,
			    wqe->bind.range.rights & DAPL_REMOTE_RIGHTS, to);
		if (!key)
			return NO_KEY;
	}
	revoke_key(rmr->obj.ia, rmr->key);
	rmr->key = key;
	return DAT_SUCCESS;
}

bool soft_keys_invalidate(struct soft_keys *keys, uint32_t key, struct soft_accessor by)
{
	if (!key || key % SOFT_KEY_COUNT >= keys->capacity)
		return false;

	struct soft_key *entry = &keys->table[key % SOFT_KEY_COUNT];

	/* The entry stays the window's, until its next bind or its end retires the key. */
	return entry->scope == by.scope && atomic_compare_exchange_strong(&entry->key, &key, 0);
}
