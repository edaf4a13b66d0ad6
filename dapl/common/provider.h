/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The seam. A provider library is the core linked with one definition of everything declared here.
 * The core owns handles, argument checks, states, work slots, flushing, events and waiting. A
 * transport moves bytes and reports what happened, through complete.h and cm.h.
 *
 * Locks are taken in this order:
 *
 *   IA, an endpoint's queue, the transport's own, EVD, then SRQ, CNO and the other leaves.
 *
 * Cold calls are made with the IA locked, unless noted. A failed init or open leaves nothing
 * behind.
 */
#ifndef DAPL_TRANSPORT_H
#define DAPL_TRANSPORT_H

#include "base/util.h"

#include <dat2/dat_ib_extensions.h>

struct dapl_conn;
struct dapl_ep;
struct dapl_evd;
struct dapl_ia;
struct dapl_lmr;
struct dapl_pz;
struct dapl_rmr;
struct dapl_sp;
struct dapl_srq;
struct dapl_work;

/*
 * The hot calls bind at link time. They do not block, allocate or take the IA lock.
 *
 * xport_post() starts a request, with the request queue locked. `iov` lasts only for the call; see
 * dapl_work_keep(). Requests complete in order. An error return means that nothing happened.
 */
DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_work *work, const DAT_LMR_TRIPLET *iov);

/*
 * A new receive, with the receive queue locked; for an SRQ, with no lock held. A software transport
 * may have claimed it already, and cannot fail.
 */
DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_work *work, const DAT_LMR_TRIPLET *iov);
DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_work *work,
			     const DAT_LMR_TRIPLET *iov);

/* Completes at least the finished work that is bound for this EVD. Any thread, several at once. */
void xport_poll(struct dapl_evd *evd);
/* Optional: the same for a caller that holds the EVD's lock, which spares a dequeue taking it
 * twice. */
__attribute__((weak, visibility("hidden"))) void xport_poll_locked(struct dapl_evd *evd);

/* The data path. Entries marked optional may be NULL. */
struct dapl_transport {
	/* The host places incoming data, so receives keep their segments for dapl_recv_claim(). */
	bool software;

	/* Bytes wanted in each object's `xport`. */
	size_t ia_size, pz_size, lmr_size, rmr_size, evd_size, srq_size, ep_size;

	/*
	 * Optional. Zones and regions come and go without the IA lock, because a program may free a
	 * region from inside a malloc hook. So never allocate under a lock that lmr_fini() takes.
	 */
	DAT_RETURN (*pz_init)(struct dapl_pz *pz);
	void (*pz_fini)(struct dapl_pz *pz);
	/* Sets both keys. Once lmr_fini() succeeds, nothing touches the memory. */
	DAT_RETURN (*lmr_init)(struct dapl_lmr *lmr);
	DAT_RETURN (*lmr_fini)(struct dapl_lmr *lmr);
	/* Optional. A bind is a request, whose xport_post() sets rmr->key. rmr_fini() unbinds. */
	DAT_RETURN (*rmr_init)(struct dapl_rmr *rmr);
	void (*rmr_fini)(struct dapl_rmr *rmr);

	/* For EVDs that take completions. Sets evd->source. evd_fini() is optional. */
	DAT_RETURN (*evd_init)(struct dapl_evd *evd);
	void (*evd_fini)(struct dapl_evd *evd);

	/* Optional. srq_arm() is for a device that must be told the low watermark. */
	DAT_RETURN (*srq_init)(struct dapl_srq *srq);
	void (*srq_fini)(struct dapl_srq *srq);
	DAT_RETURN (*srq_resize)(struct dapl_srq *srq, DAT_COUNT size);
	DAT_RETURN (*srq_arm)(struct dapl_srq *srq, DAT_COUNT low_watermark);

	/*
	 * An endpoint is attached for one connection, and its PZ, EVDs and attributes do not change
	 * meanwhile; its `xport` is zeroed each time. Either EVD may be NULL. Receives are passed
	 * on from just before the first connect or accept.
	 */
	DAT_RETURN (*ep_attach)(struct dapl_ep *ep);
	/*
	 * Follows the release of the connection; nothing is being posted. Completes the work that
	 * is done, and any buffer claimed from an SRQ; the core flushes the rest. On return the
	 * transport no longer touches the endpoint, its work or its memory, from any thread.
	 */
	void (*ep_detach)(struct dapl_ep *ep);
	/* Optional. No more requests will come: see that the last one completes, though suppressed.
	 */
	void (*ep_drain)(struct dapl_ep *ep);

	/* Frees what was passed to dapl_cm_resolved(). Sends through it may still be queued. */
	void (*ah_free)(struct dapl_ia *ia, void *ah);

	/* Optional. At the stop, adds to ia->counters what the kernel has counted since the start.
	 */
	void (*sample_counters)(struct dapl_ia *ia, DAT_IA_COUNTER_TYPE type, bool start);
};

/* The adapter and its connections. Several of these can share one data path. */
struct dapl_cm {
	const char *name; /* as in settings.def */

	/*
	 * Fills in ia->address, ia->port and the limits in ia->attr, which start with values that
	 * suit a software transport. If ia->query_only, no object will be made and no thread runs.
	 */
	DAT_RETURN (*open)(struct dapl_ia *ia, const char *params);
	/* All objects are gone, and the service thread has stopped. */
	void (*close)(struct dapl_ia *ia);

	/* Takes reliable and datagram requests for sp->qualifier. Bare DAT_CONN_QUAL_IN_USE. */
	DAT_RETURN (*listen)(struct dapl_sp *sp);
	void (*unlisten)(struct dapl_sp *sp);

	/*
	 * These start a handshake for conn->ep. They may report its outcome before they return. An
	 * error return means that nothing changed, so later trouble is reported as an event. The
	 * core keeps the caller's timeout, and calls connect() again after some refusals.
	 */
	DAT_RETURN (*connect)(struct dapl_conn *conn, const void *data, size_t size);
	DAT_RETURN (*accept)(struct dapl_conn *conn, const void *data, size_t size);
	/* The consumer's refusal; release() follows. */
	void (*reject)(struct dapl_conn *conn, const void *data, size_t size);

	/*
	 * The core is done with `conn`: called once for each successful connect() and each
	 * dapl_cm_request(), perhaps from inside an upcall. Disconnects, cancels or refuses, as its
	 * state calls for, without blocking. What conn->cm points at may linger.
	 */
	void (*release)(struct dapl_conn *conn);
};

extern const struct dapl_transport dapl_transport;
extern const struct dapl_cm dapl_cm;

#endif
