/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an RDMA device would do, for the providers that have none: protection keys, the receive
 * queue, and the rules by which a responder carries out a peer's requests. The provider is left to
 * move bytes.
 *
 * Its structures for an adapter, an endpoint and an SRQ must begin with the three below. It defines
 * soft_ops, and calls soft_post_recv() and soft_post_shared() from the xport_ calls of those names.
 *
 * The provider lets one thread at a time act as an endpoint's responder, under a lock of its own.
 * It also keeps a revoked key's memory safe: see soft_ops.revoked.
 */
#ifndef SOFT_SOFT_H
#define SOFT_SOFT_H

#include "soft/segments.h"

#define SOFT_DATAGRAM_BUCKETS 256

struct soft_ep;

struct soft_ops {
	/* `key` no longer resolves. Returns when no access that resolved it before is going on. */
	void (*revoked)(struct dapl_ia *ia, uint32_t key);
	/*
	 * A receive has been posted for an endpoint that was told RECEIVER_NOT_READY, so try
	 * soft_recv_begin() again. This runs in the post, with none of the provider's locks held.
	 * It need not claim the receive itself, so long as something soon does.
	 */
	void (*resume)(struct soft_ep *ep);
};

extern const struct soft_ops soft_ops;

struct soft_ia {
	struct soft_keys keys;
	_Atomic(pthread_t) establisher; /* see establish.c */
	struct dapl_lock datagram_lock; /* follows the provider's locks, and precedes an EVD's */
	struct soft_ep *datagram_eps[SOFT_DATAGRAM_BUCKETS];
};

/* The endpoints that wait for a receive to be posted to one queue, in order of arrival. */
struct soft_waiters {
	atomic_bool any;
	struct dapl_lock lock; /* a leaf */
	struct dapl_list list;
};

struct soft_srq {
	struct soft_waiters waiters;
	struct dapl_wqe *first, **last; /* the available receives, under the waiters' lock */
};

struct soft_ep {
	struct dapl_ep *ep;
	struct soft_access access; /* for requests, ours and the peer's */
	struct soft_access sink;   /* for receives, which an SRQ's zone may hold */

	/* How many receives the endpoint's own queue has ever been given, and has had claimed. */
	_Atomic(uint32_t) posted, claimed;
	struct dapl_wqe *unclaimed; /* the next to be claimed */
	struct dapl_wqe *recv;      /* claimed for the message that is arriving */

	struct soft_waiters waiters; /* unused with an SRQ */
	struct dapl_list waiting_link;
	_Atomic(int64_t) waiting_since; /* 0 unless a message waits for a receive */
	atomic_int resuming;            /* threads that are in soft_ops.resume() for it */

	struct soft_ep *next_in_bucket;
};

DAPL_INLINE struct soft_ia *soft_ia(struct dapl_ia *ia)
{
	return (struct soft_ia *)ia->xport;
}

DAPL_INLINE struct soft_ep *soft_ep(struct dapl_ep *ep)
{
	return (struct soft_ep *)ep->xport;
}

/*
 * Call the first before announcing a connection, and the second once it moves data, in one hold of
 * the IA's lock. Begin dapl_transport.catch_up with the third.
 */
void soft_establish_begin(struct dapl_ia *ia);
void soft_establish_end(struct dapl_ia *ia);
void soft_establish_wait(struct dapl_ia *ia);

/* Receive queues: recv_queue.c */

/* For dapl_transport.srq_init, and to call from ep_attach(). */
DAT_RETURN soft_srq_init(struct dapl_srq *srq);
void soft_ep_attach(struct dapl_ep *ep);
/*
 * Call this from ep_detach(), with none of the provider's locks held, once no message can arrive
 * but while soft_ops.resume() is still safe to call. It flushes a buffer claimed from an SRQ, and
 * stops datagrams.
 */
void soft_ep_detach(struct dapl_ep *ep);

/* The receive may be claimed, and even completed, before these return. */
void soft_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);
void soft_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

struct dapl_wqe *soft_srq_claim(struct dapl_ep *ep);

/*
 * Takes the next receive of the endpoint or its SRQ, or returns NULL. Its segments are in wqe->iov.
 * Most callers want soft_recv_begin(); a fast path that gives up stores the WQE in self->recv.
 */
DAPL_INLINE struct dapl_wqe *soft_recv_claim(struct soft_ep *self)
{
	uint32_t claimed = atomic_load_explicit(&self->claimed, memory_order_relaxed);

	if (unlikely(claimed == atomic_load(&self->posted)))
		return self->ep->srq ? soft_srq_claim(self->ep) : NULL;

	struct dapl_wqe *wqe = self->unclaimed;

	self->unclaimed = wqe->next;
	atomic_store_explicit(&self->claimed, claimed + 1, memory_order_relaxed);
	return wqe;
}

/* The same, but if there is none then soft_ops.resume() will be called when there is. */
struct dapl_wqe *soft_recv_claim_or_wait(struct soft_ep *self);

/* For dapl_transport.ep_stall: whether a message is waiting here for a receive. */
struct dapl_ep_stall soft_ep_stall(struct dapl_ep *ep);

/* How long a send waits for a receive before it fails, in InfiniBand's terms; or DAPL_NEVER. */
static inline int64_t soft_rnr_timeout(const struct dapl_settings *settings)
{
	/* Codes 2, 4, 6... double from 0.02 ms, odd ones lie halfway, and 0 stands for 32. */
	int64_t code = settings->rnr_timer ? settings->rnr_timer : 32;
	int64_t delay = code == 1 ? 10 * DAPL_US : (10 + code % 2 * 5) * DAPL_US << code / 2;

	return settings->rnr_retry == 7 ? DAPL_NEVER : settings->rnr_retry * delay;
}

/*
 * The responder: responder.c
 *
 * Each call returns the status with which the peer's request should complete. RECEIVER_NOT_READY
 * changes nothing, and the request can be tried again. After any other error the connection has
 * been broken, with its cause logged: tell the peer before it is released, and take no more.
 */

/* Sees that self->recv is a receive that can hold `length` bytes; 0 for a write with immediate. */
DAT_DTO_COMPLETION_STATUS soft_recv_begin(struct soft_ep *self, uint32_t length);
/* Copies part of the message into that receive. */
DAT_DTO_COMPLETION_STATUS soft_recv_place(struct soft_ep *self, uint32_t offset, const void *data,
					  uint32_t length);
/* Fails that receive, as when its key is revoked while the provider is filling it. */
DAT_DTO_COMPLETION_STATUS soft_recv_fail(struct soft_ep *self, DAT_DTO_COMPLETION_STATUS status);

enum {
	SOFT_SOLICITED = 1,
	SOFT_IMMEDIATE = 2,  /* it was a write, and `value` is its immediate data */
	SOFT_INVALIDATE = 4, /* `value` is a key to invalidate */
};

/* All `length` bytes are in place: completes the receive. */
DAT_DTO_COMPLETION_STATUS soft_recv_finish(struct soft_ep *self, uint32_t length, unsigned flags,
					   uint32_t value);

/*
 * Finds the memory of a peer's read or write. Pass the request's whole range, so that a refused
 * access changes no byte. As on InfiniBand an empty transfer needs no key; *memory is then NULL.
 */
DAT_DTO_COMPLETION_STATUS soft_rdma_target(struct soft_ep *self, uint32_t key, uint64_t address,
					   uint32_t length, uint32_t rights,
					   unsigned char **memory);

/* A fetch-and-add of *operand or, given `swap`, a compare-and-swap. *operand gets the old value. */
DAT_DTO_COMPLETION_STATUS soft_atomic(struct soft_ep *self, uint32_t key, uint64_t address,
				      uint64_t *operand, const uint64_t *swap);

/* Datagrams: datagram.c. An endpoint's queue pair number is its obj.id. */

/* Lets datagrams find the endpoint, from its first handshake until it is detached. */
void soft_datagram_enable(struct dapl_ep *ep);
void soft_datagram_disable(struct dapl_ep *ep);
/* Delivers a datagram behind a GRH, or drops it if there is no such endpoint or no receive. */
void soft_datagram_deliver(struct dapl_ia *ia, uint32_t qpn, const uint8_t source_gid[16],
			   const void *data, uint32_t length, bool solicited);

#endif
