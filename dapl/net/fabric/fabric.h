/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All the streams of a fabric share one FI_EP_RDM endpoint. A stream is cut into messages, which
 * are numbered because they may arrive in any order. A sender may be a window of messages ahead
 * of the reader. Every message says how far its sender has read; one with no bytes, a credit, says
 * only that.
 *
 * What libfabric holds names a stream by its id and never points to it, so a stream can be freed at
 * any time. The fabric's lock guards everything here, and every call into libfabric.
 */
#ifndef FABRIC_FABRIC_H
#define FABRIC_FABRIC_H

#include "base/list.h"
#include "base/lock.h"
#include "net/fabric/library.h"
#include "net/fabric/stream.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

enum {
	/* With its header. rxm cuts up a longer one, and crashes if the sender then dies. */
	FABRIC_MESSAGE_SIZE = 16384,
	FABRIC_WINDOW_BYTES = 256 << 10,
	FABRIC_MAX_WINDOW = 32, /* in messages */
	FABRIC_PEER_SENDS = 64, /* the most of the provider's send queue that one peer may fill */
	FABRIC_RECEIVES = 128,  /* kept posted, for all streams together */
	FABRIC_MAX_ADDRESS = 232,
	FABRIC_BUCKETS = 1024,
};

/* On the wire, numbers are little-endian. The handshake's version covers these two layouts. */
struct fabric_header {
	uint64_t stream; /* the receiver's id for it */
	uint32_t sequence;
	uint32_t ack; /* the first message that has not been read */
};

struct fabric_name {
	uint64_t stream;
	uint32_t incarnation; /* tells apart the endpoints that have had this address */
	uint32_t protocol;    /* FI_PROTO_* */
	uint32_t address_format, address_size;
	unsigned char address[FABRIC_MAX_ADDRESS];
};

_Static_assert(sizeof(struct fabric_name) == sizeof(struct fabric_stream_name), "no padding");

/* Room for one message. */
struct fabric_buffer {
	struct fi_context2 context; /* first; the provider's own while the buffer is posted */
	struct dapl_list link;      /* in the pool, or in a peer's backlog */
	struct fabric_header *header;
	uint32_t size; /* with the header */

	struct fabric_peer *peer; /* of a send; NULL in a receive */
	uint64_t stream;          /* of a send: our id for it */
	uint64_t turn;            /* of a receive: how many were posted before it */
	uint32_t offset;          /* of a receive: how much has been read */
};

/* Another endpoint. It lasts as long as the fabric. */
struct fabric_peer {
	struct fabric_peer *next; /* in its bucket */
	struct fabric_name name;
	fi_addr_t handle; /* FI_ADDR_NOTAVAIL unless it is in the address vector */
	unsigned streams, sends_posted;
	struct dapl_list backlog;    /* sends that the provider has not taken yet */
	struct dapl_list retry_link; /* linked while the provider refuses the first of them */
};

struct fabric_stream {
	struct fabric *fabric;
	void *owner;
	uint64_t id, peer_id;
	struct fabric_peer *peer; /* NULL until it is joined */
	int error;                /* an errno, once it has failed */
	bool heard;               /* a message has arrived */
	struct dapl_list bucket_link, news_link;

	uint32_t sent, acked;
	unsigned sends; /* posted, or in the backlog */
	bool blocked;   /* the last write was short */

	uint32_t read, credited;
	struct fabric_buffer *arrived[FABRIC_MAX_WINDOW]; /* by sequence number */
};

/* What we must know of a provider that libfabric's attributes do not say. */
struct fabric_quirks {
	uint32_t packet_size; /* if not 0, a longer message can be left half delivered */
	unsigned peer_sends;  /* if not 0, more at once can stall its connection for good */
	bool native;          /* it has RDM endpoints, so a layer above it means that they failed */
	bool silent_descriptor; /* traffic makes it readable only while a thread is in libfabric */
	bool connects_in_send; /* and waits there for the peer to poll, as it does when it closes */
	bool needs_event_queue; /* or else it aborts on an error that belongs to no operation */
	bool hides_refusals;    /* each takes up a poll, and delays the completions behind it */
	bool layers_shm;        /* local peers share a queue, which one that dies can leave stuck */
	bool defers_sends;      /* a send does not leave until the completion queue is read */
	bool keeps_device;      /* open until the process ends, and useless to a forked child */
	bool pins_buffers;      /* its own count against RLIMIT_MEMLOCK */
	bool aborts_on_fork;    /* before Linux 5.13, unless it was told to expect one */
	const char *name_server; /* the variable that stops it from listening on a TCP port */
};

struct fabric {
	struct dapl_lock lock;
	atomic_uint lock_waiters;

	const struct fabric_library *library;
	struct fi_info *offers, *info; /* all that libfabric offered, and our choice among them */
	struct fabric_quirks quirks;
	uint32_t message_size, window;
	unsigned stream_sends; /* the most buffers that a stream sends from at once */
	struct fid_fabric *network;
	struct fid_domain *domain;
	struct fid_eq *eq; /* NULL unless the provider needs one */
	struct fid_cq *cq;
	struct fid_av *av;
	struct fid_ep *ep;
	struct fabric_name name; /* this endpoint's; its `stream` is unset */
	int error;               /* an errno, once the endpoint itself has failed */

	struct dapl_list slabs, pool;
	size_t pool_size;
	uint64_t receives_posted, receives_matched; /* both only grow */

	struct dapl_list news, retry;
	size_t stream_count, sends;
	/* How many streams there have ever been that may have shared memory through libpsm2. */
	size_t local_streams;
	struct fabric *next_kept; /* see endpoint.c */
	pid_t pid;
	uint32_t next_stream;

	/* See wait.c. */
	int epoll_fd; /* the caller's */
	int event_fd, timer_fd;
	int cq_fd; /* -1 if the provider has none that we can use */
	bool armed, signalled, timer_running;
	bool active; /* there has been traffic since the last arm */
	int64_t last_active;

	struct dapl_list streams[FABRIC_BUCKETS];
	struct fabric_peer *peers[FABRIC_BUCKETS];
};

/* libfabric's system calls are cancellation points, and a cancelled thread would keep the lock. */
static inline struct dapl_cancel fabric_lock(struct fabric *fabric)
{
	struct dapl_cancel cancel = dapl_cancel_disable();

	pthread_setspecific(fabric->library->inside, fabric);
	if (unlikely(!dapl_trylock(&fabric->lock))) {
		fabric->lock_waiters++;
		dapl_lock_contended(&fabric->lock, 0);
		fabric->lock_waiters--;
	}
	fabric_callers++;
	return cancel;
}

static inline void fabric_unlock(struct fabric *fabric, struct dapl_cancel cancel)
{
	fabric_callers--;
	dapl_unlock(&fabric->lock);
	pthread_setspecific(fabric->library->inside, NULL);
	dapl_cancel_restore(cancel);
}

/* libfabric's codes, of either sign, are errnos but for a few of its own. */
static inline int fabric_errno(ssize_t code)
{
	return code && labs(code) < FI_ERRNO_OFFSET ? (int)labs(code) : EIO;
}

static inline struct fabric_stream *fabric_stream_find(struct fabric *fabric, uint64_t id)
{
	dapl_list_for_each(item, &fabric->streams[id % FABRIC_BUCKETS]) {
		struct fabric_stream *stream =
			container_of(item, struct fabric_stream, bucket_link);

		if (stream->id == id)
			return stream;
	}
	return NULL;
}

static inline void fabric_stream_announce(struct fabric_stream *stream)
{
	if (!dapl_list_linked(&stream->news_link))
		dapl_list_append(&stream->fabric->news, &stream->news_link);
}

static inline void fabric_stream_fail(struct fabric_stream *stream, int error)
{
	if (!stream->error)
		stream->error = error;
	fabric_stream_announce(stream);
}

static inline bool fabric_stream_has_room(const struct fabric_stream *stream)
{
	return stream->sent - stream->acked < stream->fabric->window &&
	       stream->sends < stream->fabric->stream_sends;
}

/* Each file below calls only those above it. An int is 0 or a negative FI_E* code. */

/* provider.c. Sets `offers`, `info`, `quirks` and the sizes. -FI_ENODATA means no device. */
int fabric_provider_find(struct fabric *fabric, const struct fabric_config *config);
/* A NULL matches anything. */
bool fabric_offer_matches(const struct fi_info *offer, const char *provider, const char *domain);

/* pool.c. Makes sure of a buffer for everything that so many streams could do. */
int fabric_pool_reserve(struct fabric *fabric, size_t streams);
void fabric_pool_free(struct fabric *fabric);
/* Returns NULL only if a peer has broken the protocol. */
struct fabric_buffer *fabric_buffer_get(struct fabric *fabric);
void fabric_buffer_put(struct fabric *fabric, struct fabric_buffer *buffer);

/* wait.c */
int fabric_wait_open(struct fabric *fabric);
void fabric_wait_close(struct fabric *fabric);
/* Follows any traffic, which may leave work that the provider's descriptor does not announce. */
void fabric_note_activity(struct fabric *fabric);

/* psm2.c. These do nothing on any other provider. */
bool fabric_psm2_shares_memory(const struct fabric *fabric, const struct fabric_name *peer);
int fabric_psm2_connect(const struct fabric *fabric, const struct fabric_name *peer);

/* peer.c. The peer that is found may get its handle only once a message has come from it. */
int fabric_peer_find(struct fabric *fabric, const struct fabric_name *name,
		     struct fabric_peer **peer);
int fabric_peer_insert(struct fabric *fabric, struct fabric_peer *peer);
void fabric_peers_free(struct fabric *fabric);

/* send.c. Sends a buffer that holds `size` bytes after its header. */
void fabric_send(struct fabric_stream *stream, struct fabric_buffer *buffer, size_t size);
void fabric_send_credit(struct fabric_stream *stream);
/* Follows an arrival, a read or a completion: sends a credit if due, and announces new room. */
void fabric_send_resume(struct fabric_stream *stream);
void fabric_send_completed(struct fabric *fabric, struct fabric_buffer *buffer, int error);
void fabric_backlog_post(struct fabric *fabric, struct fabric_peer *peer);

/* progress.c. Reads the completion queue once, and returns whether anything was in it. */
bool fabric_progress(struct fabric *fabric);

#endif
