/* SPDX-License-Identifier: BSD-2-Clause */
#include "ofi/library.h"

#include "base/log.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

static struct ofi_library library;
static bool loaded;

static bool bind_symbols(void)
{
	void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	struct fi_info *all = NULL;

	if (!handle)
		return false;
	library.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3");
	library.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3");
	library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1");
	if (!library.getinfo || !library.freeinfo || !library.fabric)
		return false;

	/* The first query loads the providers, which may bring more libraries with them. */
	if (!library.getinfo(OFI_API, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &all))
		library.freeinfo(all);
	return true;
}

static void load(void)
{
	static const int taken[] = { SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT };
	struct sigaction before[ARRAY_SIZE(taken)];
	sigset_t all, mask;

	/* The PSM libraries take these as they load. One that comes meanwhile can wait. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &mask);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaction(taken[i], NULL, &before[i]);

	loaded = bind_symbols();
	if (!loaded)
		dapl_log(DAPL_LOG_ERROR, "the ofi provider needs libfabric 1.17 or later: %s",
			 dlerror());

	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		struct sigaction after;

		sigaction(taken[i], NULL, &after);
		if (after.sa_handler != before[i].sa_handler)
			sigaction(taken[i], &before[i], NULL);
	}
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

const struct ofi_library *ofi_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return loaded ? &library : NULL;
}
