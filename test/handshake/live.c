/* SPDX-License-Identifier: BSD-2-Clause */
/* usage: live scm|ucm|storm [infiniband]. What holds for both providers is here. */
#include "handshake/live.h"
#include "harness/runner.h"

#include <arpa/inet.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct side client, server;
bool on_infiniband;

uint64_t counter_of(const struct side *side, DAT_IA_COUNTERS counter)
{
	DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS] = { 0 };

	OK(dat_ib_query_counters(side->ia, DCNT_IA_ALL_COUNTERS, counters, 0));
	return counters[counter];
}

const char *lab_variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		FAIL("%s is not set, as it is in a lab job", name);
	return value;
}

bool is_scm(void)
{
	return strcmp(ia_name, "scm") == 0;
}

struct sockaddr_in own_host(void)
{
	const char *name = strcmp(lab_variable("NODE"), "1") == 0 ? "ADDRESS1" : "ADDRESS2";
	struct sockaddr_in host = { .sin_family = AF_INET };

	EQUAL(inet_pton(AF_INET, lab_variable(name), &host.sin_addr), 1);
	return host;
}

void expect_log(const char *text)
{
	EVENTUALLY(captured_count(text));
}

void start_connect_to(DAT_EP_HANDLE ep, const void *address, DAT_CONN_QUAL qualifier)
{
	OK(dat_ep_connect(ep, (DAT_IA_ADDRESS_PTR)address, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

void connect_by(const struct sockaddr_in *address, DAT_CONN_QUAL qualifier)
{
	side_open(&client);
	client.ep = make_ep(&client, usual_attr());
	server.ep = make_ep(&server, usual_attr());
	client.peer = &server;
	server.peer = &client;
	start_connect_to(client.ep, address, qualifier);

	DAT_EVENT event = expect_event(server.cr_evd, DAT_CONNECTION_REQUEST_EVENT);

	EQUAL(ARRIVAL(event).conn_qual, qualifier);
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, server.ep, 0, NULL));
	expect_connection(&client, client.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(&server, server.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	exchange(&client, &server, 64);
}

static void assert_open_fails(const char *name, const char *value)
{
	setenv(name, value, 1);
	FAILS(dat_ia_open(ia_name, 8, &server.async_evd, &server.ia), INVALID_PARAMETER);
	unsetenv(name);
}

START_TEST(a_setting_that_cannot_be_honoured_fails_the_open)
{
	assert_open_fails("DAPL_IB_PKEY", "0x8123");
	assert_open_fails("DAPL_IB_GID_INDEX", "200");

	setenv("DAPL_IB_PKEY", "0xffff", 1);
	setenv("DAPL_IB_MTU", "512", 1);
	setenv("DAPL_UCM_BACKOFF_PERCENT", "100", 1);
	setenv("DAPL_UCM_TX_BURST", "50", 1);
	connect_pair(&client, &server);
	exchange(&client, &server, 4096);
}
END_TEST

/* Those that fold to port 0 or to a privileged port, on either provider, and the largest. */
START_TEST(any_qualifier_works_with_a_plain_address)
{
	const DAT_CONN_QUAL qualifiers[] = { 0, 1, 64536, 65535, 65536, 1ULL << 40, UINT64_MAX };
	const in_addr_t local_names[] = { INADDR_LOOPBACK, 0x7f000101, INADDR_ANY };

	for (int i = 0; i < COUNT_OF(qualifiers); i++) {
		side_listen_on(&server, qualifiers[i]);

		struct sockaddr_in address = own_host();

		if (i % 4)
			address.sin_addr.s_addr = htonl(local_names[i % 4 - 1]);
		connect_by(&address, qualifiers[i]);
		OK(dat_psp_free(server.psp));
	}
}
END_TEST

static long service_wakeups(void)
{
	glob_t tasks;
	long total = 0;

	EQUAL(glob("/proc/self/task/*/status", 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		const char label[] = "voluntary_ctxt_switches:";
		FILE *file = fopen(tasks.gl_pathv[i], "re");
		char line[256];
		bool ours = file && fgets(line, sizeof(line), file) && strstr(line, "\tdapl\n");

		while (ours && fgets(line, sizeof(line), file))
			if (strncmp(line, label, strlen(label)) == 0)
				total += strtol(line + strlen(label), NULL, 10);
		if (file)
			fclose(file);
	}
	globfree(&tasks);
	return total;
}

START_TEST(a_connected_adapter_goes_idle)
{
	int64_t deadline = now_us() + event_timeout;
	long before;

	connect_pair(&client, &server);
	do {
		REQUIRE(now_us() < deadline);
		before = service_wakeups();
		sleep(1);
	} while (service_wakeups() != before);
	REQUIRE(before > 0);
}
END_TEST

static void close_sides(void)
{
	side_close(&client);
	side_close(&server);
}

int main(int argc, char **argv)
{
	const char *what = argc >= 2 ? argv[1] : "";
	bool storm = strcmp(what, "storm") == 0;
	bool scm = strcmp(what, "scm") == 0;

	if (!storm && !scm && strcmp(what, "ucm") != 0) {
		fprintf(stderr, "usage: live scm|ucm|storm [infiniband]\n");
		return 2;
	}

	Suite *suite = suite_create(what);
	TCase *tests = tcase_create(what);

	on_infiniband = argc == 3 && strcmp(argv[2], "infiniband") == 0;
	ia_name = scm ? "scm" : "ucm";
	event_timeout = (storm ? 120 : 30) * 1000 * MS;
	tcase_set_timeout(tests, 280);
	tcase_add_checked_fixture(tests, NULL, close_sides);
	if (storm) {
		add_storm_tests(tests);
	} else {
		tcase_add_test(tests, a_setting_that_cannot_be_honoured_fails_the_open);
		tcase_add_test(tests, any_qualifier_works_with_a_plain_address);
		tcase_add_test(tests, a_connected_adapter_goes_idle);
		if (!on_infiniband)
			(scm ? add_scm_tests : add_ucm_tests)(tests);
		else if (!scm)
			add_lookup_tests(tests);
		add_port_tests(tests);
	}
	suite_add_tcase(suite, tests);
	return run_suite(suite);
}
