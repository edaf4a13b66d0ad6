/* SPDX-License-Identifier: BSD-2-Clause */
/* datperf: latency, rate and bandwidth through the public DAT API. */
#include "datperf.h"
#include "support/channel.h"
#include "support/options.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	IDLE_KEY = TOOL_LONG_ONLY,
	AFTER_WAITS_KEY,
	CSV_KEY,
	BIND_KEY,
	SERVER_IA_KEY,
	IDLE_IA_KEY,
	/* Each loop flag but LOOP_WAIT has this key, plus its value. */
	LOOP_KEY = TOOL_TIMEOUT_KEY + 100,
	MAX_WORDS = 32, /* on a line of a batch */
};

/* What holds for the whole process. */
static struct {
	const char *ia, *server_ia, *idle_ia, *host;
	long qualifier;
	bool server, bind, csv;
} process = { .qualifier = 15829 };

/* What each line of a batch chooses anew. */
static struct choice {
	long size, max_size, count, milliseconds, window, idle, waits;
	unsigned flags;
} chosen;

static float samples[MAX_COUNT];
static struct end end = { .cpus = { -1, -1 }, .samples = samples };

#define LOOP_OPTION(flag, name, help)                                                              \
	{                                                                                          \
		LOOP_KEY + (flag), NULL, help, .long_name = (name)                                 \
	}

/* The options from -b on belong to one test. */
static struct tool_option options[] = {
	{ 's', NULL, "serve one client", .flag = &process.server },
	{ 'h', "HOST", "be a client of that server; otherwise a server is started here",
	  .text = &process.host },
	{ 'P', "IA", "the adapter (the first that opens)", .text = &process.ia },
	{ SERVER_IA_KEY, "IA", "another adapter for the server that is started here",
	  .text = &process.server_ia, .long_name = "server-ia" },
	{ IDLE_IA_KEY, "IA", "each end makes its idle connections itself, from this adapter",
	  .text = &process.idle_ia, .long_name = "idle-ia" },
	{ 'q', "QUALIFIER", "where the server listens (15829)", .number = &process.qualifier,
	  .min = 1, .max = INT32_MAX },
	{ 'c', "CPU", "pin the client", .number = &end.cpus[0], .max = CPU_SETSIZE - 1 },
	{ 'C', "CPU", "pin the server", .number = &end.cpus[1], .max = CPU_SETSIZE - 1 },
	{ BIND_KEY, NULL, "pin the provider's threads too", .flag = &process.bind,
	  .long_name = "bind" },
	{ CSV_KEY, NULL, "write comma-separated values", .flag = &process.csv, .long_name = "csv" },
	TOOL_TIMEOUT_OPTION,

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
	{ 'w', NULL, .help = "wait for completions, rather than poll" },
	LOOP_OPTION(LOOP_CNO, "cno", "wait for completions on a CNO"),
	LOOP_OPTION(LOOP_YIELD, "yield", "call sched_yield after each empty poll"),
	LOOP_OPTION(LOOP_SRQ, "srq", "post receives to a shared receive queue"),
	LOOP_OPTION(LOOP_SPLIT, "split", "post each buffer as two segments"),
	LOOP_OPTION(LOOP_SUPPRESS, "suppress", "ask for one completion in 16"),
	LOOP_OPTION(LOOP_TARGET_POLLS, "target-polls",
		    "the target of RDMA or atomics polls an EVD"),
	LOOP_OPTION(LOOP_DRAIN, "drain", "in write_lat, dequeue until empty and then spin"),
	LOOP_OPTION(LOOP_OVERLAP, "overlap",
		    "in a ping-pong, reap and repost while the next message travels"),
	LOOP_OPTION(LOOP_BURST, "burst",
		    "in a stream, post a whole window and then reap all of it"),
	LOOP_OPTION(LOOP_REAPER, "reaper", "in a stream, one thread posts and another reaps"),
	LOOP_OPTION(LOOP_SLEEPER, "sleeper", "a second thread at each end waits on an idle EVD"),
	{ IDLE_KEY, "COUNT", "measure again with this many idle connections on the EVDs",
	  .number = &chosen.idle, .min = 1, .max = MAX_CONNECTIONS, .long_name = "idle" },
	{ AFTER_WAITS_KEY, "COUNT", "measure sends again after each end has slept this many times",
	  .number = &chosen.waits, .min = 1, .max = 100000, .long_name = "after-waits" },
	{ 0 },
};

static struct tool_syntax syntax = {
	.synopsis = "usage: datperf [-h HOST] [OPTION]... TEST\n       datperf -s [OPTION]...",
	.epilogue =
		"TEST is send, write, read, immed, fadd, cswap or ud, followed by _lat or _bw;\n"
		"or connect, register, scale, or one of the machine's limits: cacheline, memcpy.\n"
		"If TEST is -, each line of standard input has a test, after any options from -b on.",
	.options = options,
	.takes_operands = true,
	.refusal_status = 2,
};

static struct tool_option *test_options(void)
{
	struct tool_option *option = options;

	while (option->key != 'b')
		option++;
	return option;
}

static const struct test *find_test(const char *name)
{
	for (size_t i = 0; i < test_count; i++)
		if (!strcmp(tests[i].name, name))
			return &tests[i];
	tool_refuse("there is no test '%s'", name);
}

static int parse_options(int argc, char **argv)
{
	chosen = (struct choice){
		.size = 8, .max_size = 1 << 20, .milliseconds = 200, .window = 128
	};
	for (struct tool_option *option = test_options(); option->key; option++)
		option->place = 0;
	return tool_parse(&syntax, argc, argv);
}

static void choose_flags(const struct test *test)
{
	static const struct {
		unsigned flags;
		const char *names;
	} exclusive[] = {
		{ LOOP_WAIT | LOOP_CNO | LOOP_YIELD, "-w, --cno and --yield" },
		{ LOOP_SRQ | LOOP_SPLIT, "--srq and --split" },
		{ LOOP_DRAIN | LOOP_OVERLAP, "--drain and --overlap" },
		{ LOOP_BURST | LOOP_REAPER, "--burst and --reaper" },
	};

	chosen.flags = tool_given('w') ? LOOP_WAIT : 0;
	for (const struct tool_option *option = test_options(); option->key; option++) {
		if (option->key < LOOP_KEY || !option->place)
			continue;
		chosen.flags |= option->key - LOOP_KEY;
		if (chosen.flags & ~flags_of(test))
			tool_refuse("--%s does not go with %s", option->long_name, test->name);
	}
	for (size_t i = 0; i < TOOL_COUNT(exclusive); i++)
		if (__builtin_popcount(chosen.flags & exclusive[i].flags) > 1)
			tool_refuse("%s contradict each other", exclusive[i].names);
	if (chosen.flags & LOOP_SUPPRESS && chosen.window < SIGNAL_INTERVAL)
		tool_refuse("--suppress needs a window of at least %d", SIGNAL_INTERVAL);
	if (chosen.flags & LOOP_SPLIT && chosen.size < 2)
		tool_refuse("--split needs at least 2 bytes");
}

/* Checks the options just parsed against the test that these operands name. */
static const struct test *choose_test(int count, char **operands)
{
	if (count != 1)
		tool_refuse("name one test");
	tool_exclude('t', "n");

	const struct test *test = find_test(operands[0]);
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
	if (process.host && !test->server)
		tool_refuse("%s has no server", test->name);
	choose_flags(test);
	return test;
}

static bool has_test_options(void)
{
	for (const struct tool_option *option = test_options(); option->key; option++)
		if (option->place)
			return true;
	return false;
}

/* Returns the test, or null for a server or a batch. */
static const struct test *parse(int argc, char **argv)
{
	int first = parse_options(argc, argv);

	tool_exclude('s', "hc");
	if ((process.server || process.host) && (process.server_ia || process.idle_ia))
		tool_refuse("--server-ia and --idle-ia go with neither -s nor -h");
	if (process.server && (first < argc || process.csv || has_test_options()))
		tool_refuse("the client chooses the test, and reports it");
	if (process.server)
		return NULL;
	if (first != argc - 1 || strcmp(argv[first], "-") != 0)
		return choose_test(argc - first, argv + first);
	if (has_test_options())
		tool_refuse("in a batch, the options of a test go on its line");
	return NULL;
}

/* The provider's threads start in the open, and inherit the CPUs that this one has then. */
static void open_end(bool client)
{
	end.client = client;
	if (process.bind)
		pin_thread(end.cpus[!client]);
	tool_open(&end.adapter, !client && process.server_ia ? process.server_ia : process.ia,
		  NULL);
	if (process.idle_ia)
		tool_open(&end.idle_ia, process.idle_ia, NULL);
	tool_scope_open(&end.scope, &end.adapter);
	if (!client)
		end.requests = tool_evd(&end.scope, 16, DAT_EVD_CR_FLAG);
	pin_thread(end.cpus[!client]);
}

static void run_server(void)
{
	open_control(&end);
	/* A batch may be slow in coming, and a server that was started here dies with its client.
	 */
	serve(&end, process.server ? 0 : TOOL_FOREVER);
	close_end(&end);
}

static _Noreturn void run_child_server(int channel)
{
	open_end(false);
	end.dest = tool_listen_any(&end.scope, end.requests);
	if (write(channel, &end.dest, sizeof(end.dest)) != sizeof(end.dest))
		tool_fail("telling the client where to connect: %s", strerror(errno));
	run_server();
	exit(EXIT_SUCCESS);
}

static pid_t start_child_server(void)
{
	pid_t child;
	int channel = tool_channel_fork(&child);

	if (!child)
		run_child_server(channel);
	/* A server that fails has said why. */
	if (read(channel, &end.dest, sizeof(end.dest)) != sizeof(end.dest))
		exit(EXIT_FAILURE);
	close(channel);
	return child;
}

/* The count that would fill the time asked for, judging by one pass. */
static long scaled(long count, double elapsed)
{
	double wanted = 1e3 * (double)chosen.milliseconds;

	return (long)MAX(MIN((double)count * wanted / elapsed, MAX_COUNT), 10);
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
			return scaled(count, elapsed);
	}
}

static double timed_pass(long count)
{
	/* Touch the samples now, so that no page fault is timed. */
	if (!end.workload.test->streams)
		memset(samples, 0, count * sizeof(*samples));
	return run_pass(&end, count);
}

static void measure(const char *suffix)
{
	const struct test *test = end.workload.test;
	long count = calibrate();
	double elapsed = timed_pass(count);

	/* A cost that each pass pays once, such as waking the peer, makes the first estimate low.
	 */
	while (!chosen.count && scaled(count, elapsed) > 2 * count) {
		count = scaled(count, elapsed);
		elapsed = timed_pass(count);
	}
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
	build_lane(&end, (struct workload){ test, size, chosen.window, chosen.flags });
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

static void run_test(const struct test *test)
{
	long limit = test->operation == DATAGRAM ? tool_mtu(&end.adapter)
						 : end.adapter.attr.max_message_size;
	if (!tool_given('B') && !tool_given('b'))
		chosen.max_size = MIN(chosen.max_size, limit);
	if (chosen.max_size > limit)
		tool_fail("%s on %s takes at most %ld bytes", test->name, end.adapter.name, limit);

	for (long size = chosen.size; size <= chosen.max_size; size *= 2)
		run_size(test, size);
}

static void run_batch(void)
{
	char *line = NULL;
	size_t room = 0;

	syntax.options = test_options();
	while (getline(&line, &room, stdin) >= 0) {
		char *words[MAX_WORDS + 2] = { program_invocation_short_name };
		char *rest = NULL;
		int count = 1;

		while ((words[count] = strtok_r(count == 1 ? line : NULL, " \t\r\n", &rest)))
			if (count++ > MAX_WORDS)
				tool_refuse("a line has more than %d words", MAX_WORDS);
		if (count == 1)
			continue;

		int first = parse_options(count, words);
		run_test(choose_test(count - first, words + first));
	}
	if (ferror(stdin))
		tool_fail("reading standard input: %s", strerror(errno));
	free(line);
}

/* Runs the test, or a batch if that is null. */
static void run_client(const struct test *test)
{
	open_end(true);
	if (!test || test->server)
		open_control(&end);

	/* The registry opens this one, whatever name it is asked for. */
	const char *forced = getenv("DAT_ADAPTER");

	report_open(process.csv, forced && *forced ? forced : end.adapter.name);
	if (test)
		run_test(test);
	else
		run_batch();
	close_end(&end);
}

int main(int argc, char **argv)
{
	const struct test *test = parse(argc, argv);
	pid_t child = 0;
	int status = 0;

	tool_raise_descriptor_limit();
	if (process.server) {
		open_end(false);
		tool_listen(&end.scope, process.qualifier, end.requests, NULL);
		tool_announce(&end.adapter, false);
		run_server();
		return EXIT_SUCCESS;
	}
	if (process.host)
		end.dest = (struct tool_dest){ .address = tool_resolve(process.host),
					       .qualifier = process.qualifier };
	else if (!test || test->server)
		child = start_child_server();
	run_client(test);
	return child && (waitpid(child, &status, 0) != child || status) ? EXIT_FAILURE
									: EXIT_SUCCESS;
}
