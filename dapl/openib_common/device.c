/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a device, and what it can do. */
#include "base/log.h"
#include "openib_common/objects.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

const struct dapl_transport dapl_transport = {
	.settings = verbs_setting_table,
	.settings_offset = offsetof(struct verbs_ia, settings),
	.ia_size = sizeof(struct verbs_ia),
	.pz_size = sizeof(struct verbs_pz),
	.lmr_size = sizeof(struct verbs_lmr),
	.rmr_size = sizeof(struct verbs_rmr),
	.evd_size = sizeof(struct verbs_evd),
	.srq_size = sizeof(struct verbs_srq),
	.ep_size = sizeof(struct verbs_ep),
	.pz_init = verbs_pz_init,
	.pz_fini = verbs_pz_fini,
	.lmr_init = verbs_lmr_init,
	.lmr_fini = verbs_lmr_fini,
	.rmr_init = verbs_rmr_init,
	.rmr_fini = verbs_rmr_fini,
	.evd_init = verbs_evd_init,
	.evd_fini = verbs_evd_fini,
	.srq_init = verbs_srq_init,
	.srq_fini = verbs_srq_fini,
	.srq_resize = verbs_srq_resize,
	.srq_arm = verbs_srq_arm,
	.ep_attach = verbs_ep_attach,
	.ep_detach = verbs_ep_detach,
	.ep_drain = verbs_ep_drain,
	.ep_stall = verbs_ep_stall,
	.ah_free = verbs_ah_put,
	.sample_counters = verbs_sample_counters,
};

DAT_RETURN verbs_failure(int error, const char *call, DAT_RETURN_SUBTYPE resource)
{
	return dapl_errno_status(error == EIO ? ENODEV : error, call, resource);
}

DAT_RETURN verbs_pin_failure(int error, const char *call, uint64_t bytes,
			     DAT_RETURN_SUBTYPE resource)
{
	char problem[48] = "cannot pin its queue";

	if (bytes)
		snprintf(problem, sizeof(problem), "cannot pin %" PRIu64 " bytes", bytes);
	/* With a limit of zero the kernel says EPERM. */
	if ((error == ENOMEM || error == EPERM) && dapl_name_pin_limit(call, problem))
		error = ENOMEM;
	return verbs_failure(error, call, resource);
}

DAT_RETURN verbs_open_failure(int error, const char *call)
{
	if (error == EMFILE || error == ENFILE || error == ENOMEM)
		return verbs_pin_failure(error, call, 0, DAT_RESOURCE_MEMORY);
	errno = error;
	dapl_note_denial(call, -1);
	dapl_log(DAPL_LOG_UTIL, "%s: %m", call);
	return error == EACCES || error == EPERM ? DAPL_OPEN_NO_PERMISSION : DAPL_OPEN_NO_DEVICE;
}

static DAT_RETURN open_context(struct verbs_ia *verbs, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int error = ENODEV;

	if (!devices)
		return verbs_open_failure(errno, "ibv_get_device_list");
	for (struct ibv_device **device = devices; *device; device++) {
		if (strcmp(ibv_get_device_name(*device), name) == 0) {
			verbs->context = ibv_open_device(*device);
			error = errno;
			break;
		}
	}
	ibv_free_device_list(devices);
	return verbs->context ? DAT_SUCCESS : verbs_open_failure(error, "ibv_open_device");
}

int verbs_query_port(struct dapl_ia *ia)
{
	static const char *const states[] = { "NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "DEFER" };
	struct verbs_ia *verbs = verbs_ia(ia);
	struct ibv_port_attr port;
	int error = ibv_query_port(verbs->context, verbs->port_number, &port);

	if (error)
		return error;
	verbs->port = port;
	ia->port.state = port.state < ARRAY_SIZE(states) ? states[port.state] : "UNKNOWN";
	return 0;
}

static void describe_port(struct dapl_ia *ia)
{
	const struct verbs_ia *verbs = verbs_ia(ia);
	struct dapl_port *port = &ia->port;
	union ibv_gid gid;

	memcpy(port->guid, &verbs->device.node_guid, sizeof(port->guid));
	if (ibv_query_gid(verbs->context, verbs->port_number, 0, &gid) == 0)
		memcpy(port->gid, gid.raw, sizeof(port->gid));
	port->number = verbs->port_number;
	port->mtu = 128U << verbs->port.active_mtu;
	port->atomics = !verbs->iwarp && verbs->device.atomic_cap != IBV_ATOMIC_NONE;
	port->immediate = !verbs->iwarp;
	port->datagrams = !verbs->iwarp && verbs->traits.datagrams;
	port->rnr_retry = !verbs->iwarp;
	port->remote_errors = !verbs->iwarp;
	port->read_sink_needs_remote_write = verbs->iwarp;
	port->flushes_on_close = verbs->iwarp;
	port->pz_windows = verbs->traits.pz_windows;
	port->ep_windows = verbs->traits.ep_windows;
}

/* The limits start at the most that the core can handle, so a device can only lower them. */
static void lower(DAT_COUNT *limit, int64_t to)
{
	*limit = (DAT_COUNT)DAPL_MAX(DAPL_MIN(*limit, to), 0);
}

static void describe_limits(struct dapl_ia *ia)
{
	const struct verbs_ia *verbs = verbs_ia(ia);
	const struct ibv_device_attr *device = &verbs->device;
	const struct verbs_traits *traits = &verbs->traits;
	DAT_IA_ATTR *attr = &ia->attr;
	struct rlimit files;

	snprintf(attr->adapter_name, sizeof(attr->adapter_name), "%s",
		 ibv_get_device_name(verbs->context->device));
	attr->hardware_version_major = device->hw_ver;
	char *rest = NULL;
	attr->firmware_version_major = (DAT_UINT32)strtoul(device->fw_ver, &rest, 10);
	attr->firmware_version_minor = *rest ? (DAT_UINT32)strtoul(rest + 1, NULL, 10) : 0;

	lower(&attr->max_eps, device->max_qp);
	lower(&attr->max_dto_per_ep, device->max_qp_wr - VERBS_SPARE_SENDS);
	lower(&attr->max_rdma_read_per_ep_in, device->max_qp_rd_atom);
	lower(&attr->max_rdma_read_per_ep_out, device->max_qp_init_rd_atom);
	lower(&attr->max_rdma_read_in, (int64_t)attr->max_eps * attr->max_rdma_read_per_ep_in);
	lower(&attr->max_rdma_read_out, (int64_t)attr->max_eps * attr->max_rdma_read_per_ep_out);
	/* Many drivers leave this at 0, and have no limit but that of each QP. */
	if (device->max_res_rd_atom > 0) {
		attr->max_rdma_read_per_ep_in_guaranteed =
			device->max_res_rd_atom >= attr->max_rdma_read_in;
		lower(&attr->max_rdma_read_in, device->max_res_rd_atom);
	}

	lower(&attr->max_evds, device->max_cq - 1);
	/* An EVD takes a descriptor for its CQ, and another once it is waited on. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur != RLIM_INFINITY)
		lower(&attr->max_evds, (int64_t)(files.rlim_cur / 2));

	lower(&attr->max_iov_segments_per_dto, traits->segments);
	lower(&attr->max_iov_segments_per_rdma_write, traits->segments);
	lower(&attr->max_iov_segments_per_rdma_read, traits->segments);
	if (device->max_sge_rd > 0 || verbs->iwarp)
		lower(&attr->max_iov_segments_per_rdma_read, DAPL_MAX(device->max_sge_rd, 1));

	lower(&attr->max_pzs, device->max_pd);
	lower(&attr->max_lmrs, device->max_mr);
	/* mlx4 gives no limit for windows, which share a table with regions. */
	lower(&attr->max_rmrs, device->max_mw > 0 ? device->max_mw : device->max_mr);
	if (!traits->pz_windows && !traits->ep_windows)
		attr->max_rmrs = 0;
	attr->max_lmr_block_size = DAPL_MIN(attr->max_lmr_block_size, device->max_mr_size);
	attr->max_message_size = DAPL_MIN(verbs->port.max_msg_sz, 1U << 31);
	attr->max_rdma_size = attr->max_message_size;
	/* The kernel makes a region's addresses agree with the real ones within a page. */
	attr->zb_supported = DAT_FALSE;

	lower(&attr->max_srqs, traits->srqs ? device->max_srq : 0);
	lower(&attr->max_ep_per_srq, traits->srqs ? device->max_qp : 0);
	lower(&attr->max_recv_per_srq, traits->srqs ? device->max_srq_wr : 0);
}

static DAT_RETURN find_traits(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);
	int64_t inline_size =
		DAPL_MIN(DAPL_MAX(verbs->settings.max_inline, DAPL_INLINE_SIZE), VERBS_MAX_INLINE);

	verbs->idle_cq = ibv_create_cq(verbs->context, 1, NULL, NULL, 0);

	int error = verbs_find_traits(&verbs->traits, &verbs->device, verbs->idle_cq,
				      (uint32_t)inline_size);

	/* A query should work without locked memory, since that is how a user learns of the lack.
	 */
	if (!error || (ia->query_only && error != EOPNOTSUPP))
		return DAT_SUCCESS;
	return verbs_open_failure(error, "making a CQ, a PD and an RC QP");
}

static DAT_RETURN examine(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);
	enum ibv_transport_type transport = verbs->context->device->transport_type;

	/* EFA and usNIC are of other types, and have only datagrams. */
	if (transport != IBV_TRANSPORT_IB && transport != IBV_TRANSPORT_IWARP)
		return DAPL_OPEN_NO_DEVICE;
	verbs->iwarp = transport == IBV_TRANSPORT_IWARP;

	int error = ibv_query_device(verbs->context, &verbs->device);

	if (error)
		return verbs_open_failure(error, "ibv_query_device");
	error = verbs_query_port(ia);
	if (error)
		return verbs_open_failure(error, "ibv_query_port");
	if (verbs->port.state != IBV_PORT_ACTIVE && !ia->query_only)
		return DAPL_OPEN_LINK_DOWN;

	DAT_RETURN ret = find_traits(ia);

	if (ret != DAT_SUCCESS)
		return ret;
	describe_port(ia);
	describe_limits(ia);
	return DAT_SUCCESS;
}

DAT_RETURN verbs_open(struct dapl_ia *ia, const char *device, unsigned port,
		      const struct verbs_hooks *hooks)
{
	static const struct verbs_hooks no_hooks;
	struct verbs_ia *verbs = verbs_ia(ia);

	if (port < 1 || port > UINT8_MAX)
		return DAPL_OPEN_NO_DEVICE;
	verbs->port_number = (uint8_t)port;
	verbs->next_vector = dapl_random(); /* so that a host's processes do not all start at 0 */
	verbs->hooks = hooks ? hooks : &no_hooks;
	verbs_protect_from_fork(ia);

	DAT_RETURN ret = open_context(verbs, device);

	if (ret == DAT_SUCCESS)
		ret = examine(ia);
	if (ret == DAT_SUCCESS && !ia->query_only)
		ret = verbs_async_start(ia);
	if (ret != DAT_SUCCESS)
		verbs_close(ia);
	return ret;
}

void verbs_close(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);

	verbs_async_stop(ia);
	if (verbs->idle_cq)
		ibv_destroy_cq(verbs->idle_cq);
	if (verbs->context)
		ibv_close_device(verbs->context);
	verbs->idle_cq = NULL;
	verbs->context = NULL;
}
