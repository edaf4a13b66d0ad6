/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The software provider: what an RDMA device would do, over rings in shared memory, a TCP socket or
 * a fabric. One handshake picks the path for each connection. Above the path all is the same: the
 * frames of frame.h, one requester and one responder. It follows five rules.
 *
 *   Success needs evidence   Only the responder's acknowledgement completes a request, or a copy
 *                            that we made ourselves. Whatever is in doubt is flushed.
 *   Risk is earned           What may have to be sent again is at most 32 KiB, plus half of what
 *                            has succeeded. See requester.c.
 *   Pins                     See keys.h.
 *   Local calls are local    Catching up is one look at what has arrived.
 *   Stopped is not dead      A peer is dead when its kernel says so, or stops answering.
 *
 * Each connection has one lock, for both directions. It is taken after a work queue's and the lock
 * for sending datagrams, and before all others. doc/architecture.md defines the words used here.
 */
#ifndef SOFT_SOFT_H
#define SOFT_SOFT_H

#include "base/times.h"
#include "net/stream.h"
#include "shm/ring.h"
#include "soft/hello.h"
#include "soft/keys.h"
#include "soft/settings.h"

enum {
	SOFT_DATAGRAM_BUCKETS = 256,
	SOFT_NEGLECTED = 2,   /* rounds of polls, after which any EVD's poll serves a connection */
	SOFT_STEP = 1U << 20, /* a connection moves about this much in one hold of its lock */
};

#define SOFT_HOST_DOWN "the peer's host does not answer: it or the network is down"

/* Whether a socket's error is the peer's silence, and not a failure of this host's. */
static inline bool soft_is_host_down(int error)
{
	return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH ||
	       error == EHOSTDOWN || error == ENETDOWN;
}

/* For an error other than a reset. */
static inline const char *soft_socket_cause(int error)
{
	return soft_is_host_down(error) ? SOFT_HOST_DOWN : strerror(error);
}

struct soft_conn;

/* Which paths an adapter may use. */
enum soft_reach {
	SOFT_LOCAL = 1,
	SOFT_REMOTE = 2,
};

/* What the pollers of one EVD remember. Several at once may garble it, to no harm. */
struct soft_evd {
	atomic_uint credit;               /* polls and work, towards the next round */
	atomic_uint quiet;                /* polls since a socket had input */
	_Atomic(struct soft_conn *) last; /* the last socket to have input, */
	atomic_bool again;                /* and whether it also had the one before */
};

struct soft_ia {
	struct shm_view own; /* our board, whose doorbells mark the connections that polls visit */
	atomic_uint sockets; /* how many open connections have their frames on TCP, */
	atomic_uint rings;   /* and in shared memory */
	struct fabric *fabric;
	atomic_bool has_backlog; /* of datagrams */
	atomic_bool woken;       /* event_fd is set */
	atomic_bool watching;    /* the watchdog runs, or is about to */
	_Atomic(int64_t) flush_due;
	struct dapl_channel channel;
	int epoll_fd, event_fd, wake_socket, board_file;
	struct dapl_watch flush_timer;
	atomic_uint armings;
	struct soft_evd every_evd;

	struct dapl_ia *core;
	struct soft_settings settings;
	enum soft_reach reach;
	bool any_address; /* it listens on every address, and connects from any */
	char fabric_name[SOFT_MAX_NAME];
	uid_t user, other_user; /* the names that our user's listeners have: see dial.c */
	int64_t next_search;
	struct soft_secret secret;
	struct soft_keys keys;

	struct dapl_lock send_lock; /* for datagrams; guards the backlogs */
	struct dapl_list backlogs;
	struct dapl_lock receive_lock; /* for datagrams; guards the table */
	struct soft_ep *datagram_eps[SOFT_DATAGRAM_BUCKETS];

	struct dapl_task first_task, watchdog_task;
	struct dapl_timer watchdog;
	pid_t pid;
	uint64_t pid_namespace;

	/* Connections are reused and never freed, so any thread may follow a pointer to one. */
	atomic_uint made;
	uint32_t in_use;
	struct soft_conn *unused;
	_Atomic(struct soft_conn *) conns[SHM_DOORBELLS];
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
	_Atomic(struct soft_conn *) conn;
	struct soft_accessor by;   /* for requests, ours and the peer's */
	struct soft_accessor sink; /* for receives, which an SRQ's zone may hold */

	/* How many receives the endpoint's own queue has ever been given, and has had claimed. */
	_Atomic(uint32_t) posted;
	uint32_t claimed;
	struct dapl_wqe *unclaimed;  /* the next to be claimed */
	struct soft_waiters waiters; /* unused with an SRQ */
	struct dapl_list waiting_link;

	/* Of a datagram endpoint. */
	struct soft_ep *next_in_bucket;
	struct dapl_wqe *backlog; /* the first of `backlog_count` sends that wait for room */
	uint32_t backlog_count;
	bool all_staged; /* their frames are made, and wait only to be written */
	struct dapl_list backlog_link;
};

enum soft_flow {
	SOFT_FLOWING,
	SOFT_WAITING,              /* for a RESUME */
	SOFT_GRANTED = SOFT_AGAIN, /* a receive is kept for the next request */
};

/* Our requests. By number, completed <= acked <= sent. */
struct soft_requester {
	struct dapl_wqe *oldest; /* the first that has not completed */
	struct dapl_wqe *next;   /* the first of `unsent`, of which `offset` bytes have gone */
	uint32_t unsent, offset;
	uint32_t completed, acked, sent;
	uint32_t crowded;  /* with so many outstanding, even a suppressed one asks for an ack */
	uint32_t awaited;  /* `sent`, as it was after the last request that is not suppressed */
	uint32_t reads;    /* and atomics, that are sent and not answered */
	uint32_t answered; /* bytes of the oldest one's response */
	uint64_t at_risk, allowance; /* bytes that an RNR would drop, and how many may be */
	enum soft_flow flow;
	bool visiting;        /* the first `offset` bytes were copied directly */
	uint32_t visits;      /* direct copies made in a row, none awaited */
	uint32_t peer_visits; /* as last seen */
	struct dapl_wqe *visited;
};

struct soft_response {
	DAT_LMR_TRIPLET source; /* an atomic's has no length, and its old value as the address */
	uint32_t request;
};

/* The peer's requests. */
struct soft_responder {
	uint32_t accepted, told; /* the second is the acknowledgement that was last sent */
	uint32_t offset;         /* into the message that is arriving */
	struct dapl_wqe *recv;   /* claimed for it */
	bool dropping;           /* requests, until one comes AGAIN */
	bool ack_requested;
	uint8_t looks; /* at a message that has found no receive */
	uint32_t first_response, response_count, response_offset;
	uint32_t filled_count; /* receives that complete once they are acknowledged */
	struct dapl_wqe *filled[SHM_SLOTS];
	struct soft_response responses[SOFT_MAX_READS];
};

enum soft_state {
	SOFT_UNUSED,   /* or in its handshake */
	SOFT_STARTING, /* it takes posts, but no receive may overtake the ESTABLISHED event */
	SOFT_OPEN,
	SOFT_CLOSING, /* its endpoint has left, and its last frames have not */
	SOFT_ENDED,   /* its path carries nothing more */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the lock has a cache line to itself */
struct soft_conn {
	/* What a poll reads before it takes the lock. The first three never change. */
	struct soft_ia *ia;
	uint32_t id;
	_Atomic(struct soft_conn *) next; /* with the same doorbell */
	_Atomic(struct dapl_evd *) evds[2];
	atomic_uint neglect;       /* rounds since a poll of those visited it */
	_Atomic(uintptr_t) poller; /* the thread that made that poll */
	atomic_bool readable;      /* a stream may have input */
	atomic_bool draining;      /* a thread is taking that */
	atomic_bool on_socket, had_input;

	_Alignas(128) struct dapl_lock lock;
	struct soft_pins pins;
	struct dapl_lock map_lock; /* a leaf; lets `mapped` be looked at without the lock above */
	const struct shm_ring *mapped;
	struct soft_conn *next_unused;

	/* From here on it is zeroed for each use. The lock guards it, unless noted. */
	enum soft_state state;
	bool local;    /* its path is `ring`, and not `stream` */
	bool datagram; /* it is an address handle */
	bool failed;   /* no more is sent, taken or completed, but for a BYE */
	bool active;   /* its doorbell is rung */
	bool due;      /* it has work that nothing from the peer will announce */
	bool wrote;    /* to the ring, and has yet to tell the peer */
	uint32_t owed; /* frames with no data that have found no room, as bits by type */
	uint32_t idle; /* visits in a row that found nothing */
	uint32_t work; /* only grows: by one for each frame, and for each KiB */
	struct soft_ep *ep;
	struct soft_requester out;

	/* When a stream's output may wait: see exchange.c. */
	bool posted, batching, replying, wants_room;
	uint32_t held, polls_since_request;
	uint32_t kicked; /* 1 + the slot for which the peer was last sent a KICK */

	struct shm_ring ring;
	struct net_stream stream;
	struct soft_responder in;

	/* How it ends. */
	struct soft_frame bye; /* ours */
	bool heard_bye, peer_failed, peer_exiting;
	const char *cause; /* of a break that we found */

	/* Of an address handle. */
	uint32_t users;               /* the handle, and sends in a backlog */
	bool released, peer_released; /* each side has freed its own */
	uint32_t burst;               /* posts since its last turn */
	int64_t full_since;
	uint8_t peer_gid[16];

	/* For the watchdog and for status reports, which take no lock. */
	atomic_bool used;
	_Atomic(int64_t) rnr_since, starved_since, silent_since;

	/* These belong to the IA's lock. */
	struct dapl_conn *core;
	struct dapl_watch socket;
	struct dapl_task task;
	struct dapl_timer timer;
	struct soft_handshake *handshake;
	bool established, leaving; /* the second: this end has closed it */
	char peer_name[SOFT_MAX_NAME + 32];
	uint64_t progress;
	int64_t still_since, unanswered_since;
	bool named; /* a line has said that the peer is being waited for */
};

#define soft_for_each_conn(conn, ia)                                                               \
	for (uint32_t doorbell_ = 0; doorbell_ < DAPL_MIN((ia)->made, SHM_DOORBELLS); doorbell_++) \
		for (struct soft_conn * (conn) = (ia)->conns[doorbell_]; conn;                     \
		     (conn) = (conn)->next)

DAPL_INLINE struct soft_ia *soft_ia(struct dapl_ia *ia)
{
	return (struct soft_ia *)ia->xport;
}

DAPL_INLINE struct soft_ep *soft_ep(struct dapl_ep *ep)
{
	return (struct soft_ep *)ep->xport;
}

/* The one thing in which the two libraries differ. */
extern const enum soft_reach soft_default_reach;

/* The files below are in order: each calls only those above it, though it may defer to others. */

/* wake.c: seeing to it that some thread visits a connection. Under any lock, or none. */

/* Makes the channel's descriptor readable, if anyone is watching it. */
void soft_wake_self(struct soft_ia *ia);
/* Sets the one timer that sends all waiting output. A later call can put it off. */
void soft_flush_later(struct soft_ia *ia, int64_t delay);
/* With the connection locked: follows a store to the ring that the peer must look at. */
void soft_notify_peer(struct soft_conn *conn, bool in_post);
/* The same. Beside a ring or a fabric, sends a frame on the handshake's socket. */
void soft_send_aside(struct soft_conn *conn, struct soft_frame frame);

/* recv_queue.c */

DAT_RETURN soft_srq_init(struct dapl_srq *srq);
void soft_recv_attach(struct soft_ep *self);
void soft_recv_detach(struct soft_ep *self);
/* These return the waiters, if there are any. */
struct soft_waiters *soft_recv_post(struct soft_ep *self, struct dapl_wqe *wqe,
				    const DAT_LMR_TRIPLET *iov);
struct soft_waiters *soft_srq_post(struct dapl_srq *srq, struct dapl_wqe *wqe,
				   const DAT_LMR_TRIPLET *iov);
/* Takes the connection that has waited longest, or returns NULL. */
struct soft_conn *soft_waiters_pop(struct soft_waiters *waiters);
/* Takes the next receive of the endpoint or its SRQ, or returns NULL. */
struct dapl_wqe *soft_recv_claim(struct soft_ep *self);
/* The same, but if there is none the endpoint joins the waiters. */
struct dapl_wqe *soft_recv_claim_or_wait(struct soft_ep *self);

/* output.h has what the next three send with. They need the connection locked, unless noted. */

/* requester.c */

void soft_requester_start(struct soft_conn *conn);
void soft_requester_add(struct soft_conn *conn, struct dapl_wqe *wqe);
/* Sends what it can of the requests that have not gone. */
void soft_issue(struct soft_conn *conn);
/* The same for the first of them, unless a RESUME is awaited. False if it has to wait. */
bool soft_issue_next(struct soft_conn *conn);
/* Notes an acknowledgement, and completes what has been acknowledged. */
void soft_acknowledged(struct soft_conn *conn, uint32_t ack);
void soft_retire(struct soft_conn *conn);
/* Takes a RESPONSE, an RNR, a RESUME or a BYE. */
void soft_requester_take(struct soft_conn *conn, const struct soft_frame *frame,
			 const unsigned char *data);
/* Fails the oldest request. */
void soft_requester_fail(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS status);

DAPL_INLINE bool soft_has_requests(const struct soft_conn *conn)
{
	return conn->out.unsent || conn->out.completed != conn->out.sent;
}

/* responder.c */

/* Takes a request. False leaves it where it is, for another look. It sends nothing. */
bool soft_responder_take(struct soft_conn *conn, const struct soft_frame *frame,
			 const unsigned char *data);
/* Follows a batch of frames: acknowledges them, and completes the work that they finished. */
void soft_settle(struct soft_conn *conn);
/* Sends what it can of the responses that are owed. */
void soft_respond(struct soft_conn *conn);
/* A receive may have been posted for a message that was told RNR. */
void soft_resume(struct soft_conn *conn);

/* datagram.c. An endpoint's queue pair number is its obj.id. */

/* Takes a datagram, as soft_responder_take() does. */
bool soft_datagram_take(struct soft_conn *conn, const struct soft_frame *frame,
			const unsigned char *data);
/* These need no connection locked. The first lets datagrams find the endpoint. */
void soft_datagram_enable(struct soft_ep *self);
void soft_datagram_detach(struct soft_ep *self);
void soft_datagram_post(struct soft_ep *self, struct dapl_wqe *wqe);
void soft_datagram_retry(struct soft_ia *ia);
void soft_datagram_free_ah(struct dapl_ia *ia, void *ah);

/* exchange.c: one connection's turn */

enum soft_visitor {
	SOFT_POLL,  /* a consumer, who will probably be back at once */
	SOFT_SERVE, /* a thread that may not be */
	SOFT_ARM,   /* one that is about to sleep */
	SOFT_PUSH,  /* one that lets no output wait */
};

/* These need the connection locked. The first returns a measure of the work that it did. */
uint32_t soft_exchange(struct soft_conn *conn, enum soft_visitor visitor);
void soft_post(struct soft_conn *conn, struct dapl_wqe *wqe);
/* Takes a frame that concerns the whole connection, from the path or from beside it. */
void soft_take_notice(struct soft_conn *conn, const struct soft_frame *frame);

/* progress.c: which connections get a turn */

DAT_RETURN soft_progress_init(struct soft_ia *ia);
void soft_progress_fini(struct soft_ia *ia);
void soft_catch_up(struct dapl_ia *core, struct dapl_ep *ep);
/* Locks the connection for a turn. */
uint32_t soft_visit(struct soft_conn *conn, enum soft_visitor visitor);
/* Marks the streams that have news as readable. */
void soft_harvest(struct soft_ia *ia);

/* conn.c: a connection's life. All of it needs the IA locked. */

/* Has no socket yet. NULL if memory has run out. */
struct soft_conn *soft_conn_new(struct soft_ia *ia);
void soft_conn_free(struct soft_conn *conn);
/* Closes the socket, if there is one. */
void soft_conn_hang_up(struct soft_conn *conn);
/* Before the core is told that it is established, and after. The first may fail, with errno. */
bool soft_conn_prepare(struct soft_conn *conn, struct dapl_ep *ep);
void soft_conn_start(struct soft_conn *conn);
/* For the socket's watch, from then on. */
void soft_conn_on_socket(struct soft_conn *conn);
/* Takes it from its endpoint, and says goodbye. It may be freed. */
void soft_conn_close(struct soft_conn *conn);
/* What soft_tell_service() defers. */
dapl_task_fn soft_conn_on_task;

/* watchdog.c */

/* For dapl_transport.ep_progress. */
uint64_t soft_ep_progress(struct dapl_ep *ep);
dapl_task_fn soft_watchdog_start;
/* With the IA locked. Returns whether any connection needs another look. */
bool soft_watchdog_look(struct soft_ia *ia);

/* handshake.c and dial.c: the entries of dapl_cm */

DAT_RETURN soft_listen(struct dapl_sp *sp);
void soft_unlisten(struct dapl_sp *sp);
DAT_RETURN soft_connect(struct dapl_conn *core, const void *data, size_t size);
DAT_RETURN soft_accept(struct dapl_conn *core, const void *data, size_t size);
void soft_reject(struct dapl_conn *core, const void *data, size_t size);
void soft_release(struct dapl_conn *core);

/* adapter.c */

DAT_RETURN soft_open(struct dapl_ia *core, const char *params);
void soft_close(struct dapl_ia *core);
void soft_exiting(struct dapl_ia *core);
void soft_forked(struct dapl_ia *core);

#define SOFT_CM_ENTRIES                                                                            \
	.open = soft_open, .close = soft_close, .listen = soft_listen, .unlisten = soft_unlisten,  \
	.connect = soft_connect, .accept = soft_accept, .reject = soft_reject,                     \
	.release = soft_release, .exiting = soft_exiting

#endif
