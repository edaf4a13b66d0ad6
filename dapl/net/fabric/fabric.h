/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric link carries all the channels of an adapter through one FI_EP_RDM endpoint, in the
 * messages of wire.h.
 *
 * The engine's one lock guards everything here and every call into libfabric. Thread cancellation
 * is disabled around those calls. Progress has two phases. fabric_reap() reads completions, updates
 * the link's own state and puts channels on the ready list. fabric_deliver() then calls the engine
 * for each of them. Because the first phase never calls the engine, stop() can run it from inside a
 * callback while it waits for libfabric to release the consumer's memory.
 */
#ifndef FABRIC_FABRIC_H
#define FABRIC_FABRIC_H

#include "base/list.h"
#include "net/fabric/library.h"
#include "net/fabric/wire.h"
#include "net/link.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

enum {
	FABRIC_RING = FABRIC_WINDOW + 1,
	FABRIC_BUCKETS = 512,
	FABRIC_MAX_PREFIX = 1024,
};

enum fabric_operation_type {
	FABRIC_OP_SEND,
	FABRIC_OP_RECEIVE,
	FABRIC_OP_SEND_PIECE,
	FABRIC_OP_RECEIVE_PIECE,
};

/* The context of anything that is posted to libfabric. */
struct fabric_operation {
	struct fi_context2 context; /* first; the provider's own under FI_CONTEXT or FI_CONTEXT2 */
	enum fabric_operation_type type;
	struct fabric_channel *channel; /* NULL in an untagged receive */
};

/* Buffers are mapped and registered a slab at a time, and are kept until the link closes. */
struct fabric_slab {
	struct dapl_list link;
	size_t size;
	struct fid_mr *mr;
	void *descriptor;
};

/* Room for one untagged message. The provider's prefix, if any, lies just before `header`. */
struct fabric_buffer {
	struct fabric_operation operation;
	struct dapl_list link; /* in the free list, the posted list or a backlog */
	struct fabric_slab *slab;
	struct fabric_header *header;
	uint32_t size;   /* of the message, with its header */
	uint32_t offset; /* how much of a received message has been consumed */
};

/* An entry in the address vector, shared by the channels to one endpoint. */
struct fabric_peer {
	struct dapl_list bucket_link, idle_link;
	fi_addr_t handle;
	unsigned channels;
	uint32_t incarnation;
	unsigned char address[FABRIC_MAX_ADDRESS];
};

/* The body that is under way in one direction, and its current piece. */
struct fabric_transfer {
	struct fabric_operation operation;
	const struct net_body *body; /* NULL if there is none */
	uint32_t remaining;
	unsigned segment;
	size_t offset; /* in that segment */
	bool done;     /* the engine has yet to be told */

	bool due;    /* a piece should be posted as soon as the provider takes it */
	bool posted; /* libfabric has the piece */
	uint32_t tag, size;
	bool cleared; /* sender: `clearance` has arrived and has not been used */
	struct fabric_clearance clearance;
	struct iovec iov[2]; /* the prefix and the piece; FI_ASYNC_IOV needs them to last */
	void *descriptors[2];
	struct fid_mr *mr;
	struct fabric_buffer *prefix;
	struct dapl_list sending_link;
};

enum fabric_channel_state {
	FABRIC_OPENED,  /* keeps what arrives */
	FABRIC_STARTED, /* the only state in which the engine is called */
	FABRIC_STOPPED, /* sends what it had taken */
	FABRIC_CLOSED,  /* the engine has let go; it is freed when libfabric has too */
};

struct fabric_channel {
	struct net_channel base;
	struct fabric_link *link;
	enum fabric_channel_state state;
	uint64_t id, peer_id;
	struct fabric_peer *peer;
	int socket;
	uint32_t max_message_size; /* the lesser of the two providers' */
	int error;                 /* a positive FI_E* code, once the channel has failed */

	/* Output. */
	uint16_t sent, acked;
	bool used;    /* a message has been sent, so the peer needs to hear of the end */
	bool blocked; /* the engine awaits net_channel_writable() */
	unsigned sends_posted;
	struct dapl_list backlog; /* messages that the provider has not taken yet */
	struct iovec last_iov;    /* of CLOSE or ABORT; FI_ASYNC_IOV needs it to last */

	/* Input. */
	uint16_t consumed, credited;
	bool peer_closed;
	struct fabric_buffer *ring[FABRIC_RING]; /* by sequence number */

	struct fabric_transfer tx, rx;
	bool piece_moved;
	int64_t deadline; /* when a closed channel gives up on what is unfinished */

	struct dapl_list bucket_link, ready_link, retry_link, closed_link;
};

/* How threads sleep until there is work; see wait.c. */
struct fabric_wait {
	int cq_fd; /* -1 if the provider has none that we can use */
	int event_fd, timer_fd;
	bool armed, signalled, timer_running;
	bool active; /* there has been traffic since the last arm */
	int64_t last_active;
};

struct fabric_quirks {
	bool silent_descriptor; /* traffic makes it readable only while a thread is in libfabric */
	bool defers_sends;      /* a send does not leave until the completion queue is read */
	bool keeps_device;      /* open until the process ends, and useless to a forked child */
	bool pins_buffers;      /* its own count against RLIMIT_MEMLOCK */
};

struct fabric_link {
	struct net_link base;

	const struct fabric_library *library;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fabric_quirks quirks;
	size_t prefix_size, inject_size;
	uint32_t max_message_size;
	uint64_t next_key;

	/* The endpoint, which is NULL from a reset until the next channel opens. */
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av;
	unsigned receives_posted, receives_wanted;
	uint32_t incarnation;
	size_t address_size;
	unsigned char address[FABRIC_MAX_ADDRESS];

	struct dapl_list slabs, free_buffers, posted_buffers;
	void *sink; /* where a piece goes if its channel has stopped */
	uint32_t next_tag, next_channel;

	struct dapl_list ready;   /* channels with something for the engine */
	struct dapl_list retry;   /* channels that met -FI_EAGAIN */
	struct dapl_list closed;  /* oldest first */
	struct dapl_list sending; /* transfers whose piece libfabric is sending */
	unsigned open_channels;
	struct fabric_wait wait;

	struct dapl_list idle_peers; /* oldest first */
	unsigned idle_peer_count;
	struct dapl_list peers[FABRIC_BUCKETS], channels[FABRIC_BUCKETS];
};

static inline struct fabric_link *fabric_link_of(struct net_link *link)
{
	return container_of(link, struct fabric_link, base);
}

static inline struct fabric_channel *fabric_channel_of(struct net_channel *channel)
{
	return container_of(channel, struct fabric_channel, base);
}

/* libfabric's system calls are cancellation points, and a cancelled thread would keep the lock. */
static inline int fabric_cancel_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void fabric_cancel_restore(int state)
{
	pthread_setcancelstate(state, NULL);
}

static inline bool fabric_window_open(const struct fabric_channel *channel)
{
	return (uint16_t)(channel->sent - channel->acked) < FABRIC_WINDOW;
}

static inline void fabric_mark_ready(struct fabric_channel *channel)
{
	if (!dapl_list_linked(&channel->ready_link) && channel->state == FABRIC_STARTED)
		dapl_list_append(&channel->link->ready, &channel->ready_link);
}

static inline void fabric_mark_retry(struct fabric_channel *channel)
{
	if (!dapl_list_linked(&channel->retry_link))
		dapl_list_append(&channel->link->retry, &channel->retry_link);
}

/* Unless noted, a function below that returns an int returns 0 or a negative FI_E* code. */

/* provider.c: finds the provider, and leaves it first in link->info. */
int fabric_provider_find(struct fabric_link *link, const struct net_link_config *config);

/* endpoint.c. The caller holds a fabric_guard. A failed open leaves nothing to close. */
int fabric_endpoint_open(struct fabric_link *link);
void fabric_endpoint_close(struct fabric_link *link);

/* memory.c. Names the process's limits that may explain an FI_ENOMEM. */
DAT_RETURN fabric_memory_failure(const struct fabric_link *link, const char *call);
/* Registration does nothing, and gives NULLs, unless the provider demands it. */
int fabric_register(struct fabric_link *link, void *address, size_t size, uint64_t access,
		    struct fid_mr **mr, void **descriptor);
void fabric_deregister(struct fid_mr **mr);
int fabric_slab_add(struct fabric_link *link);
int fabric_slabs_register(struct fabric_link *link);
void fabric_slabs_deregister(struct fabric_link *link);
void fabric_slabs_free(struct fabric_link *link);

/* Returns NULL if memory has run out. */
static inline struct fabric_buffer *fabric_buffer_get(struct fabric_link *link)
{
	if (unlikely(dapl_list_empty(&link->free_buffers)) && fabric_slab_add(link))
		return NULL;
	return container_of(dapl_list_pop(&link->free_buffers), struct fabric_buffer, link);
}

/* It goes to the front of the list, so that the next user finds it in the cache. */
static inline void fabric_buffer_put(struct fabric_link *link, struct fabric_buffer *buffer)
{
	dapl_list_remove(&buffer->link);
	dapl_list_append(link->free_buffers.next, &buffer->link);
}

/* What libfabric is given for a buffer. */
static inline void *fabric_buffer_start(const struct fabric_link *link,
					const struct fabric_buffer *buffer)
{
	return (char *)buffer->header - link->prefix_size;
}

/* peer.c. The name has been checked. */
int fabric_peer_get(struct fabric_link *link, const struct fabric_name *name,
		    struct fabric_peer **peer);
void fabric_peer_put(struct fabric_link *link, struct fabric_peer *peer);
void fabric_peers_free(struct fabric_link *link);

/* channel.c */
int fabric_channel_open(struct net_link *base, int socket, struct net_channel **out,
			struct net_channel_name *name);
int fabric_channel_start(struct net_channel *base, const struct net_channel_name *peer_name);
struct fabric_channel *fabric_channel_find(struct fabric_link *link, uint64_t id);
/* Sends nothing more, and has the engine told. `error` is a positive FI_E* code. */
void fabric_channel_fail(struct fabric_channel *channel, int error);

/* shutdown.c */
void fabric_channel_stop(struct net_channel *base);
void fabric_channel_close(struct net_channel *base);
/* Frees the closed channels that libfabric has finished with. */
void fabric_channels_collect(struct fabric_link *link);
/* An operation of a closed channel has completed, perhaps long after it was given up. */
void fabric_channel_reconsider(struct fabric_channel *channel);
/* Gives the last messages a moment to leave, then closes the endpoint and frees the channels. */
void fabric_shutdown(struct fabric_link *link);

/* send.c */
size_t fabric_send(struct net_channel *base, const void *bytes, size_t size,
		   const struct net_body *body);
void fabric_send_message(struct fabric_channel *channel, enum fabric_message_type type,
			 const void *payload, size_t size);
void fabric_send_completed(struct fabric_buffer *buffer, int error);
void fabric_credit_if_due(struct fabric_channel *channel);
void fabric_backlog_flush(struct fabric_channel *channel);
void fabric_backlog_drop(struct fabric_channel *channel);

/* receive.c */
void fabric_receives_post(struct fabric_link *link);
void fabric_receive_completed(struct fabric_link *link, struct fabric_buffer *buffer, size_t size);
void fabric_deliver(struct fabric_channel *channel);
void fabric_ring_drop(struct fabric_channel *channel);

/* body.c */
void fabric_body_begin(struct fabric_transfer *transfer, const struct net_body *body);
void fabric_receive_body(struct net_channel *base, const struct net_body *body);
/* These two return false if the peer's message has no place here. */
bool fabric_body_cleared(struct fabric_channel *channel, const struct fabric_clearance *clearance);
bool fabric_body_skipped(struct fabric_channel *channel);
/* Posts the pieces that are due. */
void fabric_pieces_post(struct fabric_channel *channel);
void fabric_piece_completed(struct fabric_transfer *transfer, size_t size, int error);
/* libfabric no longer has the piece. */
void fabric_piece_release(struct fabric_transfer *transfer);

/* progress.c */
/* Reads the completion queue once, and returns whether anything was in it. */
bool fabric_reap(struct fabric_link *link);
bool fabric_poll(struct net_link *base, bool wait);

/* wait.c */
int fabric_wait_open(struct fabric_link *link);
void fabric_wait_close(struct fabric_link *link);
/* Starts and stops watching the completion queue's descriptor. */
int fabric_wait_attach(struct fabric_link *link);
void fabric_wait_detach(struct fabric_link *link);
void fabric_arm(struct net_link *base);
void fabric_wake(struct fabric_link *link);

/* Follows any traffic, which may leave work that the provider's descriptor does not announce. */
static inline void fabric_note_activity(struct fabric_link *link)
{
	link->wait.active = true;
	if (unlikely(link->wait.armed))
		fabric_wake(link);
}

#endif
