/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends, RDMA, windows and shared receive queues. */
#include "suite.h"

TEST(segments_are_gathered_and_scattered)
{
	connect_both();

	DAT_LMR_TRIPLET from[] = { local_at(a.buffer, 1000, 10), local_at(a.buffer, 0, 300),
				   local_at(a.buffer, 5000, 7) };
	DAT_LMR_TRIPLET to[] = { local_at(b.buffer, 2000, 110), local_at(b.buffer, 0, 1000) };
	DAT_LMR_TRIPLET before[COUNT_OF(from)];

	fill(a.buffer->bytes, 8192, 1);
	memcpy(before, from, sizeof(from));
	OK(dat_ep_post_recv(b.ep, COUNT_OF(to), to, cookie_of(1), 0));
	OK(dat_ep_post_send(a.ep, COUNT_OF(from), from, cookie_of(2), 0));
	EQUAL(memcmp(before, from, sizeof(from)), 0);
	expect_done(&b, DAT_DTO_RECEIVE, 317, 1);
	expect_done(&a, DAT_DTO_SEND, 317, 2);
	EQUAL(memcmp(b.buffer->bytes + 2000, a.buffer->bytes + 1000, 10), 0);
	EQUAL(memcmp(b.buffer->bytes + 2010, a.buffer->bytes, 100), 0);
	EQUAL(memcmp(b.buffer->bytes, a.buffer->bytes + 100, 200), 0);
	EQUAL(memcmp(b.buffer->bytes + 200, a.buffer->bytes + 5000, 7), 0);

	OK(dat_ep_post_recv(b.ep, 0, NULL, cookie_of(3), 0));
	OK(dat_ep_post_send(a.ep, 0, NULL, cookie_of(4), 0));
	expect_done(&b, DAT_DTO_RECEIVE, 0, 3);
	expect_done(&a, DAT_DTO_SEND, 0, 4);
}

TEST(rdma_reads_back_what_it_wrote)
{
	connect_both();

	DAT_LMR_TRIPLET out = local_at(a.buffer, 0, 70000), in = local_at(a.buffer, 100000, 70000);
	const DAT_RMR_TRIPLET remote = remote_at(b.buffer, 5, 70000);

	fill(a.buffer->bytes, 70000, 2);
	OK(dat_lmr_sync_rdma_read(a.ia, &out, 1));
	OK(dat_ep_post_rdma_write(a.ep, 1, &out, cookie_of(1), &remote, 0));
	OK(dat_ep_post_rdma_read(a.ep, 1, &in, cookie_of(2), &remote, 0));
	expect_done(&a, DAT_DTO_RDMA_WRITE, 70000, 1);
	expect_done(&a, DAT_DTO_RDMA_READ, 70000, 2);
	OK(dat_lmr_sync_rdma_write(a.ia, &in, 1));
	EQUAL(memcmp(a.buffer->bytes + 100000, a.buffer->bytes, 70000), 0);
	EQUAL(memcmp(b.buffer->bytes + 5, a.buffer->bytes, 70000), 0);
}

/* Cut to 32 bits, each of these lengths would be a good one. */
TEST(a_segment_of_4_gib_is_refused)
{
	static DAT_LMR_TRIPLET list[200];

	connect_both();

	DAT_LMR_TRIPLET good = local_at(a.buffer, 0, 8),
			huge[] = { good, local_at(a.buffer, 0, GIB_4 + 8) };
	const DAT_RMR_TRIPLET near = remote_at(b.buffer, 0, 16),
			      far = remote_at(b.buffer, 0, GIB_4 + 8);

	FAILS(post(&a, DAT_DTO_SEND, 0, GIB_4, 0), LENGTH_ERROR);
	FAILS(dat_ep_post_send(a.ep, 2, huge, cookie_of(0), 0), LENGTH_ERROR);
	FAILS(dat_ep_post_recv(a.ep, 2, huge, cookie_of(0), 0), LENGTH_ERROR);
	FAILS(dat_ep_post_rdma_write(a.ep, 2, huge, cookie_of(0), &near, 0), LENGTH_ERROR);
	FAILS(dat_ep_post_rdma_read(a.ep, 2, huge, cookie_of(0), &near, 0), LENGTH_ERROR);
	FAILS(dat_ep_post_rdma_write(a.ep, 1, &good, cookie_of(0), &far, 0), LENGTH_ERROR);

	for (int i = 0; i < COUNT_OF(list); i++)
		list[i] = good;
	OK(dat_lmr_sync_rdma_read(a.ia, list, COUNT_OF(list)));
	list[COUNT_OF(list) - 1] = huge[1];
	FAILS(dat_lmr_sync_rdma_write(a.ia, list, COUNT_OF(list)), LENGTH_ERROR);

	expect_empty(a.request_evd);
	exchange(&a, &b, 100);
}

TEST(bad_posts_name_their_argument)
{
	static DAT_LMR_TRIPLET list[1000];

	connect_both();
	BAD_ARG(dat_ep_post_send(a.ep, -1, list, cookie_of(0), 0), 2);
	BAD_ARG(dat_ep_post_send(a.ep, 40, list, cookie_of(0), 0), 2);
	BAD_ARG(dat_ep_post_recv(a.ep, COUNT_OF(list), list, cookie_of(0), 0), 2);
	BAD_ARG(dat_ep_post_send(a.ep, 1, NULL, cookie_of(0), 0), 3);
	BAD_ARG(dat_ep_post_rdma_read(a.ep, 1, list, cookie_of(0), NULL, 0), 5);
	BAD_ARG(dat_lmr_sync_rdma_read(a.ia, NULL, 1), 2);
	FAILS_WITH(dat_ep_post_send(a.pz, 0, NULL, cookie_of(0), 0), INVALID_HANDLE,
		   INVALID_HANDLE_EP);
	FAILS_WITH(dat_lmr_sync_rdma_write(NULL, NULL, 0), INVALID_HANDLE, INVALID_HANDLE_IA);
}

static DAT_RETURN bind_window(DAT_RMR_HANDLE rmr, DAT_LMR_TRIPLET segment, DAT_RMR_CONTEXT *context)
{
	return dat_rmr_bind(rmr, &segment, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, b.ep, cookie_of(GIB_4),
			    0, context);
}

static void expect_bound(DAT_RMR_HANDLE rmr)
{
	DAT_EVENT event = expect_event(b.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);

	EQUAL(event.event_data.rmr_completion_event_data.rmr_handle, rmr);
	EQUAL(event.event_data.rmr_completion_event_data.user_cookie.as_64, GIB_4);
	EQUAL(event.event_data.rmr_completion_event_data.status, DAT_RMR_BIND_SUCCESS);
}

TEST(a_window_finds_its_region_by_context)
{
	GUARDED(DAT_RMR_PARAM, got);
	DAT_RMR_HANDLE rmr;

	connect_both();

	DAT_LMR_TRIPLET source = local_at(a.buffer, 0, 100);
	DAT_RMR_TRIPLET window = remote_at(b.buffer, 64, 100);

	OK(dat_rmr_create(b.pz, &rmr));
	OK(bind_window(rmr, local_at(b.buffer, 64, 100), &window.rmr_context));
	expect_bound(rmr);
	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &got.value));
	GUARD_HOLDS(got);
	EQUAL(got.value.ia_handle, b.ia);
	EQUAL(got.value.pz_handle, b.pz);
	EQUAL(got.value.lmr_triplet.lmr_context, b.buffer->local_key);
	EQUAL(got.value.lmr_triplet.virtual_address, window.target_address);
	EQUAL(got.value.lmr_triplet.segment_length, 100);
	EQUAL(got.value.mem_priv, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
	EQUAL(got.value.rmr_context, window.rmr_context);
	BAD_ARG(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL + 1, &got.value), 2);

	fill(a.buffer->bytes, 100, 3);
	OK(dat_ep_post_rdma_write(a.ep, 1, &source, cookie_of(1), &window, 0));
	expect_done(&a, DAT_DTO_RDMA_WRITE, 100, 1);
	EQUAL(memcmp(b.buffer->bytes + 64, a.buffer->bytes, 100), 0);

	FAILS_WITH(dat_lmr_free(b.buffer->lmr), INVALID_STATE, INVALID_STATE_LMR_IN_USE);
	OK(bind_window(rmr, (DAT_LMR_TRIPLET){ 0 }, &window.rmr_context));
	expect_bound(rmr);
	OK(bind_window(rmr, local_at(b.buffer, 0, 8), &window.rmr_context));
	expect_bound(rmr);
	OK(dat_rmr_free(rmr));
	OK(dat_lmr_free(b.buffer->lmr));
}

TEST(a_bad_bind_counts_the_arguments_of_1_2)
{
	DAT_RMR_CONTEXT context;
	DAT_RMR_HANDLE rmr;

	connect_both();

	const DAT_LMR_TRIPLET segment = local_at(b.buffer, 0, 8);

	OK(dat_rmr_create(b.pz, &rmr));
	FAILS_WITH(bind_window(b.pz, segment, &context), INVALID_HANDLE, INVALID_HANDLE_RMR);
	FAILS(bind_window(rmr, local_at(b.buffer, 0, GIB_4 + 8), &context), LENGTH_ERROR);
	BAD_ARG(bind_window(rmr, local_at(b.buffer, BUFFER_SIZE, 8), &context), 2);
	BAD_ARG(dat_rmr_bind(rmr, NULL, 0, b.ep, cookie_of(0), 0, &context), 2);
	BAD_ARG(dat_rmr_bind(rmr, &segment, 0x4000, b.ep, cookie_of(0), 0, &context), 3);
	BAD_ARG(dat_rmr_bind(rmr, &segment, 0, b.ep, cookie_of(0), 0x4000, &context), 6);
	OK(dat_lmr_free(b.buffer->lmr));
	BAD_ARG(bind_window(rmr, segment, &context), 2);
}

TEST(an_srq_feeds_its_endpoint)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 2, .max_recv_iov = 1 };
	const DAT_EP_ATTR ep_attr = usual_attr();
	DAT_SRQ_HANDLE srq;
	DAT_SRQ_PARAM param;

	open_both();

	DAT_LMR_TRIPLET segment = local_at(b.buffer, 0, 100), huge = local_at(b.buffer, 0, GIB_4);

	OK(dat_srq_create(b.ia, b.pz, &attr, &srq));
	OK(dat_ep_create_with_srq(b.ia, b.pz, b.recv_evd, b.request_evd, b.connect_evd, srq,
				  &ep_attr, &b.ep));
	OK(dat_srq_resize(srq, 4));
	FAILS(dat_srq_post_recv(srq, 1, &huge, cookie_of(0)), LENGTH_ERROR);
	for (int i = 0; i < 3; i++)
		OK(dat_srq_post_recv(srq, 1, &segment, cookie_of(i)));
	OK(dat_srq_set_lw(srq, 3));
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	EQUAL(param.srq_state, DAT_SRQ_STATE_OPERATIONAL);
	EQUAL(param.max_recv_dtos, 4);
	EQUAL(param.available_dto_count, 3);

	connect_both();
	OK(post(&a, DAT_DTO_SEND, 0, 33, 9));
	expect_done(&b, DAT_DTO_RECEIVE, 33, 0);

	/* DAT gives this event a reason, but no number. */
	DAT_EVENT event = next_event(b.async_evd);

	EQUAL(ASYNC(event).dat_handle, srq);
	EQUAL(ASYNC(event).reason, DAT_SRQ_LOW_WATERMARK_EVENT);

	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	EQUAL(ASYNC(expect_event(b.async_evd, DAT_ASYNC_ERROR_EP_BROKEN)).dat_handle, b.ep);
	FAILS_WITH(dat_srq_free(srq), INVALID_STATE, INVALID_STATE_SRQ_IN_USE);
	OK(dat_ep_free(b.ep));
	OK(dat_srq_free(srq));
}
