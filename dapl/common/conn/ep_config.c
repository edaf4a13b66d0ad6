/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's zone, EVDs and attributes: checking, applying, reporting and changing them. */
#include "common/conn/conn.h"

#include <string.h>

enum {
	DEFAULT_DEPTH = 16,
	DEFAULT_SEGMENTS = 4,
	DEFAULT_READS = 4,
	/* Programs ask for queues this deep without looking at the limit, and rarely fill them. */
	TOLERATED_DEPTH = 65536,
};

#define POST_FLAGS                                                                                 \
	(DAT_COMPLETION_EVD_THRESHOLD_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |                  \
	 DAT_COMPLETION_BARRIER_FENCE_FLAG)

DAT_EP_ATTR dapl_ep_default_attr(const struct dapl_ia *ia)
{
	const DAT_IA_ATTR *limits = &ia->attr;
	DAT_COUNT depth = DAPL_MIN(DEFAULT_DEPTH, limits->max_dto_per_ep);
	DAT_COUNT segments = DAPL_MIN(DEFAULT_SEGMENTS, limits->max_iov_segments_per_dto);

	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = limits->max_message_size,
		.max_rdma_size = limits->max_rdma_size,
		.recv_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG,
		.max_recv_dtos = depth,
		.max_request_dtos = depth,
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = DAPL_MIN(DEFAULT_READS, limits->max_rdma_read_per_ep_in),
		.max_rdma_read_out = DAPL_MIN(DEFAULT_READS, limits->max_rdma_read_per_ep_out),
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = DAPL_MIN(segments, limits->max_iov_segments_per_rdma_read),
		.max_rdma_write_iov = DAPL_MIN(segments, limits->max_iov_segments_per_rdma_write),
	};
}

static bool in_range(DAT_COUNT value, DAT_COUNT limit)
{
	return value >= 0 && value <= limit;
}

static bool is_datagram(const DAT_EP_ATTR *attr)
{
	return attr->service_type == (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
}

/* The other fields go unchecked, since programs leave them zero or unset. */
static bool attr_is_valid(const DAT_EP_ATTR *attr, const DAT_IA_ATTR *limits)
{
	DAT_COUNT depth = DAPL_MAX(limits->max_dto_per_ep, TOLERATED_DEPTH);

	return (attr->service_type == DAT_SERVICE_TYPE_RC || is_datagram(attr)) &&
	       !(attr->recv_completion_flags & DAT_COMPLETION_SUPPRESS_FLAG) &&
	       in_range(attr->max_recv_dtos, depth) && in_range(attr->max_request_dtos, depth) &&
	       in_range(attr->max_recv_iov, limits->max_iov_segments_per_dto) &&
	       in_range(attr->max_request_iov, limits->max_iov_segments_per_dto) &&
	       in_range(attr->max_rdma_read_in, limits->max_rdma_read_per_ep_in) &&
	       in_range(attr->max_rdma_read_out, limits->max_rdma_read_per_ep_out);
}

/* A null handle is good. A null `ia` lets the EVD be any IA's. */
static bool find_evd(struct dapl_ia *ia, DAT_EVD_HANDLE handle, DAT_EVD_FLAGS flag,
		     struct dapl_evd **out)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	*out = evd;
	return !handle || (evd && evd->flags & flag && (!ia || evd->obj.ia == ia));
}

DAT_RETURN dapl_ep_check_config(struct dapl_ia *ia, const DAT_EP_PARAM *param, DAT_RETURN bad_attr,
				struct dapl_ep_config *config)
{
	DAT_EP_ATTR *attr = &config->attr;

	config->pz = dapl_object_of(ia, param->pz_handle, DAT_HANDLE_TYPE_PZ);
	if (param->pz_handle && !config->pz)
		return DAPL_BAD_HANDLE(PZ);
	if (!find_evd(ia, param->recv_evd_handle, DAT_EVD_DTO_FLAG, &config->recv_evd))
		return DAPL_BAD_HANDLE(EVD_RECV);
	if (!find_evd(ia, param->request_evd_handle, DAT_EVD_DTO_FLAG, &config->request_evd))
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	/* dapltest gives endpoints the connection EVD of another IA. */
	if (!find_evd(NULL, param->connect_evd_handle, DAT_EVD_CONNECTION_FLAG,
		      &config->connect_evd))
		return DAPL_BAD_HANDLE(EVD_CONN);
	if (!attr_is_valid(&param->ep_attr, &ia->attr))
		return bad_attr;
	if (is_datagram(&param->ep_attr) && !ia->port.datagrams)
		return DAPL_UNSUPPORTED;

	*attr = param->ep_attr;
	attr->ep_transport_specific_count = 0;
	attr->ep_transport_specific = NULL;
	attr->ep_provider_specific_count = 0;
	attr->ep_provider_specific = NULL;
	return DAT_SUCCESS;
}

/* Devices round small segment limits up, and programs have come to count on it. */
static DAT_COUNT segments_for(const struct dapl_ia *ia, DAT_COUNT wanted)
{
	return DAPL_MIN(DAPL_MAX(wanted, DEFAULT_SEGMENTS), ia->attr.max_iov_segments_per_dto);
}

static uint32_t refused_flags(uint32_t allowed, DAT_COMPLETION_FLAGS mode)
{
	return ~(allowed | (mode & DAT_COMPLETION_UNSIGNALLED_FLAG));
}

static DAT_RETURN make_requests(struct dapl_wq *queue, const struct dapl_ep *ep,
				const struct dapl_ep_config *config)
{
	const DAT_EP_ATTR *attr = &config->attr;
	DAT_COUNT rdma = DAPL_MAX(attr->max_rdma_read_iov, attr->max_rdma_write_iov);
	DAT_RETURN ret =
		dapl_wq_init(queue, config->request_evd ? attr->max_request_dtos : 0,
			     segments_for(ep->obj.ia, DAPL_MAX(attr->max_request_iov, rdma)));

	queue->evd = config->request_evd;
	queue->mode = DAPL_WQ_REFUSE;
	queue->operation = DAT_DTO_SEND;
	queue->refused_flags = refused_flags(POST_FLAGS | DAT_COMPLETION_SUPPRESS_FLAG,
					     attr->request_completion_flags);
	return ret;
}

static DAT_RETURN make_receives(struct dapl_wq *queue, const struct dapl_ep *ep,
				const struct dapl_ep_config *config)
{
	const DAT_EP_ATTR *attr = &config->attr;
	DAT_RETURN ret = dapl_wq_init(queue, config->recv_evd && !ep->srq ? attr->max_recv_dtos : 0,
				      segments_for(ep->obj.ia, attr->max_recv_iov));

	queue->evd = config->recv_evd;
	queue->mode = DAPL_WQ_HOLD;
	queue->operation = is_datagram(attr) ? (DAT_DTOS)DAT_IB_DTO_RECV_UD : DAT_DTO_RECEIVE;
	queue->refused_flags = refused_flags(POST_FLAGS, attr->recv_completion_flags);
	if (is_datagram(attr))
		queue->flags |= DAPL_WQE_SPECIAL;
	if (attr->recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG)
		queue->flags |= DAPL_WQE_NO_NOTIFY;
	return ret;
}

/* False if the receives held in `from` do not fit. */
static bool copy_held(struct dapl_wq *to, const struct dapl_wq *from)
{
	const struct dapl_wqe *old = from->oldest;

	for (DAT_COUNT i = 0; i < from->depth && dapl_wqe_state(old) == DAPL_WQE_HELD;
	     i++, old = old->next) {
		struct dapl_wqe *wqe = to->head;

		if (i == to->depth || old->segments > to->max_segments)
			return false;
		memcpy(wqe, old, sizeof(*old) + old->segments * sizeof(old->iov[0]));
		wqe->node.flags = to->flags | (old->node.flags & ~from->flags);
		wqe->dto.operation = to->operation;
		wqe->next = dapl_wq_after(to, wqe);
		to->head = wqe->next;
	}
	return true;
}

static void count_queue(const struct dapl_wq *queue, int change)
{
	struct dapl_evd *evd = queue->evd;

	if (!evd)
		return;
	evd->queues += change;
	if (queue->flags & DAPL_WQE_NO_NOTIFY)
		evd->solicited_queues += change;
	if (!(queue->refused_flags & DAT_COMPLETION_UNSIGNALLED_FLAG))
		evd->unsignalled_queues += change;
	if (change > 0)
		dapl_evd_get(evd);
	else
		dapl_evd_put(evd);
}

void dapl_ep_unconfigure(struct dapl_ep *ep)
{
	count_queue(&ep->sq, -1);
	count_queue(&ep->rq, -1);
	dapl_wq_fini(&ep->sq);
	dapl_wq_fini(&ep->rq);
	dapl_evd_put(ep->connect_evd);
	if (ep->pz)
		ep->pz->users--;
}

DAT_RETURN dapl_ep_configure(struct dapl_ep *ep, const struct dapl_ep_config *config)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct dapl_wq requests = { 0 };
	struct dapl_wq receives = { 0 };
	DAT_RETURN ret = make_requests(&requests, ep, config);

	dapl_assert(!ep->attached);
	if (ret == DAT_SUCCESS)
		ret = make_receives(&receives, ep, config);
	if (ret == DAT_SUCCESS && !copy_held(&receives, &ep->rq))
		ret = DAPL_BAD_STATE(EP_EVD_RECV);
	if (ret != DAT_SUCCESS) {
		dapl_wq_fini(&requests);
		dapl_wq_fini(&receives);
		return ret;
	}

	count_queue(&requests, 1);
	count_queue(&receives, 1);
	dapl_evd_get(config->connect_evd);
	if (config->pz)
		config->pz->users++;
	dapl_ep_unconfigure(ep);

	ep->sq = requests;
	ep->rq = receives;
	ep->connect_evd = config->connect_evd;
	ep->pz = config->pz;
	ep->attr = config->attr;
	ep->datagram = is_datagram(&config->attr);
	ep->max_length = ep->datagram ? ia->port.mtu : ia->attr.max_message_size;
	return DAT_SUCCESS;
}

static DAT_EP_PARAM describe(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;

	return (DAT_EP_PARAM){
		.ep_state = dapl_ep_dat_state(ep),
		.comm = { ia->address.sa.sa_family, ep->datagram ? SOCK_DGRAM : SOCK_STREAM, 0 },
		.local_ia_address_ptr = &ia->address.sa,
		.local_port_qual = ep->local_port,
		.remote_ia_address_ptr = &ep->remote.sa,
		.remote_port_qual = ep->remote_port,
		.pz_handle = ep->pz,
		.recv_evd_handle = ep->rq.evd,
		.request_evd_handle = ep->sq.evd,
		.connect_evd_handle = ep->connect_evd,
		.srq_handle = ep->srq,
		.ep_attr = ep->attr,
	};
}

DAT_RETURN dapl_ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, DAT_EP_PARAM *param)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!param || mask & ~DAT_EP_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_EP_FIELD_ALL);

	dapl_ia_lock(ep->obj.ia);
	*param = describe(ep);
	dapl_ia_unlock(ep->obj.ia);
	param->ia_handle = dapl_ia_handle(ep->obj.ia);
	return DAT_SUCCESS;
}

#define FIELD(bit, member)                                                                         \
	{                                                                                          \
		DAT_EP_FIELD_##bit, offsetof(DAT_EP_PARAM, member),                                \
			sizeof(((DAT_EP_PARAM *)NULL)->member)                                     \
	}
#define ATTR(bit, member) FIELD(EP_ATTR_##bit, ep_attr.member)

static const struct {
	DAT_EP_PARAM_MASK bit;
	size_t offset, size;
} modifiable[] = {
	FIELD(PZ_HANDLE, pz_handle),
	FIELD(RECV_EVD_HANDLE, recv_evd_handle),
	FIELD(REQUEST_EVD_HANDLE, request_evd_handle),
	FIELD(CONNECT_EVD_HANDLE, connect_evd_handle),
	ATTR(SERVICE_TYPE, service_type),
	ATTR(MAX_MESSAGE_SIZE, max_message_size),
	ATTR(MAX_RDMA_SIZE, max_rdma_size),
	ATTR(QOS, qos),
	ATTR(RECV_COMPLETION_FLAGS, recv_completion_flags),
	ATTR(REQUEST_COMPLETION_FLAGS, request_completion_flags),
	ATTR(MAX_RECV_DTOS, max_recv_dtos),
	ATTR(MAX_REQUEST_DTOS, max_request_dtos),
	ATTR(MAX_RECV_IOV, max_recv_iov),
	ATTR(MAX_REQUEST_IOV, max_request_iov),
	ATTR(MAX_RDMA_READ_IN, max_rdma_read_in),
	ATTR(MAX_RDMA_READ_OUT, max_rdma_read_out),
	ATTR(SRQ_SOFT_HW, srq_soft_hw),
	ATTR(MAX_RDMA_READ_IOV, max_rdma_read_iov),
	ATTR(MAX_RDMA_WRITE_IOV, max_rdma_write_iov),
};

#define NAMED_FIELDS                                                                               \
	(DAT_EP_FIELD_EP_ATTR_NUM_TRANSPORT_ATTR | DAT_EP_FIELD_EP_ATTR_TRANSPORT_SPECIFIC_ATTR |  \
	 DAT_EP_FIELD_EP_ATTR_NUM_PROVIDER_ATTR | DAT_EP_FIELD_EP_ATTR_PROVIDER_SPECIFIC_ATTR)

struct change {
	DAT_EP_PARAM_MASK mask;
	const DAT_EP_PARAM *values;
};

static bool may_modify(struct dapl_ep *ep, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *wanted)
{
	if (dapl_ep_is_receiving(ep) || (ep->datagram && ep->traffic[DAT_IB_DTO_SEND_UD].count))
		return false;
	if (wanted->ep_attr.recv_completion_flags != ep->attr.recv_completion_flags &&
	    dapl_ep_held(ep))
		return false;
	if (ep->state == DAPL_EP_UNCONNECTED || ep->state == DAPL_EP_TENTATIVE)
		return true;
	return dapl_ep_is_reserved(ep) && !(mask & DAT_EP_FIELD_PZ_HANDLE);
}

static DAT_RETURN modify(struct dapl_ep *ep, const void *argument)
{
	const struct change *change = argument;
	struct dapl_ep_config old = { ep->pz, ep->rq.evd, ep->sq.evd, ep->connect_evd, ep->attr };
	struct dapl_ep_config config;
	DAT_EP_PARAM wanted = describe(ep);
	DAT_EP_PARAM_MASK rest = change->mask & ~NAMED_FIELDS;

	if (!change->values)
		return DAPL_BAD_ARG(3);
	for (size_t i = 0; i < ARRAY_SIZE(modifiable); i++) {
		if (rest & modifiable[i].bit)
			memcpy((char *)&wanted + modifiable[i].offset,
			       (const char *)change->values + modifiable[i].offset,
			       modifiable[i].size);
		rest &= ~modifiable[i].bit;
	}
	if (rest)
		return DAPL_BAD_ARG(2);
	if (!may_modify(ep, change->mask, &wanted))
		return dapl_ep_bad_state(ep);

	DAT_RETURN ret = dapl_ep_check_config(ep->obj.ia, &wanted, DAPL_BAD_ARG(3), &config);

	if (ret != DAT_SUCCESS)
		return ret;

	/* The old EVD, which may be another adapter's, must last in case this has to be undone. */
	dapl_evd_get(old.connect_evd);
	dapl_ep_detach(ep);
	ret = dapl_ep_configure(ep, &config);
	if (ret == DAT_SUCCESS)
		ret = dapl_ep_attach(ep);
	if (ret != DAT_SUCCESS) {
		/* Should this attach fail too, the next handshake will try again. */
		dapl_ep_configure(ep, &old);
		dapl_ep_attach(ep);
	} else if (change->mask & DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW && ep->srq) {
		ep->soft_watermark =
			ep->attr.srq_soft_hw > 0 ? ep->attr.srq_soft_hw : DAT_WATERMARK_INFINITE;
	}
	dapl_evd_put(old.connect_evd);
	return ret;
}

DAT_RETURN dapl_ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM *param)
{
	return dapl_ep_control(handle, modify, &(struct change){ mask, param });
}
