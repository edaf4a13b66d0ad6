/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake of hello.h, once there is a socket. None of it blocks. It reads no byte beyond a
 * message, since frames may follow on the same socket.
 */
#include "soft/handshake.h"

#include "net/tcp.h"

#include <ctype.h>
#include <stdio.h>

#define SHARE_THE_SECRET                                                                           \
	"the secrets differ: give both ends the same ~/.dapl-secret, or the same DAPL_SECRET"

struct soft_conn *soft_handshake_new(struct soft_ia *ia)
{
	struct soft_handshake *handshake = calloc(1, sizeof(*handshake));
	struct soft_conn *conn = handshake ? soft_conn_new(ia) : NULL;

	if (!conn) {
		free(handshake);
		return NULL;
	}

	struct soft_hello *ours = &handshake->ours;

	conn->handshake = handshake;
	handshake->conn = conn;
	handshake->ring_file = -1;
	memcpy(ours->magic, SOFT_MAGIC, sizeof(ours->magic));
	ours->version = SOFT_VERSION;
	ours->authenticates = ia->settings.authenticate;
	ours->pointer_size = sizeof(void *);
	memcpy(ours->fabric, ia->fabric_name, sizeof(ours->fabric));
	return conn;
}

void soft_handshake_fail(struct soft_conn *conn, enum dapl_cm_event event)
{
	if (conn->core)
		dapl_cm_event(conn->core, event, NULL, 0);
	else
		soft_conn_free(conn);
}

void soft_explain_port(struct dapl_conn *core, const char *outcome)
{
	char own[INET6_ADDRSTRLEN];

	dapl_conn_explain(core,
			  "TCP port %u there %s; this adapter has %s, and DAPL_TCP_INTERFACE "
			  "chooses the interface on each host",
			  net_port(core->qualifier), outcome,
			  dapl_address_text(&core->ia->address, own));
}

/* Tells the user why these two cannot connect, in the way that suits this end. */
static void complain(struct soft_conn *conn, const char *cause)
{
	char peer[INET6_ADDRSTRLEN];

	if (conn->core)
		dapl_conn_explain(conn->core, "%s", cause);
	else if (conn->handshake->local)
		dapl_warn(conn->ia->core, "refused process %d: %s", conn->handshake->local_pid,
			  cause);
	else
		dapl_warn(conn->ia->core, "refused %s: %s",
			  dapl_address_text(&conn->handshake->peer, peer), cause);
}

/* For a failure that has set errno. If it is a limit that was hit, the user is told which. */
static void fail_for_errno(struct soft_conn *conn, const char *step)
{
	int error = errno;

	dapl_errno_status(error, step, DAT_RESOURCE_MEMORY);
	if (conn->core)
		dapl_conn_explain(conn->core, "%s: %s", step, strerror(error));
	soft_handshake_fail(conn, DAPL_CM_BROKEN);
}

/* A socket that has sent so little has room. If the peer has gone, the next read will show it. */
static void transmit(struct dapl_timer *timer)
{
	struct soft_conn *conn = container_of(timer, struct soft_conn, timer);
	struct soft_handshake *handshake = conn->handshake;
	const struct soft_hello *ours = &handshake->ours;
	bool files = handshake->local && (ours->type == SOFT_REQUEST || ours->type == SOFT_ACCEPT);
	const int fds[SHM_MAX_FDS] = { conn->ia->board_file, handshake->ring_file };

	if (shm_socket_send(conn->socket.fd, ours, soft_hello_size(ours), files ? fds : NULL)) {
		dapl_close(handshake->ring_file);
		handshake->ring_file = -1;
	} else if (files && (errno == ETOOMANYREFS || errno == EAGAIN || errno == ENOBUFS)) {
		dapl_timer_set(conn->ia->core, timer, dapl_now() + SOFT_RETRY_DELAY, transmit);
	} else if (errno != EPIPE && errno != ECONNRESET) {
		shutdown(conn->socket.fd, SHUT_RDWR);
	}
}

static void send_message(struct soft_conn *conn, enum soft_message type)
{
	conn->handshake->ours.type = type;
	transmit(&conn->timer);
}

void soft_handshake_refuse(struct soft_conn *conn, enum soft_reason reason)
{
	conn->handshake->ours.reason = reason;
	send_message(conn, SOFT_REFUSE);
	soft_handshake_fail(conn, DAPL_CM_INCOMPATIBLE);
}

static const char *path_name(const char *fabric)
{
	return fabric[0] ? fabric : "plain sockets";
}

/* For a reason that lasts, whichever end found it. */
static void explain_reason(struct soft_conn *conn, enum soft_reason reason, bool ours)
{
	char text[2 * SOFT_MAX_NAME + 64];

	snprintf(text, sizeof(text), "the peer uses %s, and this adapter uses %s",
		 path_name(conn->handshake->theirs.fabric), path_name(conn->ia->fabric_name));
	if (reason == SOFT_WRONG_FABRIC)
		complain(conn, text);
	else if (reason == SOFT_WRONG_AUTH)
		complain(conn, "only one end has DAPL_AUTH=0: set it at both ends, or at neither");
	else if (reason == SOFT_WRONG_SECRET)
		complain(conn, SHARE_THE_SECRET);
	else
		complain(conn, ours ? conn->ia->secret.problem
				    : "the peer cannot read its secret, so " SHARE_THE_SECRET);
}

static void refuse_for_good(struct soft_conn *conn, enum soft_reason reason)
{
	explain_reason(conn, reason, true);
	soft_handshake_refuse(conn, reason);
}

/* Proving the secret */

static bool authenticates(const struct soft_conn *conn)
{
	return conn->ia->settings.authenticate && !conn->handshake->local;
}

static bool make_nonce(struct soft_conn *conn, uint8_t nonce[SOFT_NONCE_SIZE])
{
	if (authenticates(conn) && getrandom(nonce, SOFT_NONCE_SIZE, 0) != SOFT_NONCE_SIZE) {
		fail_for_errno(conn, "getrandom");
		return false;
	}
	memcpy(conn->handshake->ours.nonce, nonce, SOFT_NONCE_SIZE);
	return true;
}

/* These three return false if they have refused the peer. */
static bool load_secret(struct soft_conn *conn)
{
	if (!authenticates(conn) || soft_secret_load(&conn->ia->secret))
		return true;
	refuse_for_good(conn, SOFT_NO_SECRET);
	return false;
}

static bool check_proof(struct soft_conn *conn, bool callers)
{
	const struct soft_handshake *handshake = conn->handshake;

	if (!authenticates(conn) || soft_secret_check(&conn->ia->secret, &handshake->transcript,
						      callers, handshake->theirs.proof))
		return true;
	refuse_for_good(conn, SOFT_WRONG_SECRET);
	return false;
}

static bool check_terms(struct soft_conn *conn)
{
	const struct soft_hello *theirs = &conn->handshake->theirs;
	bool same_fabric = strcmp(theirs->fabric, conn->ia->fabric_name) == 0;

	if (same_fabric && theirs->authenticates == conn->ia->settings.authenticate)
		return true;
	refuse_for_good(conn, same_fabric ? SOFT_WRONG_AUTH : SOFT_WRONG_FABRIC);
	return false;
}

static void prove(struct soft_conn *conn, bool caller)
{
	if (authenticates(conn))
		soft_secret_prove(&conn->ia->secret, &conn->handshake->transcript, caller,
				  conn->handshake->ours.proof);
}

static void send_request(struct soft_conn *conn)
{
	conn->handshake->step = SOFT_AWAITS_ANSWER;
	send_message(conn, SOFT_REQUEST);
}

void soft_handshake_open(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;

	handshake->received = 0;
	if (handshake->local) {
		dapl_conn_explain(conn->core,
				  "process %d listens, but has not accepted the request",
				  handshake->local_pid);
		send_request(conn);
		return;
	}
	soft_explain_port(conn->core, "was reached, but its program has not accepted the request");
	handshake->transcript.qualifier = handshake->ours.qualifier;
	handshake->step = SOFT_AWAITS_CHALLENGE;
	if (make_nonce(conn, handshake->transcript.caller_nonce))
		send_message(conn, SOFT_HELLO);
}

static void take_hello(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;

	/* Several qualifiers fold into one port. */
	if (le64toh(handshake->theirs.qualifier) != handshake->pending.sp->qualifier) {
		soft_handshake_refuse(conn, SOFT_NO_LISTENER);
		return;
	}
	if (!check_terms(conn) || !load_secret(conn) ||
	    !make_nonce(conn, handshake->transcript.listener_nonce))
		return;
	memcpy(handshake->transcript.caller_nonce, handshake->theirs.nonce, SOFT_NONCE_SIZE);
	handshake->transcript.qualifier = handshake->theirs.qualifier;
	prove(conn, false);
	dapl_pending_set_silent(&handshake->pending, false);
	handshake->step = SOFT_AWAITS_REQUEST;
	send_message(conn, SOFT_CHALLENGE);
}

static void take_challenge(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;

	memcpy(handshake->transcript.listener_nonce, handshake->theirs.nonce, SOFT_NONCE_SIZE);
	if (!check_terms(conn) || !load_secret(conn) || !check_proof(conn, false))
		return;
	prove(conn, true);
	send_request(conn);
}

/* Joining the paths */

static void set_private_data(struct soft_hello *ours, const void *data, size_t size)
{
	if (size)
		memcpy(ours->data, data, size);
	ours->data_size = htole32(size);
}

DAT_RETURN soft_handshake_open_path(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;
	struct soft_ia *ia = conn->ia;
	int error = 0;

	if (handshake->local) {
		handshake->ring_file = shm_ring_create(&conn->ring, ia->settings.bulk_kib << 10);
		error = handshake->ring_file < 0 ? errno : 0;
	} else if (!conn->stream.in && !net_stream_open(&conn->stream)) {
		error = errno;
	} else if (ia->fabric && !conn->stream.fabric) {
		error = fabric_stream_open(ia->fabric, conn, &conn->stream.fabric,
					   &handshake->ours.stream);
	}
	return error ? dapl_errno_status(error, "making a connection's buffers",
					 DAT_RESOURCE_MEMORY)
		     : DAT_SUCCESS;
}

void soft_handshake_offer(struct soft_conn *conn, const void *data, size_t size)
{
	struct soft_hello *ours = &conn->handshake->ours;
	struct dapl_conn *core = conn->core;
	struct soft_ep *ep = soft_ep(core->ep);

	ours->datagram = core->datagram;
	ours->qualifier = htole64(core->qualifier);
	ours->qpn = htole32(ep->by.scope);
	ours->zone = htole32(ep->by.zone);
	ours->pid = htole32(conn->ia->pid);
	ours->pid_namespace = htole64(conn->ia->pid_namespace);
	ours->connection = htole32(conn->id);
	ours->keys = htole32(conn->ia->own.keys);
	ours->board = htole64(conn->ia->own.name);
	ours->bulk_size = htole32(conn->ring.bulk_size);
	gethostname(ours->host, sizeof(ours->host) - 1);
	set_private_data(ours, data, size);
	if (core->datagram)
		soft_datagram_enable(ep);
}

static bool map_board(struct soft_conn *conn, int file)
{
	const struct soft_handshake *handshake = conn->handshake;
	const struct soft_hello *theirs = &handshake->theirs;
	struct shm_ring *ring = &conn->ring;

	ring->peer.keys = le32toh(theirs->keys);
	ring->peer.name = le64toh(theirs->board);
	ring->peer_connection = le32toh(theirs->connection);
	ring->peer_endpoint = (struct soft_accessor){ le32toh(theirs->zone), le32toh(theirs->qpn) };
	/* An owner watches its visitors by their ids, and shares an iovec with them. */
	if (conn->ia->settings.cross_memory && theirs->pointer_size == sizeof(void *) &&
	    (pid_t)le32toh(theirs->pid) == handshake->local_pid)
		ring->peer_pid = handshake->local_pid;
	return shm_board_map(&ring->peer, file);
}

static void describe_peer(struct soft_conn *conn)
{
	const struct soft_handshake *handshake = conn->handshake;
	struct dapl_conn *core = conn->core;
	const char *fabric = conn->ia->fabric_name;

	core->path = handshake->local ? "shm" : fabric[0] ? fabric : "tcp";
	core->remote_is_local = handshake->local_pid || (conn->ia->pid_namespace &&
							 le64toh(handshake->theirs.pid_namespace) ==
								 conn->ia->pid_namespace);
	core->remote_pid = handshake->local_pid
				   ? handshake->local_pid
				   : (pid_t)(le32toh(handshake->theirs.pid) & INT32_MAX);
	memcpy(core->remote_host, handshake->theirs.host, sizeof(handshake->theirs.host));
	snprintf(conn->peer_name, sizeof(conn->peer_name), "process %d on %s", core->remote_pid,
		 core->remote_host);
	dapl_address_gid(&core->remote, conn->peer_gid);
}

static void take_request(struct soft_conn *conn, const int fds[SHM_MAX_FDS])
{
	struct soft_handshake *handshake = conn->handshake;
	const struct dapl_conn_request request = {
		.cm = conn,
		.remote = handshake->peer,
		.remote_port = dapl_address_port(&handshake->peer),
		.datagram = handshake->theirs.datagram,
		.data = handshake->theirs.data,
		.size = le32toh(handshake->theirs.data_size),
	};

	if (!check_proof(conn, true))
		return;
	if (handshake->local && !map_board(conn, fds[0])) {
		fail_for_errno(conn, "mapping a peer's shared memory");
		return;
	}
	dapl_pending_remove(&handshake->pending);
	handshake->step = SOFT_AWAITS_CONSUMER;
	conn->core = dapl_cm_request(handshake->pending.sp, &request);
	if (conn->core)
		describe_peer(conn);
	else
		soft_handshake_refuse(conn, SOFT_NO_LISTENER);
}

/* False if the handshake has failed. */
static bool join_fabric(struct soft_conn *conn)
{
	if (!conn->stream.fabric)
		return true;
	errno = fabric_stream_join(conn->stream.fabric, &conn->handshake->theirs.stream);
	if (!errno)
		return true;
	dapl_conn_explain(conn->core, "the fabric cannot reach the peer: %m");
	soft_handshake_fail(conn, DAPL_CM_UNREACHABLE);
	return false;
}

DAT_RETURN soft_accept(struct dapl_conn *core, const void *data, size_t size)
{
	struct soft_conn *conn = core->cm;
	DAT_RETURN ret = soft_handshake_open_path(conn);

	if (ret != DAT_SUCCESS)
		return ret;
	soft_handshake_offer(conn, data, size);
	conn->handshake->step = SOFT_AWAITS_READY;
	if (!conn->handshake->local)
		net_tcp_configure(conn->socket.fd, conn->ia->settings.tcp_timeout_ms);
	if (join_fabric(conn))
		send_message(conn, SOFT_ACCEPT);
	return DAT_SUCCESS;
}

static void establish(struct soft_conn *conn)
{
	struct dapl_conn *core = conn->core;
	const struct soft_hello *theirs = &conn->handshake->theirs;
	size_t size = le32toh(theirs->data_size);

	/* Sending this comes first, since frames may follow it as soon as the path is prepared. */
	if (core->active)
		send_message(conn, SOFT_READY);
	if (!soft_conn_prepare(conn, core->ep)) {
		fail_for_errno(conn, "epoll_ctl");
		return;
	}
	if (core->datagram)
		dapl_cm_resolved(core, conn, le32toh(theirs->qpn), theirs->data, size);
	else
		dapl_cm_event(core, DAPL_CM_ESTABLISHED, theirs->data, size);
	soft_handshake_free(conn);
	soft_conn_start(conn);
}

static void take_accept(struct soft_conn *conn, const int fds[SHM_MAX_FDS])
{
	const struct soft_handshake *handshake = conn->handshake;

	describe_peer(conn);
	if (handshake->local &&
	    (!map_board(conn, fds[0]) ||
	     !shm_ring_map(&conn->ring, fds[1], le32toh(handshake->theirs.bulk_size))))
		fail_for_errno(conn, "mapping a peer's shared memory");
	else if (join_fabric(conn))
		establish(conn);
}

/* Ending */

void soft_reject(struct dapl_conn *core, const void *data, size_t size)
{
	struct soft_conn *conn = core->cm;

	set_private_data(&conn->handshake->ours, data, size);
	send_message(conn, SOFT_REJECT);
}

void soft_release(struct dapl_conn *core)
{
	struct soft_conn *conn = core->cm;

	conn->core = NULL;
	if (!conn->established) {
		const struct soft_handshake *handshake = conn->handshake;

		if (soft_peer_may_be_connected(conn))
			soft_send_aside(conn, (struct soft_frame){ .type = SOFT_BYE });
		if (handshake->step == SOFT_AWAITS_CONSUMER && handshake->ours.type != SOFT_REJECT)
			soft_handshake_refuse(conn, SOFT_NO_LISTENER);
		else
			soft_conn_free(conn);
	} else if (!conn->datagram) { /* an address handle lives on */
		soft_conn_close(conn);
	}
}

static bool is_caller(const struct soft_conn *conn)
{
	return conn->handshake->step <= SOFT_AWAITS_ANSWER;
}

static void take_refusal(struct soft_conn *conn)
{
	enum soft_reason reason = conn->handshake->theirs.reason;

	if (reason > SOFT_BUSY) {
		explain_reason(conn, reason, false);
		soft_handshake_fail(conn, DAPL_CM_INCOMPATIBLE);
		return;
	}
	if (is_caller(conn) && conn->handshake->local)
		dapl_conn_explain(conn->core,
				  "process %d stopped listening, or its backlog is full",
				  conn->handshake->local_pid);
	else if (is_caller(conn))
		soft_explain_port(conn->core,
				  "has no listener for the qualifier, or its backlog is full");
	soft_handshake_fail(conn, DAPL_CM_REFUSED);
}

/* The peer does not speak this version. A stranger at a TCP port is not worth a line. */
static void take_foreign(struct soft_conn *conn, const struct soft_hello *hello)
{
	char text[160];

	snprintf(text, sizeof(text),
		 "the peer speaks version %d of the protocol, and this library version %d: "
		 "install the same release at both ends",
		 hello ? hello->version : 0, SOFT_VERSION);
	if (hello)
		complain(conn, text);
	else if (conn->handshake->local)
		complain(conn, "the peer speaks another protocol: use the same release in both");
	else if (is_caller(conn))
		soft_explain_port(conn->core,
				  "belongs to some other kind of server, or to another release");
	soft_handshake_refuse(conn, SOFT_NO_LISTENER);
}

/* A listener of ours answers whatever it has read, so a clean hang-up comes from something else. */
static void take_hang_up(struct soft_conn *conn, int error)
{
	const struct soft_handshake *handshake = conn->handshake;

	if (!is_caller(conn)) {
		soft_handshake_fail(conn, DAPL_CM_DISCONNECTED);
	} else if (!error && handshake->step == SOFT_AWAITS_CHALLENGE) {
		take_foreign(conn, NULL);
	} else if (soft_is_host_down(error)) {
		soft_explain_port(conn->core, "was reached, but its host has stopped answering");
		soft_handshake_fail(conn, DAPL_CM_UNREACHABLE);
	} else if (error && error != ECONNRESET && error != EPIPE) {
		fail_for_errno(conn, "recvmsg");
	} else {
		dapl_conn_explain(conn->core,
				  "the listener hung up without an answer: it has ended, "
				  "or is out of descriptors (ulimit -n)");
		soft_handshake_fail(conn, DAPL_CM_REFUSED);
	}
}

static void make_printable(char name[SOFT_MAX_NAME])
{
	name[SOFT_MAX_NAME - 1] = '\0';
	for (; *name; name++)
		if (!isascii(*name) || iscntrl(*name))
			*name = '?';
}

static void take_message(struct soft_conn *conn, const int fds[SHM_MAX_FDS])
{
	struct soft_handshake *handshake = conn->handshake;
	struct soft_hello *theirs = &handshake->theirs;
	enum soft_step step = handshake->step;
	enum soft_message type = handshake->arriving.type;

	/* A short message overwrites only the start of the one before it. */
	memcpy(theirs, &handshake->arriving, soft_hello_size(&handshake->arriving));
	make_printable(theirs->fabric);
	make_printable(theirs->host);

	bool whole = le32toh(theirs->data_size) <= sizeof(theirs->data);

	if (type == SOFT_REFUSE) {
		take_refusal(conn);
	} else if (step == SOFT_AWAITS_HELLO && type == SOFT_HELLO) {
		take_hello(conn);
	} else if (step == SOFT_AWAITS_CHALLENGE && type == SOFT_CHALLENGE) {
		take_challenge(conn);
	} else if (step == SOFT_AWAITS_REQUEST && type == SOFT_REQUEST && whole) {
		take_request(conn, fds);
	} else if (step == SOFT_AWAITS_ANSWER && type == SOFT_ACCEPT && whole) {
		take_accept(conn, fds);
	} else if (step == SOFT_AWAITS_ANSWER && type == SOFT_REJECT && whole) {
		/* Releasing the connection frees the message. */
		struct soft_hello copy = *theirs;

		dapl_cm_event(conn->core, DAPL_CM_REJECTED, copy.data, le32toh(copy.data_size));
	} else if (step == SOFT_AWAITS_READY && type == SOFT_READY && handshake->ring_file < 0) {
		establish(conn);
	} else if (step == SOFT_AWAITS_CHALLENGE && type == SOFT_HELLO) {
		/* With no listener there, TCP can connect a socket to itself. */
		soft_explain_port(conn->core, "has no listener");
		soft_handshake_fail(conn, DAPL_CM_REFUSED);
	} else {
		if (conn->core)
			dapl_conn_explain(conn->core, "the peer sent message %d out of turn", type);
		soft_handshake_fail(conn, DAPL_CM_BROKEN);
	}
}

/* A short message may have another behind it, as when a REFUSE follows a CHALLENGE. */
static size_t most_to_read(const struct soft_handshake *handshake)
{
	return handshake->step == SOFT_AWAITS_ANSWER || handshake->step == SOFT_AWAITS_REQUEST
		       ? sizeof(struct soft_hello)
		       : SOFT_SHORT_HELLO;
}

/* Returns what soft_handshake_receive() does. */
static bool take_bytes(struct soft_conn *conn, const int fds[SHM_MAX_FDS])
{
	struct soft_handshake *handshake = conn->handshake;
	const struct soft_hello *hello = &handshake->arriving;
	size_t size = handshake->received;

	if (memcmp(hello->magic, SOFT_MAGIC, DAPL_MIN(size, sizeof(hello->magic))) != 0) {
		take_foreign(conn, NULL);
	} else if (size > sizeof(hello->magic) && hello->version != SOFT_VERSION) {
		take_foreign(conn, hello);
	} else if (size >= SOFT_SHORT_HELLO && size == soft_hello_size(hello)) {
		handshake->received = 0;
		if (is_caller(conn) && hello->type == SOFT_REFUSE && hello->reason == SOFT_BUSY)
			return true;
		take_message(conn, fds);
	} else if (handshake->local || size == most_to_read(handshake) ||
		   (size >= SOFT_SHORT_HELLO && size > soft_hello_size(hello))) {
		soft_handshake_fail(conn, DAPL_CM_BROKEN);
	}
	return false;
}

bool soft_handshake_receive(struct soft_conn *conn)
{
	struct soft_handshake *handshake = conn->handshake;
	size_t most = most_to_read(handshake);
	int fds[SHM_MAX_FDS] = { -1, -1 };
	bool again = false;
	ssize_t size = shm_socket_receive(conn->socket.fd,
					  (char *)&handshake->arriving + handshake->received,
					  most - handshake->received, fds);

	if (size > 0) {
		handshake->received += size;
		again = take_bytes(conn, fds);
	} else if (size && errno == EMFILE) {
		fail_for_errno(conn, "receiving a peer's shared memory");
	} else if (!size || errno != EAGAIN) {
		take_hang_up(conn, size ? errno : 0);
	}
	for (int i = 0; i < SHM_MAX_FDS; i++)
		dapl_close(fds[i]);
	return again;
}
