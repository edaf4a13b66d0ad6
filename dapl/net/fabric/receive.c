/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Receiving untagged messages, and handing them to the engine in order. All channels share the
 * posted receives. A message that must wait keeps its buffer and another is posted in its place, so
 * one channel cannot starve the rest.
 */
#include "net/fabric/fabric.h"

#include <endian.h>

void fabric_receives_post(struct fabric_link *link)
{
	while (link->receives_posted < link->receives_wanted) {
		struct fabric_buffer *buffer = fabric_buffer_get(link);

		if (unlikely(!buffer))
			return;
		buffer->operation.type = FABRIC_OP_RECEIVE;
		buffer->operation.channel = NULL;
		if (unlikely(fi_recv(link->ep, fabric_buffer_start(link, buffer),
				     link->prefix_size +
					     DAPL_MIN(link->max_message_size, FABRIC_MESSAGE_SIZE),
				     buffer->slab->descriptor, FI_ADDR_UNSPEC,
				     &buffer->operation))) {
			fabric_buffer_put(link, buffer); /* the next poll tries again */
			return;
		}
		dapl_list_append(&link->posted_buffers, &buffer->link);
		link->receives_posted++;
	}
}

/* An acknowledgement that a later one has overtaken lies outside the window, and is ignored. */
static void take_ack(struct fabric_channel *channel, uint16_t ack)
{
	if ((uint16_t)(ack - channel->acked) > (uint16_t)(channel->sent - channel->acked))
		return;
	channel->acked = ack;
	if (unlikely(channel->blocked))
		fabric_mark_ready(channel);
}

static bool take_numbered(struct fabric_channel *channel, struct fabric_buffer *buffer)
{
	uint16_t sequence = le16toh(buffer->header->sequence);
	struct fabric_buffer **slot = &channel->ring[sequence % FABRIC_RING];

	if ((uint16_t)(sequence - channel->consumed) >= FABRIC_RING || *slot)
		return false;
	buffer->offset = sizeof(*buffer->header);
	*slot = buffer;
	fabric_mark_ready(channel);
	return true;
}

static bool take_control(struct fabric_channel *channel, const struct fabric_buffer *buffer)
{
	const struct fabric_header *header = buffer->header;

	switch (header->type) {
	case FABRIC_CREDIT:
		return true;
	case FABRIC_CLEAR_TO_SEND:
		return buffer->size == sizeof(*header) + sizeof(struct fabric_clearance) &&
		       fabric_body_cleared(channel, (const void *)(header + 1));
	case FABRIC_SKIP:
		return fabric_body_skipped(channel);
	default:
		return false;
	}
}

/* Returns whether the channel has kept the buffer. */
static bool take(struct fabric_channel *channel, struct fabric_buffer *buffer)
{
	uint8_t type = buffer->header->type;
	bool numbered = type < FABRIC_CREDIT;

	if (unlikely(type == FABRIC_CLOSE || type == FABRIC_ABORT))
		channel->peer_closed = true;
	if (unlikely(channel->state >= FABRIC_STOPPED))
		return false;

	take_ack(channel, le16toh(buffer->header->ack));
	if (likely(numbered ? take_numbered(channel, buffer) : take_control(channel, buffer)))
		return numbered;
	fabric_channel_fail(channel, FI_EINVAL);
	return false;
}

void fabric_receive_completed(struct fabric_link *link, struct fabric_buffer *buffer, size_t size)
{
	struct fabric_channel *channel = NULL;

	dapl_list_remove(&buffer->link);
	link->receives_posted--;

	/* Under FI_MSG_PREFIX the provider's own packets arrive as messages with no payload. */
	if (likely(size >= link->prefix_size + sizeof(*buffer->header))) {
		buffer->size = DAPL_MIN(size - link->prefix_size, FABRIC_MESSAGE_SIZE);
		channel = fabric_channel_find(link, le64toh(buffer->header->channel));
	}
	if (!channel || !take(channel, buffer))
		fabric_buffer_put(link, buffer);
}

void fabric_ring_drop(struct fabric_channel *channel)
{
	for (size_t i = 0; i < FABRIC_RING; i++) {
		if (channel->ring[i])
			fabric_buffer_put(channel->link, channel->ring[i]);
		channel->ring[i] = NULL;
	}
}

static bool started(const struct fabric_channel *channel)
{
	return channel->state == FABRIC_STARTED;
}

/* The buffer is out of the ring during the call, since stop() empties the ring. */
static void deliver_message(struct fabric_channel *channel, struct fabric_buffer **slot)
{
	struct fabric_buffer *buffer = *slot;

	*slot = NULL;
	if (buffer->offset < buffer->size)
		buffer->offset +=
			net_channel_input(&channel->base, (char *)buffer->header + buffer->offset,
					  buffer->size - buffer->offset);
	if (buffer->offset < buffer->size && started(channel)) {
		*slot = buffer;
		return;
	}
	fabric_buffer_put(channel->link, buffer);
	channel->consumed++;
}

/* Returns whether the stream has reached its end. */
static bool deliver_input(struct fabric_channel *channel)
{
	bool delivered = false, at_end = false;

	while (started(channel)) {
		struct fabric_buffer **slot = &channel->ring[channel->consumed % FABRIC_RING];

		if (unlikely(channel->rx.done)) {
			channel->rx.done = false;
			net_channel_body_received(&channel->base);
		} else if (*slot && (*slot)->header->type == FABRIC_DATA && !channel->rx.body) {
			deliver_message(channel, slot);
		} else {
			/* A CLOSE can overtake the end of a body, and then waits for it. */
			at_end = *slot &&
				 (!channel->rx.body || (*slot)->header->type == FABRIC_ABORT);
			break;
		}
		delivered = true;
	}
	if (delivered && started(channel))
		net_channel_input_done(&channel->base);
	return at_end;
}

static void report_failure(struct fabric_channel *channel)
{
	enum net_channel_end how = NET_END_ERROR;
	const char *reason = channel->link->library->strerror(channel->error);

	switch (channel->error) {
	case FI_ECANCELED: /* what was queued on a connection that the peer dropped */
	case FI_ECONNRESET:
	case FI_ENOTCONN:
	case FI_ESHUTDOWN:
	case EPIPE:
		how = NET_END_CLOSED;
		reason = NULL;
		break;
	case FI_ETIMEDOUT:
	case FI_EHOSTUNREACH:
		how = NET_END_TIMEOUT;
		break;
	default:
		break;
	}
	net_channel_ended(&channel->base, how, reason);
}

/* Any call to the engine may stop the channel, so each step looks again. */
void fabric_deliver(struct fabric_channel *channel)
{
	if (unlikely(channel->piece_moved)) {
		channel->piece_moved = false;
		net_channel_alive(&channel->base);
	}
	/* Before the input, which may acknowledge the request that the body belongs to. */
	if (unlikely(channel->tx.done) && started(channel)) {
		channel->tx.done = false;
		net_channel_body_sent(&channel->base);
	}

	bool at_end = deliver_input(channel);

	if (unlikely(channel->blocked) && fabric_window_open(channel) && !channel->error &&
	    started(channel)) {
		channel->blocked = false;
		net_channel_writable(&channel->base);
	}
	fabric_credit_if_due(channel);

	if (unlikely(at_end) && started(channel))
		net_channel_ended(&channel->base, NET_END_CLOSED, NULL);
	else if (unlikely(channel->error) && started(channel))
		report_failure(channel);
}
