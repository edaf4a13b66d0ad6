/* SPDX-License-Identifier: BSD-2-Clause */
/* What the data path keeps in each of the core's objects, and its files' calls on each other. */
#ifndef OPENIB_COMMON_OBJECTS_H
#define OPENIB_COMMON_OBJECTS_H

#include "common/provider.h"
#include "openib_common/verbs.h"

/* A WR's id is the address of its WQE plus one of these, which says how to complete it. */
enum verbs_tag {
	VERBS_REQUEST,
	VERBS_RECEIVE,
	VERBS_SHARED,
	VERBS_MARKER,          /* added to an endpoint's address; alone, a WR to be ignored */
	VERBS_TRACKED_REQUEST, /* it tries a larger MTU, or its queue has a backlog or reorders */
	VERBS_TRACKED_RECEIVE, /* its queue has a backlog */
	VERBS_PROBE,           /* added to an endpoint's address */
	VERBS_TAG_MASK = 7,
};

/* A completion follows its post, which ThreadSanitizer cannot see through the device. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define VERBS_NOTE_POST(wqe) __tsan_release(wqe)
#define VERBS_NOTE_COMPLETION(id) __tsan_acquire(dapl_pointer((id) & ~(uint64_t)VERBS_TAG_MASK))
#else
#define VERBS_NOTE_POST(wqe) ((void)0)
#define VERBS_NOTE_COMPLETION(id) ((void)0)
#endif

/* Send queue entries beyond the consumer's: iWARP's first message, a probe and two markers. */
#define VERBS_SPARE_SENDS 4

/* The most that DAPL_MAX_INLINE can ask for. */
#define VERBS_MAX_INLINE 4096

struct verbs_pz {
	struct ibv_pd *pd;
	void *handles;         /* a tsearch() tree of address handles, under the IA's lock */
	struct dapl_list idle; /* those of them that only queued sends may still need */
};

struct verbs_evd {
	struct ibv_cq *cq;
	struct dapl_channel channel;
	struct ibv_comp_channel *comp_channel;
	atomic_int drain_reasons; /* while there are any, the service thread keeps the CQ empty */

	/* Under the IA's lock. */
	int64_t depth;      /* of the device's queues that use the CQ, apart from SRQs */
	bool may_overrun;   /* they hold more than the CQ does */
	unsigned srq_users; /* attached endpoints that receive from an SRQ */

	struct dapl_ep **by_qpn; /* a hash table of those endpoints, under the EVD's lock */
};

/* See backlog.c. Zeroed memory is the backlog of a queue that fits the device. */
struct verbs_backlog {
	bool in_use;   /* posts must go through it; under the work queue's lock */
	bool watched;  /* it is among its EVD's drain_reasons; under the IA's lock */
	uint32_t room; /* entries of the device's queue, or 0 if that cannot fill */

	struct dapl_lock lock; /* guards the rest */
	bool closed;
	uint32_t in_device;   /* entries in use */
	uint32_t unsignalled; /* those of them that follow the last signalled one */
	struct dapl_wqe *first;
	atomic_int count;
};

/*
 * Copies of small sends and writes, whose memory the consumer may reuse once the post returns. They
 * are needed while one waits in the backlog, and on a device with too little room for inline data.
 * There is a buffer for each WQE of the send queue, and they are used in turn.
 */
struct verbs_bounce {
	char *buffers;
	struct ibv_mr *mr; /* only if the device reads them itself */
	uint32_t size;     /* of each; 0 if there are none */
	DAT_COUNT next;
};

/* See probe.c. */
struct verbs_probe {
	struct dapl_timer timer;
	atomic_bool in_device;
	struct ibv_cq *cq; /* only if the endpoint has no EVD for requests */
	uint32_t peer_pid; /* 0 if it is not known */
};

struct verbs_ep {
	struct ibv_qp *qp;

	/* Which posts go straight to the device, by their length. */
	uint32_t direct_inline;    /* requests up to this long, as inline data */
	uint32_t direct_length;    /* other requests up to this long */
	uint32_t indirect_receive; /* receives that are longer than this */

	uint32_t until_signal, signal_period; /* counted in suppressed requests */
	uint32_t inline_size;
	uint32_t send_depth, recv_depth; /* of the device's queues */
	struct verbs_backlog sq, rq;
	struct verbs_bounce bounce;
	struct verbs_probe probe;

	uint32_t qpn;
	uint32_t assumed_mtu; /* in bytes; 0 if the path is known to carry its packets */
	uint32_t tried_mtu;   /* the smallest that carries every request so far; see post.c */
	uint16_t pkey_index;
	bool last_wqe; /* the device has said that it will take no more from the SRQ */
	struct dapl_ep *ep;
	struct dapl_ep *next_by_qpn;
	struct dapl_task arrival_task, repair_task, backlog_task;
};

struct verbs_srq {
	struct ibv_srq *srq;
	DAT_COUNT depth;
	uint32_t room; /* the device's size, which may be rounded up */
};

struct verbs_lmr {
	struct ibv_mr *mr;
};

struct verbs_rmr {
	struct ibv_mw *mw;
};

#define VERBS_STATE(kind)                                                                          \
	DAPL_INLINE struct verbs_##kind *verbs_##kind(struct dapl_##kind *object)                  \
	{                                                                                          \
		return (struct verbs_##kind *)object->xport;                                       \
	}
VERBS_STATE(pz)
VERBS_STATE(evd)
VERBS_STATE(ep)
VERBS_STATE(srq)
VERBS_STATE(lmr)
VERBS_STATE(rmr)

static inline bool verbs_ep_uses_srq(const struct dapl_ep *ep)
{
	return ep->srq && ep->rq.evd;
}

/*
 * The flags for the next request that the device is given, with IBV_SEND_INLINE unless it is
 * fenced. A suppressed request is known to be over only when a later one completes, so after
 * signal_period of them in a row the device is asked for a completion, which the consumer never
 * sees.
 */
DAPL_INLINE unsigned verbs_send_flags(struct verbs_ep *pair, const struct dapl_wqe *wqe)
{
	unsigned flags = wqe->node.flags;
	unsigned send = IBV_SEND_INLINE;

	if (unlikely(flags & (DAPL_WQE_SOLICIT | DAPL_WQE_FENCE)))
		send = (flags & DAPL_WQE_SOLICIT ? IBV_SEND_SOLICITED : 0) |
		       (flags & DAPL_WQE_FENCE ? IBV_SEND_FENCE : IBV_SEND_INLINE);
	if (flags & DAPL_WQE_SUPPRESS && likely(--pair->until_signal))
		return send;
	pair->until_signal = pair->signal_period;
	return send | IBV_SEND_SIGNALED;
}

/* device.c */

/* Reads the port's attributes again. Returns 0 or an errno. */
int verbs_query_port(struct dapl_ia *ia);

/* async.c */
DAT_RETURN verbs_async_start(struct dapl_ia *ia);
void verbs_async_stop(struct dapl_ia *ia);
/* Waits briefly until a QP that has just entered ERR has taken its last buffer from its SRQ. */
void verbs_await_last_wqe(struct dapl_ep *ep);

/* memory.c */
DAT_RETURN verbs_pz_init(struct dapl_pz *pz);
void verbs_pz_fini(struct dapl_pz *pz);
DAT_RETURN verbs_lmr_init(struct dapl_lmr *lmr);
DAT_RETURN verbs_lmr_fini(struct dapl_lmr *lmr);
DAT_RETURN verbs_rmr_init(struct dapl_rmr *rmr);
void verbs_rmr_fini(struct dapl_rmr *rmr);
/* Posts a bind or an unbind, and returns the driver's answer. */
DAPL_COLD int verbs_post_bind(struct ibv_qp *qp, struct dapl_wqe *wqe, uint64_t id,
			      unsigned send_flags);

/* ah.c */
struct verbs_ah {
	struct ibv_ah_attr address; /* first, because it is the key */
	struct ibv_ah *ah;
	struct dapl_pz *pz;
	unsigned references;
	struct dapl_list idle_link;
};

void verbs_ah_free_idle(struct dapl_pz *pz);

/* cq.c */
DAT_RETURN verbs_evd_init(struct dapl_evd *evd);
void verbs_evd_fini(struct dapl_evd *evd);
/* Sizes the CQ for `change` more completions, and for the IA's SRQs. Shrinking cannot fail. */
DAT_RETURN verbs_evd_reserve(struct dapl_evd *evd, int64_t change);
/* Adds to drain_reasons. */
void verbs_evd_keep_drained(struct dapl_evd *evd, int change);
/* Lets the completions from an SRQ find this endpoint. */
DAT_RETURN verbs_evd_add_srq_user(struct dapl_ep *ep);
void verbs_evd_remove_srq_user(struct dapl_ep *ep);
/* With the EVD locked. NULL if the endpoint has gone. */
struct dapl_ep *verbs_evd_find_srq_user(struct dapl_evd *evd, uint32_t qpn);

/* poll.c */
/* As xport_poll(), but does not count as a consumer's poll. Accepts NULL. */
void verbs_collect(struct dapl_evd *evd);

/* post.c. The first three return 0 or an errno, and the first two use the WQE's own segments. */
int verbs_submit_request(struct dapl_ep *ep, struct dapl_wqe *wqe, unsigned send_flags);
int verbs_submit_receive(struct dapl_ep *ep, struct dapl_wqe *wqe);
int verbs_post_empty_write(struct ibv_qp *qp, uint64_t id, unsigned send_flags);
/* The connection's packets are this long, though nobody has asked whether the path takes them. */
void verbs_assume_mtu(struct verbs_ep *pair, uint32_t mtu);
/* What a post returns when the driver refuses it. DAT_SUCCESS means that it is to be flushed. */
DAT_RETURN verbs_refusal(struct dapl_ep *ep, const struct dapl_wqe *wqe, int error);
/* Moves a small request's data to a bounce buffer, unless it can be sent inline right now. */
void verbs_bounce(struct verbs_ep *pair, struct dapl_wqe *wqe, bool deferred);

/* backlog.c */
struct verbs_backlog_state {
	const struct dapl_wqe *first; /* NULL if it is empty */
	bool closed;
};

/* For a queue that is deeper than the `room` that the device has for it. */
void verbs_backlog_start(struct dapl_ep *ep, bool receive, uint32_t room);
/* Closes both of the endpoint's backlogs. */
void verbs_backlog_stop(struct dapl_ep *ep);
/* These two need the work queue locked. The second is for a backlog that is not yet in use. */
DAT_RETURN verbs_backlog_post(struct dapl_ep *ep, struct dapl_wqe *wqe);
void verbs_backlog_close_at(struct dapl_ep *ep, struct dapl_wqe *wqe);
/* The device has completed a tracked WQE. Call this before telling the core. */
void verbs_backlog_completed(struct dapl_wqe *wqe, bool succeeded);
struct verbs_backlog_state verbs_backlog_state(struct verbs_backlog *backlog);
struct dapl_ep_stall verbs_ep_stall(struct dapl_ep *ep);

/* qp.c */
DAT_RETURN verbs_ep_attach(struct dapl_ep *ep);
void verbs_ep_destroy_qp(struct dapl_ep *ep);
/* Returns 0 or an errno. The attributes in `mask` are set to 0. */
int verbs_qp_set_state(struct ibv_qp *qp, enum ibv_qp_state state, int mask);
enum ibv_qp_state verbs_qp_state(struct ibv_qp *qp);
/* Breaks a connection, or tries to restart a datagram QP. Under any lock. `cause` may be NULL. */
void verbs_ep_failed(struct dapl_ep *ep, const char *cause);

/* probe.c. The first comes before the QP is made, and the second before it is drained. */
DAT_RETURN verbs_probe_init(struct dapl_ep *ep);
void verbs_probe_stop(struct dapl_ep *ep);
DAPL_COLD void verbs_probe_done(struct dapl_ep *ep, enum ibv_wc_status status);

/* drain.c */
void verbs_ep_drain(struct dapl_ep *ep);
void verbs_ep_detach(struct dapl_ep *ep, bool used);
/* With the EVD locked. */
void verbs_marker_done(struct dapl_evd *evd, struct dapl_ep *ep);

/* srq.c */
DAT_RETURN verbs_srq_init(struct dapl_srq *srq);
void verbs_srq_fini(struct dapl_srq *srq);
DAT_RETURN verbs_srq_resize(struct dapl_srq *srq, DAT_COUNT size);
DAT_RETURN verbs_srq_arm(struct dapl_srq *srq, DAT_COUNT low_watermark);

/* counters.c */
void verbs_sample_counters(struct dapl_ia *ia, DAT_IA_COUNTER_TYPE type, bool start);

#endif
