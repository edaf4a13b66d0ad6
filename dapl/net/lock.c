/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Taking a connection's lock. A thread that polls holds it through a system call and takes it again
 * at once, which would starve a thread that waits for it. So waiters are counted, and pollers stand
 * back while there are any.
 */
#include "net/net.h"

/* How long a poller that must have the lock stands back. A waiter that naps wakes within this. */
#define STAND_BACK_LIMIT (200 * DAPL_US)

static void set_owner(struct net_ia *ia, pthread_t owner)
{
	if (ia->link->single_lock)
		atomic_store_explicit(&ia->owner, owner, memory_order_relaxed);
}

static void lock_counted(struct net_lock *lock)
{
	if (likely(dapl_trylock(&lock->spin)))
		return;
	lock->waiters++;
	dapl_lock(&lock->spin);
	lock->waiters--;
}

bool net_lock_to_poll(struct net_lock *lock, bool wait)
{
	if (likely(!lock->waiters && dapl_trylock(&lock->spin)))
		return true;
	if (!wait)
		return false;

	int64_t deadline = dapl_now() + STAND_BACK_LIMIT;

	for (unsigned rounds = 0; lock->waiters && dapl_now() < deadline;)
		dapl_backoff(&rounds);
	lock_counted(lock);
	return true;
}

/* A connection's lock changes, under the old one, when it is given a channel. */
static bool is_current(struct net_conn *conn, struct net_lock *lock)
{
	if (likely(lock == conn->lock)) {
		set_owner(conn->ia, pthread_self());
		return true;
	}
	dapl_unlock(&lock->spin);
	return false;
}

void net_lock(struct net_conn *conn)
{
	struct net_lock *lock;

	do {
		lock = conn->lock;
		lock_counted(lock);
	} while (!is_current(conn, lock));
}

bool net_trylock(struct net_conn *conn)
{
	struct net_lock *lock = conn->lock;

	return net_lock_to_poll(lock, false) && is_current(conn, lock);
}

void net_unlock(struct net_conn *conn)
{
	set_owner(conn->ia, 0);
	dapl_unlock(&conn->lock->spin);
}

bool net_lock_link(struct net_ia *ia, bool wait)
{
	if (!ia->link->single_lock)
		return true;
	if (!net_lock_to_poll(&ia->lock, wait))
		return false;
	set_owner(ia, pthread_self());
	return true;
}

void net_unlock_link(struct net_ia *ia)
{
	if (!ia->link->single_lock)
		return;
	set_owner(ia, 0);
	dapl_unlock(&ia->lock.spin);
}

bool net_is_reentered(const struct net_ia *ia)
{
	return pthread_equal(ia->owner, pthread_self());
}
