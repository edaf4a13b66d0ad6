/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's work queues: rings of WQEs. */
#include "common/queue/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

size_t dapl_wqe_size(DAT_COUNT segments)
{
	size_t kept = DAPL_MAX(segments * sizeof(DAT_LMR_TRIPLET),
			       sizeof(DAT_LMR_TRIPLET) + DAPL_INLINE_SIZE);

	return sizeof(struct dapl_wqe) + kept;
}

DAT_RETURN dapl_wq_init(struct dapl_wq *queue, DAT_COUNT depth, DAT_COUNT segments)
{
	size_t stride = dapl_wqe_size(segments);
	size_t slots = DAPL_MAX(depth, 1);

	*queue = (struct dapl_wq){ .stride = stride, .depth = depth, .max_segments = segments };
	queue->slots = calloc(slots, stride);
	if (!queue->slots)
		return dapl_errno_status(ENOMEM, "making a work queue", DAT_RESOURCE_MEMORY);
	queue->end = queue->slots + slots * stride;
	queue->head = (struct dapl_wqe *)queue->slots;
	queue->oldest = queue->head;
	/* A queue of no depth is one whose only slot is never free. */
	if (!depth)
		dapl_wqe_set_state(queue->head, DAPL_NODE_STORED);
	return DAT_SUCCESS;
}

void dapl_wq_fini(struct dapl_wq *queue)
{
	free(queue->slots);
	queue->slots = NULL;
}

/* Whether the WQE that was filled `age` posts ago, from 1, is still in use. */
static bool is_in_use(const struct dapl_wq *queue, DAT_COUNT age)
{
	ptrdiff_t offset = (char *)queue->head - queue->slots - age * (ptrdiff_t)queue->stride;
	const char *wqe = (offset < 0 ? queue->end : queue->slots) + offset;

	return dapl_wqe_state((const struct dapl_wqe *)wqe) != DAPL_WQE_FREE;
}

DAT_COUNT dapl_wq_count_locked(const struct dapl_wq *queue)
{
	DAT_COUNT count = 0;

	dapl_assert_locked(&queue->lock);
	/* Suppressed requests leave gaps among those in use. */
	if (queue->operation == DAT_DTO_SEND) {
		for (DAT_COUNT age = 1; age <= queue->depth; age++)
			count += is_in_use(queue, age);
		return count;
	}

	/* Receives are freed in order, so a binary search finds the oldest. */
	for (DAT_COUNT most = queue->depth; count < most;) {
		DAT_COUNT age = most - (most - count) / 2;

		if (is_in_use(queue, age))
			count = age;
		else
			most = age - 1;
	}
	return count;
}

bool dapl_wq_idle(struct dapl_wq *queue)
{
	if (!queue->evd)
		return true;

	dapl_lock(&queue->evd->lock);
	bool idle = !queue->depth || !dapl_wqe_is_unfinished(queue->oldest);
	dapl_unlock(&queue->evd->lock);
	return idle;
}

DAPL_HOT void dapl_wqe_save(struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	if (!dapl_wqe_is_inline(wqe)) {
		dapl_wqe_save_segments(wqe, iov);
		return;
	}

	unsigned char *copy = (unsigned char *)&wqe->iov[1];
	const DAT_LMR_TRIPLET *end = iov + wqe->segments;

	wqe->iov[0] = (DAT_LMR_TRIPLET){ (uintptr_t)copy, wqe->dto.transfered_length, 0 };
	wqe->segments = 1;
	for (uint32_t length; iov != end; copy += length, iov++) {
		length = iov->segment_length;
		dapl_copy(copy, dapl_pointer(iov->virtual_address), length);
	}
}

DAT_COUNT dapl_wq_count(struct dapl_wq *queue)
{
	dapl_lock(&queue->lock);
	DAT_COUNT count = dapl_wq_count_locked(queue);
	dapl_unlock(&queue->lock);
	return count;
}
