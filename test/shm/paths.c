/* SPDX-License-Identifier: BSD-2-Clause */
/* Data arrives whole and in order, whichever way each request travels. */
#include "deny.h"
#include "shm/wire.h"
#include "suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
	WINDOW = 8,
	CELL = 2 * SHM_STEP + 4096,
	BURST = 3 * SHM_SLOTS,
};

static struct buffer *ours, *theirs;
static atomic_bool polling;

/* Near a size at which the path changes. */
static size_t awkward_length(void)
{
	static const size_t edges[] = { 2,        SHM_SLOT_DATA,   64,       8 * KIB,
					16 * KIB, 32 * KIB,        64 * KIB, 513 * KIB,
					SHM_STEP, 2 * SHM_STEP + 8 };

	return edges[next_random() % COUNT_OF(edges)] + next_random() % 3 - 1;
}

static struct post start_transfer(int cell, unsigned seed)
{
	static const int operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					  DAT_IB_DTO_RDMA_WRITE_IMMED };
	size_t length = awkward_length();
	size_t offset = (size_t)cell * CELL + next_random() % 8;
	size_t cut = next_random() % length;
	DAT_LMR_TRIPLET iov[] = { local_at(ours, offset, cut),
				  local_at(ours, offset + cut, length - cut) };
	DAT_LMR_TRIPLET sink[] = { local_at(theirs, offset, cut),
				   local_at(theirs, offset + cut, length - cut) };
	struct post post = { operations[next_random() % COUNT_OF(operations)], 2, iov,
			     remote_at(theirs, offset, length), .cookie = seed };

	if (next_random() % 2) {
		iov[0] = local_at(ours, offset, length);
		post.count = 1;
	}
	fill((post.operation == DAT_DTO_RDMA_READ ? theirs : ours)->bytes + offset, length, seed);
	if (post.operation == DAT_DTO_SEND || post.operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		OK(dat_ep_post_recv(b->ep, 2, sink, cookie_of(seed), 0));
	OK(post_on(a, post));
	post.iov = NULL;
	return post;
}

static void finish_transfer(const struct post *post)
{
	size_t length = post->remote.segment_length;
	size_t offset = post->remote.virtual_address - (uintptr_t)theirs->bytes;

	expect_done(a, post->operation, length, post->cookie);
	if (post->operation == DAT_DTO_SEND || post->operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		EQUAL(DTO(expect_status(b->recv_evd, DAT_DTO_SUCCESS, post->cookie))
			      .transfered_length,
		      length);
	REQUIRE(holds(ours->bytes + offset, length, post->cookie));
	REQUIRE(holds(theirs->bytes + offset, length, post->cookie));
}

static void mix_transfers(int rounds)
{
	static unsigned seed;
	struct post posts[WINDOW];

	for (int round = 0; round < rounds; round++) {
		int count = 1 + (int)(next_random() % WINDOW);

		for (int i = 0; i < count; i++)
			posts[i] = start_transfer(i, ++seed);
		for (int i = 0; i < count; i++)
			finish_transfer(&posts[i]);
	}
}

static void *keep_polling(void *unused)
{
	while (polling)
		expect_empty(b->request_evd);
	return unused;
}

/* Case bit 0: the target polls, so takes tentative requests and helps with copies.
 * Bit 1: a small bulk ring. */
START_TEST(mixed_transfers_survive_a_late_denial)
{
	pthread_t thread;

	if (_i & 2)
		setenv("DAPL_SHM_BULK_KIB", "64", 1);
	connect_pair(a, b);
	ours = make_buffer(a, (size_t)WINDOW * CELL, EVERY_RIGHT);
	theirs = make_buffer(b, (size_t)WINDOW * CELL, EVERY_RIGHT);
	polling = _i & 1;
	EQUAL(pthread_create(&thread, NULL, keep_polling, NULL), 0);
	mix_transfers(24);
	REQUIRE(deny_cross_memory());
	mix_transfers(12);
	polling = false;
	EQUAL(pthread_join(thread, NULL), 0);
}
END_TEST

static void connect_for_bursts(DAT_EP_ATTR attr, void (*connect)(struct side *, struct side *))
{
	attr.max_recv_dtos = BURST;
	attr.max_request_dtos = BURST;
	side_open(a);
	side_open(b);
	a->ep = make_ep(a, attr);
	b->ep = make_ep(b, attr);
	connect(a, b);
}

/* Every completed send outlives its sender. Case 1 is for datagrams. */
START_TEST(a_burst_longer_than_the_ring_is_not_lost)
{
	int operation = _i ? DAT_IB_DTO_SEND_UD : DAT_DTO_SEND;

	connect_for_bursts(_i ? datagram_attr() : usual_attr(),
			   _i ? connect_datagram_pair : connect_pair);
	for (int i = 0; i < BURST; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, KIB, i));
	for (int i = 0; i < BURST; i++)
		OK(post(a, operation, 0, 1 + i % 200, i));
	for (int i = 0; i < BURST; i++)
		expect_done(a, operation, 1 + i % 200, i);
	side_close(a);
	for (int i = 0; i < BURST; i++)
		EQUAL(DTO(expect_status(b->recv_evd, DAT_DTO_SUCCESS, i)).transfered_length,
		      1 + i % 200 + (_i ? GRH_SIZE : 0));
}
END_TEST

START_TEST(a_datagram_link_ends_with_its_second_handle)
{
	connect_datagram_pair(a, b);
	OK(dat_ib_ud_ah_free(b->ep, &b->peer_ah));
	usleep(QUIET_PERIOD);
	OK(post(b, DAT_DTO_RECEIVE, 0, KIB, 1));
	OK(post(a, DAT_IB_DTO_SEND_UD, 0, 8, 2));
	OK(dat_ib_ud_ah_free(a->ep, &a->peer_ah));
	expect_status(b->recv_evd, DAT_DTO_SUCCESS, 1);
	EVENTUALLY(count_mappings("dapl-shm-link", NULL) == 0);
}
END_TEST

void add_path_tests(TCase *tcase)
{
	tcase_add_loop_test(tcase, mixed_transfers_survive_a_late_denial, 0, 4);
	tcase_add_loop_test(tcase, a_burst_longer_than_the_ring_is_not_lost, 0, 2);
	tcase_add_test(tcase, a_datagram_link_ends_with_its_second_handle);
}
