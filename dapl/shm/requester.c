/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The requests of a reliable endpoint, from post to completion. Each waits in the backlog for its
 * turn, is issued, and then waits among the issued ones until the peer has consumed it.
 */
#include "shm/credit.h"
#include "shm/issue.h"
#include "shm/ring.h"
#include "shm/transfer.h"

/* How much longer than the RNR timeout we wait, so that a peer that is running can answer first. */
#define RNR_MARGIN (100 * DAPL_MS)

/* The other requests are left for the core to flush. */
static void complete_with_failure(struct shm_link *link, struct dapl_wqe *wqe, uint64_t status)
{
	struct shm_outbound *out = &link->out;

	out->halted = true;
	out->issued.count = 0;
	out->backlog.count = 0;
	out->responses_due = 0;
	dapl_wqe_failed(wqe, (DAT_DTO_COMPLETION_STATUS)status);
}

static void complete_finished(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	while (out->issued.count && out->issued.first->xport[SHM_WQE_DONE_AT] <= out->tail) {
		struct dapl_wqe *wqe = shm_requests_pop(&out->issued);

		if (wqe->xport[SHM_WQE_STATUS] == DAT_DTO_SUCCESS)
			dapl_request_done(wqe);
		else
			complete_with_failure(link, wqe, wqe->xport[SHM_WQE_STATUS]);
	}
}

/* The peer has refused the oldest request that is left, or one that completed on credit. */
static void take_refusal(struct shm_link *link, uint32_t status)
{
	struct shm_outbound *out = &link->out;
	struct shm_requests *requests = out->issued.count ? &out->issued : &out->backlog;
	struct dapl_ep *ep = link->endpoint->soft.ep;

	if (status != DAT_DTO_ERR_REMOTE_ACCESS && status != DAT_DTO_ERR_REMOTE_RESPONDER &&
	    status != DAT_DTO_ERR_RECEIVER_NOT_READY)
		shm_link_break(link);
	else if (!requests->count || !shm_transfer_is_idle(link, SHM_RDMA))
		dapl_ep_break(ep, "the peer could not place a message in its receive buffer");
	else if (!dapl_ep_is_broken(ep))
		complete_with_failure(link, requests->first, status);
	out->halted = true;
}

static void advance(struct shm_link *link, bool may_issue)
{
	struct shm_outbound *out = &link->out;
	/* This is read first, so that all that was consumed before a refusal is seen to be. */
	uint32_t error = atomic_load(&link->theirs->error);

	shm_ring_refresh(link);
	complete_finished(link);
	while (out->backlog.count && !out->halted &&
	       ((may_issue && !error) || shm_issue_is_fetched(link))) {
		bool issued = shm_issue(link, out->backlog.first, out->backlog.first->iov);

		if (issued)
			shm_requests_push(&out->issued, shm_requests_pop(&out->backlog));
		complete_finished(link);
		if (!issued)
			break;
	}
	if (error)
		take_refusal(link, error);
	atomic_store_explicit(&out->waiting, out->issued.count || out->backlog.count,
			      memory_order_relaxed);
}

bool shm_requester_progress(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;
	struct shm_adapter *adapter = shm_adapter(link->ia);

	dapl_assert_locked(&adapter->lock);
	/* A post may be copying a large message, and other links must not wait for that. */
	if (!dapl_trylock(&link->send_lock)) {
		adapter->unfinished = true;
		return true;
	}

	uint64_t position = out->head + out->tail;
	unsigned backlog = out->backlog.count;

	shm_ring_begin_burst(out);
	advance(link, true);

	bool moved = position != out->head + out->tail || backlog != out->backlog.count;

	dapl_unlock(&link->send_lock);
	return moved;
}

void shm_requester_finish(struct shm_link *link)
{
	dapl_lock(&link->send_lock);
	advance(link, false);
	dapl_unlock(&link->send_lock);
}

static bool takes_receive(const struct dapl_wqe *wqe)
{
	return wqe->dto.operation == DAT_DTO_SEND ||
	       wqe->dto.operation == (DAT_DTOS)DAT_IB_DTO_RDMA_WRITE_IMMED;
}

/* The oldest request that is not complete, if the peer has not posted the receive that it needs. */
static struct dapl_wqe *oldest_without_receive(struct shm_link *link)
{
	const struct shm_outbound *out = &link->out;
	const struct shm_requests *oldest = out->issued.count ? &out->issued : &out->backlog;
	const struct dapl_wqe *wqe = out->issued.first;
	uint32_t completed = out->sends;

	if (!oldest->count || out->halted || !takes_receive(oldest->first) ||
	    (oldest == &out->backlog && out->stage == SHM_TRANSFERRING))
		return NULL;
	for (unsigned i = 0; i < out->issued.count; i++, wqe = wqe->next)
		completed -= takes_receive(wqe);
	return (uint32_t)link->theirs->credit == completed ? oldest->first : NULL;
}

/* The peer's responder keeps the RNR timeout. This stands in for it when the peer is stopped. */
int64_t shm_requester_check_rnr(struct shm_link *link, int64_t now)
{
	/* Pairs with start_waiting(): it sees that the timer is off, or we see its request. */
	link->rnr_timer_set = false;
	if (link->own_rnr_timeout == DAPL_NEVER || !link->out.waiting)
		return DAPL_NEVER;
	link->rnr_timer_set = true;
	if (!dapl_trylock(&link->send_lock))
		return now + RNR_MARGIN;
	advance(link, false);

	struct dapl_wqe *wqe = oldest_without_receive(link);

	if (!wqe || !link->stalled_since || link->stalled_at != link->out.tail) {
		link->stalled_since = wqe ? now : 0;
		link->stalled_at = link->out.tail;
	} else if (now - link->stalled_since >= link->own_rnr_timeout + RNR_MARGIN) {
		complete_with_failure(link, wqe, DAT_DTO_ERR_RECEIVER_NOT_READY);
	}
	dapl_unlock(&link->send_lock);
	return now + RNR_MARGIN;
}

/* Has our own polls look at the link, now that a request is left unfinished. */
static __attribute__((noinline)) void start_waiting(struct shm_link *link)
{
	/* This is news like a peer's: see doorbell.h. */
	atomic_store(&link->out.waiting, true);
	if (!atomic_load(&link->ours->polled))
		shm_doorbell_ring(shm_adapter(link->ia)->doorbells, link->doorbell);
	/* The peer's acknowledgement may have come, and been polled for, before we said so. */
	advance(link, true);
	if (unlikely(link->own_rnr_timeout != DAPL_NEVER) &&
	    !atomic_exchange(&link->rnr_timer_set, true))
		shm_link_maintain_soon(link);
}

DAPL_INLINE bool is_waiting(const struct shm_link *link)
{
	return atomic_load_explicit(&link->out.waiting, memory_order_relaxed);
}

/* Takes the first step of a direct transfer in the post, which is all that most of them need. */
static void copy_in_post(struct shm_link *link)
{
	if (dapl_trylock(&link->copy_lock)) {
		dapl_unlock(&link->send_lock);
		shm_transfer_step(link, SHM_RDMA);
		dapl_unlock(&link->copy_lock);
		dapl_lock(&link->send_lock);
		advance(link, true);
	}
	if (shm_transfer_is_ready(link, SHM_RDMA))
		shm_doorbell_wake_self(shm_adapter(link->ia));
}

static __attribute__((noinline)) void post(struct shm_link *link, struct dapl_wqe *wqe,
					   const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	bool is_send = wqe->dto.operation == DAT_DTO_SEND;

	if (!is_send)
		dapl_wqe_save(wqe, iov);
	shm_ring_begin_burst(out);
	if (!out->backlog.count && !out->halted && shm_issue(link, wqe, is_send ? iov : wqe->iov)) {
		shm_requests_push(&out->issued, wqe);
	} else {
		if (is_send)
			dapl_wqe_save(wqe, iov);
		shm_requests_push(&out->backlog, wqe);
	}
	complete_finished(link);
	if ((out->issued.count || out->backlog.count) && !is_waiting(link))
		start_waiting(link);
	if (out->stage == SHM_TRANSFERRING && shm_transfer_is_ready(link, SHM_RDMA))
		copy_in_post(link);
}

/* Copies up to a slot's worth, without a call. */
DAPL_INLINE void copy_small(unsigned char *to, const unsigned char *from, uint32_t length)
{
	if (length > 16) {
		memcpy(to, from, 16);
		memcpy(to + length - 16, from + length - 16, 16);
	} else if (length >= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

/* The commonest request, with nothing in its way: a plain send that fits in a slot, with credit. */
DAPL_INLINE bool send_at_once(struct shm_link *link, struct dapl_wqe *wqe,
			      const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	uint32_t length = wqe->dto.transfered_length;

	if (unlikely(wqe->dto.operation != DAT_DTO_SEND || length > SHM_SLOT_DATA ||
		     wqe->segments != 1 ||
		     wqe->node.flags & (DAPL_WQE_SOLICIT | DAPL_WQE_INVALIDATE | DAPL_WQE_FENCE) ||
		     out->backlog.count || out->halted))
		return false;

	struct shm_header header = { .credit = shm_credit_to_give(link),
				     .opcode = SHM_SEND,
				     .total = length,
				     .length = length };

	if (unlikely(!shm_ring_has_slot(out))) {
		int flags = shm_ring_make_room(link, out->bulk_head);

		if (flags < 0)
			return false;
		header.flags = (uint8_t)flags;
	}

	bool has_credit = shm_has_credit(link, length);
	struct shm_slot *slot = shm_ring_slot(link, out->head);

	out->sends++;
	copy_small(slot->data, dapl_pointer(iov->virtual_address), length);
	if (likely(has_credit && !out->issued.count)) {
		struct dapl_evd *evd = link->endpoint->soft.ep->sq.evd;

		/* One exchange serves as both the EVD's lock and the ring's fence. */
		shm_ring_fill(link, slot, &header, memory_order_release);
		dapl_evd_lock(evd);
		dapl_fence_after_lock();
		shm_doorbell_ring_peer(link);
		has_credit = shm_credit_holds(link);
		if (likely(has_credit))
			dapl_request_done_locked(evd, wqe);
		dapl_evd_unlock(evd);
		shm_ring_wake_reader(link);
		if (likely(has_credit))
			return true;
	} else {
		header.flags |= has_credit ? 0 : SHM_ACK_REQUEST;
		shm_ring_publish(link, &header);
	}
	wqe->xport[SHM_WQE_DONE_AT] = has_credit && shm_credit_holds(link) ? 0 : out->head;
	wqe->xport[SHM_WQE_STATUS] = DAT_DTO_SUCCESS;
	shm_requests_push(&out->issued, wqe);
	if (!is_waiting(link))
		start_waiting(link);
	return true;
}

/* The same for RDMA and atomics in a mapped region. */
DAPL_INLINE bool access_at_once(struct shm_link *link, struct dapl_wqe *wqe,
				const DAT_LMR_TRIPLET *iov)
{
	if (link->out.backlog.count || link->out.issued.count || !shm_issue_mapped(link, wqe, iov))
		return false;
	dapl_request_done(wqe);
	return true;
}

DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_link *link = shm_endpoint(ep)->link;

	if (unlikely(!link)) {
		shm_datagram_post(ep, wqe, iov);
		return DAT_SUCCESS;
	}
	if (unlikely(wqe->dto.operation == DAT_DTO_BIND_MW)) {
		DAT_RETURN ret = soft_bind(wqe);

		if (ret != DAT_SUCCESS)
			return ret;
	}
	dapl_lock(&link->send_lock);
	if (!send_at_once(link, wqe, iov) && !access_at_once(link, wqe, iov))
		post(link, wqe, iov);
	dapl_unlock(&link->send_lock);
	return DAT_SUCCESS;
}
