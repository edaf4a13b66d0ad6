/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote memory regions: binding, rebinding, unbinding and invalidation. */
#include "suite.h"

enum {
	START = 1000,
	LENGTH = 500,
	READ_WRITE = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
};

static const DAT_RMR_SCOPE scopes[] = { DAT_RMR_SCOPE_PZ, DAT_RMR_SCOPE_EP };
static DAT_RMR_HANDLE rmr;

/* The window is b's, over a region that has no remote rights of its own. */
static void connect_with_window(DAT_RMR_SCOPE scope)
{
	need(scope == DAT_RMR_SCOPE_EP ? ENDPOINT_WINDOWS : ZONE_WINDOWS);
	connect_pair(a, b);
	b->buffer = make_buffer(b, BUFFER_SIZE,
				DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	OK(scope == DAT_RMR_SCOPE_EP ? dat_rmr_create_for_ep(b->pz, &rmr)
				     : dat_rmr_create(b->pz, &rmr));
}

static DAT_RMR_PARAM window_param(void)
{
	DAT_RMR_PARAM param;

	OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	return param;
}

static DAT_RETURN post_bind(const struct buffer *region, size_t offset, size_t length,
			    unsigned rights, DAT_RMR_CONTEXT *key)
{
	DAT_LMR_TRIPLET range = local_at(region, offset, length);

	return dat_rmr_bind(rmr, region->lmr, &range, rights, DAT_VA_TYPE_VA, b->ep, cookie_of(77),
			    0, key);
}

static void expect_bind(DAT_DTO_COMPLETION_STATUS status)
{
	DAT_RMR_BIND_COMPLETION_EVENT_DATA done =
		expect_event(b->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)
			.event_data.rmr_completion_event_data;

	EQUAL(done.status, status);
	EQUAL(done.rmr_handle, rmr);
	EQUAL(done.user_cookie.as_64, 77);
}

static DAT_RMR_CONTEXT bind_window(size_t offset, size_t length, unsigned rights)
{
	DAT_RMR_CONTEXT key = 0;

	OK(post_bind(b->buffer, offset, length, rights, &key));
	expect_bind(DAT_DTO_SUCCESS);
	return key;
}

static void reach(int operation, DAT_RMR_CONTEXT key, size_t offset,
		  DAT_DTO_COMPLETION_STATUS status)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, LENGTH);
	DAT_RMR_TRIPLET target = { address_in(b->buffer, offset), LENGTH, key };

	if (status != DAT_DTO_SUCCESS)
		need(REMOTE_ERRORS);
	fill(a->buffer->bytes, LENGTH, 1);
	fill(b->buffer->bytes + offset, LENGTH, 2);
	OK(post_on(a, (struct post){ operation, 1, &segment, target, .cookie = 1 }));
	expect_status(a->request_evd, status, 1);
	if (status == DAT_DTO_SUCCESS)
		EVENTUALLY(!memcmp(a->buffer->bytes, b->buffer->bytes + offset, LENGTH));
	else
		REQUIRE(holds(a->buffer->bytes, LENGTH, 1) &&
			holds(b->buffer->bytes + offset, LENGTH, 2));
}

TEST_EACH(a_window_opens_and_holds_its_region, COUNT_OF(scopes))
{
	connect_with_window(scopes[_i]);
	EQUAL(window_param().lmr_triplet.segment_length, 0);

	DAT_RMR_CONTEXT key = bind_window(START, LENGTH, READ_WRITE);
	DAT_RMR_PARAM param = window_param();
	DAT_LMR_TRIPLET range = local_at(b->buffer, START, LENGTH);
	REQUIRE(param.pz_handle == b->pz && param.rmr_scope == scopes[_i] &&
		param.rmr_context == key);
	REQUIRE(!memcmp(&param.lmr_triplet, &range, sizeof(range)) &&
		(int)param.mem_priv == READ_WRITE);
	reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_SUCCESS);
	reach(DAT_DTO_RDMA_READ, key, START, DAT_DTO_SUCCESS);

	BAD_STATE(dat_lmr_free(b->buffer->lmr), LMR_IN_USE);
	OK(dat_rmr_free(rmr));
	reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_ERR_REMOTE_ACCESS);
	OK(dat_lmr_free(b->buffer->lmr));
}

TEST_EACH(rebinding_kills_the_old_context, COUNT_OF(scopes))
{
	DAT_RMR_CONTEXT old = 0;
	DAT_RMR_CONTEXT key = 0;

	connect_with_window(scopes[_i]);
	for (int i = 0; i < scaled(300, 4); i++) {
		old = key;
		key = bind_window(i, BUFFER_SIZE / 2, READ_WRITE);
		REQUIRE(key != old);
		reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_SUCCESS);
	}
	reach(DAT_DTO_RDMA_WRITE, old, START, DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST_EACH(a_length_of_zero_unbinds, COUNT_OF(scopes))
{
	connect_with_window(scopes[_i]);
	bind_window(0, 0, 0);

	DAT_RMR_CONTEXT key = bind_window(START, LENGTH, READ_WRITE);
	bind_window(0, 0, 0);
	EQUAL(window_param().lmr_triplet.segment_length, 0);
	reach(DAT_DTO_RDMA_READ, key, START, DAT_DTO_ERR_REMOTE_ACCESS);
	OK(dat_lmr_free(b->buffer->lmr));
}

TEST(a_window_enforces_its_rights_and_bounds)
{
	connect_with_window(DAT_RMR_SCOPE_PZ);
	reach(DAT_DTO_RDMA_WRITE, bind_window(START, LENGTH, DAT_MEM_PRIV_REMOTE_READ_FLAG), START,
	      DAT_DTO_ERR_REMOTE_ACCESS);
	reconnect_pair(a, b);
	reach(DAT_DTO_RDMA_READ, bind_window(START, LENGTH, DAT_MEM_PRIV_REMOTE_WRITE_FLAG), START,
	      DAT_DTO_ERR_REMOTE_ACCESS);
	for (size_t offset = START - 1; offset <= START + 1 && !has_quirk(WINDOW_BOUNDS);
	     offset += 2) {
		reconnect_pair(a, b);
		reach(DAT_DTO_RDMA_WRITE, bind_window(START, LENGTH, READ_WRITE), offset,
		      DAT_DTO_ERR_REMOTE_ACCESS);
	}
}

TEST_EACH(the_scope_decides_which_connections_reach_it, COUNT_OF(scopes))
{
	connect_with_window(scopes[_i]);

	DAT_RMR_CONTEXT key = bind_window(START, LENGTH, READ_WRITE);
	a->ep = b->ep = NULL;
	connect_pair(a, b);
	reach(DAT_DTO_RDMA_WRITE, key, START,
	      scopes[_i] == DAT_RMR_SCOPE_PZ ? DAT_DTO_SUCCESS : DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST(an_endpoints_window_is_free_again_after_the_connection)
{
	connect_with_window(DAT_RMR_SCOPE_EP);
	bind_window(START, LENGTH, READ_WRITE);
	reconnect_pair(a, b);
	EQUAL(window_param().lmr_triplet.segment_length, 0);
	reach(DAT_DTO_RDMA_WRITE, bind_window(START, LENGTH, READ_WRITE), START, DAT_DTO_SUCCESS);
}

TEST_EACH(the_context_can_go_out_in_the_next_send, COUNT_OF(scopes))
{
	DAT_RMR_CONTEXT key = 0;

	connect_with_window(scopes[_i]);
	OK(post(a, DAT_DTO_RECEIVE, 0, sizeof(key), 1));
	OK(post_bind(b->buffer, START, LENGTH, READ_WRITE, (DAT_RMR_CONTEXT *)b->buffer->bytes));
	OK(post(b, DAT_DTO_SEND, 0, sizeof(key), 2));
	expect_done(a, DAT_DTO_RECEIVE, sizeof(key), 1);
	memcpy(&key, a->buffer->bytes, sizeof(key));
	reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_SUCCESS);
	expect_bind(DAT_DTO_SUCCESS);
	expect_done(b, DAT_DTO_SEND, sizeof(key), 2);
}

TEST(a_bind_checks_its_arguments_and_state)
{
	DAT_PZ_HANDLE other = NULL;
	DAT_RMR_CONTEXT key = 0;

	connect_with_window(DAT_RMR_SCOPE_PZ);
	OK(dat_pz_create(b->ia, &other));

	struct buffer region = *b->buffer;
	FAILS(post_bind(&region, BUFFER_SIZE - 1, 2, READ_WRITE, &key), INVALID_PARAMETER);
	FAILS(post_bind(&region, 0, 8, 0x1000, &key), INVALID_PARAMETER);
	register_buffer(b, &region, b->pz, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	FAILS(post_bind(&region, 0, 8, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &key), PRIVILEGES_VIOLATION);
	register_buffer(b, &region, b->pz, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	FAILS(post_bind(&region, 0, 8, DAT_MEM_PRIV_REMOTE_READ_FLAG, &key), PRIVILEGES_VIOLATION);
	register_buffer(b, &region, other, EVERY_RIGHT);
	FAILS(post_bind(&region, 0, 8, READ_WRITE, &key), PROTECTION_VIOLATION);
	OK(dat_lmr_free(region.lmr));
	BAD_HANDLE(post_bind(&region, 0, 8, READ_WRITE, &key), LMR);

	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(post_bind(b->buffer, 0, 8, READ_WRITE, &key));
	expect_bind(DAT_RMR_BIND_FAILURE);
	OK(dat_ep_reset(b->ep));
	BAD_STATE(post_bind(b->buffer, 0, 8, READ_WRITE, &key), EP_UNCONNECTED);
	OK(dat_rmr_create(other, &rmr));
	BAD_STATE(dat_pz_free(other), PZ_IN_USE);
}

static void send_invalidating(DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key, size_t length)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, length);

	OK(post(b, DAT_DTO_RECEIVE, 0, length, 1));
	OK(dat_ep_post_send_with_invalidate(a->ep, 1, &segment, cookie_of(2), 0, invalidate, key));
}

TEST(a_send_invalidates_an_endpoints_window)
{
	DAT_RMR_CONTEXT key = 0;

	connect_with_window(DAT_RMR_SCOPE_EP);
	for (size_t length = 8; length < BUFFER_SIZE; length *= 64) {
		key = bind_window(START, LENGTH, READ_WRITE);
		send_invalidating(DAT_FALSE, key, length);
		expect_done(b, DAT_DTO_RECEIVE, length, 1);
		expect_done(a, DAT_DTO_SEND, length, 2);
		reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_SUCCESS);

		send_invalidating(DAT_TRUE, key, length);
		EQUAL(DTO(expect_done(b, DAT_DTO_RECEIVE_WITH_INVALIDATE, length, 1)).rmr_context,
		      key);
		expect_done(a, DAT_DTO_SEND, length, 2);
		EQUAL(window_param().lmr_triplet.segment_length, 0);
	}
	reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_ERR_REMOTE_ACCESS);
}

TEST(a_send_cannot_invalidate_a_zones_window)
{
	connect_with_window(DAT_RMR_SCOPE_PZ);

	DAT_RMR_CONTEXT key = bind_window(START, LENGTH, READ_WRITE);
	send_invalidating(DAT_TRUE, key, 8);
	REQUIRE(DTO(next_event(b->recv_evd)).status != DAT_DTO_SUCCESS);
	expect_end(b);
	reconnect_pair(a, b);
	reach(DAT_DTO_RDMA_WRITE, key, START, DAT_DTO_SUCCESS);
}

TEST(a_read_lands_in_a_window)
{
	connect_with_window(DAT_RMR_SCOPE_PZ);

	DAT_RMR_TRIPLET source = remote_at(a->buffer, 0, LENGTH);
	DAT_RMR_TRIPLET sink = remote_at(b->buffer, START + 1, LENGTH);

	FAILS(dat_ep_post_rdma_read_to_rmr(b->ep, &sink, cookie_of(1), &source, 0),
	      PRIVILEGES_VIOLATION);
	sink.rmr_context = bind_window(START, LENGTH, READ_WRITE);
	FAILS(dat_ep_post_rdma_read_to_rmr(b->ep, &sink, cookie_of(1), &source, 0),
	      INVALID_PARAMETER);
	sink.virtual_address--;
	fill(a->buffer->bytes, LENGTH, 1);
	OK(dat_ep_post_rdma_read_to_rmr(b->ep, &sink, cookie_of(1), &source, 0));
	expect_done(b, DAT_DTO_RDMA_READ, LENGTH, 1);
	REQUIRE(holds(b->buffer->bytes + START, LENGTH, 1));
}
