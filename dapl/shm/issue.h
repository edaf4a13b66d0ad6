/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the way by which a request travels, and sending it. This needs the send lock. */
#ifndef SHM_ISSUE_H
#define SHM_ISSUE_H

#include "shm/shm.h"

/*
 * Takes the link's next request as far as it can go. If this returns false, it must be called again
 * for the same request, with wqe->iov. Only a send may be given another list, at the first call.
 * Otherwise the WQE's two words say when the request is complete, and with what status.
 */
bool shm_issue(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

/* Carries out a small RDMA or atomic in a mapped region, if it is one and nothing is before it. */
bool shm_issue_mapped(struct shm_link *link, const struct dapl_wqe *wqe,
		      const DAT_LMR_TRIPLET *iov);

/* Whether the request that is being issued is a rendezvous that the peer has fetched. */
bool shm_issue_is_fetched(struct shm_link *link);

#endif
