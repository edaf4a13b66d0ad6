/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What /proc says. Nothing here allocates or is a cancellation point, so it may be called with
 * locks held, and from inside a malloc hook. Where /proc is absent, every file reads as empty.
 */
#ifndef DAPL_PROC_H
#define DAPL_PROC_H

#include "base/util.h"

#include <sys/types.h>

/* Return false to stop reading. A line has no newline, and is cut short if it is very long. */
typedef bool dapl_line_fn(const char *line, void *context);

/* False if the file could not be read. */
bool dapl_proc_read(const char *path, dapl_line_fn *take, void *context);

/* Whether the thread is known to be stopped, frozen or dead, and so is not inside a system call. */
bool dapl_thread_is_stopped(pid_t thread);

/* Equal for two processes only if a process id means the same to both. 0 if it is unknown. */
uint64_t dapl_pid_namespace(void);

#endif
