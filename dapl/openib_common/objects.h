/* SPDX-License-Identifier: BSD-2-Clause */
/* What the data path keeps in each of the core's objects, and its files' calls on each other. */
#ifndef OPENIB_COMMON_OBJECTS_H
#define OPENIB_COMMON_OBJECTS_H

#include "common/provider.h"
#include "openib_common/verbs.h"

/* A request's id is its work slot, or for a marker its endpoint, plus one of these. */
enum verbs_tag {
	VERBS_REQUEST,
	VERBS_RECEIVE,
	VERBS_SHARED,
	VERBS_MARKER,        /* with no endpoint, a request whose completion means nothing */
	VERBS_OVERTAKEN = 6, /* a read that later requests may complete ahead of */
	VERBS_TAG_MASK = 7,
	VERBS_RARE = VERBS_SHARED & VERBS_MARKER & VERBS_OVERTAKEN,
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

/* Send queue entries beyond the consumer's: a greeting, and markers to drain and to detach. */
#define VERBS_SPARE_SENDS 3

/* The kernel's software devices, as they name their makers. */
#define SOFT_ROCE_VENDOR 0xffffff
#define SOFT_IWARP_VENDOR 0x626d74

struct verbs_pz {
	struct ibv_pd *pd;
	void *handles;         /* a tsearch() tree of address handles, under the IA's lock */
	struct dapl_list idle; /* those of them that only queued sends may still need */
};

struct verbs_evd {
	struct ibv_cq *cq;
	struct dapl_channel source;
	struct ibv_comp_channel *channel;
	int64_t depth;     /* of the attached queues, SRQs apart */
	atomic_bool tight; /* they could overrun the CQ, so the service thread keeps it drained */
	unsigned sharers;  /* attached endpoints that receive from an SRQ */
	struct dapl_ep **by_qpn; /* a hash table of those, under the EVD's lock */
};

struct verbs_ep {
	struct ibv_qp *qp;
	uint32_t inline_size;
	uint32_t until_signal, signal_period; /* in suppressed requests */
	uint32_t send_depth;
	uint32_t qpn;
	bool unordered; /* its reads are overtaken */
	bool last_wqe;  /* the device says that it will take no more from the SRQ */
	struct dapl_ep *ep;
	struct dapl_ep *next_by_qpn;
	struct dapl_task arrival_task, repair_task;
};

struct verbs_srq {
	struct ibv_srq *srq;
	DAT_COUNT depth;
	uint32_t room; /* the device rounds up */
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

/* device.c: reads the port's attributes afresh. Returns 0 or an errno. */
int verbs_query_port(struct dapl_ia *ia);

/* async.c */
DAT_RETURN verbs_async_start(struct dapl_ia *ia);
void verbs_async_stop(struct dapl_ia *ia);
/* For an endpoint on an SRQ that has just entered ERR: waits, briefly, for its last buffer. */
void verbs_await_last_wqe(struct dapl_ep *ep);

/* memory.c */
DAT_RETURN verbs_pz_init(struct dapl_pz *pz);
void verbs_pz_fini(struct dapl_pz *pz);
DAT_RETURN verbs_lmr_init(struct dapl_lmr *lmr);
DAT_RETURN verbs_lmr_fini(struct dapl_lmr *lmr);
DAT_RETURN verbs_rmr_init(struct dapl_rmr *rmr);
void verbs_rmr_fini(struct dapl_rmr *rmr);
/* Posts a bind or an unbind. Returns 0 or an errno. */
DAPL_COLD int verbs_post_bind(struct ibv_qp *qp, struct dapl_wqe *wqe, unsigned send_flags);

/* ah.c */
struct verbs_ah {
	struct ibv_ah_attr address; /* first, as it is the key */
	struct ibv_ah *ah;
	struct dapl_pz *pz;
	unsigned references;
	struct dapl_list idle_link;
};

void verbs_ah_free_idle(struct dapl_pz *pz);

/* cq.c */
DAT_RETURN verbs_evd_init(struct dapl_evd *evd);
void verbs_evd_fini(struct dapl_evd *evd);
/* Makes the CQ hold `change` more completions, and the IA's SRQs. Shrinking cannot fail. */
DAT_RETURN verbs_evd_reserve(struct dapl_evd *evd, int64_t change);
/* Lets completions from an SRQ find this endpoint. */
DAT_RETURN verbs_evd_add_sharer(struct dapl_ep *ep);
void verbs_evd_remove_sharer(struct dapl_ep *ep);
void verbs_poll_locked(struct dapl_evd *evd);
/* As xport_poll(), but no sign that a consumer is about. Accepts NULL. */
void verbs_collect(struct dapl_evd *evd);

/* post.c: a write of nothing, which completes in its turn. Returns 0 or an errno. */
int verbs_post_nothing(struct ibv_qp *qp, uint64_t id, unsigned send_flags);

/* qp.c */
DAT_RETURN verbs_ep_attach(struct dapl_ep *ep);
void verbs_ep_detach(struct dapl_ep *ep, bool used);
void verbs_ep_drain(struct dapl_ep *ep);
/* The queue pair may be in an error state. Callable under any lock. */
void verbs_ep_trouble(struct dapl_ep *ep);

/* srq.c */
DAT_RETURN verbs_srq_init(struct dapl_srq *srq);
void verbs_srq_fini(struct dapl_srq *srq);
DAT_RETURN verbs_srq_resize(struct dapl_srq *srq, DAT_COUNT size);
DAT_RETURN verbs_srq_arm(struct dapl_srq *srq, DAT_COUNT low_watermark);

/* counters.c */
void verbs_sample_counters(struct dapl_ia *ia, DAT_IA_COUNTER_TYPE type, bool start);

#endif
