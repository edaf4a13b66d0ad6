/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface between the core and a provider. A provider includes this header and those of
 * base/, and uses nothing of the core that is not named here. dapl/soft is the provider for paths
 * that have no device under them.
 *
 * A provider library is the core linked with one definition of each thing in part 3. The core owns
 * handles, argument checks, endpoint states, work queues, flushing, events and waiting. The
 * provider moves bytes and reports what happened, through the calls in parts 4 to 7.
 *
 * Locks are taken in this order:
 *
 *   the IA's; a work queue's; the transport's own; an EVD's; then the leaves (SRQ, CNO, tasks).
 *
 * The IA's lock is a mutex, and is held on control paths only. The others are spin locks: do
 * nothing slow under one that unrelated connections need, and never allocate or free under one.
 * A thread's first use of a thread-local variable can allocate too.
 */
#ifndef DAPL_PROVIDER_H
#define DAPL_PROVIDER_H

#include "base/log.h"
#include "common/object/types.h"

#include <sys/epoll.h>

/*
 * 1. The core's objects
 *
 * A provider may read these fields. It writes only those marked (w).
 *
 * Every object
 *   obj.ia, obj.id          Its adapter, and a number that is not 0 and that no recent object has.
 *   xport (w)               Room for the transport, of the size given in dapl_transport; zeroed.
 * struct dapl_ia
 *   settings                The settings that all providers share; see object/settings.h.
 *   query_only              It is open for dat_ia_query() alone: no objects and no thread.
 *   spin                    Nanoseconds worth spinning before a sleep; 0 on a single CPU.
 *   cm (w)                  For the connection manager.
 *   address, port, attr (w) Filled in by dapl_cm.open().
 * struct dapl_port
 *   guid, gid, number, state, max_private_data    As dat_ia_query() will report them.
 *   mtu                                           Also the size of the largest datagram.
 *   atomics, immediate, datagrams                 Whether each is supported.
 *   pz_windows, ep_windows                        dat_rmr_create(), dat_rmr_create_for_ep().
 *   read_sink_needs_remote_write                  As on iWARP.
 *   rnr_retry                                     A send waits for a receive to be posted.
 *   remote_errors                                 A send or write that fails at its target says so.
 *   flushes_on_close        The device flushes when the peer closes, before the connection manager
 *                           can report that; so a flush is no sign of a broken connection.
 * struct dapl_range, a stretch of this process's memory
 *   address, length, rights The rights are DAT_MEM_PRIV_FLAGS. Grant local read whatever they say.
 *   zero_based              Transfers name it by offset, not by address.
 * struct dapl_lmr           pz, range; local_key, remote_key (w).
 * struct dapl_rmr           pz, scope; key (w).
 * struct dapl_evd
 *   length                  As the consumer asked. Size a CQ by the work queues, not by this.
 *   channel (w)             Set by evd_init(). NULL in an EVD that takes no completions.
 *   queues, solicited_queues  How many work queues use it, and how many of them notify only for
 *                           solicited receives.
 *   advanced (w)            xport_poll() may set it when it has moved data; a waiter then spins on.
 * struct dapl_srq           pz, size, max_segments.
 * struct dapl_ep
 *   pz, srq, attr, datagram As the consumer asked. srq may be NULL.
 *   sq, rq                  Its send and receive queues. With an SRQ, rq has no depth.
 *   attached                ep_attach() has succeeded, and ep_detach() has not followed.
 *   conn                    The connection of a reliable endpoint, or NULL. Under the IA's lock.
 * struct dapl_wq
 *   evd, depth, max_segments  evd may be NULL, and then nothing is ever posted.
 *   oldest                  The first WQE that has not completed. Under the EVD's lock.
 * struct dapl_sp, a service point
 *   qualifier, any_qualifier  The second says that the core is trying qualifiers of its choice.
 *   cm (w)
 * struct dapl_conn, a handshake and then the connection
 *   ia, ep                  ep is NULL until the consumer accepts the request.
 *   remote, qualifier       The peer's address, whose port means nothing; the listener's qualifier.
 *   active, datagram        Whether this side connects, and whether it is for an address handle.
 *   deadline                When the core will give up on the handshake.
 *   cm (w)                  For the connection manager.
 *   remote_pid, remote_host (w)  The peer's process and its host's name, if the wire carries them;
 *                           otherwise 0 and "". The name is terminated, and printable ASCII.
 *   remote_is_local (w)     remote_pid is an id in our own pid namespace.
 *   path (w)                The name of the data path, as users know it; NULL on verbs.
 *                           The string must last as long as the adapter.
 * struct dapl_watch         fd; ready, which is NULL unless it is being watched.
 * struct dapl_pending       sp.
 * struct dapl_private_data  size, bytes (w). A buffer for any handshake's data.
 *
 * Channels, listeners, pending requests, watches, timers and tasks are embedded by value in the
 * provider's own structures. Times are nanoseconds of dapl_now().
 */

#define DAPL_REMOTE_RIGHTS                                                                         \
	(DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |                          \
	 DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

/* The address by which transfers name the start of a range. */
static inline uint64_t dapl_range_base(const struct dapl_range *range)
{
	return range->zero_based ? 0 : range->address;
}

/* With the IA locked: the adapter's first endpoint or EVD after this one, or from NULL. */
struct dapl_ep *dapl_ia_next_ep(struct dapl_ia *ia, struct dapl_ep *ep);
struct dapl_evd *dapl_ia_next_evd(struct dapl_ia *ia, struct dapl_evd *evd);

/* The region of the last bind that was posted, or NULL if the window is not bound. */
struct dapl_lmr *dapl_rmr_bound_lmr(struct dapl_rmr *rmr);

/* The name under which the adapter was opened. */
const char *dapl_ia_name(const struct dapl_ia *ia);

/* Whether this thread holds the IA's lock. */
bool dapl_ia_is_locked(const struct dapl_ia *ia);
#define dapl_ia_assert_locked(ia) dapl_assert(dapl_ia_is_locked(ia))

/*
 * 2. Work queue entries
 *
 * A posted operation lives in one WQE from the post until its completion is dequeued. The WQE is
 * the transport's request id, and then the entry on the EVD, so a completion needs no memory and
 * is never lost to a full EVD.
 *
 *   FREE -> (HELD ->) POSTED -> DONE -> FREE      a suppressed request that succeeds skips DONE
 *
 * A request's dto.operation says what its segments are for, and which other fields are set:
 *
 *   DAT_DTO_SEND                 the data; with DAPL_WQE_INVALIDATE, remote.key
 *   DAT_DTO_RDMA_WRITE           the data; remote.address, remote.key
 *   DAT_IB_DTO_RDMA_WRITE_IMMED  the same, and immediate
 *   DAT_DTO_RDMA_READ            where the data goes; remote.address, remote.key
 *   DAT_IB_DTO_FETCH_ADD         where the old value goes; those two, and remote.operand
 *   DAT_IB_DTO_CMP_SWAP          the same, and remote.swap
 *   DAT_IB_DTO_SEND_UD           the data; datagram
 *   DAT_DTO_BIND_MW              none; bind
 */
enum dapl_node_state {
	DAPL_WQE_FREE,
	DAPL_WQE_HELD, /* posted while the transport takes nothing */
	DAPL_WQE_POSTED,
	DAPL_WQE_DONE,
	DAPL_NODE_STORED, /* not a WQE, but an event that an EVD holds by value */
};

enum {
	DAPL_WQE_SUPPRESS = DAT_COMPLETION_SUPPRESS_FLAG, /* success makes no event */
	DAPL_WQE_SOLICIT = DAT_COMPLETION_SOLICITED_WAIT_FLAG,
	DAPL_WQE_NO_NOTIFY = DAT_COMPLETION_UNSIGNALLED_FLAG, /* its event wakes nobody */
	DAPL_WQE_FENCE = DAT_COMPLETION_BARRIER_FENCE_FLAG,   /* waits for earlier reads */
	DAPL_WQE_INVALIDATE = 0x40, /* a send that invalidates remote.key */
	DAPL_WQE_SPECIAL = 0x80,    /* dequeuing it takes more than a copy of `dto` */
};

/* An entry on an EVD. A transport only reads the flags. */
struct dapl_node {
	_Atomic(struct dapl_node *) next;
	uint8_t flags;
	_Atomic(uint8_t) state;
};

/* Sends and writes this small are copied during the post, and their local keys are not checked. */
#define DAPL_INLINE_SIZE 64

struct dapl_wqe {
	struct dapl_node node;
	/* The operation, and the endpoint. transfered_length starts as the sum of the segments. */
	DAT_DTO_COMPLETION_EVENT_DATA dto;
	/* What will be posted next to its queue. In an SRQ this is the transport's to use. */
	struct dapl_wqe *next;
	DAT_COUNT segments;
	uint32_t immediate;
	union {
		struct {
			uint64_t address;
			uint32_t key;
			uint64_t operand; /* to add, or to compare with */
			uint64_t swap;
		} remote;
		struct {
			void *ah; /* as given to dapl_cm_resolved() */
			uint32_t qpn;
		} datagram;
		struct {
			struct dapl_rmr *rmr;
			struct dapl_lmr *lmr; /* NULL to unbind */
			struct dapl_range range;
		} bind;
	};
	uint64_t xport[2];     /* the transport's; not cleared */
	DAT_LMR_TRIPLET iov[]; /* valid only after dapl_wqe_save() or dapl_wqe_save_segments() */
};

DAPL_INLINE enum dapl_node_state dapl_wqe_state(const struct dapl_wqe *wqe)
{
	return atomic_load_explicit(&wqe->node.state, memory_order_acquire);
}

DAPL_INLINE struct dapl_ep *dapl_wqe_ep(const struct dapl_wqe *wqe)
{
	return wqe->dto.ep_handle;
}

static inline bool dapl_operation_is_receive(unsigned operation)
{
	const unsigned receives = 1U << DAT_DTO_RECEIVE | 1U << DAT_DTO_RECEIVE_WITH_INVALIDATE |
				  1U << DAT_IB_DTO_RECV_IMMED | 1U << DAT_IB_DTO_RECV_MSG_IMMED |
				  1U << DAT_IB_DTO_RECV_UD | 1U << DAT_IB_DTO_RECV_UD_IMMED;

	return receives >> operation & 1;
}

static inline bool dapl_wqe_is_receive(const struct dapl_wqe *wqe)
{
	return dapl_operation_is_receive(wqe->dto.operation);
}

/* Whether the request carries its data to the peer: a send or an RDMA write. */
DAPL_INLINE bool dapl_wqe_is_outbound(const struct dapl_wqe *wqe)
{
	const unsigned outbound = 1U << DAT_DTO_SEND | 1U << DAT_DTO_RDMA_WRITE |
				  1U << DAT_IB_DTO_RDMA_WRITE_IMMED | 1U << DAT_IB_DTO_SEND_UD;

	return outbound >> wqe->dto.operation & 1;
}

/* A fenced request is never inline, because it may carry what an earlier read has yet to fetch. */
DAPL_INLINE bool dapl_wqe_is_inline(const struct dapl_wqe *wqe)
{
	return wqe->dto.transfered_length <= DAPL_INLINE_SIZE && dapl_wqe_is_outbound(wqe) &&
	       !(wqe->node.flags & DAPL_WQE_FENCE);
}

/* Copies the consumer's segment list, which lasts only for the post, into wqe->iov. */
DAPL_INLINE void dapl_wqe_save_segments(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	if (likely(wqe->segments == 1)) {
		wqe->iov[0] = iov[0];
		return;
	}
	for (DAT_COUNT i = 0; i < wqe->segments; i++)
		wqe->iov[i] = iov[i];
}

/* The same for a request. If it is inline, wqe->iov becomes one segment with a copy of the data. */
void dapl_wqe_save(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

/* Keeps out posts to the queue, so that the transport can add work of its own. */
void dapl_wq_lock(struct dapl_wq *queue);
void dapl_wq_unlock(struct dapl_wq *queue);

/* Whether everything posted to the queue has completed. Takes the EVD's lock. */
bool dapl_wq_idle(struct dapl_wq *queue);
/* How many WQEs are posted and not yet dequeued. Takes the queue's lock. */
DAT_COUNT dapl_wq_count(struct dapl_wq *queue);

/*
 * 3. What a provider defines
 *
 * The xport_ calls are the data path. They bind at link time, so that they can be inlined.
 * They must not allocate, take the IA's lock, or make a call that is a cancellation point. They
 * enter the kernel only where that moves the data, or wakes someone now or by a timer. None waits
 * for a peer, except that a bind outwaits a copy through the window's old key.
 */

/*
 * Starts a request, with the send queue locked. `iov` lasts only for the call. The requests of an
 * endpoint must complete in order, and may do so before this returns. An error return means that
 * nothing happened.
 */
DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

/* Takes a receive, with the receive queue locked. Receives complete in order too. */
DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);

/* Takes a receive for an SRQ, with no lock held. See dapl_srq_consume(). */
DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe,
			     const DAT_LMR_TRIPLET *iov);

/* Completes at least the finished work that is bound for this EVD. Any thread, several at once. */
void xport_poll(struct dapl_evd *evd);

/*
 * Optional; for a transport that can poll under the EVD's lock. A dequeue that finds the EVD empty
 * calls this with it locked. It is xport_poll(), except that if just one WQE has finished it may
 * retire that (see part 4) and return it, and the dequeue takes its event without queuing it.
 */
__attribute__((weak, visibility("hidden"))) struct dapl_wqe *xport_poll_empty(struct dapl_evd *evd);

/* What an endpoint's traffic is waiting for, as `datinfo --pid` shows it. */
struct dapl_ep_stall {
	const char *reason; /* such as "the peer has posted no receive"; NULL for nothing */
	int64_t since;      /* 0 if that is not known */
};

/*
 * The rest of the data path. These are called with the IA locked, unless noted. Entries marked
 * optional may be NULL. A failed init must leave nothing behind.
 */
struct dapl_transport {
	/* Bytes wanted in each object's `xport`. */
	size_t ia_size, pz_size, lmr_size, rmr_size, evd_size, srq_size, ep_size;

	/* Optional. The provider's settings, which are read into ia->xport at this offset. */
	const struct dapl_setting *settings;
	size_t settings_offset;

	/*
	 * Optional; for a transport on which arrivals wait for a thread to place them. Takes one
	 * look at what has reached this host, for one endpoint or, given NULL, for all, and gives
	 * it effect. The core calls it before freeing a region or a window, a bind, freeing,
	 * resizing or querying an SRQ, resizing an EVD, posting a software event, a call that
	 * controls or queries an endpoint, a CNO's wait with a timeout of 0, closing and forking.
	 *
	 * No spin lock is held. The IA may or may not be locked, and with NULL the call may come
	 * from a malloc hook. It does a bounded amount of work, and never waits for a peer.
	 */
	void (*catch_up)(struct dapl_ia *ia, struct dapl_ep *ep);

	/*
	 * Zones and regions come and go without the IA's lock, because a program may free a region
	 * from inside a malloc hook. So never allocate under a lock that lmr_fini() takes. The
	 * first two are optional. lmr_init() sets both keys. Once lmr_fini() has succeeded, nothing
	 * may touch the memory.
	 */
	DAT_RETURN (*pz_init)(struct dapl_pz *pz);
	void (*pz_fini)(struct dapl_pz *pz);
	DAT_RETURN (*lmr_init)(struct dapl_lmr *lmr);
	DAT_RETURN (*lmr_fini)(struct dapl_lmr *lmr);

	/* A bind is a request, whose xport_post() sets rmr->key. rmr_fini() also unbinds. */
	DAT_RETURN (*rmr_init)(struct dapl_rmr *rmr); /* optional */
	void (*rmr_fini)(struct dapl_rmr *rmr);

	/* Only for EVDs that take completions. evd_init() sets evd->channel. */
	DAT_RETURN (*evd_init)(struct dapl_evd *evd);
	void (*evd_fini)(struct dapl_evd *evd); /* optional */

	/* Optional. srq_arm() is for a device that must be told the low watermark. */
	DAT_RETURN (*srq_init)(struct dapl_srq *srq);
	void (*srq_fini)(struct dapl_srq *srq);
	DAT_RETURN (*srq_resize)(struct dapl_srq *srq, DAT_COUNT size);
	DAT_RETURN (*srq_arm)(struct dapl_srq *srq, DAT_COUNT low_watermark);

	/*
	 * An endpoint is attached for one connection, and its zone, EVDs and attributes do not
	 * change meanwhile. Its `xport` is zeroed each time. Its queues may be up to 65,536 deep,
	 * whatever ia->attr says. The core passes receives on from just before the first connect
	 * or accept.
	 */
	DAT_RETURN (*ep_attach)(struct dapl_ep *ep);
	/*
	 * Follows the release of the connection; nothing is being posted. It completes the work
	 * that is done, and flushes any buffer consumed from an SRQ. The core flushes the rest, and
	 * the transport must not touch the endpoint, its WQEs or their memory again, from any
	 * thread. If `used` is false, the transport was never given any work.
	 */
	void (*ep_detach)(struct dapl_ep *ep, bool used);
	/* Optional. No more requests will come: complete the last one, even if it is suppressed. */
	void (*ep_drain)(struct dapl_ep *ep);
	/* Optional. A number that changes whenever part of a request moves. */
	uint64_t (*ep_progress)(struct dapl_ep *ep);
	/* Optional. It must not wait for any lock, since the process may be hung. */
	struct dapl_ep_stall (*ep_stall)(struct dapl_ep *ep);

	/* Frees what was passed to dapl_cm_resolved(). Sends through it may still be queued. */
	void (*ah_free)(struct dapl_ia *ia, void *ah);

	/* Optional. At the stop, adds with dapl_count_add() what was counted since the start. */
	void (*sample_counters)(struct dapl_ia *ia, DAT_IA_COUNTER_TYPE type, bool start);

	/*
	 * Optional. In a forked child, whose handles are invalid and which has no other thread:
	 * closes the descriptors that are not watched. It may take no lock.
	 */
	void (*forked)(struct dapl_ia *ia);
};

/*
 * The adapter and its connections; several of these can share one data path. All are called with
 * the IA locked.
 */
struct dapl_cm {
	const char *name; /* as in the `readers` of a setting */

	/*
	 * Fills in ia->address, ia->port and ia->attr, which start with every feature on and at the
	 * core's own limits. Only the address, attr.adapter_name, port.gid and port.guid start
	 * empty. `params` is from dat.conf. An absent device is routine: return one of
	 * base/address.h's DAPL_OPEN_ codes in silence.
	 */
	DAT_RETURN (*open)(struct dapl_ia *ia, const char *params);
	/* All objects are gone, and the service thread has stopped. */
	void (*close)(struct dapl_ia *ia);

	/*
	 * Starts taking reliable and datagram requests for sp->qualifier. If that is taken, returns
	 * DAT_CONN_QUAL_IN_USE with no class, which is what programs compare with.
	 */
	DAT_RETURN (*listen)(struct dapl_sp *sp);
	void (*unlisten)(struct dapl_sp *sp);
	/* Optional. The qualifier that listens on this IP port, so that DAPL_PORT_RANGE applies. */
	DAT_CONN_QUAL (*qualifier_of_port)(uint16_t port);

	/*
	 * These start a handshake for conn->ep, and may report its outcome before they return. An
	 * error return means that nothing changed, so report any later trouble as an event. The
	 * core keeps the consumer's timeout, and calls connect() again after some refusals.
	 */
	DAT_RETURN (*connect)(struct dapl_conn *conn, const void *data, size_t size);
	DAT_RETURN (*accept)(struct dapl_conn *conn, const void *data, size_t size);
	/* Sends the consumer's refusal. release() follows. */
	void (*reject)(struct dapl_conn *conn, const void *data, size_t size);

	/*
	 * The core is done with `conn`. This comes once for each successful connect() and each
	 * dapl_cm_request(), perhaps from inside dapl_cm_event(). It disconnects, cancels or
	 * refuses, as the state calls for, without blocking. What conn->cm points at may live on.
	 * The peer should hear REFUSED if its request was never answered, and otherwise
	 * DISCONNECTED, or BROKEN if dapl_ep_is_broken().
	 */
	void (*release)(struct dapl_conn *conn);

	/*
	 * Optional. The process is exiting with the adapter open, and its exit handlers and
	 * destructors have run: tells the peers, so that they do not take this for a crash. Other
	 * threads may still be running, or be interrupted with any spin lock held. So it reports
	 * nothing to the core, and keeps the IA locked.
	 */
	void (*exiting)(struct dapl_ia *ia);
};

extern const struct dapl_transport dapl_transport;
extern const struct dapl_cm dapl_cm;

/*
 * 4. Completing work
 *
 * After any of these calls the WQE is no longer the transport's. The _locked forms go between
 * dapl_evd_lock() and dapl_evd_unlock() on the work queue's EVD, so that a batch pays for the lock
 * once. Link-time optimisation inlines them.
 */
void dapl_evd_lock(struct dapl_evd *evd);
/* Also wakes whoever waits for what was added. */
void dapl_evd_unlock(struct dapl_evd *evd);
/* Takes no lock, so it is only a hint. */
bool dapl_evd_has_events(struct dapl_evd *evd);

/* The request succeeded. So did any before it, which must have been suppressed or completed. */
void dapl_request_done(struct dapl_wqe *wqe);
void dapl_request_done_locked(struct dapl_evd *evd, struct dapl_wqe *wqe);

/* `length` counts a datagram's 40-byte GRH; after a write with immediate, the bytes written. */
void dapl_recv_done(struct dapl_wqe *wqe, uint32_t length);
void dapl_recv_done_locked(struct dapl_evd *evd, struct dapl_wqe *wqe, uint32_t length);

/*
 * For xport_poll_empty() alone: these finish a WQE that succeeded, but leave it off the EVD. They
 * return false, having done nothing, if it has to be completed by the calls above.
 */
bool dapl_request_retire(struct dapl_wqe *wqe);
bool dapl_recv_retire(struct dapl_wqe *wqe, uint32_t length);

/* What else a receive can carry. Call these before it is done. */
void dapl_recv_set_immediate(struct dapl_wqe *wqe, uint32_t immediate, bool by_rdma_write);
void dapl_recv_set_invalidated(struct dapl_wqe *wqe, uint32_t key);
void dapl_recv_set_solicited(struct dapl_wqe *wqe);
/* For a device that does not say which receive was solicited: one of those on the EVD was. */
void dapl_evd_solicit(struct dapl_evd *evd);

/*
 * A request or a receive failed. The core logs that, and breaks a reliable connection; complete
 * nothing after it with success.
 */
void dapl_wqe_failed(struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status);
void dapl_wqe_failed_locked(struct dapl_evd *evd, struct dapl_wqe *wqe,
			    DAT_DTO_COMPLETION_STATUS status);

/* A message for this endpoint has taken a buffer of its SRQ. The WQE can then be completed. */
void dapl_srq_consume(struct dapl_ep *ep, struct dapl_wqe *wqe);
/* The device says that the low watermark was passed. */
void dapl_srq_low(struct dapl_srq *srq);

/*
 * Has the service thread break a reliable endpoint's connection. `cause` goes into the one line
 * that is logged, as in "the peer sent a malformed frame"; it may be NULL. Under any lock, or none.
 */
void dapl_ep_break(struct dapl_ep *ep, const char *cause);
/* Whether that has been asked for, or a WQE has failed. */
bool dapl_ep_is_broken(const struct dapl_ep *ep);
/* True from just before the ESTABLISHED event is posted, until the connection ends. */
bool dapl_ep_is_connected(const struct dapl_ep *ep);
/* Whether the core is taking the endpoint away from the transport, so flushes are expected. */
bool dapl_ep_is_closing(const struct dapl_ep *ep);

/*
 * A completion channel is a descriptor by which a transport announces arrivals. With a device each
 * EVD has its own; without one, all EVDs of an adapter share one. The core decides which thread
 * sleeps on it: at most one waiting consumer, or the service thread when no consumer is polling.
 *
 * These calls run on any thread, on several at once, with or without the IA's lock.
 */
struct dapl_channel_ops {
	/*
	 * Makes the descriptor readable at the next arrival, and then completes what has already
	 * come. Unless `eager`, nobody waits for events, so a device that moves data unaided need
	 * announce only failures.
	 */
	void (*arm)(struct dapl_channel *channel, bool eager);
	/* Clears the descriptor and completes what has come; the channel may be left unarmed.
	 * Returns whether any data had been waiting for a thread to place it. */
	bool (*serve)(struct dapl_channel *channel);
	/* How often the service thread checks that a consumer still polls, to begin with. */
	int64_t tick;
	/* Only for a channel that all EVDs share: as xport_poll(), for every one of them. Returns
	 * whether data moved. */
	bool (*poll)(struct dapl_channel *channel);
};

/* These four need the IA locked. The descriptor must not block, and stays the transport's. */
DAT_RETURN dapl_channel_init(struct dapl_channel *channel, struct dapl_ia *ia, int fd,
			     const struct dapl_channel_ops *ops);
void dapl_channel_fini(struct dapl_channel *channel);
/* While the changes add up to more than 0, the service thread serves every arrival at once. */
void dapl_channel_subscribe(struct dapl_channel *channel, int change);
/* The consumer has evidently stopped polling, so the service thread need not wait for a tick. */
void dapl_channel_take_over(struct dapl_channel *channel);

/*
 * Call this from xport_poll(), whenever the polls since the last call have done all that serve()
 * would. Returns whether the service thread will now rely on the consumer.
 */
bool dapl_channel_polled(struct dapl_channel *channel);
/* Call this from every xport_poll() as well, if arriving data needs a thread to place it. */
void dapl_channel_called(struct dapl_channel *channel);
/* What arm() would be given as `eager` now. */
bool dapl_channel_is_eager(const struct dapl_channel *channel);
/* Whether any thread may be sleeping on the descriptor. If none is, arm() comes before one does. */
bool dapl_channel_is_watched(const struct dapl_channel *channel);

/*
 * 5. Reporting connections
 *
 * All of this needs the IA locked.
 */
struct dapl_conn_request {
	void *cm; /* becomes conn->cm */
	union dapl_address remote;
	DAT_PORT_QUAL remote_port;
	bool datagram;
	const void *data;
	size_t size;
};

/* The adapter's service point with this qualifier, or NULL. */
struct dapl_sp *dapl_sp_find(struct dapl_ia *ia, DAT_CONN_QUAL qualifier);

/* A peer asks to connect. NULL means that it cannot be taken: refuse it as if nobody listened. */
struct dapl_conn *dapl_cm_request(struct dapl_sp *sp, const struct dapl_conn_request *request);

enum dapl_cm_event {
	DAPL_CM_ESTABLISHED, /* reliable endpoints only */
	DAPL_CM_REJECTED,    /* by the peer's consumer */
	DAPL_CM_REFUSED, /* there is no listener, or no room; the core tries again for a while */
	DAPL_CM_INCOMPATIBLE, /* refused for good, as by a peer of another version */
	DAPL_CM_UNREACHABLE,
	DAPL_CM_DISCONNECTED, /* the peer disconnected, gave up, or exited */
	DAPL_CM_BROKEN,
};

/*
 * `data` is the peer's private data, with ESTABLISHED on the active side and with REJECTED. Any
 * event but ESTABLISHED releases the connection before it returns, and may come before the accept.
 * Complete no receive before ESTABLISHED unless a device makes you.
 */
void dapl_cm_event(struct dapl_conn *conn, enum dapl_cm_event event, const void *data, size_t size);

/*
 * For a device, on which a message can arrive before ESTABLISHED has been reported: lets the
 * consumer post requests from now on, so that it can reply. Call it once the endpoint can send, and
 * before telling the peer that it may. The connect or accept must not then return an error.
 */
void dapl_ep_allow_requests(struct dapl_ep *ep);

/*
 * Both sides call this when a datagram handshake has succeeded, with the other's QP number. The
 * connection is released before this returns. `ah` comes back in sends from any endpoint of the
 * zone, and lastly in ah_free(). `data` is the acceptor's private data, on the active side.
 */
void dapl_cm_resolved(struct dapl_conn *conn, void *ah, uint32_t qpn, const void *data,
		      size_t size);

/*
 * Gives the likely cause, to be logged if the handshake then fails for good or the connection
 * breaks. It replaces any earlier one; an empty one, or being established, clears it. A handshake
 * that fails with no cause given, or that the peer's consumer rejects, is not logged.
 */
void dapl_conn_explain(struct dapl_conn *conn, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* A datagram endpoint's QP cannot be used again. This detaches it, and flushes its work. */
void dapl_datagram_ep_fail(struct dapl_ep *ep);
/* The device is gone. This reports that to the consumer, and breaks every connection. */
void dapl_ia_fail(struct dapl_ia *ia);
/* Posts an event on the adapter's asynchronous EVD. `handle` is an object of the core's. */
void dapl_ia_async_event(struct dapl_ia *ia, DAT_EVENT_NUMBER number, DAT_HANDLE handle,
			 DAT_COUNT reason);

/*
 * For handshakes over sockets. A listener is a listening socket on the service thread; zeroed
 * memory is a closed one. When descriptors run out it says so and leaves peers in the kernel's
 * backlog. After a second of that it drops the pending requests that are as old, and refuses peers.
 *
 * `accepted` takes over each new socket, which does not block. `from` is its peer, for IP.
 */
typedef void dapl_accepted_fn(struct dapl_sp *sp, int fd, const union dapl_address *from);

/* Binds `fd` and listens, or closes it. It may be the -1 of a failed socket(), with errno set. */
DAT_RETURN dapl_listener_open(struct dapl_listener *listener, struct dapl_sp *sp, int fd,
			      const struct sockaddr *address, socklen_t size,
			      dapl_accepted_fn *accepted);
void dapl_listener_close(struct dapl_listener *listener);

/*
 * A pending request is an accepted socket whose connection request has not all arrived. Unless it
 * is removed first, `drop` is called to close it: when DAPL_HELLO_TIMEOUT_MS is up or its
 * descriptor is needed, or when the service point is freed.
 */
typedef void dapl_drop_fn(struct dapl_pending *pending);

void dapl_pending_add(struct dapl_pending *pending, struct dapl_sp *sp, dapl_drop_fn *drop);
/*
 * Pending requests get at most a quarter of the descriptors. Beyond that a new peer takes the place
 * of a silent one at once, which suits a protocol that tells it to call again. Otherwise it waits.
 */
void dapl_pending_set_silent(struct dapl_pending *pending, bool silent);
/* Does nothing to one that is zeroed, dropped or removed already. */
void dapl_pending_remove(struct dapl_pending *pending);

/* Binds a socket to this address and a free port within DAPL_PORT_RANGE. 0, or an errno. */
int dapl_bind_any_port(struct dapl_ia *ia, int fd, union dapl_address address);

/*
 * 6. The service thread
 *
 * Each adapter has one. It watches descriptors, runs timers, and runs the tasks that the data path
 * hands over; it sleeps for as long as none of them is due. Callbacks run with the IA locked, and
 * every function here but dapl_defer() needs it locked. So once a watch, timer or task has been
 * cancelled its memory may be freed, even by its own callback. Zeroed memory is a cancelled one.
 */
typedef void dapl_watch_fn(struct dapl_watch *watch, uint32_t events);
typedef void dapl_timer_fn(struct dapl_timer *timer);
typedef void dapl_task_fn(struct dapl_task *task);

/*
 * Level-triggered, with epoll's event bits. The descriptor must not block, since a call can be
 * spurious. Cancel a watch before closing its descriptor. A forked child closes the watched ones.
 */
DAT_RETURN dapl_watch_add(struct dapl_ia *ia, struct dapl_watch *watch, int fd, uint32_t events,
			  dapl_watch_fn *ready);
void dapl_watch_change(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events);
void dapl_watch_cancel(struct dapl_ia *ia, struct dapl_watch *watch);

/* Starts or moves a one-shot timer. DAPL_NEVER cancels it. */
void dapl_timer_set(struct dapl_ia *ia, struct dapl_timer *timer, int64_t deadline,
		    dapl_timer_fn *expired);
void dapl_timer_cancel(struct dapl_ia *ia, struct dapl_timer *timer);

/* Has the task run soon, once however often it is asked for. Under any lock, or none. */
void dapl_defer(struct dapl_ia *ia, struct dapl_task *task, dapl_task_fn *run);
void dapl_task_cancel(struct dapl_ia *ia, struct dapl_task *task);

/*
 * One turn of the loop: unlocks the IA, sleeps until something is due or until `deadline`, locks it
 * again and runs the callbacks. dapl_cm.close() may call this to let its last messages leave.
 */
void dapl_service_step(struct dapl_ia *ia, int64_t deadline);

/*
 * 7. Messages and counters
 *
 * Under any lock, or none. For debugging lines use dapl_log() from base/log.h.
 */

/*
 * One line for the user, by default, about a fault that no return code explains. It names the host,
 * the process and the adapter. It never blocks, and a storm of lines is summarised.
 */
void dapl_warn(const struct dapl_ia *ia, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

void dapl_count_add(struct dapl_ia *ia, DAT_IA_COUNTERS counter, uint64_t amount);

static inline void dapl_count(struct dapl_ia *ia, DAT_IA_COUNTERS counter)
{
	dapl_count_add(ia, counter, 1);
}

#endif
