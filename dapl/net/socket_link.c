/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The socket link. A channel is the connection's TCP socket, and a body is simply the next bytes
 * on it, sent from and received into the consumer's memory. The link's descriptor is a
 * level-triggered epoll set of the sockets.
 *
 * Each channel has a lock of its own. A polling thread may hold an event for a channel that another
 * thread has just closed, so closed channels are kept for reuse and freed only with the link.
 *
 * System calls go through syscall(), because libc's wrappers are cancellation points.
 */
#include "net/link.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	EAGER = 8192,
	BUFFER_SIZE = 32768,
	MAX_EVENTS = 32,
	/* The most of a body that one system call moves, which bounds the time under the lock. */
	MAX_TRANSFER = 1 << 20,
	CACHE_LINE = 64,
};

struct socket_link {
	struct net_link link;
	struct socket_channel *closed; /* guarded by the IA's lock */
	/*
	 * Counts the channels started. It publishes a new channel, lock and all, to the threads
	 * that learn of it from epoll, which orders nothing in C's memory model.
	 */
	atomic_uint starts;
};

/* A body on its way. */
struct cursor {
	const struct net_body *body; /* NULL if there is none */
	uint32_t offset;
};

struct socket_channel {
	_Alignas(CACHE_LINE) struct net_lock lock;
	struct net_channel channel;
	struct socket_link *link;
	struct socket_channel *next_closed;

	int fd;
	bool running;
	bool blocked;     /* there is more to send */
	bool wants_room;  /* the epoll set reports room; this follows `blocked` */
	int error;        /* the first errno that the socket gave */
	uint64_t written; /* bytes, in all */
	struct cursor tx, rx;
	struct net_body discarded; /* it has no segments */
	unsigned char *buffer;
};

static struct socket_channel *socket_of(struct net_channel *channel)
{
	return container_of(channel, struct socket_channel, channel);
}

static bool would_block(int error)
{
	return error == EAGAIN || error == EINTR;
}

static int watch(struct socket_channel *sock, int operation)
{
	struct epoll_event event = { .events = EPOLLIN | (sock->wants_room ? EPOLLOUT : 0),
				     .data.ptr = sock };

	return epoll_ctl(sock->link->link.fd, operation, sock->fd, &event) ? errno : 0;
}

static void set_blocked(struct socket_channel *sock, bool blocked)
{
	sock->blocked = blocked;
	if (sock->wants_room == blocked || !sock->running)
		return;
	sock->wants_room = blocked;
	watch(sock, EPOLL_CTL_MOD);
}

static bool peer_is_gone(int error)
{
	return !error || error == EPIPE || error == ECONNRESET;
}

static void report_end(struct socket_channel *sock, int error)
{
	if (peer_is_gone(error))
		net_channel_ended(&sock->channel, NET_END_CLOSED, NULL);
	else if (error == EFAULT)
		net_channel_ended(&sock->channel, NET_END_ERROR,
				  "registered memory has been unmapped or protected");
	else if (error == ENOMEM || error == ENOBUFS)
		net_channel_ended(&sock->channel, NET_END_ERROR, "the kernel is out of memory");
	else
		net_channel_ended(&sock->channel, NET_END_TIMEOUT, NULL);
}

/* Fills `iov` with the next MAX_TRANSFER bytes of the body at most. Returns the segment count. */
static size_t next_segments(const struct cursor *cursor, struct iovec *iov, size_t *size)
{
	const struct net_body *body = cursor->body;
	size_t skip = cursor->offset;
	size_t count = 0;

	*size = 0;
	for (unsigned i = 0; i < body->count && *size < MAX_TRANSFER; i++) {
		if (skip >= body->iov[i].iov_len) {
			skip -= body->iov[i].iov_len;
			continue;
		}

		size_t length = DAPL_MIN(body->iov[i].iov_len - skip, MAX_TRANSFER - *size);

		iov[count++] = (struct iovec){ (char *)body->iov[i].iov_base + skip, length };
		*size += length;
		skip = 0;
	}
	return count;
}

/* Accounts for the result of a system call that sends, and returns the number of bytes sent. */
static size_t note_sent(struct socket_channel *sock, long result)
{
	if (likely(result >= 0)) {
		sock->written += (size_t)result;
		return (size_t)result;
	}
	if (would_block(errno) || sock->error)
		return 0;
	sock->error = errno;
	/* If the peer has gone, the socket is readable, and the reader ends the channel. */
	if (!peer_is_gone(errno))
		report_end(sock, errno);
	return 0;
}

/* Sends `size` bytes and then part of `cursor`'s body. Returns the sum of what was sent. */
static size_t send_with_body(struct socket_channel *sock, const void *bytes, size_t size,
			     const struct cursor *cursor)
{
	struct iovec iov[1 + NET_MAX_SEGMENTS] = { { (void *)bytes, size } };
	size_t part;
	struct msghdr message = { .msg_iov = iov,
				  .msg_iovlen = 1 + next_segments(cursor, iov + 1, &part) };

	return note_sent(sock, syscall(SYS_sendmsg, sock->fd, &message, MSG_NOSIGNAL));
}

static void advance_tx(struct socket_channel *sock, size_t sent)
{
	sock->tx.offset += sent;
	if (sock->tx.offset < sock->tx.body->length) {
		set_blocked(sock, true);
		return;
	}
	sock->tx.body = NULL;
	net_channel_body_sent(&sock->channel);
}

static size_t socket_send(struct net_channel *channel, const void *bytes, size_t size,
			  const struct net_body *body)
{
	struct socket_channel *sock = socket_of(channel);
	const struct cursor cursor = { body, 0 };
	size_t sent = body ? send_with_body(sock, bytes, size, &cursor)
			   : note_sent(sock, syscall(SYS_sendto, sock->fd, bytes, size,
						     MSG_NOSIGNAL, NULL, 0));

	if (unlikely(sent < size)) {
		set_blocked(sock, true);
		return sent;
	}
	if (body) {
		sock->tx = cursor;
		advance_tx(sock, sent - size);
	}
	return size;
}

/* Goes on sending on a blocked channel. Returns whether anything left. */
static bool resume_output(struct socket_channel *sock)
{
	uint64_t before = sock->written;

	/* The epoll set changes only afterwards, since the channel may well block again. */
	sock->blocked = false;
	if (sock->tx.body) {
		size_t sent = send_with_body(sock, NULL, 0, &sock->tx);

		if (!sock->running)
			return true;
		if (sent)
			net_channel_alive(&sock->channel);
		advance_tx(sock, sent);
	} else {
		net_channel_writable(&sock->channel);
	}
	set_blocked(sock, sock->blocked);
	return sock->written != before;
}

static void advance_rx(struct socket_channel *sock, size_t received)
{
	sock->rx.offset += received;
	if (sock->rx.offset < sock->rx.body->length) {
		net_channel_alive(&sock->channel);
		return;
	}
	sock->rx.body = NULL;
	net_channel_body_received(&sock->channel);
}

/* Takes the start of a body from the buffer, where it arrived together with its frame. */
static size_t copy_to_body(struct socket_channel *sock, const unsigned char *bytes, size_t size)
{
	struct iovec iov[NET_MAX_SEGMENTS];
	size_t part;
	size_t count = next_segments(&sock->rx, iov, &part);

	size = DAPL_MIN(size, sock->rx.body->length - sock->rx.offset);
	for (size_t i = 0, copied = 0; i < count && copied < size; i++) {
		size_t length = DAPL_MIN(iov[i].iov_len, size - copied);

		memcpy(iov[i].iov_base, bytes + copied, length);
		copied += length;
	}
	advance_rx(sock, size);
	return size;
}

static void deliver(struct socket_channel *sock, size_t size)
{
	for (size_t at = 0; at < size && sock->running;) {
		if (sock->rx.body)
			at += copy_to_body(sock, sock->buffer + at, size - at);
		else
			at += net_channel_input(&sock->channel, sock->buffer + at, size - at);
	}
}

/* Reads into the body, and whatever follows it into the buffer. Sets the body's share. */
static long receive_into_body(struct socket_channel *sock, size_t *share)
{
	struct iovec iov[NET_MAX_SEGMENTS + 1];
	struct msghdr message = { .msg_iov = iov,
				  .msg_iovlen = next_segments(&sock->rx, iov, share) };

	if (sock->rx.offset + *share == sock->rx.body->length)
		iov[message.msg_iovlen++] = (struct iovec){ sock->buffer, BUFFER_SIZE };
	return syscall(SYS_recvmsg, sock->fd, &message, 0);
}

/* Reads the socket once. Returns whether there was anything. */
static bool receive(struct socket_channel *sock)
{
	size_t share = 0;
	long size =
		sock->rx.body && sock->rx.body->count
			? receive_into_body(sock, &share)
			: syscall(SYS_recvfrom, sock->fd, sock->buffer, BUFFER_SIZE, 0, NULL, NULL);

	if (size < 0 && would_block(errno))
		return false;
	if (unlikely(size <= 0)) {
		if (size < 0 && !sock->error)
			sock->error = errno;
		report_end(sock, size < 0 ? errno : 0);
		return true;
	}

	share = DAPL_MIN(share, (size_t)size);
	if (share)
		advance_rx(sock, share);
	deliver(sock, (size_t)size - share);
	if (sock->running)
		net_channel_input_done(&sock->channel);
	return true;
}

static bool serve(struct socket_channel *sock, uint32_t events)
{
	bool progress = false;

	if (unlikely(sock->blocked) && sock->running && events & EPOLLOUT)
		progress = resume_output(sock);
	if (sock->running && events & ~EPOLLOUT)
		progress |= receive(sock);
	return progress;
}

static bool socket_poll_channel(struct net_channel *channel)
{
	return serve(socket_of(channel), EPOLLIN | EPOLLOUT);
}

static bool is_long(const struct cursor *cursor)
{
	return cursor->body && cursor->body->length >= NET_LONG_BODY;
}

/* Whether `events` can only have moved part of a long body, in one direction or both. */
static bool only_long_bodies(const struct socket_channel *sock, uint32_t events)
{
	return (!(events & EPOLLOUT) || is_long(&sock->tx)) &&
	       (!(events & ~EPOLLOUT) || is_long(&sock->rx));
}

static bool socket_poll(struct net_link *link, bool wait)
{
	struct epoll_event events[MAX_EVENTS];
	long count = syscall(SYS_epoll_pwait, link->fd, events, MAX_EVENTS, 0, NULL, 0);
	bool progress = count == MAX_EVENTS; /* more sockets may be ready */

	if (count <= 0)
		return false;
	(void)atomic_load_explicit(&container_of(link, struct socket_link, link)->starts,
				   memory_order_acquire);
	for (long i = 0; i < count; i++) {
		struct socket_channel *sock = events[i].data.ptr;

		if (!net_lock_to_poll(&sock->lock, wait))
			continue;
		serve(sock, events[i].events);
		progress |= !only_long_bodies(sock, events[i].events);
		dapl_unlock(&sock->lock.spin);
	}
	return progress;
}

static void socket_receive_body(struct net_channel *channel, const struct net_body *body)
{
	socket_of(channel)->rx = (struct cursor){ body, 0 };
}

static void socket_discard_body(struct net_channel *channel)
{
	struct socket_channel *sock = socket_of(channel);

	sock->discarded.length = sock->rx.body->length;
	sock->rx.body = &sock->discarded;
}

/*
 * A process that ends with unread data resets the connection, and then nothing is known. If it
 * sends a FIN instead, it has read all that its kernel acknowledged. Linux reports a reset that
 * follows a FIN as EPIPE, and any other as ECONNRESET.
 */
static bool socket_consumed(struct net_channel *channel, uint64_t *bytes)
{
	struct socket_channel *sock = socket_of(channel);
	int unacknowledged = 0;

	if (sock->error == ECONNRESET || ioctl(sock->fd, SIOCOUTQ, &unacknowledged))
		return false;
	*bytes = sock->written - DAPL_MIN((uint64_t)unacknowledged, sock->written);
	return true;
}

static int socket_start(struct net_channel *channel, const struct net_channel_name *peer)
{
	struct socket_channel *sock = socket_of(channel);

	(void)peer;
	sock->blocked = sock->wants_room = false;
	sock->error = 0;
	sock->written = 0;
	atomic_fetch_add_explicit(&sock->link->starts, 1, memory_order_release);

	int error = watch(sock, EPOLL_CTL_ADD);

	sock->running = !error;
	return error;
}

static void socket_stop(struct net_channel *channel)
{
	struct socket_channel *sock = socket_of(channel);

	if (sock->running)
		watch(sock, EPOLL_CTL_DEL);
	sock->running = false;
	sock->tx.body = NULL;
	sock->rx.body = NULL;
}

static int socket_channel_open(struct net_link *base, int fd, struct net_channel **channel,
			       struct net_channel_name *name)
{
	struct socket_link *link = container_of(base, struct socket_link, link);
	struct socket_channel *sock = link->closed;
	unsigned char *buffer = malloc(BUFFER_SIZE);

	if (!buffer)
		return ENOMEM;
	if (sock) {
		link->closed = sock->next_closed;
	} else {
		sock = aligned_alloc(CACHE_LINE, sizeof(*sock));
		if (!sock) {
			free(buffer);
			return ENOMEM;
		}
		*sock = (struct socket_channel){ .channel.lock = &sock->lock, .link = link };
	}
	sock->fd = fd;
	sock->buffer = buffer;
	name->size = 0;
	*channel = &sock->channel;
	return 0;
}

static void socket_channel_close(struct net_channel *channel)
{
	struct socket_channel *sock = socket_of(channel);

	free(sock->buffer);
	sock->next_closed = sock->link->closed;
	sock->link->closed = sock;
}

static void socket_close(struct net_link *base)
{
	struct socket_link *link = container_of(base, struct socket_link, link);

	while (link->closed) {
		struct socket_channel *sock = link->closed;

		link->closed = sock->next_closed;
		free(sock);
	}
	if (base->fd >= 0)
		close(base->fd);
	free(link);
}

static const struct net_link_ops socket_ops = {
	.uses_socket = true,
	.close = socket_close,
	.channel_open = socket_channel_open,
	.channel_close = socket_channel_close,
	.start = socket_start,
	.stop = socket_stop,
	.send = socket_send,
	.receive_body = socket_receive_body,
	.discard_body = socket_discard_body,
	.poll = socket_poll,
	.poll_channel = socket_poll_channel,
	.consumed = socket_consumed,
};

DAT_RETURN net_socket_link_open(const struct net_link_config *config, struct net_link **out)
{
	struct socket_link *link = calloc(1, sizeof(*link));

	if (!link)
		return dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);
	link->link = (struct net_link){ .ops = &socket_ops, .fd = -1, .eager = EAGER };
	if (!config->query_only && (link->link.fd = epoll_create1(EPOLL_CLOEXEC)) < 0) {
		int error = errno;

		free(link);
		return dapl_errno_status(error, "epoll_create1", DAT_RESOURCE_DEVICE);
	}
	*out = &link->link;
	return DAT_SUCCESS;
}
