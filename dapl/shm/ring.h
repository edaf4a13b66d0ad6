/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Frames between two processes. A connection's file has, for each direction, a ring of slots and a
 * bulk ring. A frame takes one slot, and its data is next in the bulk ring unless it fits there.
 *
 * The peer can write any of the file at any moment. So a value is read once, and is checked before
 * it is used. The caller lets one thread at a time use a ring.
 */
#ifndef SHM_RING_H
#define SHM_RING_H

#include "shm/board.h"
#include "soft/frame.h"

enum {
	SHM_SLOTS = 64,
	SHM_SLOT_DATA = 96,
	SHM_MIN_BULK = 16 << 10,
	SHM_MAX_BULK = 16 << 20,
	SHM_MAX_FRAGMENT = 32 << 10,
};

union shm_slot {
	_Atomic(uint16_t) lap; /* how often the slot has been filled; stored last */
	struct {
		struct soft_frame frame;
		unsigned char data[SHM_SLOT_DATA];
	};
};

/* What one end writes. */
struct shm_side {
	SHM_APART _Atomic(uint32_t) open; /* the peer may visit this end's memory */
	/* 1 << 32 | a number of slots: ring this end's doorbell when more than those are taken. */
	_Atomic(uint64_t) notice;
	/* The peer's requests that are accepted, << 32 | its slots that are taken. */
	SHM_APART _Atomic(uint64_t) taken;
	_Atomic(uint32_t) visits; /* how often this end has visited the peer's memory */
	SHM_APART union shm_slot slots[SHM_SLOTS];
};

struct shm_ring {
	struct shm_side *ours, *theirs;
	unsigned char *bulk_out, *bulk_in;
	uint32_t bulk_size;
	uint32_t written, freed, bulk_head, bulk_tail; /* our slots and bytes; these only grow */
	uint32_t read, bulk_read;                      /* theirs */
	uint64_t answered;                             /* their last notice that we answered */

	struct shm_view peer;
	uint32_t peer_connection; /* its number for this connection */
	struct soft_accessor peer_endpoint;
	pid_t peer_pid;    /* 0 if we may not visit it */
	pthread_t visitor; /* the thread that last did, */
	pid_t visitor_id;  /* and its id */

	uint32_t bulk_ends[SHM_SLOTS]; /* bulk_head, as it stood after each slot */
};

/* These return -1 or false with errno set. The accepting side makes the file. */
int shm_ring_create(struct shm_ring *ring, uint32_t wanted_bulk_size);
bool shm_ring_map(struct shm_ring *ring, int file, uint32_t bulk_size);
/* Unmaps whatever is mapped, the peer's board too. */
void shm_ring_unmap(struct shm_ring *ring);
/* Whether the file size limit allows a connection at all. */
bool shm_ring_is_possible(void);
/* Gives back the pages of our bulk ring, if the peer has read all of it. */
void shm_ring_trim(struct shm_ring *ring);

DAPL_INLINE uint16_t shm_lap(uint32_t position)
{
	return (uint16_t)(position / SHM_SLOTS + 1);
}

/* Where a fragment starts in a bulk ring: at `head`, unless the ring's end would split it. */
DAPL_INLINE uint32_t shm_bulk_start(const struct shm_ring *ring, uint32_t head, uint32_t size)
{
	uint32_t left = ring->bulk_size - (head & (ring->bulk_size - 1));

	return size <= left ? head : head + left;
}

DAPL_INLINE uint32_t shm_bulk_end(const struct shm_ring *ring, uint32_t head, uint32_t size)
{
	return shm_bulk_start(ring, head, size) + ((size + 63) & ~63U);
}

/* Learns what room there is, and returns the peer's acknowledgement. */
DAPL_INLINE uint32_t shm_ring_refresh(struct shm_ring *ring)
{
	uint64_t taken = atomic_load_explicit(&ring->theirs->taken, memory_order_acquire);

	if ((uint32_t)taken - ring->freed - 1 < ring->written - ring->freed) {
		ring->freed = (uint32_t)taken;
		ring->bulk_tail = ring->bulk_ends[(ring->freed - 1) % SHM_SLOTS];
	}
	return (uint32_t)(taken >> 32);
}

DAPL_INLINE bool shm_ring_has_room(const struct shm_ring *ring, uint32_t size)
{
	return ring->written - ring->freed < SHM_SLOTS &&
	       (size <= SHM_SLOT_DATA ||
		shm_bulk_end(ring, ring->bulk_head, size) - ring->bulk_tail <= ring->bulk_size);
}

/* Where the next frame's data goes, or NULL. It may have up to a quarter of bulk_size. */
DAPL_INLINE unsigned char *shm_ring_reserve(struct shm_ring *ring, uint32_t size)
{
	if (unlikely(!shm_ring_has_room(ring, size))) {
		shm_ring_refresh(ring);
		if (!shm_ring_has_room(ring, size))
			return NULL;
	}
	if (size <= SHM_SLOT_DATA)
		return ring->ours->slots[ring->written % SHM_SLOTS].data;
	return ring->bulk_out +
	       (shm_bulk_start(ring, ring->bulk_head, size) & (ring->bulk_size - 1));
}

DAPL_INLINE void shm_ring_commit(struct shm_ring *ring, const struct soft_frame *frame)
{
	uint32_t position = ring->written++;
	union shm_slot *slot = &ring->ours->slots[position % SHM_SLOTS];

	if (frame->size > SHM_SLOT_DATA)
		ring->bulk_head = shm_bulk_end(ring, ring->bulk_head, frame->size);
	ring->bulk_ends[position % SHM_SLOTS] = ring->bulk_head;
	slot->frame.type = frame->type;
	slot->frame.flags = frame->flags;
	slot->frame.size = frame->size;
	slot->frame.ack = frame->ack;
	slot->frame.length = frame->length;
	slot->frame.key = frame->key;
	slot->frame.value = frame->value;
	slot->frame.address = frame->address;
	atomic_store_explicit(&slot->lap, shm_lap(position), memory_order_release);
}

DAPL_INLINE bool shm_ring_has_frame(const struct shm_ring *ring)
{
	return atomic_load_explicit(&ring->theirs->slots[ring->read % SHM_SLOTS].lap,
				    memory_order_acquire) == shm_lap(ring->read);
}

/* The same, for a frame that is not yet published as taken. It needs no turn at the ring. */
static inline bool shm_ring_has_untaken(const struct shm_ring *ring)
{
	uint32_t position = (uint32_t)ring->ours->taken;

	return ring->theirs->slots[position % SHM_SLOTS].lap == shm_lap(position);
}

/* Copies the header of the frame that has come, and returns its data; or NULL if it is too long. */
DAPL_INLINE const unsigned char *shm_ring_peek(const struct shm_ring *ring,
					       struct soft_frame *frame)
{
	const union shm_slot *slot = &ring->theirs->slots[ring->read % SHM_SLOTS];
	const volatile struct soft_frame *once = &slot->frame;

	*frame = (struct soft_frame){ 0,          once->type,  once->flags,
				      once->size, once->ack,   once->length,
				      once->key,  once->value, once->address };
	if (frame->size <= SHM_SLOT_DATA)
		return slot->data;
	if (unlikely(frame->size > ring->bulk_size))
		return NULL;
	return ring->bulk_in +
	       (shm_bulk_start(ring, ring->bulk_read, frame->size) & (ring->bulk_size - 1));
}

DAPL_INLINE void shm_ring_consume(struct shm_ring *ring, const struct soft_frame *frame)
{
	ring->read++;
	if (frame->size > SHM_SLOT_DATA)
		ring->bulk_read = shm_bulk_end(ring, ring->bulk_read, frame->size);
}

/* Gives back the room of what has been consumed, and acknowledges. */
DAPL_INLINE void shm_ring_publish(struct shm_ring *ring, uint32_t ack)
{
	atomic_store_explicit(&ring->ours->taken, (uint64_t)ack << 32 | ring->read,
			      memory_order_release);
}

/*
 * Publishing rings no doorbell, since that would take a fence. An end that stops polling while it
 * waits for room or an acknowledgement asks for a notice. True if the peer must be told of that.
 */
DAPL_INLINE bool shm_ring_ask_notice(struct shm_ring *ring)
{
	uint64_t notice = UINT64_C(1) << 32 | ring->freed;

	if (ring->freed == ring->written || dapl_peek(&ring->ours->notice) == notice)
		return false;
	dapl_poke(&ring->ours->notice, notice);
	return true;
}

/* True once for each notice, when it has fallen due. */
DAPL_INLINE bool shm_ring_take_notice(struct shm_ring *ring)
{
	uint64_t notice = dapl_peek(&ring->theirs->notice);

	if (likely(notice == ring->answered) || (uint32_t)notice == ring->read)
		return false;
	ring->answered = notice;
	return true;
}

#endif
