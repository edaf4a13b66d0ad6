/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding out that a peer is dead. A device notices that only when a request goes unanswered, so
 * each connection is sent a probe every DAPL_KEEPALIVE_MS. That is an empty RDMA write, which the
 * peer's device answers even if its process is stopped, and which its program cannot see.
 *
 * A connection has at most one probe in the device. It may wait there behind the consumer's
 * requests, which are then being timed by the device themselves.
 */
#include "openib_common/objects.h"

#include <errno.h>
#include <stdio.h>

/* Deadlines are rounded, so that this many wake-ups in an interval serve any number of QPs. */
#define WAKE_UPS 16

DAT_RETURN verbs_probe_init(struct dapl_ep *ep)
{
	struct verbs_probe *probe = &verbs_ep(ep)->probe;

	if (ep->datagram || ep->sq.evd)
		return DAT_SUCCESS;
	probe->cq = ibv_create_cq(verbs_ia(ep->obj.ia)->context, VERBS_SPARE_SENDS, NULL, NULL, 0);
	return probe->cq ? DAT_SUCCESS
			 : verbs_pin_failure(errno, "ibv_create_cq", 0, DAT_RESOURCE_TEP);
}

void verbs_probe_done(struct dapl_ep *ep, enum ibv_wc_status status)
{
	struct verbs_probe *probe = &verbs_ep(ep)->probe;
	char process[32] = "its process";
	char cause[160];

	probe->in_device = false;
	/* What flushes a QP is reported by itself, and so is the end of an iWARP connection. */
	if (status == IBV_WC_SUCCESS || status == IBV_WC_WR_FLUSH_ERR ||
	    verbs_ia(ep->obj.ia)->iwarp)
		return;
	if (probe->peer_pid)
		snprintf(process, sizeof(process), "process %u", probe->peer_pid);
	snprintf(cause, sizeof(cause),
		 "the peer stopped answering: %s was killed or crashed, or its host or the link "
		 "is down",
		 process);
	dapl_ep_break(ep, status == IBV_WC_RETRY_EXC_ERR ? cause : NULL);
}

static void collect(struct dapl_ep *ep)
{
	struct verbs_probe *probe = &verbs_ep(ep)->probe;
	struct ibv_wc wc;

	if (!probe->in_device)
		return;
	verbs_collect(ep->sq.evd);
	while (probe->cq && ibv_poll_cq(probe->cq, 1, &wc) > 0)
		if ((wc.wr_id & VERBS_TAG_MASK) == VERBS_PROBE)
			verbs_probe_done(ep, wc.status);
}

/* These locks keep out other posts, for a driver that has been told to do without its own. */
static void post(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);

	pair->probe.in_device = true;
	dapl_wq_lock(&ep->sq);
	dapl_lock(&pair->sq.lock);
	if (verbs_post_empty_write(pair->qp, (uintptr_t)ep + VERBS_PROBE, IBV_SEND_SIGNALED))
		pair->probe.in_device = false;
	dapl_unlock(&pair->sq.lock);
	dapl_wq_unlock(&ep->sq);
}

static void on_due(struct dapl_timer *timer);

static void schedule(struct dapl_ep *ep, unsigned wake_ups)
{
	struct dapl_ia *ia = ep->obj.ia;
	int64_t step = verbs_ia(ia)->settings.keepalive_ms * DAPL_MS / WAKE_UPS;

	if (step)
		dapl_timer_set(ia, &verbs_ep(ep)->probe.timer,
			       (dapl_now() / step + wake_ups) * step, on_due);
}

static void on_due(struct dapl_timer *timer)
{
	struct verbs_ep *pair = container_of(timer, struct verbs_ep, probe.timer);

	collect(pair->ep);
	if (!pair->probe.in_device && !dapl_ep_is_broken(pair->ep))
		post(pair->ep);
	schedule(pair->ep, WAKE_UPS);
}

void verbs_ep_start_probes(struct dapl_ep *ep)
{
	/* Connections that were made together do not all probe together. */
	schedule(ep, WAKE_UPS - ep->obj.id % (WAKE_UPS / 2));
}

void verbs_probe_stop(struct dapl_ep *ep)
{
	dapl_timer_cancel(ep->obj.ia, &verbs_ep(ep)->probe.timer);
	collect(ep);
}
