/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One TCP connection and the handshake on it: REQ, then REP or a REJ, then RTU. After that, any
 * byte or the end of the stream is a disconnect.
 */
#include "base/log.h"
#include "openib_scm/scm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_ready(struct dapl_watch *watch, uint32_t events);

/*
 * With SO_REUSEADDR on both, the port of an outgoing connection is still free for a listener.
 * Nagle's algorithm delays nothing here: each write but the last answers one, and a close follows
 * the last.
 */
int scm_socket(void)
{
	const int on = 1;
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0) {
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
		setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	}
	return fd;
}

static struct scm_link *link_new(struct dapl_ia *ia)
{
	struct scm_link *link = calloc(1, sizeof(*link));

	if (link) {
		link->scm = ia->cm;
		link->fd = -1;
	}
	return link;
}

static void hang_up(struct scm_link *link)
{
	dapl_watch_cancel(link->scm->ia, &link->watch);
	if (link->fd >= 0)
		close(link->fd);
	link->fd = -1;
}

static void link_free(struct scm_link *link)
{
	hang_up(link);
	dapl_pending_remove(&link->pending);
	route_leave(link->scm->ia, &link->far);
	free(link);
}

void scm_dismiss(struct scm_link *link, DAT_IA_COUNTERS counter)
{
	dapl_count(link->scm->ia, counter);
	link_free(link);
}

/* Frees the link. */
static void finish(struct scm_link *link, enum dapl_cm_event event)
{
	link->state = SCM_FINISHED;
	dapl_cm_event(link->conn, event, link->message.data,
		      event == DAPL_CM_REJECTED ? link->message.size : 0);
}

/* Returns 0 or an errno. A socket's buffer always has room for a whole handshake. */
static int put(struct scm_link *link, const void *bytes, size_t size)
{
	ssize_t sent = send(link->fd, bytes, size, MSG_NOSIGNAL);

	if (sent < 0)
		return errno;
	return (size_t)sent == size ? 0 : ENOBUFS;
}

/* In one write, since uDAPL 2.1 does not reassemble. */
static int put_message(struct scm_link *link, const struct wire_message *message, bool padded)
{
	uint8_t bytes[WIRE_MAX_SIZE];

	return put(link, bytes, wire_encode(message, padded, bytes));
}

static void turn_down(struct scm_link *link, enum wire_op op, const void *data, size_t size)
{
	link->message.op = op;
	wire_set_data(&link->message, data, size);
	put_message(link, &link->message, wire_wants_padding(&link->message));
	link->state = SCM_FINISHED;
}

static struct wire_message describe(struct scm_link *link, const struct wire_message *request,
				    const void *data, size_t size)
{
	const struct route_adapter *route = &link->scm->route;
	struct wire_message message = {
		.op = request ? WIRE_REP : WIRE_REQ,
		.dest = wire_block_of_address(&link->scm->ia->address),
		.alternate = route_scm_offer(&route->port, link->offer),
	};

	route_describe(route, link->conn, route_scm_gid(&route->port), request, &message);
	wire_set_data(&message, data, size);
	return message;
}

static void find_peer(struct scm_link *link, route_claim_fn *found)
{
	struct route_adapter *route = &link->scm->route;
	const struct wire_message *message = &link->message;
	struct ibv_ah_attr address = route_address(
		&route->port, link->offer ? link->offer : route_scm_gid(&route->port),
		message->source.lid, link->offer ? message->alternate.gid : message->source.gid);

	link->state = SCM_ROUTING;
	route_claim(&route->cache, &link->far.claim, &address, found);
}

static void warn_unreachable(void)
{
	dapl_warn_once(
		"an scm peer answers over TCP, but its GID cannot be reached; see dapl-scm(7)");
}

/* The active side. */

static void on_acceptor_found(struct route_claim *claim, bool reached)
{
	struct scm_link *link = container_of(claim, struct scm_link, far.claim);
	struct dapl_conn *conn = link->conn;

	if (!reached) {
		warn_unreachable();
		finish(link, DAPL_CM_UNREACHABLE);
	} else if (route_join(&link->scm->route, conn, &link->far, &link->message) != DAT_SUCCESS) {
		finish(link, DAPL_CM_BROKEN);
	} else if (put(link, wire_rtu, sizeof(wire_rtu))) {
		finish(link, DAPL_CM_DISCONNECTED);
	} else {
		dapl_count(conn->ia, DCNT_IA_CM_RTU_TX);
		link->state = conn->datagram ? SCM_FINISHED : SCM_CONNECTED;
		route_establish(conn, &link->far, link->message.data, link->message.size);
	}
}

static void take_reply(struct scm_link *link)
{
	int used = wire_decode_stream(&link->message, link->bytes, link->received);

	if (used == WIRE_INCOMPLETE)
		return;
	if (used == WIRE_MALFORMED) {
		dapl_count(link->scm->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		finish(link, DAPL_CM_DISCONNECTED);
	} else if (link->message.op == WIRE_REJ_USER) {
		finish(link, DAPL_CM_REJECTED);
	} else if (link->message.op != WIRE_REP) {
		/* A REQ is our own: with no listener, a socket can connect to itself. */
		finish(link, DAPL_CM_REFUSED);
	} else if ((size_t)used < link->received) {
		finish(link, DAPL_CM_DISCONNECTED);
	} else {
		if (!route_scm_match(&link->scm->route.port, &link->message.alternate))
			link->offer = NULL;
		link->received = 0;
		find_peer(link, on_acceptor_found);
	}
}

static int start_dialing(struct scm_link *link, uint16_t port)
{
	union dapl_address remote = link->conn->remote;

	link->state = SCM_DIALING;
	dapl_address_set_port(&remote, port);
	if (connect(link->fd, &remote.sa, sizeof(remote.in)) && errno != EINPROGRESS)
		return errno;
	/* A near peer has answered already, and a write is how to find out. */
	return put_message(link, &link->message, false);
}

static DAT_RETURN open_socket(struct scm_link *link)
{
	link->fd = scm_socket();
	return link->fd < 0 ? dapl_errno_status(errno, "socket", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

static bool await(struct scm_link *link, uint32_t events)
{
	if (!link->watch.ready)
		return dapl_watch_add(link->scm->ia, &link->watch, link->fd, events, on_ready) ==
		       DAT_SUCCESS;
	dapl_watch_change(link->scm->ia, &link->watch, events);
	return true;
}

/* `error` is the result of trying to send the request. */
static void dialed(struct scm_link *link, int error)
{
	if (error == ECONNREFUSED && link->next_port) {
		hang_up(link);
		error = open_socket(link) == DAT_SUCCESS ? start_dialing(link, link->next_port)
							 : ECONNREFUSED;
		link->next_port = 0;
	}
	if (!error)
		link->state = SCM_REQUESTING;
	if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
		finish(link, DAPL_CM_REFUSED);
	else if (error && error != EAGAIN)
		finish(link, DAPL_CM_UNREACHABLE);
	else if (!await(link, error ? EPOLLOUT : EPOLLIN))
		finish(link, DAPL_CM_BROKEN);
}

DAT_RETURN scm_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	uint16_t ports[2];

	if (conn->remote.sa.sa_family != AF_INET)
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);

	struct scm_link *link = link_new(conn->ia);
	DAT_RETURN ret = link ? open_socket(link) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(link);
		return ret;
	}
	conn->cm = link;
	link->conn = conn;
	link->offer = link->scm->route.port.gid;
	link->message = describe(link, NULL, data, size);
	scm_ports(conn->qualifier, ports);
	link->next_port = ports[1];
	dialed(link, start_dialing(link, ports[0]));
	return DAT_SUCCESS;
}

/* The passive side. */

static void on_requester_found(struct route_claim *claim, bool reached)
{
	struct scm_link *link = container_of(claim, struct scm_link, far.claim);
	const struct wire_message *message = &link->message;
	struct dapl_conn_request request = {
		.cm = link,
		.remote = link->remote,
		.remote_port = dapl_address_port(&link->remote),
		.datagram = message->source.qp_type == WIRE_QP_UD,
		.data = message->data,
		.size = message->size,
	};

	/* The peer's IA address need not be the one that it dialled from. */
	if (message->dest.family == AF_INET)
		request.remote.in.sin_addr = wire_address_of_block(&message->dest).in.sin_addr;
	dapl_address_set_port(&request.remote, 0);

	dapl_pending_remove(&link->pending);
	link->state = SCM_DECIDING;
	if (reached)
		link->conn = dapl_cm_request(link->pending.sp, &request);
	else
		warn_unreachable();
	if (!link->conn) {
		turn_down(link, WIRE_REJ_CM, NULL, 0);
		link_free(link);
	}
}

static void take_request(struct scm_link *link)
{
	int used = wire_decode_stream(&link->message, link->bytes, link->received);

	if (used == WIRE_INCOMPLETE)
		return;
	if (used == WIRE_MALFORMED || link->message.op != WIRE_REQ) {
		scm_dismiss(link, DCNT_IA_CM_ERR_UNEXPECTED);
		return;
	}
	link->received = 0;
	link->offer = route_scm_match(&link->scm->route.port, &link->message.alternate);
	find_peer(link, on_requester_found);
}

static void take_rtu(struct scm_link *link)
{
	struct dapl_conn *conn = link->conn;
	bool ended = link->received > sizeof(wire_rtu) && !conn->datagram;

	if (link->received < sizeof(wire_rtu))
		return;
	/* The first two bytes are the peer's version. */
	if (memcmp(link->bytes + 2, wire_rtu + 2, 2) != 0) {
		dapl_count(conn->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		finish(link, DAPL_CM_DISCONNECTED);
		return;
	}
	link->state = conn->datagram ? SCM_FINISHED : SCM_CONNECTED;
	route_establish(conn, &link->far, NULL, 0);
	if (ended)
		finish(link, DAPL_CM_DISCONNECTED);
}

static void on_peer_gone(struct scm_link *link)
{
	if (!link->conn)
		scm_dismiss(link, DCNT_IA_CM_ERR_RESET);
	else
		finish(link,
		       link->state == SCM_REQUESTING ? DAPL_CM_REFUSED : DAPL_CM_DISCONNECTED);
}

static void take_bytes(struct scm_link *link)
{
	ssize_t count = recv(link->fd, link->bytes + link->received,
			     sizeof(link->bytes) - link->received, 0);

	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (count > 0)
		link->received += (size_t)count;
	if (count > 0 && link->state == SCM_REQUESTING)
		take_reply(link);
	else if (count > 0 && link->state == SCM_GREETING)
		take_request(link);
	else if (count > 0 && link->state == SCM_ACCEPTING)
		take_rtu(link);
	else
		on_peer_gone(link);
}

static void on_ready(struct dapl_watch *watch, uint32_t events)
{
	struct scm_link *link = container_of(watch, struct scm_link, watch);

	(void)events;
	if (link->state == SCM_DIALING)
		dialed(link, put_message(link, &link->message, false));
	else
		take_bytes(link);
}

static void drop(struct dapl_pending *pending)
{
	link_free(container_of(pending, struct scm_link, pending));
}

void scm_greet(struct dapl_sp *sp, int fd, const union dapl_address *from)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct scm_link *link = link_new(ia);

	if (!link) {
		close(fd);
		return;
	}
	link->fd = fd;
	link->remote = *from;
	link->state = SCM_GREETING;
	if (!await(link, EPOLLIN)) {
		scm_dismiss(link, DCNT_IA_CM_ERR);
		return;
	}
	dapl_pending_add(&link->pending, sp, drop);
	take_bytes(link);
}

DAT_RETURN scm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct scm_link *link = conn->cm;
	DAT_RETURN ret = route_join(&link->scm->route, conn, &link->far, &link->message);

	if (ret != DAT_SUCCESS)
		return ret;

	struct wire_message reply = describe(link, &link->message, data, size);

	link->state = SCM_ACCEPTING;
	if (put_message(link, &reply, wire_wants_padding(&link->message)))
		finish(link, DAPL_CM_DISCONNECTED);
	return DAT_SUCCESS;
}

void scm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	turn_down(conn->cm, WIRE_REJ_USER, data, size);
}

void scm_release(struct dapl_conn *conn)
{
	struct scm_link *link = conn->cm;

	/* Merely closing would make uDAPL 2.1 ask again. */
	if (link->state == SCM_DECIDING)
		turn_down(link, WIRE_REJ_CM, NULL, 0);
	else if (link->state == SCM_CONNECTED)
		put(link, wire_goodbye, sizeof(wire_goodbye));
	link_free(link);
}
