/* SPDX-License-Identifier: BSD-2-Clause */
/* Adding events to an EVD's list, the storage of those that are not WQEs, and waking its waiter. */
#include "common/queue/cno.h"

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

/* NULL if the storage is used up. */
static struct stored_event *new_stored(struct dapl_evd *evd)
{
	struct stored_event *stored = (struct stored_event *)evd->spare;

	dapl_assert_locked(&evd->lock);
	if (stored)
		evd->spare = dapl_node_next(&stored->node);
	for (struct dapl_event_chunk *chunk = evd->chunks; chunk && !stored; chunk = chunk->next)
		if (chunk->used < chunk->size)
			stored = &chunk->events[chunk->used++];
	if (!stored)
		return NULL;
	stored->node.flags = DAPL_WQE_SPECIAL;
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
	dapl_evd_lock(evd);
	make_room(evd, 1, evd->length + DAPL_EVD_SLACK);
	bool kept = evd->dead || append_stored(evd, event);
	evd->stats.connection_events++;
	dapl_evd_unlock(evd);
	return kept;
}

static void report_overflow(struct dapl_ia *ia, struct dapl_evd *evd, const char *what)
{
	DAT_EVENT overflow = {
		.event_number = DAT_ASYNC_ERROR_EVD_OVERFLOW,
		.event_data.asynch_error_event_data = { evd, DAT_EVD_OVERFLOW_ERROR },
	};

	dapl_count(ia, DCNT_IA_ASYNC_CQ_ERROR);
	if (evd == ia->async_evd)
		return;
	dapl_warn(ia,
		  "%s was lost, because nothing dequeues the events of its EVD or memory ran out",
		  what);
	if (ia->async_evd)
		store(ia->async_evd, &overflow);
}

bool dapl_evd_post(struct dapl_ia *ia, struct dapl_evd *evd, const DAT_EVENT *event)
{
	dapl_log(DAPL_LOG_EVD, "%s: EVD %u: %s", dapl_ia_name(ia), evd->obj.id,
		 dapl_event_name(event->event_number));
	if (store(evd, event))
		return true;
	report_overflow(ia, evd, dapl_event_name(event->event_number));
	return false;
}

void dapl_ia_async_event(struct dapl_ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
			 DAT_COUNT reason)
{
	DAT_EVENT event = {
		.event_number = number,
		.event_data.asynch_error_event_data = { handle == ia ? dapl_ia_handle(ia) : handle,
							reason },
	};

	dapl_ia_assert_locked(ia);
	if (ia->async_evd)
		dapl_evd_post(ia, ia->async_evd, &event);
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

	/* Completions that have happened come first, and count towards the length. */
	if (evd->channel)
		dapl_catch_up(evd->obj.ia, NULL);
	dapl_evd_lock(evd);
	bool queued = evd->count < evd->length && append_stored(evd, event);
	dapl_evd_unlock(evd);
	return queued ? DAT_SUCCESS : DAT_ERROR(DAT_QUEUE_FULL, DAT_NO_SUBTYPE);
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

void dapl_node_event(const struct dapl_node *node, DAT_EVENT *event)
{
	if (node->state == DAPL_NODE_STORED)
		*event = ((const struct stored_event *)node)->event;
	else
		dapl_wqe_event((const struct dapl_wqe *)node, event);
}

void dapl_evd_recycle(struct dapl_evd *evd, struct dapl_node *node)
{
	struct dapl_wqe *wqe = (struct dapl_wqe *)node;

	evd->no_notify -= !!(node->flags & DAPL_WQE_NO_NOTIFY);
	if (node->state == DAPL_NODE_STORED) {
		atomic_store_explicit(&node->next, evd->spare, memory_order_relaxed);
		evd->spare = node;
		evd->stored--;
	} else if (dapl_wqe_is_receive(wqe) && dapl_wqe_ep(wqe)->srq) {
		dapl_srq_recycle(wqe);
	} else {
		dapl_wqe_set_state(wqe, DAPL_WQE_FREE);
	}
}

void dapl_evd_detach_wqes(struct dapl_evd *evd, struct dapl_ep *ep, DAT_COUNT count)
{
	bool lost = false;

	dapl_lock(&evd->lock);
	DAT_COUNT limit = evd->length + DAPL_MAX_EVD_LENGTH;
	make_room(evd, count, limit);

	_Atomic(struct dapl_node *) *link = &evd->head;

	for (struct dapl_node *node; count && (node = *link);) {
		if (node->state == DAPL_NODE_STORED || dapl_wqe_ep((struct dapl_wqe *)node) != ep) {
			link = &node->next;
			continue;
		}

		struct stored_event *stored = evd->stored < limit ? new_stored(evd) : NULL;

		if (stored) {
			dapl_node_event(node, &stored->event);
			stored->node.next = dapl_node_next(node);
			*link = &stored->node;
			link = &stored->node.next;
			if (evd->tail == &node->next)
				evd->tail = link;
		} else {
			dapl_evd_unlink(evd, link, node);
			lost = true;
		}
		dapl_evd_recycle(evd, node);
		count--;
	}
	dapl_evd_unlock_and_notify(evd, true);
	if (lost)
		report_overflow(ep->obj.ia, evd, "a freed endpoint's completion");
}
