/* SPDX-License-Identifier: BSD-2-Clause */
/* Cutting a long message into fragments. */
#include "soft/output.h"

#include "shm/uncached.h"

/* A smaller one costs more in transfers of its slot's cache line than it gains. */
#define SMALLEST_SHARE 8192

/*
 * On a ring the two ends copy at once if a message has several fragments, or if several messages
 * are under way.
 */
static uint32_t most_copied(const struct soft_conn *conn, uint32_t length)
{
	if (!conn->local)
		return NET_MAX_COPIED;

	uint32_t most = DAPL_MIN(conn->ring.bulk_size / 4, SHM_MAX_FRAGMENT);

	if (conn->out.sent - conn->out.acked > 1 || conn->in.response_count > 1)
		return most;
	return DAPL_MIN(DAPL_MAX((length / 4 + 64) & ~63U, SMALLEST_SHARE), most);
}

static enum soft_sent send_uncached(struct soft_conn *conn, struct soft_frame *frame,
				    const struct soft_access *source, uint32_t offset)
{
	unsigned char *to = shm_ring_reserve(&conn->ring, frame->size);

	if (!to)
		return SOFT_LATER;
	for (uint32_t done = 0; done < frame->size;) {
		uint32_t size = frame->size - done;
		const unsigned char *from = soft_locate(*source, offset + done, &size);

		if (!from)
			return SOFT_BAD_KEY;
		shm_copy_uncached(to + done, from, size);
		done += size;
	}
	soft_commit(conn, frame);
	return SOFT_SENT;
}

/* On a stream, a long stretch of one segment is written from where it lies. */
static enum soft_sent send_fragment(struct soft_conn *conn, struct soft_frame *frame,
				    const struct soft_access *source, uint32_t offset)
{
	uint32_t left = frame->length - offset;

	if (!conn->local && left > NET_MAX_COPIED) {
		frame->size = soft_fragment(left, NET_MAX_FRAGMENT);

		uint32_t wanted = frame->size;
		const unsigned char *from = soft_locate(*source, offset, &frame->size);

		if (from && frame->size >= NET_WHOLE) {
			if (!net_stream_has_room(&conn->stream))
				return SOFT_LATER;
			soft_stamp(conn, frame);
			/* The next segment fills the last packet of this one. */
			net_stream_send(&conn->stream, frame, from,
					frame->size < wanted && frame->length <= NET_MAX_FRAGMENT);
			return SOFT_SENT;
		}
	}
	frame->size = soft_fragment(left, most_copied(conn, frame->length));
	if (conn->local && shm_uncached_is_faster)
		return send_uncached(conn, frame, source, offset);
	return soft_send_copy(conn, *frame, *source, offset);
}

__attribute__((noinline)) enum soft_sent soft_send_fragments(struct soft_conn *conn,
							     const struct soft_frame *header,
							     const struct soft_access *source,
							     uint32_t *offset)
{
	struct soft_frame frame = *header;
	uint32_t start = conn->work;

	/* All the segments are checked before a byte moves. */
	if (!*offset && source->iov->segment_length < frame.length &&
	    !soft_segments_valid(*source, frame.length))
		return SOFT_BAD_KEY;
	for (; *offset < frame.length; *offset += frame.size) {
		enum soft_sent sent = soft_step_is_over(conn, start)
					      ? SOFT_LATER
					      : send_fragment(conn, &frame, source, *offset);

		if (sent != SOFT_SENT)
			return sent;
	}
	*offset = 0;
	return SOFT_SENT;
}
