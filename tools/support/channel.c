/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/channel.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum {
	RETRY_SECONDS = 10
};

void tool_record_format(char record[TOOL_RECORD_SIZE], const DAT_SOCK_ADDR *address,
			const char *name)
{
	union tool_address v4 = { .v6 = { 0 } };
	union tool_address v6 = v4;

	if (address->sa_family == AF_INET)
		memcpy(&v4, address, sizeof(v4.v4));
	else
		memcpy(&v6, address, sizeof(v6.v6));
	memset(record, 0, TOOL_RECORD_SIZE);
	snprintf(record, TOOL_RECORD_SIZE, "%04x:%08x:%08x:%08x:%.95s", v6.v6.sin6_port,
		 v6.v6.sin6_flowinfo, htonl(v6.v6.sin6_scope_id), v4.v4.sin_addr.s_addr, name);
}

static bool take_field(const char **at, size_t digits, uint32_t *value)
{
	if (strspn(*at, "0123456789abcdef") != digits || (*at)[digits] != ':')
		return false;
	*value = (uint32_t)strtoul(*at, NULL, 16);
	*at += digits + 1;
	return true;
}

bool tool_record_parse(const char record[TOOL_RECORD_SIZE], struct tool_peer *peer)
{
	const char *at = record;
	uint32_t port, flow, scope, ip;

	if (!memchr(record, 0, TOOL_RECORD_SIZE) || !take_field(&at, 4, &port) ||
	    !take_field(&at, 8, &flow) || !take_field(&at, 8, &scope) || !take_field(&at, 8, &ip))
		return false;

	memset(peer, 0, sizeof(*peer));
	for (size_t i = 0; at[i]; i++) {
		if (iscntrl((unsigned char)at[i]))
			return false;
		peer->name[i] = at[i];
	}
	if (ip)
		peer->address.v4 =
			(struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = { ip } };
	else if (flow)
		peer->address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
							  .sin6_port = (in_port_t)port,
							  .sin6_flowinfo = flow,
							  .sin6_scope_id = ntohl(scope) };
	return ip || port || !flow;
}

/* The send timeout also applies to connect(). */
static int with_timeouts(int fd)
{
	const struct timeval limit = { .tv_sec = tool_timeout };

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)))
		tool_fail("side channel: %s", strerror(errno));
	return fd;
}

/* Listens on IPv4 and, unless the host has it turned off, on IPv6 as well. */
static int listen_on(int port)
{
	union tool_address address = { .v6 = { .sin6_family = AF_INET6,
					       .sin6_port = htons(port) } };
	int listener = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1, off = 0;

	if (listener >= 0) {
		setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	} else {
		address.v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	}
	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, &address.any, tool_address_size(&address.any)) || listen(listener, 1))
		tool_fail("listening on TCP port %d: %s", port, strerror(errno));
	return listener;
}

int tool_channel_serve(int port, const char *ready)
{
	int listener = listen_on(port);

	if (ready)
		printf("%d: %s on TCP port %d\n", getpid(), ready, port);

	int channel = with_timeouts(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	close(listener);
	return channel;
}

int tool_channel_connect(const char *host, int port)
{
	double deadline = tool_now() + (double)MIN(tool_timeout, RETRY_SECONDS) * 1e6;
	union tool_address address = tool_resolve(host);

	/* The port is at the same offset in both families. */
	address.v4.sin_port = htons(port);
	for (;;) {
		int channel =
			with_timeouts(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));

		if (!connect(channel, &address.any, tool_address_size(&address.any)))
			return channel;

		int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
		close(channel);
		if (error != ECONNREFUSED || tool_now() > deadline)
			tool_fail("no server at %s, TCP port %d: %s", host, port, strerror(error));
		tool_sleep(0.05);
	}
}

int tool_channel_fork(pid_t *child)
{
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		tool_fail("socketpair: %m");
	*child = tool_fork();
	close(sockets[*child == 0]);
	return sockets[*child != 0];
}

void tool_channel_send(int channel, const struct tool_adapter *adapter)
{
	char record[TOOL_RECORD_SIZE];

	tool_record_format(record, adapter->attr.ia_address_ptr, adapter->name);
	if (send(channel, record, sizeof(record), MSG_NOSIGNAL) != sizeof(record))
		tool_fail("sending our address on the side channel: %s", strerror(errno));
}

/* The other end of the channel, with no port. AF_UNSPEC if it is not known. */
static union tool_address remote_address(int channel)
{
	union tool_address address = { .v6 = { 0 } };
	union tool_address ipv4 = address;
	socklen_t size = sizeof(address);

	/* This fails if the peer has already closed the channel with a reset. */
	if (getpeername(channel, &address.any, &size))
		return address;
	address.v4.sin_port = 0;
	if (address.any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
		return address;
	ipv4.v4.sin_family = AF_INET;
	memcpy(&ipv4.v4.sin_addr, &address.v6.sin6_addr.s6_addr[12], sizeof(ipv4.v4.sin_addr));
	return ipv4;
}

/* Asks the routing table about an IPv4 address. Connecting a UDP socket sends nothing. */
static bool leads_to_another_host(union tool_address address)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	union tool_address source = { .v6 = { 0 } };
	socklen_t size = sizeof(source);

	if (fd < 0)
		tool_fail("side channel: %s", strerror(errno));

	bool routed = !connect(fd, &address.any, sizeof(address.v4)) &&
		      !getsockname(fd, &source.any, &size);

	close(fd);
	return routed && source.v4.sin_addr.s_addr != address.v4.sin_addr.s_addr &&
	       ntohl(source.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
}

/*
 * An adapter may have an address that every node has, such as a NAT interface's, or one to which
 * this host has no route. Adapters that were not given an interface answer on all of their host's
 * addresses, so the one that the side channel used is the better choice then.
 */
union tool_address tool_channel_route(int channel, union tool_address told)
{
	union tool_address reached = remote_address(channel);

	if (told.any.sa_family == AF_UNSPEC && reached.any.sa_family != AF_INET6)
		tool_fail("No valid data was received on the side channel; if the peer's adapter "
			  "has an IPv6 address, give that as the host");
	if (told.any.sa_family == AF_UNSPEC)
		return reached;
	if (told.any.sa_family == AF_INET && reached.any.sa_family == AF_INET &&
	    !leads_to_another_host(told) && leads_to_another_host(reached))
		return reached;
	return told;
}

struct tool_peer tool_channel_receive(int channel)
{
	char record[TOOL_RECORD_SIZE];
	struct tool_peer peer;
	ssize_t size = recv(channel, record, sizeof(record), MSG_WAITALL);

	if (size < 0)
		tool_fail("the peer's address on the side channel: %s",
			  strerror(errno == EAGAIN ? ETIMEDOUT : errno));
	if (size != sizeof(record) || !tool_record_parse(record, &peer))
		tool_fail("No valid data was received on the side channel");
	peer.address = tool_channel_route(channel, peer.address);
	return peer;
}
