/* SPDX-License-Identifier: BSD-2-Clause */
/* What the conformance suite adds to the fixture. Each file is a topic, named after it. */
#ifndef TEST_CONFORMANCE_SUITE_H
#define TEST_CONFORMANCE_SUITE_H

#include "harness/fixture.h"
#include "harness/sanitizers.h"
#include "remote/remote.h"

#include <check.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Each test runs in a process of its own. These are closed after it, if it opened them. */
extern struct side *const a, *const b;

/* Picks a count: the second is for --light, on emulated machines. */
int scaled(int full, int light);
/* The same for a loop of calls on side b, each of which is slower if b is in a second process. */
int scaled_calls(int full, int light);

/* Ends the test, and reports it as skipped for this reason. */
__attribute__((noreturn, format(printf, 1, 2))) void skip(const char *format, ...);

/* What an adapter may lack. Only its own attributes can say so: a failed call is a failure. */
enum feature {
	ATOMICS,
	IMMEDIATE_DATA,
	DATAGRAMS,
	SHARED_RECEIVE_QUEUES,
	ZONE_WINDOWS,
	ENDPOINT_WINDOWS,
	RNR_RETRY,
	REMOTE_ERRORS,
	FEATURE_COUNT
};

void learn_adapter(const DAT_IA_ATTR *adapter, const DAT_PROVIDER_ATTR *provider);
bool has(enum feature feature);
bool has_operation(int operation);
/* These skip the test if the adapter lacks the feature. */
void need(enum feature feature);
void need_operation(int operation);
/* Whether the library itself moves the data, as on shm and tcp. */
bool is_software_adapter(void);
/* Whether each connection between the two sides is a TCP socket of the library's. */
bool uses_tcp(void);
bool uses_loopback(void);

/* Known faults of Soft-RoCE and Soft-iWARP, which features.c describes. No other device has one. */
enum quirk {
	MESSAGE_SIZE,
	WINDOW_BOUNDS,
	RECEIVE_STATUS,
	SOURCE_STATUS,
	MISALIGNED_ATOMIC,
	SRQ_ZONE,
	UNCANCELLED_CONNECT,
	PORT_PER_CONNECTION,
	LOCAL_MEMORY_STATUS,
	NO_SOLICITED_EVENTS,
	FIXED_SRQ,
	QUIRK_COUNT
};

bool has_quirk(enum quirk quirk);
void skip_on_quirk(enum quirk quirk);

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

void launch_waiter(struct waiter *waiter, DAT_HANDLE handle, DAT_COUNT threshold);
void await_sleep(const struct waiter *waiter);
/* Launches the thread, and returns once it has settled down to sleep. */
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
/* A window of whichever scope the adapter has. */
DAT_RMR_HANDLE make_rmr(const struct side *side);
uint64_t counter_of(DAT_HANDLE handle, int counter);
/* Opens both sides, gives each a buffer of this size, and connects endpoints with `attr`. */
void connect_with(DAT_EP_ATTR attr, size_t buffer_size);
/* On ucm only a request that fails shows that the peer has died. This makes it fail within 2 s. */
void connect_with_short_retries(size_t buffer_size);
/* Sends one datagram, and checks its bytes and both completions. */
void send_datagram(struct side *from, struct side *to, size_t length);
void expect_failure(DAT_EVD_HANDLE evd, uint64_t cookie);

/* An EVD makes a descriptor when it first sleeps. Call this before counting descriptors. */
void sleep_on_each_evd(const struct side *side);
/* A dequeue, a registration and a query, none of which concerns the side's connection. */
void make_unrelated_calls(const struct side *side, DAT_EVD_HANDLE idle_evd);

/* Whether a thread of any process is asleep. */
bool thread_sleeps(pid_t thread);
/* A number from the /proc status file of one of this process's threads, such as "VmSize:". */
long proc_status(pid_t thread, const char *field);
/* The processor time of the calling thread, which other load on the machine does not add to. */
int64_t thread_time_ns(void);

/* Moves this process, before it opens an adapter, to a network that has only loopback. */
void enter_own_network(void);
size_t bytes_received_on(const char *interface);

enum processes {
	ONE_OR_TWO,
	ONE_PROCESS,
	TWO_PROCESSES,
	OWN_PEER, /* the test starts its own, and has no sides */
};

void add_test(const TTest *test, int cases, enum processes processes);

#define DEFINE_TEST(name, cases, processes)                                                        \
	static void name(int _i);                                                                  \
	__attribute__((constructor)) static void add_##name(void)                                  \
	{                                                                                          \
		static const TTest test = { #name, name, __FILE__, __LINE__ };                     \
		add_test(&test, cases, processes);                                                 \
	}                                                                                          \
	static void name(__attribute__((unused)) int _i)

/* A test that runs in either mode. TEST_EACH runs it once for each `_i` below `cases`. */
#define TEST_EACH(name, cases) DEFINE_TEST(name, cases, ONE_OR_TWO)
#define TEST(name) TEST_EACH(name, 1)
/* A test that needs side b in the test's own process, or that has no second side. */
#define LOCAL_TEST_EACH(name, cases) DEFINE_TEST(name, cases, ONE_PROCESS)
#define LOCAL_TEST(name) LOCAL_TEST_EACH(name, 1)
/* A test for which side b is always in a second process. */
#define REMOTE_TEST_EACH(name, cases) DEFINE_TEST(name, cases, TWO_PROCESSES)
#define REMOTE_TEST(name) REMOTE_TEST_EACH(name, 1)

#endif
