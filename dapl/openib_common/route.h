/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How scm and ucm address a peer and set up a queue pair for it: by LID on InfiniBand, by GID on
 * Ethernet. These are pure functions of a description of the local port.
 */
#ifndef OPENIB_COMMON_ROUTE_H
#define OPENIB_COMMON_ROUTE_H

#include "openib_common/compat.h"
#include "openib_common/settings.h"
#include "openib_common/verbs.h"
#include "openib_common/wire.h"

enum {
	ROUTE_GRH_SIZE = 40,
	ROUTE_MAX_GIDS = 256,
	ROUTE_FULL_MEMBER = 0x8000, /* the top bit of a P_Key */
};

struct route_gid {
	uint8_t gid[16];
	uint8_t index;
	uint8_t type; /* a verbs_gid_type */
};

struct route_port {
	const struct verbs_settings *settings;
	uint8_t number;
	bool ethernet;
	bool needs_grh; /* the device requires a GRH on every packet */
	uint16_t lid;
	uint16_t pkey; /* the one in use, or 0 if the table cannot be read */
	enum ibv_mtu active_mtu;
	struct route_gid gids[ROUTE_MAX_GIDS]; /* the valid ones, in order */
	size_t gid_count;
	const struct route_gid *gid; /* the one in use */
};

/*
 * DAPL_IB_GID_INDEX's GID if that is set. Otherwise the first of: RoCE v2 over IPv4, RoCE v2 over
 * global IPv6, the first in the table. NULL if there is none.
 */
const struct route_gid *route_choose_gid(const struct route_port *port);

/*
 * The GID to use once the table has changed. That is the one chosen at the open if the port has it,
 * at whatever index, since peers know us by it. Otherwise it is one of the same type and family.
 * NULL if there is none, as while an interface is being reconfigured.
 */
const struct route_gid *route_follow_gid(const struct route_port *port,
					 const struct route_gid *opened);

/*
 * The index of a P_Key in a table in host order, or -1. With `wanted` 0 it is the first partition
 * of which the port is a full member, because two limited members cannot talk to each other.
 */
int route_choose_pkey(const uint16_t *table, size_t count, uint16_t wanted);

/* The local MTU, and the one to use with a peer that sent `offered`. */
enum ibv_mtu route_local_mtu(const struct route_port *port);
enum ibv_mtu route_mtu(const struct route_port *port, uint8_t offered);

/* The address from the local GID `from` to a peer. A GID that is not known is all zeros. */
struct ibv_ah_attr route_address(const struct route_port *port, const struct route_gid *from,
				 uint16_t lid, const uint8_t gid[16]);

/* What our messages say about this port. The PSN is left 0. */
struct wire_extension route_extension(const struct route_port *port);

/* Whether a GID lies beyond an InfiniBand router. A LID means nothing outside its own subnet. */
bool route_other_subnet(const struct route_port *port, const uint8_t gid[16]);
#define ROUTE_OTHER_SUBNET "the peer is on another InfiniBand subnet, which only cma can reach"

/* Why the sender of a message could never exchange a packet with this port, or NULL. */
const char *route_mismatch(const struct route_port *port, const struct wire_message *from_peer);

/* The QP attributes of a reliable endpoint, given its peer's request or reply. */
struct verbs_link route_link(const struct route_port *port, const struct ibv_ah_attr *address,
			     const DAT_EP_ATTR *attr, const struct wire_message *from_peer);

/*
 * On Ethernet uDAPL 2.1's scm knows only the first GID, so the source block carries that, and the
 * alternate block offers a better one. A peer that can match the offer answers with one of its own.
 */
const struct route_gid *route_scm_gid(const struct route_port *port);
struct wire_block route_scm_offer(const struct route_port *port, const struct route_gid *gid);
/* The local GID that can reach the one offered; NULL if there is none, or no offer. */
const struct route_gid *route_scm_match(const struct route_port *port,
					const struct wire_block *offer);

/* A process that runs ucm: its handshake queue pair, and its LID (0 on Ethernet) or GID. */
struct route_peer {
	uint8_t gid[16];
	uint32_t qpn;
	uint16_t lid;
};

bool route_same_peer(const struct route_peer *a, const struct route_peer *b);

struct route_peer route_ucm_self(const struct route_port *port, uint32_t qpn);

struct wire_block route_ucm_block(const struct route_port *port, const struct route_peer *peer);

/* A peer's IA address: over IPv4 a sockaddr_in with a hint of the QPN, else an address block. */
union dapl_address route_ucm_address(const struct route_port *port, const struct route_peer *peer);

/*
 * The peer that a connect names. Its QPN is 0 if it must be looked up. False if this port cannot
 * use such an address.
 */
bool route_ucm_target(const struct route_port *port, const union dapl_address *address,
		      DAT_CONN_QUAL qualifier, struct route_peer *peer);
/* The same for an address block. */
bool route_ucm_peer(const struct route_port *port, const struct wire_block *block,
		    struct route_peer *peer);
/* The IPv4 address at which to look up that target. False if its address gives none. */
bool route_ucm_host(const struct route_port *port, const union dapl_address *address,
		    const struct route_peer *target, union dapl_address *host);

/* What ucm's blocks carry as the LID. */
uint16_t route_ucm_lid(const struct route_port *port, const struct route_peer *peer);

/* Finds the sender of a datagram. False if it was not addressed to the GID in use. */
bool route_ucm_sender(const struct route_port *port, const struct ibv_wc *wc,
		      const uint8_t grh[ROUTE_GRH_SIZE], struct route_peer *peer);

/* The IPv4 address in a GID, without a port. False if it holds none. */
bool route_gid_ipv4(const uint8_t gid[16], union dapl_address *address);
/* The same for the port's chosen GID, on Ethernet. */
bool route_own_ipv4(const struct route_port *port, union dapl_address *address);

#endif
