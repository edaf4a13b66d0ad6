/* SPDX-License-Identifier: BSD-2-Clause */
/* Transfers that go wrong: each reports its cause, touches nothing and breaks the connection. */
#include "suite.h"

enum {
	LENGTH = 4 * UNCHECKED_SIZE
};

enum flaw {
	WRONG_KEY,
	FREED_REGION,
	OTHER_ZONE,
	BEFORE_START,
	PAST_END,
	FLAWS
};

/* A view of the side's buffer through which an access of `length` bytes at its start is illegal. */
static struct buffer flawed_view(const struct side *side, enum flaw flaw, size_t length)
{
	struct buffer view = { .bytes = side->buffer->bytes + 4096, .size = 4096 };
	DAT_PZ_HANDLE pz = side->pz;

	if (flaw == OTHER_ZONE)
		OK(dat_pz_create(side->ia, &pz));
	register_buffer(side, &view, pz, EVERY_RIGHT);
	if (flaw == FREED_REGION)
		OK(dat_lmr_free(view.lmr));
	if (flaw == WRONG_KEY) {
		view.local_key ^= 0x5a5a5a5a;
		view.remote_key ^= 0x5a5a5a5a;
	}
	if (flaw == BEFORE_START)
		view.bytes -= 8;
	if (flaw == PAST_END)
		view.bytes += view.size - length + 8;
	return view;
}

static void fill_both(void)
{
	fill(a->buffer->bytes, BUFFER_SIZE, 1);
	fill(b->buffer->bytes, BUFFER_SIZE, 2);
}

static void expect_untouched(void)
{
	REQUIRE(holds(a->buffer->bytes, BUFFER_SIZE, 1));
	REQUIRE(holds(b->buffer->bytes, BUFFER_SIZE, 2));
}

/* The request comes between a good one and one that must not be carried out. */
static void expect_fault(struct post bad, DAT_DTO_COMPLETION_STATUS status)
{
	DAT_NG_ERROR_COUNTERS errors;

	fill_both();
	bad.cookie = 2;
	bad.flags = DAT_COMPLETION_SUPPRESS_FLAG;
	OK(post(b, DAT_DTO_RECEIVE, 0, 0, 1));
	OK(post(a, DAT_DTO_SEND, 0, 0, 1));
	expect_done(a, DAT_DTO_SEND, 0, 1);
	expect_done(b, DAT_DTO_RECEIVE, 0, 1);
	OK(post(b, DAT_DTO_RECEIVE, 0, LENGTH, 4));
	OK(post_on(a, bad));
	OK(post(a, DAT_DTO_SEND, 0, 8, 3));

	/* The connection breaks whether or not the failure has been dequeued. */
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);

	DAT_EVENT event = next_event(a->request_evd);
	EQUAL(DTO(event).ep_handle, a->ep);
	EQUAL(DTO(event).user_cookie.as_64, 2);
	if (!has_quirk(SOURCE_STATUS) || status != DAT_DTO_ERR_LOCAL_PROTECTION ||
	    DTO(event).status != DAT_DTO_ERR_LOCAL_EP)
		EQUAL(DTO(event).status, status);
	expect_status(a->request_evd, DAT_DTO_ERR_FLUSHED, 3);
	expect_end(b);
	REQUIRE(DTO(next_event(b->recv_evd)).status != DAT_DTO_SUCCESS);
	expect_untouched();
	OK(dat_ng_query_errors(a->ep, &errors, 0));
	REQUIRE(errors.failed == 1 && errors.flushed == 1);
	reconnect_pair(a, b);
}

static size_t length_for(int operation)
{
	return operation == DAT_IB_DTO_FETCH_ADD || operation == DAT_IB_DTO_CMP_SWAP ? 8 : LENGTH;
}

static const int remote_operations[] = { DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					 DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_DTO_CMP_SWAP };

TEST_EACH(bad_remote_memory, COUNT_OF(remote_operations))
{
	size_t length = length_for(remote_operations[_i]);

	need_operation(remote_operations[_i]);
	need(REMOTE_ERRORS);
	connect_pair(a, b);
	for (int flaw = _i % scaled(1, 2); flaw < FLAWS; flaw += scaled(1, 2)) {
		struct buffer target = flawed_view(b, flaw, length);
		DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, length);

		expect_fault((struct post){ remote_operations[_i], 1, &segment,
					    .remote = remote_at(&target, 0, length) },
			     DAT_DTO_ERR_REMOTE_ACCESS);
	}
}

static const int source_operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE };

TEST_EACH(bad_local_source, COUNT_OF(source_operations))
{
	skip_on_quirk(LOCAL_MEMORY_STATUS);
	connect_pair(a, b);
	for (int flaw = _i % scaled(1, 2); flaw < FLAWS; flaw += scaled(1, 2)) {
		struct buffer source = flawed_view(a, flaw, LENGTH);
		DAT_LMR_TRIPLET segment = local_at(&source, 0, LENGTH);

		expect_fault((struct post){ source_operations[_i], 1, &segment,
					    .remote = remote_at(b->buffer, 0, LENGTH) },
			     DAT_DTO_ERR_LOCAL_PROTECTION);
	}
}

TEST(bad_local_sink)
{
	connect_pair(a, b);
	for (int flaw = 0; flaw < FLAWS; flaw += scaled(1, 2)) {
		struct buffer sink = flawed_view(a, flaw, LENGTH);
		DAT_LMR_TRIPLET segment = local_at(&sink, 0, LENGTH);

		fill_both();
		OK(post_on(a, (struct post){ DAT_DTO_RDMA_READ, 1, &segment,
					     remote_at(b->buffer, 0, LENGTH), .cookie = 1 }));
		expect_status(a->request_evd, DAT_DTO_ERR_LOCAL_PROTECTION, 1);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
		expect_untouched();
		reconnect_pair(a, b);
	}
}

TEST(a_misaligned_atomic)
{
	need(ATOMICS);
	connect_pair(a, b);

	DAT_LMR_TRIPLET result = local_at(a->buffer, 0, 8);
	struct post bad = { DAT_IB_DTO_FETCH_ADD, 1, &result,
			    .remote = remote_at(b->buffer, 4, 8) };

	if (has_quirk(MISALIGNED_ATOMIC))
		FAILS(post_on(a, bad), INVALID_PARAMETER);
	else
		expect_fault(bad, DAT_DTO_ERR_REMOTE_RESPONDER);
	exchange(a, b, LENGTH);
}

static void expect_bad_receive(DAT_LMR_TRIPLET segment, size_t length,
			       DAT_DTO_COMPLETION_STATUS status)
{
	OK(dat_ep_post_recv(b->ep, 1, &segment, cookie_of(1), 0));
	OK(post(b, DAT_DTO_RECEIVE, 0, 0, 2));
	OK(post(a, DAT_DTO_SEND, 0, length, 3));

	expect_status(b->recv_evd, has_quirk(RECEIVE_STATUS) ? DAT_DTO_ERR_LOCAL_EP : status, 1);
	expect_status(b->recv_evd, DAT_DTO_ERR_FLUSHED, 2);
	expect_status(a->request_evd, DAT_DTO_ERR_REMOTE_RESPONDER, 3);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_BROKEN);
	reconnect_pair(a, b);
}

TEST(a_receive_that_is_too_short)
{
	need(REMOTE_ERRORS);
	connect_pair(a, b);
	fill(a->buffer->bytes, BUFFER_SIZE, 1);
	for (size_t length = 2; length <= BUFFER_SIZE; length *= 32) {
		expect_bad_receive(local_at(b->buffer, 0, length - 1), length,
				   DAT_DTO_ERR_LOCAL_LENGTH);
		EQUAL(b->buffer->bytes[length - 1], 0);
	}
}

TEST(a_receive_into_bad_memory)
{
	need(REMOTE_ERRORS);
	skip_on_quirk(LOCAL_MEMORY_STATUS);
	connect_pair(a, b);
	fill_both();
	for (int flaw = 0; flaw < FLAWS; flaw += scaled(1, 2)) {
		struct buffer sink = flawed_view(b, flaw, LENGTH);

		expect_bad_receive(local_at(&sink, 0, LENGTH), LENGTH,
				   DAT_DTO_ERR_LOCAL_PROTECTION);
	}

	struct buffer read_only = *b->buffer;
	register_buffer(b, &read_only, b->pz, DAT_MEM_PRIV_READ_FLAG);
	expect_bad_receive(local_at(&read_only, 0, LENGTH), 8, DAT_DTO_ERR_LOCAL_PROTECTION);
	expect_untouched();
}

TEST(a_broken_endpoint_is_reset_and_spares_its_neighbour)
{
	need(REMOTE_ERRORS);
	connect_pair(a, b);

	struct side near = *a;
	struct side far = *b;
	near.ep = far.ep = NULL;
	connect_pair(&near, &far);

	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, 8);
	OK(post_on(a, (struct post){ DAT_DTO_RDMA_READ, 1, &segment,
				     remote_at(b->buffer, BUFFER_SIZE, 8), .cookie = 1 }));
	expect_status(a->request_evd, DAT_DTO_ERR_REMOTE_ACCESS, 1);
	expect_end(a);
	expect_end(b);
	exchange(&near, &far, LENGTH);
	OK(dat_ep_reset(a->ep));
	OK(dat_ep_reset(b->ep));
	connect_pair(a, b);
	exchange(a, b, LENGTH);
}
