/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads reports from status sockets, all at once, so that one that is silent holds up no other. All
 * is read before anything is printed, so a slow reader of our output never keeps a process waiting.
 */
#include "process.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_REPORT = 256 << 20,
	READ_SIZE = 1 << 16,
	RETRY_MS = 20, /* nothing announces that a full backlog has room again */
};

struct inquiry *new_inquiry(pid_t pid, const char *name)
{
	struct inquiry *inquiry = tool_alloc(1, sizeof(*inquiry));

	*inquiry = (struct inquiry){ .pid = pid, .outcome = PENDING, .fd = -1, .capacity = 1 };
	inquiry->text = tool_alloc(1, inquiry->capacity);
	snprintf(inquiry->name, sizeof(inquiry->name), "%s", name);
	return inquiry;
}

void free_inquiries(struct inquiry *list)
{
	for (struct inquiry *next; list; list = next) {
		next = list->next;
		free(list->text);
		free(list);
	}
}

static void hang_up(struct inquiry *inquiry)
{
	if (inquiry->fd >= 0)
		close(inquiry->fd);
	inquiry->fd = -1;
}

static void finish(struct inquiry *inquiry, enum outcome outcome)
{
	/* A line that was cut short could show a wrong number. */
	char *last_break = memrchr(inquiry->text, '\n', inquiry->size);

	*(last_break ? last_break : inquiry->text) = '\0';
	inquiry->size = 0;
	inquiry->outcome = outcome;
	hang_up(inquiry);
}

static TOOL_PRINTF(2) void give_up(struct inquiry *inquiry, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(inquiry->failure.text, sizeof(inquiry->failure.text), format, args);
	va_end(args);
	finish(inquiry, INCOMPLETE);
}

static void call(struct inquiry *inquiry)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(inquiry->name);
	struct ucred owner;
	socklen_t size = sizeof(owner);

	if (!enter_network_of(inquiry->pid)) {
		give_up(inquiry,
			"it is in another network namespace; run datinfo there, as with "
			"nsenter -t %d -U -n --preserve-credentials",
			inquiry->pid);
		return;
	}
	memcpy(address.sun_path + 1, inquiry->name, length);
	inquiry->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	bool connected = inquiry->fd >= 0 &&
			 !connect(inquiry->fd, (struct sockaddr *)&address,
				  offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
			 !getsockopt(inquiry->fd, SOL_SOCKET, SO_PEERCRED, &owner, &size);

	if (connected ? owner.pid != inquiry->pid : errno == ECONNREFUSED)
		finish(inquiry, ABSENT);
	else if (!connected && errno == EAGAIN)
		hang_up(inquiry);
	else if (!connected)
		give_up(inquiry, "cannot reach it: %m");
}

static void read_more(struct inquiry *inquiry)
{
	static const char last_line[] = "\nend\n";
	const size_t last = strlen(last_line);

	if (inquiry->capacity - inquiry->size <= READ_SIZE) {
		inquiry->capacity = 2 * inquiry->capacity + READ_SIZE;
		inquiry->text = tool_resize(inquiry->text, inquiry->capacity, 1);
	}

	ssize_t got = read(inquiry->fd, inquiry->text + inquiry->size, READ_SIZE);

	inquiry->size += MAX(got, 0);
	if (inquiry->size > MAX_REPORT)
		give_up(inquiry, "its answer is over %d MiB", MAX_REPORT >> 20);
	else if (got > 0 || (got < 0 && errno == EAGAIN))
		return;
	else if (!inquiry->size)
		give_up(inquiry,
			"it did not answer user %u; run datinfo as the user of the process",
			geteuid());
	else if (inquiry->size < last ||
		 memcmp(inquiry->text + inquiry->size - last, last_line, last) != 0)
		give_up(inquiry, "its answer was cut short");
	else
		finish(inquiry, COMPLETE);
}

/* Gives each inquiry a slot. Returns whether any is still pending. */
static bool prepare(struct inquiry *list, struct pollfd *slot)
{
	bool pending = false;

	for (; list; list = list->next) {
		if (list->outcome == PENDING && list->fd < 0)
			call(list);
		*slot++ = (struct pollfd){ .fd = list->fd, .events = POLLIN };
		pending |= list->outcome == PENDING;
	}
	return pending;
}

double inquire(struct inquiry *list)
{
	size_t count = 0;

	for (const struct inquiry *each = list; each; each = each->next)
		count++;

	struct pollfd *slots = tool_alloc(count, sizeof(*slots));
	double progress = 0;

	while (prepare(list, slots)) {
		const struct pollfd *slot = slots;

		if (poll(slots, count, RETRY_MS) > 0 || progress == 0)
			progress = tool_now();
		else if (tool_now() - progress > 1e6 * (double)tool_timeout)
			break;
		for (struct inquiry *each = list; each; each = each->next)
			if (slot++->revents)
				read_more(each);
	}
	free(slots);
	for (; list; list = list->next)
		if (list->outcome == PENDING)
			give_up(list,
				"no %s in %ld s: it is frozen, or a thread is stuck inside the library, a "
				"driver or a CNO's agent; gdb -p %d shows where",
				list->size ? "end to its answer" : "answer", tool_timeout,
				list->pid);
	return progress;
}
