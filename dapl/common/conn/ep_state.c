/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's lifecycle.
 *
 * A transport is attached to an endpoint for one connection. Until the handshake starts, the core
 * holds the receives itself, so that the endpoint can be modified by detaching it and attaching it
 * again. A datagram endpoint has no connection: it is never CONNECTING, ACCEPTING, CONNECTED or
 * DISCONNECTED, and it can send for as long as it is attached.
 */
#include "common/conn/conn.h"

#include <string.h>

#define TO(state) (1U << DAPL_EP_##state)
#define TO_IDLE (TO(UNCONNECTED) | TO(RESERVED) | TO(REQUESTED) | TO(TENTATIVE))
#define STATE(state, dat_state, subtype, sq_mode, next)                                            \
	[DAPL_EP_##state] = { #state, DAT_EP_STATE_##dat_state, DAT_INVALID_STATE_EP_##subtype,    \
			      DAPL_WQ_##sq_mode, (next) | TO(CLOSING) }

/* Every state can lead to CLOSING, since an endpoint can always be destroyed. */
static const struct {
	const char *name;
	DAT_EP_STATE dat_state;
	DAT_RETURN_SUBTYPE subtype;
	enum dapl_wq_mode sq_mode;
	unsigned next;
} states[] = {
	/* clang-format off */
	STATE(UNCONNECTED, UNCONNECTED, UNCONNECTED, REFUSE,
	      TO_IDLE | TO(CONNECTING) | TO(ACCEPTING) | TO(RESETTING)),
	STATE(RESERVED, RESERVED, RESERVED, REFUSE,
	      TO(UNCONNECTED) | TO(REQUESTED) | TO(RESETTING)),
	STATE(REQUESTED, PASSIVE_CONNECTION_PENDING, PASSCONNPENDING, REFUSE,
	      TO(UNCONNECTED) | TO(ACCEPTING) | TO(RESETTING)),
	STATE(TENTATIVE, TENTATIVE_CONNECTION_PENDING, TENTCONNPENDING, REFUSE,
	      TO(UNCONNECTED) | TO(ACCEPTING) | TO(RESETTING)),
	STATE(CONNECTING, ACTIVE_CONNECTION_PENDING, ACTCONNPENDING, REFUSE,
	      TO(CONNECTED) | TO(UNCONNECTED)),
	STATE(ACCEPTING, COMPLETION_PENDING, COMPLPENDING, REFUSE,
	      TO(CONNECTED) | TO(UNCONNECTED) | TO(REQUESTED) | TO(TENTATIVE)),
	STATE(CONNECTED, CONNECTED, CONNECTED, LIVE,
	      TO(DRAINING)),
	STATE(DRAINING, DISCONNECT_PENDING, DISCPENDING, REFUSE,
	      0),
	STATE(RESETTING, UNCONNECTED, UNCONNECTED, REFUSE,
	      TO_IDLE),
	/* A datagram endpoint whose device has failed is flushed, and then goes back as it was. */
	STATE(CLOSING, DISCONNECT_PENDING, DISCPENDING, HOLD,
	      TO(DISCONNECTED) | TO_IDLE),
	STATE(DISCONNECTED, DISCONNECTED, DISCONNECTED, FLUSH,
	      TO(UNCONNECTED)),
	/* clang-format on */
};

DAT_EP_STATE dapl_ep_dat_state(const struct dapl_ep *ep)
{
	return states[ep->state].dat_state;
}

DAT_RETURN dapl_ep_bad_state(const struct dapl_ep *ep)
{
	return DAT_ERROR(DAT_INVALID_STATE, states[ep->state].subtype);
}

const char *dapl_ep_state_name(const struct dapl_ep *ep)
{
	return states[ep->state].name;
}

static void set_mode(struct dapl_wq *queue, enum dapl_wq_mode mode)
{
	dapl_lock(&queue->lock);
	queue->mode = mode;
	if (mode == DAPL_WQ_FLUSH)
		dapl_wq_flush(queue);
	dapl_unlock(&queue->lock);
}

static void set_sq_mode(struct dapl_ep *ep, enum dapl_wq_mode mode)
{
	set_mode(&ep->sq, ep->sq.evd ? mode : DAPL_WQ_REFUSE);
}

void dapl_ep_set_state(struct dapl_ep *ep, enum dapl_ep_state state)
{
	enum dapl_ep_state before = ep->state;

	dapl_ia_assert_locked(ep->obj.ia);
	dapl_assert(states[before].next & 1U << state);
	dapl_log(DAPL_LOG_EP, "%s: endpoint %u: %s -> %s", dapl_ia_name(ep->obj.ia), ep->obj.id,
		 states[before].name, states[state].name);

	/* The modes come first, so that a thread that sees the state can post as it allows. */
	if (!ep->datagram)
		set_sq_mode(ep, states[state].sq_mode);
	ep->state_since = dapl_now();
	ep->state = state;
}

void dapl_ep_allow_requests(struct dapl_ep *ep)
{
	dapl_ia_assert_locked(ep->obj.ia);
	dapl_assert(ep->state == DAPL_EP_CONNECTING || ep->state == DAPL_EP_ACCEPTING);
	set_sq_mode(ep, DAPL_WQ_LIVE);
}

DAT_RETURN dapl_ep_attach(struct dapl_ep *ep)
{
	dapl_ia_assert_locked(ep->obj.ia);
	if (ep->attached || !ep->pz)
		return DAT_SUCCESS;

	/* A transport notes where the receive queue stands, so flushing must stop first. */
	enum dapl_wq_mode before = ep->rq.mode;

	set_mode(&ep->rq, DAPL_WQ_HOLD);
	memset(ep->xport, 0, dapl_transport.ep_size);
	ep->fault = DAPL_FAULT_NONE;

	DAT_RETURN ret = dapl_transport.ep_attach(ep);

	ep->attached = ret == DAT_SUCCESS;
	if (!ep->attached)
		set_mode(&ep->rq, before);
	else if (ep->datagram)
		set_sq_mode(ep, DAPL_WQ_DATAGRAM);
	return ret;
}

static void detach(struct dapl_ep *ep, bool used)
{
	dapl_assert(dapl_ep_is_closing(ep));
	if (ep->attached) {
		set_mode(&ep->rq, DAPL_WQ_HOLD);
		if (ep->datagram)
			set_sq_mode(ep, DAPL_WQ_REFUSE);
		dapl_windows_unbind(ep);
		dapl_transport.ep_detach(ep, used || ep->datagram);
		ep->attached = false;
	}
	dapl_task_cancel(ep->obj.ia, &ep->fault_task);
}

void dapl_ep_flush(struct dapl_ep *ep, bool used)
{
	detach(ep, used);
	set_sq_mode(ep, DAPL_WQ_FLUSH);
	set_mode(&ep->rq, DAPL_WQ_FLUSH);
}

/* Detaches, and holds again the receives that the transport had. Their segments are saved. */
static void recall(struct dapl_ep *ep, bool used)
{
	enum dapl_ep_state state = ep->state;

	dapl_ep_set_state(ep, DAPL_EP_RESETTING);
	detach(ep, used);

	dapl_lock(&ep->rq.lock);
	for (struct dapl_wqe *wqe = ep->rq.oldest;
	     ep->rq.depth && dapl_wqe_state(wqe) == DAPL_WQE_POSTED; wqe = wqe->next)
		dapl_wqe_set_state(wqe, DAPL_WQE_HELD);
	dapl_unlock(&ep->rq.lock);
	dapl_ep_set_state(ep, state);
}

void dapl_ep_detach(struct dapl_ep *ep)
{
	dapl_assert(!dapl_ep_is_receiving(ep));
	recall(ep, false);
}

/* Passes on the held receives, which follow any that are posted already. */
static DAT_RETURN pass_receives(struct dapl_ep *ep)
{
	struct dapl_wq *rq = &ep->rq;
	DAT_RETURN ret = DAT_SUCCESS;

	dapl_assert_locked(&rq->lock);
	if (!rq->depth)
		return ret;

	dapl_lock(&rq->evd->lock);
	struct dapl_wqe *wqe = rq->oldest;
	bool any = dapl_wqe_is_unfinished(wqe);
	dapl_unlock(&rq->evd->lock);

	while (any && ret == DAT_SUCCESS) {
		if (dapl_wqe_state(wqe) == DAPL_WQE_HELD) {
			dapl_wqe_set_state(wqe, DAPL_WQE_POSTED);
			ret = xport_post_recv(ep, wqe, wqe->iov);
		}
		wqe = dapl_wq_after(rq, wqe);
		any = wqe != rq->head;
	}
	return ret;
}

void dapl_ep_start_receiving(struct dapl_ep *ep)
{
	dapl_lock(&ep->rq.lock);
	bool passed = dapl_ep_is_receiving(ep) || pass_receives(ep) == DAT_SUCCESS;
	if (passed)
		ep->rq.mode = dapl_ep_has_watermarks(ep) ? DAPL_WQ_METERED : DAPL_WQ_LIVE;
	dapl_unlock(&ep->rq.lock);

	if (!passed)
		dapl_ep_break(ep, "the device refused a receive");
}

DAT_RETURN dapl_ep_start(struct dapl_ep *ep, dapl_handshake_fn *begin, struct dapl_conn *conn,
			 const void *data, size_t size)
{
	DAT_RETURN ret = dapl_ep_attach(ep);

	if (ret != DAT_SUCCESS)
		return ret;
	if (dapl_ep_is_receiving(ep))
		return begin(conn, ep, data, size);

	/*
	 * The transport must have the receives before the peer can send. But the queue goes on
	 * holding new ones until the handshake has begun, so that all can still be taken back.
	 */
	dapl_lock(&ep->rq.lock);
	ret = pass_receives(ep);
	dapl_unlock(&ep->rq.lock);

	if (ret == DAT_SUCCESS)
		ret = begin(conn, ep, data, size);
	if (ret != DAT_SUCCESS && !ep->traffic[DAT_IB_DTO_SEND_UD].count) {
		/* Should the attach fail, the next handshake will try again. */
		recall(ep, true);
		dapl_ep_attach(ep);
	} else if (ep->attached) {
		dapl_ep_start_receiving(ep);
	}
	return ret;
}
