/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every handle points at.
 *
 * The registry reads a handle's first word before we see it, so objects are recycled and never
 * returned to malloc. The second word says what the object is; one comparison then rejects a handle
 * that is freed, of another type, or another provider's. A freed slot rests while some hundreds of
 * others are used. Not caught: a handle older than that, a wild pointer, a free racing with a use.
 */
#ifndef DAPL_OBJECT_H
#define DAPL_OBJECT_H

#include "base/list.h"

#include <dat2/dat_registry.h>

/* The kinds are the values of DAT_HANDLE_TYPE, and this one: a resolved datagram peer. */
#define DAPL_KIND_PEER DAT_HANDLE_TYPE_EXTENSION_BASE
#define DAPL_KINDS (DAPL_KIND_PEER + 1)

/* Declares, as a struct's last member, the room that the transport asked for. It starts zeroed. */
#define DAPL_TRANSPORT_STATE _Alignas(16) unsigned char xport[]

struct dapl_ia;

struct dapl_object {
	_Atomic(const DAT_PROVIDER *) provider;
	_Atomic(const char *) tag; /* &dapl_tags[kind] while the handle is valid */
	struct dapl_ia *ia;
	struct dapl_list link;
	DAT_CONTEXT context;
	uint32_t id; /* not zero, and not shared with a recent object */
	DAT_HANDLE_TYPE kind;
};

extern const char dapl_tags[DAPL_KINDS];

/* Nothing is mapped this low, and the consumer's IA handles are small integers. */
#define DAPL_LOWEST_POINTER 65536

DAPL_INLINE void *dapl_object_from(DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct dapl_object *object = handle;

	if (unlikely((uintptr_t)handle < DAPL_LOWEST_POINTER ||
		     atomic_load_explicit(&object->tag, memory_order_relaxed) != &dapl_tags[kind]))
		return NULL;
	return object;
}

/* As dapl_object_from(), for an object that must belong to `ia`. */
static inline void *dapl_object_of(struct dapl_ia *ia, DAT_HANDLE handle, DAT_HANDLE_TYPE kind)
{
	struct dapl_object *object = dapl_object_from(handle, kind);

	return object && object->ia == ia ? object : NULL;
}

/* A zeroed object that is not yet a valid handle. `size` is the same for all of a kind. */
void *dapl_object_new(struct dapl_ia *ia, DAT_HANDLE_TYPE kind, size_t size);

/* Makes the handle valid, and lists the object in its IA. */
DAT_HANDLE dapl_object_publish(struct dapl_object *object);

/* Undoes dapl_object_publish(), if that was called. The memory stays usable. */
void dapl_object_retire(struct dapl_object *object);

/* Retires the object and gives up its memory. */
void dapl_object_free(struct dapl_object *object);

/* The oldest valid object of a kind, or NULL. */
void *dapl_object_first(struct dapl_ia *ia, DAT_HANDLE_TYPE kind);

/* Arranges that a forked child sees only invalid handles, and holds none of our descriptors. */
void dapl_objects_guard_fork(void);

#endif
