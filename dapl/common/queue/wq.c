/* SPDX-License-Identifier: BSD-2-Clause */
/* The rings of work slots, and the rarer ways in which work finishes. */
#include "base/log.h"
#include "common/complete.h"
#include "common/ia.h"

#include <stdlib.h>
#include <string.h>

size_t dapl_work_size(DAT_COUNT segments)
{
	size_t kept = DAPL_MAX(segments * sizeof(DAT_LMR_TRIPLET),
			       sizeof(DAT_LMR_TRIPLET) + DAPL_INLINE_SIZE);

	return sizeof(struct dapl_work) + kept;
}

DAT_RETURN dapl_queue_init(struct dapl_queue *queue, DAT_COUNT depth, DAT_COUNT segments)
{
	size_t stride = dapl_work_size(segments);
	size_t slots = DAPL_MAX(depth, 1);

	*queue = (struct dapl_queue){ .stride = stride, .depth = depth, .max_segments = segments };
	queue->slots = calloc(slots, stride);
	if (!queue->slots)
		return DAPL_NO_MEMORY;
	queue->end = queue->slots + slots * stride;
	queue->head = (struct dapl_work *)queue->slots;
	queue->oldest = queue->head;
	queue->unclaimed = queue->head;
	/* A queue of no depth is one whose only slot is never free. */
	if (!depth)
		dapl_work_set_state(queue->head, DAPL_NODE_STORED);
	return DAT_SUCCESS;
}

void dapl_queue_fini(struct dapl_queue *queue)
{
	free(queue->slots);
	queue->slots = NULL;
}

DAT_COUNT dapl_queue_count(const struct dapl_queue *queue)
{
	const char *slot = (const char *)queue->head;
	DAT_COUNT count = 0;

	for (DAT_COUNT i = 0; i < queue->depth; i++) {
		slot = (slot == queue->slots ? queue->end : slot) - queue->stride;
		if (dapl_work_state((const struct dapl_work *)slot) != DAPL_WORK_FREE)
			count++;
		else if (queue->operation != DAT_DTO_SEND)
			break; /* only suppressed requests leave gaps */
	}
	return count;
}

static bool is_unfinished(const struct dapl_work *work)
{
	enum dapl_node_state state = dapl_work_state(work);

	return state == DAPL_WORK_HELD || state == DAPL_WORK_POSTED;
}

bool dapl_queue_idle(struct dapl_queue *queue)
{
	if (!queue->evd)
		return true;

	dapl_lock(&queue->evd->lock);
	bool idle = !queue->depth || !is_unfinished(queue->oldest);
	dapl_unlock(&queue->evd->lock);
	return idle;
}

void dapl_queue_flush(struct dapl_queue *queue)
{
	if (!queue->evd || !queue->depth)
		return;

	dapl_evd_begin(queue->evd);
	while (is_unfinished(queue->oldest))
		dapl_work_failed_locked(queue->evd, queue->oldest, DAT_DTO_ERR_FLUSHED);
	dapl_evd_end(queue->evd);
}

void dapl_work_failed_locked(struct dapl_evd *evd, struct dapl_work *work,
			     DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_ep *ep = dapl_work_ep(work);

	if (status == DAT_DTO_ERR_FLUSHED) {
		ep->flushes++;
	} else {
		ep->failures++;
		dapl_log(DAPL_LOG_DTO, "EP %p: operation %d failed with status %d", (void *)ep,
			 work->dto.operation, status);
	}
	if (status != DAT_DTO_ERR_FLUSHED || !(ep->stopping || ep->obj.ia->port.flushes_on_close))
		dapl_ep_fail(ep);

	if (dapl_work_is_receive(work))
		ep->receives.oldest = work->after;
	else
		dapl_requests_pass(&ep->requests, work);

	/* A failure is always reported, and always wakes. */
	work->node.flags &= ~(DAPL_WORK_SUPPRESS | DAPL_WORK_QUIET);
	work->dto.status = status;
	work->dto.transfered_length = 0;
	dapl_work_report(evd, work);
}

void dapl_work_failed(struct dapl_work *work, DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_ep *ep = dapl_work_ep(work);
	struct dapl_evd *evd = dapl_work_is_receive(work) ? ep->receives.evd : ep->requests.evd;

	dapl_evd_begin(evd);
	dapl_work_failed_locked(evd, work, status);
	dapl_evd_end(evd);
}

void dapl_recv_set_immediate(struct dapl_work *work, uint32_t immediate, bool by_rdma_write)
{
	DAT_IB_DTOS operation = by_rdma_write ? DAT_IB_DTO_RECV_IMMED : DAT_IB_DTO_RECV_MSG_IMMED;

	if (dapl_work_ep(work)->datagram)
		operation = DAT_IB_DTO_RECV_UD_IMMED;
	work->dto.operation = (DAT_DTOS)operation;
	work->immediate = immediate;
	work->node.flags |= DAPL_WORK_SPECIAL;
}

void dapl_recv_set_invalidated(struct dapl_work *work, uint32_t key)
{
	work->dto.operation = DAT_DTO_RECEIVE_WITH_INVALIDATE;
	work->dto.rmr_context = key;
	dapl_rmr_invalidated(dapl_work_ep(work), key);
}

void dapl_work_keep(struct dapl_work *work, const DAT_LMR_TRIPLET *iov)
{
	if (!dapl_work_is_inline(work)) {
		dapl_work_keep_segments(work, iov);
		return;
	}

	char *copy = (char *)&work->iov[1];

	work->iov[0] = (DAT_LMR_TRIPLET){ (uintptr_t)copy, work->dto.transfered_length, 0 };
	for (DAT_COUNT i = 0; i < work->segments; i++)
		if (iov[i].segment_length)
			copy = mempcpy(copy, dapl_pointer(iov[i].virtual_address),
				       iov[i].segment_length);
	work->segments = 1;
}

void dapl_work_event(const struct dapl_work *work, DAT_EVENT *event)
{
	static const DAT_IB_EXT_TYPE types[] = {
		[DAT_IB_DTO_RDMA_WRITE_IMMED] = DAT_IB_RDMA_WRITE_IMMED,
		[DAT_IB_DTO_RECV_IMMED] = DAT_IB_RDMA_WRITE_IMMED_DATA,
		[DAT_IB_DTO_FETCH_ADD] = DAT_IB_FETCH_AND_ADD,
		[DAT_IB_DTO_CMP_SWAP] = DAT_IB_CMP_AND_SWAP,
		[DAT_IB_DTO_RECV_MSG_IMMED] = DAT_IB_RECV_IMMED_DATA,
		[DAT_IB_DTO_SEND_UD] = DAT_IB_UD_SEND,
		[DAT_IB_DTO_RECV_UD] = DAT_IB_UD_RECV,
		[DAT_IB_DTO_RECV_UD_IMMED] = DAT_IB_UD_RECV,
	};

	if (work->dto.operation == DAT_DTO_BIND_MW) {
		event->event_number = DAT_RMR_BIND_COMPLETION_EVENT;
		event->event_data.rmr_completion_event_data =
			(DAT_RMR_BIND_COMPLETION_EVENT_DATA){ work->bind.rmr, work->dto.user_cookie,
							      work->dto.status };
		return;
	}

	event->event_number = DAT_DTO_COMPLETION_EVENT;
	event->event_data.dto_completion_event_data = work->dto;
	if (work->dto.operation < DAT_DTO_EXTENSION_BASE)
		return;

	DAT_IB_EXTENSION_EVENT_DATA extension = {
		.type = types[work->dto.operation],
		.status = (DAT_IB_STATUS)work->dto.status,
		.val.immed.data = work->immediate,
	};

	event->event_number = (DAT_EVENT_NUMBER)DAT_IB_DTO_EVENT;
	memcpy(event->event_extension_data, &extension, sizeof(extension));
}
