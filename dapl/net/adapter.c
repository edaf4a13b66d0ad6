/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an adapter, and the process's exit. */
#include "net/net.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* How long a close waits for peers to take its last frames, and an exit for a lock. */
#define CLOSE_LIMIT DAPL_SECOND
#define EXIT_LIMIT (20 * DAPL_MS)

#define BLANKS " \t"

static struct dapl_lock open_lock;
static struct dapl_list open_ias = DAPL_LIST_INIT(open_ias);

/* A program may post and then exit, so send whatever is being delayed. */
static void flush_at_exit(void)
{
	int64_t deadline = dapl_now() + EXIT_LIMIT;
	unsigned rounds = 0;

	for (; !dapl_trylock(&open_lock); dapl_backoff(&rounds))
		if (dapl_now() > deadline)
			return;
	dapl_list_for_each(item, &open_ias) {
		struct net_ia *ia = container_of(item, struct net_ia, open_link);

		for (; ia->pid == getpid() && ia->delay.conns && dapl_now() < deadline;
		     dapl_backoff(&rounds))
			net_delay_expire_all(ia, NET_AT_SLEEP, dapl_now());
	}
	dapl_unlock(&open_lock);
}

static void add_to_open_list(struct net_ia *ia)
{
	static atomic_flag registered[2] = { ATOMIC_FLAG_INIT, ATOMIC_FLAG_INIT };

	/* Handlers run in reverse order, so register one after libfabric has registered its own. */
	if (!atomic_flag_test_and_set(&registered[ia->fabric[0] != '\0']))
		atexit(flush_at_exit);
	ia->pid = getpid();
	dapl_lock(&open_lock);
	dapl_list_append(&open_ias, &ia->open_link);
	dapl_unlock(&open_lock);
}

/* A peer answers a goodbye by closing, which shows that it has read all that came before. */
static void close_connections(struct net_ia *ia)
{
	int64_t deadline = dapl_now() + CLOSE_LIMIT;

	net_for_each_conn(conn, ia)
		if (conn->state == NET_OPEN && conn->channel)
			net_conn_close(conn);

	dapl_channel_subscribe(&ia->channel, 1);
	while (ia->conn_count && dapl_now() < deadline)
		dapl_service_step(ia->core, deadline);

	net_for_each_conn(conn, ia)
		if (conn->state != NET_UNUSED)
			net_conn_free(conn);
}

static void close_adapter(struct dapl_ia *core)
{
	struct net_ia *ia = net_ia(core);

	dapl_lock(&open_lock);
	dapl_list_remove(&ia->open_link);
	dapl_unlock(&open_lock);

	if (ia->conn_count)
		close_connections(ia);
	if (!core->query_only) {
		net_watchdog_fini(ia);
		net_delay_fini(ia);
		dapl_channel_fini(&ia->channel);
	}
	ia->link->ops->close(ia->link);
	while (ia->conns) {
		struct net_conn *conn = ia->conns;

		ia->conns = conn->next;
		free(conn);
	}
	free(ia->soft.keys.table);
	soft_keys_fini(&ia->soft.keys);
}

/* The registry appends these words to dat.conf's device string. Any others are ignored. */
static DAT_RETURN read_options(struct net_ia *ia, const char *params)
{
	static const char fabric[] = "fabric=";
	static const char listen_any[] = "listen=any";
	const size_t prefix = sizeof(fabric) - 1;

	for (size_t length; *(params += strspn(params, BLANKS)); params += length) {
		length = strcspn(params, BLANKS);
		if (length == strlen(listen_any) && strncmp(params, listen_any, length) == 0)
			ia->any_address = true;
		if (strncmp(params, fabric, prefix) != 0)
			continue;
		if (length == prefix || length - prefix > NET_MAX_FABRIC_NAME) {
			dapl_warn(ia->core,
				  "fabric= needs a libfabric provider's name of 1 to %d bytes",
				  NET_MAX_FABRIC_NAME);
			return DAPL_OPEN_NO_DEVICE;
		}
		snprintf(ia->fabric, sizeof(ia->fabric), "%.*s", (int)(length - prefix),
			 params + prefix);
	}
	return DAT_SUCCESS;
}

static DAT_RETURN open_link(struct net_ia *ia)
{
	const struct net_link_config config = {
		.fabric = ia->fabric[0] ? ia->fabric : NULL,
		.address = &ia->core->address,
		.query_only = ia->core->query_only,
	};

	if (!config.fabric)
		return net_socket_link_open(&config, &ia->link);
#ifdef NET_HAVE_FABRIC
	return net_fabric_link_open(&config, &ia->link);
#else
	dapl_warn(ia->core, "fabric=%s needs libfabric, and this library was built without it",
		  config.fabric);
	return DAPL_OPEN_NO_DEVICE;
#endif
}

static void describe(struct dapl_ia *core, const char *params)
{
	dapl_address_gid(&core->address, core->port.gid);
	memcpy(core->port.guid, core->port.gid + 8, sizeof(core->port.guid));
	params += strspn(params, BLANKS);
	snprintf(core->attr.adapter_name, sizeof(core->attr.adapter_name), "%.*s",
		 (int)strcspn(params, BLANKS), params);
	core->port.mtu = NET_MAX_DATAGRAM;
	core->attr.max_message_size = NET_MAX_LENGTH;
	core->attr.max_rdma_size = NET_MAX_LENGTH;
}

static DAT_RETURN start(struct net_ia *ia)
{
	struct soft_key *table = calloc(1, SOFT_KEY_TABLE_SIZE);
	DAT_RETURN ret = table ? soft_keys_init(&ia->soft.keys, table, SOFT_KEY_COUNT)
			       : dapl_errno_status(ENOMEM, "calloc", DAT_RESOURCE_MEMORY);

	if (ret == DAT_SUCCESS)
		ret = net_delay_init(ia);
	if (ret == DAT_SUCCESS)
		ret = dapl_channel_init(&ia->channel, ia->core, ia->link->fd, &net_channel_ops);
	if (ret == DAT_SUCCESS)
		add_to_open_list(ia);
	return ret;
}

static DAT_RETURN open_adapter(struct dapl_ia *core, const char *params)
{
	struct net_ia *ia = net_ia(core);
	DAT_RETURN ret = dapl_address_of_params(&core->address, params);

	ia->core = core;
	if (ret == DAT_SUCCESS)
		ret = read_options(ia, params);
	if (ret == DAT_SUCCESS)
		ret = open_link(ia);
	if (ret != DAT_SUCCESS)
		return ret;

	describe(core, params);
	ret = core->query_only ? DAT_SUCCESS : start(ia);
	if (ret != DAT_SUCCESS)
		close_adapter(core);
	return ret;
}

static DAT_CONN_QUAL qualifier_of_port(uint16_t port)
{
	return port;
}

const struct dapl_cm dapl_cm = {
	.name = "ofi",
	.open = open_adapter,
	.close = close_adapter,
	.listen = net_listen,
	.unlisten = net_unlisten,
	.qualifier_of_port = qualifier_of_port,
	.connect = net_connect,
	.accept = net_accept,
	.reject = net_reject,
	.release = net_release,
};
