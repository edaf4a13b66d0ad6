/* SPDX-License-Identifier: BSD-2-Clause */
/* The queries of an IA, a CNO and an SRQ. As in DAT 2.0, any mask fills the whole structure. */
#include "status.h"
#include "triplet.h"

#include <string.h>

/*
 * DAT 1.2's IA attributes, in order, after a beginning that is the same in both versions. WIDE
 * marks the sizes, which have 64 bits.
 */
#define IA_MEMBERS(SAME, WIDE)                                                                     \
	SAME(max_iov_segments_per_dto)                                                             \
	SAME(max_lmrs)                                                                             \
	WIDE(max_lmr_block_size)                                                                   \
	SAME(max_lmr_virtual_address)                                                              \
	SAME(max_pzs)                                                                              \
	WIDE(max_message_size)                                                                     \
	WIDE(max_rdma_size)                                                                        \
	SAME(max_rmrs)                                                                             \
	SAME(max_rmr_target_address)                                                               \
	SAME(max_srqs)                                                                             \
	SAME(max_ep_per_srq)                                                                       \
	SAME(max_recv_per_srq)                                                                     \
	SAME(max_iov_segments_per_rdma_read)                                                       \
	SAME(max_iov_segments_per_rdma_write)                                                      \
	SAME(max_rdma_read_in)                                                                     \
	SAME(max_rdma_read_out)                                                                    \
	SAME(max_rdma_read_per_ep_in_guaranteed)                                                   \
	SAME(max_rdma_read_per_ep_out_guaranteed)                                                  \
	SAME(num_transport_attr)                                                                   \
	SAME(transport_attr)                                                                       \
	SAME(num_vendor_attr)                                                                      \
	SAME(vendor_attr)

#define DECLARE_SAME(member) DAT12_MEMBER(DAT_IA_ATTR, member)
#define DECLARE_WIDE(member) DAT_VLEN member;
#define COPY(member) to->member = from->member;

struct dat12_ia_attr {
	char beginning[offsetof(DAT_IA_ATTR, max_iov_segments_per_dto)];
	IA_MEMBERS(DECLARE_SAME, DECLARE_WIDE)
};

struct dat12_provider_attr {
	char beginning[offsetof(DAT_PROVIDER_ATTR, rdma_read_lmr_rmr_context_exposure)];
	DAT_COUNT num_provider_specific_attr;
	DAT_NAMED_ATTR *provider_specific_attr;
};

struct dat12_cno_param {
	DAT_IA_HANDLE ia_handle;
	DAT_OS_WAIT_PROXY_AGENT agent;
};

#define DAT12_IA_FIELD_ALL UINT64_C(0x7ffffffff)
#define DAT12_PROVIDER_FIELD_ALL UINT64_C(0x3ffffff)

enum {
	DAT12_CNO_FIELD_ALL = 0x3,
	DAT12_SRQ_STATE_OPERATIONAL = 0,
	DAT12_SRQ_STATE_ERROR = 1,
};

static void limit_segments(DAT_COUNT *count)
{
	*count = DAPL_MIN(*count, DAT12_MAX_SEGMENTS);
}

static void ia_attr_to_1_2(struct dat12_ia_attr *to, const DAT_IA_ATTR *from)
{
	memcpy(to->beginning, from, sizeof(to->beginning));
	IA_MEMBERS(COPY, COPY)
	limit_segments(&to->max_iov_segments_per_dto);
	limit_segments(&to->max_iov_segments_per_rdma_read);
	limit_segments(&to->max_iov_segments_per_rdma_write);
}

static void provider_attr_to_1_2(struct dat12_provider_attr *to, DAT_PROVIDER_ATTR *from)
{
	from->dapl_version_major = 1;
	from->dapl_version_minor = 2;
	from->completion_flags_supported &= ~DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG;
	memcpy(to->beginning, from, sizeof(to->beginning));
	COPY(num_provider_specific_attr)
	COPY(provider_specific_attr)
}

DAT12_CALL(ia_query, DAT_IA_HANDLE ia, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
	   struct dat12_ia_attr *ia_out, DAT_PROVIDER_ATTR_MASK provider_mask,
	   struct dat12_provider_attr *provider_out)
{
	DAT_IA_ATTR attr = { .max_eps = 0 };
	DAT_PROVIDER_ATTR provider = { .provider_name = "" };

	ia_mask = dat12_mask(ia_mask, DAT12_IA_FIELD_ALL, DAT_IA_FIELD_IA_ZB_SUPPORTED, 3);
	provider_mask = dat12_mask(provider_mask, DAT12_PROVIDER_FIELD_ALL,
				   DAT_PROVIDER_FIELD_RDMA_READ_LMR_RMR_CONTEXT_EXPOSURE, 5);

	DAT_RETURN ret = libdat2.ia_query(ia, async_evd, ia_mask, ia_out ? &attr : NULL,
					  provider_mask, provider_out ? &provider : NULL);

	if (ret == DAT_SUCCESS && ia_mask && ia_out)
		ia_attr_to_1_2(ia_out, &attr);
	if (ret == DAT_SUCCESS && provider_mask && provider_out)
		provider_attr_to_1_2(provider_out, &provider);
	return dat12_status(ret);
}

DAT12_CALL(cno_query, DAT_CNO_HANDLE cno, unsigned mask, struct dat12_cno_param *out)
{
	DAT_CNO_PARAM param = { 0 };

	if (mask)
		mask = mask & ~DAT12_CNO_FIELD_ALL ? UINT32_MAX : DAT_CNO_FIELD_ALL;

	DAT_RETURN ret = libdat2.cno_query(cno, mask, out ? &param : NULL);

	if (ret == DAT_SUCCESS && out) {
		out->ia_handle = param.ia_handle;
		out->agent = param.proxy_type == DAT_PROXY_TYPE_AGENT
				     ? param.proxy.agent
				     : DAT_OS_WAIT_PROXY_AGENT_NULL;
	}
	return dat12_status(ret);
}

DAT12_CALL(srq_query, DAT_SRQ_HANDLE srq, DAT_SRQ_PARAM_MASK mask, DAT_SRQ_PARAM *out)
{
	DAT_RETURN ret = libdat2.srq_query(srq, mask, out);

	if (ret == DAT_SUCCESS && out)
		out->srq_state = (DAT_SRQ_STATE)(out->srq_state == DAT_SRQ_STATE_OPERATIONAL
							 ? DAT12_SRQ_STATE_OPERATIONAL
							 : DAT12_SRQ_STATE_ERROR);
	return dat12_status(ret);
}
