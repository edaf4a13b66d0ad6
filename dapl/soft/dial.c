/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Getting a handshake its socket: listening, and calling. This is where a connection's path is
 * chosen. It is shared memory if our own user listens on a Unix socket that stands for the address,
 * and otherwise TCP.
 */
#include "base/user.h"
#include "net/tcp.h"
#include "soft/handshake.h"

#include <inttypes.h>
#include <stdio.h>

/* How often another user's listener is sought. */
#define SEARCH_INTERVAL (100 * DAPL_MS)

struct listeners {
	struct dapl_listener local, remote;
};

static void dial(struct dapl_timer *timer);
static void finish_connecting(struct soft_conn *conn);

static void on_socket(struct dapl_watch *watch, uint32_t events)
{
	struct soft_conn *conn = container_of(watch, struct soft_conn, socket);

	(void)events;
	if (conn->established) {
		soft_conn_on_socket(conn);
	} else if (conn->handshake->step == SOFT_AWAITS_SOCKET) {
		finish_connecting(conn);
	} else if (soft_handshake_receive(conn)) {
		soft_conn_hang_up(conn);
		dapl_timer_set(conn->ia->core, &conn->timer, dapl_now() + SOFT_RETRY_DELAY, dial);
	}
}

/* Takes over the socket, even if it fails. */
static DAT_RETURN watch(struct soft_conn *conn, int fd, uint32_t events)
{
	DAT_RETURN ret = dapl_watch_add(conn->ia->core, &conn->socket, fd, events, on_socket);

	if (ret != DAT_SUCCESS)
		dapl_close(fd);
	return ret;
}

/* Listening */

static void on_dropped(struct dapl_pending *pending)
{
	soft_handshake_refuse(container_of(pending, struct soft_handshake, pending)->conn,
			      SOFT_BUSY);
}

static void on_accepted(struct dapl_sp *sp, int fd, const union dapl_address *from)
{
	struct soft_conn *conn = soft_handshake_new(soft_ia(sp->obj.ia));
	struct soft_handshake *handshake = conn ? conn->handshake : NULL;
	bool local = from->sa.sa_family == AF_UNIX;

	if (!conn) {
		dapl_errno_status(ENOMEM, "taking a connection", DAT_RESOURCE_MEMORY);
		dapl_close(fd);
		return;
	}
	if (watch(conn, fd, EPOLLIN) != DAT_SUCCESS ||
	    (local && !dapl_user_owns_peer(fd, &handshake->local_pid))) {
		soft_conn_free(conn);
		return;
	}
	handshake->local = local;
	handshake->peer = local ? sp->obj.ia->address : net_unmapped(from);
	handshake->step = local ? SOFT_AWAITS_REQUEST : SOFT_AWAITS_HELLO;
	dapl_pending_add(&handshake->pending, sp, on_dropped);
	dapl_pending_set_silent(&handshake->pending, !local);
	soft_handshake_receive(conn);
}

static DAT_RETURN listen_locally(struct dapl_listener *listener, struct dapl_sp *sp)
{
	const struct soft_ia *ia = soft_ia(sp->obj.ia);
	const union dapl_address *address = ia->any_address ? NULL : &ia->core->address;
	struct shm_name name = ia->reach & SOFT_REMOTE ? shm_address_name(address, sp->qualifier)
						       : shm_user_name(ia->user, sp->qualifier);

	return dapl_listener_open(listener, sp, shm_socket_new(), (struct sockaddr *)&name.address,
				  name.size, on_accepted);
}

static DAT_RETURN listen_remotely(struct dapl_listener *listener, struct dapl_sp *sp)
{
	union dapl_address address = sp->obj.ia->address;
	int fd = net_listening_socket(&address, soft_ia(sp->obj.ia)->any_address);

	dapl_address_set_port(&address, net_port(sp->qualifier));
	return dapl_listener_open(listener, sp, fd, &address.sa, dapl_address_size(&address),
				  on_accepted);
}

void soft_unlisten(struct dapl_sp *sp)
{
	struct listeners *listeners = sp->cm;

	dapl_listener_close(&listeners->remote);
	dapl_listener_close(&listeners->local);
	free(listeners);
	sp->cm = NULL;
}

/*
 * A qualifier is free only if both its names are. The Unix socket comes first, so that whoever has
 * reached the port can find that too.
 */
DAT_RETURN soft_listen(struct dapl_sp *sp)
{
	enum soft_reach reach = soft_ia(sp->obj.ia)->reach;
	struct listeners *listeners = calloc(1, sizeof(*listeners));
	DAT_RETURN ret = DAT_SUCCESS;

	if (!listeners)
		return dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);
	sp->cm = listeners;
	if (reach & SOFT_LOCAL)
		ret = listen_locally(&listeners->local, sp);
	if (reach & SOFT_REMOTE && ret == DAT_SUCCESS)
		ret = listen_remotely(&listeners->remote, sp);
	if (ret != DAT_SUCCESS)
		soft_unlisten(sp);
	return ret;
}

/* Calling */

/*
 * A process can learn its user's id only one namespace out. So in nested user namespaces our own
 * user may listen under another name, which is searched for now and then, and remembered.
 */
static int call_user(struct soft_ia *ia, DAT_CONN_QUAL qualifier, pid_t *pid)
{
	int fd = shm_socket_connect(shm_user_name(ia->user, qualifier), pid);
	uid_t users[8];

	if (fd < 0 && errno == ECONNREFUSED && ia->other_user != ia->user)
		fd = shm_socket_connect(shm_user_name(ia->other_user, qualifier), pid);
	if (fd >= 0 || errno != ECONNREFUSED || dapl_now() < ia->next_search)
		return fd;

	size_t count = shm_listener_users(qualifier, users, ARRAY_SIZE(users));

	ia->next_search = dapl_now() + SEARCH_INTERVAL;
	errno = ECONNREFUSED;
	for (size_t i = 0; i < count && fd < 0 && errno == ECONNREFUSED; i++) {
		fd = shm_socket_connect(shm_user_name(users[i], qualifier), pid);
		if (fd >= 0)
			ia->other_user = users[i];
	}
	return fd;
}

/* A socket to the listener, or -1 with errno: ENETUNREACH if the address is not this host's. */
static int call_locally(struct soft_conn *conn)
{
	struct soft_ia *ia = conn->ia;
	const union dapl_address *address = &conn->core->remote;
	DAT_CONN_QUAL qualifier = conn->core->qualifier;
	pid_t *pid = &conn->handshake->local_pid;
	uint8_t gid[16];

	dapl_address_gid(address, gid);
	if (!(ia->reach & SOFT_LOCAL) ||
	    (memcmp(gid, ia->core->port.gid, sizeof(gid)) != 0 && !shm_address_is_local(address))) {
		errno = ENETUNREACH;
		return -1;
	}
	if (!(ia->reach & SOFT_REMOTE))
		return call_user(ia, qualifier, pid);

	int fd = shm_socket_connect(shm_address_name(NULL, qualifier), pid);

	return fd >= 0 || errno != ECONNREFUSED
		       ? fd
		       : shm_socket_connect(shm_address_name(address, qualifier), pid);
}

static DAT_RETURN use_local_socket(struct soft_conn *conn, int fd)
{
	DAT_RETURN ret = watch(conn, fd, EPOLLIN);

	conn->handshake->local = true;
	net_stream_close(&conn->stream);
	if (ret == DAT_SUCCESS)
		soft_handshake_open(conn);
	return ret;
}

static void fail_to_connect(struct soft_conn *conn, int error)
{
	char outcome[128];

	snprintf(outcome, sizeof(outcome), "cannot be reached (%s)", strerror(error));
	soft_explain_port(conn->core, error == ECONNREFUSED ? "has no listener" : outcome);
	soft_handshake_fail(conn, error == ECONNREFUSED || error == ECONNRESET
					  ? DAPL_CM_REFUSED
					  : DAPL_CM_UNREACHABLE);
}

static void finish_connecting(struct soft_conn *conn)
{
	union dapl_address peer;
	int error = 0;

	/* This fails until the socket has connected; the call may be spurious. */
	if (getpeername(conn->socket.fd, &peer.sa, &(socklen_t){ sizeof(peer) })) {
		getsockopt(conn->socket.fd, SOL_SOCKET, SO_ERROR, &error,
			   &(socklen_t){ sizeof(error) });
		if (error)
			fail_to_connect(conn, error);
		return;
	}

	/* The listener may have appeared between our two calls. */
	int fd = conn->handshake->nearby ? call_locally(conn) : -1;

	if (fd >= 0) {
		soft_conn_hang_up(conn);
		if (use_local_socket(conn, fd) != DAT_SUCCESS)
			soft_handshake_fail(conn, DAPL_CM_REFUSED);
		return;
	}
	conn->handshake->local_pid = 0;
	soft_handshake_open(conn);
	if (!conn->handshake)
		return;
	dapl_watch_change(conn->ia->core, &conn->socket, EPOLLIN);
	net_tcp_configure(conn->socket.fd, conn->ia->settings.tcp_timeout_ms);
}

static DAT_RETURN call_remotely(struct soft_conn *conn)
{
	struct soft_ia *ia = conn->ia;
	struct soft_handshake *handshake = conn->handshake;
	union dapl_address peer = conn->core->remote;

	handshake->local = false;
	handshake->step = SOFT_AWAITS_SOCKET;
	dapl_address_set_port(&peer, net_port(conn->core->qualifier));

	DAT_RETURN ret = soft_handshake_open_path(conn);

	if (ret != DAT_SUCCESS)
		return ret;

	int fd = net_calling_socket(ia->any_address ? NULL : &ia->core->address, &peer);

	if (fd < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_TEP);

	/* This comes first because epoll reports a socket that is not connecting as hung up. */
	int error = connect(fd, &peer.sa, dapl_address_size(&peer)) ? errno : 0;

	ret = watch(conn, fd, EPOLLOUT);
	if (ret != DAT_SUCCESS)
		return ret;
	soft_explain_port(conn->core, "does not answer: a firewall may be dropping its packets");
	if (error && error != EINPROGRESS && error != EINTR)
		fail_to_connect(conn, error);
	else
		finish_connecting(conn); /* on loopback it has already */
	return DAT_SUCCESS;
}

/* An error return means that the core has been told nothing. */
static DAT_RETURN call(struct soft_conn *conn)
{
	int fd = call_locally(conn);
	int error = errno;

	if (fd >= 0)
		return use_local_socket(conn, fd);
	conn->handshake->nearby = error != ENETUNREACH;
	if (error == EAGAIN) {
		dapl_timer_set(conn->ia->core, &conn->timer, dapl_now() + SOFT_RETRY_DELAY, dial);
	} else if (conn->ia->reach & SOFT_REMOTE) {
		return call_remotely(conn);
	} else if (error == ENETUNREACH) {
		dapl_conn_explain(conn->core, "this adapter reaches only processes on this host; "
					      "ofa-v2-shm-tcp reaches others too");
		soft_handshake_fail(conn, DAPL_CM_UNREACHABLE);
	} else if (error == ECONNREFUSED) {
		dapl_conn_explain(conn->core,
				  "no process of this user listens on that qualifier with shared "
				  "memory, on this host and in this network namespace");
		soft_handshake_fail(conn, DAPL_CM_REFUSED);
	} else {
		return dapl_errno_status(error, "socket", DAT_RESOURCE_TEP);
	}
	return DAT_SUCCESS;
}

static void dial(struct dapl_timer *timer)
{
	struct soft_conn *conn = container_of(timer, struct soft_conn, timer);

	if (call(conn) != DAT_SUCCESS)
		soft_handshake_fail(conn, DAPL_CM_REFUSED);
}

DAT_RETURN soft_connect(struct dapl_conn *core, const void *data, size_t size)
{
	struct soft_ia *ia = soft_ia(core->ia);
	char peer[INET6_ADDRSTRLEN];
	char own[INET6_ADDRSTRLEN];

	if (ia->reach & SOFT_REMOTE && !ia->any_address &&
	    core->remote.sa.sa_family != core->ia->address.sa.sa_family) {
		dapl_warn(core->ia,
			  "cannot connect to %s from %s, an address of another family; "
			  "DAPL_TCP_INTERFACE or dat.conf chooses the adapter's address",
			  dapl_address_text(&core->remote, peer),
			  dapl_address_text(&core->ia->address, own));
		return DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED);
	}

	struct soft_conn *conn = soft_handshake_new(ia);

	if (!conn)
		return dapl_errno_status(ENOMEM, "making a connection", DAT_RESOURCE_MEMORY);
	core->cm = conn;
	conn->core = core;
	soft_handshake_offer(conn, data, size);

	DAT_RETURN ret = call(conn);

	if (ret != DAT_SUCCESS)
		soft_conn_free(conn);
	return ret;
}
