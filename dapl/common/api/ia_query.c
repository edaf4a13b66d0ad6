/* SPDX-License-Identifier: BSD-2-Clause */
/* What dat_ia_query() reports. */
#include "common/api/api.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The limits that hold unless the provider sets its own. */
enum {
	MAX_OBJECTS = 65536,
	MAX_READS = 128,
};

void dapl_ia_preset_attrs(struct dapl_ia *ia)
{
	ia->port = (struct dapl_port){
		.number = 1,
		.state = "ACTIVE",
		.mtu = 4096,
		.max_private_data = DAPL_MAX_PRIVATE_DATA,
		.atomics = true,
		.immediate = true,
		.datagrams = true,
		.pz_windows = true,
		.ep_windows = true,
		.rnr_retry = true,
		.remote_errors = true,
	};
	ia->attr = (DAT_IA_ATTR){
		.vendor_name = "dapl-ng",
		.ia_address_ptr = &ia->address.sa,
		.max_eps = MAX_OBJECTS,
		.max_dto_per_ep = MAX_OBJECTS,
		.max_rdma_read_per_ep_in = MAX_READS,
		.max_rdma_read_per_ep_out = MAX_READS,
		.max_evds = MAX_OBJECTS,
		.max_evd_qlen = DAPL_MAX_EVD_LENGTH,
		.max_iov_segments_per_dto = DAPL_MAX_SEGMENTS,
		.max_lmrs = 2 * MAX_OBJECTS,
		.max_lmr_block_size = UINT32_MAX,
		.max_lmr_virtual_address = UINTPTR_MAX,
		.max_pzs = MAX_OBJECTS,
		.max_message_size = 1U << 30,
		.max_rdma_size = 1U << 30,
		.max_rmrs = MAX_OBJECTS,
		.max_rmr_target_address = UINTPTR_MAX,
		.max_srqs = MAX_OBJECTS,
		.max_ep_per_srq = MAX_OBJECTS,
		.max_recv_per_srq = DAPL_MAX_EVD_LENGTH,
		.max_iov_segments_per_rdma_read = DAPL_MAX_SEGMENTS,
		.max_iov_segments_per_rdma_write = DAPL_MAX_SEGMENTS,
		.max_rdma_read_in = MAX_OBJECTS * MAX_READS,
		.max_rdma_read_out = MAX_OBJECTS * MAX_READS,
		.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE,
		.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE,
		.zb_supported = DAT_TRUE,
		.extension_supported = DAT_EXTENSION_IB,
		.extension_version = DAT_IB_EXTENSION_VERSION,
	};
}

static __attribute__((format(printf, 3, 4))) char *add(struct dapl_named_attrs *attrs,
						       const char *name, const char *format, ...)
{
	char *value = attrs->text + attrs->used;
	va_list args;

	va_start(args, format);
	vsnprintf(value, sizeof(attrs->text) - attrs->used, format, args);
	va_end(args);
	attrs->used = DAPL_MIN(attrs->used + strlen(value) + 1, sizeof(attrs->text) - 1);
	attrs->list[attrs->count++] = (DAT_NAMED_ATTR){ name, value };
	return value;
}

static void add_flag(struct dapl_named_attrs *attrs, const char *name, bool value)
{
	attrs->list[attrs->count++] = (DAT_NAMED_ATTR){ name, value ? "TRUE" : "FALSE" };
}

static void add_hex(struct dapl_named_attrs *attrs, const char *name, const uint8_t *bytes,
		    size_t size)
{
	char text[48];

	for (size_t i = 0; i < size / 2; i++)
		snprintf(text + 5 * i, sizeof(text) - 5 * i, "%02x%02x:", bytes[2 * i],
			 bytes[2 * i + 1]);
	add(attrs, name, "%.*s", (int)(size / 2 * 5 - 1), text);
}

void dapl_ia_finish_attrs(struct dapl_ia *ia)
{
	struct dapl_named_attrs *attrs = &ia->named;
	const struct dapl_port *port = &ia->port;

	if (ia->settings.wr_max && ia->settings.wr_max < ia->attr.max_dto_per_ep)
		ia->attr.max_dto_per_ep = (DAT_COUNT)ia->settings.wr_max;

	for (char *c = add(attrs, "DAT_IB_PROVIDER_NAME", "%s", dapl_cm.name); *c; c++)
		*c = (char)toupper((unsigned char)*c);
	add(attrs, "DAT_IB_DEVICE_NAME", "%s", ia->attr.adapter_name);
	add(attrs, "DAT_IB_CONNECTIVITY_MODE", "DIRECT");
	add_flag(attrs, "DAT_IB_RDMA_READ", ia->attr.max_rdma_read_per_ep_out > 0);
	add_hex(attrs, "DAT_IB_NODE_GUID", port->guid, sizeof(port->guid));
	add_hex(attrs, "DAT_IB_GID", port->gid, sizeof(port->gid));
	add(attrs, "DAT_IB_TRANSPORT_MTU", "%u", port->mtu);
	add(attrs, "DAT_IB_PORT_STATUS", "%s", port->state);
	add(attrs, "DAT_IB_PORT_NUMBER", "%u", port->number);
	add_flag(attrs, "DAT_EXTENSION_INTERFACE", true);
	add_flag(attrs, DAT_IB_ATTR_FETCH_AND_ADD, port->atomics);
	add_flag(attrs, DAT_IB_ATTR_CMP_AND_SWAP, port->atomics);
	add_flag(attrs, DAT_IB_ATTR_IMMED_DATA, port->immediate);
	add_flag(attrs, DAT_IB_ATTR_UD, port->datagrams);
	add_flag(attrs, DAT_IB_ATTR_COUNTERS, true);
	add_flag(attrs, DAT_NG_ATTR_EVD_PEEK, true);
	add_flag(attrs, DAT_NG_ATTR_EVD_DEQUEUE_MANY, true);
	add_flag(attrs, DAT_NG_ATTR_ERROR_COUNTERS, true);
	add_flag(attrs, DAT_NG_ATTR_RNR_RETRY, port->rnr_retry);
	add_flag(attrs, DAT_NG_ATTR_REMOTE_ERRORS, port->remote_errors);
}

#define MERGES_ALL                                                                                 \
	{                                                                                          \
		DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE, DAT_TRUE                         \
	}

static void describe_provider(struct dapl_ia *ia, DAT_PROVIDER_ATTR *out)
{
	const DAT_PROVIDER_INFO *info = &ia->entry->info;
	bool srq = ia->attr.max_srqs > 0;
	DAT_PROVIDER_ATTR attr = {
		.provider_version_major = 2,
		/* uDAPL's registry finds the entry again by these three when it closes it. */
		.dapl_version_major = info->dapl_version_major,
		.dapl_version_minor = info->dapl_version_minor,
		.is_thread_safe = info->is_thread_safe,
		.lmr_mem_types_supported = DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL,
		.iov_ownership_on_return = DAT_IOV_CONSUMER,
		.dat_qos_supported = DAT_QOS_BEST_EFFORT,
		.completion_flags_supported =
			DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
			DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |
			DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.max_private_data_size = ia->port.max_private_data,
		.ep_creator = DAT_PSP_CREATES_EP_IFASKED,
		.pz_support = DAT_PZ_UNIQUE,
		.optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT,
		.evd_stream_merging_supported = { MERGES_ALL, MERGES_ALL, MERGES_ALL, MERGES_ALL,
						  MERGES_ALL, MERGES_ALL },
		.srq_supported = srq,
		.srq_watermarks_supported = srq,
		.srq_ep_pz_difference_supported = srq,
		.srq_info_supported = srq,
		.ep_recv_info_supported = 1,
		.rdma_write_for_rdma_read_req = ia->port.read_sink_needs_remote_write,
		.rdma_read_lmr_rmr_context_exposure = ia->port.read_sink_needs_remote_write,
		.rmr_scope_supported = !ia->port.ep_windows  ? DAT_RMR_SCOPE_PZ
				       : ia->port.pz_windows ? DAT_RMR_SCOPE_ANY
							     : DAT_RMR_SCOPE_EP,
		.ha_loadbalancing = DAT_HA_LB_NONE,
		.num_provider_specific_attr = ia->named.count,
		.provider_specific_attr = ia->named.list,
	};

	memcpy(attr.provider_name, info->ia_name, sizeof(attr.provider_name));
	memcpy(out, &attr, sizeof(attr)); /* it has a const member */
}

DAT_RETURN dapl_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			 DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			 DAT_PROVIDER_ATTR *provider_attr)
{
	struct dapl_ia *ia = dapl_object_from(handle, DAT_HANDLE_TYPE_IA);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (ia_mask & ~DAT_IA_FIELD_ALL)
		return DAPL_BAD_ARG(3);
	if (ia_mask && !ia_attr)
		return DAPL_BAD_ARG(4);
	if (provider_mask & ~DAT_PROVIDER_FIELD_ALL)
		return DAPL_BAD_ARG(5);
	if (provider_mask && !provider_attr)
		return DAPL_BAD_ARG(6);

	if (async_evd)
		*async_evd = ia->async_evd ? (DAT_EVD_HANDLE)ia->async_evd : DAT_EVD_OUT_OF_SCOPE;
	if (ia_mask)
		*ia_attr = ia->attr;
	if (provider_mask)
		describe_provider(ia, provider_attr);
	return DAT_SUCCESS;
}
