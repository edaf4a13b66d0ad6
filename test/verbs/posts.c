/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posts that real drivers would refuse or get wrong. These pass on any adapter, and mean most under
 * strict_device.c, where nearly all of the work has to wait in a backlog.
 */
#include "harness/fixture.h"
#include "harness/runner.h"

#include <check.h>
#include <stdio.h>
#include <string.h>

enum {
	COUNT = 200,
	SMALL = 64, /* a send or write this small is always copied during the post */
};

static struct side a, b;

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static void connect_sides(bool datagram)
{
	DAT_EP_ATTR attr = datagram ? datagram_attr() : usual_attr();

	attr.max_request_dtos = COUNT;
	attr.max_recv_dtos = COUNT;
	side_open(&a);
	side_open(&b);
	a.ep = make_ep(&a, attr);
	b.ep = make_ep(&b, attr);
	if (datagram)
		connect_datagram_pair(&a, &b);
	else
		connect_pair(&a, &b);
}

static DAT_LMR_TRIPLET unregistered(const void *bytes, size_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)bytes, size, 0 };
}

/* The receives come last, so the sends must wait. Neither side polls until all has arrived. */
START_TEST(queued_sends_keep_their_data_and_move_unpolled)
{
	uint8_t message[SMALL];
	size_t cut = _i ? 5 : SMALL;

	connect_sides(false);
	for (int i = 0; i < COUNT; i++) {
		DAT_LMR_TRIPLET iov[] = { unregistered(message, cut), unregistered(NULL, 0),
					  unregistered(message + cut, SMALL - cut) };

		fill(message, SMALL, i);
		OK(dat_ep_post_send(a.ep, _i ? 3 : 1, iov, cookie_of(i), 0));
	}
	memset(message, 0, SMALL);
	for (size_t i = 0; i < COUNT; i++)
		OK(post(&b, DAT_DTO_RECEIVE, i * SMALL, SMALL, i));
	EVENTUALLY(holds(b.buffer->bytes + (size_t)(COUNT - 1) * SMALL, SMALL, COUNT - 1));

	for (size_t i = 0; i < COUNT; i++) {
		expect_done(&a, DAT_DTO_SEND, SMALL, i);
		expect_done(&b, DAT_DTO_RECEIVE, SMALL, i);
		REQUIRE(holds(b.buffer->bytes + i * SMALL, SMALL, i));
	}
}
END_TEST

START_TEST(a_graceful_disconnect_waits_for_queued_suppressed_sends)
{
	connect_sides(false);
	for (int i = 0; i < COUNT - _i; i++)
		OK(post_flagged(&a, DAT_DTO_SEND, 0, 300, i, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	for (int i = 0; i < COUNT - _i; i++)
		OK(post(&b, DAT_DTO_RECEIVE, 0, 300, i));
	for (int i = 0; i < COUNT - _i; i++)
		expect_done(&b, DAT_DTO_RECEIVE, 300, i);
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_empty(a.request_evd);
}
END_TEST

START_TEST(an_abrupt_disconnect_flushes_queued_suppressed_sends)
{
	connect_sides(false);
	for (int i = 0; i < COUNT; i++)
		OK(post_flagged(&a, DAT_DTO_SEND, 0, 300, i, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	for (int i = 0; i < COUNT; i++)
		expect_status(a.request_evd, DAT_DTO_ERR_FLUSHED, i);
}
END_TEST

START_TEST(queued_datagrams_complete_in_order)
{
	connect_sides(true);
	for (int i = 0; i < COUNT; i++)
		OK(post(&a, DAT_IB_DTO_SEND_UD, 0, i, i));
	for (int i = 0; i < COUNT; i++)
		expect_done(&a, DAT_IB_DTO_SEND_UD, i, i);
}
END_TEST

START_TEST(empty_segments_take_no_bytes)
{
	connect_sides(false);

	size_t size = _i ? 1000 : 20;
	DAT_LMR_TRIPLET from[] = { local_at(a.buffer, 0, 0), local_at(a.buffer, 0, 7),
				   local_at(a.buffer, 7, 0), local_at(a.buffer, 7, size - 7) };
	DAT_LMR_TRIPLET to[] = { local_at(b.buffer, 2000, 0), local_at(b.buffer, 0, 11),
				 local_at(b.buffer, 3000, 0), local_at(b.buffer, 11, size - 11) };

	fill(a.buffer->bytes, size, 1);
	OK(dat_ep_post_recv(b.ep, 4, to, cookie_of(0), 0));
	OK(dat_ep_post_send(a.ep, 4, from, cookie_of(0), 0));
	expect_done(&a, DAT_DTO_SEND, size, 0);
	expect_done(&b, DAT_DTO_RECEIVE, size, 0);
	REQUIRE(holds(b.buffer->bytes, size, 1));

	for (int count = 0; count <= 1; count++) {
		OK(dat_ep_post_recv(b.ep, count, count ? to : NULL, cookie_of(1), 0));
		OK(dat_ep_post_send(a.ep, count, count ? from : NULL, cookie_of(1), 0));
		expect_done(&a, DAT_DTO_SEND, 0, 1);
		expect_done(&b, DAT_DTO_RECEIVE, 0, 1);
	}
}
END_TEST

/* The first write fails, and the QP is in error long before the endpoint is told. */
START_TEST(posts_that_race_the_end_of_a_connection_are_flushed)
{
	DAT_EP_ATTR attr = usual_attr();
	int count = _i ? COUNT : 8;

	attr.max_request_dtos = count;
	attr.max_recv_dtos = count;
	side_open(&a);
	a.ep = make_ep(&a, attr);
	connect_pair(&a, &b);

	DAT_LMR_TRIPLET from = local_at(a.buffer, 0, 300);
	DAT_RMR_TRIPLET to = remote_at(b.buffer, 0, 300);

	to.rmr_context ^= 0x5500;
	OK(dat_ep_post_rdma_write(a.ep, 1, &from, cookie_of(0), &to, 0));
	for (int i = 1; i < count; i++) {
		OK(post_flagged(&a, DAT_DTO_SEND, 0, 8, i, DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, i));
	}
	expect_status(a.request_evd, DAT_DTO_ERR_REMOTE_ACCESS, 0);
	for (int i = 1; i < count; i++) {
		expect_status(a.request_evd, DAT_DTO_ERR_FLUSHED, i);
		expect_status(a.recv_evd, DAT_DTO_ERR_FLUSHED, i);
	}
	expect_end(&a);
}
END_TEST

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: posts IA_NAME\n");
		return 2;
	}
	ia_name = argv[1];

	Suite *suite = suite_create("posts");
	TCase *tcase = tcase_create("posts");

	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_set_timeout(tcase, 60);
	suite_add_tcase(suite, tcase);
	tcase_add_loop_test(tcase, queued_sends_keep_their_data_and_move_unpolled, 0, 2);
	tcase_add_loop_test(tcase, a_graceful_disconnect_waits_for_queued_suppressed_sends, 0, 2);
	tcase_add_test(tcase, an_abrupt_disconnect_flushes_queued_suppressed_sends);
	tcase_add_test(tcase, queued_datagrams_complete_in_order);
	tcase_add_loop_test(tcase, empty_segments_take_no_bytes, 0, 2);
	tcase_add_loop_test(tcase, posts_that_race_the_end_of_a_connection_are_flushed, 0, 2);
	return run_suite(suite);
}
