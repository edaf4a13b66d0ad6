/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An adapter's board: the memory that all of its peers on this host map. It has a doorbell for each
 * connection, says whether the adapter must be woken, and lets peers copy to and from its regions.
 *
 * A peer can write any of it at any moment, so the owner trusts none of it with its own memory.
 */
#ifndef SHM_BOARD_H
#define SHM_BOARD_H

#include "shm/socket.h"
#include "soft/grant.h"

/* Words with different writers lie this far apart, because processors fetch lines in pairs. */
#define SHM_APART _Alignas(128)

enum {
	SHM_DOORBELLS = 4096, /* more connections than this share them */
	SHM_VISITS = 16,
	SHM_MAX_KEYS = 4096, /* regions beyond these are reached through the rings alone */
};

/* A peer's announcement that it is copying straight to or from our memory: see visit.c. */
struct shm_visit {
	_Alignas(
		64) _Atomic(uint64_t) claim; /* its thread << 32 | the key; 0 if the slot is free */
	_Atomic(uint32_t) connection;        /* the owner's number for it, plus 1 */
	_Atomic(uintptr_t) base;             /* these two are the iovec that the kernel reads */
	_Atomic(size_t) length;
};

struct shm_key {
	_Atomic(uint32_t) key; /* 0 while the grant is not valid */
	struct soft_grant grant;
};

struct shm_board {
	/* Not 0 while the owner wants a datagram on its wake-up socket. It is new each time. */
	SHM_APART _Atomic(uint32_t) armed;
	_Atomic(uint32_t) attended; /* the program is polling, so the rings are the faster way */
	/* Bit n says that words[n] may have a bit set. */
	SHM_APART _Atomic(uint64_t) summary;
	_Atomic(uint64_t) words[SHM_DOORBELLS / 64];
	SHM_APART struct shm_visit visits[SHM_VISITS];
	struct shm_key keys[];
};

/* One process's view of a board, its own or a peer's. */
struct shm_view {
	struct shm_board *board;
	uint32_t keys;
	uint64_t name; /* of its wake-up socket */
};

/* These return false with errno set. A board that is not `shared` has no file and no keys. */
bool shm_board_create(struct shm_view *view, bool shared, int *file);
bool shm_board_map(struct shm_view *view, int file);
void shm_board_unmap(struct shm_view *view);

/*
 * A doorbell stays rung for as long as its connection is being polled. Whoever has news stores it,
 * and then loads the doorbell and `armed`. Whoever stops looking stores one of those, and then
 * looks once more. Each has a fence in between, so one of the two sees the other.
 */
DAPL_INLINE void shm_doorbell_ring(struct shm_board *board, uint32_t connection)
{
	uint32_t doorbell = connection % SHM_DOORBELLS;
	uint64_t bit = UINT64_C(1) << doorbell % 64;
	uint64_t summary_bit = UINT64_C(1) << doorbell / 64;

	if (unlikely(!(atomic_load(&board->words[doorbell / 64]) & bit)))
		atomic_fetch_or(&board->words[doorbell / 64], bit);
	if (unlikely(!(atomic_load(&board->summary) & summary_bit)))
		atomic_fetch_or(&board->summary, summary_bit);
}

void shm_doorbell_clear(struct shm_board *board, uint32_t doorbell);

/* Wakes an adapter that is armed. False if that takes another way: see shm_wake_socket_send(). */
bool shm_board_wake(const struct shm_view *peer, int own_socket);

#endif
