/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From a connect or an accept until the connection is established, and the connection manager's
 * reports.
 */
#include "common/conn/conn.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* This is bounded because a server of another kind may hang up on every peer after a while. */
#define MAX_SLOW_TRIES 3

static void log_failure(struct dapl_conn *conn, DAT_EVENT_NUMBER number)
{
	char address[INET6_ADDRSTRLEN];

	dapl_warn(conn->ia, "%s %s on qualifier %" PRIu64 " failed with %s; likely cause: %s",
		  conn->active ? "connecting to" : "accepting",
		  dapl_address_text(&conn->remote, address), (uint64_t)conn->qualifier,
		  dapl_event_name(conn->active ? number
					       : DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR),
		  conn->cause);
	if (!conn->datagram)
		conn->ep->fault = DAPL_FAULT_LOGGED;
}

/* Ends a handshake of either kind. `number` is what an active reliable endpoint would be told. */
static void handshake_failed(struct dapl_conn *conn, DAT_EVENT_NUMBER number, const void *data,
			     size_t size)
{
	bool refused = number == DAT_CONNECTION_EVENT_PEER_REJECTED ||
		       number == DAT_CONNECTION_EVENT_NON_PEER_REJECTED;

	if (number == DAT_CONNECTION_EVENT_PEER_REJECTED)
		dapl_count(conn->ia, DCNT_IA_CM_USER_REJ_RX);
	else
		dapl_count(conn->ia, number == DAT_CONNECTION_EVENT_TIMED_OUT
					     ? DCNT_IA_CM_ERR_TIMEOUT
				     : refused ? DCNT_IA_CM_ERR_REFUSED
					       : DCNT_IA_CM_ERR);
	if (conn->cause && number != DAT_CONNECTION_EVENT_PEER_REJECTED)
		log_failure(conn, number);

	if (conn->datagram) {
		dapl_ah_report(conn,
			       refused && conn->active ? DAT_IB_UD_CONNECTION_REJECT_EVENT
						       : DAT_IB_UD_CONNECTION_ERROR_EVENT,
			       NULL, 0, data, size);
		dapl_conn_free(conn);
		return;
	}
	dapl_private_data_set(&conn->ep->private_data, data, size);
	dapl_ep_end(conn->ep, conn->active ? number : DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR,
		    false);
}

static void on_timeout(struct dapl_timer *timer)
{
	handshake_failed(container_of(timer, struct dapl_conn, timer),
			 DAT_CONNECTION_EVENT_TIMED_OUT, NULL, 0);
}

/* On success `conn` may be gone. */
static DAT_RETURN send_request(struct dapl_conn *conn)
{
	struct dapl_ia *ia = conn->ia;

	conn->live = true;
	conn->last_asked = dapl_now();
	dapl_timer_set(ia, &conn->timer, conn->deadline, on_timeout);

	DAT_RETURN ret = dapl_cm.connect(conn, conn->request.bytes, conn->request.size);

	if (ret == DAT_SUCCESS)
		dapl_count(ia, DCNT_IA_CM_REQ_TX);
	else
		conn->live = false;
	return ret;
}

static void on_retry(struct dapl_timer *timer)
{
	struct dapl_conn *conn = container_of(timer, struct dapl_conn, timer);

	if (send_request(conn) != DAT_SUCCESS)
		handshake_failed(conn, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, NULL, 0);
}

/*
 * Programs start their clients before they listen, so an early refusal is not yet an answer. Nor
 * is a very late one: a listener drops a peer that is slow to send its request, as happens on an
 * overloaded host.
 */
static bool retry_later(struct dapl_conn *conn)
{
	const struct dapl_settings *settings = &conn->ia->settings;
	int64_t now = dapl_now();
	int64_t elapsed = now - conn->started;
	int64_t next = now + DAPL_MS + elapsed / 2;

	if (now - conn->last_asked >= settings->hello_timeout_ms * DAPL_MS &&
	    conn->slow_tries++ < MAX_SLOW_TRIES)
		next = now;
	/* The margin lets a refusal, not the timeout, be what the caller hears. */
	else if (elapsed >= settings->connect_grace_ms * DAPL_MS ||
		 next + elapsed >= conn->deadline)
		return false;
	dapl_conn_release(conn);
	dapl_timer_set(conn->ia, &conn->timer, next, on_retry);
	return true;
}

/* For the lines that name it, which are written without the IA's lock. */
static void note_peer(struct dapl_ep *ep, const struct dapl_conn *conn)
{
	char address[INET6_ADDRSTRLEN];

	ep->remote_pid = conn->remote_pid;
	if (conn->remote_is_local)
		strcpy(ep->remote_host, "this host");
	else
		snprintf(ep->remote_host, sizeof(ep->remote_host), "%.31s (%s)", conn->remote_host,
			 dapl_address_text(&conn->remote, address));
}

static void established(struct dapl_conn *conn, const void *data, size_t size)
{
	struct dapl_ep *ep = conn->ep;

	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_conn_forget_cause(conn);
	dapl_count(conn->ia, conn->active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
	dapl_count(conn->ia, conn->active ? DCNT_IA_CM_REP_RX : DCNT_IA_CM_RTU_RX);
	dapl_private_data_set(&ep->private_data, data, conn->active ? size : 0);
	note_peer(ep, conn);
	dapl_ep_set_state(ep, DAPL_EP_CONNECTED);
	dapl_post_connection_event(ep, DAT_CONNECTION_EVENT_ESTABLISHED,
				   conn->active ? &ep->private_data : NULL);
	if (!conn->active)
		dapl_accept_finished(conn->ia);

	/* The endpoint may have been over its watermark from the start. */
	if (ep->hard_watermark != DAT_WATERMARK_INFINITE)
		dapl_ep_meter(ep, dapl_ep_held(ep));
	if (ep->drain_when_connected)
		dapl_ep_drain(ep);
}

void dapl_cm_event(struct dapl_conn *conn, enum dapl_cm_event event, const void *data, size_t size)
{
	static const struct {
		const char *name;
		DAT_EVENT_NUMBER in_handshake;
	} events[] = {
		[DAPL_CM_ESTABLISHED] = { "established", DAT_CONNECTION_EVENT_ESTABLISHED },
		[DAPL_CM_REJECTED] = { "rejected", DAT_CONNECTION_EVENT_PEER_REJECTED },
		[DAPL_CM_REFUSED] = { "refused", DAT_CONNECTION_EVENT_NON_PEER_REJECTED },
		[DAPL_CM_INCOMPATIBLE] = { "incompatible", DAT_CONNECTION_EVENT_NON_PEER_REJECTED },
		[DAPL_CM_UNREACHABLE] = { "unreachable", DAT_CONNECTION_EVENT_UNREACHABLE },
		[DAPL_CM_DISCONNECTED] = { "disconnected", DAT_CONNECTION_EVENT_NON_PEER_REJECTED },
		[DAPL_CM_BROKEN] = { "broken", DAT_CONNECTION_EVENT_BROKEN },
	};
	struct dapl_ep *ep = conn->ep;
	bool connected = ep && dapl_ep_is_connected(ep);
	char address[INET6_ADDRSTRLEN];

	dapl_ia_assert_locked(conn->ia);
	dapl_log(DAPL_LOG_CM, "%s: connection with %s on qualifier %" PRIu64 ": %s",
		 dapl_ia_name(conn->ia), dapl_address_text(&conn->remote, address),
		 (uint64_t)conn->qualifier, events[event].name);
	if (event == DAPL_CM_ESTABLISHED) {
		if (ep && !connected)
			established(conn, data, size);
	} else if (!ep) {
		dapl_conn_release(conn); /* an accept will find it dead */
	} else if (connected && event == DAPL_CM_DISCONNECTED) {
		dapl_count(conn->ia, DCNT_IA_CM_DREQ_RX);
		dapl_ep_end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, true);
	} else if (connected) {
		dapl_count(conn->ia, DCNT_IA_CM_ERR_RESET);
		dapl_ep_break(ep, conn->cause);
		dapl_ep_end(ep, DAT_CONNECTION_EVENT_BROKEN, true);
	} else if (event != DAPL_CM_REFUSED || !conn->active || !retry_later(conn)) {
		handshake_failed(conn, events[event].in_handshake, data,
				 event == DAPL_CM_REJECTED ? size : 0);
	}
}

void dapl_cm_resolved(struct dapl_conn *conn, void *ah, uint32_t qpn, const void *data, size_t size)
{
	dapl_count(conn->ia, DCNT_IA_CM_AH_RESOLVED);
	dapl_ah_report(conn, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, ah, qpn,
		       conn->active ? data : conn->request.bytes,
		       conn->active ? size : conn->request.size);
	dapl_conn_free(conn);
}

DAT_RETURN dapl_handshake_check(const struct dapl_ep *ep, DAT_COUNT size, const void *data,
				DAT_RETURN bad_size)
{
	if (!ep->pz)
		return DAPL_BAD_STATE(EP_NOTREADY);
	if (!ep->connect_evd)
		return DAPL_BAD_HANDLE(EVD_CONN);
	return dapl_check_private_data(ep->obj.ia, size, data, bad_size);
}

static uint64_t messages_received(struct dapl_ep *ep)
{
	if (!ep->rq.evd)
		return 0;
	dapl_evd_lock(ep->rq.evd);
	uint64_t count = ep->traffic[DAT_DTO_RECEIVE].count +
			 ep->traffic[DAT_DTO_RECEIVE_WITH_INVALIDATE].count;
	dapl_evd_unlock(ep->rq.evd);
	return count;
}

static bool is_in_handshake(const struct dapl_ep *ep)
{
	enum dapl_ep_state state = ep->state;

	return state == DAPL_EP_CONNECTING || state == DAPL_EP_ACCEPTING;
}

/*
 * Taking the IA's lock waits for a step of the handshake that has readied the QP and has yet to say
 * so. On iWARP it is the kernel that readies it, and there a message is proof enough.
 */
void dapl_handshake_admit_reply(struct dapl_ep *ep)
{
	if (!is_in_handshake(ep))
		return;
	dapl_ia_lock(ep->obj.ia);
	if (is_in_handshake(ep) && messages_received(ep) != ep->received_before)
		dapl_ep_allow_requests(ep);
	dapl_ia_unlock(ep->obj.ia);
}

/* Makes the connection the endpoint's. `state` is for a reliable endpoint. */
static void join(struct dapl_conn *conn, struct dapl_ep *ep, enum dapl_ep_state state)
{
	conn->ep = ep;
	ep->remote = conn->remote;
	ep->received_before = messages_received(ep);
	ep->drain_when_connected = false;
	note_peer(ep, conn);
	ep->local_port = conn->active ? 0 : conn->qualifier;
	ep->remote_port = conn->active ? conn->qualifier : conn->remote_port;
	dapl_ep_set_state(ep, ep->datagram ? DAPL_EP_UNCONNECTED : state);
	if (ep->datagram)
		dapl_list_append(&ep->handshakes, &conn->link);
	else
		ep->conn = conn;
}

static void undo_join(struct dapl_conn *conn, enum dapl_ep_state state)
{
	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_list_remove(&conn->link);
	conn->ep->conn = NULL;
	dapl_ep_set_state(conn->ep, state);
	conn->ep = NULL;
}

DAT_RETURN dapl_handshake_connect(struct dapl_conn *conn, struct dapl_ep *ep, const void *data,
				  size_t size)
{
	dapl_private_data_set(&conn->request, data, size);
	join(conn, ep, DAPL_EP_CONNECTING);

	DAT_RETURN ret = send_request(conn);

	if (ret == DAT_SUCCESS)
		ep->connects++;
	else
		undo_join(conn, DAPL_EP_UNCONNECTED);
	return ret;
}

DAT_RETURN dapl_handshake_accept(struct dapl_conn *conn, struct dapl_ep *ep, const void *data,
				 size_t size)
{
	struct dapl_ia *ia = conn->ia;
	enum dapl_ep_state before = ep->state;

	join(conn, ep, DAPL_EP_ACCEPTING);
	ia->accepting += !ep->datagram;
	if (!conn->live) {
		handshake_failed(conn, DAT_CONNECTION_EVENT_BROKEN, NULL, 0);
		return DAT_SUCCESS;
	}

	conn->deadline = dapl_now() + ia->settings.accept_timeout_ms * DAPL_MS;
	dapl_timer_set(ia, &conn->timer, conn->deadline, on_timeout);

	DAT_RETURN ret = dapl_cm.accept(conn, data, size);

	if (ret == DAT_SUCCESS) {
		dapl_count(ia, DCNT_IA_CM_REP_TX);
		return DAT_SUCCESS;
	}
	undo_join(conn, before);
	if (!ep->datagram)
		dapl_accept_finished(ia);
	return ret;
}
