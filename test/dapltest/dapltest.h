/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of dapltest. */
#ifndef TEST_DAPLTEST_DAPLTEST_H
#define TEST_DAPLTEST_DAPLTEST_H

#include "dapltest/wire.h"
#include "support/link.h"

/* One end of one client's test. */
struct session {
	struct command command;
	struct tool_scope scope;
	bool is_server;
	bool peer_is_little_endian;
	/* The test's connections use the qualifiers from this one up. */
	uint32_t first_qualifier;
	/* Only a client fills this in. */
	union tool_address server;
	/* The state of the transaction or performance test. */
	void *test;
};

/* An operation's memory, cut into its segments. */
struct op_memory {
	struct tool_buffer buffer;
	DAT_LMR_TRIPLET *segments;
	/* For RDMA that this end starts. */
	DAT_RMR_TRIPLET remote;
};

/* These create a test's objects. On the server they also start listening. */
void prepare_test(struct session *session);
void run_test(struct session *session);

void prepare_transaction(struct session *session);
void run_transaction(struct session *session);
void prepare_performance(struct session *session);
void run_performance(struct session *session);

/* Each of these returns whether its test passed, or fails through tool_fail(). */
bool run_server(const struct command *command);
bool run_client(const struct command *command);
bool run_limits(const struct command *command);
bool run_functional(const struct command *command);

/* As tool_try(), printing the reason for a failure. */
bool attempt(void (*body)(void *), void *argument);
/* Prints only with -d. */
void note_step(const struct command *command, const char *what);

const char *op_name(const struct op *op);
struct op_memory op_memory(struct tool_scope *scope, const struct op *op);
void post_op(DAT_EP_HANDLE ep, const struct op *op, const struct op_memory *memory);

#endif
