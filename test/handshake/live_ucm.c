/* SPDX-License-Identifier: BSD-2-Clause */
/* ucm, with a peer that the test plays on a datagram endpoint, which has the same Q_Key. */
#include "handshake/live.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	HINT_QPN_AT = 4, /* in sin_zero */
	BURST = 42,
};

static struct side player, partner;

static struct sockaddr_in hinted_address(const struct side *side)
{
	return *(const struct sockaddr_in *)side->limits.ia_address_ptr;
}

static uint32_t handshake_qpn(const struct side *side)
{
	uint32_t qpn;

	memcpy(&qpn, hinted_address(side).sin_zero + HINT_QPN_AT, sizeof(qpn));
	return ntohl(qpn);
}

static void open_player(void)
{
	DAT_EP_ATTR attr = datagram_attr();

	attr.max_message_size = 1024;
	side_open(&player);
	player.ep = make_ep(&player, attr);
	connect_datagram_pair(&player, &partner);
}

static void play_to_server(const uint8_t *bytes, size_t size)
{
	DAT_LMR_TRIPLET segment = local_at(player.buffer, 0, size);
	DAT_IB_ADDR_HANDLE address = player.peer_ah;

	address.qpn = handshake_qpn(&server);
	memcpy(player.buffer->bytes, bytes, size);
	OK(dat_ib_post_send_ud(player.ep, 1, &segment, &address, cookie_of(0),
			       DAT_COMPLETION_DEFAULT_FLAG));
	EQUAL(DTO(next_event(player.request_evd)).status, DAT_DTO_SUCCESS);
}

static size_t make_request(uint8_t *bytes)
{
	struct wire_message request = {
		.op = WIRE_REQ,
		.source_port = 5,
		.dest_port = (uint16_t)server.qualifier,
		.source_id = 6,
		.source = { .qpn = 0xfffff0, .qp_type = WIRE_QP_RC },
		.size = 5,
	};

	return wire_encode(&request, false, bytes);
}

START_TEST(malformed_messages_are_dropped_and_counted)
{
	const uint8_t flaws[][2] = { { 1, 5 }, { 3, 99 }, { 17, 69 }, { 32, 6 }, { 63, 0 } };
	const size_t sizes[] = { 1, 147, 152, 217, 1024 };
	uint8_t bytes[1024] = { 0 };

	open_player();
	side_listen(&server);
	for (int i = 0; i < COUNT_OF(flaws); i++) {
		size_t size = make_request(bytes);

		play_to_server(bytes, sizes[i]);
		bytes[flaws[i][0]] = flaws[i][1];
		play_to_server(bytes, size);
	}
	EVENTUALLY(counter_of(&server, DCNT_IA_CM_ERR_UNEXPECTED) == 10);
	expect_empty(server.cr_evd);

	/* Unchanged, it is a request, but only once. */
	play_to_server(bytes, make_request(bytes));
	play_to_server(bytes, make_request(bytes));
	expect_request(&server);
	EVENTUALLY(counter_of(&server, DCNT_IA_CM_ERR_REQ_DUP) == 1);
	expect_empty(server.cr_evd);
	connect_pair(&client, &server);
}
END_TEST

static uint32_t word_at(const uint8_t *bytes, size_t offset)
{
	uint32_t word;

	memcpy(&word, bytes + offset, sizeof(word));
	return ntohl(word);
}

/* The client makes no call between the two. */
START_TEST(a_request_and_its_repeat_are_as_laid_out)
{
	open_player();
	side_open(&client);

	struct sockaddr_in address = hinted_address(&player);
	uint32_t qpn = htonl(partner.peer_ah.qpn);
	const sa_family_t family = AF_INET6;
	uint8_t gid[16] = { [10] = 0xff, 0xff };

	memcpy(address.sin_zero + HINT_QPN_AT, &qpn, sizeof(qpn));
	memcpy(gid + 12, &address.sin_addr, 4);
	OK(post(&player, DAT_DTO_RECEIVE, 0, 512, 0));
	OK(post(&player, DAT_DTO_RECEIVE, 512, 512, 1));
	OK(dat_ep_connect(make_ep(&client, usual_attr()), (DAT_IA_ADDRESS_PTR)&address, 100000,
			  event_timeout, 3, "abc", DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	for (size_t i = 0; i < 2; i++) {
		const uint8_t *bytes = player.buffer->bytes + 512 * i + GRH_SIZE;

		EQUAL(DTO(next_event(player.recv_evd)).transfered_length, GRH_SIZE + 151);
		EQUAL(word_at(bytes, 0), 0x00090001);
		REQUIRE(word_at(bytes, 4) >> 16 && word_at(bytes, 20) && word_at(bytes, 40));
		EQUAL(word_at(bytes, 4) & 0xffff, 34464);
		EQUAL(word_at(bytes, 8), handshake_qpn(&client));
		EQUAL(word_at(bytes, 12), ntohl(qpn));
		EQUAL(word_at(bytes, 16), 0x00030000);
		EQUAL(word_at(bytes, 24), 0);
		EQUAL(word_at(bytes, 28), 0x04000000 + i);
		EQUAL(word_at(bytes, 32), 0x03000000);
		EQUAL(word_at(bytes, 36), 2);
		EQUAL(memcmp(bytes + 44, gid, sizeof(gid)), 0);
		EQUAL(word_at(bytes, 60), WIRE_QP_RC);
		EQUAL(memcmp(bytes + 64, &family, sizeof(family)), 0);
		EQUAL(word_at(bytes, 68), 0);
		EQUAL(memcmp(bytes + 72, gid, sizeof(gid)), 0);
		EQUAL(word_at(bytes, 88), WIRE_QP_UD);
		REQUIRE(is_zero(bytes + 92, 28));
		EQUAL(memcmp(bytes + 120, "ng\1\1\0", 5), 0);
		EQUAL(word_at(bytes, 128), 0xffff0100);
		EQUAL(word_at(bytes, 132), getpid());
		REQUIRE(is_zero(bytes + 136, 12));
		EQUAL(memcmp(bytes + 148, "abc", 3), 0);
	}
}
END_TEST

START_TEST(a_burst_gets_through_small_queues)
{
	setenv("DAPL_UCM_QP_SIZE", "4", 1);
	side_open(&client);
	for (int i = 0; i < BURST; i++)
		start_connect(make_ep(&client, usual_attr()), &server);
	for (int i = 0; i < BURST; i++)
		OK(dat_cr_accept(expect_request(&server), make_ep(&server, usual_attr()), 0, NULL));
	for (int i = 0; i < BURST; i++) {
		expect_event(client.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		expect_event(server.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
	expect_silence(server.cr_evd);
}
END_TEST

START_TEST(a_hint_at_another_adapter_does_no_harm)
{
	side_open(&client);
	side_listen(&server);

	struct sockaddr_in address = hinted_address(&client);

	connect_by(&address, server.qualifier);
}
END_TEST

START_TEST(a_restarted_listener_is_found_and_a_dead_one_refuses)
{
	side_open(&client);
	side_listen(&server);

	struct sockaddr_in stale = hinted_address(&server);
	DAT_CONN_QUAL qualifier = server.qualifier;

	side_close(&server);
	side_listen_on(&server, qualifier);
	connect_by(&stale, qualifier);

	stale = hinted_address(&server);
	side_close(&server);
	expect_connection(&client, client.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_ep_reset(client.ep));
	start_connect_to(client.ep, &stale, qualifier);
	expect_connection(&client, client.ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}
END_TEST

/* In a storm, quickly repeated lookups would swamp the listener for good. */
START_TEST(a_silent_listener_is_seldom_looked_up)
{
	struct sockaddr_in *address = shared_memory(sizeof(*address));
	const DAT_CONN_QUAL qualifier = 4321;
	pid_t listener = fork_peer();

	if (!listener) {
		side_listen_on(&server, qualifier);
		*address = hinted_address(&server);
		raise(SIGSTOP);
		_exit(0);
	}
	EQUAL(waitpid(listener, NULL, WUNTRACED), listener);
	side_open(&client);

	int64_t start = now_us();

	start_connect_to(make_ep(&client, usual_attr()), address, qualifier);
	EVENTUALLY(counter_of(&client, DCNT_IA_CM_ERR_REQ_RETRY) >= 6);
	/* The request's own six delays, which begin at 0.2 s and grow by half, come to this. */
	ck_assert_int_ge(now_us() - start, 4150000);
	kill(listener, SIGKILL);
	waitpid(listener, NULL, 0);
}
END_TEST

START_TEST(an_absent_host_blocks_nobody)
{
	side_open(&client);
	side_listen(&server);

	struct sockaddr_in addresses[] = { hinted_address(&server), own_host() };

	for (int i = 0; i < COUNT_OF(addresses); i++) {
		addresses[i].sin_addr.s_addr = htonl(ABSENT_HOST);
		start_connect_to(make_ep(&client, usual_attr()), &addresses[i], 1);
	}
	connect_pair(&client, &server);
	for (int i = 0; i < COUNT_OF(addresses); i++)
		expect_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
}
END_TEST

static void close_players(void)
{
	side_close(&player);
	side_close(&partner);
}

void add_ucm_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, close_players);
	tcase_add_test(tests, malformed_messages_are_dropped_and_counted);
	tcase_add_test(tests, a_request_and_its_repeat_are_as_laid_out);
	tcase_add_test(tests, a_burst_gets_through_small_queues);
	tcase_add_test(tests, a_hint_at_another_adapter_does_no_harm);
	tcase_add_test(tests, a_restarted_listener_is_found_and_a_dead_one_refuses);
	tcase_add_test(tests, a_silent_listener_is_seldom_looked_up);
	tcase_add_test(tests, an_absent_host_blocks_nobody);
}
