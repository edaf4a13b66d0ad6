/* SPDX-License-Identifier: BSD-2-Clause */
/* Another adapter, or this one, as all of our links to it see it. */
#ifndef SHM_PEER_H
#define SHM_PEER_H

#include "shm/file.h"
#include "shm/socket.h"
#include "shm/wire.h"

/* Only so many of a peer's keys are mapped at first, to save address space. */
#define SHM_FIRST_KEYS 4096U
#define SHM_KEY_DOUBLINGS 6

_Static_assert(SHM_FIRST_KEYS << SHM_KEY_DOUBLINGS == SOFT_KEY_COUNT, "every key can be mapped");

struct shm_peer {
	struct shm_doorbells *doorbells;
	const struct soft_key *keys;
	uint32_t keys_mapped, key_count;
	/* Longer mappings of the same table, each twice the one before, made as they are needed. */
	_Atomic(struct soft_key *) more_keys[SHM_KEY_DOUBLINGS];

	pid_t pid;
	bool is_this_process;
	atomic_bool attachable; /* the kernel allows cross-memory attach */
	uint64_t nonce;
	struct shm_name wake_name;
	struct shm_mapping *mapping;
	struct shm_mapping *directory; /* NULL unless it exports regions */
	int export_file;

	unsigned users; /* under the IA's lock, as is the entry */
	struct dapl_list entry;
};

/* The size of an adapter's file, and where the keys lie in it. */
size_t shm_adapter_file_size(uint32_t key_count);
struct soft_key *shm_adapter_file_keys(const struct shm_mapping *mapping);

/*
 * With the IA locked: finds or makes the peer that sent `hello`, or returns NULL with errno. It may
 * keep `*export_file`, leaving -1.
 */
struct shm_peer *shm_peer_get(struct dapl_ia *ia, pid_t pid, const struct shm_hello *hello,
			      int file, int *export_file);
void shm_peer_put(struct shm_peer *peer);

const struct soft_key *shm_peer_map_keys(struct shm_peer *peer, uint32_t index);

/* A mapping of the peer's key table that reaches as far as this key, or NULL. Any thread. */
DAPL_INLINE const struct soft_key *shm_peer_keys(struct shm_peer *peer, uint32_t key)
{
	uint32_t index = key % SOFT_KEY_COUNT;

	return likely(index < peer->keys_mapped) ? peer->keys : shm_peer_map_keys(peer, index);
}

#endif
