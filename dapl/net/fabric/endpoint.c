/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing a fabric, with its endpoint, queues and address vector. */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <endian.h>
#include <rdma/fi_cm.h>

/* Both are hints. */
enum {
	CQ_SIZE = 4096,
	AV_SIZE = 1024,
};

/*
 * libpsm2 knows an endpoint on its own host by its address and process id, and would take a second
 * one that had both for the first. So one that may have met such a peer is kept for the next open.
 */
static struct fabric *kept;
static struct dapl_lock kept_lock;

static void keep(struct fabric *fabric)
{
	dapl_lock(&kept_lock);
	fabric->next_kept = kept;
	kept = fabric;
	dapl_unlock(&kept_lock);
}

static struct fabric *take_kept(const struct fabric_config *config)
{
	struct fabric **link = &kept, *fabric;

	dapl_lock(&kept_lock);
	while ((fabric = *link) &&
	       (fabric->pid != getpid() ||
		!fabric_offer_matches(fabric->info, config->provider, config->domain)))
		link = &fabric->next_kept;
	if (fabric)
		*link = fabric->next_kept;
	dapl_unlock(&kept_lock);
	return fabric;
}

/* Some providers leave a pointer to a freed object when they fail to open it. */
#define OPEN(object, call) ((error = (call)) ? ((object) = NULL, false) : true)

static int open_cq(struct fabric *fabric)
{
	struct fi_cq_attr attr = {
		.size = CQ_SIZE,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = FI_WAIT_FD,
	};

	/* opx accepts FI_WAIT_FD, and then has no descriptor to give. */
	if (!fabric->quirks.silent_descriptor &&
	    !fi_cq_open(fabric->domain, &attr, &fabric->cq, NULL)) {
		if (fi_control(&fabric->cq->fid, FI_GETWAIT, &fabric->cq_fd))
			fabric->cq_fd = -1;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	return fi_cq_open(fabric->domain, &attr, &fabric->cq, NULL);
}

static int open_objects(struct fabric *fabric)
{
	struct fi_info *info = fabric->info;
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_NONE };
	/* If they grant FI_AV_MAP, psm2 and psm3 connect as an address is inserted. */
	struct fi_av_attr av = {
		.type = fabric->quirks.connects_in_send ? FI_AV_MAP
							: info->domain_attr->av_type ?: FI_AV_TABLE,
		.count = AV_SIZE,
	};
	int error;

	if (OPEN(fabric->network,
		 fabric->library->fabric(info->fabric_attr, &fabric->network, NULL)) &&
	    OPEN(fabric->domain, fi_domain(fabric->network, info, &fabric->domain, NULL)) &&
	    OPEN(fabric->cq, open_cq(fabric)) &&
	    OPEN(fabric->av, fi_av_open(fabric->domain, &av, &fabric->av, NULL)) &&
	    OPEN(fabric->ep, fi_endpoint(fabric->domain, info, &fabric->ep, NULL)) &&
	    fabric->quirks.needs_event_queue &&
	    OPEN(fabric->eq, fi_eq_open(fabric->network, &eq, &fabric->eq, NULL)))
		return fi_ep_bind(fabric->ep, &fabric->eq->fid, 0);
	return error;
}

static int open_endpoint(struct fabric *fabric)
{
	size_t size = sizeof(fabric->name.address);
	int error = open_objects(fabric);

	error = error ?: fi_ep_bind(fabric->ep, &fabric->av->fid, 0);
	error = error ?: fi_ep_bind(fabric->ep, &fabric->cq->fid, FI_TRANSMIT | FI_RECV);
	error = error ?: fi_enable(fabric->ep);
	error = error ?: fi_getname(&fabric->ep->fid, fabric->name.address, &size);
	error = error ?: fabric_wait_open(fabric);
	error = error ?: fabric_pool_reserve(fabric, 0);
	if (error)
		return error;
	fabric->name.incarnation = dapl_random();
	fabric->name.protocol = htole32(fabric->info->ep_attr->protocol);
	fabric->name.address_format = htole32(fabric->info->addr_format);
	fabric->name.address_size = htole32(size);

	/* This posts the receives, and efa pins its own buffers at the first poll. */
	fabric_progress(fabric);
	return fabric->receives_posted ? -fabric->error : -FI_ENOMEM;
}

/* Programs probe every entry, so an absent fabric is silent unless a setting may be hiding it. */
static DAT_RETURN absent(const char *provider)
{
	const char *filter = secure_getenv("FI_PROVIDER");

	if (filter && *filter)
		dapl_warn_once("libfabric has no usable %s device, or FI_PROVIDER=%s hides it",
			       provider, filter);
	dapl_log(DAPL_LOG_UTIL, "libfabric has no usable %s device", provider);
	return DAPL_OPEN_NO_DEVICE;
}

/*
 * Whether libfabric would give us a device that it opened for our parent. The endpoint would open,
 * but the kernel would refuse its sends, and libfabric would report nothing.
 */
static bool device_is_inherited(const struct fabric *fabric)
{
	static _Atomic pid_t owner;
	pid_t self = getpid();
	pid_t earlier = 0;

	return fabric->quirks.keeps_device &&
	       !atomic_compare_exchange_strong(&owner, &earlier, self) && earlier != self;
}

static DAT_RETURN start(struct fabric *fabric, const struct fabric_config *config)
{
	fabric->library = fabric_library();
	if (!fabric->library)
		return DAPL_OPEN_NO_DEVICE;

	errno = 0;

	int error = fabric_provider_find(fabric, config);
	bool found = error != -FI_ENODATA;

	if (!error && device_is_inherited(fabric) && !config->query_only) {
		dapl_log(DAPL_LOG_ERROR,
			 "cannot open fabric %s: libfabric opened its device before this process "
			 "was forked; fork before the first open, or exec after the fork",
			 config->provider);
		return DAT_ERROR(DAT_INVALID_STATE, DAT_NO_SUBTYPE);
	}
	if (!error && !config->query_only)
		error = open_endpoint(fabric);
	if (!error)
		return DAT_SUCCESS;

	/* Providers report a lack of descriptors under other names. */
	if (errno == EMFILE || errno == ENFILE)
		return dapl_errno_status(errno, "opening the fabric", DAT_RESOURCE_DEVICE);
	if (error == -FI_ENOMEM && fabric->quirks.pins_buffers)
		dapl_name_pin_limit("opening the fabric", "libfabric cannot pin its buffers");
	if (error == -FI_ENOMEM)
		return dapl_errno_status(ENOMEM, "opening the fabric", DAT_RESOURCE_MEMORY);
	if (!found)
		return absent(config->provider);
	dapl_log(DAPL_LOG_ERROR, "cannot open fabric %s: %s; FI_LOG_LEVEL=warn may say more",
		 config->provider, fabric->library->strerror(-error));
	return DAPL_OPEN_NO_DEVICE;
}

DAT_RETURN fabric_open(const struct fabric_config *config, struct fabric **out)
{
	struct fabric *fabric = take_kept(config);
	struct fabric_guard guard;

	if (fabric) {
		*out = fabric;
		return DAT_SUCCESS;
	}
	fabric = calloc(1, sizeof(*fabric));
	if (!fabric)
		return DAPL_NO_MEMORY;
	fabric->pid = getpid();
	fabric->event_fd = fabric->timer_fd = fabric->cq_fd = -1;
	dapl_list_init(&fabric->slabs);
	dapl_list_init(&fabric->pool);
	dapl_list_init(&fabric->news);
	dapl_list_init(&fabric->retry);
	for (size_t i = 0; i < FABRIC_BUCKETS; i++)
		dapl_list_init(&fabric->streams[i]);
	fabric_guard_begin(&guard);

	DAT_RETURN ret = start(fabric, config);

	fabric_guard_end(&guard);
	if (ret == DAT_SUCCESS)
		*out = fabric;
	else
		fabric_close(fabric);
	return ret;
}

void fabric_close(struct fabric *fabric)
{
	/* Each begins with its fid. Closing the endpoint discards what is posted on it. */
	void *objects[] = { fabric->ep, fabric->av,     fabric->cq,
			    fabric->eq, fabric->domain, fabric->network };
	struct fabric_guard guard;

	if (fabric_finalised)
		return;
	if (fabric->local_streams && fabric->info->addr_format == FI_ADDR_PSMX2) {
		keep(fabric);
		return;
	}
	fabric_guard_begin(&guard);
	fabric_wait_close(fabric);
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		if (objects[i])
			fi_close(objects[i]);
	if (fabric->offers)
		fabric->library->freeinfo(fabric->offers);
	fabric_guard_end(&guard);
	fabric_peers_free(fabric);
	fabric_pool_free(fabric);
	free(fabric);
}
