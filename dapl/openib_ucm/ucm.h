/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ucm sends all of an adapter's handshakes as datagrams through one QP, the CM QP.
 *
 *   provider.c   opens the adapter, follows changes of its port, and keeps the listeners
 *   connect.c    joins the core's connections to the state machine
 *   machine.c    the protocol, with no I/O
 *   cm_qp.c      sends and receives the messages
 *   resolver*.c  find a listener's CM QP from the IPv4 address of its host
 *
 * All of this needs the IA locked.
 */
#ifndef OPENIB_UCM_UCM_H
#define OPENIB_UCM_UCM_H

#include "openib_common/route_adapter.h"
#include "openib_ucm/cm_qp.h"
#include "openib_ucm/machine.h"
#include "openib_ucm/resolver.h"

struct ucm {
	struct dapl_ia *ia;
	struct route_adapter route;
	struct ucm_cm_qp cm_qp;
	struct ucm_resolver resolver;
	struct ucm_machine machine;
	struct dapl_timer timer; /* the machine's */
	void *listeners_by_port; /* a tsearch() tree */
	struct dapl_list listeners;
	struct dapl_list pending; /* requests that wait for a path back to their sender */
	unsigned pending_count;
};

/* provider.c: the service point that listens on a port, or NULL. */
struct dapl_sp *ucm_find_listener(struct ucm *ucm, uint16_t port);

/* connect.c */
extern const struct ucm_host ucm_machine_host;

DAT_RETURN ucm_cm_connect(struct dapl_conn *conn, const void *data, size_t size);
DAT_RETURN ucm_cm_accept(struct dapl_conn *conn, const void *data, size_t size);
void ucm_cm_reject(struct dapl_conn *conn, const void *data, size_t size);
void ucm_cm_release(struct dapl_conn *conn);
/* Tells the peer as a release would, but the release must still follow. */
void ucm_cm_hang_up(struct dapl_conn *conn);

void ucm_on_message(struct ucm_cm_qp *cm_qp, const struct route_peer *from,
		    const struct wire_message *message);
void ucm_on_send_room(struct ucm_cm_qp *cm_qp);
void ucm_drop_pending(struct ucm *ucm);

#endif
