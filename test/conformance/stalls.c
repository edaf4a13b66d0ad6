/* SPDX-License-Identifier: BSD-2-Clause */
/* Work on one connection does not hold up, or wake, threads that have nothing to do with it. */
#include "hold.h"

#include <signal.h>

enum {
	TRAPS = 64,
};

static const struct bulk {
	int operation;
	bool ours; /* side a posts it; otherwise b does */
} bulks[] = {
	{ DAT_DTO_SEND, false },     { DAT_DTO_SEND, true },        { DAT_DTO_RDMA_WRITE, true },
	{ DAT_DTO_RDMA_READ, true }, { DAT_DTO_RDMA_WRITE, false },
};

static size_t bulk_size = 64 * MIB;
static DAT_EVD_HANDLE idle_evd;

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
	return NULL;
}

static void connect_for_bulk(void)
{
	side_open(a);
	a->buffer = make_trap_buffer(a, bulk_size);
	connect_with(usual_attr(), bulk_size);
	idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
}

static void call_unrelated(void)
{
	make_unrelated_calls(a, idle_evd);
}

/*
 * The calls begin when the copy meets its first trap, and must end while the last still holds it.
 * They may need a lock that the copy has, so the traps between let it go on, a step at a time.
 */
REMOTE_TEST_EACH(unrelated_calls_return_during_a_long_transfer, COUNT_OF(bulks))
{
	struct errand calls;
	pthread_t thread;

	connect_for_bulk();
	for (size_t i = 0; i < TRAPS; i++)
		set_trap(a->buffer, i * (bulk_size / TRAPS));
	EQUAL(pthread_create(&thread, NULL, move_bulk, (void *)&bulks[_i]), 0);
	for (int i = 0; i < TRAPS; i++) {
		size_t caught = await_trap(a->buffer);

		if (i == 0) {
			start_errand(&calls, call_unrelated);
			calls.hurried = true;
		}
		if (i == TRAPS - 1)
			finish_errand(&calls);
		else if (!calls.done)
			usleep(QUIET_PERIOD);
		release_trap(a->buffer, caught);
	}
	EQUAL(pthread_join(thread, NULL), 0);
}

static void call_everything_local(void)
{
	DAT_EVD_HANDLE software_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	DAT_CNO_HANDLE cno = NULL;
	DAT_EVENT event;
	DAT_COUNT more;

	call_unrelated();
	OK(dat_cno_create(a->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	FAILS(dat_cno_wait(cno, 0, &event.evd_handle), QUEUE_EMPTY);
	FAILS(dat_evd_wait(idle_evd, 0, 1, &event, &more), TIMEOUT_EXPIRED);
	OK(post_software(software_evd, 1));
	OK(dat_ep_get_status(a->ep, NULL, NULL, NULL));
}

static void disconnect_abruptly(void)
{
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
}

/* The peer is told to stop while its write is held near the start. */
REMOTE_TEST_EACH(local_calls_do_not_wait_for_the_rest_of_a_long_write, 2)
{
	pthread_t thread;

	bulk_size = _i ? bulk_size : 24 * MIB;
	connect_for_bulk();
	set_trap(a->buffer, MIB);
	EQUAL(pthread_create(&thread, NULL, move_bulk, (void *)&bulks[COUNT_OF(bulks) - 1]), 0);
	await_trap(a->buffer);
	EQUAL(kill(remote_pid(), SIGSTOP), 0);
	release_trap(a->buffer, MIB);
	remote_stop();
	run_errand(call_everything_local);
	remote_resume();
	EQUAL(pthread_join(thread, NULL), 0);
}

static DAT_RETURN send_burst(void *ep)
{
	for (int i = 0; i < DEPTH; i++)
		OK(dat_ep_post_send(*(DAT_EP_HANDLE *)ep, 0, NULL, cookie_of(i), 0));
	return DAT_SUCCESS;
}

/* After a burst, more might be on its way. */
REMOTE_TEST_EACH(local_calls_do_not_wait_for_a_stopped_peer, 2)
{
	connect_pair(a, b);
	idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));
	remote_spawn(send_burst, &(DAT_EP_HANDLE){ unwrap_handle(b->ep) }, sizeof(DAT_EP_HANDLE));
	for (int i = 0; i < DEPTH; i++)
		expect_done(a, DAT_DTO_RECEIVE, 0, i);
	remote_stop();
	run_errand(_i ? disconnect_abruptly : call_everything_local);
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
