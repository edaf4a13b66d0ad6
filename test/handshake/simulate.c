/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Simulates a job that connects and then disconnects, on default settings, over a fabric that loses
 * 20% of its packets, copies 5% and reorders them.
 */
#include "handshake/fabric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIME_LIMIT (600 * DAPL_SECOND)

static void connect_all(struct fabric *fabric, bool all_to_all)
{
	size_t attempt = 0;

	for (size_t from = 0; from < fabric->process_count; from++)
		for (size_t to = 0; to < (all_to_all ? fabric->process_count : 1); to++)
			if (from != to)
				fabric_connect(fabric, attempt++, from, to);
}

static bool told_only(const struct end *end, unsigned disconnects)
{
	return end->events[UCM_ESTABLISHED] == 1 && end->events[UCM_DISCONNECTED] == disconnects &&
	       !end->events[UCM_REJECTED] && !end->events[UCM_REFUSED] && !end->events[UCM_FAILED];
}

/* Of every three attempts, one is ended by its active side, one by its passive, and one by both. */
static size_t count_wrong(const struct fabric *fabric, bool ended)
{
	size_t wrong = 0;

	for (size_t i = 0; i < fabric->attempt_count; i++) {
		const struct attempt *attempt = &fabric->attempts[i];

		wrong += attempt->requests != 1 ||
			 !told_only(&attempt->active, ended && i % 3 == 1) ||
			 !told_only(&attempt->passive, ended && i % 3 == 0);
	}
	return wrong;
}

static void disconnect_all(struct fabric *fabric)
{
	for (size_t i = 0; i < fabric->attempt_count; i++) {
		if (i % 3 != 1)
			fabric_disconnect(&fabric->attempts[i].active);
		if (i % 3 != 0)
			fabric_disconnect(&fabric->attempts[i].passive);
	}
}

int main(int argc, char **argv)
{
	bool all_to_all = argc == 4 && strcmp(argv[1], "all-to-all") == 0;
	size_t count = argc == 4 ? strtoul(argv[2], NULL, 0) : 0;

	if (count < 2 || count > 0xbffe || (!all_to_all && strcmp(argv[1], "to-one") != 0)) {
		fprintf(stderr, "usage: simulate to-one|all-to-all PROCESSES SEED\n");
		return 2;
	}

	unsigned seed = (unsigned)strtoul(argv[3], NULL, 0);
	struct fabric *fabric = fabric_new(
		count + !all_to_all, all_to_all ? count * (count - 1) : count, seed % 2, seed);

	fabric->loss_percent = 20;
	fabric->copy_percent = 5;
	fabric->spread = 2 * DAPL_MS;
	fabric->decision_time = 100 * DAPL_MS;
	fabric->receive_depth = 64;

	connect_all(fabric, all_to_all);
	bool idle = fabric_run(fabric, TIME_LIMIT);
	size_t wrong = count_wrong(fabric, false);

	disconnect_all(fabric);
	idle = fabric_run(fabric, TIME_LIMIT) && idle;
	wrong += count_wrong(fabric, true) + fabric->faults;

	size_t left = fabric_state_left(fabric);

	printf("%s %zu by %s, seed %u: %zu connections up in %.1f s with %" PRIu64
	       " requests; %" PRIu64 " receive overflows; %zu wrong, %zu left, %s\n",
	       argv[1], count, seed % 2 ? "LID" : "GID", seed, fabric->attempt_count,
	       (double)fabric->last_established / DAPL_SECOND, fabric->sent[WIRE_REQ],
	       fabric->overflows, wrong, left, idle ? "idle" : "still busy");
	fabric_free(fabric);
	return wrong || left || !idle;
}
