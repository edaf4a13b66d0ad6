/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Direct access to the peer's memory: through a mapped region if there is one, and otherwise by
 * cross-memory attach (process_vm_readv and process_vm_writev).
 */
#ifndef SHM_ACCESS_H
#define SHM_ACCESS_H

#include "shm/shm.h"

/* These three need the copy lock. Offsets count from copy->address and from copy->iov[0]. */

/* Whether the key allows the whole of this range, and we have a way to reach it. */
bool shm_access_is_possible(struct shm_link *link, const struct shm_copy *copy, uint32_t length);
bool shm_access_is_mapped(struct shm_link *link, const struct shm_copy *copy, uint32_t offset);
/* Returns a result. If `in_order`, the last bytes land last. */
enum shm_copy_state shm_access_copy(struct shm_link *link, const struct shm_copy *copy,
				    uint32_t offset, uint32_t length, bool in_order);

/*
 * Carries out a small read, write or atomic of one segment in a mapped region, if that needs no
 * waiting. If it returns false, the request must go another way.
 */
bool shm_access_at_once(struct shm_link *link, const struct dapl_wqe *wqe,
			const DAT_LMR_TRIPLET *segment);

/* Returns when no thread of ours or of a peer's can still use `key`, which is no longer valid. */
void shm_access_revoked(struct dapl_ia *ia, uint32_t key);
/* Returns when the peer can no longer use any key through this link, which is marked as closed. */
void shm_access_closed(struct shm_link *link);

#endif
