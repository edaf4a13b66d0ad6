/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a connection receives: the stream is cut into frames, and each is passed on. Nothing here
 * refuses input for want of a receive, because a peer's death would then go unseen.
 */
#include "net/net.h"

void net_channel_alive(struct net_channel *channel)
{
	atomic_store_explicit(&channel->conn->silent, 0, memory_order_relaxed);
	channel->conn->progress++;
}

static bool take_datagram_frame(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;

	if (header->type == NET_DATAGRAM) {
		soft_datagram_deliver(conn->ia->core, header->key, conn->peer_gid, payload,
				      header->length, header->flags & NET_SOLICITED);
		return true;
	}
	conn->released = true;
	net_conn_notify(conn);
	return header->type == NET_RELEASE;
}

/* Returns false if the frame breaks the protocol. */
static bool dispatch(struct net_conn *conn, const unsigned char *payload)
{
	enum net_frame_type type = conn->input.header.type;

	if (!net_requester_input_ack(conn))
		return false;
	if (type == NET_BYE) {
		conn->heard_bye = true;
		net_conn_end(conn, DAPL_CM_DISCONNECTED, NULL);
		return true;
	}
	if (type == NET_ACK || unlikely(conn->state != NET_OPEN))
		return true;
	if (type == NET_PING) {
		/* The peer wants all that we have posted, so the batch is over. */
		conn->pacing.burst = 0;
		net_owe(conn, NET_PONG);
		return true;
	}
	if (type == NET_PONG) {
		conn->pongs++;
		return true;
	}
	if (conn->datagram)
		return take_datagram_frame(conn, payload);
	if (type > NET_NAK)
		return false;
	if (unlikely(conn->failed))
		return true;
	return type < NET_RESPONSE ? net_responder_input(conn, payload)
				   : net_requester_input(conn, payload);
}

static void take_frame(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	struct net_transfer *rx = &conn->buffers->rx;

	conn->peer_hints = header->flags;
	if (unlikely(!dispatch(conn, payload)))
		net_conn_end(conn, DAPL_CM_BROKEN, "the peer sent a frame that was not due");
	if (likely(!(header->flags & NET_HAS_BODY)) || !conn->running)
		return;

	if (!rx->count) {
		rx->body.length = net_body_size(header);
		rx->body.count = 0;
	}
	memcpy(conn->buffers->tail, payload, NET_TAIL);
	conn->input.revoked = false;
	conn->input.in_body = true;
	conn->ia->link->ops->receive_body(conn->channel, &rx->body);
}

/* Decodes a header, and returns the size of its frame; or ends the connection, and returns 0. */
static size_t take_header(struct net_conn *conn, const unsigned char *bytes)
{
	if (likely(net_header_decode(&conn->input.header, bytes)))
		return NET_HEADER_SIZE + net_carried_size(&conn->input.header);
	net_conn_end(conn, DAPL_CM_BROKEN, "the peer sent a malformed frame");
	return 0;
}

/* Adds to a frame that the link has cut: first its header, and then the rest. */
static size_t collect(struct net_conn *conn, const unsigned char *bytes, size_t size)
{
	struct net_input *input = &conn->input;
	unsigned char *frame = conn->buffers->partial;
	size_t wanted = NET_HEADER_SIZE;

	if (input->partial_size >= NET_HEADER_SIZE)
		wanted += net_carried_size(&input->header);
	size = DAPL_MIN(size, wanted - input->partial_size);
	memcpy(frame + input->partial_size, bytes, size);
	input->partial_size += size;
	if (input->partial_size == NET_HEADER_SIZE)
		wanted = take_header(conn, frame);
	if (input->partial_size == wanted) {
		input->partial_size = 0;
		take_frame(conn, frame + NET_HEADER_SIZE);
	}
	return size;
}

/* Takes one frame, or part of one, and returns the number of bytes used. */
static size_t take_some(struct net_conn *conn, const unsigned char *bytes, size_t size)
{
	if (unlikely(conn->input.partial_size || size < NET_HEADER_SIZE))
		return collect(conn, bytes, size);

	size_t frame_size = take_header(conn, bytes);

	if (unlikely(frame_size > size))
		return collect(conn, bytes, size);
	if (likely(frame_size))
		take_frame(conn, bytes + NET_HEADER_SIZE);
	return frame_size;
}

size_t net_channel_input(struct net_channel *channel, const void *bytes, size_t size)
{
	struct net_conn *conn = channel->conn;
	size_t used = 0;

	net_assert_locked(conn);
	net_channel_alive(channel);
	while (used < size && conn->running && !conn->input.in_body)
		used += take_some(conn, (const unsigned char *)bytes + used, size - used);
	return used;
}

void net_channel_body_received(struct net_channel *channel)
{
	struct net_conn *conn = channel->conn;
	struct net_transfer *rx = &conn->buffers->rx;

	net_channel_alive(channel);
	conn->input.in_body = false;
	if (unlikely(conn->input.revoked) && !conn->failed) {
		if (conn->input.header.type == NET_RESPONSE)
			net_requester_fail(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
		else
			net_responder_body_revoked(conn);
	}
	if (!rx->count)
		return;
	net_transfer_put_tail(rx, conn->buffers->tail);
	rx->count = 0;
	if (conn->input.header.type == NET_RESPONSE)
		net_requester_body(conn);
	else
		net_responder_body(conn);
}

void net_channel_input_done(struct net_channel *channel)
{
	struct net_conn *conn = channel->conn;
	bool waiting = conn->requester.done != conn->requester.posted;

	atomic_store_explicit(&conn->silent_since, waiting ? dapl_now() : 0, memory_order_relaxed);
	net_flush(conn);
	net_delay_input_done(conn);
}
