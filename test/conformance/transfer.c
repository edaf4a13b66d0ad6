/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends, receives, RDMA and atomics on a healthy connection. */
#include "suite.h"

static const int transfer_operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					   DAT_IB_DTO_RDMA_WRITE_IMMED };

static void use_buffers(size_t size)
{
	a->buffer = make_buffer(a, size, EVERY_RIGHT);
	b->buffer = make_buffer(b, size, EVERY_RIGHT);
}

/* Moves a range between the two buffers, and checks it and the byte on either side. */
static void move(int operation, size_t offset, size_t length, unsigned seed)
{
	bool inward = operation == DAT_DTO_RDMA_READ;
	uint8_t *source = (inward ? b : a)->buffer->bytes + offset;
	uint8_t *sink = (inward ? a : b)->buffer->bytes + offset;

	fill(source, length + 1, seed);
	memset(sink - 1, 0, length + 2);
	if (operation == DAT_DTO_SEND)
		OK(post(b, DAT_DTO_RECEIVE, offset, length + 1, seed));
	if (operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		OK(post(b, DAT_DTO_RECEIVE, 0, 0, seed));
	OK(post(a, operation, offset, length, seed));
	expect_done(a, operation, length, seed);
	if (operation == DAT_DTO_SEND)
		expect_done(b, DAT_DTO_RECEIVE, length, seed);
	if (operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		expect_done(b, DAT_IB_DTO_RECV_IMMED, length, seed);
	/* Only the peer's next completion promises that a write is in place. */
	if (operation == DAT_DTO_RDMA_WRITE)
		exchange(a, b, 0);
	if (!holds(sink, length, seed) || sink[-1] || sink[length])
		FAIL("operation %d spoilt %zu bytes at offset %zu", operation, length, offset);
}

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

TEST_EACH(every_size_at_any_alignment, COUNT_OF(transfer_operations))
{
	size_t largest = scaled(2048, 128) * KIB;
	unsigned seed = 0;

	need_operation(transfer_operations[_i]);
	connect_pair(a, b);
	use_buffers(largest + 64);
	for (size_t length = 0; length < 300; length += scaled(1, 20), seed++)
		move(transfer_operations[_i], 1 + seed % 16, length, seed);
	for (size_t power = 512; power <= largest; power *= 2)
		for (size_t length = power - 1; length <= power + 1; length++, seed++)
			move(transfer_operations[_i], 1 + seed % 16, length, seed);
}

TEST(sixteen_mebibytes)
{
	connect_pair(a, b);

	size_t length = MIN(16 * MIB, a->limits.max_message_size);
	if (!has_quirk(MESSAGE_SIZE))
		EQUAL(length, 16 * MIB);
	use_buffers(length + 2);
	for (int i = 0; i < scaled(COUNT_OF(transfer_operations), 1); i++)
		if (has_operation(transfer_operations[i]))
			move(transfer_operations[i], 1, length, i);
}

/* Cuts `length` bytes into uneven segments, which run backwards through the buffer. */
static void cut(const struct buffer *buffer, DAT_LMR_TRIPLET *iov, int count, size_t length)
{
	size_t offset = buffer->size;

	for (int i = 0; i < count; i++) {
		size_t part = i == count - 1 ? length : length / (count - i) + i % 3;

		length -= part;
		offset -= part + 3;
		iov[i] = local_at(buffer, offset, part);
	}
}

static void copy_segments(struct buffer *buffer, const DAT_LMR_TRIPLET *iov, int count,
			  uint8_t *flat, bool gather)
{
	for (int i = 0; i < count; flat += iov[i++].segment_length) {
		uint8_t *bytes = buffer->bytes + (iov[i].virtual_address - address_in(buffer, 0));

		memcpy(gather ? flat : bytes, gather ? bytes : flat, iov[i].segment_length);
	}
}

/* Scattered memory is sent into other segments, written, and read back. */
static void move_segments(int count, int limit, size_t length)
{
	static uint8_t flat[BUFFER_SIZE];
	DAT_LMR_TRIPLET near[limit];
	DAT_LMR_TRIPLET far[limit];
	DAT_LMR_TRIPLET scratch[limit];
	int far_count = limit + 1 - count;
	DAT_RMR_TRIPLET target = remote_at(b->buffer, 5, length);

	cut(a->buffer, near, count, length);
	cut(b->buffer, far, far_count, length);
	fill(flat, length, count);
	copy_segments(a->buffer, near, count, flat, false);

	/* The lists are the caller's again as soon as the posts return. */
	memcpy(scratch, far, sizeof(far));
	OK(post_on(b, (struct post){ DAT_DTO_RECEIVE, far_count, scratch, .cookie = 1 }));
	memcpy(scratch, near, sizeof(near));
	OK(post_on(a, (struct post){ DAT_DTO_RDMA_WRITE, count, scratch, target, .cookie = 2 }));
	OK(post_on(a, (struct post){ DAT_DTO_SEND, count, scratch, .cookie = 3 }));
	memset(scratch, 0xff, sizeof(scratch));
	expect_done(a, DAT_DTO_RDMA_WRITE, length, 2);
	expect_done(a, DAT_DTO_SEND, length, 3);
	expect_done(b, DAT_DTO_RECEIVE, length, 1);
	REQUIRE(holds(b->buffer->bytes + 5, length, count));
	copy_segments(b->buffer, far, far_count, flat, true);
	REQUIRE(holds(flat, length, count));

	if (count > a->limits.max_iov_segments_per_rdma_read)
		return;
	memset(a->buffer->bytes, 0, a->buffer->size);
	OK(post_on(a, (struct post){ DAT_DTO_RDMA_READ, count, near, target, .cookie = 4 }));
	expect_done(a, DAT_DTO_RDMA_READ, length, 4);
	copy_segments(a->buffer, near, count, flat, true);
	REQUIRE(holds(flat, length, count));
}

TEST(every_segment_count)
{
	DAT_EP_ATTR attr = usual_attr();

	side_open(a);
	side_open(b);

	int limit = a->limits.max_iov_segments_per_dto;
	REQUIRE(limit >= 4);
	attr.max_recv_iov = attr.max_request_iov = limit;
	attr.max_rdma_read_iov = a->limits.max_iov_segments_per_rdma_read;
	attr.max_rdma_write_iov = a->limits.max_iov_segments_per_rdma_write;
	a->ep = make_ep(a, attr);
	b->ep = make_ep(b, attr);
	connect_pair(a, b);
	for (int count = 1; count <= limit; count++) {
		move_segments(count, limit, 5 * (size_t)limit);
		move_segments(count, limit, scaled(30000, 3000));
	}

	DAT_LMR_TRIPLET iov[limit + 1];
	cut(a->buffer, iov, limit + 1, 4096);
	FAILS(dat_ep_post_send(a->ep, limit + 1, iov, cookie_of(0), 0), INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(a->ep, limit + 1, iov, cookie_of(0), 0), INVALID_PARAMETER);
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

TEST(immediate_data_uses_a_receive_but_not_its_buffer)
{
	const uint32_t immediate = 0x81020304;

	need(IMMEDIATE_DATA);
	connect_pair(a, b);
	fill(a->buffer->bytes, 500, 1);
	OK(post(b, DAT_DTO_RECEIVE, 1000, 1000, 7));
	OK(post(a, DAT_IB_DTO_RDMA_WRITE_IMMED, 0, 500, immediate));

	DAT_EVENT event = expect_done(b, DAT_IB_DTO_RECV_IMMED, 500, 7);
	EQUAL(extension_of(&event).type, DAT_IB_RDMA_WRITE_IMMED_DATA);
	EQUAL(extension_of(&event).status, DAT_OP_SUCCESS);
	EQUAL(extension_of(&event).val.immed.data, immediate);
	REQUIRE(holds(b->buffer->bytes, 500, 1));
	REQUIRE(is_zero(b->buffer->bytes + 500, 1500));
	event = expect_done(a, DAT_IB_DTO_RDMA_WRITE_IMMED, 500, immediate);
	EQUAL(extension_of(&event).type, DAT_IB_RDMA_WRITE_IMMED);
	exchange(a, b, 10);
}

TEST(atomics_return_the_old_value)
{
	const uint64_t big = 0x0102030405060708;

	need(ATOMICS);
	connect_pair(a, b);

	uint64_t *old = (uint64_t *)a->buffer->bytes;
	uint64_t *word = (uint64_t *)b->buffer->bytes + 1;
	DAT_LMR_TRIPLET result = local_at(a->buffer, 0, 8);
	DAT_RMR_TRIPLET target = remote_at(b->buffer, 8, 8);

	*word = big;
	OK(dat_ib_post_fetch_and_add(a->ep, UINT64_MAX, &result, cookie_of(1), &target, 0));
	DAT_EVENT event = expect_done(a, DAT_IB_DTO_FETCH_ADD, 8, 1);
	EQUAL(extension_of(&event).type, DAT_IB_FETCH_AND_ADD);
	EQUAL(*old, big);
	EQUAL(*word, big - 1);

	OK(dat_ib_post_cmp_and_swap(a->ep, big, 5, &result, cookie_of(2), &target, 0));
	event = expect_done(a, DAT_IB_DTO_CMP_SWAP, 8, 2);
	EQUAL(extension_of(&event).type, DAT_IB_CMP_AND_SWAP);
	EQUAL(*old, big - 1);
	EQUAL(*word, big - 1);

	*old = 0;
	OK(dat_ib_post_cmp_and_swap(a->ep, big - 1, ~big, &result, cookie_of(3), &target, 0));
	expect_done(a, DAT_IB_DTO_CMP_SWAP, 8, 3);
	EQUAL(*old, big - 1);
	EQUAL(*word, ~big);
	REQUIRE(!word[-1] && !word[1] && !old[1]);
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

	connect_pair(a, b);
	use_buffers(length * 2 * count);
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
