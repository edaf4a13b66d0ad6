/* SPDX-License-Identifier: BSD-2-Clause */
/* Jobs whose processes all connect at the same moment, on default settings. */
#include "suites.h"

#include <pthread.h>
#include <unistd.h>

struct job {
	int size;
	int each; /* connections from one process to one peer */
	pthread_barrier_t start;
	struct {
		pid_t pid;
		struct target target;
	} ranks[];
};

typedef void part_fn(struct node *node, const struct job *job, int rank);

static void take_part(struct job *job, int rank, part_fn *part)
{
	struct node node;

	node_open(&node, SMALL);
	/* On one emulated CPU the last of a crowd waits over a minute for its turn. */
	if (options.crowd)
		node.event_timeout = node.connect_timeout;
	job->ranks[rank].target = node.self;
	pthread_barrier_wait(&job->start);
	part(&node, job, rank);
	node_close(&node);
}

/* This process is rank 0. */
static void run_job(int size, int each, part_fn *part)
{
	struct job *job = shared_memory(sizeof(*job) + size * sizeof(job->ranks[0]));
	pthread_barrierattr_t shared;

	job->size = size;
	job->each = each;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->start, &shared, size);
	prepare_to_fork();
	for (int rank = 1; rank < size; rank++) {
		pid_t child = fork_peer();

		if (!child) {
			take_part(job, rank, part);
			_exit(0);
		}
		job->ranks[rank].pid = child;
	}
	take_part(job, 0, part);
	for (int rank = 1; rank < size; rank++)
		require_clean_exit(job->ranks[rank].pid);
}

static void connect_to_rank(struct node *node, const struct job *job, int rank)
{
	for (int i = 0; i < job->each; i++)
		node_connect(node, &job->ranks[rank].target, 1, true);
}

static void probe_until_ended(struct node *node)
{
	for (int64_t deadline = now_us() + HANG_TIMEOUT; node->open;) {
		REQUIRE_THAT(now_us() < deadline, "%d connections did not end", node->open);
		if (node_step(node, SECOND))
			continue;
		for (struct end *end = node->ends; end; end = end->next)
			end_probe(end);
	}
}

/* Runs until the connections with this many clients and servers have all ended. */
static void finish(struct node *node, const struct job *job, long clients, long servers)
{
	while (node->echoes < clients * job->each || node->finished < servers * job->each) {
		node_advance(node);
		REQUIRE_THAT(!node->cut_short, "a connection ended with %#x", node->last_ending);
	}
	/* In a crowd, a peer may stop repeating its disconnect before this process has seen it. */
	if (options.probe && options.crowd)
		probe_until_ended(node);
	node_settle(node, 0);
}

static void many_to_one(struct node *node, const struct job *job, int rank)
{
	if (rank) {
		connect_to_rank(node, job, 0);
		finish(node, job, 0, 1);
	} else {
		finish(node, job, job->size - 1, 0);
	}
}

static void all_to_all(struct node *node, const struct job *job, int rank)
{
	for (int i = 1; i < job->size; i++)
		connect_to_rank(node, job, (rank + i) % job->size);
	finish(node, job, job->size - 1, job->size - 1);
}

START_TEST(many_processes_connect_to_one_at_once)
{
	if (options.crowd)
		run_job(1 + options.crowd, 2, many_to_one);
	else if (options.light)
		run_job(1 + 4, 8, many_to_one);
	else
		run_job(1 + 32, 16, many_to_one);
}
END_TEST

/* A crowd makes about as many connections here as above. */
START_TEST(all_processes_connect_to_each_other_at_once)
{
	int size = options.light ? 6 : 16;

	while (size * (size - 1) < 2 * options.crowd)
		size++;
	run_job(size, 1, all_to_all);
}
END_TEST

void add_storms(TCase *tests)
{
	add_test(tests, many_processes_connect_to_one_at_once, 1);
	add_test(tests, all_processes_connect_to_each_other_at_once, 1);
}
