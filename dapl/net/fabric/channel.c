/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a channel and joining it to the peer's. shutdown.c has the end of its life. */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(struct fabric_name) <= NET_MAX_CHANNEL_NAME, "a name fits the handshake");

static struct dapl_list *bucket_of(struct fabric_link *link, uint64_t id)
{
	return &link->channels[id % FABRIC_BUCKETS];
}

struct fabric_channel *fabric_channel_find(struct fabric_link *link, uint64_t id)
{
	dapl_list_for_each(item, bucket_of(link, id)) {
		struct fabric_channel *channel =
			container_of(item, struct fabric_channel, bucket_link);

		if (channel->id == id)
			return channel;
	}
	return NULL;
}

void fabric_channel_fail(struct fabric_channel *channel, int error)
{
	if (channel->error)
		return;
	dapl_log(DAPL_LOG_CM, "fabric channel %p failed: %s", (void *)channel,
		 channel->link->library->strerror(error));
	if (error == FI_ENOMEM)
		fabric_memory_failure(channel->link, "sending on the fabric");
	channel->error = error;
	fabric_backlog_drop(channel);
	fabric_mark_ready(channel);
}

/* libfabric's codes are errnos, but for a few of its own. */
static int to_errno(int error)
{
	return -error < FI_ERRNO_OFFSET ? -error : EIO;
}

static size_t name_size(const struct fabric_link *link)
{
	return offsetof(struct fabric_name, address) + link->address_size;
}

static void write_name(const struct fabric_channel *channel, struct net_channel_name *out)
{
	const struct fabric_link *link = channel->link;
	struct fabric_name name = {
		.channel = htole64(channel->id),
		.incarnation = link->incarnation,
		.protocol = htole32(link->info->ep_attr->protocol),
		.address_format = htole32(link->info->addr_format),
		.max_message_size = htole32(link->max_message_size),
	};

	memcpy(name.address, link->address, link->address_size);
	out->size = name_size(link);
	memcpy(out->bytes, &name, out->size);
}

static bool read_name(const struct fabric_link *link, const struct net_channel_name *in,
		      struct fabric_name *name)
{
	if (in->size != name_size(link))
		return false;
	memcpy(name, in->bytes, in->size);
	return le32toh(name->protocol) == link->info->ep_attr->protocol &&
	       le32toh(name->address_format) == link->info->addr_format &&
	       le32toh(name->max_message_size) >= FABRIC_MIN_MESSAGE_SIZE;
}

static int reopen_endpoint(struct fabric_link *link)
{
	struct fabric_guard guard;

	fabric_guard_begin(&guard);

	int error = fabric_endpoint_open(link);

	fabric_guard_end(&guard);
	return error;
}

int fabric_channel_open(struct net_link *base, int socket, struct net_channel **out,
			struct net_channel_name *name)
{
	struct fabric_link *link = fabric_link_of(base);
	int error = link->ep ? 0 : reopen_endpoint(link);

	if (error)
		return to_errno(error);

	struct fabric_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return ENOMEM;
	channel->link = link;
	channel->socket = socket;
	channel->tx.operation.type = FABRIC_OP_SEND_PIECE;
	channel->tx.operation.channel = channel;
	channel->rx.operation.type = FABRIC_OP_RECEIVE_PIECE;
	channel->rx.operation.channel = channel;
	dapl_list_init(&channel->backlog);

	/* The random half keeps out what was meant for an earlier owner of our address. */
	channel->id = (uint64_t)dapl_random() << 32 | link->next_channel++;
	dapl_list_append(bucket_of(link, channel->id), &channel->bucket_link);
	link->open_channels++;
	fabric_note_activity(link);
	write_name(channel, name);
	*out = &channel->base;
	return 0;
}

int fabric_channel_start(struct net_channel *base, const struct net_channel_name *peer_name)
{
	struct fabric_channel *channel = fabric_channel_of(base);
	struct fabric_link *link = channel->link;
	struct fabric_name name;

	if (channel->error)
		return to_errno(-channel->error);
	if (!read_name(link, peer_name, &name)) {
		dapl_warn_once("a peer's libfabric uses another protocol or kind of address than "
			       "%s does here; use the same libfabric and IP version on both hosts",
			       link->info->fabric_attr->prov_name);
		return EPROTO;
	}

	int cancel_state = fabric_cancel_disable();
	int error = fabric_peer_get(link, &name, &channel->peer);

	fabric_cancel_restore(cancel_state);
	if (error)
		return to_errno(error);

	channel->peer_id = le64toh(name.channel);
	channel->max_message_size =
		DAPL_MIN(link->max_message_size, le32toh(name.max_message_size));
	channel->state = FABRIC_STARTED;
	fabric_mark_ready(channel); /* the peer may have sent already */
	fabric_note_activity(link);
	return 0;
}
