/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that take lists of segments. A provider has finished with a list when its post returns,
 * so the translation is made on the stack, and the program's own list is never changed.
 */
#include "status.h"
#include "triplet.h"

struct segments {
	DAT_LMR_TRIPLET *list; /* NULL if the program's was, for the provider to judge */
	DAT_RMR_TRIPLET *remote;
	DAT_RMR_TRIPLET remote_space;
	DAT_LMR_TRIPLET space[DAT12_MAX_SEGMENTS];
};

DAPL_INLINE DAT_RETURN translate(struct segments *to, DAT_COUNT count,
				 const struct dat12_triplet *from)
{
	to->list = from ? to->space : NULL;
	if (likely(count == 1 && from))
		return likely(dat12_segment(to->space, from)) ? DAT_SUCCESS : DAT12_TOO_LONG;
	if (unlikely(count > DAT12_MAX_SEGMENTS))
		return DAPL_BAD_ARG(2);
	for (DAT_COUNT i = 0; from && i < count; i++)
		if (unlikely(!dat12_segment(&to->space[i], &from[i])))
			return DAT12_TOO_LONG;
	return DAT_SUCCESS;
}

DAPL_INLINE DAT_RETURN translate_rdma(struct segments *to, DAT_COUNT count,
				      const struct dat12_triplet *local,
				      const struct dat12_triplet *remote)
{
	to->remote = remote ? &to->remote_space : NULL;
	if (remote) {
		if (unlikely(remote->length > UINT32_MAX))
			return DAT12_TOO_LONG;
		to->remote_space =
			(DAT_RMR_TRIPLET){ .virtual_address = remote->address,
					   .segment_length = (DAT_SEG_LENGTH)remote->length,
					   .rmr_context = remote->context };
	}
	return translate(to, count, local);
}

DAT12_CALL(ep_post_send, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat12_triplet *local,
	   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct segments segments;
	DAT_RETURN ret = translate(&segments, count, local);

	if (likely(ret == DAT_SUCCESS))
		ret = DAT12_DIRECT(ep_post_send, ep)(ep, count, segments.list, cookie, flags);
	return dat12_status(ret);
}

DAT12_CALL(ep_post_recv, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat12_triplet *local,
	   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	struct segments segments;
	DAT_RETURN ret = translate(&segments, count, local);

	if (likely(ret == DAT_SUCCESS))
		ret = DAT12_DIRECT(ep_post_recv, ep)(ep, count, segments.list, cookie, flags);
	return dat12_status(ret);
}

DAT12_CALL(srq_post_recv, DAT_SRQ_HANDLE srq, DAT_COUNT count, const struct dat12_triplet *local,
	   DAT_DTO_COOKIE cookie)
{
	struct segments segments;
	DAT_RETURN ret = translate(&segments, count, local);

	if (likely(ret == DAT_SUCCESS))
		ret = DAT12_DIRECT(srq_post_recv, srq)(srq, count, segments.list, cookie);
	return dat12_status(ret);
}

DAT12_CALL(ep_post_rdma_read, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat12_triplet *local,
	   DAT_DTO_COOKIE cookie, const struct dat12_triplet *remote, DAT_COMPLETION_FLAGS flags)
{
	struct segments segments;
	DAT_RETURN ret = translate_rdma(&segments, count, local, remote);

	if (likely(ret == DAT_SUCCESS))
		ret = DAT12_DIRECT(ep_post_rdma_read, ep)(ep, count, segments.list, cookie,
							  segments.remote, flags);
	return dat12_status(ret);
}

DAT12_CALL(ep_post_rdma_write, DAT_EP_HANDLE ep, DAT_COUNT count, const struct dat12_triplet *local,
	   DAT_DTO_COOKIE cookie, const struct dat12_triplet *remote, DAT_COMPLETION_FLAGS flags)
{
	struct segments segments;
	DAT_RETURN ret = translate_rdma(&segments, count, local, remote);

	if (likely(ret == DAT_SUCCESS))
		ret = DAT12_DIRECT(ep_post_rdma_write, ep)(ep, count, segments.list, cookie,
							   segments.remote, flags);
	return dat12_status(ret);
}

/* These lists have no limit, so a long one is passed on in parts. */
static DAT_RETURN synchronise(__typeof__(dat_lmr_sync_rdma_read) *call, DAT_IA_HANDLE ia,
			      const struct dat12_triplet *local, DAT_VLEN count)
{
	DAT_RETURN ret = local && count ? DAT_SUCCESS : call(ia, NULL, count);

	for (DAT_VLEN done = 0; ret == DAT_SUCCESS && done < count; done += DAT12_MAX_SEGMENTS) {
		DAT_COUNT part = (DAT_COUNT)DAPL_MIN(count - done, DAT12_MAX_SEGMENTS);
		struct segments segments;

		ret = translate(&segments, part, local ? local + done : NULL);
		if (ret == DAT_SUCCESS)
			ret = call(ia, segments.list, part);
	}
	return dat12_status(ret);
}

DAT12_CALL(lmr_sync_rdma_read, DAT_IA_HANDLE ia, const struct dat12_triplet *local, DAT_VLEN count)
{
	return synchronise(libdat2.lmr_sync_rdma_read, ia, local, count);
}

DAT12_CALL(lmr_sync_rdma_write, DAT_IA_HANDLE ia, const struct dat12_triplet *local, DAT_VLEN count)
{
	return synchronise(libdat2.lmr_sync_rdma_write, ia, local, count);
}
