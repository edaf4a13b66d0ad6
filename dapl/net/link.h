/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface between the frame engine and a link, which moves the engine's bytes.
 *
 * Every connection begins as a TCP socket, on which the engine runs the handshake. After that the
 * link gives the connection a channel: a reliable, ordered stream of bytes in each direction. The
 * link need not know where frames begin and end. The bulk of a long payload, its body, is not
 * copied into the stream. It has a place in the stream, right after its frame, but the link moves
 * it from the sender's memory to the receiver's by whatever means it likes. Each direction has at
 * most one body under way, and the stream waits for it.
 *
 * Ordering, acknowledgements, RNR, keys, atomics, datagrams and timeouts are the engine's business.
 *
 * Locking: a link either gives each channel a lock, or leaves all locking to the engine.
 *
 * - With a lock for each channel, the engine holds it during the operations that take a channel,
 *   except channel_close(). poll() takes it, with net_lock_to_poll(), before it calls the engine.
 * - With net_link.single_lock, the engine holds one lock of its own during every operation but
 *   close(), and the link needs none.
 *
 * The net_channel_ functions may call send(), receive_body() and stop() before they return. Thread
 * cancellation is not disabled for the link, so it must not call a cancellation point as it is.
 */
#ifndef NET_LINK_H
#define NET_LINK_H

#include "base/address.h"
#include "base/lock.h"

#include <dat2/udat.h>
#include <sys/uio.h>

enum {
	NET_MAX_SEGMENTS = 32, /* in a body */
	NET_MIN_EAGER = 4096,  /* the bounds of net_link.eager */
	NET_MAX_EAGER = 16384,
	NET_MAX_CHANNEL_NAME = 256, /* bytes */
	/* A body of this size takes longer at 10 Gb/s than a catch-up would wait for it. */
	NET_LONG_BODY = 32 << 20,
};

struct net_conn;
struct net_link_ops;

/* A lock that threads which poll cannot keep from other threads: see lock.c. */
struct net_lock {
	struct dapl_lock spin;
	atomic_int waiters;
};

/* A link's state for one adapter. The link embeds this in a structure of its own. */
struct net_link {
	const struct net_link_ops *ops;
	int fd;         /* becomes readable as arm() promises; it must not block */
	uint32_t eager; /* payloads of up to this many bytes travel in the stream */
	bool single_lock;
};

/* A link's state for one connection, embedded likewise. */
struct net_channel {
	struct net_lock *lock; /* unless single_lock; valid until the link is closed */
	struct net_conn *conn; /* set by the engine before start() */
	bool socket_failed; /* set by the engine: TCP timed out, so the peer may still be running */
};

/* What the peer's link must know to reach a channel. It travels in the handshake. */
struct net_channel_name {
	uint32_t size;
	unsigned char bytes[NET_MAX_CHANNEL_NAME];
};

/* The consumer's memory on one side of a body. The two sides may be segmented differently. */
struct net_body {
	uint32_t length; /* the sum of the segments, from 1 byte to 1 GiB */
	unsigned count;  /* no segment is empty; 0 tells the receiver to discard the body */
	struct iovec iov[NET_MAX_SEGMENTS];
};

struct net_link_config {
	const char *fabric;                /* NAME in "fabric=NAME", or NULL */
	const union dapl_address *address; /* the adapter's */
	bool query_only; /* only check that the link exists; close() is all that follows */
};

/* Why a channel can carry nothing more. */
enum net_channel_end {
	NET_END_CLOSED,  /* the peer closed it or died */
	NET_END_TIMEOUT, /* the peer stopped responding */
	NET_END_ERROR,
};

/* Operations that return an int return 0 or an errno. Those marked optional may be NULL. */
struct net_link_ops {
	/* The link takes over the handshake's socket. Otherwise the engine watches it for EOF. */
	bool uses_socket;

	/* Every channel has been closed. */
	void (*close)(struct net_link *link);

	/*
	 * These two are called with the IA locked. `socket` stays open until after stop(). A new
	 * channel keeps whatever arrives for it until start(), because the peer may start first. A
	 * channel is closed after stop(), or without ever having been started.
	 */
	int (*channel_open)(struct net_link *link, int socket, struct net_channel **channel,
			    struct net_channel_name *name);
	void (*channel_close)(struct net_channel *channel);

	/* Joins the channel to the peer's, whose name is untrusted. May deliver input at once. */
	int (*start)(struct net_channel *channel, const struct net_channel_name *peer);
	/*
	 * Ends all traffic. On return the link does not touch the memory of any body and makes no
	 * more calls for the channel. Bytes that send() has taken should still leave if they can.
	 * It may be called twice, and from inside any net_channel_ function.
	 */
	void (*stop)(struct net_channel *channel);

	/*
	 * Copies as many of `size` bytes into the stream as it can without blocking, and returns
	 * how many. If that is not all of them, it calls net_channel_writable() once there is room,
	 * and the engine offers the rest again, with the same body.
	 *
	 * If it takes them all and `body` is not NULL, the body follows them. The link may use
	 * `body` until it calls net_channel_body_sent(). The engine sends nothing until then.
	 *
	 * send() may call net_channel_body_sent() and net_channel_ended(), but must not deliver
	 * input.
	 */
	size_t (*send)(struct net_channel *channel, const void *bytes, size_t size,
		       const struct net_body *body);
	/*
	 * Called from inside net_channel_input(): a body comes next, and belongs in `body`. The
	 * link calls net_channel_body_received() when it is all there, but not before
	 * net_channel_input() has returned, and delivers no input meanwhile. The length is what the
	 * peer's frame claims.
	 */
	void (*receive_body)(struct net_channel *channel, const struct net_body *body);

	/* Optional. Discards the rest of the body that is being received, and leaves its memory
	 * alone. */
	void (*discard_body)(struct net_channel *channel);

	/*
	 * Makes progress on every channel, without blocking and for a bounded time.
	 * It may skip a channel that another thread has locked, unless `wait` is set.
	 * Returns whether anything happened. It may return false if all it did was move part of a
	 * body of NET_LONG_BODY bytes or more, so that a catch-up does not stay for the rest.
	 */
	bool (*poll)(struct net_link *link, bool wait);
	/* Optional. The same for one channel, which is locked, where that is cheaper. */
	bool (*poll_channel)(struct net_channel *channel);
	/*
	 * Optional. A thread is about to sleep on `fd`, and will call poll() when it wakes. Makes
	 * `fd` readable as soon as poll() has work, which may be now. That includes work caused by
	 * a later send() from another thread.
	 */
	void (*arm)(struct net_link *link);

	/*
	 * Optional. After NET_END_CLOSED: how many bytes of the stream, bodies included, the peer's
	 * process is known to have read. False if the link cannot tell.
	 */
	bool (*consumed)(struct net_channel *channel, uint64_t *bytes);
};

/* These print one line if the failure is anything but an absent device (DAPL_OPEN_NO_DEVICE). */
DAT_RETURN net_socket_link_open(const struct net_link_config *config, struct net_link **link);
DAT_RETURN net_fabric_link_open(const struct net_link_config *config, struct net_link **link);

/* Lets threads that wait for the lock go first. Without `wait` it can fail. */
bool net_lock_to_poll(struct net_lock *lock, bool wait);

/*
 * Delivers the next bytes of the stream, cut anywhere, and returns how many were taken. That is all
 * of them unless the engine has called receive_body() or stop().
 */
size_t net_channel_input(struct net_channel *channel, const void *bytes, size_t size);
void net_channel_body_received(struct net_channel *channel);
/* Follows a batch of the two calls above, before the lock is dropped: the engine sends replies. */
void net_channel_input_done(struct net_channel *channel);

void net_channel_writable(struct net_channel *channel);
void net_channel_body_sent(struct net_channel *channel);
/* Part of a body has moved in either direction, which shows that the peer is alive. */
void net_channel_alive(struct net_channel *channel);

/* `reason` is a static string for the line that tells the user, or NULL. The engine calls stop().
 */
void net_channel_ended(struct net_channel *channel, enum net_channel_end how, const char *reason);

#endif
