/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Turning CQEs into completed WQEs. A CQ is polled under its EVD's lock, which keeps the events in
 * order when several threads poll at once.
 */
#include "openib_common/objects.h"

/* CQEs taken in one call. */
#define BATCH 16

/* The kernel's flag for an invalidation has the value that libibverbs gives to another flag. */
#define RAW_WITH_INV IBV_WC_IP_CSUM_OK
#define RECEIVE_EXTRAS (IBV_WC_WITH_IMM | IBV_WC_WITH_INV | RAW_WITH_INV)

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

/*
 * For a device that completes a send or a write ahead of an earlier read. A fence would stop that
 * on Soft-iWARP, but would also stop its answers to the peer's reads. So each outcome is kept in
 * its WQE until those before it are known.
 */
static void complete_in_order(struct dapl_evd *evd, struct dapl_wqe *wqe,
			      DAT_DTO_COMPLETION_STATUS outcome)
{
	const unsigned known = 1U << 16; /* a post clears this with the rest of the status */
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	bool failed = false;

	/* Soft-iWARP blames the endpoint for a request that our own disconnect cut off. */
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

static void complete_receive(struct dapl_evd *evd, struct dapl_wqe *wqe, const struct ibv_wc *wc)
{
	bool raw = verbs_ia(evd->obj.ia)->traits.raw_invalidate_flag;

	/* Immediate data is not byte-swapped, in either direction, because uDAPL 2.1's is not. */
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		dapl_recv_set_immediate(wqe, wc->imm_data, wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM);
	else if (wc->wc_flags & (raw ? RAW_WITH_INV : IBV_WC_WITH_INV))
		dapl_recv_set_invalidated(wqe, wc->invalidated_rkey);
	dapl_recv_done_locked(evd, wqe, wc->byte_len);
}

static void complete_failure(struct dapl_evd *evd, struct dapl_wqe *wqe, const struct ibv_wc *wc)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	bool tracked = (wc->wr_id & VERBS_TAG_MASK) == VERBS_TRACKED_REQUEST;
	uint32_t untried_mtu = tracked ? (uint32_t)wqe->xport[1] : 0;

	if (ep->datagram && !dapl_ep_is_closing(ep))
		verbs_ep_failed(ep, NULL);
	dapl_wqe_failed_locked(evd, wqe, dat_status(wc->status));
	if (wc->status == IBV_WC_RETRY_EXC_ERR && untried_mtu)
		dapl_warn(
			ep->obj.ia,
			"that was the connection's first request to need an MTU of %u. If the peer "
			"is alive, a link on the path has less: set DAPL_IB_MTU to the smallest",
			untried_mtu);
}

/* Gives an SRQ's buffer to the endpoint that took it. False if that has gone. */
static bool consume(struct dapl_evd *evd, struct dapl_wqe *wqe, const struct ibv_wc *wc)
{
	struct dapl_ep *ep = verbs_evd_find_srq_user(evd, wc->qp_num);

	if (ep)
		dapl_srq_consume(ep, wqe);
	return ep;
}

/* If the CQE reports a failure, only its id, status, vendor_err and QP number mean anything. */
static __attribute__((noinline)) void complete_other(struct dapl_evd *evd, const struct ibv_wc *wc)
{
	enum verbs_tag tag = wc->wr_id & VERBS_TAG_MASK;
	void *subject = dapl_pointer(wc->wr_id - tag);
	struct dapl_wqe *wqe = subject;
	bool succeeded = wc->status == IBV_WC_SUCCESS;

	if (!succeeded && wc->status != IBV_WC_WR_FLUSH_ERR)
		dapl_log(DAPL_LOG_DTO, "QP %#x: %s, vendor error %#x", wc->qp_num,
			 ibv_wc_status_str(wc->status), wc->vendor_err);
	if (tag == VERBS_MARKER) {
		if (subject)
			verbs_marker_done(evd, subject);
		return;
	}
	if (tag == VERBS_PROBE) {
		verbs_probe_done(subject, wc->status);
		return;
	}
	if (tag == VERBS_SHARED && !consume(evd, wqe, wc))
		return;
	/* A driver may flush a suppressed request that a later completion has already ended. */
	if (dapl_wqe_state(wqe) != DAPL_WQE_POSTED)
		return;
	if (tag == VERBS_TRACKED_REQUEST || tag == VERBS_TRACKED_RECEIVE)
		verbs_backlog_completed(wqe, succeeded);

	if (tag == VERBS_TRACKED_REQUEST && verbs_ia(evd->obj.ia)->traits.reorders_reads)
		complete_in_order(evd, wqe, dat_status(wc->status));
	else if (!succeeded)
		complete_failure(evd, wqe, wc);
	else if (tag == VERBS_TRACKED_REQUEST)
		dapl_request_done_locked(evd, wqe);
	else
		complete_receive(evd, wqe, wc);
}

DAPL_INLINE bool is_plain_request(const struct ibv_wc *wc)
{
	return likely(wc->status == IBV_WC_SUCCESS) &&
	       (wc->wr_id & VERBS_TAG_MASK) == VERBS_REQUEST;
}

DAPL_INLINE bool is_plain_receive(const struct ibv_wc *wc, enum verbs_tag tag)
{
	return likely(wc->status == IBV_WC_SUCCESS) && !((wc->wr_id - tag) & VERBS_TAG_MASK) &&
	       likely(!(wc->wc_flags & RECEIVE_EXTRAS));
}

static __attribute__((noinline, flatten)) void complete_shared(struct dapl_evd *evd,
							       const struct ibv_wc *wc)
{
	struct dapl_wqe *wqe = dapl_pointer(wc->wr_id - VERBS_SHARED);

	if (likely(consume(evd, wqe, wc)))
		dapl_recv_done_locked(evd, wqe, wc->byte_len);
}

DAPL_INLINE int poll_batch(struct dapl_evd *evd, struct ibv_wc batch[BATCH])
{
	return ibv_poll_cq(verbs_evd(evd)->cq, BATCH, batch);
}

static __attribute__((noinline)) void complete_batch(struct dapl_evd *evd, const struct ibv_wc *wc,
						     int count)
{
	do {
		VERBS_NOTE_COMPLETION(wc->wr_id);
		if (is_plain_request(wc))
			dapl_request_done_locked(evd, dapl_pointer(wc->wr_id));
		else if (likely(is_plain_receive(wc, VERBS_RECEIVE)))
			dapl_recv_done_locked(evd, dapl_pointer(wc->wr_id - VERBS_RECEIVE),
					      wc->byte_len);
		else if (is_plain_receive(wc, VERBS_SHARED))
			complete_shared(evd, wc);
		else
			complete_other(evd, wc);
		wc++;
	} while (--count);
}

/* Completes a batch that is full, and then whatever else the CQ holds. */
static __attribute__((noinline)) void complete_all(struct dapl_evd *evd, struct ibv_wc batch[BATCH])
{
	int count = BATCH;

	do
		complete_batch(evd, batch, count);
	while (count == BATCH && (count = poll_batch(evd, batch)) > 0);
}

DAPL_INLINE void complete(struct dapl_evd *evd, struct ibv_wc batch[BATCH], int count)
{
	if (unlikely(count == BATCH))
		complete_all(evd, batch);
	else if (count > 0)
		complete_batch(evd, batch, count);
}

/* A program that polls while it waits for a message finds one CQE at a time, on any kind of EVD. */
struct dapl_wqe *xport_poll_empty(struct dapl_evd *evd)
{
	struct ibv_wc batch[BATCH];
	int count = poll_batch(evd, batch);

	if (count == 1) {
		VERBS_NOTE_COMPLETION(batch->wr_id);
		if (is_plain_request(batch) && dapl_request_retire(dapl_pointer(batch->wr_id)))
			return dapl_pointer(batch->wr_id);

		struct dapl_wqe *receive = dapl_pointer(batch->wr_id - VERBS_RECEIVE);

		if (likely(is_plain_receive(batch, VERBS_RECEIVE)) &&
		    dapl_recv_retire(receive, batch->byte_len))
			return receive;
		if (is_plain_receive(batch, VERBS_SHARED)) {
			complete_shared(evd, batch);
			return NULL;
		}
	}
	complete(evd, batch, count);
	return NULL;
}

void verbs_collect(struct dapl_evd *evd)
{
	struct ibv_wc batch[BATCH];

	if (!evd)
		return;
	dapl_evd_lock(evd);
	complete(evd, batch, poll_batch(evd, batch));
	dapl_evd_unlock(evd);
}

void xport_poll(struct dapl_evd *evd)
{
	dapl_channel_polled(&verbs_evd(evd)->channel);
	verbs_collect(evd);
}
