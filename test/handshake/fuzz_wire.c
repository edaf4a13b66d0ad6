/* SPDX-License-Identifier: BSD-2-Clause */
/* The decoders. A handshake that they accept must survive being encoded and decoded again. */
#include "openib_common/wire.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(const struct wire_message *message)
{
	uint8_t first[WIRE_MAX_SIZE];
	uint8_t second[WIRE_MAX_SIZE];
	struct wire_message again;
	size_t length = wire_encode(message, false, first);

	if (!wire_decode_datagram(&again, first, length) ||
	    wire_encode(&again, false, second) != length || memcmp(first, second, length) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire_message message;

	if (wire_decode_datagram(&message, data, size))
		check_round_trip(&message);

	/* A lookup must never be taken for a handshake, nor an answer for a question. */
	if (wire_decode_lookup(&message, WIRE_LOOKUP, data, size) +
		    wire_decode_lookup(&message, WIRE_FOUND, data, size) +
		    wire_decode_datagram(&message, data, size) >
	    1)
		abort();

	int used = wire_decode_stream(&message, data, size);

	if (used > 0 && (size_t)used > size)
		abort();
	if (used > 0)
		check_round_trip(&message);
	return 0;
}
