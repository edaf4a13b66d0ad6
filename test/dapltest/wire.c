/* SPDX-License-Identifier: BSD-2-Clause */
#include "dapltest/wire.h"

#include <string.h>

enum {
	VERSION = 6
};

/* Byte offsets. Every message except the quit command starts with the first two fields. */
enum {
	VERSION_AT = 0,
	LITTLE_ENDIAN_AT = 4,
	HELLO_TYPE = 8,
	HELLO_CONNECTIONS = 12,
	REPLY_QUALIFIER = 8,
	COMMAND_HOST = 8,
};

enum {
	T_ITERATIONS = 264,
	T_THREADS = 268,
	T_ENDPOINTS = 272,
	T_RSP = 280,
	T_DEBUG = 284,
	T_VALIDATE = 288,
	T_POLL = 292,
	T_QUALIFIER = 296,
	T_IA = 304,
	T_QOS = 560,
	T_OP_COUNT = 564,
	T_OPS = 568,
};

enum {
	OP_BY_SERVER = 0,
	OP_KIND = 4,
	OP_SEGMENTS = 8,
	OP_SEGMENT_SIZE = 12,
	OP_REAP_LATE = 16,
	OP_SIZE = 20,
};

enum {
	P_IA = 264,
	P_QOS = 520,
	P_DEBUG = 524,
	P_POLL = 528,
	P_ITERATIONS = 532,
	P_PIPELINE = 536,
	P_KIND = 540,
	P_SEGMENT_SIZE = 544,
	P_SEGMENTS = 548,
	P_QUALIFIER = 556,
};

enum {
	Q_HOST = 0,
	Q_IA = 256,
	Q_DEBUG = 512,
	Q_QOS = 516,
	Q_QUALIFIER = 520,
};

/* The type in a Hello. */
enum {
	TRANSACTION = 1,
	PERFORMANCE = 2,
	QUIT = 4,
};

static void put(uint8_t *at, uint32_t value)
{
	tool_put(at, 4, value, true);
}

static void put_native(uint8_t *at, size_t size, uint64_t value)
{
	tool_put(at, size, value, HOST_IS_LITTLE_ENDIAN);
}

static void put_name(uint8_t *at, const char *name)
{
	snprintf((char *)at, DAT_NAME_MAX_LENGTH, "%s", name);
}

static void put_preamble(uint8_t *message)
{
	put(message + VERSION_AT, VERSION);
	put(message + LITTLE_ENDIAN_AT, HOST_IS_LITTLE_ENDIAN);
}

static uint32_t get(const uint8_t *at)
{
	return (uint32_t)tool_get(at, 4, true);
}

/* Returns 0 for a count that is not between 1 and `limit`. */
static long get_count(const uint8_t *at, uint32_t limit)
{
	return get(at) <= limit ? (long)get(at) : 0;
}

static void encode_transaction(uint8_t *message, const struct command *command)
{
	put_preamble(message);
	put_name(message + COMMAND_HOST, command->host);
	put(message + T_ITERATIONS, command->iterations);
	put(message + T_THREADS, command->threads);
	put(message + T_ENDPOINTS, command->endpoints);
	put(message + T_RSP, command->use_rsp);
	put(message + T_DEBUG, command->debug);
	put(message + T_VALIDATE, command->validate);
	put_native(message + T_POLL, 4, command->poll);
	put_native(message + T_QUALIFIER, 8, command->qualifier);
	put_name(message + T_IA, command->ia_name);
	put(message + T_QOS, command->qos);
	put(message + T_OP_COUNT, command->op_count);

	for (long i = 0; i < command->op_count; i++) {
		const struct op *op = &command->ops[i];
		uint8_t *at = message + T_OPS + i * OP_SIZE;

		put(at + OP_BY_SERVER, op->by_server);
		put(at + OP_KIND, op->kind);
		put(at + OP_SEGMENTS, op->segments);
		put(at + OP_SEGMENT_SIZE, op->segment_size);
		put(at + OP_REAP_LATE, op->reap_late);
	}
}

static void encode_performance(uint8_t *message, const struct command *command)
{
	put_preamble(message);
	put_name(message + COMMAND_HOST, command->host);
	put_name(message + P_IA, command->ia_name);
	put(message + P_QOS, command->qos);
	put(message + P_DEBUG, command->debug);
	put_native(message + P_POLL, 4, command->poll);
	put(message + P_ITERATIONS, command->iterations);
	put_native(message + P_PIPELINE, 4, command->pipeline ? command->pipeline : UINT32_MAX);
	put(message + P_KIND, command->ops[0].kind);
	put(message + P_SEGMENT_SIZE, command->ops[0].segment_size);
	put(message + P_SEGMENTS, command->ops[0].segments);
	put_native(message + P_QUALIFIER, 8, command->qualifier);
}

static void encode_quit(uint8_t *message, const struct command *command)
{
	put_name(message + Q_HOST, command->host);
	put_name(message + Q_IA, command->ia_name);
	put_native(message + Q_DEBUG, 4, command->debug);
	put_native(message + Q_QOS, 4, command->qos);
	put_native(message + Q_QUALIFIER, 8, command->qualifier);
}

void encode_request(uint8_t *hello, uint8_t *message, const struct command *command)
{
	put_preamble(hello);
	put(hello + HELLO_CONNECTIONS, connections_of(command));
	if (command->type == 'T') {
		put(hello + HELLO_TYPE, TRANSACTION);
		encode_transaction(message, command);
	} else if (command->type == 'P') {
		put(hello + HELLO_TYPE, PERFORMANCE);
		encode_performance(message, command);
	} else {
		put(hello + HELLO_TYPE, QUIT);
		encode_quit(message, command);
	}
}

static const char *decode_op(struct op *op, const uint8_t *kind, enum op_kind last_kind,
			     const uint8_t *segments, const uint8_t *segment_size)
{
	if (get(kind) > last_kind)
		return "an operation of an unknown kind";
	op->kind = get(kind);
	op->segments = get_count(segments, MAX_SEGMENTS);
	op->segment_size = op->segments ? get_count(segment_size, MAX_OP_BYTES / op->segments) : 0;
	return op->segment_size ? NULL : "an operation that is empty or too large";
}

static const char *decode_transaction(const uint8_t *message, struct command *command)
{
	const char *fault = NULL;

	*command = (struct command){
		.type = 'T',
		.iterations = get_count(message + T_ITERATIONS, INT32_MAX),
		.threads = get_count(message + T_THREADS, MAX_THREADS),
		.endpoints = get_count(message + T_ENDPOINTS, MAX_CONNECTIONS),
		.use_rsp = get(message + T_RSP),
		.debug = get(message + T_DEBUG),
		.validate = get(message + T_VALIDATE),
		.poll = get(message + T_POLL),
		.op_count = get_count(message + T_OP_COUNT, MAX_OPS),
	};
	if (!connections_of(command) || connections_of(command) > MAX_CONNECTIONS)
		return "no connections, or too many";
	if (command->op_count < (command->validate ? VALIDATION_OPS : 1))
		return "too few operations, or too many";

	for (long i = 0; i < command->op_count && !fault; i++) {
		const uint8_t *at = message + T_OPS + i * OP_SIZE;
		struct op *op = &command->ops[i];

		op->by_server = get(at + OP_BY_SERVER);
		op->reap_late = get(at + OP_REAP_LATE);
		fault = decode_op(op, at + OP_KIND, SEND_RECEIVE, at + OP_SEGMENTS,
				  at + OP_SEGMENT_SIZE);
	}
	return fault;
}

static const char *decode_performance(const uint8_t *message, struct command *command,
				      bool little_endian)
{
	uint64_t pipeline = tool_get(message + P_PIPELINE, 4, little_endian);

	*command = (struct command){
		.type = 'P',
		.iterations = get_count(message + P_ITERATIONS, INT32_MAX),
		.threads = 1,
		.endpoints = 1,
		.pipeline = pipeline <= INT32_MAX ? (long)pipeline : 0,
		.debug = get(message + P_DEBUG),
		.poll = get(message + P_POLL),
		.op_count = 1,
	};
	return decode_op(&command->ops[0], message + P_KIND, RDMA_WRITE, message + P_SEGMENTS,
			 message + P_SEGMENT_SIZE);
}

static const char *decode_preamble(const uint8_t *message, bool *little_endian)
{
	*little_endian = get(message + LITTLE_ENDIAN_AT);
	return get(message + VERSION_AT) == VERSION ? NULL : "a protocol version other than 6";
}

const char *decode_request(const uint8_t *hello, const uint8_t *message, struct command *command,
			   bool *little_endian)
{
	const char *fault = decode_preamble(hello, little_endian);

	if (fault)
		return fault;
	switch (get(hello + HELLO_TYPE)) {
	case TRANSACTION:
		fault = decode_transaction(message, command);
		break;
	case PERFORMANCE:
		fault = decode_performance(message, command, *little_endian);
		break;
	case QUIT:
		*command = (struct command){ .type = 'Q' };
		return NULL;
	default:
		return "a test of an unknown type";
	}
	if (!fault && !command->iterations)
		return "no iterations, or too many";
	return fault;
}

void encode_reply(uint8_t *message, uint32_t first_qualifier)
{
	put_preamble(message);
	put(message + REPLY_QUALIFIER, first_qualifier);
}

const char *decode_reply(const uint8_t *message, uint32_t *first_qualifier, bool *little_endian)
{
	*first_qualifier = get(message + REPLY_QUALIFIER);
	return decode_preamble(message, little_endian);
}

void encode_memory(uint8_t *record, DAT_RMR_TRIPLET memory, bool little_endian)
{
	tool_put(record, 4, memory.rmr_context, little_endian);
	tool_put(record + 4, 8, memory.virtual_address, little_endian);
}

DAT_RMR_TRIPLET decode_memory(const uint8_t *record, size_t size, bool little_endian)
{
	return (DAT_RMR_TRIPLET){ tool_get(record + 4, 8, little_endian), (DAT_SEG_LENGTH)size,
				  (DAT_RMR_CONTEXT)tool_get(record, 4, little_endian) };
}
