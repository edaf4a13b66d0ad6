/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the CM QP of the adapter that listens on a port, given only an IPv4 address of its host.
 * Each listener has a responder, which answers lookups on a port derived from its own.
 *
 * There are two ways to ask. On RoCE over IPv4 the address belongs to the device, and a lookup is
 * librdmacm's service ID resolution (SIDR). Elsewhere, as on InfiniBand, it is a UDP datagram, so
 * that any address of the host will do and IPoIB is not needed.
 *
 * All of this needs the IA locked.
 */
#ifndef OPENIB_UCM_RESOLVER_H
#define OPENIB_UCM_RESOLVER_H

#include "openib_common/channel.h"
#include "openib_common/route.h"
#include "openib_ucm/machine.h"

struct ucm_resolver {
	struct dapl_ia *ia;
	const struct route_port *port;
	const struct verbs_settings *settings;
	const struct ucm_resolver_ops *ops;
	uint32_t qpn;                 /* of this adapter's CM QP */
	struct verbs_channel channel; /* for SIDR */
	void *lookups;                /* a tsearch() tree */
};

struct ucm_responder {
	struct ucm_resolver *resolver;
	uint16_t port;           /* as ucm_lookup_port() gives it */
	struct verbs_id id;      /* for SIDR */
	struct dapl_watch watch; /* for UDP */
	struct dapl_timer timer; /* runs while another program holds the port */
	int64_t delay;
};

enum ucm_lookup_status {
	UCM_FOUND,
	UCM_NO_LISTENER,
	UCM_NO_PATH,
	UCM_NO_RESOURCES,
};

struct ucm_lookup_result {
	enum ucm_lookup_status status;
	struct route_peer peer; /* with UCM_FOUND */
	const char *cause;      /* with UCM_NO_PATH and UCM_NO_RESOURCES; a static string */
};

/* All the queries for one address and port share a lookup. */
struct ucm_lookup {
	union dapl_address target; /* first, as the tree's key */
	struct ucm_resolver *resolver;
	struct dapl_list queries;
	struct dapl_timer timer;
	int64_t delay;
	unsigned retries;
	bool asking;
	struct route_peer answer; /* valid unless it is asking */

	struct verbs_id id; /* these three are for SIDR */
	unsigned resolve_failures, rejections;
	struct dapl_watch watch; /* for UDP */
};

struct ucm_query;

typedef void ucm_query_fn(struct ucm_query *query, const struct ucm_lookup_result *result);

/* One connection's interest in a lookup, embedded in its owner. Zeroed memory is a cancelled one.
 */
struct ucm_query {
	struct ucm_lookup *lookup;
	struct dapl_list link;
	ucm_query_fn *answered;
};

DAT_RETURN ucm_resolver_open(struct ucm_resolver *resolver, struct dapl_ia *ia,
			     const struct route_port *port, const struct verbs_settings *settings,
			     uint32_t qpn);
/* Its queries and responders must be gone. Accepts a zeroed resolver. */
void ucm_resolver_close(struct ucm_resolver *resolver);

/* The port on which a listener's responder answers, and a listener's port that gives it. */
uint16_t ucm_lookup_port(uint16_t listener_port);
uint16_t ucm_listener_port(uint16_t lookup_port);

/*
 * If another program holds the lookup port, an `exclusive` responder fails with a bare
 * DAT_CONN_QUAL_IN_USE. Any other succeeds, and takes the port when it becomes free.
 */
DAT_RETURN ucm_responder_open(struct ucm_responder *responder, struct ucm_resolver *resolver,
			      uint16_t listener_port, bool exclusive);
/* Binds it anew, after the address of the RoCE port has changed. */
void ucm_responder_rebind(struct ucm_responder *responder);
/* Accepts a zeroed responder. */
void ucm_responder_close(struct ucm_responder *responder);

/*
 * Calls `answered` once, perhaps before it returns. An answer is reused for a second, unless it is
 * the same as `suspect`, a peer that has failed to respond. A new lookup that gets no answer is
 * first repeated after `delay`.
 */
void ucm_resolve(struct ucm_resolver *resolver, struct ucm_query *query, union dapl_address host,
		 uint16_t listener_port, const struct route_peer *suspect, int64_t delay,
		 ucm_query_fn *answered);
void ucm_query_cancel(struct ucm_query *query);

/* The rest is between resolver.c and the two ways to ask. */

struct ucm_resolver_ops {
	/* Returns 0 or an errno. */
	int (*listen)(struct ucm_responder *responder);
	void (*unlisten)(struct ucm_responder *responder);
	/* Sends the question, or sends it again. One of the three calls below must follow. */
	void (*ask)(struct ucm_lookup *lookup);
	void (*stop)(struct ucm_lookup *lookup);
};

extern const struct ucm_resolver_ops ucm_sidr_ops, ucm_udp_ops;

/* The question has left. It is asked again if no answer comes. */
void ucm_lookup_sent(struct ucm_lookup *lookup);
/* The lookup may be freed before either of these returns. */
void ucm_lookup_found(struct ucm_lookup *lookup, const struct route_peer *peer);
void ucm_lookup_failed(struct ucm_lookup *lookup, enum ucm_lookup_status status, const char *cause);

#endif
