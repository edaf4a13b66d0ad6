/* SPDX-License-Identifier: BSD-2-Clause */
/* What scm and ucm do alike with the verbs data path. All of this needs the IA locked. */
#ifndef OPENIB_COMMON_ROUTE_ADAPTER_H
#define OPENIB_COMMON_ROUTE_ADAPTER_H

#include "common/provider.h"
#include "openib_common/route_cache.h"

struct route_adapter {
	struct route_port port;
	struct route_cache cache;
};

/* Opens the "DEVICE PORT" in `params`, and chooses its GID and partition key. */
DAT_RETURN route_open(struct route_adapter *adapter, struct dapl_ia *ia, const char *params);
void route_close(struct route_adapter *adapter, struct dapl_ia *ia);

/* Describes conn->ep in a request, or in the reply to `request`. */
void route_describe(const struct route_adapter *adapter, struct dapl_conn *conn,
		    const struct route_gid *gid, const struct wire_message *request,
		    struct wire_message *message);

/* A peer's endpoint, as its request or reply described it. Zeroed memory holds nothing. */
struct route_far_end {
	struct route_claim claim;
	void *ah; /* for a datagram endpoint, until it is reported */
	uint32_t qpn;
};

/* Points conn->ep at the peer, over the path that has been claimed. */
DAT_RETURN route_join(const struct route_adapter *adapter, struct dapl_conn *conn,
		      struct route_far_end *far, const struct wire_message *from_peer);

/* Reports success. For a datagram endpoint, that releases the connection. */
void route_establish(struct dapl_conn *conn, struct route_far_end *far, const void *data,
		     size_t size);

void route_leave(struct dapl_ia *ia, struct route_far_end *far);

#endif
