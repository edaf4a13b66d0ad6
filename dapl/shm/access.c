/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A process announces the key that it is about to use, and then checks the key again. The memory's
 * owner makes the key invalid, and then waits for those who have announced it: see revoke.c. An
 * announcement also rings the doorbell, so the owner need look only at the links that it polls.
 */
#include "shm/access.h"

#include "base/compat.h"
#include "shm/doorbell.h"
#include "shm/import.h"

#include <sys/uio.h>

#define PRESUMED_ALIVE (10 * DAPL_MS)

/* Where the stores of one system call become visible in the order of its iovecs. */
#if defined(__x86_64__) || defined(__i386__)
#define STORES_IN_ORDER true
#else
#define STORES_IN_ORDER false
#endif

_Static_assert(sizeof(struct shm_extent) == sizeof(struct iovec), "the kernel reads an iovec");

/* The peer's memory, as its key table describes it. */
struct target {
	const struct soft_key *keys;
	uint32_t key;
	uint64_t address; /* 0 if the access is not allowed */
};

DAPL_INLINE struct target resolve(struct shm_link *link, const struct shm_copy *copy,
				  uint32_t offset, uint32_t length)
{
	struct target target = { shm_peer_keys(link->peer, copy->key), copy->key, 0 };
	struct soft_accessor by = { copy->zone, link->peer_id.scope };

	if (likely(target.keys))
		target.address =
			soft_key_resolve(target.keys, SOFT_KEY_COUNT, copy->key, by,
					 copy->address + offset, length, copy->remote_rights);
	return target;
}

DAPL_INLINE void set_extent(struct shm_extent *extent, uint64_t base, size_t length)
{
	atomic_store_explicit(&extent->base, base, memory_order_relaxed);
	atomic_store_explicit(&extent->length, length, memory_order_relaxed);
}

/* The extents must be set first, so that a cancellation has the last word. */
DAPL_INLINE bool announce(struct shm_link *link, const struct target *target, uint64_t flags)
{
	pthread_t self = pthread_self();

	dapl_assert_locked(&link->copy_lock);
	if (unlikely(self != link->access_thread)) {
		link->access_thread = self;
		link->ours->thread = gettid();
	}
	link->access_serial += SHM_ACCESS_SERIAL;
	atomic_store(&link->ours->access, link->access_serial | flags | target->key);
	shm_doorbell_ring_peer(link);
	return atomic_load(&target->keys[target->key % SOFT_KEY_COUNT].key) == target->key &&
	       !atomic_load(&link->theirs->closed);
}

/* Ends an access. False if the owner gave up waiting for it, so that it may have had no effect. */
DAPL_INLINE bool retract(struct shm_link *link)
{
	atomic_signal_fence(memory_order_seq_cst);

	uint64_t access = atomic_load_explicit(&link->ours->access, memory_order_relaxed);

	atomic_store_explicit(&link->ours->access, 0, memory_order_release);
	return !(access & SHM_ACCESS_CANCELLED);
}

DAPL_INLINE bool begin_mapped(struct shm_link *link, const struct target *target, uint32_t length)
{
	set_extent(&link->ours->extents[0], target->address, length);
	return announce(link, target, SHM_ACCESS_MAPPED);
}

static enum shm_copy_state copy_mapped(struct shm_link *link, const struct target *target,
				       unsigned char *to, const unsigned char *from,
				       uint32_t length)
{
	bool allowed = begin_mapped(link, target, length);

	if (allowed)
		soft_place(to, from, length);
	return retract(link) && allowed ? SHM_COPIED : SHM_NOT_DIRECTLY;
}

/* If this process was stopped for long, the peer's process id may have passed to another. */
static bool peer_is_alive(struct shm_link *link)
{
	int64_t now = dapl_now();

	if (now - link->seen_alive < PRESUMED_ALIVE)
		return true;
	if (shm_socket_hung_up(link->socket))
		return false;
	link->seen_alive = now;
	return true;
}

static enum shm_copy_state call_kernel(struct shm_link *link, const struct iovec *local,
				       bool outward, uint32_t last)
{
	const struct shm_extent *extents = link->ours->extents;
	const struct iovec *remote = (const struct iovec *)extents;
	size_t count = last ? 2 : 1;
	pid_t pid = link->peer->pid;
	ssize_t copied = outward ? process_vm_writev(pid, local, 1, remote, count, 0)
				 : process_vm_readv(pid, local, 1, remote, count, 0);

	if (copied == (ssize_t)local->iov_len)
		return SHM_COPIED;
	if (extents[0].length + extents[1].length != local->iov_len)
		return SHM_NOT_DIRECTLY; /* the owner has cancelled it */
	if (copied >= 0 || errno == EFAULT)
		return SHM_BAD_MEMORY;
	if (errno != ENOMEM)
		link->peer->attachable = false;
	return SHM_NOT_DIRECTLY;
}

/* The final `last` bytes get an iovec of their own. */
static enum shm_copy_state copy_attached(struct shm_link *link, const struct target *target,
					 struct iovec local, bool outward, uint32_t last)
{
	size_t body = local.iov_len - last;
	enum shm_copy_state result = SHM_NOT_DIRECTLY;

	if (!link->peer->attachable || !peer_is_alive(link))
		return result;
	set_extent(&link->ours->extents[0], target->address, body);
	set_extent(&link->ours->extents[1], target->address + body, last);
	if (announce(link, target, 0))
		result = call_kernel(link, &local, outward, last);
	retract(link);
	return result;
}

/* Copies as much as goes one way, mapped or attached, and shortens `*length` to that. */
static enum shm_copy_state copy_piece(struct shm_link *link, const struct shm_copy *copy,
				      const struct target *target, unsigned char *local,
				      uint32_t *length, bool in_order)
{
	uint32_t left = *length;
	unsigned char *remote =
		link->imports ? shm_import_find(link->imports, target->address, length) : NULL;
	uint32_t last = in_order && *length == left && left > SHM_LAST_BYTES ? SHM_LAST_BYTES : 0;

	if (remote)
		return copy->outward ? copy_mapped(link, target, remote, local, *length)
				     : copy_mapped(link, target, local, remote, *length);
	if (!STORES_IN_ORDER) {
		*length -= last;
		last = 0;
	}
	return copy_attached(link, target, (struct iovec){ local, *length }, copy->outward, last);
}

enum shm_copy_state shm_access_copy(struct shm_link *link, const struct shm_copy *copy,
				    uint32_t offset, uint32_t length, bool in_order)
{
	struct target target = resolve(link, copy, offset, length);
	enum shm_copy_state result = target.address ? SHM_COPIED : SHM_NOT_DIRECTLY;

	/* Our own key is announced before it is checked, for the same reason as the peer's. */
	atomic_store(&link->local_key, copy->iov->lmr_context);

	unsigned char *local = soft_segment(copy->access, copy->iov, copy->local_rights);

	if (!local)
		result = SHM_BAD_SEGMENT;
	while (length && result == SHM_COPIED) {
		uint32_t part = length;

		result = copy_piece(link, copy, &target, local + offset, &part, in_order);
		target.address += part;
		offset += part;
		length -= part;
	}
	atomic_store_explicit(&link->local_key, 0, memory_order_release);
	return result;
}

bool shm_access_is_possible(struct shm_link *link, const struct shm_copy *copy, uint32_t length)
{
	uint64_t address = resolve(link, copy, 0, length).address;

	if (!address || link->peer->attachable)
		return address;
	for (uint32_t part; length; address += part, length -= part) {
		part = length;
		if (!link->imports || !shm_import_find(link->imports, address, &part))
			return false;
	}
	return true;
}

bool shm_access_is_mapped(struct shm_link *link, const struct shm_copy *copy, uint32_t offset)
{
	uint32_t length = 1;
	uint64_t address = link->imports ? resolve(link, copy, offset, length).address : 0;

	return address && shm_import_find(link->imports, address, &length);
}

DAPL_INLINE void run_atomic(const struct dapl_wqe *wqe, unsigned char *result, void *word)
{
	uint64_t value = wqe->remote.operand;

	if (wqe->dto.operation == (DAT_DTOS)DAT_IB_DTO_FETCH_ADD)
		value = atomic_fetch_add((_Atomic(uint64_t) *)word, value);
	else
		atomic_compare_exchange_strong((_Atomic(uint64_t) *)word, &value, wqe->remote.swap);
	soft_place(result, (const unsigned char *)&value, sizeof(value));
}

DAPL_INLINE bool run_mapped(struct shm_link *link, const struct dapl_wqe *wqe, unsigned char *local,
			    uint32_t rights)
{
	const struct shm_copy copy = { .address = wqe->remote.address,
				       .key = wqe->remote.key,
				       .zone = link->peer_id.zone,
				       .remote_rights = rights };
	uint32_t length = wqe->dto.transfered_length;
	uint32_t mapped = length;
	struct target target = resolve(link, &copy, 0, length);
	unsigned char *remote =
		target.address ? shm_import_find(link->imports, target.address, &mapped) : NULL;

	if (!remote || mapped != length ||
	    (rights == DAT_IB_MEM_PRIV_REMOTE_ATOMIC && (uintptr_t)remote % sizeof(uint64_t)))
		return false;

	bool allowed = begin_mapped(link, &target, length);

	if (allowed && rights == DAT_MEM_PRIV_REMOTE_WRITE_FLAG)
		soft_place(remote, local, length);
	else if (allowed && rights == DAT_MEM_PRIV_REMOTE_READ_FLAG)
		soft_place(local, remote, length);
	else if (allowed)
		run_atomic(wqe, local, remote);
	return retract(link) && allowed;
}

bool shm_access_at_once(struct shm_link *link, const struct dapl_wqe *wqe,
			const DAT_LMR_TRIPLET *segment)
{
	unsigned char *local =
		soft_segment(&link->endpoint->soft.access, segment, soft_local_rights(wqe));
	bool done;

	if (!local || !dapl_trylock(&link->copy_lock))
		return false;
	if (wqe->dto.operation == DAT_DTO_RDMA_WRITE)
		done = run_mapped(link, wqe, local, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
	else if (wqe->dto.operation == DAT_DTO_RDMA_READ)
		done = run_mapped(link, wqe, local, DAT_MEM_PRIV_REMOTE_READ_FLAG);
	else
		done = run_mapped(link, wqe, local, DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
	dapl_unlock(&link->copy_lock);
	return done;
}
