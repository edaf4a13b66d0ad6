/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving out and revoking keys, and pinning them. */
#include "soft/keys.h"

#include "shm/visit.h"
#include "soft/writable.h"

/* So many entries are retired before one is reused, so a stale key stays wrong for long. */
enum {
	QUARANTINE = 1024
};

#define WRITE_RIGHTS                                                                               \
	(DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |                          \
	 DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
/*
 * Memory may be registered with write rights though part of it cannot be written. Its key then has
 * those rights only in this shifted form, and each write through it first asks the kernel.
 */
#define IF_WRITABLE(rights) ((uint32_t)(rights) << 16)

DAT_RETURN soft_keys_init(struct soft_keys *keys, const struct shm_view *board)
{
	/* Entry 0 is never used, so no key is 0. */
	*keys = (struct soft_keys){
		.table = calloc(SOFT_KEY_COUNT, sizeof(*keys->table)),
		.retired = malloc(SOFT_KEY_COUNT * sizeof(*keys->retired)),
		.used = 1,
		.seed = dapl_random(),
		.board = board,
		.maps = soft_maps_open(),
	};
	return keys->table && keys->retired
		       ? DAT_SUCCESS
		       : dapl_errno_status(ENOMEM, "making the key table", DAT_RESOURCE_MEMORY);
}

void soft_keys_fini(struct soft_keys *keys)
{
	free(keys->table);
	free(keys->retired);
	if (keys->used)
		dapl_close(keys->maps);
}

static uint32_t next_key(struct soft_keys *keys)
{
	uint32_t key = 0;

	dapl_lock(&keys->lock);
	if (keys->retired_count > (keys->used < SOFT_KEY_COUNT ? QUARANTINE : 0)) {
		key = keys->retired[keys->first_retired] + SOFT_KEY_COUNT;
		keys->first_retired = (keys->first_retired + 1) % SOFT_KEY_COUNT;
		keys->retired_count--;
	} else if (keys->used < SOFT_KEY_COUNT) {
		/* Generations start at random, so that one key does not give away the next. */
		keys->seed = keys->seed * UINT64_C(6364136223846793005) + 1;
		key = (uint32_t)(keys->seed >> 40) << SOFT_KEY_INDEX_BITS | keys->used++;
	}
	dapl_unlock(&keys->lock);
	return key;
}

static void unpin(struct soft_pin *pin)
{
	dapl_list_remove(&pin->link);
	pin->grant = (struct soft_grant){ 0 };
}

static void withdraw(struct soft_keys *keys, uint32_t key)
{
	dapl_assert_locked(&keys->lock);
	keys->table[key % SOFT_KEY_COUNT] = NULL;
	shm_key_withdraw(keys->board, key);
}

static void revoke_key(struct soft_keys *keys, struct soft_region *region)
{
	uint32_t key = region->grant.key;

	dapl_lock(&keys->lock);
	withdraw(keys, key);
	while (!dapl_list_empty(&region->pins)) {
		struct soft_pin *pin = container_of(region->pins.next, struct soft_pin, link);

		dapl_unlock(&keys->lock);
		dapl_lock(pin->lock);
		dapl_lock(&keys->lock);
		if (pin->grant.key == key)
			unpin(pin);
		dapl_unlock(pin->lock);
	}
	keys->retired[(keys->first_retired + keys->retired_count++) % SOFT_KEY_COUNT] = key;
	dapl_unlock(&keys->lock);
	shm_visits_end_for_key(keys->board, key);
}

DAT_RETURN soft_region_set(struct soft_keys *keys, struct soft_region *region,
			   const struct dapl_range *range, uint32_t rights, struct soft_accessor to)
{
	uint32_t key = range ? next_key(keys) : 0;

	if (range && !key)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
	if (region->grant.key)
		revoke_key(keys, region);
	region->grant.key = 0;
	if (!range)
		return DAT_SUCCESS;

	if (rights & WRITE_RIGHTS && !soft_is_writable(keys->maps, range->address, range->length))
		rights = (rights & ~WRITE_RIGHTS) | IF_WRITABLE(rights & WRITE_RIGHTS);
	region->grant = (struct soft_grant){
		to, rights, key, dapl_range_base(range), range->length, range->address
	};
	dapl_list_init(&region->pins);
	dapl_lock(&keys->lock);
	keys->table[key % SOFT_KEY_COUNT] = region;
	shm_key_publish(keys->board, &region->grant);
	dapl_unlock(&keys->lock);
	return DAT_SUCCESS;
}

void soft_pins_init(struct soft_pins *pins, struct soft_keys *keys, struct dapl_lock *lock)
{
	pins->keys = keys;
	for (unsigned i = 0; i < SOFT_PINS; i++)
		pins->pin[i].lock = lock;
}

void soft_pins_drop(struct soft_pins *pins)
{
	dapl_lock(&pins->keys->lock);
	for (unsigned i = 0; i < SOFT_PINS; i++)
		unpin(&pins->pin[i]);
	dapl_unlock(&pins->keys->lock);
}

static struct soft_region *find(struct soft_keys *keys, uint32_t key)
{
	struct soft_region *region = keys->table[key % SOFT_KEY_COUNT];

	return region && region->grant.key == key ? region : NULL;
}

/* Only this connection can be using the window, so there is nobody to wait for. */
bool soft_invalidate(struct soft_pins *pins, uint32_t key, struct soft_accessor by)
{
	struct soft_keys *keys = pins->keys;

	dapl_lock(&keys->lock);
	const struct soft_region *region = find(keys, key);
	bool allowed = region && region->grant.to.scope == by.scope;
	/* The entry stays the window's, until its next bind or its end retires the key. */
	if (allowed) {
		withdraw(keys, key);
		unpin(&pins->pin[key % SOFT_PINS]);
	}
	dapl_unlock(&keys->lock);
	return allowed;
}

__attribute__((noinline)) unsigned char *soft_pin_anew(struct soft_pins *pins,
						       struct soft_accessor by,
						       const DAT_LMR_TRIPLET *segment,
						       uint32_t right)
{
	struct soft_keys *keys = pins->keys;
	struct soft_pin *pin = &pins->pin[segment->lmr_context % SOFT_PINS];

	dapl_assert_locked(pin->lock);
	dapl_lock(&keys->lock);
	struct soft_region *region = find(keys, segment->lmr_context);
	unpin(pin);
	if (region) {
		pin->grant = region->grant;
		dapl_list_append(&region->pins, &pin->link);
	}
	dapl_unlock(&keys->lock);

	uint64_t address = soft_grant_resolve(&pin->grant, by, segment, right);

	if (likely(address))
		return dapl_pointer(address);
	address = soft_grant_resolve(&pin->grant, by, segment, IF_WRITABLE(right));
	return address && soft_is_writable(keys->maps, address, segment->segment_length)
		       ? dapl_pointer(address)
		       : NULL;
}

__attribute__((noinline)) bool soft_copy_across(const struct soft_access *access, uint32_t offset,
						unsigned char *data, uint32_t size, bool inward)
{
	for (const DAT_LMR_TRIPLET *iov = access->iov; size; iov++) {
		uint32_t length = iov->segment_length;

		if (offset >= length) {
			offset -= length;
			continue;
		}

		unsigned char *memory = soft_segment(*access, iov);
		uint32_t part = DAPL_MIN(size, length - offset);

		if (unlikely(!memory))
			return false;
		if (inward)
			soft_place(memory + offset, data, part);
		else
			dapl_copy(data, memory + offset, part);
		data += part;
		size -= part;
		offset = 0;
	}
	return true;
}
