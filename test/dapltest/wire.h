/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Version 6 of dapltest's control protocol. A client sends Hello and Command, and the server
 * answers with Reply once it listens for the test's connections. Fields are 32 bits and
 * little-endian, but for a few in the sender's order. A decoder returns null, or what is wrong.
 */
#ifndef TEST_DAPLTEST_WIRE_H
#define TEST_DAPLTEST_WIRE_H

#include "dapltest/command.h"

#define HOST_IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

enum {
	MESSAGE_SIZE = 8192,
	MEMORY_RECORD_SIZE = 12,
};

/* Encoders expect zeroed messages. */
void encode_request(uint8_t *hello, uint8_t *message, const struct command *command);
const char *decode_request(const uint8_t *hello, const uint8_t *message, struct command *command,
			   bool *little_endian);

void encode_reply(uint8_t *message, uint32_t first_qualifier);
const char *decode_reply(const uint8_t *message, uint32_t *first_qualifier, bool *little_endian);

/* A record carries no length, so the decoder is told it. */
void encode_memory(uint8_t *record, DAT_RMR_TRIPLET memory, bool little_endian);
DAT_RMR_TRIPLET decode_memory(const uint8_t *record, size_t size, bool little_endian);

#endif
