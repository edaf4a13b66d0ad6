/* SPDX-License-Identifier: BSD-2-Clause */
/* dtestcm: the rate at which connections are made. */
#include "dtest/common.h"

static struct {
	long count, batch, qualifier, accept_delay;
	bool many_qualifiers, datagrams, block;

	/* The EVDs of all the endpoints. */
	struct tool_link link;
	DAT_EP_HANDLE *eps;
	long established, disconnected;
	double connect_time;
} test = { .count = 1000, .batch = 100, .qualifier = DTEST_QUALIFIER };

static struct tool_option options[] = {
	END_OPTIONS,
	{ 'c', "COUNT", "connections (1000)", .number = &test.count, .min = 1, .max = 1000000 },
	{ 'b', "COUNT", "connects in flight (100)", .number = &test.batch, .min = 1,
	  .max = 1000000 },
	{ 'p', "QUALIFIER", "where the server listens (45248)", .number = &test.qualifier, .min = 1,
	  .max = INT32_MAX },
	{ 'm', .help = "use one qualifier for each connect in flight",
	  .flag = &test.many_qualifiers },
	{ 'u', .help = "use datagram endpoints", .flag = &test.datagrams },
	{ 'w', .help = "wait for events instead of polling", .flag = &test.block },
	{ 'd', "SECONDS", "delay each accept", .number = &test.accept_delay, .max = 3600 },
	{ 0 },
};

static void create_endpoints(void)
{
	const struct tool_shape shape = {
		.datagram_size = test.datagrams ? tool_mtu(&self.adapter) : 0,
	};

	test.link.evds = tool_evds(&self.scope, 1, 1, 2 * test.count);
	test.link.waiter.poll = !test.block;
	test.link.datagrams = test.datagrams;
	test.eps = tool_array(&self.scope, test.count, sizeof(*test.eps));
	for (long i = 0; i < test.count; i++)
		test.eps[i] = tool_endpoint(&self.scope, &test.link.evds, &shape);
}

static void connect_all(void)
{
	struct tool_dest dest = { self.peer, .data = private_data_of(true),
				  .size = PRIVATE_DATA_SIZE };

	end_exchange_addresses(NULL, false);
	test.link.waiter.grace = (double)(test.accept_delay * test.batch);

	double start = tool_now();
	while (test.established < test.count) {
		long batch = MIN(test.batch, test.count - test.established);

		for (long i = 0; i < batch; i++) {
			test.link.ep = test.eps[test.established + i];
			dest.qualifier = test.qualifier + (test.many_qualifiers ? i : 0);
			tool_start_connect(&test.link, &dest);
		}
		for (long i = 0; i < batch; i++) {
			DAT_CONNECTION_EVENT_DATA accepted =
				tool_established(&test.link).event_data.connect_event_data;

			check_private_data(accepted.private_data, accepted.private_data_size);
			tool_progress("Connections", ++test.established, test.count);
		}
	}
	test.connect_time = tool_now() - start;
}

/* One endpoint's disconnect event may arrive before another's established event. */
static void take_event(void)
{
	const char *what = test.established < test.count ? "connecting" : "disconnecting";
	int number = tool_wait(&test.link.waiter, test.link.evds.connect, what).event_number;

	if (number == DAT_CONNECTION_EVENT_ESTABLISHED ||
	    number == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)
		test.established++;
	else if (number == DAT_CONNECTION_EVENT_DISCONNECTED &&
		 test.disconnected < test.established)
		test.disconnected++;
	else
		tool_fail("%s: %s", what, tool_event_name(number));
}

static void accept_all(void)
{
	DAT_EVD_HANDLE requests = tool_evd(&self.scope, test.count, DAT_EVD_CR_FLAG);
	DAT_CR_PARAM param;

	for (long i = 0; i < (test.many_qualifiers ? test.batch : 1); i++)
		tool_listen(&self.scope, test.qualifier + i, requests, NULL);
	end_exchange_addresses("Conn server waiting for client", false);

	for (long i = 0; i < test.count; i++) {
		DAT_CR_HANDLE request = tool_request(&test.link.waiter, requests, &param);

		check_private_data(param.private_data, param.private_data_size);
		if (test.accept_delay)
			tool_sleep((double)test.accept_delay);
		TOOL_CALL(dat_cr_accept, request, test.eps[i], PRIVATE_DATA_SIZE,
			  (void *)private_data_of(false));
		tool_progress("Connections", i + 1, test.count);
	}
	while (test.established < test.count)
		take_event();
}

static void disconnect_all(void)
{
	end_step("Disconnecting");
	for (long i = 0; i < test.count && self.client; i++)
		TOOL_CALL(dat_ep_disconnect, test.eps[i], DAT_CLOSE_ABRUPT_FLAG);
	while (test.disconnected < test.count)
		take_event();
}

static void run(void *unused)
{
	double start = tool_now();

	(void)unused;
	end_open(true);

	create_endpoints();
	if (self.client)
		connect_all();
	else
		accept_all();
	printf(" ALL %ld CONNECTED on %s!\n", test.count, self.client ? "Client" : "Server");

	/* A uDAPL 2.1 server fails if a connection ends before it has seen the last one made. */
	long polls = test.link.waiter.empty_polls;
	if (self.client)
		tool_sleep(0.2);
	if (!test.datagrams)
		disconnect_all();
	tool_shut_down(&self.scope);

	printf(" DAPL Connection Test Complete.\n");
	end_print_times(false, test.count);
	if (self.client)
		printf(" Connections: %8.2f usec, CPS %7.2f Total %4.2f secs, poll_cnt=%ld, Num=%ld\n",
		       test.connect_time / (double)test.count,
		       (double)test.count / test.connect_time * 1e6, test.connect_time / 1e6, polls,
		       test.count);
	printf(" TOTAL:  %4.2f sec\n", (tool_now() - start) / 1e6);
}

int main(int argc, char **argv)
{
	end_parse("Usage: dtestcm [-s | -h HOST] [OPTION]...\n"
		  "Make many connections between two ends, and time them.",
		  options, argc, argv);
	test.batch = MIN(test.batch, test.count);
	return !tool_try(run, NULL, NULL);
}
