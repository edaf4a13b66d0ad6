/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * datperf's parts. The client chooses the test and sends commands to the server over a control
 * connection. For each size, both ends build a lane, which is a connection with its buffers. They
 * then run passes over it. A pass is a timed run of many operations, followed by a check of the
 * data.
 */
#ifndef TOOLS_DATPERF_DATPERF_H
#define TOOLS_DATPERF_DATPERF_H

#include "support/link.h"

#include <pthread.h>

enum {
	MAX_COUNT = 4000000, /* operations in a pass */
	MAX_SIZE = 1 << 30,
	MAX_WINDOW = 4096,
	MAX_CONNECTIONS = 60000,
	SIGNAL_INTERVAL = 16, /* requests for each completion, with LOOP_SUPPRESS */
};

enum operation {
	SEND,
	WRITE,
	READ,
	FETCH_ADD,
	COMPARE_SWAP,
	DATAGRAM,
	IMMEDIATE,
	CONNECT,
};

struct end;

/* One side's share of `count` operations. */
typedef void pass_fn(struct end *end, long count);

/* A test with no server function needs no peer. The one with no client function is `scale`. */
struct test {
	const char *name;
	pass_fn *client, *server;
	enum operation operation;
	int legs; /* 2 if an operation is answered by another, and half the time is reported */
	bool streams;
	bool one_size;
};

extern const struct test tests[];
extern const size_t test_count;

/* How the timed loops are run. datperf.c describes each. They travel on the control connection. */
enum loop_flag {
	LOOP_WAIT = 1 << 0,
	LOOP_YIELD = 1 << 1,
	LOOP_OVERLAP = 1 << 2,
	LOOP_BURST = 1 << 3,
	LOOP_CNO = 1 << 4,
	LOOP_SRQ = 1 << 5,
	LOOP_SPLIT = 1 << 6,
	LOOP_SUPPRESS = 1 << 7,
	LOOP_TARGET_POLLS = 1 << 8,
	LOOP_DRAIN = 1 << 9,
	LOOP_REAPER = 1 << 10,
	LOOP_SLEEPER = 1 << 11,
	LOOP_ALL = (1 << 12) - 1,
};

/* What both ends must agree on before they build a lane. */
struct workload {
	const struct test *test;
	long size, window;
	unsigned flags; /* enum loop_flag */
};

/* A connection with its buffers, for one workload. */
struct lane {
	struct tool_scope scope;
	struct tool_scope visitors; /* the far ends of idle connections from `idle_ia` */
	struct tool_link link;
	DAT_SRQ_HANDLE srq;
	struct tool_buffer out, in;
	DAT_COUNT segments;
	DAT_LMR_TRIPLET source[2], sink[2];
	size_t sent_size, received_size;
	DAT_RMR_TRIPLET peer_out, peer_in;
	DAT_IB_ADDR_HANDLE peer_ah;
	unsigned flags; /* enum loop_flag */

	uint64_t posted, reaped, last; /* requests, numbered from 0 in each pass */
	uint64_t offered, received;    /* receives */
	uint64_t word;                 /* the value that the next compare-and-swap expects */

	DAT_EVD_HANDLE sleeper_evd;
	pthread_t sleeper;
};

struct end {
	bool client;
	long cpus[2]; /* the client's and the server's, or -1 */
	struct tool_adapter adapter;
	struct tool_adapter idle_ia; /* open only with --idle-ia */
	struct tool_scope scope;
	struct tool_dest dest;
	DAT_EVD_HANDLE requests;

	struct tool_link control;
	struct tool_buffer messages;

	struct workload workload;
	struct lane lane;

	/* The results of the current pass. */
	float *samples; /* microseconds for each operation, if they are timed singly */
	long delivered;
};

/* A line of the report. A figure below zero is left out. */
struct row {
	const char *name, *suffix;
	long size, count;
	double median, p99, p999, mean; /* microseconds */
	double memory;                  /* bytes for each object */
};

/* control.c */
enum opcode {
	BUILD,
	PASS,
	ADD_CONNECTIONS,
	BLOCKING_ROUNDS,
	QUIT,
	REPLY,
};

enum {
	MESSAGE_WORDS = 4
};

struct message {
	enum opcode opcode;
	uint64_t words[MESSAGE_WORDS];
};

void open_control(struct end *end);
void send_message(struct end *end, struct message message);
struct message receive_message(struct end *end);
bool message_pending(struct end *end);
/* The client's calls. serve() does the server's share of each, until the client quits. */
void build_lane(struct end *end, struct workload workload);
/* Returns the microseconds that the operations took. */
double run_pass(struct end *end, long count);
void add_connections(struct end *end, long count);
void run_blocking_rounds(struct end *end, long count);
/* Each command may take `grace` seconds more than the timeout to come. */
void serve(struct end *end, double grace);
void close_end(struct end *end);

/* lane.c */
void lane_open(struct end *end);
void lane_close(struct end *end);
void lane_post_receive(struct lane *lane);
void lane_prepare(struct end *end, long count, unsigned seed);
void lane_verify(const struct end *end, unsigned seed);
/* Connects this many more endpoints, which use the lane's EVDs and then stay silent. */
void lane_add_connections(struct end *end, long count);
void connect_end(struct end *end, struct tool_link *link);

/* passes.c */
/* The loop flags that mean something to this test. */
unsigned flags_of(const struct test *test);
/* Ends sample i, unless that is -1, and begins the next. */
void take_sample(struct end *end, long i, double *last);
/* Tells a server that is making no call that the pass is over. */
void release_server(struct end *end);
void blocking_rounds(struct end *end, long count);

/* local.c */
void pin_thread(long cpu);
pthread_t start_thread(void *(*body)(void *), void *argument);
pass_fn register_pass, copy_pass, cache_line_pass;
void measure_scaling(struct end *end, long most);

/* report.c */
void report_open(bool csv, const char *adapter);
void report(const struct row *row);
/* Sorts the samples, and sets the row's percentiles. */
void summarize(struct row *row, float *samples, long count);
struct row blank_row(const char *name, const char *suffix, long size, long count, double elapsed);

#endif
