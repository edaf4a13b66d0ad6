/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection's life, apart from its handshake. Once it is open only the service thread frees it,
 * so it outlasts any call that ends it.
 */
#include "net/net.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A fabric's last frames may arrive this long after the socket has shown that the peer is gone. */
#define FABRIC_GRACE (100 * DAPL_MS)

static struct net_conn *allocate(struct net_ia *ia)
{
	struct net_conn *conn = ia->unused;

	if (conn) {
		ia->unused = conn->next_unused;
		return conn;
	}
	conn = calloc(1, sizeof(*conn));
	if (!conn)
		return NULL;
	conn->ia = ia;
	conn->lock = &ia->lock;
	conn->next = ia->conns;
	ia->conns = conn;
	return conn;
}

DAT_RETURN net_conn_new(struct net_ia *ia, int fd, uint32_t events, dapl_watch_fn *ready,
			struct net_conn **out)
{
	struct net_conn *conn = allocate(ia);

	dapl_ia_assert_locked(ia->core);
	if (!conn) {
		close(fd);
		return dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);
	}
	ia->conn_count++;
	conn->fd = fd;

	DAT_RETURN ret = dapl_watch_add(ia->core, &conn->socket, fd, events, ready);

	if (ret == DAT_SUCCESS)
		*out = conn;
	else
		net_conn_free(conn);
	return ret;
}

/* Only the service thread and holders of the IA's lock change it, so they can read it unlocked. */
void net_conn_set_state(struct net_conn *conn, enum net_state state)
{
	dapl_ia_assert_locked(conn->ia->core);
	net_lock(conn);
	conn->state = state;
	net_unlock(conn);
}

/* Threads that wait for the old lock see the change, and take the new one. */
static void change_lock(struct net_conn *conn, struct net_lock *lock)
{
	struct net_lock *old = conn->lock;

	if (conn->ia->link->single_lock)
		return;
	net_lock(conn);
	conn->lock = lock;
	dapl_unlock(&old->spin);
}

int net_conn_open_channel(struct net_conn *conn, struct net_channel_name *name)
{
	struct net_ia *ia = conn->ia;
	struct net_buffers *buffers = malloc(sizeof(*buffers));
	struct net_channel *channel;

	if (!buffers)
		return ENOMEM;
	buffers->rx.count = 0;
	buffers->tx.count = 0;

	net_lock_link(ia, true);
	int error = ia->link->ops->channel_open(ia->link, conn->fd, &channel, name);
	net_unlock_link(ia);
	if (error) {
		free(buffers);
		return error;
	}

	change_lock(conn, channel->lock);
	net_lock(conn);
	conn->buffers = buffers;
	conn->channel = channel;
	channel->conn = conn;
	net_unlock(conn);
	ia->channel_count++;
	return 0;
}

static void count_evd_user(struct dapl_evd *evd, struct net_conn *conn, int change)
{
	if (!evd)
		return;

	struct net_evd *own = net_evd(evd);

	own->users += change;
	own->sum += change * (uintptr_t)conn;
	own->only = own->users == 1 ? dapl_pointer(own->sum) : NULL;
}

void net_count_evd_users(struct dapl_ep *ep, struct net_conn *conn, int change)
{
	dapl_ia_assert_locked(ep->obj.ia);
	count_evd_user(ep->sq.evd, conn, change);
	if (ep->rq.evd != ep->sq.evd)
		count_evd_user(ep->rq.evd, conn, change);
}

void net_conn_attach(struct net_conn *conn, struct dapl_ep *ep)
{
	net_lock(conn);
	conn->state = NET_OPEN;
	conn->datagram = ep->datagram;
	if (ep->datagram) {
		conn->users = 1;
		dapl_address_gid(&conn->peer, conn->peer_gid);
	} else {
		conn->ep = ep;
		net_ep(ep)->conn = conn;
	}
	net_unlock(conn);
	if (!ep->datagram)
		net_count_evd_users(ep, conn, 1);
}

void net_conn_end(struct net_conn *conn, enum dapl_cm_event event, const char *reason)
{
	net_assert_locked(conn);
	if (conn->ended)
		return;
	conn->ended = true;
	conn->event = event;
	conn->reason = reason;
	if (conn->running) {
		conn->ia->link->ops->stop(conn->channel);
		conn->running = false;
		conn->buffers->rx.count = 0;
		conn->buffers->tx.count = 0;
		net_requester_body_sent(conn);
	}
	net_conn_notify(conn);
}

void net_channel_ended(struct net_channel *channel, enum net_channel_end how, const char *reason)
{
	struct net_conn *conn = channel->conn;

	if (how == NET_END_CLOSED) {
		if (!conn->ended)
			net_requester_peer_gone(conn);
		net_conn_end(conn, DAPL_CM_DISCONNECTED, NULL);
		return;
	}
	if (!reason && how == NET_END_TIMEOUT)
		reason = "the peer's host does not answer: it or the network is down";
	net_conn_end(conn, DAPL_CM_BROKEN, reason);
}

/* The peer has not closed in answer to our goodbye, or its fabric has had its grace. */
static void on_last_timeout(struct dapl_timer *timer)
{
	struct net_conn *conn = container_of(timer, struct net_conn, timer);

	net_poll_link(conn->ia, true);
	net_lock(conn);
	net_channel_ended(conn->channel, NET_END_CLOSED, NULL);
	net_unlock(conn);
}

/* Beside a fabric, the socket shows only that the peer has closed it, or that it has failed. */
static void on_hang_up(struct dapl_watch *watch, uint32_t events)
{
	struct net_conn *conn = container_of(watch, struct net_conn, socket);
	struct net_ia *ia = conn->ia;
	int error = 0;

	(void)events;
	getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	dapl_watch_cancel(ia->core, watch);
	conn->hung_up = true;
	if (error && error != ECONNRESET && error != EPIPE) {
		net_lock(conn);
		conn->channel->socket_failed = true;
		net_channel_ended(conn->channel, NET_END_TIMEOUT, NULL);
		net_unlock(conn);
		return;
	}
	dapl_timer_set(ia->core, &conn->timer,
		       dapl_now() + (conn->state == NET_OPEN ? FABRIC_GRACE : 0), on_last_timeout);
}

void net_conn_start(struct net_conn *conn, const struct net_channel_name *peer)
{
	struct net_ia *ia = conn->ia;
	int error = 0;

	dapl_watch_cancel(ia->core, &conn->socket);
	if (!ia->link->ops->uses_socket &&
	    dapl_watch_add(ia->core, &conn->socket, conn->fd, EPOLLRDHUP, on_hang_up))
		error = ENOMEM;

	net_lock(conn);
	if (!error && !conn->ended) {
		conn->running = true;
		error = ia->link->ops->start(conn->channel, peer);
	}
	if (error)
		net_conn_end(conn, DAPL_CM_BROKEN,
			     error == ENOMEM || error == ENOSPC
				     ? "there is no memory for the connection"
				     : "the fabric cannot reach the peer's address");
	net_flush(conn);
	net_unlock(conn);
}

/* The BYE stays owed if the connection has ended already: see parted_cleanly(). */
static void say_goodbye(struct net_conn *conn)
{
	/* The peer flushes a read that gets no response, and with it every later request. */
	if (conn->responder.response_count) {
		conn->responder.expected = net_ack(conn);
		conn->responder.response_count = 0;
		conn->output.owed = 0;
	}
	net_owe(conn, NET_BYE);
	net_flush(conn);
	/* The consumer is about to get its buffers back. */
	if (conn->buffers->rx.count || conn->buffers->tx.count)
		net_conn_end(conn, DAPL_CM_DISCONNECTED, NULL);
}

void net_conn_close(struct net_conn *conn)
{
	struct net_ia *ia = conn->ia;
	struct dapl_ep *ep = conn->ep;

	net_lock(conn);
	/* What has been posted gets its chance to leave. */
	net_flush(conn);
	if (ep)
		net_ep(ep)->conn = NULL;
	conn->ep = NULL;
	conn->state = NET_CLOSING;
	conn->failed = true;
	say_goodbye(conn);
	net_unlock(conn);

	if (ep)
		net_count_evd_users(ep, conn, -1);
	dapl_timer_set(ia->core, &conn->timer,
		       dapl_now() + (conn->hung_up ? 0 : ia->settings.tcp_timeout_ms * DAPL_MS),
		       on_last_timeout);
}

/* Whether the peer is sure to learn from a BYE which of its requests were carried out. */
static bool parted_cleanly(const struct net_conn *conn)
{
	const struct net_output *output = &conn->output;

	return conn->heard_bye ||
	       (conn->state == NET_CLOSING && !output->owed && output->taken == output->queued);
}

/* Gives up the socket and the channel. An address handle may still point at the connection. */
static void dismantle(struct net_conn *conn)
{
	struct net_ia *ia = conn->ia;
	struct net_channel *channel = conn->channel;
	struct net_buffers *buffers = conn->buffers;
	int fd = conn->fd;

	net_lock(conn);
	net_conn_end(conn, DAPL_CM_DISCONNECTED, NULL);
	conn->channel = NULL;
	conn->buffers = NULL;
	/* The peer would take a plain close to mean that we carried out all that we read. */
	bool reset = conn->state >= NET_OPEN && !conn->datagram && !parted_cleanly(conn);
	net_unlock(conn);

	if (channel) {
		change_lock(conn, &ia->lock);
		net_lock_link(ia, true);
		ia->link->ops->channel_close(channel);
		net_unlock_link(ia);
		ia->channel_count--;
		free(buffers);
	}
	dapl_timer_cancel(ia->core, &conn->timer);
	dapl_watch_cancel(ia->core, &conn->socket);
	conn->fd = -1;
	if (fd >= 0 && reset)
		net_tcp_abort(fd);
	if (fd >= 0)
		close(fd);
}

void net_conn_free(struct net_conn *conn)
{
	struct net_ia *ia = conn->ia;
	const size_t kept = offsetof(struct net_conn, state);

	dapl_ia_assert_locked(ia->core);
	dismantle(conn);
	dapl_pending_remove(&conn->pending);
	dapl_task_cancel(ia->core, &conn->task);
	free(conn->negotiation);

	net_lock(conn);
	memset((char *)conn + kept, 0, sizeof(*conn) - kept);
	conn->silent = 0;
	conn->silent_since = 0;
	net_unlock(conn);
	conn->next_unused = ia->unused;
	ia->unused = conn;
	ia->conn_count--;
}

/* A child's copy of a socket would keep the peer from seeing this process die. */
void net_forked(struct dapl_ia *core)
{
	struct net_ia *ia = net_ia(core);

	/* The core has closed those that it watches, which are all but the link's. */
	net_for_each_conn(conn, ia)
		if (ia->link->ops->uses_socket && conn->state >= NET_OPEN && conn->fd >= 0)
			close(conn->fd);
}

static void on_rnr_timeout(struct dapl_timer *timer)
{
	net_conn_notify(container_of(timer, struct net_conn, timer));
}

/* With the connection locked. Returns when to look again. */
static int64_t check_rnr(struct net_conn *conn)
{
	int64_t since = conn->requester.rnr_since;
	int64_t timeout = soft_rnr_timeout(&conn->ia->core->settings);

	if (!since || timeout == DAPL_NEVER || conn->failed || conn->ended)
		return DAPL_NEVER;
	if (dapl_now() < since + timeout)
		return since + timeout;
	net_requester_fail(conn, DAT_DTO_ERR_RECEIVER_NOT_READY);
	return DAPL_NEVER;
}

static void on_notice(struct dapl_task *task)
{
	struct net_conn *conn = container_of(task, struct net_conn, task);

	net_lock(conn);
	int64_t rnr_deadline = check_rnr(conn);
	bool ended = conn->ended;
	bool unused = !conn->users;
	bool released = conn->released;
	net_unlock(conn);

	if (!ended) {
		if (released && unused && conn->state == NET_OPEN)
			net_conn_close(conn);
		else if (rnr_deadline != DAPL_NEVER && !conn->hung_up)
			dapl_timer_set(conn->ia->core, &conn->timer, rnr_deadline, on_rnr_timeout);
		return;
	}
	if (conn->core) {
		if (conn->reason)
			dapl_conn_explain(conn->core, "%s", conn->reason);
		dapl_cm_event(conn->core, conn->event, NULL, 0);
	}
	if (unused)
		net_conn_free(conn);
	else
		dismantle(conn);
}

void net_conn_notify(struct net_conn *conn)
{
	dapl_defer(conn->ia->core, &conn->task, on_notice);
}
