/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads and unloads the registry over and over, as a plug-in would. Not linked with it. */
#include "require.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static void load_and_unload(const char *path, char *name, int scope, bool tidy)
{
	void *library = dlopen(path, RTLD_NOW | scope);

	REQUIRE_THAT(library, "%s", dlerror());

	__typeof__(dat_ia_openv) *open_ia = dlsym(library, "dat_ia_openv");
	__typeof__(dat_ia_close) *close_ia = dlsym(library, "dat_ia_close");
	DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	REQUIRE(open_ia && close_ia);
	EQUAL(open_ia(name, 8, &async, &ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_THREADSAFE),
	      DAT_SUCCESS);
	if (tidy)
		EQUAL(close_ia(ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_SUCCESS);
	REQUIRE(!dlclose(library));
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fputs("usage: reload LIBRARY IA\n", stderr);
		return 2;
	}
	load_and_unload(argv[1], argv[2], RTLD_LOCAL, true);

	struct resources before = count_resources();

	for (int i = 0; i < 10; i++)
		load_and_unload(argv[1], argv[2], i < 5 ? RTLD_LOCAL : RTLD_GLOBAL, true);
	require_resources(before);

	/* An adapter that is left open keeps its thread, and so its code has to stay. */
	load_and_unload(argv[1], argv[2], RTLD_LOCAL, false);
	REQUIRE(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
	load_and_unload(argv[1], argv[2], RTLD_LOCAL, true);
	return 0;
}
