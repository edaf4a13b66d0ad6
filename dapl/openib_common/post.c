/* SPDX-License-Identifier: BSD-2-Clause */
/* Handing work to the device. Nothing is copied: a DAT segment list is a verbs one as it stands. */
#include "base/log.h"
#include "openib_common/objects.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SAME_FIELD(dat, verbs) (offsetof(DAT_LMR_TRIPLET, dat) == offsetof(struct ibv_sge, verbs))
_Static_assert(sizeof(DAT_LMR_TRIPLET) == sizeof(struct ibv_sge) &&
		       SAME_FIELD(virtual_address, addr) && SAME_FIELD(segment_length, length) &&
		       SAME_FIELD(lmr_context, lkey),
	       "a triplet is a scatter/gather entry");

DAPL_INLINE struct ibv_sge *as_sges(const DAT_LMR_TRIPLET *iov)
{
	return dapl_pointer((uintptr_t)iov);
}

/* Drivers disagree on how to refuse: an errno, its negative, or -1 with errno set. */
static DAPL_COLD DAT_RETURN refused(int result)
{
	int error = result == -1 ? errno : abs(result);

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
	case ENOTCONN:
	case ECONNRESET:
		/* On iWARP the peer has closed. The work stays posted, and will be flushed. */
		return DAT_SUCCESS;
	default:
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE);
	}
}

DAPL_INLINE DAT_RETURN post_status(int result)
{
	return likely(!result) ? DAT_SUCCESS : refused(result);
}

/* A suppressed request's slot comes back only with a later completion, so some signal unseen. */
DAPL_INLINE unsigned send_flags(struct verbs_ep *pair, const struct dapl_wqe *wqe)
{
	unsigned flags = wqe->node.flags;
	unsigned send = IBV_SEND_SIGNALED;

	if (likely(!(flags & (DAPL_WQE_SUPPRESS | DAPL_WQE_SOLICIT | DAPL_WQE_FENCE))))
		return send;
	if (flags & DAPL_WQE_SUPPRESS) {
		if (pair->until_signal--)
			send = 0;
		else
			pair->until_signal = pair->signal_period - 1;
	}
	return send | (flags & DAPL_WQE_SOLICIT ? IBV_SEND_SOLICITED : 0) |
	       (flags & DAPL_WQE_FENCE ? IBV_SEND_FENCE : 0);
}

DAPL_INLINE void aim_rdma(struct ibv_send_wr *wr, const struct dapl_wqe *wqe,
			  enum ibv_wr_opcode opcode)
{
	wr->opcode = opcode;
	wr->wr.rdma.remote_addr = wqe->remote.address;
	wr->wr.rdma.rkey = wqe->remote.key;
}

DAPL_INLINE void aim_atomic(struct ibv_send_wr *wr, const struct dapl_wqe *wqe,
			    enum ibv_wr_opcode opcode)
{
	wr->opcode = opcode;
	wr->wr.atomic.remote_addr = wqe->remote.address;
	wr->wr.atomic.rkey = wqe->remote.key;
	wr->wr.atomic.compare_add = wqe->remote.operand;
	wr->wr.atomic.swap = wqe->remote.swap;
}

/* Sets the opcode, and only the fields that go with it. */
DAPL_INLINE void aim(struct ibv_send_wr *wr, const struct dapl_wqe *wqe, unsigned operation)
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
		aim_rdma(wr, wqe, IBV_WR_RDMA_WRITE);
		break;
	case DAT_DTO_RDMA_READ:
		aim_rdma(wr, wqe, IBV_WR_RDMA_READ);
		break;
	case DAT_IB_DTO_RDMA_WRITE_IMMED:
		aim_rdma(wr, wqe, IBV_WR_RDMA_WRITE_WITH_IMM);
		wr->imm_data = wqe->immediate;
		break;
	case DAT_IB_DTO_FETCH_ADD:
		aim_atomic(wr, wqe, IBV_WR_ATOMIC_FETCH_AND_ADD);
		break;
	case DAT_IB_DTO_CMP_SWAP:
		aim_atomic(wr, wqe, IBV_WR_ATOMIC_CMP_AND_SWP);
		break;
	default:
		wr->opcode = IBV_WR_SEND;
		wr->wr.ud.ah = ((const struct verbs_ah *)wqe->datagram.ah)->ah;
		wr->wr.ud.remote_qpn = wqe->datagram.qpn;
		wr->wr.ud.remote_qkey = VERBS_QKEY;
		break;
	}
}

/* The one that was refused may have been due to signal. */
static DAPL_COLD DAT_RETURN request_refused(struct verbs_ep *pair, int result)
{
	pair->until_signal = 0;
	return refused(result);
}

DAPL_INLINE DAT_RETURN post_transfer(struct verbs_ep *pair, struct dapl_wqe *wqe,
				     const DAT_LMR_TRIPLET *iov, unsigned operation)
{
	bool outbound = operation == DAT_DTO_SEND || dapl_wqe_is_outbound(wqe);
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr; /* not cleared: of its 128 bytes a driver reads few */

	wr.wr_id = (uintptr_t)wqe + VERBS_REQUEST;
	wr.next = NULL;
	wr.sg_list = as_sges(iov);
	wr.num_sge = wqe->segments;
	wr.send_flags = send_flags(pair, wqe);
	/* A fenced request may be meant to carry what an earlier read has yet to bring. */
	if (outbound && wqe->dto.transfered_length <= pair->inline_size &&
	    !(wr.send_flags & IBV_SEND_FENCE))
		wr.send_flags |= IBV_SEND_INLINE;
	if (operation == DAT_DTO_RDMA_READ && unlikely(pair->unordered)) {
		wr.wr_id = (uintptr_t)wqe + VERBS_OVERTAKEN;
		/* Soft-iWARP fails a fenced read, but serves reads in turn anyway. */
		wr.send_flags &= ~IBV_SEND_FENCE;
	}
	aim(&wr, wqe, operation);

	int result = ibv_post_send(pair->qp, &wr, &bad);

	return likely(!result) ? DAT_SUCCESS : request_refused(pair, result);
}

/* Apart, so that a send carries none of this. */
static __attribute__((noinline)) DAT_RETURN post_other(struct verbs_ep *pair, struct dapl_wqe *wqe,
						       const DAT_LMR_TRIPLET *iov)
{
	if (likely(wqe->dto.operation != DAT_DTO_BIND_MW))
		return post_transfer(pair, wqe, iov, wqe->dto.operation);

	int result = verbs_post_bind(pair->qp, wqe, send_flags(pair, wqe) & ~IBV_SEND_SOLICITED);

	return result ? request_refused(pair, result) : DAT_SUCCESS;
}

DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	VERBS_NOTE_POST(wqe);
	if (likely(wqe->dto.operation == DAT_DTO_SEND))
		return post_transfer(verbs_ep(ep), wqe, iov, DAT_DTO_SEND);
	return post_other(verbs_ep(ep), wqe, iov);
}

int verbs_post_nothing(struct ibv_qp *qp, uint64_t id, unsigned send_flags)
{
	struct ibv_send_wr wr = { .wr_id = id,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .send_flags = send_flags };
	struct ibv_send_wr *bad = NULL;

	return ibv_post_send(qp, &wr, &bad);
}

void verbs_ep_greet(struct dapl_ep *ep)
{
	if (post_status(verbs_post_nothing(verbs_ep(ep)->qp, VERBS_MARKER, 0)) != DAT_SUCCESS)
		dapl_ep_break(ep, NULL);
}

/* `queue` is an SRQ if the tag says so, or else a queue pair. */
DAPL_INLINE int post_receive(void *queue, enum verbs_tag tag, struct dapl_wqe *wqe,
			     const DAT_LMR_TRIPLET *iov, int count)
{
	struct ibv_recv_wr wr = { (uintptr_t)wqe + tag, NULL, as_sges(iov), count };
	struct ibv_recv_wr *bad;

	VERBS_NOTE_POST(wqe);
	return tag == VERBS_SHARED ? ibv_post_srq_recv(queue, &wr, &bad)
				   : ibv_post_recv(queue, &wr, &bad);
}

/* Soft-iWARP wants a segment, if only an empty one. To some devices that would mean 2 GiB. */
static DAPL_COLD DAT_RETURN receive_refused(void *queue, enum verbs_tag tag, struct dapl_wqe *wqe,
					    int result)
{
	static const DAT_LMR_TRIPLET empty;

	if (!wqe->segments && abs(result) == EINVAL)
		result = post_receive(queue, tag, wqe, &empty, 1);
	return post_status(result);
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	int result = post_receive(verbs_ep(ep)->qp, VERBS_RECEIVE, wqe, iov, wqe->segments);

	return likely(!result) ? DAT_SUCCESS
			       : receive_refused(verbs_ep(ep)->qp, VERBS_RECEIVE, wqe, result);
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct ibv_srq *shared = verbs_srq(srq)->srq;
	int result = post_receive(shared, VERBS_SHARED, wqe, iov, wqe->segments);

	return likely(!result) ? DAT_SUCCESS : receive_refused(shared, VERBS_SHARED, wqe, result);
}
