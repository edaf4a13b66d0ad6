/* SPDX-License-Identifier: BSD-2-Clause */
/* The core's second layer: work queues and their completions, events, and waiting. */
#ifndef DAPL_QUEUE_H
#define DAPL_QUEUE_H

#include "common/object/object.h"

/* wq.c: an endpoint's rings of WQEs */

/* A WQE changes hands by this store alone: its other fields go with it. */
DAPL_INLINE void dapl_wqe_set_state(struct dapl_wqe *wqe, enum dapl_node_state state)
{
	atomic_store_explicit(&wqe->node.state, state, memory_order_release);
}

static inline bool dapl_wqe_is_unfinished(const struct dapl_wqe *wqe)
{
	enum dapl_node_state state = dapl_wqe_state(wqe);

	return state == DAPL_WQE_HELD || state == DAPL_WQE_POSTED;
}

DAPL_INLINE struct dapl_wqe *dapl_wq_after(const struct dapl_wq *queue, const struct dapl_wqe *wqe)
{
	char *next = (char *)wqe + queue->stride;

	return (struct dapl_wqe *)(next == queue->end ? queue->slots : next);
}

/* The bytes in a WQE that can save this many segments. */
size_t dapl_wqe_size(DAT_COUNT segments);

/* Makes an empty ring, whose pages are touched only as it is used. */
DAT_RETURN dapl_wq_init(struct dapl_wq *queue, DAT_COUNT depth, DAT_COUNT segments);
void dapl_wq_fini(struct dapl_wq *queue);

DAT_COUNT dapl_wq_count_locked(const struct dapl_wq *queue);

/* Stores the sum of the segments. False if the list is malformed, with the reason in *ret. */
DAPL_INLINE bool dapl_measure(DAT_COUNT count, const DAT_LMR_TRIPLET *iov, DAT_COUNT max,
			      uint64_t *length, DAT_RETURN *ret)
{
	/* Every queue takes at least one segment. */
	if (count != 1 && unlikely((unsigned)count > (unsigned)max)) {
		*ret = DAPL_BAD_ARG(2);
		return false;
	}
	if (unlikely(!iov) && count) {
		*ret = DAPL_BAD_ARG(3);
		return false;
	}
	*length = 0;
	for (size_t left = (unsigned)count; left; left--)
		*length += iov++->segment_length;
	return true;
}

/* completion.c */

/* With the queue locked: completes all that is unfinished as flushed. */
void dapl_wq_flush(struct dapl_wq *queue);

/* The event for a completed WQE, all but its evd_handle. */
void dapl_wqe_event(const struct dapl_wqe *wqe, DAT_EVENT *event);

/* Has the service thread call ep->on_fault. True for the first call that explains the fault. */
bool dapl_ep_set_fault(struct dapl_ep *ep, enum dapl_ep_fault fault);

/* watermark.c */

/* The receive buffers that the endpoint has, and whose completions are not yet dequeued. */
DAT_COUNT dapl_ep_held(struct dapl_ep *ep);
/* Acts on the watermarks, now that the endpoint holds this many buffers. Under any lock. */
void dapl_ep_meter(struct dapl_ep *ep, DAT_COUNT held);

static inline bool dapl_ep_has_watermarks(const struct dapl_ep *ep)
{
	return ep->soft_watermark != DAT_WATERMARK_INFINITE ||
	       ep->hard_watermark != DAT_WATERMARK_INFINITE;
}

/* srq.c */

/* The completion of a consumed buffer has left its EVD. */
void dapl_srq_recycle(struct dapl_wqe *wqe);
void dapl_srq_destroy(struct dapl_srq *srq);

/* evd.c: an EVD's life. The first two need the IA locked. */

DAT_RETURN dapl_evd_new(struct dapl_ia *ia, DAT_COUNT length, DAT_EVD_FLAGS flags,
			struct dapl_evd **out);
void dapl_evd_destroy(struct dapl_evd *evd);
/* These count references, and accept NULL. */
struct dapl_evd *dapl_evd_get(struct dapl_evd *evd);
void dapl_evd_put(struct dapl_evd *evd);
/* With the IA locked: collects the completions of every EVD. */
void dapl_ia_poll(struct dapl_ia *ia);

/* evd_list.c: adding events to an EVD's list, and removing them */

/* Stored events beyond an EVD's length that are still kept. More are an overflow. */
#define DAPL_EVD_SLACK 16384

/* The first event. Without the EVD's lock this is only a hint. */
DAPL_INLINE struct dapl_node *dapl_evd_head(const struct dapl_evd *evd)
{
	return atomic_load_explicit(&evd->head, memory_order_relaxed);
}

DAPL_INLINE struct dapl_node *dapl_node_next(const struct dapl_node *node)
{
	return atomic_load_explicit(&node->next, memory_order_relaxed);
}

DAPL_INLINE void dapl_evd_append(struct dapl_evd *evd, struct dapl_node *node)
{
	dapl_assert_locked(&evd->lock);
	atomic_store_explicit(&node->next, NULL, memory_order_relaxed);
	atomic_store_explicit(evd->tail, node, memory_order_relaxed);
	evd->tail = &node->next;
	evd->count++;
}

/* Removes `node`, which `link` points at. */
DAPL_INLINE void dapl_evd_unlink(struct dapl_evd *evd, _Atomic(struct dapl_node *) *link,
				 struct dapl_node *node)
{
	struct dapl_node *next = dapl_node_next(node);

	dapl_assert_locked(&evd->lock);
	atomic_store_explicit(link, next, memory_order_relaxed);
	if (!next)
		evd->tail = link;
	evd->count--;
}

/* Whether a waiter for `threshold` events may return. */
static inline bool dapl_evd_ready(const struct dapl_evd *evd, DAT_COUNT threshold)
{
	dapl_assert_locked(&evd->lock);
	return evd->count >= threshold && evd->count > evd->no_notify;
}

/* Unlocks, and brings the waiter and the CNO up to date. `taken`: the change was a removal. */
void dapl_evd_unlock_and_notify(struct dapl_evd *evd, bool taken);

/* With the lock held: the event that a node stands for, all but its evd_handle. */
void dapl_node_event(const struct dapl_node *node, DAT_EVENT *event);
/* With the lock held: gives a node that has left the list back to its owner. */
void dapl_evd_recycle(struct dapl_evd *evd, struct dapl_node *node);

/* Queues a copy of an event. It may allocate. False if it was lost, which `ia` is told. */
bool dapl_evd_post(struct dapl_ia *ia, struct dapl_evd *evd, const DAT_EVENT *event);

/*
 * Frees the WQEs of an endpoint's `count` queued completions. They stay as stored events, up to
 * DAPL_MAX_EVD_LENGTH beyond the EVD's length. More are an overflow.
 */
void dapl_evd_detach_wqes(struct dapl_evd *evd, struct dapl_ep *ep, DAT_COUNT count);

/* Makes room for this many stored events in all. */
bool dapl_evd_reserve(struct dapl_evd *evd, DAT_COUNT count);
void dapl_evd_free_storage(struct dapl_evd *evd);

/* evd_dequeue.c */

/* Programs compare a completion EVD's failures with codes that have no class; others' have one. */
static inline DAT_RETURN dapl_evd_failure(const struct dapl_evd *evd, DAT_RETURN_TYPE type)
{
	return evd->channel ? (DAT_RETURN)type : DAT_ERROR(type, DAT_NO_SUBTYPE);
}

/* With the lock held and the list not empty: removes the first event. */
void dapl_evd_take(struct dapl_evd *evd, DAT_EVENT *event);
/* With the lock held and nobody watching: the same, if a wait for `threshold` would be over. */
bool dapl_evd_take_if_ready(struct dapl_evd *evd, DAT_COUNT threshold, DAT_EVENT *event);

DAT_RETURN dapl_evd_peek(DAT_EVD_HANDLE handle, DAT_EVENT *event);
DAT_RETURN dapl_evd_dequeue_many(DAT_EVD_HANDLE handle, DAT_EVENT *events, DAT_COUNT max,
				 DAT_COUNT *taken);

/* evd_wait.c */

/*
 * Whether this thread is itself the waiter: in an exit handler, say, run from a signal that
 * interrupted the wait. It must not wait for the waiter to leave.
 */
bool dapl_evd_waiter_is_current_thread(struct dapl_evd *evd);
/* Marks the EVD dead, and returns when its waiter has left. */
void dapl_evd_abort_waiter(struct dapl_evd *evd);

/* channel.c: what a waiter does around its sleeps. The EVD must have a channel. */

/* Joins the channel's waiters, if it has not yet. True if it leads them. */
bool dapl_channel_join(struct dapl_evd *evd);
/* Ends the wait, and wakes another waiter to lead if need be. */
void dapl_channel_quit(struct dapl_evd *evd);
/* The leader brackets each sleep on channel->watch.fd with these. */
void dapl_channel_enter(struct dapl_channel *channel);
/* Returns whether another thread is polling the channel. */
bool dapl_channel_leave(struct dapl_channel *channel, bool readable);
/*
 * Adds a dependant, who later decrements channel->dependants. If the polls so far were its own, the
 * service thread takes over at once.
 */
void dapl_channel_depend(struct dapl_channel *channel, bool after_polling);

/* counters.c */

DAT_RETURN dapl_counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *out, bool reset);
DAT_RETURN dapl_counters_print(DAT_HANDLE handle, int which, bool reset);
DAT_RETURN dapl_counters_errors(DAT_EP_HANDLE handle, DAT_NG_ERROR_COUNTERS *out, bool reset);
DAT_RETURN dapl_counters_sample(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type, bool start);
/* The name of one of an adapter's counters, and its value since the last reset. IA locked. */
const char *dapl_ia_counter(const struct dapl_ia *ia, DAT_IA_COUNTERS which, uint64_t *value);
/* With the IA locked: logs the counters of an object that is going, if DAPL_DBG_TYPE asks. */
void dapl_counters_log(struct dapl_object *object);

/* yield.c: sharing a core with the process that we wait for */

/* While the core is our own, one empty poll in this many is examined. */
#define DAPL_YIELD_INTERVAL 128
/* In the spin of a wait. */
#define DAPL_POLLS_PER_CLOCK_READ 8

static inline bool dapl_core_is_shared(const struct dapl_evd *evd)
{
	return !atomic_load_explicit(&evd->yield.skip_mask, memory_order_relaxed);
}

/* Examines an empty poll, with no lock held, and gives up the core if another needs it. */
void dapl_yield_if_idle(struct dapl_evd *evd);
/* A wait has spun in vain, perhaps because the peer had no core to run on. */
void dapl_yield_after_spin(struct dapl_evd *evd);

#endif
