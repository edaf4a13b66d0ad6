/* SPDX-License-Identifier: BSD-2-Clause */
/* Which completions wake a program, and that no wake-up goes missing. */
#include "suite.h"

static DAT_EVD_STATE mode_of(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM param;

	OK(dat_evd_query(evd, DAT_EVD_FIELD_EVD_STATE, &param));
	return param.evd_state & DAT_EVD_STATE_CONFIG_THRESHOLD;
}

static void expect_no_wakeup(DAT_EVD_HANDLE evd)
{
	DAT_COUNT more = 0;
	DAT_EVENT event;

	FAILS(dat_evd_wait(evd, QUIET_PERIOD, 1, &event, &more), TIMEOUT_EXPIRED);
}

/* How a program sleeps. Each returns when it believes that there is an event. */
enum sleep {
	ON_EVD,
	ON_CNO,
	ON_DESCRIPTOR,
	SLEEPS
};

struct pinger {
	struct side *side;
	enum sleep sleep;
	int rounds, spurious;
};

static void await_receive(struct pinger *pinger, DAT_CNO_HANDLE cno, DAT_FD fd, int round)
{
	DAT_EVD_HANDLE evd = pinger->side->recv_evd;
	DAT_EVENT event;

	for (; pinger->sleep != ON_EVD; pinger->spurious++) {
		DAT_EVD_HANDLE woken = NULL;

		if (pinger->sleep == ON_CNO)
			OK(dat_cno_wait(cno, event_timeout, &woken));
		else
			REQUIRE(readable(fd, event_timeout));
		if (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
			break;
		REQUIRE(pinger->spurious < pinger->rounds);
	}
	if (pinger->sleep == ON_EVD)
		event = next_event(evd);
	EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
	EQUAL(DTO(event).user_cookie.as_64, round);
}

/* Each message is sent just as its receiver goes to sleep, and nothing else would wake it. */
static void *ping_pong(void *argument)
{
	struct pinger *pinger = argument;
	struct side *side = pinger->side;
	DAT_FD fd = -1;
	DAT_CNO_HANDLE cno =
		pinger->sleep == ON_EVD ? NULL : make_fd_cno(side, side->recv_evd, &fd);

	for (int round = 0; round < pinger->rounds; round++) {
		if (side == b)
			await_receive(pinger, cno, fd, round);
		OK(post(side, DAT_DTO_RECEIVE, 0, 8, round + 1));
		OK(post(side, DAT_DTO_SEND, 8, 8, round));
		if (side == a)
			await_receive(pinger, cno, fd, round);
		drain(side->request_evd);
	}
	return NULL;
}

/* With two sleepers in each round, a full run in one process makes 102,000 waits. */
TEST_EACH(no_wakeup_is_lost_and_few_are_spurious, SLEEPS)
{
	int rounds = scaled_calls(17000, 200);
	struct pinger pingers[] = { { a, _i, rounds, 0 }, { b, _i, rounds, 0 } };
	pthread_t thread;

	setenv("DAPL_WAIT_SPIN_US", "0", 1);
	connect_pair(a, b);
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 0));
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 0));
	EQUAL(pthread_create(&thread, NULL, ping_pong, &pingers[1]), 0);
	ping_pong(&pingers[0]);
	EQUAL(pthread_join(thread, NULL), 0);
	REQUIRE(100 * (pingers[0].spurious + pingers[1].spurious) < 2 * rounds);
}

static void connect_solicited(void)
{
	DAT_EP_ATTR attr = usual_attr();

	skip_on_quirk(NO_SOLICITED_EVENTS);
	attr.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	connect_with(attr, BUFFER_SIZE);
	for (int i = 0; i < 8; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 8 * KIB, i));
}

static void send_and_finish(int operation, size_t length, DAT_COMPLETION_FLAGS flags)
{
	OK(post_flagged(a, operation, 0, length, 0, flags));
	expect_done(a, operation, length, 0);
}

TEST(only_solicited_sends_wake_a_waiter)
{
	struct waiter waiter;
	DAT_COUNT more = 0;
	DAT_EVENT event;

	connect_solicited();
	EQUAL(mode_of(b->recv_evd), DAT_EVD_STATE_CONFIG_SOLICITED);
	EQUAL(mode_of(b->request_evd), DAT_EVD_STATE_CONFIG_THRESHOLD);
	FAILS(dat_evd_wait(b->recv_evd, 0, 2, &event, &more), INVALID_STATE);

	send_and_finish(DAT_DTO_SEND, 8, 0);
	expect_no_wakeup(b->recv_evd);
	start_waiter(&waiter, b->recv_evd, 1);
	send_and_finish(DAT_DTO_SEND, 8 * KIB, 0);
	expect_asleep(&waiter);
	send_and_finish(DAT_DTO_SEND, 8 * KIB, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	OK(finish_waiter(&waiter));
	EQUAL(DTO(waiter.event).user_cookie.as_64, 0);
	EQUAL(waiter.more, 2);
	EQUAL(drain(b->recv_evd), 2);

	/* A solicited message that arrived while nobody waited ends the next wait. */
	bool immediate = has(IMMEDIATE_DATA);
	send_and_finish(immediate ? DAT_IB_DTO_RDMA_WRITE_IMMED : DAT_DTO_SEND, 8,
			DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	usleep(QUIET_PERIOD);
	expect_done(b, immediate ? DAT_IB_DTO_RECV_IMMED : DAT_DTO_RECEIVE, 8, 3);

	/* A failed receive wakes the waiter too. */
	start_waiter(&waiter, b->recv_evd, 1);
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(finish_waiter(&waiter));
	EQUAL(DTO(waiter.event).status, DAT_DTO_ERR_FLUSHED);
}

TEST(only_solicited_sends_trigger_a_cno)
{
	DAT_FD fd = -1;

	connect_solicited();
	make_fd_cno(b, b->recv_evd, &fd);
	for (int i = 0; i < 6; i += 2) {
		send_and_finish(DAT_DTO_SEND, 8, 0);
		REQUIRE(!readable(fd, QUIET_PERIOD));
		EQUAL(DTO(poll_event(b->recv_evd)).user_cookie.as_64, i);
		send_and_finish(DAT_DTO_SEND, 8, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
		REQUIRE(readable(fd, event_timeout));
		EQUAL(drain(b->recv_evd), 1);
	}
}

TEST(unsignalled_completions_are_queued_quietly)
{
	const DAT_COMPLETION_FLAGS quietly = DAT_COMPLETION_UNSIGNALLED_FLAG;
	DAT_EP_ATTR attr = usual_attr();
	DAT_COUNT more = 0;
	DAT_EVENT event;
	DAT_FD fd = -1;

	attr.recv_completion_flags = attr.request_completion_flags = quietly;
	connect_with(attr, BUFFER_SIZE);
	make_fd_cno(b, b->recv_evd, &fd);
	EQUAL(mode_of(a->request_evd), DAT_EVD_STATE_CONFIG_NOTIFY);
	FAILS(dat_evd_wait(a->request_evd, 0, 2, &event, &more), INVALID_STATE);

	OK(post_flagged(b, DAT_DTO_RECEIVE, 0, 8, 1, quietly));
	OK(post_flagged(a, DAT_DTO_SEND, 0, 8, 1, quietly));
	await_peek(a->request_evd);
	await_peek(b->recv_evd);
	expect_no_wakeup(a->request_evd);
	REQUIRE(!readable(fd, 0));

	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 2));
	OK(post(a, DAT_DTO_SEND, 0, 8, 2));
	REQUIRE(readable(fd, event_timeout));
	for (int cookie = 1; cookie <= 2; cookie++) {
		expect_done(a, DAT_DTO_SEND, 8, cookie);
		expect_done(b, DAT_DTO_RECEIVE, 8, cookie);
	}
}
