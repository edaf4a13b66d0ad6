/* SPDX-License-Identifier: BSD-2-Clause */
/* How a reliable endpoint's connection ends: by either consumer, or by a fault. */
#include "common/conn/conn.h"

/* The longest that a disconnect event waits for other endpoints' established events. */
#define MAX_DELAY (200 * DAPL_MS)

static void post_end(struct dapl_ep *ep, DAT_EVENT_NUMBER number)
{
	dapl_post_connection_event(ep, number,
				   number == DAT_CONNECTION_EVENT_PEER_REJECTED ? &ep->private_data
										: NULL);
	/* This says that the endpoint will take no more buffers; dtestsrq waits for it. */
	if (ep->srq)
		dapl_ia_async_event(ep->obj.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

/*
 * A client that makes many connections and then ends them expects the server to see every
 * ESTABLISHED before any DISCONNECTED. Connections are not ordered among themselves, so a peer's
 * disconnect is delayed, briefly, while accepts are still finishing.
 */
void dapl_post_delayed_disconnect(struct dapl_ep *ep)
{
	if (!dapl_list_linked(&ep->delayed_link))
		return;
	dapl_list_remove(&ep->delayed_link);
	dapl_timer_cancel(ep->obj.ia, &ep->timer);
	post_end(ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void on_delay_over(struct dapl_timer *timer)
{
	dapl_post_delayed_disconnect(container_of(timer, struct dapl_ep, timer));
}

void dapl_accept_finished(struct dapl_ia *ia)
{
	if (--ia->accepting)
		return;
	dapl_list_for_each(link, &ia->delayed_disconnects)
		dapl_post_delayed_disconnect(container_of(link, struct dapl_ep, delayed_link));
}

/* Releases the endpoint's connections, takes it from the transport, and flushes its work. */
static void close_ep(struct dapl_ep *ep)
{
	struct dapl_conn *conn = ep->conn;

	dapl_ep_set_state(ep, DAPL_EP_CLOSING);
	dapl_timer_cancel(ep->obj.ia, &ep->timer);
	dapl_list_for_each(link, &ep->handshakes)
		dapl_conn_free(container_of(link, struct dapl_conn, link));
	if (conn)
		dapl_conn_free(conn);
	ep->conn = NULL;
	dapl_ep_flush(ep, conn != NULL);
}

/* The work is flushed first, so that the event overtakes no completion. */
void dapl_ep_end(struct dapl_ep *ep, DAT_EVENT_NUMBER number, bool by_peer)
{
	struct dapl_ia *ia = ep->obj.ia;
	bool was_accepting = ep->state == DAPL_EP_ACCEPTING;

	close_ep(ep);
	dapl_ep_set_state(ep, DAPL_EP_DISCONNECTED);

	if (number == DAT_CONNECTION_EVENT_DISCONNECTED && dapl_ep_is_broken(ep))
		number = DAT_CONNECTION_EVENT_BROKEN;
	if (number == DAT_CONNECTION_EVENT_BROKEN && ep->fault != DAPL_FAULT_LOGGED)
		dapl_report_break(ep, NULL);

	if (number == DAT_CONNECTION_EVENT_DISCONNECTED && by_peer && ia->accepting) {
		dapl_list_append(&ia->delayed_disconnects, &ep->delayed_link);
		dapl_timer_set(ia, &ep->timer, dapl_now() + MAX_DELAY, on_delay_over);
	} else {
		post_end(ep, number);
	}
	if (was_accepting)
		dapl_accept_finished(ia);
}

void dapl_ep_abandon(struct dapl_ep *ep)
{
	bool was_accepting = ep->state == DAPL_EP_ACCEPTING;

	dapl_list_remove(&ep->delayed_link);
	close_ep(ep);
	if (was_accepting)
		dapl_accept_finished(ep->obj.ia);
}

void dapl_ep_on_fault(struct dapl_task *task)
{
	struct dapl_ep *ep = container_of(task, struct dapl_ep, fault_task);

	if (ep->conn)
		dapl_ep_end(ep, DAT_CONNECTION_EVENT_BROKEN, false);
	else
		ep->fault = DAPL_FAULT_NONE;
}

void dapl_datagram_ep_fail(struct dapl_ep *ep)
{
	enum dapl_ep_state state = ep->state;

	dapl_ep_set_state(ep, DAPL_EP_CLOSING);
	dapl_ep_flush(ep, true);
	dapl_ep_set_state(ep, state);
}

void dapl_ia_fail(struct dapl_ia *ia)
{
	dapl_warn(ia, "the device has failed or was removed, so every connection breaks");
	dapl_count(ia, DCNT_IA_ASYNC_ERROR);
	dapl_ia_async_event(ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia, DAT_IA_CATASTROPHIC_ERROR);
	for (struct dapl_ep *ep = NULL; (ep = dapl_ia_next_ep(ia, ep));) {
		if (ep->datagram)
			dapl_datagram_ep_fail(ep);
		else if (ep->conn)
			dapl_ep_set_fault(ep, DAPL_FAULT_LOGGED);
	}
}

/* Whether any request has moved since the last call. */
static bool has_moved(struct dapl_ep *ep)
{
	uint64_t before = ep->drain_progress;

	dapl_lock(&ep->sq.evd->lock);
	ep->drain_progress = (uintptr_t)ep->sq.oldest;
	dapl_unlock(&ep->sq.evd->lock);
	if (dapl_transport.ep_progress)
		ep->drain_progress += dapl_transport.ep_progress(ep);
	return ep->drain_progress != before;
}

/* Draining is polled, at lengthening intervals, so that completions need not look out for it. */
static void check_drained(struct dapl_timer *timer)
{
	struct dapl_ep *ep = container_of(timer, struct dapl_ep, timer);
	struct dapl_ia *ia = ep->obj.ia;
	int64_t now = dapl_now();
	int64_t elapsed = now - ep->state_since;
	char peer[DAPL_PEER_NAME_SIZE];

	dapl_catch_up(ia, ep);
	if (ep->sq.evd && !dapl_transport.catch_up)
		xport_poll(ep->sq.evd);
	if (ep->sq.evd && !dapl_wq_idle(&ep->sq)) {
		if (has_moved(ep))
			ep->drain_moved = now;
		if (now - DAPL_MAX(ep->drain_moved, ep->state_since) <
		    ia->settings.drain_timeout_ms * DAPL_MS) {
			dapl_timer_set(ia, timer,
				       now + DAPL_MIN(50 * DAPL_US + elapsed / 4, 50 * DAPL_MS),
				       check_drained);
			return;
		}
		dapl_warn(
			ia,
			"a graceful disconnect from %s gave up on its requests, which stood still for DAPL_DRAIN_TIMEOUT_MS; likely cause: the peer is stopped, or posts no receive",
			dapl_peer_name(ep, peer));
	}
	dapl_ep_end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, false);
}

void dapl_ep_drain(struct dapl_ep *ep)
{
	dapl_ep_set_state(ep, DAPL_EP_DRAINING);
	if (dapl_transport.ep_drain && !dapl_wq_idle(&ep->sq))
		dapl_transport.ep_drain(ep);
	dapl_timer_set(ep->obj.ia, &ep->timer, dapl_now(), check_drained);
}

static DAT_RETURN disconnect(struct dapl_ep *ep, const void *argument)
{
	DAT_CLOSE_FLAGS flags = *(const DAT_CLOSE_FLAGS *)argument;

	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return DAPL_BAD_ARG(2);
	if (ep->datagram || ep->state == DAPL_EP_DISCONNECTED)
		return DAT_SUCCESS;
	if (!ep->conn)
		return dapl_ep_bad_state(ep);
	if (ep->state != DAPL_EP_DRAINING) {
		ep->disconnects++;
		dapl_count(ep->obj.ia, DCNT_IA_CM_DREQ_TX);
	}

	if (flags == DAT_CLOSE_ABRUPT_FLAG || dapl_wq_idle(&ep->sq)) {
		dapl_ep_end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, false);
	} else if (ep->state == DAPL_EP_CONNECTED) {
		dapl_ep_drain(ep);
		check_drained(&ep->timer);
	} else {
		ep->drain_when_connected = true;
	}
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	return dapl_ep_control(handle, disconnect, &flags);
}
