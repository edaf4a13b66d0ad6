/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding and loading provider libraries. */
#ifndef DAT_LIBRARY_H
#define DAT_LIBRARY_H

#include "base/util.h"

#include <dat2/dat_registry.h>
#include <limits.h>

#define DATR_LIBRARY_CMA "libdaplofa.so.2"
#define DATR_LIBRARY_SCM "libdaploscm.so.2"
#define DATR_LIBRARY_UCM "libdaploucm.so.2"
#define DATR_LIBRARY_OFI "libdaplofi.so.2"
#define DATR_LIBRARY_SHM "libdaplshm.so.2"

struct datr_library {
	void *handle;
	DAT_PROVIDER_INIT_FUNC init;
	DAT_PROVIDER_FINI_FUNC fini; /* may be NULL */
	bool absent;                 /* after a failure: there is no such file */
};

/* The directory from which libdat2 was loaded, or "". */
void datr_library_directory(char directory[PATH_MAX]);

/* Whether `directory` holds the library, and under what path. */
bool datr_library_in(const char *directory, const char *name, char path[PATH_MAX]);

/* Whether two names differ at most in their directory and in the version after ".so". */
bool datr_library_same(const char *a, const char *b);

/* Describes a library that old dat.conf files name and that we do not ship. NULL for any other. */
const char *datr_library_retired(const char *name);

/* The DATR_LIBRARY_* that does the job of this one, whatever its directory and version; or NULL. */
const char *datr_library_ours(const char *name);

/*
 * The library that serves a DAT 1.2 entry which names this one. NULL if none of ours does: a real
 * DAT 1.2 provider has other structures, and cannot be called.
 */
const char *datr_library_for_1_2(const char *name);

/*
 * A bare name is sought beside libdat2 before the dynamic linker's path. Ours takes the place of a
 * library that is absent. Returns NULL, or the cause of failure, which lasts until this thread next
 * uses the dynamic linker.
 */
const char *datr_library_load(struct datr_library *library, const char *name);
void datr_library_unload(const struct datr_library *library);

#endif
