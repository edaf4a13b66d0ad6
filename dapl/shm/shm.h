/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared-memory provider. A link joins two endpoints. It has a socket, which carries the
 * handshake and reports the peer's end, and a ring each way, which carries requests in order. Large
 * transfers bypass the rings where one process can reach the other's memory.
 *
 *   cm, link, peer        making and ending links
 *   requester, ring       our requests
 *   responder, credit     the peer's requests, and our receives
 *   transfer, access      direct copies, and revoking a key that one is using
 *   export, import        mapped regions
 *   progress, doorbell    which links are polled, and who is woken
 *
 * There are three locks, taken in this order. Nothing is allocated or freed under any of them.
 *
 *   The adapter's lock is held by the thread that is making progress. It guards the lists of links,
 *   all that is inbound, and the datagram backlogs.
 *   A link's send lock guards what is outbound.
 *   A link's copy lock is held while copying directly. Only the link's end ever waits for it, and
 *   a long copy is made with neither of the others held.
 */
#ifndef SHM_SHM_H
#define SHM_SHM_H

#include "shm/bulk.h"
#include "shm/peer.h"
#include "shm/settings.h"
#include "soft/soft.h"

struct shm_adapter {
	struct soft_ia soft;

	struct dapl_lock lock;
	struct dapl_lock turnstile; /* held by the thread that is next for the lock */
	struct dapl_list polled;    /* the links that each poll looks at */
	unsigned polled_count;
	struct dapl_list blocked; /* datagram endpoints that wait for room in a ring */
	struct shm_doorbells *doorbells;
	bool unfinished;         /* this pass has left work that needs no news from a peer */
	struct shm_link *copier; /* and the first link for which that is a copy */
	bool one_sided;          /* this pass has accessed memory for a peer */
	bool long_rdma;          /* and that was part of a long transfer */
	unsigned one_sided_wakeups;
	_Atomic(uint32_t) armings;
	struct dapl_channel channel;
	int wake_socket;
	struct shm_name wake_name;
	struct dapl_task wake_task; /* for when that socket cannot send */
	struct shm_link *by_doorbell[SHM_DOORBELLS];

	/* Constant, or under the IA's lock. */
	struct dapl_ia *ia;
	struct shm_settings settings;
	uint64_t nonce;
	int file, export_file;
	struct shm_mapping *mapping;
	uint32_t next_doorbell;
	struct dapl_list peers, links;
	uid_t user;          /* the name of our listeners */
	uid_t other_name;    /* under which a listener of our user's was last found */
	int64_t next_search; /* for such a name */
};

/* Requests that follow one another in their work queue. */
struct shm_requests {
	struct dapl_wqe *first;
	unsigned count;
};

struct shm_endpoint {
	struct soft_ep soft;
	_Atomic(struct shm_link *) link; /* of a reliable endpoint */

	/* Written under the receive queue's lock: see credit.h. */
	_Atomic(uint64_t) credit;
	uint32_t mark;
	uint32_t least_before, least_since;

	/* Of a datagram endpoint, under the adapter's lock. */
	struct shm_requests backlog;
	struct dapl_list blocked_entry;
};

/* How far the request that is being issued has come. */
enum shm_stage {
	SHM_NOT_STARTED,
	SHM_FILLING_RING,
	SHM_AWAITING_FETCH, /* of a rendezvous */
	SHM_TRANSFERRING,   /* directly */
	SHM_IMMEDIATE_DUE,  /* the write is placed, and its immediate needs a slot */
};

/* Data that the target leaves in our ring, in response to a read or an atomic. */
struct shm_response {
	struct dapl_wqe *wqe;
	const unsigned char *data;
	uint32_t offset, length;
};

/* Under the send lock, but for the atomic fields. */
struct shm_outbound {
	uint64_t head, tail;      /* slots written, and slots known to be consumed */
	uint64_t run_end;         /* the slots before this are known to be free */
	uint32_t sends;           /* requests issued that take a receive */
	bool halted;              /* a request has failed */
	atomic_bool waiting;      /* some request is not complete */
	_Atomic(uint64_t) credit; /* the peer's, as last seen */
	struct shm_requests issued, backlog;
	_Atomic(enum shm_stage) stage;
	uint32_t offset; /* into the request that is being issued */

	unsigned char *bulk;
	uint32_t bulk_head, bulk_tail;
	uint32_t burst_start; /* bulk_head when the lock was taken */
	uint32_t arrivals;    /* in.arrivals, as last seen */
	bool streaming;       /* nothing arrived during the last run of slots */
	bool no_rendezvous;   /* the peer has declined one */

	/* The head as it was just after each of these last happened. */
	uint64_t withdrawn_at, ack_requested_at, peer_woken_at;
	int64_t peer_polls_until; /* it has just taken a tentative request */
	unsigned responses_due;

	struct shm_bulk_timing timing;
	uint32_t bulk_trimmed, bulk_seen;
	bool trim_due;
};

/* So many small sends in a row, with nothing going back, are a stream. It is read in batches. */
#define SHM_STREAM 256

/* Under the adapter's lock. */
struct shm_inbound {
	uint64_t head;
	bool stopped;       /* the link is not established, needs a receive, or has failed */
	bool needs_receive; /* so a post will start it again */
	_Atomic(uint32_t) arrivals; /* `head`, for the outbound side to see it change */
	unsigned char *bulk;
	uint32_t bulk_head;
	uint32_t offset;               /* into the request of which more fragments are to come */
	struct shm_bulk_timing timing; /* of the responses to reads */

	uint64_t sent;      /* our own shm_side.written, as of the last batch */
	uint32_t one_way;   /* slots read since that last changed */
	int64_t next_batch; /* when to read more of a stream; 0 if there is none */
};

/* What a direct copy joins: our segments, and a stretch of the peer's memory. */
struct shm_copy {
	const struct soft_access *access;
	const DAT_LMR_TRIPLET *iov;
	uint32_t local_rights;
	uint64_t address;
	uint32_t key, zone, remote_rights;
	bool outward;
};

enum shm_copy_state {
	SHM_IDLE,
	SHM_RUNNING,
	SHM_AWAITING_HELPER,
	/* The rest are results. */
	SHM_COPIED,
	SHM_NOT_DIRECTLY, /* the ring will carry it, or bring the peer's refusal */
	SHM_BAD_SEGMENT,
	SHM_BAD_MEMORY, /* it is registered, but is not mapped as that requires */
};

/* Between its start and its result, a transfer belongs to whoever holds the copy lock. */
struct shm_transfer {
	_Atomic(enum shm_copy_state) state;
	_Atomic(uint32_t) total; /* its whole length, which any thread may read */
	struct shm_copy copy;    /* `iov` and `address` advance a segment at a time */
	uint32_t length;         /* that is left, counted from there */
	uint32_t offset;         /* into the current segment */
	bool unaided;            /* the peer's help has failed */

	/* Of a split copy. */
	uint32_t split_length, chunks, claimed;
	_Atomic(uint32_t) helper_chunks;
	enum shm_copy_state result;
};

enum shm_link_state {
	SHM_CONNECTING,
	SHM_AWAITING_BANNER,
	SHM_AWAITING_REPLY,
	SHM_AWAITING_REQUEST,
	SHM_AWAITING_CONSUMER,
	SHM_AWAITING_READY,
	SHM_ESTABLISHED,
};

struct shm_link {
	struct shm_side *ours, *theirs;
	struct shm_peer *peer;
	struct shm_endpoint *endpoint; /* NULL for datagrams */
	struct shm_imports *imports;   /* NULL unless the peer exports regions */
	uint32_t bulk_size, fragment_size;
	uint32_t doorbell, peer_doorbell;

	struct dapl_lock send_lock;
	struct shm_outbound out;
	struct shm_inbound in;

	/* Under the adapter's lock. */
	struct dapl_list polled_entry;
	unsigned idle;
	bool listed; /* in by_doorbell */
	struct shm_link *next_on_doorbell;
	int64_t deadline; /* for a receive, or for room for a datagram; 0 if neither is awaited */
	unsigned queued;  /* datagrams in backlogs */
	bool handle_freed;

	/* Under the copy lock, but for the atomic fields. */
	struct dapl_lock copy_lock;
	atomic_int transfers_started; /* and not yet collected */
	_Atomic(uint32_t) local_key;  /* of our own memory, while a copy uses it */
	uint64_t access_serial;
	pthread_t access_thread;
	int64_t seen_alive;
	struct shm_transfer transfers[SHM_TRANSFER_KINDS];

	struct dapl_ia *ia;
	struct soft_accessor peer_id;
	int64_t rnr_timeout;     /* of the peer's messages */
	int64_t own_rnr_timeout; /* of ours, if we can tell whether the peer has a receive */
	atomic_bool broken, hung_up, rnr_timer_set;
	int socket;
	pid_t peer_pid;

	/* Under the IA's lock. */
	struct dapl_list entry;
	enum shm_link_state state;
	struct dapl_conn *conn;
	struct dapl_pending pending;
	bool datagram;
	int file; /* the link's, until it has been sent */
	struct shm_mapping *mapping;
	struct dapl_watch watch;
	struct dapl_timer timer;
	struct dapl_task maintenance;
	int64_t next_trim;
	uint64_t stalled_at; /* the tail, when our oldest request was first seen to have no receive
			      */
	int64_t stalled_since;
	struct shm_hello hello; /* ours */

	struct shm_response responses[SHM_SLOTS]; /* under the send lock */
};

DAPL_INLINE struct shm_adapter *shm_adapter(struct dapl_ia *ia)
{
	return (struct shm_adapter *)ia->xport;
}

DAPL_INLINE struct shm_endpoint *shm_endpoint(struct dapl_ep *ep)
{
	return (struct shm_endpoint *)ep->xport;
}

void shm_adapter_queue_for_lock(struct shm_adapter *adapter);

/* A thread that polls in a loop would otherwise take the lock back before any other could. */
DAPL_INLINE void shm_adapter_lock(struct shm_adapter *adapter)
{
	if (unlikely(dapl_lock_is_held(&adapter->turnstile) || !dapl_trylock(&adapter->lock)))
		shm_adapter_queue_for_lock(adapter);
}

DAPL_INLINE void shm_requests_push(struct shm_requests *requests, struct dapl_wqe *wqe)
{
	if (!requests->count++)
		requests->first = wqe;
}

DAPL_INLINE struct dapl_wqe *shm_requests_pop(struct shm_requests *requests)
{
	struct dapl_wqe *wqe = requests->first;

	requests->first = wqe->next;
	requests->count--;
	return wqe;
}

/* link.c. All but the last two need the IA locked. Those that fail set errno. */
struct shm_link *shm_link_new(struct dapl_ia *ia, int socket);
/* The largest bulk ring that the settings and RLIMIT_FSIZE allow, and the size of its file. */
uint32_t shm_link_bulk_size(const struct shm_adapter *adapter);
size_t shm_link_file_size(uint32_t bulk_size);
/* Maps the link's file and joins the link to its endpoint, which can then send. */
bool shm_link_map(struct shm_link *link, int file, uint32_t bulk_size);
void shm_link_destroy(struct shm_link *link);
/* Has the service thread see to the link's deadline, its unused pages and its end. */
void shm_link_maintain_soon(struct shm_link *link);
/* The peer has written something that the protocol does not allow. */
void shm_link_break(struct shm_link *link);

/* cm.c: the entries of dapl_cm. */
DAT_RETURN shm_listen(struct dapl_sp *sp);
void shm_unlisten(struct dapl_sp *sp);
DAT_RETURN shm_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN shm_accept(struct dapl_conn *conn, const void *data, size_t size);
void shm_reject(struct dapl_conn *conn, const void *data, size_t size);
void shm_release(struct dapl_conn *conn);

/* progress.c. These take the adapter's lock, but for the last. */
extern const struct dapl_channel_ops shm_channel_ops;
void shm_catch_up(struct dapl_ia *ia, struct dapl_ep *ep);
/* One pass over the links, and one step of copying. */
void shm_progress_step(struct shm_adapter *adapter);
/* From here on the link's doorbell is answered. Its ring is read once it is started. */
void shm_progress_add(struct shm_link *link);
void shm_progress_start(struct shm_link *link);
/* Looks at one link now, even if it was waiting for a receive. */
void shm_progress_link(struct shm_link *link);
/* Delivers what the peer was told had been sent, and forgets the link. */
void shm_progress_remove(struct shm_link *link);
/* Moves the links whose doorbells have rung to the list of those that are polled. */
void shm_progress_answer_doorbells(struct shm_adapter *adapter);

/* requester.c and responder.c, with the adapter locked. True if anything happened. */
bool shm_requester_progress(struct shm_link *link);
/* Unless `polling`, this takes all that has arrived. */
bool shm_responder_progress(struct shm_link *link, bool polling);
/* Completes what the peer has acknowledged, and issues nothing more. */
void shm_requester_finish(struct shm_link *link);
/* With the IA locked: fails a send that has long had no receive. Returns when to call again. */
int64_t shm_requester_check_rnr(struct shm_link *link, int64_t now);

/* datagram.c. The last needs the adapter locked, and the others take that lock. */
void shm_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);
void shm_datagram_detach(struct dapl_ep *ep);
void shm_datagram_retry(struct shm_adapter *adapter);

#endif
