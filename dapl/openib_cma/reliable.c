/* SPDX-License-Identifier: BSD-2-Clause */
/* Reliable connections. On the wire they are uDAPL 2.1's: the consumer's data goes as it is. */
#include "openib_cma/cma.h"

#include <errno.h>
#include <string.h>

/* The InfiniBand reason for a reject that came from above the kernel's connection manager. */
#define REJECTED_BY_CONSUMER 28
#define MOST_RETRIES 7

/* The versions of DAT and of the provider. A reject that starts with them is the consumer's own. */
static const uint8_t reject_mark[] = { 2, 0, 2, 0 };

/* The retry counts are for the peer's QP. Those of our own come from the settings. */
static struct rdma_conn_param describe(struct cma_conn *self, const void *data, size_t size)
{
	struct ibv_qp *qp = verbs_ep_qp(self->conn->ep);

	return (struct rdma_conn_param){
		.private_data = size ? data : NULL,
		.private_data_len = (uint8_t)size,
		.responder_resources = self->reads_in,
		.initiator_depth = self->reads_out,
		.flow_control = 1,
		.retry_count = MOST_RETRIES,
		.rnr_retry_count = MOST_RETRIES,
		.srq = qp->srq != NULL,
		.qp_num = qp->qp_num,
	};
}

static void set_reads(struct cma_conn *self, DAT_COUNT in, DAT_COUNT out)
{
	self->reads_in = (uint8_t)DAPL_MIN(in, self->ia->attr.max_rdma_read_per_ep_in);
	self->reads_out = (uint8_t)DAPL_MIN(out, self->ia->attr.max_rdma_read_per_ep_out);
}

/*
 * rdma-core 22 can connect only the QP that stands in the id, so ours is put there until the
 * handshake is over. librdmacm then takes the kernel's timeout and retry counts, not our settings.
 */
static bool attach_qp(struct cma_conn *self)
{
	if (verbs_cm_connects_external_qps() || verbs_ia(self->ia)->iwarp)
		return false;
	self->id.id->qp = verbs_ep_qp(self->conn->ep);
	return true;
}

/* librdmacm leaves the RNR timer at 655 ms. That works, so a failure to shorten it is ignored. */
static void detach_qp(struct cma_conn *self)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS,
				    .min_rnr_timer = (uint8_t)self->ia->settings.rnr_timer };

	if (self->id.id->qp)
		ibv_modify_qp(self->id.id->qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
	self->id.id->qp = NULL;
}

/* The active side takes the MTU from its own port, and RoCE cannot agree on a lower one. */
static void check_mtu(struct cma_conn *self, enum ibv_mtu path)
{
	enum ibv_mtu port = verbs_ia(self->ia)->port.active_mtu;

	if (path > port)
		dapl_conn_explain(self->conn,
				  "the peer sends packets of %u bytes and this port takes %u; give "
				  "both interfaces the same MTU",
				  128U << path, 128U << port);
}

/* Moves the QP to RTS. On iWARP the kernel does that itself. */
static int ready_qp(struct cma_conn *self)
{
	struct ibv_qp_attr receive;
	struct ibv_qp_attr send;

	if (verbs_ia(self->ia)->iwarp)
		return 0;

	int error = verbs_cm_qp_attr(self->id.id, IBV_QPS_RTR, &receive);

	if (!error)
		error = verbs_cm_qp_attr(self->id.id, IBV_QPS_RTS, &send);
	if (error)
		return error;
	check_mtu(self, receive.path_mtu);

	/*
	 * On RoCE the kernel makes the flow label from the two port numbers, which our connections
	 * share. With no label, drivers use the QP numbers, and connections spread over the routes.
	 */
	if (verbs_ia(self->ia)->port.link_layer == IBV_LINK_LAYER_ETHERNET)
		receive.ah_attr.grh.flow_label = 0;

	struct verbs_link link = {
		.address = receive.ah_attr,
		.mtu = receive.path_mtu,
		.qpn = receive.dest_qp_num,
		.send_psn = send.sq_psn,
		.receive_psn = receive.rq_psn,
		.reads_in = receive.max_dest_rd_atomic,
		.reads_out = send.max_rd_atomic,
		.ack_timeout = (uint8_t)verbs_ia(self->ia)->settings.ack_timer,
	};

	return verbs_ep_connect(self->conn->ep, &link);
}

static int send_request(struct cma_conn *self)
{
	const DAT_EP_ATTR *attr = &self->conn->ep->attr;

	/* Programs that leave these at zero still use atomics, which count as reads. */
	set_reads(self, DAPL_MAX(attr->max_rdma_read_in, 1), DAPL_MAX(attr->max_rdma_read_out, 1));

	struct rdma_conn_param param = describe(self, self->data, self->size);

	attach_qp(self);
	return rdma_connect(self->id.id, &param) ? errno : 0;
}

static bool parse_request(struct cma_conn *self, const struct rdma_cm_event *event,
			  struct dapl_conn_request *request)
{
	const struct rdma_conn_param *param = &event->param.conn;

	set_reads(self, param->responder_resources, param->initiator_depth);
	request->data = param->private_data;
	request->size = param->private_data_len;
	return true;
}

static int accept_request(struct cma_conn *self, const void *data, size_t size)
{
	struct rdma_conn_param param = describe(self, data, size);
	int error = attach_qp(self) ? 0 : ready_qp(self);

	if (error)
		return error;
	self->state = CMA_ACCEPTED;
	if (rdma_accept(self->id.id, &param))
		return errno;
	/* On iWARP, and with rdma-core 22, the QP has only now reached RTS. */
	dapl_ep_allow_requests(self->conn->ep);
	return 0;
}

static void reject_request(struct cma_conn *self, const void *data, size_t size)
{
	uint8_t message[sizeof(reject_mark) + CMA_PRIVATE_DATA];

	memcpy(message, reject_mark, sizeof(reject_mark));
	if (size)
		memcpy(message + sizeof(reject_mark), data, size);
	rdma_reject(self->id.id, message, (uint8_t)(sizeof(reject_mark) + size));
}

static void established(struct cma_conn *self, const struct rdma_conn_param *param)
{
	detach_qp(self);
	if (self->conn->active && verbs_ia(self->ia)->iwarp) {
		dapl_ep_allow_requests(self->conn->ep);
		verbs_ep_send_rtr(self->conn->ep);
	}
	verbs_ep_start_probes(self->conn->ep);
	self->state = CMA_CONNECTED;
	dapl_cm_event(self->conn, DAPL_CM_ESTABLISHED, param->private_data,
		      param->private_data_len);
}

static void got_reply(struct cma_conn *self, const struct rdma_conn_param *param)
{
	int error = ready_qp(self);

	if (!error)
		error = verbs_cm_establish(self->id.id);
	if (error)
		cma_fail(self, error, "establish");
	else
		established(self, param);
}

static void rejected(struct cma_conn *self, const struct rdma_cm_event *event)
{
	const uint8_t *data = event->param.conn.private_data;
	size_t size = event->param.conn.private_data_len;
	bool by_consumer = verbs_ia(self->ia)->iwarp || event->status == REJECTED_BY_CONSUMER;

	if (by_consumer && size >= sizeof(reject_mark) && data[0])
		cma_end(self, DAPL_CM_REJECTED, data + sizeof(reject_mark),
			size - sizeof(reject_mark));
	else if (self->id.id
			 ->qp) /* rdma-core 22 has put the QP in ERR, so there is no second try */
		cma_end(self, DAPL_CM_INCOMPATIBLE, NULL, 0);
	else
		cma_end(self, DAPL_CM_REFUSED, NULL, 0);
}

static void handle(struct verbs_id *id, const struct rdma_cm_event *event)
{
	struct cma_conn *self = cma_conn_of(id);

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		got_reply(self, &event->param.conn);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		established(self, &event->param.conn);
		break;
	case RDMA_CM_EVENT_REJECTED:
		rejected(self, event);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		cma_end(self, DAPL_CM_UNREACHABLE, NULL, 0);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		rdma_disconnect(id->id);
		cma_end(self, DAPL_CM_DISCONNECTED, NULL, 0);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		cma_end(self, DAPL_CM_BROKEN, NULL, 0);
		break;
	default:
		break;
	}
}

void cma_data_arrived(struct dapl_ep *ep)
{
	struct cma_conn *self = ep->conn ? ep->conn->cm : NULL;

	if (self && self->state == CMA_ACCEPTED)
		rdma_notify(self->id.id, IBV_EVENT_COMM_EST);
}

const struct cma_service cma_reliable = {
	.space = RDMA_PS_TCP,
	.send_request = send_request,
	.parse_request = parse_request,
	.handle = handle,
	.accept = accept_request,
	.reject = reject_request,
};
