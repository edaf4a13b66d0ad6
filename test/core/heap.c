/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/heap.h"

#include "core/base.h"

#include <stdlib.h>

enum {
	NODES = 100
};

static int64_t smallest(const struct dapl_heap_node *nodes, const bool *present)
{
	int64_t least = DAPL_NEVER;

	for (int i = 0; i < NODES; i++)
		if (present[i] && nodes[i].key < least)
			least = nodes[i].key;
	return least;
}

START_TEST(top_is_the_smallest_after_any_change)
{
	struct dapl_heap heap = { 0 };
	struct dapl_heap_node nodes[NODES] = { 0 };
	bool present[NODES] = { false };
	unsigned seed = _i;

	for (int step = 0; step < 5000; step++) {
		int action = rand_r(&seed) % 4;
		ptrdiff_t i = action == 0 && heap.top ? heap.top - nodes : rand_r(&seed) % NODES;

		present[i] = action > 1;
		if (present[i])
			dapl_heap_put(&heap, &nodes[i], rand_r(&seed) % 300);
		else
			dapl_heap_remove(&heap, &nodes[i]);
		if ((heap.top ? heap.top->key : DAPL_NEVER) != smallest(nodes, present))
			ck_abort_msg("wrong top after step %d", step);
	}
	for (int i = 0; i < NODES; i++)
		ck_assert_int_eq(nodes[i].from != NULL, present[i]);
}
END_TEST

TCase *heap_tests(void)
{
	TCase *tests = tcase_create("heap");

	tcase_add_loop_test(tests, top_is_the_smallest_after_any_change, 1, 6);
	return tests;
}
