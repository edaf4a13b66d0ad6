/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending datagrams. An address handle is a link, through which any endpoint may send to any
 * endpoint of the peer's adapter. A datagram that finds the ring full waits, so that a burst is not
 * lost. It does not wait for long, because datagrams for other peers are behind it.
 */
#include "shm/ring.h"

#define FULL_RING_TIMEOUT DAPL_SECOND

static bool is_worth_waiting(struct shm_link *link)
{
	int64_t now = dapl_now();

	if (!link->deadline) {
		link->deadline = now + FULL_RING_TIMEOUT;
		shm_link_maintain_soon(link);
	}
	return now < link->deadline;
}

/* False if the datagram must wait. */
static bool put(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	const struct soft_access *access = &soft_ep(dapl_wqe_ep(wqe))->access;
	uint32_t length = wqe->dto.transfered_length;
	uint32_t rights = soft_local_rights(wqe);
	struct shm_header header = {
		.opcode = SHM_DATAGRAM,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? SHM_SOLICITED : 0,
		.key = wqe->datagram.qpn,
		.total = length,
		.length = length,
	};

	if (length > link->ia->port.mtu)
		wqe->xport[SHM_WQE_STATUS] = DAT_DTO_ERR_LOCAL_LENGTH;
	else if (!soft_segments_valid(access, iov, length, rights))
		wqe->xport[SHM_WQE_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
	if (wqe->xport[SHM_WQE_STATUS] != DAT_DTO_SUCCESS || link->hung_up)
		return true;

	unsigned char *data = shm_ring_reserve(link, &header);

	if (!data)
		return !is_worth_waiting(link);
	link->deadline = 0;
	if (!soft_segments_copy(access, iov, 0, data, length, rights)) {
		wqe->xport[SHM_WQE_STATUS] = DAT_DTO_ERR_LOCAL_PROTECTION;
		header.key = 0; /* the room is taken already, so the datagram goes to nobody */
	}
	shm_ring_publish(link, &header);
	return true;
}

static bool transmit(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_link *link = wqe->datagram.ah;

	wqe->xport[SHM_WQE_STATUS] = DAT_DTO_SUCCESS;
	dapl_lock(&link->send_lock);
	shm_ring_begin_burst(&link->out);

	bool gone = put(link, wqe, iov);

	dapl_unlock(&link->send_lock);
	return gone;
}

static void complete(struct dapl_wqe *wqe)
{
	if (wqe->xport[SHM_WQE_STATUS] == DAT_DTO_SUCCESS)
		dapl_request_done(wqe);
	else
		dapl_wqe_failed(wqe, (DAT_DTO_COMPLETION_STATUS)wqe->xport[SHM_WQE_STATUS]);
}

void shm_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_adapter *adapter = shm_adapter(ep->obj.ia);
	struct shm_endpoint *endpoint = shm_endpoint(ep);
	struct shm_link *link = wqe->datagram.ah;

	shm_adapter_lock(adapter);
	if (!endpoint->backlog.count && transmit(wqe, iov)) {
		complete(wqe);
	} else {
		if (!endpoint->backlog.count)
			dapl_list_append(&adapter->blocked, &endpoint->blocked_entry);
		dapl_wqe_save(wqe, iov);
		shm_requests_push(&endpoint->backlog, wqe);
		link->queued++;
	}
	dapl_unlock(&adapter->lock);
}

static struct dapl_wqe *pop_backlog(struct shm_endpoint *endpoint)
{
	struct dapl_wqe *wqe = shm_requests_pop(&endpoint->backlog);
	struct shm_link *link = wqe->datagram.ah;

	if (!--link->queued && link->handle_freed)
		shm_link_maintain_soon(link);
	if (!endpoint->backlog.count)
		dapl_list_remove(&endpoint->blocked_entry);
	return wqe;
}

void shm_datagram_retry(struct shm_adapter *adapter)
{
	dapl_assert_locked(&adapter->lock);
	dapl_list_for_each(entry, &adapter->blocked) {
		struct shm_endpoint *endpoint =
			container_of(entry, struct shm_endpoint, blocked_entry);
		struct shm_requests *backlog = &endpoint->backlog;

		while (backlog->count && transmit(backlog->first, backlog->first->iov))
			complete(pop_backlog(endpoint));
	}
}

void shm_datagram_detach(struct dapl_ep *ep)
{
	struct shm_adapter *adapter = shm_adapter(ep->obj.ia);
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	shm_adapter_lock(adapter);
	while (endpoint->backlog.count)
		pop_backlog(endpoint);
	dapl_unlock(&adapter->lock);
}
