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

static void set_segments(DAT_LMR_TRIPLET *segments, DAT_COUNT count,
			 const struct tool_buffer *buffer, size_t size)
{
	size_t first = size / count;

	segments[0] = tool_local(buffer, 0, first);
	segments[1] = tool_local(buffer, first, size - first);
}

/* An SRQ may use its receives in any order, so theirs are not numbered. */
void lane_post_receive(struct lane *lane)
{
	DAT_RETURN ret = lane->srq ? dat_srq_post_recv(lane->srq, 1, lane->sink, tool_cookie(0))
				   : dat_ep_post_recv(lane->link.ep, lane->segments, lane->sink,
						      tool_cookie(lane->offered++), 0);

	if (ret != DAT_SUCCESS)
		tool_check(ret, "posting a receive");
}

static void *sleep_in_wait(void *evd)
{
	DAT_EVENT event;
	DAT_COUNT more;

	TOOL_CALL(dat_evd_wait, evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);
	return NULL;
}

static void set_up_waiting(struct lane *lane)
{
	struct tool_link *link = &lane->link;

	link->waiter.poll = !(lane->flags & (LOOP_WAIT | LOOP_CNO));
	if (lane->flags & LOOP_CNO) {
		link->waiter.cno = tool_cno(&lane->scope);
		TOOL_CALL(dat_evd_modify_cno, link->evds.receive, link->waiter.cno);
		TOOL_CALL(dat_evd_modify_cno, link->evds.request, link->waiter.cno);
	}
	if (lane->flags & LOOP_SLEEPER) {
		lane->sleeper_evd =
			tool_evd(&lane->scope, 1, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
		lane->sleeper = start_thread(sleep_in_wait, lane->sleeper_evd);
	}
}

void lane_open(struct end *end)
{
	const struct workload *workload = &end->workload;
	struct lane *lane = &end->lane;
	size_t room = header_size(end) + workload->size;
	struct tool_shape shape = {
		.receives = MIN(4 * workload->window, end->adapter.attr.max_dto_per_ep),
		.requests = workload->window + 1,
		.segments = workload->flags & LOOP_SPLIT ? 2 : 1,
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
	lane->flags = end->client ? workload->flags : workload->flags & ~LOOP_REAPER;
	lane->segments = (DAT_COUNT)shape.segments;
	lane->sent_size = workload->size;
	lane->received_size = room;
	set_segments(lane->source, lane->segments, &lane->out, workload->size);
	set_segments(lane->sink, lane->segments, &lane->in, room);
	if (!workload->test->server)
		return;

	if (lane->flags & LOOP_SRQ)
		lane->srq = shape.srq = tool_srq(&lane->scope, shape.receives);
	lane->link = tool_link(&lane->scope, &shape);
	for (long i = 0; i < shape.receives; i++)
		lane_post_receive(lane);
	connect_end(end, &lane->link);
	set_up_waiting(lane);
	exchange_addresses(end);
}

void lane_close(struct end *end)
{
	struct lane *lane = &end->lane;
	DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	if (lane->sleeper_evd) {
		TOOL_CALL(dat_evd_post_se, lane->sleeper_evd, &event);
		pthread_join(lane->sleeper, NULL);
	}
	tool_check(tool_scope_close(&lane->scope), "freeing the test's objects");
	tool_check(tool_scope_close(&lane->visitors), "freeing the idle connections");
	/* An endpoint of an SRQ leaves an event, and a batch of them would fill the EVD. */
	while (lane->srq && dat_evd_dequeue(end->adapter.async_evd, &event) == DAT_SUCCESS)
		continue;
	*lane = (struct lane){ 0 };
}

static const struct tool_shape idle_shape = { .receives = 16, .requests = 16 };

static struct tool_link idle_link(struct lane *lane)
{
	struct tool_link link = { .evds = lane->link.evds };

	link.ep = tool_endpoint(&lane->scope, &link.evds, &idle_shape);
	tool_post_receive(link.ep, lane->sink[0], UINT64_MAX);
	return link;
}

/* This end connects to itself, from its second adapter. */
static void add_visitors(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	DAT_EVD_HANDLE requests = tool_evd(&lane->scope, 1, DAT_EVD_CR_FLAG);
	struct tool_dest dest = tool_listen_any(&lane->scope, requests);
	DAT_CR_PARAM param;

	if (!lane->visitors.pz)
		tool_scope_open(&lane->visitors, &end->idle_ia);

	struct tool_link visitor = { .evds = tool_evds(&lane->visitors, 1, 1, count) };

	for (long i = 0; i < count; i++) {
		struct tool_link link = idle_link(lane);

		visitor.ep = tool_endpoint(&lane->visitors, &visitor.evds, &idle_shape);
		tool_start_connect(&visitor, &dest);
		tool_accept(&link, tool_request(&link.waiter, requests, &param), NULL, 0);
		tool_established(&visitor);
	}
}

void lane_add_connections(struct end *end, long count)
{
	if (end->idle_ia.ia) {
		add_visitors(end, count);
		return;
	}
	for (long i = 0; i < count; i++) {
		struct tool_link link = idle_link(&end->lane);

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

void lane_prepare(struct end *end, long count, unsigned seed)
{
	struct lane *lane = &end->lane;

	for (size_t i = 0; i < lane->out.size; i++)
		lane->out.data[i] = pattern(i, seed);
	memset(lane->in.data, 0, lane->in.size);
	lane->word = lane->posted = lane->reaped = 0;
	lane->last = count - 1;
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
