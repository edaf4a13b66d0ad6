/* SPDX-License-Identifier: BSD-2-Clause */
/* The endpoint state machine from connect or accept to disconnect, and its timers. */
#include "common/conn/conn.h"

#include "base/log.h"
#include "common/object/calls.h"
#include "common/ia.h"
#include "common/peer.h"
#include "common/provider.h"

#include <stdlib.h>
#include <string.h>

/* Longest that a disconnect event waits for other endpoints' established events. */
#define HOLD_TIME (200 * DAPL_MS)

/* Bounded, since a server of another kind may also hang up on every caller after a while. */
#define MAX_SLOW_TRIES 3

void dapl_private_data_set(struct dapl_private_data *to, const void *data, size_t size)
{
	/* The zeros are for programs that read as much as they expect, not as much as came. */
	*to = (struct dapl_private_data){ .size = DAPL_MIN(size, sizeof(to->bytes)) };
	if (size)
		memcpy(to->bytes, data, to->size);
}

DAT_EVENT dapl_connection_event(struct dapl_ep *ep, DAT_EVENT_NUMBER number,
				struct dapl_private_data *data)
{
	return (DAT_EVENT){
		.event_number = number,
		.event_data.connect_event_data = { ep, data ? (DAT_COUNT)data->size : 0,
						   data ? data->bytes : NULL },
	};
}

static void post(struct dapl_ep *ep, DAT_EVENT_NUMBER number, struct dapl_private_data *data)
{
	DAT_EVENT event = dapl_connection_event(ep, number, data);

	dapl_log(DAPL_LOG_EP, "EP %p: state %d, event %#x", (void *)ep, ep->state, number);
	dapl_evd_post(ep->obj.ia, ep->connect_evd, &event);
}

static void post_end(struct dapl_ep *ep, DAT_EVENT_NUMBER number)
{
	post(ep, number, number == DAT_CONNECTION_EVENT_PEER_REJECTED ? &ep->private_data : NULL);
	/* It says that the endpoint will take no more buffers; dtestsrq waits for it. */
	if (ep->srq)
		dapl_ia_async_event(ep->obj.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

/*
 * A client that makes many connections and then ends them expects the server to see every
 * ESTABLISHED before any DISCONNECTED. Connections are not ordered among themselves, so a peer's
 * disconnect is held back, briefly, while accepts are still finishing.
 */
void dapl_conn_post_held(struct dapl_ep *ep)
{
	if (!dapl_list_linked(&ep->held_link))
		return;
	dapl_list_remove(&ep->held_link);
	dapl_timer_cancel(ep->obj.ia, &ep->timer);
	post_end(ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

static void on_hold_expired(struct dapl_timer *timer)
{
	dapl_conn_post_held(container_of(timer, struct dapl_ep, timer));
}

static void accept_finished(struct dapl_ia *ia)
{
	if (--ia->accepting)
		return;
	dapl_list_for_each(link, &ia->held_disconnects)
		dapl_conn_post_held(container_of(link, struct dapl_ep, held_link));
}

struct dapl_conn *dapl_conn_new(struct dapl_ia *ia)
{
	struct dapl_conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->ia = ia;
		conn->deadline = DAPL_NEVER;
	}
	return conn;
}

static void release(struct dapl_conn *conn)
{
	if (!conn->live)
		return;
	conn->live = false;
	dapl_cm.release(conn);
	conn->cm = NULL;
}

void dapl_conn_free(struct dapl_conn *conn)
{
	release(conn);
	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_list_remove(&conn->link);
	free(conn);
}

/* The one way into DISCONNECTED. Work finishes first, so the event overtakes no completion. */
static void end(struct dapl_ep *ep, DAT_EVENT_NUMBER number, bool by_peer)
{
	struct dapl_ia *ia = ep->obj.ia;
	DAT_EP_STATE before = ep->state;

	ep->stopping = true;
	dapl_timer_cancel(ia, &ep->timer);
	dapl_conn_free(ep->conn);
	ep->conn = NULL;
	dapl_ep_stop(ep);
	ep->state = DAT_EP_STATE_DISCONNECTED;

	if (number == DAT_CONNECTION_EVENT_DISCONNECTED && ep->failed)
		number = DAT_CONNECTION_EVENT_BROKEN;
	if (number == DAT_CONNECTION_EVENT_DISCONNECTED && by_peer && ia->accepting) {
		dapl_list_append(&ia->held_disconnects, &ep->held_link);
		dapl_timer_set(ia, &ep->timer, dapl_now() + HOLD_TIME, on_hold_expired);
	} else {
		post_end(ep, number);
	}
	if (before == DAT_EP_STATE_COMPLETION_PENDING)
		accept_finished(ia);
}

void dapl_conn_forget_all(struct dapl_ep *ep)
{
	ep->stopping = true;
	dapl_timer_cancel(ep->obj.ia, &ep->timer);
	dapl_list_remove(&ep->held_link);
	dapl_list_for_each(link, &ep->handshakes)
		dapl_conn_free(container_of(link, struct dapl_conn, link));
	if (ep->conn)
		dapl_conn_free(ep->conn);
	ep->conn = NULL;
	if (ep->state == DAT_EP_STATE_COMPLETION_PENDING)
		accept_finished(ep->obj.ia);
}

static void on_failure(struct dapl_task *task)
{
	struct dapl_ep *ep = container_of(task, struct dapl_ep, fail_task);

	if (ep->conn)
		end(ep, DAT_CONNECTION_EVENT_BROKEN, false);
	else
		ep->failed = false;
}

void dapl_ep_fail(struct dapl_ep *ep)
{
	if (!ep->datagram && !atomic_exchange(&ep->failed, true))
		dapl_defer(ep->obj.ia, &ep->fail_task, on_failure);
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

	if (conn->datagram) {
		dapl_peer_report(conn,
				 refused && conn->active ? DAT_IB_UD_CONNECTION_REJECT_EVENT
							 : DAT_IB_UD_CONNECTION_ERROR_EVENT,
				 NULL, 0, data, size);
		dapl_conn_free(conn);
		return;
	}
	dapl_private_data_set(&conn->ep->private_data, data, size);
	end(conn->ep, conn->active ? number : DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, false);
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
 * Programs release their client before they listen, so an early refusal is not yet an answer. Nor
 * is a very late one: a listener drops a caller that is slow to ask, as on a swamped host.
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
	release(conn);
	dapl_timer_set(conn->ia, &conn->timer, next, on_retry);
	return true;
}

static void established(struct dapl_conn *conn, const void *data, size_t size)
{
	struct dapl_ep *ep = conn->ep;

	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_count(conn->ia, conn->active ? DCNT_IA_CM_ACTIVE_EST : DCNT_IA_CM_PASSIVE_EST);
	dapl_count(conn->ia, conn->active ? DCNT_IA_CM_REP_RX : DCNT_IA_CM_RTU_RX);
	dapl_private_data_set(&ep->private_data, data, conn->active ? size : 0);
	dapl_ep_set_request_mode(ep, ep->failed ? DAPL_QUEUE_HOLD : DAPL_QUEUE_LIVE);
	ep->state = DAT_EP_STATE_CONNECTED;
	post(ep, DAT_CONNECTION_EVENT_ESTABLISHED, conn->active ? &ep->private_data : NULL);
	if (!conn->active)
		accept_finished(conn->ia);

	/* The endpoint may have been spoilt, or over its watermark, from the start. */
	if (ep->failed)
		dapl_defer(conn->ia, &ep->fail_task, on_failure);
	if (ep->hard_watermark != DAT_WATERMARK_INFINITE)
		dapl_ep_meter(ep, dapl_ep_held(ep));
}

void dapl_cm_event(struct dapl_conn *conn, enum dapl_cm_event event, const void *data, size_t size)
{
	static const DAT_EVENT_NUMBER handshake_events[] = {
		[DAPL_CM_REJECTED] = DAT_CONNECTION_EVENT_PEER_REJECTED,
		[DAPL_CM_REFUSED] = DAT_CONNECTION_EVENT_NON_PEER_REJECTED,
		[DAPL_CM_UNREACHABLE] = DAT_CONNECTION_EVENT_UNREACHABLE,
		[DAPL_CM_DISCONNECTED] = DAT_CONNECTION_EVENT_NON_PEER_REJECTED,
		[DAPL_CM_BROKEN] = DAT_CONNECTION_EVENT_BROKEN,
	};
	struct dapl_ep *ep = conn->ep;
	bool connected = ep && (ep->state == DAT_EP_STATE_CONNECTED ||
				ep->state == DAT_EP_STATE_DISCONNECT_PENDING);

	dapl_log(DAPL_LOG_CM, "connection %p: event %d", (void *)conn, event);
	if (event == DAPL_CM_ESTABLISHED) {
		if (ep && !connected)
			established(conn, data, size);
	} else if (!ep) {
		release(conn); /* an accept will find it dead */
	} else if (connected && event == DAPL_CM_DISCONNECTED) {
		dapl_count(conn->ia, DCNT_IA_CM_DREQ_RX);
		end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, true);
	} else if (connected) {
		dapl_count(conn->ia, DCNT_IA_CM_ERR_RESET);
		end(ep, DAT_CONNECTION_EVENT_BROKEN, true);
	} else if (event != DAPL_CM_REFUSED || !conn->active || !retry_later(conn)) {
		handshake_failed(conn, handshake_events[event], data,
				 event == DAPL_CM_REJECTED ? size : 0);
	}
}

void dapl_cm_resolved(struct dapl_conn *conn, void *ah, uint32_t qpn, const void *data, size_t size)
{
	dapl_count(conn->ia, DCNT_IA_CM_AH_RESOLVED);
	dapl_peer_report(conn, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, ah, qpn,
			 conn->active ? data : conn->request.bytes,
			 conn->active ? size : conn->request.size);
	dapl_conn_free(conn);
}

/* Makes the connection the endpoint's. A datagram endpoint's state never changes. */
static void join(struct dapl_conn *conn, struct dapl_ep *ep, DAT_EP_STATE state)
{
	conn->ep = ep;
	ep->remote = conn->remote;
	ep->local_port = conn->active ? 0 : conn->qualifier;
	ep->remote_port = conn->active ? conn->qualifier : conn->remote_port;
	ep->state = ep->datagram ? DAT_EP_STATE_UNCONNECTED : state;
	if (ep->datagram)
		dapl_list_append(&ep->handshakes, &conn->link);
	else
		ep->conn = conn;
}

static void part(struct dapl_conn *conn, DAT_EP_STATE state)
{
	dapl_timer_cancel(conn->ia, &conn->timer);
	dapl_list_remove(&conn->link);
	conn->ep->conn = NULL;
	conn->ep->state = state;
	conn->ep = NULL;
}

DAT_RETURN dapl_conn_check_data(const struct dapl_ia *ia, DAT_COUNT size, const void *data,
				DAT_RETURN bad_size)
{
	if (size < 0 || size > ia->port.max_private_data)
		return bad_size;
	return size && !data ? bad_size + 1 : DAT_SUCCESS;
}

DAT_RETURN dapl_conn_check(const struct dapl_ep *ep, DAT_COUNT size, const void *data,
			   DAT_RETURN bad_size)
{
	if (!ep->pz)
		return DAPL_BAD_STATE(EP_NOTREADY);
	if (!ep->connect_evd)
		return DAPL_BAD_HANDLE(EVD_CONN);
	return dapl_conn_check_data(ep->obj.ia, size, data, bad_size);
}

DAT_RETURN dapl_conn_accept(struct dapl_conn *conn, struct dapl_ep *ep, const void *data,
			    size_t size)
{
	struct dapl_ia *ia = conn->ia;
	DAT_EP_STATE before = ep->state;
	DAT_RETURN ret = dapl_ep_start(ep);

	if (ret != DAT_SUCCESS)
		return ret;
	join(conn, ep, DAT_EP_STATE_COMPLETION_PENDING);
	ia->accepting += !ep->datagram;
	if (!conn->live) {
		handshake_failed(conn, DAT_CONNECTION_EVENT_BROKEN, NULL, 0);
		return DAT_SUCCESS;
	}

	conn->deadline = dapl_now() + ia->settings.accept_timeout_ms * DAPL_MS;
	dapl_timer_set(ia, &conn->timer, conn->deadline, on_timeout);
	ret = dapl_cm.accept(conn, data, size);
	if (ret == DAT_SUCCESS) {
		dapl_count(ia, DCNT_IA_CM_REP_TX);
		return DAT_SUCCESS;
	}
	part(conn, before);
	if (!ep->datagram)
		accept_finished(ia);
	return ret;
}

struct connect {
	const struct sockaddr *address;
	DAT_CONN_QUAL qualifier;
	DAT_EP_HANDLE like; /* gives the two above, for dat_ep_dup_connect() */
	DAT_TIMEOUT timeout;
	DAT_COUNT size;
	const void *data;
	bool unsupported;
	DAT_RETURN bad_timeout; /* the size and the data are the next two arguments */
};

static DAT_RETURN find_target(struct dapl_conn *conn, const struct connect *args)
{
	conn->qualifier = args->qualifier;
	if (args->address)
		return dapl_address_copy(&conn->remote, args->address)
			       ? DAT_SUCCESS
			       : DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	if (!args->like)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED);

	const struct dapl_ep *like = dapl_object_of(conn->ia, args->like, DAT_HANDLE_TYPE_EP);

	if (!like)
		return DAPL_BAD_HANDLE(EP);
	if (like->state != DAT_EP_STATE_CONNECTED)
		return dapl_ep_bad_state(like);
	conn->remote = like->remote;
	conn->qualifier = like->remote_port;
	return DAT_SUCCESS;
}

static DAT_RETURN connect_ep(struct dapl_ep *ep, const void *argument)
{
	const struct connect *args = argument;

	if (ep->state != DAT_EP_STATE_UNCONNECTED)
		return dapl_ep_bad_state(ep);
	if (!args->timeout && !ep->datagram)
		return args->bad_timeout;
	if (args->unsupported)
		return DAPL_UNSUPPORTED;

	DAT_RETURN ret = dapl_conn_check(ep, args->size, args->data, args->bad_timeout + 1);

	if (ret != DAT_SUCCESS)
		return ret;

	struct dapl_conn *conn = dapl_conn_new(ep->obj.ia);

	if (!conn)
		return DAPL_NO_MEMORY;
	conn->active = true;
	conn->datagram = ep->datagram;
	conn->started = dapl_now();
	conn->deadline = args->timeout ? dapl_deadline(args->timeout) : DAPL_NEVER;
	dapl_private_data_set(&conn->request, args->data, args->size);

	ret = find_target(conn, args);
	if (ret == DAT_SUCCESS)
		ret = dapl_ep_start(ep);
	if (ret == DAT_SUCCESS) {
		join(conn, ep, DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);
		ret = send_request(conn);
		if (ret == DAT_SUCCESS) {
			ep->connects++;
			return DAT_SUCCESS;
		}
		part(conn, DAT_EP_STATE_UNCONNECTED);
	}
	dapl_conn_free(conn);
	return ret;
}

#define CONNECT(timeout_arg, ...)                                                                  \
	(&(struct connect){ .timeout = timeout,                                                    \
			    .size = size,                                                          \
			    .data = data,                                                          \
			    .bad_timeout = DAPL_BAD_ARG(timeout_arg),                              \
			    __VA_ARGS__ })

DAT_RETURN dapl_ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
			   DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout, DAT_COUNT size, void *data,
			   DAT_QOS qos, DAT_CONNECT_FLAGS flags)
{
	return dapl_ep_control(handle, connect_ep,
			       CONNECT(4, .address = address, .qualifier = qualifier,
				       .unsupported = qos || flags));
}

DAT_RETURN dapl_ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE like, DAT_TIMEOUT timeout,
			       DAT_COUNT size, void *data, DAT_QOS qos)
{
	if (!like)
		return DAPL_BAD_HANDLE(EP);
	return dapl_ep_control(handle, connect_ep, CONNECT(3, .like = like, .unsupported = qos));
}

DAT_RETURN dapl_ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address,
				  DAT_TIMEOUT timeout, DAT_COUNT size, void *data)
{
	union dapl_address copy;
	uint16_t port = address && dapl_address_copy(&copy, address) ? dapl_address_port(&copy) : 0;

	return dapl_ep_control(handle, connect_ep,
			       CONNECT(3, .address = address, .qualifier = port));
}

/* Draining is polled, at lengthening intervals, so that completions need not look out for it. */
static void check_drained(struct dapl_timer *timer)
{
	struct dapl_ep *ep = container_of(timer, struct dapl_ep, timer);
	struct dapl_ia *ia = ep->obj.ia;
	int64_t now = dapl_now();
	int64_t elapsed = now - ep->drain_started;

	if (ep->requests.evd)
		xport_poll(ep->requests.evd);
	if (dapl_queue_idle(&ep->requests) || elapsed >= ia->settings.drain_timeout_ms * DAPL_MS)
		end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, false);
	else
		dapl_timer_set(ia, timer, now + DAPL_MIN(50 * DAPL_US + elapsed / 4, 50 * DAPL_MS),
			       check_drained);
}

static DAT_RETURN disconnect(struct dapl_ep *ep, const void *argument)
{
	DAT_CLOSE_FLAGS flags = *(const DAT_CLOSE_FLAGS *)argument;

	if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG)
		return DAPL_BAD_ARG(2);
	if (ep->datagram || ep->state == DAT_EP_STATE_DISCONNECTED)
		return DAT_SUCCESS;
	if (!ep->conn)
		return dapl_ep_bad_state(ep);
	if (ep->state != DAT_EP_STATE_DISCONNECT_PENDING) {
		ep->disconnects++;
		dapl_count(ep->obj.ia, DCNT_IA_CM_DREQ_TX);
	} else if (flags == DAT_CLOSE_GRACEFUL_FLAG) {
		return DAT_SUCCESS;
	}

	if (flags == DAT_CLOSE_ABRUPT_FLAG || ep->state != DAT_EP_STATE_CONNECTED) {
		end(ep, DAT_CONNECTION_EVENT_DISCONNECTED, false);
		return DAT_SUCCESS;
	}
	ep->state = DAT_EP_STATE_DISCONNECT_PENDING;
	dapl_ep_set_request_mode(ep, DAPL_QUEUE_REFUSE);
	if (dapl_transport.ep_drain && !dapl_queue_idle(&ep->requests))
		dapl_transport.ep_drain(ep);
	ep->drain_started = dapl_now();
	check_drained(&ep->timer);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags)
{
	return dapl_ep_control(handle, disconnect, &flags);
}
