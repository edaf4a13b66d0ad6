/* SPDX-License-Identifier: BSD-2-Clause */
/* The end of every Check program's main(). */
#ifndef TEST_HARNESS_RUNNER_H
#define TEST_HARNESS_RUNNER_H

#include <check.h>

/* Frees the suite. Returns the exit status, which is a failure if no test ran. */
static inline int run_suite(Suite *suite)
{
	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);

	int status = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);

	srunner_free(runner);
	return status;
}

#endif
