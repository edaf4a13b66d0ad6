/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Waiting for the direct accesses that were announced before a key was revoked: see access.c.
 *
 * A peer can be stopped in the middle of one, and must not stop us. If it is using cross-memory
 * attach, we empty its iovecs. It then copies nothing if it has yet to enter the kernel, and once
 * in there it cannot stop until the copy is done. If it is using a mapped region, we take the pages
 * away from it. The adapter's lock is held only to look, never to wait.
 */
#include "base/proc.h"
#include "shm/access.h"
#include "shm/export.h"

/* An access that takes longer than the first is suspect, and none is awaited past the second. */
#define CHECK_INTERVAL DAPL_MS
#define TIMEOUT (500 * DAPL_MS)

struct revocation {
	struct shm_adapter *adapter;
	struct shm_link *link; /* the only link to look at, for any key; or NULL */
	uint32_t key;
};

/* A peer's access, as it was seen under the lock. */
struct sighting {
	uint64_t access;
	pid_t process, thread;
	uint64_t address, length; /* of pages that must be taken away from it */
};

static uint64_t peer_access(const struct revocation *revocation, const struct shm_link *link)
{
	uint64_t access = atomic_load(&link->theirs->access);

	if (!link->endpoint || access & SHM_ACCESS_CANCELLED ||
	    (!revocation->link && (uint32_t)access != revocation->key))
		return 0;
	return access;
}

static struct shm_link *find_user(const struct revocation *revocation)
{
	if (revocation->link)
		return peer_access(revocation, revocation->link) ? revocation->link : NULL;

	shm_progress_answer_doorbells(revocation->adapter);
	dapl_list_for_each(entry, &revocation->adapter->polled) {
		struct shm_link *link = container_of(entry, struct shm_link, polled_entry);

		if (peer_access(revocation, link) || link->local_key == revocation->key)
			return link;
	}
	return NULL;
}

/*
 * Hinders a slow access, and gives up on it if its process has gone, if it is the one that was
 * found `stopped` after being hindered, or if the time is up.
 */
static struct sighting cancel(struct shm_link *link, uint64_t access,
			      const struct sighting *stopped, bool timed_out)
{
	struct shm_side *side = link->theirs;
	struct sighting seen = { access, link->peer->pid, side->thread, 0, 0 };
	uint64_t address = side->extents[0].base;
	uint64_t length = side->extents[0].length;
	bool gone = shm_socket_hung_up(link->socket);

	/* In this order, so that the kernel never finds the last bytes' iovec alone. */
	if (!(access & SHM_ACCESS_MAPPED)) {
		side->extents[1].length = 0;
		side->extents[0].length = 0;
	}
	if (!gone && !timed_out && (access != stopped->access || seen.process != stopped->process))
		return seen;
	if (atomic_compare_exchange_strong(&side->access, &access, access | SHM_ACCESS_CANCELLED) &&
	    access & SHM_ACCESS_MAPPED && !gone) {
		seen.address = address;
		seen.length = DAPL_MIN(length, SHM_STEP);
	}
	return seen;
}

static void wait_for_users(const struct revocation *revocation)
{
	struct shm_adapter *adapter = revocation->adapter;
	struct sighting stopped = { 0 };
	int64_t start = 0;
	int64_t next_check = 0;

	for (unsigned rounds = 0;; dapl_backoff(&rounds)) {
		struct sighting seen = { 0 };
		int64_t now = start ? dapl_now() : 0;

		/* Taking the lock also outwaits the accesses that our responder makes for peers. */
		shm_adapter_lock(adapter);

		struct shm_link *link = find_user(revocation);
		uint64_t access = link ? peer_access(revocation, link) : 0;

		if (access && start && now >= next_check)
			seen = cancel(link, access, &stopped, now - start >= TIMEOUT);
		/* A peer that goes on announcing an invalid key must not hold us either. */
		if (access && start && now - start >= 2 * TIMEOUT) {
			shm_link_break(link);
			link = NULL;
		}
		dapl_unlock(&adapter->lock);

		if (seen.length)
			shm_exports_withdraw(seen.address, seen.length);
		if (!link)
			return;
		if (!start) {
			start = dapl_now();
			next_check = start + CHECK_INTERVAL;
		} else if (seen.access && dapl_thread_is_stopped(seen.process, seen.thread)) {
			stopped = seen;
		} else if (seen.access && now - start < TIMEOUT) {
			next_check = now + CHECK_INTERVAL;
		}
	}
}

void shm_access_revoked(struct dapl_ia *ia, uint32_t key)
{
	wait_for_users(&(struct revocation){ .adapter = shm_adapter(ia), .key = key });
}

void shm_access_closed(struct shm_link *link)
{
	wait_for_users(&(struct revocation){ .adapter = shm_adapter(link->ia), .link = link });
}
