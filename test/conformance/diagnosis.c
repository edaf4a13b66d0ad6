/* SPDX-License-Identifier: BSD-2-Clause */
/* What a process prints by default: one useful line for a failure, and nothing otherwise. */
#include "suite.h"

#include <arpa/inet.h>
#include <limits.h>

static void expect_lines(int count)
{
	if (count)
		EVENTUALLY(captured_lines() >= count);
	usleep(QUIET_PERIOD);
	if (captured_lines() != count)
		FAIL("expected %d lines: \"%s\"", count, captured_stderr());
}

static void expect_mention(const char *word)
{
	if (!strcasestr(captured_stderr(), word))
		FAIL("\"%s\" is missing from \"%s\"", word, captured_stderr());
}

/* A peer is named by its process id or by its address. */
static void expect_peer_named(void)
{
	const struct sockaddr_in *address = (const void *)b->limits.ia_address_ptr;
	char name[INET_ADDRSTRLEN];

	snprintf(name, sizeof(name), " %d", remote_pid());
	if (!strstr(captured_stderr(), name) && address->sin_family == AF_INET)
		expect_mention(inet_ntop(AF_INET, &address->sin_addr, name, sizeof(name)));
}

/* In a job's merged output, these are what tell one process's line from another's. */
static void expect_one_line_with_origin(void)
{
	char host[HOST_NAME_MAX + 1] = "";
	char pid[16];

	expect_lines(1);
	gethostname(host, sizeof(host) - 1);
	host[strcspn(host, ".")] = 0;
	snprintf(pid, sizeof(pid), "%d", getpid());
	expect_mention(host);
	expect_mention(pid);
	expect_mention(ia_name);
	expect_mention("cause");
	expect_peer_named();
}

static void fail_with_a_wrong_key(int operation)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, 1000);
	DAT_RMR_TRIPLET target = remote_at(b->buffer, 0, 1000);

	need(REMOTE_ERRORS);
	target.rmr_context ^= 0x5a5a5a5a;
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post_on(a, (struct post){ operation, 1, &segment, target, .cookie = 2 }));
	OK(post(a, DAT_DTO_RDMA_READ, 0, 8, 3));
	expect_status(a->request_evd, DAT_DTO_ERR_REMOTE_ACCESS, 2);
	expect_status(a->request_evd, DAT_DTO_ERR_FLUSHED, 3);
	expect_end(a);
}

REMOTE_TEST_EACH(a_failed_request_gets_one_line, 2)
{
	capture_stderr();
	connect_pair(a, b);
	fail_with_a_wrong_key(_i ? DAT_DTO_RDMA_READ : DAT_DTO_RDMA_WRITE);
	expect_one_line_with_origin();
	expect_mention(_i ? "read" : "write");
	expect_mention("DAT_DTO_ERR_REMOTE_ACCESS");
}

REMOTE_TEST(a_receive_that_is_too_short_gets_one_line)
{
	capture_stderr();
	connect_pair(a, b);
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(b, DAT_DTO_SEND, 0, 1000, 2));
	REQUIRE(DTO(next_event(a->recv_evd)).status != DAT_DTO_SUCCESS);
	expect_end(a);
	expect_one_line_with_origin();
	expect_mention("rec");
	if (!has_quirk(RECEIVE_STATUS))
		expect_mention("DAT_DTO_ERR_LOCAL_LENGTH");
}

REMOTE_TEST(a_send_that_finds_no_receive_gets_one_line)
{
	need(RNR_RETRY);
	setenv("DAPL_RNR_RETRY", "0", 1);
	capture_stderr();
	connect_pair(a, b);
	OK(post(a, DAT_DTO_SEND, 0, 1000, 1));
	expect_status(a->request_evd, DAT_DTO_ERR_RECEIVER_NOT_READY, 1);
	expect_end(a);
	expect_one_line_with_origin();
	expect_mention("send");
	expect_mention("DAT_DTO_ERR_RECEIVER_NOT_READY");
}

/* Here no transfer of this process fails: it exceeds its own hard watermark. */
REMOTE_TEST(a_broken_connection_gets_one_line)
{
	capture_stderr();
	connect_pair(a, b);
	OK(dat_ep_set_watermark(a->ep, DAT_WATERMARK_INFINITE, 1));
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 2));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
	expect_one_line_with_origin();
}

REMOTE_TEST(a_storm_of_failures_is_summarised)
{
	int failures = scaled(200, 50);

	capture_stderr();
	connect_pair(a, b);
	for (int i = 0; i < failures; i++) {
		fail_with_a_wrong_key(DAT_DTO_RDMA_READ);
		reconnect_pair(a, b);
	}
	side_close(a);

	int lines = captured_lines();

	if (lines < 2 || lines > 40)
		FAIL("%d failures gave %d lines", failures, lines);
}

REMOTE_TEST_EACH(flushes_and_orderly_ends_print_nothing, 3)
{
	capture_stderr();
	connect_pair(a, b);
	exchange(a, b, 1000);
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	if (has(RNR_RETRY))
		OK(post(a, DAT_DTO_SEND, 0, 8, 2));
	if (_i == 2)
		side_close(b);
	else
		OK(dat_ep_disconnect((_i ? b : a)->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_status(a->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
	side_close(a);
	expect_lines(0);
}

REMOTE_TEST_EACH(a_killed_peer_is_named_and_one_that_exits_is_not, 4)
{
	char host[HOST_NAME_MAX + 1] = "";
	char pid[16];

	if (!is_software_adapter())
		skip("the wire does not say how a peer ended");
	gethostname(host, sizeof(host) - 1);
	host[strcspn(host, ".")] = 0;
	snprintf(pid, sizeof(pid), " %d", remote_pid());
	capture_stderr();
	connect_pair(_i % 2 ? a : b, _i % 2 ? b : a);
	exchange(a, b, 1000);
	if (_i < 2)
		remote_kill();
	else
		remote_exit();
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_lines(_i < 2);
	if (_i < 2) {
		expect_mention(pid);
		expect_mention(host);
		/* Every line names its own host first. */
		REQUIRE(strcasestr(strcasestr(captured_stderr(), host) + 1, host));
	}
}

/* Values from old job scripts, which uDAPL 2.1 passed on without a look. */
static const struct {
	const char *name, *value;
	bool verbs_only;
} excesses[] = {
	{ "DAPL_RNR_RETRY", "10", false },
	{ "DAPL_RNR_TIMER", "40", false },
	{ "DAPL_ACK_RETRY", "10", true },
	{ "DAPL_ACK_TIMER", "40", true },
};

REMOTE_TEST_EACH(a_tuning_value_out_of_range_is_clamped_with_one_warning, COUNT_OF(excesses))
{
	setenv(excesses[_i].name, excesses[_i].value, 1);
	capture_stderr();
	side_open(a);
	side_close(a);
	connect_pair(a, b);
	exchange(a, b, 1000);
	if (excesses[_i].verbs_only && is_software_adapter()) {
		REQUIRE(captured_lines() <= 1);
		return;
	}
	expect_lines(1);
	expect_mention(excesses[_i].name);

	/* 10 retries must become 7, which is endless, and not wrap round to 2. */
	if (_i == 0 && has(RNR_RETRY)) {
		OK(post(a, DAT_DTO_SEND, 0, 8, 1));
		expect_silence(a->request_evd);
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, 2));
		expect_done(a, DAT_DTO_SEND, 8, 1);
	}
}
