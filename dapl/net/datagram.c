/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending datagrams. An address handle is a connection, and a frame on it can name any datagram
 * endpoint of the peer's adapter. The connection lasts until both sides have freed their handles.
 *
 * A datagram that finds its connection full waits in the endpoint's backlog, with all that is
 * posted after it. If the connection stays full for STALL_LIMIT, its datagrams are dropped until it
 * has room again, so that a stopped peer cannot hold up the datagrams for other peers.
 */
#include "net/net.h"

#define STALL_LIMIT (250 * DAPL_MS)
#define SHORTEST_RETRY (50 * DAPL_US)

static void drop_user(struct net_conn *conn)
{
	if (--conn->users)
		return;
	net_owe(conn, NET_RELEASE);
	net_flush(conn);
	net_conn_notify(conn);
}

void net_datagram_free_ah(struct dapl_ia *ia, void *ah)
{
	(void)ia;
	net_lock(ah);
	drop_user(ah);
	net_unlock(ah);
}

static bool should_wait(struct net_conn *conn)
{
	int64_t now = dapl_now();

	if (!conn->full_since)
		conn->full_since = now;
	return now - conn->full_since < STALL_LIMIT;
}

/* Completes the send, unless it must wait. A lost datagram completes with success, as on a wire. */
static bool try_send(struct net_conn *conn, struct dapl_wqe *wqe)
{
	struct net_header header = {
		.type = NET_DATAGRAM,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? NET_SOLICITED : 0,
		.length = wqe->dto.transfered_length,
		.key = wqe->datagram.qpn,
	};
	unsigned char *room = conn->ended ? NULL : net_output_room(conn);

	if (!room && !conn->ended && should_wait(conn))
		return false;
	if (room) {
		if (!soft_segments_copy(&soft_ep(dapl_wqe_ep(wqe))->access, wqe->iov, 0, room,
					header.length, soft_local_rights(wqe))) {
			dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
			return true;
		}
		conn->full_since = 0;
		net_output_frame(conn, &header);
		net_flush(conn);
	}
	dapl_request_done(wqe);
	return true;
}

/* With the backlog locked. Returns since when its first datagram's connection is full, or 0. */
static int64_t send_backlog(struct net_ep *ep)
{
	for (; ep->backlog.count; ep->backlog.count--) {
		struct dapl_wqe *wqe = ep->backlog.oldest;
		struct dapl_wqe *next = wqe->next;
		struct net_conn *conn = wqe->datagram.ah;
		int64_t full_since = 0;

		net_lock(conn);
		if (try_send(conn, wqe))
			drop_user(conn);
		else
			full_since = conn->full_since;
		net_unlock(conn);
		if (full_since)
			return full_since;
		ep->backlog.oldest = next;
	}
	return 0;
}

static void on_retry(struct dapl_timer *timer)
{
	struct net_ep *ep = container_of(timer, struct net_ep, backlog.retry);
	struct dapl_ia *ia = ep->soft.ep->obj.ia;

	net_poll_link(net_ia(ia), false);
	dapl_lock(&ep->backlog.lock);
	int64_t full_since = send_backlog(ep);
	dapl_unlock(&ep->backlog.lock);

	int64_t now = dapl_now();

	if (full_since)
		dapl_timer_set(ia, timer, now + SHORTEST_RETRY + (now - full_since) / 4, on_retry);
}

static void on_backlog(struct dapl_task *task)
{
	on_retry(&container_of(task, struct net_ep, backlog.task)->backlog.retry);
}

void net_datagram_post(struct dapl_ep *core, struct dapl_wqe *wqe)
{
	struct net_ep *ep = net_ep(core);
	struct net_conn *conn = wqe->datagram.ah;

	dapl_lock(&ep->backlog.lock);
	net_lock(conn);
	bool waits = ep->backlog.count || !try_send(conn, wqe);
	conn->users += waits;
	net_unlock(conn);

	if (unlikely(waits) && !ep->backlog.count++) {
		ep->backlog.oldest = wqe;
		dapl_defer(core->obj.ia, &ep->backlog.task, on_backlog);
	}
	dapl_unlock(&ep->backlog.lock);
}

void net_datagram_detach(struct dapl_ep *core)
{
	struct net_ep *ep = net_ep(core);

	dapl_task_cancel(core->obj.ia, &ep->backlog.task);
	dapl_timer_cancel(core->obj.ia, &ep->backlog.retry);
	for (; ep->backlog.count; ep->backlog.count--) {
		net_datagram_free_ah(core->obj.ia, ep->backlog.oldest->datagram.ah);
		ep->backlog.oldest = ep->backlog.oldest->next;
	}
}
