/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Frames on a stream of bytes, which is a TCP socket or a fabric's. Short frames are copied through
 * a buffer at each end, so that many share a system call. Long ones bypass the buffers as far as
 * they can, but no call here keeps a pointer to the consumer's memory.
 *
 * Nothing here blocks or is a cancellation point. The caller lets one thread at a time use a
 * stream.
 */
#ifndef NET_STREAM_H
#define NET_STREAM_H

#include "soft/frame.h"

#include <string.h>

enum {
	NET_WHOLE = 8 << 10,       /* a longer frame may be delivered in pieces */
	NET_MAX_COPIED = 32 << 10, /* for net_stream_reserve() */
	/* For net_stream_send(). With its header it fills four of TCP's largest packets, and no
	 * fifth. */
	NET_MAX_FRAGMENT = 254 << 10,
	NET_BATCH = 128 << 10,
};

struct fabric_stream;

struct net_stream {
	int socket;
	struct fabric_stream *fabric; /* if it is not NULL, the socket is not used */

	unsigned char *out;
	uint32_t out_start, out_end;
	bool full;   /* the last write fell short */
	bool corked; /* bytes are being kept back, for more to follow */

	unsigned char *in;
	uint32_t in_start, in_end;
	bool drained;   /* the last read fell short */
	bool in_frame;  /* `frame` has been read, and frame.size of its bytes have not */
	bool in_pieces; /* it is longer than NET_WHOLE */
	struct soft_frame frame;

	bool closed; /* nothing more will come: the peer has closed it, or there is an `error` */
	int error;
	uint64_t written;
};

/* False, with errno set, if there is no memory for the buffers. */
bool net_stream_open(struct net_stream *stream);
void net_stream_close(struct net_stream *stream);
/* Gives back the pages of the buffers, if they are empty. */
void net_stream_trim(struct net_stream *stream);

DAPL_INLINE bool net_stream_has_output(const struct net_stream *stream)
{
	return stream->out_end;
}

/* Writes what it can of the buffer. With `more`, the kernel holds that until the next flush. */
void net_stream_flush(struct net_stream *stream, bool more);

/* Where the next frame's data goes, or NULL. */
DAPL_INLINE unsigned char *net_stream_reserve(struct net_stream *stream, uint32_t size)
{
	if (unlikely(stream->out_end + size > NET_BATCH)) {
		net_stream_flush(stream, false);
		if (stream->out_end)
			return NULL;
	}
	return stream->out + stream->out_end + sizeof(struct soft_frame);
}

DAPL_INLINE void net_stream_commit(struct net_stream *stream, const struct soft_frame *frame)
{
	struct soft_frame wire = soft_frame_swap(*frame);

	memcpy(stream->out + stream->out_end, &wire, sizeof(wire));
	stream->out_end += sizeof(wire) + frame->size;
}

/* Whether net_stream_send() may be called. */
bool net_stream_has_room(struct net_stream *stream);
/* Writes a frame from where its data lies, and buffers what is not taken. `more` is as above. */
void net_stream_send(struct net_stream *stream, const struct soft_frame *frame, const void *data,
		     bool more);

/*
 * The next frame that is in the buffer, or NULL. A piece of a long one looks like a frame of its
 * own, and never ends within the last SOFT_TAIL bytes.
 */
DAPL_INLINE const unsigned char *net_stream_peek(struct net_stream *stream,
						 struct soft_frame *frame)
{
	if (!stream->in_frame) {
		if (stream->in_end - stream->in_start < sizeof(*frame))
			return NULL;
		memcpy(frame, stream->in + stream->in_start, sizeof(*frame));
		stream->frame = soft_frame_swap(*frame);
		stream->in_start += sizeof(*frame);
		stream->in_frame = true;
		stream->in_pieces = stream->frame.size > NET_WHOLE;
	}

	uint32_t buffered = stream->in_end - stream->in_start;

	*frame = stream->frame;
	if (unlikely(buffered < frame->size)) {
		if (!stream->in_pieces || !buffered || frame->size <= SOFT_TAIL)
			return NULL;
		frame->size = DAPL_MIN(buffered, frame->size - SOFT_TAIL);
	}
	return stream->in + stream->in_start;
}

DAPL_INLINE void net_stream_consume(struct net_stream *stream, const struct soft_frame *frame)
{
	stream->in_start += frame->size;
	stream->frame.size -= frame->size;
	stream->in_frame = stream->frame.size;
}

/* How many of the next bytes belong to `frame`, and could be read straight into their place. */
DAPL_INLINE uint32_t net_stream_window(const struct net_stream *stream)
{
	if (!stream->in_frame || stream->in_start != stream->in_end ||
	    stream->frame.size <= NET_WHOLE)
		return 0;
	return stream->frame.size - SOFT_TAIL;
}

/*
 * Reads once, after net_stream_peek() has found nothing: first into `window`, which is no longer
 * than the above, and then into the buffer. Returns the bytes read; those in the window count as
 * consumed.
 */
uint32_t net_stream_fill(struct net_stream *stream, void *window, uint32_t size);

#endif
