/* SPDX-License-Identifier: BSD-2-Clause */
/* Our requests, from the post to the peer's acknowledgement, response or NAK. */
#include "net/net.h"

#include <endian.h>

/* What a request that has been sent keeps in wqe->xport. */
enum {
	END_IN_STREAM, /* the length of the stream up to the end of its payload */
	WAS_LONE,
};

static bool awaits_response(const struct dapl_wqe *wqe)
{
	return !dapl_wqe_is_outbound(wqe) && wqe->dto.operation != DAT_DTO_BIND_MW;
}

void net_requester_post(struct net_conn *conn, struct dapl_wqe *wqe)
{
	struct net_requester *requester = &conn->requester;

	/* A bind is local. It goes to the peer only to keep its place behind other requests. */
	if (unlikely(wqe->dto.operation == DAT_DTO_BIND_MW) &&
	    requester->done == requester->posted && !conn->failed && !conn->ended) {
		dapl_request_done(wqe);
		return;
	}
	if (requester->done == requester->posted)
		requester->oldest = wqe;
	if (requester->sent == requester->posted)
		requester->unsent = wqe;
	requester->posted++;
	net_delay_post(conn, wqe);
	net_watchdog_start(conn->ia);
}

static struct dapl_wqe *take_oldest(struct net_requester *requester)
{
	struct dapl_wqe *wqe = requester->oldest;

	requester->oldest = wqe->next;
	requester->done++;
	return wqe;
}

/* The consumer is about to get its buffers back, so the link must let go of them. */
static void give_up(struct net_conn *conn)
{
	const struct net_input *input = &conn->input;

	conn->failed = true;
	if (conn->requester.in_body || (input->in_body && input->header.type == NET_RESPONSE))
		net_conn_end(conn, DAPL_CM_BROKEN, NULL);
}

void net_requester_fail(struct net_conn *conn, DAT_DTO_COMPLETION_STATUS status)
{
	give_up(conn);
	dapl_wqe_failed(take_oldest(&conn->requester), status);
}

/* Completes the acknowledged requests, up to one that needs more than an acknowledgement. */
static void complete_acked(struct net_conn *conn)
{
	struct net_requester *requester = &conn->requester;

	if (requester->done == requester->acked || conn->failed)
		return;

	struct dapl_evd *evd = conn->ep->sq.evd;

	dapl_evd_lock(evd);
	while (requester->done != requester->acked && requester->oldest != requester->in_body &&
	       !awaits_response(requester->oldest))
		dapl_request_done_locked(evd, take_oldest(requester));
	dapl_evd_unlock(evd);
}

void net_requester_body_sent(struct net_conn *conn)
{
	conn->requester.in_body = NULL;
	complete_acked(conn);
}

/* Puts the data of a send or a write at `room`, or in buffers->tx. False if a key is bad. */
static bool load(struct net_conn *conn, struct dapl_wqe *wqe, unsigned char *room)
{
	const struct soft_access *access = &soft_ep(conn->ep)->access;
	uint32_t length = wqe->dto.transfered_length;
	uint32_t rights = soft_local_rights(wqe);

	if (likely(length <= conn->ia->link->eager))
		return soft_segments_copy(access, wqe->iov, 0, room, length, rights);
	if (!net_transfer_of_wqe(&conn->buffers->tx, access, wqe, length, rights))
		return false;
	conn->requester.in_body = wqe;
	return true;
}

static struct net_header describe(const struct dapl_wqe *wqe, unsigned char *room)
{
	struct net_header header = { .length = wqe->dto.transfered_length };
	unsigned operation = wqe->dto.operation;
	uint8_t solicited = wqe->node.flags & DAPL_WQE_SOLICIT ? NET_SOLICITED : 0;

	if (operation == DAT_DTO_SEND) {
		header.type = NET_SEND;
		header.flags = solicited;
		if (wqe->node.flags & DAPL_WQE_INVALIDATE) {
			header.flags |= NET_INVALIDATE;
			header.key = wqe->remote.key;
		}
		return header;
	}
	if (operation == DAT_DTO_BIND_MW)
		return (struct net_header){ .type = NET_NOP };

	header.key = wqe->remote.key;
	header.address = wqe->remote.address;
	if (operation == DAT_DTO_RDMA_READ) {
		header.type = NET_READ;
	} else if (operation == DAT_DTO_RDMA_WRITE) {
		header.type = NET_WRITE;
	} else if (operation == DAT_IB_DTO_RDMA_WRITE_IMMED) {
		header.type = NET_WRITE;
		header.flags = NET_IMMEDIATE | solicited;
		header.immediate = wqe->immediate;
	} else {
		const uint64_t operands[] = { htole64(wqe->remote.operand),
					      htole64(wqe->remote.swap) };

		header.type = operation == DAT_IB_DTO_FETCH_ADD ? NET_FETCH_ADD : NET_COMPARE_SWAP;
		header.length = sizeof(operands);
		memcpy(room, operands, sizeof(operands));
	}
	return header;
}

bool net_requester_output(struct net_conn *conn, unsigned char *room)
{
	struct net_requester *requester = &conn->requester;

	if (requester->sent == requester->posted || conn->failed || requester->rnr_since)
		return false;

	struct dapl_wqe *wqe = requester->unsent;

	if (unlikely(requester->reads) &&
	    (wqe->node.flags & DAPL_WQE_FENCE || requester->reads == NET_MAX_READS))
		return false;
	if (dapl_wqe_is_outbound(wqe) && !load(conn, wqe, room)) {
		/* It fails when all before it have completed. */
		if (requester->done == requester->sent)
			net_requester_fail(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
		return false;
	}

	struct net_header header = describe(wqe, room);

	wqe->xport[WAS_LONE] = requester->done == requester->sent && !requester->in_body;
	if (wqe->xport[WAS_LONE])
		header.flags |= NET_LONE;
	header.sequence = requester->sent++;
	requester->reads += awaits_response(wqe);
	requester->unsent = wqe->next;
	net_output_frame(conn, &header);
	wqe->xport[END_IN_STREAM] = conn->output.queued;
	return true;
}

bool net_requester_input_ack(struct net_conn *conn)
{
	struct net_requester *requester = &conn->requester;
	uint32_t ack = conn->input.header.ack;

	if (ack == requester->acked || conn->failed)
		return true;
	if (ack - requester->acked > requester->sent - requester->acked)
		return false;
	requester->acked = ack;
	conn->input.took_ack = true;
	complete_acked(conn);
	return requester->done == ack || requester->oldest == requester->in_body;
}

void net_requester_body(struct net_conn *conn)
{
	struct net_requester *requester = &conn->requester;

	requester->reads--;
	requester->acked++;
	conn->input.took_ack = true;
	dapl_request_done(take_oldest(requester));
}

static bool take_response(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	const struct soft_access *access = &soft_ep(conn->ep)->access;
	struct dapl_wqe *wqe = conn->requester.oldest;
	uint32_t length = wqe->dto.transfered_length;
	bool is_read = wqe->dto.operation == DAT_DTO_RDMA_READ;

	if (!awaits_response(wqe) || header->length != (is_read ? length : 0))
		return false;
	if (!is_read)
		payload = (const unsigned char *)&header->address;

	if (header->flags & NET_HAS_BODY
		    ? !net_transfer_of_wqe(&conn->buffers->rx, access, wqe, length,
					   DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
		    : !soft_scatter(access, wqe, 0, payload, length))
		net_requester_fail(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
	else if (!(header->flags & NET_HAS_BODY))
		net_requester_body(conn);
	return true;
}

/* The peer has dropped the oldest request and all after it. They are sent again at its RESUME. */
static void take_rnr(struct net_conn *conn)
{
	struct net_requester *requester = &conn->requester;

	requester->sent = requester->done;
	requester->unsent = requester->oldest;
	requester->reads = 0;
	requester->rnr_since = dapl_now();
	if (soft_rnr_timeout(&conn->ia->core->settings) != DAPL_NEVER)
		net_conn_notify(conn);
}

static void take_nak(struct net_conn *conn)
{
	const struct net_header *header = &conn->input.header;

	give_up(conn);
	/* These are reads whose responses the peer could not send. */
	while (conn->requester.done != header->sequence)
		dapl_wqe_failed(take_oldest(&conn->requester), DAT_DTO_ERR_FLUSHED);
	net_requester_fail(conn, header->immediate == NET_NAK_ACCESS
					 ? DAT_DTO_ERR_REMOTE_ACCESS
					 : DAT_DTO_ERR_REMOTE_RESPONDER);
}

bool net_requester_input(struct net_conn *conn, const unsigned char *payload)
{
	struct net_requester *requester = &conn->requester;
	const struct net_header *header = &conn->input.header;

	if (header->type == NET_RESUME) {
		requester->rnr_since = 0;
		return true;
	}
	if (header->sequence - requester->acked >= requester->sent - requester->acked)
		return false;
	if (header->type == NET_NAK) {
		take_nak(conn);
		return true;
	}
	if (header->sequence != requester->done)
		return false;
	if (header->type == NET_RESPONSE)
		return take_response(conn, payload);
	take_rnr(conn);
	return true;
}

/*
 * A program may take a message and call _exit() before the acknowledgement has left. Yet the send
 * must succeed, as it would on a device. So a request that the peer's process is known to have read
 * counts as acknowledged: had it been refused, the refusal would have arrived by now, unless the
 * peer died between the two.
 *
 * Where the link cannot tell what was read, there is one request whose acknowledgement may still
 * have been due: a lone one, to a peer that announced that it delays those. That one is taken as
 * delivered, unless it is the last thing sent on a socket. A socket cannot tell only if the peer
 * left something unread, and then it must be this request.
 */
void net_requester_peer_gone(struct net_conn *conn)
{
	struct net_requester *requester = &conn->requester;
	const struct net_link_ops *ops = conn->ia->link->ops;
	uint64_t consumed = 0;

	if (requester->done == requester->sent || conn->failed)
		return;

	struct dapl_wqe *wqe = requester->oldest;

	if (!ops->consumed || !ops->consumed(conn->channel, &consumed)) {
		if (!(conn->peer_hints & NET_DELAYS_ACKS) || !wqe->xport[WAS_LONE] ||
		    wqe->xport[END_IN_STREAM] + ops->uses_socket > conn->output.taken)
			return;
		consumed = wqe->xport[END_IN_STREAM];
	}
	for (uint32_t next = requester->done; next != requester->sent; wqe = wqe->next) {
		if (awaits_response(wqe) || wqe->xport[END_IN_STREAM] > consumed)
			break;
		requester->acked = ++next;
	}
	complete_acked(conn);
}
