/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the way by which a request travels, and sending it. This needs the send lock. */
#ifndef SHM_ISSUE_H
#define SHM_ISSUE_H

#include "shm/access.h"
#include "shm/ring.h"

/* Up to this size, RDMA follows earlier requests into the ring and does not wait for them. */
#define SHM_SMALL_RDMA 16384

/*
 * Takes the link's next request as far as it can go. If this returns false, it must be called again
 * for the same request, with wqe->iov. Only a send may be given another list, at the first call.
 * Otherwise the WQE's two words say when the request is complete, and with what status.
 */
bool shm_issue(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

/* Carries out a small RDMA or atomic in a mapped region, if it is one and nothing is before it. */
DAPL_INLINE bool shm_issue_mapped(struct shm_link *link, const struct dapl_wqe *wqe,
				  const DAT_LMR_TRIPLET *iov)
{
	const unsigned one_sided = 1U << DAT_DTO_RDMA_WRITE | 1U << DAT_DTO_RDMA_READ |
				   1U << DAT_IB_DTO_FETCH_ADD | 1U << DAT_IB_DTO_CMP_SWAP;
	uint32_t length = wqe->dto.transfered_length;

	return link->imports && one_sided >> wqe->dto.operation & 1 && wqe->segments == 1 &&
	       length && length <= SHM_SMALL_RDMA && shm_ring_is_empty(link) && !link->out.halted &&
	       shm_access_at_once(link, wqe, iov);
}

/* Whether the request that is being issued is a rendezvous that the peer has fetched. */
bool shm_issue_is_fetched(struct shm_link *link);

#endif
