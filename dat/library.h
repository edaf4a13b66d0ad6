/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding and loading provider libraries. */
#ifndef DAT_LIBRARY_H
#define DAT_LIBRARY_H

#include "base/util.h"

#include <dat2/dat_registry.h>
#include <limits.h>

struct datr_library {
	void *handle;
	DAT_PROVIDER_INIT_FUNC init;
	DAT_PROVIDER_FINI_FUNC fini; /* may be NULL */
};

/* The directory from which libdat2 was loaded, or "". */
void datr_library_directory(char directory[PATH_MAX]);

/* Whether `directory` holds the library, and under what path. */
bool datr_library_in(const char *directory, const char *name, char path[PATH_MAX]);

/*
 * A bare name is sought beside libdat2 before the dynamic linker's path. Returns NULL, or the cause
 * of failure, which lasts until this thread next uses the dynamic linker.
 */
const char *datr_library_load(struct datr_library *library, const char *name);
void datr_library_unload(const struct datr_library *library);

#endif
