/* SPDX-License-Identifier: BSD-2-Clause */
/* IP addresses as programs and dat.conf give them. */
#ifndef DAPL_ADDRESS_H
#define DAPL_ADDRESS_H

#include "base/util.h"

#include <netinet/in.h>

union dapl_address {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Reads no more of `from` than its family calls for. False unless that is IPv4 or IPv6. */
bool dapl_address_copy(union dapl_address *to, const struct sockaddr *from);

socklen_t dapl_address_size(const union dapl_address *address);

/*
 * Whether a connect to it stays on this host, whichever that is: a loopback address, or 0.0.0.0.
 * A host's own name often resolves to one, and no RDMA device has one.
 */
bool dapl_address_means_this_host(const union dapl_address *address);

/*
 * The address in figures, without its port. An IPv6 address with flow information is how an
 * InfiniBand port and a QP on it are named, and is written so. Returns `text`.
 */
const char *dapl_address_text(const union dapl_address *address, char text[INET6_ADDRSTRLEN]);

/* The GID that RoCE gives an address: itself, mapped into IPv6. */
void dapl_address_gid(const union dapl_address *address, uint8_t gid[16]);

/* In host order. */
uint16_t dapl_address_port(const union dapl_address *address);
void dapl_address_set_port(union dapl_address *address, uint16_t port);

/* The port for a qualifier, as uDAPL's cma provider folds it. Neighbours stay distinct. */
uint16_t dapl_qualifier_port(DAT_CONN_QUAL qualifier);

/*
 * Finds the local address that the first word of `params` names: an interface, a numeric address,
 * a subnet such as 10.1.0.0/16, or a name of this host. Of several that commas separate, the first
 * that is usable counts. Only a name that begins with the host's own goes to a name service; others
 * must be in /etc/hosts. Fails with one of the DAPL_OPEN_* codes.
 */
DAT_RETURN dapl_address_of_params(union dapl_address *address, const char *params);

/* Why an open failed. Probing a dead entry is routine, so these are returned in silence. */
#define DAPL_OPEN_NO_DEVICE DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_DEVICE)
#define DAPL_OPEN_NO_INTERFACE DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED)
#define DAPL_OPEN_LINK_DOWN DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE)
#define DAPL_OPEN_NO_ADDRESS DAT_ERROR(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED)
#define DAPL_OPEN_NO_PERMISSION DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_NO_SUBTYPE)

#endif
