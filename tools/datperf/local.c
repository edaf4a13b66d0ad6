/* SPDX-License-Identifier: BSD-2-Clause */
/* What one end measures by itself: registration, the machine's limits, and the cost of objects. */
#include "datperf.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

void pin_thread(long cpu)
{
	cpu_set_t set;

	if (cpu < 0)
		return;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		tool_fail("cannot run on CPU %ld: %s", cpu, strerror(errno));
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, body, argument);

	if (error)
		tool_fail("pthread_create: %s", strerror(error));
	return thread;
}

static DAT_LMR_HANDLE register_buffer(struct end *end)
{
	DAT_REGION_DESCRIPTION region = { .for_va = end->lane.out.data };
	DAT_LMR_HANDLE lmr = NULL;

	TOOL_CALL(dat_lmr_create, end->adapter.ia, DAT_MEM_TYPE_VIRTUAL, region, end->workload.size,
		  end->lane.scope.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL,
		  NULL);
	return lmr;
}

void register_pass(struct end *end, long count)
{
	double last = tool_now();

	for (long i = 0; i < count; i++) {
		TOOL_CALL(dat_lmr_free, register_buffer(end));
		take_sample(end, i, &last);
	}
}

void copy_pass(struct end *end, long count)
{
	for (long i = 0; i < count; i++) {
		memcpy(end->lane.in.data, end->lane.out.data, end->workload.size);
		/* Keeps the compiler from making one copy of them all. */
		__asm__ volatile("" ::: "memory");
	}
}

/* As in a message ring, each thread writes one line and reads the other. */
struct pingpong {
	_Alignas(128) atomic_long ping;
	_Alignas(128) atomic_long pong;
	_Alignas(128) long count, cpu;
};

static void await_count(const atomic_long *counter, long value)
{
	for (long i = 1; atomic_load_explicit(counter, memory_order_acquire) != value; i++)
		if (i % 100000 == 0)
			sched_yield();
}

static void *return_pings(void *argument)
{
	struct pingpong *pingpong = argument;

	pin_thread(pingpong->cpu);
	for (long i = 1; i <= pingpong->count; i++) {
		await_count(&pingpong->ping, i);
		atomic_store_explicit(&pingpong->pong, i, memory_order_release);
	}
	return NULL;
}

void cache_line_pass(struct end *end, long count)
{
	struct pingpong pingpong = { .count = count, .cpu = end->cpus[1] };
	double last = 0;
	pthread_t thread = start_thread(return_pings, &pingpong);

	for (long i = 0; i < count; i++) {
		atomic_store_explicit(&pingpong.ping, i + 1, memory_order_release);
		take_sample(end, i - 1, &last);
		await_count(&pingpong.pong, i + 1);
	}
	take_sample(end, count - 1, &last);
	pthread_join(thread, NULL);
}

/* smaps_rollup is exact, which statm is not. Shared memory is counted in full. */
static double resident_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256];
	double bytes = -1;

	while (file && bytes < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, "Rss:", 4))
			bytes = 1024 * strtod(line + 4, NULL);
	if (file)
		fclose(file);
	if (bytes < 0)
		tool_fail("/proc/self/smaps_rollup gives no resident size");
	return bytes;
}

static void add_regions(struct end *end, long count)
{
	for (long i = 0; i < count; i++)
		tool_own(&end->lane.scope, DAT_HANDLE_TYPE_LMR, register_buffer(end));
}

/* Queues all the events before it takes the first. The EVD keeps their memory afterwards. */
static void add_events(struct end *end, long count)
{
	DAT_EVD_HANDLE evd = tool_evd(&end->lane.scope, count, DAT_EVD_SOFTWARE_FLAG);
	DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	for (long i = 0; i < count; i++)
		TOOL_CALL(dat_evd_post_se, evd, &event);
	for (long i = 0; i < count; i++)
		TOOL_CALL(dat_evd_dequeue, evd, &event);
}

void measure_scaling(struct end *end, long most)
{
	static const struct {
		const char *name;
		pass_fn *add;
		bool accumulates;
	} kinds[] = {
		{ "_event", add_events, false },
		{ "_lmr", add_regions, true },
		{ "_connection", add_connections, true },
	};
	const long totals[] = { most / 10, most };

	for (size_t i = 0; i < TOOL_COUNT(kinds); i++) {
		double elapsed = 0;
		double memory = 0;
		long made = 0;

		/* The first object of a kind sets up what they all share, so it is not counted. */
		kinds[i].add(end, 1);
		for (size_t j = 0; j < TOOL_COUNT(totals); j++) {
			if (!kinds[i].accumulates) {
				elapsed = memory = 0;
				made = 0;
			}
			memory -= resident_bytes();
			elapsed -= tool_now();
			kinds[i].add(end, totals[j] - made);
			elapsed += tool_now();
			memory += resident_bytes();
			made = totals[j];

			struct row row = blank_row("scale", kinds[i].name, -1, made, elapsed);
			row.memory = memory / (double)made;
			report(&row);
		}
	}
}
