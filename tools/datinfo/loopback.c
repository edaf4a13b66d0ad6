/* SPDX-License-Identifier: BSD-2-Clause */
/* Connects an IA to itself and checks that data arrives. */
#include "datinfo.h"

#include "support/link.h"

#include <string.h>

enum {
	MESSAGE_SIZE = 200,
};

struct pair {
	struct tool_scope scope;
	struct tool_link active, passive;
	struct tool_buffer source, sink;
};

/* Returns the active side's established event. */
static DAT_EVENT connect_pair(struct pair *pair)
{
	DAT_EVD_HANDLE requests = tool_evd(&pair->scope, 4, DAT_EVD_CR_FLAG);
	struct tool_dest dest = tool_listen_any(&pair->scope, requests);
	DAT_CR_PARAM param;

	tool_start_connect(&pair->active, &dest);
	tool_accept(&pair->passive, tool_request(&pair->passive.waiter, requests, &param), NULL, 0);
	return tool_established(&pair->active);
}

static void verify(struct pair *pair, size_t offset, const char *what)
{
	if (memcmp(pair->sink.data + offset, pair->source.data, MESSAGE_SIZE) != 0)
		tool_fail("%s delivered the wrong bytes", what);
	memset(pair->sink.data, 0, pair->sink.size);
}

static void exchange_datagram(struct pair *pair, const DAT_EVENT *established)
{
	DAT_IB_ADDR_HANDLE to = tool_extension_data(established).remote_ah;

	tool_post_datagram(pair->active.ep, tool_local(&pair->source, 0, MESSAGE_SIZE), &to);
	tool_complete(&pair->active.waiter, pair->active.evds.request, "sending a datagram");
	tool_receive(&pair->passive, TOOL_GRH_SIZE + MESSAGE_SIZE, "receiving a datagram");
	verify(pair, TOOL_GRH_SIZE, "a datagram");
}

static void exchange_reliably(struct pair *pair)
{
	DAT_LMR_TRIPLET sink = tool_local(&pair->sink, 0, MESSAGE_SIZE);
	DAT_RMR_TRIPLET source = tool_remote(&pair->source);

	tool_send(&pair->active, tool_local(&pair->source, 0, MESSAGE_SIZE), "sending");
	tool_receive(&pair->passive, MESSAGE_SIZE, "receiving");
	verify(pair, 0, "a send");

	TOOL_CALL(dat_ep_post_rdma_read, pair->passive.ep, 1, &sink, tool_cookie(0), &source,
		  DAT_COMPLETION_DEFAULT_FLAG);
	tool_complete(&pair->passive.waiter, pair->passive.evds.request, "an RDMA read");
	verify(pair, 0, "an RDMA read");

	tool_disconnect(&pair->active, true);
	tool_disconnect(&pair->passive, false);
}

void loopback(struct tool_adapter *adapter, bool datagrams)
{
	const struct tool_shape shape = { .datagram_size = datagrams ? tool_mtu(adapter) : 0 };
	/* Static, so that what a failure leaves behind stays reachable until the exit. */
	static struct pair pair;

	tool_scope_open(&pair.scope, adapter);
	pair.active = tool_link(&pair.scope, &shape);
	pair.passive = tool_link(&pair.scope, &shape);
	pair.source = tool_buffer(&pair.scope, MESSAGE_SIZE);
	pair.sink = tool_buffer(&pair.scope, TOOL_GRH_SIZE + MESSAGE_SIZE);
	for (int i = 0; i < MESSAGE_SIZE; i++)
		pair.source.data[i] = (uint8_t)(i + 1);
	tool_post_receive(pair.passive.ep, tool_local(&pair.sink, 0, pair.sink.size), 0);

	DAT_EVENT established = connect_pair(&pair);

	if (datagrams)
		exchange_datagram(&pair, &established);
	else
		exchange_reliably(&pair);
	tool_check(tool_scope_close(&pair.scope), "freeing the test's objects");
}
