/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake, CONNECT, ACCEPT and READY, on the connection's TCP socket. All of it runs with the
 * IA locked, and none of it blocks. It reads no byte beyond a message, and the channel starts only
 * after the core has heard of the connection, so no data overtakes a connection event.
 */
#include "net/net.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct net_negotiation {
	struct net_handshake ours, theirs;
	size_t received;
	unsigned char bytes[NET_HANDSHAKE_SIZE];
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

static struct address_text text_of(const union dapl_address *address)
{
	struct address_text result;

	dapl_address_text(address, result.text);
	return result;
}

static const char *link_name(const char *fabric)
{
	return fabric[0] ? fabric : "plain sockets";
}

static void explain_connect(struct dapl_conn *core, const char *outcome)
{
	dapl_conn_explain(core,
			  "TCP port %u there %s; this adapter has %s, and DAPL_TCP_INTERFACE "
			  "chooses the interface on each host",
			  net_port(core->qualifier), outcome, text_of(&core->ia->address).text);
}

/* Ends the handshake, and frees the connection. */
static void fail(struct net_conn *conn, enum dapl_cm_event event)
{
	if (conn->core)
		dapl_cm_event(conn->core, event, NULL, 0);
	else
		net_conn_free(conn);
}

static void fail_to_connect(struct net_conn *conn, int error)
{
	char outcome[128];
	char buffer[64];

	snprintf(outcome, sizeof(outcome), "cannot be reached (%s)",
		 strerror_r(error, buffer, sizeof(buffer)));
	explain_connect(conn->core, error == ECONNREFUSED ? "has no listener" : outcome);
	fail(conn,
	     error == ECONNREFUSED || error == ECONNRESET ? DAPL_CM_REFUSED : DAPL_CM_UNREACHABLE);
}

/* A socket that has sent so little has room. If the peer has gone, the next read will show it. */
static void send_message(struct net_conn *conn, enum net_handshake_type type)
{
	struct net_handshake *message = &conn->negotiation->ours;
	unsigned char bytes[NET_HANDSHAKE_SIZE];

	message->type = type;
	memcpy(message->fabric, conn->ia->fabric, sizeof(message->fabric));
	net_handshake_encode(bytes, message);
	if (send(conn->fd, bytes, sizeof(bytes), MSG_NOSIGNAL) != sizeof(bytes))
		shutdown(conn->fd, SHUT_RDWR);
}

static void set_private_data(struct net_conn *conn, const void *data, size_t size)
{
	if (size)
		memcpy(conn->negotiation->ours.data, data, size);
	conn->negotiation->ours.data_size = (uint32_t)size;
}

static void refuse(struct net_conn *conn, enum net_handshake_type type)
{
	send_message(conn, type);
	net_conn_free(conn);
}

static void take_connect(struct net_conn *conn)
{
	const struct net_handshake *message = &conn->negotiation->theirs;
	struct dapl_sp *sp = conn->pending.sp;
	const struct dapl_conn_request request = {
		.cm = conn,
		.remote = conn->peer,
		.remote_port = dapl_address_port(&conn->peer),
		.datagram = message->datagram,
		.data = message->data,
		.size = message->data_size,
	};

	if (strcmp(message->fabric, conn->ia->fabric) != 0) {
		dapl_warn(conn->ia->core, "refused %s: it uses %s, and this adapter uses %s",
			  text_of(&conn->peer).text, link_name(message->fabric),
			  link_name(conn->ia->fabric));
		refuse(conn, NET_WRONG_FABRIC);
		return;
	}
	dapl_pending_remove(&conn->pending);
	net_conn_set_state(conn, NET_DECIDING);
	/* Several qualifiers fold into one port. */
	if (message->qualifier == sp->qualifier)
		conn->core = dapl_cm_request(sp, &request);
	if (!conn->core)
		refuse(conn, NET_REFUSE);
}

static void establish(struct net_conn *conn)
{
	struct net_negotiation *negotiation = conn->negotiation;
	const struct net_handshake *theirs = &negotiation->theirs;
	struct dapl_conn *core = conn->core;

	if (core->active) {
		set_private_data(conn, NULL, 0);
		send_message(conn, NET_READY);
	}
	conn->negotiation = NULL;
	net_conn_attach(conn, core->ep);
	soft_establish_begin(conn->ia->core);
	if (core->datagram)
		dapl_cm_resolved(core, conn, theirs->qpn, theirs->data, theirs->data_size);
	else
		dapl_cm_event(core, DAPL_CM_ESTABLISHED, theirs->data, theirs->data_size);
	net_conn_start(conn, &theirs->channel);
	soft_establish_end(conn->ia->core);
	free(negotiation);
}

static void take_answer(struct net_conn *conn)
{
	const struct net_handshake *message = &conn->negotiation->theirs;
	struct dapl_conn *core = conn->core;

	if (message->type == NET_ACCEPT) {
		establish(conn);
	} else if (message->type == NET_REJECT) {
		/* Releasing the connection frees the message. */
		struct net_handshake copy = *message;

		dapl_cm_event(core, DAPL_CM_REJECTED, copy.data, copy.data_size);
	} else if (message->type == NET_WRONG_FABRIC) {
		dapl_conn_explain(core, "the peer uses %s, and this adapter uses %s",
				  link_name(message->fabric), link_name(conn->ia->fabric));
		fail(conn, DAPL_CM_INCOMPATIBLE);
	} else {
		/* Our own CONNECT comes back if TCP has connected the socket to itself. */
		explain_connect(core, "has no listener for the qualifier, or its backlog is full");
		fail(conn, DAPL_CM_REFUSED);
	}
}

static void take_bad_version(struct net_conn *conn, int version)
{
	static const char format[] = "the peer speaks version %d of the tcp protocol, and this "
				     "library version %d: install the same release on both hosts";
	char text[sizeof(format) + 16];

	if (version == NET_VERSION_FOREIGN) {
		if (conn->state == NET_REQUESTED)
			explain_connect(conn->core, "belongs to some other kind of server");
		fail(conn, DAPL_CM_INCOMPATIBLE);
		return;
	}
	snprintf(text, sizeof(text), format, version, NET_VERSION);
	if (conn->core) {
		dapl_conn_explain(conn->core, "%s", text);
		fail(conn, DAPL_CM_INCOMPATIBLE);
		return;
	}
	dapl_warn(conn->ia->core, "refused %s: %s", text_of(&conn->peer).text, text);
	refuse(conn, NET_REFUSE);
}

static void take_hang_up(struct net_conn *conn, int error)
{
	if (conn->state != NET_REQUESTED) {
		fail(conn, DAPL_CM_DISCONNECTED);
	} else if (error && error != ECONNRESET && error != EPIPE) {
		fail_to_connect(conn, error);
	} else {
		explain_connect(conn->core, "hung up without an answer: the listener has ended, or "
					    "is out of descriptors (ulimit -n)");
		fail(conn, DAPL_CM_REFUSED);
	}
}

static void take_message(struct net_conn *conn)
{
	struct net_negotiation *negotiation = conn->negotiation;
	struct net_handshake message;

	negotiation->received = 0;
	if (!net_handshake_decode(&message, negotiation->bytes)) {
		take_bad_version(conn, NET_VERSION_FOREIGN);
	} else if (conn->state == NET_REQUESTED) {
		negotiation->theirs = message;
		take_answer(conn);
	} else if (conn->state == NET_PENDING && message.type == NET_CONNECT) {
		negotiation->theirs = message;
		take_connect(conn);
	} else if (conn->state == NET_ACCEPTED && message.type == NET_READY) {
		establish(conn);
	} else {
		fail(conn, DAPL_CM_BROKEN);
	}
}

static void receive(struct net_conn *conn)
{
	struct net_negotiation *negotiation = conn->negotiation;
	ssize_t size = recv(conn->fd, negotiation->bytes + negotiation->received,
			    NET_HANDSHAKE_SIZE - negotiation->received, 0);

	if (size <= 0) {
		if (!size || (errno != EAGAIN && errno != EINTR))
			take_hang_up(conn, size ? errno : 0);
		return;
	}
	negotiation->received += (size_t)size;

	int version = net_handshake_version(negotiation->bytes, negotiation->received);

	if (version != NET_VERSION && version != NET_VERSION_UNKNOWN)
		take_bad_version(conn, version);
	else if (negotiation->received == NET_HANDSHAKE_SIZE)
		take_message(conn);
}

static void finish_connecting(struct net_conn *conn)
{
	union dapl_address peer;
	int error = 0;

	getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error) {
		fail_to_connect(conn, error);
		return;
	}
	/* The call may be spurious. */
	if (getpeername(conn->fd, &peer.sa, &(socklen_t){ sizeof(peer) }))
		return;
	net_tcp_configure(conn, conn->core->datagram);
	net_conn_set_state(conn, NET_REQUESTED);
	dapl_watch_change(conn->ia->core, &conn->socket, EPOLLIN);
	explain_connect(conn->core, "was reached, but its program has not accepted the request");
	send_message(conn, NET_CONNECT);
}

static void on_socket(struct dapl_watch *watch, uint32_t events)
{
	struct net_conn *conn = container_of(watch, struct net_conn, socket);

	(void)events;
	if (conn->state == NET_CONNECTING)
		finish_connecting(conn);
	else
		receive(conn);
}

/* Takes over `fd`, even if it fails. */
static DAT_RETURN begin(struct net_ia *ia, int fd, enum net_state state,
			const union dapl_address *peer, struct net_conn **out)
{
	DAT_RETURN ret =
		net_conn_new(ia, fd, state == NET_CONNECTING ? EPOLLOUT : EPOLLIN, on_socket, out);

	if (ret != DAT_SUCCESS)
		return ret;

	struct net_conn *conn = *out;

	conn->negotiation = calloc(1, sizeof(*conn->negotiation));
	if (!conn->negotiation) {
		net_conn_free(conn);
		return dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);
	}
	conn->peer = *peer;
	net_conn_set_state(conn, state);
	return DAT_SUCCESS;
}

/* Prepares the CONNECT or the ACCEPT. */
static DAT_RETURN offer(struct net_conn *conn, struct dapl_conn *core, const void *data,
			size_t size)
{
	struct net_handshake *message = &conn->negotiation->ours;
	int error = net_conn_open_channel(conn, &message->channel);

	if (error)
		return dapl_errno_status(error, "opening a channel", DAT_RESOURCE_TEP);
	message->datagram = core->datagram;
	message->qpn = core->ep->obj.id;
	message->qualifier = core->qualifier;
	set_private_data(conn, data, size);
	if (core->datagram)
		soft_datagram_enable(core->ep);
	return DAT_SUCCESS;
}

DAT_RETURN net_connect(struct dapl_conn *core, const void *data, size_t size)
{
	struct net_ia *ia = net_ia(core->ia);
	union dapl_address peer = core->remote;
	struct net_conn *conn;

	if (!ia->any_address && peer.sa.sa_family != core->ia->address.sa.sa_family) {
		dapl_warn(core->ia,
			  "cannot connect to %s from %s, an address of another family; "
			  "DAPL_TCP_INTERFACE or dat.conf chooses the adapter's address",
			  text_of(&peer).text, text_of(&core->ia->address).text);
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	}
	dapl_address_set_port(&peer, net_port(core->qualifier));

	int fd = net_tcp_socket(ia, &peer);

	if (fd < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_TEP);

	/* This comes first because epoll reports a socket that is not connecting as hung up. */
	int error = connect(fd, &peer.sa, dapl_address_size(&peer)) ? errno : 0;
	DAT_RETURN ret = begin(ia, fd, NET_CONNECTING, &peer, &conn);

	if (ret != DAT_SUCCESS)
		return ret;
	ret = offer(conn, core, data, size);
	if (ret != DAT_SUCCESS) {
		net_conn_free(conn);
		return ret;
	}
	core->cm = conn;
	conn->core = core;
	explain_connect(core, "does not answer: a firewall may be dropping its packets");
	if (error && error != EINPROGRESS && error != EINTR)
		fail_to_connect(conn, error);
	else
		finish_connecting(conn); /* on loopback it has already */
	return DAT_SUCCESS;
}

static void on_dropped(struct dapl_pending *pending)
{
	net_conn_free(container_of(pending, struct net_conn, pending));
}

/* A listener for both families shows an IPv4 peer as an IPv6 address. */
static union dapl_address unmapped(const union dapl_address *address)
{
	union dapl_address result = *address;

	if (address->sa.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->in6.sin6_addr)) {
		memset(&result, 0, sizeof(result));
		result.in.sin_family = AF_INET;
		result.in.sin_port = address->in6.sin6_port;
		result.in.sin_addr.s_addr = address->in6.sin6_addr.s6_addr32[3];
	}
	return result;
}

void net_accepted(struct dapl_sp *sp, int fd, const union dapl_address *from)
{
	union dapl_address peer = unmapped(from);
	struct net_conn *conn;

	if (begin(net_ia(sp->obj.ia), fd, NET_PENDING, &peer, &conn) != DAT_SUCCESS)
		return;
	dapl_pending_add(&conn->pending, sp, on_dropped);
	receive(conn);
}

DAT_RETURN net_accept(struct dapl_conn *core, const void *data, size_t size)
{
	struct net_conn *conn = core->cm;
	DAT_RETURN ret = offer(conn, core, data, size);

	if (ret != DAT_SUCCESS)
		return ret;
	net_tcp_configure(conn, core->datagram);
	net_conn_set_state(conn, NET_ACCEPTED);
	send_message(conn, NET_ACCEPT);
	return DAT_SUCCESS;
}

void net_reject(struct dapl_conn *core, const void *data, size_t size)
{
	struct net_conn *conn = core->cm;

	set_private_data(conn, data, size);
	send_message(conn, NET_REJECT);
}

void net_release(struct dapl_conn *core)
{
	struct net_conn *conn = core->cm;

	conn->core = NULL;
	if (conn->state == NET_DECIDING && conn->negotiation->ours.type != NET_REJECT)
		refuse(conn, NET_REFUSE);
	else if (conn->state != NET_OPEN)
		net_conn_free(conn);
	else if (!conn->datagram) /* an address handle lives on */
		net_conn_close(conn);
}
