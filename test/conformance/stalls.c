/* SPDX-License-Identifier: BSD-2-Clause */
/* Work on one connection does not hold up, or wake, threads that have nothing to do with it. */
#include "suite.h"

enum {
	MARKS = 64,
	ENOUGH_STEPS = 4,
	ATTEMPTS = 20,
};

static const struct bulk {
	int operation;
	bool ours; /* side a posts it; otherwise b does */
} bulks[] = {
	{ DAT_DTO_SEND, false },     { DAT_DTO_SEND, true },        { DAT_DTO_RDMA_WRITE, true },
	{ DAT_DTO_RDMA_READ, true }, { DAT_DTO_RDMA_WRITE, false },
};

static const size_t bulk_size = 64 * MIB;
static atomic_bool bulk_done;

static void *move_bulk(void *argument)
{
	const struct bulk *bulk = argument;
	struct side *poster = bulk->ours ? a : b;

	if (bulk->operation == DAT_DTO_SEND)
		OK(post(poster->peer, DAT_DTO_RECEIVE, 0, bulk_size, 1));
	OK(post(poster, bulk->operation, 0, bulk_size, 2));
	if (bulk->operation == DAT_DTO_SEND)
		expect_done(poster->peer, DAT_DTO_RECEIVE, bulk_size, 1);
	expect_done(poster, bulk->operation, bulk_size, 2);
	exchange(poster, poster->peer, 0);
	bulk_done = true;
	return NULL;
}

/* How far a transfer has come, from 0 to MARKS, in whatever order it fills its sink. */
static int progress_of(const uint8_t *sink)
{
	int arrived = 0;

	for (size_t i = 0; i < MARKS; i++)
		arrived += __atomic_load_n(&sink[i * (bulk_size / MARKS)], __ATOMIC_RELAXED) != 0;
	return arrived;
}

/* Counts the stages of one transfer at which a round of unrelated calls both began and ended. */
static int count_steps(const struct bulk *bulk, uint8_t *sink, DAT_EVD_HANDLE idle_evd)
{
	pthread_t thread;
	int steps = 0;

	for (size_t i = 0; i < MARKS; i++)
		sink[i * (bulk_size / MARKS)] = 0;
	bulk_done = false;
	EQUAL(pthread_create(&thread, NULL, move_bulk, (void *)bulk), 0);
	for (int last = 0; !bulk_done; usleep(100)) {
		int before = progress_of(sink);

		make_unrelated_calls(a, idle_evd);

		int after = progress_of(sink);

		if (before > last && after < MARKS) {
			steps++;
			last = after;
		}
	}
	EQUAL(pthread_join(thread, NULL), 0);
	return steps;
}

/* The scheduler may keep this thread away for a whole transfer, but a lock does so every time. */
static bool lets_others_run(const struct bulk *bulk, DAT_EVD_HANDLE idle_evd)
{
	bool inward = bulk->ours == (bulk->operation == DAT_DTO_RDMA_READ);

	memset((inward ? b : a)->buffer->bytes, 1, bulk_size);
	for (int i = 0; i < ATTEMPTS; i++)
		if (count_steps(bulk, (inward ? a : b)->buffer->bytes, idle_evd) >= ENOUGH_STEPS)
			return true;
	return false;
}

REMOTE_TEST(unrelated_calls_return_during_a_long_transfer)
{
	if (!is_software_adapter())
		skip("the device makes the copy");
	connect_with(usual_attr(), bulk_size);

	DAT_EVD_HANDLE idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);

	for (int i = 0; i < COUNT_OF(bulks); i++)
		if (!lets_others_run(&bulks[i], idle_evd))
			FAIL("transfer %d held up unrelated calls in all %d attempts", i, ATTEMPTS);
}

/* Times the unrelated calls while a long write stands half done; -1 if it could not be halted. */
static int64_t delay_behind_a_halted_write(void)
{
	a->ep = b->ep = NULL;
	connect_with(usual_attr(), bulk_size);

	DAT_EVD_HANDLE idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	int64_t delay = -1;

	memset(b->buffer->bytes, 1, bulk_size);
	memset(a->buffer->bytes, 0, bulk_size);
	OK(post(b, DAT_DTO_RDMA_WRITE, 0, bulk_size, 1));
	EVENTUALLY(progress_of(a->buffer->bytes));
	remote_stop();
	usleep(50 * MS); /* for what has left the peer to be placed */
	if (progress_of(a->buffer->bytes) < MARKS) {
		int64_t start = now_us();

		make_unrelated_calls(a, idle_evd);
		delay = now_us() - start;
	}
	remote_resume();
	expect_done(b, DAT_DTO_RDMA_WRITE, bulk_size, 1);
	return delay;
}

/*
 * A call that waits for the rest of the write gives up after 20 ms, and then passes that peer over
 * for a while. So each attempt has a new connection.
 */
REMOTE_TEST(unrelated_calls_do_not_wait_for_the_rest_of_a_long_write)
{
	int waits = 0;

	if (!is_software_adapter())
		skip("the device makes the copy");
	for (int attempt = 0; attempt < 4; attempt++) {
		int64_t delay = delay_behind_a_halted_write();

		if (delay >= 0 && delay < 20L * MS)
			return;
		waits += delay >= 0;
	}
	if (!waits)
		skip("the write finishes without its sender");
	FAIL("unrelated calls waited for the write in all %d attempts that halted it", waits);
}

static long wakeups_of(const struct waiter *waiter)
{
	return proc_status(waiter->id, "voluntary_ctxt_switches:");
}

/*
 * One sleeper may be watching the transport for the rest. It wakes for every message, and for a
 * timer too on a fabric that has no descriptor, so the sleeper that woke most is not counted.
 */
REMOTE_TEST_EACH(a_message_does_not_wake_every_sleeper, 2)
{
	enum {
		SLEEPERS = 24
	};
	int messages = scaled(100, 20);
	struct waiter waiters[SLEEPERS];
	long before[SLEEPERS], total = 0, most = 0;

	connect_pair(a, b);
	for (int i = 0; i < SLEEPERS; i++) {
		DAT_HANDLE idle = make_evd(a, 8, DAT_EVD_DTO_FLAG);
		DAT_FD fd = -1;

		launch_waiter(&waiters[i], _i ? make_fd_cno(a, idle, &fd) : idle, 1);
	}
	expect_asleep(&waiters[0]);
	for (int i = 0; i < SLEEPERS; i++)
		await_sleep(&waiters[i]);
	for (int i = 0; i < SLEEPERS; i++)
		before[i] = wakeups_of(&waiters[i]);

	for (int i = 0; i < messages; i++) {
		exchange(b, a, 8);
		usleep(500);
	}

	for (int i = 0; i < SLEEPERS; i++) {
		long wakeups = wakeups_of(&waiters[i]) - before[i];

		total += wakeups;
		most = MAX(most, wakeups);
	}
	if (total - most >= messages)
		FAIL("%d messages woke idle threads %ld times", messages, total - most);
	side_close(a);
	for (int i = 0; i < SLEEPERS; i++)
		finish_waiter(&waiters[i]);
}

/* The least processor time that any of a few batches of receives takes. */
static int64_t cost_of_receives(int batch)
{
	int64_t least = INT64_MAX;

	for (int round = 0; round < 4; round++) {
		int64_t start = thread_time_ns();

		for (int i = 0; i < batch; i++)
			OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));
		least = MIN(least, thread_time_ns() - start);
	}
	return least;
}

/* If each post walked the queue, the last would cost over a hundred times as much as the first. */
REMOTE_TEST(a_receive_before_the_connection_costs_the_same_however_many_wait)
{
	const int batch = 64;
	DAT_EP_ATTR attr = usual_attr();

	side_open(a);
	attr.max_recv_dtos = MIN(a->limits.max_dto_per_ep, scaled(32768, 4096));
	a->ep = make_ep(a, attr);

	int64_t first = cost_of_receives(batch);

	for (int i = 8 * batch; i < attr.max_recv_dtos; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));

	int64_t last = cost_of_receives(batch);

	if (last > 20 * first)
		FAIL("a batch took %lld ns at first, and %lld ns on a full queue", (long long)first,
		     (long long)last);
	connect_pair(a, b);
	OK(post(b, DAT_DTO_SEND, 0, 8, 1));
	expect_done(a, DAT_DTO_RECEIVE, 8, 0);
}
