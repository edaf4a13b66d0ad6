/* SPDX-License-Identifier: BSD-2-Clause */
/* What a datagram handshake leaves with its endpoint: an address handle, and private data. */
#include "common/conn/conn.h"

#include <string.h>

static struct dapl_ah *ah_new(struct dapl_conn *conn, void *ah, const void *data, size_t size)
{
	struct dapl_ep *ep = conn->ep;
	struct dapl_ah *peer = dapl_object_new(ep->obj.ia, DAPL_KIND_AH, sizeof(*peer));

	if (!peer)
		return NULL;
	peer->ep = ep;
	peer->ah = ah;
	peer->data_held = true;
	peer->remote = conn->remote;
	peer->remote_pid = conn->remote_pid;
	peer->remote_is_local = conn->remote_is_local;
	memcpy(peer->remote_host, conn->remote_host, sizeof(peer->remote_host));
	peer->path = conn->path;
	dapl_private_data_set(&peer->data, data, size);
	dapl_list_append(&ep->ahs, &peer->link);
	return dapl_object_publish(&peer->obj);
}

static void ah_release(struct dapl_ah *peer, bool ah, bool data)
{
	if (ah && peer->ah) {
		dapl_transport.ah_free(peer->obj.ia, peer->ah);
		peer->ah = NULL;
	}
	if (data)
		peer->data_held = false;
	if (!peer->ah && !peer->data_held) {
		dapl_list_remove(&peer->link);
		dapl_object_free(&peer->obj);
	}
}

void dapl_ah_report(struct dapl_conn *conn, DAT_IB_EVENT_NUMBER number, void *ah, uint32_t qpn,
		    const void *data, size_t size)
{
	struct dapl_ep *ep = conn->ep;
	struct dapl_ah *peer = ah || size ? ah_new(conn, ah, data, size) : NULL;
	DAT_IB_EXTENSION_EVENT_DATA extension = { .status = DAT_IB_OP_ERR, .context.as_ptr = peer };

	if (ah && !peer) {
		dapl_transport.ah_free(conn->ia, ah);
		number = DAT_IB_UD_CONNECTION_ERROR_EVENT;
	}
	if (number == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED) {
		extension.type = conn->active ? DAT_IB_UD_REMOTE_AH : DAT_IB_UD_PASSIVE_REMOTE_AH;
		extension.status = DAT_OP_SUCCESS;
		extension.remote_ah.ah = (struct ibv_ah *)peer;
		extension.remote_ah.qpn = qpn;
	} else if (number == DAT_IB_UD_CONNECTION_REJECT_EVENT) {
		extension.type = DAT_IB_UD_CONNECT_REJECT;
	} else {
		extension.type = DAT_IB_UD_CONNECT_ERROR;
	}
	extension.remote_ah.ia_addr = conn->remote.in6;

	DAT_EVENT event =
		dapl_connection_event(ep, (DAT_EVENT_NUMBER)number, peer ? &peer->data : NULL);

	memcpy(event.event_extension_data, &extension, sizeof(extension));
	dapl_evd_post(conn->ia, ep->connect_evd, &event);
}

void dapl_ah_free_all(struct dapl_ep *ep)
{
	dapl_list_for_each(link, &ep->ahs)
		ah_release(container_of(link, struct dapl_ah, link), true, true);
}

static DAT_RETURN free_part(DAT_EP_HANDLE handle, void *token, bool ah)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);

	struct dapl_ia *ia = ep->obj.ia;

	dapl_ia_lock(ia);
	struct dapl_ah *peer = dapl_object_of(ia, token, DAPL_KIND_AH);
	bool held = peer && (ah ? peer->ah != NULL : peer->data_held);
	if (held)
		ah_release(peer, ah, !ah);
	dapl_ia_unlock(ia);
	return held ? DAT_SUCCESS : DAPL_BAD_ARG(2);
}

DAT_RETURN dapl_ah_free_data(DAT_EP_HANDLE handle, void *context)
{
	return free_part(handle, context, false);
}

DAT_RETURN dapl_ah_free_ah(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE *address)
{
	return free_part(handle, address ? address->ah : NULL, true);
}
