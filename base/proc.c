/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/proc.h"

#include "base/compat.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
	LINE_SIZE = 256
};

bool dapl_proc_read(const char *path, dapl_line_fn *take, void *context)
{
	int file = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char block[2048];
	char line[LINE_SIZE];
	size_t length = 0;
	bool wanted = true;
	long size = -1;

	if (file < 0)
		return false;
	while (wanted && (size = syscall(SYS_read, file, block, sizeof(block))) > 0) {
		for (long i = 0; wanted && i < size; i++) {
			if (block[i] == '\n') {
				line[length] = '\0';
				length = 0;
				wanted = take(line, context);
			} else if (length < sizeof(line) - 1) {
				line[length++] = block[i];
			}
		}
	}
	line[length] = '\0';
	if (wanted && length)
		take(line, context);
	dapl_close(file);
	return size >= 0;
}

static bool take_state(const char *line, void *stopped)
{
	/* The state follows the program's name, which is in brackets and may hold brackets too. */
	const char *end = strrchr(line, ')');

	*(bool *)stopped = end && end[1] && end[2] && strchr("TtZX", end[2]);
	return true;
}

static bool take_wait_channel(const char *line, void *frozen)
{
	*(bool *)frozen = strstr(line, "freezer") || strstr(line, "refrigerator") ||
			  strcmp(line, "get_signal") == 0;
	return false;
}

bool dapl_thread_is_stopped(pid_t thread)
{
	char path[64];
	bool stopped = false;

	snprintf(path, sizeof(path), "/proc/%d/stat", thread);
	if (!dapl_proc_read(path, take_state, &stopped))
		return kill(thread, 0) && errno == ESRCH;
	snprintf(path, sizeof(path), "/proc/%d/wchan", thread);
	if (!stopped)
		dapl_proc_read(path, take_wait_channel, &stopped);
	return stopped;
}

static bool take_boot_id(const char *line, void *id)
{
	*(uint64_t *)id = strtoull(line, NULL, 16);
	return false;
}

/* The first namespace has the same inode on every host, so the boot's random id is added. */
uint64_t dapl_pid_namespace(void)
{
	struct stat file;
	uint64_t boot = 0;

	dapl_proc_read("/proc/sys/kernel/random/boot_id", take_boot_id, &boot);
	return boot && !stat("/proc/self/ns/pid", &file) ? boot << 32 | (uint32_t)file.st_ino : 0;
}
