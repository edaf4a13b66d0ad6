/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a link sends, and in which order. A small frame is injected, which costs no completion. Any
 * other message makes the link busy until libfabric has passed it to the kernel; so does a small
 * one now and then, which bounds what piles up for a peer that does not read.
 */
#include "ofi/ofi.h"

#include <string.h>

enum {
	LONGEST_CORKED = 128 * 1024
};

uint32_t ofi_ack(const struct ofi_link *link)
{
	return link->answer_count ? link->answers[link->first_answer].sequence : link->expected;
}

static void send_tracked(struct ofi_link *link, const struct iovec *iov, size_t count)
{
	link->busy = true;
	link->injected = 0;
	ofi_watchdog_note(link->ia);
	ofi_link_check(link,
		       fi_sendv(link->fid, iov, NULL, count, FI_ADDR_UNSPEC, &link->send_context));
}

static void send_piece(struct ofi_link *link)
{
	struct ofi_transfer *tx = &link->tx;
	struct iovec iov[OFI_IOV_LIMIT];
	size_t count = ofi_next_piece(tx, iov);

	if (tx->bounced)
		ofi_gather(tx, tx->offset, tx->bounce, tx->piece);
	tx->offset += tx->piece;
	send_tracked(link, iov, count);
}

/*
 * A packet of its own would cost the frame as much as tens of KiB of its body. A long body does not
 * notice that, and under BBR it takes up to twice as long if it is sent corked.
 */
static void send_with_body(struct ofi_link *link, size_t size)
{
	bool cork = link->tx.body <= LONGEST_CORKED;

	if (cork)
		ofi_socket_cork(link->socket, true);
	ofi_link_check(link, fi_inject(link->fid, link->out, size, FI_ADDR_UNSPEC));
	send_piece(link);
	if (cork)
		ofi_socket_cork(link->socket, false);
}

bool ofi_load(struct ofi_link *link, const struct dapl_wqe *wqe)
{
	uint32_t length = wqe->dto.transfered_length;

	if (!dapl_wqe_is_inline(wqe))
		return ofi_pin_work(&link->tx, wqe, length, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	memcpy(link->out + OFI_HEADER_SIZE, dapl_pointer(wqe->iov[0].virtual_address), length);
	return true;
}

void ofi_send_frame(struct ofi_link *link, struct ofi_header *header)
{
	struct ofi_transfer *tx = &link->tx;
	uint32_t carried = ofi_carried(header);
	size_t size = OFI_HEADER_SIZE + carried;

	tx->offset = 0;
	tx->body = ofi_body(header);
	if (tx->count)
		ofi_gather(tx, tx->body, link->out + OFI_HEADER_SIZE, carried);
	if (!tx->body)
		ofi_unpin(link->ia, tx);

	/* An answer acknowledges its own request, once it has arrived whole. */
	header->ack = header->type == OFI_ANSWER ? header->sequence : ofi_ack(link);
	link->acked = header->ack + (header->type == OFI_ANSWER);
	link->owed &= ~(1U << OFI_ACK);
	dapl_list_remove(&link->owing_link);
	ofi_header_write(link->out, header);

	if (size <= link->ia->inject_size && tx->body)
		send_with_body(link, size);
	else if (size <= link->ia->inject_size && ++link->injected < link->ia->inject_run)
		ofi_link_check(link, fi_inject(link->fid, link->out, size, FI_ADDR_UNSPEC));
	else
		send_tracked(link, &(struct iovec){ link->out, size }, 1);
}

void ofi_sent(struct ofi_link *link)
{
	link->busy = false;
	if (link->tx.offset == link->tx.body)
		ofi_unpin(link->ia, &link->tx);
	ofi_pump(link);
	if (link->datagram)
		ofi_datagram_wake(link);
}

/* Sends the first of the owed frames among `types`, if there is one. */
static bool send_owed(struct ofi_link *link, unsigned types)
{
	if (likely(!(link->owed & types)))
		return false;

	struct ofi_header header = {
		.type = (uint8_t)__builtin_ctz(link->owed & types),
		.sequence = link->expected,
		.immediate = link->fault,
	};

	link->owed &= ~(1U << header.type);
	ofi_send_frame(link, &header);
	if (header.type == OFI_FAULT && link->ep)
		dapl_ep_break(link->ep, NULL);
	return true;
}

static bool send_next(struct ofi_link *link)
{
	const unsigned verdicts = 1U << OFI_NOT_READY | 1U << OFI_RESUME | 1U << OFI_FAULT;

	if (link->tx.offset < link->tx.body) {
		send_piece(link);
		return true;
	}
	if (unlikely(link->greet)) {
		link->greet = false;
		ofi_send_frame(link, &link->greeting);
		return true;
	}
	/* A verdict on a request follows the answers to those before it. */
	if (!link->answer_count && send_owed(link, verdicts))
		return true;

	/* Answers and requests take turns. */
	if (!link->answered && ofi_respond_send(link))
		link->answered = true;
	else if (ofi_request_send(link))
		link->answered = false;
	else
		return ofi_respond_send(link) || send_owed(link, ~verdicts);
	return true;
}

void ofi_pump(struct ofi_link *link)
{
	while (!link->busy && !link->ended && link->state != OFI_DIALLING) {
		if (send_next(link))
			continue;
		if (link->acked != ofi_ack(link))
			ofi_acknowledge_soon(link);
		return;
	}
}

void ofi_owe(struct ofi_link *link, enum ofi_frame_type type)
{
	link->owed |= 1U << type;
	ofi_pump(link);
}
