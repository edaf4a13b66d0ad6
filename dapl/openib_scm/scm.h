/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * scm does each handshake on a TCP connection. That stays open for as long as a reliable connection
 * does, so that each side learns when the other exits. All of this needs the IA locked.
 */
#ifndef OPENIB_SCM_SCM_H
#define OPENIB_SCM_SCM_H

#include "openib_common/channel.h"
#include "openib_common/route_adapter.h"

struct scm {
	struct dapl_ia *ia;
	struct route_adapter route;
	struct verbs_channel channel; /* only to hear of the device's removal; may be closed */
	bool one_interface;           /* listeners bind the IA's address, not every address */
};

enum scm_state {
	SCM_CONNECTING, /* active */
	SCM_REQUESTING,
	SCM_PENDING, /* passive */
	SCM_DECIDING,
	SCM_ACCEPTING,
	SCM_ROUTING, /* either side, finding the path to the peer's port */
	SCM_CONNECTED,
	SCM_CLOSED, /* nothing more is to be sent */
};

/* One TCP connection and its handshake. */
struct scm_id {
	struct scm *scm;
	struct dapl_conn *conn; /* NULL until a request is delivered */
	enum scm_state state;
	int fd;
	struct dapl_watch watch;
	uint16_t port, next_port; /* the one being tried; one to try if that refuses, or 0 */

	/* Until a request is delivered. */
	struct dapl_pending pending;
	union dapl_address from;

	/* Copies, since the port's table may change during the handshake. */
	struct route_gid first_gid, offered_gid;
	bool uses_offer; /* on RoCE, both sides use the GIDs that they offer */
	struct route_remote remote;
	struct wire_message message; /* ours until the request is sent, then the peer's */
	size_t received;
	uint8_t bytes[WIRE_MAX_SIZE + 1];
};

#define SCM_PORT_OFFSET 1000

/*
 * uDAPL 2.1 listens on the qualifier plus 1000. Where that is a port that needs privileges, or 0,
 * the first port is a substitute and the second is uDAPL 2.1's. Otherwise the second is 0.
 */
static inline void scm_ports(DAT_CONN_QUAL qualifier, uint16_t ports[2])
{
	uint16_t port = (uint16_t)(qualifier + SCM_PORT_OFFSET);
	bool reserved = port < IPPORT_RESERVED;

	ports[0] = reserved ? 61000 + port : port;
	ports[1] = reserved ? port : 0;
}

/* connect.c */
int scm_socket(void);
/* Takes over a socket that came to a service point. */
dapl_accepted_fn scm_on_accepted;
DAT_RETURN scm_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN scm_accept(struct dapl_conn *conn, const void *data, size_t size);
void scm_reject(struct dapl_conn *conn, const void *data, size_t size);
void scm_release(struct dapl_conn *conn);
void scm_exiting(struct dapl_ia *ia);

/* listen.c */
DAT_RETURN scm_listen(struct dapl_sp *sp);
void scm_unlisten(struct dapl_sp *sp);

#endif
