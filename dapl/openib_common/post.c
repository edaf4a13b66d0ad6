/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Handing work to the device. A DAT segment list has the layout of a verbs one, so most go
 * straight through. The others are tidied first, because drivers get them wrong:
 *
 *  - No empty segment reaches a driver. mlx4 and mlx5 read a length of 0 as 2 GiB.
 *  - Inline data is always one segment. Of several, irdma before rdma-core 44 sends only the first,
 *    and bnxt_re before 47 leaves gaps between them.
 *  - An empty list is not inline, and points at a segment of zeros. irdma and erdma read the first
 *    segment without looking at the count.
 */
#include "openib_common/objects.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SAME_FIELD(dat, verbs) (offsetof(DAT_LMR_TRIPLET, dat) == offsetof(struct ibv_sge, verbs))
_Static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
		       SAME_FIELD(virtual_address, addr) && SAME_FIELD(segment_length, length) &&
		       SAME_FIELD(lmr_context, lkey),
	       "a triplet is a scatter/gather entry");

#define SMALLEST_MTU 256

static const DAT_LMR_TRIPLET no_segment;

DAPL_INLINE struct ibv_sge *as_sges(const DAT_LMR_TRIPLET *iov)
{
	return dapl_pointer((uintptr_t)iov);
}

/* Drivers disagree on how to refuse: with an errno, with its negative, or with -1 and errno set. */
static int error_of(int result)
{
	return result == -1 ? errno : abs(result);
}

static DAPL_COLD DAT_RETURN status_of(int error)
{
	dapl_log(DAPL_LOG_DTO, "the device refused a post: %s", strerror(error));
	switch (error) {
	case ENOMEM:
	case ENOSPC:
	case EAGAIN:
		return DAPL_NO_MEMORY;
	case EINVAL:
	case EFAULT:
	case E2BIG:
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE);
	case EMSGSIZE:
		return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	case EOPNOTSUPP:
	case ENOSYS:
		return DAPL_UNSUPPORTED;
	default:
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	}
}

/*
 * A QP whose connection has ended should accept a post and flush it. Soft-iWARP refuses it with
 * ENOTCONN, cxgb4 and bnxt_re with EINVAL, and erdma with EIO.
 */
static bool connection_has_ended(struct dapl_ep *ep, const struct dapl_wqe *wqe, int error)
{
	if (error == ENOTCONN || error == ECONNRESET)
		return true;
	if (ep->datagram || (error != EINVAL && error != EIO))
		return false;

	enum ibv_qp_state state = verbs_qp_state(verbs_ep(ep)->qp);

	if (!verbs_ia(ep->obj.ia)->iwarp) {
		if (state > IBV_QPS_RTS)
			dapl_ep_break(ep, NULL);
		return state > IBV_QPS_RTS;
	}
	/* This is usually the peer's close, which the connection manager is about to report. */
	if (state != IBV_QPS_RTS)
		return true;
	/* cxgb4 refuses a moment before the state changes. Only this opcode is ever missing. */
	if (wqe->node.flags & DAPL_WQE_INVALIDATE)
		return false;
	dapl_ep_break(ep, NULL);
	return true;
}

DAT_RETURN verbs_refusal(struct dapl_ep *ep, const struct dapl_wqe *wqe, int error)
{
	/* The request may have been the one that was due to signal. */
	if (!dapl_wqe_is_receive(wqe))
		verbs_ep(ep)->until_signal = 1;
	return connection_has_ended(ep, wqe, error) ? DAT_SUCCESS : status_of(error);
}

/* For a queue that has no backlog. If the connection has ended, the WQE waits there to be flushed.
 */
static DAPL_COLD DAT_RETURN refused(struct dapl_wqe *wqe, int result)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	DAT_RETURN ret = verbs_refusal(ep, wqe, error_of(result));

	if (ret == DAT_SUCCESS)
		verbs_backlog_close_at(ep, wqe);
	return ret;
}

DAPL_INLINE void set_rdma(struct ibv_send_wr *wr, const struct dapl_wqe *wqe,
			  enum ibv_wr_opcode opcode)
{
	wr->opcode = opcode;
	wr->wr.rdma.remote_addr = wqe->remote.address;
	wr->wr.rdma.rkey = wqe->remote.key;
}

DAPL_INLINE void set_atomic(struct ibv_send_wr *wr, const struct dapl_wqe *wqe,
			    enum ibv_wr_opcode opcode)
{
	wr->opcode = opcode;
	wr->wr.atomic.remote_addr = wqe->remote.address;
	wr->wr.atomic.rkey = wqe->remote.key;
	wr->wr.atomic.compare_add = wqe->remote.operand;
	wr->wr.atomic.swap = wqe->remote.swap;
}

/* Sets the opcode, and only the fields that go with it. */
DAPL_INLINE void set_operation(struct ibv_send_wr *wr, const struct dapl_wqe *wqe,
			       unsigned operation)
{
	switch (operation) {
	case DAT_DTO_SEND:
		wr->opcode = IBV_WR_SEND;
		if (unlikely(wqe->node.flags & DAPL_WQE_INVALIDATE)) {
			wr->opcode = IBV_WR_SEND_WITH_INV;
			wr->invalidate_rkey = wqe->remote.key;
		}
		break;
	case DAT_DTO_RDMA_WRITE:
		set_rdma(wr, wqe, IBV_WR_RDMA_WRITE);
		break;
	case DAT_DTO_RDMA_READ:
		set_rdma(wr, wqe, IBV_WR_RDMA_READ);
		break;
	case DAT_IB_DTO_RDMA_WRITE_IMMED:
		set_rdma(wr, wqe, IBV_WR_RDMA_WRITE_WITH_IMM);
		wr->imm_data = wqe->immediate;
		break;
	case DAT_IB_DTO_FETCH_ADD:
		set_atomic(wr, wqe, IBV_WR_ATOMIC_FETCH_AND_ADD);
		break;
	case DAT_IB_DTO_CMP_SWAP:
		set_atomic(wr, wqe, IBV_WR_ATOMIC_CMP_AND_SWP);
		break;
	default:
		wr->opcode = IBV_WR_SEND;
		wr->wr.ud.ah = ((const struct verbs_ah *)wqe->datagram.ah)->ah;
		wr->wr.ud.remote_qpn = wqe->datagram.qpn;
		wr->wr.ud.remote_qkey = VERBS_QKEY;
		break;
	}
}

/* Whether a request may be copied during the post. A fenced one may carry what a read will bring.
 */
static bool may_be_copied(const struct dapl_wqe *wqe, uint32_t limit)
{
	return wqe->segments && wqe->dto.transfered_length <= limit && dapl_wqe_is_outbound(wqe) &&
	       !(wqe->node.flags & DAPL_WQE_FENCE);
}

DAPL_INLINE DAT_LMR_TRIPLET gather(char *buffer, const struct dapl_wqe *wqe,
				   const DAT_LMR_TRIPLET *iov, uint32_t key)
{
	char *end = buffer;

	for (const DAT_LMR_TRIPLET *last = iov + wqe->segments; iov < last; iov++)
		if (iov->segment_length)
			end = mempcpy(end, dapl_pointer(iov->virtual_address), iov->segment_length);
	return (DAT_LMR_TRIPLET){ (uintptr_t)buffer, wqe->dto.transfered_length, key };
}

void verbs_bounce(struct verbs_ep *pair, struct dapl_wqe *wqe, bool deferred)
{
	const struct verbs_bounce *bounce = &pair->bounce;

	if (!may_be_copied(wqe, bounce->size) ||
	    (!deferred && wqe->dto.transfered_length <= pair->inline_size))
		return;
	wqe->iov[0] = gather(bounce->buffers + (size_t)bounce->next * bounce->size, wqe, wqe->iov,
			     bounce->mr ? bounce->mr->lkey : 0);
	wqe->segments = 1;
}

int verbs_submit_request(struct dapl_ep *ep, struct dapl_wqe *wqe, unsigned send_flags)
{
	const struct verbs_traits *traits = &verbs_ia(ep->obj.ia)->traits;
	struct verbs_ep *pair = verbs_ep(ep);
	bool tracked = pair->sq.room || traits->reorders_reads || wqe->xport[1];
	uint64_t id = (uintptr_t)wqe + (tracked ? VERBS_TRACKED_REQUEST : VERBS_REQUEST);

	send_flags &= ~IBV_SEND_INLINE;
	if (wqe->dto.operation == DAT_DTO_BIND_MW)
		return error_of(
			verbs_post_bind(pair->qp, wqe, id, send_flags & ~IBV_SEND_SOLICITED));

	char buffer[VERBS_MAX_INLINE];
	DAT_LMR_TRIPLET whole;
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr wr = { .wr_id = id,
				  .sg_list = as_sges(wqe->segments ? wqe->iov : &no_segment),
				  .num_sge = wqe->segments,
				  .send_flags = send_flags };

	if (may_be_copied(wqe, pair->inline_size)) {
		whole = wqe->segments > 1 ? gather(buffer, wqe, wqe->iov, 0) : wqe->iov[0];
		wr.sg_list = as_sges(&whole);
		wr.num_sge = 1;
		wr.send_flags |= IBV_SEND_INLINE;
	}
	if (wqe->dto.operation == DAT_DTO_RDMA_READ) {
		wr.num_sge = DAPL_MAX(wr.num_sge, (int)traits->needs_a_segment);
		/* Such a device fails a fenced read, but serves reads in order anyway. */
		if (traits->reorders_reads)
			wr.send_flags &= ~IBV_SEND_FENCE;
	}
	set_operation(&wr, wqe, wqe->dto.operation);
	return error_of(ibv_post_send(pair->qp, &wr, &bad));
}

/* Copies the list into the WQE, leaving out empty segments. `iov` may be wqe->iov itself. */
static void save_segments(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	DAT_COUNT kept = 0;

	for (DAT_COUNT i = 0; i < wqe->segments; i++)
		if (iov[i].segment_length)
			wqe->iov[kept++] = iov[i];
	wqe->segments = kept;
}

static void set_tried_mtu(struct verbs_ep *pair, uint32_t mtu)
{
	pair->tried_mtu = mtu;
	if (pair->direct_length)
		pair->direct_length = mtu < pair->assumed_mtu ? mtu : UINT32_MAX;
}

void verbs_assume_mtu(struct verbs_ep *pair, uint32_t mtu)
{
	pair->assumed_mtu = mtu;
	set_tried_mtu(pair, SMALLEST_MTU);
}

/*
 * A link silently drops a packet that is too long, which looks like a dead peer. That would first
 * befall the first request to need a larger MTU. Returns that MTU for such a request, or else 0.
 */
static uint32_t untried_mtu(struct verbs_ep *pair, const struct dapl_wqe *wqe)
{
	uint32_t packet = DAPL_MIN(wqe->dto.transfered_length, pair->assumed_mtu);

	if (packet <= pair->tried_mtu)
		return 0;
	while (packet > pair->tried_mtu)
		set_tried_mtu(pair, 2 * pair->tried_mtu);
	return pair->tried_mtu;
}

static __attribute__((noinline)) DAT_RETURN post_any_request(struct dapl_wqe *wqe,
							     const DAT_LMR_TRIPLET *iov)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct verbs_ep *pair = verbs_ep(ep);
	DAT_RETURN ret = DAT_SUCCESS;

	save_segments(wqe, iov);
	/* erdma would fill the first segment and report success. */
	if (wqe->dto.operation == DAT_DTO_RDMA_READ &&
	    wqe->segments > ep->obj.ia->attr.max_iov_segments_per_rdma_read)
		return DAT_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);

	wqe->xport[1] = untried_mtu(pair, wqe);
	if (pair->sq.in_use) {
		ret = verbs_backlog_post(ep, wqe);
	} else {
		verbs_bounce(pair, wqe, false);

		int error = verbs_submit_request(ep, wqe, verbs_send_flags(pair, wqe));

		if (error)
			ret = refused(wqe, error);
	}
	if (ret == DAT_SUCCESS && ++pair->bounce.next == ep->sq.depth)
		pair->bounce.next = 0;
	return ret;
}

/* This finds the WQE by the WR's id, so that a post need not keep it in a register. */
static DAPL_COLD DAT_RETURN refused_id(uint64_t id, int result)
{
	return refused(dapl_pointer(id & ~(uint64_t)VERBS_TAG_MASK), result);
}

/* Gives the device a list that needs no tidying. */
DAPL_INLINE DAT_RETURN post_direct(struct verbs_ep *pair, struct dapl_wqe *wqe,
				   const DAT_LMR_TRIPLET *iov, DAT_COUNT count, bool small)
{
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr; /* not cleared, since a driver reads few of its 128 bytes */

	wr.wr_id = (uintptr_t)wqe + VERBS_REQUEST;
	wr.next = NULL;
	wr.sg_list = as_sges(iov);
	wr.num_sge = count;
	set_operation(&wr, wqe, wqe->dto.operation);
	wr.send_flags = verbs_send_flags(pair, wqe) & ~(small ? 0U : IBV_SEND_INLINE);

	int result = ibv_post_send(pair->qp, &wr, &bad);

	return likely(!result) ? DAT_SUCCESS : refused_id(wr.wr_id, result);
}

/* The lengths are compared less one, so that an empty request is neither small nor direct. */
DAPL_INLINE bool is_small(const struct verbs_ep *pair, const struct dapl_wqe *wqe)
{
	return wqe->dto.transfered_length - 1 < pair->direct_inline && dapl_wqe_is_outbound(wqe);
}

DAPL_INLINE bool is_direct(const struct verbs_ep *pair, const struct dapl_wqe *wqe)
{
	return wqe->dto.transfered_length - 1 < pair->direct_length;
}

/* For a list that has some bytes. */
DAPL_INLINE bool has_empty_segment(const DAT_LMR_TRIPLET *iov, DAT_COUNT count)
{
	if (count == 1)
		return false;
	while (likely(iov++->segment_length))
		if (!--count)
			return false;
	return true;
}

static __attribute__((noinline)) DAT_RETURN post_list(struct verbs_ep *pair, struct dapl_wqe *wqe,
						      const DAT_LMR_TRIPLET *iov)
{
	char buffer[VERBS_MAX_INLINE];

	if (is_small(pair, wqe) && !(wqe->node.flags & DAPL_WQE_FENCE)) {
		DAT_LMR_TRIPLET whole = gather(buffer, wqe, iov, 0);

		return post_direct(pair, wqe, &whole, 1, true);
	}
	if (is_direct(pair, wqe) && dapl_wqe_is_outbound(wqe) &&
	    !has_empty_segment(iov, wqe->segments))
		return post_direct(pair, wqe, iov, wqe->segments, false);
	return post_any_request(wqe, iov);
}

DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct verbs_ep *pair = verbs_ep(ep);

	VERBS_NOTE_POST(wqe);
	if (unlikely(wqe->segments != 1))
		return post_list(pair, wqe, iov);
	if (likely(is_small(pair, wqe)))
		return post_direct(pair, wqe, iov, 1, true);
	return likely(is_direct(pair, wqe)) ? post_direct(pair, wqe, iov, 1, false)
					    : post_any_request(wqe, iov);
}

/* No key is checked in an empty write, but STag 0 is special to some iWARP cards. Linux uses 1. */
int verbs_post_empty_write(struct ibv_qp *qp, uint64_t id, unsigned send_flags)
{
	struct ibv_send_wr wr = { .wr_id = id,
				  .sg_list = as_sges(&no_segment),
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = send_flags,
				  .wr.rdma.rkey = 1 };
	struct ibv_send_wr *bad = NULL;

	return error_of(ibv_post_send(qp, &wr, &bad));
}

void verbs_ep_send_rtr(struct dapl_ep *ep)
{
	int error = verbs_post_empty_write(verbs_ep(ep)->qp, VERBS_MARKER, 0);

	/* If the peer has closed already, the connection manager is about to say so. */
	if (error && error != ENOTCONN && error != ECONNRESET &&
	    verbs_qp_state(verbs_ep(ep)->qp) == IBV_QPS_RTS)
		dapl_ep_break(ep, "the adapter refused the message that opens an iWARP connection");
}

/* The WR for a receive whose segments have been saved. */
static struct ibv_recv_wr receive_wr(struct dapl_ia *ia, struct dapl_wqe *wqe, enum verbs_tag tag)
{
	struct ibv_recv_wr wr = { (uintptr_t)wqe + tag, NULL, as_sges(wqe->iov), wqe->segments };

	if (!wqe->segments) {
		wr.sg_list = as_sges(&no_segment);
		wr.num_sge = verbs_ia(ia)->traits.needs_a_segment;
	}
	return wr;
}

int verbs_submit_receive(struct dapl_ep *ep, struct dapl_wqe *wqe)
{
	struct verbs_ep *pair = verbs_ep(ep);
	struct ibv_recv_wr wr =
		receive_wr(ep->obj.ia, wqe, pair->rq.room ? VERBS_TRACKED_RECEIVE : VERBS_RECEIVE);
	struct ibv_recv_wr *bad = NULL;

	return error_of(ibv_post_recv(pair->qp, &wr, &bad));
}

static __attribute__((noinline)) DAT_RETURN post_any_receive(struct dapl_wqe *wqe,
							     const DAT_LMR_TRIPLET *iov)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);

	save_segments(wqe, iov);
	if (verbs_ep(ep)->rq.in_use)
		return verbs_backlog_post(ep, wqe);

	int error = verbs_submit_receive(ep, wqe);

	return error ? refused(wqe, error) : DAT_SUCCESS;
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct verbs_ep *pair = verbs_ep(ep);

	VERBS_NOTE_POST(wqe);
	if (unlikely(wqe->dto.transfered_length <= pair->indirect_receive) ||
	    has_empty_segment(iov, wqe->segments))
		return post_any_receive(wqe, iov);

	struct ibv_recv_wr wr = { (uintptr_t)wqe + VERBS_RECEIVE, NULL, as_sges(iov),
				  wqe->segments };
	struct ibv_recv_wr *bad;
	int result = ibv_post_recv(pair->qp, &wr, &bad);

	return likely(!result) ? DAT_SUCCESS : refused_id(wr.wr_id, result);
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct ibv_recv_wr wr = { (uintptr_t)wqe + VERBS_SHARED, NULL, as_sges(iov),
				  wqe->segments };
	struct ibv_recv_wr *bad;

	if (unlikely(!wqe->dto.transfered_length) || has_empty_segment(iov, wqe->segments)) {
		save_segments(wqe, iov);
		wr = receive_wr(srq->obj.ia, wqe, VERBS_SHARED);
	}
	VERBS_NOTE_POST(wqe);

	int result = ibv_post_srq_recv(verbs_srq(srq)->srq, &wr, &bad);

	return likely(!result) ? DAT_SUCCESS : status_of(error_of(result));
}

bool dapl_locks_are_biased(void)
{
	return false;
}
