/* SPDX-License-Identifier: BSD-2-Clause */
#include "echo.h"
#include "harness/peer.h"

#include <arpa/inet.h>
#include <check.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
	MAX_ECHOES = 256,
	MAX_PIECE = 1 << 18,
};

struct command {
	enum {
		ACCEPT,
		CONNECT,
		JOIN,
		STOP,
		HANG_UP,
		REOPEN
	} type;
	struct fabric_stream_name name;
};

struct echo {
	struct fabric_stream *stream;
	size_t start, end;
	char bytes[40000];
};

const char *provider;
struct fabric *ours;
int wake_fd = -1;
static unsigned next_seed;

DAT_RETURN try_open(const char *name, const char *domain)
{
	union dapl_address loopback = { .in = { .sin_family = AF_INET,
						.sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };

	DAT_RETURN ret =
		fabric_open(&(struct fabric_config){ name, domain, &loopback, false }, &ours);

	if (ret != DAT_SUCCESS)
		return ret;
	close(wake_fd);
	wake_fd = epoll_create1(0);
	return fabric_watch(ours, wake_fd) ? DAT_SUCCESS : DAPL_NO_MEMORY;
}

/* Sleeps until the fabric has work or `socket`, if not -1, is readable, and returns the latter. */
static bool serve_once(void (*serve)(void *owner), int socket)
{
	struct pollfd fds[] = { { wake_fd, POLLIN, 0 }, { socket, POLLIN, 0 } };
	void *owners[4];

	fabric_arm(ours);
	poll(fds, ARRAY_SIZE(fds), -1);
	for (unsigned i = fabric_poll(ours, true, owners, ARRAY_SIZE(owners)); i--;)
		serve(owners[i]);
	return fds[1].revents;
}

static void serve_echo(void *owner)
{
	struct echo *echo = owner;

	for (ssize_t size = 1; size > 0;) {
		if (echo->start == echo->end) {
			size = fabric_stream_read(
				echo->stream, &(struct iovec){ echo->bytes, sizeof(echo->bytes) },
				1);
			echo->start = 0;
			echo->end = DAPL_MAX(size, 0);
		} else {
			size = fabric_stream_write(echo->stream,
						   &(struct iovec){ echo->bytes + echo->start,
								    echo->end - echo->start },
						   1);
			echo->start += DAPL_MAX(size, 0);
		}
	}
}

/* A failure ends the process, which the test sees as a closed socket. */
static void run_peer(int socket)
{
	static struct echo echoes[MAX_ECHOES];
	size_t count = 0;
	struct command command;

	if (recv(socket, &command, sizeof(command), MSG_PEEK) <= 0 ||
	    try_open(provider, NULL) != DAT_SUCCESS)
		return;
	for (;;) {
		while (!serve_once(serve_echo, socket))
			continue;
		if (read(socket, &command, sizeof(command)) != sizeof(command))
			return;

		if (command.type == STOP) {
			raise(SIGSTOP);
			continue;
		}

		struct fabric_stream_name other = command.name;

		if (command.type == ACCEPT || command.type == CONNECT) {
			struct echo *echo = &echoes[count++];

			echo->start = echo->end = 0;
			if (fabric_stream_open(ours, echo, &echo->stream, &command.name))
				return;
		}
		if ((command.type == ACCEPT || command.type == JOIN) &&
		    fabric_stream_join(echoes[count - 1].stream, &other))
			return;
		while (command.type >= HANG_UP && count)
			fabric_stream_close(echoes[--count].stream);
		if (command.type == REOPEN) {
			fabric_close(ours);
			if (try_open(provider, NULL) != DAT_SUCCESS)
				return;
		}
		if (write(socket, &command, sizeof(command)) != sizeof(command))
			return;
	}
}

struct peer start_peer(void)
{
	struct peer peer;

	peer.pid = fork_peer_with(&peer.socket);
	if (!peer.pid) {
		run_peer(peer.socket);
		_exit(1);
	}
	return peer;
}

/* A psm2 peer that stops while it writes to our queue blocks it, so that one stops between calls.
 */
void stop_peer(struct peer peer)
{
	struct command command = { .type = STOP };

	if (strcmp(provider, "psm2") == 0)
		tell(peer.socket, &command, sizeof(command));
	else
		ck_assert_int_eq(kill(peer.pid, SIGSTOP), 0);
	ck_assert_int_eq(waitpid(peer.pid, NULL, WUNTRACED), peer.pid);
}

void kill_peer(struct peer peer)
{
	stop_peer(peer);
	ck_assert_int_eq(kill(peer.pid, SIGKILL), 0);
	ck_assert_int_eq(waitpid(peer.pid, NULL, 0), peer.pid);
	close(peer.socket);
}

static unsigned char byte_at(size_t position)
{
	return position * 7 + (position >> 8) * 3 + (position >> 16);
}

/* Cuts a piece of at most `limit` bytes into segments, which may be empty, and returns its size. */
static size_t cut_piece(struct conn *conn, unsigned char *bytes, size_t limit, struct iovec iov[3])
{
	size_t size = 1 + rand_r(&conn->seed) % (MAX_PIECE >> rand_r(&conn->seed) % 18);

	size = DAPL_MIN(size, limit);
	for (size_t i = 0, left = size; i < 3; left -= iov[i++].iov_len) {
		iov[i].iov_base = bytes + size - left;
		iov[i].iov_len = i == 2 ? left : rand_r(&conn->seed) % (left + 1);
	}
	return size;
}

/* Returns whether the whole piece moved. */
static bool note_result(struct conn *conn, size_t *position, ssize_t result, size_t size)
{
	if (result < 0)
		conn->error = (int)-result;
	*position += DAPL_MAX(result, 0);
	return result == (ssize_t)size;
}

static void serve_conn(void *owner)
{
	static unsigned char bytes[MAX_PIECE];
	struct conn *conn = owner;
	struct iovec iov[3];

	for (bool more = !conn->deaf; more;) {
		size_t size = cut_piece(conn, bytes, MAX_PIECE, iov), start = conn->read;

		more = note_result(conn, &conn->read, fabric_stream_read(conn->stream, iov, 3),
				   size);
		for (size_t i = start; i < conn->read; i++)
			if (bytes[i - start] != byte_at(i) || i >= conn->written)
				ck_abort_msg("byte %zu is wrong", i);
	}
	for (bool more = true; more && conn->written < conn->to_write;) {
		size_t size = cut_piece(conn, bytes, conn->to_write - conn->written, iov);

		for (size_t i = 0; i < size; i++)
			bytes[i] = byte_at(conn->written + i);
		more = note_result(conn, &conn->written, fabric_stream_write(conn->stream, iov, 3),
				   size);
	}
}

static void ask(struct peer peer, struct command *command)
{
	tell(peer.socket, command, sizeof(*command));
	while (!serve_once(serve_conn, peer.socket))
		continue;
	ck_assert_msg(read(peer.socket, command, sizeof(*command)) == sizeof(*command),
		      "the peer has failed");
}

void hang_up(struct peer peer, bool reopen)
{
	ask(peer, &(struct command){ .type = reopen ? REOPEN : HANG_UP });
}

void begin_conn(struct conn *conn, struct peer peer)
{
	struct command command = { .type = ACCEPT };

	*conn = (struct conn){ .seed = ++next_seed };
	ck_assert_int_eq(fabric_stream_open(ours, conn, &conn->stream, &command.name), 0);
	ask(peer, &command);
	conn->peer_name = command.name;
}

void open_conn(struct conn *conn, struct peer peer)
{
	begin_conn(conn, peer);
	ck_assert_int_eq(fabric_stream_join(conn->stream, &conn->peer_name), 0);
}

void accept_conn(struct conn *conn, struct peer peer)
{
	struct command command = { .type = CONNECT };

	ask(peer, &command);
	*conn = (struct conn){ .seed = ++next_seed, .peer_name = command.name };
	ck_assert_int_eq(fabric_stream_open(ours, conn, &conn->stream, &command.name), 0);
	ck_assert_int_eq(fabric_stream_join(conn->stream, &conn->peer_name), 0);
	command.type = JOIN;
	ask(peer, &command);
}

void start_writing(struct conn *conn, size_t size)
{
	conn->to_write += size;
	serve_conn(conn);
}

void await_echo(struct conn *conn)
{
	while (conn->read < conn->to_write && !conn->error)
		serve_once(serve_conn, -1);
}

void exchange(struct conn *conn, size_t size)
{
	start_writing(conn, size);
	await_echo(conn);
	ck_assert_int_eq(conn->error, 0);
}
