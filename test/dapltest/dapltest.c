/* SPDX-License-Identifier: BSD-2-Clause */
/* dapltest: transaction, performance, limit and functional tests. */
#include "dapltest/dapltest.h"

#include "dapltest/arguments.h"
#include "support/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool attempt(void (*body)(void *), void *argument)
{
	struct tool_failure failure;
	bool passed = tool_try(body, argument, &failure);

	if (!passed)
		printf("Test Error: %s\n", failure.text);
	return passed;
}

void note_step(const struct command *command, const char *what)
{
	if (command->debug)
		printf("Dapltest: %s\n", what);
}

const char *op_name(const struct op *op)
{
	static const char *const names[] = {
		[RDMA_READ] = "RDMA_READ",
		[RDMA_WRITE] = "RDMA_WRITE",
		[SEND_RECEIVE] = "SEND_RECV",
	};

	return names[op->kind];
}

struct op_memory op_memory(struct tool_scope *scope, const struct op *op)
{
	struct op_memory memory = {
		.buffer = tool_buffer(scope, op_size(op)),
		.segments = tool_array(scope, op->segments, sizeof(DAT_LMR_TRIPLET)),
	};

	for (long i = 0; i < op->segments; i++)
		memory.segments[i] =
			tool_local(&memory.buffer, i * op->segment_size, op->segment_size);
	return memory;
}

void post_op(DAT_EP_HANDLE ep, const struct op *op, const struct op_memory *memory)
{
	DAT_COUNT count = (DAT_COUNT)op->segments;

	if (op->kind == RDMA_READ)
		TOOL_CALL(dat_ep_post_rdma_read, ep, count, memory->segments, tool_cookie(0),
			  &memory->remote, DAT_COMPLETION_DEFAULT_FLAG);
	else if (op->kind == RDMA_WRITE)
		TOOL_CALL(dat_ep_post_rdma_write, ep, count, memory->segments, tool_cookie(0),
			  &memory->remote, DAT_COMPLETION_DEFAULT_FLAG);
	else
		TOOL_CALL(dat_ep_post_send, ep, count, memory->segments, tool_cookie(0),
			  DAT_COMPLETION_DEFAULT_FLAG);
}

/* Refuses a test so large that the kernel might kill the server for lack of memory. */
static void check_memory(const struct command *command)
{
	double limit = (double)sysconf(_SC_PHYS_PAGES) * getpagesize() / 2;
	double bytes = 0;

	for (long i = 0; i < command->op_count; i++)
		bytes += (double)(op_size(&command->ops[i]) + getpagesize()) *
			 (double)connections_of(command);
	if (bytes > limit)
		tool_fail("the test needs %.0f MB, more than half this machine's memory",
			  bytes / 1e6);
}

void prepare_test(struct session *session)
{
	check_memory(&session->command);
	if (session->command.type == 'T')
		prepare_transaction(session);
	else if (session->command.type == 'P')
		prepare_performance(session);
}

void run_test(struct session *session)
{
	if (session->command.type == 'T')
		run_transaction(session);
	else if (session->command.type == 'P')
		run_performance(session);
}

static const struct command *parse_file(int argc, char **argv)
{
	static char text[MAX_ARGUMENT_FILE + 1];
	static char *words[MAX_ARGUMENT_FILE / 2 + 3];
	int count;

	if (argc != 3)
		tool_refuse("-f takes one file, and no other argument goes with it");

	FILE *file = fopen(argv[2], "re");
	size_t size = file ? fread(text, 1, sizeof(text), file) : 0;
	if (!file || ferror(file))
		tool_refuse("%s: %s", argv[2], strerror(errno));
	fclose(file);

	const char *fault = split_arguments(text, size, words + 1, &count);
	if (fault)
		tool_refuse("%s: %s", argv[2], fault);
	words[0] = argv[0];
	return parse_command(count + 1, words);
}

struct job {
	const struct command *command;
	bool passed;
};

static void run(void *argument)
{
	struct job *job = argument;

	if (job->command->type == 'S')
		job->passed = run_server(job->command);
	else if (job->command->type == 'L')
		job->passed = run_limits(job->command);
	else if (job->command->type == 'F')
		job->passed = run_functional(job->command);
	else
		job->passed = run_client(job->command);
}

int main(int argc, char **argv)
{
	bool from_file = argc > 1 && !strcmp(argv[1], "-f");
	struct job job = { from_file ? parse_file(argc, argv) : parse_command(argc, argv), false };

	attempt(run, &job);
	return !job.passed;
}
