/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * scm shakes hands over a TCP connection, which then stays open for the life of a reliable
 * connection so that either side learns of the other's end. All of this needs the IA locked.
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
	SCM_DIALING, /* active */
	SCM_REQUESTING,
	SCM_GREETING, /* passive */
	SCM_DECIDING,
	SCM_ACCEPTING,
	SCM_ROUTING, /* either, with the peer's message in hand */
	SCM_CONNECTED,
	SCM_FINISHED, /* the peer needs to hear no more */
};

struct scm_link {
	struct scm *scm;
	struct dapl_conn *conn; /* NULL until a request is delivered */
	enum scm_state state;
	int fd;
	struct dapl_watch watch;
	uint16_t next_port; /* to dial if this one refuses, or 0 */

	/* Until a request is delivered. */
	struct dapl_pending pending;
	union dapl_address remote;

	const struct route_gid *offer; /* the local GID, if both sides use the ones they offer */
	struct route_far_end far;
	struct wire_message message; /* ours until the request is sent, then the peer's */
	size_t received;
	uint8_t bytes[WIRE_MAX_SIZE + 1];
};

/*
 * uDAPL 2.1 listens on the qualifier plus 1000. Where that is a port that needs privileges, or 0,
 * the first port is a substitute and the second is uDAPL 2.1's. Otherwise the second is 0.
 */
static inline void scm_ports(DAT_CONN_QUAL qualifier, uint16_t ports[2])
{
	uint16_t port = (uint16_t)(qualifier + 1000);
	bool reserved = port < IPPORT_RESERVED;

	ports[0] = reserved ? 61000 + port : port;
	ports[1] = reserved ? port : 0;
}

/* link.c */
int scm_socket(void);
/* Takes over a socket that came to a service point. */
dapl_accepted_fn scm_greet;
/* Counts and frees a link whose request has not been delivered. */
void scm_dismiss(struct scm_link *link, DAT_IA_COUNTERS counter);
DAT_RETURN scm_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN scm_accept(struct dapl_conn *conn, const void *data, size_t size);
void scm_reject(struct dapl_conn *conn, const void *data, size_t size);
void scm_release(struct dapl_conn *conn);

/* listen.c */
DAT_RETURN scm_listen(struct dapl_sp *sp);
void scm_unlisten(struct dapl_sp *sp);

#endif
