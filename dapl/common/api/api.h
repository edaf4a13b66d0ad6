/* SPDX-License-Identifier: BSD-2-Clause */
/* The posts that are reached from outside post.c. */
#ifndef DAPL_POST_H
#define DAPL_POST_H

#include "common/ep.h"

/* Stores the sum of the segments. False if the list is malformed, with the reason in *ret. */
DAPL_INLINE bool dapl_measure(DAT_COUNT count, const DAT_LMR_TRIPLET *iov, DAT_COUNT max,
			      uint64_t *length, DAT_RETURN *ret)
{
	if (likely(count == 1 && iov)) {
		*length = iov->segment_length;
		return true;
	}
	if (count < 0 || count > max || (count && !iov)) {
		*ret = count < 0 || count > max ? DAPL_BAD_ARG(2) : DAPL_BAD_ARG(3);
		return false;
	}
	*length = 0;
	for (DAT_COUNT i = 0; i < count; i++)
		*length += iov[i].segment_length;
	return true;
}

DAT_RETURN dapl_post_atomic(DAT_EP_HANDLE handle, DAT_IB_DTOS operation, uint64_t operand,
			    uint64_t swap, const DAT_LMR_TRIPLET *result, DAT_DTO_COOKIE cookie,
			    const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags);
DAT_RETURN dapl_post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count,
				     const DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
				     const DAT_RMR_TRIPLET *remote, uint32_t immediate,
				     DAT_COMPLETION_FLAGS flags);
DAT_RETURN dapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *iov,
			      const DAT_IB_ADDR_HANDLE *to, DAT_DTO_COOKIE cookie,
			      DAT_COMPLETION_FLAGS flags);

/* Stores the new key, unless this unbinds or is flushed at once. */
DAT_RETURN dapl_post_bind(struct dapl_ep *ep, struct dapl_rmr *rmr, struct dapl_lmr *lmr,
			  const struct dapl_range *range, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *key);

#endif
