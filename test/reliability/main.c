/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs the tests of peer faults, storms, shortages, races and process behaviour on one adapter. */
#include "harness/runner.h"
#include "suites.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct options options;

enum {
	MAX_EXCLUSIONS = 16
};

static const char *exclusions[MAX_EXCLUSIONS];
static int exclusion_count;

static const struct {
	const char *name;
	void (*add)(TCase *tests);
} groups[] = {
	{ "faults", add_faults }, { "storms", add_storms }, { "exhaustion", add_exhaustion },
	{ "races", add_races },   { "guest", add_guest },
};

void add_test(TCase *tests, const TTest *test, int cases)
{
	for (int i = 0; i < exclusion_count; i++) {
		if (!strcmp(exclusions[i], test->name)) {
			printf("skip %s: excluded on the command line\n", test->name);
			return;
		}
	}
	tcase_add_loop_test(tests, test, 0, cases);
}

void prepare_to_fork(void)
{
	if (!options.open_late)
		warm_up();
}

static int usage(void)
{
	fputs("usage: reliability [--light] [--pins] [--probe] [--open-late] [--seed N] [--crowd N]\n"
	      "                   [--except TEST]... IA [faults|storms|exhaustion|races|guest]\n",
	      stderr);
	return 2;
}

int main(int argc, char **argv)
{
	const struct option known[] = {
		{ "light", no_argument, &options.light, 1 },
		{ "pins", no_argument, &options.pins, 1 },
		{ "probe", no_argument, &options.probe, 1 },
		{ "open-late", no_argument, &options.open_late, 1 },
		{ "seed", required_argument, NULL, 's' },
		{ "crowd", required_argument, NULL, 'c' },
		{ "except", required_argument, NULL, 'e' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (option == '?' || (option == 'e' && exclusion_count == MAX_EXCLUSIONS))
			return usage();
		if (option == 'e')
			exclusions[exclusion_count++] = optarg;
		if (option == 's')
			options.seed = strtoull(optarg, NULL, 0);
		if (option == 'c')
			options.crowd = (int)strtol(optarg, NULL, 0);
	}
	if (options.crowd < 0 || optind == argc || argc - optind > 2)
		return usage();
	ia_name = argv[optind];

	const char *only = argv[optind + 1];
	Suite *suite = suite_create(ia_name);
	bool any = false;

	for (size_t i = 0; i < sizeof(groups) / sizeof(groups[0]); i++) {
		if (only && strcmp(only, groups[i].name) != 0)
			continue;

		TCase *tests = tcase_create(groups[i].name);

		tcase_set_timeout(tests, 3.0 * HANG_TIMEOUT / SECOND);
		groups[i].add(tests);
		suite_add_tcase(suite, tests);
		any = true;
	}
	return any ? run_suite(suite) : usage();
}
