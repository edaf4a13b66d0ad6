/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ofi provider: DAT over libfabric's connected message endpoints, in the frames of wire.h.
 *
 * As on InfiniBand, the target checks keys and places data, and a request completes when the target
 * acknowledges it. So a completion means delivery, and errors reach the request that caused them.
 *
 * One lock, taken by ofi_enter(), guards all that is here and every call into libfabric. Nothing
 * under it calls up into the core's connection code: a link asks for that with ofi_link_notify().
 */
#ifndef OFI_OFI_H
#define OFI_OFI_H

#include "common/provider.h"
#include "ofi/library.h"
#include "ofi/settings.h"
#include "ofi/sockets.h"
#include "ofi/wire.h"
#include "soft/soft.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <sys/uio.h>

/*
 * The core flattens its hot calls. Here that would copy the whole protocol into each of them, and
 * take the linker minutes, to save nothing beside a system call.
 */
#define OFI_OUT_OF_LINE __attribute__((noinline))

enum {
	OFI_IOV_LIMIT = 4, /* segments in one fabric message */
	OFI_DATAGRAM_BUCKETS = 256,
};

/* A fabric event queue, attended by the service thread. */
struct ofi_events {
	struct ofi_ia *ia;
	struct fid_eq *eq;
	struct ofi_listener *listener; /* if it is a service point's */
	struct dapl_watch watch;
	struct dapl_timer pause;
	unsigned false_alarms;
	int64_t last_alarm;
};

/* A fabric completion queue. */
struct ofi_queue {
	struct fid_cq *cq;
	int fd;
	struct ofi_bell bell;
	unsigned links;
	unsigned idle; /* empty reads since it was last used */
	struct dapl_list link, hot_link;
};

struct ofi_queues {
	int set; /* an epoll set of their descriptors */
	unsigned count;
	unsigned most_links; /* on each */
	struct dapl_list all, hot;
};

struct ofi_ia {
	struct soft_ia soft;
	struct ofi_settings settings;
	struct dapl_ia *core;
	struct dapl_lock lock;
	atomic_int waiters; /* pollers stand back for them */
	_Atomic(pthread_t) owner;
	int cancel_state;

	const struct ofi_library *library;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct ofi_queues queues;
	struct ofi_events events;
	struct dapl_channel source;
	size_t inject_size;
	unsigned inject_run; /* frames that a link may send before it asks for a completion */

	_Atomic(uint32_t) *pins; /* by key index: the transfers that are using it */
	void *sink;              /* where unwanted bodies go */

	struct dapl_list links; /* changed under the IA's lock too */
	size_t link_count;
	struct dapl_list owing; /* links with an acknowledgement that waits for a ride */
	int64_t owing_until;
	bool one_sided; /* see dapl_channel_ops.serve */
	struct dapl_list datagram_eps[OFI_DATAGRAM_BUCKETS];

	struct {
		bool running, posted;
		struct dapl_task start;
		struct dapl_timer tick;
	} watchdog;

	struct dapl_list open_link;
	pid_t pid;
};

/* The links that wait for a receive to be posted to an endpoint or an SRQ. */
struct ofi_starved {
	atomic_bool any;
	struct dapl_list links;
};

struct ofi_srq {
	struct soft_srq soft;
	struct ofi_starved starved;
};

struct ofi_ep {
	struct soft_ep soft;
	struct ofi_link *link;
	struct ofi_starved starved;
	struct dapl_wqe *receive; /* claimed, and not yet completed */

	/* Of a datagram endpoint. */
	struct dapl_ep *core;
	struct dapl_list bucket_link;
	struct dapl_list sender_link;
	struct dapl_wqe *oldest;
	unsigned queued;
};

/* One direction's payload: the memory, whose keys are pinned, and how far its body has got. */
struct ofi_transfer {
	unsigned count;
	uint32_t offset, body;
	uint32_t piece; /* the bytes that libfabric has in hand */
	bool bounced;
	void *bounce; /* for a piece that spans too many segments */
	struct iovec iov[DAPL_MAX_SEGMENTS];
	uint32_t keys[DAPL_MAX_SEGMENTS];
};

/* What the peer's read or atomic is still to be told. */
struct ofi_answer {
	uint64_t address; /* or the atomic's old value */
	uint32_t sequence, key, length;
};

enum ofi_link_state {
	OFI_DIALLING, /* active: the fabric is connecting */
	OFI_ASKING,   /* active: awaits the answer to its CONNECT */
	OFI_GREETING, /* passive: awaits a CONNECT */
	OFI_DECIDING, /* passive: awaits the consumer */
	OFI_ACCEPTED, /* passive: awaits READY */
	OFI_OPEN,
	OFI_LEAVING, /* reads until the peer closes, so that no reset overtakes our last frames */
};

/* A fabric connection. It serves one reliable endpoint, or is an address handle for datagrams. */
struct ofi_link {
	struct ofi_ia *ia;
	struct ofi_queue *queue;
	struct fid_ep *fid; /* NULL once closed */
	int socket;         /* under it, or -1 */
	struct dapl_ep *ep; /* a reliable one */
	enum ofi_link_state state;
	bool ended; /* nothing more is sent or asked for */
	enum dapl_cm_event cause;
	bool held;       /* the frame that came awaits the service thread */
	unsigned silent; /* ticks of the watchdog since the peer was heard */

	/* Our requests: done <= sent <= posted. */
	uint32_t done, sent, posted;
	struct dapl_wqe *oldest, *unsent;
	unsigned reads; /* sent and not answered */
	bool halted;    /* one has failed, or the peer's has */
	bool paused;    /* the peer has no receive */
	int64_t paused_until;

	/* The peer's requests. */
	uint32_t expected, acked;
	unsigned first_answer, answer_count;
	enum ofi_fault fault; /* of request `expected` */
	bool taking;          /* the payload that is coming is wanted */
	struct dapl_list owing_link, starved_link;

	/* Output. Nothing is sent while a completion is awaited. */
	bool busy;
	bool answered; /* last, so that a request goes next */
	unsigned injected;
	unsigned owed; /* a bit for each type of frame without payload that is due */
	bool greet;    /* `greeting` is due, with its payload in `out` */
	struct ofi_header greeting;

	bool datagram;
	bool released;            /* by the peer */
	unsigned users;           /* the address handle, and the sends queued for it */
	struct dapl_list senders; /* endpoints that wait for it to be free */
	uint32_t peer_qpn;

	/* Under the IA's lock alone. */
	struct dapl_conn *conn;
	struct dapl_list link;
	struct dapl_task notice;
	struct dapl_timer timer;

	/* A completion's context is one of these, each of which points back here. */
	struct ofi_link *send_context, *receive_context;
	struct ofi_header header; /* of the frame in `in` */
	struct ofi_transfer rx, tx;

	/* Not cleared, so that their pages are touched only on use. */
	struct ofi_answer answers[OFI_MAX_READS];
	unsigned char in[OFI_HEADER_SIZE + OFI_EAGER];
	unsigned char out[OFI_HEADER_SIZE + OFI_EAGER];
};

static inline struct ofi_ia *ofi_ia(struct dapl_ia *ia)
{
	return (struct ofi_ia *)ia->xport;
}

static inline struct ofi_ep *ofi_ep(struct dapl_ep *ep)
{
	return (struct ofi_ep *)ep->xport;
}

static inline struct ofi_starved *ofi_starved(struct dapl_ep *ep)
{
	return ep->srq ? &((struct ofi_srq *)ep->srq->xport)->starved : &ofi_ep(ep)->starved;
}

static inline bool ofi_work_is_answered(const struct dapl_wqe *wqe)
{
	return !dapl_wqe_is_outbound(wqe) && wqe->dto.operation != DAT_DTO_BIND_MW;
}

/* progress.c */
extern const struct dapl_channel_ops ofi_source_ops;
void ofi_enter(struct ofi_ia *ia);
bool ofi_try_enter(struct ofi_ia *ia);
void ofi_leave(struct ofi_ia *ia);
/* Handles what has come, until the descriptor can be relied on to announce more. */
void ofi_settle(struct ofi_ia *ia);
/* Before a post: looks whether a busy link has become free. */
void ofi_catch_up(struct ofi_link *link);
void ofi_acknowledge_soon(struct ofi_link *link);
void ofi_acknowledge_all(struct ofi_ia *ia);

/* queue.c. A failure is a negative errno. */
int ofi_queues_open(struct ofi_ia *ia);
void ofi_queues_close(struct ofi_ia *ia);
/* Gives the link a queue. */
int ofi_queue_join(struct ofi_link *link);
void ofi_queue_leave(struct ofi_link *link);
/* Handles every completion that is queued for the link. */
void ofi_queue_drain(struct ofi_link *link);
/* Reads each queue that may have news, once. Returns the number of completions handled. */
size_t ofi_queues_step(struct ofi_ia *ia);
/* True if the set can now be relied on to announce whatever comes. */
bool ofi_queues_cool(struct ofi_ia *ia);
/* Makes the set readable on behalf of the queues that are still hot. */
void ofi_queues_signal(struct ofi_ia *ia);
/* While nobody sleeps on the set: see struct ofi_bell. */
void ofi_queues_mute(struct ofi_ia *ia);

static inline void ofi_queue_heat(struct ofi_ia *ia, struct ofi_queue *queue)
{
	queue->idle = 0;
	if (unlikely(!dapl_list_linked(&queue->hot_link)))
		dapl_list_append(&ia->queues.hot, &queue->hot_link);
}

/* watchdog.c */
void ofi_watchdog_start(struct ofi_ia *ia);

static inline void ofi_watchdog_note(struct ofi_ia *ia)
{
	ia->watchdog.posted = true;
	if (unlikely(!ia->watchdog.running))
		ofi_watchdog_start(ia);
}

/* transfer.c. The pins fail, holding nothing, if a key does not allow the access. */
bool ofi_pin_work(struct ofi_transfer *transfer, const struct dapl_wqe *wqe, uint32_t length,
		  uint32_t rights);
bool ofi_pin_range(struct ofi_transfer *transfer, struct dapl_ep *ep, uint32_t key,
		   uint64_t address, uint32_t length, uint32_t rights);
void ofi_unpin(struct ofi_ia *ia, struct ofi_transfer *transfer);
void ofi_gather(const struct ofi_transfer *transfer, size_t offset, void *to, size_t size);
/* The last bytes are written last. */
void ofi_scatter(const struct ofi_transfer *transfer, size_t offset, const void *from, size_t size);
/* Sets `piece` and `bounced` for the next part of the body, and returns its segments. */
size_t ofi_next_piece(struct ofi_transfer *transfer, struct iovec iov[OFI_IOV_LIMIT]);
void ofi_revoked(struct dapl_ia *core, uint32_t key);

/*
 * link.c. These two need the IA locked as well. A failure is a negative errno; it leaves
 * info->handle set if the caller behind it has still to be rejected.
 */
int ofi_link_new(struct ofi_ia *ia, struct fi_info *info, struct ofi_link **out);
void ofi_link_free(struct ofi_link *link);

/* Stops the link, and has the service thread report `cause`. */
void ofi_link_end(struct ofi_link *link, enum dapl_cm_event cause);
/* Ends it at once: libfabric lets go of the consumer's memory. */
void ofi_link_close(struct ofi_link *link, enum dapl_cm_event cause);
/* Takes the link from its endpoint, and says goodbye. */
void ofi_link_leave(struct ofi_link *link);

/* Follows every post, with its result. Our queues never fill, so even EAGAIN means that memory ran
 * out. */
static inline void ofi_link_check(struct ofi_link *link, ssize_t error)
{
	ofi_queue_heat(link->ia, link->queue);
	if (unlikely(error))
		ofi_link_end(link, error == -FI_ENOMEM || error == -FI_EAGAIN
					   ? DAPL_CM_BROKEN
					   : DAPL_CM_DISCONNECTED);
}

/* output.c */
/* Sends whatever is due, for as long as the link is free. */
void ofi_pump(struct ofi_link *link);
void ofi_owe(struct ofi_link *link, enum ofi_frame_type type);
/* On a free link: readies the data of a send or a write. False if a local key is bad. */
bool ofi_load(struct ofi_link *link, const struct dapl_wqe *wqe);
/* On a free link: sends a frame, and then its body. link->tx holds the payload, if it has pins. */
void ofi_send_frame(struct ofi_link *link, struct ofi_header *header);
void ofi_sent(struct ofi_link *link);
/* The first of the peer's requests that cannot yet be acknowledged. */
uint32_t ofi_ack(const struct ofi_link *link);

/* input.c */
void ofi_expect_frame(struct ofi_link *link);
void ofi_received(struct ofi_link *link, size_t size);

/* requester.c */
void ofi_request_post(struct ofi_link *link, struct dapl_wqe *wqe);
bool ofi_request_send(struct ofi_link *link);
void ofi_request_fail(struct ofi_link *link, DAT_DTO_COMPLETION_STATUS status);
/* These act on link->header. False means that the peer broke the protocol. */
bool ofi_request_acknowledged(struct ofi_link *link);
bool ofi_request_news(struct ofi_link *link);
/* The answer's payload is in place. */
void ofi_request_answered(struct ofi_link *link);

/* responder.c. As above: the header has come, and then a wanted payload is in place. */
bool ofi_respond_begin(struct ofi_link *link);
void ofi_respond_finish(struct ofi_link *link);
bool ofi_respond_send(struct ofi_link *link);
/* Without the lock: a receive has been posted. */
void ofi_feed(struct ofi_ia *ia, struct ofi_starved *starved);

/* datagram.c */
void ofi_datagram_enrol(struct dapl_ep *ep);
void ofi_datagram_withdraw(struct dapl_ep *ep);
void ofi_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe);
void ofi_datagram_wake(struct ofi_link *link);
void ofi_datagram_deliver(struct ofi_link *link);
void ofi_datagram_drop_user(struct ofi_link *link);

/* events.c, with the IA locked and our lock free. A failure is a negative errno. */
int ofi_events_open(struct ofi_events *events, struct ofi_ia *ia);
void ofi_events_close(struct ofi_events *events);
/* With our lock held. False if there was no event. */
bool ofi_events_take(struct ofi_events *events);

/* listener.c, with the IA locked. A check follows each call that may have accepted a caller. */
void ofi_listener_check(struct ofi_listener *listener);
void ofi_listener_request(struct ofi_listener *listener, const struct fi_eq_cm_entry *entry,
			  size_t size);
DAT_RETURN ofi_listen(struct dapl_sp *sp);
void ofi_unlisten(struct dapl_sp *sp);
uint16_t ofi_port(DAT_CONN_QUAL qualifier);

/* cm.c */
/* Has the service thread look at the link. */
void ofi_link_notify(struct ofi_link *link);
/* With the IA locked: ends the link if it is still in its present state after this long. */
void ofi_link_limit(struct ofi_link *link, int64_t milliseconds);
DAT_RETURN ofi_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN ofi_accept(struct dapl_conn *conn, const void *data, size_t size);
void ofi_reject(struct dapl_conn *conn, const void *data, size_t size);
void ofi_release(struct dapl_conn *conn);

#endif
