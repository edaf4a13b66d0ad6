/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a fork, or an exit, does to open adapters.
 *
 * The objects describe the parent's connections. If the child's exit handlers freed them, they
 * would disconnect the parent, or wait for a thread that the child does not have. So in the child
 * every handle is invalid, and the descriptors are closed.
 */
#include "common/api/api.h"

#include <stdlib.h>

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

/* exit() may have been called by a signal handler that interrupted the holder. */
static bool lock_at_exit(pthread_mutex_t *mutex)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

static void announce_exit(int status, void *unused)
{
	(void)status;
	(void)unused;
	if (!lock_at_exit(&adapters_mutex))
		return;
	dapl_list_for_each(link, &adapters) {
		struct dapl_ia *ia = container_of(link, struct dapl_ia, open_link);

		if (ia->query_only || !lock_at_exit(&ia->mutex))
			continue;
		ia->owner = pthread_self();
		dapl_cm.exiting(ia);
		ia->owner = 0;
		pthread_mutex_unlock(&ia->mutex);
	}
	pthread_mutex_unlock(&adapters_mutex);
}

/* Other destructors may still use connections. An exit handler added now runs after them all. */
static __attribute__((destructor)) void defer_announcement(void)
{
	if (dapl_cm.exiting)
		on_exit(announce_exit, NULL);
}
