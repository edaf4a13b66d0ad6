/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The writing end of a ring, and how a peer is told to look.
 *
 * Whoever has news stores it and then loads `cold` and `armed`. Whoever stops looking stores one of
 * those and then looks once more. All four are sequentially consistent, or have a fence between, so
 * one sees the other.
 */
#ifndef SHM_RING_H
#define SHM_RING_H

#include "shm/shm.h"

/* After this many slots the writer looks up from its work. */
#define SHM_RUN 16

extern atomic_uint shm_orderings;

/*
 * Goes before telling the peer and after hearing from it. When both ends are in one process,
 * ThreadSanitizer cannot see that their two mappings are the same memory.
 */
DAPL_INLINE void shm_note_ordering(void)
{
#ifdef __SANITIZE_THREAD__
	atomic_fetch_add(&shm_orderings, 1);
#endif
}

void shm_board_ring(struct shm_board *board, uint32_t bell);
void shm_peer_wake(struct shm_peer *peer, uint32_t arming);

/* Makes sure that the peer's next poll visits the link. */
DAPL_INLINE void shm_ring_bell(struct shm_link *link)
{
	if (unlikely(atomic_load(&link->theirs->cold)))
		shm_board_ring(link->peer->board, link->peer_bell);
}

/* And that there is such a poll. True if that took waking the peer. */
DAPL_INLINE bool shm_notify(struct shm_link *link)
{
	shm_ring_bell(link);

	uint32_t arming = atomic_load(&link->peer->board->armed);

	if (unlikely(arming))
		shm_peer_wake(link->peer, arming);
	return arming;
}

/* The rest needs the link locked. */

/* Learns how far the peer has read, and collects its answers. */
void shm_ring_refresh(struct shm_link *link);
/* For a fragment that takes the bulk ring to `end`: the flags that it must carry, or -1 if it does
 * not fit. */
int shm_ring_make_room(struct shm_link *link, uint32_t end);
unsigned char *shm_ring_reserve_slowly(struct shm_link *link, struct shm_header *header);
/* Takes room for another such fragment from the reader's cache, while nobody waits for it. */
void shm_ring_prepare(struct shm_link *link, uint32_t length);
/* Gives back the bulk ring's pages if it has been idle since the last call. True to call again. */
bool shm_ring_trim(struct shm_link *link);

DAPL_INLINE struct shm_slot *shm_ring_slot(const struct shm_link *link, uint64_t position)
{
	return shm_slot_at(link->ours, position);
}

/* Whether a fragment that fits in a slot can be written with no look at the reader. */
DAPL_INLINE bool shm_ring_clear(const struct shm_outbound *out)
{
	return out->head - out->tail < SHM_SLOTS && out->head % SHM_RUN;
}

/*
 * Where the next fragment's data goes, or NULL if there is no room; the peer then notifies us when
 * it has made some. May add SHM_WAKE. Publish the fragment, or nothing ever again.
 */
DAPL_INLINE unsigned char *shm_ring_reserve(struct shm_link *link, struct shm_header *header)
{
	if (likely(header->length <= SHM_SLOT_DATA && shm_ring_clear(&link->out)))
		return shm_ring_slot(link, link->out.head)->data;
	return shm_ring_reserve_slowly(link, header);
}

/* Shows the next fragment to a reader that is looking. A fence and shm_ring_announce() must follow.
 */
DAPL_INLINE void shm_ring_fill(struct shm_outbound *out, struct shm_slot *slot,
			       const struct shm_header *header, memory_order order)
{
	slot->header = *header;
	atomic_store_explicit(&slot->fate, SHM_OPEN, memory_order_relaxed);
	shm_note_ordering();
	atomic_store_explicit(&slot->lap, shm_lap(out->head++), order);
	atomic_signal_fence(memory_order_seq_cst);
	if (header->flags & SHM_WAKE)
		out->woken = out->head;
}

DAPL_INLINE void shm_ring_announce(struct shm_link *link)
{
	if (shm_notify(link))
		link->out.nudged = link->out.head;
}

DAPL_INLINE void shm_ring_publish(struct shm_link *link, const struct shm_header *header)
{
	shm_ring_fill(&link->out, shm_ring_slot(link, link->out.head), header,
		      memory_order_seq_cst);
	if (header->flags & SHM_OFFER)
		shm_ring_bell(link);
	else
		shm_ring_announce(link);
}

/* A request's two words in its work slot. */
enum {
	SHM_WORK_AWAITS, /* it is complete when the tail has come this far */
	SHM_WORK_STATUS,
};

#endif
