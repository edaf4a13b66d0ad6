/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting. Each call describes its work in a struct post, and submit() does the rest. It is
 * inlined into each, so what a call does not use costs it nothing. A queue that is busy, full or
 * not live is left to cold functions, which end in the same enqueue().
 */
#include "common/api/api.h"

#define TOO_LONG DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)

struct post {
	bool receive;
	DAT_DTOS operation;
	DAT_COUNT count;
	const DAT_LMR_TRIPLET *iov;
	uint64_t cookie; /* not the union, which a compiler keeps in memory */
	unsigned flags;  /* the consumer's, and once they are checked the WQE's */
	uint64_t length; /* of all the segments, once they are checked */

	/* What only some operations have. */
	const DAT_RMR_TRIPLET *remote;
	const struct dapl_wqe *extra; /* for its immediate, union and flags alone */
	DAT_RMR_CONTEXT *bound_key;
};

#define POST(op, ...)                                                                              \
	((struct post){ .operation = (DAT_DTOS)(op),                                               \
			.count = count,                                                            \
			.iov = iov,                                                                \
			.cookie = cookie.as_64,                                                    \
			.flags = flags,                                                            \
			__VA_ARGS__ })

void dapl_wq_lock(struct dapl_wq *queue)
{
	dapl_lock(&queue->lock);
}

void dapl_wq_unlock(struct dapl_wq *queue)
{
	dapl_unlock(&queue->lock);
}

DAPL_INLINE struct dapl_wq *queue_of(struct dapl_ep *ep, bool receive)
{
	return receive ? &ep->rq : &ep->sq;
}

DAPL_INLINE struct dapl_traffic *traffic_of(struct dapl_ep *ep, bool receive, DAT_DTOS operation)
{
	return receive ? &ep->receives_posted : &ep->traffic[operation];
}

DAPL_INLINE enum dapl_wq_mode live_mode(const struct post *post)
{
	return !post->receive && post->operation == (DAT_DTOS)DAT_IB_DTO_SEND_UD ? DAPL_WQ_DATAGRAM
										 : DAPL_WQ_LIVE;
}

/* Fills in the WQE at the queue's head, which is free, and moves the head past it. */
DAPL_INLINE void fill(struct dapl_ep *ep, struct dapl_wqe *wqe, const struct post *post)
{
	struct dapl_wq *queue = queue_of(ep, post->receive);
	struct dapl_traffic *traffic = traffic_of(ep, post->receive, post->operation);

	/* A ring is linked during its first lap, so that its pages are touched only when used. */
	if (unlikely(!wqe->next))
		wqe->next = dapl_wq_after(queue, wqe);
	queue->head = wqe->next;
	traffic->count++;
	traffic->bytes += post->length;

	wqe->node.flags = (uint8_t)post->flags;
	wqe->dto.ep_handle = ep;
	wqe->dto.user_cookie.as_64 = post->cookie;
	wqe->dto.status = DAT_DTO_SUCCESS;
	wqe->dto.transfered_length = (uint32_t)post->length;
	wqe->dto.operation = post->operation;
	wqe->dto.rmr_context = 0;
	wqe->segments = post->count;
	if (post->extra) {
		wqe->immediate = post->extra->immediate;
		if (post->operation == DAT_DTO_BIND_MW)
			wqe->bind = post->extra->bind;
		else if (post->operation == (DAT_DTOS)DAT_IB_DTO_SEND_UD)
			wqe->datagram = post->extra->datagram;
		else
			wqe->remote = post->extra->remote;
	}
	/* The remote length is not looked at: programs leave it stale, as uDAPL lets them. */
	if (post->remote) {
		uint64_t address = post->remote->virtual_address;
		uint32_t key = post->remote->rmr_context;

		wqe->remote.address = address;
		wqe->remote.key = key;
	}
}

/* Undoes the last fill(), whose work the transport has refused, and unlocks. Returns `ret`. */
static DAPL_COLD DAT_RETURN retract(struct dapl_ep *ep, bool receive, DAT_RETURN ret)
{
	struct dapl_wq *queue = queue_of(ep, receive);
	char *after = (char *)queue->head == queue->slots ? queue->end : (char *)queue->head;
	struct dapl_wqe *wqe = (struct dapl_wqe *)(after - queue->stride);
	struct dapl_traffic *traffic = traffic_of(ep, receive, wqe->dto.operation);

	queue->head = wqe;
	traffic->count--;
	traffic->bytes -= wqe->dto.transfered_length;
	dapl_wqe_set_state(wqe, DAPL_WQE_FREE);
	dapl_unlock(&queue->lock);
	return ret;
}

/* Gives the work to the transport in `wqe`, the free head of the locked queue, and unlocks. */
DAPL_INLINE DAT_RETURN enqueue(struct dapl_ep *ep, struct dapl_wqe *wqe, const struct post *post)
{
	/* This comes first because a compiler would read the WQE again after it. */
	dapl_wqe_set_state(wqe, DAPL_WQE_POSTED);
	fill(ep, wqe, post);

	DAT_RETURN ret = post->receive ? xport_post_recv(ep, wqe, post->iov)
				       : xport_post(ep, wqe, post->iov);

	if (unlikely(ret != DAT_SUCCESS))
		return retract(ep, post->receive, ret);
	/* Still under the lock, so that the connection cannot end between the two. */
	if (post->bound_key) {
		dapl_window_bound(wqe);
		*post->bound_key = wqe->bind.lmr ? wqe->bind.rmr->key : 0;
	}
	dapl_unlock(&queue_of(ep, post->receive)->lock);
	return DAT_SUCCESS;
}

/* As enqueue(), for a queue in any mode that takes work. */
static DAT_RETURN enqueue_or_hold(struct dapl_ep *ep, const struct post *post)
{
	struct dapl_wq *queue = queue_of(ep, post->receive);
	struct dapl_wqe *wqe = queue->head;

	if (queue->mode != DAPL_WQ_HOLD && queue->mode != DAPL_WQ_FLUSH)
		return enqueue(ep, wqe, post);
	fill(ep, wqe, post);
	/* A request is held only to be flushed. */
	if (post->receive)
		dapl_wqe_save_segments(wqe, post->iov);
	dapl_wqe_set_state(wqe, DAPL_WQE_HELD);
	if (queue->mode == DAPL_WQ_FLUSH)
		dapl_wq_flush(queue);
	dapl_unlock(&queue->lock);
	return DAT_SUCCESS;
}

static bool is_full(const struct dapl_wq *queue)
{
	return dapl_wqe_state(queue->head) != DAPL_WQE_FREE;
}

static DAPL_COLD DAT_RETURN admit_request(struct dapl_ep *ep, const struct post *post)
{
	struct dapl_wq *queue = &ep->sq;
	enum dapl_wq_mode live = live_mode(post);
	DAT_RETURN ret = DAPL_NO_MEMORY;

	dapl_handshake_admit_reply(ep);
	dapl_lock(&queue->lock);
	if (queue->mode == live && is_full(queue)) {
		/* Suppressed requests may have completed without an event. */
		dapl_unlock(&queue->lock);
		xport_poll(queue->evd);
		dapl_lock(&queue->lock);
	}

	if (!queue->evd)
		ret = DAPL_BAD_STATE(EP_EVD_REQUEST);
	else if (queue->mode != live && queue->mode != DAPL_WQ_HOLD && queue->mode != DAPL_WQ_FLUSH)
		ret = dapl_ep_bad_state(ep);
	else if (!is_full(queue))
		return enqueue_or_hold(ep, post);
	dapl_unlock(&queue->lock);
	return ret;
}

static DAPL_COLD DAT_RETURN admit_receive(struct dapl_ep *ep, const struct post *post)
{
	struct dapl_wq *queue = &ep->rq;

	dapl_lock(&queue->lock);
	/* An endpoint with an SRQ, or with no EVD, has no free WQE. */
	if (is_full(queue)) {
		dapl_unlock(&queue->lock);
		if (ep->srq)
			return DAPL_BAD_STATE(SRQ_IN_USE);
		return queue->evd ? DAPL_NO_MEMORY : DAPL_BAD_STATE(EP_EVD_RECV);
	}
	if (queue->mode != DAPL_WQ_FLUSH && dapl_ep_has_watermarks(ep))
		dapl_ep_meter(ep, dapl_wq_count_locked(queue) + 1);
	return enqueue_or_hold(ep, post);
}

DAPL_INLINE DAT_RETURN check_and_enqueue(struct dapl_ep *ep, struct post post, DAT_RETURN bad_flags)
{
	struct dapl_wq *queue = queue_of(ep, post.receive);
	DAT_RETURN ret = DAT_SUCCESS;

	if (unlikely(!dapl_measure(post.count, post.iov, queue->max_segments, &post.length, &ret)))
		return ret;
	if (!post.receive && unlikely(post.length > ep->max_length))
		return TOO_LONG;
	if (unlikely(post.flags & queue->refused_flags))
		return bad_flags;

	if (post.receive) {
		post.length = DAPL_MIN(post.length, UINT32_MAX);
		post.flags = (post.flags & DAPL_WQE_NO_NOTIFY) | queue->flags;
	} else if (post.extra) {
		post.flags |= post.extra->node.flags;
	}

	if (likely(dapl_trylock(&queue->lock))) {
		struct dapl_wqe *wqe = queue->head;

		if (likely(queue->mode == live_mode(&post)) &&
		    likely(dapl_wqe_state(wqe) == DAPL_WQE_FREE))
			return enqueue(ep, wqe, &post);
		dapl_unlock(&queue->lock);
	}

	/* Copied field by field, so that the original can stay in registers. */
	struct post copy = {
		post.receive, post.operation, post.count,  post.iov,   post.cookie,
		post.flags,   post.length,    post.remote, post.extra, post.bound_key
	};

	return post.receive ? admit_receive(ep, &copy) : admit_request(ep, &copy);
}

/* `bad_flags` names the flags' argument, whose place differs by call. */
DAPL_INLINE DAT_RETURN submit(struct dapl_ep *ep, struct post post, DAT_RETURN bad_flags)
{
	/* Both branches do the same, but in this one the compiler can do without the loops. */
	if (likely(post.count == 1)) {
		post.count = 1;
		return check_and_enqueue(ep, post, bad_flags);
	}
	return check_and_enqueue(ep, post, bad_flags);
}

__attribute__((flatten)) DAT_RETURN dapl_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
						      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (unlikely(!ep))
		return DAPL_BAD_HANDLE(EP);
	return submit(ep, POST(ep->rq.operation, .receive = true), DAPL_BAD_ARG(5));
}

__attribute__((flatten)) DAT_RETURN dapl_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count,
						      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (unlikely(!ep))
		return DAPL_BAD_HANDLE(EP);
	return submit(ep, POST(DAT_DTO_SEND), DAPL_BAD_ARG(5));
}

DAT_RETURN dapl_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					     DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					     DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					     DAT_RMR_CONTEXT context)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct dapl_wqe extra = { .node.flags = invalidate ? DAPL_WQE_INVALIDATE : 0,
				  .remote.key = context };

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	return submit(ep, POST(DAT_DTO_SEND, .extra = &extra), DAPL_BAD_ARG(5));
}

/* The remote buffer is the argument before the flags. */
DAPL_INLINE DAT_RETURN submit_rdma(struct dapl_ep *ep, struct post post, DAT_RETURN bad_flags)
{
	if (unlikely(!ep))
		return DAPL_BAD_HANDLE(EP);
	return likely(post.remote) ? submit(ep, post, bad_flags) : bad_flags - 1;
}

__attribute__((flatten)) DAT_RETURN dapl_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count,
							    DAT_LMR_TRIPLET *iov,
							    DAT_DTO_COOKIE cookie,
							    const DAT_RMR_TRIPLET *remote,
							    DAT_COMPLETION_FLAGS flags)
{
	return submit_rdma(dapl_ep_from(handle), POST(DAT_DTO_RDMA_WRITE, .remote = remote),
			   DAPL_BAD_ARG(6));
}

__attribute__((flatten)) DAT_RETURN dapl_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count,
							   DAT_LMR_TRIPLET *iov,
							   DAT_DTO_COOKIE cookie,
							   const DAT_RMR_TRIPLET *remote,
							   DAT_COMPLETION_FLAGS flags)
{
	return submit_rdma(dapl_ep_from(handle), POST(DAT_DTO_RDMA_READ, .remote = remote),
			   DAPL_BAD_ARG(6));
}

DAT_RETURN dapl_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *window,
					 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					 DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	const DAT_COUNT count = 1;
	DAT_LMR_TRIPLET iov[1];

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!window)
		return DAPL_BAD_ARG(2);

	DAT_RETURN ret = dapl_window_as_sink(ep, window, iov);

	if (ret != DAT_SUCCESS)
		return ret;
	return submit_rdma(ep, POST(DAT_DTO_RDMA_READ, .remote = remote), DAPL_BAD_ARG(5));
}

DAT_RETURN dapl_post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count,
				     const DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
				     const DAT_RMR_TRIPLET *remote, uint32_t immediate,
				     DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct dapl_wqe extra = { .node.flags = DAPL_WQE_SPECIAL, .immediate = immediate };

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!ep->obj.ia->port.immediate)
		return DAPL_UNSUPPORTED;
	if (!remote)
		return DAPL_BAD_ARG(5);
	return submit(ep, POST(DAT_IB_DTO_RDMA_WRITE_IMMED, .remote = remote, .extra = &extra),
		      DAPL_BAD_ARG(7));
}

DAT_RETURN dapl_post_atomic(DAT_EP_HANDLE handle, DAT_IB_DTOS operation, uint64_t operand,
			    uint64_t swap, const DAT_LMR_TRIPLET *result, DAT_DTO_COOKIE cookie,
			    const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	/* Compare-and-swap has one more argument ahead of these. */
	DAT_RETURN shift = operation == DAT_IB_DTO_CMP_SWAP;

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!ep->obj.ia->port.atomics)
		return DAPL_UNSUPPORTED;
	if (!result)
		return DAPL_BAD_ARG(3) + shift;
	if (result->segment_length < sizeof(uint64_t))
		return TOO_LONG;

	const DAT_COUNT count = 1;
	DAT_LMR_TRIPLET iov[] = { { result->virtual_address, sizeof(uint64_t),
				    result->lmr_context } };
	struct dapl_wqe extra = { .node.flags = DAPL_WQE_SPECIAL,
				  .remote = { .operand = operand, .swap = swap } };

	return submit_rdma(ep, POST(operation, .remote = remote, .extra = &extra),
			   DAPL_BAD_ARG(6) + shift);
}

DAT_RETURN dapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *iov,
			      const DAT_IB_ADDR_HANDLE *to, DAT_DTO_COOKIE cookie,
			      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct dapl_ah *peer = to ? dapl_object_from(to->ah, DAPL_KIND_AH) : NULL;

	if (!ep || !ep->datagram)
		return DAPL_BAD_HANDLE(EP);
	if (!peer || !peer->ah)
		return DAPL_BAD_ARG(4);
	if (peer->ep->pz != ep->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);

	struct dapl_wqe extra = { .node.flags = DAPL_WQE_SPECIAL,
				  .datagram = { peer->ah, to->qpn } };

	return submit(ep, POST(DAT_IB_DTO_SEND_UD, .extra = &extra), DAPL_BAD_ARG(6));
}

DAT_RETURN dapl_post_bind(struct dapl_ep *ep, struct dapl_rmr *rmr, struct dapl_lmr *lmr,
			  const struct dapl_range *range, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *key)
{
	const DAT_COUNT count = 0;
	const DAT_LMR_TRIPLET *iov = NULL;
	struct dapl_wqe extra = { .node.flags = DAPL_WQE_SPECIAL, .bind = { rmr, lmr, *range } };

	return submit(ep, POST(DAT_DTO_BIND_MW, .extra = &extra, .bound_key = key),
		      DAPL_BAD_ARG(8));
}
