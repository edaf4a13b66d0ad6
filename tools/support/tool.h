/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every tool shares: failure, decoded names, time and progress.
 *
 * No tool_* function returns a failure unless it says so. It calls tool_fail(), which leaves the
 * thread's innermost tool_try(), or ends the process if there is none. Objects belong to a scope
 * (scope.h), so nothing leaks on the way out.
 */
#ifndef TOOLS_SUPPORT_TOOL_H
#define TOOLS_SUPPORT_TOOL_H

#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>
#include <stdbool.h>
#include <sys/param.h>

#define TOOL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TOOL_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* Calls a DAT function, and fails with its name and the decoded result. */
#define TOOL_CALL(function, ...) tool_check(function(__VA_ARGS__), #function)

enum {
	TOOL_MAX_TIMEOUT = 4000 /* seconds; a DAT_TIMEOUT holds little more */
};

struct tool_failure {
	char text[768];
};

/* The seconds that a connected peer may keep us waiting; --timeout sets it. */
extern long tool_timeout;

_Noreturn void tool_fail(const char *format, ...) TOOL_PRINTF(1);
void tool_check(DAT_RETURN ret, const char *what);
/* False if body failed. The reason goes to `failure`, or to standard error if that is null. */
bool tool_try(void (*body)(void *), void *argument, struct tool_failure *failure);

/* The result lasts until the thread's next call. */
const char *tool_strerror(DAT_RETURN ret);
const char *tool_event_name(int number);
const char *tool_status_name(DAT_DTO_COMPLETION_STATUS status);

/* Returns zeroed memory, which the caller frees. */
void *tool_alloc(size_t count, size_t size);
/* As reallocarray(). What is added is not zeroed. */
void *tool_resize(void *memory, size_t count, size_t size);

/* Adds to a string in a buffer of `size` bytes, as far as that fits. Returns where it began. */
char *tool_append(char *text, size_t size, const char *format, ...) TOOL_PRINTF(3);

/* As fork(), but the child dies with its parent. */
pid_t tool_fork(void);

/* Raises the soft limit to the hard one, since most providers need descriptors for connections. */
void tool_raise_descriptor_limit(void);

/* Microseconds on the monotonic clock. */
double tool_now(void);
void tool_sleep(double seconds);

/*
 * Keeps a line of progress on standard error, if that is a terminal and a second has passed. The
 * call with done == total removes it. For one thread at a time.
 */
void tool_progress(const char *what, long done, long total);

/* Numbers of up to 8 bytes on a wire, at any alignment. */
void tool_put(uint8_t *at, size_t size, uint64_t value, bool little_endian);
uint64_t tool_get(const uint8_t *at, size_t size, bool little_endian);

static inline void tool_put_be32(uint8_t *at, uint32_t value)
{
	tool_put(at, 4, value, false);
}

static inline uint32_t tool_get_be32(const uint8_t *at)
{
	return (uint32_t)tool_get(at, 4, false);
}

#endif
