/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out a peer's requests, by the rules of an InfiniBand responder. */
#include "soft/output.h"

/* In a receive that is filled: how long its message is. */
#define LENGTH(wqe) ((wqe)->xport[0])

/*
 * On a stream, puts the acknowledgement where this process's death cannot stop it. TCP can keep it
 * there until the reply, or the end of the turn. A fabric cannot, so if a reply is expected it
 * stays with us, and a death in between flushes the request.
 */
static void secure_ack(struct soft_conn *conn)
{
	struct net_stream *stream = &conn->stream;

	conn->in.ack_requested = false;
	if (conn->in.told == conn->in.accepted)
		return;
	conn->replying &= !stream->corked;
	if (stream->fabric && conn->replying)
		stream->corked = true;
	else if (soft_send_bare(conn, (struct soft_frame){ .type = SOFT_ACK }))
		net_stream_flush(stream, conn->replying || !stream->drained);
}

/*
 * The acknowledgement is made once the receives are on their EVD, but under its lock. So a send
 * that has completed can be dequeued, ahead of the next on any connection; and a consumer cannot
 * take a message and exit before its sender is sure to hear.
 */
void soft_settle(struct soft_conn *conn)
{
	struct soft_responder *in = &conn->in;
	uint32_t count = in->filled_count;
	struct dapl_evd *evd = count ? conn->ep->ep->rq.evd : NULL;

	soft_retire(conn);
	in->filled_count = 0;
	if (evd)
		dapl_evd_lock(evd);
	for (uint32_t i = 0; i < count; i++)
		dapl_recv_done_locked(evd, in->filled[i], LENGTH(in->filled[i]));
	if (likely(conn->local))
		shm_ring_publish(&conn->ring, in->accepted);
	else if (in->ack_requested && (count || !in->response_count))
		secure_ack(conn);
	if (evd)
		dapl_evd_unlock(evd);
}

/* The peer's request of this number fails. These return true, since its frame has been taken. */
static DAPL_COLD bool refuse(struct soft_conn *conn, uint32_t request,
			     DAT_DTO_COMPLETION_STATUS status, const char *cause)
{
	soft_settle(conn);
	soft_fail(conn);
	conn->bye.value = request;
	conn->bye.key = status;
	if (cause)
		dapl_ep_break(conn->ep->ep, cause);
	return true;
}

static DAPL_COLD bool fail_receive(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS status,
				   DAT_DTO_COMPLETION_STATUS for_peer)
{
	struct dapl_wqe *wqe = conn->in.recv;

	refuse(conn, conn->in.accepted, for_peer, NULL);
	conn->in.recv = NULL;
	dapl_wqe_failed(wqe, status);
	return true;
}

static DAPL_COLD bool refuse_write(struct soft_conn *conn)
{
	return refuse(
		conn, conn->in.accepted, DAT_DTO_ERR_REMOTE_ACCESS,
		"the peer's RDMA write or atomic has a wrong key, range or rights, or its region was freed or is read-only");
}

static DAPL_COLD bool refuse_read(struct soft_conn *conn, uint32_t request)
{
	return refuse(
		conn, request, DAT_DTO_ERR_REMOTE_ACCESS,
		"the peer's RDMA read has a wrong key, range or rights, or its region was freed");
}

void soft_resume(struct soft_conn *conn)
{
	struct soft_responder *in = &conn->in;

	if (!in->recv)
		in->recv = soft_recv_claim_or_wait(conn->ep);
	if (in->recv) {
		conn->owed &= ~(1U << SOFT_RNR);
		conn->starved_since = 0;
		soft_owe(conn, SOFT_RESUME);
	} else if (!conn->starved_since) {
		conn->starved_since = dapl_now();
		soft_owe(conn, SOFT_RNR);
	}
}

/* The next request has no receive yet. */
static DAPL_COLD bool not_ready(struct soft_conn *conn)
{
	conn->in.dropping = true;
	soft_resume(conn);
	return true;
}

DAPL_INLINE void accept_request(struct soft_conn *conn, const struct soft_frame *frame)
{
	conn->in.accepted++;
	conn->in.ack_requested |= !(frame->flags & SOFT_LAZY_ACK);
}

DAPL_INLINE bool fill_receive(struct soft_conn *conn, const struct soft_frame *frame)
{
	struct soft_responder *in = &conn->in;
	struct dapl_wqe *wqe = in->recv;

	if (unlikely(frame->type == SOFT_WRITE)) {
		dapl_recv_set_immediate(wqe, frame->value, true);
	} else if (unlikely(frame->flags & SOFT_INVALIDATE)) {
		if (!soft_invalidate(&conn->pins, frame->key, conn->ep->by))
			return fail_receive(conn, DAT_DTO_ERR_LOCAL_PROTECTION,
					    DAT_DTO_ERR_REMOTE_ACCESS);
		dapl_recv_set_invalidated(wqe, frame->key);
	}
	if (unlikely(frame->flags & SOFT_SOLICITED))
		dapl_recv_set_solicited(wqe);
	LENGTH(wqe) = frame->length;
	in->recv = NULL;
	in->filled[in->filled_count++] = wqe;
	accept_request(conn, frame);
	return true;
}

/* A send or a write. Every fragment is checked as if it were the first. */
DAPL_INLINE bool take_data(struct soft_conn *conn, const struct soft_frame *frame,
			   const unsigned char *data)
{
	struct soft_responder *in = &conn->in;
	bool send = frame->type == SOFT_SEND;
	bool received = send || frame->flags & SOFT_IMMEDIATE;

	if (unlikely((uint64_t)in->offset + frame->size > frame->length)) {
		soft_malformed(conn);
		return true;
	}
	if (received && !in->recv) {
		in->recv = soft_recv_claim(conn->ep);
		if (unlikely(!in->recv))
			return !soft_look_again(conn) && not_ready(conn);
		in->looks = 0;
	}
	if (send) {
		struct soft_access sink = soft_receive_access(conn, conn->ep, in->recv);

		if (unlikely(frame->length > in->recv->dto.transfered_length))
			return fail_receive(conn, DAT_DTO_ERR_LOCAL_LENGTH,
					    DAT_DTO_ERR_REMOTE_RESPONDER);
		/* A receive that fails has no byte changed, unless it is freed meanwhile. */
		if (unlikely((in->recv->segments > 1 && !in->offset &&
			      !soft_segments_valid(sink, frame->length)) ||
			     !soft_scatter(sink, in->offset, data, frame->size)))
			return fail_receive(conn, DAT_DTO_ERR_LOCAL_PROTECTION,
					    DAT_DTO_ERR_REMOTE_RESPONDER);
	} else {
		const DAT_LMR_TRIPLET target = soft_target(frame);

		if (unlikely(!soft_scatter(
			    soft_remote_access(conn, &target, DAT_MEM_PRIV_REMOTE_WRITE_FLAG),
			    in->offset, data, frame->size)))
			return refuse_write(conn);
	}

	in->offset += frame->size;
	if (in->offset < frame->length)
		return true;
	in->offset = 0;
	if (received)
		return fill_receive(conn, frame);
	accept_request(conn, frame);
	return true;
}

/* A read or an atomic. As on InfiniBand, an empty transfer needs no key. */
static __attribute__((noinline)) bool
take_question(struct soft_conn *conn, const struct soft_frame *frame, const unsigned char *data)
{
	struct soft_responder *in = &conn->in;
	DAT_LMR_TRIPLET source = soft_target(frame);
	uint64_t operands[2];
	bool atomic = frame->type != SOFT_READ;

	if (in->offset || in->response_count == SOFT_MAX_READS ||
	    frame->size != (atomic ? sizeof(operands) : 0) ||
	    (atomic && frame->length != sizeof(uint64_t))) {
		soft_malformed(conn);
		return true;
	}

	struct soft_access access = soft_remote_access(conn, &source,
						       atomic ? DAT_IB_MEM_PRIV_REMOTE_ATOMIC
							      : DAT_MEM_PRIV_REMOTE_READ_FLAG);
	unsigned char *memory = frame->length ? soft_segment(access, &source) : NULL;

	if (frame->length && !memory)
		return atomic ? refuse_write(conn) : refuse_read(conn, in->accepted);
	if (atomic) {
		if ((uintptr_t)memory % sizeof(uint64_t))
			return refuse(conn, in->accepted, DAT_DTO_ERR_REMOTE_RESPONDER,
				      "the peer's atomic is not aligned to 8 bytes");
		memcpy(operands, data, sizeof(operands));

		uint64_t value = le64toh(operands[0]);

		if (frame->type == SOFT_FETCH_ADD)
			value = atomic_fetch_add((_Atomic(uint64_t) *)memory, value);
		else
			atomic_compare_exchange_strong((_Atomic(uint64_t) *)memory, &value,
						       le64toh(operands[1]));
		source = (DAT_LMR_TRIPLET){ .virtual_address = value };
	}
	in->responses[(in->first_response + in->response_count++) % SOFT_MAX_READS] =
		(struct soft_response){ source, in->accepted };
	in->accepted++;
	return true;
}

DAPL_HOT bool soft_responder_take(struct soft_conn *conn, const struct soft_frame *frame,
				  const unsigned char *data)
{
	struct soft_responder *in = &conn->in;

	if (unlikely(in->dropping)) {
		if (!(frame->flags & SOFT_AGAIN) || !in->recv)
			return true;
		in->dropping = false;
		in->offset = 0;
	}
	if (likely(frame->type <= SOFT_WRITE))
		return take_data(conn, frame, data);
	return frame->type == SOFT_PROBE ? not_ready(conn) : take_question(conn, frame, data);
}

void soft_respond(struct soft_conn *conn)
{
	struct soft_responder *in = &conn->in;
	uint32_t start = conn->work;

	while (in->response_count && !soft_step_is_over(conn, start)) {
		const struct soft_response *response = &in->responses[in->first_response];
		const DAT_LMR_TRIPLET *source = &response->source;
		struct soft_frame frame = { .type = SOFT_RESPONSE,
					    .length = source->segment_length,
					    .address = source->virtual_address };
		enum soft_sent sent = soft_send_data(
			conn, frame,
			soft_remote_access(conn, source, DAT_MEM_PRIV_REMOTE_READ_FLAG),
			&in->response_offset);

		if (sent == SOFT_LATER)
			return;
		if (sent == SOFT_BAD_KEY) {
			in->response_count = 0;
			refuse_read(conn, response->request);
			return;
		}
		in->first_response = (in->first_response + 1) % SOFT_MAX_READS;
		in->response_count--;
	}
}
