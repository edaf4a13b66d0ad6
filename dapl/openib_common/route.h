/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How scm and ucm address a peer and set up a queue pair for it: by LID on InfiniBand, by GID on
 * Ethernet. These are pure functions of a description of the local port.
 */
#ifndef OPENIB_COMMON_ROUTE_H
#define OPENIB_COMMON_ROUTE_H

#include "openib_common/settings.h"
#include "openib_common/verbs.h"
#include "openib_common/wire.h"

enum {
	ROUTE_GRH_SIZE = 40,
	ROUTE_MAX_GIDS = 256,
};

struct route_gid {
	uint8_t gid[16];
	uint8_t index;
	uint8_t type; /* an ibv_gid_type */
};

struct route_port {
	const struct verbs_settings *settings;
	uint8_t number;
	bool ethernet;
	bool needs_grh; /* by the device's own demand */
	uint16_t lid;
	enum ibv_mtu active_mtu;
	struct route_gid gids[ROUTE_MAX_GIDS]; /* the valid ones, in order */
	size_t gid_count;
	const struct route_gid *gid; /* route_choose_gid()'s answer */
};

/* The setting's GID, else RoCE v2 over IPv4, over global IPv6, else the first. NULL for none. */
const struct route_gid *route_choose_gid(const struct route_port *port);

/* The index of the partition key in a table in host order, or -1. 0 asks for the first. */
int route_choose_pkey(const uint16_t *table, size_t count, uint16_t wanted);

/* The local MTU, and the one to use with a peer that sent `offered`. */
enum ibv_mtu route_local_mtu(const struct route_port *port);
enum ibv_mtu route_mtu(const struct route_port *port, uint8_t offered);

/* The way from the GID `from` to a peer. An unknown GID is all zeros. */
struct ibv_ah_attr route_address(const struct route_port *port, const struct route_gid *from,
				 uint16_t lid, const uint8_t gid[16]);

/* What a reliable endpoint settles on, given its peer's request or reply. */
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

struct route_peer route_ucm_self(const struct route_port *port, uint32_t qpn);

struct wire_block route_ucm_block(const struct route_port *port, const struct route_peer *peer);

/* A peer's IA address: over IPv4 a sockaddr_in with a hint of the QPN, else an address block. */
union dapl_address route_ucm_address(const struct route_port *port, const struct route_peer *peer);

/* The reverse. The QPN is 0 if an IPv4 address has no hint. False if it cannot be reached. */
bool route_ucm_target(const struct route_port *port, const union dapl_address *address,
		      struct route_peer *peer);

/* What ucm's blocks carry as the LID. */
uint16_t route_ucm_lid(const struct route_port *port, const struct route_peer *peer);

/* Who sent a datagram. False if it did not come to the chosen GID. */
bool route_ucm_sender(const struct route_port *port, const struct ibv_wc *wc,
		      const uint8_t grh[ROUTE_GRH_SIZE], struct route_peer *peer);

/* The IPv4 address in a GID, without a port. False if it holds none. */
bool route_gid_ipv4(const uint8_t gid[16], union dapl_address *address);
/* The same for the port's chosen GID, on Ethernet. */
bool route_own_ipv4(const struct route_port *port, union dapl_address *address);

#endif
