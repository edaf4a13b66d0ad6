/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The providers' control path on rdma-core's real drivers, above the mock kernel. Nothing completes
 * there, so posts are tested only for being accepted, and then flushed.
 */
#include "harness/fixture.h"
#include "harness/runner.h"
#include "verbs/mock.h"

#include <check.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	UNASKED_DEPTH = 50000, /* what programs ask for without looking at the limit */
};

static const char *directory;
static struct side a, b;

static void open_on(enum mock_card_id card)
{
	mock_start(&mock_cards[card], directory);
	side_open(&a);
}

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static bool has(const char *name)
{
	DAT_PROVIDER_ATTR attr = provider_attr(&a);

	return strcmp(named_attr(&attr, name), "TRUE") == 0;
}

static DAT_EP_ATTR largest_attr(DAT_EP_ATTR attr, DAT_COUNT depth)
{
	attr.max_message_size = a.limits.max_message_size;
	attr.max_rdma_size = a.limits.max_rdma_size;
	attr.max_recv_dtos = depth;
	attr.max_request_dtos = depth;
	attr.max_recv_iov = a.limits.max_iov_segments_per_dto;
	attr.max_request_iov = a.limits.max_iov_segments_per_dto;
	attr.max_rdma_read_iov = a.limits.max_iov_segments_per_rdma_read;
	attr.max_rdma_write_iov = a.limits.max_iov_segments_per_rdma_write;
	attr.max_rdma_read_in = a.limits.max_rdma_read_per_ep_in;
	attr.max_rdma_read_out = a.limits.max_rdma_read_per_ep_out;
	return attr;
}

static DAT_SRQ_HANDLE make_srq(struct side *side, DAT_COUNT size, DAT_COUNT segments)
{
	DAT_SRQ_HANDLE srq = NULL;

	OK(dat_srq_create(side->ia, side->pz, &(DAT_SRQ_ATTR){ size, segments, 1 }, &srq));
	return srq;
}

static DAT_EP_HANDLE make_srq_ep(struct side *side, DAT_SRQ_HANDLE srq)
{
	DAT_EP_ATTR attr = usual_attr();
	DAT_EP_HANDLE ep = NULL;

	OK(dat_ep_create_with_srq(side->ia, side->pz, side->recv_evd, side->request_evd,
				  side->connect_evd, srq, &attr, &ep));
	return ep;
}

START_TEST(every_advertised_limit_is_granted)
{
	open_on(_i);

	const DAT_COUNT depths[] = { 1, 2000, a.limits.max_dto_per_ep, UNASKED_DEPTH, 65536 };
	DAT_EP_PARAM param;

	for (int i = 0; i < 2 * COUNT_OF(depths); i++) {
		DAT_EP_HANDLE ep = make_ep(
			&a, largest_attr(i % 2 ? datagram_attr() : usual_attr(), depths[i / 2]));

		OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
		EQUAL(param.ep_attr.max_request_dtos, depths[i / 2]);
		EQUAL(param.ep_attr.max_recv_dtos, depths[i / 2]);
		OK(dat_ep_free(ep));
	}
	OK(dat_evd_free(make_evd(&a, a.limits.max_evd_qlen, DAT_EVD_DTO_FLAG)));
	if (a.limits.max_srqs)
		make_srq_ep(&a, make_srq(&a, a.limits.max_recv_per_srq,
					 a.limits.max_iov_segments_per_dto));
	REQUIRE(a.limits.max_rdma_read_in >= a.limits.max_rdma_read_per_ep_in);
	REQUIRE(a.limits.max_rdma_read_per_ep_in > 0);
}
END_TEST

START_TEST(features_are_advertised_if_they_work)
{
	static const struct {
		bool zone_windows, endpoint_windows, srqs;
	} expected[] = {
		[MOCK_MLX5] = { true, true, true },
		[MOCK_MLX4] = { true, true, true },
		[MOCK_BNXT_RE] = { false, false, true },
		[MOCK_IRDMA] = { true, false, false },
	};
	DAT_RMR_HANDLE rmr = NULL;

	open_on(_i);
	EQUAL(a.limits.max_rmrs > 0, expected[_i].zone_windows);
	EQUAL(dat_rmr_create(a.pz, &rmr) == DAT_SUCCESS, expected[_i].zone_windows);
	EQUAL(dat_rmr_create_for_ep(a.pz, &rmr) == DAT_SUCCESS, expected[_i].endpoint_windows);
	EQUAL(provider_attr(&a).rmr_scope_supported == DAT_RMR_SCOPE_ANY,
	      expected[_i].endpoint_windows);
	EQUAL(provider_attr(&a).srq_supported, expected[_i].srqs);
	REQUIRE(has(DAT_IB_ATTR_UD));
}
END_TEST

START_TEST(the_inline_size_does_not_depend_on_the_depth)
{
	static const uint32_t least[] = {
		[MOCK_MLX5] = 200, [MOCK_MLX4] = 200, [MOCK_BNXT_RE] = 96, [MOCK_IRDMA] = 101
	};
	DAT_EP_ATTR attr = usual_attr();

	open_on(_i);
	for (attr.max_request_dtos = 1; attr.max_request_dtos <= UNASKED_DEPTH;
	     attr.max_request_dtos *= 3) {
		OK(dat_ep_free(make_ep(&a, attr)));
		REQUIRE(mock.last_qp.max_inline_data >= least[_i]);
	}
}
END_TEST

START_TEST(a_deep_endpoint_connects_and_takes_all_its_work)
{
	open_on(_i);
	side_open(&b);
	a.ep = make_ep(&a, largest_attr(usual_attr(), UNASKED_DEPTH));
	connect_pair(&a, &b);
	EQUAL(mock.connected_qps, 2);

	for (int i = 0; i < UNASKED_DEPTH; i++) {
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, i));
		OK(post(&a, i % 2 ? DAT_DTO_SEND : DAT_DTO_RDMA_WRITE, 0, i % 300, i));
	}
	FAILS(post(&a, DAT_DTO_RECEIVE, 0, 8, 0), INSUFFICIENT_RESOURCES);
	FAILS(post(&a, DAT_DTO_SEND, 0, 8, 0), INSUFFICIENT_RESOURCES);
	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	for (int i = 0; i < UNASKED_DEPTH; i++) {
		expect_status(a.recv_evd, DAT_DTO_ERR_FLUSHED, i);
		expect_status(a.request_evd, DAT_DTO_ERR_FLUSHED, i);
	}
}
END_TEST

START_TEST(closing_frees_every_object)
{
	DAT_RMR_HANDLE rmr = NULL;

	open_on(_i);
	connect_datagram_pair(&a, &b);
	if (a.limits.max_srqs)
		make_srq_ep(&a, make_srq(&a, DEPTH, 1));
	if (a.limits.max_rmrs)
		OK(dat_rmr_create(a.pz, &rmr));
	REQUIRE(mock.objects > 0);
	close_sides();
	EQUAL(mock.objects, 0);
}
END_TEST

static DAT_RETURN try_open(void)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE ia = NULL;

	return dat_ia_open(ia_name, 8, &async, &ia);
}

START_TEST(a_device_without_rc_does_not_open)
{
	mock_start(&mock_cards[_i], directory);
	mock.card.no_rc = true;

	/* The driver itself has nothing against the device. */
	struct ibv_device **devices = ibv_get_device_list(NULL);

	REQUIRE(devices && devices[0]);

	struct ibv_context *context = ibv_open_device(devices[0]);

	REQUIRE(context);
	ibv_close_device(context);
	ibv_free_device_list(devices);

	FAILS_WITH(try_open(), INSUFFICIENT_RESOURCES, RESOURCE_DEVICE);
	EQUAL(mock.objects, 0);
}
END_TEST

/* qedr's kernel driver refuses them, and no attribute says so. */
START_TEST(datagrams_are_not_advertised_if_the_kernel_refuses_them)
{
	mock_start(&mock_cards[MOCK_MLX5], directory);
	mock.card.no_ud = true;
	side_open(&a);
	REQUIRE(!has(DAT_IB_ATTR_UD));
}
END_TEST

START_TEST(one_missing_last_wqe_event_does_not_stop_later_drains)
{
	open_on(MOCK_MLX5);
	side_open(&b);

	DAT_SRQ_HANDLE srq = make_srq(&a, DEPTH, 1);

	for (int i = 0; i < 3; i++) {
		DAT_EP_HANDLE ep = make_srq_ep(&a, srq);

		connect_eps(&a, ep, &b, make_ep(&b, usual_attr()));
		mock.withhold_last_wqe = i == 0;
		OK(dat_ep_free(ep));
		next_event(b.connect_evd);
	}
	EQUAL(mock.undrained_qps, 0);
}
END_TEST

START_TEST(cqs_are_spread_over_the_completion_vectors)
{
	open_on(MOCK_MLX5);
	mock.vectors = 0;
	for (int i = 0; i < MOCK_VECTORS; i++)
		make_evd(&a, DEPTH, DAT_EVD_DTO_FLAG);
	EQUAL(mock.vectors, (1U << MOCK_VECTORS) - 1);
}
END_TEST

/* An IPoIB interface names its partition with the full member's bit set, whatever the port has. */
START_TEST(cma_uses_the_best_membership_of_its_partition)
{
	static const struct {
		uint16_t table[MOCK_PKEYS];
		int index;
	} cases[] = {
		{ { 0x7fff, 0x0005, 0, 0 }, 1 },
		{ { 0x7fff, 0x0005, 0x8006, 0x8005 }, 3 },
		{ { 0x8005, 0x0005, 0, 0 }, 0 },
	};

	mock_start(&mock_cards[MOCK_MLX5], directory);
	mock.interface_pkey = 0x8005;
	for (unsigned i = 0; i < MOCK_PKEYS; i++)
		mock_set_pkey(i, cases[_i].table[i]);
	ia_name = "cma";
	side_open(&a);
	make_ep(&a, usual_attr());
	EQUAL(mock.pkey_index, cases[_i].index);
}
END_TEST

static int pkey_index_of_a_new_endpoint(void)
{
	OK(dat_ep_free(make_ep(&a, usual_attr())));
	return mock.pkey_index;
}

START_TEST(cma_follows_its_partition_to_another_index)
{
	ia_name = "cma";
	open_on(MOCK_MLX5);
	EQUAL(pkey_index_of_a_new_endpoint(), 0);
	mock_set_pkey(0, 0x8001);
	mock_set_pkey(2, 0xffff);
	mock_port_event(IBV_EVENT_PKEY_CHANGE);
	for (int64_t deadline = now_us() + event_timeout; pkey_index_of_a_new_endpoint() != 2;) {
		REQUIRE(now_us() < deadline);
		expect_silence(a.async_evd);
	}
}
END_TEST

static TCase *add_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_set_timeout(tcase, 60);
	suite_add_tcase(suite, tcase);
	return tcase;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr,
			"usage: drivers EMPTY_DIRECTORY    (CK_RUN_CASE: a driver or general)\n");
		return 2;
	}
	directory = argv[1];
	ia_name = "scm";

	Suite *suite = suite_create("drivers");

	for (int card = 0; card <= MOCK_EFA; card++) {
		TCase *tcase = add_case(suite, mock_cards[card].driver);

		tcase_add_loop_test(tcase, a_device_without_rc_does_not_open, card, card + 1);
		if (mock_cards[card].no_rc)
			continue;
		tcase_add_loop_test(tcase, every_advertised_limit_is_granted, card, card + 1);
		tcase_add_loop_test(tcase, features_are_advertised_if_they_work, card, card + 1);
		tcase_add_loop_test(tcase, the_inline_size_does_not_depend_on_the_depth, card,
				    card + 1);
		tcase_add_loop_test(tcase, a_deep_endpoint_connects_and_takes_all_its_work, card,
				    card + 1);
		tcase_add_loop_test(tcase, closing_frees_every_object, card, card + 1);
	}

	TCase *general = add_case(suite, "general");

	tcase_add_test(general, datagrams_are_not_advertised_if_the_kernel_refuses_them);
	tcase_add_test(general, one_missing_last_wqe_event_does_not_stop_later_drains);
	tcase_add_test(general, cqs_are_spread_over_the_completion_vectors);
	tcase_add_loop_test(general, cma_uses_the_best_membership_of_its_partition, 0, 3);
	tcase_add_test(general, cma_follows_its_partition_to_another_index);
	return run_suite(suite);
}
