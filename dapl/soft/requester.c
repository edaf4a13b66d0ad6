/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending an endpoint's requests, and completing them in order.
 *
 * A send leaves without asking whether the peer has a receive. If it has none, the peer drops that
 * request and all behind it, and they are sent again. The bytes that are so at risk may not exceed
 * an allowance, which each success raises by half of its size and an RNR takes away. A send that
 * exceeds it on its own asks first.
 */
#include "shm/visit.h"
#include "soft/output.h"

enum {
	FIRST_ALLOWANCE = 32 << 10,
	HEADER_RISK = 64,  /* what a request counts for beyond its data */
	STREAM_VISITS = 8, /* so many direct copies in a row show a stream */
};

/* In a WQE: how many bytes it has put at risk. */
#define RISK(wqe) ((wqe)->xport[0])

DAPL_INLINE bool needs_receive(const struct dapl_wqe *wqe)
{
	return wqe->dto.operation == DAT_DTO_SEND ||
	       wqe->dto.operation == (DAT_DTOS)DAT_IB_DTO_RDMA_WRITE_IMMED;
}

DAPL_INLINE struct soft_access access_of(struct soft_conn *conn, const struct dapl_wqe *wqe)
{
	return soft_request_access(conn, conn->ep, wqe);
}

void soft_requester_start(struct soft_conn *conn)
{
	conn->out.allowance = FIRST_ALLOWANCE;
	conn->out.crowded = conn->ep->ep->sq.depth / 4;
}

DAPL_HOT void soft_requester_add(struct soft_conn *conn, struct dapl_wqe *wqe)
{
	struct soft_requester *out = &conn->out;

	if (!soft_has_requests(conn))
		out->oldest = wqe;
	if (!out->unsent++)
		out->next = wqe;
}

DAPL_COLD void soft_requester_fail(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS status)
{
	soft_fail(conn);
	dapl_wqe_failed(conn->out.oldest, status);
}

/* Completing */

DAPL_HOT void soft_acknowledged(struct soft_conn *conn, uint32_t ack)
{
	struct soft_requester *out = &conn->out;

	/* On a ring a frame's acknowledgement can be older than the one that was published. */
	if ((int32_t)(ack - out->acked) <= 0)
		return;
	if (unlikely(ack - out->acked > out->sent - out->acked))
		soft_malformed(conn);
	else
		out->acked = ack;
}

/* With the EVD locked. */
DAPL_INLINE void complete_oldest(struct soft_requester *out, struct dapl_evd *evd)
{
	struct dapl_wqe *wqe = out->oldest;

	out->oldest = wqe->next;
	out->completed++;
	out->at_risk -= RISK(wqe);
	out->allowance += (wqe->dto.transfered_length + HEADER_RISK) / 2;
	dapl_request_done_locked(evd, wqe);
}

/* A read stops this, until its response has come. */
DAPL_HOT void soft_retire(struct soft_conn *conn)
{
	struct soft_requester *out = &conn->out;

	if (out->completed == out->acked || unlikely(conn->failed) ||
	    !dapl_wqe_is_outbound(out->oldest))
		return;

	struct dapl_evd *evd = conn->ep->ep->sq.evd;

	dapl_evd_lock(evd);
	do
		complete_oldest(out, evd);
	while (out->completed != out->acked && dapl_wqe_is_outbound(out->oldest));
	dapl_evd_unlock(evd);
}

static void take_response(struct soft_conn *conn, const struct soft_frame *frame,
			  const unsigned char *data)
{
	struct soft_requester *out = &conn->out;
	struct dapl_wqe *wqe = out->oldest;
	uint32_t size = frame->size;

	if (out->completed == out->acked) {
		soft_malformed(conn);
		return;
	}
	if (wqe->dto.operation != DAT_DTO_RDMA_READ) {
		data = (const unsigned char *)&frame->address;
		size = sizeof(frame->address);
	}
	if (size > wqe->dto.transfered_length - out->answered) {
		soft_malformed(conn);
		return;
	}
	if (!soft_scatter(access_of(conn, wqe), out->answered, data, size)) {
		soft_requester_fail(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
		return;
	}
	out->answered += size;
	if (out->answered < wqe->dto.transfered_length)
		return;

	struct dapl_evd *evd = conn->ep->ep->sq.evd;

	out->answered = 0;
	out->reads--;
	dapl_evd_lock(evd);
	complete_oldest(out, evd);
	dapl_evd_unlock(evd);
}

/* All that is not acknowledged has been dropped. */
static void go_back(struct soft_requester *out)
{
	struct dapl_wqe *wqe = out->oldest;

	for (uint32_t number = out->completed; number != out->acked; number++)
		wqe = wqe->next;
	out->next = wqe;
	out->offset = 0;
	out->visiting = false;
	for (; out->sent != out->acked; out->sent--, out->unsent++, wqe = wqe->next) {
		out->at_risk -= RISK(wqe);
		out->reads -= !dapl_wqe_is_outbound(wqe);
	}
	out->awaited = out->acked;
}

/* Reads before the refused request may be unanswered. They and all behind them are flushed. */
static void take_refusal(struct soft_conn *conn, const struct soft_frame *frame)
{
	struct soft_requester *out = &conn->out;
	uint32_t before = frame->value - out->completed;

	if (before >= out->sent - out->completed + !!out->offset ||
	    (frame->key != DAT_DTO_ERR_REMOTE_ACCESS && frame->key != DAT_DTO_ERR_REMOTE_RESPONDER))
		return;
	for (; before; before--) {
		struct dapl_wqe *wqe = out->oldest;

		out->oldest = wqe->next;
		dapl_wqe_failed(wqe, DAT_DTO_ERR_FLUSHED);
	}
	soft_requester_fail(conn, frame->key);
}

void soft_requester_take(struct soft_conn *conn, const struct soft_frame *frame,
			 const unsigned char *data)
{
	struct soft_requester *out = &conn->out;

	soft_retire(conn);
	if (likely(frame->type == SOFT_RESPONSE)) {
		take_response(conn, frame, data);
	} else if (frame->type == SOFT_BYE) {
		take_refusal(conn, frame);
	} else if (out->acked == out->sent && !out->unsent) {
		soft_malformed(conn);
	} else if (frame->type == SOFT_RESUME) {
		go_back(out);
		out->flow = SOFT_GRANTED;
		conn->rnr_since = 0;
	} else {
		go_back(out);
		out->flow = SOFT_WAITING;
		out->allowance = 0;
		conn->rnr_since = dapl_now();
		if (conn->ia->core->settings.rnr_retry != SOFT_ENDLESS_RNR)
			soft_tell_service(conn);
	}
}

/* Sending. Each of these returns false if the next request has to wait. */

DAPL_INLINE bool is_idle(const struct soft_requester *out)
{
	return out->completed == out->sent;
}

/* For the next request, which the peer never hears of. Those before it come first. */
static __attribute__((noinline)) bool end_locally(struct soft_conn *conn,
						  DAT_DTO_COMPLETION_STATUS status)
{
	struct soft_requester *out = &conn->out;
	struct dapl_wqe *wqe = out->next;

	if (!is_idle(out))
		return false;
	if (status != DAT_DTO_SUCCESS) {
		soft_requester_fail(conn, status);
		return false;
	}
	out->next = wqe->next;
	out->oldest = wqe->next;
	out->unsent--;
	conn->work++;
	dapl_request_done(wqe);
	return true;
}

/*
 * A peer that is away must be woken for the ring, so a direct copy is faster. But one wake-up
 * serves a whole stream: requests that are posted without awaiting the last, and get no answer.
 */
static bool is_worth_a_visit(struct soft_conn *conn, const struct dapl_wqe *wqe)
{
	struct soft_requester *out = &conn->out;

	if (!conn->ring.peer_pid || !shm_peer_is_away(&conn->ring) || !wqe->dto.transfered_length ||
	    out->flow != SOFT_FLOWING ||
	    (wqe->dto.operation != DAT_DTO_RDMA_WRITE && wqe->dto.operation != DAT_DTO_RDMA_READ))
		return false;
	soft_acknowledged(conn, shm_ring_refresh(&conn->ring));
	soft_retire(conn);
	if (!is_idle(out) || conn->failed ||
	    !soft_segments_valid(access_of(conn, wqe), wqe->dto.transfered_length))
		return false;

	uint32_t peer_visits = dapl_peek(&conn->ring.theirs->visits) + conn->in.accepted;
	bool unawaited = out->visited && out->visited != wqe &&
			 (wqe->node.flags & DAPL_WQE_SUPPRESS ||
			  dapl_wqe_state(out->visited) == DAPL_WQE_DONE);

	out->visits = unawaited && peer_visits == out->peer_visits ? out->visits + 1 : 0;
	out->peer_visits = peer_visits;
	out->visited = (struct dapl_wqe *)wqe;
	return out->visits < STREAM_VISITS;
}

/* Copies one piece of the next request directly. If that fails, all of it goes by the ring. */
static bool visit(struct soft_conn *conn, struct dapl_wqe *wqe)
{
	struct soft_requester *out = &conn->out;
	const DAT_LMR_TRIPLET remote = { wqe->remote.address, wqe->dto.transfered_length,
					 wqe->remote.key };
	uint32_t size = soft_fragment(remote.segment_length - out->offset, SOFT_STEP);
	void *local = soft_locate(access_of(conn, wqe), out->offset, &size);

	out->visiting =
		local && shm_visit(&conn->ring, conn->socket.fd, &remote, out->offset,
				   (struct iovec){ local, size },
				   dapl_wqe_is_outbound(wqe) ? DAT_MEM_PRIV_REMOTE_WRITE_FLAG
							     : DAT_MEM_PRIV_REMOTE_READ_FLAG);
	conn->work += size / SOFT_BYTES_PER_WORK;
	out->offset = out->visiting ? out->offset + size : 0;
	if (out->offset < remote.segment_length)
		return out->visiting;
	out->offset = 0;
	out->visiting = false;
	return end_locally(conn, DAT_DTO_SUCCESS);
}

enum outcome {
	GO_ON,
	MUST_WAIT,
	MOVED, /* by other means than frames */
};

DAPL_INLINE bool is_unusual(const struct soft_conn *conn, const struct dapl_wqe *wqe)
{
	return wqe->node.flags & (DAPL_WQE_FENCE | DAPL_WQE_INVALIDATE) ||
	       wqe->dto.operation == DAT_DTO_BIND_MW || conn->out.visiting ||
	       (conn->ring.peer_pid && shm_peer_is_away(&conn->ring));
}

static __attribute__((noinline)) enum outcome take_care(struct soft_conn *conn,
							struct dapl_wqe *wqe)
{
	struct soft_requester *out = &conn->out;

	if (wqe->dto.operation == DAT_DTO_BIND_MW)
		return end_locally(conn, DAT_DTO_SUCCESS) ? MOVED : MUST_WAIT;
	if (!out->offset) {
		/* An invalidation is fenced too, since a read may be using the window. */
		if (wqe->node.flags & (DAPL_WQE_FENCE | DAPL_WQE_INVALIDATE) && out->reads)
			return MUST_WAIT;
		out->visiting = is_worth_a_visit(conn, wqe);
	}
	return out->visiting && visit(conn, wqe) ? MOVED : GO_ON;
}

static DAPL_COLD void probe(struct soft_conn *conn)
{
	if (soft_send_bare(conn, (struct soft_frame){ .type = SOFT_PROBE }))
		conn->out.flow = SOFT_WAITING;
}

/* Whether a request of this many bytes may go. */
DAPL_INLINE bool may_risk(struct soft_conn *conn, struct dapl_wqe *wqe, uint64_t size)
{
	const struct soft_requester *out = &conn->out;
	bool safe = unlikely(out->flow == SOFT_GRANTED) || !(out->at_risk || needs_receive(wqe));
	uint64_t risk = safe ? 0 : size + HEADER_RISK;

	RISK(wqe) = risk;
	if (likely(out->at_risk + risk <= out->allowance) || safe)
		return true;
	if (!out->at_risk)
		probe(conn);
	return false;
}

/* On a stream, whether the requests that follow may soon need this one's acknowledgement. */
static __attribute__((noinline)) bool is_crowded(const struct soft_requester *out,
						 const struct dapl_wqe *wqe)
{
	return out->sent - out->acked >= out->crowded ||
	       2 * (out->at_risk + RISK(wqe)) > out->allowance;
}

_Static_assert((int)SOFT_LAZY_ACK == DAPL_WQE_SUPPRESS && (int)SOFT_SOLICITED == DAPL_WQE_SOLICIT &&
		       (int)SOFT_INVALIDATE == DAPL_WQE_INVALIDATE,
	       "a frame takes these from its WQE");

DAPL_INLINE struct soft_frame header_of(const struct soft_conn *conn, const struct dapl_wqe *wqe)
{
	struct soft_frame frame = {
		.type = SOFT_SEND,
		.flags = (wqe->node.flags & (SOFT_LAZY_ACK | SOFT_SOLICITED | SOFT_INVALIDATE)) |
			 conn->out.flow,
		.length = wqe->dto.transfered_length,
	};

	if (unlikely(!conn->local) && is_crowded(&conn->out, wqe))
		frame.flags &= ~SOFT_LAZY_ACK;
	if (wqe->dto.operation == DAT_DTO_SEND) {
		frame.key = frame.flags & SOFT_INVALIDATE ? wqe->remote.key : 0;
		return frame;
	}
	frame.type = SOFT_WRITE;
	frame.key = wqe->remote.key;
	frame.address = wqe->remote.address;
	if (unlikely(needs_receive(wqe))) {
		frame.flags |= SOFT_IMMEDIATE;
		frame.value = wqe->immediate;
	}
	return frame;
}

/* A read or an atomic. */
static __attribute__((noinline)) enum soft_sent ask(struct soft_conn *conn, struct dapl_wqe *wqe)
{
	const uint64_t operands[] = { htole64(wqe->remote.operand), htole64(wqe->remote.swap) };
	struct soft_frame frame = { .type = SOFT_READ,
				    .length = wqe->dto.transfered_length,
				    .key = wqe->remote.key,
				    .address = wqe->remote.address };

	if (conn->out.reads == SOFT_MAX_READS || !may_risk(conn, wqe, 0))
		return SOFT_LATER;
	if (!soft_segments_valid(access_of(conn, wqe), frame.length))
		return SOFT_BAD_KEY;

	unsigned char *to = soft_reserve(conn, sizeof(operands));

	if (!to)
		return SOFT_LATER;
	if (wqe->dto.operation != DAT_DTO_RDMA_READ) {
		frame.type = wqe->dto.operation == (DAT_DTOS)DAT_IB_DTO_FETCH_ADD
				     ? SOFT_FETCH_ADD
				     : SOFT_COMPARE_SWAP;
		frame.size = sizeof(operands);
		memcpy(to, operands, sizeof(operands));
	}
	soft_commit(conn, &frame);
	conn->out.reads++;
	return SOFT_SENT;
}

DAPL_HOT bool soft_issue_next(struct soft_conn *conn)
{
	struct soft_requester *out = &conn->out;
	struct dapl_wqe *wqe = out->next;
	enum soft_sent sent = SOFT_LATER;

	if (unlikely(is_unusual(conn, wqe))) {
		enum outcome outcome = take_care(conn, wqe);

		if (outcome != GO_ON)
			return outcome == MOVED;
	}
	if (!dapl_wqe_is_outbound(wqe)) {
		sent = ask(conn, wqe);
	} else {
		struct soft_access source = access_of(conn, wqe);

		if (unlikely(out->offset) || may_risk(conn, wqe, wqe->dto.transfered_length))
			sent = soft_send_data(conn, header_of(conn, wqe), source, &out->offset);
	}
	if (unlikely(sent != SOFT_SENT))
		return sent == SOFT_BAD_KEY && end_locally(conn, DAT_DTO_ERR_LOCAL_PROTECTION);
	out->at_risk += RISK(wqe);
	out->flow = SOFT_FLOWING;
	out->next = wqe->next;
	out->unsent--;
	out->sent++;
	if (!(wqe->node.flags & DAPL_WQE_SUPPRESS))
		out->awaited = out->sent;
	return true;
}

__attribute__((noinline)) void soft_issue(struct soft_conn *conn)
{
	uint32_t start = conn->work;

	while (conn->out.unsent && likely(conn->out.flow != SOFT_WAITING && !conn->failed) &&
	       !soft_step_is_over(conn, start) && soft_issue_next(conn))
		continue;
}
