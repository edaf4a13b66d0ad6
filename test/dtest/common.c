/* SPDX-License-Identifier: BSD-2-Clause */
#include "dtest/common.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum {
	LABEL_SIZE = 32
};

struct end self;

void end_parse(const char *synopsis, struct tool_option *options, int argc, char **argv)
{
	static struct tool_syntax syntax = {
		.epilogue = "Start the server first, and give both ends the same test options.",
		.refusal_status = TOOL_USAGE_STATUS,
	};

	syntax.synopsis = synopsis;
	syntax.options = options;
	tool_parse(&syntax, argc, argv);
	tool_exclude('s', "h");
	self.client = self.host;
}

void end_open(bool side_channel)
{
	struct tool_peer server = { .name = "" };

	if (side_channel && self.client) {
		self.channel = tool_channel_connect(self.host, TOOL_CHANNEL_PORT);
		server = tool_channel_receive(self.channel);
		self.peer = server.address;
	}
	tool_open(&self.adapter, self.ia_name, *server.name ? server.name : NULL);
	tool_announce(&self.adapter, self.client);
	if (*server.name && strcmp(server.name, self.adapter.name) != 0)
		end_print("The server is on %s", server.name);
	tool_scope_open(&self.scope, &self.adapter);
}

void end_exchange_addresses(const char *ready, bool both_ways)
{
	if (!self.client)
		self.channel = tool_channel_serve(TOOL_CHANNEL_PORT, ready);
	if (!self.client || both_ways)
		tool_channel_send(self.channel, &self.adapter);
	if (!self.client && both_ways)
		self.peer = tool_channel_receive(self.channel).address;
	close(self.channel);
}

const char *end_role(bool client)
{
	return client ? "client" : "server";
}

void end_print(const char *format, ...)
{
	va_list args;

	printf("%d: ", getpid());
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void end_step(const char *what)
{
	if (self.verbose)
		end_print("%s", what);
}

static void print_time(bool with_pid, const char *object, const char *verb, double time, long count)
{
	if (with_pid)
		printf("%d:", getpid());

	int width = printf(" %s%s:", object, verb);
	printf("%*.2f usec%s\n", 23 - width, time / (double)count, count > 1 ? " avg" : "");
}

void end_print_times(bool with_pid, long endpoints)
{
	static const struct {
		const char *name;
		DAT_HANDLE_TYPE type;
	} rows[] = {
		{ "PZ ", DAT_HANDLE_TYPE_PZ },   { "LMR ", DAT_HANDLE_TYPE_LMR },
		{ "EVD ", DAT_HANDLE_TYPE_EVD }, { "CNO ", DAT_HANDLE_TYPE_CNO },
		{ "EP ", DAT_HANDLE_TYPE_EP },
	};

	print_time(with_pid, "", "open", self.adapter.open_time, 1);
	print_time(with_pid, "", "close", self.adapter.close_time, 1);
	for (size_t i = 0; i < TOOL_COUNT(rows); i++) {
		DAT_HANDLE_TYPE type = rows[i].type;
		long count = type == DAT_HANDLE_TYPE_EP ? endpoints : 1;

		if (type == DAT_HANDLE_TYPE_CNO && self.scope.create_time[type] == 0)
			continue;
		print_time(with_pid, rows[i].name, "create", self.scope.create_time[type], count);
		print_time(with_pid, rows[i].name, "free", self.scope.free_time[type], count);
	}
}

const uint8_t *private_data_of(bool from_client)
{
	static uint8_t counting[PRIVATE_DATA_SIZE + 1];

	for (size_t i = 0; i < sizeof(counting); i++)
		counting[i] = (uint8_t)(i + 1);
	return from_client ? counting : counting + 1;
}

void check_private_data(const void *data, DAT_COUNT size)
{
	if (size < PRIVATE_DATA_SIZE ||
	    memcmp(data, private_data_of(!self.client), PRIVATE_DATA_SIZE) != 0)
		tool_fail("the peer's private data is wrong; is it the same program?");
}

uint32_t parse_index(const void *data, DAT_COUNT size, long limit)
{
	if (size < INDEX_SIZE)
		tool_fail("the peer sent no private data; is it the same program?");

	uint32_t index = tool_get_be32(data);
	if (index >= limit)
		tool_fail("the peer names endpoint %u, and this end has %ld", index, limit);
	return index;
}

void put_triplet(uint8_t *at, DAT_RMR_TRIPLET triplet)
{
	tool_put(at, 8, triplet.virtual_address, false);
	tool_put_be32(at + 8, triplet.segment_length);
	tool_put_be32(at + 12, triplet.rmr_context);
}

DAT_RMR_TRIPLET parse_triplet(const uint8_t *at, long size)
{
	DAT_RMR_TRIPLET triplet = { tool_get(at, 8, false), tool_get_be32(at + 8),
				    tool_get_be32(at + 12) };

	if (triplet.segment_length != size)
		tool_fail("the peer runs with -b %u, and this end with -b %ld",
			  triplet.segment_length, size);
	return triplet;
}

static size_t format_label(char text[LABEL_SIZE], bool client, const char *verb, size_t room)
{
	size_t size = snprintf(text, LABEL_SIZE, "%s RDMA %s data...", end_role(client), verb);

	return MIN(size, room);
}

void put_label(const struct tool_buffer *buffer, const char *verb)
{
	char text[LABEL_SIZE] = "";

	format_label(text, self.client, verb, buffer->size);
	memcpy(buffer->data, text, MIN(sizeof(text), buffer->size));
}

void check_label(const struct tool_buffer *buffer, const char *verb)
{
	char text[LABEL_SIZE];

	/* uDAPL 2.1's dtest overwrites the last byte of the buffer, so it is not compared. */
	if (memcmp(buffer->data, text, format_label(text, !self.client, verb, buffer->size - 1)) !=
	    0)
		tool_fail("the data of the peer's RDMA %s did not arrive", verb);
}
