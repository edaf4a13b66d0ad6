/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/object/object.h"

#include "base/lock.h"
#include "common/object/calls.h"
#include "common/ia.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

enum {
	QUARANTINE = 256,
	CACHE_LINE = 64,
};

struct slab {
	struct dapl_list resting; /* oldest first */
	size_t count;
	size_t size;
};

const char dapl_tags[DAPL_KINDS];

/* Guards the slabs and every list of objects. Nothing allocates under it: malloc may be hooked. */
static struct dapl_lock objects_lock;
static struct slab slabs[DAPL_KINDS];
static struct dapl_list adapters = DAPL_LIST_INIT(adapters);
static uint32_t last_id;

/* The IA counters for the making and freeing of each kind; both 0 where there are none. */
static const struct {
	DAT_IA_COUNTERS made, freed;
} counters[DAPL_KINDS] = {
	[DAT_HANDLE_TYPE_PZ] = { DCNT_IA_PZ_CREATE, DCNT_IA_PZ_FREE },
	[DAT_HANDLE_TYPE_LMR] = { DCNT_IA_LMR_CREATE, DCNT_IA_LMR_FREE },
	[DAT_HANDLE_TYPE_RMR] = { DCNT_IA_RMR_CREATE, DCNT_IA_RMR_FREE },
	[DAT_HANDLE_TYPE_PSP] = { DCNT_IA_PSP_CREATE, DCNT_IA_PSP_FREE },
	[DAT_HANDLE_TYPE_RSP] = { DCNT_IA_RSP_CREATE, DCNT_IA_RSP_FREE },
	[DAT_HANDLE_TYPE_EVD] = { DCNT_IA_EVD_CREATE, DCNT_IA_EVD_FREE },
	[DAT_HANDLE_TYPE_EP] = { DCNT_IA_EP_CREATE, DCNT_IA_EP_FREE },
	[DAT_HANDLE_TYPE_SRQ] = { DCNT_IA_SRQ_CREATE, DCNT_IA_SRQ_FREE },
};

void *dapl_object_new(struct dapl_ia *ia, DAT_HANDLE_TYPE kind, size_t size)
{
	struct slab *slab = &slabs[kind];
	struct dapl_object *object = NULL;

	size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;

	dapl_lock(&objects_lock);
	if (!slab->size) {
		dapl_list_init(&slab->resting);
		slab->size = size;
	}
	if (slab->count > QUARANTINE) {
		object = container_of(dapl_list_pop(&slab->resting), struct dapl_object, link);
		slab->count--;
	}
	last_id = last_id == UINT32_MAX ? 1 : last_id + 1;
	uint32_t id = last_id;
	dapl_unlock(&objects_lock);

	if (!object)
		object = aligned_alloc(CACHE_LINE, size);
	if (!object)
		return NULL;

	/* Even now, a stale handle must find a provider in the first word. */
	size_t first_word = sizeof(object->provider);

	ASAN_UNPOISON_MEMORY_REGION(object, size);
	memset((char *)object + first_word, 0, size - first_word);
	object->provider = &dapl_provider_template;
	object->ia = ia ? ia : (struct dapl_ia *)object;
	object->id = id;
	object->kind = kind;
	if (ia) {
		dapl_count(ia, DCNT_IA_MEM_ALLOC);
		ia->counters[DCNT_IA_MEM_ALLOC_DATA] += size;
	}
	return object;
}

DAT_HANDLE dapl_object_publish(struct dapl_object *object)
{
	struct dapl_ia *ia = object->ia;
	DAT_HANDLE_TYPE kind = object->kind;

	dapl_lock(&objects_lock);
	object->provider = &ia->entry->table;
	object->tag = &dapl_tags[kind];
	dapl_list_append(kind == DAT_HANDLE_TYPE_IA ? &adapters : &ia->objects[kind],
			 &object->link);
	dapl_unlock(&objects_lock);

	if (counters[kind].freed)
		dapl_count(ia, counters[kind].made);
	return object;
}

/* The entry's table may be freed with the entry, so a dead handle points at a static one. */
static void invalidate(struct dapl_object *object)
{
	object->tag = NULL;
	object->provider = &dapl_provider_template;
}

void dapl_object_retire(struct dapl_object *object)
{
	if (!object->tag)
		return;

	dapl_lock(&objects_lock);
	invalidate(object);
	dapl_list_remove(&object->link);
	dapl_unlock(&objects_lock);

	dapl_count(object->ia, DCNT_IA_MEM_FREE);
	if (counters[object->kind].freed)
		dapl_count(object->ia, counters[object->kind].freed);
}

void dapl_object_free(struct dapl_object *object)
{
	struct slab *slab = &slabs[object->kind];

	dapl_object_retire(object);

	dapl_lock(&objects_lock);
	ASAN_POISON_MEMORY_REGION(object + 1, slab->size - sizeof(*object));
	dapl_list_append(&slab->resting, &object->link);
	slab->count++;
	dapl_unlock(&objects_lock);
}

void *dapl_object_first(struct dapl_ia *ia, DAT_HANDLE_TYPE kind)
{
	struct dapl_list *list = &ia->objects[kind];

	dapl_lock(&objects_lock);
	void *first =
		dapl_list_empty(list) ? NULL : container_of(list->next, struct dapl_object, link);
	dapl_unlock(&objects_lock);
	return first;
}

static void before_fork(void)
{
	dapl_lock(&objects_lock);
}

static void after_fork_in_parent(void)
{
	dapl_unlock(&objects_lock);
}

/*
 * The objects describe the parent's connections. Were the child's exit handlers to free them, they
 * would disconnect the parent, or wait for a thread that the child does not have.
 */
static void after_fork_in_child(void)
{
	static struct dapl_list inherited = DAPL_LIST_INIT(inherited);

	for (struct dapl_list *link; (link = dapl_list_pop(&adapters));) {
		struct dapl_ia *ia = container_of(link, struct dapl_ia, obj.link);

		for (int kind = 0; kind < DAPL_KINDS; kind++)
			dapl_list_for_each(item, &ia->objects[kind])
				invalidate(container_of(item, struct dapl_object, link));
		invalidate(&ia->obj);
		dapl_service_abandon(ia);
		dapl_list_append(&inherited, link);
	}
	dapl_unlock(&objects_lock);
}

void dapl_objects_guard_fork(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static struct dapl_object *any_object_from(DAT_HANDLE handle)
{
	for (int kind = 0; kind < DAPL_KIND_PEER; kind++)
		if (dapl_object_from(handle, kind))
			return handle;
	return NULL;
}

DAT_RETURN dapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	__atomic_store_n(&object->context.as_64, context.as_64, __ATOMIC_RELEASE);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (!context)
		return DAPL_BAD_ARG(2);
	context->as_64 = __atomic_load_n(&object->context.as_64, __ATOMIC_ACQUIRE);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	struct dapl_object *object = any_object_from(handle);

	if (!object)
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	if (!type)
		return DAPL_BAD_ARG(2);
	*type = object->kind;
	return DAT_SUCCESS;
}
