/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A request that dapltest's server accepts is within its limits, and survives being sent on.
 * The input is the start of a Hello, followed by a command.
 */
#include "dapltest/wire.h"

#include <assert.h>
#include <string.h>

enum {
	HELLO_FIELDS = 16
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_limits(const struct command *command)
{
	assert(command->iterations > 0);
	assert(connections_of(command) > 0 && connections_of(command) <= MAX_CONNECTIONS);
	assert(command->op_count >= (command->validate ? VALIDATION_OPS : 1));
	assert(command->op_count <= MAX_OPS);
	for (const struct op *op = command->ops; op < command->ops + command->op_count; op++) {
		assert(op->kind <= (command->type == 'P' ? RDMA_WRITE : SEND_RECEIVE));
		assert(op->segments > 0 && op->segments <= MAX_SEGMENTS);
		assert(op->segment_size > 0 && op_size(op) <= MAX_OP_BYTES);
	}
}

static void check_round_trip(struct command *command)
{
	uint8_t first[2][MESSAGE_SIZE] = { 0 };
	uint8_t second[2][MESSAGE_SIZE] = { 0 };
	bool little_endian;

	command->host = command->ia_name = "name";
	encode_request(first[0], first[1], command);
	const char *fault = decode_request(first[0], first[1], command, &little_endian);
	assert(!fault && little_endian == HOST_IS_LITTLE_ENDIAN);

	command->host = command->ia_name = "name";
	encode_request(second[0], second[1], command);
	assert(!memcmp(first, second, sizeof(first)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t hello[MESSAGE_SIZE] = { 0 };
	uint8_t message[MESSAGE_SIZE] = { 0 };
	struct command command;
	bool little_endian;
	uint32_t qualifier;

	if (size < HELLO_FIELDS)
		return 0;
	memcpy(hello, data, HELLO_FIELDS);
	memcpy(message, data + HELLO_FIELDS, MIN(size - HELLO_FIELDS, sizeof(message)));

	decode_reply(hello, &qualifier, &little_endian);
	if (decode_request(hello, message, &command, &little_endian))
		return 0;
	if (command.type != 'Q')
		check_limits(&command);
	check_round_trip(&command);
	return 0;
}
