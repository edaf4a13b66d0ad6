/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A dapltest client that misbehaves in the way named, on ofa-v2-shm. It exits 0 once the server
 * has dropped it or, for "absent", has replied.
 */
#include "dapltest/wire.h"
#include "support/link.h"

#include <stdlib.h>
#include <string.h>

static struct command command = {
	.type = 'T',
	.host = "127.0.0.1",
	.ia_name = "ofa-v2-shm",
	.iterations = 1,
	.threads = 1,
	.endpoints = 1,
	.op_count = 2,
	.ops = { { false, SEND_RECEIVE, 1, 64, false }, { true, SEND_RECEIVE, 1, 64, false } },
};

static void compose(const char *manner, uint8_t *messages)
{
	if (!strcmp(manner, "threads"))
		command.threads = INT32_MAX;
	if (!strcmp(manner, "empty"))
		command.ops[1].segments = 0;
	if (!strcmp(manner, "greedy")) {
		command.endpoints = MAX_CONNECTIONS;
		command.ops[0].segment_size = command.ops[1].segment_size = MAX_OP_BYTES;
	}
	encode_request(messages, messages + MESSAGE_SIZE, &command);
	if (!strcmp(manner, "noise"))
		memset(messages, 0xa5, 2 * MESSAGE_SIZE);
}

int main(int argc, char **argv)
{
	static struct tool_adapter adapter;
	static struct tool_scope scope;

	if (argc != 3)
		tool_fail(
			"usage: bad_client QUALIFIER silent|short|long|noise|threads|empty|greedy|absent");
	const char *manner = argv[2];
	size_t size = !strcmp(manner, "short") ? 16 : MESSAGE_SIZE + !strcmp(manner, "long");

	tool_open(&adapter, command.ia_name, NULL);
	tool_scope_open(&scope, &adapter);
	struct tool_link link = tool_link(&scope, &(struct tool_shape){ .requests = 2 });
	struct tool_buffer buffer = tool_buffer(&scope, 3 * MESSAGE_SIZE);

	compose(manner, buffer.data);
	tool_connect(&link, &(struct tool_dest){ .address = tool_resolve(command.host),
						 .qualifier = strtoul(argv[1], NULL, 10) });
	tool_post_receive(link.ep, tool_local(&buffer, 2 * MESSAGE_SIZE, MESSAGE_SIZE), 0);
	for (int i = 0; i < 2 && strcmp(manner, "silent") != 0; i++)
		tool_post_send(link.ep, tool_local(&buffer, i * MESSAGE_SIZE, size));

	DAT_EVENT event = tool_wait(&link.waiter, link.evds.receive, "the server's verdict");
	bool replied = event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
	tool_shut_down(&scope);
	return replied != !strcmp(manner, "absent");
}
