/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The address vector. Providers keep sequence numbers for each peer, and a peer that came back
 * would still have its own. So an entry is removed only when another endpoint has taken over the
 * address.
 */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <endian.h>
#include <string.h>

int fabric_peer_insert(struct fabric *fabric, struct fabric_peer *peer)
{
	fi_addr_t handle = FI_ADDR_NOTAVAIL;
	int result = fabric_psm2_connect(fabric, &peer->name);

	errno = 0; /* efa says only that it has inserted nothing */
	result = result ?: fi_av_insert(fabric->av, peer->name.address, 1, &handle, 0, NULL);
	if (result != 1)
		return result ?: errno == ENOMEM ? -FI_ENOMEM : -FI_EHOSTUNREACH;
	peer->handle = handle;
	return 0;
}

static struct fabric_peer **bucket_of(struct fabric *fabric, const struct fabric_name *name)
{
	size_t hash = 0;

	for (size_t i = 0; i < le32toh(name->address_size); i++)
		hash = hash * 31 + name->address[i];
	return &fabric->peers[hash % FABRIC_BUCKETS];
}

/* Returns the first peer, from this one on, that has the name's address. */
static struct fabric_peer *next_at(struct fabric_peer *peer, const struct fabric_name *name)
{
	while (peer && memcmp(peer->name.address, name->address, le32toh(name->address_size)) != 0)
		peer = peer->next;
	return peer;
}

int fabric_peer_find(struct fabric *fabric, const struct fabric_name *name,
		     struct fabric_peer **out)
{
	struct fabric_peer **bucket = bucket_of(fabric, name);
	struct fabric_peer *earlier = next_at(*bucket, name), *peer = earlier;

	while (peer && peer->name.incarnation != name->incarnation)
		peer = next_at(peer->next, name);
	if (!peer) {
		peer = calloc(1, sizeof(*peer));
		if (!peer)
			return -FI_ENOMEM;
		*peer = (struct fabric_peer){ .next = *bucket,
					      .name = *name,
					      .handle = FI_ADDR_NOTAVAIL };
		dapl_list_init(&peer->backlog);
		*bucket = peer;
	}
	*out = peer;
	if (peer->handle != FI_ADDR_NOTAVAIL)
		return 0;

	bool reused = earlier && (earlier != peer || next_at(peer->next, name));

	if (reused && fabric->info->ep_attr->protocol == FI_PROTO_RXD) {
		dapl_warn_once(
			"a new peer has the fabric address of an earlier one, which rxd cannot "
			"forget; one of the two adapters must be opened again");
		return -FI_EADDRINUSE;
	}
	/*
	 * libpsm2 crashes if it is told to forget a process with which it shares memory. It does so
	 * by itself when the new process connects, so the insertion waits for that one's first
	 * message.
	 */
	if (reused && fabric_psm2_shares_memory(fabric, name))
		return 0;
	for (; earlier; earlier = next_at(earlier->next, name)) {
		if (earlier->handle != FI_ADDR_NOTAVAIL && !earlier->streams) {
			fi_av_remove(fabric->av, &earlier->handle, 1, 0);
			earlier->handle = FI_ADDR_NOTAVAIL;
		}
	}
	return fabric_peer_insert(fabric, peer);
}

void fabric_peers_free(struct fabric *fabric)
{
	for (size_t i = 0; i < FABRIC_BUCKETS; i++)
		for (struct fabric_peer *peer; (peer = fabric->peers[i]); free(peer))
			fabric->peers[i] = peer->next;
}
