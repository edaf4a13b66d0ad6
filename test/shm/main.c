/* SPDX-License-Identifier: BSD-2-Clause */
#include "harness/entries.h"
#include "harness/runner.h"
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct side sides[2];
struct side *const a = &sides[0];
struct side *const b = &sides[1];

uint32_t next_random(void)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return state >> 32;
}

int count_descriptors(void)
{
	return count_entries("/proc/self/fd");
}

int count_mappings(const char *name, size_t *resident)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	char line[512];
	bool wanted = false;
	size_t kib = 0;
	int count = 0;

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, name)) {
			wanted = true;
			count++;
		} else if (wanted && !strncmp(line, "Rss:", 4)) {
			wanted = false;
			kib += strtoul(line + 4, NULL, 10);
		}
	}
	fclose(maps);
	if (resident)
		*resident = kib * KIB;
	return count;
}

static void close_sides(void)
{
	side_close(a);
	side_close(b);
}

int main(void)
{
	static const struct {
		const char *name;
		void (*add)(TCase *tcase);
	} topics[] = { { "peers", add_peer_tests },
		       { "costs", add_cost_tests },
		       { "paths", add_path_tests } };
	Suite *suite = suite_create("shm");

	ia_name = "ofa-v2-shm";
	for (int i = 0; i < COUNT_OF(topics); i++) {
		TCase *tcase = tcase_create(topics[i].name);

		tcase_add_checked_fixture(tcase, NULL, close_sides);
		tcase_set_timeout(tcase, 120);
		topics[i].add(tcase);
		suite_add_tcase(suite, tcase);
	}
	return run_suite(suite);
}
