/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, resetting, asking after and freeing endpoints. */
#include "common/conn/conn.h"

/* Of a flushed endpoint: its completions stay on the EVDs, but no longer in its WQEs. */
static void free_wqes(struct dapl_ep *ep)
{
	DAT_COUNT requests = dapl_wq_count(&ep->sq);
	DAT_COUNT receives = dapl_ep_held(ep);

	if (ep->rq.evd == ep->sq.evd) {
		requests += receives;
		receives = 0;
	}
	if (requests)
		dapl_evd_detach_wqes(ep->sq.evd, ep, requests);
	if (receives)
		dapl_evd_detach_wqes(ep->rq.evd, ep, receives);
}

static struct dapl_ep *ep_new(struct dapl_ia *ia, struct dapl_srq *srq,
			      const struct dapl_ep_config *config, DAT_RETURN *ret)
{
	struct dapl_ep *ep =
		dapl_object_new(ia, DAT_HANDLE_TYPE_EP, sizeof(*ep) + dapl_transport.ep_size);

	*ret = DAPL_NO_MEMORY;
	if (!ep)
		return NULL;
	dapl_list_init(&ep->handshakes);
	dapl_list_init(&ep->ahs);
	ep->state_since = dapl_now();
	ep->on_fault = dapl_ep_on_fault;
	ep->srq = srq;
	ep->soft_watermark = srq && config->attr.srq_soft_hw > 0 ? config->attr.srq_soft_hw
								 : DAT_WATERMARK_INFINITE;
	ep->hard_watermark = DAT_WATERMARK_INFINITE;

	*ret = dapl_ep_configure(ep, config);
	if (*ret == DAT_SUCCESS)
		*ret = dapl_ep_attach(ep);
	if (*ret != DAT_SUCCESS) {
		dapl_ep_unconfigure(ep);
		dapl_object_free(&ep->obj);
		return NULL;
	}
	if (srq)
		srq->users++;
	return dapl_object_publish(&ep->obj);
}

struct dapl_ep *dapl_ep_new_bare(struct dapl_ia *ia, bool datagram)
{
	struct dapl_ep_config config = { .attr = dapl_ep_default_attr(ia) };
	DAT_RETURN ret;

	if (datagram)
		config.attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	return ep_new(ia, NULL, &config, &ret);
}

/* The attributes are the argument that `bad_attr` names, and `out` is the next. */
static DAT_RETURN create(DAT_EP_PARAM *param, const DAT_EP_ATTR *attr, DAT_RETURN bad_attr,
			 DAT_EP_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(param->ia_handle);
	struct dapl_ep_config config;

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	param->ep_attr = attr ? *attr : dapl_ep_default_attr(ia);

	dapl_ia_lock(ia);
	DAT_RETURN ret = dapl_ep_check_config(ia, param, bad_attr, &config);
	if (ret == DAT_SUCCESS && !out)
		ret = bad_attr + 1;
	if (ret == DAT_SUCCESS) {
		struct dapl_ep *ep = ep_new(ia, param->srq_handle, &config, &ret);

		if (ep)
			*out = ep;
	}
	dapl_ia_unlock(ia);
	return ret;
}

#define PARAM(srq)                                                                                 \
	{                                                                                          \
		.ia_handle = ia, .pz_handle = pz, .recv_evd_handle = recv_evd,                     \
		.request_evd_handle = request_evd, .connect_evd_handle = connect_evd,              \
		.srq_handle = (srq)                                                                \
	}

DAT_RETURN dapl_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
			  DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
			  const DAT_EP_ATTR *attr, DAT_EP_HANDLE *out)
{
	DAT_EP_PARAM param = PARAM(NULL);

	return create(&param, attr, DAPL_BAD_ARG(6), out);
}

DAT_RETURN dapl_ep_create_with_srq(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				   DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				   DAT_SRQ_HANDLE srq, const DAT_EP_ATTR *attr, DAT_EP_HANDLE *out)
{
	DAT_EP_PARAM param = PARAM(srq);

	if (dapl_ia_from(ia) && !dapl_object_of(ia, srq, DAT_HANDLE_TYPE_SRQ))
		return DAPL_BAD_HANDLE(SRQ);
	return create(&param, attr, DAPL_BAD_ARG(7), out);
}

void dapl_ep_destroy(struct dapl_ep *ep)
{
	dapl_ia_assert_locked(ep->obj.ia);
	dapl_counters_log(&ep->obj);
	dapl_object_retire(&ep->obj);
	dapl_ep_abandon(ep);
	dapl_ah_free_all(ep);
	free_wqes(ep);
	dapl_task_cancel(ep->obj.ia, &ep->watermark_task);
	dapl_ep_unconfigure(ep);
	if (ep->srq)
		ep->srq->users--;
	dapl_object_free(&ep->obj);
}

DAT_RETURN dapl_ep_control(DAT_EP_HANDLE handle, dapl_ep_control_fn *control, const void *argument)
{
	struct dapl_ep *ep = dapl_ep_from(handle);
	DAT_RETURN ret = DAPL_BAD_HANDLE(EP);

	if (!ep)
		return ret;

	struct dapl_ia *ia = ep->obj.ia;

	dapl_ia_lock(ia);
	if (dapl_ep_from(handle)) {
		dapl_catch_up(ia, ep);
		ret = control(ep, argument);
	}
	dapl_ia_unlock(ia);
	return ret;
}

static DAT_RETURN free_ep(struct dapl_ep *ep, const void *unused)
{
	(void)unused;
	if (dapl_ep_is_reserved(ep))
		return dapl_ep_bad_state(ep);
	dapl_ep_destroy(ep);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_free(DAT_EP_HANDLE handle)
{
	return dapl_ep_control(handle, free_ep, NULL);
}

static DAT_RETURN reset(struct dapl_ep *ep, const void *unused)
{
	(void)unused;
	if (ep->state == DAPL_EP_UNCONNECTED)
		return DAT_SUCCESS;
	if (ep->state != DAPL_EP_DISCONNECTED)
		return dapl_ep_bad_state(ep);

	DAT_RETURN ret = dapl_ep_attach(ep);

	if (ret != DAT_SUCCESS)
		return ret;
	dapl_post_delayed_disconnect(ep);
	free_wqes(ep);
	dapl_ep_set_state(ep, DAPL_EP_UNCONNECTED);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_reset(DAT_EP_HANDLE handle)
{
	return dapl_ep_control(handle, reset, NULL);
}

static void poll_queue(const struct dapl_wq *queue)
{
	if (!queue->evd)
		return;
	dapl_catch_up(queue->evd->obj.ia, NULL);
	xport_poll(queue->evd);
}

DAT_RETURN dapl_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			      DAT_BOOLEAN *request_idle)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (state)
		*state = dapl_ep_dat_state(ep);
	if (recv_idle) {
		poll_queue(&ep->rq);
		*recv_idle = dapl_wq_idle(&ep->rq);
	}
	if (request_idle) {
		poll_queue(&ep->sq);
		*request_idle = dapl_wq_idle(&ep->sq);
	}
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *allocated, DAT_COUNT *span)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	poll_queue(&ep->rq);

	DAT_COUNT held = dapl_ep_held(ep);

	if (allocated)
		*allocated = held;
	if (span)
		*span = held; /* every transport delivers in order */
	return DAT_SUCCESS;
}

static DAT_RETURN set_watermarks(struct dapl_ep *ep, const void *argument)
{
	const DAT_COUNT *marks = argument;

	if (marks[0] < DAT_WATERMARK_INFINITE)
		return DAPL_BAD_ARG(2);
	if (marks[1] < DAT_WATERMARK_INFINITE)
		return DAPL_BAD_ARG(3);

	ep->attr.srq_soft_hw = marks[0];
	ep->soft_watermark = marks[0];
	ep->hard_watermark = marks[1];
	if (dapl_ep_is_receiving(ep))
		dapl_ep_start_receiving(ep);
	poll_queue(&ep->rq);
	dapl_ep_meter(ep, dapl_ep_held(ep));
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard)
{
	const DAT_COUNT marks[] = { soft, hard };

	return dapl_ep_control(handle, set_watermarks, marks);
}
