/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rendezvous that moves a body between the consumers' buffers without a copy; wire.h describes
 * it. A piece never spans two segments on either side. One piece is under way at a time in each
 * direction, which bounds what stop() has to wait for.
 */
#include "net/fabric/fabric.h"

#include <endian.h>
#include <rdma/fi_tagged.h>

void fabric_body_begin(struct fabric_transfer *transfer, const struct net_body *body)
{
	transfer->body = body;
	transfer->remaining = body->length;
	transfer->segment = 0;
	transfer->offset = 0;
}

static void finish(struct fabric_transfer *transfer)
{
	transfer->body = NULL;
	transfer->done = true;
	fabric_mark_ready(transfer->operation.channel);
}

void fabric_piece_release(struct fabric_transfer *transfer)
{
	fabric_deregister(&transfer->mr);
	if (transfer->prefix)
		fabric_buffer_put(transfer->operation.channel->link, transfer->prefix);
	transfer->prefix = NULL;
	transfer->posted = false;
	dapl_list_remove(&transfer->sending_link);
}

static ssize_t post_with_prefix(struct fabric_transfer *transfer, bool sending)
{
	struct fabric_channel *channel = transfer->operation.channel;
	struct fabric_link *link = channel->link;

	transfer->prefix = fabric_buffer_get(link);
	if (!transfer->prefix)
		return -FI_ENOMEM;
	transfer->iov[0] =
		(struct iovec){ fabric_buffer_start(link, transfer->prefix), link->prefix_size };
	transfer->descriptors[0] = transfer->prefix->slab->descriptor;
	if (sending)
		return fi_tsendv(link->ep, transfer->iov, transfer->descriptors, 2,
				 channel->peer->handle, transfer->tag, &transfer->operation);
	return fi_trecvv(link->ep, transfer->iov, transfer->descriptors, 2, FI_ADDR_UNSPEC,
			 transfer->tag, 0, &transfer->operation);
}

static ssize_t post(struct fabric_transfer *transfer, void *address)
{
	struct fabric_channel *channel = transfer->operation.channel;
	struct fabric_link *link = channel->link;
	bool sending = transfer == &channel->tx;
	int error = fabric_register(link, address, transfer->size, sending ? FI_SEND : FI_RECV,
				    &transfer->mr, &transfer->descriptors[1]);

	if (error)
		return error;
	transfer->iov[1] = (struct iovec){ address, transfer->size };
	if (link->prefix_size)
		return post_with_prefix(transfer, sending);
	if (sending)
		return fi_tsend(link->ep, address, transfer->size, transfer->descriptors[1],
				channel->peer->handle, transfer->tag, &transfer->operation);
	return fi_trecv(link->ep, address, transfer->size, transfer->descriptors[1], FI_ADDR_UNSPEC,
			transfer->tag, 0, &transfer->operation);
}

/* Returns whether libfabric has taken the piece. */
static bool try_post(struct fabric_transfer *transfer, void *address)
{
	struct fabric_channel *channel = transfer->operation.channel;
	ssize_t error = post(transfer, address);

	transfer->due = error == -FI_EAGAIN;
	if (likely(!error)) {
		transfer->posted = true;
		fabric_note_activity(channel->link);
		return true;
	}
	fabric_piece_release(transfer);
	if (transfer->due)
		fabric_mark_retry(channel);
	else
		fabric_channel_fail(channel, (int)-error);
	return false;
}

/* Sets the size of the next piece, to at most `limit`, and returns its address. */
static void *next_piece(struct fabric_transfer *transfer, uint32_t limit)
{
	const struct iovec *segment = &transfer->body->iov[transfer->segment];

	limit = DAPL_MIN(limit, transfer->operation.channel->max_message_size);
	transfer->size = DAPL_MIN(segment->iov_len - transfer->offset, limit);
	return (char *)segment->iov_base + transfer->offset;
}

static void send_piece(struct fabric_transfer *tx)
{
	tx->tag = tx->clearance.tag;
	if (try_post(tx, next_piece(tx, tx->clearance.size))) {
		tx->cleared = false;
		dapl_list_append(&tx->operation.channel->link->sending, &tx->sending_link);
	}
}

static void receive_piece(struct fabric_channel *channel)
{
	struct fabric_transfer *rx = &channel->rx;
	struct fabric_link *link = channel->link;

	/* Pieces must not take the room of the untagged receives, on which they depend. */
	fabric_receives_post(link);
	if (channel->state != FABRIC_STARTED) {
		try_post(rx, link->sink);
		return;
	}

	rx->tag = link->next_tag++;
	if (try_post(rx, next_piece(rx, UINT32_MAX))) {
		struct fabric_clearance clearance = { htole32(rx->tag), htole32(rx->size) };

		fabric_send_message(channel, FABRIC_CLEAR_TO_SEND, &clearance, sizeof(clearance));
	}
}

void fabric_pieces_post(struct fabric_channel *channel)
{
	if (channel->tx.due && !channel->error)
		send_piece(&channel->tx);
	if (channel->rx.due && !channel->error)
		receive_piece(channel);
}

void fabric_receive_body(struct net_channel *base, const struct net_body *body)
{
	struct fabric_channel *channel = fabric_channel_of(base);

	if (!body->count) {
		fabric_send_message(channel, FABRIC_SKIP, NULL, 0);
		finish(&channel->rx);
		return;
	}
	fabric_body_begin(&channel->rx, body);
	channel->rx.due = true;
	fabric_pieces_post(channel);
}

/* The clearance for a piece can overtake the completion of the piece before it. */
bool fabric_body_cleared(struct fabric_channel *channel, const struct fabric_clearance *clearance)
{
	struct fabric_transfer *tx = &channel->tx;

	if (!tx->body || tx->cleared || !clearance->size)
		return false;
	tx->cleared = true;
	tx->clearance.tag = le32toh(clearance->tag);
	tx->clearance.size = le32toh(clearance->size);
	tx->due = !tx->posted;
	fabric_pieces_post(channel);
	return true;
}

bool fabric_body_skipped(struct fabric_channel *channel)
{
	struct fabric_transfer *tx = &channel->tx;

	if (!tx->body || tx->cleared || tx->posted)
		return false;
	finish(tx);
	return true;
}

static void advance(struct fabric_transfer *transfer, size_t size)
{
	struct fabric_channel *channel = transfer->operation.channel;

	transfer->remaining -= size;
	transfer->offset += size;
	if (transfer->offset == transfer->body->iov[transfer->segment].iov_len) {
		transfer->segment++;
		transfer->offset = 0;
	}
	channel->piece_moved = true;
	fabric_mark_ready(channel);

	if (!transfer->remaining) {
		finish(transfer);
	} else if (channel->state == FABRIC_STARTED) {
		transfer->due = transfer == &channel->rx || transfer->cleared;
		fabric_pieces_post(channel);
	}
}

void fabric_piece_completed(struct fabric_transfer *transfer, size_t size, int error)
{
	struct fabric_channel *channel = transfer->operation.channel;
	struct fabric_link *link = channel->link;
	bool receiving = transfer == &channel->rx;

	fabric_piece_release(transfer);
	if (unlikely(error == FI_ECANCELED && receiving && channel->state != FABRIC_STARTED)) {
		/* The peer has its clearance, and its send would wait for ever for a receive. */
		transfer->due = channel->state == FABRIC_STOPPED;
		fabric_pieces_post(channel);
		transfer->body = NULL;
		return;
	}
	if (!transfer->body)
		return;

	/* The length in a send's completion is undefined. */
	size = receiving ? size - link->prefix_size : transfer->size;
	if (unlikely(error || !size || size > transfer->size))
		fabric_channel_fail(channel, error ? error : FI_EMSGSIZE);
	else
		advance(transfer, size);
}
