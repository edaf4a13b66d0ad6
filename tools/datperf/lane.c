/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection under test. As in other benchmarks, each end sends from one buffer and receives
 * into another. Both get new contents before a pass, and what arrived is checked after it.
 */
#include "datperf.h"

#include <string.h>
#include <unistd.h>

static size_t header_size(const struct end *end)
{
	return end->workload.test->operation == DATAGRAM ? TOOL_GRH_SIZE : 0;
}

void connect_end(struct end *end, struct tool_link *link)
{
	DAT_CR_PARAM param;

	if (end->client)
		tool_start_connect(link, &end->dest);
	else
		TOOL_CALL(dat_cr_accept, tool_request(&end->control.waiter, end->requests, &param),
			  link->ep, 0, NULL);

	DAT_EVENT event = tool_established(link);
	if (link->datagrams)
		end->lane.peer_ah = tool_extension_data(&event).remote_ah;
}

static void exchange_addresses(struct end *end)
{
	struct lane *lane = &end->lane;

	send_message(end, (struct message){ REPLY,
					    { (uintptr_t)lane->out.data, lane->out.rmr_context,
					      (uintptr_t)lane->in.data, lane->in.rmr_context } });

	struct message peer = receive_message(end);
	lane->peer_out = (DAT_RMR_TRIPLET){ peer.words[0], end->workload.size, peer.words[1] };
	lane->peer_in = (DAT_RMR_TRIPLET){ peer.words[2], end->workload.size, peer.words[3] };
}

void lane_open(struct end *end)
{
	const struct workload *workload = &end->workload;
	struct lane *lane = &end->lane;
	size_t room = header_size(end) + workload->size;
	struct tool_shape shape = {
		.receives = MIN(4 * workload->window, end->adapter.attr.max_dto_per_ep),
		.requests = workload->window + 1,
		.reads = workload->window,
		.datagram_size = header_size(end) ? workload->size : 0,
	};

	tool_scope_open(&lane->scope, &end->adapter);
	/*
	 * Each buffer has one more byte, with which a client tells a passive server that it is
	 * done. Whole pages are registered, as in the buffer pool of an MPI library.
	 */
	lane->out = tool_buffer(&lane->scope, roundup(workload->size + 1, getpagesize()));
	lane->in = tool_buffer(&lane->scope, roundup(room + 1, getpagesize()));
	lane->source = tool_local(&lane->out, 0, workload->size);
	lane->sink = tool_local(&lane->in, 0, room);
	if (!workload->test->server)
		return;

	lane->link = tool_link(&lane->scope, &shape);
	for (long i = 0; i < shape.receives; i++)
		tool_post_receive(lane->link.ep, lane->sink, lane->offered++);
	connect_end(end, &lane->link);
	lane->link.waiter.poll = !(workload->flags & LOOP_WAIT);
	lane->yield = workload->flags & LOOP_YIELD;
	exchange_addresses(end);
}

void lane_close(struct end *end)
{
	tool_check(tool_scope_close(&end->lane.scope), "freeing the test's objects");
	end->lane = (struct lane){ 0 };
}

void lane_add_connections(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	struct tool_link link = { .evds = lane->link.evds };

	for (long i = 0; i < count; i++) {
		link.ep = tool_endpoint(&lane->scope, &link.evds,
					&(struct tool_shape){ .receives = 16, .requests = 16 });
		tool_post_receive(link.ep, lane->sink, UINT64_MAX);
		connect_end(end, &link);
	}
}

static uint8_t pattern(size_t offset, unsigned seed)
{
	return (uint8_t)((offset + seed) * 0x9e3779b1 >> 13) | 1;
}

static bool is_atomic(enum operation operation)
{
	return operation == FETCH_ADD || operation == COMPARE_SWAP;
}

void lane_prepare(struct end *end, unsigned seed)
{
	struct lane *lane = &end->lane;

	for (size_t i = 0; i < lane->out.size; i++)
		lane->out.data[i] = pattern(i, seed);
	memset(lane->in.data, 0, lane->in.size);
	lane->word = 0;
}

void lane_verify(const struct end *end, unsigned seed)
{
	const struct test *test = end->workload.test;
	const uint8_t *data = end->lane.in.data + header_size(end);
	bool echoed = test->legs == 2;
	size_t size = end->workload.size;
	uint64_t word = 0;

	if (is_atomic(test->operation)) {
		/* The server holds the count, and the client the value just before it. */
		memcpy(&word, data, sizeof(word));
		if (word + end->client != (uint64_t)end->delivered)
			tool_fail("%s: the word does not count the operations", test->name);
		return;
	}
	if (test->operation == CONNECT || !end->delivered ||
	    (!echoed && end->client != (test->operation == READ)))
		return;
	/* The last byte of an echoed write is its number. */
	for (size_t i = 0; i < size - (echoed && test->operation == WRITE); i++)
		if (data[i] != pattern(i, seed))
			tool_fail("%s: byte %zu of %zu is wrong", test->name, i, size);
}
