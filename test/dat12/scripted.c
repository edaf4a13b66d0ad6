/* SPDX-License-Identifier: BSD-2-Clause */
#include "dat2_side.h"

#include <dat2/dat_registry.h>
#include <string.h>

uint64_t scripted_masks[2];

static DAT_PROVIDER table;
static DAT_PROVIDER *object = &table;
static DAT_EVENT events[32];
static int queued, taken;
static DAT_RETURN next_code;

const char *dat2_subtype_name(uint32_t subtype)
{
	const char *type, *name;

	return dat_strerror(DAT_ABORT | subtype, &type, &name) == DAT_SUCCESS ? name : NULL;
}

void scripted_return(uint32_t code)
{
	next_code = code;
}

void scripted_event(int number, int status)
{
	DAT_EVENT *event = &events[queued++];
	DAT_EVENT_DATA *data = &event->event_data;

	memset(event, 0xff, sizeof(*event));
	event->event_number = number;
	event->evd_handle = &object;
	if (number == DAT_DTO_COMPLETION_EVENT)
		data->dto_completion_event_data.status = status;
	else if (number == DAT_RMR_BIND_COMPLETION_EVENT)
		data->rmr_completion_event_data.status = status;
	else if (number < DAT_ASYNC_ERROR_EVD_OVERFLOW)
		data->connect_event_data = (DAT_CONNECTION_EVENT_DATA){ &object, status, &table };
	else
		data->asynch_error_event_data = (DAT_ASYNCH_ERROR_EVENT_DATA){ &object, status };
}

static DAT_RETURN dequeue(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	(void)evd;
	if (taken == queued)
		return DAT_QUEUE_EMPTY;
	*event = events[taken++];
	return DAT_SUCCESS;
}

static DAT_RETURN wait_for_event(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
				 DAT_EVENT *event, DAT_COUNT *more)
{
	DAT_RETURN ret = dequeue(evd, event);

	(void)timeout;
	(void)threshold;
	*more = queued - taken;
	return ret == DAT_SUCCESS ? ret : DAT_CLASS_ERROR | DAT_TIMEOUT_EXPIRED;
}

static DAT_RETURN free_pz(DAT_PZ_HANDLE pz)
{
	(void)pz;
	return next_code;
}

static DAT_RETURN open_ia(char *name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	(void)name;
	(void)length;
	(void)evd;
	*ia = &object;
	return DAT_SUCCESS;
}

/* The members on each side of a place where the two layouts differ are numbered from 1. */
static DAT_RETURN query_ia(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			   DAT_IA_ATTR *attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			   DAT_PROVIDER_ATTR *provider)
{
	(void)ia;
	(void)evd;
	scripted_masks[0] = ia_mask;
	scripted_masks[1] = provider_mask;
	if (attr)
		*attr = (DAT_IA_ATTR){ .max_evd_qlen = 1,
				       .max_lmrs = 2,
				       .max_lmr_block_size = 3,
				       .max_pzs = 4,
				       .max_message_size = 5,
				       .max_rdma_size = 6,
				       .max_rmrs = 7,
				       .max_rdma_read_per_ep_out_guaranteed = 8,
				       .num_transport_attr = 9,
				       .num_vendor_attr = 10,
				       .max_iov_segments_per_dto = 1000 };
	if (provider) {
		provider->rdma_write_for_rdma_read_req = 1;
		provider->num_provider_specific_attr = 2;
		provider->completion_flags_supported = 0x3f;
	}
	return DAT_SUCCESS;
}

static DAT_RETURN query_ep(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	(void)ep;
	scripted_masks[0] = mask;
	param->ep_state = DAT_EP_STATE_CONNECTED_MULTI_PATH;
	return DAT_SUCCESS;
}

static DAT_RETURN get_status(DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			     DAT_BOOLEAN *request_idle)
{
	(void)ep;
	(void)recv_idle;
	(void)request_idle;
	*state = DAT_EP_STATE_CONNECTED_SINGLE_PATH;
	return DAT_SUCCESS;
}

static DAT_RETURN query_lmr(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	(void)lmr;
	(void)param;
	scripted_masks[0] = mask;
	return DAT_SUCCESS;
}

static DAT_RETURN query_srq(DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	(void)srq;
	(void)mask;
	param->srq_state = DAT_SRQ_STATE_SHUTDOWN;
	return DAT_SUCCESS;
}

void *scripted_register(void)
{
	const DAT_PROVIDER_INFO info = { "scripted", 2, 0, DAT_FALSE };

	table = (DAT_PROVIDER){ .ia_open_func = open_ia,
				.ia_query_func = query_ia,
				.ep_query_func = query_ep,
				.ep_get_status_func = get_status,
				.evd_dequeue_func = dequeue,
				.evd_wait_func = wait_for_event,
				.lmr_query_func = query_lmr,
				.pz_free_func = free_pz,
				.srq_query_func = query_srq };
	return dat_registry_add_provider(&table, &info) == DAT_SUCCESS ? &object : NULL;
}
