/* SPDX-License-Identifier: BSD-2-Clause */
/* The mock's cards. Their limits follow the kernel drivers' source, and no card was asked. */
#include "verbs/mock.h"

#include <infiniband/verbs.h>
#include <rdma/bnxt_re-abi.h>
#include <rdma/efa-abi.h>
#include <rdma/irdma-abi.h>
#include <rdma/mlx4-abi.h>
#include <rdma/mlx5-abi.h>

#define OBJECTS 65536
#define COUNTS                                                                                     \
	.max_qp = OBJECTS, .max_cq = OBJECTS, .max_mr = OBJECTS, .max_pd = OBJECTS,                \
	.max_ah = OBJECTS, .max_mr_size = UINT64_MAX, .phys_port_cnt = 1, .max_pkeys = MOCK_PKEYS
#define BOTH_WINDOWS (IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B)

static void mlx5_context(void *reply)
{
	*(struct mlx5_ib_alloc_ucontext_resp *)reply = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 17,
		.bf_reg_size = 512,
		.tot_bfregs = 16,
		.cache_line_size = 64,
		.max_sq_desc_sz = 1024,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = 32768,
		.max_recv_wr = 32768,
		.max_srq_recv_wr = 32768,
		.num_ports = 1,
		.log_uar_size = 12,
		.num_uars_per_page = 1,
	};
}

static void mlx4_context(void *reply)
{
	*(struct mlx4_ib_alloc_ucontext_resp *)reply =
		(struct mlx4_ib_alloc_ucontext_resp){ .qp_tab_size = 1 << 17, .cqe_size = 32 };
}

static uint32_t power_of_two_from(uint32_t least)
{
	uint32_t power = 1;

	while (power < least)
		power *= 2;
	return power;
}

static void mlx4_qp(const struct ib_uverbs_create_qp *request,
		    struct ib_uverbs_create_qp_resp *reply)
{
	if (request->is_srq)
		return;
	reply->max_recv_wr = power_of_two_from(request->max_recv_wr);
	reply->max_recv_sge = power_of_two_from(request->max_recv_sge);
}

static void bnxt_re_context(void *reply)
{
	*(struct bnxt_re_uctx_resp *)reply = (struct bnxt_re_uctx_resp){
		.max_qp = OBJECTS, .pg_size = 4096, .cqe_sz = 32, .max_cqd = 1048575
	};
}

static void irdma_context(void *reply)
{
	*(struct irdma_alloc_ucontext_resp *)reply = (struct irdma_alloc_ucontext_resp){
		.kernel_ver = 5,
		.hw_rev = 2,
		.feature_flags = 3, /* it reports RTS events, and resizes CQs */
		.max_hw_wq_frags = 13,
		.max_hw_read_sges = 13,
		.max_hw_inline = 101,
		.max_hw_rq_quanta = 32768,
		.max_hw_wq_quanta = 32768,
		.min_hw_cq_size = 1,
		.max_hw_cq_size = 1048575,
		.max_hw_sq_chunk = 8,
	};
}

static void irdma_qp(const struct ib_uverbs_create_qp *request,
		     struct ib_uverbs_create_qp_resp *reply)
{
	*(struct irdma_create_qp_resp *)reply->driver_data = (struct irdma_create_qp_resp){
		.qp_id = reply->qpn,
		.actual_sq_size = request->max_send_wr,
		.actual_rq_size = request->max_recv_wr,
		.qp_caps = 7, /* immediate data in writes and sends, and RoCE */
	};
}

static void efa_context(void *reply)
{
	*(struct efa_ibv_alloc_ucontext_resp *)reply = (struct efa_ibv_alloc_ucontext_resp){
		.cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
		.sub_cqs_per_cq = 2,
		.inline_buf_size = 32,
		.max_llq_size = 262144,
	};
}

const struct mock_card mock_cards[] = {
	[MOCK_MLX5] = {
		/* ConnectX-6 */
		.driver = "mlx5", .pci_vendor = 0x15b3, .pci_device = 0x101b,
		.abi_version = 1, .node_type = "1: CA", .describe_context = mlx5_context,
		.limits = { COUNTS, .vendor_id = 0x2c9, .device_cap_flags = BOTH_WINDOWS,
			    .max_qp_wr = 32768, .max_sge = 30, .max_sge_rd = 30, .max_cqe = 4194303,
			    .max_srq = OBJECTS, .max_srq_wr = 32767, .max_srq_sge = 31,
			    .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
			    .max_res_rd_atom = 16 * OBJECTS, .max_mw = OBJECTS, .atomic_cap = 1 },
	},
	[MOCK_MLX4] = {
		/* ConnectX-3 */
		.driver = "mlx4", .pci_vendor = 0x15b3, .pci_device = 0x1003,
		.abi_version = 4, .node_type = "1: CA", .describe_context = mlx4_context,
		.describe_qp = mlx4_qp,
		.limits = { COUNTS, .vendor_id = 0x2c9, .device_cap_flags = BOTH_WINDOWS,
			    .max_qp_wr = 16351, .max_sge = 32, .max_sge_rd = 30, .max_cqe = 4194303,
			    .max_srq = OBJECTS, .max_srq_wr = 16383, .max_srq_sge = 31,
			    .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 128,
			    .max_res_rd_atom = 16 * OBJECTS, .atomic_cap = 1 },
	},
	[MOCK_BNXT_RE] = {
		/* NetXtreme-E */
		.driver = "bnxt_re", .pci_vendor = 0x14e4,
		.pci_device = 0x16c1, .abi_version = 1, .node_type = "1: CA", .ethernet = true,
		.describe_context = bnxt_re_context,
		.limits = { COUNTS, .vendor_id = 0x14e4, .device_cap_flags = BOTH_WINDOWS,
			    .max_qp_wr = 65407, .max_sge = 6, .max_sge_rd = 6, .max_cqe = 1048575,
			    .max_srq = OBJECTS, .max_srq_wr = 65534, .max_srq_sge = 6,
			    .max_qp_rd_atom = 126, .max_qp_init_rd_atom = 126, .max_mw = OBJECTS },
	},
	[MOCK_IRDMA] = {
		/* E810 */
		.driver = "irdma", .pci_vendor = 0x8086, .pci_device = 0x1592,
		.abi_version = 0, .node_type = "1: CA", .ethernet = true, .resizes_cqs = true,
		.describe_context = irdma_context, .describe_qp = irdma_qp,
		.limits = { COUNTS, .vendor_id = 0x8086, .device_cap_flags = IBV_DEVICE_MEM_WINDOW,
			    .max_qp_wr = 4063, .max_sge = 13, .max_sge_rd = 13, .max_cqe = 1048574,
			    .max_qp_rd_atom = 127, .max_qp_init_rd_atom = 255, .max_mw = OBJECTS },
	},
	[MOCK_EFA] = {
		/* EFA */
		.driver = "efa", .pci_vendor = 0x1d0f, .pci_device = 0xefa0,
		.abi_version = 1, .node_type = "7: unspecified", .no_rc = true,
		.describe_context = efa_context,
		.limits = { COUNTS, .vendor_id = 0x1d0f, .max_qp_wr = 4096, .max_sge = 2,
			    .max_sge_rd = 1, .max_cqe = 32768 },
	},
};
