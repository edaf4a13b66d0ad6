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

	if (ep->datagram && !dapl_ep_is_closing(ep))
		verbs_ep_failed(ep, NULL);
	dapl_wqe_failed_locked(evd, wqe, dat_status(wc->status));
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
	if (tag == VERBS_SHARED) {
		struct dapl_ep *ep = verbs_evd_find_srq_user(evd, wc->qp_num);

		if (!ep)
			return;
		dapl_srq_consume(ep, wqe);
	}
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

DAPL_INLINE void complete(struct dapl_evd *evd, const struct ibv_wc *wc)
{
	uint64_t id = wc->wr_id;
	bool succeeded = likely(wc->status == IBV_WC_SUCCESS);

	VERBS_NOTE_COMPLETION(id);
	if (succeeded && (id & VERBS_TAG_MASK) == VERBS_REQUEST)
		dapl_request_done_locked(evd, dapl_pointer(id));
	else if (succeeded && likely(!((id - VERBS_RECEIVE) & VERBS_TAG_MASK)) &&
		 likely(!(wc->wc_flags & RECEIVE_EXTRAS)))
		dapl_recv_done_locked(evd, dapl_pointer(id - VERBS_RECEIVE), wc->byte_len);
	else
		complete_other(evd, wc);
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
	dapl_channel_polled(&verbs_evd(evd)->channel);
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
