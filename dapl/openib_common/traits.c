/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finding a device's traits. Its attributes come from the kernel driver, and often promise what the
 * user-space driver cannot do; some limits have no attribute at all. doc/hardware.md has the cases.
 */
#include "openib_common/traits.h"

#include "base/util.h"

#include <errno.h>

static const struct {
	uint32_t vendor_id;
	struct verbs_traits traits;
} makers[] = {
	/* Broadcom's bnxt_re frees the CQ's own ring if the kernel refuses to resize it. */
	{ 0x14e4, { .unsafe_cq_resize = true } },
	/* Chelsio's cxgb4 */
	{ 0x1425, { .no_last_wqe_event = true } },
	/* Intel's irdma, in rdma-core 44, gives a receive with no segments the last one's buffer.
	 */
	{ 0x8086, { .needs_a_segment = true } },
	/* Marvell's qedr */
	{ 0x1077, { .no_last_wqe_event = true } },
	/* Soft-RoCE */
	{ 0xffffff,
	  { .raw_invalidate_flag = true, .silent_failures = true, .no_last_wqe_event = true } },
	/* Soft-iWARP */
	{ 0x626d74,
	  { .reorders_reads = true,
	    .needs_a_segment = true,
	    .silent_failures = true,
	    .no_last_wqe_event = true } },
};

static void believe_claims(struct verbs_traits *traits, const struct ibv_device_attr *device)
{
	unsigned flags = device->device_cap_flags;

	*traits = (struct verbs_traits){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(makers); i++)
		if (makers[i].vendor_id == device->vendor_id)
			*traits = makers[i].traits;

	traits->datagrams = true;
	traits->srqs = device->max_srq > 0 && device->max_srq_sge > 0;
	traits->pz_windows = flags & IBV_DEVICE_MEM_WINDOW;
	traits->ep_windows =
		flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	traits->segments = DAPL_MAX(device->max_sge, 1);
}

/* A want of memory says nothing about what the device can do. */
static bool is_shortage(int error)
{
	return error == ENOMEM || error == EPERM || error == EMFILE || error == ENFILE;
}

struct qp_probe {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	enum ibv_qp_type type;
	uint32_t segments, inline_size;
	uint32_t granted_inline; /* by the last try that succeeded */
};

/* Returns 0 or an errno. Some drivers refuse without setting errno. */
static int try_qp(struct qp_probe *probe)
{
	struct ibv_qp_init_attr init = {
		.send_cq = probe->cq,
		.recv_cq = probe->cq,
		.cap = { .max_send_wr = 1,
			 .max_recv_wr = 1,
			 .max_send_sge = probe->segments,
			 .max_recv_sge = probe->segments,
			 .max_inline_data = probe->inline_size },
		.qp_type = probe->type,
	};

	errno = 0;

	struct ibv_qp *qp = ibv_create_qp(probe->pd, &init);

	if (!qp)
		return errno ? errno : EINVAL;
	probe->granted_inline = DAPL_MIN(probe->inline_size, init.cap.max_inline_data);
	ibv_destroy_qp(qp);
	return 0;
}

/* Raises one of the probe's sizes, which works as it stands, as far towards `most` as it can go. */
static void raise_size(struct qp_probe *probe, uint32_t *size, uint32_t most)
{
	uint32_t good = *size;

	for (*size = most; good < most; *size = good + (most - good + 1) / 2) {
		if (try_qp(probe) == 0)
			good = *size;
		else
			most = *size - 1;
	}
	*size = good;
}

/* Lowers the probe's sizes to what the device takes. Returns 0, or an errno if it takes none. */
static int fit_qp(struct qp_probe *probe)
{
	uint32_t segments = probe->segments;
	uint32_t inline_size = probe->inline_size;

	if (try_qp(probe) == 0)
		return 0;
	probe->segments = 1;
	probe->inline_size = 0;

	int error = try_qp(probe);

	if (error)
		return error;
	raise_size(probe, &probe->segments, segments);
	raise_size(probe, &probe->inline_size, inline_size);
	return 0;
}

static int probe_qps(struct verbs_traits *traits, struct ibv_pd *pd, struct ibv_cq *cq,
		     uint32_t inline_size)
{
	struct qp_probe rc = { pd, cq, IBV_QPT_RC, traits->segments, inline_size, 0 };
	int error = fit_qp(&rc);

	if (error)
		return is_shortage(error) ? error : EOPNOTSUPP;
	traits->segments = rc.segments;
	traits->rc_inline = rc.granted_inline;

	struct qp_probe ud = { pd, cq, IBV_QPT_UD, rc.segments, rc.granted_inline, 0 };

	error = pd->context->device->transport_type == IBV_TRANSPORT_IB ? fit_qp(&ud) : EOPNOTSUPP;
	if (is_shortage(error))
		return error;
	traits->datagrams = !error;
	if (traits->datagrams) {
		traits->segments = ud.segments;
		traits->ud_inline = ud.granted_inline;
	}
	return 0;
}

static bool has_srqs(struct ibv_pd *pd)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 1, .max_sge = 1 } };

	errno = 0;

	struct ibv_srq *srq = ibv_create_srq(pd, &init);

	if (!srq)
		return is_shortage(errno);
	ibv_destroy_srq(srq);
	return true;
}

static bool has_windows(struct ibv_pd *pd, enum ibv_mw_type type)
{
	errno = 0;

	struct ibv_mw *mw = ibv_alloc_mw(pd, type);

	if (!mw)
		return is_shortage(errno);
	ibv_dealloc_mw(mw);
	return true;
}

int verbs_find_traits(struct verbs_traits *traits, const struct ibv_device_attr *device,
		      struct ibv_cq *cq, uint32_t inline_size)
{
	believe_claims(traits, device);

	struct ibv_pd *pd = cq ? ibv_alloc_pd(cq->context) : NULL;

	if (!pd)
		return errno ? errno : ENOMEM;

	int error = probe_qps(traits, pd, cq, inline_size);

	if (!error) {
		traits->srqs = traits->srqs && has_srqs(pd);
		traits->pz_windows = traits->pz_windows && has_windows(pd, IBV_MW_TYPE_1);
		traits->ep_windows = traits->ep_windows && has_windows(pd, IBV_MW_TYPE_2);
		traits->resizes_cqs =
			!traits->unsafe_cq_resize && ibv_resize_cq(cq, cq->cqe + 1) == 0;
	}
	if (traits->srqs)
		traits->segments = DAPL_MIN(traits->segments, (uint32_t)device->max_srq_sge);
	ibv_dealloc_pd(pd);
	return error;
}
