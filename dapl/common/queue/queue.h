/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An event dispatcher is a list of nodes in order of arrival: work slots for completions, and
 * stored events for everything else. Its length limits only software events; other events are kept
 * well beyond it, since programs size these queues by guess and a lost event is a hang.
 *
 * The lock guards the list, the waiter's fields, and the finished end of every attached queue.
 */
#ifndef DAPL_EVD_H
#define DAPL_EVD_H

#include "common/source.h"
#include "common/work.h"

/* Stored events beyond an EVD's length that are still kept. More are an overflow. */
#define DAPL_EVD_SLACK 16384

struct dapl_event_chunk;

struct dapl_evd {
	struct dapl_object obj;
	struct dapl_source *source; /* NULL unless it takes completions */

	struct dapl_lock lock;
	bool watched; /* by a waiter or a CNO: changes to the list take the slow path */
	_Atomic(struct dapl_node *) head; /* read unlocked, as a hint */
	_Atomic(struct dapl_node *) *tail;
	DAT_COUNT count;
	DAT_COUNT quiet;  /* how many of those wake nobody */
	DAT_COUNT stored; /* and how many are not work slots */

	struct {
		uint64_t taken, taken_after_poll;
		_Atomic(uint64_t) missed; /* counted unlocked, so it can fall short */
		uint64_t taken_by_wait;
		uint64_t waits, sleeps, wakes, connection_events, notifications;
	} stats;

	DAT_COUNT length;
	DAT_EVD_FLAGS flags;
	bool enabled, waitable;
	bool dead;             /* freed, though still held by an object of another IA */
	atomic_int references; /* the handle, and each user */

	/* The attached queues, and how many of them are in each quiet mode. */
	atomic_int streams, solicited_streams, unsignalled_streams;

	atomic_bool has_waiter;
	pthread_t waiter;
	atomic_int wakers; /* threads about to write wake_fd */
	bool asleep;       /* the waiter needs wake_fd written */
	DAT_COUNT threshold;
	int wake_fd; /* made by the first wait that sleeps */

	struct dapl_cno *cno;      /* changed under both the IA's lock and the EVD's */
	struct dapl_list cno_link; /* in cno->ready, under the CNO's lock */
	uint64_t cno_seen;         /* how many events had ever arrived when the CNO last looked */

	uint64_t counters_zero[DCNT_EVD_ALL_COUNTERS];
	struct dapl_node *spare;
	struct dapl_event_chunk *chunks;
	DAT_COUNT capacity;
	DAPL_TRANSPORT_STATE;
};

DAPL_INLINE struct dapl_evd *dapl_evd_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_EVD);
}

/* Whether only solicited receives should make a device announce completions. */
static inline bool dapl_evd_solicited_only(const struct dapl_evd *evd)
{
	return evd->solicited_streams && evd->solicited_streams == evd->streams;
}

/* Whether a waiter for `threshold` events may return. Needs the lock. */
static inline bool dapl_evd_ready(const struct dapl_evd *evd, DAT_COUNT threshold)
{
	return evd->count >= threshold && evd->count > evd->quiet;
}

/* Programs compare the failures of a completion EVD with bare codes, and of others with classed. */
static inline DAT_RETURN dapl_evd_failure(const struct dapl_evd *evd, DAT_RETURN_TYPE type)
{
	return evd->source ? (DAT_RETURN)type : DAT_ERROR(type, DAT_NO_SUBTYPE);
}

/* Unlocks, and brings the waiter and the CNO up to date. `taken`: the change was a removal. */
void dapl_evd_unlock_and_notify(struct dapl_evd *evd, bool taken);

/* Producers bracket their appends with these. */
DAPL_INLINE void dapl_evd_begin(struct dapl_evd *evd)
{
	dapl_lock(&evd->lock);
}

DAPL_INLINE void dapl_evd_end(struct dapl_evd *evd)
{
	if (unlikely(evd->watched))
		dapl_evd_unlock_and_notify(evd, false);
	else
		dapl_unlock(&evd->lock);
}

DAPL_INLINE void dapl_evd_append(struct dapl_evd *evd, struct dapl_node *node)
{
	atomic_store_explicit(&node->next, NULL, memory_order_relaxed);
	atomic_store_explicit(evd->tail, node, memory_order_relaxed);
	evd->tail = &node->next;
	evd->count++;
}

/* For a device that does not say which receive was solicited: one of those queued was. */
void dapl_evd_solicit(struct dapl_evd *evd);

/* With the lock held and the list not empty: removes the first event. */
void dapl_evd_take(struct dapl_evd *evd, DAT_EVENT *event);

/* Queues a copy of an event. It may allocate. False if it was lost, which `ia` is told. */
bool dapl_evd_post(struct dapl_ia *ia, struct dapl_evd *evd, const DAT_EVENT *event);

/*
 * Frees the slots of an endpoint's `count` queued completions. They stay as stored events, while
 * the EVD has fewer than its length plus `slack` of those.
 */
void dapl_evd_detach_work(struct dapl_evd *evd, struct dapl_ep *ep, DAT_COUNT count,
			  DAT_COUNT slack);

/* Makes room for this many stored events in all. */
bool dapl_evd_reserve(struct dapl_evd *evd, DAT_COUNT count);
void dapl_evd_free_storage(struct dapl_evd *evd);

DAT_RETURN dapl_evd_peek(DAT_EVD_HANDLE handle, DAT_EVENT *event);
DAT_RETURN dapl_evd_dequeue_many(DAT_EVD_HANDLE handle, DAT_EVENT *events, DAT_COUNT max,
				 DAT_COUNT *taken);

/*
 * Whether the caller is itself the waiter: an exit handler, say, run from a signal that interrupted
 * the wait. It must not wait for the waiter to leave.
 */
bool dapl_evd_waiter_is_caller(struct dapl_evd *evd);

/* These need the IA locked. */
DAT_RETURN dapl_evd_new(struct dapl_ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags,
			struct dapl_evd **out);
void dapl_evd_abort_waiter(struct dapl_evd *evd);
void dapl_evd_destroy(struct dapl_evd *evd);

/* Both accept NULL. */
struct dapl_evd *dapl_evd_hold(struct dapl_evd *evd);
void dapl_evd_drop(struct dapl_evd *evd);

#endif
