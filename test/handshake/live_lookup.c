/* SPDX-License-Identifier: BSD-2-Clause */
/* ucm on InfiniBand: finding a listener by its host's address, and giving up on a silent peer. */
#include "handshake/live.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	QUALIFIER = 4321,
	LOOKUP_PORT = 1024 + QUALIFIER + 20011, /* as dapl-ucm(7) gives it */
};

static int udp_socket(void)
{
	struct timeval limit = { .tv_sec = event_timeout / (1000 * MS) };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	EQUAL(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), 0);
	return fd;
}

static struct sockaddr_in at_port(uint16_t port)
{
	struct sockaddr_in address = own_host();

	address.sin_port = htons(port);
	return address;
}

/* Returns a socket that holds the port, or -1 if the port is taken. */
static int take_port(uint16_t port)
{
	struct sockaddr_in address = at_port(port);
	int fd = udp_socket();

	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	close(fd);
	return -1;
}

static void start_connect_by_name(void)
{
	struct sockaddr_in host = own_host();

	side_open(&client);
	start_connect_to(make_ep(&client, usual_attr()), &host, QUALIFIER);
}

static void give_up_quickly(void)
{
	setenv("DAPL_UCM_REQ_RETRY", "5", 1);
	setenv("DAPL_UCM_REP_TIME", "20", 1);
	capture_stderr();
}

START_TEST(the_answer_is_as_laid_out_and_bad_questions_get_none)
{
	const uint8_t flaws[][2] = { { 1, 5 }, { 3, WIRE_REQ }, { 3, WIRE_FOUND }, { 17, 1 } };
	const size_t sizes[] = { 0, 147, 149, 1024 };
	struct sockaddr_in address = at_port(LOOKUP_PORT);
	uint8_t bytes[1024] = { 0, 9, 0, 9 };
	int fd = udp_socket();

	side_listen_on(&server, QUALIFIER);
	EQUAL(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	for (int i = 0; i < COUNT_OF(flaws); i++) {
		uint8_t flawed[WIRE_HEADER_SIZE] = { 0, 9, 0, 9 };

		flawed[flaws[i][0]] = flaws[i][1];
		EQUAL(send(fd, flawed, sizeof(flawed), 0), sizeof(flawed));
		EQUAL(send(fd, bytes, sizes[i], 0), sizes[i]);
	}
	EVENTUALLY(counter_of(&server, DCNT_IA_CM_ERR_UNEXPECTED) == 8);
	EQUAL(recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT), -1);

	EQUAL(send(fd, bytes, WIRE_HEADER_SIZE, 0), WIRE_HEADER_SIZE);
	EQUAL(recv(fd, bytes, sizeof(bytes), 0), WIRE_HEADER_SIZE);
	EQUAL(memcmp(bytes, "\0\x09\0\x0a", 4), 0);
	EQUAL(memcmp(bytes + 36, server.limits.ia_address_ptr, 24), 0);
	EQUAL(memcmp(bytes + 120, "ng\1\x0a\0\0\0\0\xff\xff\0", 11), 0);
}
END_TEST

START_TEST(adapters_share_a_qualifier_and_the_first_has_the_name)
{
	static struct side first;
	struct sockaddr_in host = own_host();

	side_listen_on(&first, QUALIFIER);
	side_listen_on(&server, QUALIFIER);
	connect_pair(&client, &server);

	start_connect_by_name();

	DAT_CR_HANDLE request = expect_request(&first);
	DAT_CR_PARAM param;

	OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
	EQUAL(memcmp(param.remote_ia_address_ptr, client.limits.ia_address_ptr,
		     sizeof(struct sockaddr_in6)),
	      0);
	OK(dat_cr_reject(request, 0, NULL));
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);

	/* The other adapter takes over the port within seconds, and the client keeps trying. */
	OK(dat_psp_free(first.psp));
	setenv("DAPL_CONNECT_GRACE_MS", "20000", 1);
	side_close(&client);
	expect_event(server.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	connect_by(&host, QUALIFIER);
	side_close(&first);
}
END_TEST

START_TEST(a_restarted_server_is_found_and_an_absent_one_refuses)
{
	struct sockaddr_in host = own_host();

	for (int i = 0; i < 2; i++) {
		side_listen_on(&server, QUALIFIER);
		connect_by(&host, QUALIFIER);
		side_close(&server);
		expect_connection(&client, client.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	}
	start_connect_by_name();
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}
END_TEST

START_TEST(an_absent_host_is_unreachable_and_blocks_nobody)
{
	struct sockaddr_in absent = { AF_INET, .sin_addr = { htonl(ABSENT_HOST) } };
	static struct side other;

	capture_stderr();
	side_open(&other);
	start_connect_to(make_ep(&other, usual_attr()), &absent, QUALIFIER);
	side_listen_on(&other, QUALIFIER);
	start_connect_by_name();
	expect_request(&other);
	expect_event(other.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
	expect_log("no IP route");
	side_close(&other);
}
END_TEST

START_TEST(another_service_on_the_port_is_no_listener)
{
	int fd = take_port(LOOKUP_PORT);
	struct sockaddr_in from;
	socklen_t size = sizeof(from);
	uint8_t bytes[WIRE_MAX_SIZE];

	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	start_connect_by_name();
	EQUAL(recvfrom(fd, bytes, sizeof(bytes), 0, (struct sockaddr *)&from, &size),
	      WIRE_HEADER_SIZE);
	EQUAL(sendto(fd, bytes, WIRE_HEADER_SIZE, 0, (struct sockaddr *)&from, size),
	      WIRE_HEADER_SIZE);
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}
END_TEST

START_TEST(an_unanswered_lookup_ends)
{
	REQUIRE(take_port(LOOKUP_PORT) >= 0);
	give_up_quickly();
	start_connect_by_name();
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
	expect_log("UDP port 25356");
	EQUAL(counter_of(&client, DCNT_IA_CM_ERR_REQ_RETRY), 5);
}
END_TEST

START_TEST(a_connect_to_a_closed_adapter_ends)
{
	struct sockaddr_in6 address;

	give_up_quickly();
	side_open(&client);
	side_open(&server);
	memcpy(&address, server.limits.ia_address_ptr, sizeof(address));
	side_close(&server);
	start_connect_to(make_ep(&client, usual_attr()), &address, QUALIFIER);
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
	expect_log("does not answer");
}
END_TEST

/* Without an answer, the retries would be used up in 0.7 s. */
START_TEST(a_consumer_that_is_slow_to_accept_is_waited_for)
{
	give_up_quickly();
	side_open(&client);
	start_connect(make_ep(&client, usual_attr()), &server);

	DAT_CR_HANDLE request = expect_request(&server);

	sleep(1);
	OK(dat_cr_accept(request, make_ep(&server, usual_attr()), 0, NULL));
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(captured_count("\n"), 0);
}
END_TEST

START_TEST(lookups_can_be_switched_off)
{
	setenv("DAPL_UCM_UDP_LOOKUP", "0", 1);
	side_listen_on(&server, QUALIFIER);
	REQUIRE(take_port(LOOKUP_PORT) >= 0);
	connect_pair(&client, &server);
}
END_TEST

START_TEST(a_chosen_qualifier_has_a_free_lookup_port_in_the_range)
{
	struct sockaddr_in host = own_host();
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	setenv("DAPL_PORT_RANGE", "20100-20101", 1);
	REQUIRE(take_port(20100) >= 0);
	side_listen(&server);
	EQUAL(take_port(20101), -1);
	connect_by(&host, server.qualifier);
	FAILS(dat_psp_create_any(client.ia, &qualifier, client.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	      CONN_QUAL_UNAVAILABLE);
}
END_TEST

void add_lookup_tests(TCase *tests)
{
	tcase_add_test(tests, the_answer_is_as_laid_out_and_bad_questions_get_none);
	tcase_add_test(tests, adapters_share_a_qualifier_and_the_first_has_the_name);
	tcase_add_test(tests, a_restarted_server_is_found_and_an_absent_one_refuses);
	tcase_add_test(tests, an_absent_host_is_unreachable_and_blocks_nobody);
	tcase_add_test(tests, another_service_on_the_port_is_no_listener);
	tcase_add_test(tests, an_unanswered_lookup_ends);
	tcase_add_test(tests, a_connect_to_a_closed_adapter_ends);
	tcase_add_test(tests, a_consumer_that_is_slow_to_accept_is_waited_for);
	tcase_add_test(tests, lookups_can_be_switched_off);
	tcase_add_test(tests, a_chosen_qualifier_has_a_free_lookup_port_in_the_range);
}
