/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The cma provider: handshakes through librdmacm. Queue pairs are the data path's and are never
 * attached to an id, so an endpoint can exist, and take receives, before it has a peer.
 */
#ifndef OPENIB_CMA_CMA_H
#define OPENIB_CMA_CMA_H

#include "common/provider.h"
#include "openib_cma/header.h"
#include "openib_common/channel.h"
#include "openib_common/compat.h"
#include "openib_common/verbs.h"

/* The bytes of a connection request that the kernel leaves for the consumer. */
#define CMA_PRIVATE_DATA 56

struct cma_ia {
	struct verbs_channel channel;
	uint16_t pkey; /* of the network interface */
	/* Released connections whose disconnect is not yet answered. */
	struct dapl_list disconnecting;

	uint32_t next_number; /* of a datagram request */
	void *replies;        /* a tsearch() tree of those given to datagram requests */
	struct dapl_list replies_by_age;
	struct dapl_timer expiry;
};

enum cma_state {
	CMA_CONNECTING, /* resolving, then waiting for the reply */
	CMA_REQUESTED,  /* the consumer has yet to reply */
	CMA_ACCEPTED,
	CMA_CONNECTED,
	CMA_CLOSED, /* nothing more need be sent to the peer */
};

struct cma_conn;

/* What differs between reliable and datagram handshakes. Those that return give 0 or an errno. */
struct cma_service {
	enum rdma_port_space space;
	/* Called once the route is known. */
	int (*send_request)(struct cma_conn *self);
	/* Fills in the data of `request`; or returns false if it is refused or already answered. */
	bool (*parse_request)(struct cma_conn *self, const struct rdma_cm_event *event,
			      struct dapl_conn_request *request);
	/* Takes every event that follows those. */
	verbs_id_fn *handle;
	int (*accept)(struct cma_conn *self, const void *data, size_t size);
	void (*reject)(struct cma_conn *self, const void *data, size_t size);
};

extern const struct cma_service cma_reliable, cma_datagram;

struct cma_conn {
	struct verbs_id id;
	const struct cma_service *service;
	struct dapl_ia *ia;
	struct dapl_conn *conn; /* NULL once released */
	enum cma_state state;
	int64_t tries; /* that are left for resolving the address, or the route */
	unsigned ports_tried;
	struct dapl_list link;

	uint8_t reads_in, reads_out; /* as a reliable request offers them */
	struct cma_header request;   /* a datagram request, made or taken */
	uint8_t size;                /* of the data of our own request */
	uint8_t data[CMA_PRIVATE_DATA];
};

static inline struct cma_ia *cma_ia(struct dapl_ia *ia)
{
	return ia->cm;
}

static inline struct cma_conn *cma_conn_of(struct verbs_id *id)
{
	return container_of(id, struct cma_conn, id);
}

/* Reports the end of a handshake or a connection. `self` is gone when this returns. */
void cma_end(struct cma_conn *self, enum dapl_cm_event event, const void *data, size_t size);
/* The same, for a local call that failed. */
void cma_fail(struct cma_conn *self, int error, const char *step);

/* Data has arrived, so the peer has seen the accept, even if its RTU message was lost. */
void cma_data_arrived(struct dapl_ep *ep);

void cma_forget_replies(struct cma_ia *cma);

#endif
