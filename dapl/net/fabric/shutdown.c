/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The end of a channel's life. The hard part is to get the consumer's memory back: libfabric can
 * cancel a receive that has not been matched, but the only way to stop a piece that is moving is to
 * close the endpoint, which all channels share. So stop() waits for the piece, and that ends in one
 * of three ways:
 *
 *  - The piece completes, normally within a millisecond.
 *  - The peer closes the connection's socket, so it has either died or been through the same wait.
 *    Some providers never complete the piece then, but once what was in flight has drained, nothing
 *    will move again.
 *  - The peer is frozen or cut off in mid-piece, and might go on at any time. As a last resort the
 *    endpoint is reset, which breaks every channel.
 */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <poll.h>
#include <stdlib.h>

#define PIECE_TIMEOUT (2 * DAPL_SECOND)
#define DRAIN_TIME (100 * DAPL_MS)
/* How long a closed channel goes on trying to send, and how long that may delay the link's close.
 */
#define CLOSED_TIMEOUT (5 * DAPL_SECOND)
#define LINGER_TIME (250 * DAPL_MS)

/* Whether the peer has closed the socket. One that has timed out says nothing about the peer. */
static bool peer_hung_up(struct fabric_channel *channel)
{
	struct pollfd socket = { .fd = channel->socket, .events = POLLRDHUP };
	int error = 0;

	if (poll(&socket, 1, 0) <= 0)
		return false;
	getsockopt(socket.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error && error != ECONNRESET && error != EPIPE)
		channel->base.socket_failed = true;
	return !channel->base.socket_failed;
}

/* Calls `visit` for every channel. It may free the one that it is given. */
static void for_each_channel(struct fabric_link *link, void (*visit)(struct fabric_channel *))
{
	for (size_t i = 0; i < FABRIC_BUCKETS; i++)
		dapl_list_for_each(item, &link->channels[i])
			visit(container_of(item, struct fabric_channel, bucket_link));
}

static void deregister_pieces(struct fabric_channel *channel)
{
	fabric_deregister(&channel->tx.mr);
	fabric_deregister(&channel->rx.mr);
}

static void forget_endpoint(struct fabric_channel *channel)
{
	fabric_channel_fail(channel, FI_ECONNABORTED);
	fabric_piece_release(&channel->tx);
	fabric_piece_release(&channel->rx);
	channel->sends_posted = 0;
	channel->peer = NULL;
}

/* Closing an endpoint discards its operations without completing them. */
static void reset_endpoint(struct fabric_link *link)
{
	struct fabric_guard guard;

	fabric_guard_begin(&guard);
	if (link->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		for_each_channel(link, deregister_pieces);
	fabric_endpoint_close(link);
	for_each_channel(link, forget_endpoint);
	fabric_guard_end(&guard);
}

static bool holds_memory(const struct fabric_transfer *transfer)
{
	return transfer->posted && transfer->body;
}

static void await_pieces(struct fabric_channel *channel)
{
	int64_t deadline = dapl_now() + PIECE_TIMEOUT;
	bool hung_up = false;

	if (holds_memory(&channel->rx))
		fi_cancel(&channel->link->ep->fid, &channel->rx.operation);

	for (unsigned rounds = 0; holds_memory(&channel->tx) || holds_memory(&channel->rx);) {
		if (!hung_up && peer_hung_up(channel)) {
			hung_up = true;
			deadline = dapl_now() + DRAIN_TIME;
		}

		/* The clock is read first, so that a thread that was descheduled polls again. */
		bool late = dapl_now() > deadline;

		if (!fabric_reap(channel->link))
			dapl_backoff(&rounds);
		if (late)
			break;
	}
	if (hung_up || !(holds_memory(&channel->tx) || holds_memory(&channel->rx)))
		return;

	dapl_log(DAPL_LOG_ERROR,
		 "a peer stalled in the middle of a transfer, which libfabric cannot cancel; "
		 "closing the %s endpoint, and so every connection of this adapter",
		 channel->link->info->fabric_attr->prov_name);
	reset_endpoint(channel->link);
}

void fabric_channel_stop(struct net_channel *base)
{
	struct fabric_channel *channel = fabric_channel_of(base);

	if (channel->state >= FABRIC_STOPPED)
		return;

	int cancel_state = fabric_cancel_disable();

	channel->state = FABRIC_STOPPED;
	channel->tx.due = false;
	channel->rx.due = false;
	dapl_list_remove(&channel->ready_link);
	fabric_ring_drop(channel);
	await_pieces(channel);

	/* A peer that has closed its socket or its channel reads no more. */
	if (channel->used && !channel->peer_closed && peer_hung_up(channel))
		channel->peer_closed = true;
	if (channel->peer_closed)
		fabric_backlog_drop(channel);
	else if (channel->used)
		fabric_send_message(channel, channel->tx.body ? FABRIC_ABORT : FABRIC_CLOSE, NULL,
				    0);
	dapl_list_remove(&channel->tx.sending_link);
	channel->tx.body = NULL;
	channel->rx.body = NULL;
	fabric_note_activity(channel->link);
	fabric_cancel_restore(cancel_state);
}

static bool in_libfabric(const struct fabric_channel *channel)
{
	return channel->sends_posted || channel->tx.posted || channel->rx.posted;
}

static void free_channel(struct fabric_channel *channel)
{
	fabric_backlog_drop(channel);
	if (channel->peer)
		fabric_peer_put(channel->link, channel->peer);
	dapl_list_remove(&channel->bucket_link);
	dapl_list_remove(&channel->retry_link);
	dapl_list_remove(&channel->closed_link);
	free(channel);
}

static bool finished(const struct fabric_channel *channel)
{
	return !in_libfabric(channel) && dapl_list_empty(&channel->backlog);
}

void fabric_channel_close(struct net_channel *base)
{
	struct fabric_channel *channel = fabric_channel_of(base);
	struct fabric_link *link = channel->link;

	fabric_channel_stop(base);
	channel->state = FABRIC_CLOSED;
	link->open_channels--;
	if (finished(channel)) {
		free_channel(channel);
	} else {
		channel->deadline = dapl_now() + CLOSED_TIMEOUT;
		dapl_list_append(&link->closed, &channel->closed_link);
		fabric_note_activity(link);
	}
}

/*
 * An operation that never completes keeps its channel, which holds its context, until the endpoint
 * closes. Such a channel leaves the list, and costs no more time.
 */
static void give_up(struct fabric_channel *channel)
{
	fabric_channel_fail(channel, FI_ETIMEDOUT);
	dapl_list_remove(&channel->closed_link);
	if (channel->rx.posted)
		fi_cancel(&channel->link->ep->fid, &channel->rx.operation);
}

void fabric_channels_collect(struct fabric_link *link)
{
	int64_t now = dapl_now();

	dapl_list_for_each(item, &link->closed) {
		struct fabric_channel *channel =
			container_of(item, struct fabric_channel, closed_link);

		if (channel->peer_closed || now > channel->deadline)
			fabric_backlog_drop(channel);
		if (finished(channel))
			free_channel(channel);
		else if (now > channel->deadline)
			give_up(channel);
	}
}

void fabric_channel_reconsider(struct fabric_channel *channel)
{
	if (!dapl_list_linked(&channel->closed_link) && !in_libfabric(channel))
		dapl_list_append(&channel->link->closed, &channel->closed_link);
}

static bool still_sending(const struct fabric_link *link)
{
	dapl_list_for_each(item, &link->closed) {
		const struct fabric_channel *channel =
			container_of(item, struct fabric_channel, closed_link);

		if (!channel->peer_closed && !channel->error &&
		    (channel->sends_posted || !dapl_list_empty(&channel->backlog)))
			return true;
	}
	return false;
}

void fabric_shutdown(struct fabric_link *link)
{
	int64_t deadline = dapl_now() + LINGER_TIME;

	for (unsigned rounds = 0; still_sending(link) && dapl_now() < deadline;)
		if (!fabric_reap(link))
			dapl_backoff(&rounds);
	reset_endpoint(link);
	for_each_channel(link, free_channel);
}
