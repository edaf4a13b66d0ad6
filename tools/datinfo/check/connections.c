/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of making, refusing and ending connections. */
#include "check.h"

static void verify_private_data(const void *data, DAT_COUNT size, long expected, size_t position)
{
	if (size < expected)
		tool_fail("%d bytes of private data arrived, of %ld", size, expected);
	verify_pattern(data, expected, position);
}

/* Connects with the most private data each way, and has the passive end accept or reject. */
static void connect_with_data(struct end *end, bool accept, long size)
{
	uint8_t *data = tool_array(&end->scope, size, 1);
	struct tool_link *link = &end->link;
	DAT_CR_PARAM param;

	*link = tool_link(&end->scope, &small_endpoint);
	listen_for_peer(end, NULL);
	fill_pattern(data, size, end->active);
	note(end, "%ld bytes of private data", size);
	if (end->active) {
		end->peer.data = data;
		end->peer.size = (DAT_COUNT)size;
		tool_start_connect(link, &end->peer);

		DAT_CONNECTION_EVENT_DATA answer =
			tool_expect(&link->waiter, link->evds.connect,
				    accept ? DAT_CONNECTION_EVENT_ESTABLISHED
					   : DAT_CONNECTION_EVENT_PEER_REJECTED,
				    "connecting")
				.event_data.connect_event_data;

		verify_private_data(answer.private_data, answer.private_data_size, size, false);
		return;
	}

	DAT_CR_HANDLE request = tool_request(&link->waiter, end->requests, &param);

	verify_private_data(param.private_data, param.private_data_size, size, true);
	if (accept)
		tool_accept(link, request, data, (DAT_COUNT)size);
	else
		TOOL_CALL(dat_cr_reject, request, (DAT_COUNT)size, data);
}

static void check_connect(struct end *end)
{
	connect_with_data(end, true, agree(end, end->adapter.provider.max_private_data_size));
}

static void check_reject(struct end *end)
{
	connect_with_data(end, false, agree(end, end->adapter.provider.max_private_data_size));
}

static void check_reserved(struct end *end)
{
	end->link = tool_link(&end->scope, &small_endpoint);
	listen_for_peer(end, end->active ? NULL : end->link.ep);
	connect_link(end, &end->link);
}

/* Disconnects, expects the receive to be flushed, and uses the same endpoints again. */
static void check_disconnect(struct end *end)
{
	struct tool_link *link = &end->link;

	prepare_transfers(end, &small_endpoint, SMALL);
	tool_post_receive(link->ep, buffer_head(end, SMALL), 0);
	barrier(end);
	if (end->active)
		TOOL_CALL(dat_ep_disconnect, link->ep, DAT_CLOSE_GRACEFUL_FLAG);
	tool_disconnect(link, false);

	DAT_DTO_COMPLETION_STATUS status = tool_wait(&link->waiter, link->evds.receive, "the flush")
						   .event_data.dto_completion_event_data.status;

	if (status != DAT_DTO_ERR_FLUSHED)
		tool_fail("the posted receive ended with %s", tool_status_name(status));
	TOOL_CALL(dat_ep_reset, link->ep);
	barrier(end);
	connect_link(end, link);
	transfer(end, SEND, SMALL, 1);
	note(end, "flushed, reset and connected again");
}

const struct check connection_checks[] = {
	{ "connect", check_connect },
	{ "reject", check_reject },
	{ "reserved service point", check_reserved },
	{ "disconnect", check_disconnect },
	{ 0 },
};
