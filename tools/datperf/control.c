/* SPDX-License-Identifier: BSD-2-Clause */
/* The control connection, and each command as both ends carry it out. */
#include "datperf.h"

#include <string.h>

static const char protocol[] = "datperf 1";

enum {
	MESSAGE_SIZE = 8 * (1 + MESSAGE_WORDS),
	RECEIVES = 4, /* no more than two messages are ever under way */
};

static void post_slot(struct end *end, uint64_t slot)
{
	tool_post_receive(end->control.ep,
			  tool_local(&end->messages, slot * MESSAGE_SIZE, MESSAGE_SIZE), slot);
}

static void post_receives(void *end)
{
	for (int slot = 0; slot < RECEIVES; slot++)
		post_slot(end, slot);
}

static DAT_CR_HANDLE await_client(struct end *end)
{
	struct tool_waiter waiter = { .grace = TOOL_FOREVER };

	for (;;) {
		DAT_CR_PARAM param;
		DAT_CR_HANDLE request = tool_request(&waiter, end->requests, &param);

		if (param.private_data_size >= (int)sizeof(protocol) &&
		    !memcmp(param.private_data, protocol, sizeof(protocol)))
			return request;
		fprintf(stderr, "datperf: rejected a peer that is not \"%s\"\n", protocol);
		TOOL_CALL(dat_cr_reject, request, 0, NULL);
	}
}

void open_control(struct end *end)
{
	struct tool_dest dest = end->dest;

	end->control = tool_link(&end->scope, &(struct tool_shape){ .receives = RECEIVES });
	end->messages = tool_buffer(&end->scope, (size_t)(RECEIVES + 1) * MESSAGE_SIZE);
	post_receives(end);
	if (!end->client) {
		tool_accept(&end->control, await_client(end), NULL, 0);
		return;
	}
	dest.data = protocol;
	dest.size = sizeof(protocol);
	dest.repost = post_receives;
	dest.argument = end;
	tool_connect(&end->control, &dest);
}

void send_message(struct end *end, struct message message)
{
	const size_t offset = (size_t)RECEIVES * MESSAGE_SIZE;
	uint8_t *bytes = end->messages.data + offset;

	tool_put(bytes, 8, message.opcode, false);
	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		tool_put(bytes + 8 * (i + 1), 8, message.words[i], false);
	tool_send(&end->control, tool_local(&end->messages, offset, MESSAGE_SIZE), "a command");
}

struct message receive_message(struct end *end)
{
	DAT_EVENT event = tool_receive(&end->control, MESSAGE_SIZE, "the peer's next message");
	uint64_t slot = event.event_data.dto_completion_event_data.user_cookie.as_64;
	const uint8_t *bytes = end->messages.data + slot * MESSAGE_SIZE;
	struct message message = { .opcode = (enum opcode)tool_get(bytes, 8, false) };

	for (size_t i = 0; i < MESSAGE_WORDS; i++)
		message.words[i] = tool_get(bytes + 8 * (i + 1), 8, false);
	post_slot(end, slot);
	return message;
}

bool message_pending(struct end *end)
{
	DAT_COUNT queued = 0;
	DAT_EVENT event;

	/* The threshold is never reached, so this counts the events and removes none. */
	dat_evd_wait(end->control.evds.receive, 0, RECEIVES, &event, &queued);
	return queued;
}

void build_lane(struct end *end, struct workload workload)
{
	if (workload.test->server)
		send_message(end, (struct message){ BUILD,
						    { workload.test - tests, workload.size,
						      workload.window, workload.flags } });
	lane_close(end);
	end->workload = workload;
	lane_open(end);
}

double run_pass(struct end *end, long count)
{
	static unsigned seed;
	const struct test *test = end->workload.test;

	end->delivered = count;
	if (test->server) {
		lane_prepare(end, count, ++seed);
		send_message(end, (struct message){ PASS, { count, seed } });
		receive_message(end);
	}

	double start = tool_now();
	test->client(end, count);
	double elapsed = tool_now() - start;

	if (test->server) {
		release_server(end);
		send_message(end, (struct message){ .opcode = REPLY });
		end->delivered = (long)receive_message(end).words[0];
		lane_verify(end, seed);
	}
	return elapsed;
}

static void serve_pass(struct end *end, long count, unsigned seed)
{
	end->delivered = count;
	lane_prepare(end, count, seed);
	send_message(end, (struct message){ .opcode = REPLY });
	end->workload.test->server(end, count);
	receive_message(end);
	lane_verify(end, seed);
	send_message(end, (struct message){ REPLY, { end->delivered } });
}

void add_connections(struct end *end, long count)
{
	send_message(end, (struct message){ ADD_CONNECTIONS, { count } });
	lane_add_connections(end, count);
}

void run_blocking_rounds(struct end *end, long count)
{
	send_message(end, (struct message){ BLOCKING_ROUNDS, { count } });
	blocking_rounds(end, count);
}

static long bounded(uint64_t word, long min, long max)
{
	if (word < (uint64_t)min || word > (uint64_t)max)
		tool_fail("the client asked for something out of range");
	return (long)word;
}

static struct workload workload_from(const uint64_t *words)
{
	struct workload workload = { &tests[bounded(words[0], 0, (long)test_count - 1)],
				     bounded(words[1], 1, MAX_SIZE),
				     bounded(words[2], 1, MAX_WINDOW),
				     bounded(words[3], 0, LOOP_ALL) };

	if (!workload.test->server || (workload.test->one_size && workload.size != 8) ||
	    workload.flags & ~flags_of(workload.test))
		tool_fail("the client asked for a test that cannot be served");
	return workload;
}

static struct message next_command(struct end *end, double grace)
{
	end->control.waiter.grace = grace;

	struct message command = receive_message(end);

	end->control.waiter.grace = 0;
	return command;
}

void serve(struct end *end, double grace)
{
	for (struct message command; (command = next_command(end, grace)).opcode != QUIT;) {
		if (command.opcode == BUILD) {
			lane_close(end);
			end->workload = workload_from(command.words);
			lane_open(end);
		} else if (command.opcode == PASS && end->workload.test) {
			serve_pass(end, bounded(command.words[0], 1, MAX_COUNT), command.words[1]);
		} else if (command.opcode == ADD_CONNECTIONS && end->workload.test) {
			lane_add_connections(end, bounded(command.words[0], 1, MAX_CONNECTIONS));
		} else if (command.opcode == BLOCKING_ROUNDS && end->workload.test) {
			blocking_rounds(end, bounded(command.words[0], 1, MAX_COUNT));
		} else {
			tool_fail("the client sent a command out of turn");
		}
	}
}

void close_end(struct end *end)
{
	if (end->control.ep && end->client)
		send_message(end, (struct message){ .opcode = QUIT });
	if (end->control.ep)
		tool_disconnect(&end->control, end->client);
	lane_close(end);
	if (end->idle_ia.ia)
		tool_close(&end->idle_ia);
	tool_shut_down(&end->scope);
}
