/* SPDX-License-Identifier: BSD-2-Clause */
/* TCP sockets: their addresses and options, and what the kernel knows of the peer. */
#ifndef NET_TCP_H
#define NET_TCP_H

#include "base/address.h"

uint16_t net_port(DAT_CONN_QUAL qualifier);
/* A listener for both families shows an IPv4 peer as an IPv6 address. This undoes that. */
union dapl_address net_unmapped(const union dapl_address *address);

/* These return a socket that does not block, or -1 with errno set. */

/* To listen on `address`; with `any`, that becomes every address of both families. */
int net_listening_socket(union dapl_address *address, bool any);
/* To connect to `peer` from `own`, or from wherever the route leads if that is NULL. */
int net_calling_socket(const union dapl_address *own, const union dapl_address *peer);

/* Has the kernel give up on an idle connection whose peer's host is silent for so long. */
void net_tcp_configure(int fd, int64_t timeout_ms);

struct net_tcp_state {
	uint32_t queued; /* bytes that the peer's kernel has not acknowledged */
	bool large;      /* enough of them to fill a segment */
	bool unanswered; /* the last segment or window probe has had no answer */
	int64_t silence; /* nanoseconds since the peer's kernel last answered */
};

struct net_tcp_state net_tcp_state(int fd);

#endif
