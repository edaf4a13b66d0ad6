/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory protection for transports that have no device to do it. A key is an index into a table and
 * a generation. The table holds no pointers, so it can lie in memory that peers map read-only.
 */
#ifndef DAPL_KEYS_H
#define DAPL_KEYS_H

#include "common/work.h"

#define DAPL_KEY_INDEX_BITS 18
#define DAPL_KEY_COUNT (1U << DAPL_KEY_INDEX_BITS)
#define DAPL_KEY_TABLE_SIZE (DAPL_KEY_COUNT * sizeof(struct dapl_key))

/* Readers copy an entry between two loads of `key`, which is 0 while the rest changes. */
struct dapl_key {
	_Atomic(uint32_t) key;
	_Atomic(uint32_t) rights; /* only a region's include local read */
	_Atomic(uint32_t) zone;   /* the PZ's id */
	_Atomic(uint32_t) scope;  /* the id of the only endpoint that may use it, or 0 */
	_Atomic(uint64_t) base;   /* as transfers name it */
	_Atomic(uint64_t) length;
	_Atomic(uint64_t) address; /* where that is in the owner's memory */
};

/* Through which endpoint an access comes: the ids of its PZ and of itself. */
struct dapl_accessor {
	uint32_t zone, scope;
};

/* Returns when no access under `key`, which now fails to resolve, is still going on. */
typedef void dapl_revoked_fn(struct dapl_ia *ia, uint32_t key);

struct dapl_keys {
	struct dapl_key *table;
	dapl_revoked_fn *revoked;

	struct dapl_lock lock;
	uint32_t *retired; /* a ring of dead keys, whose entries are reused oldest first */
	uint32_t first_retired, retired_count;
	uint32_t used;
	uint64_t seed;
};

/* Sets ia->keys. `table` is DAPL_KEY_TABLE_SIZE zeroed bytes, touched only as keys are made. */
DAT_RETURN dapl_keys_init(struct dapl_keys *keys, struct dapl_ia *ia, void *table,
			  dapl_revoked_fn *revoked);
void dapl_keys_fini(struct dapl_keys *keys);

/* Ready-made entries for dapl_transport, and what its xport_post() does for a bind. */
DAT_RETURN dapl_keys_lmr_init(struct dapl_lmr *lmr);
DAT_RETURN dapl_keys_lmr_fini(struct dapl_lmr *lmr);
void dapl_keys_rmr_fini(struct dapl_rmr *rmr);
DAT_RETURN dapl_keys_bind(struct dapl_work *work);

/* For a send with invalidate. False unless the key is a window tied to the accessor. */
bool dapl_keys_invalidate(struct dapl_key *table, uint32_t key, struct dapl_accessor by);

/* The owner's address for an access that `key` allows, else 0. Safe on a table that lies. */
DAPL_INLINE uint64_t dapl_key_resolve(const struct dapl_key *table, uint32_t key,
				      struct dapl_accessor by, uint64_t address, uint64_t length,
				      uint32_t rights)
{
	const struct dapl_key *entry = &table[key & (DAPL_KEY_COUNT - 1)];

	if (unlikely(!key || atomic_load(&entry->key) != key))
		return 0;

	/* Acquiring each field keeps the second load of the key behind them all. */
	uint32_t granted = atomic_load_explicit(&entry->rights, memory_order_acquire);
	uint32_t zone = atomic_load_explicit(&entry->zone, memory_order_acquire);
	uint32_t scope = atomic_load_explicit(&entry->scope, memory_order_acquire);
	uint64_t base = atomic_load_explicit(&entry->base, memory_order_acquire);
	uint64_t size = atomic_load_explicit(&entry->length, memory_order_acquire);
	uint64_t start = atomic_load_explicit(&entry->address, memory_order_acquire);

	if (unlikely(atomic_load_explicit(&entry->key, memory_order_relaxed) != key ||
		     (granted & rights) != rights || zone != by.zone ||
		     (scope && scope != by.scope) || !dapl_within(address, length, base, size)))
		return 0;
	return start + (address - base);
}

#endif
