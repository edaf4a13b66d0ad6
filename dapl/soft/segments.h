/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying to and from a consumer's segments, whose keys are checked at each use. */
#ifndef SOFT_SEGMENTS_H
#define SOFT_SEGMENTS_H

#include "soft/keys.h"

#include <string.h>

/* What the keys of this process's memory are checked against. */
struct soft_access {
	const struct soft_key *keys;
	uint32_t count;
	struct soft_accessor by;
};

/* Stores incoming data. Programs spin on the end of a buffer, so that is stored last, and once. */
DAPL_INLINE void soft_place(unsigned char *to, const unsigned char *from, size_t length)
{
	size_t body = length > sizeof(uint64_t) ? length - sizeof(uint64_t) : 0;

	if (body)
		memcpy(to, from, body);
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

/* The slow half of soft_segment(), for a key whose rights are SOFT_IF_WRITABLE(). */
unsigned char *soft_segment_if_writable(const struct soft_access *access,
					const DAT_LMR_TRIPLET *segment, uint32_t rights);

/* Where a segment lies, or NULL. No rights at all means that it is inline, and has no key. */
DAPL_INLINE unsigned char *soft_segment(const struct soft_access *access,
					const DAT_LMR_TRIPLET *segment, uint32_t rights)
{
	if (!rights)
		return dapl_pointer(segment->virtual_address);

	uint64_t address =
		soft_key_resolve(access->keys, access->count, segment->lmr_context, access->by,
				 segment->virtual_address, segment->segment_length, rights);

	return likely(address) ? dapl_pointer(address)
			       : soft_segment_if_writable(access, segment, rights);
}

/* The rights that a request needs to its own segments. */
DAPL_INLINE uint32_t soft_local_rights(const struct dapl_wqe *wqe)
{
	if (!dapl_wqe_is_outbound(wqe))
		return DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	return dapl_wqe_is_inline(wqe) ? 0 : DAT_MEM_PRIV_LOCAL_READ_FLAG;
}

/* Whether the segments that hold the first `length` bytes are all usable. */
DAPL_INLINE bool soft_segments_valid(const struct soft_access *access, const DAT_LMR_TRIPLET *iov,
				     uint32_t length, uint32_t rights)
{
	for (; length; length -= DAPL_MIN(length, iov->segment_length), iov++)
		if (iov->segment_length && !soft_segment(access, iov, rights))
			return false;
	return true;
}

/*
 * Copies `length` bytes at `offset` in the segments: into them if `rights` is local write, and else
 * out of them. They must be long enough. False if a key does not allow it.
 */
DAPL_INLINE bool soft_segments_copy(const struct soft_access *access, const DAT_LMR_TRIPLET *iov,
				    uint32_t offset, unsigned char *data, uint32_t length,
				    uint32_t rights)
{
	for (; length; iov++) {
		if (offset >= iov->segment_length) {
			offset -= iov->segment_length;
			continue;
		}

		unsigned char *memory = soft_segment(access, iov, rights);
		uint32_t part = DAPL_MIN(length, iov->segment_length - offset);

		if (unlikely(!memory))
			return false;
		if (rights == DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
			soft_place(memory + offset, data, part);
		else
			memcpy(data, memory + offset, part);
		data += part;
		length -= part;
		offset = 0;
	}
	return true;
}

DAPL_INLINE bool soft_scatter(const struct soft_access *access, const struct dapl_wqe *wqe,
			      uint32_t offset, const unsigned char *data, uint32_t length)
{
	return soft_segments_copy(access, wqe->iov, offset, (unsigned char *)data, length,
				  DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
}

#endif
