/* SPDX-License-Identifier: BSD-2-Clause */
/* The datagram queue pair that carries an IA's handshakes. All of this needs the IA locked. */
#ifndef OPENIB_UCM_MAILBOX_H
#define OPENIB_UCM_MAILBOX_H

#include "openib_common/route_cache.h"

struct ucm_mailbox;

typedef void ucm_receive_fn(struct ucm_mailbox *mailbox, const struct route_peer *from,
			    const struct wire_message *message);
typedef void ucm_room_fn(struct ucm_mailbox *mailbox);

struct ucm_mailbox {
	struct route_cache *cache;
	ucm_receive_fn *receive; /* is given only well-formed messages */
	ucm_room_fn *room;       /* follows a send that found none */

	struct ibv_comp_channel *channel;
	struct ibv_cq *receive_cq, *send_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct dapl_watch watch;
	struct dapl_task backlog, repair;

	uint8_t *buffers; /* the receives', the sends', then the overflow */
	unsigned receive_depth, send_depth;
	uint64_t posted, completed; /* sends */
	struct route_claim *claims; /* keep the address handles of sends alive */
	bool wants_room;
};

DAT_RETURN ucm_mailbox_open(struct ucm_mailbox *mailbox, struct route_cache *cache,
			    ucm_receive_fn *receive, ucm_room_fn *room);
/* Accepts a zeroed mailbox. */
void ucm_mailbox_close(struct ucm_mailbox *mailbox);

/* False if the send queue is full. A message that cannot go for any other reason is lost. */
bool ucm_mailbox_send(struct ucm_mailbox *mailbox, const struct route_peer *to,
		      const struct wire_message *message);

/* Whether every send has completed. If not, room() is called when one does. */
bool ucm_mailbox_drained(struct ucm_mailbox *mailbox);

#endif
