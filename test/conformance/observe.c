/* SPDX-License-Identifier: BSD-2-Clause */
/* Ways to watch what the kernel counts for the test's own process. */
#include "suite.h"

#include <time.h>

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
