/* SPDX-License-Identifier: BSD-2-Clause */
/* The suites of the `reliability` program, and what its command line says of the provider. */
#ifndef RELIABILITY_SUITES_H
#define RELIABILITY_SUITES_H

#include "node.h"

#include <check.h>

extern struct options {
	int light;     /* fewer repetitions, for an emulated machine */
	int pins;      /* registration counts against RLIMIT_MEMLOCK */
	int probe;     /* only work in flight shows that a peer has died */
	int open_late; /* a child cannot use the adapter if its parent has opened it */
	int crowd;     /* how many processes connect to one at once; 0 for a few */
	uint64_t seed;
} options;

/* Adds a test that runs once for each `_i` below `cases`, unless --except names it. */
void add_test(TCase *tests, const TTest *test, int cases);

/* Saves each child the time to load the provider, unless --open-late forbids it. */
void prepare_to_fork(void);

void add_faults(TCase *tests);
void add_ledger(TCase *tests);
void add_storms(TCase *tests);
void add_exhaustion(TCase *tests);
void add_races(TCase *tests);
void add_guest(TCase *tests);

#endif
