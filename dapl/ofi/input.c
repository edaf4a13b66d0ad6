/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a link receives. It has one receive posted with libfabric at a time, for a frame or for a
 * piece of a body. It never stops reading for long, since a peer's death would then go unseen.
 */
#include "base/log.h"
#include "ofi/ofi.h"

static void expect(struct ofi_link *link, const struct iovec *iov, size_t count)
{
	if (likely(!link->ended))
		ofi_link_check(link, fi_recvv(link->fid, iov, NULL, count, FI_ADDR_UNSPEC,
					      &link->receive_context));
}

void ofi_expect_frame(struct ofi_link *link)
{
	link->held = false;
	link->rx.piece = 0;
	expect(link, &(struct iovec){ link->in, sizeof(link->in) }, 1);
}

static void expect_piece(struct ofi_link *link)
{
	struct ofi_transfer *rx = &link->rx;
	struct iovec iov[OFI_IOV_LIMIT];

	if (link->taking) {
		expect(link, iov, ofi_next_piece(rx, iov));
		return;
	}
	rx->piece = DAPL_MIN(rx->body - rx->offset, OFI_PIECE);
	rx->bounced = false;
	expect(link, &(struct iovec){ link->ia->sink, rx->piece }, 1);
}

/* Acts on the header of any frame but the handshake's. False if it has no place here. */
static bool begin(struct ofi_link *link)
{
	enum ofi_frame_type type = link->header.type;

	if (!ofi_request_acknowledged(link))
		return false;
	if (type == OFI_BYE) {
		ofi_link_end(link, DAPL_CM_DISCONNECTED);
		return true;
	}
	if (unlikely(link->state != OFI_OPEN))
		return link->state == OFI_LEAVING;

	switch (type) {
	case OFI_ACK:
		return true;
	case OFI_PING:
		link->owed |= 1U << OFI_ACK;
		return true;
	case OFI_DATAGRAM:
		if (link->datagram)
			ofi_datagram_deliver(link);
		return link->datagram;
	case OFI_RELEASE:
		link->released = true;
		ofi_link_notify(link);
		return link->datagram;
	default:
		if (link->datagram)
			return false;
		return link->halted ||
		       (type < OFI_ANSWER ? ofi_respond_begin(link) : ofi_request_news(link));
	}
}

static bool take_frame(struct ofi_link *link, size_t size)
{
	if (!ofi_header_read(&link->header, link->in, size))
		return false;
	link->taking = false;
	link->rx.offset = 0;
	link->rx.body = ofi_body(&link->header);
	link->held = link->header.type <= OFI_READY;
	return link->held || begin(link);
}

static bool take_piece(struct ofi_link *link, size_t size)
{
	struct ofi_transfer *rx = &link->rx;

	if (size != rx->piece)
		return false;
	if (rx->bounced)
		ofi_scatter(rx, rx->offset, rx->bounce, size);
	rx->offset += size;
	/* A sign of life for the sender, during a long transfer. */
	if (rx->offset < rx->body && link->state == OFI_OPEN)
		link->owed |= 1U << OFI_ACK;
	return true;
}

static void finish(struct ofi_link *link)
{
	ofi_scatter(&link->rx, link->rx.body, link->in + OFI_HEADER_SIZE,
		    ofi_carried(&link->header));
	ofi_unpin(link->ia, &link->rx);
	if (link->header.type == OFI_ANSWER)
		ofi_request_answered(link);
	else
		ofi_respond_finish(link);
}

void ofi_received(struct ofi_link *link, size_t size)
{
	link->silent = 0;
	if (unlikely(!(link->rx.piece ? take_piece(link, size) : take_frame(link, size)))) {
		dapl_log(DAPL_LOG_CM, "link %p: the peer broke the protocol", (void *)link);
		ofi_link_close(link, DAPL_CM_BROKEN);
		return;
	}
	if (unlikely(link->held)) {
		ofi_link_notify(link);
		return;
	}

	if (link->rx.offset < link->rx.body) {
		expect_piece(link);
	} else {
		if (link->taking)
			finish(link);
		ofi_expect_frame(link);
	}
	ofi_pump(link);
}
