/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading the peer's ring in order, and handing each request to the responder in dapl/soft. */
#include "shm/credit.h"
#include "shm/doorbell.h"
#include "shm/transfer.h"

enum {
	LOOK_AHEAD = 7,
	PREFETCHED_DATA = 8 * SHM_LINE,
	SMALLEST_BATCH = 8, /* of a stream that is worth waiting for */
};

#define BATCH_PERIOD (2 * DAPL_US)

/* The functions that take a fragment return true once its slot is consumed. */
struct fragment {
	struct shm_header header;
	struct shm_slot *slot;
	unsigned char *data;
};

DAPL_INLINE uint64_t consumed(uint64_t head, uint32_t bulk_head)
{
	return (uint64_t)bulk_head << 32 | (uint32_t)head;
}

static DAPL_COLD bool protocol_error(struct shm_link *link)
{
	link->in.stopped = true;
	shm_link_break(link);
	return false;
}

/* Leaves the ring unread until a receive is posted. False if the sender's time is up. */
static bool wait_for_receive(struct shm_link *link)
{
	if (link->rnr_timeout != DAPL_NEVER) {
		int64_t now = dapl_now();

		if (!link->deadline) {
			link->deadline = now + DAPL_MIN(link->rnr_timeout, 3600 * DAPL_SECOND);
			shm_link_maintain_soon(link);
		}
		if (now >= link->deadline)
			return false;
	}
	link->in.needs_receive = true;
	atomic_store_explicit(&link->ours->needs_receive, true, memory_order_relaxed);
	return true;
}

/* A refusal is published along with all that was consumed before it. */
static DAPL_COLD void stop(struct shm_link *link, DAT_DTO_COMPLETION_STATUS status)
{
	struct shm_inbound *in = &link->in;

	in->stopped = true;
	if (status == DAT_DTO_ERR_RECEIVER_NOT_READY && wait_for_receive(link))
		return;
	atomic_store(&link->ours->consumed, consumed(in->head, in->bulk_head));
	atomic_store(&link->ours->error, status);
	atomic_store(&link->ours->closed, true);
	shm_notify(link);
}

DAPL_INLINE bool succeeded(struct shm_link *link, DAT_DTO_COMPLETION_STATUS status)
{
	if (unlikely(status != DAT_DTO_SUCCESS))
		stop(link, status);
	return status == DAT_DTO_SUCCESS;
}

static bool begin_receive(struct shm_link *link, uint32_t length)
{
	if (!succeeded(link, soft_recv_begin(&link->endpoint->soft, length)))
		return false;
	link->deadline = 0;
	return true;
}

static bool finish_receive(struct shm_link *link, const struct shm_header *header)
{
	struct soft_ep *self = &link->endpoint->soft;
	unsigned flags = header->flags & SHM_SOLICITED ? SOFT_SOLICITED : 0;

	if (header->opcode == SHM_WRITE_IMMEDIATE || header->opcode == SHM_IMMEDIATE) {
		flags |= SOFT_IMMEDIATE;
	} else if (header->flags & SHM_INVALIDATE) {
		/* The end of a connection has unbound its windows already. */
		if (dapl_ep_is_closing(self->ep))
			return false;
		flags |= SOFT_INVALIDATE;
	}
	return succeeded(link, soft_recv_finish(self, header->total, flags, header->immediate));
}

/* Moves past a fragment. True if it was the last of its request. */
DAPL_INLINE bool is_last(struct shm_inbound *in, const struct shm_header *header)
{
	in->offset += header->length;
	if (in->offset < header->total)
		return false;
	in->offset = 0;
	return true;
}

static __attribute__((flatten)) bool take_send(struct shm_link *link,
					       const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;

	shm_credit_take(link, header->credit);
	return begin_receive(link, header->total) &&
	       succeeded(link, soft_recv_place(&link->endpoint->soft, link->in.offset,
					       fragment->data, header->length)) &&
	       (!is_last(&link->in, header) || finish_receive(link, header));
}

static void start_fetch(struct shm_link *link, const struct shm_header *header)
{
	struct soft_ep *self = &link->endpoint->soft;
	const struct shm_copy copy = {
		.access = &self->sink,
		.iov = self->recv->iov,
		.local_rights = DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		.address = header->address,
		.key = header->key,
	};

	shm_transfer_start(link, SHM_FETCH, &copy, header->total - SHM_LAST_BYTES);
}

/* The slot stays in the ring while the data is fetched, so this is called again and again. */
static bool take_rendezvous(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	struct soft_ep *self = &link->endpoint->soft;

	if (header->total <= SHM_LAST_BYTES)
		return protocol_error(link);
	if (shm_transfer_is_idle(link, SHM_FETCH)) {
		if (!dapl_ep_is_closing(self->ep) && begin_receive(link, header->total))
			start_fetch(link, header);
		return false;
	}

	switch (shm_transfer_collect(link, SHM_FETCH)) {
	case SHM_RUNNING:
		return false;
	case SHM_COPIED:
		/* The length is checked again, since it has been read from the slot again. */
		return begin_receive(link, header->total) &&
		       succeeded(link, soft_recv_place(self, header->total - SHM_LAST_BYTES,
						       fragment->slot->data, SHM_LAST_BYTES)) &&
		       finish_receive(link, header);
	case SHM_NOT_DIRECTLY:
		fragment->slot->outcome = SHM_DECLINED;
		return true;
	default:
		return succeeded(link, soft_recv_fail(self, DAT_DTO_ERR_LOCAL_PROTECTION));
	}
}

static bool take_rdma(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	bool read = header->opcode == SHM_READ;
	bool immediate = header->opcode == SHM_WRITE_IMMEDIATE;
	uint32_t rights = read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	unsigned char *memory = NULL;

	if (!succeeded(link, soft_rdma_target(&link->endpoint->soft, header->key, header->address,
					      header->total, rights, &memory)) ||
	    (immediate && !begin_receive(link, 0)))
		return false;
	if (memory && read && header->total >= SHM_LONG_MESSAGE &&
	    header->length == link->fragment_size)
		shm_bulk_copy(&link->in.timing, fragment->data, memory + link->in.offset,
			      header->length);
	else if (memory && read)
		memcpy(fragment->data, memory + link->in.offset, header->length);
	else if (memory)
		soft_place(memory + link->in.offset, fragment->data, header->length);
	return !is_last(&link->in, header) || !immediate || finish_receive(link, header);
}

static bool take_atomic(struct shm_link *link, const struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;
	uint64_t operands[2];
	const uint64_t *swap = header->opcode == SHM_COMPARE_SWAP ? &operands[1] : NULL;

	if (header->total != sizeof(uint64_t) || header->length != sizeof(uint64_t))
		return protocol_error(link);
	memcpy(operands, fragment->data, sizeof(operands));
	if (!succeeded(link, soft_atomic(&link->endpoint->soft, header->key, header->address,
					 &operands[0], swap)))
		return false;
	memcpy(fragment->data, &operands[0], sizeof(operands[0]));
	return true;
}

static bool take_one_sided(struct shm_link *link, struct fragment *fragment)
{
	struct shm_header *header = &fragment->header;
	uint32_t outcome = SHM_OPEN;

	if (header->flags & SHM_TENTATIVE &&
	    !atomic_compare_exchange_strong(&fragment->slot->outcome, &outcome, SHM_TAKEN)) {
		header->flags &= ~SHM_ACK_REQUEST;
		return true;
	}
	/* The requester has not been told that this succeeded, so it can still be flushed. */
	if (dapl_ep_is_closing(link->endpoint->soft.ep))
		return false;
	shm_adapter(link->ia)->one_sided = true;
	shm_adapter(link->ia)->long_rdma |= header->total >= SHM_LONG_MESSAGE;
	return header->opcode == SHM_FETCH_ADD || header->opcode == SHM_COMPARE_SWAP
		       ? take_atomic(link, fragment)
		       : take_rdma(link, fragment);
}

static bool take_fragment(struct shm_link *link, struct fragment *fragment)
{
	const struct shm_header *header = &fragment->header;

	if (!link->endpoint != (header->opcode == SHM_DATAGRAM) ||
	    (header->opcode != SHM_RENDEZVOUS && !shm_transfer_is_idle(link, SHM_FETCH)))
		return protocol_error(link);

	switch (header->opcode) {
	case SHM_NOP:
		return true;
	case SHM_SEND:
		return take_send(link, fragment);
	case SHM_RENDEZVOUS:
		return take_rendezvous(link, fragment);
	case SHM_IMMEDIATE:
		return begin_receive(link, 0) && finish_receive(link, header);
	case SHM_WRITE:
	case SHM_WRITE_IMMEDIATE:
	case SHM_READ:
	case SHM_FETCH_ADD:
	case SHM_COMPARE_SWAP:
		return take_one_sided(link, fragment);
	case SHM_DATAGRAM:
		soft_datagram_deliver(link->ia, header->key, link->ia->port.gid, fragment->data,
				      header->length, header->flags & SHM_SOLICITED);
		return true;
	default:
		return protocol_error(link);
	}
}

/* Consumes the next slot if it can, and adds its flags to `*flags`. */
static __attribute__((noinline)) bool take_slot(struct shm_link *link, struct shm_slot *slot,
						unsigned *flags)
{
	struct shm_inbound *in = &link->in;
	struct fragment fragment = { slot->header, slot, slot->data };
	const struct shm_header *header = &fragment.header;
	uint32_t bulk_head = in->bulk_head;

	/* The compiler must not go back to the slot for a field that we have checked. */
	__asm__ volatile("" ::: "memory");
	if (unlikely(header->length > link->fragment_size || header->total > SHM_MAX_MESSAGE ||
		     in->offset + header->length > header->total))
		return protocol_error(link);
	if (header->length > SHM_SLOT_DATA) {
		uint32_t start = shm_bulk_start(bulk_head, header->length, link->bulk_size);

		fragment.data = in->bulk + (start & (link->bulk_size - 1));
		bulk_head = shm_bulk_end(start, header->length);
		/* These lines cross while the receive is found and checked. */
		for (unsigned i = 0; i < DAPL_MIN(header->length, PREFETCHED_DATA); i += SHM_LINE)
			__builtin_prefetch(fragment.data + i);
	}
	if (!take_fragment(link, &fragment))
		return false;

	/* A writer that waits for room need not wait for the end of the batch. */
	if ((bulk_head ^ in->bulk_head) >= link->bulk_size / 8)
		atomic_store_explicit(&link->ours->consumed, consumed(in->head + 1, bulk_head),
				      memory_order_release);
	in->bulk_head = bulk_head;
	*flags |= header->flags;
	return true;
}

DAPL_INLINE void unlock_evd(struct dapl_evd **locked)
{
	if (*locked)
		dapl_evd_unlock(*locked);
	*locked = NULL;
}

/*
 * The same for the commonest case: a plain send, all in its slot, for a receive of one segment. It
 * leaves the EVD locked, so that a run of them pays for that once; but an SRQ's lock comes first.
 */
DAPL_INLINE bool take_at_once(struct shm_link *link, const struct shm_slot *slot, unsigned *flags,
			      struct dapl_evd **locked)
{
	const volatile struct shm_header *header = &slot->header;
	uint32_t length = header->total;
	unsigned asked = header->flags;

	if (unlikely(header->opcode != SHM_SEND || length > SHM_SLOT_DATA ||
		     asked & ~SHM_ACK_REQUEST || !link->endpoint || link->endpoint->soft.recv ||
		     link->deadline))
		return false;

	struct soft_ep *self = &link->endpoint->soft;
	struct dapl_wqe *wqe = soft_recv_claim(self);
	unsigned char *memory = NULL;

	if (likely(wqe && wqe->segments == 1 && length <= wqe->iov[0].segment_length))
		memory = soft_segment(&self->sink, wqe->iov, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	if (unlikely(!memory)) {
		self->recv = wqe;
		return false;
	}
	soft_place(memory, slot->data, length);
	shm_credit_take(link, header->credit);
	if (!*locked) {
		*locked = self->ep->rq.evd;
		dapl_evd_lock(*locked);
	}
	dapl_recv_done_locked(*locked, wqe, length);
	if (unlikely(self->ep->srq))
		unlock_evd(locked);
	*flags |= asked;
	return true;
}

/*
 * A reader that keeps up with a fast stream is always polling the line that the writer needs next,
 * so that each message costs both of them a miss. Instead it leaves the ring alone for a moment,
 * asks how far the writer has come, and fetches all of those lines at once. Returns how many.
 */
static __attribute__((noinline)) unsigned fetch_batch(struct shm_link *link)
{
	struct shm_inbound *in = &link->in;
	int64_t period = DAPL_MIN(BATCH_PERIOD, link->ia->spin);
	int64_t now = dapl_now();

	if (!in->next_batch)
		in->next_batch = now + period;
	for (; now < in->next_batch; now = dapl_now())
		dapl_cpu_relax();
	in->next_batch = now + period;

	uint64_t written = atomic_load(&link->theirs->written);
	unsigned count = DAPL_MIN(written - in->head, SHM_SLOTS);

	for (unsigned i = 0; i < count; i++)
		__builtin_prefetch(shm_slot_at(link->theirs, in->head + i));
	return count;
}

/* How many slots to take now. One lap takes in all that is there already. */
DAPL_INLINE unsigned plan_batch(struct shm_link *link, bool polling)
{
	struct shm_inbound *in = &link->in;
	uint64_t sent = atomic_load_explicit(&link->ours->written, memory_order_relaxed);

	if (sent != in->sent) {
		in->sent = sent;
		in->one_way = 0;
	} else if (in->one_way >= SHM_STREAM && polling) {
		unsigned count = in->stopped ? 0 : fetch_batch(link);

		if (count >= SMALLEST_BATCH)
			return count;
		in->one_way = 0;
	}
	in->next_batch = 0;
	return SHM_SLOTS;
}

bool shm_responder_progress(struct shm_link *link, bool polling)
{
	struct shm_inbound *in = &link->in;
	uint64_t first = in->head;
	uint64_t end = first + plan_batch(link, polling);
	uint32_t first_byte = in->bulk_head;
	uint64_t prefetched = in->next_batch ? UINT64_MAX : first;
	struct dapl_evd *locked = NULL;
	unsigned flags = 0;

	dapl_assert_locked(&shm_adapter(link->ia)->lock);
	while (!in->stopped && in->head != end) {
		struct shm_slot *slot = shm_slot_at(link->theirs, in->head);
		uint32_t lap = atomic_load(&slot->lap);

		if (lap != shm_lap(in->head)) {
			if (unlikely(lap != shm_lap(in->head) - 1))
				protocol_error(link);
			break;
		}
		/* The longer the batch, the likelier it is that the slots ahead are filled. */
		while (prefetched <= in->head + DAPL_MIN((in->head - first) / 4, LOOK_AHEAD))
			__builtin_prefetch(shm_slot_at(link->theirs, ++prefetched));
		if (!take_at_once(link, slot, &flags, &locked)) {
			unlock_evd(&locked);
			in->one_way = 0;
			if (in->bulk_head - first_byte > link->bulk_size ||
			    !take_slot(link, slot, &flags))
				break;
		}
		in->head++;
	}
	unlock_evd(&locked);
	if (in->head == first)
		return false;
	if (in->one_way < SHM_STREAM)
		in->one_way += in->head - first;

	/* Room is given back a batch at a time, since a writer that waits for it holds that line.
	 */
	atomic_store_explicit(&in->arrivals, (uint32_t)in->head, memory_order_relaxed);
	if (flags & SHM_ACK_REQUEST) {
		atomic_store(&link->ours->consumed, consumed(in->head, in->bulk_head));
		shm_notify(link);
	} else {
		atomic_store_explicit(&link->ours->consumed, consumed(in->head, in->bulk_head),
				      memory_order_release);
	}
	return true;
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	shm_credit_note_receive(endpoint, wqe->dto.transfered_length);
	soft_post_recv(ep, wqe, iov);
	shm_credit_publish(endpoint);
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	soft_post_shared(srq, wqe, iov);
	return DAT_SUCCESS;
}
