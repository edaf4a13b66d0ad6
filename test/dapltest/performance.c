/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The performance test. The server sends a record of its memory and waits for a closing message.
 * The client works on that memory in a pipeline for bandwidth, then singly for latency.
 */
#include "dapltest/dapltest.h"

#include <time.h>

/* Times in microseconds. */
struct series {
	double total, max, min;
	long count;
};

struct performance {
	struct tool_link link;
	DAT_EVD_HANDLE requests;
	/* Holds the server's memory record and the client's closing message, of the same size. */
	struct tool_buffer messages;
	struct op_memory memory;
	long depth;

	double time, cpu_time;
	struct series latency, post, reap;
};

static DAT_LMR_TRIPLET receive_segment(const struct performance *test)
{
	return tool_local(&test->messages, 0, MEMORY_RECORD_SIZE);
}

static DAT_LMR_TRIPLET send_segment(const struct performance *test)
{
	return tool_local(&test->messages, MEMORY_RECORD_SIZE, MEMORY_RECORD_SIZE);
}

static void post_receive(void *argument)
{
	const struct performance *test = argument;

	tool_post_receive(test->link.ep, receive_segment(test), 0);
}

static long pipeline_depth(const struct command *command, const DAT_IA_ATTR *limits)
{
	long depth = MIN(command->iterations, MIN(limits->max_dto_per_ep, limits->max_evd_qlen));

	if (command->ops[0].kind == RDMA_READ)
		depth = MIN(depth, MAX(limits->max_rdma_read_per_ep_in, 1));
	return command->pipeline ? MIN(depth, command->pipeline) : depth;
}

void prepare_performance(struct session *session)
{
	struct tool_scope *scope = &session->scope;
	struct performance *test = tool_array(scope, 1, sizeof(*test));
	const struct op *op = &session->command.ops[0];

	session->test = test;
	test->depth = pipeline_depth(&session->command, &scope->adapter->attr);
	test->messages = tool_buffer(scope, 2 * MEMORY_RECORD_SIZE);
	test->memory = op_memory(scope, op);
	test->link = tool_link(scope, &(struct tool_shape){
					      .requests = session->is_server ? 1 : test->depth,
					      .segments = op->segments,
					      .reads = op->kind == RDMA_READ ? test->depth : 1,
				      });
	post_receive(test);
	if (session->is_server) {
		test->requests = tool_evd(scope, 4, DAT_EVD_CR_FLAG);
		tool_listen(scope, session->first_qualifier, test->requests, NULL);
	}
}

/* Records are big-endian, unless both ends are little-endian. */
static bool record_order(const struct session *session)
{
	return HOST_IS_LITTLE_ENDIAN && session->peer_is_little_endian;
}

static void serve(const struct session *session, struct performance *test)
{
	const struct command *command = &session->command;
	DAT_CR_PARAM param;

	tool_accept(&test->link, tool_request(&test->link.waiter, test->requests, &param), NULL, 0);
	encode_memory(test->messages.data + MEMORY_RECORD_SIZE, tool_remote(&test->memory.buffer),
		      record_order(session));
	tool_send(&test->link, send_segment(test), "sending our memory record");

	/*
	 * The server can see the client's writes arrive, and so knows that it is alive. It cannot
	 * see reads, so it allows time for all of them.
	 */
	bool writes = command->ops[0].kind == RDMA_WRITE;
	test->link.waiter = (struct tool_waiter){
		.heartbeat = writes ? test->memory.buffer.data : NULL,
		.grace = tool_time_for(writes ? 1 : 2 * (double)command->iterations,
				       (double)op_size(&command->ops[0])),
	};
	tool_receive(&test->link, MEMORY_RECORD_SIZE, "the client's closing message");
	test->link.waiter = (struct tool_waiter){ 0 };
}

/* Adds the time since *clock to the series, and sets *clock to now. */
static void lap(struct series *series, double *clock)
{
	double now = tool_now();
	double time = now - *clock;

	series->min = series->count++ ? MIN(series->min, time) : time;
	series->max = MAX(series->max, time);
	series->total += time;
	*clock = now;
}

static double mean(const struct series *series)
{
	return series->total / (double)series->count;
}

static double cpu_now(void)
{
	return (double)clock() * 1e6 / CLOCKS_PER_SEC;
}

static void complete_op(struct performance *test, const struct op *op)
{
	tool_complete_bytes(&test->link.waiter, test->link.evds.request, op_size(op), op_name(op));
}

static void measure_bandwidth(const struct command *command, struct performance *test)
{
	double cpu_start = cpu_now();
	double start = tool_now();
	double clock = start;
	long posted = 0;

	for (long done = 0; done < command->iterations; done++) {
		for (; posted < command->iterations && posted - done < test->depth; posted++) {
			post_op(test->link.ep, &command->ops[0], &test->memory);
			lap(&test->post, &clock);
		}
		complete_op(test, &command->ops[0]);
		lap(&test->reap, &clock);
		tool_progress("Bandwidth", done + 1, command->iterations);
	}
	test->time = clock - start;
	test->cpu_time = cpu_now() - cpu_start;
}

static void measure_latency(const struct command *command, struct performance *test)
{
	double clock = tool_now();

	for (long done = 0; done < command->iterations; done++) {
		post_op(test->link.ep, &command->ops[0], &test->memory);
		complete_op(test, &command->ops[0]);
		lap(&test->latency, &clock);
		tool_progress("Latency", done + 1, command->iterations);
	}
}

static void measure(const struct session *session, struct performance *test)
{
	const struct command *command = &session->command;
	size_t size = op_size(&command->ops[0]);

	tool_connect(&test->link,
		     &(struct tool_dest){ session->server, session->first_qualifier, command->qos,
					  .repost = post_receive, .argument = test });
	tool_receive(&test->link, MEMORY_RECORD_SIZE, "the server's memory record");
	test->memory.remote = decode_memory(test->messages.data, size, record_order(session));

	test->link.waiter.poll = command->poll;
	test->link.waiter.grace = tool_time_for(1, (double)size);
	measure_bandwidth(command, test);
	measure_latency(command, test);
	tool_post_send(test->link.ep, send_segment(test));
	tool_complete_last(&test->link, "sending the closing message");
}

static void print_series(const char *title, const struct series *series)
{
	printf("\n%s\n", title);
	printf("    Arithmetic mean      : %.2f us\n", mean(series));
	printf("    maximum              : %.2f us\n", series->max);
	printf("    minimum              : %.2f us\n", series->min);
}

static void print_statistics(const struct command *command, const struct performance *test)
{
	const struct op *op = &command->ops[0];
	const char *code = op->kind == RDMA_READ ? "RR" : "RW";
	double seconds = test->time / 1e6;
	double megabytes = (double)command->iterations * (double)op_size(op) / (1 << 20);
	double rate = (double)command->iterations / seconds;
	double cpu = 100 * test->cpu_time / test->time;

	printf("\n------------------------- Statistics -------------------------\n");
	printf("    Mode                 : %s\n", command->poll ? "polling" : "blocking");
	printf("    Operation Type       : %s\n", code);
	printf("    Number of Operations : %ld\n", command->iterations);
	printf("    Segment Size         : %ld\n", op->segment_size);
	printf("    Number of Segments   : %ld\n", op->segments);
	printf("    Pipeline Length      : %ld\n\n", test->depth);
	printf("    Total Time           : %.2f sec\n", seconds);
	printf("    Total Data Exchanged : %.2f MB\n", megabytes);
	printf("    CPU Utilization      : %.2f\n", cpu);
	printf("    Operation Throughput : %.2f ops/sec\n", rate);
	printf("    Bandwidth            : %.2f MB/sec\n", megabytes / seconds);
	print_series("Latency", &test->latency);
	print_series("Time Per Post", &test->post);
	print_series("Time Per Reap", &test->reap);
	printf("\nraw: %s, %ld, %ld, %ld, %ld, %.2f, %.2f, %.2f, %.2f, %.2f, %.2f\n", code,
	       command->iterations, op->segment_size, op->segments, test->depth, cpu, rate,
	       megabytes / seconds, mean(&test->latency), mean(&test->post), mean(&test->reap));
}

void run_performance(struct session *session)
{
	struct performance *test = session->test;

	if (session->is_server)
		serve(session, test);
	else
		measure(session, test);
	tool_disconnect(&test->link, !session->is_server);
	if (!session->is_server)
		print_statistics(&session->command, test);
}
