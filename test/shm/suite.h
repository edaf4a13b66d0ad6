/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of what is particular to the shared-memory provider. */
#ifndef TEST_SHM_SUITE_H
#define TEST_SHM_SUITE_H

#include "conformance/fixture.h"

#include <check.h>

extern struct side *const a, *const b;

/* The same sequence in every run. */
uint32_t next_random(void);
int count_descriptors(void);
/* Of the mappings whose name holds `name`. */
int count_mappings(const char *name, size_t *resident);

void add_peer_tests(TCase *tcase);
void add_cost_tests(TCase *tcase);
void add_path_tests(TCase *tcase);

#endif
