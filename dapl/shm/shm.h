/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared-memory transport. A link joins two endpoints by a socket, which carries the handshake
 * and tells of the peer's end, and by a ring each way, which carries requests in order.
 *
 * The adapter's lock is held by whichever thread is making progress. It guards all that is inbound,
 * the lists of links to poll, and datagrams. A link's lock, taken second, guards what is outbound
 * and the link's direct copies. Nothing is allocated or freed under either.
 */
#ifndef SHM_SHM_H
#define SHM_SHM_H

#include "common/provider.h"
#include "shm/settings.h"
#include "shm/wire.h"

#include <sys/types.h>

#define SHM_DATAGRAM_BUCKETS 256

/* Another adapter, or this one, as all links to it see it. Under the IA's lock. */
struct shm_peer {
	struct shm_board *board;
	const struct soft_key *keys;
	int wake_fd;
	pid_t pid;
	atomic_bool reachable; /* by cross-memory attach */
	uint64_t nonce;
	unsigned users;
	struct dapl_list entry;
};

struct shm_adapter {
	struct soft_ia soft;
	struct shm_settings settings;
	struct dapl_lock lock;
	unsigned hot_count;
	struct dapl_list hot;     /* the links that are polled */
	struct dapl_list blocked; /* datagram endpoints that wait for room in a ring */
	struct shm_board *board;
	bool one_sided; /* memory has been accessed for a peer */
	unsigned vigil; /* wake-ups for which the service thread must go on watching */
	_Atomic(uint32_t) armings;
	struct dapl_channel source;

	int file, wake_fd;
	uint64_t nonce;
	uint32_t next_bell;
	struct dapl_list peers;
	struct dapl_list links;  /* all of them, under the IA's lock */
	struct dapl_list mapped; /* those with shared memory, under ours */
	struct shm_endpoint *datagram_endpoints[SHM_DATAGRAM_BUCKETS];
	struct shm_link *bells[SHM_BELLS];
};

/* Requests, which follow one another in their queue. */
struct shm_works {
	struct dapl_wqe *first;
	unsigned count;
};

/* Where receives come from: an endpoint or an SRQ. */
struct shm_supply {
	atomic_bool wanted;
	struct dapl_list starved; /* links that wait for one, under the adapter's lock */
};

struct shm_srq {
	struct soft_srq soft;
	struct shm_supply supply;
};

struct shm_endpoint {
	struct soft_ep soft;
	struct dapl_ep *ep;
	struct shm_link *link; /* of a reliable one; set under the receive queue's lock */
	struct shm_supply supply;

	/* Under the receive queue's lock, but for `used`. See add_credit(). */
	uint32_t posted, mark;
	uint32_t least_before, least_since;
	_Atomic(uint32_t) used;

	/* Of a datagram endpoint. */
	bool listed;
	struct shm_endpoint *next;
	struct shm_works backlog;
	struct dapl_list blocked_entry;
};

/* How the request that is being issued travels. */
enum shm_route {
	SHM_UNROUTED,
	SHM_BY_RING,
	SHM_BY_LOAN,
	SHM_DIRECTLY,
	SHM_PLACED, /* only its immediate is left */
};

/* The owner's view of a transfer by cross-memory attach, which is one job for each segment. */
struct shm_transfer {
	DAT_COUNT segment;
	uint32_t offset;
	uint32_t chunks, claimed; /* of the open job, if any, and how many of them we took */
	int result;
};

/* Data that the target leaves in our ring, for a read or an atomic. */
struct shm_answer {
	struct dapl_wqe *wqe;
	const unsigned char *data;
	uint32_t offset, length;
};

struct shm_outbound {
	unsigned char *bulk;
	uint64_t head, tail;
	uint32_t bulk_head, bulk_tail;
	uint32_t sends;  /* requests issued that take a receive */
	uint64_t credit; /* as last read */
	uint32_t heard;  /* in.progress, likewise */
	struct shm_works issued, backlog;
	bool halted; /* a request has failed */
	bool no_loans;
	bool streaming;      /* nothing came during the last run of slots */
	atomic_bool waiting; /* has requests that are not complete */
	enum shm_route route;
	uint32_t offset;
	uint64_t withdrawn;    /* the head just after the last offer that nobody took */
	uint64_t woken;        /* just after the last slot that has SHM_WAKE */
	uint64_t nudged;       /* when the peer was last roused */
	int64_t trusted_until; /* the peer took an offer, so counts as polling */
	unsigned answers_due;
	struct shm_transfer transfer;
	uint32_t bulk_trimmed, bulk_seen;
	bool trim_due;
};

struct shm_inbound {
	unsigned char *bulk;
	uint64_t head;
	uint32_t bulk_head;
	uint32_t offset;            /* into the request of which more fragments are to come */
	struct dapl_wqe *receive;   /* claimed for it */
	bool stopped;               /* starved of a receive, or for good */
	_Atomic(uint32_t) progress; /* `head`, for the outbound side to see it change */
	bool fetching;
	struct shm_transfer transfer;
};

enum shm_link_state {
	SHM_DIALING,
	SHM_REQUESTING,
	SHM_GREETING, /* awaits the request */
	SHM_DECIDING, /* awaits the consumer */
	SHM_ACCEPTING,
	SHM_ESTABLISHED,
};

struct shm_link {
	struct shm_side *ours, *theirs;
	struct shm_peer *peer;
	struct shm_endpoint *endpoint; /* NULL for datagrams */
	uint32_t bulk_size;
	uint32_t peer_bell;

	struct dapl_lock lock;
	struct shm_outbound out;
	struct shm_inbound in;

	/* Under the adapter's lock. */
	struct dapl_list hot_entry, starved_entry, mapped_entry;
	unsigned idle;
	bool started;
	uint32_t bell;
	struct shm_link *next_on_bell;
	int64_t deadline; /* for a receive, or for room for a datagram; 0 if neither is awaited */
	unsigned queued;  /* datagrams in backlogs */

	struct dapl_ia *ia;
	struct soft_accessor peer_id;
	int64_t patience;
	atomic_bool broken, hung_up;
	uint32_t visits;
	int64_t seen_alive;

	/* Under the IA's lock. */
	struct dapl_list entry;
	enum shm_link_state state;
	struct dapl_conn *conn;
	struct dapl_pending pending;
	bool datagram;
	bool unused; /* its address handle is freed */
	int socket, file;
	struct dapl_watch watch;
	struct dapl_timer timer;
	struct dapl_task chores;
	int64_t next_trim;
	struct shm_hello hello; /* ours */

	struct shm_answer answers[SHM_SLOTS];
};

DAPL_INLINE struct shm_adapter *shm_adapter(struct dapl_ia *ia)
{
	return (struct shm_adapter *)ia->xport;
}

DAPL_INLINE struct shm_endpoint *shm_endpoint(struct dapl_ep *ep)
{
	return (struct shm_endpoint *)ep->xport;
}

DAPL_INLINE struct shm_supply *shm_supply(struct dapl_ep *ep)
{
	return ep->srq ? &((struct shm_srq *)ep->srq->xport)->supply : &shm_endpoint(ep)->supply;
}

DAPL_INLINE void shm_works_push(struct shm_works *works, struct dapl_wqe *wqe)
{
	if (!works->count++)
		works->first = wqe;
}

DAPL_INLINE struct dapl_wqe *shm_works_pop(struct shm_works *works)
{
	struct dapl_wqe *wqe = works->first;

	works->first = wqe->next;
	works->count--;
	return wqe;
}

/* file.c: sealed memory files. These return -1 or NULL, with errno. */
int shm_file_create(const char *name, size_t size);
void *shm_file_map(int file, size_t offset, size_t size, int protection);

/* link.c. All but the last two need the IA locked. */
struct shm_link *shm_link_new(struct dapl_ia *ia, int socket);
/* Takes what the peer's hello says, and maps its adapter. May keep `*wake_fd`, leaving -1. */
bool shm_link_meet(struct shm_link *link, const struct shm_hello *hello, int file, int *wake_fd);
/* Maps the link's file and joins it to the endpoint, which can then send. */
bool shm_link_map(struct shm_link *link, int file, uint32_t bulk_size);
size_t shm_link_file_size(uint32_t bulk_size);
void shm_link_destroy(struct shm_link *link);
/* Has the service thread see to the link's deadline, its unused pages and its end. */
void shm_link_remind(struct shm_link *link);
/* The peer has written nonsense. */
void shm_link_break(struct shm_link *link);

/* cm.c */
DAT_RETURN shm_listen(struct dapl_sp *sp);
void shm_unlisten(struct dapl_sp *sp);
DAT_RETURN shm_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN shm_accept(struct dapl_conn *conn, const void *data, size_t size);
void shm_reject(struct dapl_conn *conn, const void *data, size_t size);
void shm_release(struct dapl_conn *conn);

/* progress.c. These take the adapter's lock. */
extern const struct dapl_channel_ops shm_source_ops;
void shm_progress_start(struct shm_link *link);
void shm_progress_link(struct shm_link *link);
/* Delivers what the peer was told had been sent, and forgets the link. */
void shm_progress_stop(struct shm_link *link);
void shm_progress_supply(struct dapl_ia *ia, struct shm_supply *supply);

/* outbound.c, with the adapter locked. True if anything happened. */
bool shm_outbound_progress(struct shm_link *link);
void shm_outbound_finish(struct shm_link *link);

/* inbound.c, likewise. */
bool shm_inbound_progress(struct shm_link *link);
void shm_inbound_finish(struct shm_link *link);
/* With the receive queue locked. */
void shm_credit_publish(struct shm_endpoint *endpoint);

/* datagram.c. The last two need the adapter locked, and the others take that lock. */
void shm_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov);
void shm_datagram_list(struct dapl_ep *ep);
void shm_datagram_detach(struct dapl_ep *ep);
void shm_datagram_retry(struct shm_adapter *adapter);
void shm_datagram_deliver(struct shm_link *link, const struct shm_header *header,
			  const unsigned char *data);

#endif
