/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An EVD's completion queue. Completions move from it to the EVD's list under the EVD's lock, which
 * keeps them in order among threads. The CQ is sized for all the work that can be outstanding, not
 * by the EVD's length, so it cannot overrun unless the device's own limit is lower.
 */
#include "openib_common/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	BATCH = 16,
	FIRST_SIZE = 255,
	FIXED_SIZE = 4095, /* where a CQ cannot grow */
	BUCKETS = 1024,
};

static DAT_DTO_COMPLETION_STATUS dat_status(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return DAT_DTO_SUCCESS;
	case IBV_WC_WR_FLUSH_ERR:
		return DAT_DTO_ERR_FLUSHED;
	case IBV_WC_LOC_LEN_ERR:
		return DAT_DTO_ERR_LOCAL_LENGTH;
	case IBV_WC_LOC_QP_OP_ERR:
		return DAT_DTO_ERR_LOCAL_EP;
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_LOC_RDD_VIOL_ERR:
		return DAT_DTO_ERR_LOCAL_PROTECTION;
	case IBV_WC_MW_BIND_ERR:
		return DAT_RMR_OPERATION_FAILED;
	case IBV_WC_BAD_RESP_ERR:
		return DAT_DTO_ERR_BAD_RESPONSE;
	case IBV_WC_REM_ACCESS_ERR:
		return DAT_DTO_ERR_REMOTE_ACCESS;
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
	case IBV_WC_REM_INV_RD_REQ_ERR:
	case IBV_WC_REM_ABORT_ERR:
		return DAT_DTO_ERR_REMOTE_RESPONDER;
	case IBV_WC_RNR_RETRY_EXC_ERR:
	case IBV_WC_RESP_TIMEOUT_ERR:
		return DAT_DTO_ERR_RECEIVER_NOT_READY;
	default:
		return DAT_DTO_ERR_TRANSPORT;
	}
}

static struct dapl_ep **find_sharer(struct dapl_evd *evd, uint32_t qpn)
{
	struct dapl_ep **link = &verbs_evd(evd)->by_qpn[qpn % BUCKETS];

	while (*link && verbs_ep(*link)->qpn != qpn)
		link = &verbs_ep(*link)->next_by_qpn;
	return link;
}

/* Whatever became of a marker, each request before it has reported its own failure, or succeeded.
 */
static void marker_done(struct dapl_evd *evd, struct dapl_ep *ep)
{
	while (dapl_wqe_state(ep->sq.oldest) == DAPL_WQE_POSTED)
		dapl_request_done_locked(evd, ep->sq.oldest);
}

/*
 * Soft-iWARP completes a send or a write ahead of an earlier read. A fence would stop that, but
 * also its answers to the peer's reads. So the outcome waits in its slot for those before it.
 */
static void complete_in_turn(struct dapl_evd *evd, struct dapl_wqe *wqe,
			     DAT_DTO_COMPLETION_STATUS outcome)
{
	const unsigned known = 1U << 16; /* a post clears it with the rest of the status */
	bool failed = false;

	if (dapl_wqe_state(wqe) != DAPL_WQE_POSTED)
		return;

	struct dapl_ep *ep = dapl_wqe_ep(wqe);

	/* It also blames the endpoint for a request that our own disconnect cut off. */
	if (outcome == DAT_DTO_ERR_LOCAL_EP && dapl_ep_is_closing(ep))
		outcome = DAT_DTO_ERR_FLUSHED;
	wqe->dto.status = outcome | known;

	for (;;) {
		wqe = ep->sq.oldest;
		if (dapl_wqe_state(wqe) != DAPL_WQE_POSTED || !(wqe->dto.status & known))
			return;
		wqe->dto.status = failed ? DAT_DTO_ERR_FLUSHED : wqe->dto.status & ~known;
		failed = wqe->dto.status != DAT_DTO_SUCCESS;
		if (failed)
			dapl_wqe_failed_locked(evd, wqe, wqe->dto.status);
		else
			dapl_request_done_locked(evd, wqe);
	}
}

/* Soft-RoCE passes on the kernel's flag for an invalidation, which verbs reads as another. */
#define KERNEL_WITH_INV IBV_WC_IP_CSUM_OK
#define EXTRAS (IBV_WC_WITH_IMM | IBV_WC_WITH_INV | KERNEL_WITH_INV)

static bool invalidated(struct dapl_ia *ia, const struct ibv_wc *wc)
{
	bool soft_roce = verbs_ia(ia)->device.vendor_id == SOFT_ROCE_VENDOR;

	return wc->wc_flags & (soft_roce ? KERNEL_WITH_INV : IBV_WC_WITH_INV);
}

static void complete_receive(struct dapl_evd *evd, struct dapl_wqe *wqe, const struct ibv_wc *wc)
{
	/* The value is not swapped, in either direction, as uDAPL 2.1 does not swap it. */
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		dapl_recv_set_immediate(wqe, wc->imm_data, wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM);
	else if (invalidated(dapl_wqe_ep(wqe)->obj.ia, wc))
		dapl_recv_set_invalidated(wqe, wc->invalidated_rkey);
	dapl_recv_done_locked(evd, wqe, wc->byte_len);
}

/* Of a failed completion only the id, the status and the queue pair's number mean anything. */
static __attribute__((noinline)) void complete_other(struct dapl_evd *evd, const struct ibv_wc *wc)
{
	enum verbs_tag tag = wc->wr_id & VERBS_TAG_MASK;
	void *subject = dapl_pointer(wc->wr_id - tag);
	struct dapl_wqe *wqe = subject;

	if (tag == VERBS_MARKER) {
		if (subject)
			marker_done(evd, subject);
		return;
	}
	if (tag == VERBS_OVERTAKEN ||
	    (tag == VERBS_REQUEST && verbs_ep(dapl_wqe_ep(wqe))->unordered)) {
		complete_in_turn(evd, wqe, dat_status(wc->status));
		return;
	}
	if (tag == VERBS_SHARED) {
		struct dapl_ep *ep = *find_sharer(evd, wc->qp_num);

		if (!ep)
			return;
		dapl_srq_consume(ep, wqe);
	}

	if (wc->status == IBV_WC_SUCCESS) {
		complete_receive(evd, wqe, wc);
	} else if (dapl_wqe_state(wqe) == DAPL_WQE_POSTED) {
		struct dapl_ep *ep = dapl_wqe_ep(wqe);

		if (ep->datagram && !dapl_ep_is_closing(ep))
			verbs_ep_trouble(ep);
		dapl_wqe_failed_locked(evd, wqe, dat_status(wc->status));
	}
}

/* Unless reads are overtaken, whatever is ahead of a completion was suppressed and is done. */
DAPL_INLINE bool is_in_turn(struct dapl_wqe *request)
{
	struct dapl_ep *ep = dapl_wqe_ep(request);

	return likely(ep->sq.oldest == request) || !verbs_ep(ep)->unordered;
}

DAPL_INLINE void complete(struct dapl_evd *evd, const struct ibv_wc *wc)
{
	uint64_t id = wc->wr_id;
	bool good = likely(wc->status == IBV_WC_SUCCESS);

	VERBS_NOTE_COMPLETION(id);
	if (good && (id & VERBS_TAG_MASK) == VERBS_REQUEST) {
		if (is_in_turn(dapl_pointer(id)))
			dapl_request_done_locked(evd, dapl_pointer(id));
		else
			complete_other(evd, wc);
	} else if (good && likely(!(id & VERBS_RARE)) && likely(!(wc->wc_flags & EXTRAS))) {
		dapl_recv_done_locked(evd, dapl_pointer(id - VERBS_RECEIVE), wc->byte_len);
	} else {
		complete_other(evd, wc);
	}
}

DAPL_INLINE void collect_locked(struct dapl_evd *evd)
{
	struct ibv_wc batch[BATCH];
	const struct ibv_wc *wc = NULL;

	do {
		int left = ibv_poll_cq(verbs_evd(evd)->cq, BATCH, batch);

		/* A program that waits on latency finds one at a time, and is spared the loop. */
		if (left == 1) {
			complete(evd, batch);
			return;
		}
		for (wc = batch; left > 0; left--)
			complete(evd, wc++);
	} while (unlikely(wc == batch + BATCH));
}

void verbs_poll_locked(struct dapl_evd *evd)
{
	dapl_channel_polled(&verbs_evd(evd)->source);
	collect_locked(evd);
}

void xport_poll(struct dapl_evd *evd)
{
	dapl_evd_lock(evd);
	verbs_poll_locked(evd);
	dapl_evd_unlock(evd);
}

void verbs_collect(struct dapl_evd *evd)
{
	if (!evd)
		return;
	dapl_evd_lock(evd);
	collect_locked(evd);
	dapl_evd_unlock(evd);
}

static struct dapl_evd *evd_of(struct dapl_channel *source)
{
	return container_of(container_of(source, struct verbs_evd, source), struct dapl_evd, xport);
}

/* Arming for solicited completions is also the way to hear of failures alone, on most devices. */
static void arm(struct dapl_channel *source, bool eager)
{
	struct dapl_evd *evd = evd_of(source);
	struct verbs_evd *queue = verbs_evd(evd);
	bool failures_only = !eager && verbs_ia(evd->obj.ia)->failures_solicit;
	/* Arming for everything cannot be undone, so it waits for the first queue to set the mode.
	 */
	bool solicited_only = evd->solicited_queues == evd->queues;

	ibv_req_notify_cq(queue->cq, !queue->tight && (failures_only || solicited_only));
	verbs_collect(evd);
}

/* The channel of a removed device is always ready; this puts one in its place that never is. */
static void silence(int fd)
{
	int quiet = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (quiet < 0)
		return;
	dup3(quiet, fd, O_CLOEXEC);
	close(quiet);
}

static bool serve(struct dapl_channel *source)
{
	struct dapl_evd *evd = evd_of(source);
	struct verbs_evd *queue = verbs_evd(evd);
	struct ibv_cq *cq = NULL;
	void *context = NULL;
	bool announced = ibv_get_cq_event(queue->channel, &cq, &context) == 0;

	if (announced)
		ibv_ack_cq_events(cq, 1);
	else if (errno == EIO)
		silence(queue->channel->fd);

	/* Only the announcement tells that a receive was solicited, so such a CQ is always armed.
	 */
	if (announced && evd->solicited_queues) {
		arm(source, false);
		dapl_evd_solicit(evd);
	} else {
		verbs_collect(evd);
	}
	return false;
}

static DAT_RETURN create_queue(struct dapl_evd *evd)
{
	static const struct dapl_channel_ops ops = { arm, serve, 100 * DAPL_MS };
	struct verbs_ia *verbs = verbs_ia(evd->obj.ia);
	struct verbs_evd *queue = verbs_evd(evd);
	int size = verbs->resizes_cqs ? FIRST_SIZE : DAPL_MAX(evd->length, FIXED_SIZE);

	queue->channel = ibv_create_comp_channel(verbs->context);
	if (!queue->channel)
		return verbs_failure(errno, "ibv_create_comp_channel", DAT_RESOURCE_TEVD);
	fcntl(queue->channel->fd, F_SETFL, O_NONBLOCK);

	queue->cq = ibv_create_cq(verbs->context, DAPL_MIN(size, verbs->device.max_cqe), evd,
				  queue->channel, 0);
	if (!queue->cq)
		return verbs_pin_failure(errno, "ibv_create_cq", 0, DAT_RESOURCE_TEVD);
	return dapl_channel_init(&queue->source, evd->obj.ia, queue->channel->fd, &ops);
}

DAT_RETURN verbs_evd_init(struct dapl_evd *evd)
{
	DAT_RETURN ret = create_queue(evd);

	if (ret == DAT_SUCCESS)
		evd->channel = &verbs_evd(evd)->source;
	else
		verbs_evd_fini(evd);
	return ret;
}

void verbs_evd_fini(struct dapl_evd *evd)
{
	struct verbs_evd *queue = verbs_evd(evd);

	dapl_channel_fini(&queue->source);
	/* On a removed device the CQ cannot be destroyed, and so holds on to the channel. */
	if (queue->cq && ibv_destroy_cq(queue->cq))
		close(queue->channel->fd);
	else if (queue->channel)
		ibv_destroy_comp_channel(queue->channel);
	free(queue->by_qpn);
}

DAT_RETURN verbs_evd_reserve(struct dapl_evd *evd, int64_t change)
{
	if (!evd)
		return DAT_SUCCESS;

	struct verbs_ia *verbs = verbs_ia(evd->obj.ia);
	struct verbs_evd *queue = verbs_evd(evd);
	int64_t needed = queue->depth + change + (queue->sharers ? verbs->shared_depth : 0);
	int64_t size = queue->cq->cqe;

	if (change >= 0 && needed > size && size < verbs->device.max_cqe && verbs->resizes_cqs) {
		size = DAPL_MIN(DAPL_MAX(needed, 2 * size + 1), verbs->device.max_cqe);

		int error = ibv_resize_cq(queue->cq, (int)size);

		if (error)
			return verbs_pin_failure(error, "ibv_resize_cq", 0, DAT_RESOURCE_TEVD);
	}
	queue->depth += change;

	bool tight = needed > queue->cq->cqe;

	if (atomic_exchange(&queue->tight, tight) != tight)
		dapl_channel_subscribe(&queue->source, tight ? 1 : -1);
	if (change >= 0)
		arm(&queue->source, dapl_channel_is_eager(&queue->source));
	return DAT_SUCCESS;
}

DAT_RETURN verbs_evd_add_sharer(struct dapl_ep *ep)
{
	struct dapl_evd *evd = ep->rq.evd;
	struct verbs_evd *queue = verbs_evd(evd);

	if (!queue->by_qpn)
		queue->by_qpn = calloc(BUCKETS, sizeof(struct dapl_ep *));
	if (!queue->by_qpn)
		return DAPL_NO_MEMORY;

	dapl_evd_lock(evd);
	*find_sharer(evd, verbs_ep(ep)->qpn) = ep;
	dapl_evd_unlock(evd);
	queue->sharers++;

	DAT_RETURN ret = verbs_evd_reserve(evd, 0);

	if (ret != DAT_SUCCESS)
		verbs_evd_remove_sharer(ep);
	return ret;
}

void verbs_evd_remove_sharer(struct dapl_ep *ep)
{
	struct dapl_evd *evd = ep->rq.evd;

	dapl_evd_lock(evd);
	*find_sharer(evd, verbs_ep(ep)->qpn) = verbs_ep(ep)->next_by_qpn;
	dapl_evd_unlock(evd);
	verbs_evd(evd)->sharers--;
}
