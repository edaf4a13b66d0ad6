/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a function in a child process, so that a provider that crashes or hangs does no harm. */
#include "datinfo.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct shared {
	bool returned;
	_Alignas(max_align_t) char data[];
};

/* A child that is stuck in a driver may not die at once, so it is not waited for after a kill. */
static enum status await(const struct shared *shared, pid_t child, long seconds,
			 struct tool_failure *failure)
{
	double deadline = tool_now() + (double)seconds * 1e6;
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		if (tool_now() > deadline) {
			kill(child, SIGKILL);
			snprintf(failure->text, sizeof(failure->text), "no answer in %ld s",
				 seconds);
			return STATUS_TIMED_OUT;
		}
		tool_sleep(0.002);
	}
	if (shared->returned && !WIFSIGNALED(status))
		return STATUS_OK;
	snprintf(failure->text, sizeof(failure->text), "%s",
		 WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
				     : "the provider ended the process");
	return STATUS_CRASHED;
}

enum status run_in_child(void (*body)(void *), void *data, size_t size, long seconds,
			 struct tool_failure *failure)
{
	struct shared *shared = mmap(NULL, sizeof(*shared) + size, PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		tool_fail("mmap: %m");
	memcpy(shared->data, data, size);

	pid_t child = tool_fork();

	if (child == 0) {
		/* uDAPL 2.1's providers log to standard output, which would spoil the report. */
		dup2(STDERR_FILENO, STDOUT_FILENO);
		/* A failure must not unwind into a tool_try() that the parent had entered. */
		shared->returned = tool_try(body, shared->data, NULL);
		exit(EXIT_SUCCESS);
	}

	enum status status = await(shared, child, seconds, failure);

	memcpy(data, shared->data, size);
	munmap(shared, sizeof(*shared) + size);
	return status;
}
