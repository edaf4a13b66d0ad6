/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake: REQUEST, then ACCEPT and READY, or REJECT. Closing the socket says all else, so a
 * peer's death needs no case of its own.
 */
#include "base/log.h"
#include "common/provider.h"
#include "shm/shm.h"
#include "shm/socket.h"
#include "soft/soft.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RETRY_DELAY (5 * DAPL_MS)

/* The link is destroyed, or waits only for its address handle to be freed. */
static void end(struct shm_link *link, enum dapl_cm_event event)
{
	if (link->conn) {
		dapl_cm_event(link->conn, event, NULL, 0);
	} else if (link->state == SHM_ESTABLISHED) {
		dapl_watch_cancel(link->ia, &link->watch);
		shm_progress_link(link);
		shm_link_remind(link);
	} else {
		shm_link_destroy(link);
	}
}

static void compose(struct shm_link *link, enum shm_word word, const void *data, size_t size)
{
	struct dapl_ia *ia = link->ia;
	struct shm_adapter *adapter = shm_adapter(ia);
	uint32_t bulk_size = (uint32_t)shm_adapter(ia)->settings.shm_bulk_kib * 1024;

	link->hello = (struct shm_hello){
		.word = word,
		.version = SHM_VERSION,
		.pointer_size = sizeof(void *),
		.datagram = link->datagram,
		.bell = link->bell,
		.nonce = adapter->nonce,
		.nonce_address = (uintptr_t)&adapter->nonce,
		.patience = soft_rnr_timeout(&ia->settings),
		.bulk_size = 1U << (31 - __builtin_clz(bulk_size)),
		.size = size,
	};
	if (word != SHM_REJECT)
		link->hello.endpoint = shm_endpoint(link->conn->ep)->soft.access.by;
	if (size)
		memcpy(link->hello.data, data, size);
}

static void send_hello(struct dapl_timer *timer)
{
	struct shm_link *link = container_of(timer, struct shm_link, timer);
	struct shm_adapter *adapter = shm_adapter(link->ia);
	int fds[] = { adapter->file, adapter->wake_fd, link->file };

	if (shm_socket_send(link->socket, &link->hello, sizeof(link->hello), fds,
			    link->file < 0 ? 2 : 3)) {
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

/* The event comes first, so that no receive completes ahead of it. */
static void establish(struct shm_link *link, const void *data, size_t size)
{
	link->state = SHM_ESTABLISHED;
	if (link->datagram)
		dapl_cm_resolved(link->conn, link, link->peer_id.scope, data, size);
	else
		dapl_cm_event(link->conn, DAPL_CM_ESTABLISHED, data, size);
	shm_progress_start(link);
}

static bool take_request(struct shm_link *link, const struct shm_hello *hello, int *fds)
{
	struct dapl_conn_request request = {
		.cm = link,
		.remote = link->ia->address,
		.datagram = hello->datagram,
		.data = hello->data,
		.size = hello->size,
	};

	if (fds[1] < 0 || !shm_link_meet(link, hello, fds[0], &fds[1]))
		return false;
	dapl_pending_remove(&link->pending);
	link->datagram = hello->datagram;
	link->state = SHM_DECIDING;
	link->conn = dapl_cm_request(link->pending.sp, &request);
	return link->conn;
}

static bool take_accept(struct shm_link *link, const struct shm_hello *hello, int *fds)
{
	const char word = SHM_READY;

	if (fds[2] < 0 || !shm_link_meet(link, hello, fds[0], &fds[1]) ||
	    !shm_link_map(link, fds[2], hello->bulk_size))
		return false;
	/* A peer that has gone is reported by its hang-up. One that lives would wait for the word.
	 */
	if (!shm_socket_send(link->socket, &word, sizeof(word), NULL, 0) && errno != EPIPE &&
	    errno != ECONNRESET)
		return false;
	establish(link, hello->data, hello->size);
	return true;
}

static void take_word(struct shm_link *link, const struct shm_hello *hello, size_t size, int *fds)
{
	bool whole = size == sizeof(*hello) && shm_hello_valid(hello);

	if (link->state == SHM_ESTABLISHED && hello->word == SHM_NUDGE) {
		shm_progress_link(link);
	} else if (link->state == SHM_ACCEPTING && hello->word == SHM_READY && link->file < 0) {
		establish(link, NULL, 0);
	} else if (link->state == SHM_GREETING && whole && hello->word == SHM_REQUEST) {
		if (!take_request(link, hello, fds))
			shm_link_destroy(link);
	} else if (link->state == SHM_REQUESTING && whole && hello->word == SHM_ACCEPT) {
		if (!take_accept(link, hello, fds))
			end(link, DAPL_CM_BROKEN);
	} else if (link->state == SHM_REQUESTING && whole && hello->word == SHM_REJECT) {
		dapl_cm_event(link->conn, DAPL_CM_REJECTED, hello->data, hello->size);
	} else {
		dapl_log(DAPL_LOG_CM, "link %p: word %d is out of turn, or of another version",
			 (void *)link, hello->word);
		link->hung_up = link->datagram;
		end(link, DAPL_CM_BROKEN);
	}
}

static void on_socket(struct dapl_watch *watch, uint32_t events)
{
	struct shm_link *link = container_of(watch, struct shm_link, watch);
	struct shm_hello hello;
	int fds[SHM_MAX_FDS];
	ssize_t size = shm_socket_receive(link->socket, &hello, sizeof(hello), fds);

	if (size > 0) {
		take_word(link, &hello, size, fds);
	} else if (!size && link->datagram && link->state == SHM_ESTABLISHED &&
		   !(events & EPOLLHUP)) {
		/* The peer will send no more, but still receives. */
		dapl_watch_change(link->ia, watch, 0);
	} else if (!size || errno != EAGAIN) {
		link->hung_up = true;
		end(link, link->state == SHM_REQUESTING ? DAPL_CM_REFUSED : DAPL_CM_DISCONNECTED);
	}
	for (int i = 0; i < SHM_MAX_FDS; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static void drop(struct dapl_pending *pending)
{
	shm_link_destroy(container_of(pending, struct shm_link, pending));
}

static void greet(struct dapl_sp *sp, int socket, const union dapl_address *from)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct shm_link *link = shm_link_new(ia, socket);
	pid_t pid;

	if (!link)
		return;
	if (!shm_socket_same_user(socket, &pid) ||
	    dapl_watch_add(ia, &link->watch, socket, EPOLLIN, on_socket) != DAT_SUCCESS) {
		shm_link_destroy(link);
		return;
	}
	link->state = SHM_GREETING;
	(void)from;
	dapl_pending_add(&link->pending, sp, drop);
	on_socket(&link->watch, EPOLLIN);
}

DAT_RETURN shm_listen(struct dapl_sp *sp)
{
	struct dapl_listener *acceptor = calloc(1, sizeof(*acceptor));
	struct sockaddr_un address;
	socklen_t size = shm_socket_name(&address, sp->qualifier);

	if (!acceptor)
		return DAPL_NO_MEMORY;

	DAT_RETURN ret = dapl_listener_open(acceptor, sp, shm_socket_new(),
					    (struct sockaddr *)&address, size, greet);

	if (ret == DAT_SUCCESS)
		sp->cm = acceptor;
	else
		free(acceptor);
	return ret;
}

void shm_unlisten(struct dapl_sp *sp)
{
	dapl_listener_close(sp->cm);
	free(sp->cm);
}

static void dial(struct dapl_timer *timer)
{
	struct shm_link *link = container_of(timer, struct shm_link, timer);
	bool connected = shm_socket_connect(link->socket, link->conn->qualifier);
	pid_t pid;

	if (!connected && errno == EAGAIN) {
		/* The listener's backlog is full. */
		dapl_timer_set(link->ia, timer, dapl_now() + RETRY_DELAY, dial);
	} else if (!connected || !shm_socket_same_user(link->socket, &pid) ||
		   dapl_watch_add(link->ia, &link->watch, link->socket, EPOLLIN, on_socket) !=
			   DAT_SUCCESS) {
		end(link, DAPL_CM_REFUSED);
	} else {
		link->state = SHM_REQUESTING;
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
	compose(link, SHM_REQUEST, data, size);
	if (local)
		dial(&link->timer);
	else
		end(link, DAPL_CM_UNREACHABLE);
	return DAT_SUCCESS;
}

DAT_RETURN shm_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct shm_link *link = conn->cm;

	compose(link, SHM_ACCEPT, data, size);

	int file = shm_file_create("dapl-shm-link", shm_link_file_size(link->hello.bulk_size));

	if (file < 0 || !shm_link_map(link, file, link->hello.bulk_size)) {
		DAT_RETURN ret =
			dapl_errno_status(errno, "mapping shared memory", DAT_RESOURCE_MEMORY);

		if (file >= 0)
			close(file);
		return ret;
	}
	link->file = file;
	link->state = SHM_ACCEPTING;
	send_hello(&link->timer);
	return DAT_SUCCESS;
}

void shm_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct shm_link *link = conn->cm;

	compose(link, SHM_REJECT, data, size);
	shm_socket_send(link->socket, &link->hello, sizeof(link->hello), NULL, 0);
}

void shm_release(struct dapl_conn *conn)
{
	struct shm_link *link = conn->cm;

	/* A link that is in use goes with its endpoint's detaching, or with its address handle. */
	link->conn = NULL;
	if (!link->endpoint && link->state != SHM_ESTABLISHED)
		shm_link_destroy(link);
}
