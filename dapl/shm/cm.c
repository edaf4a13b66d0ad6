/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake. The listener sends BANNER and the active side sends REQUEST, neither waiting for
 * the other. Then come ACCEPT and READY, or REJECT. Closing the socket says everything else, so a
 * peer's death needs no case of its own.
 */
#include "base/user.h"
#include "shm/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define RETRY_DELAY (5 * DAPL_MS)
#define SEARCH_INTERVAL (100 * DAPL_MS)

/* Afterwards the link is destroyed, or waits only for its address handle to be freed. */
static void end(struct shm_link *link, enum dapl_cm_event event)
{
	if (link->conn) {
		dapl_cm_event(link->conn, event, NULL, 0);
	} else if (link->state == SHM_ESTABLISHED) {
		link->hung_up = true;
		dapl_watch_cancel(link->ia, &link->watch);
		shm_progress_link(link);
		shm_link_maintain_soon(link);
	} else {
		shm_link_destroy(link);
	}
}

/* For a failure that has set errno. If it is a limit that was hit, the user is told which. */
static void end_for_errno(struct shm_link *link, const char *step)
{
	int error = errno;

	dapl_errno_status(error, step, DAT_RESOURCE_MEMORY);
	if (link->conn)
		dapl_conn_explain(link->conn, "%s: %s", step, strerror(error));
	end(link, DAPL_CM_BROKEN);
}

static void refuse_version(struct shm_link *link, const struct shm_preamble *theirs)
{
	dapl_warn(
		link->ia,
		"no connection with process %d: it speaks version %d of the shm protocol with "
		"%d-bit pointers, and this process version %d with %zu-bit; use the same build of "
		"libdaplshm in both",
		link->peer_pid, theirs->version, theirs->pointer_size * 8, SHM_VERSION,
		sizeof(void *) * 8);
	end(link, DAPL_CM_INCOMPATIBLE);
}

static void compose_hello(struct shm_link *link, enum shm_message message, const void *data,
			  size_t size)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	link->hello = (struct shm_hello){
		.preamble = shm_preamble(message),
		.datagram = link->datagram,
		.doorbell = link->doorbell,
		.nonce = adapter->nonce,
		.nonce_address = (uintptr_t)&adapter->nonce,
		.rnr_timeout = soft_rnr_timeout(&link->ia->settings),
		.key_count = adapter->soft.keys.capacity,
		.bulk_size = shm_link_bulk_size(adapter),
		.size = size,
	};
	if (message != SHM_REJECT) {
		link->hello.endpoint = soft_ep(link->conn->ep)->access.by;
		link->hello.has_srq = link->conn->ep->srq != NULL;
	}
	if (size)
		memcpy(link->hello.data, data, size);
}

static void send_hello(struct dapl_timer *timer)
{
	struct shm_link *link = container_of(timer, struct shm_link, timer);
	struct shm_adapter *adapter = shm_adapter(link->ia);
	int fds[SHM_MAX_FDS] = { adapter->file };
	size_t count = 1;

	if (link->file >= 0)
		fds[count++] = link->file;
	if (adapter->export_file >= 0)
		fds[count++] = adapter->export_file;
	if (shm_socket_send(link->socket, &link->hello, sizeof(link->hello), fds, count)) {
		if (link->file >= 0)
			close(link->file);
		link->file = -1;
	} else if (errno == ETOOMANYREFS || errno == EAGAIN || errno == ENOBUFS) {
		/* A user may have only so many descriptors in flight. */
		dapl_timer_set(link->ia, timer, dapl_now() + RETRY_DELAY, send_hello);
	} else {
		end(link, DAPL_CM_REFUSED);
	}
}

static bool send_bare(struct shm_link *link, enum shm_message message)
{
	const struct shm_preamble preamble = shm_preamble(message);

	/* A peer that has gone is reported by its hang-up. */
	return shm_socket_send(link->socket, &preamble, sizeof(preamble), NULL, 0) ||
	       errno == EPIPE || errno == ECONNRESET;
}

/* The event comes first, so that no receive completes ahead of it. */
static void establish(struct shm_link *link, const void *data, size_t size)
{
	link->state = SHM_ESTABLISHED;
	soft_establish_begin(link->ia);
	if (link->datagram)
		dapl_cm_resolved(link->conn, link, link->peer_id.scope, data, size);
	else
		dapl_cm_event(link->conn, DAPL_CM_ESTABLISHED, data, size);
	shm_progress_start(link);
	soft_establish_end(link->ia);
}

static bool take_hello(struct shm_link *link, const struct shm_hello *hello, int file,
		       int *export_file)
{
	link->peer_doorbell = hello->doorbell;
	link->peer_id = hello->endpoint;
	link->rnr_timeout = hello->rnr_timeout;
	link->own_rnr_timeout = hello->has_srq || hello->datagram
					? DAPL_NEVER
					: soft_rnr_timeout(&link->ia->settings);
	link->peer = shm_peer_get(link->ia, link->peer_pid, hello, file, export_file);
	return link->peer;
}

static void take_request(struct shm_link *link, const struct shm_hello *hello, int *fds)
{
	struct dapl_sp *sp = link->pending.sp;
	struct dapl_conn_request request = {
		.cm = link,
		.remote = link->ia->address,
		.datagram = hello->datagram,
		.data = hello->data,
		.size = hello->size,
	};

	if (!take_hello(link, hello, fds[0], &fds[1])) {
		end_for_errno(link, "mapping a peer's shared memory");
		return;
	}
	dapl_pending_remove(&link->pending);
	link->datagram = hello->datagram;
	link->state = SHM_AWAITING_CONSUMER;
	link->conn = dapl_cm_request(sp, &request);
	if (link->conn)
		link->conn->remote_pid = link->peer_pid;
	else
		shm_link_destroy(link);
}

static void take_accept(struct shm_link *link, const struct shm_hello *hello, int *fds)
{
	if (!take_hello(link, hello, fds[0], &fds[2]) ||
	    !shm_link_map(link, fds[1], hello->bulk_size))
		end_for_errno(link, "mapping a peer's shared memory");
	else if (!send_bare(link, SHM_READY))
		end_for_errno(link, "sendmsg");
	else
		establish(link, hello->data, hello->size);
}

static void take_message(struct shm_link *link, const struct shm_hello *hello, size_t size,
			 int *fds)
{
	const struct shm_preamble *preamble = &hello->preamble;
	enum shm_link_state state = link->state;
	enum shm_message message = preamble->message;
	bool whole = size == sizeof(*hello) && shm_hello_valid(hello);

	if ((state == SHM_AWAITING_BANNER || state == SHM_AWAITING_REQUEST) &&
	    size >= sizeof(*preamble) &&
	    (preamble->version != SHM_VERSION || preamble->pointer_size != sizeof(void *))) {
		refuse_version(link, preamble);
	} else if (state == SHM_ESTABLISHED && message == SHM_WAKE_UP) {
		shm_progress_link(link);
	} else if (state == SHM_AWAITING_BANNER && message == SHM_BANNER) {
		link->state = SHM_AWAITING_REPLY;
	} else if (state == SHM_AWAITING_REQUEST && message == SHM_REQUEST && whole) {
		take_request(link, hello, fds);
	} else if (state == SHM_AWAITING_REPLY && message == SHM_ACCEPT && whole) {
		take_accept(link, hello, fds);
	} else if (state == SHM_AWAITING_REPLY && message == SHM_REJECT && whole) {
		dapl_cm_event(link->conn, DAPL_CM_REJECTED, hello->data, hello->size);
	} else if (state == SHM_AWAITING_READY && message == SHM_READY && link->file < 0) {
		establish(link, NULL, 0);
	} else {
		if (link->conn)
			dapl_conn_explain(link->conn, "the peer sent message %d out of turn",
					  message);
		end(link, DAPL_CM_BROKEN);
	}
}

/* `reset` says that the peer left a message of ours unread. */
static void take_hang_up(struct shm_link *link, uint32_t events, bool reset)
{
	if (link->state == SHM_AWAITING_BANNER && !reset) {
		/* Version 1 has no banner. It reads a request of another version, and hangs up. */
		refuse_version(link, &(struct shm_preamble){ 0, 1, sizeof(void *) });
	} else if (link->state == SHM_AWAITING_BANNER || link->state == SHM_AWAITING_REPLY) {
		end(link, DAPL_CM_REFUSED);
	} else if (link->state == SHM_ESTABLISHED && link->datagram && !(events & EPOLLHUP)) {
		/* The peer has freed its address handle. It sends no more, but still receives. */
		dapl_watch_change(link->ia, &link->watch, 0);
	} else {
		end(link, DAPL_CM_DISCONNECTED);
	}
}

static void on_socket(struct dapl_watch *watch, uint32_t events)
{
	struct shm_link *link = container_of(watch, struct shm_link, watch);
	struct shm_hello hello;
	int fds[SHM_MAX_FDS];
	ssize_t size = shm_socket_receive(link->socket, &hello, sizeof(hello), fds);

	if (size > 0)
		take_message(link, &hello, size, fds);
	else if (!size || errno == ECONNRESET)
		take_hang_up(link, events, size < 0);
	else if (errno != EAGAIN)
		end_for_errno(link, "receiving a peer's shared memory");
	for (int i = 0; i < SHM_MAX_FDS; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static void drop_pending(struct dapl_pending *pending)
{
	shm_link_destroy(container_of(pending, struct shm_link, pending));
}

static void on_accepted(struct dapl_sp *sp, int socket, const union dapl_address *from)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct shm_link *link = shm_link_new(ia, socket);

	(void)from;
	if (!link)
		return;
	if (!dapl_user_owns_peer(socket, &link->peer_pid) || !send_bare(link, SHM_BANNER) ||
	    dapl_watch_add(ia, &link->watch, socket, EPOLLIN, on_socket) != DAT_SUCCESS) {
		shm_link_destroy(link);
		return;
	}
	link->state = SHM_AWAITING_REQUEST;
	dapl_pending_add(&link->pending, sp, drop_pending);
	on_socket(&link->watch, EPOLLIN);
}

DAT_RETURN shm_listen(struct dapl_sp *sp)
{
	struct dapl_listener *listener = calloc(1, sizeof(*listener));
	struct shm_name name = shm_listener_name(shm_adapter(sp->obj.ia)->user, sp->qualifier);

	if (!listener)
		return DAPL_NO_MEMORY;

	DAT_RETURN ret =
		dapl_listener_open(listener, sp, shm_socket_new(), (struct sockaddr *)&name.address,
				   name.size, on_accepted);

	if (ret == DAT_SUCCESS)
		sp->cm = listener;
	else
		free(listener);
	return ret;
}

void shm_unlisten(struct dapl_sp *sp)
{
	dapl_listener_close(sp->cm);
	free(sp->cm);
}

/* Returns 0, EAGAIN if the listener's backlog is full, or another errno. */
static int connect_as(struct shm_link *link, uid_t user)
{
	if (link->socket < 0)
		link->socket = shm_socket_new();
	if (link->socket < 0 ||
	    !shm_socket_connect(link->socket, shm_listener_name(user, link->conn->qualifier)))
		return errno;
	if (dapl_user_owns_peer(link->socket, &link->peer_pid))
		return 0;
	close(link->socket);
	link->socket = -1;
	return ECONNREFUSED;
}

/*
 * A process can learn its user's id only one namespace out. So in nested user namespaces our own
 * user may listen under another name, which is searched for now and then, and remembered.
 */
static int find_listener(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);
	int error = connect_as(link, adapter->user);
	uid_t users[8];

	if (error == ECONNREFUSED && adapter->other_name != adapter->user)
		error = connect_as(link, adapter->other_name);
	if (error != ECONNREFUSED || dapl_now() < adapter->next_search)
		return error;

	size_t count = shm_listener_users(link->conn->qualifier, users, ARRAY_SIZE(users));

	adapter->next_search = dapl_now() + SEARCH_INTERVAL;
	for (size_t i = 0; i < count && error == ECONNREFUSED; i++) {
		if (users[i] == adapter->user)
			continue;
		error = connect_as(link, users[i]);
		if (!error)
			adapter->other_name = users[i];
	}
	return error;
}

static void try_to_connect(struct dapl_timer *timer)
{
	struct shm_link *link = container_of(timer, struct shm_link, timer);
	int error = find_listener(link);

	if (error == EAGAIN) {
		dapl_timer_set(link->ia, timer, dapl_now() + RETRY_DELAY, try_to_connect);
	} else if (error || dapl_watch_add(link->ia, &link->watch, link->socket, EPOLLIN,
					   on_socket) != DAT_SUCCESS) {
		end(link, DAPL_CM_REFUSED);
	} else {
		link->conn->remote_pid = link->peer_pid;
		link->state = SHM_AWAITING_BANNER;
		send_hello(timer);
	}
}

/* An address is this host's if a socket can be bound to it. */
static bool is_local(union dapl_address address)
{
	if (dapl_address_means_this_host(&address))
		return true;

	int probe = socket(address.sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0)
		return false;
	dapl_address_set_port(&address, 0);

	bool local = !bind(probe, &address.sa, dapl_address_size(&address));

	close(probe);
	return local;
}

DAT_RETURN shm_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	bool local = is_local(conn->remote);
	int socket = shm_socket_new();

	if (socket < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_MEMORY);

	struct shm_link *link = shm_link_new(conn->ia, socket);

	if (!link)
		return DAPL_NO_MEMORY;
	conn->cm = link;
	link->conn = conn;
	link->datagram = conn->datagram;
	compose_hello(link, SHM_REQUEST, data, size);
	if (local) {
		try_to_connect(&link->timer);
	} else {
		dapl_conn_explain(conn, "the shm provider reaches only processes on this host");
		end(link, DAPL_CM_UNREACHABLE);
	}
	return DAT_SUCCESS;
}

DAT_RETURN shm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct shm_link *link = conn->cm;

	compose_hello(link, SHM_ACCEPT, data, size);

	int file = shm_file_create("dapl-shm-link", shm_link_file_size(link->hello.bulk_size));

	if (file < 0 || !shm_link_map(link, file, link->hello.bulk_size)) {
		DAT_RETURN ret = dapl_errno_status(errno, "making a connection's shared memory",
						   DAT_RESOURCE_MEMORY);

		if (file >= 0)
			close(file);
		return ret;
	}
	link->file = file;
	link->state = SHM_AWAITING_READY;
	send_hello(&link->timer);
	return DAT_SUCCESS;
}

void shm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct shm_link *link = conn->cm;

	compose_hello(link, SHM_REJECT, data, size);
	shm_socket_send(link->socket, &link->hello, sizeof(link->hello), NULL, 0);
}

void shm_release(struct dapl_conn *conn)
{
	struct shm_link *link = conn->cm;

	/* A link that is in use goes when its endpoint is detached, or with its address handle. */
	link->conn = NULL;
	if (!link->endpoint && link->state != SHM_ESTABLISHED)
		shm_link_destroy(link);
}
