/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Address handles by destination. On Ethernet the kernel waits up to a second for a neighbour
 * whenever a handle is made or a queue pair is connected, so the first handle for a destination is
 * made on a thread of its own. Once it exists the neighbour is known, and nothing else waits.
 *
 * All of this needs the IA locked.
 */
#ifndef OPENIB_COMMON_ROUTE_CACHE_H
#define OPENIB_COMMON_ROUTE_CACHE_H

#include "openib_common/route.h"

struct route_cache {
	struct dapl_ia *ia;
	const struct route_port *port;
	struct ibv_pd *pd;
	void *by_address;        /* a tsearch() tree */
	struct dapl_list idle;   /* paths that nobody holds, oldest first */
	struct dapl_list queued; /* paths that await a thread */
	struct dapl_list probing;
	unsigned idle_count, probe_count;
};

struct route_path {
	struct ibv_ah_attr address;
	struct ibv_ah *ah; /* NULL until it is ready */

	/* The cache's own. */
	struct route_cache *cache;
	struct dapl_list link;
	struct dapl_list waiters;
	unsigned holds, tries;
	int64_t made;
	pthread_t thread;
	struct ibv_ah *result;
	int error;
	struct dapl_task done;
};

struct route_claim;

/* `reached` is false if the destination does not answer. The claim must still be dropped. */
typedef void route_claim_fn(struct route_claim *claim, bool reached);

/* A hold on a path, embedded in its owner. Zeroed memory holds nothing. */
struct route_claim {
	struct route_path *path;
	struct dapl_list link;
	route_claim_fn *ready;
};

DAT_RETURN route_cache_open(struct route_cache *cache, struct dapl_ia *ia,
			    const struct route_port *port);
/* Every claim has been dropped. Waits for the threads. */
void route_cache_close(struct route_cache *cache);

/* Calls `ready` once, perhaps before it returns, unless the claim is dropped first. */
void route_claim(struct route_cache *cache, struct route_claim *claim,
		 const struct ibv_ah_attr *address, route_claim_fn *ready);

/* Claims a path only if it is ready, however old. If it is not, it will be soon. */
bool route_claim_ready(struct route_cache *cache, struct route_claim *claim,
		       const struct ibv_ah_attr *address);

void route_drop(struct route_claim *claim);

#endif
