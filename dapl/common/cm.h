/* SPDX-License-Identifier: BSD-2-Clause */
/* What a connection manager reports to the core. All of it needs the IA locked. */
#ifndef DAPL_CM_H
#define DAPL_CM_H

#include "base/address.h"
#include "common/object/object.h"
#include "common/service.h"

#define DAPL_MAX_PRIVATE_DATA 256

struct dapl_private_data {
	size_t size;
	_Alignas(8) unsigned char bytes[DAPL_MAX_PRIVATE_DATA];
};

/* A service point of any of the three kinds. */
struct dapl_sp {
	struct dapl_object obj;
	void *cm; /* the connection manager's */
	DAT_CONN_QUAL qualifier;
	struct dapl_evd *evd;
	DAT_PSP_FLAGS flags;
	struct dapl_ep *ep; /* an RSP's */
	bool spent;         /* an RSP that has had its request */
	DAT_COMM comm;      /* a CSP's */
	union dapl_address address;
};

/* A handshake and, for a reliable endpoint, the connection that follows it. */
struct dapl_conn {
	void *cm; /* the connection manager's */
	struct dapl_ia *ia;
	struct dapl_ep *ep;        /* NULL until a request is accepted */
	union dapl_address remote; /* its port means nothing */
	DAT_CONN_QUAL qualifier;   /* the listener's */
	bool active;
	bool datagram;
	int64_t deadline; /* when the core will give up on the handshake */

	/* The core's own. */
	bool live; /* a release() is owed */
	DAT_PORT_QUAL remote_port;
	int64_t started, last_asked;
	unsigned slow_tries;
	struct dapl_timer timer;
	struct dapl_list link; /* in ep->handshakes */
	struct dapl_private_data request;
};

struct dapl_request {
	void *cm;
	union dapl_address remote;
	DAT_PORT_QUAL remote_port;
	bool datagram;
	const void *data;
	size_t size;
};

/* A peer asks to connect. NULL means that it cannot be taken: refuse it as if nobody listened. */
struct dapl_conn *dapl_cm_request(struct dapl_sp *sp, const struct dapl_request *request);

enum dapl_cm_event {
	DAPL_CM_ESTABLISHED, /* reliable endpoints only */
	DAPL_CM_REJECTED,    /* by the peer's consumer */
	DAPL_CM_REFUSED,     /* by anything else: no listener, or no room */
	DAPL_CM_UNREACHABLE,
	DAPL_CM_DISCONNECTED, /* the peer disconnected, gave up, or ended */
	DAPL_CM_BROKEN,
};

/*
 * `data` is the peer's, with ESTABLISHED on the active side and with REJECTED. Any event but
 * ESTABLISHED releases the connection before it returns, and may come before the accept.
 */
void dapl_cm_event(struct dapl_conn *conn, enum dapl_cm_event event, const void *data, size_t size);

/*
 * A datagram handshake succeeded; the connection is released before this returns. `ah` comes back
 * in sends from any endpoint of the PZ, and lastly in ah_free(). `data` is the acceptor's, on the
 * active side.
 */
void dapl_cm_resolved(struct dapl_conn *conn, void *ah, uint32_t qpn, const void *data,
		      size_t size);

#endif
