/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams. An address handle is a link, and a frame on it names any datagram endpoint of the
 * peer's IA. The link lasts until both sides have freed their handles.
 */
#include "ofi/ofi.h"

enum {
	PREFIX = 40, /* where a device would put the global route header */
};

static struct dapl_list *bucket_of(struct ofi_ia *ia, uint32_t qpn)
{
	return &ia->datagram_eps[qpn % OFI_DATAGRAM_BUCKETS];
}

void ofi_datagram_enrol(struct dapl_ep *ep)
{
	struct ofi_ep *own = ofi_ep(ep);

	if (!dapl_list_linked(&own->bucket_link))
		dapl_list_append(bucket_of(ofi_ia(ep->obj.ia), ep->obj.id), &own->bucket_link);
}

void ofi_datagram_drop_user(struct ofi_link *link)
{
	if (--link->users)
		return;
	ofi_owe(link, OFI_RELEASE);
	ofi_link_notify(link);
}

static struct dapl_wqe *take_oldest(struct ofi_ep *own)
{
	struct dapl_wqe *wqe = own->oldest;

	own->oldest = wqe->next;
	own->queued--;
	return wqe;
}

void ofi_datagram_withdraw(struct dapl_ep *ep)
{
	struct ofi_ep *own = ofi_ep(ep);

	dapl_list_remove(&own->bucket_link);
	dapl_list_remove(&own->sender_link);
	while (own->queued)
		ofi_datagram_drop_user(take_oldest(own)->datagram.ah);
}

/* A datagram for a peer that is gone is lost without a word, as on any network. */
static void send_one(struct ofi_link *link, struct dapl_wqe *wqe)
{
	struct ofi_header header = {
		.type = OFI_DATAGRAM,
		.flags = wqe->node.flags & DAPL_WQE_SOLICIT ? OFI_SOLICITED : 0,
		.length = wqe->dto.transfered_length,
		.key = wqe->datagram.qpn,
	};

	if (!link->ended) {
		if (!ofi_load(link, wqe)) {
			dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
			return;
		}
		ofi_send_frame(link, &header);
	}
	dapl_request_done(wqe);
}

static void send_queued(struct ofi_ep *own)
{
	while (own->queued && !dapl_list_linked(&own->sender_link)) {
		struct ofi_link *link = own->oldest->datagram.ah;

		if (link->busy && !link->ended) {
			dapl_list_append(&link->senders, &own->sender_link);
			return;
		}
		send_one(link, take_oldest(own));
		ofi_datagram_drop_user(link);
	}
}

void ofi_datagram_post(struct dapl_ep *ep, struct dapl_wqe *wqe)
{
	struct ofi_ep *own = ofi_ep(ep);
	struct ofi_link *link = wqe->datagram.ah;

	ofi_catch_up(link);
	link->users++;
	if (!own->queued++)
		own->oldest = wqe;
	send_queued(own);
}

void ofi_datagram_wake(struct ofi_link *link)
{
	while (!dapl_list_empty(&link->senders) && (!link->busy || link->ended))
		send_queued(
			container_of(dapl_list_pop(&link->senders), struct ofi_ep, sender_link));
}

static struct dapl_wqe *claim_at(struct ofi_ia *ia, uint32_t qpn)
{
	dapl_list_for_each(item, bucket_of(ia, qpn)) {
		struct dapl_ep *ep = container_of(item, struct ofi_ep, bucket_link)->core;

		if (ep->obj.id == qpn)
			return soft_recv_claim(soft_ep(ep));
	}
	return NULL;
}

void ofi_datagram_deliver(struct ofi_link *link)
{
	static const unsigned char prefix[PREFIX];
	const struct ofi_header *header = &link->header;
	struct dapl_wqe *wqe = claim_at(link->ia, header->key);
	uint32_t length = PREFIX + header->length;

	if (!wqe)
		return;
	if (length > wqe->dto.transfered_length) {
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_LENGTH);
		return;
	}
	if (!ofi_pin_work(&link->rx, wqe, length, DAT_MEM_PRIV_LOCAL_WRITE_FLAG)) {
		dapl_wqe_failed(wqe, DAT_DTO_ERR_LOCAL_PROTECTION);
		return;
	}
	ofi_scatter(&link->rx, 0, prefix, PREFIX);
	ofi_scatter(&link->rx, PREFIX, link->in + OFI_HEADER_SIZE, header->length);
	ofi_unpin(link->ia, &link->rx);
	if (header->flags & OFI_SOLICITED)
		dapl_recv_set_solicited(wqe);
	dapl_recv_done(wqe, length);
}
