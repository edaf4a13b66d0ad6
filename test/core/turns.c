/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/object/object.h"
#include "core/base.h"

#include <stdio.h>
#include <unistd.h>

static struct dapl_ia ia = { .mutex = PTHREAD_MUTEX_INITIALIZER,
			     .turnstile = PTHREAD_MUTEX_INITIALIZER };
static atomic_int caller;
static int calls;

static void *call(void *unused)
{
	caller = gettid();
	dapl_ia_lock(&ia);
	calls++;
	dapl_ia_unlock(&ia);
	return unused;
}

static bool caller_sleeps(void)
{
	char path[64];
	char state = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", caller);

	FILE *file = fopen(path, "re");

	ck_assert_ptr_nonnull(file);
	ck_assert_int_eq(fscanf(file, "%*s (%*[^)]) %c", &state), 1);
	fclose(file);
	return state == 'S';
}

/* A service thread in a storm lets go of the IA only for an instant, as this one does. */
START_TEST(a_waiting_caller_goes_before_a_thread_that_comes_straight_back)
{
	pthread_t thread;

	dapl_ia_lock(&ia);
	for (int round = 1; round <= 10; round++) {
		caller = 0;
		ck_assert_int_eq(pthread_create(&thread, NULL, call, NULL), 0);
		while (!caller || !caller_sleeps())
			usleep(1000);
		dapl_ia_unlock(&ia);
		dapl_ia_lock(&ia);
		ck_assert_int_eq(calls, round);
		pthread_join(thread, NULL);
	}
	dapl_ia_unlock(&ia);
}
END_TEST

TCase *turn_tests(void)
{
	TCase *tests = tcase_create("turns");

	tcase_add_test(tests, a_waiting_caller_goes_before_a_thread_that_comes_straight_back);
	return tests;
}
