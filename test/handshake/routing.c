/* SPDX-License-Identifier: BSD-2-Clause */
/* Addressing by LID and by GID, on tables such as real adapters have. */
#include "handshake/unit.h"
#include "openib_common/route.h"

#include <string.h>

#define LINK_LOCAL(n)                                                                              \
	{                                                                                          \
		0xfe, 0x80, [15] = (n)                                                             \
	}
#define GLOBAL(n)                                                                                  \
	{                                                                                          \
		0x20, 0x01, 0x0d, 0xb8, [15] = (n)                                                 \
	}
#define IPV4(n)                                                                                    \
	{                                                                                          \
		[10] = 0xff, 0xff, 192, 0, 2, (n)                                                  \
	}

static const uint8_t no_gid[16];
static const uint8_t far_gid[16] = LINK_LOCAL(9);
static const uint8_t far_ipv4[16] = IPV4(9);

static struct verbs_settings settings;

static struct route_port infiniband = {
	.settings = &settings,
	.number = 2,
	.lid = 0x11,
	.active_mtu = IBV_MTU_4096,
	.gids = { { LINK_LOCAL(1), 0, VERBS_GID_IB }, { LINK_LOCAL(2), 1, VERBS_GID_IB } },
};

/* A table as adapters have it, with a hole. */
static struct route_port roce = {
	.settings = &settings,
	.number = 1,
	.ethernet = true,
	.active_mtu = IBV_MTU_1024,
	.gids = { { LINK_LOCAL(1), 0, VERBS_GID_ROCE_V1 },
		  { LINK_LOCAL(1), 1, VERBS_GID_ROCE_V2 },
		  { GLOBAL(1), 2, VERBS_GID_ROCE_V1 },
		  { GLOBAL(1), 3, VERBS_GID_ROCE_V2 },
		  { IPV4(1), 6, VERBS_GID_ROCE_V1 },
		  { IPV4(1), 7, VERBS_GID_ROCE_V2 } },
};

static void reset(void)
{
	dapl_settings_read(verbs_setting_table, "registry", &settings);
	infiniband.needs_grh = false;
	infiniband.gid_count = 2;
	infiniband.gid = route_choose_gid(&infiniband);
	roce.gid_count = 6;
	roce.gid = route_choose_gid(&roce);
}

START_TEST(the_best_gid_is_chosen)
{
	const unsigned best_of_the_first[] = { 0, 0, 0, 3, 3, 7 };

	ck_assert_uint_eq(infiniband.gid->index, 0);
	for (roce.gid_count = 6; roce.gid_count; roce.gid_count--)
		ck_assert_uint_eq(route_choose_gid(&roce)->index,
				  best_of_the_first[roce.gid_count - 1]);
	ck_assert_ptr_null(route_choose_gid(&roce));
}
END_TEST

START_TEST(the_gid_setting_wins_or_fails)
{
	settings.gid_index = 6;
	ck_assert_ptr_eq(route_choose_gid(&roce), &roce.gids[4]);
	settings.gid_index = 4;
	ck_assert_ptr_null(route_choose_gid(&roce));
}
END_TEST

START_TEST(a_partition_key_must_be_on_the_port)
{
	const uint16_t table[] = { 0xffff, 0x0002, 0x8002, 0x8003, 0x0004, 0 };
	const int cases[][2] = { { 0, 0 }, { 0xffff, 0 },  { 2, 1 },  { 0x8002, 2 },
				 { 3, 3 }, { 0x8004, -1 }, { 5, -1 }, { 0x8000, -1 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_int_eq(route_choose_pkey(table, ARRAY_SIZE(table), cases[i][0]),
				 cases[i][1]);
}
END_TEST

START_TEST(the_default_partition_has_a_full_member)
{
	const struct {
		uint16_t table[3];
		int index;
	} cases[] = {
		{ { 0xffff, 0x8001 }, 0 },         { { 0x8001, 0x7fff, 0xffff }, 0 },
		{ { 0x7fff, 0x8001, 0x8002 }, 1 }, { { 0x7fff, 0x8001, 0xffff }, 2 },
		{ { 0x7fff, 0x0001 }, 0 },         { { 0x8000, 0x0001 }, 1 },
		{ { 0, 0x7fff, 0x8001 }, 2 },      { { 0 }, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_int_eq(route_choose_pkey(cases[i].table, 3, 0), cases[i].index);
}
END_TEST

START_TEST(the_gid_is_followed_through_changes_of_the_table)
{
	const struct route_gid opened = *roce.gid;
	struct route_port port = roce;

	port.gid = &opened;
	port.gids[4] = (struct route_gid){ IPV4(2), 8, VERBS_GID_ROCE_V2 };
	port.gids[5].index = 9;
	ck_assert_uint_eq(route_follow_gid(&port, &opened)->index, 9);
	port.gid_count = 5;
	ck_assert_uint_eq(route_follow_gid(&port, &opened)->index, 8);
	port.gid_count = 4;
	ck_assert_ptr_null(route_follow_gid(&port, &opened));
}
END_TEST

START_TEST(ports_that_cannot_talk_are_told_apart)
{
	const uint16_t pkeys[][3] = { { 0xffff, 0xffff, true },  { 0x7fff, 0xffff, true },
				      { 0xffff, 0x7fff, true },  { 0x7fff, 0x7fff, false },
				      { 0x8001, 0x8002, false }, { 0x7fff, 0, true } };
	struct route_port port = infiniband;
	struct route_gid gid = { { 0xfe, 0xc0, [7] = 1, [15] = 1 }, 0, VERBS_GID_IB };
	struct wire_message message = { .extension.present = true };

	for (size_t i = 0; i < ARRAY_SIZE(pkeys); i++) {
		port.pkey = pkeys[i][0];
		message.extension.pkey = pkeys[i][1];
		ck_assert_int_eq(!route_mismatch(&port, &message), pkeys[i][2]);
	}
	ck_assert_ptr_nonnull(route_mismatch(&roce, &message));

	port.gid = &gid;
	ck_assert(!route_other_subnet(&port, gid.gid) && !route_other_subnet(&port, no_gid));
	ck_assert(!route_other_subnet(&port, far_gid));
	ck_assert(route_other_subnet(&port, (uint8_t[16]){ 0xfe, 0xc0, [7] = 2, [15] = 9 }));
}
END_TEST

START_TEST(the_smaller_mtu_is_used)
{
	ck_assert_int_eq(route_mtu(&infiniband, IBV_MTU_512), IBV_MTU_512);
	ck_assert_int_eq(route_mtu(&roce, IBV_MTU_4096), IBV_MTU_1024);
	ck_assert_int_eq(route_mtu(&infiniband, 0), IBV_MTU_2048);
	ck_assert_int_eq(route_mtu(&roce, 0), IBV_MTU_1024);
	settings.ib_mtu = 4096;
	ck_assert_int_eq(route_mtu(&infiniband, 0), IBV_MTU_4096);
	settings.ib_mtu = 1500;
	ck_assert_int_eq(route_local_mtu(&infiniband), IBV_MTU_1024);
	settings.ib_mtu = 1;
	ck_assert_int_eq(route_local_mtu(&infiniband), IBV_MTU_256);
}
END_TEST

START_TEST(infiniband_goes_by_lid_unless_a_grh_is_called_for)
{
	settings.sl = 5;
	settings.traffic_class = 8;

	struct ibv_ah_attr address = route_address(&infiniband, infiniband.gid, 0x22, far_gid);

	ck_assert(address.dlid == 0x22 && address.sl == 5 && address.port_num == 2);
	ck_assert(!address.is_global);

	settings.global_routing = 1;
	ck_assert(!route_address(&infiniband, infiniband.gid, 0x22, no_gid).is_global);
	address = route_address(&infiniband, &infiniband.gids[1], 0x22, far_gid);
	ck_assert(address.is_global && address.dlid == 0x22 && address.grh.sgid_index == 1);
	ck_assert(address.grh.hop_limit == 255 && address.grh.traffic_class == 8);
	ck_assert_mem_eq(address.grh.dgid.raw, far_gid, 16);

	settings.global_routing = 0;
	infiniband.needs_grh = true;
	ck_assert(route_address(&infiniband, infiniband.gid, 0x22, far_gid).is_global);
}
END_TEST

START_TEST(ethernet_always_sends_a_grh_that_can_travel)
{
	settings.hop_limit = 0;

	struct ibv_ah_attr address = route_address(&roce, roce.gid, 2, far_ipv4);

	ck_assert(address.is_global && address.dlid == 0);
	ck_assert(address.grh.sgid_index == 7 && address.grh.hop_limit == 1);
}
END_TEST

START_TEST(read_depths_and_the_psn_follow_the_peer)
{
	const struct ibv_ah_attr address = { .dlid = 9 };
	const DAT_EP_ATTR attr = { .max_rdma_read_in = 4, .max_rdma_read_out = 8 };
	struct wire_message peer = { .op = WIRE_REQ, .reads_in = 6, .source.qpn = 77, .mtu = 2 };
	struct verbs_link link = route_link(&infiniband, &address, &attr, &peer);

	ck_assert(link.reads_in == 4 && link.reads_out == 6);
	ck_assert(link.send_psn == 1 && link.receive_psn == 1);
	ck_assert(link.qpn == 77 && link.mtu == IBV_MTU_512 && link.address.dlid == 9);

	peer.extension = (struct wire_extension){ .present = true, .psn = 0xabcdef };
	link = route_link(&infiniband, &address, &attr, &peer);
	ck_assert(link.send_psn == 0xabcdef && link.receive_psn == 0xabcdef);

	peer.source_qpn = 17; /* so it is ucm's */
	peer.reads_in = 16;
	link = route_link(&infiniband, &address, &attr, &peer);
	ck_assert(link.reads_in == 16 && link.reads_out == 8);
}
END_TEST

START_TEST(scm_offers_its_gid_beside_the_first)
{
	const struct wire_block none = { 0 };
	struct wire_block offer = route_scm_offer(&roce, roce.gid);

	ck_assert_uint_eq(route_scm_gid(&roce)->index, 0);
	ck_assert_ptr_eq(route_scm_match(&roce, &offer), roce.gid);
	ck_assert_ptr_null(route_scm_match(&roce, &none));
	ck_assert_uint_eq(route_scm_offer(&infiniband, infiniband.gid).family, 0);

	struct wire_block ipv6_offer = route_scm_offer(&roce, &roce.gids[3]);

	ck_assert_ptr_eq(route_scm_match(&roce, &ipv6_offer), &roce.gids[3]);
	roce.gid_count = 4;
	roce.gid = route_choose_gid(&roce);
	ck_assert_ptr_null(route_scm_match(&roce, &offer));
}
END_TEST

START_TEST(an_infiniband_address_is_a_block)
{
	const uint8_t after_family[26] = {
		0, 0x11, 0, 1, 2, 3, 0xfe, 0x80, [21] = 1, 0, 0x11, 0, 4
	};
	struct route_peer peer = route_ucm_self(&infiniband, 0x010203);
	union dapl_address address = route_ucm_address(&infiniband, &peer);

	ck_assert_uint_eq(address.sa.sa_family, AF_INET6);
	ck_assert_mem_eq((uint8_t *)&address + 2, after_family, sizeof(after_family));

	/* dtest passes on everything but the GID. */
	address.in6.sin6_addr = in6addr_any;
	ck_assert(route_ucm_target(&infiniband, &address, 1, &peer));
	ck_assert(peer.lid == 0x11 && peer.qpn == 0x010203);
	ck_assert(!route_ucm_target(&roce, &address, 1, &peer));

	/* dat_ep_common_connect() puts the qualifier in the LID's place. */
	address.in6.sin6_port = htons(5000);
	ck_assert(route_ucm_target(&infiniband, &address, 5000, &peer) && peer.lid == 0x11);
	ck_assert(route_ucm_target(&infiniband, &address, 1, &peer) && peer.lid == 5000);

	address.in6.sin6_port = htons(0xc000);
	ck_assert(!route_ucm_target(&infiniband, &address, 1, &peer));
	address.in6.sin6_port = 0;
	ck_assert(!route_ucm_target(&infiniband, &address, 1, &peer));
}
END_TEST

START_TEST(an_ipv4_address_needs_only_16_bytes_and_no_hint)
{
	struct route_peer peer = route_ucm_self(&roce, 0x010203);
	union dapl_address address = route_ucm_address(&roce, &peer);

	ck_assert(address.sa.sa_family == AF_INET && address.in.sin_port == 0);
	ck_assert_uint_eq(ntohl(address.in.sin_addr.s_addr), 0xc0000201);
	ck_assert_mem_eq(address.in.sin_zero, "ucm\1\0\1\2\3", 8);
	ck_assert(route_ucm_target(&roce, &address, 1, &peer));
	ck_assert(peer.qpn == 0x010203 && peer.lid == 0);

	address.in.sin_zero[0] = 0;
	address.in.sin_addr.s_addr = htonl(0x7f000101);
	ck_assert(route_ucm_target(&roce, &address, 1, &peer));
	ck_assert_uint_eq(peer.qpn, 0);
	ck_assert_mem_eq(peer.gid, roce.gid->gid, 16);

	/* On InfiniBand the host must always be asked, whatever the hint says. */
	address.in.sin_zero[0] = 'u';
	ck_assert(route_ucm_target(&infiniband, &address, 1, &peer) && !peer.qpn);
}
END_TEST

START_TEST(without_ipv4_the_gid_type_stands_for_the_lid)
{
	roce.gid = &roce.gids[3];

	struct route_peer peer = route_ucm_self(&roce, 77);
	union dapl_address address = route_ucm_address(&roce, &peer);

	ck_assert(address.sa.sa_family == AF_INET6 && ntohs(address.in6.sin6_port) == 2);
	ck_assert(route_ucm_target(&roce, &address, 1, &peer));
	ck_assert(peer.qpn == 77 && peer.lid == 0);
	ck_assert_mem_eq(peer.gid, roce.gid->gid, 16);
}
END_TEST

START_TEST(the_sender_is_read_from_the_completion)
{
	const uint8_t ipv4[ROUTE_GRH_SIZE] = { [20] = 0x45, [32] = 192, 0, 2, 9, 192, 0, 2, 1 };
	const uint8_t grh[ROUTE_GRH_SIZE] = {
		0x60, [8] = 0xfe, 0x80, [23] = 9, 0xfe, 0x80, [39] = 1
	};
	struct ibv_wc wc = { .src_qp = 77, .slid = 0x22 };
	struct route_peer peer;

	ck_assert(route_ucm_sender(&infiniband, &wc, grh, &peer));
	ck_assert(peer.lid == 0x22 && peer.qpn == 77);
	ck_assert_mem_eq(peer.gid, no_gid, 16);

	wc.wc_flags = IBV_WC_GRH;
	ck_assert(route_ucm_sender(&roce, &wc, ipv4, &peer));
	ck_assert_uint_eq(peer.lid, 0);
	ck_assert_mem_eq(peer.gid, far_ipv4, 16);
	ck_assert(!route_ucm_sender(&roce, &wc, grh, &peer));

	roce.gid = &roce.gids[1];
	ck_assert(route_ucm_sender(&roce, &wc, grh, &peer));
	ck_assert_mem_eq(peer.gid, far_gid, 16);
}
END_TEST

TCase *route_tests(void)
{
	TCase *tests = tcase_create("route");

	tcase_add_checked_fixture(tests, reset, NULL);
	tcase_add_test(tests, the_best_gid_is_chosen);
	tcase_add_test(tests, the_gid_setting_wins_or_fails);
	tcase_add_test(tests, a_partition_key_must_be_on_the_port);
	tcase_add_test(tests, the_default_partition_has_a_full_member);
	tcase_add_test(tests, the_gid_is_followed_through_changes_of_the_table);
	tcase_add_test(tests, ports_that_cannot_talk_are_told_apart);
	tcase_add_test(tests, the_smaller_mtu_is_used);
	tcase_add_test(tests, infiniband_goes_by_lid_unless_a_grh_is_called_for);
	tcase_add_test(tests, ethernet_always_sends_a_grh_that_can_travel);
	tcase_add_test(tests, read_depths_and_the_psn_follow_the_peer);
	tcase_add_test(tests, scm_offers_its_gid_beside_the_first);
	tcase_add_test(tests, an_infiniband_address_is_a_block);
	tcase_add_test(tests, an_ipv4_address_needs_only_16_bytes_and_no_hint);
	tcase_add_test(tests, without_ipv4_the_gid_type_stands_for_the_lid);
	tcase_add_test(tests, the_sender_is_read_from_the_completion);
	return tests;
}
