/* SPDX-License-Identifier: BSD-2-Clause */
#include "libdat2.h"

#include <dlfcn.h>

struct libdat2 libdat2;

#define FIND(call) libdat2.call = (__typeof__(libdat2.call))dlsym(library, "dat_" #call);
#define ON_OBJECT(kind, call, ...) FIND(call)
#define ON_IA(call, ...) FIND(call)
#define ON_ANY(call, ...) FIND(call)

/*
 * We are linked with libdat2, so it is loaded already. Looking in it by handle gives its functions
 * whichever library comes first in the process, and needs no symbol versions in assembly, which
 * link-time optimisation would lose.
 */
__attribute__((constructor)) static void find_calls(void)
{
	void *library = dlopen("libdat2.so.2", RTLD_NOW | RTLD_NOLOAD);

#include "dat/calls.def"
#include "dat/calls_2_0.def"
	FIND(ia_close)
	FIND(registry_add_provider)
	FIND(registry_remove_provider)
	FIND(strerror)
	libdat2.get_ia_handle =
		(__typeof__(libdat2.get_ia_handle))dlsym(library, "dats_get_ia_handle");
}
