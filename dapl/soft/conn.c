/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection's life, apart from its handshake. The data path only marks one as ended. It is taken
 * apart with the IA locked, and so outlasts any call that ends it.
 */
#include "net/fabric/stream.h"
#include "shm/visit.h"
#include "soft/handshake.h"
#include "soft/output.h"

#include <malloc.h>

enum {
	LAST_TURNS = 64 /* enough to empty any ring */
};

struct soft_conn *soft_conn_new(struct soft_ia *ia)
{
	struct soft_conn *conn = ia->unused;

	dapl_ia_assert_locked(ia->core);
	if (conn) {
		ia->unused = conn->next_unused;
	} else if ((conn = memalign(_Alignof(struct soft_conn), sizeof(*conn)))) {
		memset(conn, 0, sizeof(*conn));
		conn->ia = ia;
		conn->id = ia->made;
		conn->neglect = SOFT_NEGLECTED;
		soft_pins_init(&conn->pins, &ia->keys, &conn->lock);
		conn->next = ia->conns[conn->id % SHM_DOORBELLS];
		ia->conns[conn->id % SHM_DOORBELLS] = conn;
		ia->made++;
	} else {
		return NULL;
	}
	ia->in_use++;
	return conn;
}

static void set_mapped(struct soft_conn *conn, const struct shm_ring *ring)
{
	dapl_lock(&conn->map_lock);
	conn->mapped = ring;
	dapl_unlock(&conn->map_lock);
}

void soft_conn_hang_up(struct soft_conn *conn)
{
	if (!conn->socket.ready)
		return;
	dapl_watch_cancel(conn->ia->core, &conn->socket);
	dapl_close(conn->socket.fd);
}

/* With the connection locked: nothing of ours touches the consumer's memory again. */
static void leave_endpoint(struct soft_conn *conn)
{
	struct soft_requester *out = &conn->out;

	if (conn->mapped)
		conn->ring.ours->open = false;
	soft_pins_drop(&conn->pins);
	if (!conn->ep)
		return;
	if (conn->in.recv && conn->ep->ep->srq)
		dapl_wqe_failed(conn->in.recv, DAT_DTO_ERR_FLUSHED);
	conn->in.recv = NULL;
	conn->in.response_count = 0;
	*out = (struct soft_requester){ .completed = out->sent,
					.acked = out->sent,
					.sent = out->sent };
	out->awaited = out->sent;
	conn->ep->conn = NULL;
	conn->ep = NULL;
	conn->evds[0] = NULL;
	conn->evds[1] = NULL;
	conn->neglect = SOFT_NEGLECTED;
}

/* Gives up the socket and the path. An address handle may still point at the connection. */
static void dismantle(struct soft_conn *conn)
{
	struct soft_ia *ia = conn->ia;

	dapl_lock(&conn->lock);
	leave_endpoint(conn);
	conn->state = SOFT_ENDED;
	conn->failed = true;
	/* The BYE on the path may have found no room, or be overtaken by the hang-up. */
	if (conn->established && !conn->on_socket && conn->socket.ready) {
		conn->bye.type = SOFT_BYE;
		soft_send_aside(conn, conn->bye);
	}
	dapl_unlock(&conn->lock);

	if (conn->mapped) {
		set_mapped(conn, NULL);
		shm_visits_end_for_connection(&ia->own, conn->id);
		ia->rings--;
	}
	/* A forked child that has yet to close its copy would keep the socket in the set. */
	if (conn->on_socket) {
		conn->on_socket = false;
		epoll_ctl(ia->epoll_fd, EPOLL_CTL_DEL, conn->socket.fd, NULL);
		ia->sockets--;
	}
	soft_conn_hang_up(conn);
	shm_ring_unmap(&conn->ring);
	net_stream_close(&conn->stream);
	if (conn->stream.fabric)
		fabric_stream_close(conn->stream.fabric);
	conn->stream.fabric = NULL;
	dapl_timer_cancel(ia->core, &conn->timer);
}

void soft_conn_free(struct soft_conn *conn)
{
	struct soft_ia *ia = conn->ia;
	const size_t kept = offsetof(struct soft_conn, state);

	dapl_ia_assert_locked(ia->core);
	dismantle(conn);
	dapl_task_cancel(ia->core, &conn->task);
	soft_handshake_free(conn);

	dapl_lock(&conn->lock);
	memset((char *)conn + kept, 0, sizeof(*conn) - kept);
	dapl_unlock(&conn->lock);
	conn->readable = false;
	conn->next_unused = ia->unused;
	ia->unused = conn;
	ia->in_use--;
}

bool soft_conn_prepare(struct soft_conn *conn, struct dapl_ep *ep)
{
	struct soft_ia *ia = conn->ia;
	bool local = conn->ring.ours;

	if (local) {
		set_mapped(conn, &conn->ring);
		ia->rings++;
	} else if (!conn->stream.fabric) {
		if (epoll_ctl(ia->epoll_fd, EPOLL_CTL_ADD, conn->socket.fd,
			      &(struct epoll_event){ EPOLLIN, { conn } }))
			return false;
		dapl_watch_change(ia->core, &conn->socket, EPOLLRDHUP);
		conn->on_socket = true;
		ia->sockets++;
	}

	dapl_lock(&conn->lock);
	conn->established = true;
	conn->local = local;
	conn->stream.socket = conn->socket.fd;
	conn->datagram = ep->datagram;
	conn->state = ep->datagram ? SOFT_OPEN : SOFT_STARTING;
	conn->users = ep->datagram;
	if (!ep->datagram) {
		conn->ep = soft_ep(ep);
		conn->ep->conn = conn;
		conn->evds[0] = ep->rq.evd;
		conn->evds[1] = ep->sq.evd;
		soft_requester_start(conn);
	}
	dapl_unlock(&conn->lock);
	return true;
}

void soft_conn_start(struct soft_conn *conn)
{
	dapl_lock(&conn->lock);
	if (conn->state == SOFT_STARTING)
		conn->state = SOFT_OPEN;
	if (conn->local)
		conn->ring.ours->open = !conn->datagram;
	if (conn->stream.fabric)
		conn->readable = true;
	soft_exchange(conn, SOFT_PUSH);
	dapl_unlock(&conn->lock);
}

/* Beside a ring or a fabric, the socket carries only notices. What is on the path comes first. */
static void take_aside(struct soft_conn *conn)
{
	struct soft_frame frame;
	ssize_t size = shm_socket_receive(conn->socket.fd, &frame, sizeof(frame), NULL);
	int error = size < 0 && errno != ECONNRESET && errno != EPIPE ? errno : 0;

	if (error == EAGAIN)
		return;

	bool last = size != sizeof(frame) || frame.type == SOFT_BYE;

	if (!last && frame.type == SOFT_KICK && conn->local && shm_ring_has_untaken(&conn->ring))
		dapl_channel_take_over(&conn->ia->channel);
	for (unsigned turns = last ? LAST_TURNS : 1; turns; turns--) {
		if (conn->stream.fabric)
			soft_harvest(conn->ia);
		dapl_lock(&conn->lock);
		if (!soft_exchange(conn, SOFT_SERVE) && !conn->due)
			turns = 1;
		dapl_unlock(&conn->lock);
	}

	dapl_lock(&conn->lock);
	if (size != sizeof(frame)) {
		soft_end(conn, error ? soft_socket_cause(error) : NULL);
	} else if (conn->state != SOFT_ENDED) {
		frame = soft_frame_swap(frame);
		soft_acknowledged(conn, frame.ack);
		soft_take_notice(conn, &frame);
		soft_exchange(conn, SOFT_SERVE);
		soft_retire(conn);
	}
	dapl_unlock(&conn->lock);
}

void soft_conn_on_socket(struct soft_conn *conn)
{
	if (!conn->on_socket) {
		take_aside(conn);
		return;
	}
	/* The peer has closed its end. This is called again until all before that has been read. */
	conn->readable = true;
	soft_visit(conn, SOFT_SERVE);
}

void soft_conn_close(struct soft_conn *conn)
{
	dapl_lock(&conn->lock);
	if (conn->ep && dapl_ep_is_broken(conn->ep->ep))
		conn->bye.flags = SOFT_BROKEN;
	leave_endpoint(conn);
	if (!conn->failed)
		conn->owed = 1U << SOFT_BYE;
	conn->failed = true;
	conn->leaving = true;
	if (conn->state != SOFT_ENDED) {
		conn->state = SOFT_CLOSING;
		soft_activate(conn);
		soft_exchange(conn, SOFT_PUSH);
	}
	/* Closing a socket with input unread discards its output. A ring outlives its writer. */
	bool lingers = conn->state == SOFT_CLOSING && !conn->local;
	dapl_unlock(&conn->lock);

	if (!lingers)
		soft_conn_free(conn);
}

/* Old programs print only a number when they are flushed, so this line is the one clue. */
static void name_dead_peer(const struct soft_conn *conn)
{
	if (conn->leaving || conn->heard_bye || conn->peer_exiting || conn->bye.flags)
		return;
	if (!conn->cause)
		dapl_warn(conn->ia->core, "the peer, %s, was killed or crashed, or called _exit()",
			  conn->peer_name);
	else if (conn->datagram)
		dapl_warn(conn->ia->core, "datagrams no longer reach %s; likely cause: %s",
			  conn->peer_name, conn->cause);
}

static void finish(struct soft_conn *conn, bool unused)
{
	struct dapl_conn *core = conn->core;

	if (conn->socket.ready)
		name_dead_peer(conn);
	/* The peer would take a bare hang-up for our death. */
	if (conn->cause && conn->socket.ready && !conn->on_socket) {
		dapl_lock(&conn->lock);
		soft_send_aside(conn,
				(struct soft_frame){ .type = SOFT_BYE, .flags = SOFT_BROKEN });
		dapl_unlock(&conn->lock);
	}
	if (core && conn->cause)
		dapl_conn_explain(core, "%s", conn->cause);
	if (core)
		dapl_cm_event(core,
			      conn->cause || conn->peer_failed ? DAPL_CM_BROKEN
							       : DAPL_CM_DISCONNECTED,
			      NULL, 0);
	else if (unused)
		soft_conn_free(conn);
	else
		dismantle(conn);
}

static void on_rnr_timeout(struct dapl_timer *timer)
{
	soft_conn_on_task(&container_of(timer, struct soft_conn, timer)->task);
}

/* With the connection locked. Returns when to look again. */
static int64_t check_rnr(struct soft_conn *conn)
{
	const struct dapl_settings *settings = &conn->ia->core->settings;
	int64_t timeout = soft_rnr_timeout(settings->rnr_retry, settings->rnr_timer);
	int64_t now = dapl_now();

	if (!conn->rnr_since || conn->failed || timeout == DAPL_NEVER)
		return DAPL_NEVER;
	if (now < conn->rnr_since + timeout)
		return conn->rnr_since + timeout;
	/* Reads before it are still being answered. */
	if (conn->out.completed != conn->out.sent)
		return now + DAPL_WATCHDOG_PERIOD;
	soft_requester_fail(conn, DAT_DTO_ERR_RECEIVER_NOT_READY);
	return DAPL_NEVER;
}

void soft_conn_on_task(struct dapl_task *task)
{
	struct soft_conn *conn = container_of(task, struct soft_conn, task);

	dapl_lock(&conn->lock);
	bool unused = !conn->users;
	if (conn->datagram && unused && !conn->released && !conn->failed) {
		conn->released = true;
		soft_owe(conn, SOFT_RELEASE);
		soft_exchange(conn, SOFT_PUSH);
	}
	bool ended = conn->state == SOFT_ENDED;
	bool forsaken = conn->released && conn->peer_released && conn->state == SOFT_OPEN;
	int64_t rnr_deadline = check_rnr(conn);
	dapl_unlock(&conn->lock);

	if (ended)
		finish(conn, unused);
	else if (forsaken)
		soft_conn_close(conn);
	else
		dapl_timer_set(conn->ia->core, &conn->timer, rnr_deadline, on_rnr_timeout);
}
