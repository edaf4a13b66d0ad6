/* SPDX-License-Identifier: BSD-2-Clause */
/* For counting a process's descriptors and threads in /proc. */
#ifndef TEST_HARNESS_ENTRIES_H
#define TEST_HARNESS_ENTRIES_H

#include <dirent.h>
#include <stdlib.h>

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

#endif
