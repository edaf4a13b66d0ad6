/* SPDX-License-Identifier: BSD-2-Clause */
/* The CM QP: the UD queue pair that carries all of an IA's handshakes. It needs the IA locked. */
#ifndef OPENIB_UCM_CM_QP_H
#define OPENIB_UCM_CM_QP_H

#include "openib_common/route_cache.h"

struct ucm_cm_qp;

typedef void ucm_receive_fn(struct ucm_cm_qp *cm_qp, const struct route_peer *from,
			    const struct wire_message *message);
typedef void ucm_room_fn(struct ucm_cm_qp *cm_qp);

struct ucm_cm_qp {
	struct route_cache *cache;
	ucm_receive_fn *receive; /* is given only well-formed messages */
	ucm_room_fn *room;       /* is called when a full send queue has room again */

	struct ibv_comp_channel *channel;
	struct ibv_cq *receive_cq, *send_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct dapl_watch watch;
	struct dapl_task poll_task, repair;

	uint8_t *buffers; /* receive slots, send slots, then the overflow area */
	unsigned receive_depth, send_depth;
	uint64_t posted, completed; /* sends */
	struct route_ref *refs;     /* keep the address handles of sends alive */
	bool wants_room;
};

DAT_RETURN ucm_cm_qp_open(struct ucm_cm_qp *cm_qp, struct route_cache *cache, int64_t wanted_depth,
			  ucm_receive_fn *receive, ucm_room_fn *room);
/* Accepts a zeroed cm_qp. */
void ucm_cm_qp_close(struct ucm_cm_qp *cm_qp);

/* Resets the QP and brings it up with the current P_Key index. It keeps its number. */
void ucm_cm_qp_restart(struct ucm_cm_qp *cm_qp);

/* False if the send queue is full. A message that cannot go for any other reason is lost. */
bool ucm_cm_qp_send(struct ucm_cm_qp *cm_qp, const struct route_peer *to,
		    const struct wire_message *message);

/* Whether every send has completed. If not, room() is called when one does. */
bool ucm_cm_qp_drained(struct ucm_cm_qp *cm_qp);

#endif
