/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the status sockets of one process, and reads a report from each. Only sockets that the
 * process itself holds are contacted. All is read before anything is printed, so a slow reader of
 * our output never keeps the process waiting.
 */
#include "process.h"

#include "base/status.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	MAX_REPORT = 256 << 20,
	READ_SIZE = 1 << 16,
	LISTENING = 1 << 16, /* in the Flags column of /proc/net/unix */
};

struct request {
	pid_t pid;
	const char *name;
	int fd;
	bool inherited; /* the socket is the parent's, and the process has only a copy of it */
	size_t size, capacity;
	struct answer *answer;
};

static const char *proc_path(pid_t pid, const char *name)
{
	static char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return path;
}

/* The letter by which the kernel gives the process's state, or 0 if there is no such process. */
static char state_of(pid_t pid)
{
	FILE *file = fopen(proc_path(pid, "status"), "re");
	char line[WORD_SIZE];
	char state = 0;

	while (file && !state && fgets(line, sizeof(line), file))
		sscanf(line, "State: %c", &state);
	if (file)
		fclose(file);
	return state;
}

/* Abstract sockets belong to a network namespace. */
static void enter_network_of(pid_t pid)
{
	int fd = open(proc_path(pid, "ns/net"), O_RDONLY | O_CLOEXEC);
	struct stat theirs, ours;

	if (fd < 0)
		return;

	bool reachable = fstat(fd, &theirs) || stat("/proc/self/ns/net", &ours) ||
			 theirs.st_ino == ours.st_ino || !setns(fd, CLONE_NEWNET);

	close(fd);
	if (!reachable)
		tool_fail("process %d is in another network namespace; run datinfo there, as with "
			  "nsenter -t %d -U -n --preserve-credentials",
			  pid, pid);
}

static bool holds_socket(const glob_t *descriptors, const char *inode)
{
	char wanted[64], target[64];

	snprintf(wanted, sizeof(wanted), "socket:[%s]", inode);
	for (size_t i = 0; i < descriptors->gl_pathc; i++) {
		ssize_t length = readlink(descriptors->gl_pathv[i], target, sizeof(target));

		if (length == (ssize_t)strlen(wanted) && memcmp(target, wanted, length) == 0)
			return true;
	}
	return false;
}

static void connect_to(struct request *request)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const struct timeval limit = { .tv_sec = tool_timeout };
	size_t length = strlen(request->name);
	struct ucred owner;
	socklen_t size = sizeof(owner);

	memcpy(address.sun_path + 1, request->name, length);
	request->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* The send timeout also applies to connect(), which waits if the backlog is full. */
	if (request->fd < 0 ||
	    setsockopt(request->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
	    connect(request->fd, (struct sockaddr *)&address,
		    offsetof(struct sockaddr_un, sun_path) + 1 + length) ||
	    getsockopt(request->fd, SOL_SOCKET, SO_PEERCRED, &owner, &size))
		tool_fail("cannot reach it: %m");
	request->inherited = owner.pid != request->pid;
}

/* Returns false at the end of the report. */
static bool read_more(struct request *request, double deadline)
{
	struct pollfd readable = { .fd = request->fd, .events = POLLIN };
	struct answer *answer = request->answer;
	double left = deadline - tool_now();

	if (left <= 0 || poll(&readable, 1, (int)(left / 1000) + 1) == 0)
		tool_fail("no %s in %ld s: a thread is stuck inside the library or a driver, or in "
			  "a CNO's agent; gdb -p %d shows where",
			  request->size ? "end to its answer" : "answer", tool_timeout,
			  request->pid);
	if (request->size > MAX_REPORT)
		tool_fail("its answer is over %d MiB", MAX_REPORT >> 20);
	if (request->capacity - request->size <= READ_SIZE) {
		char *larger = tool_alloc(2, request->capacity);

		memcpy(larger, answer->text, request->size);
		free(answer->text);
		answer->text = larger;
		request->capacity *= 2;
	}

	ssize_t got = read(request->fd, answer->text + request->size, READ_SIZE);

	request->size += MAX(got, 0);
	return got > 0;
}

static void ask(void *argument)
{
	static const char last_line[] = "\nend\n";
	struct request *request = argument;
	double deadline = tool_now() + 1e6 * (double)tool_timeout;

	connect_to(request);
	if (request->inherited)
		return;
	while (read_more(request, deadline))
		continue;
	if (!request->size)
		tool_fail("it did not answer user %u; run datinfo as the user of the process",
			  geteuid());
	if (request->size < strlen(last_line) ||
	    strcmp(request->answer->text + request->size - strlen(last_line), last_line) != 0)
		tool_fail("its answer was cut short");
}

/* Returns null for a socket that is not the process's own. */
static struct answer *fetch_one(pid_t pid, const char *name)
{
	struct answer *answer = tool_alloc(1, sizeof(*answer));
	struct request request = { pid, name, -1, .capacity = READ_SIZE, .answer = answer };

	answer->text = tool_alloc(1, request.capacity);
	answer->complete = tool_try(ask, &request, &answer->failure);
	if (request.fd >= 0)
		close(request.fd);
	if (request.inherited) {
		free_answers(answer);
		return NULL;
	}

	/* A line that was cut short could show a wrong number. */
	char *last_break = strrchr(answer->text, '\n');

	*(last_break ? last_break : answer->text) = '\0';
	return answer;
}

static void check_process(pid_t pid)
{
	char state = state_of(pid);

	if (!state)
		tool_fail("there is no process %d", pid);
	if (state == 'T' || state == 't')
		tool_fail(
			"process %d is stopped, so it cannot answer; continue it (kill -CONT %d), "
			"or detach its debugger",
			pid, pid);
	if (access(proc_path(pid, "fd"), R_OK | X_OK))
		tool_fail("process %d belongs to another user, or has forbidden inspection", pid);
}

struct answer *fetch_answers(pid_t pid)
{
	struct answer *answers = NULL, **last = &answers;
	glob_t descriptors;
	char line[512];

	check_process(pid);
	enter_network_of(pid);
	glob(proc_path(pid, "fd/*"), GLOB_NOSORT, NULL, &descriptors);

	FILE *sockets = fopen(proc_path(pid, "net/unix"), "re");

	while (sockets && fgets(line, sizeof(line), sockets)) {
		char flags[16], inode[24], name[100];

		if (sscanf(line, "%*s %*s %*s %15s %*s %*s %23s @%99s", flags, inode, name) != 3 ||
		    !(strtoul(flags, NULL, 16) & LISTENING) ||
		    strncmp(name, DAPL_STATUS_PREFIX, strlen(DAPL_STATUS_PREFIX)) != 0 ||
		    !holds_socket(&descriptors, inode))
			continue;
		*last = fetch_one(pid, name);
		if (*last)
			last = &(*last)->next;
	}
	if (sockets)
		fclose(sockets);
	globfree(&descriptors);
	if (!answers)
		tool_fail(
			"process %d has no adapter open, or uses a DAT library that cannot be asked",
			pid);
	return answers;
}

void free_answers(struct answer *answers)
{
	for (struct answer *next; answers; answers = next) {
		next = answers->next;
		free(answers->text);
		free(answers);
	}
}
