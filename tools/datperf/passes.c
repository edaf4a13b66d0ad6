/* SPDX-License-Identifier: BSD-2-Clause */
/* The timed loops of the tests between two ends, and the table of all tests. */
#include "datperf.h"

#include <inttypes.h>
#include <sched.h>

enum {
	POLLS_PER_CLOCK_READ = 4096
};

/* The state of one busy wait. Start it zeroed. */
struct spin {
	unsigned polls;
	double deadline;
};

/*
 * Called after each empty poll. Unlike tool_spin(), this keeps the processor unless --yield was
 * given, because most programs do, and the library's speed must not depend on their yielding.
 */
static void keep_spinning(const struct lane *lane, struct spin *spin, const char *what)
{
	if (lane->yield)
		sched_yield();
	if (++spin->polls % POLLS_PER_CLOCK_READ)
		return;

	double now = tool_now();

	if (spin->deadline == 0)
		spin->deadline = now + 1e6 * (double)tool_timeout;
	if (now > spin->deadline)
		tool_fail("%s did not arrive in %ld s", what, tool_timeout);
}

static void take(struct lane *lane, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	struct spin spin = { 0 };
	DAT_RETURN ret;

	if (!lane->link.waiter.poll) {
		*event = tool_wait(&lane->link.waiter, evd, "a completion");
		return;
	}
	while ((ret = dat_evd_dequeue(evd, event)) != DAT_SUCCESS) {
		if (DAT_GET_TYPE(ret) != DAT_QUEUE_EMPTY)
			tool_check(ret, "dat_evd_dequeue");
		keep_spinning(lane, &spin, "a completion");
	}
}

static void check(const DAT_EVENT *event, uint64_t cookie, size_t size)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *done = &event->event_data.dto_completion_event_data;

	if (done->status == DAT_DTO_SUCCESS && done->user_cookie.as_64 == cookie &&
	    done->transfered_length == size)
		return;
	tool_check_completion(event, "a transfer");
	tool_fail("transfer %" PRIu64 " of %u bytes came in place of %" PRIu64 " of %zu",
		  done->user_cookie.as_64, done->transfered_length, cookie, size);
}

static DAT_RETURN start(struct lane *lane, enum operation operation, DAT_DTO_COOKIE cookie)
{
	DAT_EP_HANDLE ep = lane->link.ep;

	switch (operation) {
	case SEND:
		return dat_ep_post_send(ep, 1, &lane->source, cookie, 0);
	case WRITE:
		return dat_ep_post_rdma_write(ep, 1, &lane->source, cookie, &lane->peer_in, 0);
	case READ:
		return dat_ep_post_rdma_read(ep, 1, &lane->sink, cookie, &lane->peer_out, 0);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(ep, 1, &lane->sink, cookie, &lane->peer_in, 0);
	case COMPARE_SWAP:
		lane->word++;
		return dat_ib_post_cmp_and_swap(ep, lane->word - 1, lane->word, &lane->sink, cookie,
						&lane->peer_in, 0);
	default:
		return dat_ib_post_send_ud(ep, 1, &lane->source, &lane->peer_ah, cookie, 0);
	}
}

static void post(struct end *end)
{
	struct lane *lane = &end->lane;
	DAT_RETURN ret = start(lane, end->workload.test->operation, tool_cookie(lane->posted++));

	if (ret != DAT_SUCCESS)
		tool_check(ret, "posting");
}

/* Dequeues and checks completions until no more than `left` requests are outstanding. */
static void reap(struct lane *lane, uint64_t left)
{
	DAT_EVENT event;

	while (lane->posted - lane->reaped > left) {
		take(lane, lane->link.evds.request, &event);
		check(&event, lane->reaped++, lane->source.segment_length);
	}
}

static void receive(struct lane *lane)
{
	DAT_EVENT event;

	take(lane, lane->link.evds.receive, &event);
	check(&event, lane->received++, lane->sink.segment_length);
}

static void repost(struct lane *lane)
{
	DAT_RETURN ret =
		dat_ep_post_recv(lane->link.ep, 1, &lane->sink, tool_cookie(lane->offered++), 0);

	if (ret != DAT_SUCCESS)
		tool_check(ret, "dat_ep_post_recv");
}

void take_sample(struct end *end, long i, double *last)
{
	double now = tool_now();

	if (i >= 0)
		end->samples[i] = (float)((now - *last) / end->workload.test->legs);
	*last = now;
}

/* The client's half of a ping-pong with --overlap. */
static void ping_overlapped(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double last = 0;

	for (long i = 0; i < count; i++) {
		post(end);
		take_sample(end, i - 1, &last);
		if (i)
			repost(lane);
		reap(lane, 1);
		receive(lane);
	}
	take_sample(end, count - 1, &last);
	repost(lane);
	reap(lane, 0);
}

static void pong_overlapped(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		receive(&end->lane);
		post(end);
		repost(&end->lane);
		reap(&end->lane, 1);
	}
	reap(&end->lane, 0);
}

/* The plain loop, as most programs write it. Each step is finished before the next begins. */
static void ping(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double last = 0;

	if (end->workload.flags & LOOP_OVERLAP) {
		ping_overlapped(end, count);
		return;
	}
	for (long i = 0; i < count; i++) {
		post(end);
		take_sample(end, i - 1, &last);
		reap(lane, 0);
		receive(lane);
		repost(lane);
	}
	take_sample(end, count - 1, &last);
}

static void pong(struct end *end, long count)
{
	struct lane *lane = &end->lane;

	if (end->workload.flags & LOOP_OVERLAP) {
		pong_overlapped(end, count);
		return;
	}
	for (long i = 0; i < count; i++) {
		receive(lane);
		repost(lane);
		post(end);
		reap(lane, 0);
	}
}

static void await_last_byte(const struct end *end, uint8_t value)
{
	const uint8_t *byte = end->lane.in.data + end->workload.size - 1;
	struct spin spin = { 0 };

	while (__atomic_load_n(byte, __ATOMIC_ACQUIRE) != value)
		keep_spinning(&end->lane, &spin, "the peer's write");
}

/*
 * Each end posts a write, reaps its completion, and then spins on the last byte of the other's
 * write without making any call. With --overlap it reaps just before its next post instead.
 */
static void write_and_spin(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	bool overlap = end->workload.flags & LOOP_OVERLAP;
	double last = 0;

	for (long i = 0; i < count; i++) {
		uint8_t number = 1 + i % 255;

		if (!end->client)
			await_last_byte(end, number);
		reap(lane, 0);
		lane->out.data[end->workload.size - 1] = number;
		post(end);
		if (end->client)
			take_sample(end, i - 1, &last);
		reap(lane, overlap);
		if (end->client)
			await_last_byte(end, number);
	}
	if (end->client)
		take_sample(end, count - 1, &last);
	reap(lane, 0);
}

/* A full window is refilled after each completion or, with --burst, after the last of them. */
static void stream(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	uint64_t window = end->workload.window;
	uint64_t refill_at = end->workload.flags & LOOP_BURST ? 0 : window - 1;

	for (long i = 0; i < count; i++) {
		post(end);
		if (lane->posted - lane->reaped == window)
			reap(lane, refill_at);
	}
	reap(lane, 0);
}

static void receive_stream(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		receive(&end->lane);
		repost(&end->lane);
	}
}

/* Datagrams may be dropped, so this counts those that come until the client is done. */
static void receive_datagrams(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double deadline =
		tool_now() + 1e6 * ((double)tool_timeout + tool_time_for((double)count, 0));
	DAT_EVENT event;

	end->delivered = 0;
	while (end->delivered < count) {
		if (tool_wait_for(&lane->link.waiter, lane->link.evds.receive, 0.02, &event)) {
			check(&event, lane->received++, lane->sink.segment_length);
			repost(lane);
			end->delivered++;
		} else if (message_pending(end) || tool_now() > deadline) {
			break;
		}
	}
}

static void one_at_a_time(struct end *end, long count)
{
	double last = tool_now();

	for (long i = 0; i < count; i++) {
		post(end);
		reap(&end->lane, 0);
		take_sample(end, i, &last);
	}
}

/* The target of RDMA makes no call, except to ask once a second if it is still connected. */
static void passive_target(struct end *end, long count)
{
	const uint8_t *done = end->lane.in.data + end->workload.size;
	long seconds =
		tool_timeout + (long)tool_time_for((double)count, (double)end->workload.size);
	DAT_EP_STATE state = DAT_EP_STATE_CONNECTED;

	for (long sleeps = 1; !__atomic_load_n(done, __ATOMIC_ACQUIRE); sleeps++) {
		tool_sleep(0.005);
		if (sleeps % 200 == 0)
			TOOL_CALL(dat_ep_get_status, end->lane.link.ep, &state, NULL, NULL);
		if (state != DAT_EP_STATE_CONNECTED || sleeps / 200 > seconds)
			tool_fail("the client did not finish");
	}
}

void release_server(struct end *end)
{
	struct lane *lane = &end->lane;
	DAT_LMR_TRIPLET flag = tool_local(&lane->out, end->workload.size, 1);
	DAT_RMR_TRIPLET place = { lane->peer_in.virtual_address + end->workload.size, 1,
				  lane->peer_in.rmr_context };

	if (end->workload.test->server != passive_target)
		return;
	TOOL_CALL(dat_ep_post_rdma_write, lane->link.ep, 1, &flag, tool_cookie(0), &place, 0);
	tool_complete(&lane->link.waiter, lane->link.evds.request, "the end of a pass");
}

/* A sample runs from making the endpoint to its connection; the rate includes the teardown. */
static void connect_and_disconnect(struct end *end, long count)
{
	struct tool_link link = { .evds = end->lane.link.evds };

	for (long i = 0; i < count; i++) {
		double last = tool_now();
		struct tool_scope scope = { .adapter = &end->adapter, .pz = end->lane.scope.pz };

		link.ep = tool_endpoint(&scope, &link.evds,
					&(struct tool_shape){ .receives = 16, .requests = 16 });
		connect_end(end, &link);
		if (end->client)
			take_sample(end, i, &last);
		/* The server disconnects, since it is the last to learn of the connection. */
		tool_disconnect(&link, !end->client);
		tool_check(tool_scope_close(&scope), "dat_ep_free");
	}
}

/* Exchanges messages slowly, so that each end is asleep in dat_evd_wait() when one arrives. */
void blocking_rounds(struct end *end, long count)
{
	struct lane *lane = &end->lane;

	lane->link.waiter.poll = false;
	for (long leg = 0; leg < 2 * count; leg++) {
		if (leg % 2 == end->client) {
			receive(lane);
			repost(lane);
		} else {
			tool_sleep(0.0005);
			post(end);
			reap(lane, 0);
		}
	}
	lane->link.waiter.poll = !(end->workload.flags & LOOP_WAIT);
}

/* The control connection names a test by its index, so new tests go at the end. */
const struct test tests[] = {
	{ "send_lat", ping, pong, SEND, .legs = 2 },
	{ "send_bw", stream, receive_stream, SEND, .legs = 1, .streams = true },
	{ "write_lat", write_and_spin, write_and_spin, WRITE, .legs = 2 },
	{ "write_bw", stream, passive_target, WRITE, .legs = 1, .streams = true },
	{ "read_lat", one_at_a_time, passive_target, READ, .legs = 1 },
	{ "read_bw", stream, passive_target, READ, .legs = 1, .streams = true },
	{ "fadd_lat", one_at_a_time, passive_target, FETCH_ADD, .legs = 1, .one_size = true },
	{ "fadd_bw", stream, passive_target, FETCH_ADD, .legs = 1, .streams = true,
	  .one_size = true },
	{ "cswap_lat", one_at_a_time, passive_target, COMPARE_SWAP, .legs = 1, .one_size = true },
	{ "cswap_bw", stream, passive_target, COMPARE_SWAP, .legs = 1, .streams = true,
	  .one_size = true },
	{ "ud_lat", ping, pong, DATAGRAM, .legs = 2 },
	{ "ud_bw", stream, receive_datagrams, DATAGRAM, .legs = 1, .streams = true },
	{ "connect", connect_and_disconnect, connect_and_disconnect, CONNECT, .legs = 1,
	  .one_size = true },
	{ "scale", NULL, connect_and_disconnect, CONNECT, .legs = 1, .one_size = true },
	{ "register", register_pass, NULL, .legs = 1 },
	{ "memcpy", copy_pass, NULL, .legs = 1, .streams = true },
	{ "cacheline", cache_line_pass, NULL, .legs = 2, .one_size = true },
};
const size_t test_count = TOOL_COUNT(tests);
