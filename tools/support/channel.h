/* SPDX-License-Identifier: BSD-2-Clause */
/* The side channel, by TCP or to a child, on which two ends learn each other's IA address and name.
 */
#ifndef TOOLS_SUPPORT_CHANNEL_H
#define TOOLS_SUPPORT_CHANNEL_H

#include "support/adapter.h"

enum {
	TOOL_CHANNEL_PORT = 15828,
	TOOL_RECORD_SIZE = 128,
};

struct tool_peer {
	union tool_address address;
	char name[TOOL_RECORD_SIZE];
};

/* Prints `ready`, if given, once it listens. Waits for one client. The caller closes the socket. */
int tool_channel_serve(int port, const char *ready);
/* The caller closes the socket. A server that is not yet listening gets up to ten seconds. */
int tool_channel_connect(const char *host, int port);
/* Starts the other end on this host, as tool_fork() does. Each process gets its own socket. */
int tool_channel_fork(pid_t *child);

void tool_channel_send(int channel, const struct tool_adapter *adapter);
/* The address in the result has been through tool_channel_route(). */
struct tool_peer tool_channel_receive(int channel);
/*
 * Returns the address that the peer told us or, if that cannot lead to the peer from this host,
 * the one at which the channel reached it.
 */
union tool_address tool_channel_route(int channel, union tool_address told);

/*
 * A record is PORT:FLOW:SCOPE:IPV4:NAME. The numbers are hexadecimal, in the byte order that they
 * have in a sockaddr. There is no room for an IPv6 address, so one is parsed as AF_UNSPEC.
 */
void tool_record_format(char record[TOOL_RECORD_SIZE], const DAT_SOCK_ADDR *address,
			const char *name);
bool tool_record_parse(const char record[TOOL_RECORD_SIZE], struct tool_peer *peer);

#endif
