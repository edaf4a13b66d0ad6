/* SPDX-License-Identifier: BSD-2-Clause */
/* What the DAT 1.2 tests add to the fixture. Each test runs in a process of its own. */
#ifndef TEST_DAT12_SUITE_H
#define TEST_DAT12_SUITE_H

#define WITH_DAT_1_2
#include "harness/fixture.h"

#include <check.h>
#include <stdlib.h>

/* Defines a test that runs on the adapter, or on the provider in scripted.c. */
#define TEST(name) TEST_IN(adapter_tests, name)
#define SCRIPTED_TEST(name) TEST_IN(scripted_tests, name)
#define TEST_IN(tcase, name)                                                                       \
	static void name##_body(void);                                                             \
	START_TEST(name)                                                                           \
	{                                                                                          \
		name##_body();                                                                     \
	}                                                                                          \
	END_TEST                                                                                   \
	__attribute__((constructor)) static void name##_add(void)                                  \
	{                                                                                          \
		tcase_add_test(tcase(), name);                                                     \
	}                                                                                          \
	static void name##_body(void)

TCase *adapter_tests(void);
TCase *scripted_tests(void);

/* `a` connects and `b` listens. Both are closed after each test. */
extern struct side a, b;

/* Opens the adapter, listens, and makes an endpoint with usual_attr(). */
void open_side(struct side *side);
void open_both(void);
/* Opens both sides if need be, and connects their endpoints. */
void connect_both(void);
void replace_ep(struct side *side, const DAT_EP_ATTR *attr);
/* As expect_event(), through dat_evd_dequeue() alone. */
DAT_EVENT poll_for(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);

/* Runs a function in another process, whose adapter is `a`, once `b` listens in this one. */
pid_t start_client(void (*client)(void));

#endif
