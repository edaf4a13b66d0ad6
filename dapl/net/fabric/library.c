/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/fabric/library.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/times.h"

#include <dlfcn.h>

#define OLDEST_API FI_VERSION(1, 17)
/* From this version of the interface on, efa uses RDMA on every device that has it. */
#define NEWEST_API FI_VERSION(1, 18)

static const int guarded_signals[] = { SIGINT, SIGTERM, SIGSEGV, SIGBUS,
				       SIGILL, SIGABRT, SIGUSR1, SIGUSR2 };

_Static_assert(ARRAY_SIZE(guarded_signals) == ARRAY_SIZE(((struct fabric_guard *)0)->actions),
	       "a guard has room for each signal");

static struct fabric_library library;
static bool loaded;
atomic_uint fabric_callers;
atomic_bool fabric_finalised;

void fabric_guard_begin(struct fabric_guard *guard)
{
	sigset_t all;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard->cancel_state);
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &guard->mask);
	for (size_t i = 0; i < ARRAY_SIZE(guarded_signals); i++)
		sigaction(guarded_signals[i], NULL, &guard->actions[i]);
	guard->has_affinity = !sched_getaffinity(0, sizeof(guard->affinity), &guard->affinity);
}

void fabric_guard_end(const struct fabric_guard *guard)
{
	cpu_set_t affinity;

	if (guard->has_affinity && !sched_getaffinity(0, sizeof(affinity), &affinity) &&
	    !CPU_EQUAL(&affinity, &guard->affinity))
		sched_setaffinity(0, sizeof(guard->affinity), &guard->affinity);

	for (size_t i = 0; i < ARRAY_SIZE(guarded_signals); i++) {
		struct sigaction action;

		sigaction(guarded_signals[i], NULL, &action);
		if (action.sa_handler != guard->actions[i].sa_handler)
			sigaction(guarded_signals[i], &guard->actions[i], NULL);
	}
	pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
	pthread_setcancelstate(guard->cancel_state, NULL);
}

static void forget_callers(void)
{
	fabric_callers = 0;
}

static void load(void)
{
	void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);

	if (!handle) {
		dapl_log(DAPL_LOG_ERROR, "a fabric needs libfabric 1.17 or later: %s", dlerror());
		return;
	}

	/* These symbol versions are those of 1.17, and later releases keep them. */
	__typeof__(fi_version) *version = dlvsym(handle, "fi_version", "FABRIC_1.0");

	pthread_atfork(NULL, NULL, forget_callers);
	library.handle = handle;
	library.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3");
	library.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3");
	library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1");
	library.strerror = dlvsym(handle, "fi_strerror", "FABRIC_1.0");
	loaded = version && version() >= OLDEST_API && library.getinfo && library.freeinfo &&
		 library.fabric && library.strerror && !pthread_key_create(&library.inside, NULL);
	if (loaded)
		library.api = DAPL_MIN(version(), NEWEST_API);
	else
		dapl_log(DAPL_LOG_ERROR,
			 "a fabric needs libfabric 1.17 or later, and libfabric.so.1 is older");
}

const struct fabric_library *fabric_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return loaded ? &library : NULL;
}

/*
 * This precedes libfabric's destructor, since we loaded it. The wait is bounded because a signal
 * handler may have called exit() from inside libfabric.
 */
static __attribute__((destructor)) void stop_calling(void)
{
	int64_t deadline = dapl_now() + DAPL_CLOSE_LIMIT;

	fabric_finalised = true;
	for (unsigned rounds = 0; fabric_callers && dapl_now() < deadline;)
		dapl_backoff(&rounds);
}
