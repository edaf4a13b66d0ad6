/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a busy connection between two hosts, whose link or device the caller then takes away.
 * The server writes its address to FILE.address; each end makes FILE.ROLE once data flows.
 */
#include "node.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static FILE *open_file(const char *stem, const char *suffix, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", stem, suffix);
	return fopen(path, mode);
}

static void publish(const char *stem, const char *suffix, const struct target *target)
{
	FILE *file = open_file(stem, suffix, "we");

	REQUIRE(file && fwrite(target, sizeof(*target), 1, file) == 1 && !fclose(file));
}

static struct target await_address(const char *stem)
{
	struct target target;

	for (int64_t deadline = now_us() + PATIENCE;; usleep(100 * MS)) {
		FILE *file = open_file(stem, "address", "re");
		bool whole = file && fread(&target, sizeof(target), 1, file) == 1;

		if (file)
			fclose(file);
		if (whole)
			return target;
		REQUIRE_THAT(now_us() < deadline, "no server appeared");
	}
}

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("usage: outage IA server|client FILE\n", stderr);
		return 2;
	}
	ia_name = argv[1];

	struct node node;

	node_open(&node, 8 * SMALL);
	if (strcmp(argv[2], "server") == 0) {
		publish(argv[3], "address", &node.self);
		while (!node.echoes)
			node_advance(&node);
	} else {
		struct target target = await_address(argv[3]);
		struct end *end = node_connect(&node, &target, 0, false);

		end_exercise(end, 1);
		end->rounds = INT_MAX;
		end_play(end);
	}
	publish(argv[3], argv[2], &node.self);

	int64_t last_heard = now_us();

	while (node.ends) {
		if (!node_step(&node, 100 * MS))
			end_probe(node.ends);
		else if (node.ends && !node.ends->requests.failed && !node.ends->receives.failed &&
			 !node.ends->ending)
			last_heard = now_us();
		REQUIRE_THAT(now_us() - last_heard < PATIENCE, "the connection did not end");
	}
	printf("%s %s: event %#x, %.1f s after the last completion\n", ia_name, argv[2],
	       node.last_ending, (double)(now_us() - last_heard) / SECOND);
	node_close(&node);
	REQUIRE(take_census().mappings == 0);
	return 0;
}
