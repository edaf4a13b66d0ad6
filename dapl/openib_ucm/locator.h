/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the handshake queue pair behind an IPv4 address and a port. Each listener also holds a port
 * of librdmacm's datagram space, and answers service ID resolution (SIDR) there with its QPN.
 *
 * All of this needs the IA locked.
 */
#ifndef OPENIB_UCM_LOCATOR_H
#define OPENIB_UCM_LOCATOR_H

#include "openib_common/channel.h"
#include "openib_common/route.h"

struct ucm_locator {
	struct verbs_channel channel;
	union dapl_address address;
	uint32_t qpn;
	void *lookups; /* a tsearch() tree */
};

struct ucm_beacon {
	struct verbs_id id;
	uint32_t qpn;
};

enum ucm_location {
	UCM_FOUND,
	UCM_NO_LISTENER,
	UCM_NO_HOST,
	UCM_NO_RESOURCES,
};

struct ucm_lookup;
struct ucm_query;

typedef void ucm_query_fn(struct ucm_query *query, enum ucm_location location, uint32_t qpn);

/* Embedded in its owner. Zeroed memory is a cancelled one. */
struct ucm_query {
	struct ucm_lookup *lookup;
	struct dapl_list link;
	ucm_query_fn *answered;
};

DAT_RETURN ucm_locator_open(struct ucm_locator *locator, struct dapl_ia *ia,
			    const union dapl_address *address, uint32_t qpn);
/* Its queries and beacons are gone. Accepts a zeroed locator. */
void ucm_locator_close(struct ucm_locator *locator);

/* False unless the locator was opened, as it is on RoCE over IPv4. */
static inline bool ucm_locator_works(const struct ucm_locator *locator)
{
	return locator->channel.events != NULL;
}

/* Bare DAT_CONN_QUAL_IN_USE if the port is taken on this address. */
DAT_RETURN ucm_beacon_open(struct ucm_beacon *beacon, struct ucm_locator *locator, uint16_t port);
void ucm_beacon_close(struct ucm_beacon *beacon);

/*
 * Calls `answered` once, perhaps before it returns. Queries for one port share a lookup, and its
 * answer serves for a moment afterwards, unless it is `doubted`. A new lookup is first repeated
 * after `delay`.
 */
void ucm_locate(struct ucm_locator *locator, struct ucm_query *query, const uint8_t gid[16],
		uint16_t port, uint32_t doubted, int64_t delay, ucm_query_fn *answered);
void ucm_query_cancel(struct ucm_query *query);

#endif
