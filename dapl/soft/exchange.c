/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One turn of a connection: take the frames that have come, then send what is owed.
 *
 * A write to a socket costs microseconds whatever its size, so on a stream two kinds of output may
 * wait, for DAPL_FLUSH_DELAY and DAPL_FIRST_TICK.
 *
 *   Requests          A lone request leaves in its post, and so do the first few of a burst. The
 *                     rest leave together, when the consumer has gone back to polling.
 *   Acknowledgements  One that is asked for is written at once, but corked while more input is
 *                     there, or if the consumer has been replying to each message. Any other waits
 *                     for a frame to ride on. Both leave when a few polls have shown that no reply
 *                     is coming.
 */
#include "soft/output.h"

enum {
	REPLY_POLLS = 4,
	KICK_POLLS = 4096, /* a peer that answers none of so many has stopped polling */
	IDLE_POLLS = 1024, /* after which polls leave the connection alone */
};

/* Input */

void soft_take_notice(struct soft_conn *conn, const struct soft_frame *frame)
{
	if (frame->type == SOFT_BYE) {
		if (conn->ep && !conn->failed)
			soft_acknowledged(conn, frame->ack);
		if (conn->ep && !conn->failed)
			soft_settle(conn);
		if (conn->ep && !conn->failed)
			soft_requester_take(conn, frame, NULL);
		conn->heard_bye = true;
		conn->peer_failed = frame->flags & SOFT_BROKEN;
		soft_end(conn, NULL);
	} else if (frame->type == SOFT_EXITING) {
		conn->peer_exiting = true;
	} else if (frame->type == SOFT_RELEASE && conn->datagram) {
		conn->peer_released = true;
		soft_tell_service(conn);
	} else if (frame->type != SOFT_ACK && frame->type != SOFT_KICK && !conn->failed) {
		soft_malformed(conn);
	}
}

/* What is neither a send nor a write, or comes at an unusual moment. */
static __attribute__((noinline)) bool take_other(struct soft_conn *conn, struct soft_frame header,
						 const unsigned char *data)
{
	const struct soft_frame *frame = &header;

	if (conn->datagram && frame->type == SOFT_DATAGRAM && frame->size <= SOFT_MAX_DATAGRAM)
		return conn->failed || soft_datagram_take(conn, frame, data);
	if (conn->datagram || conn->failed || frame->type > SOFT_RESUME) {
		soft_take_notice(conn, frame);
		return true;
	}
	if (frame->type >= SOFT_RESPONSE) {
		soft_requester_take(conn, frame, data);
		return true;
	}
	/* A program may overwrite what it has just asked to read, though it ought to fence. */
	if (frame->type <= SOFT_WRITE) {
		soft_settle(conn);
		soft_respond(conn);
	}
	return conn->failed || soft_responder_take(conn, frame, data);
}

/* False leaves the frame for the next turn. */
DAPL_INLINE bool take(struct soft_conn *conn, const struct soft_frame *frame,
		      const unsigned char *data)
{
	soft_acknowledged(conn, frame->ack);

	bool taken = likely(frame->type <= SOFT_WRITE && conn->ep && !conn->failed &&
			    !conn->in.response_count)
			     ? soft_responder_take(conn, frame, data)
			     : take_other(conn, *frame, data);

	if (likely(taken))
		conn->work += 1 + frame->size / SOFT_BYTES_PER_WORK;
	return taken;
}

static __attribute__((noinline)) void take_from_ring(struct soft_conn *conn)
{
	struct shm_ring *ring = &conn->ring;
	uint32_t start = conn->work;
	uint32_t first = ring->read;

	do {
		struct soft_frame frame;
		const unsigned char *data = shm_ring_peek(ring, &frame);

		if (unlikely(!data))
			soft_malformed(conn);
		if (unlikely(!data || !take(conn, &frame, data)))
			break;
		shm_ring_consume(ring, &frame);
		/* The writer may be waiting for the room. */
		if (frame.size >= SOFT_MIN_FRAGMENT)
			soft_settle(conn);
		if (unlikely(ring->read - first == SHM_SLOTS)) {
			conn->due = true;
			break;
		}
	} while (shm_ring_has_frame(ring) && conn->state != SOFT_ENDED &&
		 !soft_step_is_over(conn, start));
	soft_settle(conn);
}

/*
 * Where the rest of a long frame belongs, if its message has passed its checks. The caller advances
 * *offset by what it stores there.
 */
static unsigned char *find_window(struct soft_conn *conn, uint32_t *size, uint32_t **offset)
{
	const struct soft_frame *frame = &conn->stream.frame;
	const DAT_LMR_TRIPLET target = soft_target(frame);
	struct soft_responder *in = &conn->in;
	struct soft_access access;
	uint32_t length = frame->length;

	*size = net_stream_window(&conn->stream);
	*offset = frame->type == SOFT_RESPONSE ? &conn->out.answered : &in->offset;
	if (!*size || !**offset || conn->failed || (*offset == &in->offset && in->dropping))
		return NULL;
	if (frame->type == SOFT_RESPONSE) {
		access = soft_request_access(conn, conn->ep, conn->out.oldest);
		length = conn->out.oldest->dto.transfered_length;
	} else if (frame->type == SOFT_SEND && in->recv) {
		access = soft_receive_access(conn, conn->ep, in->recv);
		length = DAPL_MIN(length, in->recv->dto.transfered_length);
	} else if (frame->type == SOFT_WRITE) {
		access = soft_remote_access(conn, &target, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
	} else {
		return NULL;
	}
	return (uint64_t) * *offset + frame->size <= length ? soft_locate(access, **offset, size)
							    : NULL;
}

static void fill(struct soft_conn *conn)
{
	uint32_t size;
	uint32_t *offset;
	unsigned char *window = find_window(conn, &size, &offset);
	uint32_t got = net_stream_fill(&conn->stream, window, window ? size : 0);

	if (got)
		dapl_poke(&conn->had_input, true);
	if (window) {
		*offset += DAPL_MIN(got, size);
		conn->work += 1 + got / SOFT_BYTES_PER_WORK;
	}
}

static const char *cause_of(const struct net_stream *stream)
{
	if (!stream->error)
		return NULL;
	return stream->fabric ? "the fabric has failed, or cannot reach the peer"
			      : soft_socket_cause(stream->error);
}

static __attribute__((noinline)) void take_from_stream(struct soft_conn *conn)
{
	struct net_stream *stream = &conn->stream;
	uint32_t start = conn->work;
	bool more = dapl_peek(&conn->readable) && atomic_exchange(&conn->readable, false);

	while (conn->state != SOFT_ENDED && !soft_step_is_over(conn, start)) {
		struct soft_frame frame;
		const unsigned char *data = net_stream_peek(stream, &frame);

		if (data) {
			if (!take(conn, &frame, data))
				break;
			net_stream_consume(stream, &frame);
			if (frame.type < SOFT_RESPONSE)
				conn->polls_since_request = 0;
			if (conn->in.filled_count == ARRAY_SIZE(conn->in.filled))
				soft_settle(conn);
		} else if (stream->closed) {
			soft_settle(conn);
			soft_end(conn, cause_of(stream));
		} else if (more) {
			/* A message that is whole must not wait for the next to be read. */
			if (conn->in.filled_count)
				soft_settle(conn);
			fill(conn);
			more = !stream->drained;
		} else {
			break;
		}
	}
	if (more)
		conn->readable = true;
	soft_settle(conn);
}

/* Output */

static DAPL_COLD void pay_debts(struct soft_conn *conn)
{
	static const uint8_t types[] = { SOFT_RNR, SOFT_RESUME, SOFT_RELEASE, SOFT_BYE };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct soft_frame frame =
			types[i] == SOFT_BYE ? conn->bye : (struct soft_frame){ 0 };

		frame.type = types[i];
		if (conn->owed & 1U << frame.type && soft_send_bare(conn, frame))
			conn->owed &= ~(1U << frame.type);
	}
	/* Reads that were not answered by now never are. */
	if (conn->failed && !conn->owed)
		conn->in.response_count = 0;
}

static __attribute__((noinline)) void send_backlog(struct soft_conn *conn)
{
	if (conn->in.response_count)
		soft_respond(conn);
	if (conn->out.unsent)
		soft_issue(conn);
	if (unlikely(conn->owed))
		pay_debts(conn);
}

DAPL_INLINE bool is_awaited(const struct soft_conn *conn)
{
	return (int32_t)(conn->out.awaited - conn->out.acked) > 0;
}

/* If no thread of ours polls, the peer must say when it has made room or acknowledged. */
DAPL_INLINE bool needs_notice(const struct soft_conn *conn)
{
	const struct dapl_channel *channel = &conn->ia->channel;

	return dapl_channel_is_watched(channel) &&
	       (soft_has_backlog(conn) || (is_awaited(conn) && dapl_channel_is_eager(channel)));
}

/* Takes the acknowledgement and the room that the peer has published, and uses them. */
DAPL_INLINE void collect(struct soft_conn *conn)
{
	uint32_t completed = conn->out.completed;

	soft_acknowledged(conn, shm_ring_refresh(&conn->ring));
	soft_retire(conn);
	conn->work += conn->out.completed - completed;
	if (soft_has_backlog(conn))
		send_backlog(conn);
}

static DAPL_COLD void ask_notice(struct soft_conn *conn)
{
	collect(conn);
	conn->wrote |= needs_notice(conn) && shm_ring_ask_notice(&conn->ring);
}

DAPL_INLINE void finish_ring(struct soft_conn *conn, bool in_post)
{
	if (unlikely(needs_notice(conn)))
		ask_notice(conn);
	if (conn->wrote)
		soft_notify_peer(conn, in_post);
}

static void watch_for_room(struct soft_conn *conn)
{
	bool full = conn->stream.full && !conn->stream.fabric;
	struct epoll_event event = { EPOLLIN | (full ? EPOLLOUT : 0), { conn } };

	if (full != conn->wants_room)
		epoll_ctl(conn->ia->epoll_fd, EPOLL_CTL_MOD, conn->socket.fd, &event);
	conn->wants_room = full;
}

static void flush(struct soft_conn *conn)
{
	bool was_full = conn->stream.full;

	if (conn->held)
		conn->batching = conn->held >= SOFT_PROMPT_POSTS;
	conn->held = 0;
	net_stream_flush(&conn->stream, false);
	/* The kernel will not announce room that we have found for ourselves. */
	conn->due |= was_full && !conn->stream.full;
}

static __attribute__((noinline)) void finish_stream(struct soft_conn *conn,
						    enum soft_visitor visitor)
{
	struct net_stream *stream = &conn->stream;
	bool acks_wait = stream->corked || conn->in.told != conn->in.accepted;
	bool sleeping = visitor == SOFT_ARM && dapl_channel_is_eager(&conn->ia->channel);
	bool push = visitor == SOFT_PUSH || sleeping;

	if (visitor == SOFT_POLL && conn->polls_since_request < REPLY_POLLS)
		conn->polls_since_request++;
	if (acks_wait && (push || conn->polls_since_request == REPLY_POLLS)) {
		conn->replying = false;
		if (conn->in.told != conn->in.accepted)
			soft_send_bare(conn, (struct soft_frame){ .type = SOFT_ACK });
		flush(conn);
	} else if ((stream->corked && !conn->replying) ||
		   (conn->held ? push || !conn->posted : net_stream_has_output(stream))) {
		flush(conn);
	} else if (stream->corked || (acks_wait && dapl_channel_is_watched(&conn->ia->channel))) {
		soft_flush_later(conn->ia, DAPL_FIRST_TICK);
	}
	conn->posted = false;
	conn->burst = 0;
	watch_for_room(conn);
}

static __attribute__((noinline)) void finish_post_on_stream(struct soft_conn *conn)
{
	uint32_t outstanding = conn->out.sent - conn->out.acked;
	uint32_t prompt = SOFT_PROMPT_POSTS;

	/* A consumer that is still reaping the last batch is making the next. */
	if (conn->batching)
		prompt = !dapl_evd_has_events(conn->ep->ep->sq.evd);
	conn->replying = conn->polls_since_request < REPLY_POLLS;
	if (outstanding <= prompt || conn->failed)
		flush(conn);
	else if (net_stream_has_output(&conn->stream) && !conn->held++)
		soft_flush_later(conn->ia, DAPL_FLUSH_DELAY);
	conn->posted = true;
	watch_for_room(conn);
}

DAPL_HOT void soft_post(struct soft_conn *conn, struct dapl_wqe *wqe)
{
	soft_requester_add(conn, wqe);
	if (unlikely(conn->failed))
		return;
	soft_activate(conn);
	if (unlikely(conn->out.unsent > 1 || conn->out.flow == SOFT_WAITING) ||
	    !soft_issue_next(conn))
		send_backlog(conn);
	else
		conn->due |= conn->out.unsent;
	if (likely(conn->local))
		finish_ring(conn, true);
	else
		finish_post_on_stream(conn);
	if (unlikely(conn->due))
		soft_wake_self(conn->ia);
}

/* A doorbell does not wake a peer that has just stopped polling; it would answer after a tick. */
static DAPL_COLD void kick(struct soft_conn *conn)
{
	if (conn->kicked != conn->ring.freed + 1 && conn->ring.freed != conn->ring.written &&
	    !dapl_peek(&conn->ring.peer.board->armed)) {
		conn->kicked = conn->ring.freed + 1;
		soft_send_aside(conn, (struct soft_frame){ .type = SOFT_KICK });
	}
}

DAPL_INLINE void exchange_on_ring(struct soft_conn *conn, enum soft_visitor visitor)
{
	struct shm_ring *ring = &conn->ring;

	if (shm_ring_has_frame(ring))
		take_from_ring(conn);
	if (unlikely(conn->state == SOFT_ENDED))
		return;
	conn->wrote |= shm_ring_take_notice(ring);
	if (conn->out.acked != conn->out.sent || soft_has_backlog(conn)) {
		collect(conn);
		if (unlikely(conn->idle == KICK_POLLS || visitor == SOFT_ARM) &&
		    (is_awaited(conn) || soft_has_backlog(conn)))
			kick(conn);
	}
	finish_ring(conn, false);
}

uint32_t soft_exchange(struct soft_conn *conn, enum soft_visitor visitor)
{
	uint32_t start = conn->work;

	dapl_assert_locked(&conn->lock);
	if (unlikely(conn->state != SOFT_OPEN && conn->state != SOFT_CLOSING)) {
		if (conn->state == SOFT_STARTING)
			soft_activate(conn);
		else
			conn->active = false;
		return 0;
	}
	conn->due = false;
	if (likely(conn->local)) {
		exchange_on_ring(conn, visitor);
	} else {
		dapl_poke(&conn->draining, true);
		take_from_stream(conn);
		dapl_poke(&conn->draining, false);
		if (conn->state != SOFT_ENDED) {
			send_backlog(conn);
			finish_stream(conn, visitor);
		}
	}

	if (conn->work != start || conn->due) {
		soft_activate(conn);
		if (unlikely(conn->due))
			soft_wake_self(conn->ia);
	} else if (unlikely(++conn->idle > IDLE_POLLS || visitor >= SOFT_ARM)) {
		/* No doorbell announces a ring's acknowledgements, or a stream's held output. */
		conn->active &=
			conn->local ? conn->out.acked != conn->out.sent || soft_has_backlog(conn)
				    : conn->held || conn->stream.corked ||
					      conn->in.told != conn->in.accepted;
	}
	return conn->work - start;
}
