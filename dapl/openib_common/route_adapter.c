/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/route_adapter.h"

#include "base/log.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BAD_SETTING DAT_ERROR(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE)

static const char *address_text(uint16_t lid, const uint8_t gid[16], char text[ROUTE_TEXT_SIZE])
{
	char number[INET6_ADDRSTRLEN];

	if (lid)
		snprintf(text, ROUTE_TEXT_SIZE, "LID %#x", lid);
	else
		snprintf(text, ROUTE_TEXT_SIZE, "GID %s",
			 inet_ntop(AF_INET6, gid, number, sizeof(number)));
	return text;
}

static DAT_RETURN open_device(struct dapl_ia *ia, const char *params,
			      const struct verbs_hooks *hooks)
{
	char device[IBV_SYSFS_NAME_MAX];
	char number[16] = "1";
	char *end = NULL;

	if (sscanf(params, "%63s %15s", device, number) < 1)
		return DAPL_OPEN_NO_DEVICE;

	unsigned long port = strtoul(number, &end, 0);

	if (*end || port > UINT8_MAX)
		return DAPL_OPEN_NO_DEVICE;
	return verbs_open(ia, device, (unsigned)port, hooks);
}

/* Some kernels fail the query of an empty entry, so only these errors are taken seriously. */
static bool is_shortage(int error)
{
	return error == EMFILE || error == ENFILE || error == ENOMEM;
}

/* Returns 0, ENODATA if the port has no GID, or another errno. A failure changes nothing. */
static int read_gids(struct route_port *port, const struct verbs_ia *verbs)
{
	unsigned length = (unsigned)DAPL_MIN(verbs->port.gid_tbl_len, ROUTE_MAX_GIDS);
	struct route_gid gids[ROUTE_MAX_GIDS];
	struct verbs_gid_entry entry;
	size_t count = 0;

	for (unsigned i = 0; i < length; i++) {
		int error = verbs_query_gid(verbs->context, port->number, i, &entry);

		if (is_shortage(error))
			return error;
		if (error)
			continue;
		gids[count] = (struct route_gid){ .index = (uint8_t)i, .type = entry.type };
		memcpy(gids[count++].gid, entry.gid.raw, sizeof(entry.gid.raw));
	}
	if (!count)
		return ENODATA;
	memcpy(port->gids, gids, count * sizeof(*gids));
	port->gid_count = count;
	return 0;
}

static void use_gid(struct route_adapter *adapter, const struct route_gid *gid)
{
	adapter->gid = *gid;
	adapter->port.gid = &adapter->gid;
	memcpy(adapter->ia->port.gid, gid->gid, sizeof(gid->gid));
}

static DAT_RETURN choose_gid(struct route_adapter *adapter, const char *params)
{
	int error = read_gids(&adapter->port, verbs_ia(adapter->ia));

	if (error)
		return error == ENODATA ? DAPL_OPEN_NO_ADDRESS
					: verbs_open_failure(error, "ibv_query_gid");

	const struct route_gid *gid = route_choose_gid(&adapter->port);

	if (!gid) {
		dapl_log(DAPL_LOG_ERROR,
			 "DAPL_IB_GID_INDEX: \"%s\" has no GID %d; ibv_devinfo -v lists them",
			 params, (int)adapter->port.settings->gid_index);
		return BAD_SETTING;
	}
	adapter->opened_gid = *gid;
	use_gid(adapter, gid);
	return DAT_SUCCESS;
}

/* Reads as much of the table as the choice needs, since each entry is a file in sysfs. */
static int read_pkeys(const struct verbs_ia *verbs, uint16_t wanted, uint16_t *table, size_t *count)
{
	__be16 key;

	for (*count = 0; *count < verbs->port.pkey_tbl_len;) {
		errno = 0;
		if (ibv_query_pkey(verbs->context, verbs->port_number, (int)*count, &key))
			return is_shortage(errno) ? errno : 0;
		table[(*count)++] = ntohs(key);
		if (wanted ? ntohs(key) == wanted : table[0] > ROUTE_FULL_MEMBER)
			break;
	}
	return 0;
}

/* Returns 0, ENOENT if the port is not in the partition wanted, or another errno. */
static int use_pkey(struct route_adapter *adapter, uint16_t wanted)
{
	struct verbs_ia *verbs = verbs_ia(adapter->ia);
	uint16_t *table = calloc(verbs->port.pkey_tbl_len + 1, sizeof(*table));
	size_t count = 0;

	if (!table)
		return ENOMEM;

	int error = read_pkeys(verbs, wanted, table, &count);
	int index = route_choose_pkey(table, count, wanted);

	if (!error && index < 0)
		error = ENOENT;
	if (!error) {
		verbs->pkey_index = (uint16_t)index;
		adapter->port.pkey = table[index];
	}
	free(table);
	return error;
}

static DAT_RETURN choose_pkey(struct route_adapter *adapter, const char *params)
{
	uint16_t wanted = (uint16_t)adapter->port.settings->pkey;
	int error = use_pkey(adapter, wanted);

	if (error != ENOENT)
		return error ? verbs_open_failure(error, "ibv_query_pkey") : DAT_SUCCESS;
	dapl_log(DAPL_LOG_ERROR, "DAPL_IB_PKEY: \"%s\" is not in partition %#x", params, wanted);
	return BAD_SETTING;
}

DAT_RETURN route_open(struct route_adapter *adapter, struct dapl_ia *ia, const char *params,
		      const struct verbs_hooks *hooks)
{
	const struct verbs_ia *verbs = verbs_ia(ia);
	struct route_port *port = &adapter->port;
	DAT_RETURN ret = open_device(ia, params, hooks);

	if (ret != DAT_SUCCESS)
		return ret;
	adapter->ia = ia;
	port->settings = &verbs->settings;
	port->number = verbs->port_number;
	port->ethernet = verbs->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->needs_grh = verbs->port.flags & IBV_QPF_GRH_REQUIRED;
	port->lid = verbs->port.lid;
	port->active_mtu = verbs->port.active_mtu;
	ia->port.mtu = 128U << route_local_mtu(port);
	ia->port.max_private_data = WIRE_MAX_DATA;

	/* Only librdmacm can connect an iWARP queue pair. With a subtype, no sandbox is blamed. */
	ret = verbs->iwarp ? DAT_ERROR(DAT_MODEL_NOT_SUPPORTED, DAT_RESOURCE_DEVICE)
			   : choose_gid(adapter, params);
	if (ret == DAT_SUCCESS)
		ret = choose_pkey(adapter, params);
	if (ret == DAT_SUCCESS)
		ret = route_cache_open(&adapter->cache, ia, port);
	if (ret != DAT_SUCCESS)
		verbs_close(ia);
	return ret;
}

void route_close(struct route_adapter *adapter)
{
	route_cache_close(&adapter->cache);
	verbs_close(adapter->ia);
}

static bool refresh_address(struct route_adapter *adapter)
{
	const struct verbs_ia *verbs = verbs_ia(adapter->ia);
	struct route_port *port = &adapter->port;
	const struct route_gid old_gid = adapter->gid;
	const uint16_t old_lid = port->lid;
	const struct route_gid *gid =
		read_gids(port, verbs) ? NULL : route_follow_gid(port, &adapter->opened_gid);

	use_gid(adapter, gid ? gid : &old_gid);
	port->lid = verbs->port.lid;
	port->active_mtu = verbs->port.active_mtu;
	return port->lid != old_lid ||
	       memcmp(port->gid->gid, old_gid.gid, sizeof(old_gid.gid)) != 0;
}

/* A partition, once chosen, is kept for as long as the port is in it. */
static bool refresh_pkey(struct route_adapter *adapter)
{
	const struct verbs_ia *verbs = verbs_ia(adapter->ia);
	const uint16_t old_index = verbs->pkey_index;
	const uint16_t old_pkey = adapter->port.pkey;

	if (use_pkey(adapter, old_pkey) == ENOENT &&
	    use_pkey(adapter, (uint16_t)adapter->port.settings->pkey) == ENOENT)
		dapl_warn(adapter->ia, "the port has left partition %#x, so nothing can connect",
			  old_pkey);
	return verbs->pkey_index != old_index;
}

unsigned route_refresh(struct route_adapter *adapter)
{
	char address[ROUTE_TEXT_SIZE];
	unsigned changes = 0;

	dapl_ia_assert_locked(adapter->ia);
	/* Unused address handles may hold the old GID, and keep its entry from being reused. */
	route_cache_flush(&adapter->cache);
	/* The tables mean nothing until the subnet manager has made the port active. */
	if (verbs_ia(adapter->ia)->port.state != IBV_PORT_ACTIVE)
		return 0;
	if (refresh_pkey(adapter))
		changes |= ROUTE_NEW_PKEY;
	if (refresh_address(adapter)) {
		changes |= ROUTE_NEW_ADDRESS;
		dapl_warn(
			adapter->ia,
			"the port's address has changed to %s; connections made with the old one will break",
			address_text(adapter->port.ethernet ? 0 : adapter->port.lid,
				     adapter->gid.gid, address));
	}
	return changes;
}

const char *route_ref_text(const struct route_ref *ref, char text[ROUTE_TEXT_SIZE])
{
	if (!ref->path)
		return "the peer, for lack of memory";
	return address_text(ref->path->address.dlid, ref->path->address.grh.dgid.raw, text);
}

void route_explain_no_path(struct dapl_conn *conn, const struct route_ref *ref)
{
	char peer[ROUTE_TEXT_SIZE];

	dapl_conn_explain(conn,
			  "there is no path to %s: its link is down, or see DAPL_IB_GID_INDEX",
			  route_ref_text(ref, peer));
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

	/*
	 * A QP number is soon reused, and the previous owner's peer may still be sending to it.
	 * With a random PSN those packets are out of sequence, instead of being taken for data.
	 */
	if (!request || request->extension.present) {
		message->extension = route_extension(port);
		message->extension.psn =
			request ? request->extension.psn : dapl_random() & WIRE_PSN_MASK;
		message->extension.pid = (uint32_t)getpid();
	}
}

DAT_RETURN route_connect_ep(const struct route_adapter *adapter, struct dapl_conn *conn,
			    struct route_remote *remote, const struct wire_message *from_peer)
{
	const struct ibv_ah_attr *address = &remote->ref.path->address;

	dapl_ia_assert_locked(adapter->ia);
	if (conn->datagram != (from_peer->source.qp_type == WIRE_QP_UD))
		return DAPL_BAD_HANDLE(EP);
	remote->qpn = from_peer->source.qpn;
	if (conn->datagram) {
		remote->ah = verbs_ah_get(conn->ep->pz, address);
		return remote->ah ? DAT_SUCCESS
				  : verbs_failure(errno, "ibv_create_ah", DAT_RESOURCE_MEMORY);
	}

	struct verbs_link link = route_link(&adapter->port, address, &conn->ep->attr, from_peer);
	int error = verbs_ep_connect(conn->ep, &link);

	return error ? verbs_failure(error, "ibv_modify_qp", DAT_RESOURCE_TEP) : DAT_SUCCESS;
}

void route_establish(struct dapl_conn *conn, struct route_remote *remote, const void *data,
		     size_t size)
{
	void *ah = remote->ah;

	remote->ah = NULL;
	/* Only a path with no references is ever renewed, so do not keep this one. */
	route_put(&remote->ref);
	if (conn->datagram) {
		dapl_cm_resolved(conn, ah, remote->qpn, data, size);
		return;
	}
	verbs_ep_start_probes(conn->ep);
	dapl_cm_event(conn, DAPL_CM_ESTABLISHED, data, size);
}

void route_remote_fini(struct dapl_ia *ia, struct route_remote *remote)
{
	if (remote->ah)
		verbs_ah_put(ia, remote->ah);
	remote->ah = NULL;
	route_put(&remote->ref);
}
