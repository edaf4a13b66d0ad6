/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues. */
#include "openib_common/objects.h"

#include <errno.h>

/* Any EVD whose endpoints use an SRQ may get a completion for every one of its buffers. */
static DAT_RETURN set_depth(struct dapl_srq *srq, DAT_COUNT depth)
{
	struct dapl_ia *ia = srq->obj.ia;
	DAT_RETURN ret = DAT_SUCCESS;

	dapl_ia_assert_locked(ia);
	verbs_ia(ia)->shared_depth += depth - verbs_srq(srq)->depth;
	verbs_srq(srq)->depth = depth;
	for (struct dapl_evd *evd = NULL; (evd = dapl_ia_next_evd(ia, evd));) {
		if (ret == DAT_SUCCESS && evd->channel && verbs_evd(evd)->srq_users)
			ret = verbs_evd_reserve(evd, 0);
	}
	return ret;
}

DAT_RETURN verbs_srq_init(struct dapl_srq *srq)
{
	struct ibv_srq_init_attr init = {
		.srq_context = srq,
		.attr = { .max_wr = srq->size, .max_sge = srq->max_segments },
	};

	errno = EINVAL; /* for drivers that refuse without setting it */
	verbs_srq(srq)->srq = ibv_create_srq(verbs_pz(srq->pz)->pd, &init);
	if (!verbs_srq(srq)->srq)
		return verbs_pin_failure(errno, "ibv_create_srq", 0, DAT_RESOURCE_SRQ);
	verbs_srq(srq)->room = DAPL_MAX(init.attr.max_wr, (uint32_t)srq->size);

	DAT_RETURN ret = set_depth(srq, srq->size);

	if (ret != DAT_SUCCESS)
		verbs_srq_fini(srq);
	return ret;
}

void verbs_srq_fini(struct dapl_srq *srq)
{
	ibv_destroy_srq(verbs_srq(srq)->srq);
	set_depth(srq, 0);
}

DAT_RETURN verbs_srq_resize(struct dapl_srq *srq, DAT_COUNT size)
{
	struct verbs_srq *shared = verbs_srq(srq);
	struct ibv_srq_attr attr = { .max_wr = size };

	if (attr.max_wr > shared->room) {
		if (!(verbs_ia(srq->obj.ia)->device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE))
			return DAPL_UNSUPPORTED;

		int error = ibv_modify_srq(shared->srq, &attr, IBV_SRQ_MAX_WR);

		if (error)
			return verbs_pin_failure(error, "ibv_modify_srq", 0, DAT_RESOURCE_SRQ);
		shared->room = size;
	}
	return set_depth(srq, size);
}

DAT_RETURN verbs_srq_arm(struct dapl_srq *srq, DAT_COUNT low_watermark)
{
	struct ibv_srq_attr attr = { .srq_limit = low_watermark };
	int error = ibv_modify_srq(verbs_srq(srq)->srq, &attr, IBV_SRQ_LIMIT);

	return error ? verbs_failure(error, "ibv_modify_srq", DAT_RESOURCE_SRQ) : DAT_SUCCESS;
}
