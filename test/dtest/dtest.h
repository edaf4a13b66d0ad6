/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of a dtest run. */
#ifndef TEST_DTEST_DTEST_H
#define TEST_DTEST_DTEST_H

#include "dtest/common.h"

enum {
	ROUND_TRIPS = 100,
	READS = 4,
	/* The most triplets that one end sends. */
	TRIPLETS = 3,
};

struct dtest {
	long size, count, signal_every, step, accept_delay;
	bool one_way, stream_only, echo, check_data, sweep, use_cno, print_times;

	struct tool_link link;
	/* The size of a buffer: `size`, but a sweep of powers of two rounds that up. */
	long capacity;
	long queue_depth;
	/* The peer writes to and reads from `exposed`; all that we post uses `local`. */
	struct tool_buffer local, exposed;
	DAT_RMR_TRIPLET remote;
	/* TRIPLETS slots for the peer's triplets, then one for ours. */
	struct tool_buffer slots;
	/* A completion is collected just before the next post, so a round trip waits only once. */
	bool request_pending;

	double connect_time, read_time;
};

void complete_request(struct dtest *test);
void send_triplet(struct dtest *test);
void receive_triplet(struct dtest *test);

void stream_writes(struct dtest *test);
void stream_reads(struct dtest *test);
void echo_messages(struct dtest *test);
void echo_writes(struct dtest *test);

#endif
