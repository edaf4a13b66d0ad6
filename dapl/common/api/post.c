/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting. Every request goes through begin(), sets its own fields, and ends with commit(). The
 * usual case runs straight through; anything else leaves for a cold function.
 */
#include "common/api/api.h"

#define REQUEST_FLAGS (DAPL_WQE_SUPPRESS | DAPL_WQE_SOLICIT | DAPL_WQE_NO_NOTIFY | DAPL_WQE_FENCE)
#define TOO_LONG DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)

struct post {
	DAT_DTOS operation;
	DAT_COUNT count;
	const DAT_LMR_TRIPLET *iov;
	uint64_t cookie; /* not the union, which a compiler keeps in memory */
	DAT_COMPLETION_FLAGS flags;
	DAT_RETURN bad_flags; /* names the argument, whose place differs by call */

	/* Set by begin(). */
	struct dapl_wqe *wqe;
	uint64_t length;
	DAT_RETURN ret;
};

void dapl_wq_lock(struct dapl_wq *queue)
{
	dapl_lock(&queue->lock);
}

void dapl_wq_unlock(struct dapl_wq *queue)
{
	dapl_unlock(&queue->lock);
}

DAPL_INLINE void fill(struct dapl_ep *ep, struct dapl_wq *queue, const struct post *post,
		      unsigned flags)
{
	struct dapl_wqe *wqe = post->wqe;

	wqe->node.flags = (uint8_t)flags;
	wqe->dto = (DAT_DTO_COMPLETION_EVENT_DATA){
		.ep_handle = ep,
		.user_cookie.as_64 = post->cookie,
		.transfered_length = (uint32_t)post->length,
		.operation = post->operation,
	};
	wqe->next = dapl_wq_after(queue, wqe);
	wqe->segments = post->count;
}

/* The queue is locked, and is either full or not live. Returns with it locked only on success. */
static DAPL_COLD DAT_RETURN admit_request(struct dapl_ep *ep, enum dapl_wq_mode live)
{
	struct dapl_wq *queue = &ep->sq;
	DAT_RETURN ret = DAT_SUCCESS;

	if (queue->mode == live) {
		/* Suppressed requests may have completed without an event. */
		dapl_unlock(&queue->lock);
		xport_poll(queue->evd);
		dapl_lock(&queue->lock);
	}

	if (!queue->evd)
		ret = DAPL_BAD_STATE(EP_EVD_REQUEST);
	else if (queue->mode != live && queue->mode != DAPL_WQ_HOLD && queue->mode != DAPL_WQ_FLUSH)
		ret = dapl_ep_bad_state(ep);
	else if (dapl_wqe_state(queue->head) != DAPL_WQE_FREE)
		ret = DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS)
		dapl_unlock(&queue->lock);
	return ret;
}

DAPL_INLINE enum dapl_wq_mode live_mode(const struct post *post)
{
	return post->operation == (DAT_DTOS)DAT_IB_DTO_SEND_UD ? DAPL_WQ_DATAGRAM : DAPL_WQ_LIVE;
}

/* Checks a request and takes its WQE, leaving the queue locked. Or false, with post->ret. */
DAPL_INLINE bool begin(struct dapl_ep *ep, struct post *post)
{
	if (unlikely(!ep)) {
		post->ret = DAPL_BAD_HANDLE(EP);
		return false;
	}

	struct dapl_wq *queue = &ep->sq;

	if (unlikely(!dapl_measure(post->count, post->iov, queue->max_segments, &post->length,
				   &post->ret)))
		return false;
	if (unlikely(post->flags & queue->refused_flags || post->length > ep->max_length)) {
		post->ret = post->length > ep->max_length ? TOO_LONG : post->bad_flags;
		return false;
	}

	dapl_lock(&queue->lock);
	if (unlikely(queue->mode != live_mode(post) ||
		     dapl_wqe_state(queue->head) != DAPL_WQE_FREE)) {
		post->ret = admit_request(ep, live_mode(post));
		if (post->ret != DAT_SUCCESS)
			return false;
	}
	post->wqe = queue->head;
	fill(ep, queue, post,
	     (post->flags & REQUEST_FLAGS) |
		     (post->operation >= DAT_DTO_BIND_MW ? DAPL_WQE_SPECIAL : 0));
	return true;
}

/* For a WQE that the transport is not to see, yet or ever. */
static DAPL_COLD void hold(struct dapl_wq *queue, struct dapl_wqe *wqe)
{
	dapl_wqe_set_state(wqe, DAPL_WQE_HELD);
	if (queue->mode == DAPL_WQ_FLUSH)
		dapl_wq_flush(queue);
}

/* Advances past the WQE if it was posted, and unlocks. It may have completed already. */
DAPL_INLINE DAT_RETURN finish(struct dapl_wq *queue, const struct post *post,
			      struct dapl_traffic *traffic, DAT_RETURN ret)
{
	if (likely(ret == DAT_SUCCESS)) {
		queue->head = post->wqe->next;
		traffic->count++;
		traffic->bytes += post->length;
	} else {
		dapl_wqe_set_state(post->wqe, DAPL_WQE_FREE);
	}
	dapl_unlock(&queue->lock);
	return ret;
}

DAPL_INLINE DAT_RETURN start(struct dapl_ep *ep, const struct post *post)
{
	if (unlikely(ep->sq.mode != live_mode(post))) {
		hold(&ep->sq, post->wqe);
		return DAT_SUCCESS;
	}
	dapl_wqe_set_state(post->wqe, DAPL_WQE_POSTED);
	return xport_post(ep, post->wqe, post->iov);
}

DAPL_INLINE DAT_RETURN commit(struct dapl_ep *ep, const struct post *post)
{
	return finish(&ep->sq, post, &ep->traffic[post->operation], start(ep, post));
}

#define POST(op, flags_arg)                                                                        \
	{                                                                                          \
		.operation = (DAT_DTOS)(op), .count = count, .iov = iov, .cookie = cookie.as_64,   \
		.flags = flags, .bad_flags = DAPL_BAD_ARG(flags_arg)                               \
	}

DAPL_INLINE bool begin_rdma(struct dapl_ep *ep, struct post *post, const DAT_RMR_TRIPLET *remote)
{
	if (unlikely(ep && !remote)) {
		post->ret = post->bad_flags - 1; /* the argument before the flags */
		return false;
	}
	if (!begin(ep, post))
		return false;
	/* The remote length is not looked at: programs leave it stale, as uDAPL lets them. */
	post->wqe->remote.address = remote->virtual_address;
	post->wqe->remote.key = remote->rmr_context;
	return true;
}

static __attribute__((noinline)) DAT_RETURN post_any_send(DAT_EP_HANDLE handle, DAT_COUNT count,
							  DAT_LMR_TRIPLET *iov,
							  DAT_DTO_COOKIE cookie,
							  DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_SEND, 5);

	return begin(ep, &post) ? commit(ep, &post) : post.ret;
}

/* Locks a queue that is live and has room, if that takes no waiting, and gives its WQE. */
DAPL_INLINE bool try_take_wqe(struct dapl_wq *queue, struct post *post)
{
	if (unlikely(!dapl_trylock(&queue->lock)))
		return false;
	post->wqe = queue->head;
	if (likely(queue->mode == DAPL_WQ_LIVE && dapl_wqe_state(post->wqe) == DAPL_WQE_FREE))
		return true;
	dapl_unlock(&queue->lock);
	return false;
}

/*
 * Fills in a WQE of one segment, and counts it as posted before the transport has agreed. That
 * leaves less to keep in registers across the transport's call; settle() undoes it after a refusal.
 */
DAPL_INLINE void advance(struct dapl_ep *ep, struct dapl_wq *queue, struct post *post,
			 unsigned flags, struct dapl_traffic *traffic)
{
	dapl_wqe_set_state(post->wqe, DAPL_WQE_POSTED);
	post->count = 1;
	post->length = post->iov->segment_length;
	fill(ep, queue, post, flags);
	queue->head = post->wqe->next;
	traffic->count++;
	traffic->bytes += post->length;
}

DAPL_INLINE DAT_RETURN settle(struct dapl_wq *queue, struct dapl_wqe *wqe,
			      struct dapl_traffic *traffic, DAT_RETURN ret)
{
	if (unlikely(ret != DAT_SUCCESS)) {
		queue->head = wqe;
		traffic->count--;
		traffic->bytes -= wqe->dto.transfered_length;
		dapl_wqe_set_state(wqe, DAPL_WQE_FREE);
	}
	dapl_unlock(&queue->lock);
	return ret;
}

/* Most sends have one segment and no flags. This takes those, and leaves the rest to the above. */
__attribute__((flatten)) DAT_RETURN dapl_ep_post_send(DAT_EP_HANDLE handle, DAT_COUNT count,
						      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_SEND, 5);

	if (unlikely(!ep) || unlikely((count ^ 1) | flags) || unlikely(!iov) ||
	    unlikely(iov->segment_length > ep->max_length) || !try_take_wqe(&ep->sq, &post))
		return post_any_send(handle, count, iov, cookie, flags);
	advance(ep, &ep->sq, &post, 0, &ep->traffic[DAT_DTO_SEND]);
	return settle(&ep->sq, post.wqe, &ep->traffic[DAT_DTO_SEND], xport_post(ep, post.wqe, iov));
}

DAT_RETURN dapl_ep_post_send_with_invalidate(DAT_EP_HANDLE handle, DAT_COUNT count,
					     DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					     DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
					     DAT_RMR_CONTEXT context)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_SEND, 5);

	if (!begin(ep, &post))
		return post.ret;
	if (invalidate) {
		post.wqe->node.flags |= DAPL_WQE_INVALIDATE;
		post.wqe->remote.key = context;
	}
	return commit(ep, &post);
}

DAT_RETURN dapl_ep_post_rdma_write(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				   DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				   DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_RDMA_WRITE, 6);

	return begin_rdma(ep, &post, remote) ? commit(ep, &post) : post.ret;
}

DAT_RETURN dapl_ep_post_rdma_read(DAT_EP_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_RDMA_READ, 6);

	return begin_rdma(ep, &post, remote) ? commit(ep, &post) : post.ret;
}

DAT_RETURN dapl_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE handle, const DAT_RMR_TRIPLET *window,
					 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					 DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	const DAT_COUNT count = 1;
	DAT_LMR_TRIPLET iov[1];
	struct post post = POST(DAT_DTO_RDMA_READ, 5);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!window)
		return DAPL_BAD_ARG(2);
	post.ret = dapl_window_as_sink(ep, window, iov);
	return post.ret == DAT_SUCCESS && begin_rdma(ep, &post, remote) ? commit(ep, &post)
									: post.ret;
}

DAT_RETURN dapl_post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count,
				     const DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
				     const DAT_RMR_TRIPLET *remote, uint32_t immediate,
				     DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_IB_DTO_RDMA_WRITE_IMMED, 7);

	if (ep && !ep->obj.ia->port.immediate)
		return DAPL_UNSUPPORTED;
	if (ep && !remote)
		return DAPL_BAD_ARG(5);
	if (!begin_rdma(ep, &post, remote))
		return post.ret;
	post.wqe->immediate = immediate;
	return commit(ep, &post);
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
	struct post post = POST(operation, 6);

	post.bad_flags += shift;
	if (!begin_rdma(ep, &post, remote))
		return post.ret;
	post.wqe->remote.operand = operand;
	post.wqe->remote.swap = swap;
	return commit(ep, &post);
}

DAT_RETURN dapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *iov,
			      const DAT_IB_ADDR_HANDLE *to, DAT_DTO_COOKIE cookie,
			      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct dapl_ah *peer = to ? dapl_object_from(to->ah, DAPL_KIND_AH) : NULL;
	struct post post = POST(DAT_IB_DTO_SEND_UD, 6);

	if (!ep || !ep->datagram)
		return DAPL_BAD_HANDLE(EP);
	if (!peer || !peer->ah)
		return DAPL_BAD_ARG(4);
	if (peer->ep->pz != ep->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	if (!begin(ep, &post))
		return post.ret;
	post.wqe->datagram.ah = peer->ah;
	post.wqe->datagram.qpn = to->qpn;
	return commit(ep, &post);
}

DAT_RETURN dapl_post_bind(struct dapl_ep *ep, struct dapl_rmr *rmr, struct dapl_lmr *lmr,
			  const struct dapl_range *range, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *key)
{
	const DAT_COUNT count = 0;
	const DAT_LMR_TRIPLET *iov = NULL;
	struct post post = POST(DAT_DTO_BIND_MW, 8);

	if (!begin(ep, &post))
		return post.ret;
	post.wqe->bind.rmr = rmr;
	post.wqe->bind.lmr = lmr;
	post.wqe->bind.range = *range;

	DAT_RETURN ret = start(ep, &post);

	/* Still under the lock, so that the connection cannot end between the two. */
	if (ret == DAT_SUCCESS && ep->sq.mode == DAPL_WQ_LIVE) {
		dapl_window_bound(post.wqe);
		*key = lmr ? rmr->key : 0;
	}
	return finish(&ep->sq, &post, &ep->traffic[post.operation], ret);
}

DAPL_INLINE DAT_RETURN pass_receive(struct dapl_ep *ep, struct dapl_wqe *wqe,
				    const DAT_LMR_TRIPLET *iov)
{
	dapl_wqe_set_state(wqe, DAPL_WQE_POSTED);
	return xport_post_recv(ep, wqe, iov);
}

static DAPL_COLD DAT_RETURN pass_or_hold_receive(struct dapl_ep *ep, struct dapl_wqe *wqe,
						 const DAT_LMR_TRIPLET *iov)
{
	struct dapl_wq *queue = &ep->rq;

	if (queue->mode != DAPL_WQ_FLUSH && dapl_ep_has_watermarks(ep))
		dapl_ep_meter(ep, dapl_wq_count_locked(queue) + 1);
	if (queue->mode == DAPL_WQ_METERED)
		return pass_receive(ep, wqe, iov);
	dapl_wqe_save_segments(wqe, iov);
	hold(queue, wqe);
	return DAT_SUCCESS;
}

static DAPL_COLD DAT_RETURN refuse_receive(struct dapl_ep *ep)
{
	dapl_unlock(&ep->rq.lock);
	if (ep->srq)
		return DAPL_BAD_STATE(SRQ_IN_USE);
	return ep->rq.evd ? DAPL_NO_MEMORY : DAPL_BAD_STATE(EP_EVD_RECV);
}

static __attribute__((noinline)) DAT_RETURN post_any_receive(DAT_EP_HANDLE handle, DAT_COUNT count,
							     DAT_LMR_TRIPLET *iov,
							     DAT_DTO_COOKIE cookie,
							     DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (unlikely(!ep))
		return DAPL_BAD_HANDLE(EP);

	struct dapl_wq *queue = &ep->rq;
	struct post post = POST(queue->operation, 5);

	if (unlikely(!dapl_measure(count, iov, queue->max_segments, &post.length, &post.ret)))
		return post.ret;
	if (unlikely(flags & queue->refused_flags))
		return post.bad_flags;
	post.length = DAPL_MIN(post.length, UINT32_MAX);

	dapl_lock(&queue->lock);
	post.wqe = queue->head;
	/* An endpoint with an SRQ, or with no EVD, has no free WQE. */
	if (unlikely(dapl_wqe_state(post.wqe) != DAPL_WQE_FREE))
		return refuse_receive(ep);
	fill(ep, queue, &post, (flags & DAPL_WQE_NO_NOTIFY) | queue->flags);
	return finish(queue, &post, &ep->receives_posted,
		      likely(queue->mode == DAPL_WQ_LIVE)
			      ? pass_receive(ep, post.wqe, iov)
			      : pass_or_hold_receive(ep, post.wqe, iov));
}

__attribute__((flatten)) DAT_RETURN dapl_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
						      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						      DAT_COMPLETION_FLAGS flags)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	struct post post = POST(DAT_DTO_RECEIVE, 5);

	if (unlikely(!ep) || unlikely((count ^ 1) | flags) || unlikely(!iov) ||
	    !try_take_wqe(&ep->rq, &post))
		return post_any_receive(handle, count, iov, cookie, flags);
	post.operation = ep->rq.operation;
	advance(ep, &ep->rq, &post, ep->rq.flags, &ep->receives_posted);
	return settle(&ep->rq, post.wqe, &ep->receives_posted, xport_post_recv(ep, post.wqe, iov));
}
