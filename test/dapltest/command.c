/* SPDX-License-Identifier: BSD-2-Clause */
#include "dapltest/command.h"

#include "support/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
	DEFAULT_SEGMENT_SIZE = 4096
};

static struct command given = {
	.qualifier = 62000,
	.iterations = 1000,
	.threads = 1,
	.endpoints = 1,
	.maximum = 1000,
	.width = 1,
};
static const char *qos_name = "BE";
static const char *mode_name = "b";

#define COMMON_OPTIONS                                                                             \
	{ 'T', "TYPE", .help = "the type of test; it comes first" },                               \
		{ 'D', "IA", "the adapter to use (the first that opens)",                          \
		  .text = &given.ia_name },                                                        \
		{ 'n',                                                                             \
		  "QUALIFIER",                                                                     \
		  "where the server listens (62000)",                                              \
		  .number = &given.qualifier,                                                      \
		  .min = 1,                                                                        \
		  .max = INT32_MAX },                                                              \
		{ 'R', "QOS", "quality of service: BE, HT, LL, EC or PM (BE)",                     \
		  .text = &qos_name },                                                             \
		{ 'd', .help = "report each step", .flag = &given.debug }, TOOL_TIMEOUT_OPTION
#define HOST_OPTION                                                                                \
	{                                                                                          \
		's', "HOST", "the server", .text = &given.host                                     \
	}
#define ITERATIONS_OPTION                                                                          \
	{                                                                                          \
		'i', "COUNT", "iterations (1000)", .number = &given.iterations, .min = 1,          \
						   .max = INT32_MAX                                \
	}

static struct tool_option server_options[] = { COMMON_OPTIONS, { 0 } };
static struct tool_option quit_options[] = { COMMON_OPTIONS, HOST_OPTION, { 0 } };

static struct tool_option transaction_options[] = {
	COMMON_OPTIONS,
	HOST_OPTION,
	ITERATIONS_OPTION,
	{ 't', "COUNT", "threads (1)", .number = &given.threads, .min = 1, .max = MAX_THREADS },
	{ 'w', "COUNT", "endpoints per thread (1)", .number = &given.endpoints, .min = 1,
	  .max = MAX_CONNECTIONS },
	{ 'V', .help = "validate the data", .flag = &given.validate },
	{ 'P', .help = "poll for completions", .flag = &given.poll },
	{ 'r', .help = "listen with reserved service points", .flag = &given.use_rsp },
	{ 0 },
};

static struct tool_option performance_options[] = {
	COMMON_OPTIONS,
	HOST_OPTION,
	ITERATIONS_OPTION,
	{ 'p', "DEPTH", "operations in flight (as many as possible)", .number = &given.pipeline,
	  .min = 1, .max = INT32_MAX },
	{ 'm', "b|p", "block or poll for completions (b)", .text = &mode_name },
	{ 0 },
};

static struct tool_option limit_options[] = {
	COMMON_OPTIONS,
	{ 'm', "COUNT", "stop at this many objects (1000)", .number = &given.maximum, .min = 1,
	  .max = 1 << 24 },
	{ 'w', "COUNT", "spread them over this many opens of the IA (1)", .number = &given.width,
	  .min = 1, .max = 1000 },
	{ 0 },
};

static struct tool_option functional_options[] = {
	COMMON_OPTIONS,
	{ 'f', "FEATURE", "hwconn, endpoint, pz, mem, connmgt or queryinfo",
	  .text = &given.feature },
	{ 's', "HOST", .help = "has no effect" },
	{ 'i', "COUNT", .help = "has no effect" },
	{ 't', "COUNT", .help = "has no effect" },
	{ 'v', "COUNT", .help = "has no effect" },
	{ 0 },
};

static const char overview[] = "Usage: dapltest -T TYPE [OPTION]... [OPERAND]...\n"
			       "       dapltest -f FILE\n"
			       "Test a DAT provider. With no arguments, run a server.\n\n"
			       "  -T S  server\n"
			       "  -T T  transactions: a list of operations, repeated\n"
			       "  -T P  performance of RDMA writes or reads\n"
			       "  -T Q  tell a server to quit\n"
			       "  -T L  limits of the local adapter\n"
			       "  -T F  functional checks of the local adapter\n\n"
			       "'dapltest -T TYPE --help' lists the options of one type.";

static const char types[] = "STPQLF";
static const struct tool_syntax syntaxes[] = {
	{ "Usage: dapltest -T S [OPTION]...", NULL, server_options, false, EXIT_FAILURE },
	{ "Usage: dapltest -T T -s HOST [OPTION]... OP...",
	  "An OP is: client|server SR|RW|RR [SEGMENT_SIZE [SEGMENTS]] [-f]\n"
	  "The list needs an SR from each side.",
	  transaction_options, true, EXIT_FAILURE },
	{ "Usage: dapltest -T P -s HOST [OPTION]... RW|RR [SEGMENT_SIZE [SEGMENTS]]", NULL,
	  performance_options, true, EXIT_FAILURE },
	{ "Usage: dapltest -T Q -s HOST [OPTION]...", NULL, quit_options, false, EXIT_FAILURE },
	{ "Usage: dapltest -T L [OPTION]... [limit_KIND]...",
	  "A KIND is ia, pz, cno, evd, ep, rsp, psp, lmr, rpost or size_lmr.", limit_options, true,
	  EXIT_FAILURE },
	{ "Usage: dapltest -T F -f FEATURE [OPTION]... [caseN]...", NULL, functional_options, true,
	  EXIT_FAILURE },
};

/* Returns the index of a word among choices such as "a|b", ignoring letter case. */
static int choose(const char *what, const char *word, const char *choices)
{
	const char *choice = choices;

	if (!word)
		tool_refuse("%s (%s) is missing", what, choices);
	for (int place = 0; *choice; place++) {
		size_t length = strcspn(choice, "|");

		if (strlen(word) == length && !strncasecmp(word, choice, length))
			return place;
		choice += length + (choice[length] == '|');
	}
	tool_refuse("%s must be %s, not '%s'", what, choices, word);
}

static bool is_number(const char *word)
{
	return word && isdigit((unsigned char)word[word[0] == '-']);
}

static char **parse_op(char **word, const char *kinds, struct op *op)
{
	op->kind = choose("the operation", *word++, kinds);
	op->segment_size = DEFAULT_SEGMENT_SIZE;
	op->segments = 1;
	if (is_number(*word))
		op->segment_size = tool_number("the segment size", *word++, 1, MAX_OP_BYTES);
	if (is_number(*word))
		op->segments = tool_number("the segment count", *word++, 1, MAX_SEGMENTS);
	if (op->segment_size > MAX_OP_BYTES / op->segments)
		tool_refuse("an operation moves at most %d bytes", MAX_OP_BYTES);
	return word;
}

static bool sends(const struct op *op, bool by_server)
{
	return op->kind == SEND_RECEIVE && op->by_server == by_server;
}

static void check_list(void)
{
	bool client_sends = false;
	bool server_sends = false;

	for (long i = 0; i < given.op_count; i++) {
		const struct op *op = &given.ops[i];
		bool opens_pair = sends(op, false) && i + 1 < given.op_count && sends(op + 1, true);
		bool closes_pair = sends(op, true) && i > 0 && sends(op - 1, false);

		if (op->reap_late && !(opens_pair && op[1].reap_late) &&
		    !(closes_pair && op[-1].reap_late))
			tool_refuse("-f goes on a client SR and on the server SR right after it");
		client_sends |= sends(op, false);
		server_sends |= sends(op, true);
	}
	if (!client_sends || !server_sends)
		tool_refuse("the list needs a %s SR", client_sends ? "server" : "client");
}

static void parse_transaction(char **word)
{
	int limit = MAX_OPS - (given.validate ? VALIDATION_OPS : 0);

	if (connections_of(&given) > MAX_CONNECTIONS)
		tool_refuse("-t times -w is at most %d", MAX_CONNECTIONS);
	do {
		if (given.op_count == limit)
			tool_refuse("the list holds at most %d operations", limit);
		if (*word && **word == '-')
			tool_refuse("%s must come before the list of operations", *word);

		struct op *op = &given.ops[given.op_count++];
		op->by_server = choose("the side", *word++, "client|server");
		word = parse_op(word, "RR|RW|SR", op);
		op->reap_late = *word && !strcmp(*word, "-f");
		word += op->reap_late;
	} while (*word);

	for (int i = 0; i < VALIDATION_OPS && given.validate; i++)
		given.ops[given.op_count++] =
			(struct op){ i != 1, SEND_RECEIVE, 1, DEFAULT_SEGMENT_SIZE, false };
	check_list();
}

static void parse_performance(char **word)
{
	given.poll = choose("-m", mode_name, "b|p");
	given.op_count = 1;
	word = parse_op(word, "RR|RW", &given.ops[0]);
	if (*word)
		tool_refuse("stray argument '%s'", *word);
}

static int parse_type(int argc, char **argv)
{
	if (argc == 1)
		return 0;
	if (!strcmp(argv[1], "--help")) {
		puts(overview);
		exit(EXIT_SUCCESS);
	}
	if (!strcmp(argv[1], "--version"))
		tool_version();
	if (strncmp(argv[1], "-T", 2) != 0)
		tool_refuse("-T TYPE must come first, not '%s'", argv[1]);
	return choose("-T", argv[1][2] ? argv[1] + 2 : argv[2], "S|T|P|Q|L|F");
}

const struct command *parse_command(int argc, char **argv)
{
	int type = parse_type(argc, argv);

	given.type = types[type];
	given.operands = argv + tool_parse(&syntaxes[type], argc, argv);
	given.qos = (1 << choose("-R", qos_name, "BE|HT|LL|EC|PM")) >> 1;
	if (tool_given('T') > 1)
		tool_refuse("-T is given twice");
	if (strchr("TPQ", given.type) && !given.host)
		tool_refuse("-T %c needs -s HOST", given.type);

	if (given.type == 'T')
		parse_transaction(given.operands);
	if (given.type == 'P')
		parse_performance(given.operands);
	return &given;
}
