/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's queue pair, from its making to its last completion. Each serves one connection. */
#include "openib_common/objects.h"

#include <errno.h>

/* A window of type 2 takes two entries to rebind. This many rebinds fit in a full queue. */
#define REBIND_ROOM 64

/* Longest wait for a flush, which takes a working device microseconds. */
#define FLUSH_WAIT DAPL_SECOND
/* Longest wait for requests on a queue pair that cannot safely be flushed. */
#define SETTLE_WAIT (20 * DAPL_MS)

struct ibv_qp *verbs_ep_qp(struct dapl_ep *ep)
{
	return verbs_ep(ep)->qp;
}

static bool is_sharer(const struct dapl_ep *ep)
{
	return ep->srq && ep->rq.evd;
}

static struct ibv_cq *cq_of(struct dapl_ep *ep, const struct dapl_wq *queue)
{
	return queue->evd ? verbs_evd(queue->evd)->cq : verbs_ia(ep->obj.ia)->idle_cq;
}

static uint32_t send_depth(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;
	DAT_COUNT depth = ep->sq.depth;
	DAT_COUNT rebinds = ia->port.ep_windows && !ep->datagram ? DAPL_MIN(depth, REBIND_ROOM) : 0;

	return DAPL_MIN(depth + rebinds + VERBS_SPARE_SENDS, verbs_ia(ia)->device.max_qp_wr);
}

/* No attribute gives a device's inline limit, which also varies with the queue's shape. */
static DAT_RETURN create_qp(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);
	uint32_t size =
		(uint32_t)DAPL_MAX(verbs_ia(ep->obj.ia)->settings.max_inline, DAPL_INLINE_SIZE);

	for (;;) {
		struct ibv_qp_init_attr init = {
			.qp_context = ep,
			.send_cq = cq_of(ep, &ep->sq),
			.recv_cq = cq_of(ep, &ep->rq),
			.srq = is_sharer(ep) ? verbs_srq(ep->srq)->srq : NULL,
			.cap = { .max_send_wr = pair->send_depth,
				 .max_recv_wr = is_sharer(ep) ? 0 : DAPL_MAX(ep->rq.depth, 1),
				 .max_send_sge = ep->sq.max_segments,
				 .max_recv_sge = is_sharer(ep) ? 0 : ep->rq.max_segments,
				 .max_inline_data = size },
			.qp_type = ep->datagram ? IBV_QPT_UD : IBV_QPT_RC,
		};

		pair->qp = ibv_create_qp(verbs_pz(ep->pz)->pd, &init);
		if (pair->qp) {
			pair->qpn = pair->qp->qp_num;
			pair->inline_size = DAPL_MIN(size, init.cap.max_inline_data);
			return DAT_SUCCESS;
		}
		if (!size || (errno != EINVAL && errno != ENOMEM))
			return verbs_pin_failure(errno, "ibv_create_qp", 0, DAT_RESOURCE_TEP);
		size = size > DAPL_INLINE_SIZE ? DAPL_MAX(size / 2, DAPL_INLINE_SIZE) : size - 16;
	}
}

static int set_state(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE | mask);
}

static int prepare_qp(struct dapl_ep *ep)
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

	if (!error && ep->datagram)
		error = set_state(qp, IBV_QPS_RTR, 0);
	if (!error && ep->datagram)
		error = set_state(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	return error;
}

static DAT_RETURN reserve_cqs(struct dapl_ep *ep)
{
	int64_t sends = verbs_ep(ep)->send_depth;
	DAT_RETURN ret = verbs_evd_reserve(ep->sq.evd, sends);

	if (ret != DAT_SUCCESS)
		return ret;
	ret = is_sharer(ep) ? verbs_evd_add_sharer(ep)
			    : verbs_evd_reserve(ep->rq.evd, ep->rq.depth);
	if (ret != DAT_SUCCESS)
		verbs_evd_reserve(ep->sq.evd, -sends);
	return ret;
}

DAT_RETURN verbs_ep_attach(struct dapl_ep *ep)
{
	struct verbs_ep *pair = verbs_ep(ep);

	if (verbs_ia(ep->obj.ia)->lost)
		return DAPL_OPEN_NO_DEVICE;
	pair->ep = ep;
	pair->unordered = verbs_ia(ep->obj.ia)->device.vendor_id == SOFT_IWARP_VENDOR;
	pair->send_depth = send_depth(ep);
	/*
	 * Every datagram signals, so that it is known when an address handle may go. So does every
	 * request for which a later completion cannot speak.
	 */
	pair->signal_period = ep->datagram || pair->unordered ? 1 : DAPL_MAX(ep->sq.depth / 2, 1);
	pair->until_signal = pair->signal_period - 1;

	DAT_RETURN ret = create_qp(ep);

	if (ret != DAT_SUCCESS)
		return ret;

	int error = prepare_qp(ep);

	ret = error ? verbs_failure(error, "ibv_modify_qp", DAT_RESOURCE_TEP) : reserve_cqs(ep);
	if (ret != DAT_SUCCESS)
		ibv_destroy_qp(pair->qp);
	return ret;
}

int verbs_ep_connect(struct dapl_ep *ep, const struct verbs_link *link)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct ibv_qp *qp = verbs_ep(ep)->qp;
	uint8_t delay = verbs_ia(ia)->device.local_ca_ack_delay;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = link->address,
		.path_mtu = link->mtu,
		.dest_qp_num = link->qpn,
		.rq_psn = link->receive_psn,
		.sq_psn = link->send_psn,
		.max_dest_rd_atomic = DAPL_MIN(link->reads_in, ia->attr.max_rdma_read_per_ep_in),
		/* With none allowed a read would wait for ever; this way the peer refuses it. */
		.max_rd_atomic =
			DAPL_MIN(DAPL_MAX(link->reads_out, 1), ia->attr.max_rdma_read_per_ep_out),
		.min_rnr_timer = (uint8_t)ia->settings.rnr_timer,
		.rnr_retry = (uint8_t)ia->settings.rnr_retry,
		.retry_cnt = (uint8_t)verbs_ia(ia)->settings.ack_retry,
		.timeout = link->ack_timeout ? DAPL_MAX(link->ack_timeout, delay) : 0,
	};
	int error = ibv_modify_qp(qp, &attr,
				  IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					  IBV_QP_MIN_RNR_TIMER);

	if (error)
		return error;
	attr.qp_state = IBV_QPS_RTS;
	/* Halfway there is no going back to try again, so a failure now breaks the connection. */
	if (ibv_modify_qp(qp, &attr,
			  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC))
		dapl_ep_break(ep, NULL);
	return 0;
}

enum ibv_qp_state verbs_qp_resume(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	if (ibv_query_qp(qp, &attr, IBV_QP_STATE, &init))
		return IBV_QPS_UNKNOWN;
	return attr.qp_state == IBV_QPS_SQE && set_state(qp, IBV_QPS_RTS, 0) == 0 ? IBV_QPS_RTS
										  : attr.qp_state;
}

static void repair(struct dapl_task *task)
{
	struct verbs_ep *pair = container_of(task, struct verbs_ep, repair_task);
	struct dapl_ep *ep = pair->ep;

	if (verbs_qp_resume(pair->qp) == IBV_QPS_RTS)
		return;
	dapl_datagram_ep_fail(ep);
	dapl_ia_async_event(ep->obj.ia, DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
}

void verbs_ep_trouble(struct dapl_ep *ep)
{
	if (ep->datagram)
		dapl_defer(ep->obj.ia, &verbs_ep(ep)->repair_task, repair);
	else
		dapl_ep_break(ep, NULL);
}

/* Whether the last request that the device was given may finish without a word. */
static bool ends_unsignalled(struct dapl_ep *ep)
{
	struct dapl_wq *queue = &ep->sq;
	bool suppressed = false;

	if (!queue->evd || verbs_ep(ep)->signal_period == 1)
		return false;
	dapl_evd_lock(queue->evd);
	const struct dapl_wqe *wqe = queue->oldest;
	for (DAT_COUNT i = 0; i < queue->depth && dapl_wqe_state(wqe) == DAPL_WQE_POSTED; i++) {
		suppressed = wqe->node.flags & DAPL_WQE_SUPPRESS;
		wqe = wqe->next;
	}
	dapl_evd_unlock(queue->evd);
	return suppressed;
}

void verbs_ep_drain(struct dapl_ep *ep)
{
	if (ends_unsignalled(ep))
		verbs_post_nothing(verbs_ep(ep)->qp, (uintptr_t)ep + VERBS_MARKER,
				   IBV_SEND_SIGNALED);
}

static bool device_has_requests(struct dapl_wq *queue)
{
	if (!queue->evd)
		return false;
	verbs_collect(queue->evd);

	dapl_evd_lock(queue->evd);
	bool posted = dapl_wqe_state(queue->oldest) == DAPL_WQE_POSTED;
	dapl_evd_unlock(queue->evd);
	return posted;
}

/* Only the device can tell the suppressed requests that succeeded from those that did not. */
static void settle_requests(struct dapl_ep *ep, int64_t patience)
{
	int64_t deadline = dapl_now() + patience;

	verbs_ep_drain(ep);
	for (unsigned rounds = 0; device_has_requests(&ep->sq) && dapl_now() < deadline;)
		dapl_backoff(&rounds);
}

static bool flush_could_overrun(struct dapl_wq *queue)
{
	if (!queue->evd || !verbs_evd(queue->evd)->tight)
		return false;

	DAT_COUNT held = dapl_wq_count(queue);

	/* The CQ may be the other queue's too, and other endpoints go on. */
	return held > verbs_evd(queue->evd)->cq->cqe / 4;
}

static void collect_both(struct dapl_ep *ep)
{
	verbs_collect(ep->sq.evd);
	verbs_collect(ep->rq.evd);
}

static void quiesce(struct dapl_ep *ep)
{
	struct ibv_qp *qp = verbs_ep(ep)->qp;

	if (flush_could_overrun(&ep->sq) || flush_could_overrun(&ep->rq)) {
		/* Destroying a queue pair completes nothing, and the core flushes what is left. */
		settle_requests(ep, SETTLE_WAIT);
	} else if (set_state(qp, IBV_QPS_ERR, 0) == 0) {
		/* On iWARP a request that came after the peer's close may never be flushed. */
		settle_requests(ep, verbs_ia(ep->obj.ia)->iwarp ? SETTLE_WAIT : FLUSH_WAIT);
		if (is_sharer(ep))
			verbs_await_last_wqe(ep);
	}
}

void verbs_ep_detach(struct dapl_ep *ep, bool used)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct verbs_ep *pair = verbs_ep(ep);

	collect_both(ep);
	if (used && !verbs_ia(ia)->lost)
		quiesce(ep);

	/* Some drivers discard a queue pair's completions along with it, and some leave them. */
	collect_both(ep);
	pair->qp->qp_context = NULL;
	ibv_destroy_qp(pair->qp);
	collect_both(ep);

	if (is_sharer(ep))
		verbs_evd_remove_sharer(ep);
	else if (ep->rq.depth)
		verbs_evd_reserve(ep->rq.evd, -ep->rq.depth);
	verbs_evd_reserve(ep->sq.evd, -(int64_t)pair->send_depth);
	dapl_task_cancel(ia, &pair->arrival_task);
	dapl_task_cancel(ia, &pair->repair_task);
}
