/* SPDX-License-Identifier: BSD-2-Clause */
/* Moving data: in a consumer's poll, and for whichever thread sleeps on the link's descriptor. */
#include "net/net.h"

/* How often an EVD that polls one connection directly polls all the others too. */
#define POLL_ALL_PERIOD (10 * DAPL_US)

bool net_poll_link(struct net_ia *ia, bool wait)
{
	if (!net_lock_link(ia, wait))
		return false;

	bool progress = ia->link->ops->poll(ia->link, wait);

	net_unlock_link(ia);
	return progress;
}

static void poll_conn(struct net_conn *conn, int64_t now)
{
	/* Whoever holds the lock completes work for every EVD. */
	if (!net_trylock(conn))
		return;
	net_delay_expire(conn, NET_AT_POLL, now);
	if (conn->running)
		conn->ia->link->ops->poll_channel(conn->channel);
	net_unlock(conn);
}

NET_OUT_OF_LINE void xport_poll(struct dapl_evd *evd)
{
	struct net_ia *ia = net_ia(evd->obj.ia);
	struct net_conn *only = ia->link->ops->poll_channel ? net_evd(evd)->only : NULL;
	int64_t now = dapl_now();
	bool due = now - ia->polled_at >= POLL_ALL_PERIOD;

	dapl_channel_polled(&ia->channel);
	if (due)
		atomic_store_explicit(&ia->polled_at, now, memory_order_relaxed);
	/* Reading one socket takes one system call, and finding it through epoll takes two. */
	if (only) {
		poll_conn(only, now);
		if (!due || ia->channel_count == 1)
			return;
	}
	net_delay_expire_all(ia, NET_AT_POLL, now);
	if (ia->channel_count)
		net_poll_link(ia, false);
}

static void arm(struct dapl_channel *channel, bool eager)
{
	struct net_ia *ia = container_of(channel, struct net_ia, channel);

	net_delay_watched(ia, eager);
	if (!ia->link->ops->arm)
		return;
	net_lock_link(ia, true);
	ia->link->ops->arm(ia->link);
	net_unlock_link(ia);
}

static bool serve(struct dapl_channel *channel)
{
	struct net_ia *ia = container_of(channel, struct net_ia, channel);

	ia->saw_rdma = false;
	net_poll_link(ia, true);
	return ia->saw_rdma || dapl_now() < ia->spinning_until;
}

const struct dapl_channel_ops net_channel_ops = { .arm = arm, .serve = serve, .tick = DAPL_MS };
