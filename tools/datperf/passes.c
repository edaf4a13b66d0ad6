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
	if (lane->flags & (LOOP_YIELD | LOOP_REAPER))
		sched_yield();
	if (++spin->polls % POLLS_PER_CLOCK_READ)
		return;

	double now = tool_now();

	if (spin->deadline == 0)
		spin->deadline = now + 1e6 * (double)tool_timeout;
	if (now > spin->deadline)
		tool_fail("%s did not arrive in %ld s", what, tool_timeout);
}

static bool dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DAT_RETURN ret = dat_evd_dequeue(evd, event);

	if (ret != DAT_SUCCESS && DAT_GET_TYPE(ret) != DAT_QUEUE_EMPTY)
		tool_check(ret, "dat_evd_dequeue");
	return ret == DAT_SUCCESS;
}

static void take(struct lane *lane, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	struct spin spin = { 0 };
	DAT_COUNT more;

	if (lane->link.waiter.poll) {
		while (!dequeue(evd, event))
			keep_spinning(lane, &spin, "a completion");
	} else if (lane->link.waiter.cno) {
		*event = tool_wait(&lane->link.waiter, evd, "a completion");
	} else {
		/* Not tool_wait(), whose reading of the clock would be timed too. */
		TOOL_CALL(dat_evd_wait, evd, (DAT_TIMEOUT)tool_timeout * 1000000, 1, event, &more);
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

static DAT_RETURN start(struct lane *lane, enum operation operation, DAT_DTO_COOKIE cookie,
			DAT_COMPLETION_FLAGS flags)
{
	DAT_EP_HANDLE ep = lane->link.ep;
	DAT_COUNT n = lane->segments;

	switch (operation) {
	case SEND:
		return dat_ep_post_send(ep, n, lane->source, cookie, flags);
	case WRITE:
		return dat_ep_post_rdma_write(ep, n, lane->source, cookie, &lane->peer_in, flags);
	case READ:
		return dat_ep_post_rdma_read(ep, n, lane->sink, cookie, &lane->peer_out, flags);
	case IMMEDIATE:
		return dat_ib_post_rdma_write_immed(ep, n, lane->source, cookie, &lane->peer_in,
						    cookie.as_64, flags);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(ep, 1, lane->sink, cookie, &lane->peer_in, flags);
	case COMPARE_SWAP:
		lane->word++;
		return dat_ib_post_cmp_and_swap(ep, lane->word - 1, lane->word, lane->sink, cookie,
						&lane->peer_in, flags);
	default:
		return dat_ib_post_send_ud(ep, n, lane->source, &lane->peer_ah, cookie, flags);
	}
}

/* The first request, from this one on, that makes a completion. The last of a pass always does. */
static uint64_t next_signalled(const struct lane *lane, uint64_t number)
{
	return lane->flags & LOOP_SUPPRESS ? MIN(number | (SIGNAL_INTERVAL - 1), lane->last)
					   : number;
}

static void post(struct end *end)
{
	struct lane *lane = &end->lane;
	uint64_t number = lane->posted++;
	DAT_RETURN ret =
		start(lane, end->workload.test->operation, tool_cookie(number),
		      next_signalled(lane, number) == number ? 0 : DAT_COMPLETION_SUPPRESS_FLAG);

	if (ret != DAT_SUCCESS)
		tool_check(ret, "posting");
}

/* The store is atomic for the sake of stream_with_reaper(). */
static void retire(struct lane *lane, const DAT_EVENT *event)
{
	uint64_t number = next_signalled(lane, lane->reaped);

	check(event, number, lane->sent_size);
	__atomic_store_n(&lane->reaped, number + 1, __ATOMIC_RELEASE);
}

/* Takes completions until no more than `left` requests are outstanding, or none is signalled. */
static void reap(struct lane *lane, uint64_t left)
{
	DAT_EVENT event;

	while (lane->posted - lane->reaped > left &&
	       next_signalled(lane, lane->reaped) < lane->posted) {
		take(lane, lane->link.evds.request, &event);
		retire(lane, &event);
	}
}

static void receive(struct lane *lane)
{
	DAT_EVENT event;

	take(lane, lane->link.evds.receive, &event);
	check(&event, lane->srq ? 0 : lane->received++, lane->received_size);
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
			lane_post_receive(lane);
		reap(lane, 1);
		receive(lane);
	}
	take_sample(end, count - 1, &last);
	lane_post_receive(lane);
	reap(lane, 0);
}

static void pong_overlapped(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		receive(&end->lane);
		post(end);
		lane_post_receive(&end->lane);
		reap(&end->lane, 1);
	}
	reap(&end->lane, 0);
}

/* The plain loop, as most programs write it. Each step is finished before the next begins. */
static void ping(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	double last = 0;

	if (end->lane.flags & LOOP_OVERLAP) {
		ping_overlapped(end, count);
		return;
	}
	for (long i = 0; i < count; i++) {
		post(end);
		take_sample(end, i - 1, &last);
		reap(lane, 0);
		receive(lane);
		lane_post_receive(lane);
	}
	take_sample(end, count - 1, &last);
}

static void pong(struct end *end, long count)
{
	struct lane *lane = &end->lane;

	if (end->lane.flags & LOOP_OVERLAP) {
		pong_overlapped(end, count);
		return;
	}
	for (long i = 0; i < count; i++) {
		receive(lane);
		lane_post_receive(lane);
		post(end);
		reap(lane, 0);
	}
}

/* Spins until a write of the peer sets the byte. Only a target that polls makes any call. */
static void await_byte(const struct lane *lane, size_t offset, uint8_t value, struct spin spin)
{
	DAT_EVENT event;

	while (__atomic_load_n(lane->in.data + offset, __ATOMIC_ACQUIRE) != value) {
		if (lane->flags & LOOP_TARGET_POLLS && dequeue(lane->link.evds.receive, &event)) {
			tool_check_completion(&event, "the peer's write");
			tool_fail("a message came in place of the peer's write");
		}
		keep_spinning(lane, &spin, "the peer's write");
	}
}

static void drain(struct lane *lane)
{
	DAT_EVENT event;

	while (dequeue(lane->link.evds.request, &event))
		retire(lane, &event);
}

/*
 * Each end posts a write, reaps its completion, and then spins on the last byte of the other's
 * write. With --overlap it reaps just before its next post instead, and with --drain it takes only
 * what has already completed. The answer shows that the source has been read, so it may change.
 */
static void write_and_spin(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	size_t offset = end->workload.size - 1;
	bool drains = lane->flags & LOOP_DRAIN;
	double last = 0;

	for (long i = 0; i < count; i++) {
		uint8_t number = 1 + i % 255;

		if (!end->client)
			await_byte(lane, offset, number, (struct spin){ 0 });
		reap(lane, drains ? end->workload.window - 1 : 0);
		lane->out.data[offset] = number;
		post(end);
		if (end->client)
			take_sample(end, i - 1, &last);
		if (drains)
			drain(lane);
		else
			reap(lane, lane->flags & LOOP_OVERLAP ? 1 : 0);
		if (end->client)
			await_byte(lane, offset, number, (struct spin){ 0 });
	}
	if (end->client)
		take_sample(end, count - 1, &last);
	reap(lane, 0);
}

static void *reap_pass(void *argument)
{
	struct lane *lane = argument;
	DAT_EVENT event;

	while (lane->reaped <= lane->last) {
		take(lane, lane->link.evds.request, &event);
		retire(lane, &event);
	}
	return NULL;
}

static void stream_with_reaper(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	uint64_t window = end->workload.window;
	pthread_t reaper = start_thread(reap_pass, lane);

	for (long i = 0; i < count; i++) {
		struct spin spin = { 0 };

		while (lane->posted - __atomic_load_n(&lane->reaped, __ATOMIC_ACQUIRE) == window)
			keep_spinning(lane, &spin, "a completion");
		post(end);
	}
	pthread_join(reaper, NULL);
}

/* A full window is refilled after each completion or, with --burst, after the last of them. */
static void stream(struct end *end, long count)
{
	struct lane *lane = &end->lane;
	uint64_t window = end->workload.window;
	uint64_t refill_at = lane->flags & LOOP_BURST ? 0 : window - 1;

	if (lane->flags & LOOP_REAPER) {
		stream_with_reaper(end, count);
		return;
	}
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
		lane_post_receive(&end->lane);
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
			check(&event, lane->received++, lane->received_size);
			lane_post_receive(lane);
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

/* Unless it polls, the target of RDMA only asks, about once a second, if it is still connected. */
static void target(struct end *end, long count)
{
	const struct lane *lane = &end->lane;
	size_t done = end->workload.size;
	double seconds = (double)tool_timeout + tool_time_for((double)count, (double)done);
	double deadline = tool_now() + 1e6 * seconds;
	DAT_EP_STATE state = DAT_EP_STATE_CONNECTED;

	if (lane->flags & LOOP_TARGET_POLLS)
		await_byte(lane, done, lane->out.data[done], (struct spin){ .deadline = deadline });
	for (long sleeps = 1; !__atomic_load_n(lane->in.data + done, __ATOMIC_ACQUIRE); sleeps++) {
		tool_sleep(0.002);
		if (sleeps % 500 == 0)
			TOOL_CALL(dat_ep_get_status, lane->link.ep, &state, NULL, NULL);
		if (state != DAT_EP_STATE_CONNECTED || tool_now() > deadline)
			tool_fail("the client did not finish");
	}
}

void release_server(struct end *end)
{
	struct lane *lane = &end->lane;
	DAT_LMR_TRIPLET flag = tool_local(&lane->out, end->workload.size, 1);
	DAT_RMR_TRIPLET place = { lane->peer_in.virtual_address + end->workload.size, 1,
				  lane->peer_in.rmr_context };

	if (end->workload.test->server != target)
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
	bool polled = lane->link.waiter.poll;

	lane->link.waiter.poll = false;
	lane->last = lane->posted + count - 1;
	for (long leg = 0; leg < 2 * count; leg++) {
		if (leg % 2 == end->client) {
			receive(lane);
			lane_post_receive(lane);
		} else {
			tool_sleep(0.0005);
			post(end);
			reap(lane, 0);
		}
	}
	lane->link.waiter.poll = polled;
}

unsigned flags_of(const struct test *test)
{
	enum operation operation = test->operation;
	unsigned flags = LOOP_WAIT;

	if (!test->server || operation == CONNECT)
		return flags;
	flags |= LOOP_YIELD | LOOP_CNO | LOOP_SLEEPER;
	if (test->streams)
		flags |= LOOP_SUPPRESS | LOOP_BURST | LOOP_REAPER;
	if (test->legs == 2)
		flags |= LOOP_SUPPRESS | LOOP_OVERLAP;
	if (!test->one_size)
		flags |= LOOP_SPLIT;
	if (operation == SEND || operation == IMMEDIATE)
		flags |= LOOP_SRQ;
	if (test->server == target)
		flags |= LOOP_TARGET_POLLS;
	if (test->server == write_and_spin)
		flags |= LOOP_TARGET_POLLS | LOOP_DRAIN;
	return flags;
}

/* The control connection names a test by its index, so new tests go at the end. */
const struct test tests[] = {
	{ "send_lat", ping, pong, SEND, .legs = 2 },
	{ "send_bw", stream, receive_stream, SEND, .legs = 1, .streams = true },
	{ "write_lat", write_and_spin, write_and_spin, WRITE, .legs = 2 },
	{ "write_bw", stream, target, WRITE, .legs = 1, .streams = true },
	{ "read_lat", one_at_a_time, target, READ, .legs = 1 },
	{ "read_bw", stream, target, READ, .legs = 1, .streams = true },
	{ "fadd_lat", one_at_a_time, target, FETCH_ADD, .legs = 1, .one_size = true },
	{ "fadd_bw", stream, target, FETCH_ADD, .legs = 1, .streams = true, .one_size = true },
	{ "cswap_lat", one_at_a_time, target, COMPARE_SWAP, .legs = 1, .one_size = true },
	{ "cswap_bw", stream, target, COMPARE_SWAP, .legs = 1, .streams = true, .one_size = true },
	{ "ud_lat", ping, pong, DATAGRAM, .legs = 2 },
	{ "ud_bw", stream, receive_datagrams, DATAGRAM, .legs = 1, .streams = true },
	{ "connect", connect_and_disconnect, connect_and_disconnect, CONNECT, .legs = 1,
	  .one_size = true },
	{ "scale", NULL, connect_and_disconnect, CONNECT, .legs = 1, .one_size = true },
	{ "register", register_pass, NULL, .legs = 1 },
	{ "memcpy", copy_pass, NULL, .legs = 1, .streams = true },
	{ "cacheline", cache_line_pass, NULL, .legs = 2, .one_size = true },
	{ "immed_lat", ping, pong, IMMEDIATE, .legs = 2 },
	{ "immed_bw", stream, receive_stream, IMMEDIATE, .legs = 1, .streams = true },
};
const size_t test_count = TOOL_COUNT(tests);
