/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_extension_op(): takes each operation's arguments off the list, in order. */
#include "common/api/api.h"

static DAT_RETURN post_atomic(DAT_EP_HANDLE ep, DAT_IB_DTOS operation, va_list args)
{
	uint64_t operand = va_arg(args, DAT_UINT64);
	uint64_t swap = operation == DAT_IB_DTO_CMP_SWAP ? va_arg(args, DAT_UINT64) : 0;
	const DAT_LMR_TRIPLET *result = va_arg(args, DAT_LMR_TRIPLET *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, const DAT_RMR_TRIPLET *);

	return dapl_post_atomic(ep, operation, operand, swap, result, cookie, remote,
				va_arg(args, int));
}

static DAT_RETURN post_write_immediate(DAT_EP_HANDLE ep, va_list args)
{
	DAT_COUNT count = va_arg(args, DAT_COUNT);
	const DAT_LMR_TRIPLET *iov = va_arg(args, DAT_LMR_TRIPLET *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);
	const DAT_RMR_TRIPLET *remote = va_arg(args, const DAT_RMR_TRIPLET *);
	uint32_t immediate = va_arg(args, DAT_UINT32);

	return dapl_post_write_immediate(ep, count, iov, cookie, remote, immediate,
					 va_arg(args, int));
}

static DAT_RETURN post_datagram(DAT_EP_HANDLE ep, va_list args)
{
	DAT_COUNT count = va_arg(args, DAT_COUNT);
	const DAT_LMR_TRIPLET *iov = va_arg(args, DAT_LMR_TRIPLET *);
	const DAT_IB_ADDR_HANDLE *to = va_arg(args, DAT_IB_ADDR_HANDLE *);
	DAT_DTO_COOKIE cookie = va_arg(args, DAT_DTO_COOKIE);

	return dapl_post_datagram(ep, count, iov, to, cookie, va_arg(args, int));
}

static DAT_RETURN dequeue_many(DAT_EVD_HANDLE evd, va_list args)
{
	DAT_EVENT *events = va_arg(args, DAT_EVENT *);
	DAT_COUNT max = va_arg(args, DAT_COUNT);

	return dapl_evd_dequeue_many(evd, events, max, va_arg(args, DAT_COUNT *));
}

static DAT_RETURN query_counters(DAT_HANDLE handle, va_list args)
{
	int which = va_arg(args, int);
	DAT_UINT64 *out = va_arg(args, DAT_UINT64 *);

	return dapl_counters_query(handle, which, out, va_arg(args, int));
}

static DAT_RETURN print_counters(DAT_HANDLE handle, va_list args)
{
	int which = va_arg(args, int);

	return dapl_counters_print(handle, which, va_arg(args, int));
}

static DAT_RETURN query_errors(DAT_EP_HANDLE ep, va_list args)
{
	DAT_NG_ERROR_COUNTERS *out = va_arg(args, DAT_NG_ERROR_COUNTERS *);

	return dapl_counters_errors(ep, out, va_arg(args, int));
}

static DAT_RETURN open_query(const char *name, va_list args)
{
	DAT_IA_HANDLE *out = va_arg(args, DAT_IA_HANDLE *);
	DAT_IA_ATTR_MASK ia_mask = va_arg(args, DAT_IA_ATTR_MASK);
	DAT_IA_ATTR *ia_attr = va_arg(args, DAT_IA_ATTR *);
	DAT_PROVIDER_ATTR_MASK provider_mask = va_arg(args, DAT_PROVIDER_ATTR_MASK);
	DAT_PROVIDER_ATTR *provider_attr = va_arg(args, DAT_PROVIDER_ATTR *);
	DAT_IA_HANDLE ia = NULL;

	if (!out)
		return DAPL_BAD_ARG(2);
	if (!ia_attr && !provider_attr)
		return DAPL_BAD_ARG(5);

	DAT_RETURN ret = dapl_ia_open_query(name, &ia);

	if (ret != DAT_SUCCESS)
		return ret;
	ret = dapl_ia_query(ia, NULL, ia_attr ? ia_mask : 0, ia_attr,
			    provider_attr ? provider_mask : 0, provider_attr);
	if (ret == DAT_SUCCESS)
		*out = ia;
	else
		dapl_ia_close_query(ia);
	return ret;
}

DAT_RETURN dapl_handle_extendedop(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args)
{
	switch (op) {
	case DAT_IB_FETCH_AND_ADD_OP:
		return post_atomic(handle, DAT_IB_DTO_FETCH_ADD, args);
	case DAT_IB_CMP_AND_SWAP_OP:
		return post_atomic(handle, DAT_IB_DTO_CMP_SWAP, args);
	case DAT_IB_RDMA_WRITE_IMMED_OP:
		return post_write_immediate(handle, args);
	case DAT_IB_UD_SEND_OP:
		return post_datagram(handle, args);
	case DAT_IB_UD_CM_FREE_OP:
		return dapl_ah_free_data(handle, va_arg(args, DAT_CONTEXT).as_ptr);
	case DAT_IB_UD_AH_FREE_OP:
		return dapl_ah_free_ah(handle, va_arg(args, DAT_IB_ADDR_HANDLE *));
	case DAT_IB_QUERY_COUNTERS_OP:
		return query_counters(handle, args);
	case DAT_IB_PRINT_COUNTERS_OP:
		return print_counters(handle, args);
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP:
		return dapl_counters_sample(handle, va_arg(args, int),
					    op == DAT_IB_START_COUNTERS_OP);
	case DAT_IB_OPEN_QUERY_OP:
		return open_query(handle, args);
	case DAT_IB_CLOSE_QUERY_OP:
		return dapl_ia_close_query(handle);
	case DAT_NG_EVD_PEEK_OP:
		return dapl_evd_peek(handle, va_arg(args, DAT_EVENT *));
	case DAT_NG_EVD_DEQUEUE_MANY_OP:
		return dequeue_many(handle, args);
	case DAT_NG_QUERY_ERRORS_OP:
		return query_errors(handle, args);
	default:
		return DAT_NOT_IMPLEMENTED;
	}
}
