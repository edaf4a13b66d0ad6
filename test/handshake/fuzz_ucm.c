/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ucm's state machine, with a peer that says anything at any time. Each step is four bytes. No end
 * may be told anything twice, and once all have disconnected no state may remain.
 */
#include "handshake/fabric.h"

#include <stdlib.h>

enum {
	ATTEMPTS = 8,
	MAX_STEPS = 256,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Starts from a real message of that end's, so that it finds its connection. */
static void forge(struct fabric *fabric, const struct end *end, uint8_t op, uint8_t changes)
{
	if (!end->conn)
		return;

	struct wire_message message = end->conn->out;

	message.op = WIRE_REQ + op % WIRE_WAIT;
	message.dest_id = changes & 1 ? 0 : message.dest_id + (changes >> 1 & 1);
	message.source_id += changes >> 2 & 1;
	message.source_port += changes >> 3 & 1;
	fabric_inject(end->process, &fabric->processes[end->process == fabric->processes],
		      &message);
}

static void step(struct fabric *fabric, const uint8_t *bytes)
{
	struct attempt *attempt = &fabric->attempts[bytes[1] % ATTEMPTS];
	struct end *end = bytes[1] & 0x80 ? &attempt->active : &attempt->passive;

	switch (bytes[0] % 5) {
	case 0:
		if (attempt->active.process)
			break;
		attempt->answer = bytes[2] % (ANSWER_NEVER + 1);
		attempt->datagram = bytes[3] & 1;
		attempt->disconnects_at_once = bytes[3] & 2;
		fabric_connect(fabric, bytes[1] % ATTEMPTS, bytes[1] >> 7, !(bytes[1] >> 7));
		break;
	case 1:
		fabric_disconnect(end);
		break;
	case 2:
		forge(fabric, end, bytes[2], bytes[3]);
		break;
	case 3:
		fabric->loss_percent = bytes[1] % 101;
		fabric->copy_percent = bytes[2] % 101;
		fabric->spread = bytes[3] * DAPL_MS;
		break;
	default:
		fabric_run(fabric, DAPL_US << bytes[2] % 25);
	}
}

static bool told_once(const struct end *end)
{
	const unsigned *events = end->events;

	return events[UCM_ESTABLISHED] <= 1 &&
	       events[UCM_REJECTED] + events[UCM_REFUSED] + events[UCM_DISCONNECTED] <= 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fabric *fabric = fabric_new(2, ATTEMPTS, size % 2, 1);

	fabric->send_depth = 2;
	fabric->decision_time = DAPL_MS;
	for (size_t i = 0; i < size / 4 && i < MAX_STEPS; i++)
		step(fabric, data + 4 * i);

	/* Twice, since a request may still have been on its way. */
	bool idle = false;

	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < ATTEMPTS; i++) {
			fabric_disconnect(&fabric->attempts[i].active);
			fabric_disconnect(&fabric->attempts[i].passive);
		}
		idle = fabric_run(fabric, 600 * DAPL_SECOND);
	}
	if (!idle || fabric_state_left(fabric))
		abort();
	for (size_t i = 0; i < ATTEMPTS; i++)
		if (!told_once(&fabric->attempts[i].active) ||
		    !told_once(&fabric->attempts[i].passive))
			abort();
	fabric_free(fabric);
	return 0;
}
