/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/route.h"

#include <netinet/ip.h>
#include <string.h>

enum {
	GID_SIZE = 16,
	IPV4_AT = 12,         /* in a GID */
	OFFER_MAGIC = 0x4747, /* the same in either byte order */
	MAX_UNICAST_LID = 0xbfff,
	PREFIX_SIZE = 8,
	LEGACY_PSN = 1, /* uDAPL 2.1 starts every connection with this */
	/*
	 * An address block has its LID where a sockaddr has its port, and dat_ep_common_connect()
	 * needs the qualifier there. So an IA address repeats the LID in two unused bytes.
	 */
	SPARE_LID_AT = 24,
};

enum scope {
	LINK_LOCAL,
	GLOBAL_IPV6,
	IPV4,
};

static const uint8_t ipv4_prefix[IPV4_AT] = { [10] = 0xff, [11] = 0xff };
static const uint8_t default_prefix[PREFIX_SIZE] = { 0xfe, 0x80 };
static const uint8_t unknown_gid[GID_SIZE];

/* Starts the sin_zero of an IA address; the QPN follows. The last byte is a version. */
static const uint8_t hint_marker[4] = { 'u', 'c', 'm', 1 };

static enum scope scope_of(const uint8_t gid[GID_SIZE])
{
	if (memcmp(gid, ipv4_prefix, sizeof(ipv4_prefix)) == 0)
		return IPV4;
	return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80 ? LINK_LOCAL : GLOBAL_IPV6;
}

static bool is_known(const uint8_t gid[GID_SIZE])
{
	return memcmp(gid, unknown_gid, GID_SIZE) != 0;
}

static void set_ipv4(uint8_t gid[GID_SIZE], const void *address)
{
	memcpy(gid, ipv4_prefix, sizeof(ipv4_prefix));
	memcpy(gid + IPV4_AT, address, sizeof(struct in_addr));
}

bool route_gid_ipv4(const uint8_t gid[16], union dapl_address *address)
{
	memset(address, 0, sizeof(*address));
	address->in.sin_family = AF_INET;
	memcpy(&address->in.sin_addr, gid + IPV4_AT, sizeof(struct in_addr));
	return scope_of(gid) == IPV4;
}

static bool uses_ipv4(const struct route_port *port)
{
	return port->ethernet && scope_of(port->gid->gid) == IPV4;
}

bool route_own_ipv4(const struct route_port *port, union dapl_address *address)
{
	return uses_ipv4(port) && route_gid_ipv4(port->gid->gid, address);
}

static const struct route_gid *find_gid(const struct route_port *port, unsigned type,
					enum scope scope)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].type == type && scope_of(port->gids[i].gid) == scope)
			return &port->gids[i];
	return NULL;
}

const struct route_gid *route_choose_gid(const struct route_port *port)
{
	if (port->settings->gid_index >= 0) {
		for (size_t i = 0; i < port->gid_count; i++)
			if (port->gids[i].index == port->settings->gid_index)
				return &port->gids[i];
		return NULL;
	}

	const struct route_gid *gid = find_gid(port, VERBS_GID_ROCE_V2, IPV4);

	if (!gid)
		gid = find_gid(port, VERBS_GID_ROCE_V2, GLOBAL_IPV6);
	return gid || !port->gid_count ? gid : &port->gids[0];
}

static const struct route_gid *find_same_gid(const struct route_port *port,
					     const struct route_gid *gid)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].type == gid->type &&
		    memcmp(port->gids[i].gid, gid->gid, GID_SIZE) == 0)
			return &port->gids[i];
	return NULL;
}

const struct route_gid *route_follow_gid(const struct route_port *port,
					 const struct route_gid *opened)
{
	const struct route_gid *gid = find_same_gid(port, opened);

	if (!gid)
		gid = find_same_gid(port, port->gid);
	if (gid)
		return gid;
	gid = route_choose_gid(port);
	if (!gid || !port->ethernet)
		return gid;
	return gid->type == opened->type && scope_of(gid->gid) == scope_of(opened->gid) ? gid
											: NULL;
}

/* An entry whose low 15 bits are 0 is empty. */
static int default_pkey(const uint16_t *table, size_t count)
{
	int limited = -1;
	int full = -1;

	for (size_t i = 0; i < count; i++) {
		if (!(table[i] & ~ROUTE_FULL_MEMBER))
			continue;
		if (!(table[i] & ROUTE_FULL_MEMBER) && limited < 0)
			limited = (int)i;
		if (table[i] & ROUTE_FULL_MEMBER && full < 0)
			full = (int)i;
		/* Peers that use their first entry whatever it is can still talk to this one. */
		if (table[i] == (table[0] | ROUTE_FULL_MEMBER))
			return (int)i;
	}
	return full >= 0 ? full : DAPL_MAX(limited, 0);
}

int route_choose_pkey(const uint16_t *table, size_t count, uint16_t wanted)
{
	int same_partition = -1;

	if (!wanted)
		return default_pkey(table, count);
	for (size_t i = 0; i < count; i++) {
		if (table[i] == wanted)
			return (int)i;
		/* A partition is often named without its membership bit. */
		if (table[i] == (wanted | ROUTE_FULL_MEMBER) && table[i] != ROUTE_FULL_MEMBER)
			same_partition = (int)i;
	}
	return same_partition;
}

enum ibv_mtu route_local_mtu(const struct route_port *port)
{
	int64_t cap = port->settings->ib_mtu;
	enum ibv_mtu mtu = port->active_mtu;

	while (cap && mtu > IBV_MTU_256 && 128 << mtu > cap)
		mtu--;
	return mtu;
}

enum ibv_mtu route_mtu(const struct route_port *port, uint8_t offered)
{
	enum ibv_mtu local = route_local_mtu(port);

	if (!offered)
		offered = port->settings->ib_mtu ? local : IBV_MTU_2048;
	return DAPL_MIN(local, offered);
}

struct ibv_ah_attr route_address(const struct route_port *port, const struct route_gid *from,
				 uint16_t lid, const uint8_t gid[16])
{
	const struct verbs_settings *settings = port->settings;
	struct ibv_ah_attr address;

	memset(&address, 0, sizeof(address));
	address.port_num = port->number;
	address.sl = (uint8_t)settings->sl;
	address.dlid = port->ethernet ? 0 : lid;
	/* Some programs pass on the LID of an address but not its GID. */
	address.is_global =
		port->ethernet || port->needs_grh || (settings->global_routing && is_known(gid));
	if (address.is_global) {
		memcpy(address.grh.dgid.raw, gid, GID_SIZE);
		address.grh.sgid_index = from->index;
		address.grh.traffic_class = (uint8_t)settings->traffic_class;
		/* On Ethernet this is a time to live, and 0 would go nowhere. */
		address.grh.hop_limit = (uint8_t)DAPL_MAX(settings->hop_limit, port->ethernet);
	}
	return address;
}

struct wire_extension route_extension(const struct route_port *port)
{
	return (struct wire_extension){ .present = true,
					.ethernet = port->ethernet,
					.pkey = port->pkey };
}

/* The default prefix is link-local: it does not say which subnet a port is on. */
bool route_other_subnet(const struct route_port *port, const uint8_t gid[16])
{
	const uint8_t *own = port->gid->gid;

	return !port->ethernet && is_known(gid) && memcmp(gid, own, PREFIX_SIZE) != 0 &&
	       memcmp(gid, default_prefix, PREFIX_SIZE) != 0 &&
	       memcmp(own, default_prefix, PREFIX_SIZE) != 0;
}

const char *route_mismatch(const struct route_port *port, const struct wire_message *from_peer)
{
	const struct wire_extension *peer = &from_peer->extension;

	if (peer->present && peer->ethernet != port->ethernet)
		return "one side's adapter is on InfiniBand, and the other's is on Ethernet";
	if (route_other_subnet(port, from_peer->source.gid))
		return ROUTE_OTHER_SUBNET;
	if (port->ethernet || !peer->pkey || !port->pkey)
		return NULL;
	if ((peer->pkey ^ port->pkey) & ~ROUTE_FULL_MEMBER)
		return "the two sides use different partitions; set DAPL_IB_PKEY alike on both";
	if (!((peer->pkey | port->pkey) & ROUTE_FULL_MEMBER))
		return "both sides are limited members of their partition; see DAPL_IB_PKEY";
	return NULL;
}

static uint8_t read_depth(DAT_COUNT count)
{
	return (uint8_t)DAPL_MIN(count, UINT8_MAX);
}

struct verbs_link route_link(const struct route_port *port, const struct ibv_ah_attr *address,
			     const DAT_EP_ATTR *attr, const struct wire_message *from_peer)
{
	uint8_t reads_in = read_depth(attr->max_rdma_read_in);
	uint32_t psn = from_peer->extension.present ? from_peer->extension.psn : LEGACY_PSN;

	/* uDAPL 2.1's ucm, as the active side, posts as many reads as its own request allows. */
	if (from_peer->op == WIRE_REQ && from_peer->source_qpn)
		reads_in = DAPL_MAX(reads_in, from_peer->reads_in);
	return (struct verbs_link){
		.address = *address,
		.mtu = route_mtu(port, from_peer->mtu),
		.mtu_is_assumed = true,
		.qpn = from_peer->source.qpn,
		.send_psn = psn,
		.receive_psn = psn,
		.reads_in = reads_in,
		.reads_out = DAPL_MIN(read_depth(attr->max_rdma_read_out), from_peer->reads_in),
		.ack_timeout = (uint8_t)port->settings->ack_timer,
		.peer_pid = from_peer->extension.pid,
	};
}

const struct route_gid *route_scm_gid(const struct route_port *port)
{
	return port->ethernet ? &port->gids[0] : port->gid;
}

struct wire_block route_scm_offer(const struct route_port *port, const struct route_gid *gid)
{
	struct wire_block offer = { 0 };

	if (port->ethernet && gid) {
		offer.family = OFFER_MAGIC;
		offer.lid = gid->type;
		memcpy(offer.gid, gid->gid, GID_SIZE);
	}
	return offer;
}

const struct route_gid *route_scm_match(const struct route_port *port,
					const struct wire_block *offer)
{
	if (!port->ethernet || offer->family != OFFER_MAGIC)
		return NULL;
	if (port->gid->type == offer->lid && scope_of(port->gid->gid) == scope_of(offer->gid))
		return port->gid;
	return find_gid(port, offer->lid, scope_of(offer->gid));
}

bool route_same_peer(const struct route_peer *a, const struct route_peer *b)
{
	return a->qpn == b->qpn && a->lid == b->lid && memcmp(a->gid, b->gid, GID_SIZE) == 0;
}

struct route_peer route_ucm_self(const struct route_port *port, uint32_t qpn)
{
	struct route_peer self = { .qpn = qpn, .lid = port->ethernet ? 0 : port->lid };

	memcpy(self.gid, port->gid->gid, GID_SIZE);
	return self;
}

uint16_t route_ucm_lid(const struct route_port *port, const struct route_peer *peer)
{
	return port->ethernet ? port->gid->type : peer->lid;
}

struct wire_block route_ucm_block(const struct route_port *port, const struct route_peer *peer)
{
	struct wire_block block = { AF_INET6, route_ucm_lid(port, peer), peer->qpn,
				    .qp_type = WIRE_QP_UD };

	memcpy(block.gid, peer->gid, GID_SIZE);
	return block;
}

union dapl_address route_ucm_address(const struct route_port *port, const struct route_peer *peer)
{
	union dapl_address address;

	if (port->ethernet && route_gid_ipv4(peer->gid, &address)) {
		uint32_t qpn = htonl(peer->qpn);

		memcpy(address.in.sin_zero, hint_marker, sizeof(hint_marker));
		memcpy(address.in.sin_zero + sizeof(hint_marker), &qpn, sizeof(qpn));
		return address;
	}

	struct wire_block block = route_ucm_block(port, peer);

	address = wire_address_of_block(&block);
	memcpy((uint8_t *)&address + SPARE_LID_AT, &address.in6.sin6_port, sizeof(in_port_t));
	return address;
}

static void ipv4_target(const struct route_port *port, const union dapl_address *address,
			struct route_peer *peer)
{
	const unsigned char *hint = address->in.sin_zero;
	uint32_t qpn;

	if (dapl_address_means_this_host(address))
		memcpy(peer->gid, port->gid->gid, GID_SIZE);
	else
		dapl_address_gid(address, peer->gid);

	memcpy(&qpn, hint + sizeof(hint_marker), sizeof(qpn));
	if (memcmp(hint, hint_marker, sizeof(hint_marker)) == 0 && wire_is_qpn(ntohl(qpn)))
		peer->qpn = ntohl(qpn);
}

bool route_ucm_peer(const struct route_port *port, const struct wire_block *block,
		    struct route_peer *peer)
{
	*peer = (struct route_peer){ .qpn = block->qpn, .lid = port->ethernet ? 0 : block->lid };
	memcpy(peer->gid, block->gid, GID_SIZE);
	if (!wire_is_qpn(block->qpn))
		return false;
	if (port->ethernet)
		return is_known(block->gid) && block->lid == port->gid->type &&
		       (scope_of(block->gid) == IPV4) == (scope_of(port->gid->gid) == IPV4);
	return block->lid && block->lid <= MAX_UNICAST_LID &&
	       (!port->needs_grh || is_known(block->gid));
}

bool route_ucm_target(const struct route_port *port, const union dapl_address *address,
		      DAT_CONN_QUAL qualifier, struct route_peer *peer)
{
	if (address->sa.sa_family == AF_INET) {
		*peer = (struct route_peer){ 0 };
		if (uses_ipv4(port))
			ipv4_target(port, address, peer);
		return true;
	}

	struct wire_block block = wire_block_of_address(address);
	uint16_t spare_lid;

	memcpy(&spare_lid, (const uint8_t *)address + SPARE_LID_AT, sizeof(spare_lid));
	if (block.lid == qualifier && spare_lid)
		block.lid = ntohs(spare_lid);
	return route_ucm_peer(port, &block, peer);
}

bool route_ucm_host(const struct route_port *port, const union dapl_address *address,
		    const struct route_peer *target, union dapl_address *host)
{
	if (uses_ipv4(port))
		return route_gid_ipv4(target->gid, host);
	*host = *address;
	return address->sa.sa_family == AF_INET;
}

bool route_ucm_sender(const struct route_port *port, const struct ibv_wc *wc,
		      const uint8_t grh[ROUTE_GRH_SIZE], struct route_peer *peer)
{
	uint8_t dest[GID_SIZE];

	*peer = (struct route_peer){ .qpn = wc->src_qp, .lid = port->ethernet ? 0 : wc->slid };
	if (!(wc->wc_flags & IBV_WC_GRH))
		return peer->lid != 0;

	if (port->gid->type == VERBS_GID_ROCE_V2 && scope_of(port->gid->gid) == IPV4) {
		/*
		 * With RoCE v2 over IPv4, the 40 bytes end with an IPv4 header and are not a GRH.
		 */
		const uint8_t *header = grh + ROUTE_GRH_SIZE - sizeof(struct iphdr);

		set_ipv4(peer->gid, header + offsetof(struct iphdr, saddr));
		set_ipv4(dest, header + offsetof(struct iphdr, daddr));
	} else {
		memcpy(peer->gid, grh + offsetof(struct ibv_grh, sgid), GID_SIZE);
		memcpy(dest, grh + offsetof(struct ibv_grh, dgid), GID_SIZE);
	}
	return port->ethernet ? memcmp(dest, port->gid->gid, GID_SIZE) == 0 : peer->lid != 0;
}
