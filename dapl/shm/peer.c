/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/peer.h"

#include "shm/shm.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

size_t shm_adapter_file_size(uint32_t key_count)
{
	return shm_page_size() + key_count * sizeof(struct soft_key);
}

struct soft_key *shm_adapter_file_keys(const struct shm_mapping *mapping)
{
	return (struct soft_key *)((char *)mapping->base + shm_page_size());
}

static size_t more_keys_size(const struct shm_peer *peer, unsigned order)
{
	return DAPL_MIN(2 * SHM_FIRST_KEYS << order, peer->key_count) * sizeof(struct soft_key);
}

/* Other threads may be using the shorter mappings, so those stay for as long as the peer does. */
DAPL_COLD const struct soft_key *shm_peer_map_keys(struct shm_peer *peer, uint32_t index)
{
	unsigned order = 0;

	if (index >= peer->key_count)
		return NULL;
	while (index >= 2 * SHM_FIRST_KEYS << order)
		order++;

	struct soft_key *keys = peer->more_keys[order];

	if (keys)
		return keys;

	/* With an old size of 0 this maps the same file again, and needs no descriptor. */
	size_t size = more_keys_size(peer, order);
	struct soft_key *made = shm_mremap((void *)peer->keys, 0, size, MREMAP_MAYMOVE, NULL);

	if (!made || atomic_compare_exchange_strong(&peer->more_keys[order], &keys, made))
		return made;
	shm_munmap(made, size);
	return keys;
}

void shm_peer_put(struct shm_peer *peer)
{
	if (--peer->users)
		return;
	for (unsigned order = 0; order < SHM_KEY_DOUBLINGS; order++)
		if (peer->more_keys[order])
			shm_munmap(peer->more_keys[order], more_keys_size(peer, order));
	if (peer->directory)
		close(peer->export_file);
	shm_mapping_put(peer->directory);
	shm_mapping_put(peer->mapping);
	dapl_list_remove(&peer->entry);
	free(peer);
}

/* Whether the kernel lets us read the nonce from this process, and it is the right one. */
static bool can_attach(pid_t pid, const struct shm_hello *hello)
{
	uint64_t found = ~hello->nonce;
	struct iovec local = { &found, sizeof(found) };
	struct iovec remote = { dapl_pointer(hello->nonce_address), sizeof(found) };

	return process_vm_readv(pid, &local, 1, &remote, 1, 0) > 0 && found == hello->nonce;
}

static bool map_adapter(struct shm_peer *peer, int file)
{
	peer->keys_mapped =
		peer->is_this_process ? peer->key_count : DAPL_MIN(peer->key_count, SHM_FIRST_KEYS);
	if (!shm_file_is_sound(file, shm_adapter_file_size(peer->key_count)))
		return false;
	peer->mapping = shm_mapping_get(file, shm_adapter_file_size(peer->keys_mapped),
					peer->is_this_process);
	if (!peer->mapping)
		return false;
	peer->doorbells = peer->mapping->base;
	peer->keys = shm_adapter_file_keys(peer->mapping);
	return peer->is_this_process ||
	       !mprotect((void *)peer->keys, peer->keys_mapped * sizeof(*peer->keys), PROT_READ);
}

/* If this fails, the peer's regions are reached as if none were mapped. */
static void map_directory(struct shm_peer *peer, int *file)
{
	if (*file < 0 || !shm_file_is_sound(*file, SHM_EXPORT_FILE_SIZE))
		return;
	peer->directory = shm_mapping_get(*file, sizeof(struct shm_directory), false);
	if (peer->directory) {
		peer->export_file = *file;
		*file = -1;
	}
}

struct shm_peer *shm_peer_get(struct dapl_ia *ia, pid_t pid, const struct shm_hello *hello,
			      int file, int *export_file)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_peer *peer;

	dapl_ia_assert_locked(ia);
	dapl_list_for_each(entry, &adapter->peers) {
		peer = container_of(entry, struct shm_peer, entry);
		if (peer->pid == pid && peer->nonce == hello->nonce) {
			peer->users++;
			return peer;
		}
	}

	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct shm_peer){
		.key_count = hello->key_count,
		.pid = pid,
		.is_this_process = pid == getpid(),
		.attachable = adapter->settings.cross_memory && can_attach(pid, hello),
		.nonce = hello->nonce,
		.wake_name = shm_wake_name(hello->nonce),
		.users = 1,
	};
	if (!map_adapter(peer, file)) {
		int error = errno;

		shm_peer_put(peer);
		errno = error;
		return NULL;
	}
	map_directory(peer, export_file);
	dapl_list_append(&adapter->peers, &peer->entry);
	dapl_log(DAPL_LOG_CM, "process %d: cross-memory attach is %s, mapped regions are %s", pid,
		 peer->attachable ? "on" : "off", peer->directory ? "on" : "off");
	return peer;
}
