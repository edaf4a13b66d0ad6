/* SPDX-License-Identifier: BSD-2-Clause */
#include "library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define REGISTRY_SONAME "libdat2.so.2"

/* Every name that uDAPL or dapl-ng has given to a provider that we have. */
static const struct {
	const char *name, *ours;
} names[] = {
	{ DATR_LIBRARY_CMA, DATR_LIBRARY_CMA }, { "libdaplcma.so", DATR_LIBRARY_CMA },
	{ "libdapl.so", DATR_LIBRARY_CMA },     { DATR_LIBRARY_SCM, DATR_LIBRARY_SCM },
	{ "libdaplscm.so", DATR_LIBRARY_SCM },  { DATR_LIBRARY_UCM, DATR_LIBRARY_UCM },
	{ "libdaplucm.so", DATR_LIBRARY_UCM },  { DATR_LIBRARY_OFI, DATR_LIBRARY_OFI },
	{ DATR_LIBRARY_SHM, DATR_LIBRARY_SHM },
};

bool datr_library_same(const char *a, const char *b)
{
	a = basename(a);
	b = basename(b);
	return strncmp(a, b, strcspn(a, ".") + strlen(".so")) == 0;
}

const char *datr_library_retired(const char *name)
{
	return datr_library_same(name, "libdaplomcm.so") ? "the Xeon Phi provider (mcm)" : NULL;
}

const char *datr_library_ours(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (datr_library_same(name, names[i].name))
			return names[i].ours;
	return NULL;
}

const char *datr_library_for_1_2(const char *name)
{
	const char *ours = datr_library_ours(name);

	return ours && strcmp(basename(name), ours) == 0 ? name : ours;
}

void datr_library_directory(char directory[PATH_MAX])
{
	void *registry = dlopen(REGISTRY_SONAME, RTLD_LAZY | RTLD_NOLOAD);

	if (!registry || dlinfo(registry, RTLD_DI_ORIGIN, directory))
		directory[0] = '\0';
	if (registry)
		dlclose(registry);
}

bool datr_library_in(const char *directory, const char *name, char path[PATH_MAX])
{
	return *directory && snprintf(path, PATH_MAX, "%s/%s", directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

static void publish(const char *soname)
{
	void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);

	if (library)
		dlclose(library);
}

/* The dynamic linker's message starts with the file at fault, which may be a dependency. */
static bool says_absent(const char *error, const char *name)
{
	size_t length = strlen(name);

	return strncmp(error, name, length) == 0 && error[length] == ':' &&
	       (strchr(name, '/') ? access(name, F_OK) != 0 : !!strstr(error, strerror(ENOENT)));
}

/*
 * Both APIs have the same names, and a plug-in whose symbols have no versions binds to the first
 * library in global scope. So ours stay out of that scope. uDAPL 2.1's providers need libdat2
 * there, since they call it without linking to it; DAT 1.2's library then goes in ahead of it.
 */
static const char *open_library(struct datr_library *library, const char *name)
{
	char directory[PATH_MAX];
	char path[PATH_MAX];

	datr_library_directory(directory);
	if (!strchr(name, '/') && datr_library_in(directory, name, path))
		name = path;
	library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	library->absent = false;
	if (library->handle)
		return NULL;

	const char *error = dlerror();

	library->absent = says_absent(error, name);
	if (library->absent)
		return error;
	publish("libdat.so.1");
	publish(REGISTRY_SONAME);
	library->handle = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
	return library->handle ? NULL : dlerror();
}

const char *datr_library_load(struct datr_library *library, const char *name)
{
	const char *ours = datr_library_ours(name);
	const char *error = open_library(library, name);

	if (library->absent && ours && strcmp(name, ours) != 0)
		error = open_library(library, ours);
	if (error)
		return error;
	library->init = (DAT_PROVIDER_INIT_FUNC)dlsym(library->handle, DAT_PROVIDER_INIT_FUNC_STR);
	library->fini = (DAT_PROVIDER_FINI_FUNC)dlsym(library->handle, DAT_PROVIDER_FINI_FUNC_STR);
	if (library->init)
		return NULL;
	dlclose(library->handle);
	return "not a DAT provider: it has no " DAT_PROVIDER_INIT_FUNC_STR;
}

void datr_library_unload(const struct datr_library *library)
{
	dlclose(library->handle);
}
