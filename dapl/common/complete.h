/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a transport finishes work. Requests of one endpoint finish in order, and so do its receives.
 * After the call the slot is no longer the transport's.
 *
 * The _locked forms go between dapl_evd_begin() and dapl_evd_end() on the queue's EVD, so that a
 * batch pays for the lock once.
 */
#ifndef DAPL_COMPLETE_H
#define DAPL_COMPLETE_H

#include "common/ep.h"

/* Queues a completion that is quiet, and counts it so. */
__attribute__((noinline)) void dapl_evd_append_quiet(struct dapl_evd *evd, struct dapl_work *work);

DAPL_INLINE void dapl_work_report(struct dapl_evd *evd, struct dapl_work *work)
{
	if (unlikely(work->node.flags & DAPL_WORK_QUIET))
		dapl_evd_append_quiet(evd, work);
	else
		dapl_evd_append(evd, &work->node);
	atomic_store_explicit(&work->node.state, DAPL_WORK_DONE, memory_order_relaxed);
}

/* A device says nothing of suppressed requests that succeed, so a later completion ends them. */
DAPL_INLINE void dapl_requests_pass(struct dapl_queue *queue, struct dapl_work *work)
{
	for (struct dapl_work *earlier = queue->oldest; unlikely(earlier != work);) {
		struct dapl_work *next = earlier->after;

		dapl_work_set_state(earlier, DAPL_WORK_FREE);
		earlier = next;
	}
	queue->oldest = work->after;
}

DAPL_INLINE void dapl_request_done_locked(struct dapl_evd *evd, struct dapl_work *work)
{
	dapl_requests_pass(&dapl_work_ep(work)->requests, work);
	if (unlikely(work->node.flags & DAPL_WORK_SUPPRESS))
		dapl_work_set_state(work, DAPL_WORK_FREE);
	else
		dapl_work_report(evd, work);
}

/* `length` counts a datagram's 40-byte prefix; after a write with immediate, the bytes written. */
DAPL_INLINE void dapl_recv_done_locked(struct dapl_evd *evd, struct dapl_work *work,
				       uint32_t length)
{
	struct dapl_ep *ep = dapl_work_ep(work);
	struct dapl_tally *tally = &ep->traffic[work->dto.operation];

	tally->count++;
	tally->bytes += length;
	work->dto.transfered_length = length;
	ep->receives.oldest = work->after;
	dapl_work_report(evd, work);
}

/* For a request or a receive. It breaks a reliable connection, so fail or flush what follows. */
void dapl_work_failed_locked(struct dapl_evd *evd, struct dapl_work *work,
			     DAT_DTO_COMPLETION_STATUS status);
void dapl_work_failed(struct dapl_work *work, DAT_DTO_COMPLETION_STATUS status);

DAPL_INLINE void dapl_request_done(struct dapl_work *work)
{
	struct dapl_evd *evd = dapl_work_ep(work)->requests.evd;

	dapl_evd_begin(evd);
	dapl_request_done_locked(evd, work);
	dapl_evd_end(evd);
}

DAPL_INLINE void dapl_recv_done(struct dapl_work *work, uint32_t length)
{
	struct dapl_evd *evd = dapl_work_ep(work)->receives.evd;

	dapl_evd_begin(evd);
	dapl_recv_done_locked(evd, work, length);
	dapl_evd_end(evd);
}

/* What else a receive can carry. Call these before it is done. */
void dapl_recv_set_immediate(struct dapl_work *work, uint32_t immediate, bool by_rdma_write);
void dapl_recv_set_invalidated(struct dapl_work *work, uint32_t key);

static inline void dapl_recv_set_solicited(struct dapl_work *work)
{
	if (dapl_work_ep(work)->receives.flags & DAPL_WORK_QUIET)
		work->node.flags &= ~DAPL_WORK_QUIET;
}

/*
 * For a software transport: the next receive of the endpoint or its SRQ, with its segments in
 * work->iov, or NULL. One thread at a time for each endpoint.
 */
DAPL_INLINE struct dapl_work *dapl_recv_claim(struct dapl_ep *ep)
{
	if (unlikely(ep->srq))
		return dapl_srq_claim(ep, NULL);

	struct dapl_work *work = ep->receives.unclaimed;

	if (dapl_work_state(work) != DAPL_WORK_POSTED || work->claimed)
		return NULL;
	work->claimed = true;
	ep->receives.unclaimed = work->after;
	return work;
}

#endif
