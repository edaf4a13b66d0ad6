/* SPDX-License-Identifier: BSD-2-Clause */
/* Event dispatchers as queues. */
#include "suite.h"

static DAT_EVD_PARAM param_of(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM param;

	OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	return param;
}

static void take_software(DAT_EVD_HANDLE evd, uintptr_t number)
{
	DAT_EVENT event;

	OK(dat_evd_dequeue(evd, &event));
	EQUAL(event.evd_handle, evd);
	check_software(&event, number);
}

LOCAL_TEST(every_length_holds_that_many_events_in_order)
{
	side_open(a);
	for (int length = 1; length <= scaled(65536, 1024); length *= 2) {
		DAT_EVD_HANDLE evd = make_evd(a, length, DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG);
		int real = param_of(evd).evd_qlen;

		REQUIRE(real >= length);
		expect_empty(evd);
		for (int i = 0; i < real; i++)
			OK(post_software(evd, i));
		FAILS(post_software(evd, 0), QUEUE_FULL);
		take_software(evd, 0);
		OK(post_software(evd, real));
		for (int i = 1; i <= real; i++)
			take_software(evd, i);
		expect_empty(evd);
		OK(dat_evd_free(evd));
	}
	/* A full queue is not an overflow. */
	expect_empty(a->async_evd);
}

LOCAL_TEST(creation_checks_its_arguments)
{
	DAT_EVD_HANDLE evd = NULL;

	side_open(a);
	BAD_ARG(dat_evd_create(a->ia, 0, NULL, DAT_EVD_DTO_FLAG, &evd), 2);
	BAD_ARG(dat_evd_create(a->ia, -1, NULL, DAT_EVD_DTO_FLAG, &evd), 2);
	BAD_HANDLE(dat_evd_create(a->ia, 1, a->pz, DAT_EVD_DTO_FLAG, &evd), CNO);
	BAD_ARG(dat_evd_create(a->ia, 1, NULL, 0x8000, &evd), 4);
	FAILS_WITH(dat_evd_create(a->ia, a->limits.max_evd_qlen + 1, NULL, DAT_EVD_DTO_FLAG, &evd),
		   INSUFFICIENT_RESOURCES, RESOURCE_TEVD);
	evd = make_evd(a, a->limits.max_evd_qlen, DAT_EVD_DTO_FLAG);
	EQUAL(param_of(evd).evd_qlen, a->limits.max_evd_qlen);
}

LOCAL_TEST(any_streams_may_be_merged)
{
	static const DAT_EVD_FLAGS streams[] = { DAT_EVD_SOFTWARE_FLAG, DAT_EVD_CR_FLAG,
						 DAT_EVD_DTO_FLAG,      DAT_EVD_CONNECTION_FLAG,
						 DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG };

	side_open(a);
	for (int set = 1; set < 1 << COUNT_OF(streams); set++) {
		DAT_EVD_FLAGS flags = 0;

		for (int i = 0; i < COUNT_OF(streams); i++)
			flags |= set >> i & 1 ? streams[i] : 0;

		DAT_EVD_HANDLE evd = make_evd(a, 4, flags);
		EQUAL(param_of(evd).evd_flags, flags);
		EQUAL(param_of(evd).evd_state, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
		OK(dat_evd_free(evd));
	}
}

TEST(one_evd_takes_everything)
{
	side_open(a);
	side_open(b);

	DAT_EVD_HANDLE all = make_evd(b, 16, DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG);
	b->cr_evd = b->connect_evd = b->recv_evd = b->request_evd = all;
	connect_pair(a, b);
	exchange(a, b, 100);
	exchange(b, a, 100);
	OK(post(b, DAT_DTO_RECEIVE, 0, 100, 1));
	OK(post(b, DAT_DTO_RECEIVE, 0, 100, 2));
	OK(post_software(all, 5));
	OK(post(a, DAT_DTO_SEND, 0, 100, 3));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	EVENTUALLY(state_of(b->ep) == DAT_EP_STATE_DISCONNECTED);
	take_software(all, 5);
	expect_done(b, DAT_DTO_RECEIVE, 100, 1);
	expect_status(all, DAT_DTO_ERR_FLUSHED, 2);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_empty(all);
}

LOCAL_TEST(software_events_are_checked)
{
	DAT_EVENT event = { .event_number = DAT_DTO_COMPLETION_EVENT };

	side_open(a);

	DAT_EVD_HANDLE evd = make_evd(a, 4, DAT_EVD_SOFTWARE_FLAG);
	BAD_ARG(dat_evd_post_se(evd, &event), 2);
	BAD_ARG(dat_evd_post_se(evd, NULL), 2);
	FAILS(post_software(a->recv_evd, 1), INVALID_PARAMETER);
	BAD_ARG(dat_evd_dequeue(evd, NULL), 2);
	expect_empty(evd);
}

/* Programs compare these codes with ==, so the class bit must be just as uDAPL 2.1 sets it. */
LOCAL_TEST(an_empty_queue_answers_in_the_customary_form)
{
	DAT_EVENT event;
	DAT_COUNT more = -1;

	side_open(a);
	RETURNS(dat_evd_dequeue(a->recv_evd, &event), DAT_QUEUE_EMPTY);
	RETURNS(dat_evd_wait(a->recv_evd, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
	EQUAL(more, 0);
	RETURNS(dat_evd_dequeue(a->connect_evd, &event), DAT_CLASS_ERROR | DAT_QUEUE_EMPTY);
	RETURNS(dat_evd_wait(a->connect_evd, 0, 1, &event, &more),
		DAT_CLASS_ERROR | DAT_TIMEOUT_EXPIRED);
}

LOCAL_TEST(a_resize_keeps_software_events)
{
	side_open(a);

	DAT_EVD_HANDLE evd = make_evd(a, 4, DAT_EVD_SOFTWARE_FLAG);
	for (int i = 0; i < 4; i++)
		OK(post_software(evd, i));
	take_software(evd, 0);
	FAILS(dat_evd_resize(evd, 2), INVALID_STATE);
	BAD_ARG(dat_evd_resize(evd, 0), 2);
	FAILS(dat_evd_resize(evd, a->limits.max_evd_qlen + 1), INSUFFICIENT_RESOURCES);
	OK(dat_evd_resize(evd, 3));
	OK(dat_evd_resize(evd, 100));
	REQUIRE(param_of(evd).evd_qlen >= 100);
	for (int i = 4; i <= 100; i++)
		OK(post_software(evd, i));
	for (int i = 1; i <= 100; i++)
		take_software(evd, i);
}

TEST(a_resize_loses_no_completion)
{
	struct waiter waiter;

	connect_pair(a, b);
	for (int i = 0; i < DEPTH; i++) {
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
		OK(post(a, DAT_DTO_SEND, 0, 8, i));
		OK(dat_evd_resize(b->recv_evd, i % 2 ? DEPTH : 100 * DEPTH));
	}
	for (int i = 0; i < DEPTH; i++) {
		expect_done(a, DAT_DTO_SEND, 8, i);
		expect_done(b, DAT_DTO_RECEIVE, 8, i);
	}
	start_waiter(&waiter, b->recv_evd, 1);
	OK(dat_evd_resize(b->recv_evd, 4096));
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 99));
	OK(post(a, DAT_DTO_SEND, 0, 8, 99));
	OK(finish_waiter(&waiter));
	EQUAL(DTO(waiter.event).user_cookie.as_64, 99);
}

TEST(a_short_evd_loses_nothing)
{
	enum {
		EPS = 4
	};
	struct side near[EPS];
	struct side far[EPS];

	side_listen(b);
	side_open(a);
	a->request_evd = make_evd(a, 1, DAT_EVD_DTO_FLAG);
	b->recv_evd = make_evd(b, 1, DAT_EVD_DTO_FLAG);
	b->connect_evd = make_evd(b, 1, DAT_EVD_CONNECTION_FLAG);
	for (int i = 0; i < EPS; i++) {
		near[i] = *a;
		far[i] = *b;
		connect_pair(&near[i], &far[i]);
	}
	for (int i = 0; i < EPS * DEPTH; i++) {
		OK(post(&far[i % EPS], DAT_DTO_RECEIVE, 0, 0, 1));
		OK(post(&near[i % EPS], DAT_DTO_SEND, 0, 0, 2));
	}
	for (int i = 0; i < EPS; i++)
		OK(dat_ep_disconnect(near[i].ep, DAT_CLOSE_GRACEFUL_FLAG));
	for (int i = 0; i < EPS; i++)
		EVENTUALLY(state_of(far[i].ep) == DAT_EP_STATE_DISCONNECTED);
	for (int i = 0; i < EPS * DEPTH; i++) {
		expect_status(b->recv_evd, DAT_DTO_SUCCESS, 1);
		expect_status(a->request_evd, DAT_DTO_SUCCESS, 2);
	}
	for (int i = 0; i < EPS; i++)
		expect_event(b->connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_empty(a->async_evd);
	expect_empty(b->async_evd);
}

TEST(a_peek_takes_nothing)
{
	DAT_EVENT event;
	DAT_FD fd = -1;

	connect_pair(a, b);
	make_fd_cno(b, b->recv_evd, &fd);
	FAILS(dat_ng_evd_peek(b->recv_evd, &event), QUEUE_EMPTY);
	BAD_ARG(dat_ng_evd_peek(b->recv_evd, NULL), 2);
	OK(post(b, DAT_DTO_RECEIVE, 0, 100, 7));
	OK(post(a, DAT_DTO_SEND, 0, 10, 1));
	REQUIRE(readable(fd, event_timeout));
	for (int i = 0; i < 3; i++) {
		OK(dat_ng_evd_peek(b->recv_evd, &event));
		EQUAL(event.event_number, DAT_DTO_COMPLETION_EVENT);
		EQUAL(event.evd_handle, b->recv_evd);
		EQUAL(DTO(event).user_cookie.as_64, 7);
		EQUAL(DTO(event).transfered_length, 10);
		REQUIRE(readable(fd, 0));
	}
	expect_done(b, DAT_DTO_RECEIVE, 10, 7);
	REQUIRE(!readable(fd, 0));
	FAILS(dat_ng_evd_peek(b->recv_evd, &event), QUEUE_EMPTY);
}

TEST(many_events_are_dequeued_in_one_call)
{
	DAT_EVENT events[8] = { 0 };
	DAT_COUNT taken = -1;

	connect_pair(a, b);
	FAILS(dat_ng_evd_dequeue_many(b->recv_evd, events, 7, &taken), QUEUE_EMPTY);
	EQUAL(taken, 0);
	BAD_ARG(dat_ng_evd_dequeue_many(b->recv_evd, NULL, 7, &taken), 2);
	BAD_ARG(dat_ng_evd_dequeue_many(b->recv_evd, events, 0, &taken), 3);
	BAD_ARG(dat_ng_evd_dequeue_many(b->recv_evd, events, 7, NULL), 4);
	for (int i = 0; i < 10; i++) {
		OK(post(b, DAT_DTO_RECEIVE, 0, 100, i));
		OK(post(a, DAT_DTO_SEND, 0, i, i));
	}
	EVENTUALLY(counter_of(b->ep, DCNT_EP_RECV) == 10);
	for (int first = 0; first < 10; first += 7) {
		OK(dat_ng_evd_dequeue_many(b->recv_evd, events, 7, &taken));
		EQUAL(taken, first ? 3 : 7);
		for (int i = 0; i < taken; i++) {
			EQUAL(events[i].evd_handle, b->recv_evd);
			EQUAL(DTO(events[i]).user_cookie.as_64, first + i);
			EQUAL(DTO(events[i]).transfered_length, first + i);
		}
	}
	EQUAL(events[7].event_number, 0);
	expect_empty(b->recv_evd);
}
