/* SPDX-License-Identifier: BSD-2-Clause */
/* Receiver not ready: messages that arrive before their receive has been posted. */
#include "suite.h"

static const int receive_operations[] = { DAT_DTO_SEND, DAT_IB_DTO_RDMA_WRITE_IMMED };
static const size_t lengths[] = { 8, 9000, MIB };

/* Where the requests behind the first one work, in both buffers. */
enum {
	SIZE = 1000,
	WRITTEN = MIB,
	READ = WRITTEN + SIZE,
	WORD = READ + SIZE,
	SECOND = WORD + 8,
	END = SECOND + SIZE,
};

/* Either of these makes the peer's word 1. */
static int word_operation(void)
{
	return has(ATOMICS) ? DAT_IB_DTO_FETCH_ADD : DAT_DTO_RDMA_WRITE;
}

static void post_sequence(int operation, size_t length)
{
	need(RNR_RETRY);
	need_operation(operation);
	memset(b->buffer->bytes, 0, END);
	memset(a->buffer->bytes + READ, 0, SIZE);
	fill(a->buffer->bytes, length, 1);
	fill(a->buffer->bytes + WRITTEN, SIZE, 2);
	fill(b->buffer->bytes + READ, SIZE, 3);
	*(uint64_t *)(a->buffer->bytes + WORD) = 1;
	fill(a->buffer->bytes + SECOND, SIZE, 4);
	OK(post(a, operation, 0, length, 1));
	OK(post(a, DAT_DTO_RDMA_WRITE, WRITTEN, SIZE, 2));
	OK(post(a, DAT_DTO_RDMA_READ, READ, SIZE, 3));
	OK(post(a, word_operation(), WORD, 8, 4));
	OK(post(a, DAT_DTO_SEND, SECOND, SIZE, 5));
}

static void expect_sequence_held(void)
{
	REQUIRE(is_zero(b->buffer->bytes + WRITTEN, SIZE));
	REQUIRE(is_zero(a->buffer->bytes + READ, SIZE));
	REQUIRE(is_zero(b->buffer->bytes + WORD, 8));
}

static void release_sequence(int operation, size_t length)
{
	OK(post(b, DAT_DTO_RECEIVE, 0, length, 6));
	expect_done(b, operation == DAT_DTO_SEND ? DAT_DTO_RECEIVE : DAT_IB_DTO_RECV_IMMED, length,
		    6);
	expect_done(a, operation, length, 1);
	expect_done(a, DAT_DTO_RDMA_WRITE, SIZE, 2);
	expect_done(a, DAT_DTO_RDMA_READ, SIZE, 3);
	expect_done(a, word_operation(), 8, 4);
	expect_silence(a->request_evd);
	OK(post(b, DAT_DTO_RECEIVE, SECOND, SIZE, 7));
	expect_done(b, DAT_DTO_RECEIVE, SIZE, 7);
	expect_done(a, DAT_DTO_SEND, SIZE, 5);

	REQUIRE(holds(b->buffer->bytes, length, 1));
	REQUIRE(holds(b->buffer->bytes + WRITTEN, SIZE, 2));
	REQUIRE(holds(a->buffer->bytes + READ, SIZE, 3));
	REQUIRE(holds(b->buffer->bytes + SECOND, SIZE, 4));
	EQUAL(*(uint64_t *)(b->buffer->bytes + WORD), 1);
}

TEST_EACH(a_message_waits_with_everything_behind_it, COUNT_OF(receive_operations))
{
	connect_with(usual_attr(), END);
	for (int i = 0; i < COUNT_OF(lengths); i++) {
		post_sequence(receive_operations[_i], lengths[i]);
		expect_silence(a->request_evd);
		expect_sequence_held();
		release_sequence(receive_operations[_i], lengths[i]);
	}
	expect_empty(b->recv_evd);
}

TEST(a_waiting_message_does_not_block_the_other_direction)
{
	connect_with(usual_attr(), END);
	post_sequence(DAT_DTO_SEND, MIB);

	struct side near = *a;
	struct side far = *b;
	near.buffer = make_buffer(a, BUFFER_SIZE, EVERY_RIGHT);
	far.buffer = make_buffer(b, BUFFER_SIZE, EVERY_RIGHT);
	far.peer = &near;
	exchange(&far, &near, 20000);
	OK(post(&far, DAT_DTO_RDMA_READ, 0, 20000, 1));
	expect_done(b, DAT_DTO_RDMA_READ, 20000, 1);
	release_sequence(DAT_DTO_SEND, MIB);
}

TEST_EACH(limited_retries_run_out, COUNT_OF(receive_operations))
{
	setenv("DAPL_RNR_RETRY", _i ? "0" : "2", 1);
	connect_with(usual_attr(), END);
	for (int i = 0; i < COUNT_OF(lengths); i++) {
		exchange(a, b, 100);
		post_sequence(receive_operations[_i], lengths[i]);
		expect_status(a->request_evd, DAT_DTO_ERR_RECEIVER_NOT_READY, 1);
		for (int cookie = 2; cookie <= 5; cookie++)
			expect_status(a->request_evd, DAT_DTO_ERR_FLUSHED, cookie);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
		expect_end(b);
		expect_sequence_held();
		reconnect_pair(a, b);
	}
}
