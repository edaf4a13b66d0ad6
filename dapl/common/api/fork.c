/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a fork does to open adapters.
 *
 * The objects describe the parent's connections. If the child's exit handlers freed them, they
 * would disconnect the parent, or wait for a thread that the child does not have. So in the child
 * every handle is invalid, and the descriptors are closed.
 */
#include "common/api/api.h"

static pthread_mutex_t adapters_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct dapl_list adapters = DAPL_LIST_INIT(adapters);

void dapl_fork_guard(struct dapl_ia *ia)
{
	pthread_mutex_lock(&adapters_mutex);
	dapl_list_append(&adapters, &ia->open_link);
	pthread_mutex_unlock(&adapters_mutex);
}

void dapl_fork_unguard(struct dapl_ia *ia)
{
	pthread_mutex_lock(&adapters_mutex);
	dapl_list_remove(&ia->open_link);
	pthread_mutex_unlock(&adapters_mutex);
}

static void before_fork(void)
{
	pthread_mutex_lock(&adapters_mutex);
	/* The child's copy of memory must hold every message whose send has completed. */
	dapl_list_for_each(link, &adapters) {
		struct dapl_ia *ia = container_of(link, struct dapl_ia, open_link);

		if (!ia->query_only)
			dapl_catch_up(ia, NULL);
	}
	dapl_objects_lock();
}

static void after_fork(void)
{
	dapl_objects_unlock();
	pthread_mutex_unlock(&adapters_mutex);
}

static void after_fork_in_child(void)
{
	/* Their memory stays reachable, so that a leak checker in the child has nothing to say. */
	static struct dapl_list inherited = DAPL_LIST_INIT(inherited);

	for (struct dapl_list *link; (link = dapl_list_pop(&adapters));) {
		struct dapl_ia *ia = container_of(link, struct dapl_ia, open_link);

		dapl_objects_invalidate(ia);
		dapl_service_abandon(ia);
		if (dapl_transport.forked && !ia->query_only)
			dapl_transport.forked(ia);
		dapl_list_append(&inherited, link);
	}
	after_fork();
}

void dapl_fork_install_handlers(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}
