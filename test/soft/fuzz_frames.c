/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays a peer that sends what it likes on TCP. After a byte of choices the input is headers, and
 * each is followed on the wire by up to MOST_DATA ones. A stream has no use for `lap`, so here that
 * says after how many bytes the adapter gets to read.
 */
#include "scene.h"

enum {
	MOST_DATA = BUFFER_SIZE + 64,
	MOST_FRAMES = 2 * SOFT_MAX_READS,
};

/* Either end may have hung up. */
static void write_and_poll(const unsigned char *bytes, size_t size)
{
	static char discarded[BUFFER_SIZE];

	send(peer.fd, bytes, size, MSG_NOSIGNAL);
	poll_target();
	while (recv(peer.fd, discarded, sizeof(discarded), MSG_DONTWAIT) > 0)
		continue;
}

void play(uint8_t choices)
{
	static unsigned char bytes[sizeof(struct soft_frame) + MOST_DATA];

	memset(bytes, 1, sizeof(bytes));
	begin_scene(choices, TCP);
	for (int i = 0; i < MOST_FRAMES && has_input(); i++) {
		struct soft_frame frame;

		take(&frame, sizeof(frame));
		frame = soft_frame_swap(frame);
		translate(&frame);

		size_t size = sizeof(frame) + DAPL_MIN(frame.size, MOST_DATA);
		size_t first = DAPL_MIN(le16toh(frame.lap), size);

		frame = soft_frame_swap(frame);
		memcpy(bytes, &frame, sizeof(frame));
		if (first)
			write_and_poll(bytes, first);
		/* With no pause asked for, frames pile up. */
		send(peer.fd, bytes + first, size - first, MSG_NOSIGNAL);
	}
	write_and_poll(bytes, 0);
	end_scene();
}
