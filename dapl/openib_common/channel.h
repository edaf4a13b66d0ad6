/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A librdmacm event channel on the service thread. Each event is copied and acknowledged before its
 * handler runs, so a handler may destroy any id. All of this needs the IA locked.
 */
#ifndef OPENIB_COMMON_CHANNEL_H
#define OPENIB_COMMON_CHANNEL_H

#include "common/provider.h"

#include <rdma/rdma_cma.h>

/* The source port of outgoing ids. No larger qualifier folds to it. */
#define VERBS_SHARED_PORT UINT16_MAX

/* The statuses of a datagram lookup (SIDR) that someone answered. */
enum {
	VERBS_SIDR_NO_LISTENER = 1,
	VERBS_SIDR_REJECTED = 2, /* also by a full backlog */
};

struct verbs_id;

/*
 * A CONNECT_REQUEST goes to the listener's handler, which must adopt or destroy event->id.
 * By the time of a DEVICE_REMOVAL the core knows, and `id` is closed. The event lasts for the call.
 */
typedef void verbs_id_fn(struct verbs_id *id, const struct rdma_cm_event *event);

/* Embedded in its owner. Zeroed memory is a closed one. */
struct verbs_id {
	struct rdma_cm_id *id;
	verbs_id_fn *handler;
};

struct verbs_channel {
	struct dapl_ia *ia;
	struct rdma_event_channel *events;
	struct dapl_watch watch;
	struct verbs_id anchor;
};

/* Fails in silence, with a DAPL_OPEN_ code, where there is no RDMA stack. */
DAT_RETURN verbs_channel_open(struct verbs_channel *channel, struct dapl_ia *ia);
/*
 * Binds channel->anchor to the device that has this address, so as to hear of its removal. A driver
 * that cannot take its device from a program, as Soft-RoCE cannot, tells of that in no other way.
 */
DAT_RETURN verbs_channel_anchor(struct verbs_channel *channel, const union dapl_address *address);
/* Its other ids must be closed first. Accepts a zeroed channel. */
void verbs_channel_close(struct verbs_channel *channel);

/* These two return 0 or an errno, and on failure leave `id` closed. */
int verbs_id_open(struct verbs_id *id, struct verbs_channel *channel, enum rdma_port_space space,
		  verbs_id_fn *handler);
/* Opens, binds and listens. */
int verbs_id_listen(struct verbs_id *id, struct verbs_channel *channel, enum rdma_port_space space,
		    const union dapl_address *address, uint16_t port, verbs_id_fn *handler);

/*
 * Starts to resolve `remote`. Returns 0 or an errno. Outgoing ids all share one port if they can,
 * so that no number of them makes other qualifiers appear taken.
 */
int verbs_id_resolve(struct verbs_id *id, const struct verbs_channel *channel,
		     union dapl_address local, union dapl_address remote, int timeout_ms);

/* Takes over the id that came with a request. */
void verbs_id_adopt(struct verbs_id *id, struct rdma_cm_id *request, verbs_id_fn *handler);
/* No event follows. Does nothing to a closed one. */
void verbs_id_close(struct verbs_id *id);

#endif
