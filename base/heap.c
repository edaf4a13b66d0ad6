/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/heap.h"

static void attach(struct dapl_heap_node **from, struct dapl_heap_node *node)
{
	*from = node;
	if (node)
		node->from = from;
}

/* Joins two trees. The caller sets the result's sibling and attaches it. */
static struct dapl_heap_node *meld(struct dapl_heap_node *a, struct dapl_heap_node *b)
{
	if (!a || !b)
		return a ? a : b;

	struct dapl_heap_node *parent = b->key < a->key ? b : a;
	struct dapl_heap_node *child = parent == a ? b : a;

	attach(&child->sibling, parent->child);
	attach(&parent->child, child);
	return parent;
}

/* Two passes, pairs and then back again, are what make removal logarithmic. */
static struct dapl_heap_node *meld_siblings(struct dapl_heap_node *first)
{
	struct dapl_heap_node *pairs = NULL;
	struct dapl_heap_node *tree = NULL;

	while (first) {
		struct dapl_heap_node *second = first->sibling;
		struct dapl_heap_node *rest = second ? second->sibling : NULL;
		struct dapl_heap_node *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct dapl_heap_node *rest = pairs->sibling;

		tree = meld(tree, pairs);
		pairs = rest;
	}
	return tree;
}

static void add_tree(struct dapl_heap *heap, struct dapl_heap_node *tree)
{
	attach(&heap->top, meld(heap->top, tree));
	if (heap->top)
		heap->top->sibling = NULL;
}

void dapl_heap_remove(struct dapl_heap *heap, struct dapl_heap_node *node)
{
	if (!node->from)
		return;
	attach(node->from, node->sibling);
	add_tree(heap, meld_siblings(node->child));
	node->from = NULL;
}

void dapl_heap_put(struct dapl_heap *heap, struct dapl_heap_node *node, int64_t key)
{
	dapl_heap_remove(heap, node);
	*node = (struct dapl_heap_node){ .key = key };
	add_tree(heap, node);
}
