/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams. An address handle is a connection, and a frame on it can name any datagram endpoint of
 * the peer's adapter. The connection lasts until both sides have freed their handles. As on a wire,
 * a datagram's send succeeds when it has left, whatever becomes of it.
 *
 * A datagram that finds its connection full waits in the endpoint's backlog, with all that is
 * posted after it. If the connection stays full, its datagrams are dropped until it has room again,
 * so that a stopped peer cannot hold up the datagrams for other peers. On a stream, all but the
 * first few of a burst wait there too, so that their frames share a system call at the next poll.
 */
#include "soft/output.h"

#include <netinet/ip6.h>

/* In a send: whether its frame has been made. */
#define STAGED(wqe) ((wqe)->xport[0])

/* InfiniBand's global route header (GRH) has the layout of IPv6's, and this next header. */
enum {
	NEXT_HEADER_IBA = 0x1b
};

/* The link that points at the endpoint with this number, or at NULL. */
static struct soft_ep **find(struct soft_ia *ia, uint32_t qpn)
{
	struct soft_ep **link = &ia->datagram_eps[qpn % SOFT_DATAGRAM_BUCKETS];

	dapl_assert_locked(&ia->receive_lock);
	while (*link && (*link)->by.scope != qpn)
		link = &(*link)->next_in_bucket;
	return link;
}

void soft_datagram_enable(struct soft_ep *self)
{
	struct soft_ia *ia = soft_ia(self->ep->obj.ia);

	dapl_lock(&ia->receive_lock);
	*find(ia, self->by.scope) = self;
	dapl_unlock(&ia->receive_lock);
}

static void deliver(struct soft_conn *conn, struct soft_access sink, struct dapl_wqe *wqe,
		    const struct soft_frame *frame, const unsigned char *data)
{
	struct ip6_hdr grh = { 0 };
	uint32_t total = sizeof(grh) + frame->size;

	grh.ip6_vfc = 6 << 4;
	grh.ip6_plen = htons((uint16_t)frame->size);
	grh.ip6_nxt = NEXT_HEADER_IBA;
	memcpy(&grh.ip6_src, conn->peer_gid, sizeof(grh.ip6_src));
	memcpy(&grh.ip6_dst, conn->ia->core->port.gid, sizeof(grh.ip6_dst));

	if (total > wqe->dto.transfered_length) {
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_LENGTH);
	} else if (!soft_segments_valid(sink, total) ||
		   !soft_scatter(sink, 0, (unsigned char *)&grh, sizeof(grh)) ||
		   !soft_scatter(sink, sizeof(grh), data, frame->size)) {
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
	} else {
		if (frame->flags & SOFT_SOLICITED)
			dapl_recv_set_solicited(wqe);
		dapl_recv_done(wqe, total);
	}
}

bool soft_datagram_take(struct soft_conn *conn, const struct soft_frame *frame,
			const unsigned char *data)
{
	struct soft_ia *ia = conn->ia;

	dapl_lock(&ia->receive_lock);
	struct soft_ep *self = *find(ia, frame->key);
	struct dapl_wqe *wqe = self ? soft_recv_claim(self) : NULL;
	if (wqe) {
		deliver(conn, soft_receive_access(conn, self, wqe), wqe, frame, data);
		conn->in.looks = 0;
	}
	dapl_unlock(&ia->receive_lock);
	return wqe || !self || !soft_look_again(conn);
}

/* With the connection locked. */
static void drop_user(struct soft_conn *conn)
{
	if (!--conn->users)
		soft_tell_service(conn);
}

void soft_datagram_free_ah(struct dapl_ia *ia, void *ah)
{
	struct soft_conn *conn = ah;

	(void)ia;
	dapl_lock(&conn->lock);
	drop_user(conn);
	dapl_unlock(&conn->lock);
}

static bool should_wait(struct soft_conn *conn)
{
	int64_t now = dapl_now();

	if (!conn->full_since)
		conn->full_since = now;
	return now - conn->full_since < DAPL_DATAGRAM_STALL;
}

static void push(struct soft_conn *conn)
{
	soft_activate(conn);
	if (conn->local) {
		soft_notify_peer(conn, true);
		return;
	}
	net_stream_flush(&conn->stream, false);
	if (conn->stream.full) {
		conn->due = true;
		soft_wake_self(conn->ia);
	}
}

/* With the connection locked. Makes the send a frame, once. One that is dropped counts as sent. */
static enum soft_sent stage(struct soft_ep *self, struct soft_conn *conn, struct dapl_wqe *wqe)
{
	const struct soft_frame frame = {
		.type = SOFT_DATAGRAM,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? SOFT_SOLICITED : 0,
		.size = wqe->dto.transfered_length,
		.key = wqe->datagram.qpn,
	};

	if (STAGED(wqe) || conn->failed)
		return SOFT_SENT;

	enum soft_sent sent = soft_send_copy(conn, frame, soft_request_access(conn, self, wqe), 0);

	if (sent == SOFT_LATER)
		return should_wait(conn) ? SOFT_LATER : SOFT_SENT;
	conn->full_since = 0;
	STAGED(wqe) = sent == SOFT_SENT;
	return sent;
}

/* With the connection locked. Completes the send, unless it must wait. */
static bool try_send(struct soft_ep *self, struct soft_conn *conn, struct dapl_wqe *wqe)
{
	enum soft_sent sent = stage(self, conn, wqe);

	if (STAGED(wqe) && !conn->failed)
		push(conn);
	if (sent == SOFT_SENT)
		dapl_request_done(wqe);
	else if (sent == SOFT_BAD_KEY)
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
	return sent != SOFT_LATER;
}

/* Works off the backlog: by sending it, or else by letting go of it for the core to flush. */
static void work_off(struct soft_ia *ia, struct soft_ep *self, bool send)
{
	dapl_assert_locked(&ia->send_lock);
	for (; self->backlog_count; self->backlog_count--) {
		struct dapl_wqe *wqe = self->backlog;
		struct dapl_wqe *next = wqe->next;
		struct soft_conn *conn = wqe->datagram.ah;

		dapl_lock(&conn->lock);
		bool gone = !send || try_send(self, conn, wqe);
		if (gone)
			drop_user(conn);
		dapl_unlock(&conn->lock);
		if (!gone)
			return;
		self->backlog = next;
	}
	dapl_list_remove(&self->backlog_link);
	dapl_poke(&ia->has_backlog, !dapl_list_empty(&ia->backlogs));
}

void soft_datagram_retry(struct soft_ia *ia)
{
	if (dapl_trylock_politely(&ia->send_lock)) {
		dapl_list_for_each(link, &ia->backlogs)
			work_off(ia, container_of(link, struct soft_ep, backlog_link), true);
		dapl_unlock(&ia->send_lock);
	}
	if (dapl_peek(&ia->has_backlog))
		soft_flush_later(ia, DAPL_FLUSH_DELAY);
}

void soft_datagram_post(struct soft_ep *self, struct dapl_wqe *wqe)
{
	struct soft_conn *conn = wqe->datagram.ah;
	struct soft_ia *ia = conn->ia;

	STAGED(wqe) = false;
	dapl_lock(&ia->send_lock);
	dapl_lock(&conn->lock);
	bool waits = self->backlog_count || (!conn->local && ++conn->burst > SOFT_PROMPT_POSTS);
	if (!waits)
		waits = !try_send(self, conn, wqe);
	else if (!conn->local && (!self->backlog_count || self->all_staged))
		stage(self, conn, wqe);
	self->all_staged = waits && STAGED(wqe);
	conn->users += waits;
	dapl_unlock(&conn->lock);

	if (unlikely(waits) && !self->backlog_count++) {
		self->backlog = wqe;
		dapl_list_append(&ia->backlogs, &self->backlog_link);
		dapl_poke(&ia->has_backlog, true);
		soft_flush_later(ia, DAPL_FLUSH_DELAY);
	}
	dapl_unlock(&ia->send_lock);
}

void soft_datagram_detach(struct soft_ep *self)
{
	struct soft_ia *ia = soft_ia(self->ep->obj.ia);

	dapl_lock(&ia->send_lock);
	work_off(ia, self, false);
	dapl_unlock(&ia->send_lock);

	dapl_lock(&ia->receive_lock);
	struct soft_ep **link = find(ia, self->by.scope);
	if (*link)
		*link = self->next_in_bucket;
	dapl_unlock(&ia->receive_lock);
}
