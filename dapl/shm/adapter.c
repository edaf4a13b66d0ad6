/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing the adapter, and the tables by which the core knows this provider. */
#include "base/user.h"
#include "shm/access.h"
#include "shm/export.h"
#include "shm/transfer.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	FEWEST_KEYS = 256
};

static void close_adapter(struct dapl_ia *ia)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	if (ia->query_only)
		return;
	dapl_list_for_each(entry, &adapter->links)
		shm_link_destroy(container_of(entry, struct shm_link, entry));
	dapl_task_cancel(ia, &adapter->wake_task);
	dapl_channel_fini(&adapter->channel);
	soft_keys_fini(&adapter->soft.keys);
	shm_mapping_put(adapter->mapping);
	if (adapter->export_file >= 0)
		shm_exports_close();
	if (adapter->file >= 0)
		close(adapter->file);
	if (adapter->wake_socket >= 0)
		close(adapter->wake_socket);
}

/* The key table lies in a file, so RLIMIT_FSIZE can leave room for fewer keys than usual. */
static uint32_t key_count(void)
{
	uint64_t limit = shm_file_size_limit();
	uint32_t count = SOFT_KEY_COUNT;

	while (count > FEWEST_KEYS && shm_adapter_file_size(count) > limit)
		count /= 2;
	return count;
}

static void open_exports(struct shm_adapter *adapter)
{
	adapter->export_file = shm_exports_open();
	if (adapter->export_file >= 0)
		return;
	if (errno == EFBIG)
		dapl_warn_once("DAPL_SHM_MAP is ignored, because it needs 'ulimit -f unlimited'");
	else
		dapl_warn_once("DAPL_SHM_MAP is ignored: %m");
}

static DAT_RETURN start(struct shm_adapter *adapter)
{
	uint32_t keys = key_count();
	size_t size = shm_adapter_file_size(keys);

	adapter->file = shm_file_create("dapl-shm-adapter", size);
	if (adapter->file >= 0)
		adapter->mapping = shm_mapping_get(adapter->file, size, false);
	if (!adapter->mapping)
		return dapl_errno_status(errno, "making the adapter's shared memory",
					 DAT_RESOURCE_MEMORY);
	adapter->doorbells = adapter->mapping->base;
	adapter->wake_socket = shm_wake_socket_new(adapter->wake_name);
	if (adapter->wake_socket < 0)
		return dapl_errno_status(errno, "socket", DAT_RESOURCE_MEMORY);

	DAT_RETURN ret =
		soft_keys_init(&adapter->soft.keys, shm_adapter_file_keys(adapter->mapping), keys);

	if (ret != DAT_SUCCESS)
		return ret;
	if (adapter->settings.map)
		open_exports(adapter);
	return dapl_channel_init(&adapter->channel, adapter->ia, adapter->wake_socket,
				 &shm_channel_ops);
}

/* Any parameters will do, so that a site can give this provider a name that programs hard-code. */
static DAT_RETURN open_adapter(struct dapl_ia *ia, const char *params)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	(void)params;
	ia->address.in = (struct sockaddr_in){ .sin_family = AF_INET,
					       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	dapl_address_gid(&ia->address, ia->port.gid);
	strcpy(ia->attr.adapter_name, "shm");
	ia->attr.max_message_size = SHM_MAX_MESSAGE;
	ia->attr.max_rdma_size = SHM_MAX_MESSAGE;
	if (ia->query_only)
		return DAT_SUCCESS;

	adapter->ia = ia;
	dapl_list_init(&adapter->polled);
	dapl_list_init(&adapter->blocked);
	dapl_list_init(&adapter->peers);
	dapl_list_init(&adapter->links);
	adapter->nonce = (uint64_t)dapl_random() << 32 ^ (uint64_t)dapl_now();
	adapter->wake_name = shm_wake_name(adapter->nonce);
	adapter->wake_socket = -1;
	adapter->export_file = -1;
	adapter->user = dapl_user_outer_id();
	adapter->other_name = adapter->user;
	/* This fails only where there is no Yama, and so no ban to lift. */
	if (adapter->settings.ptracer)
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	DAT_RETURN ret = start(adapter);

	if (ret != DAT_SUCCESS)
		close_adapter(ia);
	return ret;
}

static void forked(struct dapl_ia *ia)
{
	if (!ia->query_only)
		close(shm_adapter(ia)->file);
}

static struct shm_region *mapped_region(struct dapl_lmr *lmr)
{
	return shm_adapter(lmr->obj.ia)->export_file >= 0 ? (struct shm_region *)lmr->xport : NULL;
}

static DAT_RETURN lmr_init(struct dapl_lmr *lmr)
{
	struct shm_region *region = mapped_region(lmr);

	if (region)
		shm_region_add(region, lmr->range.address, lmr->range.length,
			       lmr->range.rights & DAPL_REMOTE_RIGHTS);

	DAT_RETURN ret = soft_lmr_init(lmr);
	uint32_t keys = soft_ia(lmr->obj.ia)->keys.capacity;

	if (ret != DAT_SUCCESS && region)
		shm_region_remove(region);
	if (ret != DAT_SUCCESS && keys < SOFT_KEY_COUNT)
		dapl_warn_once("the file size limit leaves room for only %u regions; raise it with "
			       "'ulimit -f'",
			       keys - 1);
	return ret;
}

static DAT_RETURN lmr_fini(struct dapl_lmr *lmr)
{
	struct shm_region *region = mapped_region(lmr);
	DAT_RETURN ret = soft_lmr_fini(lmr);

	if (ret == DAT_SUCCESS && region)
		shm_region_remove(region);
	return ret;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->channel = &shm_adapter(evd->obj.ia)->channel;
	return DAT_SUCCESS;
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	soft_ep_attach(ep);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep, bool used)
{
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	(void)used;
	if (ep->datagram)
		shm_datagram_detach(ep);
	if (endpoint->link)
		shm_link_destroy(endpoint->link);
	else
		soft_ep_detach(ep);
	endpoint->link = NULL;
}

static struct dapl_ep_stall ep_stall(struct dapl_ep *ep)
{
	const struct shm_link *link = shm_endpoint(ep)->link;
	struct dapl_ep_stall stall = soft_ep_stall(ep);

	if (stall.reason || !link || !link->out.waiting)
		return stall;
	if (link->theirs->needs_receive)
		stall.reason = "the peer has posted no receive";
	else if (!shm_transfer_is_ready(link, SHM_RDMA))
		stall.reason = "the peer is silent: it has not taken a request";
	return stall;
}

static void ah_free(struct dapl_ia *ia, void *ah)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_link *link = ah;

	shm_adapter_lock(adapter);
	link->handle_freed = true;
	dapl_unlock(&adapter->lock);
	shm_link_maintain_soon(link);
}

static void resume(struct soft_ep *self)
{
	shm_progress_link(shm_endpoint(self->ep)->link);
}

const struct soft_ops soft_ops = { .revoked = shm_access_revoked, .resume = resume };

const struct dapl_transport dapl_transport = {
	.ia_size = sizeof(struct shm_adapter),
	.lmr_size = sizeof(struct shm_region),
	.srq_size = sizeof(struct soft_srq),
	.ep_size = sizeof(struct shm_endpoint),
	.settings = shm_setting_table,
	.settings_offset = offsetof(struct shm_adapter, settings),
	.catch_up = shm_catch_up,
	.lmr_init = lmr_init,
	.lmr_fini = lmr_fini,
	.rmr_fini = soft_rmr_fini,
	.evd_init = evd_init,
	.srq_init = soft_srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ep_stall = ep_stall,
	.ah_free = ah_free,
	.forked = forked,
};

const struct dapl_cm dapl_cm = {
	.name = "shm",
	.open = open_adapter,
	.close = close_adapter,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.accept = shm_accept,
	.reject = shm_reject,
	.release = shm_release,
};
