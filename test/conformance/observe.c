/* SPDX-License-Identifier: BSD-2-Clause */
/* Ways to watch the test's own process: what it prints, and what the kernel counts for it. */
#include "suite.h"

#include <fcntl.h>
#include <time.h>

static int capture_pipe = -1;

/* A pipe is used because a file would count against the limit on file size. */
void capture_stderr(void)
{
	int ends[2];

	EQUAL(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
	EQUAL(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
	close(ends[1]);
	capture_pipe = ends[0];
}

const char *captured_stderr(void)
{
	static char text[65536];
	static size_t used;

	for (ssize_t got; (got = read(capture_pipe, text + used, sizeof(text) - 1 - used)) > 0;)
		used += got;
	return text;
}

int captured_lines(void)
{
	int lines = 0;

	for (const char *text = captured_stderr(); *text; text++)
		lines += *text == '\n';
	return lines;
}

bool thread_sleeps(pid_t thread)
{
	char path[64];
	char state = 0;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", thread, thread);

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	int fields = fscanf(file, "%*s (%*[^)]) %c", &state);
	fclose(file);
	return fields == 1 && state == 'S';
}

long proc_status(pid_t thread, const char *field)
{
	char line[256];
	long value = -1;

	snprintf(line, sizeof(line), "/proc/self/task/%d/status", thread);

	FILE *file = fopen(line, "re");

	REQUIRE(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			value = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	REQUIRE(value >= 0);
	return value;
}

int64_t thread_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}
