/* SPDX-License-Identifier: BSD-2-Clause */
/* dtestsrq: bursts of messages on many connections that share a receive queue. */
#include "dtest/common.h"

#include <limits.h>
#include <stdlib.h>

enum {
	MAX_CONNECTIONS = 100,
	/* The fields of a message, after its first byte. */
	INDEX_AT = 4,
	SEQUENCE_AT = 8,
	MIN_MESSAGE = 12,
};

struct connection {
	DAT_EP_HANDLE ep;
	DAT_IB_ADDR_HANDLE address;
	uint32_t sent, received;
};

static struct {
	long count, burst, bursts, size, qualifier, use_srq, qpn, lid;
	bool datagrams;

	/* The EVDs of all the endpoints. */
	struct tool_link link;
	DAT_SRQ_HANDLE srq;
	struct connection connections[MAX_CONNECTIONS];
	/* Each has `slots` messages, `burst` for every connection. */
	struct tool_buffer outbox, inbox;
	long slots, receive_size;
} test = { .count = 1, .burst = 1, .bursts = 3, .qualifier = DTEST_QUALIFIER, .use_srq = 1 };

static struct tool_option options[] = {
	END_OPTIONS,
	{ 'c', "COUNT", "connections (1)", .number = &test.count, .min = 1,
	  .max = MAX_CONNECTIONS },
	{ 'B', "COUNT", "messages per connection and burst (1)", .number = &test.burst, .min = 1,
	  .max = 100 },
	{ 't', "COUNT", "bursts (3)", .number = &test.bursts, .min = 1, .max = INT_MAX },
	{ 'b', "BYTES", "size of a message (the adapter's MTU)", .number = &test.size,
	  .min = MIN_MESSAGE, .max = 1 << 30 },
	{ 'p', "QUALIFIER", "where the server listens (45248)", .number = &test.qualifier, .min = 1,
	  .max = INT32_MAX },
	{ 'S', "0|1", "use a shared receive queue (1)", .number = &test.use_srq, .max = 1 },
	{ 'u', .help = "use datagram endpoints", .flag = &test.datagrams },
	{ 'q', "QPN", "with -l, instead of -h: a ucm server's queue pair", .number = &test.qpn,
	  .min = 1, .max = 0xffffff },
	{ 'l', "LID", "with -q: its LID", .number = &test.lid, .max = 0xffff },
	{ 0 },
};

static void parse(int argc, char **argv)
{
	end_parse("Usage: dtestsrq [-s | -h HOST | -q QPN -l LID] [OPTION]...\n"
		  "Test a shared receive queue between two ends.",
		  options, argc, argv);
	tool_exclude('q', "sh");
	if (!tool_given('q') != !tool_given('l'))
		tool_refuse("-q and -l go together");
	self.client |= tool_given('q') != 0;

	if (self.host)
		self.peer = tool_resolve(self.host);
	else
		self.peer.v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						      .sin6_port = htons(test.lid),
						      .sin6_flowinfo = htonl(test.qpn) };
}

static void post_receive(long slot)
{
	DAT_LMR_TRIPLET segment =
		tool_local(&test.inbox, slot * test.receive_size, test.receive_size);

	if (test.srq)
		TOOL_CALL(dat_srq_post_recv, test.srq, 1, &segment, tool_cookie(slot));
	else
		tool_post_receive(test.connections[slot / test.burst].ep, segment, slot);
}

/*
 * Only the first connect is ever retried. Its refusal flushes receives, unless they are on an SRQ.
 */
static void repost_first(void *unused)
{
	(void)unused;
	for (long slot = 0; slot < test.burst && !test.srq; slot++)
		post_receive(slot);
}

static void create_objects(void)
{
	/* A datagram client reaches all the server's endpoints from one. */
	bool one_endpoint = test.datagrams && self.client;
	long mtu = tool_mtu(&self.adapter);

	test.size = test.size ? test.size : mtu;
	if (test.datagrams && test.size > mtu)
		tool_fail("-b %ld is above the %ld bytes of a datagram", test.size, mtu);
	test.slots = test.count * test.burst;
	test.receive_size = test.size + (test.datagrams ? TOOL_GRH_SIZE : 0);
	test.outbox = tool_buffer(&self.scope, test.slots * test.size);
	test.inbox = tool_buffer(&self.scope, test.slots * test.receive_size);
	test.link.evds = tool_evds(&self.scope, test.slots, test.slots, 2 * test.count);
	test.link.datagrams = test.datagrams;
	if (test.use_srq)
		test.srq = tool_srq(&self.scope, test.slots);

	long depth = one_endpoint ? test.slots : test.burst;
	const struct tool_shape shape = { depth, depth,
					  .datagram_size = test.datagrams ? test.size : 0,
					  .srq = test.srq };
	for (long i = 0; i < test.count; i++)
		test.connections[i].ep =
			i && one_endpoint ? test.connections[0].ep
					  : tool_endpoint(&self.scope, &test.link.evds, &shape);
	for (long slot = 0; slot < test.slots; slot++)
		post_receive(slot);
}

static void note_address(const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;

	if (test.datagrams)
		test.connections[parse_index(data->private_data, data->private_data_size,
					     test.count)]
			.address = tool_extension_data(event).remote_ah;
}

static void await_connections(long count)
{
	for (long i = 0; i < count; i++) {
		DAT_EVENT event = tool_established(&test.link);

		note_address(&event);
	}
}

static void connect_all(void)
{
	uint8_t index[INDEX_SIZE] = { 0 };
	const struct tool_dest dest = { self.peer, test.qualifier, .data = index,
					.size = INDEX_SIZE, .repost = repost_first };

	test.link.ep = test.connections[0].ep;
	DAT_EVENT first = tool_connect(&test.link, &dest);
	note_address(&first);

	for (long i = 1; i < test.count; i++) {
		test.link.ep = test.connections[i].ep;
		tool_put_be32(index, i);
		tool_start_connect(&test.link, &dest);
	}
	await_connections(test.count - 1);
}

static void accept_all(void)
{
	DAT_EVD_HANDLE requests = tool_evd(&self.scope, test.count, DAT_EVD_CR_FLAG);
	struct tool_waiter waiter = { .grace = TOOL_FOREVER };
	uint8_t answer[INDEX_SIZE];
	DAT_CR_PARAM param;

	tool_listen(&self.scope, test.qualifier, requests, NULL);
	printf(" server ready on port %ld\n", test.qualifier);
	for (long i = 0; i < test.count; i++) {
		DAT_CR_HANDLE request = tool_request(&waiter, requests, &param);
		uint32_t index =
			parse_index(param.private_data, param.private_data_size, test.count);

		tool_put_be32(answer, index);
		TOOL_CALL(dat_cr_accept, request, test.connections[index].ep, INDEX_SIZE, answer);
		waiter.grace = 0;
	}
	await_connections(test.count);
}

static void send_burst(bool last)
{
	for (long slot = 0; slot < test.slots; slot++) {
		struct connection *conn = &test.connections[slot / test.burst];
		DAT_LMR_TRIPLET segment = tool_local(&test.outbox, slot * test.size, test.size);
		uint8_t *message = test.outbox.data + slot * test.size;

		message[0] = self.client ? FROM_CLIENT : FROM_SERVER;
		tool_put_be32(message + INDEX_AT, slot / test.burst);
		tool_put_be32(message + SEQUENCE_AT, ++conn->sent);
		if (test.datagrams)
			tool_post_datagram(conn->ep, segment, &conn->address);
		else
			tool_post_send(conn->ep, segment);
	}
	for (long slot = 0; slot < test.slots; slot++) {
		if (last && !self.client)
			tool_complete_last(&test.link, "sending a message");
		else
			tool_complete(&test.link.waiter, test.link.evds.request,
				      "sending a message");
	}
}

static void check_message(const uint8_t *message, DAT_EP_HANDLE ep)
{
	struct connection *conn =
		&test.connections[parse_index(message + INDEX_AT, INDEX_SIZE, test.count)];
	uint32_t sequence = tool_get_be32(message + SEQUENCE_AT);

	if (message[0] != (self.client ? FROM_SERVER : FROM_CLIENT))
		tool_fail("a message arrived without its data");
	if (ep != conn->ep)
		tool_fail("a message arrived on the wrong endpoint");
	if (sequence != ++conn->received)
		tool_fail("message %u arrived where %u was due", sequence, conn->received);
}

static void receive_burst(bool last)
{
	for (long i = 0; i < test.slots; i++) {
		DAT_DTO_COMPLETION_EVENT_DATA done =
			tool_receive(&test.link, test.receive_size, "the peer's message")
				.event_data.dto_completion_event_data;
		long slot = (long)done.user_cookie.as_64;

		check_message(test.inbox.data + (slot + 1) * test.receive_size - test.size,
			      done.ep_handle);
		if (!last)
			post_receive(slot);
	}
}

static void exchange_bursts(void)
{
	end_step("Exchanging messages");
	/* A disconnect flushes nothing from an SRQ, so the wait checks the endpoint's state. */
	test.link.waiter.watch = test.datagrams ? NULL : test.connections[0].ep;
	test.link.waiter.grace = tool_time_for((double)test.slots, (double)test.size);
	for (long i = 1; i <= test.bursts; i++) {
		bool last = i == test.bursts;

		if (self.client)
			send_burst(last);
		receive_burst(last);
		if (!self.client)
			send_burst(last);
		tool_progress("Bursts", i, test.bursts);
	}
}

int main(int argc, char **argv)
{
	parse(argc, argv);
	end_open(false);
	create_objects();
	if (self.client)
		connect_all();
	else
		accept_all();
	printf(" ALL %ld CONNECTED on %s!\n", test.count, end_role(self.client));
	exchange_bursts();

	end_step("Disconnecting");
	for (long i = 0; i < test.count && !test.datagrams; i++) {
		test.link.ep = test.connections[i].ep;
		tool_disconnect(&test.link, self.client);
	}
	tool_shut_down(&self.scope);
	printf(" DAPL %s %s Test Complete.\n", test.datagrams ? "UD" : "RC",
	       test.use_srq ? "SRQ" : "none SRQ");
	return EXIT_SUCCESS;
}
