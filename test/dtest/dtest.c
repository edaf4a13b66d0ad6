/* SPDX-License-Identifier: BSD-2-Clause */
/* dtest: sends, RDMA writes and RDMA reads on one connection. */
#include "dtest/dtest.h"

#include <limits.h>
#include <stdlib.h>

enum {
	DEFAULT_SIZE = 4 << 20,
	DEFAULT_COUNT = 1000,
	MAX_QUEUE_DEPTH = 1024,
};

static struct dtest config = { .size = DEFAULT_SIZE, .count = DEFAULT_COUNT, .signal_every = 10 };

static struct tool_option options[] = {
	END_OPTIONS,
	{ 'b', "BYTES", "size of a transfer (4194304; 1 with plain -W)", .number = &config.size,
	  .min = 1, .max = 1 << 30 },
	{ 'B', "COUNT", "RDMA writes, or rounds of -W (1000)", .number = &config.count, .min = 1,
	  .max = INT_MAX },
	{ 'S', "COUNT", "writes per completion (10)", .number = &config.signal_every, .min = 1,
	  .max = INT_MAX },
	{ 'u', .help = "only the client writes", .flag = &config.one_way },
	{ 'w', .help = "run only the stream of writes", .flag = &config.stream_only },
	{ 'W', .help = "run only a ping-pong of writes; put -B after it", .flag = &config.echo },
	{ 'D', .help = "as -W, and validate data", .flag = &config.check_data },
	{ 'a', .help = "with -W or -D, sweep the sizes up to -b", .flag = &config.sweep },
	{ 'i', "BYTES", "as -a, in equal steps (powers of 2)", .number = &config.step, .min = 1,
	  .max = 1 << 30 },
	{ 'p', .help = "poll for completions", .flag = &config.link.waiter.poll },
	{ 'c', .help = "wait for completions on a CNO", .flag = &config.use_cno },
	{ 'd', "SECONDS", "delay the server's accept", .number = &config.accept_delay,
	  .max = 3600 },
	{ 't', .help = "print the time that each kind of call took", .flag = &config.print_times },
	{ 'U', .help = "show this text, and exit with status 244" },
	{ 0 },
};

static void parse(struct dtest *test, int argc, char **argv)
{
	static const char synopsis[] = "Usage: dtest [-s | -h HOST] [OPTION]...\n"
				       "Test sends, RDMA writes and RDMA reads between two ends.";

	end_parse(synopsis, options, argc, argv);
	if (tool_given('U')) {
		tool_help(&(struct tool_syntax){ .synopsis = synopsis, .options = options });
		exit(TOOL_USAGE_STATUS);
	}
	tool_exclude('p', "c");
	tool_exclude('w', "WD");

	test->echo |= test->check_data;
	test->sweep |= test->step != 0;
	if (test->sweep && !test->echo)
		tool_refuse("-%c needs -W or -D", test->step ? 'i' : 'a');
	if (test->echo && !test->sweep && !test->check_data && !tool_given('b'))
		test->size = 1;

	if (test->step > test->size)
		tool_refuse("-i is larger than -b");

	/* uDAPL 2.1's dtest makes the next two adjustments, and both ends must agree on them. */
	test->capacity = test->size;
	while (test->sweep && !test->step && !powerof2(test->capacity))
		test->capacity += test->capacity & -test->capacity;
	if (tool_given('B') && tool_given('B') < MAX(tool_given('W'), tool_given('D'))) {
		test->count = DEFAULT_COUNT;
		end_print("-B counts only after -W or -D; running %ld rounds", test->count);
	}
}

void complete_request(struct dtest *test)
{
	if (test->request_pending)
		tool_complete(&test->link.waiter, test->link.evds.request, "sending to the peer");
	test->request_pending = false;
}

static DAT_LMR_TRIPLET slot(const struct dtest *test, size_t index)
{
	return tool_local(&test->slots, index * TRIPLET_SIZE, TRIPLET_SIZE);
}

void send_triplet(struct dtest *test)
{
	complete_request(test);
	tool_post_send(test->link.ep, slot(test, TRIPLETS));
	test->request_pending = true;
}

void receive_triplet(struct dtest *test)
{
	DAT_EVENT event = tool_receive(&test->link, TRIPLET_SIZE, "the peer's buffer address");
	size_t index = event.event_data.dto_completion_event_data.user_cookie.as_64;

	if (index >= TRIPLETS)
		tool_fail("the peer is out of step; give both ends the same options");
	test->remote = parse_triplet(test->slots.data + index * TRIPLET_SIZE, test->size);
	test->remote.segment_length = test->capacity;
}

static void post_slots(void *argument)
{
	const struct dtest *test = argument;

	for (size_t i = 0; i < TRIPLETS; i++)
		tool_post_receive(test->link.ep, slot(test, i), i);
}

static void create_objects(struct dtest *test)
{
	struct tool_waiter waiter = test->link.waiter;

	test->queue_depth = MIN(MAX_QUEUE_DEPTH, self.adapter.attr.max_dto_per_ep);
	test->local = tool_buffer(&self.scope, test->capacity);
	test->exposed = tool_buffer(&self.scope, test->capacity);
	test->slots = tool_buffer(&self.scope, (size_t)(TRIPLETS + 1) * TRIPLET_SIZE);

	DAT_RMR_TRIPLET offer = tool_remote(&test->exposed);
	offer.segment_length = test->size;
	put_triplet(test->slots.data + (size_t)TRIPLETS * TRIPLET_SIZE, offer);

	test->link =
		tool_link(&self.scope, &(struct tool_shape){ .receives = TRIPLETS + ROUND_TRIPS,
							     .requests = test->queue_depth,
							     .reads = 4 });
	if (test->use_cno) {
		waiter.cno = tool_cno(&self.scope);
		TOOL_CALL(dat_evd_modify_cno, test->link.evds.receive, waiter.cno);
		TOOL_CALL(dat_evd_modify_cno, test->link.evds.request, waiter.cno);
	}
	test->link.waiter = waiter;
	post_slots(test);
}

static void accept_client(struct dtest *test)
{
	DAT_EVD_HANDLE requests = tool_evd(&self.scope, 8, DAT_EVD_CR_FLAG);
	DAT_CR_PARAM param;

	tool_listen(&self.scope, DTEST_QUALIFIER, requests, NULL);
	end_exchange_addresses("Server is waiting for a client", false);

	/*
	 * The client registers its memory before it connects, which takes longer for large sizes.
	 */
	struct tool_waiter waiter = { .grace = (double)test->size / 1e7 };
	DAT_CR_HANDLE request = tool_request(&waiter, requests, &param);
	check_private_data(param.private_data, param.private_data_size);
	tool_sleep((double)test->accept_delay);

	double start = tool_now();
	tool_accept(&test->link, request, private_data_of(false), PRIVATE_DATA_SIZE);
	test->connect_time = tool_now() - start;
}

static void connect_to_server(struct dtest *test)
{
	const struct tool_dest dest = {
		.address = self.peer,
		.qualifier = DTEST_QUALIFIER,
		.data = private_data_of(true),
		.size = PRIVATE_DATA_SIZE,
		.repost = post_slots,
		.argument = test,
	};

	end_exchange_addresses(NULL, false);
	test->link.waiter.grace = (double)test->accept_delay;

	double start = tool_now();
	DAT_CONNECTION_EVENT_DATA accepted =
		tool_connect(&test->link, &dest).event_data.connect_event_data;
	test->connect_time = tool_now() - start;
	test->link.waiter.grace = 0;
	check_private_data(accepted.private_data, accepted.private_data_size);
}

static void report_connection(const struct dtest *test)
{
	DAT_EP_PARAM param;

	TOOL_CALL(dat_ep_query, test->link.ep, DAT_EP_FIELD_ALL, &param);
	end_print("CONNECTED to %s", tool_address_text(param.remote_ia_address_ptr));
}

static void transfer(struct dtest *test)
{
	send_triplet(test);
	receive_triplet(test);

	if (test->echo) {
		echo_writes(test);
		return;
	}
	stream_writes(test);
	if (!test->stream_only && tool_supports(&self.adapter, "DAT_IB_RDMA_READ")) {
		stream_reads(test);
		echo_messages(test);
	}
}

static void run(void *argument)
{
	struct dtest *test = argument;
	double start = tool_now();

	end_open(true);
	create_objects(test);
	if (self.client)
		connect_to_server(test);
	else
		accept_client(test);
	report_connection(test);
	transfer(test);

	/* The server sends the last message of every test, and the client then disconnects. */
	end_step("Disconnecting");
	if (self.client)
		complete_request(test);
	else if (test->request_pending)
		tool_complete_last(&test->link, "sending to the peer");
	tool_disconnect(&test->link, self.client);
	tool_shut_down(&self.scope);

	if (!test->print_times)
		return;
	if (test->read_time > 0)
		end_print("RDMA read: Total=%10.2f usec, %d bursts, itime=%10.2f usec",
			  test->read_time, READS, test->read_time / READS);
	end_print_times(true, 1);
	end_print("connect: %13.2f usec", test->connect_time);
	end_print("TOTAL: %15.2f usec", tool_now() - start);
}

int main(int argc, char **argv)
{
	parse(&config, argc, argv);

	bool passed = tool_try(run, &config, NULL);
	end_print("DAPL Test Complete. %s", passed ? "PASSED" : "FAILED");
	return !passed;
}
