/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages of a fixed size on the control socket: a tag, the kind, three words and a text. */
#include "check.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

static const char tag[] = "datinfo";

enum {
	KIND_AT = sizeof(tag) - 1,
	WORDS_AT = KIND_AT + 1,
	TEXT_AT = WORDS_AT + 3 * 8,
	WIRE_SIZE = TEXT_AT + TEXT_SIZE,
};

void control_send(int control, const struct message *message)
{
	uint8_t wire[WIRE_SIZE];

	memcpy(wire, tag, KIND_AT);
	wire[KIND_AT] = message->kind;
	for (size_t i = 0; i < TOOL_COUNT(message->words); i++)
		tool_put(wire + WORDS_AT + 8 * i, 8, message->words[i], false);
	memcpy(wire + TEXT_AT, message->text, TEXT_SIZE);
	if (send(control, wire, sizeof(wire), MSG_NOSIGNAL) != sizeof(wire))
		tool_fail("the control connection to the other end broke: %m");
}

/* Reads or peeks at the first `size` bytes of a message. */
static void receive(int control, uint8_t *wire, size_t size, int flags, long seconds)
{
	struct pollfd readable = { .fd = control, .events = POLLIN };

	if (poll(&readable, 1, (int)seconds * 1000) == 0)
		tool_fail("the other end said nothing for %ld s", seconds);

	ssize_t got = recv(control, wire, size, flags | MSG_WAITALL);

	if (got < 0)
		tool_fail("the control connection to the other end broke: %m");
	if (got == 0)
		tool_fail("the other end closed the control connection");
	if ((size_t)got != size || memcmp(wire, tag, KIND_AT) != 0)
		tool_fail("the other end is not datinfo --check");
}

enum message_kind control_peek(int control, long seconds)
{
	uint8_t header[WORDS_AT];

	receive(control, header, sizeof(header), MSG_PEEK, seconds);
	return header[KIND_AT];
}

struct message control_receive(int control, long seconds)
{
	uint8_t wire[WIRE_SIZE];
	struct message message;

	receive(control, wire, sizeof(wire), 0, seconds);
	message.kind = wire[KIND_AT];
	for (size_t i = 0; i < TOOL_COUNT(message.words); i++)
		message.words[i] = tool_get(wire + WORDS_AT + 8 * i, 8, false);
	memcpy(message.text, wire + TEXT_AT, TEXT_SIZE);
	message.text[TEXT_SIZE - 1] = '\0';
	return message;
}
