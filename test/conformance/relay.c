/* SPDX-License-Identifier: BSD-2-Clause */
/* TCP through a port forwarder, whose acknowledgements and FIN say nothing of the peer. */
#include "suite.h"

#include <netinet/in.h>
#include <poll.h>

static struct sockaddr_in server_address;
static int listener;
static atomic_uint delay; /* before each read from the client */

static void *forward(void *unused)
{
	struct pollfd ends[2] = { { accept4(listener, NULL, NULL, SOCK_CLOEXEC), POLLIN, 0 },
				  { socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), POLLIN, 0 } };
	bool open = !connect(ends[1].fd, (void *)&server_address, sizeof(server_address));

	while (open && poll(ends, 2, -1) > 0) {
		char bytes[16384];
		int from = !!ends[1].revents;

		if (!from)
			usleep(delay);

		ssize_t size = read(ends[from].fd, bytes, sizeof(bytes));

		open = size > 0 && send(ends[!from].fd, bytes, size, MSG_NOSIGNAL) == size;
	}
	close(ends[0].fd);
	close(ends[1].fd);
	return unused;
}

/* The relay ends when either side closes. */
static void connect_through_relay(size_t buffer_size)
{
	pthread_t thread;

	if (!uses_tcp())
		skip("it needs --tcp");
	side_prepare(a, b, usual_attr());
	side_listen(b);
	side_prepare(b, a, usual_attr());
	a->buffer = make_buffer(a, buffer_size, EVERY_RIGHT);
	b->buffer = make_buffer(b, buffer_size, EVERY_RIGHT);
	memcpy(&server_address, b->limits.ia_address_ptr, sizeof(server_address));
	server_address.sin_port = htons(b->qualifier);

	/* A request names its qualifier, so the relay has the same port at another address. */
	struct sockaddr_in own = server_address;

	EQUAL(own.sin_family, AF_INET);
	own.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
	listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	EQUAL(bind(listener, (void *)&own, sizeof(own)), 0);
	EQUAL(listen(listener, 1), 0);
	EQUAL(pthread_create(&thread, NULL, forward, NULL), 0);
	EQUAL(pthread_detach(thread), 0);
	OK(dat_ep_connect(a->ep, (void *)&own, b->qualifier, event_timeout, 0, NULL, 0, 0));
	finish_connect(a, b);
}

REMOTE_TEST_EACH(what_only_a_forwarder_has_read_does_not_succeed, 2)
{
	connect_through_relay(BUFFER_SIZE);
	for (int i = 0; i < 9; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 100, i));
	OK(post(a, DAT_DTO_SEND, 0, 100, 0));
	expect_done(a, DAT_DTO_SEND, 100, 0);
	remote_stop();
	for (int i = 0; i < 8; i++)
		OK(post(a, _i ? DAT_DTO_RDMA_WRITE : DAT_DTO_SEND, 0, 100, i));
	expect_silence(a->request_evd);
	remote_kill();
	for (int i = 0; i < 8; i++)
		expect_failure(a->request_evd, i);
	expect_end(a);
}

/* At 16 KiB in 3 ms, or less, the write takes half as long again as the timeout. */
REMOTE_TEST(a_graceful_disconnect_goes_on_while_one_long_request_moves)
{
	const size_t length = 16 * MIB;

	setenv("DAPL_DRAIN_TIMEOUT_MS", "2000", 1);
	connect_through_relay(length);
	fill(a->buffer->bytes, length, 1);
	delay = 3 * MS;
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, length, 1));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_done(a, DAT_DTO_RDMA_WRITE, length, 1);
	REQUIRE(holds(b->buffer->bytes, length, 1));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}
