/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out the peer's requests, in order, and telling it of our receives. */
#include "common/provider.h"
#include "shm/direct.h"
#include "shm/ring.h"

enum {
	LOOK_AHEAD = 7
};

/* The handlers below return true once their slot is consumed. */
struct fragment {
	struct shm_header header;
	struct shm_slot *slot;
	unsigned char *data;
};

DAPL_INLINE uint64_t consumed(const struct shm_inbound *in)
{
	return (uint64_t)in->bulk_head << 32 | (uint32_t)in->head;
}

static DAPL_COLD bool nonsense(struct shm_link *link)
{
	link->in.stopped = true;
	shm_link_break(link);
	return false;
}

/* `status` is the initiator's. It is published along with what was consumed before. */
static DAPL_COLD bool refuse(struct shm_link *link, DAT_DTO_COMPLETION_STATUS status)
{
	struct shm_inbound *in = &link->in;

	in->stopped = true;
	atomic_store(&link->ours->consumed, consumed(in));
	atomic_store(&link->ours->fault, status);
	shm_notify(link);
	/* A device that has no receive is unharmed, and hears only of the sender's leaving. */
	if (status != DAT_DTO_ERR_RECEIVER_NOT_READY)
		dapl_ep_break(link->endpoint->ep, NULL);
	return false;
}

static DAPL_COLD bool fail_receive(struct shm_link *link, DAT_DTO_COMPLETION_STATUS status)
{
	dapl_wqe_failed(link->in.receive, status);
	link->in.receive = NULL;
	return refuse(link, DAT_DTO_ERR_REMOTE_RESPONDER);
}

DAPL_INLINE struct dapl_wqe *next_receive(struct dapl_ep *ep)
{
	return likely(ep->rq.evd) ? soft_recv_claim(soft_ep(ep)) : NULL;
}

/* Stops the link until a receive is posted, or the sender's patience ends. */
static DAPL_COLD struct dapl_wqe *starve(struct shm_link *link)
{
	struct dapl_ep *ep = link->endpoint->ep;
	struct shm_supply *supply = shm_supply(ep);

	/* Pairs with the exchange in supplied(): it sees this, or we see its receive. */
	atomic_exchange(&supply->wanted, true);

	struct dapl_wqe *wqe = next_receive(ep);

	if (wqe)
		return wqe;
	if (link->patience != DAPL_NEVER) {
		int64_t now = dapl_now();

		if (!link->deadline) {
			link->deadline = now + DAPL_MIN(link->patience, 3600 * DAPL_SECOND);
			shm_link_remind(link);
		}
		if (now >= link->deadline) {
			refuse(link, DAT_DTO_ERR_RECEIVER_NOT_READY);
			return NULL;
		}
	}
	link->in.stopped = true;
	dapl_list_append(&supply->starved, &link->starved_entry);
	return NULL;
}

/* Sees that link->in.receive is one that can hold `length` bytes. */
static bool claim(struct shm_link *link, uint32_t length)
{
	struct shm_inbound *in = &link->in;
	struct dapl_wqe *wqe = in->receive;

	if (!wqe) {
		wqe = next_receive(link->endpoint->ep);
		if (unlikely(!wqe))
			wqe = starve(link);
		if (unlikely(!wqe))
			return false;
		in->receive = wqe;
		link->deadline = 0;
	}
	if (unlikely(length > wqe->dto.transfered_length))
		return fail_receive(link, DAT_DTO_ERR_LOCAL_LENGTH);
	if (unlikely(wqe->segments > 1 && !in->offset &&
		     !soft_segments_valid(&link->endpoint->soft.sink, wqe->iov, length,
					  DAT_MEM_PRIV_LOCAL_WRITE_FLAG)))
		return fail_receive(link, DAT_DTO_ERR_LOCAL_PROTECTION);
	return true;
}

DAPL_INLINE void count_receive(struct shm_endpoint *endpoint)
{
	atomic_store_explicit(&endpoint->used,
			      atomic_load_explicit(&endpoint->used, memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static bool deliver(struct shm_link *link, const struct shm_header *header)
{
	struct shm_endpoint *endpoint = link->endpoint;
	struct dapl_wqe *wqe = link->in.receive;

	if (unlikely(header->kind == SHM_WRITE_IMMEDIATE || header->kind == SHM_IMMEDIATE)) {
		dapl_recv_set_immediate(wqe, header->immediate, true);
	} else if (unlikely(header->flags & SHM_INVALIDATE)) {
		/* The end of a connection has unbound its windows already. */
		if (dapl_ep_is_closing(endpoint->ep))
			return false;
		if (!soft_keys_invalidate(&soft_ia(link->ia)->keys, header->immediate,
					  endpoint->soft.access.by))
			return refuse(link, DAT_DTO_ERR_REMOTE_ACCESS);
		dapl_recv_set_invalidated(wqe, header->immediate);
	}
	if (unlikely(header->flags & SHM_SOLICITED))
		dapl_recv_set_solicited(wqe);
	link->in.receive = NULL;
	count_receive(endpoint);
	dapl_recv_done(wqe, header->total);
	return true;
}

/* Moves past a fragment. True if it was its request's last. */
DAPL_INLINE bool is_last(struct shm_inbound *in, const struct shm_header *header)
{
	in->offset += header->length;
	if (in->offset < header->total)
		return false;
	in->offset = 0;
	return true;
}

static bool take_send(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	struct shm_inbound *in = &link->in;

	if (!claim(link, header->total))
		return false;
	if (unlikely(!soft_scatter(&link->endpoint->soft.sink, in->receive, in->offset,
				   fragment->data, header->length)))
		return fail_receive(link, DAT_DTO_ERR_LOCAL_PROTECTION);
	return !is_last(in, header) || deliver(link, header);
}

static bool take_loan(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	struct shm_inbound *in = &link->in;

	if (!claim(link, header->total))
		return false;
	if (!in->fetching)
		in->transfer = (struct shm_transfer){ 0 };

	struct shm_direct direct = {
		.job = SHM_JOB_FETCH,
		.access = &link->endpoint->soft.sink,
		.iov = in->receive->iov,
		.local_rights = DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		.key = header->key,
		.address = header->address,
		.length = header->total,
	};

	dapl_lock(&link->lock);
	enum shm_direct_result result = shm_direct_copy(link, &direct, &in->transfer);
	dapl_unlock(&link->lock);

	in->fetching = result == SHM_COPYING;
	if (result == SHM_COPIED)
		return deliver(link, header);
	if (result == SHM_NOT_DIRECTLY) {
		fragment->slot->fate = SHM_DECLINED;
		return true;
	}
	return !in->fetching && fail_receive(link, DAT_DTO_ERR_LOCAL_PROTECTION);
}

/* The whole of the request's range, so that a refused access changes no byte. */
static unsigned char *target(struct shm_link *link, const struct shm_header *header,
			     uint32_t rights)
{
	DAT_LMR_TRIPLET range = { header->address, header->total, header->key };

	shm_adapter(link->ia)->one_sided = true;
	return soft_segment(&link->endpoint->soft.access, &range, rights);
}

static bool take_rdma(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	bool read = header->kind == SHM_READ;
	bool immediate = header->kind == SHM_WRITE_IMMEDIATE;
	unsigned char *memory =
		target(link, header,
		       read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG);

	/* As in InfiniBand, an empty transfer needs no key. */
	if (!memory && header->total)
		return refuse(link, DAT_DTO_ERR_REMOTE_ACCESS);
	if (immediate && !claim(link, 0))
		return false;
	if (memory && read)
		memcpy(fragment->data, memory + link->in.offset, header->length);
	else if (memory)
		soft_place(memory + link->in.offset, fragment->data, header->length);
	return !is_last(&link->in, header) || !immediate || deliver(link, header);
}

static bool take_atomic(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	uint64_t operands[2];

	if (header->total != sizeof(uint64_t) || header->length != sizeof(uint64_t))
		return nonsense(link);

	_Atomic(uint64_t) *word =
		(_Atomic(uint64_t) *)target(link, header, DAT_IB_MEM_PRIV_REMOTE_ATOMIC);

	if (!word)
		return refuse(link, DAT_DTO_ERR_REMOTE_ACCESS);
	if ((uintptr_t)word % sizeof(*word))
		return refuse(link, DAT_DTO_ERR_REMOTE_RESPONDER);
	memcpy(operands, fragment->data, sizeof(operands));
	if (header->kind == SHM_FETCH_ADD)
		operands[0] = atomic_fetch_add(word, operands[0]);
	else
		atomic_compare_exchange_strong(word, &operands[0], operands[1]);
	memcpy(fragment->data, &operands[0], sizeof(operands[0]));
	return true;
}

/* Anything but a reliable send. */
static bool take_other(struct shm_link *link, struct fragment *fragment)
{
	struct shm_header *header = &fragment->header;
	uint32_t fate = SHM_OPEN;

	if (!link->endpoint != (header->kind == SHM_DATAGRAM))
		return nonsense(link);
	if (header->kind == SHM_DATAGRAM) {
		shm_datagram_deliver(link, header, fragment->data);
		return true;
	}
	if (header->flags & SHM_OFFER &&
	    !atomic_compare_exchange_strong(&fragment->slot->fate, &fate, SHM_TAKEN)) {
		header->flags &= ~SHM_WAKE;
		return true;
	}
	if (header->kind == SHM_NOTHING)
		return true;
	if (header->kind == SHM_IMMEDIATE)
		return claim(link, 0) && deliver(link, header);
	/* The initiator has not been told that the rest succeeded, so it can be flushed. */
	if (dapl_ep_is_closing(link->endpoint->ep))
		return false;

	switch (header->kind) {
	case SHM_LOAN:
		return take_loan(link, fragment);
	case SHM_WRITE:
	case SHM_WRITE_IMMEDIATE:
	case SHM_READ:
		return take_rdma(link, fragment);
	case SHM_FETCH_ADD:
	case SHM_COMPARE_SWAP:
		return take_atomic(link, fragment);
	default:
		return nonsense(link);
	}
}

/* Consumes the next slot if it can, and adds its flags to `flags`. */
static __attribute__((noinline)) bool take_slot(struct shm_link *link, struct shm_slot *slot,
						unsigned *flags)
{
	struct shm_inbound *in = &link->in;
	struct fragment fragment = { slot->header, slot, slot->data };
	const struct shm_header *header = &fragment.header;
	uint32_t bulk_head = in->bulk_head;

	/* The compiler must not go back to the slot for a field that we have checked. */
	__asm__ volatile("" ::: "memory");
	if (unlikely(header->length > SHM_FRAGMENT || header->total > SHM_MAX_MESSAGE ||
		     in->offset + header->length > header->total))
		return nonsense(link);
	if (header->length > SHM_SLOT_DATA) {
		uint32_t start = shm_bulk_start(bulk_head, header->length, link->bulk_size);

		fragment.data = in->bulk + (start & (link->bulk_size - 1));
		bulk_head = shm_bulk_end(start, header->length);
	}
	if (header->kind == SHM_SEND && link->endpoint ? !take_send(link, &fragment)
						       : !take_other(link, &fragment))
		return false;

	shm_note_ordering();
	/* A writer that waits for room need not wait for the end of the batch. */
	if ((bulk_head ^ in->bulk_head) >= link->bulk_size / 8)
		atomic_store_explicit(&link->ours->consumed,
				      (uint64_t)bulk_head << 32 | (uint32_t)(in->head + 1),
				      memory_order_release);
	in->bulk_head = bulk_head;
	*flags |= header->flags;
	return true;
}

DAPL_INLINE void let_go(struct dapl_evd **held)
{
	if (*held)
		dapl_evd_unlock(*held);
	*held = NULL;
}

/*
 * The same for the commonest case: a plain send, all in its slot, for a receive of one segment. It
 * leaves the EVD locked in `held`, so that a run of them pays for that once. An SRQ's lock comes
 * first.
 */
DAPL_INLINE bool take_at_once(struct shm_link *link, const struct shm_slot *slot, unsigned *flags,
			      struct dapl_evd **held)
{
	const volatile struct shm_header *header = &slot->header;
	struct shm_endpoint *endpoint = link->endpoint;
	uint32_t length = header->total;
	unsigned asked = header->flags;

	if (unlikely(header->kind != SHM_SEND || length > SHM_SLOT_DATA || asked & ~SHM_WAKE ||
		     !endpoint || link->in.receive))
		return false;

	struct dapl_wqe *wqe = next_receive(endpoint->ep);
	unsigned char *memory = NULL;

	link->deadline = wqe ? 0 : link->deadline;
	if (likely(wqe && wqe->segments == 1 && length <= wqe->iov[0].segment_length))
		memory =
			soft_segment(&endpoint->soft.sink, wqe->iov, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	if (unlikely(!memory)) {
		link->in.receive = wqe;
		return false;
	}
	soft_place(memory, slot->data, length);
	count_receive(endpoint);
	if (!*held) {
		*held = endpoint->ep->rq.evd;
		dapl_evd_lock(*held);
	}
	dapl_recv_done_locked(*held, wqe, length);
	if (unlikely(endpoint->ep->srq))
		let_go(held);
	*flags |= asked;
	return true;
}

bool shm_inbound_progress(struct shm_link *link)
{
	struct shm_inbound *in = &link->in;
	uint64_t first = in->head;
	uint64_t fetched = first;
	struct dapl_evd *held = NULL;
	unsigned flags = 0;

	/* One lap takes in all that was there when we began. */
	while (!in->stopped && in->head - first < SHM_SLOTS) {
		struct shm_slot *slot = shm_slot_at(link->theirs, in->head);
		uint32_t lap = atomic_load(&slot->lap);

		if (lap != shm_lap(in->head)) {
			if (unlikely(lap != shm_lap(in->head) - 1))
				nonsense(link);
			break;
		}
		shm_note_ordering();
		/* The longer the batch, the likelier that the slots ahead are filled already. */
		while (fetched <= in->head + DAPL_MIN((in->head - first) / 4, LOOK_AHEAD))
			__builtin_prefetch(shm_slot_at(link->theirs, ++fetched));
		if (!take_at_once(link, slot, &flags, &held)) {
			let_go(&held);
			if (!take_slot(link, slot, &flags))
				break;
		}
		in->head++;
	}
	let_go(&held);
	if (in->head == first)
		return false;

	shm_note_ordering();
	/* Room goes back a batch at a time, since a writer that waits for it holds that line. */
	atomic_store_explicit(&in->progress, (uint32_t)in->head, memory_order_relaxed);
	if (flags & SHM_WAKE) {
		atomic_store(&link->ours->consumed, consumed(in));
		shm_notify(link);
	} else {
		atomic_store_explicit(&link->ours->consumed, consumed(in), memory_order_release);
	}
	return true;
}

void shm_inbound_finish(struct shm_link *link)
{
	if (link->started)
		shm_inbound_progress(link);
	if (link->in.receive && link->endpoint->ep->srq)
		dapl_wqe_failed(link->in.receive, DAT_DTO_ERR_FLUSHED);
}

void shm_credit_publish(struct shm_endpoint *endpoint)
{
	uint64_t least = DAPL_MIN(endpoint->least_before, endpoint->least_since);

	atomic_store_explicit(&endpoint->link->ours->credit, least << 32 | endpoint->posted,
			      memory_order_release);
}

/* The least size is kept for the receives before a mark and since, so that old ones drop out. */
DAPL_INLINE void add_credit(struct shm_endpoint *endpoint, uint32_t length)
{
	uint32_t used = atomic_load_explicit(&endpoint->used, memory_order_relaxed);

	if ((int32_t)(used - endpoint->mark) >= 0) {
		endpoint->least_before =
			used == endpoint->posted ? UINT32_MAX : endpoint->least_since;
		endpoint->least_since = UINT32_MAX;
		endpoint->mark = endpoint->posted;
	}
	endpoint->least_since = DAPL_MIN(endpoint->least_since, length);
	endpoint->posted++;
	if (likely(endpoint->link))
		shm_credit_publish(endpoint);
}

DAPL_INLINE void supplied(struct dapl_ia *ia, struct shm_supply *supply)
{
	if (unlikely(atomic_exchange(&supply->wanted, false)))
		shm_progress_supply(ia, supply);
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_endpoint *endpoint = shm_endpoint(ep);
	uint64_t length = 0;

	/* Not from the slot, where a completion may have replaced it already. */
	for (DAT_COUNT i = 0; i < wqe->segments; i++)
		length += iov[i].segment_length;
	soft_post_recv(ep, wqe, iov);
	supplied(ep->obj.ia, &endpoint->supply);
	add_credit(endpoint, DAPL_MIN(length, UINT32_MAX));
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	soft_post_shared(srq, wqe, iov);
	supplied(srq->obj.ia, &((struct shm_srq *)srq->xport)->supply);
	return DAT_SUCCESS;
}
