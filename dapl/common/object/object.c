/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory of objects, and the validity of their handles. */
#include "common/object/object.h"

#include <string.h>
#include <sys/mman.h>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#pragma weak __lsan_register_root_region
#define SCAN_FOR_POINTERS(start, size)                                                             \
	(__lsan_register_root_region ? __lsan_register_root_region(start, size) : (void)0)
#else
#define SCAN_FOR_POINTERS(start, size) ((void)(start), (void)(size))
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

enum {
	QUARANTINE = 256, /* freed objects of each kind that are kept out of use */
	CACHE_LINE = 64,
	CHUNK_SIZE = 65536,
};

struct slab {
	struct dapl_list freed; /* oldest first */
	size_t count;
	size_t size;
	char *unused; /* the rest of its latest chunk */
	size_t unused_size;
};

const char dapl_tags[DAPL_KINDS];

/* Guards the slabs and every list of objects. Nothing allocates under it: malloc may be hooked. */
static struct dapl_lock objects_lock;
static struct slab slabs[DAPL_KINDS];
static const DAT_PROVIDER *stale_table;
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

void dapl_objects_init(const DAT_PROVIDER *table)
{
	stale_table = table;
}

/*
 * Objects share no page with the heap. A forked child may lack every page that holds a byte of
 * registered memory, and it must still be able to invalidate its handles, and to refuse them.
 */
static struct dapl_object *first_of_new_chunk(struct slab *slab, size_t size)
{
	size_t bytes = DAPL_MAX(size, CHUNK_SIZE);
	char *chunk = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (chunk == MAP_FAILED) {
		dapl_errno_status(errno, "making a handle", DAT_RESOURCE_MEMORY);
		return NULL;
	}
	SCAN_FOR_POINTERS(chunk, bytes);
	dapl_lock(&objects_lock);
	slab->unused = chunk + size;
	slab->unused_size = bytes - size;
	dapl_unlock(&objects_lock);
	return (struct dapl_object *)chunk;
}

void *dapl_object_new(struct dapl_ia *ia, DAT_HANDLE_TYPE kind, size_t size)
{
	struct slab *slab = &slabs[kind];
	struct dapl_object *object = NULL;

	size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;

	dapl_lock(&objects_lock);
	if (!slab->size) {
		dapl_list_init(&slab->freed);
		slab->size = size;
	}
	if (slab->count > QUARANTINE) {
		object = container_of(dapl_list_pop(&slab->freed), struct dapl_object, link);
		slab->count--;
	} else if (slab->unused_size >= size) {
		object = (struct dapl_object *)slab->unused;
		slab->unused += size;
		slab->unused_size -= size;
	}
	last_id = last_id == UINT32_MAX ? 1 : last_id + 1;
	uint32_t id = last_id;
	dapl_unlock(&objects_lock);

	if (!object)
		object = first_of_new_chunk(slab, size);
	if (!object)
		return NULL;

	/* Even now, a stale handle must find a provider in the first word. */
	size_t first_word = sizeof(object->provider);

	ASAN_UNPOISON_MEMORY_REGION(object, size);
	memset((char *)object + first_word, 0, size - first_word);
	object->provider = stale_table;
	object->ia = ia ? ia : (struct dapl_ia *)object;
	object->id = id;
	object->kind = kind;
	if (ia) {
		dapl_count(ia, DCNT_IA_MEM_ALLOC);
		dapl_count_add(ia, DCNT_IA_MEM_ALLOC_DATA, size);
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
	if (kind != DAT_HANDLE_TYPE_IA)
		dapl_list_append(&ia->objects[kind], &object->link);
	dapl_unlock(&objects_lock);

	if (counters[kind].freed)
		dapl_count(ia, counters[kind].made);
	return object;
}

/* The entry's table may be freed with the entry, so a dead handle points at a static one. */
static void invalidate(struct dapl_object *object)
{
	object->tag = NULL;
	object->provider = stale_table;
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
	dapl_list_append(&slab->freed, &object->link);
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

void dapl_objects_lock(void)
{
	dapl_lock(&objects_lock);
}

void dapl_objects_unlock(void)
{
	dapl_unlock(&objects_lock);
}

void dapl_objects_invalidate(struct dapl_ia *ia)
{
	dapl_assert_locked(&objects_lock);
	for (int kind = 0; kind < DAPL_KINDS; kind++)
		dapl_list_for_each(link, &ia->objects[kind])
			invalidate(container_of(link, struct dapl_object, link));
	invalidate(&ia->obj);
}
