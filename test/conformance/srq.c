/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, and the watermarks of queues and endpoints. */
#include "suite.h"

enum {
	SLOT = 512
};

static DAT_SRQ_HANDLE srq;

static DAT_SRQ_PARAM srq_param(void)
{
	DAT_SRQ_PARAM param;

	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	return param;
}

static void use_srq(struct side *side, DAT_EP_ATTR attr)
{
	OK(dat_ep_create_with_srq(side->ia, side->pz, side->recv_evd, side->request_evd,
				  side->connect_evd, srq, &attr, &side->ep));
}

static void connect_to_srq(DAT_COUNT size, DAT_COUNT low_watermark)
{
	side_open(b);
	srq = make_srq(b, size, low_watermark);
	use_srq(b, usual_attr());
	connect_pair(a, b);
}

/* The cookie says where the buffer is. */
static DAT_RETURN post_slot(int slot)
{
	DAT_LMR_TRIPLET halves[] = { local_at(b->buffer, (size_t)slot * SLOT, SLOT / 2),
				     local_at(b->buffer, (size_t)slot * SLOT + SLOT / 2,
					      SLOT / 2) };

	return dat_srq_post_recv(srq, 2, halves, cookie_of(slot));
}

static void post_slots(int first, int end)
{
	for (int slot = first; slot < end; slot++)
		OK(post_slot(slot));
}

static void send_from(struct side *side, int count)
{
	for (int i = 0; i < count; i++) {
		OK(post(side, DAT_DTO_SEND, 0, SLOT, i));
		expect_done(side, DAT_DTO_SEND, SLOT, i);
	}
}

static DAT_COUNT held_by(DAT_EP_HANDLE ep)
{
	DAT_COUNT held = -1;
	DAT_COUNT span = -1;

	OK(dat_ep_recv_query(ep, &held, &span));
	EQUAL(span, held);
	return held;
}

TEST(creation_and_posts_are_checked)
{
	DAT_EP_HANDLE ep = NULL;
	DAT_EP_PARAM ep_param;

	connect_to_srq(4, 0);

	DAT_SRQ_ATTR bad[] = { { 0, 1, 0 },
			       { b->limits.max_recv_per_srq + 1, 1, 0 },
			       { 4, INT32_MAX, 0 },
			       { 4, 1, 5 } };
	for (int i = 0; i < COUNT_OF(bad); i++)
		BAD_ARG(dat_srq_create(b->ia, b->pz, &bad[i], &ep), 3);
	BAD_ARG(dat_srq_create(b->ia, b->pz, NULL, &ep), 3);
	BAD_HANDLE(dat_ep_create_with_srq(b->ia, b->pz, b->recv_evd, NULL, NULL, NULL, NULL, &ep),
		   SRQ);
	OK(dat_ep_query(b->ep, DAT_EP_FIELD_SRQ_HANDLE, &ep_param));
	EQUAL(ep_param.srq_handle, srq);

	DAT_SRQ_PARAM param = srq_param();
	REQUIRE(param.srq_state == DAT_SRQ_STATE_OPERATIONAL && param.pz_handle == b->pz);
	REQUIRE(param.max_recv_dtos == 4 && param.max_recv_iov == 2 && !param.low_watermark);
	BAD_STATE(post(b, DAT_DTO_RECEIVE, 0, 8, 1), SRQ_IN_USE);
	BAD_ARG(dat_srq_post_recv(srq, 1, NULL, cookie_of(0)), 3);
	post_slots(0, 4);
	FAILS(post_slot(4), INSUFFICIENT_RESOURCES);
	BAD_STATE(dat_srq_free(srq), SRQ_IN_USE);
	OK(dat_ep_free(b->ep));
	OK(dat_srq_free(srq));
}

TEST(endpoints_share_buffers_and_reap_them_in_any_order)
{
	connect_to_srq(2, 0);

	struct side near = *a;
	struct side far = *b;
	near.ep = NULL;
	near.buffer = make_buffer(a, SLOT, EVERY_RIGHT);
	far.recv_evd = make_evd(b, 4, DAT_EVD_DTO_FLAG);
	use_srq(&far, usual_attr());
	connect_pair(&near, &far);

	post_slots(0, 2);
	send_from(a, 1);
	for (int round = 0; round < 10; round++) {
		fill(near.buffer->bytes, SLOT, round);
		send_from(&near, 1);
		expect_done(&far, DAT_DTO_RECEIVE, SLOT, 1);
		REQUIRE(holds(b->buffer->bytes + SLOT, SLOT, round));
		OK(post_slot(1));
		FAILS(post_slot(2), INSUFFICIENT_RESOURCES);
	}
	EQUAL(srq_param().available_dto_count, 1);
	EQUAL(srq_param().outstanding_dto_count, 2);
	EQUAL(held_by(b->ep), 1);
	EQUAL(held_by(far.ep), 0);
	expect_done(b, DAT_DTO_RECEIVE, SLOT, 0);
	EQUAL(srq_param().outstanding_dto_count, 1);
	EQUAL(held_by(b->ep), 0);
}

TEST(messages_wait_for_an_empty_queue)
{
	need(RNR_RETRY);
	need(IMMEDIATE_DATA);
	connect_to_srq(4, 0);
	OK(post(a, DAT_DTO_SEND, 0, SLOT, 1));
	OK(post(a, DAT_IB_DTO_RDMA_WRITE_IMMED, 4096, 100, 0xfeed));
	expect_silence(a->request_evd);
	post_slots(0, 2);
	expect_done(b, DAT_DTO_RECEIVE, SLOT, 0);

	DAT_EVENT event = expect_done(b, DAT_IB_DTO_RECV_IMMED, 100, 1);
	EQUAL(extension_of(&event).val.immed.data, 0xfeed);
	expect_done(a, DAT_DTO_SEND, SLOT, 1);
}

TEST(buffers_belong_to_the_queues_zone)
{
	side_open(b);
	srq = make_srq(b, 4, 0);
	b->buffer = make_buffer(b, MIB, EVERY_RIGHT);
	if (!has_quirk(SRQ_ZONE))
		OK(dat_pz_create(b->ia, &b->pz));
	use_srq(b, usual_attr());
	connect_pair(a, b);
	a->buffer = make_buffer(a, MIB, EVERY_RIGHT);
	for (size_t length = 4; length <= scaled(1024, 16) * KIB; length *= 64) {
		DAT_LMR_TRIPLET segment = local_at(b->buffer, 0, length);

		OK(dat_srq_post_recv(srq, 1, &segment, cookie_of(1)));
		OK(post(a, DAT_DTO_SEND, 0, length, 2));
		expect_done(b, DAT_DTO_RECEIVE, length, 1);
	}
}

TEST(a_resize_keeps_the_buffers)
{
	skip_on_quirk(FIXED_SRQ);
	connect_to_srq(4, 0);
	post_slots(0, 4);
	FAILS(dat_srq_resize(srq, 3), INVALID_STATE);
	BAD_ARG(dat_srq_resize(srq, 0), 2);
	OK(dat_srq_resize(srq, 40));
	EQUAL(srq_param().max_recv_dtos, 40);
	post_slots(4, 40);
	send_from(a, 38);
	for (int i = 0; i < 38; i++)
		expect_done(b, DAT_DTO_RECEIVE, SLOT, i);
	OK(dat_srq_resize(srq, 2));
	FAILS(post_slot(40), INSUFFICIENT_RESOURCES);
	send_from(a, 1);
	expect_done(b, DAT_DTO_RECEIVE, SLOT, 38);
}

TEST_EACH(a_disconnect_is_announced_and_leaves_the_buffers, 2)
{
	connect_to_srq(4, 0);
	post_slots(0, 4);
	OK(dat_ep_disconnect((_i ? a : b)->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_async(b, DAT_ASYNC_ERROR_EP_BROKEN, b->ep, DAT_EP_OTHER_ERROR);
	expect_silence(b->async_evd);
	expect_empty(b->recv_evd);
	EQUAL(srq_param().available_dto_count, 4);

	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_ep_reset(a->ep));
	OK(dat_ep_reset(b->ep));
	connect_pair(a, b);
	send_from(a, 1);
	expect_done(b, DAT_DTO_RECEIVE, SLOT, 0);
}

static void expect_low(void)
{
	expect_async(b, DAT_NG_WATERMARK_EVENT, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

/* Nothing here polls the receive EVD: a program that sleeps on the event must still get it. */
TEST(the_low_watermark_fires_once_for_each_arming)
{
	connect_to_srq(8, 6);
	post_slots(0, 8);
	send_from(a, 2);
	expect_silence(b->async_evd);
	send_from(a, 1);
	expect_low();
	send_from(a, 1);
	expect_silence(b->async_evd);

	BAD_ARG(dat_srq_set_lw(srq, 9), 2);
	OK(dat_srq_set_lw(srq, 4));
	EQUAL(srq_param().low_watermark, 4);
	expect_silence(b->async_evd);
	send_from(a, 1);
	expect_low();
	OK(dat_srq_set_lw(srq, 8));
	expect_low();
	send_from(a, 1);
	expect_silence(b->async_evd);
}

TEST(an_endpoint_may_hold_only_so_many_shared_buffers)
{
	connect_to_srq(8, 0);
	post_slots(0, 8);
	BAD_ARG(dat_ep_set_watermark(b->ep, -5, 1), 2);
	OK(dat_ep_set_watermark(b->ep, 2, 4));
	send_from(a, 2);
	EVENTUALLY(held_by(b->ep) == 2);
	expect_silence(b->async_evd);
	send_from(a, 2);
	EVENTUALLY(held_by(b->ep) == 4);
	expect_async(b, DAT_NG_WATERMARK_EVENT, b->ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	expect_silence(b->async_evd);
	expect_empty(b->connect_evd);

	OK(post(a, DAT_DTO_SEND, 0, SLOT, 9));
	EVENTUALLY(held_by(b->ep) == 5);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_BROKEN);
}

TEST(watermarks_also_count_an_endpoints_own_receives)
{
	connect_pair(a, b);
	OK(dat_ep_recv_query(b->ep, NULL, NULL));
	for (int i = 0; i < 3; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
	EQUAL(held_by(b->ep), 3);
	OK(dat_ep_set_watermark(b->ep, 2, DAT_WATERMARK_INFINITE));
	expect_async(b, DAT_NG_WATERMARK_EVENT, b->ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	OK(dat_ep_set_watermark(b->ep, DAT_WATERMARK_INFINITE, 3));
	expect_silence(b->connect_evd);
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 3));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_BROKEN);
}

TEST(datagram_endpoints_share_a_queue)
{
	need(DATAGRAMS);
	side_open(b);
	srq = make_srq(b, 4, 0);
	use_srq(b, datagram_attr());
	connect_datagram_pair(a, b);
	post_slots(0, 4);
	for (int i = 0; i < 4; i++) {
		fill(a->buffer->bytes, 250, i);
		OK(post(a, DAT_IB_DTO_SEND_UD, 0, 250, i));
		expect_done(a, DAT_IB_DTO_SEND_UD, 250, i);
		expect_done(b, DAT_IB_DTO_RECV_UD, GRH_SIZE + 250, i);
		REQUIRE(holds(b->buffer->bytes + (size_t)i * SLOT + GRH_SIZE, 250, i));
	}
}

/* The endpoint may be refused. Otherwise the message must wait or fail, and crash nobody. */
TEST(a_message_for_an_endpoint_with_no_receive_evd)
{
	DAT_EP_ATTR attr = usual_attr();
	DAT_COUNT more = 0;
	DAT_EVENT event;

	side_open(b);
	srq = make_srq(b, 4, 0);
	post_slots(0, 1);

	DAT_RETURN ret = dat_ep_create_with_srq(b->ia, b->pz, NULL, b->request_evd, b->connect_evd,
						srq, &attr, &b->ep);
	if (ret != DAT_SUCCESS) {
		BAD_HANDLE(ret, EVD_RECV);
		return;
	}
	connect_pair(a, b);
	OK(post(a, DAT_DTO_SEND, 0, 8, 1));
	if (dat_evd_wait(a->request_evd, 5 * QUIET_PERIOD, 1, &event, &more) == DAT_SUCCESS &&
	    has(REMOTE_ERRORS))
		REQUIRE(DTO(event).status != DAT_DTO_SUCCESS);
	reconnect_pair(a, b);
	exchange(a, b, 100);
}
