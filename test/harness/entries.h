/* SPDX-License-Identifier: BSD-2-Clause */
/* For counting a process's descriptors, threads and mappings in /proc. */
#ifndef TEST_HARNESS_ENTRIES_H
#define TEST_HARNESS_ENTRIES_H

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline int count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	if (!directory)
		abort();
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count;
}

/* Counts the mappings of shared memory files and of RDMA devices. */
static inline int count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	if (!maps)
		abort();
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "/memfd:") || strstr(line, "/SYSV") ||
			 strstr(line, "/dev/infiniband/");
	fclose(maps);
	return count;
}

#endif
