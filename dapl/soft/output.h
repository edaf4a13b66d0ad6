/* SPDX-License-Identifier: BSD-2-Clause */
/* What the requester, the responder and datagrams share. The connection must be locked. */
#ifndef SOFT_OUTPUT_H
#define SOFT_OUTPUT_H

#include "soft/soft.h"

enum {
	SOFT_MIN_FRAGMENT = 4096,
	SOFT_BYTES_PER_WORK = 1024,
	SOFT_PROMPT_POSTS = 4, /* of a burst on a stream, which leave without waiting for more */
	SOFT_LOOKS = 4,
};

/* The three ways in which a connection reaches a consumer's memory. */
DAPL_INLINE struct soft_access soft_request_access(struct soft_conn *conn, const struct soft_ep *ep,
						   const struct dapl_wqe *wqe)
{
	uint32_t right = !dapl_wqe_is_outbound(wqe) ? DAT_MEM_PRIV_LOCAL_WRITE_FLAG
			 : dapl_wqe_is_inline(wqe)  ? 0
						    : DAT_MEM_PRIV_LOCAL_READ_FLAG;

	return (struct soft_access){ &conn->pins, ep->by, wqe->iov, right };
}

DAPL_INLINE struct soft_access soft_receive_access(struct soft_conn *conn, const struct soft_ep *ep,
						   const struct dapl_wqe *wqe)
{
	return (struct soft_access){ &conn->pins, ep->sink, wqe->iov,
				     DAT_MEM_PRIV_LOCAL_WRITE_FLAG };
}

DAPL_INLINE struct soft_access soft_remote_access(struct soft_conn *conn,
						  const DAT_LMR_TRIPLET *target, uint32_t right)
{
	return (struct soft_access){ &conn->pins, conn->ep->by, target, right };
}

/* The whole of what a request names, so that one which is refused changes no byte. */
DAPL_INLINE DAT_LMR_TRIPLET soft_target(const struct soft_frame *frame)
{
	return (DAT_LMR_TRIPLET){ frame->address, frame->length, frame->key };
}

/*
 * Whether a message that has found no receive should stay where it is. A consumer that has just
 * been given the messages before it is about to post their buffers again.
 */
static inline bool soft_look_again(struct soft_conn *conn)
{
	if (conn->in.looks == SOFT_LOOKS)
		return false;
	conn->in.looks++;
	conn->due = true;
	return true;
}

/* Has the service thread look at the connection's state. */
static inline void soft_tell_service(struct soft_conn *conn)
{
	dapl_defer(conn->ia->core, &conn->task, soft_conn_on_task);
}

/* Where the next frame's data goes, or NULL if there is no room. */
DAPL_INLINE unsigned char *soft_reserve(struct soft_conn *conn, uint32_t size)
{
	return likely(conn->local) ? shm_ring_reserve(&conn->ring, size)
				   : net_stream_reserve(&conn->stream, size);
}

DAPL_INLINE void soft_stamp(struct soft_conn *conn, struct soft_frame *frame)
{
	dapl_assert(!conn->in.filled_count);
	frame->ack = conn->in.accepted;
	conn->in.told = frame->ack;
	conn->work += 1 + frame->size / SOFT_BYTES_PER_WORK;
}

DAPL_INLINE void soft_commit(struct soft_conn *conn, struct soft_frame *frame)
{
	soft_stamp(conn, frame);
	if (likely(conn->local)) {
		shm_ring_commit(&conn->ring, frame);
		conn->wrote = true;
	} else {
		net_stream_commit(&conn->stream, frame);
	}
}

/* Sends a frame that has no data. False if there is no room. */
DAPL_INLINE bool soft_send_bare(struct soft_conn *conn, struct soft_frame frame)
{
	if (!soft_reserve(conn, 0))
		return false;
	soft_commit(conn, &frame);
	return true;
}

/* Whether there is something to send, once there is room or an acknowledgement. */
DAPL_INLINE bool soft_has_backlog(const struct soft_conn *conn)
{
	return conn->owed || conn->in.response_count ||
	       (conn->out.unsent && conn->out.flow != SOFT_WAITING && !conn->failed);
}

/* Has such a frame sent at the end of this turn, or as soon as there is room. */
DAPL_INLINE void soft_owe(struct soft_conn *conn, enum soft_frame_type type)
{
	conn->owed |= 1U << type;
}

/* After a failure that the core has been told of. The peer is told by a BYE. */
static inline void soft_fail(struct soft_conn *conn)
{
	conn->failed = true;
	conn->bye.flags = SOFT_BROKEN;
	conn->owed = 1U << SOFT_BYE;
}

/* The path is of no more use. `cause` is NULL unless this end found something wrong. */
static inline void soft_end(struct soft_conn *conn, const char *cause)
{
	if (conn->state == SOFT_ENDED)
		return;
	conn->state = SOFT_ENDED;
	conn->cause = cause;
	conn->failed = true;
	soft_tell_service(conn);
}

static inline void soft_malformed(struct soft_conn *conn)
{
	soft_end(conn, "the peer sent a malformed frame");
}

/* The next fragment of a message, if at most `most` bytes fit. It never splits the tail. */
DAPL_INLINE uint32_t soft_fragment(uint32_t left, uint32_t most)
{
	return left <= most ? left : DAPL_MIN(most, left - SOFT_TAIL);
}

enum soft_sent {
	SOFT_SENT,
	SOFT_LATER, /* there is no room, or conn->due is set */
	SOFT_BAD_KEY,
};

/* Sends a frame whose data is a copy of frame.size bytes of the segments. */
DAPL_INLINE enum soft_sent soft_send_copy(struct soft_conn *conn, struct soft_frame frame,
					  struct soft_access source, uint32_t offset)
{
	unsigned char *to = soft_reserve(conn, frame.size);

	if (unlikely(!to))
		return SOFT_LATER;
	if (unlikely(!soft_gather(source, offset, to, frame.size)))
		return SOFT_BAD_KEY;
	soft_commit(conn, &frame);
	return SOFT_SENT;
}

enum soft_sent soft_send_fragments(struct soft_conn *conn, const struct soft_frame *header,
				   const struct soft_access *source, uint32_t *offset);

/* Sends frame.length bytes of the segments. *offset keeps the place in a long message. */
DAPL_INLINE enum soft_sent soft_send_data(struct soft_conn *conn, struct soft_frame frame,
					  struct soft_access source, uint32_t *offset)
{
	frame.size = frame.length;
	if (likely(frame.length <= SOFT_MIN_FRAGMENT))
		return soft_send_copy(conn, frame, source, 0);

	/* Copied field by field, so that the originals can stay in registers. */
	const struct soft_frame header = { .type = frame.type,
					   .flags = frame.flags,
					   .length = frame.length,
					   .key = frame.key,
					   .value = frame.value,
					   .address = frame.address };
	const struct soft_access copy = { source.pins, source.by, source.iov, source.right };

	return soft_send_fragments(conn, &header, &copy, offset);
}

/* Whether a turn that began at this much work has had its share. If so, the rest is due. */
DAPL_INLINE bool soft_step_is_over(struct soft_conn *conn, uint32_t start)
{
	if (likely(conn->work - start < SOFT_STEP / SOFT_BYTES_PER_WORK))
		return false;
	conn->due = true;
	return true;
}

/* Has polls visit the connection, and the watchdog examine it. */
DAPL_INLINE void soft_activate(struct soft_conn *conn)
{
	struct soft_ia *ia = conn->ia;

	conn->idle = 0;
	if (likely(conn->active))
		return;
	conn->active = true;
	shm_doorbell_ring(ia->own.board, conn->id);
	conn->used = true;
	if (!ia->watching && !atomic_exchange(&ia->watching, true))
		dapl_defer(ia->core, &ia->watchdog_task, soft_watchdog_start);
}

#endif
