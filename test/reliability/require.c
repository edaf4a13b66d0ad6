/* SPDX-License-Identifier: BSD-2-Clause */
#include "require.h"
#include "harness/entries.h"

#include <unistd.h>

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)(*state >> 33) % limit;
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
