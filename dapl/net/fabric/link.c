/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing the link, and its table of operations. */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void close_link(struct net_link *base)
{
	struct fabric_link *link = fabric_link_of(base);
	struct fabric_guard guard;

	fabric_guard_begin(&guard);
	if (link->domain) {
		fabric_shutdown(link);
		fi_close(&link->domain->fid);
	}
	if (link->fabric)
		fi_close(&link->fabric->fid);
	if (link->info)
		link->library->freeinfo(link->info);
	fabric_wait_close(link);
	fabric_guard_end(&guard);

	fabric_slabs_free(link);
	if (link->sink)
		munmap(link->sink, FABRIC_PIECE_SIZE);
	free(link);
}

static const struct net_link_ops fabric_ops = {
	.close = close_link,
	.channel_open = fabric_channel_open,
	.channel_close = fabric_channel_close,
	.start = fabric_channel_start,
	.stop = fabric_channel_stop,
	.send = fabric_send,
	.receive_body = fabric_receive_body,
	.poll = fabric_poll,
	.arm = fabric_arm,
};

static struct fabric_link *new_link(void)
{
	struct fabric_link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->base = (struct net_link){
		.ops = &fabric_ops,
		.fd = -1,
		.eager = NET_MAX_EAGER,
		.single_lock = true,
	};
	link->wait = (struct fabric_wait){ .cq_fd = -1, .event_fd = -1, .timer_fd = -1 };
	link->next_tag = dapl_random();
	dapl_list_init(&link->slabs);
	dapl_list_init(&link->free_buffers);
	dapl_list_init(&link->posted_buffers);
	dapl_list_init(&link->ready);
	dapl_list_init(&link->retry);
	dapl_list_init(&link->closed);
	dapl_list_init(&link->sending);
	dapl_list_init(&link->idle_peers);
	for (size_t i = 0; i < FABRIC_BUCKETS; i++) {
		dapl_list_init(&link->peers[i]);
		dapl_list_init(&link->channels[i]);
	}
	return link;
}

static int open_domain(struct fabric_link *link)
{
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	int error = link->library->fabric(link->info->fabric_attr, &fabric, NULL);

	if (error)
		return error;
	link->fabric = fabric;
	error = fi_domain(fabric, link->info, &domain, NULL);
	if (!error)
		link->domain = domain;
	return error;
}

static int open_resources(struct fabric_link *link)
{
	void *sink = mmap(NULL, FABRIC_PIECE_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (sink == MAP_FAILED)
		return -FI_ENOMEM;
	link->sink = sink;

	int error = fabric_wait_open(link);

	if (!error)
		error = open_domain(link);
	if (!error)
		error = fabric_endpoint_open(link);
	return error;
}

/* Programs probe every entry, so an absent fabric is silent unless a setting may be hiding it. */
static DAT_RETURN absent(const char *fabric)
{
	const char *filter = secure_getenv("FI_PROVIDER");

	if (filter && *filter)
		dapl_warn_once("libfabric has no usable %s device, or FI_PROVIDER=%s hides it",
			       fabric, filter);
	dapl_log(DAPL_LOG_UTIL, "libfabric has no usable %s device", fabric);
	return DAPL_OPEN_NO_DEVICE;
}

/*
 * Whether libfabric would give us a device that it opened for our parent. The endpoint would open,
 * but the kernel would refuse its sends, and libfabric would report nothing.
 */
static bool device_is_inherited(const struct fabric_link *link)
{
	static _Atomic pid_t owner;
	pid_t self = getpid();
	pid_t earlier = 0;

	return link->quirks.keeps_device &&
	       !atomic_compare_exchange_strong(&owner, &earlier, self) && earlier != self;
}

static DAT_RETURN open_link(struct fabric_link *link, const struct net_link_config *config)
{
	link->library = fabric_library();
	if (!link->library)
		return DAPL_OPEN_NO_DEVICE;

	errno = 0;

	int error = fabric_provider_find(link, config);
	bool found = error != -FI_ENODATA;

	if (!error && device_is_inherited(link) && !config->query_only) {
		dapl_log(DAPL_LOG_ERROR,
			 "cannot open fabric %s: libfabric opened its device before this process "
			 "was forked; fork before the first open, or exec after the fork",
			 config->fabric);
		return DAT_ERROR(DAT_INVALID_STATE, DAT_NO_SUBTYPE);
	}
	if (!error && !config->query_only)
		error = open_resources(link);
	if (!error)
		return DAT_SUCCESS;

	/* Providers report a lack of descriptors under other names. */
	if (errno == EMFILE || errno == ENFILE)
		return dapl_errno_status(errno, "opening the fabric", DAT_RESOURCE_DEVICE);
	if (error == -FI_ENOMEM)
		return fabric_memory_failure(link, "opening the fabric");
	if (!found)
		return absent(config->fabric);
	dapl_log(DAPL_LOG_ERROR, "cannot open fabric %s: %s; FI_LOG_LEVEL=warn may say more",
		 config->fabric, link->library->strerror(-error));
	return DAPL_OPEN_NO_DEVICE;
}

DAT_RETURN net_fabric_link_open(const struct net_link_config *config, struct net_link **out)
{
	struct fabric_link *link = new_link();
	struct fabric_guard guard;

	if (!link)
		return DAPL_NO_MEMORY;
	fabric_guard_begin(&guard);

	DAT_RETURN ret = open_link(link, config);

	fabric_guard_end(&guard);
	if (ret == DAT_SUCCESS)
		*out = &link->base;
	else
		close_link(&link->base);
	return ret;
}
