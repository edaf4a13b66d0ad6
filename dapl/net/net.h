/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The frame engine: DAT in the frames of wire.h, over one of the links of link.h.
 *
 * As on InfiniBand, the responder checks keys and places data, and a request completes when the
 * responder acknowledges it. So a completion means delivery, and an error reaches the request that
 * caused it.
 *
 * A connection's lock, net_lock(), guards its data path. It is also held during every access to the
 * consumer's memory, except the link's access to a body. The engine never holds two of them.
 * Nothing under that lock calls the core's connection code: net_conn_notify() asks the service
 * thread to do that.
 */
#ifndef NET_NET_H
#define NET_NET_H

#include "net/settings.h"
#include "net/wire.h"
#include "soft/soft.h"

/*
 * The core flattens its hot calls. Here that would copy the whole protocol into each of them, and
 * take the linker minutes, to save nothing beside a system call.
 */
#define NET_OUT_OF_LINE __attribute__((noinline))

enum {
	NET_MAX_FRAME = NET_HEADER_SIZE + NET_MAX_EAGER,
	NET_OUTPUT_SIZE = 65536,
};

struct net_ia {
	struct soft_ia soft;
	struct net_settings settings;
	struct dapl_ia *core;
	char fabric[NET_MAX_FABRIC_NAME + 1]; /* empty for the socket link */
	bool any_address;                     /* it answers to every address of the host */

	struct net_link *link;
	struct dapl_channel channel;
	struct net_lock lock; /* a single_lock link's, and that of connections with no channel */
	_Atomic(pthread_t) owner; /* of that lock, for a single_lock link */

	/* Connections are reused, and never freed before the IA, so this list needs no lock. */
	_Atomic(struct net_conn *) conns;
	struct net_conn *unused; /* under the IA's lock, as is the count */
	size_t conn_count;
	atomic_size_t channel_count;

	_Atomic(int64_t) polled_at;      /* when a consumer last polled all connections */
	_Atomic(int64_t) spinning_until; /* see delay.c */
	atomic_bool saw_rdma;            /* see dapl_channel_ops.serve */

	struct {
		_Atomic(struct net_conn *)
			conns; /* a stack of those that may have delayed output */
		struct dapl_watch timer;
		atomic_bool armed;
		_Atomic(int64_t) period;
	} delay;

	struct {
		atomic_bool running;
		struct dapl_task start;
		struct dapl_timer tick;
	} watchdog;

	struct dapl_list open_link; /* in the list of the process's adapters */
	pid_t pid;
};

/* An EVD that serves one connection can poll it directly. */
struct net_evd {
	_Atomic(struct net_conn *) only;
	unsigned users; /* under the IA's lock: work queues that are connected or unreliable */
	uintptr_t sum;  /* of their connections' addresses */
};

struct net_ep {
	struct soft_ep soft;
	_Atomic(struct net_conn *) conn; /* of a reliable endpoint */

	/* The datagrams that wait for room on a connection. */
	struct {
		struct dapl_lock lock; /* precedes a connection's */
		struct dapl_wqe *oldest;
		unsigned count;
		struct dapl_task task;
		struct dapl_timer retry;
	} backlog;
};

/* The consumer's memory for a payload that has a body. */
struct net_transfer {
	unsigned count; /* 0 unless the memory is in use */
	struct iovec iov[NET_MAX_SEGMENTS];
	uint32_t keys[NET_MAX_SEGMENTS];
	struct net_body body; /* all but the tail */
};

/* A response that the peer's read or atomic is owed. */
struct net_response {
	uint64_t address; /* or the atomic's old value */
	uint32_t sequence, key, length;
};

/* What a connection needs only while it has a channel. Its pages are touched only on use. */
struct net_buffers {
	struct net_transfer rx, tx;
	unsigned char tail[NET_TAIL]; /* of the payload whose body is arriving */
	struct net_response responses[NET_MAX_READS];
	unsigned char output[NET_OUTPUT_SIZE];
	unsigned char partial[NET_MAX_FRAME]; /* a frame that has not all arrived */
};

enum net_state {
	NET_UNUSED,
	NET_CONNECTING, /* active: TCP is connecting */
	NET_REQUESTED,  /* active: awaits the answer to its CONNECT */
	NET_PENDING,    /* passive: awaits a CONNECT */
	NET_DECIDING,   /* passive: awaits the consumer */
	NET_ACCEPTED,   /* passive: awaits READY */
	NET_OPEN,
	NET_CLOSING, /* reads until the peer closes, so that no reset overtakes our last frames */
};

/* Our requests, numbered so that done <= acked <= sent <= posted. */
struct net_requester {
	uint32_t done, acked, sent, posted;
	struct dapl_wqe *oldest, *unsent;
	struct dapl_wqe *in_body;   /* the link still has this one's memory */
	unsigned reads;             /* sent, and awaiting a response */
	_Atomic(int64_t) rnr_since; /* 0 unless the peer has no receive */
};

/* The peer's requests. */
struct net_responder {
	uint32_t expected;
	unsigned first_response, response_count;
	enum net_nak nak; /* why request `expected` failed, or 0 */
	bool rnr;         /* request `expected` waits for a receive */
};

struct net_input {
	uint32_t partial_size;
	struct net_header header; /* of the latest frame */
	bool in_body;
	bool revoked; /* the body's memory was taken away, so its request fails when it ends */
	/* Since the last net_channel_input_done(). */
	bool took_request, took_rdma, took_ack;
};

struct net_output {
	uint32_t start, end; /* of what the link has yet to take from the buffer */
	uint64_t queued;     /* the length of the stream so far, with its bodies */
	uint64_t taken;      /* how much of that the link has taken */
	unsigned owed;       /* a bit for each type of frame without payload that is due */
	uint32_t ack;        /* the latest that was queued */
	uint8_t hints;       /* NET_DELAYS_ACKS and NET_BATCHING, as the latest frame had them */
	bool blocked;        /* the link has no room */
	bool in_body;        /* the link is sending a body */
	bool flushing;
	bool responded; /* the latest frame was a response, so a request goes next */
};

/* When to send late: see delay.c. */
struct net_pacing {
	int64_t posted_at;
	unsigned burst;     /* posts in quick succession */
	unsigned threshold; /* how many of those leave at once */
	unsigned held, held_bytes;

	int64_t request_at; /* when the peer's latest request arrived, if we have not replied */
	bool unpolled;      /* that was an RDMA write, long after the consumer's last poll */
	bool delays_acks;
	unsigned probation; /* prompt replies still needed before acknowledgements are delayed */
	unsigned penalty;   /* the probation that the next late reply earns */
};

/* A connection. It serves one reliable endpoint, or is an address handle for datagrams. */
struct net_conn {
	/* These outlast a reuse. */
	struct net_ia *ia;
	struct net_conn *next; /* in ia->conns */
	_Atomic(struct net_lock *) lock;
	struct net_conn *next_delayed;
	atomic_bool delayed; /* it is in ia->delay.conns */
	/* These can be read without the lock. */
	atomic_bool running;           /* the channel has been started and not stopped */
	atomic_uint silent;            /* ticks of the watchdog since the peer was heard */
	_Atomic(int64_t) silent_since; /* the same as a time, while a request is outstanding */

	/* From here on it is zeroed for each use. The state changes under both locks. */
	enum net_state state;
	struct net_channel *channel;
	struct net_buffers *buffers;
	struct dapl_ep *ep; /* a reliable one */
	bool failed;        /* a request has failed, or the endpoint has gone: start no more */
	bool ended;         /* the channel has been stopped, and `event` is to be reported */
	enum dapl_cm_event event;
	const char *reason;
	bool heard_bye;
	uint8_t peer_hints;
	unsigned pongs, progress; /* counts of PONGs, and of all signs of life */
	int64_t no_wait_until;    /* see catch_up.c */

	struct net_requester requester;
	struct net_responder responder;
	struct net_input input;
	struct net_output output;
	struct net_pacing pacing;

	bool datagram;
	bool released;      /* the peer has freed its address handle */
	unsigned users;     /* our address handle, and the sends that wait for it */
	int64_t full_since; /* when a datagram first found no room, or 0 */
	uint8_t peer_gid[16];

	/* Under the IA's lock alone. */
	struct dapl_conn *core;
	struct dapl_watch socket;
	int fd;       /* -1 once it is closed */
	bool hung_up; /* beside a fabric, the socket has shown that the peer is gone */
	union dapl_address peer;
	struct net_negotiation *negotiation; /* until the handshake is over */
	struct dapl_pending pending;
	struct dapl_task task;
	struct dapl_timer timer;
	struct net_conn *next_unused;
};

static inline struct net_ia *net_ia(struct dapl_ia *ia)
{
	return (struct net_ia *)ia->xport;
}

static inline struct net_evd *net_evd(struct dapl_evd *evd)
{
	return (struct net_evd *)evd->xport;
}

static inline struct net_ep *net_ep(struct dapl_ep *ep)
{
	return (struct net_ep *)ep->xport;
}

#define net_for_each_conn(conn, ia)                                                                \
	for (struct net_conn * (conn) = (ia)->conns; (conn); (conn) = (conn)->next)

#define net_assert_locked(conn) dapl_assert_locked(&(conn)->lock->spin)

/* lock.c */
void net_lock(struct net_conn *conn);
/* Fails if another thread holds the lock or waits for it. */
bool net_trylock(struct net_conn *conn);
void net_unlock(struct net_conn *conn);
/* Around the link's operations that take no channel lock. Without `wait` it can fail. */
bool net_lock_link(struct net_ia *ia, bool wait);
void net_unlock_link(struct net_ia *ia);
/* Whether this thread is inside a single_lock link, which means that a malloc hook has called us.
 */
bool net_is_reentered(const struct net_ia *ia);

/* conn.c. These need the IA locked and the connection unlocked. */
/* Takes over `fd`, even if it fails. */
DAT_RETURN net_conn_new(struct net_ia *ia, int fd, uint32_t events, dapl_watch_fn *ready,
			struct net_conn **out);
/* Returns 0 or an errno. */
int net_conn_open_channel(struct net_conn *conn, struct net_channel_name *name);
void net_conn_set_state(struct net_conn *conn, enum net_state state);
/* Enters NET_OPEN. Posts are queued until net_conn_start(). */
void net_conn_attach(struct net_conn *conn, struct dapl_ep *ep);
void net_conn_start(struct net_conn *conn, const struct net_channel_name *peer);
/* Takes an open connection from its endpoint, and says goodbye to the peer. */
void net_conn_close(struct net_conn *conn);
void net_conn_free(struct net_conn *conn);
/* Counts a work queue's use of an EVD, by `change`. `conn` is NULL for a datagram endpoint. */
void net_count_evd_users(struct dapl_ep *ep, struct net_conn *conn, int change);

/* For dapl_transport.forked. */
void net_forked(struct dapl_ia *core);

/* With the connection locked: stops the channel, and has the service thread report `event`. */
void net_conn_end(struct net_conn *conn, enum dapl_cm_event event, const char *reason);
/* Has the service thread look at the connection. */
void net_conn_notify(struct net_conn *conn);

/* handshake.c: the entries of dapl_cm, and the listener's callback. */
DAT_RETURN net_connect(struct dapl_conn *core, const void *data, size_t size);
DAT_RETURN net_accept(struct dapl_conn *core, const void *data, size_t size);
void net_reject(struct dapl_conn *core, const void *data, size_t size);
void net_release(struct dapl_conn *core);
dapl_accepted_fn net_accepted;

/* tcp.c */
DAT_RETURN net_listen(struct dapl_sp *sp);
void net_unlisten(struct dapl_sp *sp);
uint16_t net_port(DAT_CONN_QUAL qualifier);
/* A socket from which to connect to `peer`, or -1 with errno set. */
int net_tcp_socket(const struct net_ia *ia, const union dapl_address *peer);
void net_tcp_configure(const struct net_conn *conn, bool datagram);
/* Makes the coming close() a reset. */
void net_tcp_abort(int fd);

/* From here on, a function that takes a connection needs it locked. */

/* transfer.c. These fail, leaving the transfer unused, if a key does not allow the access. */
bool net_transfer_of_wqe(struct net_transfer *transfer, const struct soft_access *access,
			 const struct dapl_wqe *wqe, uint32_t length, uint32_t rights);
void net_transfer_of_range(struct net_transfer *transfer, uint32_t key, void *memory,
			   uint32_t length);
void net_transfer_get_tail(const struct net_transfer *transfer, unsigned char *tail);
void net_transfer_put_tail(const struct net_transfer *transfer, const unsigned char *tail);
bool net_transfer_uses(const struct net_transfer *transfer, uint32_t key);

/* output.c */
/* Sends whatever is due, for as long as the link takes it. */
void net_flush(struct net_conn *conn);
/* Where the payload of the next frame goes, or NULL if no frame can be queued now. */
unsigned char *net_output_room(struct net_conn *conn);
/* Queues a frame whose payload is in that place, or, if it has a body, in buffers->tx. */
void net_output_frame(struct net_conn *conn, struct net_header *header);

/* The frame leaves at the next net_flush(). */
static inline void net_owe(struct net_conn *conn, enum net_frame_type type)
{
	conn->output.owed |= 1U << type;
}

/* The first of the peer's requests that cannot be acknowledged yet. */
static inline uint32_t net_ack(const struct net_conn *conn)
{
	const struct net_responder *responder = &conn->responder;

	if (responder->response_count)
		return conn->buffers->responses[responder->first_response].sequence;
	return responder->expected;
}

/*
 * requester.c and responder.c. The _input functions act on conn->input.header, and return false if
 * the peer has broken the protocol. To have a body placed they fill in buffers->rx, and are then
 * told by a _body call when the whole payload is there. The _output functions queue one frame whose
 * payload goes at `room`, or return false if they have none.
 */
void net_requester_post(struct net_conn *conn, struct dapl_wqe *wqe);
bool net_requester_output(struct net_conn *conn, unsigned char *room);
bool net_requester_input_ack(struct net_conn *conn);
bool net_requester_input(struct net_conn *conn, const unsigned char *payload);
void net_requester_body(struct net_conn *conn);
/* The link has let go of the memory of requester.in_body. */
void net_requester_body_sent(struct net_conn *conn);
/* Fails the oldest request, which breaks the connection. */
void net_requester_fail(struct net_conn *conn, DAT_DTO_COMPLETION_STATUS status);
/* The peer has gone without a goodbye: completes the requests that it had no time to acknowledge.
 */
void net_requester_peer_gone(struct net_conn *conn);

bool net_responder_input(struct net_conn *conn, const unsigned char *payload);
void net_responder_body(struct net_conn *conn);
/* Takes the place of that call if conn->input.revoked. */
void net_responder_body_revoked(struct net_conn *conn);
bool net_responder_output(struct net_conn *conn, unsigned char *room);
/* For soft_ops. It takes the lock. */
void net_responder_resume(struct soft_ep *ep);

/* datagram.c. These take the lock themselves. */
void net_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe);
void net_datagram_detach(struct dapl_ep *ep);
void net_datagram_free_ah(struct dapl_ia *ia, void *ah);

/* delay.c */
DAT_RETURN net_delay_init(struct net_ia *ia);
void net_delay_fini(struct net_ia *ia);
/* Sends a request that has just been posted, or holds it back for a batch. */
void net_delay_post(struct net_conn *conn, const struct dapl_wqe *wqe);
/* A request of the peer's is done: decides whether its acknowledgement can wait for a reply. */
void net_delay_ack(struct net_conn *conn);
/* Follows each batch of input. */
void net_delay_input_done(struct net_conn *conn);
/* Has net_flush() called soon, by a poll or the timer. */
void net_delay_flush(struct net_conn *conn);
/* The NET_DELAYS_ACKS and NET_BATCHING flags for the next frame. */
uint8_t net_delay_hints(const struct net_conn *conn);

enum net_occasion {
	NET_AT_POLL,
	NET_AT_SLEEP, /* or at exit: nothing can wait */
	NET_AT_TIMER,
};

/* These send what has waited long enough. They return whether there was any. */
bool net_delay_expire(struct net_conn *conn, enum net_occasion occasion, int64_t now);
bool net_delay_expire_all(struct net_ia *ia, enum net_occasion occasion, int64_t now);

/* A thread is about to sleep on the link's descriptor: a consumer's, if `eager`. */
void net_delay_watched(struct net_ia *ia, bool eager);

/* progress.c */
extern const struct dapl_channel_ops net_channel_ops;
/* With no connection locked: polls the link once, and returns whether anything happened. */
bool net_poll_link(struct net_ia *ia, bool wait);

/* catch_up.c: for dapl_transport and soft_ops. */
void net_catch_up(struct dapl_ia *core, struct dapl_ep *ep);
void net_revoked(struct dapl_ia *core, uint32_t key);

/* watchdog.c */
/* The connection may have begun to wait for its peer. */
void net_watchdog_start(struct net_ia *ia);
void net_watchdog_fini(struct net_ia *ia);
struct dapl_ep_stall net_ep_stall(struct dapl_ep *ep);

#endif
