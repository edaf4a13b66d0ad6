/* SPDX-License-Identifier: BSD-2-Clause */
/* Two processes connect, transfer and disconnect for a long time, and must end as they began. */
#include "node.h"

#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	AT_ONCE = 4,
	/* This many cycles fill the pools in which the library keeps freed handles. */
	WARM_UP_CYCLES = 300,
	RESIDENT_SLACK_KIB = 1024,
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define KEEPS_FREED_MEMORY true
#else
#define KEEPS_FREED_MEMORY false
#endif

static struct shared {
	struct target target;
	sem_t server_ready;
	atomic_int stage;
} * shared;

static long cycles, connections;
/* Seconds for which ended connections may linger, and so be resident. */
static long linger;

static long resident_kib(void)
{
	sleep((unsigned)linger);
	malloc_trim(0);

	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];
	char *rest = NULL;

	REQUIRE(file && fgets(line, sizeof(line), file) && strtol(line, &rest, 10));
	fclose(file);
	return strtol(rest, NULL, 10) * (getpagesize() / 1024);
}

static void print_large_mappings(void)
{
	FILE *file = fopen("/proc/self/smaps", "re");
	char line[512], mapping[512] = "";

	REQUIRE(file);
	while (fgets(line, sizeof(line), file)) {
		long kib = strncmp(line, "Rss:", 4) ? 0 : strtol(line + 4, NULL, 10);

		if (line[strcspn(line, "-:")] == '-')
			snprintf(mapping, sizeof(mapping), "%s", line);
		else if (kib >= RESIDENT_SLACK_KIB / 4)
			printf("%6ld KiB in %s", kib, mapping);
	}
	fclose(file);
}

static void cycle(struct node *node, long count)
{
	while (count--) {
		node_connect(node, &shared->target, 2, true);
		node_settle(node, AT_ONCE - 1);
	}
	node_settle(node, 0);
}

static void hold(struct node *node)
{
	for (long i = 0; i < connections; i++)
		node_connect(node, &shared->target, 0, false);
	for (struct end *end = node->ends; end; end = end->next)
		end_exercise(end, 1);
	REQUIRE(node->open == connections);
	for (struct end *end = node->ends; end; end = end->next) {
		end->then_disconnect = true;
		end->rounds = 1;
		end_start_round(end);
	}
	node_settle(node, 0);
}

static void run_client(struct node *node, int stage)
{
	sem_wait(&shared->server_ready);
	cycle(node, stage == 1 && cycles > WARM_UP_CYCLES ? WARM_UP_CYCLES : cycles);
	hold(node);
	REQUIRE_THAT(!node->cut_short, "%ld connections failed", node->cut_short);
	shared->stage = stage;
}

static void run_server(struct node *node, int stage)
{
	shared->target = node->self;
	sem_post(&shared->server_ready);
	while (shared->stage < stage)
		node_step(node, 10 * MS);
	node_settle(node, 0);
}

static void soak(const char *role, void (*run)(struct node *, int))
{
	struct resources closed = warm_up();
	struct node node;

	node_open(&node, 8 * SMALL);
	/* A connection that ends may linger, so these are the resources to return to. */
	node_step(&node, MS);

	struct resources idle = count_resources();

	run(&node, 1);

	long before = resident_kib();
	int64_t start = now_us();

	run(&node, 2);

	double seconds = (double)(now_us() - start) / SECOND;

	require_resources(idle);

	long after = resident_kib();

	printf("%s %s: %ld cycles and %ld connections at once in %.1f s; %d descriptors, %d threads; "
	       "resident %ld KiB, then %ld KiB\n",
	       ia_name, role, cycles, connections, seconds, idle.descriptors, idle.threads, before,
	       after);
	if (!KEEPS_FREED_MEMORY && after > before + RESIDENT_SLACK_KIB) {
		print_large_mappings();
		FAIL("resident memory grew by %ld KiB", after - before);
	}
	node_close(&node);
	require_resources(closed);
}

int main(int argc, char **argv)
{
	struct rlimit limit;

	if (argc < 4 || argc > 5 || (cycles = strtol(argv[2], NULL, 10)) < 1 ||
	    (connections = strtol(argv[3], NULL, 10)) < 1) {
		fputs("usage: soak IA CYCLES CONNECTIONS [LINGER_SECONDS]\n", stderr);
		return 2;
	}
	ia_name = argv[1];
	linger = argc > 4 ? strtol(argv[4], NULL, 10) : 0;
	/* With huge pages, touching one more page of a stack or heap can make 2 MiB resident. */
	REQUIRE(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	REQUIRE(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	REQUIRE(!setrlimit(RLIMIT_NOFILE, &limit));
	shared = shared_memory(sizeof(*shared));
	sem_init(&shared->server_ready, true, 0);

	pid_t server = fork_child();

	if (!server) {
		soak("server", run_server);
		return 0;
	}
	soak("client", run_client);
	require_clean_exit(server);
	return 0;
}
