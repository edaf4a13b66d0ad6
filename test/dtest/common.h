/* SPDX-License-Identifier: BSD-2-Clause */
/* What the four dtest programs share: their roles, the address exchange and two small messages. */
#ifndef TEST_DTEST_COMMON_H
#define TEST_DTEST_COMMON_H

#include "support/channel.h"
#include "support/link.h"
#include "support/options.h"

enum {
	DTEST_QUALIFIER = 45248,
	PRIVATE_DATA_SIZE = 48,
	INDEX_SIZE = 4,
	TRIPLET_SIZE = 16,
	/* The first byte of a message. */
	FROM_CLIENT = 0x55,
	FROM_SERVER = 0xaa,
};

/* This process's end of a test. */
struct end {
	const char *host;
	const char *ia_name;
	bool client;
	bool verbose;
	struct tool_adapter adapter;
	struct tool_scope scope;
	union tool_address peer;
	/* The side channel, from end_open() to end_exchange_addresses(). */
	int channel;
};

extern struct end self;

#define END_OPTIONS                                                                                \
	{ 's', .help = "be the server (the default)" },                                            \
		{ 'h', "HOST", "be a client of the server on HOST", .text = &self.host },          \
		{ 'P', "IA", "the adapter to use (the first that opens)", .text = &self.ia_name }, \
		{ 'v', .help = "report each step", .flag = &self.verbose }, TOOL_TIMEOUT_OPTION

/* Parses the command line, which decides whether this end is the client or the server. */
void end_parse(const char *synopsis, struct tool_option *options, int argc, char **argv);
/*
 * Opens the adapter and a scope. With a side channel, a client first receives the server's address
 * and adapter name, so that it can open the adapter of the same name.
 */
void end_open(bool side_channel);
/*
 * Exchanges addresses and closes the side channel. Call it once this end is listening. The server
 * prints `ready` and waits for its client. If `both_ways`, the client sends its address too.
 */
void end_exchange_addresses(const char *ready, bool both_ways);

const char *end_role(bool client);
/* These two print a line that starts with the process ID. end_step() prints only with -v. */
void end_print(const char *format, ...) TOOL_PRINTF(1);
void end_step(const char *what);
/* Prints how long it took to open, close, create and free. For endpoints it is the average. */
void end_print_times(bool with_pid, long endpoints);

/* The private data of dtest and dtestcm. */
const uint8_t *private_data_of(bool from_client);
void check_private_data(const void *data, DAT_COUNT size);
/* The private data of dtestx and dtestsrq: the index of an endpoint. */
uint32_t parse_index(const void *data, DAT_COUNT size, long limit);

void put_triplet(uint8_t *at, DAT_RMR_TRIPLET triplet);
/* Decodes the peer's triplet. The test fails unless its buffer is as large as ours. */
DAT_RMR_TRIPLET parse_triplet(const uint8_t *at, long size);

/* Starts a buffer with "ROLE RDMA VERB data...", as far as that fits. */
void put_label(const struct tool_buffer *buffer, const char *verb);
void check_label(const struct tool_buffer *buffer, const char *verb);

#endif
