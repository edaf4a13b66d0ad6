/* SPDX-License-Identifier: BSD-2-Clause */
/* Breaks a connection whose peer is silent while we wait for it. It ticks only while one waits. */
#include "net/net.h"

/* A silence shorter than this is not worth showing. */
#define NOTICEABLE (50 * DAPL_MS)

enum {
	TICKS = 8, /* in DAPL_TCP_TIMEOUT_MS */
};

static int64_t tick_length(const struct net_ia *ia)
{
	return ia->settings.tcp_timeout_ms * DAPL_MS / TICKS;
}

/* Datagrams for a silent peer are dropped instead, so that it can come back. */
static bool is_waiting(const struct net_conn *conn)
{
	return conn->running && conn->ep &&
	       (conn->requester.done != conn->requester.posted || conn->output.blocked ||
		conn->output.in_body);
}

static void check(struct net_conn *conn)
{
	unsigned silent = ++conn->silent;

	if (silent >= TICKS) {
		net_conn_end(conn, DAPL_CM_BROKEN,
			     "the peer has been silent for DAPL_TCP_TIMEOUT_MS: it is stopped, or "
			     "its host or the network is down");
	} else if (silent > 1) {
		/* A peer that has no receive posted has nothing else to say. */
		net_owe(conn, NET_PING);
		net_flush(conn);
	}
}

static void on_tick(struct dapl_timer *timer)
{
	struct net_ia *ia = container_of(timer, struct net_ia, watchdog.tick);

	net_poll_link(ia, true);
	/* A connection that begins to wait after we have looked at it sees this, and restarts us.
	 */
	ia->watchdog.running = false;
	net_for_each_conn(conn, ia) {
		net_lock(conn);
		if (is_waiting(conn)) {
			check(conn);
			net_watchdog_start(ia);
		} else {
			conn->silent = 0;
		}
		net_unlock(conn);
	}
}

static void on_start(struct dapl_task *task)
{
	struct net_ia *ia = container_of(task, struct net_ia, watchdog.start);

	dapl_timer_set(ia->core, &ia->watchdog.tick, dapl_now() + tick_length(ia), on_tick);
}

void net_watchdog_start(struct net_ia *ia)
{
	if (unlikely(!ia->watchdog.running) && !atomic_exchange(&ia->watchdog.running, true))
		dapl_defer(ia->core, &ia->watchdog.start, on_start);
}

void net_watchdog_fini(struct net_ia *ia)
{
	dapl_task_cancel(ia->core, &ia->watchdog.start);
	dapl_timer_cancel(ia->core, &ia->watchdog.tick);
}

struct dapl_ep_stall net_ep_stall(struct dapl_ep *ep)
{
	struct net_conn *conn = net_ep(ep)->conn;
	struct dapl_ep_stall stall = soft_ep_stall(ep);

	if (!conn)
		return stall;

	int64_t rnr_since = conn->requester.rnr_since;
	int64_t silent_since = conn->silent_since;

	/* A peer with no receive has nothing to say until the watchdog's second tick asks it. */
	if (rnr_since && conn->silent <= 2)
		return (struct dapl_ep_stall){ "the peer has posted no receive", rnr_since };
	if (silent_since && dapl_now() - silent_since > NOTICEABLE)
		return (struct dapl_ep_stall){ "the peer is silent", silent_since };
	return stall;
}
