/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out a peer's requests, by the rules of an InfiniBand responder. */
#include "soft/soft.h"

static DAPL_COLD DAT_DTO_COMPLETION_STATUS refuse(struct soft_ep *self,
						  DAT_DTO_COMPLETION_STATUS status,
						  const char *cause)
{
	dapl_ep_break(self->ep, cause);
	return status;
}

DAPL_COLD DAT_DTO_COMPLETION_STATUS soft_recv_fail(struct soft_ep *self,
						   DAT_DTO_COMPLETION_STATUS status)
{
	struct dapl_wqe *wqe = self->recv;

	self->recv = NULL;
	dapl_wqe_failed(wqe, status);
	return DAT_DTO_ERR_REMOTE_RESPONDER;
}

DAT_DTO_COMPLETION_STATUS soft_recv_begin(struct soft_ep *self, uint32_t length)
{
	if (!self->recv)
		self->recv = soft_recv_claim_or_wait(self);

	const struct dapl_wqe *wqe = self->recv;

	if (unlikely(!wqe))
		return DAT_DTO_ERR_RECEIVER_NOT_READY;
	if (unlikely(length > wqe->dto.transfered_length))
		return soft_recv_fail(self, DAT_DTO_ERR_LOCAL_LENGTH);
	/* All the segments are checked first, so that a receive that fails has no byte changed. */
	if (unlikely(!soft_segments_valid(&self->sink, wqe->iov, length,
					  DAT_MEM_PRIV_LOCAL_WRITE_FLAG)))
		return soft_recv_fail(self, DAT_DTO_ERR_LOCAL_PROTECTION);
	return DAT_DTO_SUCCESS;
}

DAT_DTO_COMPLETION_STATUS soft_recv_place(struct soft_ep *self, uint32_t offset, const void *data,
					  uint32_t length)
{
	if (unlikely(!soft_scatter(&self->sink, self->recv, offset, data, length)))
		return soft_recv_fail(self, DAT_DTO_ERR_LOCAL_PROTECTION);
	return DAT_DTO_SUCCESS;
}

DAT_DTO_COMPLETION_STATUS soft_recv_finish(struct soft_ep *self, uint32_t length, unsigned flags,
					   uint32_t value)
{
	struct dapl_wqe *wqe = self->recv;

	if (unlikely(flags & SOFT_IMMEDIATE)) {
		dapl_recv_set_immediate(wqe, value, true);
	} else if (unlikely(flags & SOFT_INVALIDATE)) {
		if (!soft_keys_invalidate(&soft_ia(self->ep->obj.ia)->keys, value,
					  self->access.by)) {
			soft_recv_fail(self, DAT_DTO_ERR_LOCAL_PROTECTION);
			return DAT_DTO_ERR_REMOTE_ACCESS;
		}
		dapl_recv_set_invalidated(wqe, value);
	}
	if (unlikely(flags & SOFT_SOLICITED))
		dapl_recv_set_solicited(wqe);
	self->recv = NULL;
	dapl_recv_done(wqe, length);
	return DAT_DTO_SUCCESS;
}

DAT_DTO_COMPLETION_STATUS soft_rdma_target(struct soft_ep *self, uint32_t key, uint64_t address,
					   uint32_t length, uint32_t rights, unsigned char **memory)
{
	const DAT_LMR_TRIPLET range = { address, length, key };

	*memory = length ? soft_segment(&self->access, &range, rights) : NULL;
	if (likely(*memory || !length))
		return DAT_DTO_SUCCESS;
	return refuse(
		self, DAT_DTO_ERR_REMOTE_ACCESS,
		rights == DAT_MEM_PRIV_REMOTE_READ_FLAG
			? "the peer's RDMA read has a wrong key, range or rights, or its region was freed"
			: "the peer's RDMA write or atomic has a wrong key, range or rights, or its region was freed or is read-only");
}

DAT_DTO_COMPLETION_STATUS soft_atomic(struct soft_ep *self, uint32_t key, uint64_t address,
				      uint64_t *operand, const uint64_t *swap)
{
	unsigned char *memory = NULL;
	DAT_DTO_COMPLETION_STATUS status = soft_rdma_target(self, key, address, sizeof(*operand),
							    DAT_IB_MEM_PRIV_REMOTE_ATOMIC, &memory);
	_Atomic(uint64_t) *word = (_Atomic(uint64_t) *)memory;

	if (!memory)
		return status;
	if ((uintptr_t)memory % sizeof(*word))
		return refuse(self, DAT_DTO_ERR_REMOTE_RESPONDER,
			      "the peer's atomic is not aligned to 8 bytes");
	if (swap)
		atomic_compare_exchange_strong(word, operand, *swap);
	else
		*operand = atomic_fetch_add(word, *operand);
	return DAT_DTO_SUCCESS;
}
