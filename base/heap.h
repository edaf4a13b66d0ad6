/* SPDX-License-Identifier: BSD-2-Clause */
/* An intrusive pairing heap, smallest key first. It never allocates; zeroed memory is empty. */
#ifndef DAPL_HEAP_H
#define DAPL_HEAP_H

#include "base/util.h"

struct dapl_heap_node {
	int64_t key;
	struct dapl_heap_node *child, *sibling;
	struct dapl_heap_node **from; /* the pointer to this node; NULL outside a heap */
};

struct dapl_heap {
	struct dapl_heap_node *top;
};

/* Inserts the node, or moves it if it is already there. */
void dapl_heap_put(struct dapl_heap *heap, struct dapl_heap_node *node, int64_t key);

/* Does nothing to a node that is not there. */
void dapl_heap_remove(struct dapl_heap *heap, struct dapl_heap_node *node);

#endif
