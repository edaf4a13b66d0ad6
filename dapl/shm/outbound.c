/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The requests of a reliable endpoint. Each is issued in its turn, and is complete when the peer
 * has consumed its last slot, as if acknowledged. A send need not wait for that if the peer is
 * known to have a receive that it fits. A direct transfer waits for the ring to empty, so passes
 * nothing.
 */
#include "common/provider.h"
#include "shm/direct.h"
#include "shm/ring.h"

enum {
	SMALLEST_LOAN = 65536,
	LARGEST_OFFER = 8192,
};

/* About half of what the system call costs that a taken offer saves. */
#define OFFER_WAIT DAPL_US
/* Enough for the next of a burst to follow unoffered, but not for the next round of a dialogue. */
#define OFFER_TRUST (DAPL_US / 5)

static const uint8_t kinds[] = {
	[DAT_DTO_SEND] = SHM_SEND,
	[DAT_DTO_RDMA_WRITE] = SHM_WRITE,
	[DAT_DTO_RDMA_READ] = SHM_READ,
	[DAT_IB_DTO_RDMA_WRITE_IMMED] = SHM_WRITE_IMMEDIATE,
	[DAT_IB_DTO_FETCH_ADD] = SHM_FETCH_ADD,
	[DAT_IB_DTO_CMP_SWAP] = SHM_COMPARE_SWAP,
};

DAPL_INLINE bool credit_covers(const struct shm_outbound *out, uint32_t length)
{
	return (int32_t)((uint32_t)out->credit - out->sends) > 0 && length <= out->credit >> 32;
}

/* Whether the next request that takes a receive is sure to find one of this size. */
DAPL_INLINE bool has_credit(struct shm_link *link, uint32_t length)
{
	if (likely(credit_covers(&link->out, length)))
		return true;
	/* Looking slows the peer's next post, and gains little for a request that is behind others.
	 */
	if (link->out.issued.count)
		return false;
	link->out.credit = atomic_load_explicit(&link->theirs->credit, memory_order_acquire);
	return credit_covers(&link->out, length);
}

static struct shm_header describe(const struct dapl_wqe *wqe)
{
	struct shm_header header = {
		.kind = kinds[wqe->dto.operation],
		.total = wqe->dto.transfered_length,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? SHM_SOLICITED : 0,
	};

	if (header.kind != SHM_SEND) {
		header.address = wqe->remote.address;
		header.key = wqe->remote.key;
		header.immediate = header.kind == SHM_WRITE_IMMEDIATE ? wqe->immediate : 0;
	} else if (wqe->node.flags & DAPL_WQE_INVALIDATE) {
		header.flags |= SHM_INVALIDATE;
		header.immediate = wqe->remote.key;
	}
	return header;
}

/* The functions that issue a request return false if it must be tried again. */
static bool fail(struct shm_link *link, struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status)
{
	wqe->xport[SHM_WORK_STATUS] = status;
	link->out.halted = true;
	return true;
}

static void expect_answer(struct shm_link *link, struct dapl_wqe *wqe, unsigned char *data,
			  uint32_t length)
{
	if (wqe->dto.operation != DAT_DTO_RDMA_READ) {
		uint64_t operands[] = { wqe->remote.operand, wqe->remote.swap };

		memcpy(data, operands, sizeof(operands));
	}
	link->answers[link->out.head % SHM_SLOTS] =
		(struct shm_answer){ wqe, data, link->out.offset, length };
	link->out.answers_due++;
}

static bool by_ring(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov,
		    uint8_t flags)
{
	struct shm_outbound *out = &link->out;
	struct shm_header header = describe(wqe);
	bool certain = header.kind == SHM_SEND && !(header.flags & SHM_INVALIDATE) &&
		       has_credit(link, header.total);

	flags |= header.flags;
	do {
		header.length = DAPL_MIN(header.total - out->offset, SHM_FRAGMENT);
		header.flags = flags;
		if (!certain && out->offset + header.length == header.total)
			header.flags |= SHM_WAKE;

		unsigned char *data = shm_ring_reserve(link, &header);

		if (!data)
			return false;
		if (!dapl_wqe_is_outbound(wqe))
			expect_answer(link, wqe, data, header.length);
		else if (!soft_segments_copy(&link->endpoint->soft.access, iov, out->offset, data,
					     header.length, soft_local_rights(wqe)))
			return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
		shm_ring_publish(link, &header);
		out->offset += header.length;
	} while (out->offset < header.total);

	if (header.total > SHM_SLOT_DATA && header.total <= SHM_FRAGMENT && !(flags & SHM_OFFER) &&
	    dapl_wqe_is_outbound(wqe))
		shm_ring_prepare(link, header.total);
	out->sends += header.kind == SHM_SEND || header.kind == SHM_WRITE_IMMEDIATE;
	if (!certain)
		wqe->xport[SHM_WORK_AWAITS] = out->head;
	return true;
}

static bool put_header(struct shm_link *link, struct shm_header *header)
{
	if (!shm_ring_reserve(link, header))
		return false;
	shm_ring_publish(link, header);
	return true;
}

static bool ring_is_empty(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	if (out->tail != out->head)
		shm_ring_refresh(link);
	return out->tail == out->head || out->withdrawn == out->head;
}

/* Puts a small transfer in the empty ring, and takes it back unless the peer is quick to take it.
 */
static bool offer(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	struct shm_slot *slot = shm_ring_slot(link, out->head);
	struct shm_answer *answer = &link->answers[out->head % SHM_SLOTS];
	uint32_t fate = SHM_OPEN;
	int64_t now = dapl_now();

	if (now < out->trusted_until)
		return by_ring(link, wqe, iov, 0);
	if (!by_ring(link, wqe, iov, SHM_OFFER) || out->halted)
		return out->halted;
	while (atomic_load_explicit(&slot->fate, memory_order_relaxed) == SHM_OPEN &&
	       dapl_now() < now + OFFER_WAIT)
		dapl_cpu_relax();
	if (atomic_load_explicit(&slot->fate, memory_order_relaxed) != SHM_OPEN ||
	    !atomic_compare_exchange_strong(&slot->fate, &fate, SHM_WITHDRAWN)) {
		out->trusted_until = dapl_now() + OFFER_TRUST;
		return true;
	}

	out->answers_due -= answer->wqe != NULL;
	answer->wqe = NULL;
	out->withdrawn = out->head;
	out->offset = 0;
	wqe->xport[SHM_WORK_AWAITS] = 0;
	return false;
}

static bool put_immediate(struct shm_link *link, struct dapl_wqe *wqe)
{
	struct shm_header header = describe(wqe);
	bool certain = has_credit(link, 0);

	header.kind = SHM_IMMEDIATE;
	header.flags |= certain ? 0 : SHM_WAKE;
	if (!put_header(link, &header))
		return false;
	link->out.sends++;
	wqe->xport[SHM_WORK_AWAITS] = certain ? 0 : link->out.head;
	return true;
}

static bool directly(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	struct shm_direct direct = {
		.job = SHM_JOB_RDMA,
		.outward = dapl_wqe_is_outbound(wqe),
		.access = &link->endpoint->soft.access,
		.iov = iov,
		.local_rights = soft_local_rights(wqe),
		.key = wqe->remote.key,
		.address = wqe->remote.address,
		.length = wqe->dto.transfered_length,
	};

	switch (shm_direct_copy(link, &direct, &out->transfer)) {
	case SHM_COPIED:
		out->route = SHM_PLACED;
		return kinds[wqe->dto.operation] != SHM_WRITE_IMMEDIATE || put_immediate(link, wqe);
	case SHM_COPYING:
		return false;
	case SHM_NOT_DIRECTLY:
		out->route = SHM_BY_RING;
		return by_ring(link, wqe, iov, 0);
	case SHM_BAD_SEGMENT:
		return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
	default:
		return fail(link, wqe, DAT_DTO_ERR_REMOTE_ACCESS);
	}
}

/* Nothing follows a loan into the ring, since the receiver may decline it. */
static bool lend(struct shm_link *link, const struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_header header = describe(wqe);

	header.kind = SHM_LOAN;
	header.flags |= SHM_WAKE;
	header.key = iov->lmr_context;
	header.address = iov->virtual_address;
	if (put_header(link, &header))
		link->out.route = SHM_BY_LOAN;
	return false;
}

static bool await_loan(struct shm_link *link, struct dapl_wqe *wqe)
{
	struct shm_outbound *out = &link->out;

	if (!ring_is_empty(link))
		return false;
	if (shm_ring_slot(link, out->head - 1)->fate != SHM_DECLINED) {
		out->sends++;
		return true;
	}
	out->no_loans = true;
	out->route = SHM_BY_RING;
	return by_ring(link, wqe, wqe->iov, 0);
}

static bool start_rdma(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	uint32_t length = wqe->dto.transfered_length;

	if (!ring_is_empty(link)) {
		struct shm_header marker = { .kind = SHM_NOTHING, .flags = SHM_WAKE };

		if (length <= SHM_FRAGMENT) {
			out->route = SHM_BY_RING;
			return by_ring(link, wqe, iov, 0);
		}
		if (out->woken != out->head)
			put_header(link, &marker);
		return false;
	}
	if (out->halted)
		return false;
	/* An offer that was withdrawn stays in the ring until the peer polls again. */
	if (length <= LARGEST_OFFER && out->tail == out->head && link->ia->spin &&
	    offer(link, wqe, iov))
		return true;
	out->transfer = (struct shm_transfer){ 0 };
	out->route = SHM_DIRECTLY;
	return directly(link, wqe, iov);
}

static bool start(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	uint32_t length = wqe->dto.transfered_length;
	enum shm_kind kind = kinds[wqe->dto.operation];

	wqe->xport[SHM_WORK_AWAITS] = 0;
	wqe->xport[SHM_WORK_STATUS] = DAT_DTO_SUCCESS;
	out->offset = 0;
	if (wqe->node.flags & DAPL_WQE_FENCE && out->answers_due)
		return false;
	if (wqe->dto.operation == DAT_DTO_BIND_MW)
		return true;
	if (!soft_segments_valid(&link->endpoint->soft.access, iov, length, soft_local_rights(wqe)))
		return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);

	if (kind == SHM_SEND && length >= SMALLEST_LOAN && wqe->segments == 1 && !out->no_loans)
		return lend(link, wqe, iov);
	if (length && link->peer->reachable &&
	    (kind == SHM_WRITE || kind == SHM_READ ||
	     (kind == SHM_WRITE_IMMEDIATE && length > SHM_FRAGMENT)))
		return start_rdma(link, wqe, iov);
	out->route = SHM_BY_RING;
	return by_ring(link, wqe, iov, 0);
}

static bool issue(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	bool issued;

	switch (link->out.route) {
	case SHM_UNROUTED:
		issued = start(link, wqe, iov);
		break;
	case SHM_BY_RING:
		issued = by_ring(link, wqe, iov, 0);
		break;
	case SHM_BY_LOAN:
		issued = await_loan(link, wqe);
		break;
	case SHM_DIRECTLY:
		issued = directly(link, wqe, iov);
		break;
	default:
		issued = put_immediate(link, wqe);
	}
	if (issued)
		link->out.route = SHM_UNROUTED;
	return issued;
}

/* Leaves the other requests for the core to flush. */
static void complete_with_failure(struct shm_link *link, struct dapl_wqe *wqe, uint64_t status)
{
	struct shm_outbound *out = &link->out;

	out->halted = true;
	out->issued.count = 0;
	out->backlog.count = 0;
	out->answers_due = 0;
	dapl_wqe_failed(wqe, (DAT_DTO_COMPLETION_STATUS)status);
}

static void complete_finished(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	while (out->issued.count && out->issued.first->xport[SHM_WORK_AWAITS] <= out->tail) {
		struct dapl_wqe *wqe = shm_works_pop(&out->issued);

		if (wqe->xport[SHM_WORK_STATUS] == DAT_DTO_SUCCESS)
			dapl_request_done(wqe);
		else
			complete_with_failure(link, wqe, wqe->xport[SHM_WORK_STATUS]);
	}
}

/* The peer has refused the oldest request that is left, or else one that we took for certain. */
static void take_refusal(struct shm_link *link, uint32_t status)
{
	struct shm_outbound *out = &link->out;
	struct shm_works *works = out->issued.count ? &out->issued : &out->backlog;

	if (status != DAT_DTO_ERR_REMOTE_ACCESS && status != DAT_DTO_ERR_REMOTE_RESPONDER &&
	    status != DAT_DTO_ERR_RECEIVER_NOT_READY)
		shm_link_break(link);
	else if (works->count && !dapl_ep_is_broken(link->endpoint->ep))
		complete_with_failure(link, works->first, status);
	out->halted = true;
	dapl_ep_break(link->endpoint->ep, NULL);
}

static void advance(struct shm_link *link, bool may_issue)
{
	struct shm_outbound *out = &link->out;
	/* First, so that all that was consumed before the refusal is seen to be. */
	uint32_t fault = atomic_load(&link->theirs->fault);

	shm_ring_refresh(link);
	complete_finished(link);
	while (out->backlog.count && !out->halted &&
	       ((may_issue && !fault) ||
		(out->route == SHM_BY_LOAN &&
		 shm_ring_slot(link, out->head - 1)->fate != SHM_DECLINED))) {
		bool issued = issue(link, out->backlog.first, out->backlog.first->iov);

		if (issued)
			shm_works_push(&out->issued, shm_works_pop(&out->backlog));
		complete_finished(link);
		if (!issued)
			break;
	}
	if (fault)
		take_refusal(link, fault);
	atomic_store_explicit(&out->waiting, out->issued.count || out->backlog.count,
			      memory_order_relaxed);
}

bool shm_outbound_progress(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	dapl_lock(&link->lock);
	uint64_t moves = out->head + out->tail;
	unsigned backlog = out->backlog.count;
	advance(link, true);
	bool moved = moves != out->head + out->tail || backlog != out->backlog.count;
	dapl_unlock(&link->lock);
	return moved;
}

void shm_outbound_finish(struct shm_link *link)
{
	dapl_lock(&link->lock);
	advance(link, false);
	dapl_unlock(&link->lock);
}

static __attribute__((noinline)) void start_waiting(struct shm_link *link)
{
	/* As for news from the peer: a poll that missed this must not be the last one. */
	atomic_store(&link->out.waiting, true);
	if (atomic_load(&link->ours->cold))
		shm_board_ring(shm_adapter(link->ia)->board, link->bell);
	/* The peer's answer may have come, and been polled for, before we said so. */
	advance(link, true);
}

/* Has our own polls watch the link, now that a request waits for the peer. */
DAPL_INLINE void await_peer(struct shm_link *link)
{
	if (!atomic_load_explicit(&link->out.waiting, memory_order_relaxed))
		start_waiting(link);
}

static __attribute__((noinline)) void post(struct shm_link *link, struct dapl_wqe *wqe,
					   const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	bool outbound = dapl_wqe_is_outbound(wqe);

	if (!outbound)
		dapl_wqe_save(wqe, iov);
	if (!out->backlog.count && !out->halted && issue(link, wqe, iov)) {
		shm_works_push(&out->issued, wqe);
	} else {
		if (outbound)
			dapl_wqe_save(wqe, iov);
		shm_works_push(&out->backlog, wqe);
	}
	complete_finished(link);
	if (out->issued.count || out->backlog.count)
		await_peer(link);
}

/* Up to a slot's worth, without a call. */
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

/* The commonest request, with nothing in its way: a plain send that fits in a slot. */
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

	struct shm_header header = { .kind = SHM_SEND, .total = length, .length = length };

	if (unlikely(!shm_ring_clear(out))) {
		int flags = shm_ring_make_room(link, out->bulk_head);

		if (flags < 0)
			return false;
		header.flags = (uint8_t)flags;
	}

	bool certain = has_credit(link, length);
	struct shm_slot *slot = shm_ring_slot(link, out->head);

	out->sends++;
	copy_small(slot->data, dapl_pointer(iov->virtual_address), length);
	if (likely(certain && !out->issued.count)) {
		/* One exchange serves as both the EVD's lock and the ring's fence. */
		shm_ring_fill(out, slot, &header, memory_order_release);
		dapl_request_done(wqe);
		dapl_fence_after_lock();
		shm_ring_announce(link);
		return true;
	}
	header.flags |= certain ? 0 : SHM_WAKE;
	shm_ring_publish(link, &header);
	wqe->xport[SHM_WORK_AWAITS] = certain ? 0 : out->head;
	wqe->xport[SHM_WORK_STATUS] = DAT_DTO_SUCCESS;
	shm_works_push(&out->issued, wqe);
	await_peer(link);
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
	dapl_lock(&link->lock);
	if (!send_at_once(link, wqe, iov))
		post(link, wqe, iov);
	dapl_unlock(&link->lock);
	return DAT_SUCCESS;
}
