/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint. Its state and configuration change under the IA's lock. Posts look at neither: they
 * look at their queue's mode, which follows the state.
 */
#ifndef DAPL_EP_H
#define DAPL_EP_H

#include "common/cm.h"
#include "common/queue/queue.h"
#include "common/srq.h"

#include <dat2/dat_ng_extensions.h>

struct dapl_tally {
	uint64_t count, bytes;
};

struct dapl_ep {
	struct dapl_object obj;
	uint32_t max_length; /* of one request */
	struct dapl_queue requests;
	struct dapl_queue receives; /* no slots, with an SRQ */

	/* By operation: requests as they are posted, receives as they succeed. */
	struct dapl_tally traffic[DAT_IB_DTO_COLLECTIVES];
	struct dapl_tally receives_posted;
	_Atomic(uint64_t) failures, flushes;
	uint64_t connects, disconnects;
	uint64_t counters_zero[DCNT_EP_ALL_COUNTERS];

	DAT_EP_ATTR attr;
	bool datagram;
	struct dapl_pz *pz;
	struct dapl_srq *srq;
	struct dapl_evd *connect_evd;

	_Atomic(DAT_EP_STATE) state;
	bool attached;
	bool started;         /* receives go to the transport */
	atomic_bool stopping; /* so flushes are no sign of failure */
	atomic_bool failed;
	atomic_bool has_windows; /* an RMR may be tied to this connection */
	struct dapl_task fail_task;

	struct dapl_conn *conn;
	union dapl_address remote;
	DAT_PORT_QUAL local_port, remote_port;
	struct dapl_private_data private_data; /* the peer's */
	struct dapl_timer timer;               /* for draining, then for a held disconnect event */
	int64_t drain_started;
	struct dapl_list held_link;

	struct dapl_list handshakes; /* of a datagram endpoint, as are */
	struct dapl_list peers;

	atomic_int shared_held; /* SRQ buffers claimed and not yet dequeued */
	atomic_int soft_watermark, hard_watermark;
	struct dapl_task watermark_task;
	DAPL_TRANSPORT_STATE;
};

DAPL_INLINE struct dapl_ep *dapl_ep_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_EP);
}

/* Breaks a reliable endpoint's connection, soon. Callable under any lock, or none. */
void dapl_ep_fail(struct dapl_ep *ep);

/* DAT_INVALID_STATE, naming the state. */
DAT_RETURN dapl_ep_bad_state(const struct dapl_ep *ep);

/* Acts on the watermarks, now that the endpoint holds this many buffers. Under any lock. */
void dapl_ep_meter(struct dapl_ep *ep, DAT_COUNT held);

/* The receive buffers that the endpoint has, and whose completions are not yet dequeued. */
DAT_COUNT dapl_ep_held(struct dapl_ep *ep);

/* Checks the handle, and calls `control` with the IA locked. */
typedef DAT_RETURN dapl_ep_control_fn(struct dapl_ep *ep, const void *argument);
DAT_RETURN dapl_ep_control(DAT_EP_HANDLE handle, dapl_ep_control_fn *control, const void *argument);

static inline bool dapl_ep_awaits_accept(const struct dapl_ep *ep)
{
	return ep->state == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
	       ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

/* The rest needs the IA locked. */

/* An endpoint with default attributes and nothing else, for a request to come with. */
struct dapl_ep *dapl_ep_new_bare(struct dapl_ia *ia, bool datagram);
void dapl_ep_destroy(struct dapl_ep *ep);

/* Gives the endpoint to the transport, if it has a PZ and is not there already. */
DAT_RETURN dapl_ep_attach(struct dapl_ep *ep);
/* Attaches, and passes on the receives: a handshake is about to begin. */
DAT_RETURN dapl_ep_start(struct dapl_ep *ep);
/* Takes the endpoint back from the transport; stopping also flushes its work. */
void dapl_ep_detach(struct dapl_ep *ep);
void dapl_ep_stop(struct dapl_ep *ep);
void dapl_ep_set_request_mode(struct dapl_ep *ep, enum dapl_queue_mode mode);

/* ep_config.c */
struct dapl_ep_config {
	struct dapl_pz *pz;
	struct dapl_evd *recv_evd, *request_evd, *connect_evd;
	DAT_EP_ATTR attr;
};

DAT_EP_ATTR dapl_ep_default_attr(const struct dapl_ia *ia);
/* Checks the handles and attributes of `param`. `bad_attr` is the code for a bad attribute. */
DAT_RETURN dapl_ep_check_config(struct dapl_ia *ia, const DAT_EP_PARAM *param, DAT_RETURN bad_attr,
				struct dapl_ep_config *config);
/* On a detached endpoint. Held receives are kept. A failure changes nothing. */
DAT_RETURN dapl_ep_configure(struct dapl_ep *ep, const struct dapl_ep_config *config);
void dapl_ep_unconfigure(struct dapl_ep *ep);

#endif
