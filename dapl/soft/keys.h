/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory protection without a device.
 *
 * A consumer's memory is touched only under a connection's lock, and through one of its pins. A pin
 * is a copy of a region's grant, and stays until another takes its place, so the usual access looks
 * at nothing shared. Revoking a key takes the lock of each connection that pins it, and of no
 * other.
 */
#ifndef SOFT_KEYS_H
#define SOFT_KEYS_H

#include "common/provider.h"
#include "shm/board.h"

#include <string.h>

#define SOFT_PINS 8

/* What an LMR or a bound RMR has in its `xport`. */
struct soft_region {
	struct soft_grant grant;
	struct dapl_list pins;
};

struct soft_keys {
	struct dapl_lock lock; /* follows a connection's; guards the rest, and the lists of pins */
	struct soft_region **table;
	uint32_t *retired; /* a ring of dead keys, whose entries are reused oldest first */
	uint32_t first_retired, retired_count;
	uint32_t used;
	uint64_t seed;
	const struct shm_view *board; /* on which peers find copies of the grants */
	int maps;                     /* for soft_is_writable() */
};

struct soft_pin {
	struct soft_grant grant; /* zeroed if it holds nothing */
	struct dapl_list link;
	struct dapl_lock *lock; /* its connection's, which lasts as long as the adapter */
};

struct soft_pins {
	struct soft_pin pin[SOFT_PINS];
	struct soft_keys *keys;
};

DAT_RETURN soft_keys_init(struct soft_keys *keys, const struct shm_view *board);
void soft_keys_fini(struct soft_keys *keys);

/*
 * Gives the region a new key, and first revokes any that it had; a failure changes nothing. With no
 * range it only revokes. On return nothing touches the memory through the old key. No connection
 * may be locked.
 */
DAT_RETURN soft_region_set(struct soft_keys *keys, struct soft_region *region,
			   const struct dapl_range *range, uint32_t rights,
			   struct soft_accessor to);

/* The rest needs the connection locked. */

void soft_pins_init(struct soft_pins *pins, struct soft_keys *keys, struct dapl_lock *lock);
void soft_pins_drop(struct soft_pins *pins);

/* For a send with invalidate. False unless the key is that of a window bound to the accessor. */
bool soft_invalidate(struct soft_pins *pins, uint32_t key, struct soft_accessor by);

unsigned char *soft_pin_anew(struct soft_pins *pins, struct soft_accessor by,
			     const DAT_LMR_TRIPLET *segment, uint32_t right);

/* One use of a list of segments. No right at all means that they are inline, and have no keys. */
struct soft_access {
	struct soft_pins *pins;
	struct soft_accessor by;
	const DAT_LMR_TRIPLET *iov;
	uint32_t right;
};

/* Where a segment lies, or NULL. That holds until the next call, or the unlock. */
DAPL_INLINE unsigned char *soft_segment(struct soft_access access, const DAT_LMR_TRIPLET *segment)
{
	if (!access.right)
		return dapl_pointer(segment->virtual_address);

	uint64_t address =
		soft_grant_resolve(&access.pins->pin[segment->lmr_context % SOFT_PINS].grant,
				   access.by, segment, access.right);

	return likely(address) ? dapl_pointer(address)
			       : soft_pin_anew(access.pins, access.by, segment, access.right);
}

/* Whether the segments that hold the first `length` bytes are all usable. */
DAPL_INLINE bool soft_segments_valid(struct soft_access access, uint32_t length)
{
	for (const DAT_LMR_TRIPLET *iov = access.iov; length;
	     length -= DAPL_MIN(length, iov->segment_length), iov++)
		if (iov->segment_length && !soft_segment(access, iov))
			return false;
	return true;
}

/* The memory at an offset within the segments, or NULL. Shortens *size to what is contiguous. */
DAPL_INLINE unsigned char *soft_locate(struct soft_access access, uint32_t offset, uint32_t *size)
{
	const DAT_LMR_TRIPLET *iov = access.iov;

	for (; unlikely(offset >= iov->segment_length); iov++)
		offset -= iov->segment_length;

	unsigned char *memory = soft_segment(access, iov);

	*size = DAPL_MIN(*size, iov->segment_length - offset);
	return likely(memory) ? memory + offset : NULL;
}

/* Stores incoming data. Programs spin on the end of a buffer, so that is stored last, and once. */
DAPL_INLINE void soft_place(unsigned char *to, const unsigned char *from, size_t length)
{
	size_t body = length > sizeof(uint64_t) ? length - sizeof(uint64_t) : 0;

	if (body)
		dapl_copy(to, from, body);
	if (length >= sizeof(uint64_t) && !((uintptr_t)(to + body) % sizeof(uint64_t))) {
		uint64_t word;

		memcpy(&word, from + body, sizeof(word));
		atomic_store_explicit((_Atomic(uint64_t) *)(to + body), word, memory_order_release);
		return;
	}
	for (size_t i = body; i < length; i++)
		atomic_store_explicit((_Atomic(unsigned char) *)(to + i), from[i],
				      memory_order_release);
}

/* Copies `size` bytes at `offset` in segments that are long enough. False for a bad key. */
bool soft_copy_across(const struct soft_access *access, uint32_t offset, unsigned char *data,
		      uint32_t size, bool inward);

/* The same, with no call if the first segment has them all. */
DAPL_INLINE bool soft_copy(struct soft_access access, uint32_t offset, unsigned char *data,
			   uint32_t size, bool inward)
{
	if (unlikely(!size || offset + size > access.iov->segment_length)) {
		struct soft_access copy = { access.pins, access.by, access.iov, access.right };

		return soft_copy_across(&copy, offset, data, size, inward);
	}

	unsigned char *memory = soft_segment(access, access.iov);

	if (unlikely(!memory))
		return false;
	if (inward)
		soft_place(memory + offset, data, size);
	else
		dapl_copy(data, memory + offset, size);
	return true;
}

DAPL_INLINE bool soft_gather(struct soft_access access, uint32_t offset, unsigned char *to,
			     uint32_t size)
{
	return soft_copy(access, offset, to, size, false);
}

DAPL_INLINE bool soft_scatter(struct soft_access access, uint32_t offset, const unsigned char *from,
			      uint32_t size)
{
	return soft_copy(access, offset, (unsigned char *)from, size, true);
}

#endif
