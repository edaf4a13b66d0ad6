/* SPDX-License-Identifier: BSD-2-Clause */
#include "library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define REGISTRY_SONAME "libdat2.so.2"

static const struct {
	const char *name;
	const char *description;
	const char *successor;
} retired[] = {
	{ "libdaplomcm.so.2", "the Xeon Phi provider (mcm)", NULL },
	{ "libdaplcma.so.1", "the cma provider of DAT 1.2", DATR_LIBRARY_CMA },
	{ "libdaplscm.so.1", "the scm provider of DAT 1.2", DATR_LIBRARY_SCM },
};

bool datr_library_same(const char *a, const char *b)
{
	a = basename(a);
	b = basename(b);
	return strncmp(a, b, strcspn(a, ".") + strlen(".so")) == 0;
}

const char *datr_library_retired(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(retired); i++)
		if (datr_library_same(name, retired[i].name))
			return retired[i].description;
	return NULL;
}

const char *datr_library_for_1_2(const char *name)
{
	static const char *const ours[] = { DATR_LIBRARY_CMA, DATR_LIBRARY_SCM, DATR_LIBRARY_UCM,
					    DATR_LIBRARY_OFI, DATR_LIBRARY_SHM };

	for (size_t i = 0; i < ARRAY_SIZE(retired); i++)
		if (datr_library_same(name, retired[i].name))
			return retired[i].successor;
	for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
		if (datr_library_same(name, ours[i]))
			return name;
	return NULL;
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

/* uDAPL 2.1's providers call the registry without linking to it, so it must be in global scope. */
static void publish_registry(void)
{
	void *registry = dlopen(REGISTRY_SONAME, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);

	if (registry)
		dlclose(registry);
}

const char *datr_library_load(struct datr_library *library, const char *name)
{
	char directory[PATH_MAX];
	char path[PATH_MAX];

	datr_library_directory(directory);
	if (!strchr(name, '/') && datr_library_in(directory, name, path))
		name = path;
	publish_registry();

	library->handle = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
	if (!library->handle)
		return dlerror();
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
