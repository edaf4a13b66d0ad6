/* SPDX-License-Identifier: BSD-2-Clause */
/* The TCP sockets with which every connection begins: their addresses, ports and options. */
#include "base/compat.h"
#include "net/net.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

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
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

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

/* One IPv6 socket takes both families, where the host has IPv6 at all. */
static int new_wildcard_socket(union dapl_address *address)
{
	int fd = new_socket(AF_INET6);

	memset(address, 0, sizeof(*address));
	address->sa.sa_family = fd >= 0 ? AF_INET6 : AF_INET;
	if (fd < 0)
		return new_socket(AF_INET);
	set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	return fd;
}

DAT_RETURN net_listen(struct dapl_sp *sp)
{
	union dapl_address address = sp->obj.ia->address;
	struct dapl_listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);

	int fd = net_ia(sp->obj.ia)->any_address ? new_wildcard_socket(&address)
						 : new_socket(address.sa.sa_family);

	dapl_address_set_port(&address, net_port(sp->qualifier));

	DAT_RETURN ret = dapl_listener_open(listener, sp, fd, &address.sa,
					    dapl_address_size(&address), net_accepted);

	if (ret == DAT_SUCCESS)
		sp->cm = listener;
	else
		free(listener);
	return ret;
}

void net_unlisten(struct dapl_sp *sp)
{
	dapl_listener_close(sp->cm);
	free(sp->cm);
}

int net_tcp_socket(const struct net_ia *ia, const union dapl_address *peer)
{
	union dapl_address own = ia->core->address;
	int fd = new_socket(peer->sa.sa_family);

	if (fd < 0 || ia->any_address)
		return fd;

	/* connect() picks the port, and can then use one port for many peers. */
	set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	dapl_address_set_port(&own, 0);
	if (bind(fd, &own.sa, dapl_address_size(&own)) == 0)
		return fd;

	int error = errno;

	close(fd);
	errno = error;
	return -1;
}

void net_tcp_configure(const struct net_conn *conn, bool datagram)
{
	int64_t timeout_ms = conn->ia->settings.tcp_timeout_ms;
	int64_t seconds = DAPL_MIN(timeout_ms / 1000, MAX_KEEPALIVE);

	set_option(conn->fd, IPPROTO_TCP, TCP_NODELAY, 1);

	/* The kernel watches a connection that has no request outstanding, at no cost to us. */
	set_option(conn->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(conn->fd, IPPROTO_TCP, TCP_KEEPIDLE, DAPL_MAX(seconds / 2, 1));
	set_option(conn->fd, IPPROTO_TCP, TCP_KEEPINTVL, DAPL_MAX(seconds / 16, 1));
	/* This would also end the address handle of a peer that is only stopped. */
	if (!datagram)
		set_option(conn->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, timeout_ms);
}

void net_tcp_abort(int fd)
{
	const struct linger now = { .l_onoff = 1, .l_linger = 0 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &now, sizeof(now));
}
