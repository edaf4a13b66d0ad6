/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's attributes, parameters and state. */
#include "status.h"

/* The members that have the same name and type in both versions, in the order of DAT 1.2. */
#define ATTR_MEMBERS(X)                                                                            \
	X(qos)                                                                                     \
	X(recv_completion_flags)                                                                   \
	X(request_completion_flags)                                                                \
	X(max_recv_dtos)                                                                           \
	X(max_request_dtos)                                                                        \
	X(max_recv_iov)                                                                            \
	X(max_request_iov)                                                                         \
	X(max_rdma_read_in)                                                                        \
	X(max_rdma_read_out)                                                                       \
	X(srq_soft_hw)                                                                             \
	X(max_rdma_read_iov)                                                                       \
	X(max_rdma_write_iov)                                                                      \
	X(ep_transport_specific_count)                                                             \
	X(ep_transport_specific)                                                                   \
	X(ep_provider_specific_count)                                                              \
	X(ep_provider_specific)

#define PARAM_MEMBERS(X)                                                                           \
	X(ia_handle)                                                                               \
	X(ep_state)                                                                                \
	X(local_ia_address_ptr)                                                                    \
	X(local_port_qual)                                                                         \
	X(remote_ia_address_ptr)                                                                   \
	X(remote_port_qual)                                                                        \
	X(pz_handle)                                                                               \
	X(recv_evd_handle)                                                                         \
	X(request_evd_handle)                                                                      \
	X(connect_evd_handle)                                                                      \
	X(srq_handle)

#define DECLARE_ATTR(member) DAT12_MEMBER(DAT_EP_ATTR, member)
#define DECLARE_PARAM(member) DAT12_MEMBER(DAT_EP_PARAM, member)
#define COPY(member) to->member = from->member;

struct dat12_ep_attr {
	DAT_SERVICE_TYPE service_type;
	DAT_VLEN max_message_size;
	DAT_VLEN max_rdma_size;
	ATTR_MEMBERS(DECLARE_ATTR)
};

struct dat12_ep_param {
	PARAM_MEMBERS(DECLARE_PARAM)
	struct dat12_ep_attr ep_attr;
};

#define DAT12_EP_FIELD_ALL UINT64_C(0x7ffff7ff)
#define DAT12_NO_SUCH_SERVICE ((DAT_SERVICE_TYPE)-1)

/* Only the bits below the attributes moved, into one that DAT 1.2 leaves unused. */
static DAT_EP_PARAM_MASK translate_mask(DAT_EP_PARAM_MASK mask)
{
	return dat12_mask(mask & ~DAT_EP_FIELD_EP_ATTR_ALL, DAT12_EP_FIELD_ALL, DAT_EP_FIELD_COMM,
			  1) |
	       (mask & DAT_EP_FIELD_EP_ATTR_ALL);
}

static DAT_EP_STATE state_to_1_2(DAT_EP_STATE state)
{
	bool names_paths = state == DAT_EP_STATE_CONNECTED_SINGLE_PATH ||
			   state == DAT_EP_STATE_CONNECTED_MULTI_PATH;

	return names_paths ? DAT_EP_STATE_CONNECTED : state;
}

/*
 * The sizes are upper bounds, which programs set to anything large or leave unset. dat_ep_query()
 * shows what was granted, and a post that is longer fails with DAT_LENGTH_ERROR.
 */
static const DAT_EP_ATTR *attr_to_2_0(DAT_EP_ATTR *to, const struct dat12_ep_attr *from)
{
	if (!from)
		return NULL;
	/* DAT 2.0 would take the next number for datagrams, whose events DAT 1.2 cannot carry. */
	to->service_type = from->service_type == DAT_SERVICE_TYPE_RC ? DAT_SERVICE_TYPE_RC
								     : DAT12_NO_SUCH_SERVICE;
	to->max_message_size = (DAT_SEG_LENGTH)DAPL_MIN(from->max_message_size, UINT32_MAX);
	to->max_rdma_size = (DAT_SEG_LENGTH)DAPL_MIN(from->max_rdma_size, UINT32_MAX);
	ATTR_MEMBERS(COPY)
	return to;
}

static void attr_to_1_2(struct dat12_ep_attr *to, const DAT_EP_ATTR *from)
{
	COPY(service_type)
	COPY(max_message_size)
	COPY(max_rdma_size)
	ATTR_MEMBERS(COPY)
}

static const DAT_EP_PARAM *param_to_2_0(DAT_EP_PARAM *to, const struct dat12_ep_param *from)
{
	if (!from)
		return NULL;
	PARAM_MEMBERS(COPY)
	attr_to_2_0(&to->ep_attr, &from->ep_attr);
	return to;
}

static void param_to_1_2(struct dat12_ep_param *to, const DAT_EP_PARAM *from)
{
	PARAM_MEMBERS(COPY)
	to->ep_state = state_to_1_2(from->ep_state);
	attr_to_1_2(&to->ep_attr, &from->ep_attr);
}

DAT12_CALL(ep_create, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
	   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
	   const struct dat12_ep_attr *given, DAT_EP_HANDLE *ep)
{
	DAT_EP_ATTR attr;

	return dat12_status(libdat2.ep_create(ia, pz, recv_evd, request_evd, connect_evd,
					      attr_to_2_0(&attr, given), ep));
}

DAT12_CALL(ep_create_with_srq, DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
	   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq,
	   const struct dat12_ep_attr *given, DAT_EP_HANDLE *ep)
{
	DAT_EP_ATTR attr;

	return dat12_status(libdat2.ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd,
						       srq, attr_to_2_0(&attr, given), ep));
}

DAT12_CALL(ep_query, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, struct dat12_ep_param *out)
{
	DAT_EP_PARAM param = { 0 };
	DAT_RETURN ret = libdat2.ep_query(ep, translate_mask(mask), out ? &param : NULL);

	if (ret == DAT_SUCCESS && out)
		param_to_1_2(out, &param);
	return dat12_status(ret);
}

DAT12_CALL(ep_modify, DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask, const struct dat12_ep_param *given)
{
	DAT_EP_PARAM param = { 0 };

	return dat12_status(
		libdat2.ep_modify(ep, translate_mask(mask), param_to_2_0(&param, given)));
}

DAT12_CALL(ep_get_status, DAT_EP_HANDLE ep, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
	   DAT_BOOLEAN *request_idle)
{
	DAT_RETURN ret = libdat2.ep_get_status(ep, state, recv_idle, request_idle);

	if (ret == DAT_SUCCESS && state)
		*state = state_to_1_2(*state);
	return dat12_status(ret);
}
