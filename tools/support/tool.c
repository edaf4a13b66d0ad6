/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/tool.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

struct attempt {
	jmp_buf exit;
	struct tool_failure *failure;
};

long tool_timeout = 100;

static _Thread_local struct attempt *innermost;
static _Thread_local bool progress_shown;

static void hide_progress(void)
{
	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = false;
}

void tool_fail(const char *format, ...)
{
	struct tool_failure failure;
	va_list args;

	va_start(args, format);
	vsnprintf(failure.text, sizeof(failure.text), format, args);
	va_end(args);

	hide_progress();
	if (innermost && innermost->failure)
		*innermost->failure = failure;
	else
		fprintf(stderr, "%s: Error: %s\n", program_invocation_short_name, failure.text);
	if (!innermost)
		exit(EXIT_FAILURE);
	longjmp(innermost->exit, 1);
}

void tool_check(DAT_RETURN ret, const char *what)
{
	if (ret != DAT_SUCCESS)
		tool_fail("%s: %s", what, tool_strerror(ret));
}

bool tool_try(void (*body)(void *), void *argument, struct tool_failure *failure)
{
	struct attempt attempt = { .failure = failure };
	struct attempt *outer = innermost;

	if (setjmp(attempt.exit)) {
		innermost = outer;
		return false;
	}
	innermost = &attempt;
	body(argument);
	innermost = outer;
	return true;
}

const char *tool_strerror(DAT_RETURN ret)
{
	static _Thread_local char text[128];
	const char *type;
	const char *subtype;

	if (dat_strerror(ret, &type, &subtype) == DAT_SUCCESS)
		snprintf(text, sizeof(text), "%s%s%s", type, *subtype ? " " : "", subtype);
	else
		snprintf(text, sizeof(text), "DAT status %#x", ret);
	return text;
}

#define NAME(constant)                                                                             \
	case constant:                                                                             \
		return #constant

const char *tool_event_name(int number)
{
	switch (number) {
		NAME(DAT_DTO_COMPLETION_EVENT);
		NAME(DAT_RMR_BIND_COMPLETION_EVENT);
		NAME(DAT_CONNECTION_REQUEST_EVENT);
		NAME(DAT_CONNECTION_EVENT_ESTABLISHED);
		NAME(DAT_CONNECTION_EVENT_PEER_REJECTED);
		NAME(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		NAME(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
		NAME(DAT_CONNECTION_EVENT_DISCONNECTED);
		NAME(DAT_CONNECTION_EVENT_BROKEN);
		NAME(DAT_CONNECTION_EVENT_TIMED_OUT);
		NAME(DAT_CONNECTION_EVENT_UNREACHABLE);
		NAME(DAT_IB_DTO_EVENT);
		NAME(DAT_IB_UD_CONNECTION_REQUEST_EVENT);
		NAME(DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
		NAME(DAT_IB_UD_CONNECTION_REJECT_EVENT);
		NAME(DAT_IB_UD_CONNECTION_ERROR_EVENT);
	default:
		return "an event of another kind";
	}
}

const char *tool_status_name(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
		NAME(DAT_DTO_SUCCESS);
		NAME(DAT_DTO_ERR_FLUSHED);
		NAME(DAT_DTO_ERR_LOCAL_LENGTH);
		NAME(DAT_DTO_ERR_LOCAL_EP);
		NAME(DAT_DTO_ERR_LOCAL_PROTECTION);
		NAME(DAT_DTO_ERR_BAD_RESPONSE);
		NAME(DAT_DTO_ERR_REMOTE_ACCESS);
		NAME(DAT_DTO_ERR_REMOTE_RESPONDER);
		NAME(DAT_DTO_ERR_TRANSPORT);
		NAME(DAT_DTO_ERR_RECEIVER_NOT_READY);
		NAME(DAT_DTO_ERR_PARTIAL_PACKET);
		NAME(DAT_RMR_OPERATION_FAILED);
		NAME(DAT_DTO_ERR_LOCAL_MM_ERROR);
	default:
		return "an unknown status";
	}
}

void *tool_alloc(size_t count, size_t size)
{
	void *memory = calloc(MAX(count, 1), size);

	if (!memory)
		tool_fail("no memory for %zu items of %zu bytes", count, size);
	return memory;
}

void *tool_resize(void *memory, size_t count, size_t size)
{
	memory = count <= SIZE_MAX / size ? realloc(memory, MAX(count, 1) * size) : NULL;
	if (!memory)
		tool_fail("no memory for %zu items of %zu bytes", count, size);
	return memory;
}

char *tool_append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + used, size - used, format, args);
	va_end(args);
	return text + used;
}

pid_t tool_fork(void)
{
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);

	pid_t child = fork();

	if (child < 0)
		tool_fail("fork: %m");
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

void tool_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

double tool_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

void tool_sleep(double seconds)
{
	struct timespec left = { .tv_sec = (time_t)seconds };

	left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}

void tool_progress(const char *what, long done, long total)
{
	static _Thread_local int terminal = -1;
	static _Thread_local double due;

	if (terminal < 0)
		terminal = isatty(STDERR_FILENO);
	if (!terminal)
		return;

	if (done >= total) {
		hide_progress();
		due = 0;
	} else if (due == 0) {
		due = tool_now() + 1e6;
	} else if (tool_now() >= due) {
		fprintf(stderr, "\r%s: %ld of %ld\033[K", what, done, total);
		progress_shown = true;
		due = tool_now() + 2e5;
	}
}

void tool_put(uint8_t *at, size_t size, uint64_t value, bool little_endian)
{
	for (size_t i = 0; i < size; i++, value >>= 8)
		at[little_endian ? i : size - 1 - i] = (uint8_t)value;
}

uint64_t tool_get(const uint8_t *at, size_t size, bool little_endian)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | at[little_endian ? size - 1 - i : i];
	return value;
}
