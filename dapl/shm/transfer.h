/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct transfers. The requester or the responder starts one, as it would a DMA engine, and later
 * collects its result. In between, whichever thread makes progress does the copying, one bounded
 * step at a time and with only the link's copy lock held.
 */
#ifndef SHM_TRANSFER_H
#define SHM_TRANSFER_H

#include "shm/shm.h"

/* `copy` needs only its local half, the address, the key and the direction. */
void shm_transfer_start(struct shm_link *link, enum shm_transfer_kind kind,
			const struct shm_copy *copy, uint32_t length);
/* Returns SHM_RUNNING, or a result. After a result the transfer is idle again. */
enum shm_copy_state shm_transfer_collect(struct shm_link *link, enum shm_transfer_kind kind);

DAPL_INLINE bool shm_transfer_is_idle(const struct shm_link *link, enum shm_transfer_kind kind)
{
	return atomic_load(&link->transfers[kind].state) == SHM_IDLE;
}

/* Whether a step would get on with this transfer, or could help with the peer's of this kind. */
bool shm_transfer_is_ready(const struct shm_link *link, enum shm_transfer_kind kind);
bool shm_transfer_can_help(const struct shm_link *link, enum shm_transfer_kind kind);

/* A quick test for every poll. If it is false, then so are all of those. */
DAPL_INLINE bool shm_transfers_exist(const struct shm_link *link)
{
	return atomic_load(&link->transfers_started) |
	       atomic_load(&link->theirs->chunks[SHM_RDMA]) |
	       atomic_load(&link->theirs->chunks[SHM_FETCH]);
}

/* These need the copy lock, and do nothing unless they are ready. */
void shm_transfer_step(struct shm_link *link, enum shm_transfer_kind kind);
void shm_transfer_help(struct shm_link *link, enum shm_transfer_kind kind);

#endif
