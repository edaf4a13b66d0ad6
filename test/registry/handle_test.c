/* SPDX-License-Identifier: BSD-2-Clause */
/* IA numbers, and the registry under threads and forks. */
#include "suite.h"

#include "dat/handles.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	THREADS = 4,
	ECHO_OP = 1, /* the mock stores the handle that it was given */
};

static DAT_PROVIDER table = { .device_name = "own" };
static DAT_PROVIDER *objects[DATR_MAX_OPEN + 1];
static int open_objects;

/* A provider of the program's own, cheap enough to open many times. Its IAs close in reverse. */
static DAT_RETURN open_own(char *name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	(void)name;
	(void)length;
	(void)evd;
	objects[open_objects] = &table;
	*ia = &objects[open_objects++];
	return DAT_SUCCESS;
}

static DAT_RETURN close_own(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	(void)flags;
	return ia == &objects[--open_objects] ? DAT_SUCCESS : DAT_ABORT;
}

static DAT_RETURN query_own(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			    DAT_IA_ATTR *attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			    DAT_PROVIDER_ATTR *provider)
{
	if (!ia || !ia_mask || !attr || evd || provider_mask || provider)
		ck_abort_msg("not the query that providers expect after an open");
	return DAT_SUCCESS;
}

static void register_own(void)
{
	DAT_PROVIDER_INFO info = { "own", 2, 0, DAT_FALSE };

	write_file("dat.conf", "\n");
	table.ia_open_func = open_own;
	table.ia_close_func = close_own;
	table.ia_query_func = query_own;
	ck_assert_uint_eq(dat_registry_add_provider(&table, &info), DAT_SUCCESS);
}

START_TEST(translates_both_ways)
{
	DAT_IA_HANDLE pointer = NULL, number = NULL, given = NULL;

	add_mock("a", "");

	DAT_IA_HANDLE ia = must_open("a");

	ck_assert_ptr_eq(ia, dapl_pointer(1));
	ck_assert_uint_eq(dats_get_ia_handle(ia, &pointer), DAT_SUCCESS);
	ck_assert_uint_eq(dats_get_ia_handle(pointer, &number), DAT_SUCCESS);
	ck_assert_ptr_eq(number, ia);
	ck_assert_uint_eq(dat_extension_op(ia, ECHO_OP, &given), DAT_SUCCESS);
	ck_assert_ptr_eq(given, pointer);
	ck_assert_uint_eq(dats_get_ia_handle(NULL, &number), DAPL_BAD_HANDLE(IA));
	ck_assert_uint_eq(dats_get_ia_handle(&number, &number), DAPL_BAD_HANDLE(IA));
	must_close(ia);
	ck_assert_uint_eq(dats_get_ia_handle(pointer, &number), DAPL_BAD_HANDLE(IA));
}
END_TEST

START_TEST(stale_numbers_stay_stale)
{
	DAT_PZ_HANDLE pz;

	register_own();

	DAT_IA_HANDLE kept = must_open("own"), stale = must_open("own");
	int laps = 0, reused_at = 0;

	must_close(stale);
	ck_assert_uint_eq(dat_pz_create(stale, &pz), DAPL_BAD_HANDLE(IA));
	for (DAT_IA_HANDLE ia = NULL; laps < 2 * DATR_NUMBERS; laps++) {
		if (try_open("own", &ia) || ia == kept || (uintptr_t)ia >= DATR_NUMBERS)
			break;
		if (ia == stale && !reused_at)
			reused_at = laps;
		if ((ia != stale &&
		     dat_ia_close(stale, DAT_CLOSE_DEFAULT) != DAPL_BAD_HANDLE(IA)) ||
		    dat_ia_close(ia, DAT_CLOSE_DEFAULT))
			break;
	}
	ck_assert_int_eq(laps, 2 * DATR_NUMBERS);
	ck_assert_int_gt(reused_at, 65000);
	must_close(kept);
}
END_TEST

START_TEST(limit_on_open_ias)
{
	DAT_IA_HANDLE ia = NULL;

	register_own();
	while (try_open("own", &ia) == DAT_SUCCESS)
		ck_assert_int_le(open_objects, DATR_MAX_OPEN);
	ck_assert_int_eq(open_objects, DATR_MAX_OPEN);
	ck_assert_uint_eq(try_open("own", &ia), DAPL_NO_MEMORY);
	must_close(ia);
	must_open("own");
}
END_TEST

START_TEST(extensions_are_per_provider)
{
	DAT_HANDLE pointer = NULL, given = NULL;

	add_mock("a", "");
	add_mock("plain", "plain");

	DAT_IA_HANDLE extended = must_open("a"), plain = must_open("plain");

	ck_assert_uint_eq(dats_get_ia_handle(plain, &pointer), DAT_SUCCESS);
	ck_assert_uint_eq(DAT_GET_TYPE(dat_extension_op(plain, ECHO_OP, &given)),
			  DAT_NOT_IMPLEMENTED);
	ck_assert_uint_eq(DAT_GET_TYPE(dat_extension_op(pointer, ECHO_OP, &given)),
			  DAT_NOT_IMPLEMENTED);
	ck_assert_uint_eq(dat_extension_op(extended, ECHO_OP, &pointer), DAT_SUCCESS);
	must_close(plain);
	ck_assert_uint_eq(dat_extension_op(pointer, ECHO_OP, &given), DAT_SUCCESS);
	ck_assert_ptr_eq(given, pointer);
	ck_assert_uint_eq(dat_extension_op(plain, ECHO_OP, &given),
			  DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1));
	must_close(extended);
}
END_TEST

static void *close_shared_then_churn(void *shared)
{
	bool won = dat_ia_close(shared, DAT_CLOSE_ABRUPT_FLAG) == DAT_SUCCESS;

	for (int i = 0; i < 50; i++)
		must_close(must_open(i % 2 ? "a" : "b"));
	return won ? shared : NULL;
}

START_TEST(threads_open_and_close)
{
	pthread_t threads[THREADS];
	int winners = 0;

	add_mock("a", "");
	add_mock("b", "");

	DAT_IA_HANDLE shared = must_open("a");

	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, close_shared_then_churn, shared),
				 0);
	for (int i = 0; i < THREADS; i++) {
		void *won = NULL;

		pthread_join(threads[i], &won);
		winners += won != NULL;
	}
	ck_assert_int_eq(winners, 1);
	ck_assert(!mock_is_loaded());
}
END_TEST

static void *open_slow(void *unused)
{
	must_close(must_open("slow"));
	return unused;
}

START_TEST(slow_init_holds_up_neither_a_fork_nor_an_open_ia)
{
	DAT_IA_HANDLE other = NULL;
	pthread_t thread;
	char params[32];
	int sockets[2];
	int status = -1;

	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
	snprintf(params, sizeof(params), "stall %d", sockets[1]);
	add_mock("slow", params);
	add_mock("a", "");

	DAT_IA_HANDLE ia = must_open("a");

	ck_assert_int_eq(pthread_create(&thread, NULL, open_slow, NULL), 0);
	ck_assert_int_eq(read(sockets[0], params, 1), 1);
	ck_assert_uint_eq(dats_get_ia_handle(ia, &other), DAT_SUCCESS);
	ck_assert_uint_eq(dat_extension_op(ia, ECHO_OP, &other), DAT_SUCCESS);

	pid_t child = fork();

	if (child == 0)
		_exit(try_open("a", &other) != DAT_SUCCESS);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);

	ck_assert_int_eq(write(sockets[0], params, 1), 1);
	pthread_join(thread, NULL);
	must_close(ia);
}
END_TEST

static void *list_while_cancelled(void *count)
{
	pthread_cancel(pthread_self());
	dat_registry_list_providers(0, count, NULL);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return NULL;
}

START_TEST(cancellation_waits_for_the_unlock)
{
	DAT_COUNT count = 0;
	pthread_t thread;

	add_mock("a", "");
	ck_assert_int_eq(pthread_create(&thread, NULL, list_while_cancelled, &count), 0);
	pthread_join(thread, NULL);
	ck_assert_int_eq(count, 1);
	must_close(must_open("a"));
}
END_TEST

TCase *handle_tests(void)
{
	TCase *tests = tcase_create("handles");

	tcase_add_test(tests, translates_both_ways);
	tcase_add_test(tests, stale_numbers_stay_stale);
	tcase_add_test(tests, limit_on_open_ias);
	tcase_add_test(tests, extensions_are_per_provider);
	tcase_add_test(tests, threads_open_and_close);
	tcase_add_test(tests, slow_init_holds_up_neither_a_fork_nor_an_open_ia);
	tcase_add_test(tests, cancellation_waits_for_the_unlock);
	return tests;
}
