/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/route_cache.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_IDLE = 4096,
	MAX_THREADS = 64,
	MAX_TRIES = 5, /* of a second each */
};

/* The kernel keeps an unused neighbour for at least twice this long. */
#define FRESH_FOR (30 * DAPL_SECOND)

/* The other attributes are the same throughout an IA. */
static int compare(const void *left, const void *right)
{
	const struct ibv_ah_attr *a = left;
	const struct ibv_ah_attr *b = right;

	if (a->dlid != b->dlid)
		return a->dlid - b->dlid;
	if (a->grh.sgid_index != b->grh.sgid_index)
		return a->grh.sgid_index - b->grh.sgid_index;
	return memcmp(a->grh.dgid.raw, b->grh.dgid.raw, sizeof(a->grh.dgid.raw));
}

static void destroy(struct route_path *path)
{
	tdelete(&path->address, &path->cache->by_address, compare);
	if (path->ah)
		ibv_destroy_ah(path->ah);
	free(path);
}

static void leave_idle(struct route_path *path)
{
	dapl_list_remove(&path->link);
	path->cache->idle_count--;
}

static void destroy_oldest(struct route_cache *cache)
{
	struct dapl_list *oldest = dapl_list_pop(&cache->idle);

	cache->idle_count--;
	destroy(container_of(oldest, struct route_path, link));
}

static void path_get(struct route_path *path)
{
	if (!path->references++ && dapl_list_linked(&path->link))
		leave_idle(path);
}

static void path_put(struct route_path *path)
{
	struct route_cache *cache = path->cache;

	if (--path->references)
		return;
	if (!path->ah) {
		destroy(path);
		return;
	}
	dapl_list_append(&cache->idle, &path->link);
	if (++cache->idle_count > MAX_IDLE)
		destroy_oldest(cache);
}

static void start_probes(struct route_cache *cache);

static void join(struct route_path *path)
{
	pthread_join(path->thread, NULL);
	dapl_list_remove(&path->link);
	path->cache->probe_count--;
	path->ah = path->result;
}

/* Calls the waiters, and puts the reference that the probe had. */
static void finish(struct route_path *path)
{
	struct dapl_list waiters;
	struct dapl_list *link;

	/* A waiter may get this path again, and must then wait for the next probe. */
	dapl_list_init(&waiters);
	while ((link = dapl_list_pop(&path->waiters)))
		dapl_list_append(&waiters, link);
	path->created = dapl_now();
	while ((link = dapl_list_pop(&waiters))) {
		struct route_ref *ref = container_of(link, struct route_ref, link);

		ref->ready(ref, path->ah != NULL);
	}
	path_put(path);
}

static void on_probed(struct dapl_task *task)
{
	struct route_path *path = container_of(task, struct route_path, done);
	struct route_cache *cache = path->cache;

	join(path);
	if (path->error == ETIMEDOUT && ++path->tries < MAX_TRIES &&
	    !dapl_list_empty(&path->waiters))
		dapl_list_append(&cache->queued, &path->link);
	else
		finish(path);
	start_probes(cache);
}

static void *probe(void *argument)
{
	struct route_path *path = argument;

	path->result = ibv_create_ah(path->cache->pd, &path->address);
	path->error = path->result ? 0 : errno;
	dapl_defer(path->cache->ia, &path->done, on_probed);
	return NULL;
}

static void probe_here(struct route_path *path)
{
	path->ah = ibv_create_ah(path->cache->pd, &path->address);
	finish(path);
}

static void start_probes(struct route_cache *cache)
{
	while (cache->probe_count < MAX_THREADS && !dapl_list_empty(&cache->queued)) {
		struct route_path *path =
			container_of(dapl_list_pop(&cache->queued), struct route_path, link);

		if (dapl_thread_start(&path->thread, probe, path) == 0) {
			dapl_list_append(&cache->probing, &path->link);
			cache->probe_count++;
		} else {
			probe_here(path);
		}
	}
}

/* Does nothing to a path that is being probed. */
static void prepare(struct route_path *path)
{
	struct route_cache *cache = path->cache;
	const struct route_port *port = cache->port;

	if (dapl_list_linked(&path->link))
		return;
	path->references++;
	path->tries = 0;
	if (!port->ethernet ||
	    memcmp(path->address.grh.dgid.raw, port->gid->gid, sizeof(port->gid->gid)) == 0) {
		probe_here(path);
		return;
	}
	dapl_list_append(&cache->queued, &path->link);
	start_probes(cache);
}

static struct route_path *find(struct route_cache *cache, const struct ibv_ah_attr *address)
{
	dapl_ia_assert_locked(cache->ia);

	struct ibv_ah_attr **found = tfind(address, &cache->by_address, compare);

	if (found)
		return container_of(*found, struct route_path, address);

	struct route_path *path = calloc(1, sizeof(*path));

	if (!path)
		return NULL;
	path->address = *address;
	path->cache = cache;
	dapl_list_init(&path->waiters);
	if (tsearch(&path->address, &cache->by_address, compare))
		return path;
	free(path);
	return NULL;
}

void route_get(struct route_cache *cache, struct route_ref *ref, const struct ibv_ah_attr *address,
	       route_ref_fn *ready)
{
	struct route_path *path = find(cache, address);

	*ref = (struct route_ref){ .path = path, .ready = ready };
	if (!path) {
		ready(ref, false);
		return;
	}
	path_get(path);
	if (path->ah && path->references == 1 && dapl_now() - path->created > FRESH_FOR) {
		ibv_destroy_ah(path->ah);
		path->ah = NULL;
	}
	if (path->ah) {
		ready(ref, true);
		return;
	}
	dapl_list_append(&path->waiters, &ref->link);
	prepare(path);
}

bool route_try_get(struct route_cache *cache, struct route_ref *ref,
		   const struct ibv_ah_attr *address)
{
	struct route_path *path = find(cache, address);

	*ref = (struct route_ref){ .path = path };
	if (!path)
		return false;
	path_get(path);
	if (!path->ah)
		prepare(path);
	if (!path->ah)
		route_put(ref);
	return ref->path != NULL;
}

void route_put(struct route_ref *ref)
{
	dapl_list_remove(&ref->link);
	if (ref->path)
		path_put(ref->path);
	ref->path = NULL;
}

DAT_RETURN route_cache_open(struct route_cache *cache, struct dapl_ia *ia,
			    const struct route_port *port)
{
	*cache = (struct route_cache){ .ia = ia, .port = port };
	dapl_list_init(&cache->idle);
	dapl_list_init(&cache->queued);
	dapl_list_init(&cache->probing);
	cache->pd = ibv_alloc_pd(verbs_ia(ia)->context);
	return cache->pd ? DAT_SUCCESS : verbs_open_failure(errno, "ibv_alloc_pd");
}

void route_cache_flush(struct route_cache *cache)
{
	while (!dapl_list_empty(&cache->idle))
		destroy_oldest(cache);
}

void route_cache_close(struct route_cache *cache)
{
	dapl_list_for_each(link, &cache->queued)
		destroy(container_of(link, struct route_path, link));
	dapl_list_for_each(link, &cache->probing) {
		struct route_path *path = container_of(link, struct route_path, link);

		join(path);
		dapl_task_cancel(cache->ia, &path->done);
		destroy(path);
	}
	route_cache_flush(cache);
	ibv_dealloc_pd(cache->pd);
}
