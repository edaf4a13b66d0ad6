/* SPDX-License-Identifier: BSD-2-Clause */
/* The timed loops of the tests between two ends, and the table of all tests. */
#include "datperf.h"

#include <inttypes.h>

/* Polls that come before the slower, time-limited wait, which yields the processor. */
enum {
	EAGER_POLLS = 20000
};

static void take(struct lane *lane, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	for (int i = lane->link.waiter.poll ? EAGER_POLLS : 0; i > 0; i--)
		if (dat_evd_dequeue(evd, event) == DAT_SUCCESS)
			return;
	*event = tool_wait(&lane->link.waiter, evd, "a completion");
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
	DAT_RETURN ret = start(lane, end->job.test->operation, tool_cookie(lane->posted++));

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

void lap(struct end *end, long i, double *last)
{
	double now = tool_now();

	if (i >= 0)
		end->samples[i] = (float)((now - *last) / end->job.test->legs);
	*last = now;
}

/* Both ends do their chores while their message is under way. */
static void ping(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double last = 0;

	for (long i = 0; i < count; i++) {
		post(end);
		lap(end, i - 1, &last);
		if (i)
			repost(lane);
		reap(lane, 1);
		receive(lane);
	}
	lap(end, count - 1, &last);
	repost(lane);
	reap(lane, 0);
}

static void pong(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		receive(&end->lane);
		post(end);
		repost(&end->lane);
		reap(&end->lane, 1);
	}
	reap(&end->lane, 0);
}

static void await_byte(const uint8_t *byte, uint8_t value)
{
	struct tool_spin spin = { 0 };

	for (long i = 0; __atomic_load_n(byte, __ATOMIC_ACQUIRE) != value; i++)
		if (i > 10L * EAGER_POLLS && tool_spin(&spin) > (double)tool_patience)
			tool_fail("the peer's write did not arrive in %ld s", tool_patience);
}

/* Each end makes no call while it spins on the last byte of the other's write. */
static void write_and_spin(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	size_t last_byte = end->job.size - 1;
	double last = 0;

	for (long i = 0; i < count; i++) {
		uint8_t number = 1 + i % 255;

		if (!end->client)
			await_byte(lane->in.data + last_byte, number);
		reap(lane, 0);
		lane->out.data[last_byte] = number;
		post(end);
		if (end->client) {
			lap(end, i - 1, &last);
			await_byte(lane->in.data + last_byte, number);
		}
	}
	if (end->client)
		lap(end, count - 1, &last);
	reap(lane, 0);
}

static void stream(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		post(end);
		reap(&end->lane, end->job.window - 1);
	}
	reap(&end->lane, 0);
}

static void absorb(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		receive(&end->lane);
		repost(&end->lane);
	}
}

/* Datagrams may be dropped, so this counts those that come until the client is done. */
static void absorb_datagrams(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double deadline =
		tool_now() + 1e6 * ((double)tool_patience + tool_time_for((double)count, 0));
	DAT_EVENT event;

	end->delivered = 0;
	while (end->delivered < count) {
		if (tool_wait_for(&lane->link.waiter, lane->link.evds.receive, 0.02, &event)) {
			check(&event, lane->received++, lane->sink.segment_length);
			repost(lane);
			end->delivered++;
		} else if (message_waits(end) || tool_now() > deadline) {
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
		lap(end, i, &last);
	}
}

/* The target of RDMA makes no call, but for asking each second whether the client is still there.
 */
static void lie_still(struct end *end, long count)
{
	const uint8_t *done = end->lane.in.data + end->job.size;
	long seconds = tool_patience + (long)tool_time_for((double)count, (double)end->job.size);
	DAT_EP_STATE state = DAT_EP_STATE_CONNECTED;

	for (long naps = 1; !__atomic_load_n(done, __ATOMIC_ACQUIRE); naps++) {
		tool_sleep(0.005);
		if (naps % 200 == 0)
			TOOL_CALL(dat_ep_get_status, end->lane.link.ep, &state, NULL, NULL);
		if (state != DAT_EP_STATE_CONNECTED || naps / 200 > seconds)
			tool_fail("the client did not finish");
	}
}

void release_server(struct end *end)
{
	struct lane *lane = &end->lane;
	DAT_LMR_TRIPLET flag = tool_local(&lane->out, end->job.size, 1);
	DAT_RMR_TRIPLET place = { lane->peer_in.virtual_address + end->job.size, 1,
				  lane->peer_in.rmr_context };

	if (end->job.test->server != lie_still)
		return;
	TOOL_CALL(dat_ep_post_rdma_write, lane->link.ep, 1, &flag, tool_cookie(0), &place, 0);
	tool_complete(&lane->link.waiter, lane->link.evds.request, "the end of a pass");
}

/* A sample runs from making the endpoint to its connection; the rate includes the teardown. */
static void connect_and_hang_up(struct end *end, long count)
{
	struct tool_link link = { .evds = end->lane.link.evds };

	for (long i = 0; i < count; i++) {
		double last = tool_now();
		struct tool_scope scope = { .adapter = &end->adapter, .pz = end->lane.scope.pz };

		link.ep = tool_endpoint(&scope, &link.evds,
					&(struct tool_shape){ .receives = 16, .requests = 16 });
		connect_end(end, &link);
		if (end->client)
			lap(end, i, &last);
		/* The server hangs up, since it is the last to know of the connection. */
		tool_hang_up(&link, !end->client);
		tool_check(tool_scope_close(&scope), "dat_ep_free");
	}
}

/* Every message and every completion finds its end asleep in dat_evd_wait(), or about to be. */
void sleepy_rounds(struct end *end, long count)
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
	lane->link.waiter.poll = !end->job.wait;
}

/* The control connection names a test by its place here. */
const struct test tests[] = {
	{ "send_lat", ping, pong, SEND, .legs = 2 },
	{ "send_bw", stream, absorb, SEND, .legs = 1, .streams = true },
	{ "write_lat", write_and_spin, write_and_spin, WRITE, .legs = 2 },
	{ "write_bw", stream, lie_still, WRITE, .legs = 1, .streams = true },
	{ "read_lat", one_at_a_time, lie_still, READ, .legs = 1 },
	{ "read_bw", stream, lie_still, READ, .legs = 1, .streams = true },
	{ "fadd_lat", one_at_a_time, lie_still, FETCH_ADD, .legs = 1, .one_size = true },
	{ "fadd_bw", stream, lie_still, FETCH_ADD, .legs = 1, .streams = true, .one_size = true },
	{ "cswap_lat", one_at_a_time, lie_still, COMPARE_SWAP, .legs = 1, .one_size = true },
	{ "cswap_bw", stream, lie_still, COMPARE_SWAP, .legs = 1, .streams = true,
	  .one_size = true },
	{ "ud_lat", ping, pong, DATAGRAM, .legs = 2 },
	{ "ud_bw", stream, absorb_datagrams, DATAGRAM, .legs = 1, .streams = true },
	{ "connect", connect_and_hang_up, connect_and_hang_up, CONNECT, .legs = 1,
	  .one_size = true },
	{ "scale", NULL, connect_and_hang_up, CONNECT, .legs = 1, .one_size = true },
	{ "register", register_pass, NULL, .legs = 1 },
	{ "memcpy", copy_pass, NULL, .legs = 1, .streams = true },
	{ "cacheline", cache_line_pass, NULL, .legs = 2, .one_size = true },
};
const size_t test_count = TOOL_COUNT(tests);
