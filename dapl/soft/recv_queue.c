/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posted receives, and the endpoints that wait for one.
 *
 * A responder that finds no receive sets `any` and then looks again. A post publishes its receive
 * and then reads `any`. All four are sequentially consistent, so one of the two sees the other.
 */
#include "soft/soft.h"

static struct soft_srq *soft_srq(struct dapl_srq *srq)
{
	return (struct soft_srq *)srq->xport;
}

static struct soft_waiters *waiters_of(struct soft_ep *self)
{
	return self->ep->srq ? &soft_srq(self->ep->srq)->waiters : &self->waiters;
}

DAT_RETURN soft_srq_init(struct dapl_srq *srq)
{
	struct soft_srq *self = soft_srq(srq);

	dapl_list_init(&self->waiters.list);
	self->last = &self->first;
	return DAT_SUCCESS;
}

void soft_ep_attach(struct dapl_ep *ep)
{
	const struct soft_keys *keys = &soft_ia(ep->obj.ia)->keys;
	struct soft_ep *self = soft_ep(ep);

	self->ep = ep;
	self->access = (struct soft_access){ keys->table,
					     keys->capacity,
					     { .zone = ep->pz->obj.id, .scope = ep->obj.id } };
	self->sink = self->access;
	if (ep->srq)
		self->sink.by.zone = ep->srq->pz->obj.id;
	self->unclaimed = ep->rq.oldest;
	dapl_list_init(&self->waiters.list);
}

void soft_ep_detach(struct dapl_ep *ep)
{
	struct soft_ep *self = soft_ep(ep);
	struct soft_waiters *waiters = waiters_of(self);

	/* A resume that is under way may put the endpoint back on the list. */
	for (unsigned rounds = 0;; dapl_backoff(&rounds)) {
		dapl_lock(&waiters->lock);
		bool resuming = self->resuming;
		dapl_list_remove(&self->waiting_link);
		dapl_unlock(&waiters->lock);
		if (!resuming)
			break;
	}
	soft_datagram_disable(ep);
	if (self->recv && ep->srq)
		dapl_wqe_failed(self->recv, DAT_DTO_ERR_FLUSHED);
	self->recv = NULL;
}

/* Resumes the endpoint that has waited longest. False if there was none. */
static DAPL_COLD bool resume_one(struct soft_waiters *waiters)
{
	dapl_lock(&waiters->lock);
	struct dapl_list *link = dapl_list_pop(&waiters->list);
	struct soft_ep *self = link ? container_of(link, struct soft_ep, waiting_link) : NULL;
	if (self)
		self->resuming++;
	waiters->any = !dapl_list_empty(&waiters->list);
	dapl_unlock(&waiters->lock);

	if (!self)
		return false;
	soft_ops.resume(self);
	self->resuming--;
	return true;
}

DAPL_HOT void soft_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct soft_ep *self = soft_ep(ep);

	dapl_wqe_save_segments(wqe, iov);
	self->posted++;
	if (unlikely(self->waiters.any))
		resume_one(&self->waiters);
}

static bool has_receives(struct soft_srq *self)
{
	dapl_lock(&self->waiters.lock);
	bool some = self->first;
	dapl_unlock(&self->waiters.lock);
	return some;
}

void soft_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct soft_srq *self = soft_srq(srq);

	dapl_wqe_save_segments(wqe, iov);
	wqe->next = NULL;
	dapl_lock(&self->waiters.lock);
	*self->last = wqe;
	self->last = &wqe->next;
	dapl_unlock(&self->waiters.lock);

	/* An endpoint that is resumed may no longer want the receive, so go on while it is there.
	 */
	while (self->waiters.any && has_receives(self) && resume_one(&self->waiters))
		continue;
}

struct dapl_wqe *soft_srq_claim(struct dapl_ep *ep)
{
	struct soft_srq *self = soft_srq(ep->srq);

	/* With no EVD there is nowhere to complete a receive, so the endpoint never has one. */
	if (!ep->rq.evd)
		return NULL;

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

static void set_waiting(struct soft_ep *self, bool waiting)
{
	struct soft_waiters *waiters = waiters_of(self);

	dapl_lock(&waiters->lock);
	if (!waiting)
		dapl_list_remove(&self->waiting_link);
	else if (!dapl_list_linked(&self->waiting_link) && self->ep->rq.evd)
		dapl_list_append(&waiters->list, &self->waiting_link);
	waiters->any = !dapl_list_empty(&waiters->list);
	dapl_unlock(&waiters->lock);

	if (!waiting || !self->waiting_since)
		self->waiting_since = waiting ? dapl_now() : 0;
}

struct dapl_wqe *soft_recv_claim_or_wait(struct soft_ep *self)
{
	struct dapl_wqe *wqe = soft_recv_claim(self);

	if (unlikely(!wqe)) {
		set_waiting(self, true);
		wqe = soft_recv_claim(self);
	}
	if (wqe && unlikely(atomic_load_explicit(&self->waiting_since, memory_order_relaxed)))
		set_waiting(self, false);
	return wqe;
}

struct dapl_ep_stall soft_ep_stall(struct dapl_ep *ep)
{
	struct soft_ep *self = soft_ep(ep);
	/* Every post resumes a waiter, so one that is still waiting is still on a list. */
	int64_t since = waiters_of(self)->any ? self->waiting_since : 0;

	return (struct dapl_ep_stall){
		.reason = since ? "a message has arrived, and no receive is posted" : NULL,
		.since = since
	};
}
