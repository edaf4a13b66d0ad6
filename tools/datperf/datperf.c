/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf: latency, rate and bandwidth through the public DAT API. */
#include "datperf.h"
#include "support/options.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	IDLE_KEY = TOOL_LONG_ONLY,
	AFTER_WAITS_KEY,
	CSV_KEY,
	YIELD_KEY,
	OVERLAP_KEY,
	BURST_KEY,
};

static struct {
	const char *ia, *host;
	long qualifier, size, max_size, count, milliseconds, window, idle, waits;
	bool server, wait, yield, overlap, burst, csv;
} chosen = {
	.qualifier = 15829, .size = 8, .max_size = 1 << 20, .milliseconds = 200, .window = 128
};

static float samples[MAX_COUNT];
static struct end end = { .cpus = { -1, -1 }, .samples = samples };

static struct tool_option options[] = {
	{ 's', NULL, "serve one client", .flag = &chosen.server },
	{ 'h', "HOST", "be a client of that server; otherwise a server is started here",
	  .text = &chosen.host },
	{ 'P', "IA", "the adapter (the first that opens)", .text = &chosen.ia },
	{ 'q', "QUALIFIER", "where the server listens (15829)", .number = &chosen.qualifier,
	  .min = 1, .max = INT32_MAX },
	{ 'b', "BYTES", "this size only; with -B, the first size (8)", .number = &chosen.size,
	  .min = 1, .max = MAX_SIZE },
	{ 'B', "BYTES", "double the size up to this (1048576)", .number = &chosen.max_size,
	  .min = 1, .max = MAX_SIZE },
	{ 't', "MS", "about how long to measure each size (200)", .number = &chosen.milliseconds,
	  .min = 1, .max = 60000 },
	{ 'n', "COUNT", "measure this many operations instead", .number = &chosen.count, .min = 10,
	  .max = MAX_COUNT },
	{ 'W', "COUNT", "requests outstanding in a stream (128)", .number = &chosen.window,
	  .min = 1, .max = MAX_WINDOW },
	{ 'w', NULL, "wait for completions, rather than poll", .flag = &chosen.wait },
	{ YIELD_KEY, NULL, "call sched_yield after each empty poll", .flag = &chosen.yield,
	  .long_name = "yield" },
	{ OVERLAP_KEY, NULL, "in a ping-pong, reap and repost while the next message travels",
	  .flag = &chosen.overlap, .long_name = "overlap" },
	{ BURST_KEY, NULL, "in a stream, post a whole window and then reap all of it",
	  .flag = &chosen.burst, .long_name = "burst" },
	{ 'c', "CPU", "pin the client", .number = &end.cpus[0], .max = CPU_SETSIZE - 1 },
	{ 'C', "CPU", "pin the server", .number = &end.cpus[1], .max = CPU_SETSIZE - 1 },
	{ IDLE_KEY, "COUNT", "measure again with this many idle connections on the EVDs",
	  .number = &chosen.idle, .min = 1, .max = MAX_CONNECTIONS, .long_name = "idle" },
	{ AFTER_WAITS_KEY, "COUNT", "measure sends again after each end has slept this many times",
	  .number = &chosen.waits, .min = 1, .max = 100000, .long_name = "after-waits" },
	{ CSV_KEY, NULL, "write comma-separated values", .flag = &chosen.csv, .long_name = "csv" },
	TOOL_TIMEOUT_OPTION,
	{ 0 },
};

static const struct tool_syntax syntax = {
	.synopsis = "usage: datperf [-h HOST] [OPTION]... TEST\n       datperf -s [OPTION]...",
	.epilogue =
		"TEST is send, write, read, fadd, cswap or ud, followed by _lat or _bw;\n"
		"or connect, register, scale, or one of the machine's limits: cacheline, memcpy.",
	.options = options,
	.takes_operands = true,
	.refusal_status = 2,
};

static const struct test *find_test(const char *name)
{
	for (size_t i = 0; i < test_count; i++)
		if (!strcmp(tests[i].name, name))
			return &tests[i];
	tool_refuse("there is no test '%s'", name);
}

static unsigned loop_flags(void)
{
	return (chosen.wait ? LOOP_WAIT : 0) | (chosen.yield ? LOOP_YIELD : 0) |
	       (chosen.overlap ? LOOP_OVERLAP : 0) | (chosen.burst ? LOOP_BURST : 0);
}

static void check_loop_flags(const struct test *test)
{
	if (chosen.wait && chosen.yield)
		tool_refuse("-w and --yield contradict each other");
	if (chosen.yield && (!test->server || test->operation == CONNECT))
		tool_refuse("--yield goes with the tests that end in _lat or _bw");
	if (chosen.overlap && (!test->server || test->legs != 2))
		tool_refuse("--overlap goes with send_lat, write_lat and ud_lat");
	if (chosen.burst && (!test->server || !test->streams))
		tool_refuse("--burst goes with the tests that end in _bw");
}

/* Returns the test, or null for a server. */
static const struct test *parse(int argc, char **argv)
{
	int first = tool_parse(&syntax, argc, argv);

	tool_exclude('s', "hbBtnWwc");
	tool_exclude('t', "n");
	if (chosen.server &&
	    (first < argc || chosen.idle || chosen.waits || chosen.csv || loop_flags()))
		tool_refuse("the client chooses the test, and reports it");
	if (chosen.server)
		return NULL;
	if (first != argc - 1)
		tool_refuse("name one test");

	const struct test *test = find_test(argv[first]);
	if (test->one_size && (tool_given('b') || tool_given('B')))
		tool_refuse("%s has no sizes to choose from", test->name);
	if (test->one_size || (tool_given('b') && !tool_given('B')))
		chosen.max_size = chosen.size;
	if (chosen.max_size < chosen.size)
		tool_refuse("-B is below the first size, %ld", chosen.size);
	if ((chosen.waits || chosen.idle) && (!test->server || test->operation != SEND))
		tool_refuse("--idle and --after-waits go with send_lat and send_bw");
	if (!test->client && chosen.count > MAX_CONNECTIONS)
		tool_refuse("scale makes at most %d of each", MAX_CONNECTIONS);
	if (chosen.host && !test->server)
		tool_refuse("%s has no server", test->name);
	check_loop_flags(test);
	return test;
}

/* The thread is pinned after the open, so that the provider's own stays free to move. */
static void open_end(bool client)
{
	end.client = client;
	tool_open(&end.adapter, chosen.ia, NULL);
	tool_scope_open(&end.scope, &end.adapter);
	if (!client)
		end.requests = tool_evd(&end.scope, 16, DAT_EVD_CR_FLAG);
	pin_thread(end.cpus[!client]);
}

static void run_server(void)
{
	open_control(&end);
	serve(&end);
	close_end(&end);
}

static _Noreturn void run_child_server(int report_fd)
{
	DAT_PSP_HANDLE psp = NULL;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_end(false);
	TOOL_CALL(dat_psp_create_any, end.adapter.ia, &end.dest.qualifier, end.requests,
		  DAT_PSP_CONSUMER_FLAG, &psp);
	tool_own(&end.scope, DAT_HANDLE_TYPE_PSP, psp);
	end.dest.address = tool_own_address(&end.adapter);
	if (write(report_fd, &end.dest, sizeof(end.dest)) != sizeof(end.dest))
		tool_fail("telling the client where to connect: %s", strerror(errno));
	run_server();
	exit(EXIT_SUCCESS);
}

static pid_t start_child_server(void)
{
	int fds[2];
	pid_t child = pipe(fds) ? -1 : fork();

	if (child < 0)
		tool_fail("starting the server: %s", strerror(errno));
	if (!child)
		run_child_server(fds[1]);
	close(fds[1]);
	/* A server that fails has said why. */
	if (read(fds[0], &end.dest, sizeof(end.dest)) != sizeof(end.dest))
		exit(EXIT_FAILURE);
	close(fds[0]);
	return child;
}

/* Warms up with ever longer passes, and returns the count that fills the time asked for. */
static long calibrate(void)
{
	double wanted = 1e3 * (double)chosen.milliseconds;

	if (chosen.count) {
		run_pass(&end, MAX(chosen.count / 10, 1));
		return chosen.count;
	}
	for (long count = 8;; count *= 4) {
		double elapsed = run_pass(&end, count);

		/* A short pass can seem long because of page faults, or a turn off the core. */
		if (elapsed > wanted / 10 && elapsed < 10 * wanted)
			elapsed = run_pass(&end, count);
		if (elapsed > wanted / 10 || count > MAX_COUNT / 4)
			return (long)MAX(MIN((double)count * wanted / elapsed, MAX_COUNT), 10);
	}
}

static void measure(const char *suffix)
{
	const struct test *test = end.workload.test;
	long count = calibrate();

	/* Touch the samples now, so that no page fault is timed. */
	if (!test->streams)
		memset(samples, 0, count * sizeof(*samples));

	double elapsed = run_pass(&end, count);
	if (!end.delivered)
		tool_fail("%s: every datagram was lost", test->name);

	struct row row =
		blank_row(test->name, suffix, test->operation == CONNECT ? -1 : end.workload.size,
			  end.delivered, elapsed / test->legs);
	if (!test->streams)
		summarize(&row, samples, count);
	report(&row);
}

static void run_size(const struct test *test, long size)
{
	build_lane(&end, (struct workload){ test, size, chosen.window, loop_flags() });
	if (!test->client) {
		measure_scaling(&end, chosen.count ? chosen.count : 10000);
		return;
	}
	measure("");
	if (chosen.waits) {
		run_blocking_rounds(&end, chosen.waits);
		measure("_after_waits");
	}
	if (chosen.idle) {
		add_connections(&end, chosen.idle);
		measure("_idle");
	}
}

static void run_client(const struct test *test)
{
	open_end(true);

	long limit = test->operation == DATAGRAM ? tool_mtu(&end.adapter)
						 : end.adapter.attr.max_message_size;
	if (!tool_given('B') && !tool_given('b'))
		chosen.max_size = MIN(chosen.max_size, limit);
	if (chosen.max_size > limit)
		tool_fail("%s on %s takes at most %ld bytes", test->name, end.adapter.name, limit);

	if (test->server)
		open_control(&end);
	report_open(chosen.csv);
	for (long size = chosen.size; size <= chosen.max_size; size *= 2)
		run_size(test, size);
	close_end(&end);
}

int main(int argc, char **argv)
{
	const struct test *test = parse(argc, argv);
	pid_t child = 0;
	int status = 0;

	tool_raise_descriptor_limit();
	if (!test) {
		open_end(false);
		tool_listen(&end.scope, chosen.qualifier, end.requests, NULL);
		tool_announce(&end.adapter, false);
		run_server();
		return EXIT_SUCCESS;
	}
	if (chosen.host)
		end.dest = (struct tool_dest){ .address = tool_resolve(chosen.host),
					       .qualifier = chosen.qualifier };
	else if (test->server)
		child = start_child_server();
	run_client(test);
	return child && (waitpid(child, &status, 0) != child || status) ? EXIT_FAILURE
									: EXIT_SUCCESS;
}
