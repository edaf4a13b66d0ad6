/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A visitor announces the key and the connection that it is about to use, and then checks both
 * again. The owner withdraws one of them, and then waits for those who have announced it.
 *
 * A visitor can be stopped at any point, and must not stop the owner. So the owner empties its
 * iovec. It then copies nothing if it has yet to enter the kernel, and once in there it cannot stop
 * until the copy is done. A visitor that is stopped after that is therefore harmless.
 */
#include "shm/visit.h"

#include "base/lock.h"
#include "base/proc.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>

/* Where the stores of one system call become visible in the order of its iovecs. */
#if defined(__x86_64__) || defined(__i386__)
#define STORES_IN_ORDER true
#else
#define STORES_IN_ORDER false
#endif

_Static_assert(offsetof(struct shm_visit, length) - offsetof(struct shm_visit, base) ==
		       offsetof(struct iovec, iov_len),
	       "the kernel reads an iovec");

/* prctl() fails only where there is no Yama, and so no ban to lift. */
void shm_admit_visitors(bool anyone)
{
	pid_t launcher = getppid();

	/* An orphan's parent is init, whose descendants are everyone. */
	if (anyone || launcher > 1)
		prctl(PR_SET_PTRACER, anyone ? PR_SET_PTRACER_ANY : (unsigned long)launcher);
}

static struct shm_key *entry_of(const struct shm_view *view, uint32_t key)
{
	return key % SOFT_KEY_COUNT < view->keys ? &view->board->keys[key % SOFT_KEY_COUNT] : NULL;
}

void shm_key_publish(const struct shm_view *own, const struct soft_grant *grant)
{
	struct shm_key *entry = entry_of(own, grant->key);

	if (!entry)
		return;
	entry->grant = *grant;
	atomic_store_explicit(&entry->key, grant->key, memory_order_release);
}

void shm_key_withdraw(const struct shm_view *own, uint32_t key)
{
	struct shm_key *entry = entry_of(own, key);

	if (entry)
		atomic_store(&entry->key, 0);
}

/* Emptying the iovec of a later visit by mistake only sends its request through the ring. */
static DAPL_COLD void outwait(struct shm_visit *visit, uint64_t claim)
{
	for (unsigned rounds = 0; atomic_load(&visit->claim) == claim; dapl_backoff(&rounds)) {
		atomic_store(&visit->length, 0);
		if (dapl_thread_is_stopped((pid_t)(claim >> 32)))
			return;
	}
}

void shm_visits_end_for_key(const struct shm_view *own, uint32_t key)
{
	for (unsigned i = 0; entry_of(own, key) && i < SHM_VISITS; i++) {
		uint64_t claim = atomic_load(&own->board->visits[i].claim);

		if (unlikely((uint32_t)claim == key))
			outwait(&own->board->visits[i], claim);
	}
}

void shm_visits_end_for_connection(const struct shm_view *own, uint32_t connection)
{
	for (unsigned i = 0; i < SHM_VISITS; i++) {
		struct shm_visit *visit = &own->board->visits[i];
		uint64_t claim = atomic_load(&visit->claim);

		if (claim && atomic_load(&visit->connection) == connection + 1)
			outwait(visit, claim);
		/* A visitor that was killed has left its slot taken. */
		if (claim && kill((pid_t)(claim >> 32 & INT32_MAX), 0) && errno == ESRCH)
			atomic_compare_exchange_strong(&visit->claim, &claim, 0);
	}
}

static struct shm_visit *announce(struct shm_ring *ring, uint32_t key)
{
	if (!pthread_equal(ring->visitor, pthread_self())) {
		ring->visitor = pthread_self();
		ring->visitor_id = gettid();
	}
	for (unsigned i = 0; i < SHM_VISITS; i++) {
		struct shm_visit *visit =
			&ring->peer.board->visits[(ring->peer_connection + i) % SHM_VISITS];

		if (atomic_compare_exchange_strong(&visit->claim, &(uint64_t){ 0 },
						   (uint64_t)ring->visitor_id << 32 | key))
			return visit;
	}
	return NULL;
}

/* Once the peer has ended, its process id can pass to another. */
static bool has_hung_up(int socket)
{
	struct pollfd watch = { .fd = socket, .events = POLLRDHUP };

	return syscall(SYS_ppoll, &watch, 1, &(struct timespec){ 0 }, NULL, 0) != 0;
}

/* The last `tail` bytes get an iovec of their own. */
static bool copy(struct shm_ring *ring, const struct shm_key *entry, uint32_t key, uint64_t address,
		 struct iovec local, size_t tail, bool outward)
{
	struct iovec parts[] = { { local.iov_base, local.iov_len - tail },
				 { (char *)local.iov_base + local.iov_len - tail, tail } };
	struct shm_visit *visit = announce(ring, key);
	ssize_t copied = 0;

	if (!visit)
		return false;
	dapl_poke(&visit->connection, ring->peer_connection + 1);
	dapl_poke(&visit->base, address);
	dapl_poke(&visit->length, local.iov_len);
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&entry->key) == key && atomic_load(&ring->theirs->open))
		copied = (outward ? process_vm_writev : process_vm_readv)(
			ring->peer_pid, parts, tail ? 2 : 1, (struct iovec *)&visit->base, 1, 0);
	dapl_poke(&visit->connection, 0);
	atomic_store_explicit(&visit->claim, 0, memory_order_release);

	if (copied < 0 && errno != ENOMEM && errno != EFAULT)
		ring->peer_pid = 0;
	return copied == (ssize_t)local.iov_len;
}

bool shm_visit(struct shm_ring *ring, int socket, const DAT_LMR_TRIPLET *remote, uint32_t offset,
	       struct iovec local, uint32_t right)
{
	uint32_t key = remote->lmr_context;
	const struct shm_key *entry = entry_of(&ring->peer, key);
	bool outward = right == DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

	if (!entry || atomic_load_explicit(&entry->key, memory_order_acquire) != key)
		return false;

	/* If the entry is changing, the second look at its key will show that. */
	uint64_t address = soft_grant_resolve(&entry->grant, ring->peer_endpoint, remote, right);
	bool last = offset + local.iov_len == remote->segment_length;
	size_t tail = last && local.iov_len > SOFT_TAIL ? SOFT_TAIL : 0;

	if (!address || has_hung_up(socket))
		return false;
	address += offset;
	dapl_poke(&ring->ours->visits, dapl_peek(&ring->ours->visits) + 1);
	if (STORES_IN_ORDER || !tail)
		return copy(ring, entry, key, address, local, tail, outward);

	size_t body = local.iov_len - tail;

	return copy(ring, entry, key, address, (struct iovec){ local.iov_base, body }, 0,
		    outward) &&
	       copy(ring, entry, key, address + body,
		    (struct iovec){ (char *)local.iov_base + body, tail }, 0, outward);
}
