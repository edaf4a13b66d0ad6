/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work that the device has not been given. A queue that is deeper than the device's keeps the
 * excess in its backlog, and each completion makes room for more. While a backlog holds anything,
 * the service thread collects those completions, so that it moves even if the consumer never polls.
 *
 * A closed backlog gives the device nothing more, and the core flushes it when the connection ends.
 * That is also where work goes on a queue of any depth once the driver refuses it for that reason.
 *
 * A backlog's lock is taken under the work queue's by a post, and under the EVD's by a completion.
 */
#include "openib_common/objects.h"

#include <errno.h>

static struct verbs_backlog *backlog_of(struct dapl_ep *ep, bool receive)
{
	return receive ? &verbs_ep(ep)->rq : &verbs_ep(ep)->sq;
}

/* From now on every post to the queue takes the general path, and comes here. */
static void divert_posts(struct dapl_ep *ep, bool receive)
{
	struct verbs_ep *pair = verbs_ep(ep);

	backlog_of(ep, receive)->in_use = true;
	if (receive) {
		pair->indirect_receive = UINT32_MAX;
	} else {
		pair->direct_inline = 0;
		pair->direct_length = 0;
	}
}

void verbs_backlog_start(struct dapl_ep *ep, bool receive, uint32_t room)
{
	dapl_log(DAPL_LOG_EP, "EP %p: the device holds %u of its %d %s", (void *)ep, room,
		 receive ? ep->rq.depth : ep->sq.depth, receive ? "receives" : "requests");
	backlog_of(ep, receive)->room = room;
	divert_posts(ep, receive);
}

static void watch_evd(struct verbs_backlog *backlog, struct dapl_evd *evd, bool wanted)
{
	if (backlog->watched == wanted)
		return;
	backlog->watched = wanted;
	verbs_evd_keep_drained(evd, wanted ? 1 : -1);
}

static void update_watches(struct dapl_task *task)
{
	struct verbs_ep *pair = container_of(task, struct verbs_ep, backlog_task);

	watch_evd(&pair->sq, pair->ep->sq.evd, pair->sq.count > 0);
	watch_evd(&pair->rq, pair->ep->rq.evd, pair->rq.count > 0);
}

/* A bind may need an invalidation ahead of it. */
static uint32_t entries_for(const struct dapl_wqe *wqe)
{
	return wqe->dto.operation == DAT_DTO_BIND_MW && wqe->bind.rmr->scope == DAT_RMR_SCOPE_EP
		       ? 2
		       : 1;
}

static bool has_room(const struct verbs_backlog *backlog, const struct dapl_wqe *wqe)
{
	return !backlog->closed && backlog->in_device + entries_for(wqe) <= backlog->room;
}

/*
 * Returns 0 or an errno. The device frees an unsignalled request's entry only with a later
 * completion, so each WQE notes how many entries its own completion will free.
 */
static int submit(struct dapl_ep *ep, struct verbs_backlog *backlog, struct dapl_wqe *wqe,
		  unsigned extra_flags)
{
	bool receive = backlog == &verbs_ep(ep)->rq;
	unsigned flags = receive ? IBV_SEND_SIGNALED : verbs_send_flags(verbs_ep(ep), wqe);
	uint32_t entries = entries_for(wqe);
	uint32_t unsignalled = backlog->unsignalled + entries;

	dapl_assert_locked(&backlog->lock);
	flags |= extra_flags;
	wqe->xport[0] = flags & IBV_SEND_SIGNALED ? unsignalled : 0;
	VERBS_NOTE_POST(wqe);

	int error = receive ? verbs_submit_receive(ep, wqe) : verbs_submit_request(ep, wqe, flags);

	if (error)
		return error;
	backlog->in_device += entries;
	backlog->unsignalled = flags & IBV_SEND_SIGNALED ? 0 : unsignalled;
	return 0;
}

static void append(struct dapl_ep *ep, struct verbs_backlog *backlog, struct dapl_wqe *wqe)
{
	dapl_assert_locked(&backlog->lock);
	if (backlog->count++)
		return;
	backlog->first = wqe;
	if (!backlog->closed)
		dapl_defer(ep->obj.ia, &verbs_ep(ep)->backlog_task, update_watches);
}

DAT_RETURN verbs_backlog_post(struct dapl_ep *ep, struct dapl_wqe *wqe)
{
	struct verbs_backlog *backlog = backlog_of(ep, dapl_wqe_is_receive(wqe));
	DAT_RETURN ret = DAT_SUCCESS;

	dapl_lock(&backlog->lock);
	if (!backlog->count && has_room(backlog, wqe)) {
		verbs_bounce(verbs_ep(ep), wqe, false);

		int error = submit(ep, backlog, wqe, 0);

		if (error)
			ret = verbs_refusal(ep, wqe, error);
		if (error && ret == DAT_SUCCESS) {
			backlog->closed = true;
			append(ep, backlog, wqe);
		}
	} else if (wqe->dto.operation == DAT_DTO_BIND_MW && !backlog->closed) {
		/* A bind cannot wait, because the post returns the key that the driver chooses. */
		ret = DAPL_NO_MEMORY;
	} else {
		if (!backlog->closed)
			verbs_bounce(verbs_ep(ep), wqe, true);
		append(ep, backlog, wqe);
	}
	dapl_unlock(&backlog->lock);
	return ret;
}

static void refill(struct dapl_ep *ep, struct verbs_backlog *backlog)
{
	dapl_assert_locked(&backlog->lock);
	while (backlog->count && has_room(backlog, backlog->first)) {
		struct dapl_wqe *wqe = backlog->first;
		struct dapl_wqe *next = wqe->next;
		/* The last one signals, in case a graceful disconnect is waiting for it. */
		int error = submit(ep, backlog, wqe, backlog->count == 1 ? IBV_SEND_SIGNALED : 0);

		if (error) {
			backlog->closed = true;
			if (verbs_refusal(ep, wqe, error) != DAT_SUCCESS)
				verbs_ep_failed(ep, "the adapter refused work that had been queued "
						    "for it; check its keys and segments");
			return;
		}
		backlog->first = next;
		if (--backlog->count == 0)
			dapl_defer(ep->obj.ia, &verbs_ep(ep)->backlog_task, update_watches);
	}
}

void verbs_backlog_completed(struct dapl_wqe *wqe, bool succeeded)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct verbs_backlog *backlog = backlog_of(ep, dapl_wqe_is_receive(wqe));

	if (!backlog->room)
		return;
	dapl_lock(&backlog->lock);
	backlog->in_device -= (uint32_t)wqe->xport[0];
	backlog->closed |= !succeeded && !ep->datagram;
	refill(ep, backlog);
	dapl_unlock(&backlog->lock);
}

void verbs_backlog_close_at(struct dapl_ep *ep, struct dapl_wqe *wqe)
{
	bool receive = dapl_wqe_is_receive(wqe);
	struct verbs_backlog *backlog = backlog_of(ep, receive);

	divert_posts(ep, receive);
	dapl_lock(&backlog->lock);
	backlog->closed = true;
	append(ep, backlog, wqe);
	dapl_unlock(&backlog->lock);
}

struct verbs_backlog_state verbs_backlog_state(struct verbs_backlog *backlog)
{
	dapl_lock(&backlog->lock);
	struct verbs_backlog_state state = { backlog->count ? backlog->first : NULL,
					     backlog->closed };
	dapl_unlock(&backlog->lock);
	return state;
}

static void close_backlog(struct verbs_backlog *backlog, struct dapl_evd *evd)
{
	dapl_lock(&backlog->lock);
	backlog->closed = true;
	dapl_unlock(&backlog->lock);
	watch_evd(backlog, evd, false);
}

void verbs_backlog_stop(struct dapl_ep *ep)
{
	dapl_ia_assert_locked(ep->obj.ia);
	close_backlog(&verbs_ep(ep)->sq, ep->sq.evd);
	close_backlog(&verbs_ep(ep)->rq, ep->rq.evd);
	dapl_task_cancel(ep->obj.ia, &verbs_ep(ep)->backlog_task);
}

struct dapl_ep_stall verbs_ep_stall(struct dapl_ep *ep)
{
	bool waiting = verbs_ep(ep)->sq.count > 0;

	return (struct dapl_ep_stall){ waiting ? "the adapter's send queue is full" : NULL, 0 };
}
