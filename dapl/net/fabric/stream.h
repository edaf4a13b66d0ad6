/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reliable, ordered byte streams over a libfabric fabric, which behave like non-blocking sockets.
 *
 * Every byte is copied through the fabric's own buffers, so libfabric never has a consumer's memory
 * and nothing ever needs cancelling. Nothing here calls back, waits for a peer (but see
 * fabric_stream_join()), or is a cancellation point.
 *
 * Any thread may make any call. The fabric has one lock, which is taken after a connection's.
 * The caller sees to it that no other call on a stream overlaps or follows its close.
 */
#ifndef FABRIC_STREAM_H
#define FABRIC_STREAM_H

#include "base/address.h"

#include <sys/uio.h>

struct fabric;
struct fabric_stream;

struct fabric_config {
	const char *provider;              /* NAME in "fabric=NAME" */
	const char *domain;                /* NAME in "domain=NAME", or NULL to choose one */
	const union dapl_address *address; /* the adapter's */
	bool query_only; /* only check that it exists; fabric_close() is all that follows */
};

/* What the peer must know to reach a stream. It travels in the handshake, as it is. */
struct fabric_stream_name {
	unsigned char bytes[256];
};

/* Prints one line if the failure is anything but an absent device (DAPL_OPEN_NO_DEVICE). */
DAT_RETURN fabric_open(const struct fabric_config *config, struct fabric **fabric);
/* Every stream has been closed. */
void fabric_close(struct fabric *fabric);

/*
 * Makes progress for a bounded time. Stores up to `max` owners of streams that have news, and
 * returns how many. A stream has news when bytes arrive, when it fails, and when it has room again
 * after a short write. Without `wait` this may do nothing if another thread has the lock.
 */
unsigned fabric_poll(struct fabric *fabric, bool wait, void **owners, unsigned max);
/*
 * Whether this thread is in a call on any fabric. libfabric allocates as it works, and a program's
 * malloc hook may then free a region. That must make no other call here, nor wait for a connection.
 */
bool fabric_is_reentered(const struct fabric *fabric);
/*
 * Adds the fabric's descriptors, with null data, to an epoll set that lasts until the close.
 * Returns false with errno. They are not in a set of their own, since Linux limits how deep sets
 * may nest.
 */
bool fabric_watch(struct fabric *fabric, int epoll_fd);
/*
 * A thread is about to sleep on that set, and will call fabric_poll() when it wakes. Makes it
 * readable as soon as that has work, which may be now, or be caused by another thread's write.
 */
void fabric_arm(struct fabric *fabric);

/* The next three run with the IA locked, may allocate, and return 0 or an errno. */

/* A new stream keeps whatever arrives for it, even before it is joined. */
int fabric_stream_open(struct fabric *fabric, void *owner, struct fabric_stream **stream,
		       struct fabric_stream_name *name);
/*
 * Joins it to the peer's, whose name is untrusted. The accepting side does this before it sends its
 * own name, and the connecting side when that arrives. A provider that connects does so here.
 */
int fabric_stream_join(struct fabric_stream *stream, const struct fabric_stream_name *peer);
/* The peer has hung up or is being given up on, so unsent bytes may be dropped. */
void fabric_stream_close(struct fabric_stream *stream);

/* As writev() and readv(), but they return 0 for "not now", and minus an errno for a failure. */
ssize_t fabric_stream_write(struct fabric_stream *stream, const struct iovec *iov, unsigned count);
ssize_t fabric_stream_read(struct fabric_stream *stream, const struct iovec *iov, unsigned count);

#endif
