/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One TCP connection and the handshake on it: REQ, then REP or a REJ, then RTU. After that, any
 * byte or the end of the stream is a disconnect.
 */
#include "openib_scm/scm.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_ready(struct dapl_watch *watch, uint32_t events);

/*
 * With SO_REUSEADDR on both sockets, a listener can take the source port of an outgoing connection.
 * TCP_NODELAY is not needed: each write answers one from the peer, except the last, which is
 * followed by a close.
 */
int scm_socket(void)
{
	const int on = 1;
	int fd = dapl_descriptor(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0) {
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	}
	return fd;
}

static struct scm_id *id_new(struct dapl_ia *ia)
{
	dapl_ia_assert_locked(ia);

	struct scm_id *id = calloc(1, sizeof(*id));

	if (id) {
		id->scm = ia->cm;
		id->fd = -1;
		id->first_gid = *route_scm_gid(&id->scm->route.port);
	}
	return id;
}

static void close_socket(struct scm_id *id)
{
	dapl_watch_cancel(id->scm->ia, &id->watch);
	if (id->fd >= 0)
		close(id->fd);
	id->fd = -1;
}

static void id_free(struct scm_id *id)
{
	dapl_ia_assert_locked(id->scm->ia);
	close_socket(id);
	dapl_pending_remove(&id->pending);
	route_remote_fini(id->scm->ia, &id->remote);
	free(id);
}

/* Counts and frees a request that has not been given to the core. */
static void drop_request(struct scm_id *id, DAT_IA_COUNTERS counter)
{
	dapl_count(id->scm->ia, counter);
	id_free(id);
}

/* Reports the end to the core, which then releases and frees the id. */
static void finish(struct scm_id *id, enum dapl_cm_event event)
{
	id->state = SCM_CLOSED;
	dapl_cm_event(id->conn, event, id->message.data,
		      event == DAPL_CM_REJECTED ? id->message.size : 0);
}

/* Returns 0 or an errno. A socket's buffer always has room for a whole handshake. */
static int send_bytes(struct scm_id *id, const void *bytes, size_t size)
{
	ssize_t sent = send(id->fd, bytes, size, MSG_NOSIGNAL);

	if (sent < 0)
		return errno;
	return (size_t)sent == size ? 0 : ENOBUFS;
}

/* Uses a single write, because uDAPL 2.1 reads a message with a single call. */
static int send_message(struct scm_id *id, const struct wire_message *message, bool padded)
{
	uint8_t bytes[WIRE_MAX_SIZE];

	return send_bytes(id, bytes, wire_encode(message, padded, bytes));
}

static void send_reject(struct scm_id *id, enum wire_op op, const void *data, size_t size)
{
	id->message.op = op;
	id->message.extension.present = false;
	wire_set_data(&id->message, data, size);
	send_message(id, &id->message, wire_wants_padding(&id->message));
	id->state = SCM_CLOSED;
}

static struct wire_message describe(struct scm_id *id, const struct wire_message *request,
				    const void *data, size_t size)
{
	const struct route_adapter *route = &id->scm->route;
	struct wire_message message = {
		.op = request ? WIRE_REP : WIRE_REQ,
		.dest = wire_block_of_address(&id->scm->ia->address),
		.alternate =
			route_scm_offer(&route->port, id->uses_offer ? &id->offered_gid : NULL),
	};

	route_describe(route, id->conn, &id->first_gid, request, &message);
	wire_set_data(&message, data, size);
	return message;
}

static void find_peer(struct scm_id *id, route_ref_fn *found)
{
	struct route_adapter *route = &id->scm->route;
	const struct wire_message *message = &id->message;
	struct ibv_ah_attr address = route_address(
		&route->port, id->uses_offer ? &id->offered_gid : &id->first_gid,
		message->source.lid, id->uses_offer ? message->alternate.gid : message->source.gid);

	id->state = SCM_ROUTING;
	route_get(&route->cache, &id->remote.ref, &address, found);
}

/* The active side. */

static void on_acceptor_found(struct route_ref *ref, bool reached)
{
	struct scm_id *id = container_of(ref, struct scm_id, remote.ref);
	struct dapl_conn *conn = id->conn;

	if (!reached) {
		route_explain_no_path(conn, ref);
		finish(id, DAPL_CM_UNREACHABLE);
	} else if (route_connect_ep(&id->scm->route, conn, &id->remote, &id->message) !=
		   DAT_SUCCESS) {
		dapl_conn_explain(conn, ROUTE_QP_FAILED);
		finish(id, DAPL_CM_BROKEN);
	} else if (send_bytes(id, wire_rtu, sizeof(wire_rtu))) {
		finish(id, DAPL_CM_DISCONNECTED);
	} else {
		dapl_count(conn->ia, DCNT_IA_CM_RTU_TX);
		id->state = conn->datagram ? SCM_CLOSED : SCM_CONNECTED;
		route_establish(conn, &id->remote, id->message.data, id->message.size);
	}
}

/* A plain refusal repeats our own request's blocks, so only one with an extension says anything. */
static const char *mismatch_in_reply(const struct scm_id *id)
{
	const struct wire_message *reply = &id->message;

	if (reply->op == WIRE_REP || (reply->op == WIRE_REJ_CM && reply->extension.present))
		return route_mismatch(&id->scm->route.port, reply);
	return NULL;
}

static void receive_reply(struct scm_id *id)
{
	int used = wire_decode_stream(&id->message, id->bytes, id->received);

	if (used == WIRE_INCOMPLETE)
		return;
	if (used == WIRE_MALFORMED) {
		dapl_count(id->scm->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		dapl_conn_explain(id->conn, "the program on TCP port %u does not speak scm",
				  id->port);
		finish(id, DAPL_CM_DISCONNECTED);
	} else if (mismatch_in_reply(id)) {
		dapl_conn_explain(id->conn, "%s", mismatch_in_reply(id));
		finish(id, DAPL_CM_INCOMPATIBLE);
	} else if (id->message.op == WIRE_REJ_USER) {
		finish(id, DAPL_CM_REJECTED);
	} else if (id->message.op != WIRE_REP) {
		/* A REQ here is our own: with no listener, a TCP socket can connect to itself. */
		finish(id, DAPL_CM_REFUSED);
	} else if ((size_t)used < id->received) {
		finish(id, DAPL_CM_DISCONNECTED);
	} else {
		if (!route_scm_match(&id->scm->route.port, &id->message.alternate))
			id->uses_offer = false;
		id->received = 0;
		find_peer(id, on_acceptor_found);
	}
}

static int start_connecting(struct scm_id *id, uint16_t port)
{
	union dapl_address remote = id->conn->remote;

	id->state = SCM_CONNECTING;
	id->port = port;
	dapl_address_set_port(&remote, port);
	if (connect(id->fd, &remote.sa, sizeof(remote.in)) && errno != EINPROGRESS)
		return errno;
	/* A nearby peer may have accepted already. Otherwise this fails with EAGAIN. */
	return send_message(id, &id->message, false);
}

static DAT_RETURN open_socket(struct scm_id *id)
{
	id->fd = scm_socket();
	return id->fd < 0 ? dapl_errno_status(errno, "socket", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

static bool watch_for(struct scm_id *id, uint32_t events)
{
	if (!id->watch.ready)
		return dapl_watch_add(id->scm->ia, &id->watch, id->fd, events, on_ready) ==
		       DAT_SUCCESS;
	dapl_watch_change(id->scm->ia, &id->watch, events);
	return true;
}

/* `error` is the result of trying to send the request. */
static void on_request_sent(struct scm_id *id, int error)
{
	if (error == ECONNREFUSED && id->next_port) {
		close_socket(id);
		error = open_socket(id) == DAT_SUCCESS ? start_connecting(id, id->next_port)
						       : ECONNREFUSED;
		id->next_port = 0;
	}

	bool refused = error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;

	if (!error)
		id->state = SCM_REQUESTING;
	if (!error || refused)
		route_clear_cause(id->conn);
	else
		dapl_conn_explain(
			id->conn,
			"TCP port %u: %s; if the peer's address is on the wrong network, set DAPL_SCM_NETDEV there",
			id->port,
			error == EAGAIN ? "no answer, perhaps because of a firewall"
					: strerror(error));

	if (refused)
		finish(id, DAPL_CM_REFUSED);
	else if (error && error != EAGAIN)
		finish(id, DAPL_CM_UNREACHABLE);
	else if (!watch_for(id, error ? EPOLLOUT : EPOLLIN))
		finish(id, DAPL_CM_BROKEN);
}

DAT_RETURN scm_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	uint16_t ports[2];

	if (conn->remote.sa.sa_family != AF_INET)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

	struct scm_id *id = id_new(conn->ia);
	DAT_RETURN ret = id ? open_socket(id) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(id);
		return ret;
	}
	conn->cm = id;
	id->conn = conn;
	id->offered_gid = *id->scm->route.port.gid;
	id->uses_offer = true;
	id->message = describe(id, NULL, data, size);
	scm_ports(conn->qualifier, ports);
	id->next_port = ports[1];
	on_request_sent(id, start_connecting(id, ports[0]));
	return DAT_SUCCESS;
}

/* The passive side. */

static const char *host_text(const struct scm_id *id, char text[INET_ADDRSTRLEN])
{
	return inet_ntop(AF_INET, &id->from.in.sin_addr, text, INET_ADDRSTRLEN);
}

static void on_requester_found(struct route_ref *ref, bool reached)
{
	struct scm_id *id = container_of(ref, struct scm_id, remote.ref);
	const struct wire_message *message = &id->message;
	char host[INET_ADDRSTRLEN];
	char peer[ROUTE_TEXT_SIZE];
	struct dapl_conn_request request = {
		.cm = id,
		.remote = id->from,
		.remote_port = dapl_address_port(&id->from),
		.datagram = message->source.qp_type == WIRE_QP_UD,
		.data = message->data,
		.size = message->size,
	};

	/* The peer's IA address may differ from the address that it connected from. */
	if (message->dest.family == AF_INET)
		request.remote.in.sin_addr = wire_address_of_block(&message->dest).in.sin_addr;
	dapl_address_set_port(&request.remote, 0);

	dapl_pending_remove(&id->pending);
	id->state = SCM_DECIDING;
	if (reached)
		id->conn = dapl_cm_request(id->pending.sp, &request);
	else
		dapl_warn(
			id->scm->ia,
			"refused a request from %s: there is no path back to %s; see DAPL_IB_GID_INDEX",
			host_text(id, host), route_ref_text(ref, peer));
	if (!id->conn) {
		send_reject(id, WIRE_REJ_CM, NULL, 0);
		id_free(id);
	}
}

/* The refusal describes our port, so that the peer can tell its user the same reason. */
static void refuse_mismatch(struct scm_id *id, const char *reason)
{
	char host[INET_ADDRSTRLEN];

	dapl_warn(id->scm->ia, "refused a request from %s: %s", host_text(id, host), reason);
	id->message.op = WIRE_REJ_CM;
	id->message.size = 0;
	id->message.extension = route_extension(&id->scm->route.port);
	memcpy(id->message.source.gid, id->first_gid.gid, sizeof(id->first_gid.gid));
	send_message(id, &id->message, wire_wants_padding(&id->message));
	drop_request(id, DCNT_IA_CM_ERR_REJ_TX);
}

static void receive_request(struct scm_id *id)
{
	int used = wire_decode_stream(&id->message, id->bytes, id->received);

	if (used == WIRE_INCOMPLETE)
		return;
	if (used == WIRE_MALFORMED || id->message.op != WIRE_REQ) {
		drop_request(id, DCNT_IA_CM_ERR_UNEXPECTED);
		return;
	}

	const char *mismatch = route_mismatch(&id->scm->route.port, &id->message);
	const struct route_gid *match =
		route_scm_match(&id->scm->route.port, &id->message.alternate);

	if (mismatch) {
		refuse_mismatch(id, mismatch);
		return;
	}
	id->received = 0;
	id->uses_offer = match != NULL;
	if (match)
		id->offered_gid = *match;
	find_peer(id, on_requester_found);
}

static void receive_rtu(struct scm_id *id)
{
	struct dapl_conn *conn = id->conn;
	bool ended = id->received > sizeof(wire_rtu) && !conn->datagram;

	if (id->received < sizeof(wire_rtu))
		return;
	/* The first two bytes are the peer's version. */
	if (memcmp(id->bytes + 2, wire_rtu + 2, 2) != 0) {
		dapl_count(conn->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		finish(id, DAPL_CM_DISCONNECTED);
		return;
	}
	id->state = conn->datagram ? SCM_CLOSED : SCM_CONNECTED;
	route_establish(conn, &id->remote, NULL, 0);
	if (ended)
		finish(id, DAPL_CM_DISCONNECTED);
}

/* A peer that gave its pid says goodbye when it exits. Any other's exit looks like a crash. */
static void name_dead_peer(const struct scm_id *id)
{
	char host[INET6_ADDRSTRLEN];

	if (id->message.extension.pid)
		dapl_warn(id->scm->ia,
			  "process %u on %s ended while connected; likely cause: it was killed, "
			  "crashed or called _exit",
			  id->message.extension.pid, dapl_address_text(&id->conn->remote, host));
}

static void on_peer_gone(struct scm_id *id)
{
	if (!id->conn)
		drop_request(id, DCNT_IA_CM_ERR_RESET);
	else
		finish(id, id->state == SCM_REQUESTING ? DAPL_CM_REFUSED : DAPL_CM_DISCONNECTED);
}

static void receive_bytes(struct scm_id *id)
{
	ssize_t count = recv(id->fd, id->bytes + id->received, sizeof(id->bytes) - id->received, 0);

	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (id->state == SCM_CONNECTED && (!count || (count < 0 && errno == ECONNRESET)))
		name_dead_peer(id);
	if (count > 0)
		id->received += (size_t)count;
	if (count > 0 && id->state == SCM_REQUESTING)
		receive_reply(id);
	else if (count > 0 && id->state == SCM_PENDING)
		receive_request(id);
	else if (count > 0 && id->state == SCM_ACCEPTING)
		receive_rtu(id);
	else
		on_peer_gone(id);
}

static void on_ready(struct dapl_watch *watch, uint32_t events)
{
	struct scm_id *id = container_of(watch, struct scm_id, watch);

	(void)events;
	if (id->state == SCM_CONNECTING)
		on_request_sent(id, send_message(id, &id->message, false));
	else
		receive_bytes(id);
}

static void on_dropped(struct dapl_pending *pending)
{
	id_free(container_of(pending, struct scm_id, pending));
}

void scm_on_accepted(struct dapl_sp *sp, int fd, const union dapl_address *from)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct scm_id *id = id_new(ia);

	if (!id) {
		close(fd);
		return;
	}
	id->fd = fd;
	id->from = *from;
	id->state = SCM_PENDING;
	if (!watch_for(id, EPOLLIN)) {
		drop_request(id, DCNT_IA_CM_ERR);
		return;
	}
	dapl_pending_add(&id->pending, sp, on_dropped);
	receive_bytes(id);
}

DAT_RETURN scm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct scm_id *id = conn->cm;
	DAT_RETURN ret = route_connect_ep(&id->scm->route, conn, &id->remote, &id->message);

	if (ret != DAT_SUCCESS)
		return ret;

	struct wire_message reply = describe(id, &id->message, data, size);

	id->state = SCM_ACCEPTING;
	if (send_message(id, &reply, wire_wants_padding(&id->message)))
		finish(id, DAPL_CM_DISCONNECTED);
	return DAT_SUCCESS;
}

void scm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	send_reject(conn->cm, WIRE_REJ_USER, data, size);
}

static void say_goodbye(struct scm_id *id)
{
	/* Once the reply has been sent, the peer may consider itself connected. */
	if (id->state != SCM_CONNECTED && id->state != SCM_ACCEPTING)
		return;
	send_bytes(id, wire_disconnect, sizeof(wire_disconnect));
	id->state = SCM_CLOSED;
}

void scm_exiting(struct dapl_ia *ia)
{
	for (struct dapl_ep *ep = NULL; (ep = dapl_ia_next_ep(ia, ep));)
		if (ep->conn && ep->conn->cm)
			say_goodbye(ep->conn->cm);
}

void scm_release(struct dapl_conn *conn)
{
	struct scm_id *id = conn->cm;

	/* If the socket were just closed, uDAPL 2.1 would send its request again. */
	if (id->state == SCM_DECIDING)
		send_reject(id, WIRE_REJ_CM, NULL, 0);
	else if (!conn->datagram)
		say_goodbye(id);
	id_free(id);
}
