/* SPDX-License-Identifier: BSD-2-Clause */
#include "capture.h"
#include "require.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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

int captured_count(const char *text)
{
	int count = 0;

	for (const char *at = captured_stderr(); (at = strstr(at, text)); at++)
		count++;
	return count;
}

int captured_lines(void)
{
	return captured_count("\n");
}
