/* SPDX-License-Identifier: BSD-2-Clause */
/* Putting events on an EVD's list, and taking them off. */
#include "base/log.h"
#include "common/object/calls.h"
#include "common/queue/cno.h"
#include "common/complete.h"
#include "common/ia.h"
#include "common/provider.h"

#include <stdlib.h>

struct stored_event {
	struct dapl_node node;
	DAT_EVENT event;
};

/* Storage only grows. A chunk is handed out from its start, so its pages are touched on demand. */
struct dapl_event_chunk {
	struct dapl_event_chunk *next;
	DAT_COUNT size, used;
	struct stored_event events[];
};

#define next_of(node) atomic_load_explicit(&(node)->next, memory_order_relaxed)
#define head_of(evd) atomic_load_explicit(&(evd)->head, memory_order_relaxed)

bool dapl_evd_reserve(struct dapl_evd *evd, DAT_COUNT count)
{
	dapl_lock(&evd->lock);
	DAT_COUNT size = count - evd->capacity;
	dapl_unlock(&evd->lock);

	if (size <= 0)
		return true;

	struct dapl_event_chunk *chunk = malloc(sizeof(*chunk) + size * sizeof(chunk->events[0]));

	if (!chunk)
		return false;
	chunk->size = size;
	chunk->used = 0;

	dapl_lock(&evd->lock);
	chunk->next = evd->chunks;
	evd->chunks = chunk;
	evd->capacity += size;
	dapl_unlock(&evd->lock);
	return true;
}

void dapl_evd_free_storage(struct dapl_evd *evd)
{
	while (evd->chunks) {
		struct dapl_event_chunk *chunk = evd->chunks;

		evd->chunks = chunk->next;
		free(chunk);
	}
}

/* With the lock held. NULL if the storage is used up. */
static struct stored_event *new_stored(struct dapl_evd *evd)
{
	struct stored_event *stored = (struct stored_event *)evd->spare;

	if (stored)
		evd->spare = next_of(&stored->node);
	for (struct dapl_event_chunk *chunk = evd->chunks; chunk && !stored; chunk = chunk->next)
		if (chunk->used < chunk->size)
			stored = &chunk->events[chunk->used++];
	if (!stored)
		return NULL;
	stored->node.flags = DAPL_WORK_SPECIAL;
	atomic_store_explicit(&stored->node.state, DAPL_NODE_STORED, memory_order_relaxed);
	evd->stored++;
	return stored;
}

static bool append_stored(struct dapl_evd *evd, const DAT_EVENT *event)
{
	struct stored_event *stored = new_stored(evd);

	if (!stored)
		return false;
	stored->event = *event;
	dapl_evd_append(evd, &stored->node);
	return true;
}

/* With the lock held, which it drops to allocate: makes room for `more`, as far as `limit`. */
static void make_room(struct dapl_evd *evd, DAT_COUNT more, DAT_COUNT limit)
{
	while (evd->capacity < DAPL_MIN(evd->stored + more, limit)) {
		DAT_COUNT wanted = DAPL_MIN(2 * (evd->stored + more) + 6, limit);

		dapl_unlock(&evd->lock);
		bool grown = dapl_evd_reserve(evd, wanted);
		dapl_lock(&evd->lock);
		if (!grown)
			return;
	}
}

static bool store(struct dapl_evd *evd, const DAT_EVENT *event)
{
	dapl_evd_begin(evd);
	make_room(evd, 1, evd->length + DAPL_EVD_SLACK);
	bool kept = evd->dead || append_stored(evd, event);
	evd->stats.connection_events++;
	dapl_evd_end(evd);
	return kept;
}

bool dapl_evd_post(struct dapl_ia *ia, struct dapl_evd *evd, const DAT_EVENT *event)
{
	dapl_log(DAPL_LOG_EVD, "EVD %p: event %#x", (void *)evd, event->event_number);
	if (store(evd, event))
		return true;

	DAT_EVENT overflow = {
		.event_number = DAT_ASYNC_ERROR_EVD_OVERFLOW,
		.event_data.asynch_error_event_data = { evd, DAT_EVD_OVERFLOW_ERROR },
	};

	dapl_count(ia, DCNT_IA_ASYNC_CQ_ERROR);
	if (ia->async_evd && evd != ia->async_evd)
		store(ia->async_evd, &overflow);
	return false;
}

DAT_RETURN dapl_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (!event || event->event_number != DAT_SOFTWARE_EVENT)
		return DAPL_BAD_ARG(2);
	if (!(evd->flags & DAT_EVD_SOFTWARE_FLAG))
		return DAPL_BAD_ARG(1);

	dapl_evd_begin(evd);
	bool queued = evd->count < evd->length && append_stored(evd, event);
	dapl_evd_end(evd);
	return queued ? DAT_SUCCESS : DAT_ERROR(DAT_QUEUE_FULL, DAT_NO_SUBTYPE);
}

void dapl_evd_append_quiet(struct dapl_evd *evd, struct dapl_work *work)
{
	work->node.flags |= DAPL_WORK_SPECIAL;
	evd->quiet++;
	dapl_evd_append(evd, &work->node);
}

void dapl_evd_solicit(struct dapl_evd *evd)
{
	dapl_evd_begin(evd);
	for (struct dapl_node *node = head_of(evd); node && evd->quiet; node = next_of(node)) {
		if (node->state == DAPL_NODE_STORED || !(node->flags & DAPL_WORK_QUIET))
			continue;

		struct dapl_work *work = (struct dapl_work *)node;

		if (dapl_work_is_receive(work))
			dapl_recv_set_solicited(work);
		evd->quiet -= !(node->flags & DAPL_WORK_QUIET);
	}
	dapl_evd_end(evd);
}

void dapl_evd_unlock_and_notify(struct dapl_evd *evd, bool taken)
{
	struct dapl_cno *cno = evd->cno && dapl_cno_update(evd, taken) ? evd->cno : NULL;
	bool wake =
		evd->asleep && (dapl_evd_ready(evd, evd->threshold) || !evd->waitable || evd->dead);
	int wake_fd = evd->wake_fd;

	if (wake) {
		evd->asleep = false;
		evd->stats.wakes++;
		evd->wakers++;
	}
	evd->stats.notifications += wake || cno;
	dapl_unlock(&evd->lock);

	/* After unlocking, since the woken thread may take this one's CPU. */
	if (wake) {
		dapl_eventfd_set(wake_fd);
		evd->wakers--;
	}
	if (cno)
		dapl_cno_wake(cno);
}

static void describe(const struct dapl_node *node, DAT_EVENT *event)
{
	if (node->state == DAPL_NODE_STORED)
		*event = ((const struct stored_event *)node)->event;
	else
		dapl_work_event((const struct dapl_work *)node, event);
}

/* Gives a node that has left the list back to its owner. */
static void recycle(struct dapl_evd *evd, struct dapl_node *node)
{
	struct dapl_work *work = (struct dapl_work *)node;

	evd->quiet -= !!(node->flags & DAPL_WORK_QUIET);
	if (node->state == DAPL_NODE_STORED) {
		atomic_store_explicit(&node->next, evd->spare, memory_order_relaxed);
		evd->spare = node;
		evd->stored--;
	} else if (dapl_work_is_receive(work) && dapl_work_ep(work)->srq) {
		dapl_srq_recycle(work);
	} else {
		dapl_work_set_state(work, DAPL_WORK_FREE);
	}
}

DAPL_INLINE void unlink_node(struct dapl_evd *evd, _Atomic(struct dapl_node *) *link,
			     struct dapl_node *node)
{
	struct dapl_node *next = next_of(node);

	atomic_store_explicit(link, next, memory_order_relaxed);
	if (!next)
		evd->tail = link;
	evd->count--;
}

DAPL_INLINE void take_plain(struct dapl_evd *evd, struct dapl_node *node, DAT_EVENT *event)
{
	struct dapl_work *work = (struct dapl_work *)node;

	unlink_node(evd, &evd->head, node);
	evd->stats.taken++;
	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->evd_handle = evd;
	event->event_data.dto_completion_event_data = work->dto;
	dapl_work_set_state(work, DAPL_WORK_FREE);
}

void dapl_evd_take(struct dapl_evd *evd, DAT_EVENT *event)
{
	struct dapl_node *node = head_of(evd);

	if (likely(!(node->flags & DAPL_WORK_SPECIAL))) {
		take_plain(evd, node, event);
		return;
	}
	unlink_node(evd, &evd->head, node);
	evd->stats.taken++;
	describe(node, event);
	recycle(evd, node);
	event->evd_handle = evd;
}

void dapl_evd_detach_work(struct dapl_evd *evd, struct dapl_ep *ep, DAT_COUNT count,
			  DAT_COUNT slack)
{
	dapl_lock(&evd->lock);
	DAT_COUNT limit = evd->length + slack;
	make_room(evd, count, limit);

	_Atomic(struct dapl_node *) *link = &evd->head;

	for (struct dapl_node *node; count && (node = *link);) {
		if (node->state == DAPL_NODE_STORED ||
		    dapl_work_ep((struct dapl_work *)node) != ep) {
			link = &node->next;
			continue;
		}

		struct stored_event *stored = evd->stored < limit ? new_stored(evd) : NULL;

		if (stored) {
			describe(node, &stored->event);
			stored->node.next = next_of(node);
			*link = &stored->node;
			link = &stored->node.next;
			if (evd->tail == &node->next)
				evd->tail = link;
		} else {
			unlink_node(evd, link, node);
		}
		recycle(evd, node);
		count--;
	}
	dapl_evd_unlock_and_notify(evd, true);
}

static DAT_RETURN nothing_to_take(struct dapl_evd *evd)
{
	if (unlikely(atomic_load_explicit(&evd->has_waiter, memory_order_relaxed)))
		return DAPL_BAD_STATE(EVD_WAITER);
	atomic_store_explicit(&evd->stats.missed,
			      atomic_load_explicit(&evd->stats.missed, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	return dapl_evd_failure(evd, DAT_QUEUE_EMPTY);
}

/* The general dequeue, with the lock held. Takes up to `max`, or with `max` 0 only looks. */
static __attribute__((noinline)) DAT_RETURN take_and_unlock(struct dapl_evd *evd, DAT_EVENT *events,
							    DAT_COUNT max, DAT_COUNT *taken)
{
	DAT_COUNT count = 0;

	if (evd->has_waiter || !evd->count) {
		DAT_RETURN ret = nothing_to_take(evd);

		dapl_unlock(&evd->lock);
		return ret;
	}
	if (!max) {
		describe(head_of(evd), events);
		events->evd_handle = evd;
	}
	while (count < max && evd->count)
		dapl_evd_take(evd, &events[count++]);
	if (taken)
		*taken = count;

	if (evd->watched && count)
		dapl_evd_unlock_and_notify(evd, true);
	else
		dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

/* `node` is the first event, or NULL to take the general way. */
DAPL_INLINE DAT_RETURN dequeue_and_unlock(struct dapl_evd *evd, struct dapl_node *node,
					  DAT_EVENT *event)
{
	if (unlikely(!node || node->flags & DAPL_WORK_SPECIAL))
		return take_and_unlock(evd, event, 1, NULL);
	take_plain(evd, node, event);
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

/* The rest are apart, so that a dequeue that finds an event waiting saves no registers. */
static DAPL_COLD DAT_RETURN lock_and_dequeue(struct dapl_evd *evd, DAT_EVENT *event)
{
	dapl_lock(&evd->lock);
	return take_and_unlock(evd, event, 1, NULL);
}

static __attribute__((noinline)) DAT_RETURN poll_and_dequeue(struct dapl_evd *evd, DAT_EVENT *event)
{
	if (likely(evd->source))
		xport_poll(evd);
	if (!head_of(evd))
		return nothing_to_take(evd);
	dapl_lock(&evd->lock);
	evd->stats.taken_after_poll++;
	return dequeue_and_unlock(evd, evd->watched ? NULL : head_of(evd), event);
}

/* One hold of the lock serves for both, unless someone must be told of what the poll brings. */
static __attribute__((noinline, flatten)) DAT_RETURN collect_and_dequeue(struct dapl_evd *evd,
									 DAT_EVENT *event)
{
	if (unlikely(!evd->source || !dapl_trylock(&evd->lock)))
		return poll_and_dequeue(evd, event);
	if (unlikely(evd->watched)) {
		dapl_unlock(&evd->lock);
		return poll_and_dequeue(evd, event);
	}
	xport_poll_locked(evd);

	struct dapl_node *node = head_of(evd);

	if (!node) {
		dapl_unlock(&evd->lock);
		return nothing_to_take(evd);
	}
	evd->stats.taken_after_poll++;
	return dequeue_and_unlock(evd, node, event);
}

DAT_RETURN dapl_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (unlikely(!evd))
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (unlikely(!event))
		return DAPL_BAD_ARG(2);
	if (!head_of(evd))
		return xport_poll_locked ? collect_and_dequeue(evd, event)
					 : poll_and_dequeue(evd, event);
	if (unlikely(!dapl_trylock(&evd->lock)))
		return lock_and_dequeue(evd, event);
	return dequeue_and_unlock(evd, evd->watched ? NULL : head_of(evd), event);
}

static DAT_RETURN poll_and_take(struct dapl_evd *evd, DAT_EVENT *events, DAT_COUNT max,
				DAT_COUNT *taken)
{
	if (evd->source)
		xport_poll(evd);
	dapl_lock(&evd->lock);
	return take_and_unlock(evd, events, max, taken);
}

DAT_RETURN dapl_evd_peek(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	return event ? poll_and_take(evd, event, 0, NULL) : DAPL_BAD_ARG(2);
}

DAT_RETURN dapl_evd_dequeue_many(DAT_EVD_HANDLE handle, DAT_EVENT *events, DAT_COUNT max,
				 DAT_COUNT *taken)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (!events)
		return DAPL_BAD_ARG(2);
	if (max < 1)
		return DAPL_BAD_ARG(3);
	if (!taken)
		return DAPL_BAD_ARG(4);
	*taken = 0;
	return poll_and_take(evd, events, max, taken);
}
