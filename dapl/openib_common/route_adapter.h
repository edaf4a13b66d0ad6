/* SPDX-License-Identifier: BSD-2-Clause */
/* What scm and ucm do alike with the verbs data path. All of this needs the IA locked. */
#ifndef OPENIB_COMMON_ROUTE_ADAPTER_H
#define OPENIB_COMMON_ROUTE_ADAPTER_H

#include "common/provider.h"
#include "openib_common/route_cache.h"

struct route_adapter {
	struct dapl_ia *ia;
	struct route_port port;
	struct route_gid gid, opened_gid; /* the one in use, and the one chosen at the open */
	struct route_cache cache;
};

/* Opens the "DEVICE PORT" in `params`, and chooses its GID and partition key. */
DAT_RETURN route_open(struct route_adapter *adapter, struct dapl_ia *ia, const char *params,
		      const struct verbs_hooks *hooks);
void route_close(struct route_adapter *adapter);

enum {
	ROUTE_NEW_ADDRESS = 1, /* the LID or the GID */
	ROUTE_NEW_PKEY = 2,    /* the index of the P_Key */
};

/* Reads the port again. Call it from the port_changed hook. Returns what has changed. */
unsigned route_refresh(struct route_adapter *adapter);

/* For messages. */
#define ROUTE_TEXT_SIZE 64
#define ROUTE_QP_FAILED "the device refused to connect the QP with the peer's parameters"
const char *route_ref_text(const struct route_ref *ref, char text[ROUTE_TEXT_SIZE]);
void route_explain_no_path(struct dapl_conn *conn, const struct route_ref *ref);

static inline void route_clear_cause(struct dapl_conn *conn)
{
	dapl_conn_explain(conn, "%s", "");
}

/* Describes conn->ep in a request, or in the reply to `request`. */
void route_describe(const struct route_adapter *adapter, struct dapl_conn *conn,
		    const struct route_gid *gid, const struct wire_message *request,
		    struct wire_message *message);

/* A peer's endpoint, as its request or reply described it. Zeroed memory holds nothing. */
struct route_remote {
	struct route_ref ref;
	void *ah; /* for a datagram endpoint, until it is reported */
	uint32_t qpn;
};

/* Connects conn->ep to the peer, over the path in remote->ref. */
DAT_RETURN route_connect_ep(const struct route_adapter *adapter, struct dapl_conn *conn,
			    struct route_remote *remote, const struct wire_message *from_peer);

/* Reports success. For a datagram endpoint, that releases the connection. */
void route_establish(struct dapl_conn *conn, struct route_remote *remote, const void *data,
		     size_t size);

void route_remote_fini(struct dapl_ia *ia, struct route_remote *remote);

#endif
