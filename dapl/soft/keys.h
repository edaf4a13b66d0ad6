/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory protection without a device. A key is an index into a table, plus a generation. The table
 * holds no pointers, so it can lie in memory that peers map read-only.
 */
#ifndef SOFT_KEYS_H
#define SOFT_KEYS_H

#include "common/provider.h"

#define SOFT_KEY_INDEX_BITS 18
#define SOFT_KEY_COUNT (1U << SOFT_KEY_INDEX_BITS)
#define SOFT_KEY_TABLE_SIZE (SOFT_KEY_COUNT * sizeof(struct soft_key))

/*
 * Memory may be registered with write rights though part of it cannot be written. Its key then has
 * those rights only in this shifted form, and each write through it first asks the kernel.
 */
#define SOFT_IF_WRITABLE(rights) ((uint32_t)(rights) << 16)

/* Readers copy an entry between two loads of `key`, which is 0 while the rest changes. */
struct soft_key {
	_Atomic(uint32_t) key;
	_Atomic(uint32_t) rights; /* only a region's include local read; a window's do not */
	_Atomic(uint32_t) zone;   /* the PZ's id */
	_Atomic(uint32_t) scope;  /* the id of the only endpoint that may use it, or 0 */
	_Atomic(uint64_t) base;   /* as transfers name it */
	_Atomic(uint64_t) length;
	_Atomic(uint64_t) address; /* where that is in the owner's memory */
};

/* Through which endpoint an access comes: the ids of its PZ and of itself. */
struct soft_accessor {
	uint32_t zone, scope;
};

struct soft_keys {
	struct soft_key *table;
	uint32_t capacity;

	struct dapl_lock lock;
	uint32_t *retired; /* a ring of dead keys, whose entries are reused oldest first */
	uint32_t first_retired, retired_count;
	uint32_t used;
	uint64_t seed;
};

/* `table` is zeroed and has `capacity` entries, which are used from the lowest up. */
DAT_RETURN soft_keys_init(struct soft_keys *keys, struct soft_key *table, uint32_t capacity);
void soft_keys_fini(struct soft_keys *keys);

/* Ready-made entries for dapl_transport, and what xport_post() must do first for a bind. */
DAT_RETURN soft_lmr_init(struct dapl_lmr *lmr);
DAT_RETURN soft_lmr_fini(struct dapl_lmr *lmr);
void soft_rmr_fini(struct dapl_rmr *rmr);
DAT_RETURN soft_bind(struct dapl_wqe *wqe);

/* For a send with invalidate. False unless the key is that of a window bound to the accessor. */
bool soft_keys_invalidate(struct soft_keys *keys, uint32_t key, struct soft_accessor by);

/* Whether this process can write to all of this memory. It makes system calls. */
bool soft_is_writable(uint64_t address, uint64_t length);

/*
 * The owner's address for an access that `key` allows, or else 0. Only the first `count` entries of
 * the table are looked at. It is safe on a table that a peer has written.
 */
DAPL_INLINE uint64_t soft_key_resolve(const struct soft_key *table, uint32_t count, uint32_t key,
				      struct soft_accessor by, uint64_t address, uint64_t length,
				      uint32_t rights)
{
	if (unlikely(key % SOFT_KEY_COUNT >= count))
		return 0;

	const struct soft_key *entry = &table[key % SOFT_KEY_COUNT];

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
