/* SPDX-License-Identifier: BSD-2-Clause */
/* The library lives in someone else's process, and must put up with what that process does. */
#include "interpose.h"
#include "suites.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MANY_DESCRIPTORS = 1100
};

static struct node node;

static struct end *open_and_connect(void)
{
	node_open(&node, LARGE);

	struct end *end = node_connect(&node, &node.self, 0, false);

	end_exercise(end, 2);
	return end;
}

static void close_at_exit(void)
{
	dat_ia_close(node.side.ia, DAT_CLOSE_ABRUPT_FLAG);
}

START_TEST(a_child_exits_or_execs_and_the_parent_carries_on)
{
	struct end *end = open_and_connect();
	pid_t child = fork_child();

	if (!child && _i) {
		execlp("true", "true", NULL);
		_exit(1);
	}
	if (!child) {
		REQUIRE(DAT_GET_TYPE(dat_ep_free(end->ep)) == DAT_INVALID_HANDLE);
		atexit(close_at_exit);
		exit(0);
	}
	end_exercise(end, 5);
	require_clean_exit(child);
	end_exercise(end, 5);
	node_exercise(&node);
	node_abort(&node);
}
END_TEST

START_TEST(a_child_opens_the_adapter_again_or_is_refused_at_once)
{
	warm_up();

	pid_t child = fork_child();

	if (!child) {
		DAT_EVD_HANDLE async = DAT_HANDLE_NULL;

		if (options.open_late)
			REQUIRE(DAT_GET_TYPE(dat_ia_open(ia_name, 8, &async, &node.side.ia)) ==
				DAT_INVALID_STATE);
		else
			warm_up();
		_exit(0);
	}
	require_clean_exit(child);
	warm_up();
}
END_TEST

/* The peer leaves with everything open, and leaves behind a child that has copies of it all. */
START_TEST(an_exit_is_clean_and_a_surviving_child_does_not_hide_it)
{
	struct target target;
	int line;
	pid_t peer = fork_peer_with(&line);

	if (!peer) {
		hear(line, &target, sizeof(target));
		node_open(&node, LARGE);
		end_exercise(node_connect(&node, &target, 0, false), 2);
		if (!options.probe && !fork())
			_exit((int)read(line, &target, 1));
		exit(0);
	}
	node_open(&node, LARGE);
	tell(line, &node.self, sizeof(node.self));
	while (node.echoes < 2)
		node_advance(&node);
	require_clean_exit(peer);
	while (options.probe && node.ends) {
		end_probe(node.ends);
		node_advance(&node);
	}
	node_close(&node);
	close(line);
}
END_TEST

static void on_alarm(int signal)
{
	(void)signal;
}

static void send_alarms(void (*handler)(int), suseconds_t period)
{
	struct sigaction action = { .sa_handler = handler };

	REQUIRE(!sigaction(SIGALRM, &action, NULL));
	REQUIRE(!setitimer(ITIMER_REAL, &(struct itimerval){ { 0, period }, { 0, period } }, NULL));
}

START_TEST(signals_interrupt_waits_and_nothing_else)
{
	DAT_EVD_HANDLE evd;
	DAT_CNO_HANDLE cno;
	DAT_EVENT event;
	DAT_COUNT more;

	warm_up();
	send_alarms(on_alarm, options.light ? 5 * MS : 200);
	node_open(&node, LARGE);
	ck_assert_int_eq(
		DAT_GET_TYPE(dat_evd_wait(node.evd, DAT_TIMEOUT_INFINITE, 1, &event, &more)),
		DAT_INTERRUPTED_CALL);
	MUST(dat_cno_create(node.side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	ck_assert_int_eq(DAT_GET_TYPE(dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &evd)),
			 DAT_INTERRUPTED_CALL);
	MUST(dat_cno_free(cno));
	for (int i = 0; i < (options.light ? 3 : 100); i++)
		node_exercise(&node);
	node_close(&node);
	send_alarms(on_alarm, 0);
}
END_TEST

static void exit_at_once(int signal)
{
	(void)signal;
	exit(0); // NOLINT(bugprone-signal-handler,cert-sig30-c): unsafe, but programs do it
}

static void *alarm_the_waiter(void *thread)
{
	await_waiter(node.evd);
	usleep(100 * MS);
	pthread_kill(*(pthread_t *)thread, SIGALRM);
	return NULL;
}

START_TEST(a_handler_exits_during_a_wait)
{
	pid_t child = fork_child();

	if (!child) {
		pthread_t self = pthread_self();
		pthread_t other;

		node_open(&node, SMALL);
		atexit(close_at_exit);
		send_alarms(exit_at_once, 0);
		REQUIRE(!pthread_create(&other, NULL, alarm_the_waiter, &self));
		pthread_detach(other);
		node_step(&node, HANG_TIMEOUT);
		_exit(1);
	}
	require_clean_exit(child);
}
END_TEST

static void *wait_for_ever(void *unused)
{
	(void)unused;
	node_step(&node, DAT_TIMEOUT_INFINITE);
	return NULL;
}

START_TEST(a_waiting_thread_is_cancelled)
{
	pthread_t waiter;
	void *result = NULL;

	node_open(&node, SMALL);
	REQUIRE(!pthread_create(&waiter, NULL, wait_for_ever, NULL));
	await_waiter(node.evd);
	pthread_cancel(waiter);
	pthread_join(waiter, &result);
	ck_assert_ptr_eq(result, PTHREAD_CANCELED);
	node_exercise(&node);
	node_close(&node);
}
END_TEST

START_TEST(descriptors_are_high_and_close_on_exec)
{
	struct rlimit limit;
	int ours = 0;

	REQUIRE(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	for (int fd = 0; fd < MANY_DESCRIPTORS;) {
		fd = open("/dev/null", O_RDONLY);
		REQUIRE(fd >= 0);
	}
	open_and_connect();
	for (int fd = MANY_DESCRIPTORS + 1; fd < 2 * MANY_DESCRIPTORS; fd++) {
		int flags = fcntl(fd, F_GETFD);

		ours += flags >= 0;
		ck_assert_msg(flags < 0 || flags & FD_CLOEXEC,
			      "descriptor %d would outlive an exec", fd);
	}
	ck_assert_int_gt(ours, 0);
	node_abort(&node);
}
END_TEST

START_TEST(nothing_is_printed_and_no_handler_is_installed)
{
	struct sigaction before[NSIG] = { 0 };
	FILE *output = fdopen(memfd_create("output", MFD_CLOEXEC), "w+");
	int saved = dup(STDOUT_FILENO);

	for (int signal = 1; signal < NSIG; signal++)
		sigaction(signal, NULL, &before[signal]);
	REQUIRE(output && dup2(fileno(output), STDOUT_FILENO) >= 0 &&
		dup2(fileno(output), STDERR_FILENO) >= 0);
	open_and_connect();
	for (int signal = 1; signal < NSIG; signal++) {
		struct sigaction after = { 0 };

		sigaction(signal, NULL, &after);
		ck_assert_msg(after.sa_handler == before[signal].sa_handler, "signal %d was taken",
			      signal);
	}
	node_abort(&node);
	fflush(NULL);
	dup2(saved, STDOUT_FILENO);
	ck_assert_int_eq(lseek(fileno(output), 0, SEEK_END), 0);
	fclose(output);
}
END_TEST

enum {
	CACHED = 500
};

static DAT_LMR_HANDLE cache[CACHED];
static atomic_int evicted;

static void evict(void)
{
	int index = evicted++;

	if (index < CACHED)
		REQUIRE(dat_lmr_free(cache[index]) == DAT_SUCCESS);
}

/* A registration cache frees regions like this. The hook also runs on the library's own threads. */
START_TEST(regions_are_freed_from_inside_malloc_and_free)
{
	DAT_REGION_DESCRIPTION region = { .for_va = shared_memory(SMALL) };

	node_open(&node, SMALL);
	for (int i = 0; i < CACHED; i++)
		MUST(dat_lmr_create(node.side.ia, DAT_MEM_TYPE_VIRTUAL, region, SMALL, node.side.pz,
				    DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &cache[i], NULL, NULL,
				    NULL, NULL));
	allocator_hook = evict;
	while (evicted < CACHED)
		node_exercise(&node);
	allocator_hook = NULL;
	node_close(&node);
}
END_TEST

void add_guest(TCase *tests)
{
	add_test(tests, a_child_exits_or_execs_and_the_parent_carries_on, 2);
	add_test(tests, a_child_opens_the_adapter_again_or_is_refused_at_once, 1);
	add_test(tests, an_exit_is_clean_and_a_surviving_child_does_not_hide_it, 1);
	add_test(tests, signals_interrupt_waits_and_nothing_else, 1);
	add_test(tests, a_handler_exits_during_a_wait, 1);
	add_test(tests, a_waiting_thread_is_cancelled, 1);
	add_test(tests, descriptors_are_high_and_close_on_exec, 1);
	add_test(tests, nothing_is_printed_and_no_handler_is_installed, 1);
	add_test(tests, regions_are_freed_from_inside_malloc_and_free, 1);
}
