/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagram handshakes, over the kernel's service lookup (SIDR): one request, one reply, and no
 * connection. The kernel forgets a request once it is answered, so if the reply is lost the
 * request comes again as new. Replies are therefore kept, and repeated without the consumer.
 */
#include "openib_cma/cma.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The kernel repeats a request for 69 seconds. */
#define REPLY_LIFETIME (70 * DAPL_SECOND)

struct reply {
	struct cma_header request; /* first, because it is the key */
	struct dapl_list link;
	int64_t expires;
	uint32_t qpn; /* 0 for a reject */
	uint8_t length;
	uint8_t message[CMA_MESSAGE_MAX];
};

static int compare(const void *left, const void *right)
{
	const struct cma_header *a = left;
	const struct cma_header *b = right;

	if (a->number != b->number)
		return a->number < b->number ? -1 : 1;
	if (a->qpn != b->qpn)
		return a->qpn < b->qpn ? -1 : 1;
	return memcmp(a->gid, b->gid, sizeof(a->gid));
}

static void forget_until(struct cma_ia *cma, int64_t now);

static void on_expiry(struct dapl_timer *timer)
{
	forget_until(container_of(timer, struct cma_ia, expiry), dapl_now());
}

static void forget_until(struct cma_ia *cma, int64_t now)
{
	int64_t next = DAPL_NEVER;

	dapl_list_for_each(link, &cma->replies_by_age) {
		struct reply *reply = container_of(link, struct reply, link);

		if (reply->expires > now) {
			next = reply->expires + DAPL_SECOND;
			break;
		}
		tdelete(reply, &cma->replies, compare);
		dapl_list_remove(link);
		free(reply);
	}
	dapl_timer_set(cma->channel.ia, &cma->expiry, next, on_expiry);
}

void cma_forget_replies(struct cma_ia *cma)
{
	forget_until(cma, DAPL_NEVER);
}

/* Without memory the reply is not kept, which at worst shows the consumer a request twice. */
static void remember(struct cma_ia *cma, const struct reply *reply)
{
	struct reply *copy = malloc(sizeof(*copy));
	int64_t now = dapl_now();

	if (!copy)
		return;
	*copy = *reply;
	copy->expires = now + REPLY_LIFETIME;

	struct reply **kept = tsearch(copy, &cma->replies, compare);

	if (!kept || *kept != copy) {
		free(copy);
		return;
	}
	dapl_list_append(&cma->replies_by_age, &copy->link);
	forget_until(cma, now);
}

static int send_reply(struct cma_conn *self, const struct reply *reply)
{
	struct rdma_conn_param param = { .private_data = reply->message,
					 .private_data_len = reply->length,
					 .qp_num = reply->qpn };

	self->state = CMA_CLOSED;
	if (reply->qpn)
		return rdma_accept(self->id.id, &param) ? errno : 0;
	return rdma_reject(self->id.id, reply->message, reply->length) ? errno : 0;
}

static int make_reply(struct cma_conn *self, uint32_t qpn, const void *data, size_t size)
{
	struct reply reply = { .request = self->request, .qpn = qpn };
	struct cma_header header = { .kind = qpn ? CMA_ACCEPT : CMA_REJECT,
				     .size = (uint8_t)size,
				     .qpn = qpn,
				     .number = self->request.number };

	reply.length = (uint8_t)cma_header_write(reply.message, &header, data);

	int error = send_reply(self, &reply);

	if (!error)
		remember(cma_ia(self->ia), &reply);
	return error;
}

static bool on_ethernet(struct cma_conn *self)
{
	return verbs_ia(self->ia)->port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

/* This is the id's and not the IA's, because a new subnet manager may have changed the prefix. */
static const uint8_t *own_gid(const struct cma_conn *self)
{
	return self->id.id->route.addr.addr.ibaddr.sgid.raw;
}

/* Finds the port's entry for that GID. On Ethernet there is one for each version of RoCE. */
static int find_gid(struct cma_conn *self, enum verbs_gid_type preferred,
		    struct verbs_gid_entry *found)
{
	struct verbs_ia *verbs = verbs_ia(self->ia);
	int error = EADDRNOTAVAIL;

	/* An address handle has one byte for the index. */
	for (int i = 0; i < DAPL_MIN(verbs->port.gid_tbl_len, UINT8_MAX + 1); i++) {
		struct verbs_gid_entry entry;

		if (verbs_query_gid(verbs->context, verbs->port_number, i, &entry) ||
		    memcmp(entry.gid.raw, own_gid(self), sizeof(entry.gid.raw)) != 0)
			continue;
		*found = entry;
		error = 0;
		if (entry.type == preferred)
			break;
	}
	return error;
}

static int send_request(struct cma_conn *self)
{
	const struct rdma_route *route = &self->id.id->route;
	struct cma_header *header = &self->request;
	uint8_t message[CMA_MESSAGE_MAX];

	if (!route->num_paths)
		return EHOSTUNREACH;
	*header = (struct cma_header){
		.kind = CMA_REQUEST,
		.size = self->size,
		.lid = ntohs(route->path_rec->slid),
		.sl = route->path_rec->sl,
		.qpn = verbs_ep_qp(self->conn->ep)->qp_num,
		.number = cma_ia(self->ia)->next_number++,
	};
	memcpy(header->gid, own_gid(self), sizeof(header->gid));
	if (on_ethernet(self)) {
		struct verbs_gid_entry own = { 0 };
		int error = find_gid(self, VERBS_GID_ROCE_V2, &own);

		if (error)
			return error;
		header->lid = (uint16_t)own.type;
	}

	struct rdma_conn_param param = {
		.private_data = message,
		.private_data_len = (uint8_t)cma_header_write(message, header, self->data),
		.qp_num = header->qpn,
	};

	return rdma_connect(self->id.id, &param) ? errno : 0;
}

/* On Ethernet a GID is an IP address, so this stops a request from naming another host. */
static bool is_gid_of(const uint8_t gid[16], const union dapl_address *address)
{
	uint8_t mapped[16];

	dapl_address_gid(address, mapped);
	return memcmp(gid, mapped, sizeof(mapped)) == 0;
}

static bool parse_request(struct cma_conn *self, const struct rdma_cm_event *event,
			  struct dapl_conn_request *request)
{
	const uint8_t *message = event->param.ud.private_data;

	if (!cma_header_read(&self->request, message, event->param.ud.private_data_len) ||
	    self->request.kind != CMA_REQUEST ||
	    (on_ethernet(self) && !is_gid_of(self->request.gid, &request->remote))) {
		dapl_count(self->ia, DCNT_IA_CM_ERR_UNEXPECTED);
		return false;
	}

	struct reply **given = tfind(&self->request, &cma_ia(self->ia)->replies, compare);

	if (given) {
		dapl_count(self->ia, DCNT_IA_CM_ERR_REQ_DUP);
		send_reply(self, *given);
		return false;
	}
	request->data = message + CMA_HEADER_SIZE;
	request->size = self->request.size;
	return true;
}

static int reverse_path(struct cma_conn *self, struct ibv_ah_attr *address)
{
	struct verbs_ia *verbs = verbs_ia(self->ia);
	const struct cma_header *request = &self->request;
	bool ethernet = on_ethernet(self);
	bool same_subnet = memcmp(request->gid, own_gid(self), sizeof(request->gid) / 2) == 0;
	struct verbs_gid_entry own = { 0 };

	*address = (struct ibv_ah_attr){
		.dlid = ethernet ? 0 : request->lid,
		.sl = request->sl,
		.is_global = ethernet || !same_subnet || verbs->port.flags & IBV_QPF_GRH_REQUIRED,
		.port_num = verbs->port_number,
	};
	if (!address->is_global)
		return 0;

	int error = find_gid(self, ethernet ? request->lid : VERBS_GID_IB, &own);

	memcpy(address->grh.dgid.raw, request->gid, sizeof(request->gid));
	address->grh.sgid_index = (uint8_t)own.index;
	address->grh.hop_limit = UINT8_MAX;
	address->grh.traffic_class = (uint8_t)verbs_ia(self->ia)->settings.tos;
	return error;
}

static int accept_request(struct cma_conn *self, const void *data, size_t size)
{
	struct dapl_ep *ep = self->conn->ep;
	struct ibv_ah_attr address;
	int error = reverse_path(self, &address);

	if (error)
		return error;

	void *ah = verbs_ah_get(ep->pz, &address);

	if (!ah)
		return errno;
	error = make_reply(self, verbs_ep_qp(ep)->qp_num, data, size);
	if (error)
		verbs_ah_put(self->ia, ah);
	else
		dapl_cm_resolved(self->conn, ah, self->request.qpn, NULL, 0);
	return error;
}

static void reject_request(struct cma_conn *self, const void *data, size_t size)
{
	make_reply(self, 0, data, size);
}

static bool read_reply(struct cma_conn *self, const struct rdma_ud_param *param, enum cma_kind kind,
		       struct cma_header *header)
{
	return cma_header_read(header, param->private_data, param->private_data_len) &&
	       header->kind == kind && header->number == self->request.number;
}

static void accepted(struct cma_conn *self, const struct rdma_ud_param *param)
{
	const uint8_t *data = (const uint8_t *)param->private_data + CMA_HEADER_SIZE;
	struct cma_header header;

	/* Some other service has this port. */
	if (!read_reply(self, param, CMA_ACCEPT, &header)) {
		cma_end(self, DAPL_CM_REFUSED, NULL, 0);
		return;
	}

	void *ah = verbs_ah_get(self->conn->ep->pz, &param->ah_attr);

	if (ah)
		dapl_cm_resolved(self->conn, ah, header.qpn, data, header.size);
	else
		cma_fail(self, errno, "ibv_create_ah");
}

static void not_accepted(struct cma_conn *self, const struct rdma_cm_event *event)
{
	const uint8_t *data = (const uint8_t *)event->param.ud.private_data + CMA_HEADER_SIZE;
	struct cma_header header;

	if (event->status == VERBS_SIDR_REJECTED &&
	    read_reply(self, &event->param.ud, CMA_REJECT, &header))
		cma_end(self, DAPL_CM_REJECTED, data, header.size);
	else if (event->status == VERBS_SIDR_REJECTED || event->status == VERBS_SIDR_NO_LISTENER)
		cma_end(self, DAPL_CM_REFUSED, NULL, 0);
	else
		cma_end(self, DAPL_CM_UNREACHABLE, NULL, 0);
}

static void handle(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct cma_conn *self = cma_conn_of(id);

	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		accepted(self, &event->param.ud);
	else if (event->event == RDMA_CM_EVENT_UNREACHABLE)
		not_accepted(self, event);
	else if (event->event != RDMA_CM_EVENT_ADDR_CHANGE)
		cma_end(self, DAPL_CM_BROKEN, NULL, 0);
}

const struct cma_service cma_datagram = {
	.space = RDMA_PS_UDP,
	.send_request = send_request,
	.parse_request = parse_request,
	.handle = handle,
	.accept = accept_request,
	.reject = reject_request,
};
