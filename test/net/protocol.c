/* SPDX-License-Identifier: BSD-2-Clause */
/* The tcp adapter as its peer sees it: addresses, versions, bad input, and when things are sent. */
#include "harness/runner.h"
#include "net/raw_peer.h"

#include <check.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MINUTE_TEXT "60000"

/* What version 1 sends to connect, and to refuse. */
static const char connect_v1[] =
	"\3\0\0\10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0DAPL-NG\1";
static const char refusal_v1[32] = "\3\6";

static struct side a, b;
static FILE *messages;

static void capture_messages(void)
{
	messages = tmpfile();
	REQUIRE(messages && dup2(fileno(messages), STDERR_FILENO) >= 0);
}

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
	if (messages)
		fclose(messages);
	messages = NULL;
}

/* Whether one line on standard error has both phrases. */
static bool was_said(const char *first, const char *second)
{
	char text[4096] = "";
	char *rest = text;

	REQUIRE(pread(fileno(messages), text, sizeof(text) - 1, 0) >= 0);
	for (char *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, first) && strstr(line, second))
			return true;
	return false;
}

static void connect_to_port(DAT_CONN_QUAL qualifier)
{
	side_open(&a);
	a.ep = make_ep(&a, usual_attr());
	OK(dat_ep_connect(a.ep, a.limits.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

START_TEST(a_client_of_another_version_is_refused_by_name)
{
	char opening[NET_PREAMBLE_SIZE];

	memcpy(opening, connect_v1, sizeof(opening));
	opening[sizeof(opening) - 1] = _i ? 9 : 1;
	setenv("DAPL_HELLO_TIMEOUT_MS", MINUTE_TEXT, 1);
	capture_messages();
	side_listen(&b);

	int fd = raw_connect(&b, "127.0.0.1");

	raw_write(fd, opening, sizeof(opening));
	EQUAL(raw_read_handshake(fd).type, NET_REFUSE);
	raw_expect_close(fd);
	EVENTUALLY(was_said(_i ? "version 9" : "version 1", "version 2"));
	expect_empty(b.cr_evd);
}

START_TEST(a_server_of_another_version_is_named_and_not_asked_again)
{
	char answer[NET_PREAMBLE_SIZE];
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(&qualifier);

	setenv("DAPL_CONNECT_GRACE_MS", MINUTE_TEXT, 1);
	capture_messages();
	connect_to_port(qualifier);

	int fd = accept(listener, NULL, NULL);

	/* Version 1 answers only an opening that has the form of its own. */
	raw_read(fd, answer, sizeof(answer));
	REQUIRE(memcmp(answer, connect_v1, sizeof(answer) - 1) == 0);
	answer[sizeof(answer) - 1] = 9;
	if (_i)
		raw_write(fd, answer, sizeof(answer));
	else
		raw_write(fd, refusal_v1, sizeof(refusal_v1));
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EVENTUALLY(was_said(_i ? "version 9" : "version 1", "version 2"));
}

START_TEST(a_client_on_another_link_is_refused_by_name)
{
	capture_messages();
	side_listen(&b);

	int fd = raw_connect(&b, "127.0.0.1");

	raw_write_handshake(fd, (struct net_handshake){ .type = NET_CONNECT,
							.qualifier = b.qualifier,
							.fabric = "efa\n" });
	EQUAL(raw_read_handshake(fd).type, NET_WRONG_FABRIC);
	raw_expect_close(fd);
	EVENTUALLY(was_said("efa?", "plain sockets"));
}

START_TEST(a_failed_connect_names_the_addresses_and_the_setting)
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(&qualifier);

	/* The port stays ours, but refuses connections. */
	shutdown(listener, SHUT_RDWR);
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	capture_messages();
	connect_to_port(qualifier);
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EVENTUALLY(was_said("this adapter has 127.0.0.1", "DAPL_TCP_INTERFACE"));
}

START_TEST(a_named_adapter_listens_on_its_address_alone)
{
	side_listen(&b);
	EQUAL(raw_connect(&b, "127.0.1.1"), -1);
	REQUIRE(raw_connect(&b, "127.0.0.1") >= 0);
}

START_TEST(a_discovered_adapter_answers_to_any_address)
{
	ia_name = "any";
	side_listen(&b);

	int fd = raw_connect(&b, "127.0.1.1");
	DAT_CR_PARAM request;

	raw_write_handshake(
		fd, (struct net_handshake){ .type = NET_CONNECT, .qualifier = b.qualifier });
	OK(dat_cr_query(expect_request(&b), DAT_CR_FIELD_ALL, &request));
	EQUAL(request.remote_ia_address_ptr->sa_family, AF_INET);
	connect_pair(&a, &b);
	exchange(&a, &b, 100);
}

START_TEST(bad_openings_delay_no_one_and_are_dropped)
{
	static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
	unsigned char good[NET_HANDSHAKE_SIZE], too_long[NET_HANDSHAKE_SIZE];
	unsigned char early[NET_HANDSHAKE_SIZE];
	const struct {
		const void *bytes;
		size_t size;
	} openings[] = {
		{ "", 0 },
		{ http, sizeof(http) },
		{ good, 2 },
		{ good, 32 },
		{ good, sizeof(good) - 1 },
		{ too_long, sizeof(too_long) },
		{ early, sizeof(early) },
	};
	int fds[COUNT_OF(openings)];

	setenv("DAPL_HELLO_TIMEOUT_MS", "1000", 1);
	connect_pair(&a, &b);
	net_handshake_encode(good, &(struct net_handshake){ .qualifier = b.qualifier });
	net_handshake_encode(early, &(struct net_handshake){ .type = NET_READY });
	memcpy(too_long, good, sizeof(good));
	memset(too_long + NET_PREAMBLE_SIZE + 8, 0xff, 8); /* the two sizes */
	for (int i = 0; i < COUNT_OF(openings); i++) {
		fds[i] = raw_connect(&b, "127.0.0.1");
		raw_write(fds[i], openings[i].bytes, openings[i].size);
		reconnect_pair(&a, &b);
		exchange(&a, &b, 100);
	}
	for (int i = 0; i < COUNT_OF(openings); i++)
		raw_expect_close(fds[i]);
	expect_empty(b.cr_evd);
	exchange(&b, &a, 100);
}

START_TEST(freeing_a_listener_drops_its_pending_requests)
{
	setenv("DAPL_HELLO_TIMEOUT_MS", MINUTE_TEXT, 1);
	side_listen(&b);

	int fd = raw_connect(&b, "127.0.0.1");

	connect_pair(&a, &b);
	OK(dat_psp_free(b.psp));
	raw_expect_close(fd);
	EQUAL(raw_connect(&b, "127.0.0.1"), -1);
	exchange(&a, &b, 100);
}

static const struct net_header bad_frames[] = {
	{ .type = NET_FRAME_TYPES },
	{ .type = NET_ACK, .ack = 1 },
	{ .type = NET_ACK, .length = 1 },
	{ .type = NET_SEND, .length = NET_MAX_EAGER + 1 },
	{ .type = NET_SEND, .flags = NET_HAS_BODY, .length = NET_TAIL - 1 },
	{ .type = NET_WRITE, .flags = NET_HAS_BODY, .length = NET_MAX_LENGTH + 1 },
	{ .type = NET_READ, .flags = NET_HAS_BODY, .length = MIB },
	{ .type = NET_RESPONSE },
	{ .type = NET_NAK },
	{ .type = NET_RNR },
	{ .type = NET_DATAGRAM },
};

START_TEST(a_bad_frame_breaks_its_own_connection_alone)
{
	unsigned char bytes[NET_HEADER_SIZE];

	capture_messages();
	connect_pair(&a, &b);

	DAT_EP_HANDLE healthy = b.ep;
	int fd = raw_establish(&b);

	net_header_encode(bytes, &bad_frames[_i]);
	raw_write(fd, bytes, sizeof(bytes));
	expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_BROKEN);
	raw_expect_close(fd);
	EVENTUALLY(was_said("127.0.0.1", "frame"));
	b.ep = healthy;
	exchange(&a, &b, 100);
}

START_TEST(a_peer_that_stalls_anywhere_in_a_message_delays_no_one)
{
	static const size_t cuts[] = { 1, 31, 32, 33, 95, 96, 97, 5000, 9031 };
	const struct net_header header = { .type = NET_SEND,
					   .flags = NET_HAS_BODY,
					   .length = 9000 };
	unsigned char bytes[NET_HEADER_SIZE + 9000];
	size_t sent = 0;

	connect_pair(&a, &b);

	DAT_EP_HANDLE healthy = b.ep;
	int fd = raw_establish(&b);
	DAT_EP_HANDLE slow = b.ep;
	unsigned char *sink = b.buffer->bytes + 4096;

	OK(post(&b, DAT_DTO_RECEIVE, 4096, header.length, 7));
	net_header_encode(bytes, &header);
	memset(bytes + NET_HEADER_SIZE, 2, NET_TAIL);
	memset(bytes + NET_HEADER_SIZE + NET_TAIL, 1, header.length - NET_TAIL);
	b.ep = healthy;
	for (int i = 0; i < COUNT_OF(cuts); sent = cuts[i++]) {
		raw_write(fd, bytes + sent, cuts[i] - sent);
		exchange(&a, &b, 100);
		EQUAL(sink[header.length - 1], 0);
	}
	raw_write(fd, bytes + sent, sizeof(bytes) - sent);
	b.ep = slow;
	expect_done(&b, DAT_DTO_RECEIVE, header.length, 7);
	for (size_t i = 0; i < header.length; i++)
		EQUAL(sink[i], i < header.length - NET_TAIL ? 1 : 2);
}

START_TEST(a_write_whose_region_is_freed_halfway_changes_no_more_and_fails)
{
	static const unsigned char half[4500] = { 1 };
	int fd = raw_establish(&b);
	struct buffer *target = make_buffer(&b, 2 * sizeof(half) + NET_TAIL, EVERY_RIGHT);
	unsigned char ones[sizeof(half)];
	struct net_header frame;

	capture_messages();
	raw_write_frame(fd, (struct net_header){ .type = NET_WRITE,
						 .flags = NET_HAS_BODY,
						 .length = target->size,
						 .key = target->remote_key,
						 .address = (uintptr_t)target->bytes });
	raw_write(fd, half, sizeof(half));
	OK(dat_lmr_free(target->lmr));
	memset(ones, 1, sizeof(ones));
	raw_write(fd, ones, sizeof(ones));
	do
		frame = raw_read_frame(fd);
	while (frame.type == NET_PING);
	EQUAL(frame.type, NET_NAK);
	expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_BROKEN);
	REQUIRE(is_zero(target->bytes + 1, target->size - 1));
}

static uint32_t segments_received(int fd)
{
	struct tcp_info info = { 0 };

	EQUAL(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }), 0);
	return info.tcpi_segs_in;
}

/* The program makes no call after its posts, so the timer must send the last of them. */
START_TEST(a_burst_of_posts_leaves_in_few_segments)
{
	int fd = raw_establish(&b);
	uint32_t fewest = UINT32_MAX;

	for (uint32_t round = 0; round < 20; round++) {
		uint32_t before = segments_received(fd);

		for (int i = 0; i < DEPTH; i++)
			OK(post(&b, DAT_DTO_SEND, 0, 8, i));
		if (round)
			expect_empty(b.request_evd);
		for (uint32_t i = 0; i < DEPTH; i++)
			EQUAL(raw_read_frame(fd).sequence, round * DEPTH + i);
		fewest = DAPL_MIN(fewest, segments_received(fd) - before);

		raw_write_frame(fd,
				(struct net_header){ .type = NET_ACK, .ack = (round + 1) * DEPTH });
		for (int i = 0; i < DEPTH; i++)
			expect_done(&b, DAT_DTO_SEND, 8, i);
	}
	REQUIRE(fewest <= DEPTH / 4);
}

START_TEST(a_request_is_acknowledged_though_the_expected_reply_never_comes)
{
	int fd = raw_establish(&b);
	struct net_header frame;

	for (uint32_t i = 0; i < 200; i++) {
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i));
		raw_write_frame(fd, (struct net_header){ .type = NET_SEND,
							 .flags = NET_LONE,
							 .sequence = i,
							 .ack = i - i / 10,
							 .length = 8 });
		EQUAL(DTO(poll_event(b.recv_evd)).status, DAT_DTO_SUCCESS);

		/* Every tenth request gets no reply, and the program makes no call. */
		bool replies = i % 10 != 9;

		if (replies)
			OK(post_flagged(&b, DAT_DTO_SEND, 8, 8, i, DAT_COMPLETION_SUPPRESS_FLAG));
		do
			frame = raw_read_frame(fd);
		while (replies && frame.type != NET_SEND);
		EQUAL(frame.ack, i + 1);
	}
}

static const struct {
	uint8_t hints; /* that the peer has announced */
	bool reads;    /* it reads the first send before it closes */
	int sends;
	DAT_DTO_COMPLETION_STATUS first;
} departures[] = {
	{ 0, true, 1, DAT_DTO_SUCCESS },
	{ 0, false, 1, DAT_DTO_ERR_FLUSHED },
	{ 0, false, 2, DAT_DTO_ERR_FLUSHED },
	{ NET_DELAYS_ACKS, true, 1, DAT_DTO_SUCCESS },
	{ NET_DELAYS_ACKS, true, 2, DAT_DTO_SUCCESS },
	{ NET_DELAYS_ACKS, false, 1, DAT_DTO_ERR_FLUSHED },
};

START_TEST(a_send_succeeds_if_the_peer_read_it_and_then_exited)
{
	int fd = raw_establish(&b);
	int sends = departures[_i].sends;
	unsigned char bytes[2 * (NET_HEADER_SIZE + 8)];
	ssize_t size = sends * (ssize_t)(NET_HEADER_SIZE + 8);

	raw_write_frame(fd, (struct net_header){ .type = NET_ACK, .flags = departures[_i].hints });
	for (int i = 0; i < sends; i++)
		OK(post(&b, DAT_DTO_SEND, 0, 8, i));
	EQUAL(recv(fd, bytes, size, MSG_PEEK | MSG_WAITALL), size);
	if (departures[_i].reads)
		raw_read_frame(fd);
	close(fd);

	expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_status(b.request_evd, departures[_i].first, 0);
	if (sends > 1)
		expect_status(b.request_evd, DAT_DTO_ERR_FLUSHED, 1);
}

int main(void)
{
	Suite *suite = suite_create("net");
	TCase *tests = tcase_create("protocol");

	/* Well short of the default limits, so that a setting that is ignored shows. */
	event_timeout = 8000 * MS;
	ia_name = "tcp";
	tcase_set_timeout(tests, 60);
	tcase_add_checked_fixture(tests, NULL, close_sides);
	tcase_add_loop_test(tests, a_client_of_another_version_is_refused_by_name, 0, 2);
	tcase_add_loop_test(tests, a_server_of_another_version_is_named_and_not_asked_again, 0, 2);
	tcase_add_test(tests, a_client_on_another_link_is_refused_by_name);
	tcase_add_test(tests, a_failed_connect_names_the_addresses_and_the_setting);
	tcase_add_test(tests, a_named_adapter_listens_on_its_address_alone);
	tcase_add_test(tests, a_discovered_adapter_answers_to_any_address);
	tcase_add_test(tests, bad_openings_delay_no_one_and_are_dropped);
	tcase_add_test(tests, freeing_a_listener_drops_its_pending_requests);
	tcase_add_loop_test(tests, a_bad_frame_breaks_its_own_connection_alone, 0,
			    COUNT_OF(bad_frames));
	tcase_add_test(tests, a_peer_that_stalls_anywhere_in_a_message_delays_no_one);
	tcase_add_test(tests, a_write_whose_region_is_freed_halfway_changes_no_more_and_fails);
	tcase_add_test(tests, a_burst_of_posts_leaves_in_few_segments);
	tcase_add_test(tests, a_request_is_acknowledged_though_the_expected_reply_never_comes);
	tcase_add_loop_test(tests, a_send_succeeds_if_the_peer_read_it_and_then_exited, 0,
			    COUNT_OF(departures));
	suite_add_tcase(suite, tests);
	return run_suite(suite);
}
