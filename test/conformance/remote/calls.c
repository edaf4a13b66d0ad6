/* SPDX-License-Identifier: BSD-2-Clause */
/* Every DAT call that takes a handle, with the way in which each parameter reaches the child. */
#include "forward.h"

#define QUERY(kind, export)                                                                        \
	VALUE(DAT_##kind##_PARAM_MASK, mask), RESULT(DAT_##kind##_PARAM, param, export)
#define PRIVATE_DATA VALUE(DAT_COUNT, size), BYTES(data, size)
#define SEGMENTS VALUE(DAT_COUNT, count), ARRAY(DAT_LMR_TRIPLET, iov, count)
#define COOKIE VALUE(DAT_DTO_COOKIE, cookie)
#define TARGET POINTER(const DAT_RMR_TRIPLET, target)
#define FLAGS VALUE(DAT_COMPLETION_FLAGS, flags)
#define TIMEOUT VALUE(DAT_TIMEOUT, timeout)
#define QUALIFIER VALUE(DAT_CONN_QUAL, qualifier)
#define EP_RESOURCES HANDLE(pz), HANDLE(recv_evd), HANDLE(request_evd), HANDLE(connect_evd)

FORWARD(dat_get_handle_type, POINTER(DAT_HANDLE_TYPE, type))
FORWARD(dat_get_consumer_context, POINTER(DAT_CONTEXT, context))
FORWARD(dat_set_consumer_context, VALUE(DAT_CONTEXT, context))

FORWARD(dat_ia_query, NEW_HANDLE(async_evd), VALUE(DAT_IA_ATTR_MASK, ia_mask),
	RESULT(DAT_IA_ATTR, ia_attr, export_ia_attr), VALUE(DAT_PROVIDER_ATTR_MASK, mask),
	RESULT(DAT_PROVIDER_ATTR, attr, export_provider_attr))
FORWARD(dat_ia_close, VALUE(DAT_CLOSE_FLAGS, flags))

FORWARD(dat_pz_create, NEW_HANDLE(pz))
FORWARD(dat_pz_query, QUERY(PZ, export_pz_param))
FORWARD(dat_pz_free)

FORWARD(dat_lmr_create, VALUE(DAT_MEM_TYPE, type),
	(DAT_REGION_DESCRIPTION, region, pass_region(region, type)), VALUE(DAT_VLEN, length),
	HANDLE(pz), VALUE(DAT_MEM_PRIV_FLAGS, rights), VALUE(DAT_VA_TYPE, va_type), NEW_HANDLE(lmr),
	POINTER(DAT_LMR_CONTEXT, local_key), POINTER(DAT_RMR_CONTEXT, remote_key),
	POINTER(DAT_VLEN, registered_length), POINTER(DAT_VADDR, registered_address))
FORWARD(dat_lmr_query, QUERY(LMR, export_lmr_param))
FORWARD(dat_lmr_sync_rdma_read, ARRAY(const DAT_LMR_TRIPLET, iov, count), VALUE(DAT_VLEN, count))
FORWARD(dat_lmr_sync_rdma_write, ARRAY(const DAT_LMR_TRIPLET, iov, count), VALUE(DAT_VLEN, count))
FORWARD(dat_lmr_free)

FORWARD(dat_rmr_create, NEW_HANDLE(rmr))
FORWARD(dat_rmr_create_for_ep, NEW_HANDLE(rmr))
FORWARD(dat_rmr_query, QUERY(RMR, export_rmr_param))
FORWARD(dat_rmr_bind, HANDLE(lmr), POINTER(const DAT_LMR_TRIPLET, range),
	VALUE(DAT_MEM_PRIV_FLAGS, rights), VALUE(DAT_VA_TYPE, va_type), HANDLE(ep),
	VALUE(DAT_RMR_COOKIE, cookie), FLAGS, POINTER(DAT_RMR_CONTEXT, key))
FORWARD(dat_rmr_free)

FORWARD(dat_evd_create, VALUE(DAT_COUNT, length), HANDLE(cno), VALUE(DAT_EVD_FLAGS, flags),
	NEW_HANDLE(evd))
FORWARD(dat_evd_query, QUERY(EVD, export_evd_param))
FORWARD(dat_evd_modify_cno, HANDLE(cno))
FORWARD(dat_evd_enable)
FORWARD(dat_evd_disable)
FORWARD(dat_evd_set_unwaitable)
FORWARD(dat_evd_clear_unwaitable)
FORWARD(dat_evd_resize, VALUE(DAT_COUNT, length))
FORWARD(dat_evd_post_se, POINTER(const DAT_EVENT, event))
FORWARD(dat_evd_dequeue, RESULT(DAT_EVENT, event, export_event))
FORWARD(dat_evd_wait, TIMEOUT, VALUE(DAT_COUNT, threshold), RESULT(DAT_EVENT, event, export_event),
	POINTER(DAT_COUNT, more))
FORWARD(dat_evd_free)

FORWARD(dat_cno_create, VALUE(DAT_OS_WAIT_PROXY_AGENT, agent), NEW_HANDLE(cno))
FORWARD(dat_cno_fd_create,
	(DAT_FD *, fd, call->descriptor = pass_memory(call, fd, sizeof(*fd), 1, NULL)),
	NEW_HANDLE(cno))
FORWARD(dat_cno_modify_agent, VALUE(DAT_OS_WAIT_PROXY_AGENT, agent))
FORWARD(dat_cno_query, QUERY(CNO, export_cno_param))
FORWARD(dat_cno_wait, TIMEOUT, NEW_HANDLE(evd))
FORWARD(dat_cno_trigger, NEW_HANDLE(evd))
FORWARD(dat_cno_free)

FORWARD(dat_psp_create, QUALIFIER, HANDLE(evd), VALUE(DAT_PSP_FLAGS, flags), NEW_HANDLE(psp))
FORWARD(dat_psp_create_any, POINTER(DAT_CONN_QUAL, qualifier), HANDLE(evd),
	VALUE(DAT_PSP_FLAGS, flags), NEW_HANDLE(psp))
FORWARD(dat_psp_query, QUERY(PSP, export_psp_param))
FORWARD(dat_psp_free)
FORWARD(dat_rsp_create, QUALIFIER, HANDLE(ep), HANDLE(evd), NEW_HANDLE(rsp))
FORWARD(dat_rsp_query, QUERY(RSP, export_rsp_param))
FORWARD(dat_rsp_free)
FORWARD(dat_csp_create, POINTER(DAT_COMM, comm), ADDRESS(address), HANDLE(evd), NEW_HANDLE(csp))
FORWARD(dat_csp_query, QUERY(CSP, export_csp_param))
FORWARD(dat_csp_free)

FORWARD(dat_cr_query, QUERY(CR, export_cr_param))
FORWARD(dat_cr_accept, HANDLE(ep), PRIVATE_DATA)
FORWARD(dat_cr_reject, PRIVATE_DATA)
FORWARD(dat_cr_handoff, QUALIFIER)

FORWARD(dat_ep_create, EP_RESOURCES, POINTER(const DAT_EP_ATTR, attr), NEW_HANDLE(ep))
FORWARD(dat_ep_create_with_srq, EP_RESOURCES, HANDLE(srq), POINTER(const DAT_EP_ATTR, attr),
	NEW_HANDLE(ep))
FORWARD(dat_ep_query, QUERY(EP, export_ep_param))
FORWARD(dat_ep_modify, VALUE(DAT_EP_PARAM_MASK, mask),
	(const DAT_EP_PARAM *, param, pass_ep_param(call, param, mask)))
FORWARD(dat_ep_get_status, POINTER(DAT_EP_STATE, state), POINTER(DAT_BOOLEAN, recv_idle),
	POINTER(DAT_BOOLEAN, request_idle))
FORWARD(dat_ep_recv_query, POINTER(DAT_COUNT, held), POINTER(DAT_COUNT, span))
FORWARD(dat_ep_set_watermark, VALUE(DAT_COUNT, soft), VALUE(DAT_COUNT, hard))
FORWARD(dat_ep_connect, ADDRESS(address), QUALIFIER, TIMEOUT, PRIVATE_DATA, VALUE(DAT_QOS, qos),
	VALUE(DAT_CONNECT_FLAGS, flags))
FORWARD(dat_ep_dup_connect, HANDLE(original), TIMEOUT, PRIVATE_DATA, VALUE(DAT_QOS, qos))
FORWARD(dat_ep_common_connect, ADDRESS(address), TIMEOUT, PRIVATE_DATA)
FORWARD(dat_ep_disconnect, VALUE(DAT_CLOSE_FLAGS, flags))
FORWARD(dat_ep_reset)
FORWARD(dat_ep_free)

FORWARD(dat_ep_post_send, SEGMENTS, COOKIE, FLAGS)
FORWARD(dat_ep_post_send_with_invalidate, SEGMENTS, COOKIE, FLAGS, VALUE(DAT_BOOLEAN, invalidate),
	VALUE(DAT_RMR_CONTEXT, key))
FORWARD(dat_ep_post_recv, SEGMENTS, COOKIE, FLAGS)
FORWARD(dat_ep_post_rdma_write, SEGMENTS, COOKIE, TARGET, FLAGS)
FORWARD(dat_ep_post_rdma_read, SEGMENTS, COOKIE, TARGET, FLAGS)
FORWARD(dat_ep_post_rdma_read_to_rmr, POINTER(const DAT_RMR_TRIPLET, sink), COOKIE, TARGET, FLAGS)

FORWARD(dat_srq_create, HANDLE(pz), POINTER(DAT_SRQ_ATTR, attr), NEW_HANDLE(srq))
FORWARD(dat_srq_query, QUERY(SRQ, export_srq_param))
FORWARD(dat_srq_post_recv, SEGMENTS, COOKIE)
FORWARD(dat_srq_resize, VALUE(DAT_COUNT, size))
FORWARD(dat_srq_set_lw, VALUE(DAT_COUNT, watermark))
FORWARD(dat_srq_free)

FIND_REAL(dat_extension_op)

/* Asking for counter i, or for all i of them, writes no further than element i. */
static DAT_COUNT counters_written(DAT_HANDLE handle, int counter)
{
	DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_IA;

	dat_get_handle_type(handle, &type);

	int all = type == DAT_HANDLE_TYPE_EP    ? DCNT_EP_ALL_COUNTERS
		  : type == DAT_HANDLE_TYPE_EVD ? DCNT_EVD_ALL_COUNTERS
						: DCNT_IA_ALL_COUNTERS;
	return counter < all ? counter + 1 : all;
}

#define ATOMIC_TAIL POINTER(DAT_LMR_TRIPLET, result), COOKIE, TARGET, FLAGS

FORWARD_EXTENSION(fetch_and_add, VALUE(DAT_UINT64, addend), ATOMIC_TAIL)
FORWARD_EXTENSION(compare_and_swap, VALUE(DAT_UINT64, old), VALUE(DAT_UINT64, swap), ATOMIC_TAIL)
FORWARD_EXTENSION(write_immediate, SEGMENTS, COOKIE, TARGET, VALUE(DAT_UINT32, immediate), FLAGS)
FORWARD_EXTENSION(send_datagram, SEGMENTS, POINTER(DAT_IB_ADDR_HANDLE, ah), COOKIE, FLAGS)
FORWARD_EXTENSION(free_cm, VALUE(DAT_CONTEXT, context))
FORWARD_EXTENSION(free_ah, POINTER(DAT_IB_ADDR_HANDLE, ah))
FORWARD_EXTENSION(query_counters, VALUE(int, counter),
		  ARRAY(DAT_UINT64, values, counters_written(handle, counter)), VALUE(int, reset))
FORWARD_EXTENSION(print_counters, VALUE(int, counter), VALUE(int, reset))
FORWARD_EXTENSION(switch_counters, VALUE(int, type))
FORWARD_EXTENSION(open_query, VALUE(char *, name), VALUE(DAT_IA_HANDLE *, ia),
		  VALUE(DAT_IA_ATTR_MASK, ia_mask), VALUE(DAT_IA_ATTR *, ia_attr),
		  VALUE(DAT_PROVIDER_ATTR_MASK, mask), VALUE(DAT_PROVIDER_ATTR *, attr))
FORWARD_EXTENSION(peek, RESULT(DAT_EVENT, event, export_event))
FORWARD_EXTENSION(dequeue_many, RESULTS(DAT_EVENT, events, max, export_event),
		  VALUE(DAT_COUNT, max), POINTER(DAT_COUNT, taken))
FORWARD_EXTENSION(query_errors, POINTER(DAT_NG_ERROR_COUNTERS, errors), VALUE(int, reset))

static const struct {
	int op;
	DAT_RETURN (*forward)(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list list);
} extensions[] = {
	{ DAT_IB_FETCH_AND_ADD_OP, fetch_and_add },
	{ DAT_IB_CMP_AND_SWAP_OP, compare_and_swap },
	{ DAT_IB_RDMA_WRITE_IMMED_OP, write_immediate },
	{ DAT_IB_UD_SEND_OP, send_datagram },
	{ DAT_IB_UD_CM_FREE_OP, free_cm },
	{ DAT_IB_UD_AH_FREE_OP, free_ah },
	{ DAT_IB_QUERY_COUNTERS_OP, query_counters },
	{ DAT_IB_PRINT_COUNTERS_OP, print_counters },
	{ DAT_IB_START_COUNTERS_OP, switch_counters },
	{ DAT_IB_STOP_COUNTERS_OP, switch_counters },
	{ DAT_IB_OPEN_QUERY_OP, open_query },
	{ DAT_NG_EVD_PEEK_OP, peek },
	{ DAT_NG_EVD_DEQUEUE_MANY_OP, dequeue_many },
	{ DAT_NG_QUERY_ERRORS_OP, query_errors },
};

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	for (int i = 0; i < COUNT_OF(extensions); i++) {
		if (extensions[i].op != (int)op)
			continue;

		va_list list;

		va_start(list, op);
		DAT_RETURN ret = extensions[i].forward(handle, op, list);
		va_end(list);
		return ret;
	}
	if (is_remote(handle))
		FAIL("extension %#x cannot be sent to the second process", (int)op);
	return real_dat_extension_op(handle, op);
}
