/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/socket.h"

#include "base/log.h"
#include "shm/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(SHM_MAX_FDS * sizeof(int))];
};

socklen_t shm_socket_name(struct sockaddr_un *address, DAT_CONN_QUAL qualifier)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			"dapl-shm/%u/%" PRIu64, geteuid(), (uint64_t)qualifier);
}

int shm_socket_new(void)
{
	return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool shm_socket_connect(int socket, DAT_CONN_QUAL qualifier)
{
	struct sockaddr_un address;
	socklen_t size = shm_socket_name(&address, qualifier);

	return !connect(socket, (struct sockaddr *)&address, size);
}

bool shm_socket_same_user(int socket, pid_t *pid)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return false;
	*pid = peer.pid;
	return peer.uid == geteuid();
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
		/* Without the padding, in which the kernel would put one more. */
		.msg_controllen = CMSG_LEN(SHM_MAX_FDS * sizeof(*fds)),
	};
	ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);

	/* A peer that closed with our words unread is reported first, though its own are still
	 * there. */
	if (received < 0 && errno == ECONNRESET)
		received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);

	if (received >= 0 && header.msg_flags & MSG_CTRUNC)
		dapl_warn_once("a connection failed for want of descriptors: see ulimit -n");
	memset(fds, -1, SHM_MAX_FDS * sizeof(*fds));
	if (received >= 0 && CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return received;
}

void shm_socket_nudge(int socket)
{
	const char word = SHM_NUDGE;

	syscall(SYS_sendto, socket, &word, sizeof(word), MSG_NOSIGNAL, NULL, 0);
}

bool shm_socket_hung_up(int socket)
{
	struct pollfd watch = { .fd = socket, .events = POLLRDHUP };
	struct timespec no_time = { 0 };

	return syscall(SYS_ppoll, &watch, 1, &no_time, NULL, 0) > 0;
}
