/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The end of a QP: learning what became of its work, and then destroying it. A suppressed request
 * that succeeds makes no completion, so a marker is posted behind it. That is an empty RDMA write,
 * whose completion shows that everything ahead of it is over.
 */
#include "openib_common/objects.h"

/* The longest wait for a flush, which takes a working device microseconds. */
#define FLUSH_TIMEOUT DAPL_SECOND
/* The longest wait for requests that may never be flushed. */
#define SETTLE_TIMEOUT (20 * DAPL_MS)

static bool device_has(const struct dapl_wqe *wqe, const struct dapl_wqe *backlog)
{
	return wqe != backlog && dapl_wqe_state(wqe) == DAPL_WQE_POSTED;
}

/* Whether the last request that the device will be given may finish without a completion. */
static bool ends_unsignalled(struct dapl_ep *ep)
{
	struct dapl_wq *queue = &ep->sq;
	struct verbs_backlog_state backlog = verbs_backlog_state(&verbs_ep(ep)->sq);
	bool suppressed = false;

	/* The last request to leave a backlog always signals. */
	if (!queue->evd || verbs_ep(ep)->signal_period == 1 || (backlog.first && !backlog.closed))
		return false;
	dapl_evd_lock(queue->evd);
	const struct dapl_wqe *wqe = queue->oldest;
	for (DAT_COUNT i = 0; i < queue->depth && device_has(wqe, backlog.first); i++) {
		suppressed = wqe->node.flags & DAPL_WQE_SUPPRESS;
		wqe = wqe->next;
	}
	dapl_evd_unlock(queue->evd);
	return suppressed;
}

/* Returns false if a marker is needed and the driver refuses it. */
static bool post_marker(struct dapl_ep *ep)
{
	return !ends_unsignalled(ep) ||
	       verbs_post_empty_write(verbs_ep(ep)->qp, (uintptr_t)ep + VERBS_MARKER,
				      IBV_SEND_SIGNALED) == 0;
}

void verbs_ep_drain(struct dapl_ep *ep)
{
	post_marker(ep);
}

/* Whatever became of the marker, each request ahead of it has succeeded or reported its failure. */
void verbs_marker_done(struct dapl_evd *evd, struct dapl_ep *ep)
{
	const struct dapl_wqe *backlog = verbs_backlog_state(&verbs_ep(ep)->sq).first;

	while (device_has(ep->sq.oldest, backlog))
		dapl_request_done_locked(evd, ep->sq.oldest);
}

static bool device_has_requests(struct dapl_ep *ep)
{
	struct dapl_wq *queue = &ep->sq;

	if (!queue->evd)
		return false;
	verbs_collect(queue->evd);

	dapl_evd_lock(queue->evd);
	bool posted = device_has(queue->oldest, verbs_backlog_state(&verbs_ep(ep)->sq).first);
	dapl_evd_unlock(queue->evd);
	return posted;
}

/* Only the device can tell the suppressed requests that succeeded from those that did not. */
static void await_requests(struct dapl_ep *ep, int64_t timeout)
{
	int64_t deadline = dapl_now() + (post_marker(ep) ? timeout : SETTLE_TIMEOUT);

	for (unsigned rounds = 0; device_has_requests(ep) && dapl_now() < deadline;)
		dapl_backoff(&rounds);
}

static bool flush_could_overrun(struct dapl_wq *queue, uint32_t device_depth)
{
	if (!queue->evd || !verbs_evd(queue->evd)->may_overrun)
		return false;

	/* The CQ may be the other queue's too, and other endpoints go on using it. */
	uint32_t share = verbs_evd(queue->evd)->cq->cqe / 4;
	uint32_t most = DAPL_MIN(device_depth, (uint32_t)queue->depth);
	uint32_t held = 0;

	dapl_evd_lock(queue->evd);
	for (const struct dapl_wqe *wqe = queue->oldest;
	     held < most && held <= share && device_has(wqe, NULL); wqe = wqe->next)
		held++;
	dapl_evd_unlock(queue->evd);
	return held > share;
}

static void collect_both(struct dapl_ep *ep)
{
	verbs_collect(ep->sq.evd);
	verbs_collect(ep->rq.evd);
}

static void quiesce(struct dapl_ep *ep)
{
	const struct verbs_ep *pair = verbs_ep(ep);

	if (flush_could_overrun(&ep->sq, pair->send_depth) ||
	    flush_could_overrun(&ep->rq, pair->recv_depth)) {
		/* Destroying a QP completes nothing, and the core flushes what is left. */
		await_requests(ep, SETTLE_TIMEOUT);
	} else if (verbs_qp_set_state(pair->qp, IBV_QPS_ERR, 0) == 0) {
		/* On iWARP a request that came after the peer's close may never be flushed. */
		await_requests(ep, verbs_ia(ep->obj.ia)->iwarp ? SETTLE_TIMEOUT : FLUSH_TIMEOUT);
		if (verbs_ep_uses_srq(ep))
			verbs_await_last_wqe(ep);
	}
}

void verbs_ep_detach(struct dapl_ep *ep, bool used)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct verbs_ep *pair = verbs_ep(ep);

	dapl_ia_assert_locked(ia);
	verbs_backlog_stop(ep);
	verbs_probe_stop(ep);
	collect_both(ep);
	if (used && !verbs_ia(ia)->lost)
		quiesce(ep);

	/* Some drivers discard a QP's completions along with it, and some leave them. */
	collect_both(ep);
	verbs_ep_destroy_qp(ep);
	collect_both(ep);

	if (verbs_ep_uses_srq(ep))
		verbs_evd_remove_srq_user(ep);
	else
		verbs_evd_reserve(ep->rq.evd, -(int64_t)pair->recv_depth);
	verbs_evd_reserve(ep->sq.evd, -(int64_t)pair->send_depth);
	dapl_task_cancel(ia, &pair->arrival_task);
	dapl_task_cancel(ia, &pair->repair_task);
}
