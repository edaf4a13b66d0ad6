/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying to and from a consumer's segments, whose keys are checked at each use. */
#ifndef SHM_SEGMENTS_H
#define SHM_SEGMENTS_H

#include "soft/segments.h"
#include "shm/shm.h"

/* Where a segment lies, or NULL. No rights at all means that it is inline, and has no key. */
DAPL_INLINE unsigned char *shm_segment(const struct shm_access *access,
				       const DAT_LMR_TRIPLET *segment, uint32_t rights)
{
	if (!rights)
		return dapl_pointer(segment->virtual_address);
	return dapl_pointer(dapl_key_resolve(access->keys, segment->lmr_context, access->by,
					     segment->virtual_address, segment->segment_length,
					     rights));
}

DAPL_INLINE uint32_t shm_local_rights(const struct dapl_work *work)
{
	if (!dapl_work_is_outbound(work))
		return DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	return dapl_work_is_inline(work) ? 0 : DAT_MEM_PRIV_LOCAL_READ_FLAG;
}

/* Whether the segments that hold the first `length` bytes are all usable. */
static inline bool shm_segments_valid(const struct shm_access *access, const DAT_LMR_TRIPLET *iov,
				      uint32_t length, uint32_t rights)
{
	for (; length; length -= DAPL_MIN(length, iov->segment_length), iov++)
		if (iov->segment_length && !shm_segment(access, iov, rights))
			return false;
	return true;
}

/* Copies in if `rights` is local write, else out. The segments must be long enough. */
DAPL_INLINE bool shm_segments_copy(const struct shm_access *access, const DAT_LMR_TRIPLET *iov,
				   uint32_t offset, unsigned char *data, uint32_t length,
				   uint32_t rights)
{
	for (; length; iov++) {
		if (offset >= iov->segment_length) {
			offset -= iov->segment_length;
			continue;
		}

		unsigned char *memory = shm_segment(access, iov, rights);
		uint32_t part = DAPL_MIN(length, iov->segment_length - offset);

		if (unlikely(!memory))
			return false;
		if (rights == DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
			dapl_place(memory + offset, data, part);
		else
			memcpy(data, memory + offset, part);
		data += part;
		length -= part;
		offset = 0;
	}
	return true;
}

DAPL_INLINE bool shm_scatter(const struct shm_access *access, const struct dapl_work *work,
			     uint32_t offset, const unsigned char *data, uint32_t length)
{
	return shm_segments_copy(access, work->iov, offset, (unsigned char *)data, length,
				 DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
}

#endif
