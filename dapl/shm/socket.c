/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/socket.h"

#include "base/proc.h"
#include "base/user.h"

#include <ifaddrs.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

struct shm_name shm_user_name(uid_t user, DAT_CONN_QUAL qualifier)
{
	char space[16];

	snprintf(space, sizeof(space), "%u", user);
	return make_name(space, qualifier);
}

struct shm_name shm_address_name(const union dapl_address *address, DAT_CONN_QUAL qualifier)
{
	char text[INET6_ADDRSTRLEN];

	return make_name(address ? dapl_address_text(address, text) : "any", qualifier);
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

static bool is_on_an_interface(const union dapl_address *address)
{
	struct ifaddrs *list = NULL;
	uint8_t wanted[16];
	bool found = false;

	dapl_address_gid(address, wanted);
	getifaddrs(&list);
	for (const struct ifaddrs *item = list; item && !found; item = item->ifa_next) {
		union dapl_address own;
		uint8_t gid[16];

		if (!item->ifa_addr || !dapl_address_copy(&own, item->ifa_addr))
			continue;
		dapl_address_gid(&own, gid);
		found = memcmp(gid, wanted, sizeof(gid)) == 0;
	}
	freeifaddrs(list);
	return found;
}

/* A failed bind is the quick way to "no". One that works proves nothing, under ip_nonlocal_bind. */
bool shm_address_is_local(const union dapl_address *address)
{
	if (dapl_address_means_this_host(address))
		return true;

	union dapl_address any_port = *address;
	int probe = socket(address->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	dapl_address_set_port(&any_port, 0);

	bool bound = probe >= 0 && !bind(probe, &any_port.sa, dapl_address_size(address));

	dapl_close(probe);
	return bound && is_on_an_interface(address);
}

int shm_socket_new(void)
{
	return dapl_descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int shm_socket_connect(struct shm_name name, pid_t *pid)
{
	int fd = shm_socket_new();

	if (fd >= 0 && !connect(fd, (struct sockaddr *)&name.address, name.size)) {
		if (dapl_user_owns_peer(fd, pid))
			return fd;
		errno = ECONNREFUSED;
	}
	dapl_close(fd);
	return -1;
}

bool shm_socket_send(int socket, const void *message, size_t size, const int fds[SHM_MAX_FDS])
{
	union control control = { .bytes = { 0 } };
	struct iovec iov = { (void *)message, size };
	struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };
	size_t count = 0;

	while (fds && count < SHM_MAX_FDS && fds[count] >= 0)
		count++;
	if (count) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(count * sizeof(*fds));
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(*fds));
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(count * sizeof(*fds));
	}
	errno = EPIPE; /* for a short write */
	return syscall(SYS_sendmsg, socket, &header, MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t shm_socket_receive(int socket, void *message, size_t size, int fds[SHM_MAX_FDS])
{
	union control control;
	struct iovec iov = { message, size };
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = fds ? CMSG_LEN(SHM_MAX_FDS * sizeof(*fds)) : 0,
	};
	ssize_t received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);

	/* The kernel reports a reset first, though the peer's own messages are still there. */
	if (received < 0 && errno == ECONNRESET) {
		received = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
		if (!received) {
			errno = ECONNRESET;
			return -1;
		}
	}
	if (received < 0 || !fds)
		return received;
	if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	if (header.msg_flags & MSG_CTRUNC && fds[SHM_MAX_FDS - 1] < 0) {
		errno = EMFILE;
		return -1;
	}
	return received;
}

/* Not with snprintf(), since this is on the way to a sleeping peer. */
static struct shm_name wake_name(uint64_t number)
{
	static const char prefix[] = "\0dapl-wake/";
	struct shm_name name = { .address.sun_family = AF_UNIX };
	char *end = mempcpy(name.address.sun_path, prefix, sizeof(prefix) - 1);

	for (int shift = 60; shift >= 0; shift -= 4)
		*end++ = "0123456789abcdef"[number >> shift & 15];
	name.size = (socklen_t)(end - (char *)&name.address);
	return name;
}

int shm_wake_socket_new(uint64_t name)
{
	struct shm_name own = wake_name(name);
	int fd = dapl_descriptor(
		DAPL_NOTED(socket, AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd < 0 || !DAPL_NOTED(bind, fd, (struct sockaddr *)&own.address, own.size))
		return fd;
	dapl_close(fd);
	return -1;
}

bool shm_wake_socket_send(int socket, uint64_t to)
{
	struct shm_name name = wake_name(to);

	return !syscall(SYS_sendto, socket, "", (size_t)0, MSG_NOSIGNAL, &name.address, name.size);
}

void shm_wake_socket_clear(int socket)
{
	/* Several peers may have answered one request. If more did, the socket stays readable. */
	struct mmsghdr messages[4] = { 0 };

	syscall(SYS_recvmmsg, socket, messages, ARRAY_SIZE(messages), 0, NULL);
}
