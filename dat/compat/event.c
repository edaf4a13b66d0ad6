/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Events. A DAT 2.0 event has 120 bytes and the program has room for 48, so each is taken into one
 * on the stack and copied out by kind.
 */
#include "status.h"

struct dat12_event {
	DAT_EVENT_NUMBER event_number;
	DAT_EVD_HANDLE evd_handle;
	union {
		struct {
			DAT_EP_HANDLE ep_handle;
			DAT_DTO_COOKIE user_cookie;
			DAT_DTO_COMPLETION_STATUS status;
			DAT_VLEN transfered_length;
		} dto;
		struct {
			DAT_SP_HANDLE sp_handle;
			DAT_IA_ADDRESS_PTR local_ia_address_ptr;
			DAT_CONN_QUAL conn_qual;
			DAT_CR_HANDLE cr_handle;
		} request;
		DAT_RMR_BIND_COMPLETION_EVENT_DATA bind;
		DAT_CONNECTION_EVENT_DATA connection;
		DAT_ASYNCH_ERROR_EVENT_DATA error;
		DAT_SOFTWARE_EVENT_DATA software;
	};
};

static bool translate_other(struct dat12_event *to, const DAT_EVENT *from)
{
	const DAT_EVENT_DATA *data = &from->event_data;
	DAT_EVENT_NUMBER number = from->event_number;

	if (number == DAT_HA_DOWN_TO_1 || number == DAT_HA_UP_TO_MULTI_PATH ||
	    number >= DAT_EXTENSION_EVENT)
		return false;

	*to = (struct dat12_event){ .event_number = number, .evd_handle = from->evd_handle };
	if (number == DAT_RMR_BIND_COMPLETION_EVENT) {
		to->bind = data->rmr_completion_event_data;
		if (to->bind.status > DAT_RMR_OPERATION_FAILED)
			to->bind.status = DAT_RMR_OPERATION_FAILED;
	} else if (number == DAT_CONNECTION_REQUEST_EVENT) {
		to->request.sp_handle = data->cr_arrival_event_data.sp_handle;
		to->request.local_ia_address_ptr = data->cr_arrival_event_data.local_ia_address_ptr;
		to->request.conn_qual = data->cr_arrival_event_data.conn_qual;
		to->request.cr_handle = data->cr_arrival_event_data.cr_handle;
	} else if (number < DAT_ASYNC_ERROR_EVD_OVERFLOW) {
		to->connection = data->connect_event_data;
	} else if (number == DAT_SOFTWARE_EVENT) {
		to->software = data->software_event_data;
	} else {
		to->error = data->asynch_error_event_data;
	}
	return true;
}

/* Returns false, and writes nothing, for an event that DAT 1.2 does not have. */
DAPL_INLINE bool translate(struct dat12_event *to, const DAT_EVENT *from, DAT_EVD_HANDLE evd)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &from->event_data.dto_completion_event_data;

	if (unlikely(from->event_number != DAT_DTO_COMPLETION_EVENT))
		return translate_other(to, from);
	to->event_number = DAT_DTO_COMPLETION_EVENT;
	/* Reading this with the next member, in one wide load, would stall on the provider's
	 * stores. */
	to->evd_handle = evd;
	to->dto.ep_handle = dto->ep_handle;
	to->dto.user_cookie = dto->user_cookie;
	to->dto.status = dto->status == DAT_DTO_ERR_LOCAL_MM_ERROR ? DAT_DTO_ERR_LOCAL_PROTECTION
								   : dto->status;
	to->dto.transfered_length = dto->transfered_length;
	return true;
}

DAT12_CALL(evd_dequeue, DAT_EVD_HANDLE evd, struct dat12_event *out)
{
	DAT_EVENT event;
	DAT_RETURN ret;

	if (unlikely(!out))
		return dat12_status(libdat2.evd_dequeue(evd, NULL));
	do
		ret = DAT12_DIRECT(evd_dequeue, evd)(evd, &event);
	while (ret == DAT_SUCCESS && unlikely(!translate(out, &event, evd)));
	return dat12_status(ret);
}

DAT12_CALL(evd_wait, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
	   struct dat12_event *out, DAT_COUNT *more)
{
	if (unlikely(!out))
		return dat12_status(libdat2.evd_wait(evd, timeout, threshold, NULL, more));

	/* A poll and an endless wait have no use for the clock. */
	int64_t deadline = timeout ? dapl_deadline(timeout) : DAPL_NEVER;

	for (;;) {
		DAT_EVENT event;
		DAT_RETURN ret = DAT12_DIRECT(evd_wait, evd)(evd, timeout, threshold, &event, more);

		if (ret != DAT_SUCCESS || likely(translate(out, &event, evd)))
			return dat12_status(ret);
		if (deadline != DAPL_NEVER) {
			int64_t left = deadline - dapl_now();

			timeout = (DAT_TIMEOUT)(DAPL_MAX(left, 0) / DAPL_US);
		}
	}
}

DAT12_CALL(evd_post_se, DAT_EVD_HANDLE evd, const struct dat12_event *given)
{
	if (!given)
		return dat12_status(libdat2.evd_post_se(evd, NULL));

	DAT_EVENT event = { .event_number = given->event_number,
			    .evd_handle = given->evd_handle,
			    .event_data.software_event_data = given->software };

	return dat12_status(libdat2.evd_post_se(evd, &event));
}
