/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/route_adapter.h"

#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BAD_SETTING DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE)

static DAT_RETURN open_device(struct dapl_ia *ia, const char *params)
{
	static const struct verbs_hooks no_hooks;
	char device[IBV_SYSFS_NAME_MAX];
	char number[16] = "1";
	char *end = NULL;

	if (sscanf(params, "%63s %15s", device, number) < 1)
		return DAPL_OPEN_NO_DEVICE;

	unsigned long port = strtoul(number, &end, 0);

	if (*end || port > UINT8_MAX)
		return DAPL_OPEN_NO_DEVICE;
	return verbs_open(ia, device, (unsigned)port, &no_hooks);
}

static DAT_RETURN read_gids(struct route_port *port, const struct verbs_ia *verbs)
{
	size_t room = (size_t)verbs->device.phys_port_cnt *
		      DAPL_MAX(verbs->port.gid_tbl_len, ROUTE_MAX_GIDS);
	struct ibv_gid_entry *entries = calloc(room, sizeof(*entries));

	if (!entries)
		return DAPL_NO_MEMORY;

	ssize_t count = ibv_query_gid_table(verbs->context, entries, room, 0);

	for (ssize_t i = 0; i < count && port->gid_count < ROUTE_MAX_GIDS; i++) {
		if (entries[i].port_num != port->number || entries[i].gid_index >= ROUTE_MAX_GIDS)
			continue;

		struct route_gid *gid = &port->gids[port->gid_count++];

		memcpy(gid->gid, entries[i].gid.raw, sizeof(gid->gid));
		gid->index = (uint8_t)entries[i].gid_index;
		gid->type = (uint8_t)entries[i].gid_type;
	}
	free(entries);
	return count < 0 ? verbs_open_failure((int)-count, "ibv_query_gid_table") : DAT_SUCCESS;
}

static DAT_RETURN choose_gid(struct route_port *port, struct dapl_ia *ia, const char *params)
{
	DAT_RETURN ret = read_gids(port, verbs_ia(ia));

	if (ret != DAT_SUCCESS)
		return ret;
	if (!port->gid_count)
		return DAPL_OPEN_NO_ADDRESS;
	port->gid = route_choose_gid(port);
	if (!port->gid) {
		dapl_log(DAPL_LOG_ERROR,
			 "DAPL_IB_GID_INDEX: \"%s\" has no GID %d; ibv_devinfo -v lists them",
			 params, (int)verbs_ia(ia)->settings.gid_index);
		return BAD_SETTING;
	}
	memcpy(ia->port.gid, port->gid->gid, sizeof(ia->port.gid));
	return DAT_SUCCESS;
}

static DAT_RETURN choose_pkey(struct dapl_ia *ia, const char *params)
{
	struct verbs_ia *verbs = verbs_ia(ia);
	uint16_t wanted = (uint16_t)verbs_ia(ia)->settings.pkey;

	if (!wanted)
		return DAT_SUCCESS;

	uint16_t *table = calloc(verbs->port.pkey_tbl_len + 1, sizeof(*table));
	size_t count = 0;

	if (!table)
		return DAPL_NO_MEMORY;
	for (__be16 key; count < verbs->port.pkey_tbl_len &&
			 !ibv_query_pkey(verbs->context, verbs->port_number, (int)count, &key);)
		table[count++] = ntohs(key);

	int index = route_choose_pkey(table, count, wanted);

	free(table);
	if (index < 0) {
		dapl_log(DAPL_LOG_ERROR, "DAPL_IB_PKEY: \"%s\" is not in partition %#x", params,
			 wanted);
		return BAD_SETTING;
	}
	verbs->pkey_index = (uint16_t)index;
	return DAT_SUCCESS;
}

DAT_RETURN route_open(struct route_adapter *adapter, struct dapl_ia *ia, const char *params)
{
	const struct verbs_ia *verbs = verbs_ia(ia);
	struct route_port *port = &adapter->port;
	DAT_RETURN ret = open_device(ia, params);

	if (ret != DAT_SUCCESS)
		return ret;
	port->settings = &verbs_ia(ia)->settings;
	port->number = verbs->port_number;
	port->ethernet = verbs->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->needs_grh = verbs->port.flags & IBV_QPF_GRH_REQUIRED;
	port->lid = verbs->port.lid;
	port->active_mtu = verbs->port.active_mtu;
	ia->port.mtu = 128U << route_local_mtu(port);
	ia->port.max_private_data = WIRE_MAX_DATA;

	/* Only librdmacm can connect an iWARP queue pair. */
	ret = verbs->iwarp ? DAPL_UNSUPPORTED : choose_gid(port, ia, params);
	if (ret == DAT_SUCCESS)
		ret = choose_pkey(ia, params);
	if (ret == DAT_SUCCESS)
		ret = route_cache_open(&adapter->cache, ia, port);
	if (ret != DAT_SUCCESS)
		verbs_close(ia);
	return ret;
}

void route_close(struct route_adapter *adapter, struct dapl_ia *ia)
{
	route_cache_close(&adapter->cache);
	verbs_close(ia);
}

void route_describe(const struct route_adapter *adapter, struct dapl_conn *conn,
		    const struct route_gid *gid, const struct wire_message *request,
		    struct wire_message *message)
{
	const struct route_port *port = &adapter->port;

	message->reads_in = (uint8_t)DAPL_MIN(conn->ep->attr.max_rdma_read_in, UINT8_MAX);
	message->mtu = request ? route_mtu(port, request->mtu) : route_local_mtu(port);
	message->source = (struct wire_block){
		.lid = port->lid,
		.qpn = verbs_ep_qp(conn->ep)->qp_num,
		.qp_type = conn->datagram ? WIRE_QP_UD : WIRE_QP_RC,
	};
	memcpy(message->source.gid, gid->gid, sizeof(gid->gid));
}

DAT_RETURN route_join(const struct route_adapter *adapter, struct dapl_conn *conn,
		      struct route_far_end *far, const struct wire_message *from_peer)
{
	const struct ibv_ah_attr *address = &far->claim.path->address;

	if (conn->datagram != (from_peer->source.qp_type == WIRE_QP_UD))
		return DAPL_BAD_HANDLE(EP);
	far->qpn = from_peer->source.qpn;
	if (conn->datagram) {
		far->ah = verbs_ah_get(conn->ep->pz, address);
		return far->ah ? DAT_SUCCESS
			       : verbs_failure(errno, "ibv_create_ah", DAT_RESOURCE_MEMORY);
	}

	struct verbs_link link = route_link(&adapter->port, address, &conn->ep->attr, from_peer);
	int error = verbs_ep_connect(conn->ep, &link);

	return error ? verbs_failure(error, "ibv_modify_qp", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

void route_establish(struct dapl_conn *conn, struct route_far_end *far, const void *data,
		     size_t size)
{
	void *ah = far->ah;

	far->ah = NULL;
	/* A path that stays held is never renewed. */
	route_drop(&far->claim);
	if (conn->datagram)
		dapl_cm_resolved(conn, ah, far->qpn, data, size);
	else
		dapl_cm_event(conn, DAPL_CM_ESTABLISHED, data, size);
}

void route_leave(struct dapl_ia *ia, struct route_far_end *far)
{
	if (far->ah)
		verbs_ah_put(ia, far->ah);
	far->ah = NULL;
	route_drop(&far->claim);
}
