/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"
#include "harness/runner.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *mock_library;

void write_file(const char *path, const char *format, ...)
{
	char directory[PATH_MAX];
	va_list args;

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		snprintf(directory, sizeof(directory), "%.*s", (int)(slash - path), path);
		mkdir(directory, 0700);
	}

	FILE *file = fopen(path, "ae");

	ck_assert_ptr_nonnull(file);
	va_start(args, format);
	vfprintf(file, format, args);
	va_end(args);
	ck_assert_int_eq(fclose(file), 0);
}

void add_line(const char *key, const char *library, const char *params)
{
	write_file("dat.conf", "%s \"%s\" dapl.2.0 \"%s\" \"\"\n", key, library, params);
}

void add_mock(const char *name, const char *params)
{
	write_file("dat.conf", "%s ", name);
	add_line("u2.0 nonthreadsafe default", mock_library, params);
}

DAT_RETURN try_open(const char *name, DAT_IA_HANDLE *ia)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	return dat_ia_open((char *)name, 8, &evd, ia);
}

DAT_IA_HANDLE must_open(const char *name)
{
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;

	ck_assert_uint_eq(try_open(name, &ia), DAT_SUCCESS);
	return ia;
}

void must_close(DAT_IA_HANDLE ia)
{
	ck_assert_uint_eq(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), DAT_SUCCESS);
}

bool mock_is_loaded(void)
{
	void *library = dlopen(mock_library, RTLD_LAZY | RTLD_NOLOAD);

	return library && dlclose(library) == 0;
}

static void enter_directory(void)
{
	char name[] = "XXXXXX";

	ck_assert(mkdtemp(name) && chdir(name) == 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

int main(int argc, char **argv)
{
	TCase *const cases[] = { conf_tests(), discovery_tests(), open_tests(), handle_tests() };
	static char work[PATH_MAX], mock[PATH_MAX];
	Suite *suite = suite_create("registry");

	(void)argc;
	snprintf(work, sizeof(work), "%s-XXXXXX", argv[0]);
	if (!realpath("test/registry/.libs/libdatmock.so", mock))
		err(1, "the mock provider, from the top of the build tree");
	mock_library = mock;

	int top = open(".", O_PATH | O_CLOEXEC);

	if (!mkdtemp(work) || chdir(work))
		err(1, "%s", work);
	setenv("DAT_OVERRIDE", "dat.conf", true);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		tcase_add_checked_fixture(cases[i], enter_directory, NULL);
		tcase_set_timeout(cases[i], 120);
		suite_add_tcase(suite, cases[i]);
	}

	int status = run_suite(suite);

	if (fchdir(top) || nftw(work, remove_one, 8, FTW_DEPTH | FTW_PHYS))
		err(1, "%s", work);
	return status;
}
