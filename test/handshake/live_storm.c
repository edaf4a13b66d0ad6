/* SPDX-License-Identifier: BSD-2-Clause */
/* Node 2 makes a thousand ucm connections at once to node 1, and then ends them. */
#include "handshake/live.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	CONNECTIONS = 1000,
	QUALIFIER = 4242,
};

static DAT_EP_HANDLE endpoints[CONNECTIONS];

static bool is_server(void)
{
	return strcmp(lab_variable("NODE"), "1") == 0;
}

/* Through the directory that the nodes share, since the link is not to be trusted. */
static void barrier(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.%d", lab_variable("SHARE"), name, is_server());
	EQUAL(close(creat(path, 0600)), 0);
	snprintf(path, sizeof(path), "%s/%s.%d", lab_variable("SHARE"), name, !is_server());
	EVENTUALLY(usleep(50 * MS) == 0 && access(path, F_OK) == 0);
}

static void expect_one_each(const struct side *side, DAT_EVENT_NUMBER number)
{
	bool seen[CONNECTIONS] = { false };

	for (int count = 0; count < CONNECTIONS; count++) {
		DAT_EVENT event = expect_event(side->connect_evd, number);
		int i = 0;

		while (i < CONNECTIONS && endpoints[i] != CONNECTION(event).ep_handle)
			i++;
		REQUIRE(i < CONNECTIONS && !seen[i]);
		seen[i] = true;
	}
}

static void start_all(const struct side *side)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	EQUAL(inet_pton(AF_INET, lab_variable("SERVER"), &address.sin_addr), 1);
	for (int i = 0; i < CONNECTIONS; i++) {
		if (is_server())
			OK(dat_cr_accept(expect_request(side), endpoints[i], 0, NULL));
		else
			start_connect_to(endpoints[i], &address, QUALIFIER);
	}
}

START_TEST(every_connection_comes_up_and_goes_down_once)
{
	struct side *side = is_server() ? &server : &client;
	DAT_EP_ATTR attr = usual_attr();

	side_listen_on(side, QUALIFIER);
	side->connect_evd = make_evd(side, 2 * CONNECTIONS, DAT_EVD_CONNECTION_FLAG);
	attr.max_recv_dtos = 1;
	attr.max_request_dtos = 1;
	for (int i = 0; i < CONNECTIONS; i++)
		endpoints[i] = make_ep(side, attr);
	barrier("ready");

	int64_t started = now_us();

	start_all(side);
	expect_one_each(side, DAT_CONNECTION_EVENT_ESTABLISHED);

	uint64_t repeats =
		counter_of(side, is_server() ? DCNT_IA_CM_ERR_REQ_DUP : DCNT_IA_CM_ERR_REQ_RETRY);

	printf("%d connections up in %" PRId64 " ms; %" PRIu64 " repeated requests\n", CONNECTIONS,
	       (now_us() - started) / MS, repeats);
	REQUIRE(repeats > 0);
	barrier("connected");

	for (int i = 0; !is_server() && i < CONNECTIONS; i++)
		OK(dat_ep_disconnect(endpoints[i], DAT_CLOSE_ABRUPT_FLAG));
	expect_one_each(side, DAT_CONNECTION_EVENT_DISCONNECTED);
	barrier("disconnected");
	expect_silence(side->cr_evd);
	expect_empty(side->connect_evd);
}
END_TEST

void add_storm_tests(TCase *tests)
{
	tcase_add_test(tests, every_connection_comes_up_and_goes_down_once);
}
