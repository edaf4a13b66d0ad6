/* SPDX-License-Identifier: BSD-2-Clause */
/* Short names for sets of processes, however many they are. */
#include "jobs.h"

#include <stdlib.h>
#include <string.h>

enum {
	RANGES_SHOWN = 4,
	HOSTS_SHOWN = 2,
};

struct group new_group(const struct node *node)
{
	return (struct group){ tool_alloc(node->count, sizeof(struct member *)), 0 };
}

static int by_pid(const void *left, const void *right)
{
	const struct member *const *a = left, *const *b = right;

	return (*a)->pid - (*b)->pid;
}

static int by_rank(const void *left, const void *right)
{
	const struct member *const *a = left, *const *b = right;

	if ((*a)->rank != (*b)->rank)
		return (*a)->rank < (*b)->rank ? -1 : 1;
	return by_pid(left, right);
}

void sort_group(struct group *group)
{
	qsort(group->members, group->count, sizeof(struct member *), by_rank);
}

/* Two jobs on one node have the same ranks, and then only pids tell the processes apart. */
static bool has_distinct_ranks(const struct group *group)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->members[i]->rank <= (i ? group->members[i - 1]->rank : -1))
			return false;
	return true;
}

static long number_of(const struct member *member, bool ranks)
{
	return ranks ? member->rank : member->pid;
}

const char *name_group(struct group *group, char text[PHRASE_SIZE])
{
	const struct member **members = group->members;
	size_t next = 0;

	sort_group(group);

	bool ranks = has_distinct_ranks(group);

	if (!ranks)
		qsort(members, group->count, sizeof(struct member *), by_pid);
	snprintf(text, PHRASE_SIZE, "%s%s ", ranks ? "rank" : "pid", group->count > 1 ? "s" : "");
	for (int range = 0; range < RANGES_SHOWN && next < group->count; range++) {
		long first = number_of(members[next++], ranks), last = first;

		while (next < group->count && number_of(members[next], ranks) == last + 1)
			last = number_of(members[next++], ranks);
		tool_append(text, PHRASE_SIZE, "%s%ld", range ? "," : "", first);
		if (last > first)
			tool_append(text, PHRASE_SIZE, "-%ld", last);
	}
	if (next < group->count)
		tool_append(text, PHRASE_SIZE, " and %zu more", group->count - next);
	if (ranks && group->count == 1)
		tool_append(text, PHRASE_SIZE, " (pid %d)", members[0]->pid);
	return text;
}

const char *name_peer(const struct peer *peer, char text[PHRASE_SIZE])
{
	const struct member *member = peer->member;

	if (member)
		return name_group(&(struct group){ &member, 1 }, text);
	*text = '\0';
	if (peer->pid)
		tool_append(text, PHRASE_SIZE, "pid %d on ", peer->pid);
	tool_append(text, PHRASE_SIZE, "%s", peer->host);
	return text;
}

const char *name_hosts(const struct group *group, char text[PHRASE_SIZE])
{
	const char *shown[HOSTS_SHOWN];
	size_t count = 0;

	*text = '\0';
	for (size_t i = 0; i < group->count; i++) {
		for (size_t k = 0; k < group->members[i]->peer_count; k++) {
			const struct peer *peer = &group->members[i]->peers[k];
			bool known = peer->member;

			for (size_t n = 0; n < count; n++)
				known |= strcmp(shown[n], peer->host) == 0;
			if (known)
				continue;
			if (count == HOSTS_SHOWN) {
				tool_append(text, PHRASE_SIZE, " and more");
				return text;
			}
			tool_append(text, PHRASE_SIZE, "%s%s", count ? ", " : "", peer->host);
			shown[count++] = peer->host;
		}
	}
	return text;
}
