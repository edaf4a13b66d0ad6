/* SPDX-License-Identifier: BSD-2-Clause */
/* Zones, regions and windows. A zone's window is of type 1, and an endpoint's of type 2. */
#include "openib_common/objects.h"

#include <errno.h>

DAT_RETURN verbs_pz_init(struct dapl_pz *pz)
{
	struct verbs_pz *zone = verbs_pz(pz);

	dapl_list_init(&zone->idle);
	zone->pd = ibv_alloc_pd(verbs_ia(pz->obj.ia)->context);
	return zone->pd ? DAT_SUCCESS
			: verbs_failure(errno, "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN);
}

void verbs_pz_fini(struct dapl_pz *pz)
{
	verbs_ah_free_idle(pz);
	ibv_dealloc_pd(verbs_pz(pz)->pd);
}

static unsigned remote_access(const struct dapl_ia *ia, uint32_t rights)
{
	return (rights & DAT_MEM_PRIV_REMOTE_READ_FLAG ? IBV_ACCESS_REMOTE_READ : 0) |
	       (rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (rights & DAT_IB_MEM_PRIV_REMOTE_ATOMIC && ia->port.atomics
			? IBV_ACCESS_REMOTE_ATOMIC
			: 0);
}

DAT_RETURN verbs_lmr_init(struct dapl_lmr *lmr)
{
	const struct dapl_ia *ia = lmr->obj.ia;
	const struct dapl_range *range = &lmr->range;
	struct ibv_pd *pd = verbs_pz(lmr->pz)->pd;
	void *start = dapl_pointer(range->address);
	unsigned access = remote_access(ia, range->rights);
	unsigned windows = ia->attr.max_rmrs ? IBV_ACCESS_MW_BIND : 0;

	if (range->rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG ||
	    access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
		access |= IBV_ACCESS_LOCAL_WRITE;
	verbs_prepare_to_register(range->address, range->length);

	struct ibv_mr *mr = ibv_reg_mr(pd, start, range->length, access | windows);

	/* The right to bind windows makes the kernel pin for writing, so read-only pages fail. */
	if (!mr && errno == EFAULT && windows && !(access & IBV_ACCESS_LOCAL_WRITE))
		mr = ibv_reg_mr(pd, start, range->length, access);
	if (!mr)
		return verbs_pin_failure(errno, "ibv_reg_mr", range->length,
					 DAT_RESOURCE_MEMORY_REGION);
	verbs_lmr(lmr)->mr = mr;
	lmr->local_key = mr->lkey;
	lmr->remote_key = mr->rkey;
	return DAT_SUCCESS;
}

DAT_RETURN verbs_lmr_fini(struct dapl_lmr *lmr)
{
	int error = ibv_dereg_mr(verbs_lmr(lmr)->mr);

	/* EIO is from a removed device, which has let go. Otherwise a window is still bound. */
	return !error || error == EIO ? DAT_SUCCESS : DAPL_BAD_STATE(LMR_IN_USE);
}

DAT_RETURN verbs_rmr_init(struct dapl_rmr *rmr)
{
	struct ibv_mw *mw =
		ibv_alloc_mw(verbs_pz(rmr->pz)->pd,
			     rmr->scope == DAT_RMR_SCOPE_EP ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1);

	verbs_rmr(rmr)->mw = mw;
	return mw ? DAT_SUCCESS : verbs_failure(errno, "ibv_alloc_mw", DAT_RESOURCE_MEMORY_REGION);
}

void verbs_rmr_fini(struct dapl_rmr *rmr)
{
	ibv_dealloc_mw(verbs_rmr(rmr)->mw);
}

/* A window of type 2 must be invalidated before it is bound again, and its owner picks the key. */
static int rebind_type_2(struct ibv_qp *qp, struct ibv_mw *mw, const struct ibv_mw_bind *bind,
			 bool bound)
{
	struct ibv_send_wr *refused = NULL;
	struct ibv_send_wr attach = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	struct ibv_send_wr invalidate = {
		.wr_id = VERBS_MARKER,
		.next = &attach,
		.opcode = IBV_WR_LOCAL_INV,
		.send_flags = bind->send_flags & IBV_SEND_FENCE,
		.invalidate_rkey = mw->rkey,
	};

	if (!bind->bind_info.length) {
		invalidate.wr_id = bind->wr_id;
		invalidate.next = NULL;
		invalidate.send_flags = bind->send_flags;
	}

	int error = ibv_post_send(qp, bound ? &invalidate : &attach, &refused);

	if (!error && bind->bind_info.length)
		mw->rkey = attach.bind_mw.rkey;
	return error;
}

int verbs_post_bind(struct ibv_qp *qp, struct dapl_wqe *wqe, uint64_t id, unsigned send_flags)
{
	struct dapl_rmr *rmr = wqe->bind.rmr;
	struct ibv_mw *mw = verbs_rmr(rmr)->mw;
	struct dapl_lmr *bound = dapl_rmr_bound_lmr(rmr);
	struct ibv_mr *before = bound ? verbs_lmr(bound)->mr : NULL;
	const struct dapl_range *range = &wqe->bind.range;
	/* Soft-RoCE, mlx4 and irdma look at the region even to unbind. */
	struct ibv_mw_bind bind = { id, send_flags, { .mr = before } };

	if (wqe->bind.lmr)
		bind.bind_info =
			(struct ibv_mw_bind_info){ verbs_lmr(wqe->bind.lmr)->mr, range->address,
						   range->length,
						   remote_access(rmr->obj.ia, range->rights) };
	else if (!before)
		return verbs_post_empty_write(qp, bind.wr_id, send_flags);

	int error = mw->type == IBV_MW_TYPE_1 ? ibv_bind_mw(qp, mw, &bind)
					      : rebind_type_2(qp, mw, &bind, before != NULL);

	rmr->key = mw->rkey;
	return error;
}
