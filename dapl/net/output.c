/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a connection sends, and in which order. Frames are queued in a buffer and given to the link
 * together. A frame that has a body is the last in the buffer, until the link has sent that body.
 */
#include "net/net.h"

enum {
	/* One flush stops after this many bytes, so that it holds the lock for a bounded time. */
	FLUSH_BUDGET = 2 << 20,
};

unsigned char *net_output_room(struct net_conn *conn)
{
	struct net_output *output = &conn->output;

	if (conn->buffers->tx.count || output->end > NET_OUTPUT_SIZE - NET_MAX_FRAME)
		return NULL;
	return conn->buffers->output + output->end + NET_HEADER_SIZE;
}

void net_output_frame(struct net_conn *conn, struct net_header *header)
{
	struct net_output *output = &conn->output;
	unsigned char *frame = conn->buffers->output + output->end;

	if (conn->buffers->tx.count) {
		header->flags |= NET_HAS_BODY;
		net_transfer_get_tail(&conn->buffers->tx, frame + NET_HEADER_SIZE);
		net_watchdog_start(conn->ia);
	}
	output->hints = net_delay_hints(conn);
	header->flags |= output->hints;

	/* A response acknowledges its own request, but only once it has arrived whole. */
	header->ack = header->type == NET_RESPONSE ? header->sequence : net_ack(conn);
	output->ack = header->ack + (header->type == NET_RESPONSE);
	if (output->ack == net_ack(conn))
		output->owed &= ~(1U << NET_ACK);

	uint32_t size = NET_HEADER_SIZE + net_carried_size(header);

	net_header_encode(frame, header);
	output->end += size;
	output->queued += size + net_body_size(header);
}

/* Queues the first of the owed frames among `types`, if there is one. */
static bool queue_owed(struct net_conn *conn, unsigned types)
{
	if (likely(!(conn->output.owed & types)))
		return false;

	struct net_header header = {
		.type = (uint8_t)__builtin_ctz(conn->output.owed & types),
		.sequence = conn->responder.expected,
		.immediate = conn->responder.nak,
	};

	conn->output.owed &= ~(1U << header.type);
	net_output_frame(conn, &header);
	return true;
}

static bool queue_next(struct net_conn *conn)
{
	const unsigned verdicts = 1U << NET_RNR | 1U << NET_RESUME | 1U << NET_NAK;
	unsigned char *room = net_output_room(conn);

	if (!room)
		return false;
	/* A verdict on a request follows the responses to those before it. */
	if (!conn->responder.response_count && queue_owed(conn, verdicts))
		return true;

	/* Responses and requests take turns. */
	if (!conn->output.responded && net_responder_output(conn, room))
		conn->output.responded = true;
	else if (net_requester_output(conn, room))
		conn->output.responded = false;
	else
		return net_responder_output(conn, room) || queue_owed(conn, ~verdicts);
	return true;
}

static void send_buffer(struct net_conn *conn)
{
	struct net_output *output = &conn->output;
	const struct net_transfer *tx = &conn->buffers->tx;
	size_t size = output->end - output->start;

	/* The link may finish the body before it returns. */
	output->in_body = tx->count;

	size_t taken =
		conn->ia->link->ops->send(conn->channel, conn->buffers->output + output->start,
					  size, tx->count ? &tx->body : NULL);

	output->taken += taken;
	if (likely(taken == size)) {
		output->start = output->end = 0;
		return;
	}
	output->start += taken;
	output->in_body = false;
	output->blocked = true;
	net_watchdog_start(conn->ia);
}

void net_flush(struct net_conn *conn)
{
	struct net_output *output = &conn->output;
	uint64_t limit = output->taken + FLUSH_BUDGET;

	net_assert_locked(conn);
	if (output->flushing)
		return;
	output->flushing = true;
	conn->pacing.held = 0;
	conn->pacing.held_bytes = 0;
	while (conn->running && !output->blocked && !output->in_body) {
		if (unlikely(output->taken >= limit)) {
			net_delay_flush(conn);
			break;
		}
		while (queue_next(conn))
			continue;
		if (output->start == output->end || !conn->running)
			break;
		send_buffer(conn);
	}
	output->flushing = false;
}

void net_channel_writable(struct net_channel *channel)
{
	channel->conn->output.blocked = false;
	net_flush(channel->conn);
}

void net_channel_body_sent(struct net_channel *channel)
{
	struct net_conn *conn = channel->conn;

	conn->output.taken += conn->buffers->tx.body.length;
	conn->output.in_body = false;
	conn->buffers->tx.count = 0;
	net_requester_body_sent(conn);
	net_flush(conn);
}
