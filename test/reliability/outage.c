/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a busy connection between two hosts, whose link or device the caller then takes away.
 * The server writes its address to FILE.address. Each end makes FILE.ROLE once data flows, and
 * FILE.ROLE-ended once the connection is over. With "again" they reconnect when FILE.restored
 * appears.
 */
#include "node.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *stem;

static FILE *open_file(const char *name, const char *suffix, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s%s", stem, name, suffix);
	return fopen(path, mode);
}

static void publish(const char *name, const char *suffix, const struct target *target)
{
	FILE *file = open_file(name, suffix, "we");

	REQUIRE(file && fwrite(target, sizeof(*target), 1, file) == 1 && !fclose(file));
}

static void await_file(const char *name, void *contents, size_t size)
{
	for (int64_t deadline = now_us() + PATIENCE;; usleep(100 * MS)) {
		FILE *file = open_file(name, "", "re");
		bool whole = file && fread(contents, 1, size, file) == size;

		if (file)
			fclose(file);
		if (whole)
			return;
		REQUIRE_THAT(now_us() < deadline, "%s.%s did not appear", stem, name);
	}
}

/* Returns the seconds from the last good completion to the end of the connection. */
static double await_ending(struct node *node)
{
	int64_t last_heard = now_us();

	while (node->ends) {
		if (!node_step(node, 100 * MS))
			end_probe(node->ends);
		else if (node->ends && !node->ends->requests.failed &&
			 !node->ends->receives.failed && !node->ends->ending)
			last_heard = now_us();
		REQUIRE_THAT(now_us() - last_heard < PATIENCE, "the connection did not end");
	}
	return (double)(now_us() - last_heard) / SECOND;
}

static void await_echo(struct node *node)
{
	for (long before = node->echoes; node->echoes == before;)
		node_advance(node);
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fputs("usage: outage IA server|client once|again FILE\n", stderr);
		return 2;
	}

	const char *role = argv[2];
	bool server = strcmp(role, "server") == 0;
	struct target target;
	struct node node;

	ia_name = argv[1];
	stem = argv[4];
	node_open(&node, 8 * SMALL);
	if (server) {
		publish("address", "", &node.self);
		await_echo(&node);
	} else {
		await_file("address", &target, sizeof(target));

		struct end *end = node_connect(&node, &target, 0, false);

		end_exercise(end, 1);
		end->rounds = INT_MAX;
		end_play(end);
	}
	publish(role, "", &node.self);

	double seconds = await_ending(&node);

	printf("%s: event %#x, %.1f s after the last completion\n", basename(stem),
	       node.last_ending, seconds);
	publish(role, "-ended", &node.self);

	if (strcmp(argv[3], "again") == 0) {
		await_file("restored", &target, 0);
		if (server)
			await_echo(&node);
		else
			node_connect(&node, &target, 3, true);
		node_settle(&node, 0);
		REQUIRE(server || node.finished == 1);
	}
	node_close(&node);
	REQUIRE(take_census().mappings == 0);
	return 0;
}
