/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapter, listeners, and the steps that both kinds of handshake share. */
#include "openib_cma/cma.h"

#include "base/log.h"
#include "common/provider.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Port 0 would mean any port, so qualifier 0 takes the first of those that large ones fold to. */
#define PORT_OF_QUALIFIER_0 33534

/* So many ephemeral ports in a row that TCP holds show that there is none to be had. */
#define MOST_PORTS 64

struct cma_listener {
	struct verbs_id id;
	const struct cma_service *service;
	struct dapl_sp *sp;
};

static const struct cma_service *const services[] = { &cma_reliable, &cma_datagram };

static uint16_t port_of(DAT_CONN_QUAL qualifier)
{
	return qualifier ? dapl_qualifier_port(qualifier) : PORT_OF_QUALIFIER_0;
}

static void conn_free(struct cma_conn *self)
{
	verbs_id_close(&self->id);
	dapl_list_remove(&self->link);
	free(self);
}

void cma_end(struct cma_conn *self, enum dapl_cm_event event, const void *data, size_t size)
{
	dapl_ia_assert_locked(self->ia);
	self->state = CMA_CLOSED;
	dapl_cm_event(self->conn, event, data, size);
}

void cma_fail(struct cma_conn *self, int error, const char *step)
{
	dapl_log(DAPL_LOG_CM, "%s: %s", step, strerror(error));
	if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) {
		cma_end(self, DAPL_CM_UNREACHABLE, NULL, 0);
	} else if (error == ECONNREFUSED || error == ECONNRESET) { /* these are TCP's, on iWARP */
		cma_end(self, DAPL_CM_REFUSED, NULL, 0);
	} else {
		dapl_conn_explain(self->conn, "%s: %s", step, strerror(error));
		cma_end(self, DAPL_CM_BROKEN, NULL, 0);
	}
}

/*
 * The partition is that of the network interface, whose key has the full member's bit set even if
 * the port is only a limited member. Like the kernel, this prefers a full member's entry.
 */
static bool find_partition(struct dapl_ia *ia)
{
	const uint16_t full_member = 0x8000;
	struct verbs_ia *verbs = verbs_ia(ia);
	uint16_t partition = cma_ia(ia)->pkey & ~full_member;
	int index = -1;

	if (verbs->port.link_layer == IBV_LINK_LAYER_ETHERNET)
		return true;
	for (int full = 1; full >= 0 && index < 0; full--)
		index = ibv_get_pkey_index(verbs->context, verbs->port_number,
					   htons(partition | (full ? full_member : 0)));
	if (index >= 0)
		verbs->pkey_index = (uint16_t)index;
	return index >= 0;
}

static void on_port_changed(struct dapl_ia *ia)
{
	if (!find_partition(ia) && verbs_ia(ia)->port.state == IBV_PORT_ACTIVE)
		dapl_warn(ia, "the subnet manager has taken the port out of partition %#x",
			  cma_ia(ia)->pkey);
}

/*
 * When a bond of IPoIB interfaces fails over, the adapter's address moves to another port or
 * device, where its QPs and regions do not exist. A card that bonds its own ports hides that from
 * us.
 */
static bool is_on_our_port(struct dapl_ia *ia, const struct rdma_cm_id *id)
{
	const struct verbs_ia *verbs = verbs_ia(ia);

	if (!id->verbs)
		return false;

	const char *device = ibv_get_device_name(id->verbs->device);

	if (id->port_num == verbs->port_number &&
	    strcmp(device, ibv_get_device_name(verbs->context->device)) == 0)
		return true;
	dapl_warn(ia,
		  "its address now leads to port %u of %s, as after a bond's failover; "
		  "close the adapter and open it again",
		  id->port_num, device);
	return false;
}

static DAT_RETURN open_device(struct dapl_ia *ia, struct cma_ia *cma)
{
	static const struct verbs_hooks hooks = { cma_data_arrived, on_port_changed };
	DAT_RETURN ret = verbs_channel_anchor(&cma->channel, &ia->address);
	struct rdma_cm_id *id = cma->channel.anchor.id;

	if (ret != DAT_SUCCESS)
		return ret;
	if (!id->verbs)
		return DAPL_OPEN_NO_DEVICE;

	ret = verbs_open(ia, ibv_get_device_name(id->verbs->device), id->port_num, &hooks);
	if (ret != DAT_SUCCESS)
		return ret;

	struct verbs_ia *verbs = verbs_ia(ia);

	if (!verbs->iwarp)
		memcpy(ia->port.gid, id->route.addr.addr.ibaddr.sgid.raw, sizeof(ia->port.gid));
	cma->pkey = ntohs(id->route.addr.addr.ibaddr.pkey);
	return find_partition(ia) ? DAT_SUCCESS : DAPL_OPEN_LINK_DOWN;
}

static void cma_close(struct dapl_ia *ia)
{
	struct cma_ia *cma = cma_ia(ia);

	dapl_list_for_each(link, &cma->disconnecting)
		conn_free(container_of(link, struct cma_conn, link));
	cma_forget_replies(cma);
	verbs_channel_close(&cma->channel);
	verbs_close(ia);
	free(cma);
}

static DAT_RETURN cma_open(struct dapl_ia *ia, const char *params)
{
	DAT_RETURN ret = dapl_address_of_params(&ia->address, params);

	if (ret != DAT_SUCCESS)
		return ret;

	struct cma_ia *cma = calloc(1, sizeof(*cma));

	if (!cma)
		return DAPL_NO_MEMORY;
	ia->cm = cma;
	ia->port.max_private_data = CMA_PRIVATE_DATA;
	dapl_list_init(&cma->disconnecting);
	dapl_list_init(&cma->replies_by_age);
	cma->next_number = dapl_random();

	verbs_protect_from_fork(ia); /* librdmacm opens the devices too */
	ret = verbs_channel_open(&cma->channel, ia);
	if (ret == DAT_SUCCESS)
		ret = open_device(ia, cma);
	if (ret != DAT_SUCCESS)
		cma_close(ia);
	return ret;
}

static void on_disconnecting_event(struct verbs_id *id, const struct rdma_cm_event *event)
{
	if (event->event != RDMA_CM_EVENT_ESTABLISHED)
		conn_free(cma_conn_of(id));
}

static void cma_release(struct dapl_conn *conn)
{
	struct cma_conn *self = conn->cm;

	/*
	 * The kernel repeats a lost disconnect only while the id lasts, and reports when it gives
	 * up. In any other state, destroying the id tells the peer what it needs to know.
	 */
	self->conn = NULL;
	if (self->id.id)
		self->id.id->qp = NULL; /* see attach_qp() in reliable.c */
	if (self->state == CMA_CONNECTED && rdma_disconnect(self->id.id) == 0) {
		self->id.handler = on_disconnecting_event;
		dapl_list_append(&cma_ia(self->ia)->disconnecting, &self->link);
		return;
	}
	if (self->state == CMA_REQUESTED)
		rdma_reject(self->id.id, NULL, 0);
	conn_free(self);
}

static void on_request(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct cma_listener *listener = container_of(id, struct cma_listener, id);

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return;

	/* Destroying the id of a request that has not been answered refuses it. */
	struct cma_conn *self = calloc(1, sizeof(*self));

	if (!self) {
		rdma_destroy_id(event->id);
		return;
	}
	self->service = listener->service;
	self->ia = listener->sp->obj.ia;
	self->state = CMA_REQUESTED;
	verbs_id_adopt(&self->id, event->id, self->service->handle);

	struct dapl_conn_request request = { .cm = self,
					     .datagram = self->service == &cma_datagram };

	if (is_on_our_port(self->ia, event->id) &&
	    dapl_address_copy(&request.remote, rdma_get_peer_addr(event->id)) &&
	    self->service->parse_request(self, event, &request)) {
		request.remote_port = dapl_address_port(&request.remote);
		self->conn = dapl_cm_request(listener->sp, &request);
	}
	if (!self->conn)
		conn_free(self);
}

static void cma_unlisten(struct dapl_sp *sp)
{
	struct cma_listener *listeners = sp->cm;

	for (size_t i = 0; i < ARRAY_SIZE(services); i++)
		verbs_id_close(&listeners[i].id);
	free(listeners);
}

static DAT_RETURN cma_listen(struct dapl_sp *sp)
{
	struct dapl_ia *ia = sp->obj.ia;
	struct cma_listener *listeners = calloc(ARRAY_SIZE(services), sizeof(*listeners));
	size_t count = ia->port.datagrams ? ARRAY_SIZE(services) : 1;
	int error = 0;

	if (!listeners)
		return DAPL_NO_MEMORY;
	sp->cm = listeners;
	for (size_t i = 0; i < count && !error; i++) {
		listeners[i].service = services[i];
		listeners[i].sp = sp;
		error = verbs_id_listen(&listeners[i].id, &cma_ia(ia)->channel, services[i]->space,
					&ia->address, port_of(sp->qualifier), on_request);
	}
	if (!error)
		return DAT_SUCCESS;
	cma_unlisten(sp);
	return verbs_failure(error, "rdma_listen", DAT_RESOURCE_MEMORY);
}

static int resolve_address(struct cma_conn *self)
{
	struct dapl_ia *ia = self->ia;
	const struct dapl_conn *conn = self->conn;
	union dapl_address remote =
		dapl_address_means_this_host(&conn->remote) ? ia->address : conn->remote;

	if (remote.sa.sa_family != ia->address.sa.sa_family)
		return EAFNOSUPPORT;
	dapl_address_set_port(&remote, port_of(conn->qualifier));
	return verbs_id_resolve(&self->id, &cma_ia(ia)->channel, ia->address, remote,
				(int)verbs_ia(ia)->settings.arp_timeout_ms);
}

static int resolve_route(struct cma_conn *self)
{
	const struct verbs_settings *settings = &verbs_ia(self->ia)->settings;
	uint8_t tos = (uint8_t)settings->tos;

	if (tos &&
	    rdma_set_option(self->id.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)))
		return errno;
	return rdma_resolve_route(self->id.id, (int)settings->route_timeout_ms) ? errno : 0;
}

static int explain_no_route(struct cma_conn *self, const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_ADDR_ERROR)
		dapl_conn_explain(self->conn,
				  "its address was not found on this adapter's network; use the "
				  "address of the peer's RDMA interface");
	else
		dapl_conn_explain(self->conn, "the subnet manager gave no path to it; check that "
					      "both ports are in the same partition");
	return EHOSTUNREACH;
}

static verbs_id_fn on_resolving_event;

static int start_resolving(struct cma_conn *self)
{
	int error = verbs_id_open(&self->id, &cma_ia(self->ia)->channel, self->service->space,
				  on_resolving_event);

	self->tries = verbs_ia(self->ia)->settings.arp_retries;
	return error ? error : resolve_address(self);
}

/*
 * The kernel picks an id's port with no regard for TCP's sockets, which Soft-iWARP shares its ports
 * with. Only the connect shows a clash, and an id cannot be bound again.
 */
static int send_request(struct cma_conn *self)
{
	int error = self->service->send_request(self);

	if ((error != EADDRINUSE && error != EADDRNOTAVAIL) || !verbs_ia(self->ia)->iwarp ||
	    ++self->ports_tried == MOST_PORTS)
		return error;
	verbs_id_close(&self->id);
	return start_resolving(self);
}

static void on_resolving_event(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct cma_conn *self = cma_conn_of(id);
	int error = 0;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		self->tries = verbs_ia(self->ia)->settings.route_retries;
		error = is_on_our_port(self->ia, id->id) ? resolve_route(self) : EHOSTUNREACH;
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		id->handler = self->service->handle;
		error = send_request(self);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		if (event->status != -ETIMEDOUT || --self->tries <= 0)
			error = explain_no_route(self, event);
		else if (event->event == RDMA_CM_EVENT_ADDR_ERROR)
			error = resolve_address(self);
		else
			error = resolve_route(self);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		error = ENODEV;
		break;
	default:
		break;
	}
	if (error)
		cma_fail(self, error, rdma_event_str(event->event));
}

static DAT_RETURN cma_connect(struct dapl_conn *conn, const void *data, size_t size)
{
	struct cma_conn *self = calloc(1, sizeof(*self));

	if (!self)
		return DAPL_NO_MEMORY;
	self->service = services[conn->datagram];
	self->ia = conn->ia;
	self->conn = conn;
	self->state = CMA_CONNECTING;
	self->size = (uint8_t)size;
	memcpy(self->data, data, size);

	int error = start_resolving(self);

	if (error) {
		conn_free(self);
		return verbs_failure(error, "rdma_resolve_addr", DAT_RESOURCE_MEMORY);
	}
	conn->cm = self;
	return DAT_SUCCESS;
}

static DAT_RETURN cma_accept(struct dapl_conn *conn, const void *data, size_t size)
{
	struct cma_conn *self = conn->cm;
	int error = self->service->accept(self, data, size);

	if (error)
		cma_fail(self, error, "accept");
	return DAT_SUCCESS;
}

static void cma_reject(struct dapl_conn *conn, const void *data, size_t size)
{
	struct cma_conn *self = conn->cm;

	self->service->reject(self, data, size);
	self->state = CMA_CLOSED;
}

const struct dapl_cm dapl_cm = {
	.name = "cma",
	.open = cma_open,
	.close = cma_close,
	.listen = cma_listen,
	.unlisten = cma_unlisten,
	.connect = cma_connect,
	.accept = cma_accept,
	.reject = cma_reject,
	.release = cma_release,
};
