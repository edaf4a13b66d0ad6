/* SPDX-License-Identifier: BSD-2-Clause */
/* Delivering datagrams. Any peer may send to any datagram endpoint of the adapter. */
#include "soft/soft.h"

#include <netinet/ip6.h>

/* InfiniBand's global route header (GRH) has the layout of IPv6's, and this next header. */
enum {
	NEXT_HEADER_IBA = 0x1b
};

/* The link that points at the endpoint with this number, or at NULL. */
static struct soft_ep **find(struct soft_ia *adapter, uint32_t qpn)
{
	struct soft_ep **link = &adapter->datagram_eps[qpn % SOFT_DATAGRAM_BUCKETS];

	dapl_assert_locked(&adapter->datagram_lock);
	while (*link && (*link)->ep->obj.id != qpn)
		link = &(*link)->next_in_bucket;
	return link;
}

void soft_datagram_enable(struct dapl_ep *ep)
{
	struct soft_ia *adapter = soft_ia(ep->obj.ia);

	dapl_lock(&adapter->datagram_lock);
	*find(adapter, ep->obj.id) = soft_ep(ep);
	dapl_unlock(&adapter->datagram_lock);
}

void soft_datagram_disable(struct dapl_ep *ep)
{
	struct soft_ia *adapter = soft_ia(ep->obj.ia);

	dapl_lock(&adapter->datagram_lock);
	struct soft_ep **link = find(adapter, ep->obj.id);
	if (*link)
		*link = (*link)->next_in_bucket;
	dapl_unlock(&adapter->datagram_lock);
}

static void deliver(struct soft_ep *self, const struct ip6_hdr *grh, const void *data,
		    uint32_t length, unsigned flags)
{
	uint32_t total = sizeof(*grh) + length;

	/* A datagram does not wait for a receive. */
	self->recv = soft_recv_claim(self);
	if (self->recv && soft_recv_begin(self, total) == DAT_DTO_SUCCESS &&
	    soft_recv_place(self, 0, grh, sizeof(*grh)) == DAT_DTO_SUCCESS &&
	    soft_recv_place(self, sizeof(*grh), data, length) == DAT_DTO_SUCCESS)
		soft_recv_finish(self, total, flags, 0);
}

void soft_datagram_deliver(struct dapl_ia *ia, uint32_t qpn, const uint8_t source_gid[16],
			   const void *data, uint32_t length, bool solicited)
{
	struct soft_ia *adapter = soft_ia(ia);
	struct ip6_hdr grh = { 0 };

	grh.ip6_vfc = 6 << 4;
	grh.ip6_plen = htons((uint16_t)length);
	grh.ip6_nxt = NEXT_HEADER_IBA;
	memcpy(&grh.ip6_src, source_gid, sizeof(grh.ip6_src));
	memcpy(&grh.ip6_dst, ia->port.gid, sizeof(grh.ip6_dst));

	dapl_lock(&adapter->datagram_lock);
	struct soft_ep *self = *find(adapter, qpn);
	if (self)
		deliver(self, &grh, data, length, solicited ? SOFT_SOLICITED : 0);
	dapl_unlock(&adapter->datagram_lock);
}
