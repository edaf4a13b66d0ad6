/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: loader LIBDAT2 STEP...
 *
 * Loads a registry with dlopen(), as plug-ins do, and takes each step in turn:
 *
 *   list        prints the names of the entries
 *   open=NAME   opens, queries and closes an IA, and prints "ok" or the error
 *   fork=NAME   opens an IA, and uses it in a child and then in the parent
 *   tidy=NAME   the same, but the child only frees and closes
 *   deny=CALL   makes that system call fail with EPERM, as a sandbox might
 *   lack=CALL   the same with ENOSYS
 *   cd=PATH     changes directory
 *   reload      unloads the registry and loads it again, in local scope as at first
 *   global      puts it in global scope
 *   maps        prints the names of the provider libraries that are mapped
 *   secure      prints whether the process is setuid
 */
#include "shm/deny.h"

#include <dat2/udat.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(function, ...) ((__typeof__(function) *)dlsym(registry, #function))(__VA_ARGS__)

enum {
	MAX_ENTRIES = 256,
};

static void *registry;

static void load(const char *path, int scope)
{
	registry = dlopen(path, RTLD_NOW | scope);
	if (!registry)
		errx(1, "%s", dlerror());
}

static void list(void)
{
	static DAT_PROVIDER_INFO entries[MAX_ENTRIES];
	DAT_PROVIDER_INFO *pointers[MAX_ENTRIES];
	DAT_COUNT count = 0;

	for (int i = 0; i < MAX_ENTRIES; i++)
		pointers[i] = &entries[i];
	if (CALL(dat_registry_list_providers, MAX_ENTRIES, &count, pointers) != DAT_SUCCESS)
		errx(1, "listing failed");
	for (int i = 0; i < count; i++)
		puts(entries[i].ia_name);
}

static DAT_RETURN use(DAT_IA_HANDLE ia)
{
	DAT_PZ_PARAM param = { DAT_HANDLE_NULL };
	DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;

	/* The provider must ask the registry for the handle that it reports. */
	if (CALL(dat_pz_create, ia, &pz) == DAT_SUCCESS &&
	    (CALL(dat_pz_query, pz, DAT_PZ_FIELD_ALL, &param) || param.ia_handle != ia))
		errx(1, "dat_pz_query does not give the IA's handle");
	return CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
}

static void open_and_close(char *name)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	DAT_RETURN ret = CALL(dat_ia_openv, name, 8, &evd, &ia, 2, 0, DAT_FALSE);
	const char *type = "", *subtype = "";

	if (ret == DAT_SUCCESS)
		ret = use(ia);
	CALL(dat_strerror, ret, &type, &subtype);
	printf("%s%s%s\n", ret ? type : "ok", *subtype ? " " : "", subtype);
}

static void open_and_fork(char *name, bool only_tidy)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
	DAT_EVENT event;
	int status = -1;

	if (CALL(dat_ia_openv, name, 8, &evd, &ia, 2, 0, DAT_FALSE))
		errx(1, "%s does not open", name);
	if (fork() == 0) {
		for (int i = 0; i < 2 && !only_tidy; i++)
			if (DAT_GET_TYPE(CALL(dat_evd_dequeue, evd, &event)) != DAT_INVALID_HANDLE)
				_exit(1);
		_exit(!CALL(dat_evd_free, evd) || !CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG));
	}
	wait(&status);
	puts(status || use(ia) ? "failed" : "ok");
}

static void deny(const char *name, int error)
{
	static const struct {
		const char *name;
		unsigned number;
	} calls[] = { { "bind", SYS_bind },           { "epoll_create1", SYS_epoll_create1 },
		      { "epoll_ctl", SYS_epoll_ctl }, { "eventfd", SYS_eventfd2 },
		      { "ftruncate", SYS_ftruncate }, { "memfd_create", SYS_memfd_create },
		      { "socket", SYS_socket },       { "timerfd_create", SYS_timerfd_create } };

	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (strcmp(name, calls[i].name) == 0 &&
		    fail_calls(calls[i].number, calls[i].number, error))
			return;
	errx(1, "cannot deny %s", name);
}

static int print_provider(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	if (strstr(object->dlpi_name, "/libdapl") || strstr(object->dlpi_name, "/libdatmock"))
		puts(object->dlpi_name);
	return 0;
}

static void take(char *step, const char *path)
{
	if (strcmp(step, "list") == 0) {
		list();
	} else if (strncmp(step, "open=", 5) == 0) {
		open_and_close(step + 5);
	} else if (strncmp(step, "fork=", 5) == 0 || strncmp(step, "tidy=", 5) == 0) {
		open_and_fork(step + 5, *step == 't');
	} else if (strncmp(step, "deny=", 5) == 0 || strncmp(step, "lack=", 5) == 0) {
		deny(step + 5, *step == 'd' ? EPERM : ENOSYS);
	} else if (strcmp(step, "reload") == 0) {
		dlclose(registry);
		load(path, RTLD_LOCAL);
	} else if (strcmp(step, "global") == 0) {
		load(path, RTLD_GLOBAL);
	} else if (strcmp(step, "maps") == 0) {
		dl_iterate_phdr(print_provider, NULL);
	} else if (strcmp(step, "secure") == 0) {
		printf("%lu\n", getauxval(AT_SECURE));
	} else if (strncmp(step, "cd=", 3) != 0 || chdir(step + 3)) {
		errx(2, "cannot %s", step);
	}
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: loader LIBDAT2 STEP...");
	load(argv[1], RTLD_LOCAL);
	for (int i = 2; i < argc; i++)
		take(argv[i], argv[1]);

	/* A leak checker cannot inspect a setuid process, and would fail it. */
	fflush(stdout);
	if (getauxval(AT_SECURE))
		_exit(0);
	return 0;
}
