/* SPDX-License-Identifier: BSD-2-Clause */
/* The peer's requests, which are carried out by soft/soft.h's rules, and what we reply to them. */
#include "net/net.h"

#include <endian.h>

static void refuse(struct net_conn *conn, DAT_DTO_COMPLETION_STATUS status)
{
	conn->buffers->rx.count = 0;
	if (status == DAT_DTO_ERR_RECEIVER_NOT_READY) {
		conn->responder.rnr = true;
		net_owe(conn, NET_RNR);
		return;
	}
	conn->responder.nak =
		status == DAT_DTO_ERR_REMOTE_ACCESS ? NET_NAK_ACCESS : NET_NAK_INVALID;
	net_owe(conn, NET_NAK);
}

void net_responder_resume(struct soft_ep *ep)
{
	struct net_conn *conn = net_ep(ep->ep)->conn;

	if (!conn)
		return;
	net_lock(conn);
	/* The receive is claimed now, so that a shared one is not promised to two peers. */
	if (conn->ep == ep->ep && conn->responder.rnr &&
	    soft_recv_begin(ep, 0) == DAT_DTO_SUCCESS) {
		conn->responder.rnr = false;
		net_owe(conn, NET_RESUME);
		net_flush(conn);
	}
	net_unlock(conn);
}

/* The whole payload of a send or a write is in place. */
static DAT_DTO_COMPLETION_STATUS finish(struct net_conn *conn)
{
	const struct net_header *header = &conn->input.header;
	bool immediate = header->flags & NET_IMMEDIATE;

	if (header->type == NET_SEND || immediate) {
		unsigned flags = (header->flags & NET_SOLICITED ? SOFT_SOLICITED : 0) |
				 (header->flags & NET_INVALIDATE ? SOFT_INVALIDATE : 0) |
				 (immediate ? SOFT_IMMEDIATE : 0);
		DAT_DTO_COMPLETION_STATUS status =
			soft_recv_finish(soft_ep(conn->ep), header->length, flags,
					 immediate ? header->immediate : header->key);

		if (unlikely(status))
			return status;
	} else if (header->type == NET_WRITE) {
		conn->input.took_rdma = true;
	}
	conn->responder.expected++;
	net_delay_ack(conn);
	return DAT_DTO_SUCCESS;
}

void net_responder_body(struct net_conn *conn)
{
	/* Another request, of ours or of the peer's, may have failed while the body arrived. */
	if (unlikely(conn->responder.nak || conn->failed))
		return;

	DAT_DTO_COMPLETION_STATUS status = finish(conn);

	if (unlikely(status))
		refuse(conn, status);
}

void net_responder_body_revoked(struct net_conn *conn)
{
	if (conn->responder.nak)
		return;
	if (conn->input.header.type == NET_SEND) {
		refuse(conn, soft_recv_fail(soft_ep(conn->ep), DAT_DTO_ERR_LOCAL_PROTECTION));
		return;
	}
	dapl_ep_break(conn->ep, "memory was deregistered while the peer was writing to it");
	refuse(conn, DAT_DTO_ERR_REMOTE_ACCESS);
}

static DAT_DTO_COMPLETION_STATUS take_send(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	struct soft_ep *ep = soft_ep(conn->ep);
	DAT_DTO_COMPLETION_STATUS status = soft_recv_begin(ep, header->length);

	if (unlikely(status))
		return status;
	if (likely(!(header->flags & NET_HAS_BODY))) {
		status = soft_recv_place(ep, 0, payload, header->length);
		return status ? status : finish(conn);
	}
	if (!net_transfer_of_wqe(&conn->buffers->rx, &ep->sink, ep->recv, header->length,
				 DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return soft_recv_fail(ep, DAT_DTO_ERR_LOCAL_PROTECTION);
	return DAT_DTO_SUCCESS;
}

static DAT_DTO_COMPLETION_STATUS take_write(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	struct soft_ep *ep = soft_ep(conn->ep);
	unsigned char *memory;
	DAT_DTO_COMPLETION_STATUS status =
		soft_rdma_target(ep, header->key, header->address, header->length,
				 DAT_MEM_PRIV_REMOTE_WRITE_FLAG, &memory);

	if (!status && header->flags & NET_IMMEDIATE)
		status = soft_recv_begin(ep, 0);
	if (unlikely(status))
		return status;
	if (header->flags & NET_HAS_BODY) {
		net_transfer_of_range(&conn->buffers->rx, header->key, memory, header->length);
		return DAT_DTO_SUCCESS;
	}
	if (header->length)
		soft_place(memory, payload, header->length);
	return finish(conn);
}

static void queue_response(struct net_conn *conn, uint64_t address, uint32_t length)
{
	struct net_responder *responder = &conn->responder;
	unsigned slot = (responder->first_response + responder->response_count++) % NET_MAX_READS;

	conn->buffers->responses[slot] = (struct net_response){
		.address = address,
		.sequence = responder->expected++,
		.key = conn->input.header.key,
		.length = length,
	};
	conn->input.took_rdma = true;
}

static DAT_DTO_COMPLETION_STATUS take_read(struct net_conn *conn)
{
	const struct net_header *header = &conn->input.header;
	unsigned char *memory;
	DAT_DTO_COMPLETION_STATUS status =
		soft_rdma_target(soft_ep(conn->ep), header->key, header->address, header->length,
				 DAT_MEM_PRIV_REMOTE_READ_FLAG, &memory);

	if (!status)
		queue_response(conn, header->address, header->length);
	return status;
}

static DAT_DTO_COMPLETION_STATUS take_atomic(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	uint64_t operands[2];

	memcpy(operands, payload, sizeof(operands));

	uint64_t value = le64toh(operands[0]);
	uint64_t swap = le64toh(operands[1]);
	DAT_DTO_COMPLETION_STATUS status =
		soft_atomic(soft_ep(conn->ep), header->key, header->address, &value,
			    header->type == NET_COMPARE_SWAP ? &swap : NULL);

	if (!status)
		queue_response(conn, value, 0);
	return status;
}

bool net_responder_input(struct net_conn *conn, const unsigned char *payload)
{
	const struct net_header *header = &conn->input.header;
	struct net_responder *responder = &conn->responder;
	DAT_DTO_COMPLETION_STATUS status;

	/* These were on their way before the peer heard that an earlier one was dropped. */
	if (unlikely(header->sequence != responder->expected || responder->nak))
		return true;
	if (unlikely(responder->rnr))
		return false;
	/* A read comes before a later request changes its memory, unless the link is backed up. */
	if (unlikely(responder->response_count) && header->type != NET_READ) {
		net_flush(conn);
		if (!conn->running || conn->failed || responder->nak)
			return true;
	}

	if (header->type == NET_SEND)
		status = take_send(conn, payload);
	else if (header->type == NET_WRITE)
		status = take_write(conn, payload);
	else if (header->type == NET_NOP)
		status = finish(conn);
	else if (responder->response_count == NET_MAX_READS)
		return false;
	else
		status = header->type == NET_READ ? take_read(conn) : take_atomic(conn, payload);

	if (unlikely(status))
		refuse(conn, status);
	return true;
}

bool net_responder_output(struct net_conn *conn, unsigned char *room)
{
	struct net_responder *responder = &conn->responder;

	if (likely(!responder->response_count))
		return false;

	const struct net_response *response = &conn->buffers->responses[responder->first_response];
	struct net_header header = { .type = NET_RESPONSE,
				     .sequence = response->sequence,
				     .length = response->length,
				     .address = response->address };
	unsigned char *memory;

	/* The key may have been revoked while the read waited. */
	if (soft_rdma_target(soft_ep(conn->ep), response->key, response->address, response->length,
			     DAT_MEM_PRIV_REMOTE_READ_FLAG, &memory)) {
		responder->expected = response->sequence;
		responder->response_count = 0;
		responder->nak = NET_NAK_ACCESS;
		conn->output.owed = 1U << NET_NAK;
		return true;
	}
	if (response->length > conn->ia->link->eager)
		net_transfer_of_range(&conn->buffers->tx, response->key, memory, response->length);
	else if (response->length)
		memcpy(room, memory, response->length);
	responder->first_response = (responder->first_response + 1) % NET_MAX_READS;
	responder->response_count--;
	net_output_frame(conn, &header);
	if (conn->output.ack != net_ack(conn))
		net_owe(conn, NET_ACK);
	return true;
}
