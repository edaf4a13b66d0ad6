/* SPDX-License-Identifier: BSD-2-Clause */
/* Making an endpoint's QP and bringing it to RTS. Each QP serves one connection; drain.c ends it.
 */
#include "openib_common/objects.h"

#include <errno.h>
#include <stdlib.h>

enum {
	/* A window of type 2 takes two entries to rebind. This many rebinds fit in a full queue. */
	REBIND_ROOM = 64,
	/* A queue that the device refuses is not shrunk below this many entries. */
	SMALLEST_QUEUE = 16,
	/* If memory was short it is not shrunk below this many, and the consumer is told why. */
	SMALLEST_QUEUE_IF_SHORT = 1024,
};

struct ibv_qp *verbs_ep_qp(struct dapl_ep *ep)
{
	return verbs_ep(ep)->qp;
}

static struct ibv_cq *cq_of(struct dapl_ep *ep, const struct dapl_wq *queue)
{
	if (queue->evd)
		return verbs_evd(queue->evd)->cq;
	return verbs_ep(ep)->probe.cq ? verbs_ep(ep)->probe.cq : verbs_ia(ep->obj.ia)->idle_cq;
}

static struct ibv_qp_cap wanted_sizes(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;
	const struct verbs_ia *verbs = verbs_ia(ia);
	DAT_COUNT sends = DAPL_MIN(ep->sq.depth, ia->attr.max_dto_per_ep);
	DAT_COUNT receives = DAPL_MIN(ep->rq.depth, ia->attr.max_dto_per_ep);
	DAT_COUNT rebinds = ia->port.ep_windows && !ep->datagram ? DAPL_MIN(sends, REBIND_ROOM) : 0;

	return (struct ibv_qp_cap){
		.max_send_wr =
			DAPL_MIN(sends + rebinds + VERBS_SPARE_SENDS, verbs->device.max_qp_wr),
		.max_recv_wr = verbs_ep_uses_srq(ep) ? 0 : DAPL_MAX(receives, 1),
		.max_send_sge = ep->sq.max_segments,
		.max_recv_sge = verbs_ep_uses_srq(ep) ? 0 : ep->rq.max_segments,
		.max_inline_data = ep->datagram ? verbs->traits.ud_inline : verbs->traits.rc_inline,
	};
}

/* Returns 0 with what was granted in `sizes`, or an errno. Some drivers refuse without one. */
static int try_create(struct dapl_ep *ep, struct ibv_qp_cap *sizes)
{
	struct ibv_qp_init_attr init = {
		.qp_context = ep,
		.send_cq = cq_of(ep, &ep->sq),
		.recv_cq = cq_of(ep, &ep->rq),
		.srq = verbs_ep_uses_srq(ep) ? verbs_srq(ep->srq)->srq : NULL,
		.cap = *sizes,
		.qp_type = ep->datagram ? IBV_QPT_UD : IBV_QPT_RC,
	};

	errno = 0;
	verbs_ep(ep)->qp = ibv_create_qp(verbs_pz(ep->pz)->pd, &init);
	if (!verbs_ep(ep)->qp)
		return errno ? errno : EINVAL;
	*sizes = init.cap;
	return 0;
}

static bool halve(uint32_t *depth, int error)
{
	uint32_t smallest =
		error == ENOMEM || error == EPERM ? SMALLEST_QUEUE_IF_SHORT : SMALLEST_QUEUE;

	if (*depth <= smallest)
		return false;
	*depth = DAPL_MAX(*depth / 2, smallest);
	return true;
}

/*
 * How deep a queue can be depends on the size of its entries, in ways that no attribute gives. So
 * the depths are halved until the device agrees, and the inline size is never given up. The send
 * queue goes first, because a receive queue that runs empty makes the peer wait or fail.
 */
static DAT_RETURN create_qp(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);
	const struct ibv_qp_cap wanted = wanted_sizes(ep);
	struct ibv_qp_cap sizes = wanted;

	for (int error; (error = try_create(ep, &sizes));) {
		if (halve(&sizes.max_send_wr, error))
			continue;
		if (!halve(&sizes.max_recv_wr, error))
			return verbs_pin_failure(error, "ibv_create_qp", 0, DAT_RESOURCE_TEP);
		sizes.max_send_wr = wanted.max_send_wr;
	}
	pair->qpn = pair->qp->qp_num;
	pair->send_depth = DAPL_MIN(sizes.max_send_wr, wanted.max_send_wr);
	pair->recv_depth = DAPL_MIN(sizes.max_recv_wr, wanted.max_recv_wr);
	pair->inline_size = DAPL_MIN(sizes.max_inline_data, wanted.max_inline_data);
	return DAT_SUCCESS;
}

/* Decides how posts will reach the device, now that the QP's sizes are known. */
static void choose_paths(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);
	bool reorders = verbs_ia(ep->obj.ia)->traits.reorders_reads;
	uint32_t send_room = pair->send_depth - VERBS_SPARE_SENDS;

	if (!reorders && pair->inline_size >= DAPL_INLINE_SIZE) {
		pair->direct_inline = pair->inline_size;
		pair->direct_length = UINT32_MAX;
	}
	pair->signal_period = DAPL_MAX(ep->sq.depth / 2, 1);
	if (send_room < (uint32_t)ep->sq.depth) {
		verbs_backlog_start(ep, false, send_room);
		pair->signal_period = DAPL_MAX(send_room / 4, 1);
	}
	if (pair->recv_depth < (uint32_t)ep->rq.depth)
		verbs_backlog_start(ep, true, pair->recv_depth);

	/*
	 * Every datagram signals, so that it is known when an address handle may be freed. So does
	 * every request on a device where one completion says nothing about the requests before it.
	 */
	if (ep->datagram || reorders)
		pair->signal_period = 1;
	pair->until_signal = pair->signal_period;
}

static DAT_RETURN make_bounce_buffers(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);
	struct verbs_bounce *bounce = &pair->bounce;
	bool device_reads_them = pair->inline_size < DAPL_INLINE_SIZE;

	if (!ep->sq.depth || (!device_reads_them && !pair->sq.room))
		return DAT_SUCCESS;
	bounce->size = DAPL_MAX(pair->inline_size, DAPL_INLINE_SIZE);

	size_t bytes = (size_t)ep->sq.depth * bounce->size;

	bounce->buffers = verbs_pages_alloc(bytes);
	if (!bounce->buffers)
		return DAPL_NO_MEMORY;
	if (!device_reads_them)
		return DAT_SUCCESS;
	bounce->mr = ibv_reg_mr(verbs_pz(ep->pz)->pd, bounce->buffers, bytes, 0);
	return bounce->mr ? DAT_SUCCESS
			  : verbs_pin_failure(errno, "ibv_reg_mr", bytes, DAT_RESOURCE_TEP);
}

void verbs_ep_destroy_qp(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);

	if (pair->qp) {
		/* Events that are read from now on will find no endpoint. */
		pair->qp->qp_context = NULL;
		ibv_destroy_qp(pair->qp);
	}
	if (pair->probe.cq)
		ibv_destroy_cq(pair->probe.cq);
	if (pair->bounce.mr)
		ibv_dereg_mr(pair->bounce.mr);
	verbs_pages_free(pair->bounce.buffers, (size_t)ep->sq.depth * pair->bounce.size);
}

int verbs_qp_set_state(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE | mask);
}

static DAT_RETURN initialise_qp(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct verbs_ia *verbs = verbs_ia(ia);
	struct ibv_qp *qp = verbs_ep(ep)->qp;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.qkey = VERBS_QKEY,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				   (ia->port.atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0),
		.pkey_index = verbs->pkey_index,
		.port_num = verbs->port_number,
	};
	int error =
		ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PORT | (verbs->iwarp ? 0 : IBV_QP_PKEY_INDEX) |
				      (ep->datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));

	verbs_ep(ep)->pkey_index = verbs->pkey_index;
	if (!error && ep->datagram)
		error = verbs_qp_set_state(qp, IBV_QPS_RTR, 0);
	if (!error && ep->datagram)
		error = verbs_qp_set_state(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	return error ? verbs_failure(error, "ibv_modify_qp", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

static DAT_RETURN reserve_cqs(struct dapl_ep *ep)
{
	const struct verbs_ep *pair = verbs_ep(ep);
	DAT_RETURN ret = verbs_evd_reserve(ep->sq.evd, pair->send_depth);

	if (ret != DAT_SUCCESS)
		return ret;
	ret = verbs_ep_uses_srq(ep) ? verbs_evd_add_srq_user(ep)
				    : verbs_evd_reserve(ep->rq.evd, pair->recv_depth);
	if (ret != DAT_SUCCESS)
		verbs_evd_reserve(ep->sq.evd, -(int64_t)pair->send_depth);
	return ret;
}

DAT_RETURN verbs_ep_attach(struct dapl_ep *ep)
{
	dapl_ia_assert_locked(ep->obj.ia);
	if (verbs_ia(ep->obj.ia)->lost)
		return DAPL_OPEN_NO_DEVICE;
	verbs_ep(ep)->ep = ep;

	DAT_RETURN ret = verbs_probe_init(ep);

	if (ret == DAT_SUCCESS)
		ret = create_qp(ep);
	if (ret == DAT_SUCCESS) {
		choose_paths(ep);
		ret = make_bounce_buffers(ep);
	}
	if (ret == DAT_SUCCESS)
		ret = initialise_qp(ep);
	if (ret == DAT_SUCCESS)
		ret = reserve_cqs(ep);
	if (ret != DAT_SUCCESS)
		verbs_ep_destroy_qp(ep);
	return ret;
}

int verbs_ep_connect(struct dapl_ep *ep, const struct verbs_link *link)
{
	struct dapl_ia *ia = ep->obj.ia;
	const struct verbs_ia *verbs = verbs_ia(ia);
	struct ibv_qp *qp = verbs_ep(ep)->qp;
	uint8_t delay = verbs->device.local_ca_ack_delay;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = link->address,
		.path_mtu = link->mtu,
		.pkey_index = verbs->pkey_index,
		.dest_qp_num = link->qpn,
		.rq_psn = link->receive_psn,
		.sq_psn = link->send_psn,
		.max_dest_rd_atomic = DAPL_MIN(link->reads_in, ia->attr.max_rdma_read_per_ep_in),
		/* With none allowed a read would wait for ever. With one, the peer refuses it. */
		.max_rd_atomic =
			DAPL_MIN(DAPL_MAX(link->reads_out, 1), ia->attr.max_rdma_read_per_ep_out),
		.min_rnr_timer = (uint8_t)ia->settings.rnr_timer,
		.rnr_retry = (uint8_t)ia->settings.rnr_retry,
		.retry_cnt = (uint8_t)verbs->settings.ack_retry,
		.timeout = link->ack_timeout ? DAPL_MAX(link->ack_timeout, delay) : 0,
	};
	/* The subnet manager may have moved the partition since the endpoint was made. */
	int moved = verbs_ep(ep)->pkey_index != verbs->pkey_index ? IBV_QP_PKEY_INDEX : 0;

	dapl_ia_assert_locked(ia);
	if (link->mtu_is_assumed)
		verbs_assume_mtu(verbs_ep(ep), 128U << link->mtu);
	verbs_ep(ep)->probe.peer_pid = link->peer_pid;

	int error = ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER | moved);

	if (error)
		return error;
	attr.qp_state = IBV_QPS_RTS;
	/* A QP cannot go back from RTR for another attempt, so a failure now breaks the connection.
	 */
	if (ibv_modify_qp(qp, &attr,
			  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC))
		dapl_ep_break(ep, "the adapter refused to move the QP to RTS");
	else
		dapl_ep_allow_requests(ep);
	return 0;
}

enum ibv_qp_state verbs_qp_state(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	return ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) ? IBV_QPS_UNKNOWN : attr.qp_state;
}

enum ibv_qp_state verbs_qp_resume(struct ibv_qp *qp)
{
	enum ibv_qp_state state = verbs_qp_state(qp);

	return state == IBV_QPS_SQE && verbs_qp_set_state(qp, IBV_QPS_RTS, 0) == 0 ? IBV_QPS_RTS
										   : state;
}

static void repair_datagram_qp(struct dapl_task *task)
{
	struct verbs_ep *pair = container_of(task, struct verbs_ep, repair_task);
	struct dapl_ep *ep = pair->ep;

	if (verbs_qp_resume(pair->qp) == IBV_QPS_RTS && !verbs_backlog_state(&pair->sq).closed &&
	    !verbs_backlog_state(&pair->rq).closed)
		return;
	dapl_datagram_ep_fail(ep);
	dapl_ia_async_event(ep->obj.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

void verbs_ep_failed(struct dapl_ep *ep, const char *cause)
{
	if (ep->datagram)
		dapl_defer(ep->obj.ia, &verbs_ep(ep)->repair_task, repair_datagram_qp);
	else
		dapl_ep_break(ep, cause);
}
