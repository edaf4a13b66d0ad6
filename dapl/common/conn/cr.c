/* SPDX-License-Identifier: BSD-2-Clause */
/* Connection requests, from their arrival to the consumer's answer. */
#include "common/conn/conn.h"

#include <string.h>

struct dapl_cr {
	struct dapl_object obj;
	struct dapl_conn *conn;
	struct dapl_ep *ep; /* reserved for it by an RSP, or made for it */
	union dapl_address remote;
	struct dapl_private_data data; /* a copy, since programs write on it */
};

/* A short EVD is no reason to turn a job's processes away, so the backlog has a floor. */
static bool has_room(const struct dapl_sp *sp)
{
	struct dapl_evd *evd = sp->evd;

	dapl_lock(&evd->lock);
	bool room = evd->stored < DAPL_MAX(evd->length, sp->obj.ia->settings.backlog);
	dapl_unlock(&evd->lock);
	return room && !sp->spent;
}

static void give_back_ep(struct dapl_cr *cr)
{
	if (cr->ep && cr->ep->state == DAPL_EP_TENTATIVE)
		dapl_ep_destroy(cr->ep);
	else if (cr->ep)
		dapl_ep_set_state(cr->ep, DAPL_EP_UNCONNECTED);
}

static bool announce(struct dapl_cr *cr, struct dapl_sp *sp)
{
	struct dapl_ia *ia = sp->obj.ia;
	DAT_EVENT event = {
		.event_number = DAT_CONNECTION_REQUEST_EVENT,
		.event_data.cr_arrival_event_data = { { sp },
						      &ia->address.sa,
						      sp->qualifier,
						      cr,
						      DAT_FALSE },
	};

	if (cr->conn->datagram) {
		DAT_IB_EXTENSION_EVENT_DATA extension = { .type = DAT_IB_UD_CONNECT_REQUEST };

		event.event_number = (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_REQUEST_EVENT;
		memcpy(event.event_extension_data, &extension, sizeof(extension));
	}
	return dapl_evd_post(ia, sp->evd, &event);
}

/* Makes a request of `conn` at a service point. False if it cannot be taken there. */
static bool deliver(struct dapl_conn *conn, struct dapl_sp *sp)
{
	struct dapl_ia *ia = conn->ia;
	struct dapl_cr *cr =
		has_room(sp) ? dapl_object_new(ia, DAT_HANDLE_TYPE_CR, sizeof(*cr)) : NULL;

	if (!cr)
		return false;
	cr->conn = conn;
	cr->remote = conn->remote;
	cr->data = conn->request;
	cr->ep = sp->flags == DAT_PSP_PROVIDER_FLAG ? dapl_ep_new_bare(ia, conn->datagram) : sp->ep;
	if (cr->ep)
		dapl_ep_set_state(cr->ep, sp->ep ? DAPL_EP_REQUESTED : DAPL_EP_TENTATIVE);

	dapl_object_publish(&cr->obj);
	if ((sp->flags == DAT_PSP_PROVIDER_FLAG && !cr->ep) || !announce(cr, sp)) {
		give_back_ep(cr);
		if (sp->ep)
			dapl_ep_set_state(sp->ep, DAPL_EP_RESERVED);
		dapl_object_free(&cr->obj);
		return false;
	}
	conn->qualifier = sp->qualifier;
	sp->spent = sp->obj.kind == DAT_HANDLE_TYPE_RSP;
	dapl_count(ia, DCNT_IA_SP_CR);
	return true;
}

struct dapl_conn *dapl_cm_request(struct dapl_sp *sp, const struct dapl_conn_request *request)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct dapl_conn *conn = dapl_conn_new(ia);

	dapl_ia_assert_locked(ia);
	dapl_count(ia, request->datagram ? DCNT_IA_CM_AH_REQ_RX : DCNT_IA_CM_REQ_RX);
	if (!conn)
		return NULL;
	conn->cm = request->cm;
	conn->remote = request->remote;
	conn->remote_port = request->remote_port;
	conn->datagram = request->datagram;
	dapl_private_data_set(&conn->request, request->data, request->size);

	if (!deliver(conn, sp)) {
		dapl_count(ia, DCNT_IA_CM_ERR_REJ_TX);
		dapl_conn_free(conn);
		return NULL;
	}
	conn->live = true;
	return conn;
}

void dapl_cr_destroy(struct dapl_cr *cr)
{
	dapl_conn_free(cr->conn);
	give_back_ep(cr);
	dapl_object_free(&cr->obj);
}

/* Returns with the request's IA locked, or NULL. */
static struct dapl_cr *lock_cr(DAT_CR_HANDLE handle)
{
	struct dapl_cr *cr = dapl_object_from(handle, DAT_HANDLE_TYPE_CR);

	if (!cr)
		return NULL;

	struct dapl_ia *ia = cr->obj.ia;

	dapl_ia_lock(ia);
	if (dapl_object_from(handle, DAT_HANDLE_TYPE_CR))
		return cr;
	dapl_ia_unlock(ia);
	return NULL;
}

DAT_RETURN dapl_cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
	struct dapl_cr *cr = lock_cr(handle);

	if (!cr)
		return DAPL_BAD_HANDLE(CR);
	if (param)
		*param = (DAT_CR_PARAM){ &cr->remote.sa, cr->conn->remote_port,
					 (DAT_COUNT)cr->data.size, cr->data.bytes, cr->ep };
	dapl_ia_unlock(cr->obj.ia);
	return !param || mask & ~DAT_CR_FIELD_ALL ? dapl_unusable_query(mask, DAT_CR_FIELD_ALL)
						  : DAT_SUCCESS;
}

static DAT_RETURN accept_cr(struct dapl_cr *cr, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
			    const void *data)
{
	struct dapl_ep *ep =
		ep_handle ? dapl_object_of(cr->obj.ia, ep_handle, DAT_HANDLE_TYPE_EP) : cr->ep;

	if (!ep || (cr->ep && ep_handle) || ep->datagram != cr->conn->datagram)
		return DAPL_BAD_HANDLE(EP);
	if (!cr->ep && ep->state != DAPL_EP_UNCONNECTED)
		return dapl_ep_bad_state(ep);

	DAT_RETURN ret = dapl_handshake_check(ep, size, data, DAPL_BAD_ARG(3));

	if (ret == DAT_SUCCESS)
		ret = dapl_ep_start(ep, dapl_handshake_accept, cr->conn, data, size);
	if (ret == DAT_SUCCESS) {
		dapl_count(cr->obj.ia, DCNT_IA_SP_CR_ACCEPTED);
		dapl_object_free(&cr->obj);
	}
	return ret;
}

DAT_RETURN dapl_cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE ep, DAT_COUNT size, void *data)
{
	struct dapl_cr *cr = lock_cr(handle);

	if (!cr)
		return DAPL_BAD_HANDLE(CR);

	struct dapl_ia *ia = cr->obj.ia;
	DAT_RETURN ret = accept_cr(cr, ep, size, data);

	dapl_ia_unlock(ia);
	return ret;
}

DAT_RETURN dapl_cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, void *data)
{
	struct dapl_cr *cr = lock_cr(handle);

	if (!cr)
		return DAPL_BAD_HANDLE(CR);

	struct dapl_ia *ia = cr->obj.ia;
	DAT_RETURN ret = dapl_check_private_data(ia, size, data, DAPL_BAD_ARG(2));

	if (ret == DAT_SUCCESS) {
		if (cr->conn->live)
			dapl_cm.reject(cr->conn, data, size);
		dapl_count(ia, DCNT_IA_SP_CR_REJECTED);
		dapl_count(ia, DCNT_IA_CM_USER_REJ_TX);
		dapl_cr_destroy(cr);
	}
	dapl_ia_unlock(ia);
	return ret;
}

DAT_RETURN dapl_cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier)
{
	struct dapl_cr *cr = lock_cr(handle);

	if (!cr)
		return DAPL_BAD_HANDLE(CR);

	struct dapl_ia *ia = cr->obj.ia;
	struct dapl_sp *sp = dapl_sp_find(ia, qualifier);
	DAT_RETURN ret = DAT_SUCCESS;

	if (!sp || sp->spent) {
		ret = DAPL_BAD_ARG(2);
	} else if (!deliver(cr->conn, sp)) {
		ret = DAPL_NO_MEMORY;
	} else {
		give_back_ep(cr);
		dapl_object_free(&cr->obj);
	}
	dapl_ia_unlock(ia);
	return ret;
}
