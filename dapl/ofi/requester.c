/* SPDX-License-Identifier: BSD-2-Clause */
/* Our requests, from the post to the peer's acknowledgement, answer or verdict. */
#include "ofi/ofi.h"
#include "soft/soft.h"

#include <endian.h>
#include <string.h>

void ofi_request_post(struct ofi_link *link, struct dapl_wqe *wqe)
{
	if (link->done == link->posted) {
		link->oldest = wqe;
		link->unsent = wqe;
	}
	link->posted++;
	ofi_watchdog_note(link->ia);
	ofi_catch_up(link);
	ofi_pump(link);
}

static struct dapl_wqe *take_oldest(struct ofi_link *link)
{
	struct dapl_wqe *wqe = link->oldest;

	link->oldest = wqe->next;
	link->done++;
	return wqe;
}

void ofi_request_fail(struct ofi_link *link, DAT_DTO_COMPLETION_STATUS status)
{
	link->halted = true;
	dapl_wqe_failed(take_oldest(link), status);
	/* The consumer has its buffer back. */
	if (link->tx.count)
		ofi_link_close(link, DAPL_CM_BROKEN);
}

static struct ofi_header describe(struct ofi_link *link, const struct dapl_wqe *wqe)
{
	struct ofi_header header = { .sequence = link->sent, .length = wqe->dto.transfered_length };
	unsigned operation = wqe->dto.operation;
	uint8_t solicited = wqe->node.flags & DAPL_WQE_SOLICIT ? OFI_SOLICITED : 0;

	if (operation == DAT_DTO_SEND) {
		header.type = OFI_SEND;
		header.flags = solicited;
		if (wqe->node.flags & DAPL_WQE_INVALIDATE) {
			header.flags |= OFI_INVALIDATE;
			header.key = wqe->remote.key;
		}
		return header;
	}
	if (operation == DAT_DTO_BIND_MW) {
		header.type = OFI_NOTHING;
		return header;
	}

	header.key = wqe->remote.key;
	header.address = wqe->remote.address;
	if (operation == DAT_DTO_RDMA_READ) {
		header.type = OFI_READ;
	} else if (operation == DAT_DTO_RDMA_WRITE) {
		header.type = OFI_WRITE;
	} else if (operation == DAT_IB_DTO_RDMA_WRITE_IMMED) {
		header.type = OFI_WRITE;
		header.flags = OFI_IMMEDIATE | solicited;
		header.immediate = wqe->immediate;
	} else {
		const uint64_t operands[] = { htole64(wqe->remote.operand),
					      htole64(wqe->remote.swap) };

		header.type = operation == DAT_IB_DTO_FETCH_ADD ? OFI_FETCH_ADD : OFI_COMPARE_SWAP;
		header.length = sizeof(operands);
		memcpy(link->out + OFI_HEADER_SIZE, operands, sizeof(operands));
	}
	return header;
}

bool ofi_request_send(struct ofi_link *link)
{
	if (link->sent == link->posted || link->halted || link->paused)
		return false;

	struct dapl_wqe *wqe = link->unsent;

	if (unlikely(link->reads) &&
	    (wqe->node.flags & DAPL_WQE_FENCE || link->reads == OFI_MAX_READS))
		return false;
	if (dapl_wqe_is_outbound(wqe) && !ofi_load(link, wqe)) {
		/* It fails in its turn. */
		if (link->done == link->sent)
			ofi_request_fail(link, DAT_DTO_ERR_LOCAL_PROTECTION);
		return false;
	}

	struct ofi_header header = describe(link, wqe);

	link->reads += ofi_work_is_answered(wqe);
	link->unsent = wqe->next;
	link->sent++;
	ofi_send_frame(link, &header);
	return true;
}

bool ofi_request_acknowledged(struct ofi_link *link)
{
	uint32_t ack = link->header.ack;

	if (ack == link->done || link->halted)
		return true;
	if (ack - link->done > link->sent - link->done)
		return false;

	struct dapl_evd *evd = link->ep->sq.evd;

	dapl_evd_lock(evd);
	while (link->done != ack && !ofi_work_is_answered(link->oldest))
		dapl_request_done_locked(evd, take_oldest(link));
	dapl_evd_unlock(evd);
	return link->done == ack;
}

static bool begin_answer(struct ofi_link *link)
{
	struct dapl_wqe *wqe = link->oldest;
	uint32_t length = wqe->dto.transfered_length;
	bool is_read = wqe->dto.operation == DAT_DTO_RDMA_READ;

	if (!ofi_work_is_answered(wqe) || link->header.length != (is_read ? length : 0))
		return false;
	link->taking = ofi_pin_work(&link->rx, wqe, length, DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	if (!link->taking)
		ofi_request_fail(link, DAT_DTO_ERR_LOCAL_PROTECTION);
	else if (!is_read)
		ofi_scatter(&link->rx, 0, &link->header.address, length);
	return true;
}

void ofi_request_answered(struct ofi_link *link)
{
	link->reads--;
	dapl_request_done(take_oldest(link));
}

static void pause_requests(struct ofi_link *link)
{
	int64_t patience = soft_rnr_timeout(&link->ia->core->settings);

	link->paused = true;
	link->sent = link->done;
	link->unsent = link->oldest;
	link->reads = 0;
	link->paused_until = DAPL_NEVER;
	if (patience != DAPL_NEVER) {
		link->paused_until = dapl_now() + patience;
		ofi_link_notify(link);
	}
}

bool ofi_request_news(struct ofi_link *link)
{
	const struct ofi_header *header = &link->header;
	uint32_t earlier = header->sequence - link->done;

	if (header->type == OFI_RESUME) {
		link->paused = false;
		return true;
	}
	if (earlier >= link->sent - link->done)
		return false;
	if (header->type == OFI_FAULT) {
		while (earlier--)
			dapl_wqe_failed(take_oldest(link), DAT_DTO_ERR_FLUSHED);
		ofi_request_fail(link, header->immediate == OFI_FAULT_ACCESS
					       ? DAT_DTO_ERR_REMOTE_ACCESS
					       : DAT_DTO_ERR_REMOTE_RESPONDER);
		return true;
	}
	if (earlier)
		return false;
	if (header->type == OFI_ANSWER)
		return begin_answer(link);
	pause_requests(link);
	return true;
}
