/* SPDX-License-Identifier: BSD-2-Clause */
/* The peer's requests: their checks, their effects, and the answers that they are owed. */
#include "ofi/ofi.h"

#include <endian.h>
#include <string.h>

/* Request `expected` fails. Once the peer has been told, the connection breaks. */
static void fault(struct ofi_link *link, enum ofi_fault why)
{
	ofi_unpin(link->ia, &link->rx);
	link->fault = why;
	link->owed |= 1U << OFI_FAULT;
}

static bool pin_target(struct ofi_link *link, uint32_t length, uint32_t rights)
{
	if (ofi_pin_range(&link->rx, link->ep, link->header.key, link->header.address, length,
			  rights))
		return true;
	fault(link, OFI_FAULT_ACCESS);
	return false;
}

static bool claim(struct dapl_ep *ep)
{
	struct ofi_ep *own = ofi_ep(ep);

	if (!own->receive)
		own->receive = soft_recv_claim(soft_ep(ep));
	return own->receive;
}

static struct dapl_wqe *take_receive(struct dapl_ep *ep)
{
	struct dapl_wqe *wqe = ofi_ep(ep)->receive;

	ofi_ep(ep)->receive = NULL;
	return wqe;
}

/* Pairs with the exchange in ofi_feed(): we see the new receive, or its poster sees the flag. */
static bool claim_or_ask(struct dapl_ep *ep)
{
	if (likely(claim(ep)))
		return true;
	atomic_exchange(&ofi_starved(ep)->any, true);
	return claim(ep);
}

static bool find_receive(struct ofi_link *link)
{
	if (claim_or_ask(link->ep))
		return true;
	ofi_unpin(link->ia, &link->rx);
	dapl_list_append(&ofi_starved(link->ep)->links, &link->starved_link);
	link->owed |= 1U << OFI_NOT_READY;
	return false;
}

void ofi_feed(struct ofi_ia *ia, struct ofi_starved *starved)
{
	if (likely(!atomic_exchange(&starved->any, false)))
		return;

	ofi_enter(ia);
	/* Each keeps its buffer, so that a shared one is not promised twice. */
	dapl_list_for_each(item, &starved->links) {
		struct ofi_link *link = container_of(item, struct ofi_link, starved_link);

		if (!claim_or_ask(link->ep))
			break;
		dapl_list_remove(item);
		ofi_owe(link, OFI_RESUME);
	}
	ofi_leave(ia);
}

static bool begin_send(struct ofi_link *link)
{
	if (!find_receive(link))
		return false;

	struct dapl_wqe *wqe = ofi_ep(link->ep)->receive;
	bool fits = link->header.length <= wqe->dto.transfered_length;

	if (likely(fits && ofi_pin_work(&link->rx, wqe, link->header.length,
					DAT_MEM_PRIV_LOCAL_WRITE_FLAG)))
		return true;
	dapl_wqe_failed(take_receive(link->ep),
			fits ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_LOCAL_LENGTH);
	fault(link, OFI_FAULT_INVALID);
	return false;
}

static bool begin_write(struct ofi_link *link)
{
	return pin_target(link, link->header.length, DAT_MEM_PRIV_REMOTE_WRITE_FLAG) &&
	       (!(link->header.flags & OFI_IMMEDIATE) || find_receive(link));
}

static void queue_answer(struct ofi_link *link, uint64_t address, uint32_t length)
{
	ofi_unpin(link->ia, &link->rx);
	link->answers[(link->first_answer + link->answer_count++) % OFI_MAX_READS] =
		(struct ofi_answer){ address, link->expected++, link->header.key, length };
	link->ia->one_sided = true;
}

static void run_atomic(struct ofi_link *link)
{
	uint64_t operands[2];

	if (!pin_target(link, sizeof(uint64_t), DAT_IB_MEM_PRIV_REMOTE_ATOMIC))
		return;

	uint64_t *target = link->rx.iov[0].iov_base;

	if ((uintptr_t)target % sizeof(*target)) {
		fault(link, OFI_FAULT_INVALID);
		return;
	}
	memcpy(operands, link->in + OFI_HEADER_SIZE, sizeof(operands));

	uint64_t value = le64toh(operands[0]);

	if (link->header.type == OFI_FETCH_ADD)
		value = __atomic_fetch_add(target, value, __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(target, &value, le64toh(operands[1]), false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	queue_answer(link, value, 0);
}

bool ofi_respond_begin(struct ofi_link *link)
{
	const struct ofi_header *header = &link->header;

	/* These were on their way before the peer heard that an earlier one was dropped. */
	if (unlikely(header->sequence != link->expected || link->fault))
		return true;
	if (unlikely(dapl_list_linked(&link->starved_link)))
		return false;

	if (header->type == OFI_SEND)
		link->taking = begin_send(link);
	else if (header->type == OFI_WRITE)
		link->taking = begin_write(link);
	else if (header->type == OFI_NOTHING)
		link->expected++;
	else if (link->answer_count == OFI_MAX_READS)
		return false;
	else if (header->type != OFI_READ)
		run_atomic(link);
	else if (pin_target(link, header->length, DAT_MEM_PRIV_REMOTE_READ_FLAG))
		queue_answer(link, header->address, header->length);
	return true;
}

static bool invalidate(struct ofi_link *link)
{
	struct dapl_ep *ep = link->ep;
	uint32_t key = link->header.key;

	if (soft_keys_invalidate(&link->ia->soft.keys, key,
				 (struct soft_accessor){ ep->pz->obj.id, ep->obj.id })) {
		dapl_recv_set_invalidated(ofi_ep(ep)->receive, key);
		return true;
	}
	dapl_wqe_failed(take_receive(ep), DAT_DTO_ERR_LOCAL_PROTECTION);
	fault(link, OFI_FAULT_ACCESS);
	return false;
}

void ofi_respond_finish(struct ofi_link *link)
{
	const struct ofi_header *header = &link->header;

	/* An earlier read may have failed while the body came. */
	if (unlikely(link->fault || (header->flags & OFI_INVALIDATE && !invalidate(link))))
		return;
	link->expected++;
	if (header->type == OFI_WRITE && !(header->flags & OFI_IMMEDIATE)) {
		link->ia->one_sided = true;
		return;
	}

	struct dapl_wqe *wqe = take_receive(link->ep);

	if (header->flags & OFI_IMMEDIATE)
		dapl_recv_set_immediate(wqe, header->immediate, true);
	if (header->flags & OFI_SOLICITED)
		dapl_recv_set_solicited(wqe);
	dapl_recv_done(wqe, header->length);
}

bool ofi_respond_send(struct ofi_link *link)
{
	if (likely(!link->answer_count))
		return false;

	const struct ofi_answer *answer = &link->answers[link->first_answer];
	struct ofi_header header = { .type = OFI_ANSWER,
				     .sequence = answer->sequence,
				     .length = answer->length,
				     .address = answer->address };

	/* The key may have been revoked while the read waited. */
	if (!ofi_pin_range(&link->tx, link->ep, answer->key, answer->address, answer->length,
			   DAT_MEM_PRIV_REMOTE_READ_FLAG)) {
		link->expected = answer->sequence;
		link->answer_count = 0;
		link->fault = OFI_FAULT_ACCESS;
		link->owed = 1U << OFI_FAULT;
		return true;
	}
	link->first_answer = (link->first_answer + 1) % OFI_MAX_READS;
	link->answer_count--;
	ofi_send_frame(link, &header);
	return true;
}
