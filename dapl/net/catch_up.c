/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Letting messages that are on their way take effect before the consumer frees their memory or ends
 * their connection. On a device they would have been placed long before. These functions wait with
 * no lock of ours held, and every wait has a bound.
 */
#include "net/net.h"

#include <sched.h>

/* How long a catch-up waits for peers, and how long one that was too slow is not waited for. */
#define PEER_LIMIT (20 * DAPL_MS)
#define SLOW_PEER_TIME DAPL_SECOND

/* How long a revocation waits for a body that is standing still, and for one that is moving. */
#define STALL_LIMIT (100 * DAPL_MS)
#define BODY_LIMIT (2 * DAPL_SECOND)

/* Polls the link once, with `conn` unlocked. If nothing moves, the peer may need this core. */
static void step(struct net_conn *conn)
{
	unsigned progress = conn->progress;

	net_unlock(conn);
	bool busy = net_poll_link(conn->ia, true);
	net_lock(conn);

	if (busy || conn->progress != progress)
		return;
	net_unlock(conn);
	sched_yield();
	net_lock(conn);
}

/* Whether the peer has posted something that has not all arrived, as far as we can tell. */
static bool more_is_coming(const struct net_conn *conn)
{
	return conn->running && conn->state == NET_OPEN && !conn->failed &&
	       (conn->input.in_body || conn->input.partial_size || conn->peer_hints & NET_BATCHING);
}

/*
 * A long body would be on its way on a device too, and so would whatever follows it. Only a call
 * about its own endpoint, or one that revokes its memory, waits for it.
 */
static bool is_worth_waiting_for(const struct net_conn *conn, bool own)
{
	return own || !conn->input.in_body || net_body_size(&conn->input.header) < NET_LONG_BODY;
}

/* Taking the lock also waits for a thread that has read a frame and has yet to place it. */
static void catch_up_with(struct net_conn *conn, bool own, int64_t deadline)
{
	net_lock(conn);
	if (conn->pacing.held)
		net_flush(conn);
	if (more_is_coming(conn) && is_worth_waiting_for(conn, own) &&
	    dapl_now() >= conn->no_wait_until) {
		unsigned pongs = conn->pongs;

		net_owe(conn, NET_PING);
		net_flush(conn);
		while (conn->running && conn->pongs == pongs && is_worth_waiting_for(conn, own) &&
		       dapl_now() < deadline)
			step(conn);
		if (conn->pongs == pongs)
			conn->no_wait_until = dapl_now() + SLOW_PEER_TIME;
	}
	net_unlock(conn);
}

void net_catch_up(struct dapl_ia *core, struct dapl_ep *ep)
{
	struct net_ia *ia = net_ia(core);
	bool one = ep && !ep->datagram;
	struct net_conn *conn = one && ep->attached ? net_ep(ep)->conn : NULL;

	if (!ia->channel_count || (one && !conn) || net_is_reentered(ia))
		return;
	soft_establish_wait(core);

	/* Peers that keep sending must not keep us here. */
	for (int64_t until = dapl_now() + PEER_LIMIT / 4;
	     net_poll_link(ia, true) && dapl_now() < until;)
		continue;

	int64_t deadline = dapl_now() + PEER_LIMIT;

	if (one) {
		catch_up_with(conn, true, deadline);
		return;
	}
	net_for_each_conn(each, ia)
		if (each->running)
			catch_up_with(each, false, deadline);
}

static bool uses(const struct net_conn *conn, uint32_t key)
{
	return conn->running && (net_transfer_uses(&conn->buffers->rx, key) ||
				 net_transfer_uses(&conn->buffers->tx, key));
}

/* An incoming body fails when the rest of it arrives, as on a device, if the link allows that. */
static void take_memory_back(struct net_conn *conn, uint32_t key)
{
	const struct net_link_ops *ops = conn->ia->link->ops;

	if (!ops->discard_body || net_transfer_uses(&conn->buffers->tx, key)) {
		net_conn_end(conn, DAPL_CM_BROKEN,
			     "memory was deregistered while a transfer was using it");
		return;
	}
	ops->discard_body(conn->channel);
	conn->buffers->rx.count = 0;
	conn->input.revoked = true;
}

/* A body that is under way is given time to finish. */
static void wait_for_bodies(struct net_conn *conn, uint32_t key, int64_t started)
{
	unsigned progress = conn->progress;
	int64_t moved_at = dapl_now();

	while (uses(conn, key)) {
		int64_t now = dapl_now();

		if (progress != conn->progress) {
			progress = conn->progress;
			moved_at = now;
		}
		if (now - moved_at > STALL_LIMIT || now - started > BODY_LIMIT) {
			take_memory_back(conn, key);
			return;
		}
		step(conn);
	}
}

void net_revoked(struct dapl_ia *core, uint32_t key)
{
	struct net_ia *ia = net_ia(core);

	/* A malloc hook inside the link frees only regions that the program had finished with. */
	if (!ia->channel_count || net_is_reentered(ia))
		return;

	int64_t started = dapl_now();

	/* Every access but a body's is made under the lock, so taking it waits for those. */
	net_for_each_conn(conn, ia) {
		net_lock(conn);
		if (uses(conn, key))
			wait_for_bodies(conn, key, started);
		net_unlock(conn);
	}
}
