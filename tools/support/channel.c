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
	else
		peer->address.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
							  .sin6_port = (in_port_t)port,
							  .sin6_flowinfo = flow,
							  .sin6_scope_id = ntohl(scope) };
	return ip || (port && flow);
}

/* The send limit also bounds connect(). */
static int limited(int fd)
{
	const struct timeval limit = { .tv_sec = tool_patience };

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)))
		tool_fail("side channel: %s", strerror(errno));
	return fd;
}

int tool_channel_serve(int port, const char *ready)
{
	union tool_address address = { .v4 = { .sin_family = AF_INET, .sin_port = htons(port) } };
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, &address.any, sizeof(address.v4)) || listen(listener, 1))
		tool_fail("listening on TCP port %d: %s", port, strerror(errno));
	printf("%d: %s on TCP port %d\n", getpid(), ready, port);

	int channel = limited(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	close(listener);
	return channel;
}

int tool_channel_dial(const char *host, int port)
{
	double deadline = tool_now() + (double)MIN(tool_patience, RETRY_SECONDS) * 1e6;
	union tool_address address = tool_resolve(host);

	address.v4.sin_port = htons(port);
	for (;;) {
		int channel = limited(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

		if (!connect(channel, &address.any, sizeof(address.v4)))
			return channel;

		int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
		close(channel);
		if (error != ECONNREFUSED || tool_now() > deadline)
			tool_fail("no server at %s, TCP port %d: %s", host, port, strerror(error));
		tool_sleep(0.05);
	}
}

void tool_channel_send(int channel, const struct tool_adapter *adapter)
{
	char record[TOOL_RECORD_SIZE];

	tool_record_format(record, adapter->attr.ia_address_ptr, adapter->name);
	if (send(channel, record, sizeof(record), MSG_NOSIGNAL) != sizeof(record))
		tool_fail("sending our address on the side channel: %s", strerror(errno));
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
	return peer;
}
