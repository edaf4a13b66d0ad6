/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Taking a connection's lock. A thread that polls holds it through a system call and takes it again
 * at once, which would starve a thread that waits for it. So waiters are counted, and pollers stand
 * back while there are any.
 */
#include "net/net.h"

static atomic_int *waiters_of(struct net_conn *conn)
{
	return conn->ia->link->single_lock ? &conn->ia->waiters : &conn->waiters;
}

static void set_owner(struct net_ia *ia, pthread_t owner)
{
	if (ia->link->single_lock)
		atomic_store_explicit(&ia->owner, owner, memory_order_relaxed);
}

static void lock_counted(struct dapl_lock *lock, atomic_int *waiters)
{
	if (likely(dapl_trylock(lock)))
		return;
	++*waiters;
	dapl_lock(lock);
	--*waiters;
}

/* A connection's lock changes, under the old one, when it is given a channel. */
static bool is_current(struct net_conn *conn, struct dapl_lock *lock)
{
	if (likely(lock == conn->lock)) {
		set_owner(conn->ia, pthread_self());
		return true;
	}
	dapl_unlock(lock);
	return false;
}

void net_lock(struct net_conn *conn)
{
	struct dapl_lock *lock;

	do {
		lock = conn->lock;
		lock_counted(lock, waiters_of(conn));
	} while (!is_current(conn, lock));
}

bool net_trylock(struct net_conn *conn)
{
	struct dapl_lock *lock = conn->lock;

	return !*waiters_of(conn) && dapl_trylock(lock) && is_current(conn, lock);
}

void net_unlock(struct net_conn *conn)
{
	set_owner(conn->ia, 0);
	dapl_unlock(conn->lock);
}

bool net_lock_link(struct net_ia *ia, bool wait)
{
	if (!ia->link->single_lock)
		return true;
	if (wait)
		lock_counted(&ia->lock, &ia->waiters);
	else if (ia->waiters || !dapl_trylock(&ia->lock))
		return false;
	set_owner(ia, pthread_self());
	return true;
}

void net_unlock_link(struct net_ia *ia)
{
	if (!ia->link->single_lock)
		return;
	set_owner(ia, 0);
	dapl_unlock(&ia->lock);
}

bool net_is_reentered(const struct net_ia *ia)
{
	return pthread_equal(ia->owner, pthread_self());
}
