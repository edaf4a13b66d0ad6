/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Looking after the connections that have been used lately. The watchdog never judges a process: it
 * names one that is silent, and ends a connection only if the peer's kernel has stopped answering.
 * It also gives back the buffers of those that have gone idle, and then stops.
 */
#include "net/tcp.h"
#include "soft/output.h"

static int64_t timeout_of(const struct soft_ia *ia)
{
	return ia->settings.tcp_timeout_ms * DAPL_MS;
}

static int64_t period_of(const struct soft_ia *ia)
{
	return DAPL_MIN(DAPL_WATCHDOG_PERIOD, timeout_of(ia) / 8);
}

static struct net_tcp_state tcp_state(const struct soft_conn *conn)
{
	return conn->on_socket ? net_tcp_state(conn->socket.fd) : (struct net_tcp_state){ 0 };
}

static uint64_t progress_of(const struct soft_conn *conn, const struct net_tcp_state *tcp)
{
	return conn->work + conn->stream.written - tcp->queued;
}

uint64_t soft_ep_progress(struct dapl_ep *ep)
{
	struct soft_conn *conn = soft_ep(ep)->conn;
	struct net_tcp_state tcp = tcp_state(conn);

	dapl_lock(&conn->lock);
	/* Only our own requests count: a peer may go on sending, and yet post no receive. */
	uint64_t progress = conn->rnr_since ? 0 : progress_of(conn, &tcp);
	dapl_unlock(&conn->lock);
	return progress;
}

/* Keepalive watches an idle connection, but is suspended while there is data to deliver. */
static bool host_is_down(struct soft_conn *conn, const struct net_tcp_state *tcp, int64_t now)
{
	int64_t limit = timeout_of(conn->ia) - 3 * period_of(conn->ia);

	if (!tcp->unanswered)
		conn->unanswered_since = 0;
	else if (!conn->unanswered_since || tcp->silence < now - conn->unanswered_since)
		conn->unanswered_since = now;
	/* An idle peer is silent between keepalives, so our data must have waited a while too. */
	return tcp->unanswered && tcp->silence >= limit &&
	       now - conn->unanswered_since >= DAPL_MIN(limit, DAPL_ANSWER_TIME);
}

static bool waits_for_peer(const struct soft_conn *conn)
{
	return conn->out.completed != conn->out.sent || soft_has_backlog(conn) ||
	       net_stream_has_output(&conn->stream) ||
	       (conn->out.flow == SOFT_WAITING && !conn->rnr_since);
}

static void note_silence(struct soft_conn *conn, int64_t now)
{
	conn->silent_since = conn->still_since;
	if (conn->named || now - conn->still_since < timeout_of(conn->ia))
		return;
	conn->named = true;
	dapl_warn(conn->ia->core,
		  "still waiting for %s, which has been silent for %.1f s though its host is up; "
		  "likely cause: it is stopped, by a debugger or a batch system",
		  conn->peer_name, (double)(now - conn->still_since) / DAPL_SECOND);
}

/* With the connection locked. Returns whether it needs another look. */
static bool look(struct soft_conn *conn, int64_t now)
{
	struct net_tcp_state tcp = tcp_state(conn);

	soft_exchange(conn, SOFT_PUSH);
	if (conn->state != SOFT_OPEN && conn->state != SOFT_CLOSING)
		return false;
	if (host_is_down(conn, &tcp, now)) {
		soft_end(conn, tcp.large ? SOFT_HOST_DOWN
				       ", or the path's MTU is below the interface's"
					 : SOFT_HOST_DOWN);
		return false;
	}

	uint64_t progress = progress_of(conn, &tcp);

	if (progress != conn->progress) {
		conn->progress = progress;
		conn->still_since = now;
		conn->silent_since = 0;
		return true;
	}
	/* Once the peer's kernel has our BYE, there is no need to wait for the peer to read it. */
	if (conn->state == SOFT_CLOSING) {
		if (conn->on_socket ? !waits_for_peer(conn) && !tcp.queued
				    : now - conn->still_since >= timeout_of(conn->ia))
			soft_end(conn, NULL);
		return true;
	}
	if (waits_for_peer(conn) && !conn->datagram && !tcp.unanswered)
		note_silence(conn, now);
	if (waits_for_peer(conn) || tcp.queued || conn->active)
		return true;
	if (conn->local)
		shm_ring_trim(&conn->ring);
	else
		net_stream_trim(&conn->stream);
	/* A ring keeps its pages until the peer has read the last responses or datagrams. */
	return conn->ring.freed != conn->ring.written;
}

bool soft_watchdog_look(struct soft_ia *ia)
{
	int64_t now = dapl_now();
	bool again = false;

	soft_for_each_conn(conn, ia) {
		if (!conn->used)
			continue;
		/* A holder that is stuck in a page fault must not stop the service thread. */
		if (dapl_trylock(&conn->lock)) {
			conn->used = look(conn, now);
			dapl_unlock(&conn->lock);
		}
		again |= conn->used;
	}
	return again;
}

static void on_period(struct dapl_timer *timer)
{
	struct soft_ia *ia = container_of(timer, struct soft_ia, watchdog);

	if (!soft_watchdog_look(ia)) {
		/* A connection that is used from here on starts the watchdog again. */
		ia->watching = false;
		if (!soft_watchdog_look(ia))
			return;
		ia->watching = true;
	}
	soft_watchdog_start(&ia->watchdog_task);
}

void soft_watchdog_start(struct dapl_task *task)
{
	struct soft_ia *ia = container_of(task, struct soft_ia, watchdog_task);

	dapl_timer_set(ia->core, &ia->watchdog, dapl_now() + period_of(ia), on_period);
}
