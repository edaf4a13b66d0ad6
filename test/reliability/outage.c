/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a busy connection between two hosts, which the lab then separates in one of three
 * ways:
 *
 *   cut   the link loses every packet for a while, and the adapters see nothing of it;
 *   down  a port goes down for a while;
 *   lost  a port or a device goes for good, and the adapter is closed without it.
 *
 * With idle-N instead, nothing is posted after one round, and the connection must end within N
 * seconds of that. The adapter is then closed as for lost.
 *
 * Each end writes its address to FILE.ROLE. It makes FILE.ROLE-busy once data flows, and
 * FILE.ROLE-ready when it has seen all that it should of the outage. The caller makes FILE.restored
 * when that is over.
 */
#include "node.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *stem, *role;
static int64_t idle_limit; /* 0 for a busy connection */

static FILE *open_file(const char *name, const char *suffix, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s%s", stem, name, suffix);
	return fopen(path, mode);
}

static void publish(const char *suffix, const struct target *target)
{
	FILE *file = open_file(role, suffix, "we");

	REQUIRE(file && fwrite(target, sizeof(*target), 1, file) == 1 && !fclose(file));
}

static void await_file(const char *name, void *contents, size_t size)
{
	for (int64_t deadline = now_us() + HANG_TIMEOUT;; usleep(100 * MS)) {
		FILE *file = open_file(name, "", "re");
		bool whole = file && fread(contents, 1, size, file) == size;

		if (file)
			fclose(file);
		if (whole)
			return;
		REQUIRE_THAT(now_us() < deadline, "%s.%s did not appear", stem, name);
	}
}

static void await_echo(struct node *node)
{
	for (long before = node->echoes; node->echoes == before;)
		node_advance(node);
}

static void start_traffic(struct node *node, const struct target *server)
{
	struct end *end = node_connect(node, server, 0, false);

	end_exercise(end, 1);
	end->rounds = idle_limit ? 0 : INT_MAX;
	end_start_round(end);
}

/* This concerns the newest end, which is the one that crosses the link. */
static void await_ending(struct node *node)
{
	struct end *end = node->ends;
	int64_t last_heard = now_us();

	for (int open = node->open; node->open == open;) {
		REQUIRE_THAT(now_us() - last_heard < (idle_limit ? idle_limit : HANG_TIMEOUT),
			     "the connection did not end");
		if (!node_step(node, 100 * MS)) {
			if (!idle_limit)
				end_probe(end);
		} else if (node->ends == end && !end->requests.failed && !end->receives.failed &&
			   !end->ending) {
			last_heard = now_us();
		}
	}
	REQUIRE_THAT(node->ends != end, "the wrong connection ended");
	printf("%s: event %#x, %.1f s after the last completion\n", basename(stem),
	       node->last_ending, (double)(now_us() - last_heard) / SECOND);
}

static void connect_in_vain(struct node *node, const struct target *peer)
{
	DAT_TIMEOUT usual = node->connect_timeout;

	node->connect_timeout = SECOND;
	node_connect(node, peer, 0, false);
	node->connect_timeout = usual;
	node_settle(node, node->open - 1);
	REQUIRE_THAT(node->last_ending == DAT_CONNECTION_EVENT_TIMED_OUT ||
			     node->last_ending == DAT_CONNECTION_EVENT_UNREACHABLE,
		     "a connect across the outage ended with %#x", node->last_ending);
}

static void meet_again(struct node *node, const struct target *server)
{
	long finished = node->finished;

	await_file("restored", node, 0);
	if (server)
		node_connect(node, server, 3, true);
	else
		await_echo(node);
	node_settle(node, 0);
	REQUIRE_THAT(!server || node->finished == finished + 1,
		     "the connection after the outage ended with %#x", node->last_ending);
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fputs("usage: outage IA server|client cut|down|lost|idle-N FILE\n", stderr);
		return 2;
	}
	ia_name = argv[1];
	role = argv[2];
	stem = argv[4];
	if (strncmp(argv[3], "idle-", 5) == 0)
		idle_limit = strtoll(argv[3] + 5, NULL, 10) * SECOND;

	bool serves = strcmp(role, "server") == 0;
	bool lost = idle_limit || strcmp(argv[3], "lost") == 0;
	struct end *bystander = NULL;
	struct target peer;
	struct node node;

	node_open(&node, 8 * SMALL);
	if (strcmp(argv[3], "cut") == 0) {
		bystander = node_connect(&node, &node.self, 0, false);
		end_exercise(bystander, 1);
	}
	publish("", &node.self);
	await_file(serves ? "client" : "server", &peer, sizeof(peer));
	if (serves)
		await_echo(&node);
	else
		start_traffic(&node, &peer);
	publish("-busy", &node.self);

	await_ending(&node);
	if (!lost)
		connect_in_vain(&node, &peer);
	if (bystander) {
		end_exercise(bystander, 3);
		MUST(dat_ep_disconnect(bystander->ep, DAT_CLOSE_GRACEFUL_FLAG));
		node_settle(&node, 0);
	}
	if (!lost) {
		publish("-ready", &node.self);
		meet_again(&node, serves ? NULL : &peer);
	}
	node_close(&node);
	REQUIRE(count_resources().mappings == 0);
	if (lost)
		publish("-ready", &node.self);
	return 0;
}
