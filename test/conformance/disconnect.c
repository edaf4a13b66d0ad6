/* SPDX-License-Identifier: BSD-2-Clause */
/* Ending connections, and what becomes of their work. */
#include "suite.h"

static void expect_disconnected(const struct side *side)
{
	expect_connection(side, side->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQUAL(state_of(side->ep), DAT_EP_STATE_DISCONNECTED);
}

/* None of these requests can finish, because the peer has no receive for the first. */
static void post_stuck_work(struct side *side)
{
	need(RNR_RETRY);
	OK(post(side, DAT_DTO_SEND, 0, 5000, 0));
	OK(post_flagged(side, DAT_DTO_RDMA_WRITE, 0, 8, 1, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(post(side, DAT_DTO_RDMA_READ, 0, 8, 2));
	OK(post_flagged(side, DAT_DTO_RDMA_WRITE, 0, 8, 3, DAT_COMPLETION_SUPPRESS_FLAG));
}

/* Every flush is already queued when the disconnect event arrives, so this does not wait. */
static void expect_flushed(DAT_EVD_HANDLE evd, int count)
{
	DAT_EVENT event;

	for (int i = 0; i < count; i++) {
		OK(dat_evd_dequeue(evd, &event));
		EQUAL(DTO(event).status, DAT_DTO_ERR_FLUSHED);
		EQUAL(DTO(event).user_cookie.as_64, i);
	}
	expect_empty(evd);
}

TEST_EACH(an_abrupt_disconnect_flushes_both_sides_in_order, 2)
{
	connect_pair(a, b);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));
	post_stuck_work(a);
	OK(dat_ep_disconnect((_i ? a : b)->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(a);
	expect_disconnected(b);
	expect_flushed(a->recv_evd, DEPTH);
	expect_flushed(a->request_evd, 4);
	expect_empty(a->async_evd);
	expect_empty(b->async_evd);
}

TEST(a_graceful_disconnect_drains)
{
	connect_pair(a, b);
	fill(a->buffer->bytes, 5000, 1);
	post_stuck_work(a);
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	BAD_STATE(post(a, DAT_DTO_SEND, 0, 8, 9), EP_DISCPENDING);
	expect_silence(a->connect_evd);
	EQUAL(state_of(a->ep), DAT_EP_STATE_DISCONNECT_PENDING);

	OK(post(b, DAT_DTO_RECEIVE, 0, 5000, 7));
	expect_disconnected(a);
	expect_disconnected(b);
	expect_done(b, DAT_DTO_RECEIVE, 5000, 7);
	REQUIRE(holds(b->buffer->bytes, 5000, 1));
	expect_done(a, DAT_DTO_SEND, 5000, 0);
	expect_done(a, DAT_DTO_RDMA_READ, 8, 2);
	expect_empty(a->request_evd);
}

TEST(a_graceful_disconnect_delivers_suppressed_sends)
{
	size_t length = scaled(256, 4) * KIB;

	connect_with(usual_attr(), length * 16);
	fill(a->buffer->bytes, length * 16, 1);
	for (int i = 0; i < 16; i++)
		OK(post(b, DAT_DTO_RECEIVE, i * length, length, i));
	for (int i = 0; i < 16; i++)
		OK(post_flagged(a, DAT_DTO_SEND, i * length, length, i,
				DAT_COMPLETION_SUPPRESS_FLAG));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_disconnected(a);
	expect_empty(a->request_evd);
	side_close(a);
	expect_disconnected(b);
	for (int i = 0; i < 16; i++)
		expect_done(b, DAT_DTO_RECEIVE, length, i);
	REQUIRE(holds(b->buffer->bytes, length * 16, 1));
}

TEST_EACH(draining_ends_on_demand_or_in_time, 2)
{
	if (_i)
		setenv("DAPL_DRAIN_TIMEOUT_MS", "30", 1);
	connect_pair(a, b);
	post_stuck_work(a);
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	if (!_i)
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_disconnected(a);
	expect_flushed(a->request_evd, 4);
	expect_disconnected(b);
}

static void *disconnect_after_barrier(void *barrier)
{
	pthread_barrier_wait(barrier);
	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	return NULL;
}

TEST(each_endpoint_hears_once_though_both_disconnect)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	for (int round = 0; round < scaled(30, 3); round++) {
		connect_pair(a, b);
		exchange(a, b, 1000);
		EQUAL(pthread_create(&thread, NULL, disconnect_after_barrier, &barrier), 0);
		pthread_barrier_wait(&barrier);
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
		EQUAL(pthread_join(thread, NULL), 0);
		expect_disconnected(a);
		expect_disconnected(b);
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
		OK(dat_ep_reset(a->ep));
		OK(dat_ep_reset(b->ep));
	}
	expect_silence(a->connect_evd);
	expect_empty(b->connect_evd);
}

TEST(a_disconnect_checks_state_and_flags)
{
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	BAD_STATE(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG), EP_UNCONNECTED);
	OK(dat_ep_reset(a->ep));
	connect_pair(a, b);
	BAD_ARG(dat_ep_disconnect(a->ep, 2), 2);
	exchange(a, b, 8);
}

TEST(freeing_an_endpoint_disconnects_it)
{
	connect_pair(a, b);
	post_stuck_work(a);
	post_stuck_work(b);
	OK(dat_ep_free(a->ep));
	expect_disconnected(b);
	expect_flushed(b->request_evd, 4);
	OK(dat_lmr_free(a->buffer->lmr));
	OK(dat_evd_free(a->request_evd));
}

TEST(a_completed_send_survives_an_abrupt_end)
{
	connect_pair(a, b);
	for (int i = 0; i < 8; i++) {
		OK(post(b, DAT_DTO_RECEIVE, 0, 8000, i));
		OK(post(a, DAT_DTO_SEND, 0, 1000L * i, i));
		expect_done(a, DAT_DTO_SEND, 1000L * i, i);
	}
	side_close(a);
	expect_disconnected(b);
	for (int i = 0; i < 8; i++)
		expect_done(b, DAT_DTO_RECEIVE, 1000L * i, i);
}
