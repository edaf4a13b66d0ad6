/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/raw_peer.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void await(int fd, short events)
{
	EQUAL(poll(&(struct pollfd){ .fd = fd, .events = events }, 1, (int)(event_timeout / MS)),
	      1);
}

int raw_connect(const struct side *server, const char *host)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	char port[8];

	snprintf(port, sizeof(port), "%u", (uint16_t)server->qualifier);
	EQUAL(getaddrinfo(host, port, &hints, &found), 0);

	int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (connect(fd, found->ai_addr, found->ai_addrlen)) {
		close(fd);
		fd = -1;
	}
	freeaddrinfo(found);
	return fd;
}

int raw_listen(DAT_CONN_QUAL *qualifier)
{
	union dapl_address address = { .in = { .sin_family = AF_INET,
					       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	EQUAL(bind(fd, &address.sa, sizeof(address.in)), 0);
	EQUAL(listen(fd, 8), 0);
	EQUAL(getsockname(fd, &address.sa, &(socklen_t){ sizeof(address) }), 0);
	*qualifier = ntohs(address.in.sin_port);
	return fd;
}

int raw_establish(struct side *server)
{
	side_listen(server);
	server->ep = make_ep(server, usual_attr());

	int fd = raw_connect(server, "127.0.0.1");

	raw_write_handshake(
		fd, (struct net_handshake){ .type = NET_CONNECT, .qualifier = server->qualifier });
	OK(dat_cr_accept(expect_request(server), server->ep, 0, NULL));
	EQUAL(raw_read_handshake(fd).type, NET_ACCEPT);
	raw_write_handshake(fd, (struct net_handshake){ .type = NET_READY });
	expect_connection(server, server->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	return fd;
}

void raw_write(int fd, const void *bytes, size_t size)
{
	EQUAL(send(fd, bytes, size, MSG_NOSIGNAL), size);
}

void raw_read(int fd, void *bytes, size_t size)
{
	for (size_t at = 0; at < size;) {
		await(fd, POLLIN);

		ssize_t part = recv(fd, (char *)bytes + at, size - at, 0);

		REQUIRE(part > 0);
		at += (size_t)part;
	}
}

void raw_write_handshake(int fd, struct net_handshake message)
{
	unsigned char bytes[NET_HANDSHAKE_SIZE];

	net_handshake_encode(bytes, &message);
	raw_write(fd, bytes, sizeof(bytes));
}

struct net_handshake raw_read_handshake(int fd)
{
	unsigned char bytes[NET_HANDSHAKE_SIZE];
	struct net_handshake message;

	raw_read(fd, bytes, sizeof(bytes));
	EQUAL(net_handshake_version(bytes, sizeof(bytes)), NET_VERSION);
	REQUIRE(net_handshake_decode(&message, bytes));
	return message;
}

void raw_write_frame(int fd, struct net_header header)
{
	unsigned char bytes[NET_HEADER_SIZE + NET_MAX_EAGER];

	net_header_encode(bytes, &header);
	memset(bytes + NET_HEADER_SIZE, 1, net_carried_size(&header));
	raw_write(fd, bytes, NET_HEADER_SIZE + net_carried_size(&header));
}

struct net_header raw_read_frame(int fd)
{
	unsigned char bytes[NET_MAX_EAGER];
	struct net_header header;

	raw_read(fd, bytes, NET_HEADER_SIZE);
	REQUIRE(net_header_decode(&header, bytes));
	raw_read(fd, bytes, net_carried_size(&header));
	return header;
}

void raw_expect_close(int fd)
{
	await(fd, POLLRDHUP);
	close(fd);
}
