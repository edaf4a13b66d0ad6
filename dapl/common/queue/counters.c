/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The counters of an adapter, an endpoint or an EVD. The data path keeps only running totals, under
 * locks that it holds anyway. The public counters are derived from those on request, and a reset
 * just remembers where they stood.
 */
#include "common/queue/queue.h"

#include <inttypes.h>
#include <stdio.h>

#define NAME(counter) [counter] = #counter

static const char *const ia_names[] = {
	NAME(DCNT_IA_PZ_CREATE),
	NAME(DCNT_IA_PZ_FREE),
	NAME(DCNT_IA_LMR_CREATE),
	NAME(DCNT_IA_LMR_FREE),
	NAME(DCNT_IA_RMR_CREATE),
	NAME(DCNT_IA_RMR_FREE),
	NAME(DCNT_IA_PSP_CREATE),
	NAME(DCNT_IA_PSP_CREATE_ANY),
	NAME(DCNT_IA_PSP_FREE),
	NAME(DCNT_IA_RSP_CREATE),
	NAME(DCNT_IA_RSP_FREE),
	NAME(DCNT_IA_EVD_CREATE),
	NAME(DCNT_IA_EVD_FREE),
	NAME(DCNT_IA_EP_CREATE),
	NAME(DCNT_IA_EP_FREE),
	NAME(DCNT_IA_SRQ_CREATE),
	NAME(DCNT_IA_SRQ_FREE),
	NAME(DCNT_IA_SP_CR),
	NAME(DCNT_IA_SP_CR_ACCEPTED),
	NAME(DCNT_IA_SP_CR_REJECTED),
	NAME(DCNT_IA_MEM_ALLOC),
	NAME(DCNT_IA_MEM_ALLOC_DATA),
	NAME(DCNT_IA_MEM_FREE),
	NAME(DCNT_IA_ASYNC_ERROR),
	NAME(DCNT_IA_ASYNC_QP_ERROR),
	NAME(DCNT_IA_ASYNC_CQ_ERROR),
	NAME(DCNT_IA_CM_LISTEN),
	NAME(DCNT_IA_CM_REQ_TX),
	NAME(DCNT_IA_CM_REQ_RX),
	NAME(DCNT_IA_CM_REP_TX),
	NAME(DCNT_IA_CM_REP_RX),
	NAME(DCNT_IA_CM_RTU_TX),
	NAME(DCNT_IA_CM_RTU_RX),
	NAME(DCNT_IA_CM_USER_REJ_TX),
	NAME(DCNT_IA_CM_USER_REJ_RX),
	NAME(DCNT_IA_CM_ACTIVE_EST),
	NAME(DCNT_IA_CM_PASSIVE_EST),
	NAME(DCNT_IA_CM_AH_REQ_TX),
	NAME(DCNT_IA_CM_AH_REQ_RX),
	NAME(DCNT_IA_CM_AH_RESOLVED),
	NAME(DCNT_IA_CM_DREQ_TX),
	NAME(DCNT_IA_CM_DREQ_RX),
	NAME(DCNT_IA_CM_DREP_TX),
	NAME(DCNT_IA_CM_DREP_RX),
	NAME(DCNT_IA_CM_MRA_TX),
	NAME(DCNT_IA_CM_MRA_RX),
	NAME(DCNT_IA_CM_REQ_FULLQ_POLL),
	NAME(DCNT_IA_CM_ERR),
	NAME(DCNT_IA_CM_ERR_REQ_FULLQ),
	NAME(DCNT_IA_CM_ERR_REQ_DUP),
	NAME(DCNT_IA_CM_ERR_REQ_RETRY),
	NAME(DCNT_IA_CM_ERR_REP_DUP),
	NAME(DCNT_IA_CM_ERR_REP_RETRY),
	NAME(DCNT_IA_CM_ERR_RTU_DUP),
	NAME(DCNT_IA_CM_ERR_RTU_RETRY),
	NAME(DCNT_IA_CM_ERR_REFUSED),
	NAME(DCNT_IA_CM_ERR_RESET),
	NAME(DCNT_IA_CM_ERR_TIMEOUT),
	NAME(DCNT_IA_CM_ERR_REJ_TX),
	NAME(DCNT_IA_CM_ERR_REJ_RX),
	NAME(DCNT_IA_CM_ERR_DREQ_DUP),
	NAME(DCNT_IA_CM_ERR_DREQ_RETRY),
	NAME(DCNT_IA_CM_ERR_DREP_DUP),
	NAME(DCNT_IA_CM_ERR_DREP_RETRY),
	NAME(DCNT_IA_CM_ERR_MRA_DUP),
	NAME(DCNT_IA_CM_ERR_MRA_RETRY),
	NAME(DCNT_IA_CM_ERR_UNEXPECTED),
	NAME(DCNT_IA_LNK_ERR_RCV),
	NAME(DCNT_IA_LNK_ERR_RCV_REM_PHYS),
	NAME(DCNT_IA_LNK_ERR_RCV_CONSTRAINT),
	NAME(DCNT_IA_LNK_ERR_XMT_DISCARDS),
	NAME(DCNT_IA_LNK_ERR_XMT_CONTRAINT),
	NAME(DCNT_IA_LNK_ERR_INTEGRITY),
	NAME(DCNT_IA_LNK_ERR_EXC_BUF_OVERRUN),
	NAME(DCNT_IA_LNK_WARN_RCV_SW_RELAY),
	NAME(DCNT_IA_LNK_WARN_XMT_WAIT),
	NAME(DCNT_IA_DIAG_ERR_RQ_RAE),
	NAME(DCNT_IA_DIAG_ERR_RQ_OOS),
	NAME(DCNT_IA_DIAG_ERR_RQ_RIRE),
	NAME(DCNT_IA_DIAG_ERR_RQ_UDSDPRD),
	NAME(DCNT_IA_DIAG_ERR_SQ_RAE),
	NAME(DCNT_IA_DIAG_ERR_SQ_OOS),
	NAME(DCNT_IA_DIAG_ERR_SQ_RIRE),
	NAME(DCNT_IA_DIAG_ERR_SQ_RREE),
	NAME(DCNT_IA_DIAG_ERR_SQ_TREE),
};

static const char *const ep_names[] = {
	NAME(DCNT_EP_CONNECT),        NAME(DCNT_EP_DISCONNECT),
	NAME(DCNT_EP_POST_SEND),      NAME(DCNT_EP_POST_SEND_DATA),
	NAME(DCNT_EP_POST_SEND_UD),   NAME(DCNT_EP_POST_SEND_UD_DATA),
	NAME(DCNT_EP_POST_RECV),      NAME(DCNT_EP_POST_RECV_DATA),
	NAME(DCNT_EP_POST_WRITE),     NAME(DCNT_EP_POST_WRITE_DATA),
	NAME(DCNT_EP_POST_WRITE_IMM), NAME(DCNT_EP_POST_WRITE_IMM_DATA),
	NAME(DCNT_EP_POST_READ),      NAME(DCNT_EP_POST_READ_DATA),
	NAME(DCNT_EP_POST_CMP_SWAP),  NAME(DCNT_EP_POST_FETCH_ADD),
	NAME(DCNT_EP_RECV),           NAME(DCNT_EP_RECV_DATA),
	NAME(DCNT_EP_RECV_UD),        NAME(DCNT_EP_RECV_UD_DATA),
	NAME(DCNT_EP_RECV_IMM),       NAME(DCNT_EP_RECV_IMM_DATA),
	NAME(DCNT_EP_RECV_RDMA_IMM),  NAME(DCNT_EP_RECV_RDMA_IMM_DATA),
};

static const char *const evd_names[] = {
	NAME(DCNT_EVD_WAIT),          NAME(DCNT_EVD_WAIT_BLOCKED),
	NAME(DCNT_EVD_WAIT_NOTIFY),   NAME(DCNT_EVD_DEQUEUE),
	NAME(DCNT_EVD_DEQUEUE_FOUND), NAME(DCNT_EVD_DEQUEUE_NOT_FOUND),
	NAME(DCNT_EVD_DEQUEUE_POLL),  NAME(DCNT_EVD_DEQUEUE_POLL_FOUND),
	NAME(DCNT_EVD_CONN_CALLBACK), NAME(DCNT_EVD_DTO_CALLBACK),
};

struct reading {
	int count;
	const char *const *names;
	uint64_t *zero; /* the totals at the last reset; under the IA's lock */
	uint64_t totals[DCNT_IA_ALL_COUNTERS];
};

static void read_ia(struct dapl_ia *ia, struct reading *reading)
{
	*reading = (struct reading){ DCNT_IA_ALL_COUNTERS, ia_names, ia->counters_zero, { 0 } };
	for (int i = 0; i < reading->count; i++)
		reading->totals[i] = ia->counters[i];
}

/* Each of these counters is followed by its _DATA twin. */
static void add_traffic(uint64_t *counter, const struct dapl_traffic *traffic)
{
	counter[0] += traffic->count;
	counter[1] += traffic->bytes;
}

static void read_ep(struct dapl_ep *ep, struct reading *reading)
{
	uint64_t *totals = reading->totals;
	struct dapl_evd *recv_evd = ep->rq.evd;

	*reading = (struct reading){ DCNT_EP_ALL_COUNTERS, ep_names, ep->counters_zero, { 0 } };
	totals[DCNT_EP_CONNECT] = ep->connects;
	totals[DCNT_EP_DISCONNECT] = ep->disconnects;

	dapl_lock(&ep->sq.lock);
	add_traffic(&totals[DCNT_EP_POST_SEND], &ep->traffic[DAT_DTO_SEND]);
	add_traffic(&totals[DCNT_EP_POST_SEND_UD], &ep->traffic[DAT_IB_DTO_SEND_UD]);
	add_traffic(&totals[DCNT_EP_POST_WRITE], &ep->traffic[DAT_DTO_RDMA_WRITE]);
	add_traffic(&totals[DCNT_EP_POST_WRITE_IMM], &ep->traffic[DAT_IB_DTO_RDMA_WRITE_IMMED]);
	add_traffic(&totals[DCNT_EP_POST_READ], &ep->traffic[DAT_DTO_RDMA_READ]);
	totals[DCNT_EP_POST_CMP_SWAP] = ep->traffic[DAT_IB_DTO_CMP_SWAP].count;
	totals[DCNT_EP_POST_FETCH_ADD] = ep->traffic[DAT_IB_DTO_FETCH_ADD].count;
	dapl_unlock(&ep->sq.lock);

	dapl_lock(&ep->rq.lock);
	add_traffic(&totals[DCNT_EP_POST_RECV], &ep->receives_posted);
	dapl_unlock(&ep->rq.lock);

	if (!recv_evd)
		return;
	dapl_catch_up(ep->obj.ia, ep);
	xport_poll(recv_evd);
	dapl_lock(&recv_evd->lock);
	add_traffic(&totals[DCNT_EP_RECV], &ep->traffic[DAT_DTO_RECEIVE]);
	add_traffic(&totals[DCNT_EP_RECV], &ep->traffic[DAT_DTO_RECEIVE_WITH_INVALIDATE]);
	add_traffic(&totals[DCNT_EP_RECV_UD], &ep->traffic[DAT_IB_DTO_RECV_UD]);
	add_traffic(&totals[DCNT_EP_RECV_UD], &ep->traffic[DAT_IB_DTO_RECV_UD_IMMED]);
	add_traffic(&totals[DCNT_EP_RECV_IMM], &ep->traffic[DAT_IB_DTO_RECV_MSG_IMMED]);
	add_traffic(&totals[DCNT_EP_RECV_RDMA_IMM], &ep->traffic[DAT_IB_DTO_RECV_IMMED]);
	dapl_unlock(&recv_evd->lock);
}

static void read_evd(struct dapl_evd *evd, struct reading *reading)
{
	uint64_t *totals = reading->totals;

	*reading = (struct reading){ DCNT_EVD_ALL_COUNTERS, evd_names, evd->counters_zero, { 0 } };
	dapl_lock(&evd->lock);
	uint64_t found = evd->stats.taken - evd->stats.taken_by_wait;
	uint64_t missed = evd->stats.missed;

	totals[DCNT_EVD_WAIT] = evd->stats.waits;
	totals[DCNT_EVD_WAIT_BLOCKED] = evd->stats.sleeps;
	totals[DCNT_EVD_WAIT_NOTIFY] = evd->stats.wakes;
	totals[DCNT_EVD_DEQUEUE] = found + missed;
	totals[DCNT_EVD_DEQUEUE_FOUND] = found;
	totals[DCNT_EVD_DEQUEUE_NOT_FOUND] = missed;
	totals[DCNT_EVD_DEQUEUE_POLL] = evd->channel ? evd->stats.taken_after_poll + missed : 0;
	totals[DCNT_EVD_DEQUEUE_POLL_FOUND] = evd->channel ? evd->stats.taken_after_poll : 0;
	totals[DCNT_EVD_CONN_CALLBACK] = evd->stats.connection_events;
	totals[DCNT_EVD_DTO_CALLBACK] = evd->channel ? evd->stats.notifications : 0;
	dapl_unlock(&evd->lock);
}

static void read_object(struct dapl_object *object, struct reading *reading)
{
	dapl_ia_assert_locked(object->ia);
	if (object->kind == DAT_HANDLE_TYPE_EP)
		read_ep((struct dapl_ep *)object, reading);
	else if (object->kind == DAT_HANDLE_TYPE_EVD)
		read_evd((struct dapl_evd *)object, reading);
	else
		read_ia(object->ia, reading);
}

const char *dapl_ia_counter(const struct dapl_ia *ia, DAT_IA_COUNTERS which, uint64_t *value)
{
	*value = ia->counters[which] - ia->counters_zero[which];
	return ia_names[which];
}

void dapl_counters_log(struct dapl_object *object)
{
	bool adapter = object->kind == DAT_HANDLE_TYPE_IA;
	const char *kind = adapter                              ? "adapter"
			   : object->kind == DAT_HANDLE_TYPE_EP ? "endpoint"
								: "EVD";
	struct reading reading;

	if (!dapl_log_enabled(DAPL_LOG_COUNTERS | (adapter ? DAPL_LOG_IA_COUNTERS : 0)))
		return;
	read_object(object, &reading);
	for (int i = 0; i < reading.count; i++)
		if (reading.totals[i])
			dapl_log_debug("%s: %s %u: %s = %" PRIu64, dapl_ia_name(object->ia), kind,
				       object->id, reading.names[i], reading.totals[i]);
}

/* Leaves the selected counters, [*first, *end), in reading->totals. */
static DAT_RETURN take_reading(DAT_HANDLE handle, int which, bool reset, struct reading *reading,
			       int *first, int *end)
{
	if (!dapl_ep_from(handle) && !dapl_evd_from(handle) && !dapl_ia_from(handle))
		return DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);

	struct dapl_ia *ia = ((struct dapl_object *)handle)->ia;

	dapl_ia_lock(ia);
	read_object(handle, reading);

	bool known = which >= 0 && which <= reading->count;

	*first = known && which < reading->count ? which : 0;
	*end = known ? DAPL_MIN(which + 1, reading->count) : 0;
	for (int i = *first; i < *end; i++) {
		reading->totals[i] -= reading->zero[i];
		if (reset)
			reading->zero[i] += reading->totals[i];
	}
	dapl_ia_unlock(ia);
	return known ? DAT_SUCCESS : DAPL_BAD_ARG(2);
}

DAT_RETURN dapl_counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *out, bool reset)
{
	struct reading reading;
	int first = 0;
	int end = 0;
	DAT_RETURN ret =
		out ? take_reading(handle, which, reset, &reading, &first, &end) : DAPL_BAD_ARG(3);

	for (int i = first; i < end; i++)
		out[i] = reading.totals[i];
	return ret;
}

DAT_RETURN dapl_counters_errors(DAT_EP_HANDLE handle, DAT_NG_ERROR_COUNTERS *out, bool reset)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!out)
		return DAPL_BAD_ARG(2);
	out->failed = reset ? atomic_exchange(&ep->failures, 0) : ep->failures;
	out->flushed = reset ? atomic_exchange(&ep->flushes, 0) : ep->flushes;
	return DAT_SUCCESS;
}

/*
 * The one place where the library writes to standard output, at the program's request. Of "all",
 * it prints those that are not zero: scripts take the letters ERR in a log for a failure.
 */
DAT_RETURN dapl_counters_print(DAT_HANDLE handle, int which, bool reset)
{
	struct reading reading;
	int first = 0;
	int end = 0;
	DAT_RETURN ret = take_reading(handle, which, reset, &reading, &first, &end);

	for (int i = first; i < end; i++)
		if (reading.totals[i] || end - first == 1)
			printf("%s = %" PRIu64 "\n", reading.names[i], reading.totals[i]);
	return ret;
}

DAT_RETURN dapl_counters_sample(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type, bool start)
{
	struct dapl_ia *ia = dapl_ia_from(handle);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (type != DCNT_IA_CM && type != DCNT_IA_LNK && type != DCNT_IA_DIAG)
		return DAPL_BAD_ARG(2);

	dapl_ia_lock(ia);
	if (dapl_transport.sample_counters)
		dapl_transport.sample_counters(ia, type, start);
	dapl_ia_unlock(ia);
	return DAT_SUCCESS;
}
