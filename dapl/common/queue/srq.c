/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include "common/queue/queue.h"

#include <errno.h>
#include <stdlib.h>

/* WQEs only grow in number, and never move: the transport holds their addresses. */
struct dapl_srq_chunk {
	struct dapl_srq_chunk *next;
	DAT_COUNT size, used;
	_Alignas(struct dapl_wqe) char slots[];
};

static struct dapl_srq *srq_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_SRQ);
}

static DAT_RETURN reserve(struct dapl_srq *srq, DAT_COUNT size)
{
	dapl_ia_assert_locked(srq->obj.ia);
	if (size <= srq->capacity)
		return DAT_SUCCESS;

	DAT_COUNT more = size - srq->capacity;
	struct dapl_srq_chunk *chunk =
		calloc(1, sizeof(*chunk) + more * dapl_wqe_size(srq->max_segments));

	if (!chunk)
		return dapl_errno_status(ENOMEM, "making an SRQ", DAT_RESOURCE_MEMORY);
	chunk->size = more;
	dapl_lock(&srq->lock);
	chunk->next = srq->chunks;
	srq->chunks = chunk;
	srq->capacity = size;
	dapl_unlock(&srq->lock);
	return DAT_SUCCESS;
}

/* There is always one, while fewer than `size` are outstanding and none is spare. */
static DAPL_COLD struct dapl_wqe *unused_slot(struct dapl_srq *srq)
{
	struct dapl_srq_chunk *chunk = srq->chunks;

	while (chunk->used == chunk->size)
		chunk = chunk->next;
	return (struct dapl_wqe *)(chunk->slots + chunk->used++ * dapl_wqe_size(srq->max_segments));
}

static struct dapl_wqe *take_slot(struct dapl_srq *srq)
{
	struct dapl_wqe *wqe = likely(srq->spare) ? srq->spare : unused_slot(srq);

	srq->spare = wqe->next;
	srq->outstanding++;
	return wqe;
}

static void return_slot(struct dapl_srq *srq, struct dapl_wqe *wqe)
{
	wqe->next = srq->spare;
	srq->spare = wqe;
	srq->outstanding--;
}

__attribute__((flatten)) DAT_RETURN dapl_srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count,
						       DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie)
{
	struct dapl_srq *srq = srq_from(handle);
	uint64_t length = 0;
	DAT_RETURN ret = DAT_SUCCESS;

	if (!srq)
		return DAPL_BAD_HANDLE(SRQ);
	if (!dapl_measure(count, iov, srq->max_segments, &length, &ret))
		return ret;

	dapl_lock(&srq->lock);
	if (unlikely(srq->outstanding >= srq->size)) {
		dapl_unlock(&srq->lock);
		return DAPL_NO_MEMORY;
	}

	struct dapl_wqe *wqe = take_slot(srq);

	srq->available++;
	dapl_wqe_set_state(wqe, DAPL_WQE_POSTED);
	dapl_unlock(&srq->lock);

	wqe->dto = (DAT_DTO_COMPLETION_EVENT_DATA){
		.user_cookie = cookie,
		.transfered_length = (uint32_t)DAPL_MIN(length, UINT32_MAX),
	};
	wqe->segments = count;
	ret = xport_post_shared(srq, wqe, iov);
	if (unlikely(ret != DAT_SUCCESS)) {
		dapl_lock(&srq->lock);
		srq->available--;
		return_slot(srq, wqe);
		dapl_unlock(&srq->lock);
	}
	return ret;
}

static void report_low(struct dapl_task *task)
{
	struct dapl_srq *srq = container_of(task, struct dapl_srq, low_task);

	dapl_ia_async_event(srq->obj.ia, DAT_NG_WATERMARK_EVENT, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
}

static void check_low(struct dapl_srq *srq, bool known_low)
{
	dapl_assert_locked(&srq->lock);
	if (unlikely(srq->armed) && (known_low || srq->available < srq->low_watermark)) {
		srq->armed = false;
		dapl_defer(srq->obj.ia, &srq->low_task, report_low);
	}
}

void dapl_srq_low(struct dapl_srq *srq)
{
	dapl_lock(&srq->lock);
	check_low(srq, true);
	dapl_unlock(&srq->lock);
}

void dapl_srq_consume(struct dapl_ep *ep, struct dapl_wqe *wqe)
{
	struct dapl_srq *srq = ep->srq;

	dapl_lock(&srq->lock);
	srq->available--;
	check_low(srq, false);
	dapl_unlock(&srq->lock);

	wqe->node.flags = ep->rq.flags | DAPL_WQE_SPECIAL;
	wqe->dto.ep_handle = ep;
	wqe->dto.operation = ep->rq.operation;

	DAT_COUNT held = ++ep->shared_held;

	if (unlikely(dapl_ep_has_watermarks(ep)))
		dapl_ep_meter(ep, held);
}

void dapl_srq_recycle(struct dapl_wqe *wqe)
{
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct dapl_srq *srq = ep->srq;

	dapl_lock(&srq->lock);
	return_slot(srq, wqe);
	dapl_unlock(&srq->lock);
	/* Last: once this is zero, the endpoint and then the SRQ may be freed. */
	ep->shared_held--;
}

static void free_srq(struct dapl_srq *srq)
{
	while (srq->chunks) {
		struct dapl_srq_chunk *chunk = srq->chunks;

		srq->chunks = chunk->next;
		free(chunk);
	}
	dapl_object_free(&srq->obj);
}

static DAT_RETURN arm(struct dapl_srq *srq, DAT_COUNT low_watermark)
{
	DAT_RETURN ret =
		dapl_transport.srq_arm ? dapl_transport.srq_arm(srq, low_watermark) : DAT_SUCCESS;

	if (ret != DAT_SUCCESS)
		return ret;
	dapl_lock(&srq->lock);
	srq->low_watermark = low_watermark;
	srq->armed = low_watermark > 0;
	dapl_unlock(&srq->lock);
	return DAT_SUCCESS;
}

static DAT_RETURN create(struct dapl_pz *pz, const DAT_SRQ_ATTR *attr, DAT_SRQ_HANDLE *out)
{
	struct dapl_srq *srq = dapl_object_new(pz->obj.ia, DAT_HANDLE_TYPE_SRQ,
					       sizeof(*srq) + dapl_transport.srq_size);

	if (!srq)
		return DAPL_NO_MEMORY;
	srq->pz = pz;
	srq->size = attr->max_recv_dtos;
	srq->max_segments = DAPL_MAX(attr->max_recv_iov, 1);

	DAT_RETURN ret = reserve(srq, srq->size);

	if (ret == DAT_SUCCESS && dapl_transport.srq_init)
		ret = dapl_transport.srq_init(srq);
	if (ret != DAT_SUCCESS) {
		free_srq(srq);
		return ret;
	}
	pz->users++;

	/* Every SRQ starts empty, so this mark is first compared when a buffer is taken. */
	if (attr->low_watermark)
		ret = arm(srq, attr->low_watermark);
	if (ret == DAT_SUCCESS)
		*out = dapl_object_publish(&srq->obj);
	else
		dapl_srq_destroy(srq);
	return ret;
}

DAT_RETURN dapl_srq_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR *attr,
			   DAT_SRQ_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);
	struct dapl_pz *pz = dapl_object_of(ia, pz_handle, DAT_HANDLE_TYPE_PZ);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (!pz)
		return DAPL_BAD_HANDLE(PZ);
	if (!ia->attr.max_srqs)
		return DAPL_UNSUPPORTED;
	if (!attr || attr->max_recv_dtos < 1 || attr->max_recv_dtos > ia->attr.max_recv_per_srq ||
	    attr->max_recv_iov < 0 || attr->max_recv_iov > ia->attr.max_iov_segments_per_dto ||
	    attr->low_watermark < 0 || attr->low_watermark > attr->max_recv_dtos)
		return DAPL_BAD_ARG(3);
	if (!out)
		return DAPL_BAD_ARG(4);

	dapl_ia_lock(ia);
	DAT_RETURN ret = create(pz, attr, out);
	dapl_ia_unlock(ia);
	return ret;
}

void dapl_srq_destroy(struct dapl_srq *srq)
{
	if (dapl_transport.srq_fini)
		dapl_transport.srq_fini(srq);
	dapl_task_cancel(srq->obj.ia, &srq->low_task);
	srq->pz->users--;
	free_srq(srq);
}

DAT_RETURN dapl_srq_free(DAT_SRQ_HANDLE handle)
{
	struct dapl_srq *srq = srq_from(handle);

	if (!srq)
		return DAPL_BAD_HANDLE(SRQ);

	struct dapl_ia *ia = srq->obj.ia;

	dapl_ia_lock(ia);
	bool in_use = srq->users;
	if (!in_use)
		dapl_srq_destroy(srq);
	dapl_ia_unlock(ia);
	return in_use ? DAPL_BAD_STATE(SRQ_IN_USE) : DAT_SUCCESS;
}

DAT_RETURN dapl_srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *param)
{
	struct dapl_srq *srq = srq_from(handle);

	if (!srq)
		return DAPL_BAD_HANDLE(SRQ);
	if (!param || mask & ~DAT_SRQ_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_SRQ_FIELD_ALL);

	struct dapl_ia *ia = srq->obj.ia;
	DAT_IA_HANDLE ia_handle = dapl_ia_handle(ia);

	/* What a device has consumed becomes known as the completions are collected. */
	dapl_ia_lock(ia);
	dapl_ia_poll(ia);
	dapl_ia_unlock(ia);

	dapl_lock(&srq->lock);
	*param = (DAT_SRQ_PARAM){
		.ia_handle = ia_handle,
		.srq_state = DAT_SRQ_STATE_OPERATIONAL,
		.pz_handle = srq->pz,
		.max_recv_dtos = srq->size,
		.max_recv_iov = srq->max_segments,
		.low_watermark = srq->low_watermark,
		.available_dto_count = srq->available,
		.outstanding_dto_count = srq->outstanding,
	};
	dapl_unlock(&srq->lock);
	return DAT_SUCCESS;
}

static DAT_RETURN resize(struct dapl_srq *srq, DAT_COUNT size)
{
	dapl_catch_up(srq->obj.ia, NULL);
	/* The device's queue only grows; the limit on posting is ours. */
	if (size > srq->capacity) {
		DAT_RETURN ret = dapl_transport.srq_resize ? dapl_transport.srq_resize(srq, size)
							   : DAT_SUCCESS;

		if (ret == DAT_SUCCESS)
			ret = reserve(srq, size);
		if (ret != DAT_SUCCESS)
			return ret;
	}

	dapl_lock(&srq->lock);
	bool fits = size >= srq->outstanding && size >= srq->low_watermark;
	if (fits)
		srq->size = size;
	dapl_unlock(&srq->lock);
	return fits ? DAT_SUCCESS : DAPL_BAD_STATE(SRQ_IN_USE);
}

DAT_RETURN dapl_srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT size)
{
	struct dapl_srq *srq = srq_from(handle);

	if (!srq)
		return DAPL_BAD_HANDLE(SRQ);
	if (size < 1 || size > srq->obj.ia->attr.max_recv_per_srq)
		return DAPL_BAD_ARG(2);

	dapl_ia_lock(srq->obj.ia);
	DAT_RETURN ret = resize(srq, size);
	dapl_ia_unlock(srq->obj.ia);
	return ret;
}

DAT_RETURN dapl_srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT low_watermark)
{
	struct dapl_srq *srq = srq_from(handle);

	if (!srq)
		return DAPL_BAD_HANDLE(SRQ);

	struct dapl_ia *ia = srq->obj.ia;

	dapl_ia_lock(ia);
	dapl_catch_up(ia, NULL);
	DAT_RETURN ret = low_watermark < 0 || low_watermark > srq->size ? DAPL_BAD_ARG(2)
									: arm(srq, low_watermark);
	if (ret == DAT_SUCCESS) {
		dapl_ia_poll(ia);
		dapl_lock(&srq->lock);
		check_low(srq, false);
		dapl_unlock(&srq->lock);
	}
	dapl_ia_unlock(ia);
	return ret;
}
