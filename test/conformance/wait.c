/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_evd_wait(): its time limit, its threshold, and everything that ends it. */
#include "suite.h"

#include <signal.h>

/* A provider sleeps differently on an EVD that takes completions. */
static const DAT_EVD_FLAGS kinds[] = { DAT_EVD_SOFTWARE_FLAG,
				       DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG };

static DAT_EVD_HANDLE open_with_evd(int kind)
{
	side_open(a);
	return make_evd(a, 8, kinds[kind]);
}

static int64_t time_out(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_COUNT queued)
{
	int64_t start = now_us();
	DAT_COUNT more = -1;
	DAT_EVENT event;

	FAILS(dat_evd_wait(evd, timeout, threshold, &event, &more), TIMEOUT_EXPIRED);
	EQUAL(more, queued);
	return now_us() - start;
}

LOCAL_TEST(a_two_second_wait_lasts_two_seconds)
{
	int64_t elapsed = time_out(open_with_evd(1), 2000 * MS, 1, 0);

	REQUIRE(elapsed >= 2000L * MS);
	REQUIRE(elapsed < 2000L * MS + event_timeout / 4);
}

LOCAL_TEST_EACH(short_waits_are_not_rounded_down, COUNT_OF(kinds))
{
	DAT_EVD_HANDLE evd = open_with_evd(_i);

	for (DAT_TIMEOUT timeout = 1; timeout < 20 * MS; timeout *= 3)
		REQUIRE(time_out(evd, timeout, 1, 0) >= timeout);
}

LOCAL_TEST_EACH(a_pending_event_ends_a_wait_at_once, COUNT_OF(kinds))
{
	DAT_EVD_HANDLE evd = open_with_evd(_i);
	const DAT_TIMEOUT timeouts[] = { 0, 2 * event_timeout, DAT_TIMEOUT_INFINITE };
	int64_t start = now_us();
	DAT_COUNT more = -1;
	DAT_EVENT event;

	for (int i = 0; i < 3; i++)
		OK(post_software(evd, i));
	for (int i = 0; i < 3; i++) {
		OK(dat_evd_wait(evd, timeouts[i], 1, &event, &more));
		check_software(&event, i);
		EQUAL(more, 2 - i);
	}
	REQUIRE(now_us() - start < event_timeout);
}

LOCAL_TEST(a_wait_checks_its_arguments)
{
	DAT_EVD_HANDLE evd = open_with_evd(0);
	DAT_EVD_PARAM param;
	DAT_COUNT more = 0;
	DAT_EVENT event;

	OK(post_software(evd, 1));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_EVD_QLEN, &param));
	BAD_ARG(dat_evd_wait(evd, 0, 0, &event, &more), 3);
	BAD_ARG(dat_evd_wait(evd, 0, param.evd_qlen + 1, &event, &more), 3);
	BAD_ARG(dat_evd_wait(evd, 0, 1, NULL, &more), 4);
	BAD_ARG(dat_evd_wait(evd, 0, 1, &event, NULL), 5);
	EQUAL(drain(evd), 1);
}

TEST(a_threshold_counts_completions)
{
	struct waiter waiter;

	connect_pair(a, b);
	for (int i = 0; i < 3; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
	OK(post(a, DAT_DTO_SEND, 0, 8, 0));
	await_peek(b->recv_evd);
	time_out(b->recv_evd, MS, 3, 1);
	start_waiter(&waiter, b->recv_evd, 3);
	OK(post(a, DAT_DTO_SEND, 0, 8, 1));
	expect_asleep(&waiter);
	OK(post(a, DAT_DTO_SEND, 0, 8, 2));
	OK(finish_waiter(&waiter));
	EQUAL(DTO(waiter.event).user_cookie.as_64, 0);
	EQUAL(waiter.more, 2);
	EQUAL(drain(b->recv_evd), 2);
}

static void *trickle(void *stop)
{
	for (int i = 0; i < 5000 && !*(atomic_bool *)stop; i++) {
		OK(post_software(a->recv_evd, i));
		usleep(2 * MS);
	}
	return NULL;
}

LOCAL_TEST(events_below_the_threshold_do_not_prolong_a_wait)
{
	atomic_bool stop = false;
	pthread_t thread;
	DAT_COUNT more = 0;
	DAT_EVENT event;

	side_open(a);
	a->recv_evd = make_evd(a, 5000, kinds[1]);
	EQUAL(pthread_create(&thread, NULL, trickle, &stop), 0);
	FAILS(dat_evd_wait(a->recv_evd, 50 * MS, 5000, &event, &more), TIMEOUT_EXPIRED);
	stop = true;
	EQUAL(pthread_join(thread, NULL), 0);
	REQUIRE(drain(a->recv_evd) >= more);
}

LOCAL_TEST_EACH(another_thread_wakes_the_only_waiter, COUNT_OF(kinds))
{
	DAT_EVD_HANDLE evd = open_with_evd(_i);
	struct waiter waiter;
	DAT_COUNT more = 0;
	DAT_EVENT event;

	start_waiter(&waiter, evd, 1);
	FAILS(dat_evd_wait(evd, 0, 1, &event, &more), INVALID_STATE);
	FAILS(dat_evd_dequeue(evd, &event), INVALID_STATE);
	OK(dat_evd_disable(evd));
	OK(post_software(evd, 42));
	OK(finish_waiter(&waiter));
	check_software(&waiter.event, 42);
}

TEST(a_request_wakes_a_waiter_for_completions)
{
	struct waiter waiter;

	side_open(a);
	side_open(b);
	b->cr_evd = make_evd(b, 8, DAT_EVD_CR_FLAG | DAT_EVD_DTO_FLAG);
	start_waiter(&waiter, b->cr_evd, 1);
	start_connect(make_ep(a, usual_attr()), b);
	OK(finish_waiter(&waiter));
	EQUAL(waiter.event.event_number, DAT_CONNECTION_REQUEST_EVENT);
}

LOCAL_TEST_EACH(an_unwaitable_evd_turns_waiters_away, COUNT_OF(kinds))
{
	DAT_EVD_HANDLE evd = open_with_evd(_i);
	struct waiter waiter;
	DAT_EVD_PARAM param;
	DAT_COUNT more = 0;
	DAT_EVENT event;

	start_waiter(&waiter, evd, 1);
	OK(dat_evd_set_unwaitable(evd));
	FAILS(finish_waiter(&waiter), INVALID_STATE);
	OK(dat_evd_query(evd, DAT_EVD_FIELD_EVD_STATE, &param));
	EQUAL(param.evd_state, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_UNWAITABLE);
	OK(post_software(evd, 1));
	OK(post_software(evd, 2));
	FAILS(dat_evd_wait(evd, event_timeout, 1, &event, &more), INVALID_STATE);
	OK(dat_evd_dequeue(evd, &event));
	check_software(&event, 1);
	OK(dat_evd_clear_unwaitable(evd));
	event = next_event(evd);
	check_software(&event, 2);
}

LOCAL_TEST_EACH(freeing_an_evd_aborts_its_waiter, COUNT_OF(kinds))
{
	DAT_EVD_HANDLE evd = open_with_evd(_i);
	struct waiter waiter;

	start_waiter(&waiter, evd, 1);
	OK(dat_evd_free(evd));
	FAILS(finish_waiter(&waiter), ABORT);
}

TEST(closing_an_adapter_aborts_every_waiter)
{
	connect_pair(a, b);

	DAT_EVD_HANDLE evds[] = { b->async_evd, b->cr_evd, b->connect_evd, b->recv_evd };
	struct waiter waiters[COUNT_OF(evds)];

	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	for (int i = 0; i < COUNT_OF(evds); i++)
		start_waiter(&waiters[i], evds[i], 1);
	side_close(b);
	for (int i = 0; i < COUNT_OF(evds); i++)
		FAILS(finish_waiter(&waiters[i]), ABORT);
}

static void ignore(int number)
{
	(void)number;
}

LOCAL_TEST(a_signal_interrupts_a_wait)
{
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	DAT_HANDLE handles[] = { open_with_evd(0), open_with_evd(1), NULL };
	struct waiter waiter;

	OK(dat_cno_create(a->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &handles[2]));
	EQUAL(sigaction(SIGUSR1, &action, NULL), 0);
	for (int i = 0; i < COUNT_OF(handles); i++) {
		start_waiter(&waiter, handles[i], 1);
		EQUAL(pthread_kill(waiter.thread, SIGUSR1), 0);
		FAILS(finish_waiter(&waiter), INTERRUPTED_CALL);
	}
}
