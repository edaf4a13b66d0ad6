/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The address vector. An entry outlives its last channel, because removing it makes some providers
 * drop their connection to the peer, which may be starting another channel at that moment. Only the
 * entries that have been idle longest are removed, to bound the memory of a long-lived server.
 */
#include "net/fabric/fabric.h"

#include <stdlib.h>
#include <string.h>

enum {
	MAX_IDLE_PEERS = 256
};

static struct dapl_list *bucket_of(struct fabric_link *link, const unsigned char *address)
{
	size_t hash = 0;

	for (size_t i = 0; i < link->address_size; i++)
		hash = hash * 31 + address[i];
	return &link->peers[hash % FABRIC_BUCKETS];
}

static struct fabric_peer *find(struct fabric_link *link, const unsigned char *address)
{
	dapl_list_for_each(item, bucket_of(link, address)) {
		struct fabric_peer *peer = container_of(item, struct fabric_peer, bucket_link);

		if (!memcmp(peer->address, address, link->address_size))
			return peer;
	}
	return NULL;
}

static void remove_idle(struct fabric_link *link, struct fabric_peer *peer)
{
	fi_av_remove(link->av, &peer->handle, 1, 0);
	dapl_list_remove(&peer->bucket_link);
	dapl_list_remove(&peer->idle_link);
	link->idle_peer_count--;
	free(peer);
}

static int insert(struct fabric_link *link, const struct fabric_name *name,
		  struct fabric_peer **out)
{
	if (link->idle_peer_count >= MAX_IDLE_PEERS)
		remove_idle(link,
			    container_of(link->idle_peers.next, struct fabric_peer, idle_link));

	struct fabric_peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return -FI_ENOMEM;
	memcpy(peer->address, name->address, link->address_size);

	int inserted = fi_av_insert(link->av, peer->address, 1, &peer->handle, 0, NULL);

	if (inserted != 1) {
		free(peer);
		return inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
	}
	peer->incarnation = name->incarnation;
	dapl_list_append(bucket_of(link, peer->address), &peer->bucket_link);
	*out = peer;
	return 0;
}

int fabric_peer_get(struct fabric_link *link, const struct fabric_name *name,
		    struct fabric_peer **peer)
{
	struct fabric_peer *known = find(link, name->address);

	/* A new endpoint has the address of an old one, whose state the provider must forget. */
	if (known && !known->channels && known->incarnation != name->incarnation) {
		remove_idle(link, known);
		known = NULL;
	}

	if (!known) {
		int error = insert(link, name, &known);

		if (error)
			return error;
	} else if (!known->channels) {
		dapl_list_remove(&known->idle_link);
		link->idle_peer_count--;
	}
	known->incarnation = name->incarnation;
	known->channels++;
	*peer = known;
	return 0;
}

void fabric_peer_put(struct fabric_link *link, struct fabric_peer *peer)
{
	if (--peer->channels)
		return;
	dapl_list_append(&link->idle_peers, &peer->idle_link);
	link->idle_peer_count++;
}

void fabric_peers_free(struct fabric_link *link)
{
	for (size_t i = 0; i < FABRIC_BUCKETS; i++)
		for (struct dapl_list *item; (item = dapl_list_pop(&link->peers[i]));)
			free(container_of(item, struct fabric_peer, bucket_link));
	dapl_list_init(&link->idle_peers);
	link->idle_peer_count = 0;
}
