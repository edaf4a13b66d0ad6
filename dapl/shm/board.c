/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/board.h"

#include "shm/file.h"

static size_t size_of(const struct shm_view *view)
{
	return sizeof(struct shm_board) + view->keys * sizeof(struct shm_key);
}

bool shm_board_create(struct shm_view *view, bool shared, int *file)
{
	*view = (struct shm_view){ .keys = SHM_MAX_KEYS,
				   .name = (uint64_t)dapl_random() << 32 ^ (uint64_t)dapl_now() };
	if (!shared || size_of(view) > shm_file_size_limit())
		view->keys = 0;
	*file = shared ? shm_file_create("dapl-shm-adapter", size_of(view)) : -1;
	if (*file >= 0 || !shared)
		view->board = shm_map(*file, size_of(view));
	if (!view->board) {
		dapl_close(*file);
		*file = -1;
	}
	return view->board;
}

bool shm_board_map(struct shm_view *view, int file)
{
	view->keys = DAPL_MIN(view->keys, SHM_MAX_KEYS);
	view->board = shm_file_is_sound(file, size_of(view)) ? shm_map(file, size_of(view)) : NULL;
	return view->board;
}

void shm_board_unmap(struct shm_view *view)
{
	if (view->board)
		munmap(view->board, size_of(view));
	view->board = NULL;
}

void shm_doorbell_clear(struct shm_board *board, uint32_t doorbell)
{
	_Atomic(uint64_t) *word = &board->words[doorbell / 64];
	uint64_t bit = UINT64_C(1) << doorbell % 64;
	uint64_t summary_bit = UINT64_C(1) << doorbell / 64;

	/* The first word's summary bit is never cleared, so a small job has nothing to race for. */
	if (atomic_fetch_and(word, ~bit) & ~bit || doorbell < 64)
		return;
	atomic_fetch_and(&board->summary, ~summary_bit);
	if (atomic_load(word))
		atomic_fetch_or(&board->summary, summary_bit);
}

/* The datagram goes first, so that being killed between the two does not silence other writers. */
bool shm_board_wake(const struct shm_view *peer, int own_socket)
{
	uint32_t arming = atomic_load(&peer->board->armed);

	if (arming && !shm_wake_socket_send(own_socket, peer->name))
		return false;
	atomic_compare_exchange_strong(&peer->board->armed, &arming, 0);
	return true;
}
