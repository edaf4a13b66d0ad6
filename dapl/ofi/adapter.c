/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing the fabric. */
#include "base/log.h"
#include "common/provider.h"
#include "ofi/ofi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long a close waits for peers to take their last frames, and an exit for the lock. */
#define FAREWELL DAPL_SECOND
#define EXIT_PATIENCE (20 * DAPL_MS)

static struct dapl_lock open_lock;
static struct dapl_list open_ias = DAPL_LIST_INIT(open_ias);

static bool try_until(struct dapl_lock *lock, int64_t deadline)
{
	for (unsigned rounds = 0; !dapl_trylock(lock); dapl_backoff(&rounds))
		if (dapl_now() > deadline)
			return false;
	return true;
}

/* A program may take its last message and exit. The sender is still to hear that it arrived. */
static void acknowledge_at_exit(void)
{
	int64_t deadline = dapl_now() + EXIT_PATIENCE;

	if (!try_until(&open_lock, deadline))
		return;
	dapl_list_for_each(item, &open_ias) {
		struct ofi_ia *ia = container_of(item, struct ofi_ia, open_link);

		if (ia->pid != getpid())
			continue;
		ia->waiters++;
		if (try_until(&ia->lock, deadline)) {
			ofi_acknowledge_all(ia);
			dapl_unlock(&ia->lock);
		}
		ia->waiters--;
	}
	dapl_unlock(&open_lock);
}

static void enlist(struct ofi_ia *ia)
{
	static atomic_flag registered = ATOMIC_FLAG_INIT;

	/* Unlike a destructor of ours, this runs before libfabric's. */
	if (!atomic_flag_test_and_set(&registered))
		atexit(acknowledge_at_exit);
	ia->pid = getpid();
	dapl_lock(&open_lock);
	dapl_list_append(&open_ias, &ia->open_link);
	dapl_unlock(&open_lock);
}

static DAT_RETURN find_provider(struct ofi_ia *ia)
{
	union dapl_address *address = &ia->core->address;
	struct fi_info hints = {
		.caps = FI_MSG,
		.addr_format = address->sa.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6,
		.src_addr = address,
		.src_addrlen = dapl_address_size(address),
		.tx_attr = &(struct fi_tx_attr){ .msg_order = FI_ORDER_SAS,
						 .iov_limit = OFI_IOV_LIMIT },
		.rx_attr = &(struct fi_rx_attr){ .msg_order = FI_ORDER_SAS,
						 .iov_limit = OFI_IOV_LIMIT },
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_MSG },
		.domain_attr = &(struct fi_domain_attr){ .threading = FI_THREAD_DOMAIN,
							 .control_progress = FI_PROGRESS_MANUAL,
							 .data_progress = FI_PROGRESS_MANUAL },
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = "tcp" },
	};

	errno = 0;
	int error = ofi_cause(ia->library->getinfo(OFI_API, NULL, NULL, 0, &hints, &ia->info));

	if (error != -FI_ENODATA)
		return error ? dapl_errno_status(-error, "fi_getinfo", DAT_RESOURCE_DEVICE)
			     : DAT_SUCCESS;
	dapl_warn_once(
		"libfabric offers no tcp provider for this address; see FI_PROVIDER and FI_TCP_IFACE");
	return DAPL_OPEN_NO_DEVICE;
}

static int open_fabric(struct ofi_ia *ia)
{
	int error = ia->library->fabric(ia->info->fabric_attr, &ia->fabric, NULL);

	if (!error)
		error = fi_domain(ia->fabric, ia->info, &ia->domain, NULL);
	if (!error)
		error = ofi_queues_open(ia);
	if (!error)
		error = ofi_events_open(&ia->events, ia);
	ia->inject_size = ia->info->tx_attr->inject_size;
	ia->inject_run = ia->info->tx_attr->size / 2;
	return error;
}

static DAT_RETURN start(struct ofi_ia *ia)
{
	errno = 0;
	int error = ofi_cause(open_fabric(ia));

	if (error)
		return dapl_errno_status(-error, "opening the fabric", DAT_RESOURCE_DEVICE);

	DAT_RETURN ret =
		soft_keys_init(&ia->soft.keys, calloc(1, SOFT_KEY_TABLE_SIZE), SOFT_KEY_COUNT);

	ia->pins = calloc(SOFT_KEY_COUNT, sizeof(*ia->pins));
	ia->sink = malloc(OFI_PIECE);
	if (ret != DAT_SUCCESS || !ia->soft.keys.table || !ia->pins || !ia->sink)
		return DAPL_NO_MEMORY;
	ret = dapl_channel_init(&ia->source, ia->core, ia->queues.set, &ofi_source_ops);
	if (ret == DAT_SUCCESS)
		enlist(ia);
	return ret;
}

/* Peers answer a goodbye by closing, which shows that they have read all that came before it. */
static void say_farewell(struct ofi_ia *ia)
{
	int64_t deadline = dapl_now() + FAREWELL;

	ofi_enter(ia);
	dapl_list_for_each(item, &ia->links) {
		struct ofi_link *link = container_of(item, struct ofi_link, link);

		if (link->state == OFI_GREETING)
			ofi_link_end(link, DAPL_CM_DISCONNECTED);
		else if (link->state != OFI_LEAVING)
			ofi_link_leave(link);
	}
	ofi_leave(ia);

	dapl_channel_subscribe(&ia->source, 1);
	while (ia->link_count && dapl_now() < deadline)
		dapl_service_step(ia->core, deadline);

	ofi_enter(ia);
	dapl_list_for_each(item, &ia->links)
		ofi_link_free(container_of(item, struct ofi_link, link));
	ofi_leave(ia);
}

static void close_adapter(struct dapl_ia *core)
{
	struct ofi_ia *ia = ofi_ia(core);

	dapl_lock(&open_lock);
	dapl_list_remove(&ia->open_link);
	dapl_unlock(&open_lock);

	if (ia->link_count)
		say_farewell(ia);
	dapl_task_cancel(core, &ia->watchdog.start);
	dapl_timer_cancel(core, &ia->watchdog.tick);
	dapl_channel_fini(&ia->source);
	ofi_events_close(&ia->events);
	ofi_queues_close(ia);
	if (ia->domain)
		fi_close(&ia->domain->fid);
	if (ia->fabric)
		fi_close(&ia->fabric->fid);
	ia->library->freeinfo(ia->info);
	soft_keys_fini(&ia->soft.keys);
	free(ia->soft.keys.table);
	free(ia->pins);
	free(ia->sink);
}

static void describe(struct dapl_ia *core, const char *params)
{
	dapl_address_gid(&core->address, core->port.gid);
	memcpy(core->port.guid, core->port.gid + 8, sizeof(core->port.guid));
	params += strspn(params, " \t");
	snprintf(core->attr.adapter_name, sizeof(core->attr.adapter_name), "%.*s",
		 (int)strcspn(params, " \t"), params);
	core->port.mtu = OFI_MAX_DATAGRAM;
	core->attr.max_message_size = OFI_MAX_LENGTH;
	core->attr.max_rdma_size = OFI_MAX_LENGTH;
}

static DAT_RETURN open_adapter(struct dapl_ia *core, const char *params)
{
	struct ofi_ia *ia = ofi_ia(core);
	DAT_RETURN ret = dapl_address_of_params(&core->address, params);

	if (ret != DAT_SUCCESS)
		return ret;
	ia->core = core;
	ia->library = ofi_library();
	ret = ia->library ? find_provider(ia) : DAPL_OPEN_NO_DEVICE;
	if (ret != DAT_SUCCESS)
		return ret;

	describe(core, params);
	dapl_list_init(&ia->links);
	dapl_list_init(&ia->owing);
	for (size_t i = 0; i < ARRAY_SIZE(ia->datagram_eps); i++)
		dapl_list_init(&ia->datagram_eps[i]);
	ret = core->query_only ? DAT_SUCCESS : start(ia);
	if (ret != DAT_SUCCESS)
		close_adapter(core);
	return ret;
}

const struct dapl_cm dapl_cm = {
	.name = "ofi",
	.open = open_adapter,
	.close = close_adapter,
	.listen = ofi_listen,
	.unlisten = ofi_unlisten,
	.connect = ofi_connect,
	.accept = ofi_accept,
	.reject = ofi_reject,
	.release = ofi_release,
};
