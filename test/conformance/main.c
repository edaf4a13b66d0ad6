/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the conformance suite on one adapter. */
#include "suite.h"

#include <getopt.h>

enum {
	MAX_TESTS = 512,
	SECONDS_PER_TEST = 180,
};

static const char usage[] =
	"usage: conformance [--light] [--patience SECONDS] IA_NAME [TOPIC|TEST]...\n"
	"  --light      lower counts and sizes, for an emulated machine\n"
	"  --patience   how long to wait for an event (20)\n"
	"A topic is the name of a source file. CK_VERBOSITY=verbose lists the tests as they pass,\n"
	"and CK_FORK=no runs them in this process, for a debugger.\n";

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

static struct {
	const TTest *test;
	int cases;
	char topic[32];
} tests[MAX_TESTS];
static int test_count;
static int light_run;

int scaled(int full, int light)
{
	return light_run ? light : full;
}

void add_test(const TTest *test, int cases)
{
	if (test_count == MAX_TESTS)
		abort();
	tests[test_count].test = test;
	tests[test_count].cases = cases;
	sscanf(basename(test->file), "%31[^.]", tests[test_count++].topic);
}

static void close_sides(void)
{
	side_close(a);
	side_close(b);
}

static bool is_named(int index, char **names)
{
	for (char **name = names; *name; name++)
		if (!strcmp(*name, tests[index].topic) || !strcmp(*name, tests[index].test->name))
			return true;
	return !*names;
}

static Suite *make_suite(char **names)
{
	Suite *suite = suite_create(ia_name);

	for (int i = 0; i < test_count; i++) {
		if (!is_named(i, names))
			continue;

		TCase *tcase = tcase_create(tests[i].topic);
		tcase_add_checked_fixture(tcase, NULL, close_sides);
		tcase_set_timeout(tcase, SECONDS_PER_TEST);
		tcase_add_loop_test(tcase, tests[i].test, 0, tests[i].cases);
		suite_add_tcase(suite, tcase);
	}
	return suite;
}

/* This also loads the provider, which each test would otherwise do again. */
static bool probe_adapter(void)
{
	DAT_EVD_HANDLE async_evd = NULL;
	DAT_IA_HANDLE ia = NULL;
	DAT_IA_ATTR attr;
	const char *type = "";
	const char *subtype = "";
	DAT_RETURN ret = dat_ia_open(ia_name, 8, &async_evd, &ia);

	if (ret == DAT_SUCCESS)
		ret = dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);
	if (ret == DAT_SUCCESS) {
		find_exceptions(&attr);
		ret = dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG);
	}
	if (ret == DAT_SUCCESS)
		return true;
	dat_strerror(ret, &type, &subtype);
	fprintf(stderr, "conformance: cannot use %s: %s %s\n", ia_name, type, subtype);
	return false;
}

static bool parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "light", no_argument, &light_run, 1 },
		{ "patience", required_argument, NULL, 'p' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		char *end = NULL;
		long seconds = option == 'p' ? strtol(optarg, &end, 10) : 0;

		if (!option)
			continue;
		if (seconds < 1 || seconds > SECONDS_PER_TEST || *end)
			return false;
		patience = (DAT_TIMEOUT)seconds * 1000 * MS;
	}
	return optind < argc;
}

int main(int argc, char **argv)
{
	if (!parse_options(argc, argv)) {
		fputs(usage, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	ia_name = argv[optind];
	if (!probe_adapter())
		return 1;

	SRunner *runner = srunner_create(make_suite(argv + optind + 1));
	srunner_run_all(runner, CK_ENV);

	bool passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);
	srunner_free(runner);
	return !passed;
}
