/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends, receives, RDMA and atomics on a healthy connection. advertised.c has their sizes. */
#include "suite.h"

TEST(either_side_sends_first)
{
	connect_pair(a, b);
	exchange(b, a, 100);
	exchange(a, b, 100);
	reconnect_pair(a, b);
	exchange(a, b, 100);
	exchange(b, a, 100);
	expect_empty(a->recv_evd);
	expect_empty(a->request_evd);
}

TEST(empty_segments_are_skipped)
{
	connect_pair(a, b);

	DAT_LMR_TRIPLET from[] = { local_at(a->buffer, 0, 300), local_at(a->buffer, 900, 0),
				   local_at(a->buffer, 300, 300) };
	DAT_LMR_TRIPLET to[] = { local_at(b->buffer, 900, 0), local_at(b->buffer, 0, 600) };

	fill(a->buffer->bytes, 600, 1);
	OK(dat_ep_post_recv(b->ep, 2, to, cookie_of(1), 0));
	OK(dat_ep_post_send(a->ep, 3, from, cookie_of(2), 0));
	expect_done(b, DAT_DTO_RECEIVE, 600, 1);
	REQUIRE(holds(b->buffer->bytes, 600, 1));
}

TEST(receives_may_precede_the_connection)
{
	side_open(b);
	b->ep = make_ep(b, usual_attr());
	for (int i = 0; i < DEPTH; i++)
		OK(post(b, DAT_DTO_RECEIVE, i * KIB, KIB, UINT64_MAX - i));
	connect_pair(a, b);
	for (int i = 0; i < DEPTH; i++) {
		fill(a->buffer->bytes + i * KIB, KIB, i);
		OK(post(a, DAT_DTO_SEND, i * KIB, KIB - i, i));
	}
	for (int i = 0; i < DEPTH; i++) {
		expect_done(a, DAT_DTO_SEND, KIB - i, i);
		expect_done(b, DAT_DTO_RECEIVE, KIB - i, UINT64_MAX - i);
		REQUIRE(holds(b->buffer->bytes + i * KIB, KIB - i, i));
	}
}

TEST(the_remote_length_is_ignored)
{
	connect_pair(a, b);

	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, 1000);
	DAT_RMR_TRIPLET too_short = remote_at(b->buffer, 0, 1);
	DAT_RMR_TRIPLET too_long = remote_at(b->buffer, 0, UINT32_MAX);

	fill(a->buffer->bytes, 1000, 1);
	OK(dat_ep_post_rdma_write(a->ep, 1, &segment, cookie_of(1), &too_short, 0));
	segment = local_at(a->buffer, 2000, 1000);
	OK(dat_ep_post_rdma_read(a->ep, 1, &segment, cookie_of(2), &too_long, 0));
	expect_done(a, DAT_DTO_RDMA_WRITE, 1000, 1);
	expect_done(a, DAT_DTO_RDMA_READ, 1000, 2);
	REQUIRE(holds(a->buffer->bytes + 2000, 1000, 1));
	expect_empty(b->recv_evd);
	expect_empty(b->request_evd);
}

TEST(atomics_of_two_connections_exclude_each_other)
{
	int rounds = scaled(50, 3);

	need(ATOMICS);
	connect_pair(a, b);

	struct side other = *a;
	other.ep = make_ep(a, usual_attr());
	connect_eps(a, other.ep, b, make_ep(b, usual_attr()));

	const uint64_t *old = (const uint64_t *)a->buffer->bytes;
	for (int round = 0; round < rounds; round++) {
		uint64_t seen = 0;

		for (size_t i = 0; i < 64; i++) {
			DAT_LMR_TRIPLET result = local_at(a->buffer, 8 * i, 8);

			OK(post_on(i % 2 ? a : &other,
				   (struct post){ DAT_IB_DTO_FETCH_ADD, 1, &result,
						  .remote = remote_at(b->buffer, 0, 8) }));
		}
		for (int i = 0; i < 64; i++)
			expect_status(a->request_evd, DAT_DTO_SUCCESS, 0);
		for (int i = 0; i < 64; i++)
			seen |= UINT64_C(1) << old[i] % 64;
		EQUAL(seen, UINT64_MAX);
	}
	EQUAL(*(uint64_t *)b->buffer->bytes, 64 * rounds);
}

/* Each side sends much more than a transport would buffer, and reaps nothing until it has. */
TEST(both_directions_at_once)
{
	const int count = 8;
	size_t length = scaled(1024, 32) * KIB;
	struct side *sides[] = { a, b };

	connect_with(usual_attr(), length * 2 * count);
	for (int i = 0; i < 2 * count; i++) {
		struct side *side = sides[i % 2];

		fill(side->buffer->bytes + i * length, length, i);
		OK(post(side->peer, DAT_DTO_RECEIVE, i * length, length, i));
	}
	for (int i = 0; i < 2 * count; i++)
		OK(post(sides[i % 2], DAT_DTO_SEND, i * length, length, i));
	for (int i = 0; i < 2 * count; i++) {
		struct side *side = sides[i % 2];

		expect_done(side, DAT_DTO_SEND, length, i);
		expect_done(side->peer, DAT_DTO_RECEIVE, length, i);
		REQUIRE(holds(side->peer->buffer->bytes + i * length, length, i));
	}
}

LOCAL_TEST(an_adapter_connects_to_itself)
{
	side_listen(a);
	a->ep = make_ep(a, usual_attr());

	struct side twin = *a;
	twin.connect_evd = make_evd(a, 8, DAT_EVD_CONNECTION_FLAG);
	twin.buffer = make_buffer(a, BUFFER_SIZE, EVERY_RIGHT);
	twin.ep = make_ep(&twin, usual_attr());
	connect_pair(a, &twin);
	exchange(a, &twin, 50000);
	exchange(&twin, a, 5);
}
