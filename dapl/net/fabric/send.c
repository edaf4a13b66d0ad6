/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending untagged messages. A short one is injected, which costs no completion. One that the
 * provider refuses with -FI_EAGAIN, as rxm does until it has connected, waits in its channel's
 * backlog, so that a slow peer does not hold up the others.
 */
#include "net/fabric/fabric.h"

#include <endian.h>
#include <string.h>

/* The completion of the last message shows that closing the endpoint will not lose it. */
static ssize_t post_last(struct fabric_channel *channel, struct fabric_buffer *buffer,
			 struct iovec *iov)
{
	struct fi_msg message = {
		.msg_iov = iov,
		.desc = &buffer->slab->descriptor,
		.iov_count = 1,
		.addr = channel->peer->handle,
		.context = &buffer->operation,
	};

	return fi_sendmsg(channel->link->ep, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
}

/* Returns false if the provider has no room. Otherwise the buffer is no longer the caller's. */
static bool post(struct fabric_channel *channel, struct fabric_buffer *buffer)
{
	struct fabric_link *link = channel->link;
	bool last = buffer->header->type == FABRIC_CLOSE || buffer->header->type == FABRIC_ABORT;
	bool inject = buffer->size <= link->inject_size && !last;
	void *start = fabric_buffer_start(link, buffer);
	size_t size = link->prefix_size + buffer->size;
	ssize_t error;

	if (inject) {
		error = fi_inject(link->ep, start, size, channel->peer->handle);
	} else if (likely(!last)) {
		error = fi_send(link->ep, start, size, buffer->slab->descriptor,
				channel->peer->handle, &buffer->operation);
	} else {
		channel->last_iov = (struct iovec){ start, size };
		error = post_last(channel, buffer, &channel->last_iov);
	}
	if (unlikely(error == -FI_EAGAIN))
		return false;
	/* The consumer may make no further call. A read of no entries only makes progress. */
	if (unlikely(link->quirks.defers_sends))
		fi_cq_read(link->cq, NULL, 0);

	if (inject || error) {
		fabric_buffer_put(link, buffer);
	} else {
		dapl_list_remove(&buffer->link);
		dapl_list_append(&link->posted_buffers, &buffer->link);
		channel->sends_posted++;
	}
	if (unlikely(error))
		fabric_channel_fail(channel, (int)-error);
	return true;
}

void fabric_send_message(struct fabric_channel *channel, enum fabric_message_type type,
			 const void *payload, size_t size)
{
	if (unlikely(channel->error))
		return;

	struct fabric_buffer *buffer = fabric_buffer_get(channel->link);

	if (unlikely(!buffer)) {
		fabric_channel_fail(channel, FI_ENOMEM);
		return;
	}
	buffer->operation.type = FABRIC_OP_SEND;
	buffer->operation.channel = channel;
	buffer->size = sizeof(*buffer->header) + size;
	*buffer->header = (struct fabric_header){
		.channel = htole64(channel->peer_id),
		.sequence = htole16(channel->sent),
		.ack = htole16(channel->consumed),
		.type = type,
	};
	if (size)
		memcpy(buffer->header + 1, payload, size);
	channel->sent += type < FABRIC_CREDIT;
	channel->credited = channel->consumed;
	channel->used = true;

	if (unlikely(!dapl_list_empty(&channel->backlog) || !post(channel, buffer))) {
		dapl_list_append(&channel->backlog, &buffer->link);
		fabric_mark_retry(channel);
	}
}

size_t fabric_send(struct net_channel *base, const void *bytes, size_t size,
		   const struct net_body *body)
{
	struct fabric_channel *channel = fabric_channel_of(base);
	size_t most = DAPL_MIN(channel->max_message_size, FABRIC_MESSAGE_SIZE) -
		      sizeof(struct fabric_header);
	size_t taken = 0;

	if (unlikely(channel->state != FABRIC_STARTED))
		return 0;

	int cancel_state = fabric_cancel_disable();

	while (taken < size && fabric_window_open(channel) && !channel->error) {
		size_t part = DAPL_MIN(size - taken, most);

		fabric_send_message(channel, FABRIC_DATA, (const char *)bytes + taken, part);
		taken += part;
	}
	fabric_cancel_restore(cancel_state);

	channel->blocked = taken < size;
	if (body && taken == size)
		fabric_body_begin(&channel->tx, body);
	fabric_note_activity(channel->link);
	return taken;
}

void fabric_send_completed(struct fabric_buffer *buffer, int error)
{
	struct fabric_channel *channel = buffer->operation.channel;

	fabric_buffer_put(channel->link, buffer);
	channel->sends_posted--;
	if (unlikely(error))
		fabric_channel_fail(channel, error);
}

/* Credits usually ride on other messages. None joins a backlog, which a peer could then inflate. */
void fabric_credit_if_due(struct fabric_channel *channel)
{
	if ((uint16_t)(channel->consumed - channel->credited) > FABRIC_WINDOW / 2 &&
	    dapl_list_empty(&channel->backlog) && channel->state == FABRIC_STARTED)
		fabric_send_message(channel, FABRIC_CREDIT, NULL, 0);
}

void fabric_backlog_flush(struct fabric_channel *channel)
{
	while (!dapl_list_empty(&channel->backlog)) {
		if (!post(channel,
			  container_of(channel->backlog.next, struct fabric_buffer, link))) {
			fabric_mark_retry(channel);
			return;
		}
		fabric_note_activity(channel->link);
	}
	fabric_credit_if_due(channel);
}

void fabric_backlog_drop(struct fabric_channel *channel)
{
	dapl_list_for_each(item, &channel->backlog)
		fabric_buffer_put(channel->link, container_of(item, struct fabric_buffer, link));
}
