/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The core's lowest layer: handles, the adapter's lock and service thread, memory windows, and the
 * messages that users see.
 *
 * The registry reads a handle's first word before we see it, so objects are recycled and never
 * returned to malloc. The second word says what the object is; one comparison then rejects a handle
 * that is freed, of another type, or another provider's. A freed object is not reused until
 * some hundreds more have been freed. This does not catch a handle older than that, a wild
 * pointer, or a free that races with a use.
 */
#ifndef DAPL_OBJECT_H
#define DAPL_OBJECT_H

#include "common/object/calls.h"
#include "common/provider.h"

#define DAPL_ALL_RIGHTS (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

/* object.c */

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

static inline struct dapl_ia *dapl_ia_from(DAT_HANDLE handle)
{
	struct dapl_ia *ia = dapl_object_from(handle, DAT_HANDLE_TYPE_IA);

	return ia && !ia->query_only ? ia : NULL;
}

DAPL_INLINE struct dapl_ep *dapl_ep_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_EP);
}

DAPL_INLINE struct dapl_evd *dapl_evd_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_EVD);
}

/* Called once, on loading. The registry will dispatch stale handles through this table. */
void dapl_objects_init(const DAT_PROVIDER *table);

/* A zeroed object that is not yet a valid handle. `size` is the same for all of a kind. */
void *dapl_object_new(struct dapl_ia *ia, DAT_HANDLE_TYPE kind, size_t size);

/* Makes the handle valid, and adds the object to its adapter's list. */
DAT_HANDLE dapl_object_publish(struct dapl_object *object);

/* Undoes dapl_object_publish(), if that was called. The memory stays usable. */
void dapl_object_retire(struct dapl_object *object);

/* Retires the object and gives up its memory. */
void dapl_object_free(struct dapl_object *object);

/* The oldest valid object of a kind, or NULL. */
void *dapl_object_first(struct dapl_ia *ia, DAT_HANDLE_TYPE kind);

/* Holds every adapter's lists of objects still. Nothing may be allocated meanwhile. */
void dapl_objects_lock(void);
void dapl_objects_unlock(void);

/* With the objects locked: makes the handles of the adapter and of all its objects invalid. */
void dapl_objects_invalidate(struct dapl_ia *ia);

/* A thread cannot be cancelled while it holds this lock. */
static inline void dapl_ia_lock(struct dapl_ia *ia)
{
	struct dapl_cancel cancel = dapl_cancel_disable();

	/*
	 * A mutex alone would go back to the thread that has just dropped it. In a storm of
	 * connection requests the service thread would then keep out the consumer's accepts, and
	 * the peers would repeat their requests. Whoever holds the turnstile is next.
	 */
	pthread_mutex_lock(&ia->turnstile);
	pthread_mutex_lock(&ia->mutex);
	pthread_mutex_unlock(&ia->turnstile);
	atomic_store_explicit(&ia->owner, pthread_self(), memory_order_relaxed);
	ia->cancel = cancel;
}

static inline void dapl_ia_unlock(struct dapl_ia *ia)
{
	struct dapl_cancel cancel = ia->cancel;

	dapl_assert(pthread_equal(ia->owner, pthread_self()));
	atomic_store_explicit(&ia->owner, 0, memory_order_relaxed);
	pthread_mutex_unlock(&ia->mutex);
	dapl_cancel_restore(cancel);
}

/* adapter.c */

/* The handle by which the consumer knows this adapter. */
DAT_IA_HANDLE dapl_ia_handle(struct dapl_ia *ia);

/* Makes what has arrived take effect, as it would have on a device. `ep` is NULL for all. */
static inline void dapl_catch_up(struct dapl_ia *ia, struct dapl_ep *ep)
{
	if (dapl_transport.catch_up && (!ep || ep->attached))
		dapl_transport.catch_up(ia, ep);
}

/* service.c */

DAT_RETURN dapl_service_init(struct dapl_ia *ia);
DAT_RETURN dapl_service_start(struct dapl_ia *ia);
bool dapl_service_is_current_thread(struct dapl_ia *ia);
/* Unlocks the IA while the thread ends. */
void dapl_service_stop(struct dapl_ia *ia);
void dapl_service_fini(struct dapl_ia *ia);
/* With the IA locked: frees one descriptor for a moment, when there is no other to be had. */
void dapl_service_release_spare_fd(struct dapl_ia *ia);
void dapl_service_take_spare_fd(struct dapl_ia *ia);
/* In a forked child: closes its copies of the descriptors, so that peers see the parent die. */
void dapl_service_abandon(struct dapl_ia *ia);

/* window.c: what each RMR is bound to */

/* With the IA locked: gives the RMR to the transport, unbound; and takes it back. */
DAT_RETURN dapl_window_open(struct dapl_rmr *rmr);
void dapl_window_close(struct dapl_rmr *rmr);
/* With the IA locked: unbinds the windows that are bound to a connection that is ending. */
void dapl_windows_unbind(struct dapl_ep *ep);
/* Records the binding of a bind that the transport has taken. */
void dapl_window_bound(const struct dapl_wqe *wqe);
/* The peer has invalidated this key. */
void dapl_window_invalidated(struct dapl_ep *ep, uint32_t context);
/* The local segment behind part of a bound window, for an RDMA read to fill. */
DAT_RETURN dapl_window_as_sink(struct dapl_ep *ep, const DAT_RMR_TRIPLET *window,
			       DAT_LMR_TRIPLET *segment);

/* report.c: names, and the lines that tell a user what went wrong */

#define DAPL_PEER_NAME_SIZE 104

const char *dapl_operation_name(unsigned operation);
const char *dapl_event_name(DAT_EVENT_NUMBER number);
/* Such as "192.0.2.7 qualifier 4711", or "process 1234" on this host. Returns `text`. */
const char *dapl_peer_name(const struct dapl_ep *ep, char text[DAPL_PEER_NAME_SIZE]);

void dapl_report_failure(const struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status);
/* `cause` may be NULL. */
void dapl_report_break(const struct dapl_ep *ep, const char *cause);

#endif
