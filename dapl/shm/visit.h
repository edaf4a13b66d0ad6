/* SPDX-License-Identifier: BSD-2-Clause */
/* Visits: copying straight to or from a peer's memory, with cross-memory attach. */
#ifndef SHM_VISIT_H
#define SHM_VISIT_H

#include "shm/ring.h"

#include <sys/uio.h>

/* Under Yama, lets the launcher and its descendants visit this process; or anyone of our user. */
void shm_admit_visitors(bool anyone);

/* The owner's half. Withdrawing a key does not wait for the visits that use it. */
void shm_key_publish(const struct shm_view *own, const struct soft_grant *grant);
void shm_key_withdraw(const struct shm_view *own, uint32_t key);
/* These return once no visit that was allowed before can touch our memory. */
void shm_visits_end_for_key(const struct shm_view *own, uint32_t key);
/* For a connection whose side is no longer `open`. */
void shm_visits_end_for_connection(const struct shm_view *own, uint32_t connection);

/* Whether a request in the ring would have to wake a thread of the peer's. */
DAPL_INLINE bool shm_peer_is_away(const struct shm_ring *ring)
{
	return dapl_peek(&ring->peer.board->armed) && !dapl_peek(&ring->peer.board->attended);
}

/*
 * Copies between `local` and the part of `remote` at `offset`: outwards if `right` is remote write.
 * Returns true only if all of it was copied. If not, the request can still go through the ring,
 * where the peer will judge it. `socket` shows whether the peer still lives.
 */
bool shm_visit(struct shm_ring *ring, int socket, const DAT_LMR_TRIPLET *remote, uint32_t offset,
	       struct iovec local, uint32_t right);

#endif
