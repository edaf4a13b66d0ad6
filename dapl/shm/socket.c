/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/socket.h"

#include "base/proc.h"
#include "shm/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PREFIX "dapl-shm/"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SHM_MAX_FDS * sizeof(int))];
};

static struct shm_name make_name(const char *space, uint64_t number)
{
	struct shm_name name = { .address.sun_family = AF_UNIX };

	name.size = offsetof(struct sockaddr_un, sun_path) + 1 +
		    snprintf(name.address.sun_path + 1, sizeof(name.address.sun_path) - 1,
			     PREFIX "%s/%" PRIu64, space, number);
	return name;
}

struct shm_name shm_listener_name(uid_t user, DAT_CONN_QUAL qualifier)
{
	char space[16];

	snprintf(space, sizeof(space), "%u", user);
	return make_name(space, qualifier);
}

struct shm_name shm_wake_name(uint64_t nonce)
{
	return make_name("wake", nonce);
}

struct user_search {
	DAT_CONN_QUAL qualifier;
	uid_t *users;
	size_t count, max;
};

static bool take_socket(const char *line, void *context)
{
	struct user_search *search = context;
	const char *name = strstr(line, " @" PREFIX);
	char *end;

	if (!name)
		return true;

	uid_t user = strtoul(name + strlen(" @" PREFIX), &end, 10);

	if (*end != '/' || strtoull(end + 1, NULL, 10) != search->qualifier)
		return true;
	/* Each accepted socket is listed under its listener's name too. */
	for (size_t i = 0; i < search->count; i++)
		if (search->users[i] == user)
			return true;
	search->users[search->count++] = user;
	return search->count < search->max;
}

size_t shm_listener_users(DAT_CONN_QUAL qualifier, uid_t *users, size_t max)
{
	struct user_search search = { qualifier, users, 0, max };

	dapl_proc_read("/proc/net/unix", take_socket, &search);
	return search.count;
}

int shm_socket_new(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool shm_socket_connect(int socket, struct shm_name name)
{
	return !connect(socket, (struct sockaddr *)&name.address, name.size);
}

bool shm_socket_send(int socket, const void *message, size_t size, const int *fds, size_t count)
{
	union control control = { .bytes = { 0 } };
	struct iovec iov = { (void *)message, size };
	struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (count) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(count * sizeof(*fds));
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(*fds));
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(count * sizeof(*fds));
	}
	return sendmsg(socket, &header, MSG_NOSIGNAL) >= 0;
}

ssize_t shm_socket_receive(int socket, void *message, size_t size, int fds[SHM_MAX_FDS])
{
	union control control;
	struct iovec iov = { message, size };
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		/* Without the padding, into which the kernel would put one more descriptor. */
		.msg_controllen = CMSG_LEN(SHM_MAX_FDS * sizeof(*fds)),
	};
	ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);

	memset(fds, -1, SHM_MAX_FDS * sizeof(*fds));
	/* The kernel reports a reset first, though the peer's own messages are still there. */
	if (received < 0 && errno == ECONNRESET) {
		received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
		if (!received) {
			errno = ECONNRESET;
			return -1;
		}
	}
	if (received < 0)
		return received;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	if (header.msg_flags & MSG_CTRUNC && fds[SHM_MAX_FDS - 1] < 0) {
		errno = EMFILE;
		return -1;
	}
	return received;
}

int shm_wake_socket_new(struct shm_name name)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || !bind(fd, (struct sockaddr *)&name.address, name.size))
		return fd;

	int error = errno;

	close(fd);
	errno = error;
	return -1;
}

bool shm_wake_socket_send(int socket, const struct shm_name *to)
{
	return !syscall(SYS_sendto, socket, "", (size_t)0, MSG_NOSIGNAL, &to->address, to->size);
}

void shm_wake_socket_clear(int socket)
{
	/* Several peers may have answered one request. If more did, the socket stays readable. */
	struct mmsghdr messages[4] = { 0 };

	syscall(SYS_recvmmsg, socket, messages, ARRAY_SIZE(messages), 0, NULL);
}

void shm_socket_wake_up(int socket)
{
	const struct shm_preamble message = shm_preamble(SHM_WAKE_UP);

	syscall(SYS_sendto, socket, &message, sizeof(message), MSG_NOSIGNAL, NULL, 0);
}

bool shm_socket_hung_up(int socket)
{
	struct pollfd watch = { .fd = socket, .events = POLLRDHUP };
	struct timespec no_time = { 0 };

	return syscall(SYS_ppoll, &watch, 1, &no_time, NULL, 0) > 0;
}
