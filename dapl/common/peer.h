/* SPDX-License-Identifier: BSD-2-Clause */
/* What a datagram handshake leaves with its endpoint: an address handle, and private data. */
#ifndef DAPL_PEER_H
#define DAPL_PEER_H

#include "common/ep.h"
#include "common/ia.h"

/* The consumer knows it twice, as remote_ah.ah and as the event's context, and frees each apart. */
struct dapl_peer {
	struct dapl_object obj;
	struct dapl_ep *ep;
	struct dapl_list link;
	void *ah; /* the transport's, until freed */
	bool data_held;
	struct dapl_private_data data;
};

static inline struct dapl_peer *dapl_peer_from(void *handle)
{
	return dapl_object_from(handle, DAPL_KIND_PEER);
}

/* With the IA locked: posts the outcome of a handshake. `ah` is NULL unless it succeeded. */
void dapl_peer_report(struct dapl_conn *conn, DAT_IB_EVENT_NUMBER number, void *ah, uint32_t qpn,
		      const void *data, size_t size);
void dapl_peer_free_all(struct dapl_ep *ep);

DAT_RETURN dapl_peer_free_data(DAT_EP_HANDLE handle, void *context);
DAT_RETURN dapl_peer_free_ah(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address);

#endif
