/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Credit tells a sender that its message is sure to find a receive that it fits, so that the send
 * can complete as soon as it is in the ring. A credit word holds the number of receives ever posted
 * and a size that all the unused ones have at least. An old word is never wrong, only cautious.
 */
#ifndef SHM_CREDIT_H
#define SHM_CREDIT_H

#include "shm/shm.h"

/*
 * With the receive queue locked, before a receive is posted. The least size is kept apart for the
 * receives before a mark and for those since, so that a small one stops counting once it is used.
 */
DAPL_INLINE void shm_credit_note_receive(struct shm_endpoint *endpoint, uint32_t length)
{
	uint32_t posted = atomic_load_explicit(&endpoint->soft.posted, memory_order_relaxed);
	uint32_t claimed = atomic_load_explicit(&endpoint->soft.claimed, memory_order_relaxed);

	if ((int32_t)(claimed - endpoint->mark) >= 0) {
		endpoint->least_before = claimed == posted ? UINT32_MAX : endpoint->least_since;
		endpoint->least_since = UINT32_MAX;
		endpoint->mark = posted;
	}
	endpoint->least_since = DAPL_MIN(endpoint->least_since, length);
}

/* With the receive queue locked, after that. */
DAPL_INLINE void shm_credit_publish(struct shm_endpoint *endpoint)
{
	uint32_t posted = atomic_load_explicit(&endpoint->soft.posted, memory_order_relaxed);
	uint64_t least = DAPL_MIN(endpoint->least_before, endpoint->least_since);
	uint64_t credit = least << 32 | posted;
	struct shm_link *link = endpoint->link;

	atomic_store_explicit(&endpoint->credit, credit, memory_order_release);
	if (likely(link))
		atomic_store_explicit(&link->ours->credit, credit, memory_order_release);
}

/* Every send carries our credit. So when messages go both ways, no other line has to cross. */
DAPL_INLINE uint64_t shm_credit_to_give(const struct shm_link *link)
{
	return atomic_load_explicit(&link->endpoint->credit, memory_order_acquire);
}

DAPL_INLINE void shm_credit_take(struct shm_link *link, uint64_t credit)
{
	atomic_store_explicit(&link->out.credit, credit, memory_order_release);
}

DAPL_INLINE bool shm_credit_covers(const struct shm_outbound *out, uint32_t length)
{
	uint64_t credit = atomic_load_explicit(&out->credit, memory_order_acquire);

	return (int32_t)((uint32_t)credit - out->sends) > 0 && length <= credit >> 32;
}

/* With the send lock: whether the next request that takes a receive will find one of this size. */
DAPL_INLINE bool shm_has_credit(struct shm_link *link, uint32_t length)
{
	if (likely(shm_credit_covers(&link->out, length)))
		return true;
	/* Looking slows the peer's next post, and gains little for a request behind others. */
	if (link->out.issued.count)
		return false;
	shm_credit_take(link, atomic_load_explicit(&link->theirs->credit, memory_order_acquire));
	return shm_credit_covers(&link->out, length);
}

/*
 * Whether the peer will still take what has just been published, with a fence since. It stores
 * `closed` before it reads its ring for the last time, so either it sees the slot or we see that.
 */
DAPL_INLINE bool shm_credit_holds(const struct shm_link *link)
{
	return !atomic_load(&link->theirs->closed);
}

#endif
