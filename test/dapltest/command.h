/* SPDX-License-Identifier: BSD-2-Clause */
/* A test, as a command line or a client describes it. */
#ifndef TEST_DAPLTEST_COMMAND_H
#define TEST_DAPLTEST_COMMAND_H

#include "support/tool.h"

enum {
	MAX_OPS = 100,
	/* With validation, the list ends with this many messages that keep the ends in step. */
	VALIDATION_OPS = 3,
	MAX_THREADS = 1000,
	MAX_CONNECTIONS = 4096,
	MAX_SEGMENTS = 256,
	MAX_OP_BYTES = 1 << 30,
};

/* These numbers go on the wire. */
enum op_kind {
	RDMA_READ = 0,
	RDMA_WRITE = 1,
	SEND_RECEIVE = 2,
};

struct op {
	bool by_server;
	enum op_kind kind;
	long segments, segment_size;
	/* The client collects this send's completion only after the answer. */
	bool reap_late;
};

struct command {
	/* One of S, T, P, Q, L and F. */
	char type;
	const char *host, *ia_name;
	long qualifier;
	DAT_QOS qos;
	bool debug;

	long iterations, threads, endpoints;
	/* The pipeline's depth. 0 means as deep as the adapter allows. */
	long pipeline;
	bool use_rsp, validate, poll;
	long op_count;
	struct op ops[MAX_OPS];

	/* These are for the limit test and the functional test. */
	long maximum, width;
	const char *feature;
	char **operands;
};

static inline size_t op_size(const struct op *op)
{
	return (size_t)op->segments * op->segment_size;
}

static inline long connections_of(const struct command *command)
{
	return command->type == 'Q' ? 0 : command->threads * command->endpoints;
}

/* Ends the process if the command line is bad. */
const struct command *parse_command(int argc, char **argv);

#endif
