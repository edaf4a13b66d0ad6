/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dtestx with datagrams. Each end resolves as many addresses as it has endpoints, and sends a
 * triplet to each. With -m the server sends from its first endpoint and the client from all.
 */
#include "dtest/dtestx.h"

enum {
	DATAGRAM_SIZE = TOOL_GRH_SIZE + TRIPLET_SIZE
};

struct resolved {
	DAT_EP_HANDLE ep;
	DAT_IB_ADDR_HANDLE address;
};

struct exchange {
	const struct dtestx *test;
	/* The first endpoint, and the EVDs of all. */
	struct tool_link link;
	DAT_EP_HANDLE *eps;
	DAT_EVD_HANDLE requests;
	struct tool_buffer outbox, inbox;
	struct resolved *destinations;
	long resolved;
};

static long target_of(const struct exchange *x, long turn)
{
	return x->test->use_all ? turn : 0;
}

static void create_endpoints(struct exchange *x)
{
	const struct dtestx *test = x->test;
	long count = test->endpoints;

	x->link.evds = tool_evds(&self.scope, count, count, 2 * count);
	x->eps = tool_array(&self.scope, count, sizeof(*x->eps));
	x->destinations = tool_array(&self.scope, count, sizeof(*x->destinations));
	for (long i = 0; i < count; i++) {
		long depth = i ? 1 : count;
		struct tool_shape shape = { depth, depth, .datagram_size = test->size };

		x->eps[i] = tool_endpoint(&self.scope, &x->link.evds, &shape);
	}
	x->link.ep = x->eps[0];

	x->outbox = tool_buffer(&self.scope, test->size);
	put_triplet(x->outbox.data, tool_remote(&x->outbox));
	x->inbox = tool_buffer(&self.scope, count * DATAGRAM_SIZE);
	for (long i = 0; i < count; i++)
		tool_post_receive(x->eps[target_of(x, i)],
				  tool_local(&x->inbox, i * DATAGRAM_SIZE, DATAGRAM_SIZE), i);
}

static bool can_free_addresses(void)
{
	return self.adapter.attr.extension_version >= 209;
}

static void note_address(struct exchange *x, const DAT_EVENT *event)
{
	DAT_IB_EXTENSION_EVENT_DATA data = tool_extension_data(event);
	DAT_EP_HANDLE ep = event->event_data.connect_event_data.ep_handle;

	if (!data.remote_ah.ah)
		tool_fail("a connection event lacks its address handle");
	if (data.type == DAT_IB_UD_REMOTE_AH && x->resolved < x->test->endpoints)
		x->destinations[x->resolved++] = (struct resolved){ ep, data.remote_ah };
	else if (data.type != DAT_IB_UD_PASSIVE_REMOTE_AH)
		tool_fail("a connection event answers no request of ours");

	/* Some providers keep nothing for this call to free, and say so with a failure. */
	if (can_free_addresses())
		dat_ib_ud_cm_free(ep, data.context);
}

/* The server may not be listening yet, so the client retries its first connect before the rest. */
static void connect_all(struct exchange *x)
{
	uint8_t index[INDEX_SIZE] = { 0 };
	const struct tool_dest dest = {
		.address = self.peer,
		.qualifier = self.client ? SERVER_QUALIFIER : CLIENT_QUALIFIER,
		.data = index,
		.size = INDEX_SIZE,
	};

	if (self.client) {
		DAT_EVENT event = tool_connect(&x->link, &dest);

		note_address(x, &event);
	}
	for (long i = self.client; i < x->test->endpoints; i++) {
		struct tool_link from = { .ep = x->eps[self.client ? target_of(x, i) : 0] };

		tool_put_be32(index, target_of(x, i));
		tool_start_connect(&from, &dest);
	}
}

static void accept_one(struct exchange *x)
{
	uint8_t answer[INDEX_SIZE];
	DAT_CR_PARAM param;
	DAT_CR_HANDLE request = tool_request(&x->link.waiter, x->requests, &param);
	uint32_t index =
		parse_index(param.private_data, param.private_data_size, x->test->endpoints);

	if (index && !x->test->use_all)
		tool_fail("the peer runs with -m, and this end without");
	tool_put_be32(answer, index);
	TOOL_CALL(dat_cr_accept, request, x->eps[index], INDEX_SIZE, answer);
}

static void resolve_addresses(struct exchange *x)
{
	long count = x->test->endpoints;

	/* The server waits for the client's first request, which shows that the client listens. */
	if (!self.client)
		accept_one(x);
	connect_all(x);
	for (long i = !self.client; i < count; i++)
		accept_one(x);

	for (long i = self.client; i < 2 * count; i++) {
		DAT_EVENT event = tool_established(&x->link);

		note_address(x, &event);
	}
	if (x->resolved != count)
		tool_fail("%ld of %ld addresses were resolved", x->resolved, count);
	end_print("CONNECTED, with %ld address handles", count);
}

static void send_and_receive(struct exchange *x)
{
	long count = x->test->endpoints;

	end_step("Exchanging datagrams");
	for (long i = 0; i < count; i++)
		tool_post_datagram(x->destinations[i].ep, tool_local(&x->outbox, 0, TRIPLET_SIZE),
				   &x->destinations[i].address);
	for (long i = 0; i < count; i++)
		tool_complete(&x->link.waiter, x->link.evds.request, "sending a datagram");

	for (long i = 0; i < count; i++) {
		DAT_EVENT event = tool_receive(&x->link, DATAGRAM_SIZE, "the peer's datagram");
		uint64_t slot = event.event_data.dto_completion_event_data.user_cookie.as_64;

		parse_triplet(x->inbox.data + slot * DATAGRAM_SIZE + TOOL_GRH_SIZE, x->test->size);
	}
}

void test_datagrams(const struct dtestx *test)
{
	struct exchange x = { .test = test, .link.datagrams = true };

	create_endpoints(&x);
	x.requests = listen_and_meet(test);
	resolve_addresses(&x);
	send_and_receive(&x);

	for (long i = 0; i < test->endpoints && can_free_addresses(); i++)
		tool_check(dat_ib_ud_ah_free(x.destinations[i].ep, &x.destinations[i].address),
			   "dat_ib_ud_ah_free");
	print_counters(test, x.link.ep, DCNT_EP_ALL_COUNTERS);
	print_counters(test, x.link.evds.receive, DCNT_EVD_ALL_COUNTERS);
	print_counters(test, x.link.evds.request, DCNT_EVD_ALL_COUNTERS);
}
