/* SPDX-License-Identifier: BSD-2-Clause */
/* scm, with a peer that the test plays on a plain socket. */
#include "handshake/live.h"
#include "openib_common/route.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int new_socket(void)
{
	struct timeval limit = { .tv_sec = event_timeout / (1000 * MS) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	REQUIRE(fd >= 0);
	EQUAL(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), 0);
	return fd;
}

static int connect_and_send(int fd, const void *bytes, size_t size)
{
	struct sockaddr_in address = own_host();

	address.sin_port = htons((uint16_t)(server.qualifier + 1000));
	EQUAL(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	EQUAL(send(fd, bytes, size, MSG_NOSIGNAL), size);
	return fd;
}

/* From a peer that offers the RoCE v2 GID of this IPv4 address. */
static size_t make_request(uint8_t *bytes, struct in_addr host, bool padded)
{
	const struct route_port port = { .ethernet = true };
	struct route_gid gid = { { [10] = 0xff, 0xff }, .type = VERBS_GID_ROCE_V2 };

	memcpy(gid.gid + 12, &host, sizeof(host));

	struct wire_message request = {
		.op = WIRE_REQ,
		.mtu = IBV_MTU_512,
		.source = { .qpn = 0xfffff0, .qp_type = WIRE_QP_RC },
		.alternate = route_scm_offer(&port, &gid),
		.size = 5,
		.data = "hello",
	};

	return wire_encode(&request, padded, bytes);
}

static DAT_CR_HANDLE expect_hello(void)
{
	DAT_CR_HANDLE request = expect_request(&server);
	DAT_CR_PARAM param;

	OK(dat_cr_query(request, DAT_CR_FIELD_ALL, &param));
	EQUAL(param.private_data_size, 5);
	EQUAL(memcmp(param.private_data, "hello", 5), 0);
	return request;
}

static void expect_closed(int fd)
{
	char byte;
	ssize_t count = recv(fd, &byte, 1, 0);

	REQUIRE(count == 0 || (count < 0 && errno == ECONNRESET));
	close(fd);
}

START_TEST(malformed_requests_are_dropped_and_counted)
{
	const uint8_t flaws[][2] = { { 1, 5 }, { 3, WIRE_REP }, { 3, 99 }, { 17, 69 }, { 32, 6 } };
	uint8_t bytes[1024] = { 0 };

	side_listen(&server);
	for (int i = 0; i <= COUNT_OF(flaws); i++) {
		size_t size = make_request(bytes, own_host().sin_addr, false);

		if (i < COUNT_OF(flaws))
			bytes[flaws[i][0]] = flaws[i][1];
		else
			size = sizeof(bytes);
		expect_closed(connect_and_send(new_socket(), bytes, size));
	}
	EQUAL(counter_of(&server, DCNT_IA_CM_ERR_UNEXPECTED), COUNT_OF(flaws) + 1);

	close(connect_and_send(new_socket(), bytes, 100));
	EVENTUALLY(counter_of(&server, DCNT_IA_CM_ERR_RESET) == 1);
	expect_empty(server.cr_evd);
	connect_pair(&client, &server);
}
END_TEST

START_TEST(stalled_peers_block_nobody)
{
	uint8_t bytes[WIRE_MAX_SIZE];

	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	side_listen(&server);

	size_t size = make_request(bytes, own_host().sin_addr, false);

	for (size_t sent = 0; sent < size; sent += 10)
		connect_and_send(new_socket(), bytes, sent);
	connect_pair(&client, &server);
	exchange(&client, &server, 64);
	expect_empty(server.cr_evd);
}
END_TEST

START_TEST(stalled_peers_are_dropped_and_counted)
{
	uint8_t bytes[WIRE_MAX_SIZE];

	setenv("DAPL_HELLO_TIMEOUT_MS", "2000", 1);
	setenv("DAPL_ACCEPT_TIMEOUT_MS", "200", 1);
	side_listen(&server);
	server.ep = make_ep(&server, usual_attr());

	size_t size = make_request(bytes, own_host().sin_addr, false);
	int halfway = connect_and_send(new_socket(), bytes, size / 2);

	connect_and_send(new_socket(), bytes, size);
	OK(dat_cr_accept(expect_hello(), server.ep, 0, NULL));
	expect_connection(&server, server.ep, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	expect_closed(halfway);
	EQUAL(counter_of(&server, DCNT_IA_CM_ERR_TIMEOUT), 2);
}
END_TEST

START_TEST(a_stalled_peer_gives_up_the_last_descriptor)
{
	uint8_t bytes[WIRE_MAX_SIZE];
	struct rlimit limit;

	setenv("DAPL_HELLO_TIMEOUT_MS", "3600000", 1);
	side_listen(&server);

	size_t size = make_request(bytes, own_host().sin_addr, false);
	int stalled = new_socket();
	int prompt = new_socket();
	int last = new_socket();

	close(last);
	EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = (rlim_t)last + 1;
	EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
	connect_and_send(stalled, bytes, 1);
	connect_and_send(prompt, bytes, size);
	EQUAL(poll_event(server.cr_evd).event_number, DAT_CONNECTION_REQUEST_EVENT);
	expect_closed(stalled);
}
END_TEST

/* The request comes in two pieces, or padded as on uDAPL 2.1's second try. */
START_TEST(the_exchange_is_as_laid_out)
{
	uint8_t bytes[WIRE_MAX_SIZE];

	side_listen(&server);
	server.ep = make_ep(&server, usual_attr());

	struct sockaddr_in own = own_host();
	size_t size = make_request(bytes, own.sin_addr, _i);
	int fd = connect_and_send(new_socket(), bytes, _i ? size : 70);

	if (!_i) {
		expect_silence(server.cr_evd);
		EQUAL(send(fd, bytes + 70, size - 70, 0), size - 70);
	}
	OK(dat_cr_accept(expect_hello(), server.ep, 3, "yes"));

	EQUAL(recv(fd, bytes, sizeof(bytes), 0), 151);
	EQUAL(memcmp(bytes, (uint8_t[36]){ 0, 9, 0, 2, [17] = 3, [28] = 4, [32] = 2 }, 36), 0);
	EQUAL(bytes[63], WIRE_QP_RC);
	EQUAL(memcmp(bytes + 64, &own, sizeof(own)), 0);
	EQUAL(memcmp(bytes + 112, &own.sin_addr, 4), 0);
	REQUIRE(is_zero(bytes + 120, 28)); /* the request had no extension */
	EQUAL(memcmp(bytes + 148, "yes", 3), 0);

	EQUAL(send(fd, "\x00\x09\x00\x05", 4, 0), 4);
	expect_connection(&server, server.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_ep_disconnect(server.ep, DAT_CLOSE_ABRUPT_FLAG));
	EQUAL(recv(fd, bytes, sizeof(bytes), 0), 4);
	EQUAL(memcmp(bytes, "\x00\x00\xde\xad", 4), 0);
	expect_closed(fd);
}
END_TEST

START_TEST(an_absent_gid_blocks_nobody)
{
	uint8_t bytes[WIRE_MAX_SIZE];
	size_t size = make_request(bytes, (struct in_addr){ htonl(ABSENT_HOST) }, false);

	side_open(&client);
	side_listen(&server);

	int fd = connect_and_send(new_socket(), bytes, size);

	connect_pair(&client, &server);
	EQUAL(recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT), -1);
	EQUAL(recv(fd, bytes, sizeof(bytes), 0), WIRE_HEADER_SIZE);
	EQUAL(bytes[3], WIRE_REJ_CM);
}
END_TEST

START_TEST(an_outgoing_port_is_still_free_to_listen_on)
{
	DAT_CR_PARAM param;

	side_open(&client);
	start_connect(make_ep(&client, usual_attr()), &server);
	OK(dat_cr_query(expect_request(&server), DAT_CR_FIELD_ALL, &param));
	REQUIRE(param.remote_port_qual > 1000);
	side_listen_on(&client, param.remote_port_qual - 1000);
}
END_TEST

START_TEST(each_request_proposes_a_new_psn)
{
	struct sockaddr_in address = own_host();
	int listener = new_socket();
	uint8_t bytes[3][WIRE_HEADER_SIZE];

	address.sin_port = htons(5321);
	EQUAL(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
	EQUAL(listen(listener, 1), 0);
	side_open(&client);
	for (int i = 0; i < COUNT_OF(bytes); i++) {
		start_connect_to(make_ep(&client, usual_attr()), &address, 4321);
		EQUAL(recv(accept(listener, NULL, NULL), bytes[i], WIRE_HEADER_SIZE, MSG_WAITALL),
		      WIRE_HEADER_SIZE);
		EQUAL(memcmp(bytes[i] + 120, "ng\1\1\0", 5), 0);
	}
	REQUIRE(memcmp(bytes[0] + 125, bytes[1] + 125, 3) != 0 ||
		memcmp(bytes[0] + 125, bytes[2] + 125, 3) != 0);
}
END_TEST

START_TEST(a_chosen_qualifier_has_its_port_in_the_range)
{
	struct sockaddr_in host = own_host();
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	setenv("DAPL_PORT_RANGE", "20100-20100", 1);
	side_listen(&server);
	EQUAL(server.qualifier + 1000, 20100);
	/* Outgoing connections are not confined, so there can be more of them than ports. */
	connect_by(&host, server.qualifier);
	connect_by(&host, server.qualifier);
	FAILS(dat_psp_create_any(client.ia, &qualifier, client.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp),
	      CONN_QUAL_UNAVAILABLE);
}
END_TEST

START_TEST(a_failed_connect_names_the_port_and_the_setting)
{
	struct sockaddr_in absent = { AF_INET, .sin_addr = { htonl(ABSENT_HOST) } };

	capture_stderr();
	side_open(&client);
	start_connect_to(make_ep(&client, usual_attr()), &absent, 4321);
	expect_event(client.connect_evd, DAT_CONNECTION_EVENT_UNREACHABLE);
	expect_log("TCP port 5321");
	expect_log("DAPL_SCM_NETDEV");
}
END_TEST

void add_scm_tests(TCase *tests)
{
	tcase_add_test(tests, malformed_requests_are_dropped_and_counted);
	tcase_add_test(tests, stalled_peers_block_nobody);
	tcase_add_test(tests, stalled_peers_are_dropped_and_counted);
	tcase_add_test(tests, a_stalled_peer_gives_up_the_last_descriptor);
	tcase_add_loop_test(tests, the_exchange_is_as_laid_out, 0, 2);
	tcase_add_test(tests, an_absent_gid_blocks_nobody);
	tcase_add_test(tests, each_request_proposes_a_new_psn);
	tcase_add_test(tests, a_chosen_qualifier_has_its_port_in_the_range);
	tcase_add_test(tests, a_failed_connect_names_the_port_and_the_setting);
	tcase_add_test(tests, an_outgoing_port_is_still_free_to_listen_on);
}
