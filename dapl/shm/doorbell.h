/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Telling an adapter to look at a link.
 *
 * Whoever has news stores it, and then loads `polled` and `armed`. Whoever stops looking stores one
 * of those, and then looks once more. All four are sequentially consistent, or have a fence between
 * them, so one of the two sees the other.
 */
#ifndef SHM_DOORBELL_H
#define SHM_DOORBELL_H

#include "shm/shm.h"

/* A target that never polls never clears its bits, so loading first saves both exchanges. */
DAPL_INLINE void shm_doorbell_ring(struct shm_doorbells *doorbells, uint32_t doorbell)
{
	_Atomic(uint64_t) *word = &doorbells->words[doorbell / 64];
	uint64_t bit = UINT64_C(1) << doorbell % 64;
	uint64_t summary_bit = UINT64_C(1) << doorbell / 64;

	if (!(atomic_load(word) & bit))
		atomic_fetch_or(word, bit);
	if (!(atomic_load(&doorbells->summary) & summary_bit))
		atomic_fetch_or(&doorbells->summary, summary_bit);
}

/* Makes sure that the peer's next poll looks at the link. */
DAPL_INLINE void shm_doorbell_ring_peer(struct shm_link *link)
{
	if (unlikely(!atomic_load(&link->theirs->polled)))
		shm_doorbell_ring(link->peer->doorbells, link->peer_doorbell);
}

void shm_doorbell_wake_armed_peer(struct shm_link *link, uint32_t arming);

/* Makes sure that there is such a poll. True if that took waking the peer. */
DAPL_INLINE bool shm_doorbell_wake_peer(struct shm_link *link)
{
	uint32_t arming = atomic_load(&link->peer->doorbells->armed);

	if (unlikely(arming))
		shm_doorbell_wake_armed_peer(link, arming);
	return arming;
}

/* Does both. */
DAPL_INLINE bool shm_notify(struct shm_link *link)
{
	shm_doorbell_ring_peer(link);
	return shm_doorbell_wake_peer(link);
}

/* Makes sure that one of our own threads will make progress again, though no peer has news. */
void shm_doorbell_wake_self(struct shm_adapter *adapter);

#endif
