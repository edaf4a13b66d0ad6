/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams. An address handle is a link, which any endpoint may send through to any endpoint of
 * the peer's adapter. It lasts until both ends have freed their handles. A datagram that finds the
 * ring full waits, so that a burst is not lost, but not for long, as others wait behind it.
 */
#include "shm/ring.h"

#include <netinet/ip6.h>

#define FULL_RING_WAIT DAPL_SECOND

/* InfiniBand's global route header has the layout of IPv6's, and names its transport so. */
enum {
	NEXT_HEADER_IBA = 0x1b
};

static struct shm_endpoint **bucket(struct shm_adapter *adapter, uint32_t id)
{
	return &adapter->datagram_endpoints[id % SHM_DATAGRAM_BUCKETS];
}

static bool worth_waiting(struct shm_link *link)
{
	int64_t now = dapl_now();

	if (!link->deadline) {
		link->deadline = now + FULL_RING_WAIT;
		shm_link_remind(link);
	}
	return now < link->deadline;
}

/* False if it must wait. */
static bool put(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_endpoint *endpoint = shm_endpoint(dapl_wqe_ep(wqe));
	uint32_t length = wqe->dto.transfered_length;
	uint32_t rights = soft_local_rights(wqe);
	struct shm_header header = {
		.kind = SHM_DATAGRAM,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? SHM_SOLICITED : 0,
		.key = wqe->datagram.qpn,
		.total = length,
		.length = length,
	};

	if (length > link->ia->port.mtu)
		wqe->xport[SHM_WORK_STATUS] = DAT_DTO_ERR_LOCAL_LENGTH;
	else if (!soft_segments_valid(&endpoint->soft.access, iov, length, rights))
		wqe->xport[SHM_WORK_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
	if (wqe->xport[SHM_WORK_STATUS] != DAT_DTO_SUCCESS || link->hung_up)
		return true;

	unsigned char *data = shm_ring_reserve(link, &header);

	if (!data)
		return !worth_waiting(link);
	link->deadline = 0;
	if (!soft_segments_copy(&endpoint->soft.access, iov, 0, data, length, rights)) {
		wqe->xport[SHM_WORK_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
		header.key = 0; /* the room is taken, so it goes to nobody */
	}
	shm_ring_publish(link, &header);
	return true;
}

static bool transmit(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_link *link = wqe->datagram.ah;

	wqe->xport[SHM_WORK_STATUS] = DAT_DTO_SUCCESS;
	dapl_lock(&link->lock);
	bool gone = put(link, wqe, iov);
	dapl_unlock(&link->lock);
	return gone;
}

static void complete(struct dapl_wqe *wqe)
{
	if (wqe->xport[SHM_WORK_STATUS] == DAT_DTO_SUCCESS)
		dapl_request_done(wqe);
	else
		dapl_wqe_failed(wqe, (DAT_DTO_COMPLETION_STATUS)wqe->xport[SHM_WORK_STATUS]);
}

void shm_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_adapter *adapter = shm_adapter(ep->obj.ia);
	struct shm_endpoint *endpoint = shm_endpoint(ep);
	struct shm_link *link = wqe->datagram.ah;

	dapl_lock(&adapter->lock);
	if (!endpoint->backlog.count && transmit(wqe, iov)) {
		complete(wqe);
	} else {
		if (!endpoint->backlog.count)
			dapl_list_append(&adapter->blocked, &endpoint->blocked_entry);
		dapl_wqe_save(wqe, iov);
		shm_works_push(&endpoint->backlog, wqe);
		link->queued++;
	}
	dapl_unlock(&adapter->lock);
}

static struct dapl_wqe *unqueue(struct shm_endpoint *endpoint)
{
	struct dapl_wqe *wqe = shm_works_pop(&endpoint->backlog);
	struct shm_link *link = wqe->datagram.ah;

	if (!--link->queued && link->unused)
		shm_link_remind(link);
	if (!endpoint->backlog.count)
		dapl_list_remove(&endpoint->blocked_entry);
	return wqe;
}

void shm_datagram_retry(struct shm_adapter *adapter)
{
	dapl_list_for_each(entry, &adapter->blocked) {
		struct shm_endpoint *endpoint =
			container_of(entry, struct shm_endpoint, blocked_entry);
		struct shm_works *backlog = &endpoint->backlog;

		while (backlog->count && transmit(backlog->first, backlog->first->iov))
			complete(unqueue(endpoint));
	}
}

void shm_datagram_deliver(struct shm_link *link, const struct shm_header *header,
			  const unsigned char *data)
{
	struct shm_endpoint *endpoint = *bucket(shm_adapter(link->ia), header->key);

	while (endpoint && endpoint->soft.access.by.scope != header->key)
		endpoint = endpoint->next;

	struct dapl_wqe *wqe =
		endpoint && endpoint->ep->rq.evd ? soft_recv_claim(soft_ep(endpoint->ep)) : NULL;
	struct ip6_hdr route = { 0 };
	uint32_t length = sizeof(route) + header->length;

	if (!wqe)
		return;
	route.ip6_vfc = 6 << 4;
	route.ip6_plen = htons(header->length);
	route.ip6_nxt = NEXT_HEADER_IBA;
	memcpy(&route.ip6_src, link->ia->port.gid, sizeof(route.ip6_src));
	route.ip6_dst = route.ip6_src;
	if (header->flags & SHM_SOLICITED)
		dapl_recv_set_solicited(wqe);

	if (length > wqe->dto.transfered_length)
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_LENGTH);
	else if (soft_scatter(&endpoint->soft.sink, wqe, 0, (const unsigned char *)&route,
			      sizeof(route)) &&
		 soft_scatter(&endpoint->soft.sink, wqe, sizeof(route), data, header->length))
		dapl_recv_done(wqe, length);
	else
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
}

void shm_datagram_list(struct dapl_ep *ep)
{
	struct shm_adapter *adapter = shm_adapter(ep->obj.ia);
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	if (endpoint->listed)
		return;
	dapl_lock(&adapter->lock);
	endpoint->listed = true;
	endpoint->next = *bucket(adapter, endpoint->soft.access.by.scope);
	*bucket(adapter, endpoint->soft.access.by.scope) = endpoint;
	dapl_unlock(&adapter->lock);
}

void shm_datagram_detach(struct dapl_ep *ep)
{
	struct shm_adapter *adapter = shm_adapter(ep->obj.ia);
	struct shm_endpoint *endpoint = shm_endpoint(ep);
	struct shm_endpoint **at = bucket(adapter, endpoint->soft.access.by.scope);

	dapl_lock(&adapter->lock);
	while (endpoint->backlog.count)
		unqueue(endpoint);
	while (*at && *at != endpoint)
		at = &(*at)->next;
	if (*at)
		*at = endpoint->next;
	dapl_unlock(&adapter->lock);
}
