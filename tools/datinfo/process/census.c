/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds this user's processes that have a status socket. Nobody else's socket is contacted. */
#include "jobs.h"

#include "base/status.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct search {
	struct node *node;
	ino_t network;
};

static int by_inner_pid(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	if (a->pids != b->pids)
		return a->pids < b->pids ? -1 : 1;
	return a->identity.inner_pid - b->identity.inner_pid;
}

struct member *find_member(const struct node *node, ino_t pids, pid_t inner_pid)
{
	const struct member key = { .pids = pids, .identity.inner_pid = inner_pid };

	return bsearch(&key, node->members, node->count, sizeof(key), by_inner_pid);
}

static void list_own_processes(struct node *node)
{
	DIR *proc = opendir("/proc");
	size_t capacity = 64;

	if (!proc)
		tool_fail("/proc: %m");
	node->members = tool_alloc(capacity, sizeof(*node->members));
	for (struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct identity identity = pid > 0 ? identity_of(pid) : (struct identity){ 0 };

		if (!identity.state || identity.state == 'Z' || identity.user != geteuid())
			continue;
		if (node->count == capacity)
			node->members =
				tool_resize(node->members, capacity *= 2, sizeof(*node->members));
		node->members[node->count++] = (struct member){
			.pid = pid,
			.identity = identity,
			.network = namespace_of(pid, "ns/net"),
			.pids = namespace_of(pid, "ns/pid"),
		};
	}
	closedir(proc);
}

/* Anyone can take any name, and pid namespaces repeat ids, so the name is only a hint. */
static void add_socket(void *context, const char *name, const char *inode)
{
	const struct search *search = context;
	struct node *node = search->node;
	long inner_pid = strtol(name + strlen(DAPL_STATUS_PREFIX), NULL, 10);

	for (struct member *member = node->members; member < node->members + node->count;
	     member++) {
		if (member->identity.inner_pid != inner_pid || member->network != search->network)
			continue;
		/* If it forbids inspection, the inquiry will check whose the socket is. */
		if (!holds_socket(member->pid, inode) &&
		    !access(proc_path(member->pid, "fd"), R_OK | X_OK))
			continue;

		struct inquiry *inquiry = new_inquiry(member->pid, name);

		member->activity = is_stopped(&member->identity) ? STOPPED : SILENT;
		if (member->activity == STOPPED)
			inquiry->outcome = UNASKED;
		inquiry->next = node->inquiries;
		node->inquiries = inquiry;
	}
}

void take_census(struct node *node)
{
	size_t kept = 0;

	list_own_processes(node);
	for (size_t i = 0; i < node->count; i++) {
		struct search search = { node, node->members[i].network };
		size_t first = 0;

		while (node->members[first].network != search.network)
			first++;
		if (first == i)
			each_status_socket(node->members[i].pid, add_socket, &search);
	}
	for (size_t i = 0; i < node->count; i++) {
		if (node->members[i].activity == GONE)
			continue;
		node->members[i].rank = rank_of(node->members[i].pid);
		node->members[kept++] = node->members[i];
	}
	node->count = kept;
	qsort(node->members, node->count, sizeof(*node->members), by_inner_pid);
}

void free_node(struct node *node)
{
	for (size_t i = 0; i < node->count; i++)
		free(node->members[i].peers);
	free(node->members);
	free_inquiries(node->inquiries);
}
