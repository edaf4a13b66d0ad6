/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/tcp.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* Linux 6.15 */
#endif

enum {
	FIRST_UNPRIVILEGED_PORT = 1024,
	MAX_KEEPALIVE = 32767, /* seconds; the kernel takes no more */
};

static void set_option(int fd, int level, int name, int64_t value)
{
	setsockopt(fd, level, name, &(int){ (int)value }, sizeof(int));
}

/* SO_REUSEADDR lets a listener have a port that an outgoing or a closed connection is using. */
static int new_socket(int family)
{
	int fd = dapl_descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd >= 0)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	return fd;
}

uint16_t net_port(DAT_CONN_QUAL qualifier)
{
	/* Port 0 cannot be asked for, and those just above it need privilege: fold them too. */
	if (qualifier < FIRST_UNPRIVILEGED_PORT)
		qualifier += UINT16_MAX + 1;
	return dapl_qualifier_port(qualifier);
}

union dapl_address net_unmapped(const union dapl_address *address)
{
	union dapl_address result = *address;

	if (address->sa.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->in6.sin6_addr)) {
		memset(&result, 0, sizeof(result));
		result.in.sin_family = AF_INET;
		result.in.sin_port = address->in6.sin6_port;
		result.in.sin_addr.s_addr = address->in6.sin6_addr.s6_addr32[3];
	}
	return result;
}

int net_listening_socket(union dapl_address *address, bool any)
{
	if (!any)
		return new_socket(address->sa.sa_family);

	/* One IPv6 socket takes both families, where the host has IPv6 at all. */
	int fd = new_socket(AF_INET6);

	memset(address, 0, sizeof(*address));
	address->sa.sa_family = fd >= 0 ? AF_INET6 : AF_INET;
	if (fd < 0)
		return new_socket(AF_INET);
	set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	return fd;
}

int net_calling_socket(const union dapl_address *own, const union dapl_address *peer)
{
	int fd = new_socket(peer->sa.sa_family);

	if (fd < 0 || !own)
		return fd;

	union dapl_address from = *own;

	/* connect() picks the port, and can then use one port for many peers. */
	set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	dapl_address_set_port(&from, 0);
	if (bind(fd, &from.sa, dapl_address_size(&from)) == 0)
		return fd;
	dapl_close(fd);
	return -1;
}

/* Not TCP_USER_TIMEOUT, which also ends a connection whose peer is stopped with its window shut. */
void net_tcp_configure(int fd, int64_t timeout_ms)
{
	int64_t seconds = DAPL_MIN(timeout_ms / 1000, MAX_KEEPALIVE);
	int64_t idle = DAPL_MAX(seconds / 2, 1);
	int64_t interval = DAPL_MAX(seconds / 16, 1);

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
	/* The kernel's timers can be an eighth late. */
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, DAPL_MAX((seconds * 7 / 8 - idle) / interval, 1));
	/* Otherwise probes of a shut window come up to two minutes apart. */
	set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS,
		   DAPL_MIN(DAPL_MAX(timeout_ms / 4, 1000), 120000));
}

struct net_tcp_state net_tcp_state(int fd)
{
	struct tcp_info info = { 0 };
	int queued = 0;

	if (ioctl(fd, SIOCOUTQ, &queued) || !queued)
		return (struct net_tcp_state){ 0 };
	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });

	int64_t silence = DAPL_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * DAPL_MS;

	return (struct net_tcp_state){
		.queued = (uint32_t)queued,
		.large = info.tcpi_unacked && (uint32_t)queued >= info.tcpi_snd_mss,
		/*
		 * A segment that could not even leave counts as a probe, or as a retransmission. An
		 * answer that takes no data leaves the second count as it is.
		 */
		.unanswered = info.tcpi_probes > 1 ||
			      (info.tcpi_retransmits && silence > info.tcpi_rto * DAPL_US) ||
			      (info.tcpi_unacked && info.tcpi_last_data_sent * DAPL_MS < silence),
		.silence = silence,
	};
}
