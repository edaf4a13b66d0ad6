/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives, and the endpoints that wait for one.
 *
 * A responder that finds no receive sets `any` and then looks again. A post publishes its receive
 * and then reads `any`. Each has a fence or a lock in between, so one of the two sees the other.
 */
#include "soft/bias.h"
#include "soft/soft.h"

static struct soft_srq *soft_srq(struct dapl_srq *srq)
{
	return (struct soft_srq *)srq->xport;
}

static struct soft_waiters *waiters_of(struct soft_ep *self)
{
	return self->ep->srq ? &soft_srq(self->ep->srq)->waiters : &self->waiters;
}

static void set_waiting(struct soft_ep *self, bool waiting)
{
	struct soft_waiters *waiters = waiters_of(self);

	dapl_lock(&waiters->lock);
	if (!waiting)
		dapl_list_remove(&self->waiting_link);
	else if (!dapl_list_linked(&self->waiting_link))
		dapl_list_append(&waiters->list, &self->waiting_link);
	waiters->any = !dapl_list_empty(&waiters->list);
	dapl_unlock(&waiters->lock);
}

DAT_RETURN soft_srq_init(struct dapl_srq *srq)
{
	struct soft_srq *self = soft_srq(srq);

	dapl_list_init(&self->waiters.list);
	self->last = &self->first;
	return DAT_SUCCESS;
}

void soft_recv_attach(struct soft_ep *self)
{
	self->unclaimed = self->ep->rq.oldest;
	dapl_list_init(&self->waiters.list);
}

void soft_recv_detach(struct soft_ep *self)
{
	set_waiting(self, false);
}

DAPL_HOT struct soft_waiters *soft_recv_post(struct soft_ep *self, struct dapl_wqe *wqe,
					     const DAT_LMR_TRIPLET *iov)
{
	dapl_wqe_save_segments(wqe, iov);
	atomic_store_explicit(&self->posted, dapl_peek(&self->posted) + 1, memory_order_release);
	soft_light_fence();
	return unlikely(dapl_peek(&self->waiters.any)) ? &self->waiters : NULL;
}

struct soft_waiters *soft_srq_post(struct dapl_srq *srq, struct dapl_wqe *wqe,
				   const DAT_LMR_TRIPLET *iov)
{
	struct soft_srq *self = soft_srq(srq);

	dapl_wqe_save_segments(wqe, iov);
	wqe->next = NULL;
	dapl_lock(&self->waiters.lock);
	*self->last = wqe;
	self->last = &wqe->next;
	dapl_unlock(&self->waiters.lock);
	return unlikely(dapl_peek(&self->waiters.any)) ? &self->waiters : NULL;
}

struct soft_conn *soft_waiters_pop(struct soft_waiters *waiters)
{
	struct soft_conn *conn = NULL;

	dapl_lock(&waiters->lock);
	for (struct dapl_list *link; !conn && (link = dapl_list_pop(&waiters->list));)
		conn = container_of(link, struct soft_ep, waiting_link)->conn;
	waiters->any = !dapl_list_empty(&waiters->list);
	dapl_unlock(&waiters->lock);
	return conn;
}

static struct dapl_wqe *claim_shared(struct dapl_ep *ep)
{
	struct soft_srq *self = soft_srq(ep->srq);

	dapl_lock(&self->waiters.lock);
	struct dapl_wqe *wqe = self->first;
	if (wqe) {
		self->first = wqe->next;
		if (!self->first)
			self->last = &self->first;
	}
	dapl_unlock(&self->waiters.lock);

	if (wqe)
		dapl_srq_consume(ep, wqe);
	return wqe;
}

DAPL_HOT struct dapl_wqe *soft_recv_claim(struct soft_ep *self)
{
	struct dapl_wqe *wqe = self->unclaimed;

	/* With no EVD there is nowhere to complete a receive, so the endpoint never has one. */
	if (self->claimed == atomic_load_explicit(&self->posted, memory_order_acquire))
		return self->ep->srq && self->ep->rq.evd ? claim_shared(self->ep) : NULL;
	self->unclaimed = wqe->next;
	self->claimed++;
	return wqe;
}

struct dapl_wqe *soft_recv_claim_or_wait(struct soft_ep *self)
{
	struct dapl_wqe *wqe = soft_recv_claim(self);

	if (wqe || !self->ep->rq.evd)
		return wqe;
	set_waiting(self, true);
	if (!self->ep->srq)
		soft_heavy_fence();
	wqe = soft_recv_claim(self);
	if (wqe)
		set_waiting(self, false);
	return wqe;
}
