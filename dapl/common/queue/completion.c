/* SPDX-License-Identifier: BSD-2-Clause */
/* How work completes: provider.h, part 4. */
#include "common/queue/queue.h"

#include <string.h>

DAPL_HOT void dapl_evd_lock(struct dapl_evd *evd)
{
	dapl_lock(&evd->lock);
}

DAPL_HOT void dapl_evd_unlock(struct dapl_evd *evd)
{
	if (unlikely(evd->watched))
		dapl_evd_unlock_and_notify(evd, false);
	else
		dapl_unlock(&evd->lock);
}

bool dapl_evd_has_events(struct dapl_evd *evd)
{
	return dapl_evd_head(evd);
}

static __attribute__((noinline)) void append_without_notifying(struct dapl_evd *evd,
							       struct dapl_wqe *wqe)
{
	wqe->node.flags |= DAPL_WQE_SPECIAL;
	evd->no_notify++;
	dapl_evd_append(evd, &wqe->node);
}

DAPL_INLINE void append(struct dapl_evd *evd, struct dapl_wqe *wqe)
{
	if (unlikely(wqe->node.flags & DAPL_WQE_NO_NOTIFY))
		append_without_notifying(evd, wqe);
	else
		dapl_evd_append(evd, &wqe->node);
	atomic_store_explicit(&wqe->node.state, DAPL_WQE_DONE, memory_order_relaxed);
}

/* A device says nothing of suppressed requests that succeed, so a later completion frees them. */
DAPL_INLINE void advance_past(struct dapl_wq *sq, struct dapl_wqe *wqe)
{
	for (struct dapl_wqe *earlier = sq->oldest; unlikely(earlier != wqe);) {
		struct dapl_wqe *next = earlier->next;

		dapl_wqe_set_state(earlier, DAPL_WQE_FREE);
		earlier = next;
	}
	sq->oldest = wqe->next;
}

DAPL_HOT void dapl_request_done_locked(struct dapl_evd *evd, struct dapl_wqe *wqe)
{
	dapl_assert_locked(&evd->lock);
	advance_past(&dapl_wqe_ep(wqe)->sq, wqe);
	if (unlikely(wqe->node.flags & DAPL_WQE_SUPPRESS))
		dapl_wqe_set_state(wqe, DAPL_WQE_FREE);
	else
		append(evd, wqe);
}

DAPL_HOT void dapl_request_done(struct dapl_wqe *wqe)
{
	struct dapl_evd *evd = dapl_wqe_ep(wqe)->sq.evd;

	dapl_evd_lock(evd);
	dapl_request_done_locked(evd, wqe);
	dapl_evd_unlock(evd);
}

DAPL_INLINE void count_receive(struct dapl_wqe *wqe, uint32_t length)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct dapl_traffic *traffic = &ep->traffic[wqe->dto.operation];

	traffic->count++;
	traffic->bytes += length;
	wqe->dto.transfered_length = length;
	ep->rq.oldest = wqe->next;
}

DAPL_HOT void dapl_recv_done_locked(struct dapl_evd *evd, struct dapl_wqe *wqe, uint32_t length)
{
	count_receive(wqe, length);
	append(evd, wqe);
}

DAPL_HOT void dapl_recv_done(struct dapl_wqe *wqe, uint32_t length)
{
	struct dapl_evd *evd = dapl_wqe_ep(wqe)->rq.evd;

	dapl_evd_lock(evd);
	dapl_recv_done_locked(evd, wqe, length);
	dapl_evd_unlock(evd);
}

DAPL_HOT bool dapl_request_retire(struct dapl_wqe *wqe)
{
	if (unlikely(wqe->node.flags & (DAPL_WQE_SUPPRESS | DAPL_WQE_NO_NOTIFY | DAPL_WQE_SPECIAL)))
		return false;
	advance_past(&dapl_wqe_ep(wqe)->sq, wqe);
	return true;
}

DAPL_HOT bool dapl_recv_retire(struct dapl_wqe *wqe, uint32_t length)
{
	if (unlikely(wqe->node.flags & (DAPL_WQE_NO_NOTIFY | DAPL_WQE_SPECIAL)))
		return false;
	count_receive(wqe, length);
	return true;
}

void dapl_recv_set_immediate(struct dapl_wqe *wqe, uint32_t immediate, bool by_rdma_write)
{
	DAT_IB_DTOS operation = by_rdma_write ? DAT_IB_DTO_RECV_IMMED : DAT_IB_DTO_RECV_MSG_IMMED;

	if (dapl_wqe_ep(wqe)->datagram)
		operation = DAT_IB_DTO_RECV_UD_IMMED;
	wqe->dto.operation = (DAT_DTOS)operation;
	wqe->immediate = immediate;
	wqe->node.flags |= DAPL_WQE_SPECIAL;
}

void dapl_recv_set_invalidated(struct dapl_wqe *wqe, uint32_t key)
{
	wqe->dto.operation = DAT_DTO_RECEIVE_WITH_INVALIDATE;
	wqe->dto.rmr_context = key;
	dapl_window_invalidated(dapl_wqe_ep(wqe), key);
}

void dapl_recv_set_solicited(struct dapl_wqe *wqe)
{
	if (dapl_wqe_ep(wqe)->rq.flags & DAPL_WQE_NO_NOTIFY)
		wqe->node.flags &= ~DAPL_WQE_NO_NOTIFY;
}

void dapl_evd_solicit(struct dapl_evd *evd)
{
	dapl_evd_lock(evd);
	for (struct dapl_node *node = dapl_evd_head(evd); node && evd->no_notify;
	     node = dapl_node_next(node)) {
		if (node->state == DAPL_NODE_STORED || !(node->flags & DAPL_WQE_NO_NOTIFY))
			continue;

		struct dapl_wqe *wqe = (struct dapl_wqe *)node;

		if (dapl_wqe_is_receive(wqe))
			dapl_recv_set_solicited(wqe);
		evd->no_notify -= !(node->flags & DAPL_WQE_NO_NOTIFY);
	}
	dapl_evd_unlock(evd);
}

bool dapl_ep_is_connected(const struct dapl_ep *ep)
{
	enum dapl_ep_state state = ep->state;

	return state == DAPL_EP_CONNECTED || state == DAPL_EP_DRAINING;
}

bool dapl_ep_is_closing(const struct dapl_ep *ep)
{
	enum dapl_ep_state state = ep->state;

	return state == DAPL_EP_RESETTING || state == DAPL_EP_CLOSING ||
	       state == DAPL_EP_DISCONNECTED;
}

bool dapl_ep_is_broken(const struct dapl_ep *ep)
{
	return ep->fault != DAPL_FAULT_NONE;
}

bool dapl_ep_set_fault(struct dapl_ep *ep, enum dapl_ep_fault fault)
{
	enum dapl_ep_fault before = ep->fault;

	do {
		if (ep->datagram || before >= fault)
			return false;
	} while (!atomic_compare_exchange_weak(&ep->fault, &before, fault));
	if (before == DAPL_FAULT_NONE)
		dapl_defer(ep->obj.ia, &ep->fault_task, ep->on_fault);
	return fault == DAPL_FAULT_LOGGED;
}

void dapl_ep_break(struct dapl_ep *ep, const char *cause)
{
	if (dapl_ep_set_fault(ep, cause ? DAPL_FAULT_LOGGED : DAPL_FAULT_UNEXPLAINED))
		dapl_report_break(ep, cause);
}

void dapl_wqe_failed_locked(struct dapl_evd *evd, struct dapl_wqe *wqe,
			    DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);

	dapl_assert_locked(&evd->lock);
	if (status != DAT_DTO_ERR_FLUSHED) {
		/* Logged here and now, because a program may exit as soon as it sees the event. */
		ep->failures++;
		dapl_ep_set_fault(ep, DAPL_FAULT_LOGGED);
		dapl_report_failure(wqe, status);
	} else if (ep->state == DAPL_EP_RESETTING && dapl_wqe_is_receive(wqe) && !ep->srq) {
		return; /* the core is taking it back, to be posted again */
	} else {
		ep->flushes++;
		if (!dapl_ep_is_closing(ep) && !ep->obj.ia->port.flushes_on_close)
			dapl_ep_break(ep, NULL);
	}

	if (dapl_wqe_is_receive(wqe))
		ep->rq.oldest = wqe->next;
	else
		advance_past(&ep->sq, wqe);

	/* A failure always makes an event, and always wakes a waiter. */
	wqe->node.flags &= ~(DAPL_WQE_SUPPRESS | DAPL_WQE_NO_NOTIFY);
	wqe->dto.status = status;
	wqe->dto.transfered_length = 0;
	append(evd, wqe);
}

void dapl_wqe_failed(struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct dapl_evd *evd = dapl_wqe_is_receive(wqe) ? ep->rq.evd : ep->sq.evd;

	dapl_evd_lock(evd);
	dapl_wqe_failed_locked(evd, wqe, status);
	dapl_evd_unlock(evd);
}

void dapl_wq_flush(struct dapl_wq *queue)
{
	dapl_assert_locked(&queue->lock);
	if (!queue->evd || !queue->depth)
		return;

	dapl_evd_lock(queue->evd);
	while (dapl_wqe_is_unfinished(queue->oldest))
		dapl_wqe_failed_locked(queue->evd, queue->oldest, DAT_DTO_ERR_FLUSHED);
	dapl_evd_unlock(queue->evd);
}

void dapl_wqe_event(const struct dapl_wqe *wqe, DAT_EVENT *event)
{
	static const DAT_IB_EXT_TYPE types[] = {
		[DAT_IB_DTO_RDMA_WRITE_IMMED] = DAT_IB_RDMA_WRITE_IMMED,
		[DAT_IB_DTO_RECV_IMMED] = DAT_IB_RDMA_WRITE_IMMED_DATA,
		[DAT_IB_DTO_FETCH_ADD] = DAT_IB_FETCH_AND_ADD,
		[DAT_IB_DTO_CMP_SWAP] = DAT_IB_CMP_AND_SWAP,
		[DAT_IB_DTO_RECV_MSG_IMMED] = DAT_IB_RECV_IMMED_DATA,
		[DAT_IB_DTO_SEND_UD] = DAT_IB_UD_SEND,
		[DAT_IB_DTO_RECV_UD] = DAT_IB_UD_RECV,
		[DAT_IB_DTO_RECV_UD_IMMED] = DAT_IB_UD_RECV,
	};

	if (wqe->dto.operation == DAT_DTO_BIND_MW) {
		event->event_number = DAT_RMR_BIND_COMPLETION_EVENT;
		event->event_data.rmr_completion_event_data =
			(DAT_RMR_BIND_COMPLETION_EVENT_DATA){ wqe->bind.rmr, wqe->dto.user_cookie,
							      wqe->dto.status };
		return;
	}

	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->event_data.dto_completion_event_data = wqe->dto;
	if (wqe->dto.operation < DAT_DTO_EXTENSION_BASE)
		return;

	/* It is filled in place, since copying a structure just built stalls the processor. */
	DAT_IB_EXTENSION_EVENT_DATA *extension = (void *)event->event_extension_data;

	event->event_number = (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	memset(extension, 0, sizeof(*extension));
	extension->type = types[wqe->dto.operation];
	extension->status = (DAT_IB_STATUS)wqe->dto.status;
	extension->val.immed.data = wqe->immediate;
}
