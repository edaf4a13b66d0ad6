/* SPDX-License-Identifier: BSD-2-Clause */
#include "ofi/sockets.h"

#include "ofi/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	MAX_DESCRIPTORS = 1 << 20,
	MAX_NESTING = 4,
	REQUEST_SIZE = 32 + OFI_MAGIC_SIZE, /* a caller's first message */
	MAX_KEEPALIVE = 32767,              /* seconds */
};

/* A bit for each adopted socket: a forked child can trust no list. */
static _Atomic(uint32_t) adopted[MAX_DESCRIPTORS / 32];
static pthread_once_t fork_guard = PTHREAD_ONCE_INIT;

static void close_adopted(void)
{
	for (int i = 0; i < (int)ARRAY_SIZE(adopted); i++) {
		for (uint32_t bits; (bits = adopted[i]); adopted[i] = bits & (bits - 1))
			close(i * 32 + __builtin_ctz(bits));
	}
}

static void guard_fork(void)
{
	pthread_atfork(NULL, NULL, close_adopted);
}

static bool is_adopted(int fd)
{
	return fd < MAX_DESCRIPTORS && adopted[fd / 32] >> fd % 32 & 1;
}

static void adopt(int fd)
{
	pthread_once(&fork_guard, guard_fork);
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	if (fd < MAX_DESCRIPTORS)
		adopted[fd / 32] |= 1U << fd % 32;
}

void ofi_socket_disown(int fd)
{
	if (fd >= 0 && fd < MAX_DESCRIPTORS)
		adopted[fd / 32] &= ~(1U << fd % 32);
}

static int get_option(int fd, int name)
{
	int value = 0;
	socklen_t size = sizeof(value);

	return getsockopt(fd, SOL_SOCKET, name, &value, &size) ? -1 : value;
}

static void set_option(int fd, int level, int name, int64_t value)
{
	setsockopt(fd, level, name, &(int){ (int)value }, sizeof(int));
}

static FILE *open_members(int set)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/thread-self/fdinfo/%d", set);
	return fopen(path, "re");
}

/* The lines read "tfd: 9 events: 19 data: 56383fe48dc0", and more. */
static int next_member(FILE *members, struct epoll_event *event)
{
	char line[256];

	while (fgets(line, sizeof(line), members)) {
		const char *data = strstr(line, "data:");

		if (strncmp(line, "tfd:", 4) != 0 || !data)
			continue;
		if (event)
			event->data.u64 = strtoull(data + 5, NULL, 16);
		return (int)strtol(line + 4, NULL, 10);
	}
	return -1;
}

typedef bool match_fn(int fd, int set, void *argument);

/* Offers each descriptor under `set` to `match`, and returns the first that it takes, or -1. */
static int search(int set, int depth, match_fn *match, void *argument) // NOLINT(misc-no-recursion)
{
	FILE *members = depth < MAX_NESTING ? open_members(set) : NULL;
	int found = -1;

	if (!members)
		return -1;
	for (int fd; found < 0 && (fd = next_member(members, NULL)) >= 0;) {
		if (is_adopted(fd))
			continue;
		if (match(fd, set, argument))
			found = fd;
		else if (get_option(fd, SO_DOMAIN) < 0)
			found = search(fd, depth + 1, match, argument);
	}
	fclose(members);
	return found;
}

/*
 * The writing end of a socket pair is in no set. It has the higher number, and libfabric never
 * reads it, so it is the one where bytes sent from the other end stay.
 */
static void seal_other_end(int reader)
{
	static const char mark[] = "this end is libfabric's";

	if (send(reader, mark, sizeof(mark), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return;
	for (int fd = reader + 1, waiting; fd < MAX_DESCRIPTORS; fd++) {
		if (fcntl(fd, F_GETFD) == 0 && get_option(fd, SO_DOMAIN) == AF_UNIX &&
		    ioctl(fd, FIONREAD, &waiting) == 0 && waiting == sizeof(mark)) {
			fcntl(fd, F_SETFD, FD_CLOEXEC);
			return;
		}
	}
}

static bool seal(int fd, int set, void *unused)
{
	(void)set;
	(void)unused;
	if (fcntl(fd, F_GETFD) != 0)
		return false;
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	if (get_option(fd, SO_DOMAIN) == AF_UNIX)
		seal_other_end(fd);
	return false;
}

void ofi_sockets_seal(int set)
{
	fcntl(set, F_SETFD, FD_CLOEXEC);
	search(set, 0, seal, NULL);
}

void ofi_bell_find(struct ofi_bell *bell, int set)
{
	FILE *members = open_members(set);

	*bell = (struct ofi_bell){ .set = set, .fd = -1 };
	if (!members)
		return;
	do {
		bell->fd = next_member(members, &bell->event);
	} while (bell->fd >= 0 && get_option(bell->fd, SO_DOMAIN) != AF_UNIX);
	fclose(members);
}

void ofi_bell_mute(struct ofi_bell *bell, bool muted)
{
	if (likely(bell->muted == muted || bell->fd < 0))
		return;
	bell->muted = muted;
	bell->event.events = muted ? 0 : EPOLLIN;
	epoll_ctl(bell->set, EPOLL_CTL_MOD, bell->fd, &bell->event);
}

int ofi_sockets_guess(int any)
{
	int fd = fcntl(any, F_DUPFD_CLOEXEC, 0);

	if (fd >= 0)
		close(fd);
	return fd;
}

struct wanted {
	const union dapl_address *address;
	bool remote;
};

static bool has_address(int fd, int set, void *argument)
{
	const struct wanted *wanted = argument;
	union dapl_address address;
	socklen_t size = sizeof(address);

	(void)set;
	return (wanted->remote ? getpeername(fd, &address.sa, &size)
			       : getsockname(fd, &address.sa, &size)) == 0 &&
	       size == dapl_address_size(wanted->address) &&
	       memcmp(&address, wanted->address, size) == 0;
}

int ofi_socket_adopt(int set, int guess, const union dapl_address *address, bool remote)
{
	struct wanted wanted = { address, remote };
	int fd = guess;

	if (fd < 0 || is_adopted(fd) || !has_address(fd, set, &wanted))
		fd = search(set, 0, has_address, &wanted);
	if (fd < 0)
		return -1;
	adopt(fd);
	set_option(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
	return fd;
}

void ofi_socket_limit(int fd, int64_t timeout_ms)
{
	int64_t seconds = DAPL_MIN(timeout_ms / 1000, MAX_KEEPALIVE);

	/* The kernel watches a link that has no request outstanding, at no cost to us. */
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, DAPL_MAX(seconds / 2, 1));
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, DAPL_MAX(seconds / 16, 1));
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_ms);
}

void ofi_socket_cork(int fd, bool corked)
{
	set_option(fd, IPPROTO_TCP, TCP_CORK, corked);
}

static struct tcp_info info_of(int fd)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof(info);

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
	return info;
}

bool ofi_socket_timed_out(int fd, int64_t timeout_ms)
{
	struct tcp_info info = info_of(fd);

	/* A live host answers the probes, which start at half the limit. */
	return info.tcpi_state == TCP_CLOSE && (info.tcpi_probes || info.tcpi_retransmits) &&
	       info.tcpi_last_ack_recv >= timeout_ms * 3 / 4;
}

static bool is_listening(int fd, int set, void *found_in)
{
	*(int *)found_in = set;
	return get_option(fd, SO_ACCEPTCONN) == 1;
}

bool ofi_lobby_open(struct ofi_lobby *lobby, int set)
{
	lobby->newest = -1;
	lobby->fd = search(set, 0, is_listening, &set);
	lobby->members = lobby->fd >= 0 ? open_members(set) : NULL;
	if (!lobby->members)
		return false;
	adopt(lobby->fd);
	return true;
}

unsigned ofi_lobby_check(struct ofi_lobby *lobby, int64_t age_ms)
{
	unsigned count = 0;

	rewind(lobby->members);
	for (int fd; (fd = next_member(lobby->members, NULL)) >= 0;) {
		if (fd == lobby->fd)
			continue;

		struct tcp_info info = info_of(fd);

		if (!info.tcpi_state)
			continue;
		count++;
		if (fcntl(fd, F_GETFD) == 0) {
			fcntl(fd, F_SETFD, FD_CLOEXEC);
			fcntl(fd, F_SETFL, O_NONBLOCK);
			/* libfabric 2 loses the socket if it finds a header and no more. */
			set_option(fd, SOL_SOCKET, SO_RCVLOWAT, REQUEST_SIZE);
			lobby->newest = fd;
		}
		/* libfabric then reads the end of the stream, and closes it. */
		if (info.tcpi_last_data_recv >= age_ms)
			shutdown(fd, SHUT_RDWR);
	}
	return count;
}

void ofi_lobby_close(struct ofi_lobby *lobby)
{
	ofi_socket_disown(lobby->fd);
	fclose(lobby->members);
}
