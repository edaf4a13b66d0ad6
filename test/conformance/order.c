/* SPDX-License-Identifier: BSD-2-Clause */
/* When data becomes visible, and in what order work is done. */
#include "suite.h"

static const int placing_operations[] = { DAT_DTO_RDMA_WRITE, DAT_DTO_SEND };

struct watch {
	size_t length;
	unsigned seed;
	atomic_bool ready;
};

/* An MPI library spins on the last byte, trusts that the rest has come, and clears it at once. */
static void *watch_last_byte(void *argument)
{
	struct watch *watch = argument;
	uint8_t *bytes = b->buffer->bytes;
	uint8_t *last = bytes + watch->length - 1;

	watch->ready = true;
	EVENTUALLY(__atomic_load_n(last, __ATOMIC_ACQUIRE));
	if (!holds(bytes, watch->length, watch->seed))
		FAIL("the last of %zu bytes came before the others", watch->length);
	memset(bytes, 0, watch->length);
	return NULL;
}

TEST_EACH(data_lands_once_and_last_byte_last_with_no_call, COUNT_OF(placing_operations))
{
	static const size_t lengths[] = { 1, 8, 61, 200, 4096, 9000, 70001, MIB };
	int operation = placing_operations[_i];
	pthread_t thread;

	connect_with(usual_attr(), MIB);
	for (int round = 0; round < scaled(10 * COUNT_OF(lengths), COUNT_OF(lengths) - 1);
	     round++) {
		struct watch watch = { lengths[round % COUNT_OF(lengths)], round, false };

		fill(a->buffer->bytes, watch.length, round);
		if (operation == DAT_DTO_SEND)
			OK(post(b, DAT_DTO_RECEIVE, 0, MIB, round));
		EQUAL(pthread_create(&thread, NULL, watch_last_byte, &watch), 0);
		EVENTUALLY(watch.ready);
		OK(post(a, operation, 0, watch.length, round));
		EQUAL(pthread_join(thread, NULL), 0);
		if (operation == DAT_DTO_SEND)
			EQUAL(DTO(poll_event(b->recv_evd)).transfered_length, watch.length);
		expect_done(a, operation, watch.length, round);
		REQUIRE(is_zero(b->buffer->bytes, watch.length));
	}
}

/* While a program polls, the adapter's thread stands back. It must take over when that stops. */
TEST(data_lands_after_the_target_stops_polling)
{
	connect_pair(a, b);
	for (int round = 0; round < scaled(6, 2); round++) {
		for (int i = 0; i < scaled(300, 10); i++) {
			OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
			OK(post(a, DAT_DTO_SEND, 0, 8, i));
			poll_event(b->recv_evd);
			poll_event(a->request_evd);
		}
		fill(a->buffer->bytes + 8, 8, round);
		if (round % 2)
			OK(post(b, DAT_DTO_RECEIVE, 8, 8, 0));
		OK(post(a, placing_operations[round % 2], 8, 8, 0));
		EVENTUALLY(holds(b->buffer->bytes + 8, 8, round));
		expect_done(a, placing_operations[round % 2], 8, 0);
		if (round % 2)
			expect_done(b, DAT_DTO_RECEIVE, 8, 0);
	}
}

TEST(a_send_is_reported_after_earlier_writes_are_in_place)
{
	size_t length = scaled(1024, 64) * KIB;

	connect_with(usual_attr(), length);
	for (int round = 0; round < scaled(10, 2); round++) {
		fill(a->buffer->bytes, length, round);
		OK(post(b, DAT_DTO_RECEIVE, 0, 0, 1));
		OK(post_flagged(a, DAT_DTO_RDMA_WRITE, 0, length, 2, DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post(a, DAT_DTO_SEND, 0, 0, 3));
		EQUAL(DTO(poll_event(b->recv_evd)).status, DAT_DTO_SUCCESS);
		REQUIRE(holds(b->buffer->bytes, length, round));
		expect_done(a, DAT_DTO_SEND, 0, 3);
	}
}

/* Transports treat small and large messages differently, and each kind could overtake the other. */
TEST(messages_of_mixed_sizes_land_in_order)
{
	size_t large = scaled(512, 16) * KIB;
	const size_t lengths[] = { large, 8, large / 2, 3000, 8, large, 100 };

	connect_with(usual_attr(), 8 * large);

	uint8_t *expected = calloc(1, large);
	for (int round = 0; round < 1 << COUNT_OF(lengths); round += scaled(3, 42)) {
		for (int i = 0; i < COUNT_OF(lengths); i++) {
			DAT_LMR_TRIPLET segment = local_at(a->buffer, i * large, lengths[i]);
			int operation = placing_operations[round >> i & 1];

			fill(a->buffer->bytes + i * large, lengths[i], 8 * round + i);
			fill(expected, lengths[i], 8 * round + i);
			if (operation == DAT_DTO_SEND)
				OK(post(b, DAT_DTO_RECEIVE, 0, large, i));
			OK(post_on(a,
				   (struct post){ operation, 1, &segment,
						  remote_at(b->buffer, 0, large), .cookie = i }));
		}
		OK(post(a, DAT_DTO_RDMA_READ, 0, large, 9));
		for (int i = 0; i < COUNT_OF(lengths); i++) {
			expect_done(a, placing_operations[round >> i & 1], lengths[i], i);
			if (round >> i & 1)
				expect_done(b, DAT_DTO_RECEIVE, lengths[i], i);
		}
		expect_done(a, DAT_DTO_RDMA_READ, large, 9);
		REQUIRE(!memcmp(b->buffer->bytes, expected, large));
		REQUIRE(!memcmp(a->buffer->bytes, expected, large));
	}
	free(expected);
}

TEST(a_fenced_send_carries_what_a_read_fetched)
{
	size_t half = BUFFER_SIZE / 2;

	connect_pair(a, b);
	for (size_t length = 8; length <= half; length *= 8) {
		fill(b->buffer->bytes, length, length);
		OK(post(b, DAT_DTO_RECEIVE, half, length, 1));
		OK(post(a, DAT_DTO_RDMA_READ, 0, length, 2));
		OK(post_flagged(a, DAT_DTO_SEND, 0, length, 3, DAT_COMPLETION_BARRIER_FENCE_FLAG));
		expect_done(a, DAT_DTO_RDMA_READ, length, 2);
		expect_done(a, DAT_DTO_SEND, length, 3);
		expect_done(b, DAT_DTO_RECEIVE, length, 1);
		if (!holds(b->buffer->bytes + half, length, length))
			FAIL("a fenced send of %zu bytes did not wait", length);
	}
}

/* In the second case the reads are suppressed, and in the third fenced. */
TEST_EACH(requests_behind_a_read_complete_after_it, 3)
{
	static const DAT_COMPLETION_FLAGS flags[] = { 0, DAT_COMPLETION_SUPPRESS_FLAG,
						      DAT_COMPLETION_BARRIER_FENCE_FLAG };
	size_t half = BUFFER_SIZE / 2;

	connect_pair(a, b);
	for (int round = 0; round < 8; round++) {
		fill(b->buffer->bytes, half, round);
		OK(post(b, DAT_DTO_RECEIVE, half, 8, 0));
		OK(post_flagged(a, DAT_DTO_RDMA_READ, 0, half, 1, flags[_i]));
		OK(post(a, DAT_DTO_RDMA_WRITE, half + 8, 8, 2));
		OK(post(a, DAT_DTO_SEND, half, 8, 3));
		if (flags[_i] != DAT_COMPLETION_SUPPRESS_FLAG)
			expect_done(a, DAT_DTO_RDMA_READ, half, 1);
		expect_done(a, DAT_DTO_RDMA_WRITE, 8, 2);
		REQUIRE(holds(a->buffer->bytes, half, round));
		expect_done(a, DAT_DTO_SEND, 8, 3);
		expect_done(b, DAT_DTO_RECEIVE, 8, 0);
	}
}

TEST(reads_beyond_the_limit_wait_their_turn)
{
	connect_pair(a, b);
	fill(b->buffer->bytes, DEPTH * KIB, 1);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_RDMA_READ, i * KIB, KIB, i));
	for (int i = 0; i < DEPTH; i++)
		expect_done(a, DAT_DTO_RDMA_READ, KIB, i);
	REQUIRE(holds(a->buffer->bytes, DEPTH * KIB, 1));
}

TEST(one_completion_frees_every_suppressed_slot)
{
	DAT_EP_ATTR attr = usual_attr();

	side_open(a);
	attr.max_request_dtos = MIN(scaled(30000, 500), a->limits.max_dto_per_ep);
	a->request_evd = make_evd(a, 1, DAT_EVD_DTO_FLAG);
	a->ep = make_ep(a, attr);
	connect_pair(a, b);
	for (int round = 0; round < 2; round++) {
		for (int i = 1; i < attr.max_request_dtos; i++)
			OK(post_flagged(a, DAT_DTO_RDMA_WRITE, 0, 8, i,
					DAT_COMPLETION_SUPPRESS_FLAG));
		OK(post(a, DAT_DTO_RDMA_WRITE, 0, 8, 0));
		expect_done(a, DAT_DTO_RDMA_WRITE, 8, 0);
	}
	expect_empty(a->request_evd);
	expect_empty(a->async_evd);
}

/* Programs count on replies, not completions, to know that a send is over. */
TEST(suppressed_sends_never_clog_a_short_queue)
{
	connect_pair(a, b);
	for (int i = 0; i < scaled_calls(300, 4) * DEPTH; i++) {
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
		EVENTUALLY(post_flagged(a, DAT_DTO_SEND, 0, 8, i, DAT_COMPLETION_SUPPRESS_FLAG) ==
			   DAT_SUCCESS);
		expect_done(b, DAT_DTO_RECEIVE, 8, i);
	}
	expect_empty(a->request_evd);
}
