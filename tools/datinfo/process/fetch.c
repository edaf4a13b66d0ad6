/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks every adapter of one process. Only sockets that the process itself holds are contacted. */
#include "process.h"

#include <unistd.h>

struct search {
	pid_t pid;
	struct inquiry *list, **last;
};

static void check_process(pid_t pid)
{
	struct identity identity = identity_of(pid);

	if (!identity.state)
		tool_fail("there is no process %d", pid);
	if (is_stopped(&identity))
		tool_fail(
			"process %d is stopped, so it cannot answer; continue it (kill -CONT %d), "
			"or detach its debugger",
			pid, pid);
	if (access(proc_path(pid, "fd"), R_OK | X_OK))
		tool_fail("process %d belongs to another user, or has forbidden inspection", pid);
}

static void add_if_held(void *context, const char *name, const char *inode)
{
	struct search *search = context;

	if (!holds_socket(search->pid, inode))
		return;
	*search->last = new_inquiry(search->pid, name);
	search->last = &(*search->last)->next;
}

struct inquiry *fetch_answers(pid_t pid)
{
	struct search search = { .pid = pid, .last = &search.list };

	check_process(pid);
	each_status_socket(pid, add_if_held, &search);
	inquire(search.list);
	for (struct inquiry **link = &search.list, *each; (each = *link);) {
		if (each->outcome != ABSENT) {
			link = &each->next;
			continue;
		}
		*link = each->next;
		each->next = NULL;
		free_inquiries(each);
	}
	if (!search.list)
		tool_fail(
			"process %d has no adapter open, or uses a DAT library that cannot be asked",
			pid);
	return search.list;
}
