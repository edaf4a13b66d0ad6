/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A request is complete when the peer has consumed its last slot, as if that were acknowledged. A
 * send with credit need not wait for that. A direct transfer waits for the ring to empty, so that
 * it overtakes nothing.
 *
 * The static functions that issue a request return false if it must be tried again.
 */
#include "shm/issue.h"

#include "shm/access.h"
#include "shm/credit.h"
#include "shm/ring.h"
#include "shm/transfer.h"

enum {
	SMALLEST_RENDEZVOUS = 65536,
	LARGEST_TENTATIVE = 8192,
};

/* About half the cost of the system call that is saved if a tentative request is taken. */
#define TENTATIVE_WAIT DAPL_US
/* Long enough for the next request of a burst, but not for the next round of a ping-pong. */
#define PRESUMED_POLLING (DAPL_US / 5)

static const uint8_t opcodes[] = {
	[DAT_DTO_SEND] = SHM_SEND,
	[DAT_DTO_RDMA_WRITE] = SHM_WRITE,
	[DAT_DTO_RDMA_READ] = SHM_READ,
	[DAT_IB_DTO_RDMA_WRITE_IMMED] = SHM_WRITE_IMMEDIATE,
	[DAT_IB_DTO_FETCH_ADD] = SHM_FETCH_ADD,
	[DAT_IB_DTO_CMP_SWAP] = SHM_COMPARE_SWAP,
};

static void set_stage(struct shm_link *link, enum shm_stage stage)
{
	atomic_store_explicit(&link->out.stage, stage, memory_order_relaxed);
}

DAPL_INLINE struct shm_header describe(const struct shm_link *link, const struct dapl_wqe *wqe)
{
	struct shm_header header = {
		.opcode = opcodes[wqe->dto.operation],
		.total = wqe->dto.transfered_length,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? SHM_SOLICITED : 0,
	};

	if (header.opcode != SHM_SEND) {
		header.address = wqe->remote.address;
		header.key = wqe->remote.key;
		header.immediate = header.opcode == SHM_WRITE_IMMEDIATE ? wqe->immediate : 0;
		return header;
	}
	header.credit = shm_credit_to_give(link);
	if (wqe->node.flags & DAPL_WQE_INVALIDATE) {
		header.flags |= SHM_INVALIDATE;
		header.immediate = wqe->remote.key;
	}
	return header;
}

static bool fail(struct shm_link *link, struct dapl_wqe *wqe, DAT_DTO_COMPLETION_STATUS status)
{
	wqe->xport[SHM_WQE_STATUS] = status;
	link->out.halted = true;
	return true;
}

static void set_done_at(struct shm_link *link, struct dapl_wqe *wqe, bool has_credit)
{
	wqe->xport[SHM_WQE_DONE_AT] = has_credit && shm_credit_holds(link) ? 0 : link->out.head;
}

static void expect_response(struct shm_link *link, struct dapl_wqe *wqe, unsigned char *data,
			    uint32_t length)
{
	if (wqe->dto.operation != DAT_DTO_RDMA_READ) {
		uint64_t operands[] = { wqe->remote.operand, wqe->remote.swap };

		memcpy(data, operands, sizeof(operands));
	}
	link->responses[link->out.head % SHM_SLOTS] =
		(struct shm_response){ wqe, data, link->out.offset, length };
	link->out.responses_due++;
}

static bool gather(struct shm_link *link, const struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov,
		   unsigned char *data, uint32_t length)
{
	const struct soft_access *access = &link->endpoint->soft.access;
	uint32_t rights = soft_local_rights(wqe);

	if (wqe->dto.transfered_length < SHM_LONG_MESSAGE || wqe->segments > 1 ||
	    length < link->fragment_size)
		return soft_segments_copy(access, iov, link->out.offset, data, length, rights);

	const unsigned char *source = soft_segment(access, iov, rights);

	if (source)
		shm_bulk_copy(&link->out.timing, data, source + link->out.offset, length);
	return source;
}

static bool fill_ring(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov,
		      uint8_t flags)
{
	struct shm_outbound *out = &link->out;
	struct shm_header header = describe(link, wqe);
	bool has_credit = header.opcode == SHM_SEND && !(header.flags & SHM_INVALIDATE) &&
			  shm_has_credit(link, header.total);

	set_stage(link, SHM_FILLING_RING);
	flags |= header.flags;
	do {
		header.length = DAPL_MIN(header.total - out->offset, link->fragment_size);
		header.flags = flags;
		if (!has_credit && out->offset + header.length == header.total)
			header.flags |= SHM_ACK_REQUEST;

		unsigned char *data = shm_ring_reserve(link, &header);

		if (!data)
			return false;
		if (!dapl_wqe_is_outbound(wqe))
			expect_response(link, wqe, data, header.length);
		else if (!gather(link, wqe, iov, data, header.length))
			return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
		shm_ring_publish(link, &header);
		out->offset += header.length;
	} while (out->offset < header.total);

	if (header.total > SHM_SLOT_DATA && header.total <= SHM_SMALL_RDMA &&
	    header.total <= link->fragment_size && !(flags & SHM_TENTATIVE) &&
	    dapl_wqe_is_outbound(wqe))
		shm_ring_prepare(link, header.total);
	out->sends += header.opcode == SHM_SEND || header.opcode == SHM_WRITE_IMMEDIATE;
	set_done_at(link, wqe, has_credit);
	return true;
}

static bool put_header(struct shm_link *link, struct shm_header *header)
{
	if (!shm_ring_reserve(link, header))
		return false;
	shm_ring_publish(link, header);
	return true;
}

/* Puts a small RDMA in the empty ring, and takes it back unless the peer is quick to take it. */
static bool try_tentatively(struct shm_link *link, struct dapl_wqe *wqe)
{
	struct shm_outbound *out = &link->out;
	struct shm_slot *slot = shm_ring_slot(link, out->head);
	struct shm_response *response = &link->responses[out->head % SHM_SLOTS];
	uint32_t outcome = SHM_OPEN;
	int64_t now = dapl_now();

	if (now < out->peer_polls_until)
		return fill_ring(link, wqe, wqe->iov, 0);
	if (!fill_ring(link, wqe, wqe->iov, SHM_TENTATIVE) || out->halted)
		return out->halted;
	while (atomic_load_explicit(&slot->outcome, memory_order_relaxed) == SHM_OPEN &&
	       dapl_now() < now + TENTATIVE_WAIT)
		dapl_cpu_relax();
	if (atomic_load_explicit(&slot->outcome, memory_order_relaxed) != SHM_OPEN ||
	    !atomic_compare_exchange_strong(&slot->outcome, &outcome, SHM_WITHDRAWN)) {
		out->peer_polls_until = dapl_now() + PRESUMED_POLLING;
		return true;
	}

	out->responses_due -= response->wqe != NULL;
	response->wqe = NULL;
	out->withdrawn_at = out->head;
	out->offset = 0;
	wqe->xport[SHM_WQE_DONE_AT] = 0;
	return false;
}

static bool put_immediate(struct shm_link *link, struct dapl_wqe *wqe)
{
	struct shm_header header = describe(link, wqe);
	bool has_credit = shm_has_credit(link, 0);

	set_stage(link, SHM_IMMEDIATE_DUE);
	header.opcode = SHM_IMMEDIATE;
	header.flags |= has_credit ? 0 : SHM_ACK_REQUEST;
	if (!put_header(link, &header))
		return false;
	link->out.sends++;
	set_done_at(link, wqe, has_credit);
	return true;
}

static bool start_transfer(struct shm_link *link, const struct dapl_wqe *wqe)
{
	const struct shm_copy copy = {
		.access = &link->endpoint->soft.access,
		.iov = wqe->iov,
		.local_rights = soft_local_rights(wqe),
		.address = wqe->remote.address,
		.key = wqe->remote.key,
		.outward = dapl_wqe_is_outbound(wqe),
	};

	set_stage(link, SHM_TRANSFERRING);
	shm_transfer_start(link, SHM_RDMA, &copy, wqe->dto.transfered_length);
	return false;
}

static bool finish_transfer(struct shm_link *link, struct dapl_wqe *wqe)
{
	switch (shm_transfer_collect(link, SHM_RDMA)) {
	case SHM_RUNNING:
		return false;
	case SHM_COPIED:
		return opcodes[wqe->dto.operation] != SHM_WRITE_IMMEDIATE ||
		       put_immediate(link, wqe);
	case SHM_NOT_DIRECTLY:
		return fill_ring(link, wqe, wqe->iov, 0);
	case SHM_BAD_SEGMENT:
		return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
	default:
		return fail(link, wqe, DAT_DTO_ERR_REMOTE_ACCESS);
	}
}

/* Nothing follows a rendezvous into the ring, since the receiver may decline it. */
static bool start_rendezvous(struct shm_link *link, struct dapl_wqe *wqe,
			     const DAT_LMR_TRIPLET *iov)
{
	struct shm_header header = describe(link, wqe);

	header.opcode = SHM_RENDEZVOUS;
	header.flags |= SHM_ACK_REQUEST;
	header.key = iov->lmr_context;
	header.address = iov->virtual_address;

	unsigned char *data = shm_ring_reserve(link, &header);

	if (!data)
		return false;
	if (!soft_segments_copy(&link->endpoint->soft.access, iov, header.total - SHM_LAST_BYTES,
				data, SHM_LAST_BYTES, DAT_MEM_PRIV_LOCAL_READ_FLAG))
		return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
	set_stage(link, SHM_AWAITING_FETCH);
	shm_ring_publish(link, &header);
	return false;
}

bool shm_issue_is_fetched(struct shm_link *link)
{
	return link->out.stage == SHM_AWAITING_FETCH && link->out.tail == link->out.head &&
	       shm_ring_slot(link, link->out.head - 1)->outcome != SHM_DECLINED;
}

static bool finish_rendezvous(struct shm_link *link, struct dapl_wqe *wqe)
{
	if (!shm_ring_is_empty(link))
		return false;
	if (shm_issue_is_fetched(link)) {
		link->out.sends++;
		return true;
	}
	link->out.no_rendezvous = true;
	return fill_ring(link, wqe, wqe->iov, 0);
}

static bool start_rdma(struct shm_link *link, struct dapl_wqe *wqe)
{
	struct shm_outbound *out = &link->out;
	uint32_t length = wqe->dto.transfered_length;

	if (!shm_ring_is_empty(link)) {
		struct shm_header marker = { .opcode = SHM_NOP, .flags = SHM_ACK_REQUEST };

		if (length <= SHM_SMALL_RDMA)
			return fill_ring(link, wqe, wqe->iov, 0);
		if (out->ack_requested_at != out->head)
			put_header(link, &marker);
		return false;
	}
	if (out->halted)
		return false;
	/* A request that was withdrawn stays in the ring until the peer polls again. */
	if (length <= LARGEST_TENTATIVE && length <= link->fragment_size && link->ia->spin &&
	    link->peer->attachable) {
		if (out->tail != out->head)
			shm_ring_refresh(link);
		if (out->tail == out->head && try_tentatively(link, wqe))
			return true;
	}
	return start_transfer(link, wqe);
}

static bool start(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct shm_outbound *out = &link->out;
	uint32_t length = wqe->dto.transfered_length;
	enum shm_opcode opcode = opcodes[wqe->dto.operation];

	wqe->xport[SHM_WQE_DONE_AT] = 0;
	wqe->xport[SHM_WQE_STATUS] = DAT_DTO_SUCCESS;
	out->offset = 0;
	if (wqe->node.flags & DAPL_WQE_FENCE && out->responses_due)
		return false;
	if (wqe->dto.operation == DAT_DTO_BIND_MW || shm_issue_mapped(link, wqe, iov))
		return true;
	if (!soft_segments_valid(&link->endpoint->soft.access, iov, length, soft_local_rights(wqe)))
		return fail(link, wqe, DAT_DTO_ERR_LOCAL_PROTECTION);

	if (opcode == SHM_SEND && length >= SMALLEST_RENDEZVOUS && wqe->segments == 1 &&
	    !out->no_rendezvous)
		return start_rendezvous(link, wqe, iov);
	if (length && (link->peer->attachable || link->imports) &&
	    (opcode == SHM_WRITE || opcode == SHM_READ ||
	     (opcode == SHM_WRITE_IMMEDIATE && length > SHM_SMALL_RDMA)))
		return start_rdma(link, wqe);
	return fill_ring(link, wqe, iov, 0);
}

bool shm_issue(struct shm_link *link, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	bool issued;

	dapl_assert_locked(&link->send_lock);
	switch (atomic_load_explicit(&link->out.stage, memory_order_relaxed)) {
	case SHM_NOT_STARTED:
		issued = start(link, wqe, iov);
		break;
	case SHM_FILLING_RING:
		issued = fill_ring(link, wqe, iov, 0);
		break;
	case SHM_AWAITING_FETCH:
		issued = finish_rendezvous(link, wqe);
		break;
	case SHM_TRANSFERRING:
		issued = finish_transfer(link, wqe);
		break;
	default:
		issued = put_immediate(link, wqe);
	}
	if (issued)
		set_stage(link, SHM_NOT_STARTED);
	return issued;
}
