/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transaction test: both ends go through one list of operations, many times over.
 *
 * On each connection the client and then the server send a record of their memory; the server and
 * then the client send a message to start, and again to stop. A thread takes each operation on all
 * its connections together.
 */
#include "dapltest/dapltest.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum {
	RECORDS_SIZE = MAX_OPS * MEMORY_RECORD_SIZE,
	SIGNAL_SIZE = 64,
	/* The layout of a connection's buffer for control messages. */
	OUR_RECORDS = 0,
	PEER_RECORDS = OUR_RECORDS + RECORDS_SIZE,
	OUR_SIGNAL = PEER_RECORDS + RECORDS_SIZE,
	PEER_SIGNAL = OUR_SIGNAL + SIGNAL_SIZE,
	MESSAGES_SIZE = PEER_SIGNAL + SIGNAL_SIZE,
};

struct connection {
	struct tool_link link;
	DAT_EVD_HANDLE requests;
	struct tool_buffer messages;
	struct op_memory *ops;
};

struct worker {
	const struct session *session;
	const struct command *command;
	struct transaction *test;
	/* Its connections, which start at number `first` of the test's. */
	struct connection *begin, *end;
	long first;
	pthread_t thread;
	double start_time, end_time;
};

struct transaction {
	struct worker *workers;
	atomic_long ready;
	atomic_bool failed;
};

static bool is_ours(const struct worker *worker, const struct op *op)
{
	return op->by_server == worker->session->is_server;
}

static bool is_source(const struct worker *worker, const struct op *op)
{
	return is_ours(worker, op) != (op->kind == RDMA_READ);
}

static void post_opening_receives(void *argument)
{
	const struct connection *conn = argument;

	tool_post_receive(conn->link.ep, tool_local(&conn->messages, PEER_RECORDS, RECORDS_SIZE),
			  0);
	tool_post_receive(conn->link.ep, tool_local(&conn->messages, PEER_SIGNAL, SIGNAL_SIZE), 0);
}

static void prepare_connection(struct session *session, struct connection *conn, long number)
{
	const struct command *command = &session->command;
	struct tool_shape shape = { .receives = command->op_count + 3, .requests = 4, .reads = 4 };
	struct tool_scope *scope = &session->scope;
	double busy = 0;

	conn->messages = tool_buffer(scope, MESSAGES_SIZE);
	conn->ops = tool_array(scope, command->op_count, sizeof(*conn->ops));
	for (long i = 0; i < command->op_count; i++) {
		conn->ops[i] = op_memory(scope, &command->ops[i]);
		shape.segments = MAX(shape.segments, command->ops[i].segments);
		busy += tool_time_for((double)connections_of(command),
				      (double)op_size(&command->ops[i]));
	}
	conn->link = tool_link(scope, &shape);
	conn->link.waiter = (struct tool_waiter){ .poll = command->poll, .grace = busy };
	post_opening_receives(conn);

	if (session->is_server) {
		conn->requests = tool_evd(scope, 4, DAT_EVD_CR_FLAG);
		tool_listen(scope, (DAT_CONN_QUAL)session->first_qualifier + number, conn->requests,
			    command->use_rsp ? conn->link.ep : DAT_HANDLE_NULL);
	}
}

void prepare_transaction(struct session *session)
{
	const struct command *command = &session->command;
	struct tool_scope *scope = &session->scope;
	struct transaction *test = tool_array(scope, 1, sizeof(*test));
	struct connection *all = tool_array(scope, connections_of(command), sizeof(*all));

	session->test = test;
	test->workers = tool_array(scope, command->threads, sizeof(*test->workers));
	for (long i = 0; i < command->threads; i++) {
		long first = i * command->endpoints;

		test->workers[i] = (struct worker){ .session = session,
						    .command = command,
						    .test = test,
						    .begin = all + first,
						    .end = all + first + command->endpoints,
						    .first = first };
	}
	for (long i = 0; i < connections_of(command); i++)
		prepare_connection(session, &all[i], i);
}

static uint64_t qualifier_of(const struct worker *worker, const struct connection *conn)
{
	return (uint64_t)worker->session->first_qualifier + worker->first + (conn - worker->begin);
}

static void join_peer(const struct worker *worker, struct connection *conn)
{
	/* uDAPL 2.1's server expects exactly this private data. */
	static const char private_data[] = "DAPL and RDMA rule! Test 4321.";
	const DAT_COUNT size = sizeof(private_data) - 1;
	DAT_CR_PARAM param;

	if (!worker->session->is_server) {
		tool_connect(&conn->link, &(struct tool_dest){ worker->session->server,
							       qualifier_of(worker, conn),
							       worker->command->qos, private_data,
							       size, post_opening_receives, conn });
		return;
	}

	struct tool_waiter waiter = { .grace = conn->link.waiter.grace };
	DAT_CR_HANDLE request = tool_request(&waiter, conn->requests, &param);
	if (param.private_data_size < size || memcmp(param.private_data, private_data, size) != 0) {
		dat_cr_reject(request, 0, NULL);
		tool_fail("a connection request has the wrong private data");
	}
	TOOL_CALL(dat_cr_accept, request, worker->command->use_rsp ? NULL : conn->link.ep, 0, NULL);
	tool_established(&conn->link);
}

static void trade_memory(const struct worker *worker, struct connection *conn)
{
	const struct command *command = worker->command;
	DAT_LMR_TRIPLET ours = tool_local(&conn->messages, OUR_RECORDS, RECORDS_SIZE);

	/* Records travel in the byte order of their reader. */
	for (long i = 0; i < command->op_count; i++)
		if (command->ops[i].kind != SEND_RECEIVE && !is_ours(worker, &command->ops[i]))
			encode_memory(conn->messages.data + OUR_RECORDS + i * MEMORY_RECORD_SIZE,
				      tool_remote(&conn->ops[i].buffer),
				      worker->session->peer_is_little_endian);

	if (!worker->session->is_server)
		tool_send(&conn->link, ours, "sending our memory records");
	tool_receive(&conn->link, RECORDS_SIZE, "the peer's memory records");
	if (worker->session->is_server)
		tool_send(&conn->link, ours, "sending our memory records");

	for (long i = 0; i < command->op_count; i++)
		conn->ops[i].remote =
			decode_memory(conn->messages.data + PEER_RECORDS + i * MEMORY_RECORD_SIZE,
				      op_size(&command->ops[i]), HOST_IS_LITTLE_ENDIAN);
}

static void post_op_receive(const struct connection *conn, const struct op *op, long index)
{
	TOOL_CALL(dat_ep_post_recv, conn->link.ep, (DAT_COUNT)op->segments,
		  conn->ops[index].segments, tool_cookie(index), DAT_COMPLETION_DEFAULT_FLAG);
}

static void send_signals(const struct worker *worker, bool last)
{
	for (struct connection *conn = worker->begin; conn < worker->end; conn++)
		tool_post_send(conn->link.ep, tool_local(&conn->messages, OUR_SIGNAL, SIGNAL_SIZE));
	for (struct connection *conn = worker->begin; conn < worker->end; conn++) {
		if (last)
			tool_complete_last(&conn->link, "sending the stop signal");
		else
			tool_complete(&conn->link.waiter, conn->link.evds.request,
				      "sending a signal");
	}
}

static void receive_signals(const struct worker *worker, const char *what)
{
	for (struct connection *conn = worker->begin; conn < worker->end; conn++)
		tool_receive(&conn->link, SIGNAL_SIZE, what);
}

/* Waits up to ten seconds for the other threads, so that they all run at the same time. */
static void await_other_threads(const struct worker *worker)
{
	struct transaction *test = worker->test;
	double deadline = tool_now() + 10e6;

	test->ready++;
	while (test->ready < worker->command->threads && !test->failed && tool_now() < deadline)
		tool_sleep(0.001);
}

static void start_together(struct worker *worker)
{
	if (worker->session->is_server)
		send_signals(worker, false);
	receive_signals(worker, "the peer's start signal");
	if (!worker->session->is_server)
		await_other_threads(worker);
	worker->start_time = tool_now();
	if (!worker->session->is_server)
		send_signals(worker, false);
}

static void stop_together(const struct worker *worker)
{
	if (worker->session->is_server)
		send_signals(worker, false);
	receive_signals(worker, "the peer's stop signal");
	if (!worker->session->is_server)
		send_signals(worker, true);
	for (struct connection *conn = worker->begin; conn < worker->end; conn++)
		tool_disconnect(&conn->link, !worker->session->is_server);
}

static long validated_ops(const struct command *command)
{
	return command->validate ? command->op_count - VALIDATION_OPS : 0;
}

static void fill_sources(const struct worker *worker, const struct connection *conn, long iteration)
{
	for (long i = 0; i < validated_ops(worker->command); i++)
		if (is_source(worker, &worker->command->ops[i]))
			memset(conn->ops[i].buffer.data, (uint8_t)(iteration + 1),
			       conn->ops[i].buffer.size);
}

static void check_sinks(const struct worker *worker, const struct connection *conn, long iteration)
{
	uint8_t due = (uint8_t)(iteration + 1);

	for (long i = 0; i < validated_ops(worker->command); i++) {
		const struct op *op = &worker->command->ops[i];
		const struct tool_buffer *buffer = &conn->ops[i].buffer;
		size_t at = 0;

		if (is_source(worker, op))
			continue;
		while (at < buffer->size && buffer->data[at] == due)
			at++;
		if (at == buffer->size)
			continue;
		printf("Test[%llx]: Validation Error :: %s\n",
		       (unsigned long long)qualifier_of(worker, conn), op_name(op));
		tool_fail("iteration %ld, operation %ld: byte %zu is %#x where %#x was due",
			  iteration, i, at, buffer->data[at], due);
	}
}

static void reap_op(const struct worker *worker, const struct op *op)
{
	for (struct connection *conn = worker->begin; conn < worker->end; conn++)
		tool_complete_bytes(&conn->link.waiter, conn->link.evds.request, op_size(op),
				    op_name(op));
}

static void take_op(const struct worker *worker, long index, bool last_iteration)
{
	const struct op *op = &worker->command->ops[index];
	bool is_client = !worker->session->is_server;

	if (is_ours(worker, op)) {
		for (struct connection *conn = worker->begin; conn < worker->end; conn++)
			post_op(conn->link.ep, op, &conn->ops[index]);
		if (!is_client || !op->reap_late)
			reap_op(worker, op);
	} else if (op->kind == SEND_RECEIVE) {
		for (struct connection *conn = worker->begin; conn < worker->end; conn++) {
			tool_receive(&conn->link, op_size(op), "the peer's SEND_RECV");
			if (!last_iteration)
				post_op_receive(conn, op, index);
		}
		/* The command line puts -f only on a client's send and the answer to it. */
		if (is_client && op->reap_late)
			reap_op(worker, op - 1);
	}
}

static void iterate(const struct worker *worker, long iteration)
{
	const struct command *command = worker->command;
	bool last = iteration + 1 == command->iterations;
	/* After this operation the peer waits for us, so our buffers can be checked safely. */
	long checkpoint = validated_ops(command) + worker->session->is_server;

	for (struct connection *conn = worker->begin; conn < worker->end && last; conn++)
		tool_post_receive(conn->link.ep,
				  tool_local(&conn->messages, PEER_SIGNAL, SIGNAL_SIZE), 0);

	for (long i = 0; i < command->op_count; i++) {
		take_op(worker, i, last);
		if (!command->validate || i != checkpoint)
			continue;
		for (struct connection *conn = worker->begin; conn < worker->end; conn++) {
			check_sinks(worker, conn, iteration);
			fill_sources(worker, conn, iteration + 1);
		}
	}
}

static void work(void *argument)
{
	struct worker *worker = argument;
	const struct command *command = worker->command;

	for (struct connection *conn = worker->begin; conn < worker->end; conn++) {
		fill_sources(worker, conn, 0);
		join_peer(worker, conn);
		trade_memory(worker, conn);
		for (long i = 0; i < command->op_count; i++)
			if (command->ops[i].kind == SEND_RECEIVE &&
			    !is_ours(worker, &command->ops[i]))
				post_op_receive(conn, &command->ops[i], i);
	}
	note_step(command, "a thread's endpoints are connected");

	start_together(worker);
	for (long i = 0; i < command->iterations; i++) {
		if (worker->test->failed)
			tool_fail("stopping, as another thread did");
		iterate(worker, i);
		if (!worker->first && !worker->session->is_server)
			tool_progress("Iterations", i + 1, command->iterations);
	}
	worker->end_time = tool_now();
	stop_together(worker);
}

static void *worker_thread(void *argument)
{
	struct worker *worker = argument;

	if (attempt(work, worker))
		return NULL;

	/* Disconnecting is the only way to tell the peer that this end has failed. */
	worker->test->failed = true;
	for (struct connection *conn = worker->begin; conn < worker->end; conn++)
		dat_ep_disconnect(conn->link.ep, DAT_CLOSE_ABRUPT_FLAG);
	return NULL;
}

static void print_volume(const char *label, double bytes, double seconds)
{
	printf("Total %-10s : %10.2f MB - %10.2f MB/Sec\n", label, bytes / 1e6,
	       bytes / 1e6 / seconds);
}

static void print_statistics(const struct command *command, const struct worker *workers)
{
	double rounds = (double)command->iterations * (double)connections_of(command);
	double start = workers[0].start_time;
	double end = workers[0].end_time;
	double sent = 0, received = 0, read = 0, written = 0;

	for (long i = 1; i < command->threads; i++) {
		start = MIN(start, workers[i].start_time);
		end = MAX(end, workers[i].end_time);
	}
	for (const struct op *op = command->ops; op < command->ops + command->op_count; op++) {
		double *total = op->kind == RDMA_READ    ? &read
				: op->kind == RDMA_WRITE ? &written
				: op->by_server          ? &received
							 : &sent;

		*total += rounds * (double)op_size(op);
	}

	double seconds = (end - start) / 1e6;
	printf("----- Stats ---- : %ld threads, %ld EPs\n", command->threads, command->endpoints);
	printf("Total WQE        : %10.2f WQE/Sec\n", rounds * (double)command->op_count / seconds);
	printf("Total Time       : %10.2f sec\n", seconds);
	print_volume("Send", sent, seconds);
	print_volume("Recv", received, seconds);
	print_volume("RDMA Read", read, seconds);
	print_volume("RDMA Write", written, seconds);
}

void run_transaction(struct session *session)
{
	struct transaction *test = session->test;
	struct worker *workers = test->workers;
	long started = 0;
	int error = 0;

	while (started < session->command.threads && !error) {
		error = pthread_create(&workers[started].thread, NULL, worker_thread,
				       &workers[started]);
		started += !error;
	}
	if (error)
		test->failed = true;
	for (long i = 0; i < started; i++)
		pthread_join(workers[i].thread, NULL);

	if (error)
		tool_fail("starting thread %ld: %s", started + 1, strerror(error));
	if (test->failed)
		tool_fail("the transaction test did not finish");
	if (!session->is_server)
		print_statistics(&session->command, workers);
}
