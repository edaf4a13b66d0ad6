/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking events off an EVD without waiting. */
#include "common/queue/queue.h"

DAPL_INLINE void deliver(struct dapl_evd *evd, struct dapl_wqe *wqe, DAT_EVENT *event)
{
	evd->stats.taken++;
	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->evd_handle = evd;
	event->event_data.dto_completion_event_data = wqe->dto;
	dapl_wqe_set_state(wqe, DAPL_WQE_FREE);
}

DAPL_INLINE void take_plain(struct dapl_evd *evd, struct dapl_node *node, DAT_EVENT *event)
{
	dapl_evd_unlink(evd, &evd->head, node);
	deliver(evd, (struct dapl_wqe *)node, event);
}

void dapl_evd_take(struct dapl_evd *evd, DAT_EVENT *event)
{
	struct dapl_node *node = dapl_evd_head(evd);

	if (likely(!(node->flags & DAPL_WQE_SPECIAL))) {
		take_plain(evd, node, event);
		return;
	}
	dapl_evd_unlink(evd, &evd->head, node);
	evd->stats.taken++;
	dapl_node_event(node, event);
	event->evd_handle = evd;
	dapl_evd_recycle(evd, node);
}

/* With no lock held. */
static DAT_RETURN nothing_to_take(struct dapl_evd *evd)
{
	uint64_t missed = atomic_load_explicit(&evd->stats.missed, memory_order_relaxed) + 1;

	if (unlikely(atomic_load_explicit(&evd->has_waiter, memory_order_relaxed)))
		return DAPL_BAD_STATE(EVD_WAITER);
	atomic_store_explicit(&evd->stats.missed, missed, memory_order_relaxed);
	if (unlikely(!(missed & atomic_load_explicit(&evd->yield.skip_mask, memory_order_relaxed))))
		dapl_yield_if_idle(evd);
	return dapl_evd_failure(evd, DAT_QUEUE_EMPTY);
}

/* The general dequeue, with the lock held. Takes up to `max`, or with `max` 0 only looks. */
static __attribute__((noinline)) DAT_RETURN take_and_unlock(struct dapl_evd *evd, DAT_EVENT *events,
							    DAT_COUNT max, DAT_COUNT *taken)
{
	DAT_COUNT count = 0;

	if (evd->has_waiter || !evd->count) {
		bool refused = evd->has_waiter;

		dapl_unlock(&evd->lock);
		return refused ? DAPL_BAD_STATE(EVD_WAITER) : nothing_to_take(evd);
	}
	if (!max) {
		dapl_node_event(dapl_evd_head(evd), events);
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

static __attribute__((noinline, flatten)) DAT_RETURN take_one_and_unlock(struct dapl_evd *evd,
									 DAT_EVENT *event)
{
	dapl_evd_take(evd, event);
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

/* `node` is the first event, or NULL to take the general way. */
DAPL_INLINE DAT_RETURN dequeue_and_unlock(struct dapl_evd *evd, struct dapl_node *node,
					  DAT_EVENT *event)
{
	if (unlikely(!node))
		return take_and_unlock(evd, event, 1, NULL);
	if (node->flags & DAPL_WQE_SPECIAL)
		return take_one_and_unlock(evd, event);
	take_plain(evd, node, event);
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

/* The next four are not inlined, so that a dequeue that finds an event saves no registers. */
static DAPL_COLD DAT_RETURN lock_and_dequeue(struct dapl_evd *evd, DAT_EVENT *event)
{
	dapl_lock(&evd->lock);
	return take_and_unlock(evd, event, 1, NULL);
}

static __attribute__((noinline)) DAT_RETURN poll_and_dequeue(struct dapl_evd *evd, DAT_EVENT *event)
{
	if (likely(evd->channel))
		xport_poll(evd);
	if (!dapl_evd_head(evd))
		return nothing_to_take(evd);
	dapl_lock(&evd->lock);
	evd->stats.taken_after_poll++;
	return dequeue_and_unlock(evd, evd->watched ? NULL : dapl_evd_head(evd), event);
}

/* With the lock held, after a poll that returned no WQE but may have queued some. */
static __attribute__((noinline)) DAT_RETURN dequeue_collected(struct dapl_evd *evd,
							      DAT_EVENT *event)
{
	struct dapl_node *node = dapl_evd_head(evd);

	if (!node) {
		dapl_unlock(&evd->lock);
		return nothing_to_take(evd);
	}
	evd->stats.taken_after_poll++;
	return dequeue_and_unlock(evd, node, event);
}

/* Polls an empty EVD that is locked, and that nobody watches. True if that gave the event. */
DAPL_INLINE bool collect(struct dapl_evd *evd, DAT_EVENT *event)
{
	/* No test comes first, as in dapl_channel_polled(): the lock keeps other pollers out. */
	atomic_store_explicit(&evd->channel->polled, true, memory_order_relaxed);

	struct dapl_wqe *wqe = xport_poll_empty(evd);

	if (wqe)
		deliver(evd, wqe, event);
	return wqe;
}

bool dapl_evd_take_if_ready(struct dapl_evd *evd, DAT_COUNT threshold, DAT_EVENT *event)
{
	if (xport_poll_empty && threshold == 1 && !evd->count && evd->channel &&
	    collect(evd, event))
		return true;
	if (!dapl_evd_ready(evd, threshold))
		return false;
	dapl_evd_take(evd, event);
	return true;
}

static __attribute__((noinline, flatten)) DAT_RETURN collect_and_dequeue(struct dapl_evd *evd,
									 DAT_EVENT *event)
{
	if (!collect(evd, event))
		return dequeue_collected(evd, event);
	evd->stats.taken_after_poll++;
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

/* A transport that polls under the lock needs it even if the EVD is empty, so it is taken first. */
DAPL_INLINE DAT_RETURN lock_then_poll(struct dapl_evd *evd, DAT_EVENT *event)
{
	if (unlikely(!dapl_trylock(&evd->lock)))
		return poll_and_dequeue(evd, event);
	if (unlikely(evd->watched)) {
		dapl_unlock(&evd->lock);
		return poll_and_dequeue(evd, event);
	}

	struct dapl_node *node = dapl_evd_head(evd);

	return node ? dequeue_and_unlock(evd, node, event) : collect_and_dequeue(evd, event);
}

DAT_RETURN dapl_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (unlikely(!evd))
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (unlikely(!event))
		return DAPL_BAD_ARG(2);
	if (xport_poll_empty && likely(evd->channel))
		return lock_then_poll(evd, event);
	if (!dapl_evd_head(evd))
		return poll_and_dequeue(evd, event);
	if (unlikely(!dapl_trylock(&evd->lock)))
		return lock_and_dequeue(evd, event);
	return dequeue_and_unlock(evd, evd->watched ? NULL : dapl_evd_head(evd), event);
}

static DAT_RETURN poll_and_take(struct dapl_evd *evd, DAT_EVENT *events, DAT_COUNT max,
				DAT_COUNT *taken)
{
	if (evd->channel)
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
