/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing the adapter, and the tables by which the core knows this transport. */
#include "common/provider.h"
#include "shm/direct.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static void close_adapter(struct dapl_ia *ia)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	if (ia->query_only)
		return;
	dapl_list_for_each(entry, &adapter->links)
		shm_link_destroy(container_of(entry, struct shm_link, entry));
	dapl_channel_fini(&adapter->source);
	soft_keys_fini(&adapter->soft.keys);
	if (adapter->board)
		munmap(adapter->board, SHM_ADAPTER_FILE_SIZE);
	if (adapter->file >= 0)
		close(adapter->file);
	if (adapter->wake_fd >= 0)
		close(adapter->wake_fd);
}

static DAT_RETURN start(struct dapl_ia *ia)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	adapter->file = shm_file_create("dapl-shm-adapter", SHM_ADAPTER_FILE_SIZE);
	if (adapter->file < 0)
		return dapl_errno_status(errno, "memfd_create", DAT_RESOURCE_MEMORY);
	adapter->board =
		shm_file_map(adapter->file, 0, SHM_ADAPTER_FILE_SIZE, PROT_READ | PROT_WRITE);
	if (!adapter->board)
		return dapl_errno_status(errno, "mmap", DAT_RESOURCE_MEMORY);
	adapter->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (adapter->wake_fd < 0)
		return dapl_errno_status(errno, "eventfd", DAT_RESOURCE_MEMORY);

	DAT_RETURN ret = soft_keys_init(
		&adapter->soft.keys, (void *)((char *)adapter->board + SHM_PART), SOFT_KEY_COUNT);

	return ret == DAT_SUCCESS
		       ? dapl_channel_init(&adapter->source, ia, adapter->wake_fd, &shm_source_ops)
		       : ret;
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

	dapl_list_init(&adapter->hot);
	dapl_list_init(&adapter->blocked);
	dapl_list_init(&adapter->peers);
	dapl_list_init(&adapter->links);
	dapl_list_init(&adapter->mapped);
	adapter->nonce = (uint64_t)dapl_random() << 32 ^ (uint64_t)dapl_now();
	adapter->wake_fd = -1;
	/* This fails only where there is no Yama, and so no ban to lift. */
	if (shm_adapter(ia)->settings.shm_ptracer)
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	DAT_RETURN ret = start(ia);

	if (ret != DAT_SUCCESS)
		close_adapter(ia);
	return ret;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->channel = &shm_adapter(evd->obj.ia)->source;
	return DAT_SUCCESS;
}

static DAT_RETURN srq_init(struct dapl_srq *srq)
{
	dapl_list_init(&((struct shm_srq *)srq->xport)->supply.starved);
	return soft_srq_init(srq);
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	endpoint->ep = ep;
	soft_ep_attach(ep);
	dapl_list_init(&endpoint->supply.starved);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep, bool used)
{
	struct shm_endpoint *endpoint = shm_endpoint(ep);

	(void)used;
	if (ep->datagram)
		shm_datagram_detach(ep);
	else if (endpoint->link)
		shm_link_destroy(endpoint->link);
	endpoint->link = NULL;
}

static void ah_free(struct dapl_ia *ia, void *ah)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_link *link = ah;

	dapl_lock(&adapter->lock);
	link->unused = true;
	dapl_unlock(&adapter->lock);
	shm_link_remind(link);
}

const struct soft_ops soft_ops = { .revoked = shm_direct_revoked };

const struct dapl_transport dapl_transport = {
	.settings = shm_setting_table,
	.settings_offset = offsetof(struct shm_adapter, settings),
	.ia_size = sizeof(struct shm_adapter),
	.srq_size = sizeof(struct shm_srq),
	.ep_size = sizeof(struct shm_endpoint),
	.lmr_init = soft_lmr_init,
	.lmr_fini = soft_lmr_fini,
	.rmr_fini = soft_rmr_fini,
	.evd_init = evd_init,
	.srq_init = srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ah_free = ah_free,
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
