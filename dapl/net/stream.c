/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/stream.h"

#include "net/fabric/stream.h"

#include <netinet/tcp.h>

enum {
	IN_SIZE = 64 << 10,
	/* A full batch, the frame that filled it, and then the remains of a fragment. */
	OUT_SIZE = NET_BATCH + NET_MAX_FRAGMENT + (64 << 10),
	/* After a window, read only enough to learn where the next long frame belongs. */
	AFTER_WINDOW = 256,
};

/* One mapping, whose pages are touched only as they are needed. */
bool net_stream_open(struct net_stream *stream)
{
	unsigned char *memory = mmap(NULL, IN_SIZE + OUT_SIZE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return false;
	/* Neighbouring mappings merge, and a huge page would make many connections resident. */
	madvise(memory, IN_SIZE + OUT_SIZE, MADV_NOHUGEPAGE);
	stream->in = memory;
	stream->out = memory + IN_SIZE;
	return true;
}

void net_stream_close(struct net_stream *stream)
{
	if (stream->in)
		munmap(stream->in, IN_SIZE + OUT_SIZE);
	stream->in = NULL;
}

/* Not through the C library, where a program's memory hook could call back into us. */
void net_stream_trim(struct net_stream *stream)
{
	if (!stream->out_end && stream->in_start == stream->in_end)
		syscall(SYS_madvise, stream->in, (size_t)IN_SIZE + OUT_SIZE, MADV_DONTNEED);
}

/* A socket's result, in a fabric's terms: 0 for "not now", and minus an errno for a failure. */
static ssize_t outcome(long result)
{
	if (result >= 0)
		return result;
	return errno == EAGAIN || errno == EINTR || errno == ENOBUFS ? 0 : -errno;
}

/* Returns how many bytes need not be kept. After a failure that is all of them. */
static size_t write_out(struct net_stream *stream, struct iovec iov[2], bool more)
{
	size_t size = iov[0].iov_len + iov[1].iov_len;
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = iov[1].iov_len ? 2 : 1 };
	int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
	ssize_t taken;

	if (stream->fabric)
		taken = fabric_stream_write(stream->fabric, iov, message.msg_iovlen);
	else if (message.msg_iovlen == 1)
		taken = outcome(
			syscall(SYS_sendto, stream->socket, iov->iov_base, size, flags, NULL, 0));
	else
		taken = outcome(syscall(SYS_sendmsg, stream->socket, &message, flags));

	/*
	 * What the peer sent before it closed can still be read, and reading will find the end. Any
	 * other failure has left a gap in the stream, so nothing more may follow.
	 */
	if (unlikely(taken < 0)) {
		if (taken != -EPIPE && taken != -ECONNRESET && !stream->error) {
			stream->error = (int)-taken;
			stream->closed = true;
			/* This wakes our service thread. Beside a fabric, the socket has yet to
			 * tell the peer. */
			shutdown(stream->socket, stream->fabric ? SHUT_RD : SHUT_RDWR);
		}
		taken = (ssize_t)size;
	}
	stream->written += taken;
	stream->full = (size_t)taken < size;
	stream->corked = more && !stream->fabric;
	return taken;
}

static struct iovec buffered(const struct net_stream *stream)
{
	return (struct iovec){ stream->out + stream->out_start,
			       stream->out_end - stream->out_start };
}

static void drop_output(struct net_stream *stream, size_t size)
{
	stream->out_start += size;
	if (stream->out_start == stream->out_end) {
		stream->out_start = 0;
		stream->out_end = 0;
	}
}

void net_stream_flush(struct net_stream *stream, bool more)
{
	if (stream->out_end) {
		drop_output(stream, write_out(stream, (struct iovec[2]){ buffered(stream) }, more));
	} else if (stream->corked && !more) {
		stream->corked = false;
		if (!stream->fabric)
			setsockopt(stream->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 },
				   sizeof(int));
	}
}

bool net_stream_has_room(struct net_stream *stream)
{
	if (!stream->full && stream->out_end <= NET_BATCH)
		return true;
	net_stream_flush(stream, false);
	return !stream->out_end;
}

void net_stream_send(struct net_stream *stream, const struct soft_frame *frame, const void *data,
		     bool more)
{
	net_stream_commit(stream, frame);
	stream->out_end -= frame->size;

	struct iovec iov[] = { buffered(stream), { (void *)data, frame->size } };
	size_t taken = write_out(stream, iov, more);
	size_t of_data = taken - DAPL_MIN(taken, iov[0].iov_len);

	drop_output(stream, taken - of_data);
	memcpy(stream->out + stream->out_end, (const char *)data + of_data, frame->size - of_data);
	stream->out_end += frame->size - of_data;
}

static ssize_t read_in(struct net_stream *stream, struct iovec *iov, unsigned count)
{
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = count };

	if (stream->fabric)
		return fabric_stream_read(stream->fabric, iov, count);

	long result = count == 1 ? syscall(SYS_recvfrom, stream->socket, iov->iov_base,
					   iov->iov_len, 0, NULL, NULL)
				 : syscall(SYS_recvmsg, stream->socket, &message, 0);

	return result ? outcome(result) : -ECONNRESET;
}

uint32_t net_stream_fill(struct net_stream *stream, void *window, uint32_t size)
{
	uint32_t kept = stream->in_end - stream->in_start;

	if (kept && stream->in_start)
		memmove(stream->in, stream->in + stream->in_start, kept);
	stream->in_start = 0;
	stream->in_end = kept;

	struct iovec iov[] = { { window, size },
			       { stream->in + kept, size ? AFTER_WINDOW : IN_SIZE - kept } };
	ssize_t got = size ? read_in(stream, iov, 2) : read_in(stream, &iov[1], 1);

	if (unlikely(got < 0)) {
		stream->closed = true;
		if (got != -ECONNRESET && got != -EPIPE)
			stream->error = (int)-got;
		got = 0;
	}
	stream->drained = (size_t)got < size + iov[1].iov_len;
	stream->frame.size -= DAPL_MIN(got, size);
	stream->in_end += got - DAPL_MIN(got, size);
	return (uint32_t)got;
}
