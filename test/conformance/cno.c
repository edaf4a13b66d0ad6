/* SPDX-License-Identifier: BSD-2-Clause */
/* Notification objects: waiting on them, their agents and their descriptors. */
#include "suite.h"

#include <fcntl.h>
#include <sys/epoll.h>

static DAT_CNO_HANDLE cno;

static void open_with_cno(void)
{
	side_open(b);
	OK(dat_cno_create(b->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
}

static DAT_EVD_HANDLE attached_evd(void)
{
	DAT_EVD_HANDLE evd = NULL;

	OK(dat_evd_create(b->ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	return evd;
}

static void expect_trigger(DAT_EVD_HANDLE wanted)
{
	DAT_EVD_HANDLE evd = NULL;

	OK(dat_cno_wait(cno, event_timeout, &evd));
	EQUAL(evd, wanted);
}

static void expect_no_trigger(void)
{
	DAT_EVD_HANDLE evd = &evd;
	int64_t start = now_us();

	RETURNS(dat_cno_wait(cno, 2 * MS, &evd), DAT_QUEUE_EMPTY);
	EQUAL(evd, NULL);
	REQUIRE(now_us() - start >= 2L * MS);
}

TEST(every_stream_triggers)
{
	struct waiter waiter;
	DAT_EVENT event;

	open_with_cno();
	side_open(a);
	OK(dat_evd_modify_cno(b->cr_evd, cno));
	OK(dat_evd_modify_cno(b->connect_evd, cno));
	OK(dat_evd_modify_cno(b->recv_evd, cno));
	OK(dat_evd_modify_cno(b->request_evd, cno));
	expect_no_trigger();

	a->ep = make_ep(a, usual_attr());
	b->ep = make_ep(b, usual_attr());
	start_connect(a->ep, b);
	expect_trigger(b->cr_evd);
	OK(dat_evd_dequeue(b->cr_evd, &event));
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, b->ep, 0, NULL));
	expect_trigger(b->connect_evd);
	OK(dat_evd_dequeue(b->connect_evd, &event));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);

	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	start_waiter(&waiter, cno, 0);
	OK(post(a, DAT_DTO_SEND, 0, 8, 2));
	OK(finish_waiter(&waiter));
	EQUAL(waiter.event.evd_handle, b->recv_evd);
	OK(dat_evd_dequeue(b->recv_evd, &event));

	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 3));
	OK(post(b, DAT_DTO_SEND, 0, 8, 4));
	expect_trigger(b->request_evd);
	OK(dat_evd_dequeue(b->request_evd, &event));
	expect_no_trigger();
}

TEST(a_trigger_is_consumed_and_renewed)
{
	DAT_EVD_HANDLE last = &last;
	DAT_EVENT event;

	open_with_cno();

	DAT_EVD_HANDLE evd = attached_evd();
	OK(dat_cno_trigger(cno, &last));
	EQUAL(last, NULL);
	BAD_ARG(dat_cno_trigger(cno, NULL), 2);
	BAD_ARG(dat_cno_wait(cno, 0, NULL), 3);

	OK(post_software(evd, 1));
	expect_trigger(evd);
	expect_no_trigger();
	OK(post_software(evd, 2));
	expect_trigger(evd);
	OK(dat_cno_trigger(cno, &last));
	EQUAL(last, evd);

	/* A program that waits before every dequeue gets to the second event too. */
	OK(dat_evd_dequeue(evd, &event));
	expect_trigger(evd);
	OK(dat_evd_dequeue(evd, &event));
	expect_no_trigger();
}

TEST(a_busy_evd_does_not_hide_another)
{
	open_with_cno();

	DAT_EVD_HANDLE busy = attached_evd();
	DAT_EVD_HANDLE other = attached_evd();
	DAT_EVENT event;

	OK(post_software(busy, 1));
	OK(post_software(busy, 2));
	OK(post_software(other, 3));
	expect_trigger(busy);
	OK(dat_evd_dequeue(busy, &event));
	expect_trigger(other);
}

TEST(only_an_enabled_evd_without_a_waiter_triggers)
{
	struct waiter waiter;
	DAT_EVD_PARAM param;

	open_with_cno();

	DAT_EVD_HANDLE evd = attached_evd();
	start_waiter(&waiter, evd, 1);
	OK(post_software(evd, 1));
	OK(finish_waiter(&waiter));
	expect_no_trigger();

	OK(dat_evd_disable(evd));
	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	EQUAL(param.evd_state, DAT_EVD_STATE_DISABLED | DAT_EVD_STATE_WAITABLE);
	EQUAL(param.cno_handle, cno);
	OK(post_software(evd, 2));
	expect_no_trigger();
	OK(dat_evd_enable(evd));
	expect_trigger(evd);
}

LOCAL_TEST(an_evd_moves_between_cnos)
{
	DAT_FD fd = -1;

	open_with_cno();

	DAT_EVD_HANDLE evd = attached_evd();
	OK(post_software(evd, 1));
	BAD_STATE(dat_cno_free(cno), CNO_IN_USE);
	BAD_HANDLE(dat_evd_modify_cno(evd, b->pz), CNO);

	DAT_CNO_HANDLE other = make_fd_cno(b, evd, &fd);
	REQUIRE(readable(fd, 0));
	expect_no_trigger();
	OK(dat_cno_free(cno));
	OK(dat_evd_modify_cno(evd, NULL));
	REQUIRE(!readable(fd, 0));
	OK(dat_cno_free(other));
	EQUAL(fcntl(fd, F_GETFD), -1);
	EQUAL(drain(evd), 1);
}

TEST(a_waiter_leaves_with_the_last_evd_or_the_adapter)
{
	struct waiter waiter;

	open_with_cno();

	DAT_EVD_HANDLE evd = attached_evd();
	start_waiter(&waiter, cno, 0);
	OK(dat_evd_free(attached_evd()));
	expect_asleep(&waiter);
	OK(dat_evd_free(evd));
	OK(finish_waiter(&waiter));
	EQUAL(waiter.event.evd_handle, NULL);

	start_waiter(&waiter, cno, 0);
	BAD_STATE(dat_cno_free(cno), CNO_IN_USE);
	side_close(b);
	OK(finish_waiter(&waiter));
	EQUAL(waiter.event.evd_handle, NULL);
}

struct calls {
	atomic_int count;
	DAT_EVD_HANDLE evd;
	pthread_t thread;
	int events;
};

static void take_events(DAT_PVOID data, DAT_EVD_HANDLE evd)
{
	struct calls *calls = data;

	calls->evd = evd;
	calls->thread = pthread_self();
	calls->events = evd ? drain(evd) : 0;
	calls->count++;
}

LOCAL_TEST(an_agent_is_called_once_on_another_thread)
{
	struct calls calls = { 0 };
	DAT_OS_WAIT_PROXY_AGENT agent = { &calls, take_events };
	DAT_CNO_PARAM param;

	connect_pair(a, b);
	OK(dat_cno_create(b->ia, agent, &cno));
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	EQUAL(param.proxy_type, DAT_PROXY_TYPE_AGENT);
	REQUIRE(param.proxy.agent.instance_data == &calls &&
		param.proxy.agent.proxy_agent_func == take_events);

	DAT_EVD_HANDLE evd = attached_evd();
	OK(post_software(evd, 1));
	EVENTUALLY(calls.count == 1);
	REQUIRE(calls.evd == evd && calls.events == 1 &&
		!pthread_equal(calls.thread, pthread_self()));
	OK(post_software(evd, 2));
	usleep(QUIET_PERIOD);
	EQUAL(drain(evd), 1);
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	EQUAL(param.proxy_type, DAT_PROXY_TYPE_NONE);

	OK(dat_evd_modify_cno(b->recv_evd, cno));
	OK(dat_cno_modify_agent(cno, agent));
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(a, DAT_DTO_SEND, 0, 8, 1));
	EVENTUALLY(calls.count == 2);
	REQUIRE(calls.evd == b->recv_evd && calls.events == 1);

	OK(dat_cno_modify_agent(cno, agent));
	side_close(b);
	REQUIRE(calls.count == 3 && !calls.evd);
}

TEST(the_descriptor_is_readable_exactly_while_events_wait)
{
	DAT_CNO_PARAM param;
	DAT_EVENT event;
	DAT_FD fd = -1;

	connect_pair(a, b);
	cno = make_fd_cno(b, b->recv_evd, &fd);
	OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	REQUIRE(param.proxy_type == DAT_PROXY_TYPE_FD && (b->host || param.proxy.fd == fd));
	EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);

	DAT_EVD_HANDLE evd = attached_evd();
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, 8, 2));
	expect_done(a, DAT_DTO_RDMA_WRITE, 8, 2);
	REQUIRE(!readable(fd, QUIET_PERIOD));
	OK(post(a, DAT_DTO_SEND, 0, 8, 3));
	REQUIRE(readable(fd, event_timeout));
	expect_trigger(b->recv_evd);
	REQUIRE(readable(fd, 0));
	OK(post_software(evd, 4));
	OK(dat_evd_dequeue(b->recv_evd, &event));
	REQUIRE(readable(fd, 0));
	OK(dat_evd_disable(evd));
	REQUIRE(!readable(fd, 0));
	OK(dat_evd_enable(evd));
	REQUIRE(readable(fd, 0));
	OK(dat_evd_dequeue(evd, &event));
	REQUIRE(!readable(fd, QUIET_PERIOD));
}

TEST(the_descriptor_works_with_edge_triggered_epoll)
{
	struct epoll_event ready = { .events = EPOLLIN | EPOLLET };
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	DAT_FD fd = -1;

	connect_pair(a, b);
	make_fd_cno(b, b->recv_evd, &fd);
	EQUAL(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &ready), 0);
	for (int round = 0; round < scaled(200, 10); round++) {
		int count = 1 + round % 4;

		for (int i = 0; i < count; i++) {
			OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
			OK(post(a, DAT_DTO_SEND, 0, 8, i));
		}
		for (int left = count; left; left -= drain(b->recv_evd))
			EQUAL(epoll_wait(epoll_fd, &ready, 1, (int)(event_timeout / MS)), 1);
		for (int i = 0; i < count; i++)
			expect_done(a, DAT_DTO_SEND, 8, i);
	}
	close(epoll_fd);
}
