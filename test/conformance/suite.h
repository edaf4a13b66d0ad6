/* SPDX-License-Identifier: BSD-2-Clause */
/* What the conformance suite adds to the fixture. Each file is a topic, named after it. */
#ifndef TEST_CONFORMANCE_SUITE_H
#define TEST_CONFORMANCE_SUITE_H

#include "fixture.h"

#include <check.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* gcc defines macros for its sanitizers, and clang has a query. */
#ifdef __has_feature
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#define THREAD_SANITIZER
#endif

/* Each test runs in a process of its own. These are closed after it, if it opened them. */
extern struct side *const a, *const b;

/* Picks a count: the second is for --light, on emulated machines. */
int scaled(int full, int light);

/* Where a device does not behave as the hardware that it imitates. See exceptions.c. */
enum exception {
	MESSAGE_SIZE,
	WINDOW_BOUNDS,
	RECEIVE_STATUS,
	SOURCE_STATUS,
	MISALIGNED_ATOMIC,
	SRQ_ZONE,
	EXCEPTION_COUNT
};

void find_exceptions(const DAT_IA_ATTR *adapter);
bool excused(enum exception exception);
/* NULL for a test that the device must pass. */
const char *reason_to_skip(const char *topic, const char *test);
/* Whether a test's failure only says that iWARP has no datagrams, atomics, windows or the like. */
bool is_for_want_of_a_feature(const char *failure);

/* A thread blocked in dat_evd_wait() or dat_cno_wait(). */
struct waiter {
	DAT_HANDLE handle;
	pthread_t thread;
	DAT_EVENT event; /* of a CNO, only its evd_handle */
	DAT_COUNT threshold, more;
	DAT_RETURN ret;
	atomic_int id;
	atomic_bool done;
};

/* Returns once the thread sleeps. */
void start_waiter(struct waiter *waiter, DAT_HANDLE handle, DAT_COUNT threshold);
void expect_asleep(struct waiter *waiter);
DAT_RETURN finish_waiter(struct waiter *waiter);

DAT_RETURN post_software(DAT_EVD_HANDLE evd, uintptr_t number);
void check_software(const DAT_EVENT *event, uintptr_t number);
/* Waits until an event is queued, and leaves it there. */
void await_peek(DAT_EVD_HANDLE evd);
void expect_async(const struct side *side, int number, DAT_HANDLE handle, DAT_COUNT reason);
DAT_CNO_HANDLE make_fd_cno(const struct side *side, DAT_EVD_HANDLE evd, DAT_FD *fd);
bool readable(int fd, DAT_TIMEOUT timeout);
DAT_SRQ_HANDLE make_srq(const struct side *side, DAT_COUNT size, DAT_COUNT low_watermark);
/* A qualifier that nothing on this host listened on a moment ago. */
DAT_CONN_QUAL free_qualifier(struct side *side);
DAT_RETURN connect_to(DAT_EP_HANDLE ep, const struct side *server, DAT_CONN_QUAL qualifier);
uint64_t counter_of(DAT_HANDLE handle, int counter);
/* Opens both sides, gives each a buffer of this size, and connects endpoints with `attr`. */
void connect_with(DAT_EP_ATTR attr, size_t buffer_size);

void add_test(const TTest *test, int cases);

/* Defines a test that runs once for each `_i` below `cases`. */
#define TEST_EACH(name, cases)                                                                     \
	static void name(int _i);                                                                  \
	__attribute__((constructor)) static void add_##name(void)                                  \
	{                                                                                          \
		static const TTest test = { #name, name, __FILE__, __LINE__ };                     \
		add_test(&test, cases);                                                            \
	}                                                                                          \
	static void name(__attribute__((unused)) int _i)

#define TEST(name) TEST_EACH(name, 1)

#endif
