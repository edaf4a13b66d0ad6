/* SPDX-License-Identifier: BSD-2-Clause */
/* Intrusive circular lists. A zeroed link is on no list; a head needs dapl_list_init(). */
#ifndef DAPL_LIST_H
#define DAPL_LIST_H

#include "base/util.h"

struct dapl_list {
	struct dapl_list *next, *prev;
};

#define DAPL_LIST_INIT(head)                                                                       \
	{                                                                                          \
		&(head), &(head)                                                                   \
	}

/* The body may remove `item`, but no other. */
#define dapl_list_for_each(item, head)                                                             \
	for (struct dapl_list * (item) = (head)->next, *item##_next = (item)->next;                \
	     (item) != (head); (item) = item##_next, item##_next = (item)->next)

static inline void dapl_list_init(struct dapl_list *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool dapl_list_empty(const struct dapl_list *head)
{
	return head->next == head;
}

static inline bool dapl_list_linked(const struct dapl_list *link)
{
	return link->next != NULL;
}

static inline void dapl_list_append(struct dapl_list *head, struct dapl_list *link)
{
	link->next = head;
	link->prev = head->prev;
	head->prev->next = link;
	head->prev = link;
}

/* Does nothing to a link that is on no list. */
static inline void dapl_list_remove(struct dapl_list *link)
{
	if (!link->next)
		return;
	link->prev->next = link->next;
	link->next->prev = link->prev;
	link->next = NULL;
	link->prev = NULL;
}

/* Removes and returns the first link, or NULL. */
static inline struct dapl_list *dapl_list_pop(struct dapl_list *head)
{
	struct dapl_list *first = head->next;

	if (first == head)
		return NULL;
	head->next = first->next;
	head->next->prev = head;
	first->next = NULL;
	first->prev = NULL;
	return first;
}

#endif
