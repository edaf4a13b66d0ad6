/* SPDX-License-Identifier: BSD-2-Clause */
#include "require.h"
#include "harness/entries.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

bool (*after_call)(const char *call, DAT_RETURN ret);

void abort_test(const char *file, int line, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("%s:%d: process %d: %s\n", file, line, getpid(), text);
	fflush(stdout);
	abort();
}

bool must_repeat(const char *file, int line, const char *call, DAT_RETURN ret)
{
	if (after_call && after_call(call, ret))
		return true;
	if (ret != DAT_SUCCESS)
		abort_test(file, line, "%s gave %#x", call, ret);
	return false;
}

int64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * SECOND + now.tv_nsec / 1000;
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)(*state >> 33) % limit;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

pid_t fork_child(void)
{
	fflush(NULL);

	pid_t child = fork();

	REQUIRE(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

void require_clean_exit(pid_t child)
{
	int status = 0;

	REQUIRE(waitpid(child, &status, 0) == child);
	REQUIRE_THAT(status == 0, "process %d ended with status %#x", child, status);
}

struct resources count_resources(void)
{
	return (struct resources){ count_entries("/proc/self/fd"), count_entries("/proc/self/task"),
				   count_shared_mappings() };
}

bool resources_are(struct resources before)
{
	struct resources now = count_resources();

	return now.descriptors == before.descriptors && now.threads <= before.threads &&
	       now.mappings == before.mappings;
}

void require_resources(struct resources before)
{
	for (int64_t deadline = now_us() + 10 * (int64_t)SECOND; !resources_are(before);
	     usleep(MS)) {
		struct resources now = count_resources();

		REQUIRE_THAT(
			now_us() < deadline,
			"descriptors went from %d to %d, threads from %d to %d, mappings from %d to %d",
			before.descriptors, now.descriptors, before.threads, now.threads,
			before.mappings, now.mappings);
	}
}
