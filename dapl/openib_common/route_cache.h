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
	struct dapl_list idle;   /* paths with no references, oldest first */
	struct dapl_list queued; /* paths that await a thread */
	struct dapl_list probing;
	unsigned idle_count, probe_count;
};

struct route_path {
	struct ibv_ah_attr address;
	struct ibv_ah *ah; /* NULL until it is ready */

	/* The rest is private to the cache. */
	struct route_cache *cache;
	struct dapl_list link;
	struct dapl_list waiters;
	unsigned references, tries;
	int64_t created;
	pthread_t thread;
	struct ibv_ah *result;
	int error;
	struct dapl_task done;
};

struct route_ref;

/* `reached` is false if the destination does not answer. route_put() is still needed. */
typedef void route_ref_fn(struct route_ref *ref, bool reached);

/* A reference to a path, embedded in its owner. Zeroed memory refers to nothing. */
struct route_ref {
	struct route_path *path;
	struct dapl_list link;
	route_ref_fn *ready;
};

DAT_RETURN route_cache_open(struct route_cache *cache, struct dapl_ia *ia,
			    const struct route_port *port);
/* No references may remain. This waits for the probing threads. */
void route_cache_close(struct route_cache *cache);
/* Destroys the paths that have no references. */
void route_cache_flush(struct route_cache *cache);

/* Takes a reference, and calls `ready` once, perhaps before it returns, unless it is put first. */
void route_get(struct route_cache *cache, struct route_ref *ref, const struct ibv_ah_attr *address,
	       route_ref_fn *ready);

/* Takes a reference only if the path is ready, however old. Otherwise starts to prepare it. */
bool route_try_get(struct route_cache *cache, struct route_ref *ref,
		   const struct ibv_ah_attr *address);

void route_put(struct route_ref *ref);

#endif
