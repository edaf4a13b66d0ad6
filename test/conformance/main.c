/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the conformance suite on one adapter. */
#include "suite.h"

#include <getopt.h>

enum {
	MAX_TESTS = 512,
	SECONDS_PER_TEST = 180,
};

static const char usage[] =
	"usage: conformance [--light] [--verbose] [--timeout SECONDS] IA_NAME [TOPIC|TEST]...\n"
	"  --light      lower counts and sizes, for an emulated machine\n"
	"  --verbose    list each test with its time\n"
	"  --timeout    how long to wait for an event (20)\n"
	"A topic is the name of a source file. For a debugger, name one test and set CK_FORK=no.\n";

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

static struct {
	const TTest *test;
	int cases;
	char topic[32];
} tests[MAX_TESTS];
static int test_count;
static int light_run, verbose;
static int checks, failures, skips;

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

/* Each test has a runner of its own, so that a failure is shown as soon as it happens. */
static void run_test(int index)
{
	const TTest *test = tests[index].test;
	const char *reason = reason_to_skip(tests[index].topic, test->name);

	checks += tests[index].cases;
	if (reason) {
		printf("skip %s %s: %s\n", tests[index].topic, test->name, reason);
		skips += tests[index].cases;
		return;
	}

	Suite *suite = suite_create(ia_name);
	TCase *tcase = tcase_create(tests[index].topic);
	int64_t start = now_us();

	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_set_timeout(tcase, SECONDS_PER_TEST);
	tcase_add_loop_test(tcase, test, 0, tests[index].cases);
	suite_add_tcase(suite, tcase);

	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_SILENT);

	TestResult **failed = srunner_failures(runner);
	for (int i = 0; i < srunner_ntests_failed(runner); i++) {
		bool skipped = is_for_want_of_a_feature(tr_msg(failed[i]));

		printf("%s %s %s: %s\n", skipped ? "skip" : "FAIL", tests[index].topic, test->name,
		       skipped ? "the device lacks a feature" : tr_msg(failed[i]));
		skips += skipped;
		failures += !skipped;
	}
	if (verbose)
		printf("%6.2f s %s %s\n", (double)(now_us() - start) / 1e6, tests[index].topic,
		       test->name);
	free(failed);
	srunner_free(runner);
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
		{ "verbose", no_argument, &verbose, 1 },
		{ "timeout", required_argument, NULL, 'p' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		char *end = NULL;
		long seconds = option == 'p' ? strtol(optarg, &end, 10) : 0;

		if (!option)
			continue;
		if (seconds < 1 || seconds > SECONDS_PER_TEST || *end)
			return false;
		event_timeout = (DAT_TIMEOUT)seconds * 1000 * MS;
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

	int64_t start = now_us();

	for (int i = 0; i < test_count; i++)
		if (is_named(i, argv + optind + 1))
			run_test(i);
	printf("%s: %d of %d tests passed in %.0f s; %d skipped\n", ia_name,
	       checks - failures - skips, checks, (double)(now_us() - start) / 1e6, skips);
	return failures || checks == skips;
}
