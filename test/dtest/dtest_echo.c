/* SPDX-License-Identifier: BSD-2-Clause */
/* dtest's ping-pongs, of messages and of RDMA writes. */
#include "dtest/dtest.h"

#include <string.h>

static void print_ping_pong(const char *kind, long rounds, long size, double time)
{
	double latency = time / 2 / (double)rounds;

	end_print("%s PingPong: (%ld x %ld) Total %.2f us: latency %.2f us, BW %.2f MB/s", kind,
		  rounds, size, time, latency, (double)size / latency);
}

static void send_message(struct dtest *test)
{
	complete_request(test);
	tool_post_send(test->link.ep, tool_local(&test->local, 0, test->size));
	test->request_pending = true;
}

static void receive_message(struct dtest *test)
{
	tool_receive(&test->link, test->size, "the peer's message");
	if (test->exposed.data[0] != (self.client ? FROM_SERVER : FROM_CLIENT))
		tool_fail("a message arrived without its data");
	test->exposed.data[0] = 0;
}

void echo_messages(struct dtest *test)
{
	end_step("Exchanging messages");
	test->local.data[0] = self.client ? FROM_CLIENT : FROM_SERVER;
	/* One message is under way at a time, so one buffer takes them all. */
	for (int i = 0; i < ROUND_TRIPS; i++)
		tool_post_receive(test->link.ep, tool_local(&test->exposed, 0, test->size),
				  TRIPLETS);
	/* The protocol has no message that says the peer's receives are posted, only this pause. */
	tool_sleep(1);

	double start = tool_now();
	for (int i = 1; i <= ROUND_TRIPS; i++) {
		if (self.client)
			send_message(test);
		receive_message(test);
		if (!self.client)
			send_message(test);
		tool_progress("Messages", i, ROUND_TRIPS);
	}
	print_ping_pong("Message", ROUND_TRIPS, test->size, tool_now() - start);
}

/* The sizes of a sweep: each step, and its neighbours. */
struct sweep {
	long step;
	long size;
};

static struct sweep enter_step(const struct dtest *test, long step)
{
	return (struct sweep){ step, test->sweep && step > 4 ? step - 1 : step };
}

static struct sweep next_size(const struct dtest *test, struct sweep now)
{
	if (now.size < now.step || (now.size == now.step && now.step > 1 && now.step < test->size))
		return (struct sweep){ now.step, now.size + 1 };

	long step = test->step ? now.step + test->step : 2 * now.step;
	if (!test->sweep || step > test->capacity)
		return (struct sweep){ 0, 0 };
	return enter_step(test, step);
}

/* A uDAPL 2.1 server checks the fixed patterns, in this order. */
static void fill(uint8_t *data, long size, long round)
{
	static const uint8_t patterns[] = { 0x00, 0xff, 0x55, 0xaa };
	size_t turn = (round - 1) % (TOOL_COUNT(patterns) + 1);
	uint32_t state = (uint32_t)round;

	if (turn < TOOL_COUNT(patterns)) {
		memset(data, patterns[turn], size);
		return;
	}
	for (long i = 0; i < size; i++) {
		state = state * 1664525 + 1013904223;
		data[i] = (uint8_t)(state >> 24);
	}
}

static void post_write(struct dtest *test, long size)
{
	DAT_LMR_TRIPLET source = tool_local(&test->local, 0, size);

	TOOL_CALL(dat_ep_post_rdma_write, test->link.ep, 1, &source, tool_cookie(0), &test->remote,
		  DAT_COMPLETION_DEFAULT_FLAG);
	test->request_pending = true;
}

/*
 * Spins until the peer's write arrives. That must happen without any DAT call, so the connect EVD
 * is checked only after a second has passed.
 */
static void await_write(struct dtest *test, long size, uint8_t mark)
{
	const uint8_t *last = &test->exposed.data[size - 1];
	struct tool_spin spin = { 0 };
	DAT_EVENT event;

	while (__atomic_load_n(last, __ATOMIC_ACQUIRE) != mark) {
		double seconds = tool_spin(&spin);

		if (seconds > 1 && dat_evd_dequeue(test->link.evds.connect, &event) == DAT_SUCCESS)
			tool_fail("the peer's RDMA write: %s", tool_event_name(event.event_number));
		if (seconds > (double)tool_timeout + tool_time_for(2, (double)size))
			tool_fail("the peer's RDMA write: DAT_TIMEOUT_EXPIRED after %.0f s",
				  seconds);
	}
}

/*
 * Clears the byte that await_write() watches, so that old data is not taken for the next write.
 * This cannot race with that write, which the peer posts only after ours has arrived.
 */
static void expect_write(struct dtest *test, long size, uint8_t mark)
{
	if (size)
		test->exposed.data[size - 1] = (uint8_t)~mark;
}

static void ping(struct dtest *test, long size, long round)
{
	uint8_t mark = (uint8_t)round;

	complete_request(test);
	if (test->check_data)
		fill(test->local.data, size - 1, round);
	test->local.data[size - 1] = mark;
	expect_write(test, size, mark);
	post_write(test, size);
	await_write(test, size, mark);
	if (test->check_data && memcmp(test->exposed.data, test->local.data, size) != 0)
		tool_fail("round %ld of %ld bytes came back changed", round, size);
}

static void pong(struct dtest *test, long size, long round, long following_size)
{
	uint8_t mark = (uint8_t)round;

	complete_request(test);
	await_write(test, size, mark);
	if (test->check_data)
		memcpy(test->local.data, test->exposed.data, size);
	test->local.data[size - 1] = mark;
	if (round < test->count)
		expect_write(test, size, (uint8_t)(round + 1));
	else
		expect_write(test, following_size, 1);
	post_write(test, size);
}

void echo_writes(struct dtest *test)
{
	long first = test->sweep ? MAX(test->step, 1) : test->size;

	end_step("Exchanging RDMA writes");
	for (struct sweep now = enter_step(test, first); now.size;) {
		struct sweep next = next_size(test, now);
		double start = tool_now();

		for (long round = 1; round <= test->count; round++) {
			if (self.client)
				ping(test, now.size, round);
			else
				pong(test, now.size, round, next.size);
			tool_progress("Rounds", round, test->count);
		}
		print_ping_pong("RDMA write", test->count, now.size, tool_now() - start);
		now = next;
	}
}
