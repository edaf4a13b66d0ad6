/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer process is killed or stopped at a seeded point, while another connection carries on. */
#include "interpose.h"
#include "suites.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum fate {
	KILLED,
	ABANDONED,
	RESUMED,
	FATES
};

enum {
	ROUNDS = 2,
	CALLS = 32, /* a little more than a victim makes from connect to disconnect */
	VICTIMS = 2 * CALLS,
	LIGHT_VICTIMS = 6,
};

struct victim {
	pid_t pid;
	bool listens;
	int signal, fatal_call, delay_us;
	sem_t started, listening;
	struct target target;
	atomic_bool served;
};

static struct victim *self;

/* A timer delivers the signal, so that it also lands in the middle of the library's work. */
static void arm_signal(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = self->signal };
	struct itimerspec when = { .it_value.tv_nsec = 1 + 1000L * self->delay_us };
	timer_t timer;

	after_call = NULL;
	REQUIRE(!timer_create(CLOCK_MONOTONIC, &event, &timer) &&
		!timer_settime(timer, 0, &when, NULL));
}

static bool count_call(const char *call, DAT_RETURN ret)
{
	(void)call;
	(void)ret;
	if (!self->fatal_call--)
		arm_signal();
	return false;
}

static _Noreturn void be_victim(struct victim *victim)
{
	struct node node;

	self = victim;
	sem_wait(&victim->started);
	node_open(&node, LARGE);
	node.random = victim->delay_us;
	if (victim->listens) {
		victim->target = node.self;
		sem_post(&victim->listening);
	}
	after_call = count_call;
	if (victim->listens)
		node_advance(&node);
	else
		node_connect(&node, &victim->target, ROUNDS, true);
	node_settle(&node, 0);
	victim->served = victim->listens ? node.echoes == ROUNDS : node.finished == 1;
	if (after_call)
		arm_signal();
	for (;;)
		pause();
}

/* The victims are all forked at the start, while this process has no adapter open. */
static struct victim *fork_victims(int count, enum fate fate)
{
	struct victim *victims = shared_memory(count * sizeof(*victims));
	uint64_t random = options.seed * FATES + fate;

	prepare_to_fork();
	for (int i = 0; i < count; i++) {
		struct victim *victim = &victims[i];
		int share = 2 * CALLS / count;

		victim->listens = i % 2;
		victim->signal = fate == KILLED ? SIGKILL : SIGSTOP;
		victim->fatal_call = i / 2 * share + (int)random_below(&random, share);
		victim->delay_us = (int)random_below(&random, 1U << random_below(&random, 10));
		sem_init(&victim->started, true, 0);
		sem_init(&victim->listening, true, 0);

		pid_t pid = fork_peer();

		if (!pid)
			be_victim(victim);
		victim->pid = pid;
	}
	return victims;
}

static void serve_until_signalled(struct node *node, struct victim *victim)
{
	int status = 0;

	victim->target = node->self;
	sem_post(&victim->started);
	if (victim->listens) {
		sem_wait(&victim->listening);
		node_connect(node, &victim->target, ROUNDS, true);
	}
	while (!waitpid(victim->pid, &status, WNOHANG | WUNTRACED))
		node_step(node, MS);
	REQUIRE_THAT(WIFSTOPPED(status) || WTERMSIG(status) == SIGKILL,
		     "the victim ended with status %#x", status);
}

/* The two oldest ends are the bystanders, and come last in the list. */
static void end_the_rest(struct node *node, enum fate fate)
{
	for (int64_t deadline = now_us() + HANG_TIMEOUT; node->open > 2; node_step(node, 10 * MS)) {
		REQUIRE_THAT(now_us() < deadline, "a connection to the victim did not end");
		for (struct end *end = node->ends; end->next->next; end = end->next) {
			if (fate == ABANDONED)
				MUST(dat_ep_disconnect(end->ep, node->finished % 2
									? DAT_CLOSE_GRACEFUL_FLAG
									: DAT_CLOSE_ABRUPT_FLAG));
			else if (options.probe)
				end_probe(end);
		}
	}
}

static void resume(struct node *node, struct victim *victim)
{
	kill(victim->pid, SIGCONT);
	for (int64_t deadline = now_us() + HANG_TIMEOUT; !victim->served || node->open > 2;
	     node_step(node, MS))
		REQUIRE_THAT(now_us() < deadline && !node->cut_short,
			     "a pause cost the victim its connection");
}

START_TEST(a_peer_is_killed_abandoned_or_resumed)
{
	enum fate fate = _i;
	int count = options.light ? LIGHT_VICTIMS : VICTIMS;
	struct victim *victims = fork_victims(count, fate);
	struct resources before = warm_up();
	struct node node;

	setenv("DAPL_CONNECT_GRACE_MS", "20", true);
	setenv("DAPL_DRAIN_TIMEOUT_MS", fate == RESUMED ? "30000" : "50", true);
	if (options.probe && fate == KILLED)
		setenv("DAPL_ACCEPT_TIMEOUT_MS", "5000", true);
	node_open(&node, LARGE);

	struct end *bystander = node_connect(&node, &node.self, 0, false);

	end_exercise(bystander, 1);
	if (options.probe && fate == KILLED)
		node.connect_timeout = 5 * SECOND;
	for (struct victim *victim = victims; victim < victims + count; victim++) {
		serve_until_signalled(&node, victim);
		end_exercise(bystander, 1);
		if (fate == RESUMED)
			resume(&node, victim);
		else
			end_the_rest(&node, fate);
		if (fate != KILLED) {
			kill(victim->pid, SIGKILL);
			waitpid(victim->pid, NULL, 0);
		}
	}
	end_exercise(bystander, 1);
	node_abort(&node);
	require_resources(before);
}
END_TEST

static void stop_once(void)
{
	connect_hook = NULL;
	raise(SIGSTOP);
}

/* The client stops either between its connect() and its request, or after dat_ep_connect(). */
static _Noreturn void be_slow_client(struct victim *victim, bool before_request)
{
	struct node node;

	node_open(&node, SMALL);
	sem_wait(&victim->started);
	connect_hook = before_request ? stop_once : NULL;
	node_connect(&node, &victim->target, 1, true);
	if (!before_request || connect_hook)
		stop_once();
	node_settle(&node, 0);
	REQUIRE_THAT(node.finished == 1, "the connection ended with %#x", node.last_ending);
	node_close(&node);
	_exit(0);
}

START_TEST(a_client_that_is_dropped_for_its_slowness_connects_again)
{
	struct victim *victim = shared_memory(sizeof(*victim));
	struct node node;
	int status;

	setenv("DAPL_CONNECT_GRACE_MS", "20", true);
	setenv("DAPL_HELLO_TIMEOUT_MS", "300", true);
	sem_init(&victim->started, true, 0);

	pid_t pid = fork_peer();

	if (!pid)
		be_slow_client(victim, !_i);
	node_open(&node, SMALL);
	victim->target = node.self;
	sem_post(&victim->started);
	REQUIRE(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
	usleep(SECOND);
	kill(pid, SIGCONT);
	while (!waitpid(pid, &status, WNOHANG))
		node_step(&node, MS);
	ck_assert_int_eq(status, 0);
	node_abort(&node);
}
END_TEST

void add_faults(TCase *tests)
{
	add_test(tests, a_peer_is_killed_abandoned_or_resumed, FATES);
	add_test(tests, a_client_that_is_dropped_for_its_slowness_connects_again, 2);
	add_ledger(tests);
}
