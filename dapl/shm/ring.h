/* SPDX-License-Identifier: BSD-2-Clause */
/* The writing end of a link's ring. All of this needs the link's send lock. */
#ifndef SHM_RING_H
#define SHM_RING_H

#include "shm/doorbell.h"

/* Once in a run of this many slots, the writer checks how full the ring is. */
#define SHM_RUN 32

/* The use of a request's two words in its WQE. */
enum {
	SHM_WQE_DONE_AT, /* it is complete when the tail has come this far */
	SHM_WQE_STATUS,
};

/* Learns how far the peer has read, and collects its responses. */
void shm_ring_refresh(struct shm_link *link);
/* For a fragment that takes the bulk ring to `end`: the flags it must carry, or -1 for no room. */
int shm_ring_make_room(struct shm_link *link, uint32_t end);
unsigned char *shm_ring_reserve_slowly(struct shm_link *link, struct shm_header *header);
/* Takes the room for another such fragment from the reader's cache, while nobody waits for it. */
void shm_ring_prepare(struct shm_link *link, uint32_t length);
/* Gives back the bulk ring's pages if it has been idle since the last call. True to call again. */
bool shm_ring_trim(struct shm_link *link);

/* Call this on taking the lock. Only so much data is then written before the ring seems full. */
DAPL_INLINE void shm_ring_begin_burst(struct shm_outbound *out)
{
	out->burst_start = out->bulk_head;
}

DAPL_INLINE struct shm_slot *shm_ring_slot(const struct shm_link *link, uint64_t position)
{
	return shm_slot_at(link->ours, position);
}

/* Whether a fragment that fits in a slot can be written with no look at the reader. */
DAPL_INLINE bool shm_ring_has_slot(const struct shm_outbound *out)
{
	return out->head < out->run_end;
}

/* Whether the peer has carried out every request that went through the ring. */
DAPL_INLINE bool shm_ring_is_empty(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	if (out->tail != out->head && out->withdrawn_at != out->head)
		shm_ring_refresh(link);
	return out->tail == out->head || out->withdrawn_at == out->head;
}

/*
 * Where the next fragment's data goes, or NULL if there is no room; the peer then notifies us when
 * it has made some. It may add SHM_ACK_REQUEST. Publish the fragment, or nothing ever again.
 */
DAPL_INLINE unsigned char *shm_ring_reserve(struct shm_link *link, struct shm_header *header)
{
	dapl_assert_locked(&link->send_lock);
	if (likely(header->length <= SHM_SLOT_DATA && shm_ring_has_slot(&link->out)))
		return shm_ring_slot(link, link->out.head)->data;
	return shm_ring_reserve_slowly(link, header);
}

/* Shows the next fragment to a reader that is looking. A fence and the doorbell must follow. */
DAPL_INLINE void shm_ring_fill(struct shm_link *link, struct shm_slot *slot,
			       const struct shm_header *header, memory_order order)
{
	struct shm_outbound *out = &link->out;

	/* Field by field, or the compiler builds the header on the stack and stalls reading it. */
	*(volatile uint64_t *)&slot->header.address = header->address;
	*(volatile uint32_t *)&slot->header.key = header->key;
	slot->header.immediate = header->immediate;
	slot->header.total = header->total;
	slot->header.length = header->length;
	slot->header.opcode = header->opcode;
	slot->header.flags = header->flags;
	atomic_store_explicit(&slot->outcome, SHM_OPEN, memory_order_relaxed);
	atomic_store_explicit(&slot->lap, shm_lap(out->head++), order);
	atomic_signal_fence(memory_order_seq_cst);
	atomic_store_explicit(&link->ours->written, out->head, memory_order_relaxed);
	if (header->flags & SHM_ACK_REQUEST)
		out->ack_requested_at = out->head;
}

DAPL_INLINE void shm_ring_wake_reader(struct shm_link *link)
{
	if (shm_doorbell_wake_peer(link))
		link->out.peer_woken_at = link->out.head;
}

DAPL_INLINE void shm_ring_publish(struct shm_link *link, const struct shm_header *header)
{
	shm_ring_fill(link, shm_ring_slot(link, link->out.head), header, memory_order_seq_cst);
	shm_doorbell_ring_peer(link);
	if (!(header->flags & SHM_TENTATIVE))
		shm_ring_wake_reader(link);
}

#endif
