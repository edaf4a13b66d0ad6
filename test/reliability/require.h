/* SPDX-License-Identifier: BSD-2-Clause */
/* What the reliability tests add to the harness: random numbers, and counting. */
#ifndef RELIABILITY_REQUIRE_H
#define RELIABILITY_REQUIRE_H

#include "harness/peer.h"
#include "harness/require.h"

#include <dat2/udat.h>

enum {
	SECOND = 1000 * MS,
	/* What takes longer than this has hung. */
	HANG_TIMEOUT = 60 * SECOND,
};

uint32_t random_below(uint64_t *state, uint32_t limit);

/* What the process holds. */
struct resources {
	int descriptors, threads;
	int mappings; /* of shared memory and of devices */
};

struct resources count_resources(void);
/* Whether it holds the same as before. A joined thread may stay in /proc for a moment. */
bool resources_are(struct resources before);
void require_resources(struct resources before);

#endif
