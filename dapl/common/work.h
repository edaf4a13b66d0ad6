/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work slots. A posted operation lives in one slot from the post until its completion is dequeued:
 * the slot is the transport's request id, and then the entry on the EVD. So a completion needs no
 * memory, and is never lost to a full EVD.
 *
 *   FREE -> (HELD ->) POSTED -> DONE -> FREE      a suppressed success skips DONE
 */
#ifndef DAPL_WORK_H
#define DAPL_WORK_H

#include "base/lock.h"
#include "common/memory.h"

enum dapl_node_state {
	DAPL_WORK_FREE,
	DAPL_WORK_HELD, /* posted while the transport takes nothing */
	DAPL_WORK_POSTED,
	DAPL_WORK_DONE,
	DAPL_NODE_STORED, /* not work at all, but an event held by value */
};

enum {
	DAPL_WORK_SUPPRESS = DAT_COMPLETION_SUPPRESS_FLAG,
	DAPL_WORK_SOLICIT = DAT_COMPLETION_SOLICITED_WAIT_FLAG,
	DAPL_WORK_QUIET = DAT_COMPLETION_UNSIGNALLED_FLAG, /* its event wakes nobody */
	DAPL_WORK_FENCE = DAT_COMPLETION_BARRIER_FENCE_FLAG,
	DAPL_WORK_INVALIDATE = 0x40, /* a send that invalidates remote.key */
	DAPL_WORK_SPECIAL = 0x80,    /* dequeueing it takes more than a copy of `dto` */
};

/* An entry on an EVD. */
struct dapl_node {
	_Atomic(struct dapl_node *) next;
	uint8_t flags;
	_Atomic(uint8_t) state;
};

/* Sends and writes this small are copied during the post, and their local keys are not checked. */
#define DAPL_INLINE_SIZE 64

struct dapl_work {
	struct dapl_node node;
	/* ep_handle is the endpoint; transfered_length starts as the sum of the segments. */
	DAT_DTO_COMPLETION_EVENT_DATA dto;
	struct dapl_work *after; /* the next slot of its queue */
	DAT_COUNT segments;
	uint32_t immediate;
	bool claimed; /* by dapl_recv_claim() */
	union {
		struct {
			uint64_t address;
			uint32_t key;
			uint64_t operand; /* to add, or to compare with */
			uint64_t swap;
		} remote;
		struct {
			void *ah;
			uint32_t qpn;
		} datagram;
		struct {
			struct dapl_rmr *rmr;
			struct dapl_lmr *lmr; /* NULL to unbind */
			struct dapl_range range;
		} bind;
	};
	uint64_t xport[2];     /* the transport's; not cleared */
	DAT_LMR_TRIPLET iov[]; /* valid once kept */
};

enum dapl_queue_mode {
	DAPL_QUEUE_REFUSE,
	DAPL_QUEUE_HOLD,
	DAPL_QUEUE_LIVE,
	DAPL_QUEUE_DATAGRAM, /* live, for datagram sends alone */
	DAPL_QUEUE_METERED,  /* live, with watermarks to check */
	DAPL_QUEUE_FLUSH,
};

/* An endpoint's requests or receives: a ring of slots, filled at `head`, finished at `oldest`. */
struct dapl_queue {
	struct dapl_lock lock; /* guards `mode`, `head` and the posting counters */
	enum dapl_queue_mode mode;
	struct dapl_work *head;
	char *slots, *end;
	size_t stride;
	DAT_COUNT depth;
	DAT_COUNT max_segments;
	uint32_t refused_flags; /* completion flags that a post may not carry */
	uint8_t flags;          /* added to every receive */
	DAT_DTOS operation;     /* of a receive */
	struct dapl_evd *evd;
	struct dapl_work *oldest;    /* under the EVD's lock */
	struct dapl_work *unclaimed; /* dapl_recv_claim()'s */
};

DAPL_INLINE enum dapl_node_state dapl_work_state(const struct dapl_work *work)
{
	return atomic_load_explicit(&work->node.state, memory_order_acquire);
}

/* A slot changes hands by this store alone: its other fields go with it. */
DAPL_INLINE void dapl_work_set_state(struct dapl_work *work, enum dapl_node_state state)
{
	atomic_store_explicit(&work->node.state, state, memory_order_release);
}

DAPL_INLINE struct dapl_ep *dapl_work_ep(const struct dapl_work *work)
{
	return work->dto.ep_handle;
}

static inline bool dapl_work_is_receive(const struct dapl_work *work)
{
	const unsigned receives = 1U << DAT_DTO_RECEIVE | 1U << DAT_DTO_RECEIVE_WITH_INVALIDATE |
				  1U << DAT_IB_DTO_RECV_IMMED | 1U << DAT_IB_DTO_RECV_MSG_IMMED |
				  1U << DAT_IB_DTO_RECV_UD | 1U << DAT_IB_DTO_RECV_UD_IMMED;

	return receives >> work->dto.operation & 1;
}

/* Whether the request carries its data outward, and so may be sent inline. */
DAPL_INLINE bool dapl_work_is_outbound(const struct dapl_work *work)
{
	const unsigned outbound = 1U << DAT_DTO_SEND | 1U << DAT_DTO_RDMA_WRITE |
				  1U << DAT_IB_DTO_RDMA_WRITE_IMMED | 1U << DAT_IB_DTO_SEND_UD;

	return outbound >> work->dto.operation & 1;
}

/* A fenced request may carry what an earlier read has yet to fetch, so it cannot be copied early.
 */
DAPL_INLINE bool dapl_work_is_inline(const struct dapl_work *work)
{
	return work->dto.transfered_length <= DAPL_INLINE_SIZE && dapl_work_is_outbound(work) &&
	       !(work->node.flags & DAPL_WORK_FENCE);
}

DAPL_INLINE void dapl_work_keep_segments(struct dapl_work *work, const DAT_LMR_TRIPLET *iov)
{
	if (likely(work->segments == 1)) {
		work->iov[0] = iov[0];
		return;
	}
	for (DAT_COUNT i = 0; i < work->segments; i++)
		work->iov[i] = iov[i];
}

/* For a request that outlasts xport_post(): fills work->iov, with a copy of the data if inline. */
void dapl_work_keep(struct dapl_work *work, const DAT_LMR_TRIPLET *iov);

/* The event for a finished slot, all but its evd_handle. */
void dapl_work_event(const struct dapl_work *work, DAT_EVENT *event);

/* The bytes in a slot that can keep this many segments. */
size_t dapl_work_size(DAT_COUNT segments);

/* Makes an empty ring, whose pages are touched only as it is used. */
DAT_RETURN dapl_queue_init(struct dapl_queue *queue, DAT_COUNT depth, DAT_COUNT segments);
void dapl_queue_fini(struct dapl_queue *queue);

/* Counts the slots that are in use. The caller holds the queue's lock. */
DAT_COUNT dapl_queue_count(const struct dapl_queue *queue);

/* With the queue locked: completes all that is unfinished as flushed. */
void dapl_queue_flush(struct dapl_queue *queue);

/* Whether all that was posted has completed. */
bool dapl_queue_idle(struct dapl_queue *queue);

DAPL_INLINE struct dapl_work *dapl_queue_after(const struct dapl_queue *queue,
					       const struct dapl_work *work)
{
	char *next = (char *)work + queue->stride;

	return (struct dapl_work *)(next == queue->end ? queue->slots : next);
}

#endif
