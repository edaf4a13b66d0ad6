/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/proc.h"

#include "base/compat.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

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
	syscall(SYS_close, file);
	return size >= 0;
}

/* Reads a number, and steps over the character that follows it. */
static uint64_t take_number(const char **text, int base)
{
	char *end;
	uint64_t number = strtoull(*text, &end, base);

	*text = *end ? end + 1 : end;
	return number;
}

bool dapl_vma_parse(const char *line, struct dapl_vma *vma)
{
	vma->start = take_number(&line, 16);
	vma->end = take_number(&line, 16);
	if (strnlen(line, 5) < 5)
		return false;
	vma->protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
			  (line[2] == 'x' ? PROT_EXEC : 0);
	vma->shared = line[3] == 's';
	line += 5;
	vma->offset = take_number(&line, 16);

	unsigned major_number = take_number(&line, 16);

	vma->device = makedev(major_number, take_number(&line, 16));
	vma->inode = take_number(&line, 10);
	vma->name = line + strspn(line, " ");
	return true;
}

static bool take_state(const char *line, void *stopped)
{
	/* The state follows the program's name, which is in brackets and may hold brackets too. */
	const char *end = strrchr(line, ')');

	*(bool *)stopped = end && end[1] && end[2] && strchr("TtZX", end[2]);
	return true;
}

bool dapl_thread_is_stopped(pid_t process, pid_t thread)
{
	char path[64];
	bool stopped = false;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", process, thread);
	dapl_proc_read(path, take_state, &stopped);
	return stopped;
}
