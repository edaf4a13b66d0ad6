/* SPDX-License-Identifier: BSD-2-Clause */
/* What every layer needs of an adapter: its names, its objects and its counters. */
#include "common/object/object.h"

/* The registry exports this for providers, though no header declares it. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *translated);

DAT_IA_HANDLE dapl_ia_handle(struct dapl_ia *ia)
{
	DAT_IA_HANDLE handle = NULL;

	return dats_get_ia_handle(ia, &handle) == DAT_SUCCESS ? handle : ia;
}

const char *dapl_ia_name(const struct dapl_ia *ia)
{
	return ia->entry->info.ia_name;
}

bool dapl_ia_is_locked(const struct dapl_ia *ia)
{
	return pthread_equal(atomic_load_explicit(&ia->owner, memory_order_relaxed),
			     pthread_self());
}

static void *next_object(struct dapl_ia *ia, DAT_HANDLE_TYPE kind, struct dapl_object *object)
{
	dapl_ia_assert_locked(ia);

	struct dapl_list *link = object ? object->link.next : ia->objects[kind].next;

	return link == &ia->objects[kind] ? NULL : container_of(link, struct dapl_object, link);
}

struct dapl_ep *dapl_ia_next_ep(struct dapl_ia *ia, struct dapl_ep *ep)
{
	return next_object(ia, DAT_HANDLE_TYPE_EP, (struct dapl_object *)ep);
}

struct dapl_evd *dapl_ia_next_evd(struct dapl_ia *ia, struct dapl_evd *evd)
{
	return next_object(ia, DAT_HANDLE_TYPE_EVD, (struct dapl_object *)evd);
}

void dapl_count_add(struct dapl_ia *ia, DAT_IA_COUNTERS counter, uint64_t amount)
{
	atomic_fetch_add_explicit(&ia->counters[counter], amount, memory_order_relaxed);
}
