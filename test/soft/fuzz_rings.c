/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plays a peer that writes what it likes to shared memory. After a byte of choices the input is
 * steps, each of which fills a slot and may overwrite words of the rings and of the adapter's
 * board.
 */
#include "scene.h"

enum {
	SET_TAKEN = 1,
	SET_NOTICE = 2,
	SET_OWN_BOARD = 4,
	SET_THEIR_BOARD = 8,
	SET_THEIR_SIDE = 16,
	KEEP_LAP = 32,
	PILE_UP = 64,
};

struct step {
	uint8_t choices;
	uint8_t unused[5];
	uint16_t index; /* of a word */
	uint64_t word;
	struct soft_frame frame;
};

static void overwrite(void *memory, size_t size, const struct step *step)
{
	((_Atomic(uint64_t) *)memory)[step->index % (size / sizeof(uint64_t))] = step->word;
}

/* An owner waits for a visit that is announced, by design, so those are left alone. */
static void spoil_words(const struct step *step)
{
	if (step->choices & SET_TAKEN)
		peer.ring.ours->taken = step->word;
	if (step->choices & SET_NOTICE)
		peer.ring.ours->notice = step->word;
	if (step->choices & SET_OWN_BOARD)
		overwrite(peer.board.board, sizeof(struct shm_board), step);
	if (step->choices & SET_THEIR_BOARD)
		overwrite(peer.ring.peer.board, offsetof(struct shm_board, visits), step);
	if (step->choices & SET_THEIR_SIDE)
		overwrite(peer.ring.theirs, sizeof(struct shm_side), step);
}

void play(uint8_t choices)
{
	begin_scene(choices, SHM);
	memset(peer.ring.bulk_out, 1, peer.ring.bulk_size);
	for (uint32_t i = 0; i < 3 * SHM_SLOTS && has_input(); i++) {
		union shm_slot *slot = &peer.ring.ours->slots[i % SHM_SLOTS];
		struct step step;

		take(&step, sizeof(step));
		translate(&step.frame);
		memset(slot->data, 1, sizeof(slot->data));
		slot->frame = step.frame;
		if (!(step.choices & KEEP_LAP))
			slot->lap = shm_lap(i);
		spoil_words(&step);
		if (!(step.choices & PILE_UP)) {
			shm_doorbell_ring(peer.ring.peer.board, peer.ring.peer_connection);
			poll_target();
		}
	}
	end_scene();
}
