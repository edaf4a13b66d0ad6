/* SPDX-License-Identifier: BSD-2-Clause */
/* Copying straight between two processes, by cross-memory attach. */
#ifndef SHM_DIRECT_H
#define SHM_DIRECT_H

#include "shm/shm.h"

enum shm_direct_result {
	SHM_COPIED,
	SHM_COPYING,      /* the peer has chunks in hand, and notifies us: call again */
	SHM_NOT_DIRECTLY, /* the ring will carry it, or bring the peer's refusal */
	SHM_BAD_SEGMENT,
	SHM_BAD_MEMORY, /* registered, yet not mapped as that requires */
};

/* Our segments, and the stretch of the peer's memory that they are copied to or from. */
struct shm_direct {
	enum shm_job_id job;
	bool outward;
	const struct soft_access *access;
	const DAT_LMR_TRIPLET *iov;
	uint32_t local_rights;
	uint32_t key;
	uint64_t address;
	uint32_t length;
};

/* Whether the kernel lets us read the nonce from this process, and it is the right one. */
bool shm_direct_probe(pid_t pid, uint64_t address, uint64_t nonce);

/* With the link locked. `transfer` starts zeroed. The last bytes land last. */
enum shm_direct_result shm_direct_copy(struct shm_link *link, const struct shm_direct *direct,
				       struct shm_transfer *transfer);

DAPL_INLINE bool shm_chunks_left(uint32_t chunks)
{
	return (chunks & 0xffff) < chunks >> 16;
}

DAPL_INLINE bool shm_direct_wants_help(const struct shm_link *link)
{
	return atomic_load(&link->theirs->chunks[SHM_JOB_RDMA]) |
	       atomic_load(&link->theirs->chunks[SHM_JOB_FETCH]);
}

/* With the adapter locked: takes chunks of the peer's jobs. True if there were any. */
bool shm_direct_help(struct shm_link *link);

/* Returns when the peer has stopped using `key`, or with 0 any key, that it now finds invalid. */
void shm_direct_evict(struct shm_link *link, uint32_t key);
void shm_direct_revoked(struct dapl_ia *ia, uint32_t key);

#endif
