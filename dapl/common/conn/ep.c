/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's life: making, attaching, stopping, resetting and freeing it. */
#include "common/ep.h"

#include "common/object/calls.h"
#include "common/conn/conn.h"
#include "common/ia.h"
#include "common/peer.h"
#include "common/provider.h"

#include <string.h>

DAT_RETURN dapl_ep_bad_state(const struct dapl_ep *ep)
{
	static const DAT_RETURN_SUBTYPE subtypes[] = {
		[DAT_EP_STATE_UNCONNECTED] = DAT_INVALID_STATE_EP_UNCONNECTED,
		[DAT_EP_STATE_RESERVED] = DAT_INVALID_STATE_EP_RESERVED,
		[DAT_EP_STATE_PASSIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_PASSCONNPENDING,
		[DAT_EP_STATE_ACTIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_ACTCONNPENDING,
		[DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING] = DAT_INVALID_STATE_EP_TENTCONNPENDING,
		[DAT_EP_STATE_CONNECTED] = DAT_INVALID_STATE_EP_CONNECTED,
		[DAT_EP_STATE_DISCONNECT_PENDING] = DAT_INVALID_STATE_EP_DISCPENDING,
		[DAT_EP_STATE_DISCONNECTED] = DAT_INVALID_STATE_EP_DISCONNECTED,
		[DAT_EP_STATE_COMPLETION_PENDING] = DAT_INVALID_STATE_EP_COMPLPENDING,
	};

	return DAT_ERROR(DAT_INVALID_STATE, subtypes[ep->state]);
}

static void set_mode(struct dapl_queue *queue, enum dapl_queue_mode mode)
{
	dapl_lock(&queue->lock);
	queue->mode = mode;
	if (mode == DAPL_QUEUE_FLUSH)
		dapl_queue_flush(queue);
	dapl_unlock(&queue->lock);
}

void dapl_ep_set_request_mode(struct dapl_ep *ep, enum dapl_queue_mode mode)
{
	set_mode(&ep->requests, ep->requests.evd ? mode : DAPL_QUEUE_REFUSE);
}

static enum dapl_queue_mode live_receive_mode(const struct dapl_ep *ep)
{
	bool metered = ep->soft_watermark != DAT_WATERMARK_INFINITE ||
		       ep->hard_watermark != DAT_WATERMARK_INFINITE;

	return metered ? DAPL_QUEUE_METERED : DAPL_QUEUE_LIVE;
}

DAT_RETURN dapl_ep_attach(struct dapl_ep *ep)
{
	if (ep->attached || !ep->pz)
		return DAT_SUCCESS;

	memset(ep->xport, 0, dapl_transport.ep_size);
	ep->stopping = false;

	DAT_RETURN ret = dapl_transport.ep_attach(ep);

	ep->attached = ret == DAT_SUCCESS;
	if (ep->attached && ep->datagram)
		dapl_ep_set_request_mode(ep, DAPL_QUEUE_DATAGRAM);
	return ret;
}

DAT_RETURN dapl_ep_start(struct dapl_ep *ep)
{
	struct dapl_queue *queue = &ep->receives;
	DAT_RETURN ret = dapl_ep_attach(ep);

	if (ret != DAT_SUCCESS || ep->started)
		return ret;

	dapl_lock(&queue->lock);
	struct dapl_work *work = queue->oldest;
	queue->unclaimed = work;
	for (DAT_COUNT i = 0;
	     i < queue->depth && ret == DAT_SUCCESS && dapl_work_state(work) == DAPL_WORK_HELD;
	     i++) {
		work->claimed = false;
		dapl_work_set_state(work, DAPL_WORK_POSTED);
		ret = xport_post_recv(ep, work, work->iov);
		work = dapl_queue_after(queue, work);
	}
	queue->mode = ret == DAT_SUCCESS ? live_receive_mode(ep) : DAPL_QUEUE_HOLD;
	dapl_unlock(&queue->lock);

	/* Some receives may be with the device, so only a flush can return them in order. */
	ep->started = true;
	if (ret != DAT_SUCCESS && ep->datagram) {
		dapl_ep_stop(ep);
		return ret;
	}
	if (ret != DAT_SUCCESS)
		ep->failed = true;
	return DAT_SUCCESS;
}

void dapl_ep_detach(struct dapl_ep *ep)
{
	if (!ep->attached)
		return;
	ep->stopping = true;
	set_mode(&ep->receives, DAPL_QUEUE_HOLD);
	dapl_ep_set_request_mode(ep, ep->state == DAT_EP_STATE_CONNECTED ? DAPL_QUEUE_HOLD
									 : DAPL_QUEUE_REFUSE);
	dapl_rmr_unbind_all(ep);
	dapl_transport.ep_detach(ep);
	ep->attached = false;
	ep->started = false;
}

void dapl_ep_stop(struct dapl_ep *ep)
{
	ep->stopping = true;
	dapl_ep_detach(ep);
	dapl_ep_set_request_mode(ep, DAPL_QUEUE_FLUSH);
	set_mode(&ep->receives, DAPL_QUEUE_FLUSH);
	dapl_task_cancel(ep->obj.ia, &ep->fail_task);
}

static DAT_COUNT count_locked(struct dapl_queue *queue)
{
	dapl_lock(&queue->lock);
	DAT_COUNT count = dapl_queue_count(queue);
	dapl_unlock(&queue->lock);
	return count;
}

DAT_COUNT dapl_ep_held(struct dapl_ep *ep)
{
	return ep->srq ? ep->shared_held : count_locked(&ep->receives);
}

/* Of a stopped endpoint: its completions stay on the EVDs, but no longer in its slots. */
static void free_slots(struct dapl_ep *ep, DAT_COUNT slack)
{
	DAT_COUNT requests = count_locked(&ep->requests);
	DAT_COUNT receives = dapl_ep_held(ep);

	if (ep->receives.evd == ep->requests.evd) {
		requests += receives;
		receives = 0;
	}
	if (requests)
		dapl_evd_detach_work(ep->requests.evd, ep, requests, slack);
	if (receives)
		dapl_evd_detach_work(ep->receives.evd, ep, receives, slack);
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
	dapl_list_init(&ep->peers);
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
	dapl_object_retire(&ep->obj);
	dapl_conn_forget_all(ep);
	dapl_ep_stop(ep);
	dapl_peer_free_all(ep);
	/* No slack: an EVD that is never read must not grow as endpoints come and go. */
	free_slots(ep, 0);
	dapl_task_cancel(ep->obj.ia, &ep->watermark_task);
	dapl_ep_unconfigure(ep);
	if (ep->srq)
		ep->srq->users--;
	dapl_object_free(&ep->obj);
}

DAT_RETURN dapl_ep_control(DAT_EP_HANDLE handle, dapl_ep_control_fn *control, const void *argument)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);

	struct dapl_ia *ia = ep->obj.ia;

	dapl_ia_lock(ia);
	DAT_RETURN ret = dapl_ep_from(handle) ? control(ep, argument) : DAPL_BAD_HANDLE(EP);
	dapl_ia_unlock(ia);
	return ret;
}

static DAT_RETURN free_ep(struct dapl_ep *ep, const void *unused)
{
	(void)unused;
	if (ep->state == DAT_EP_STATE_RESERVED || dapl_ep_awaits_accept(ep))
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
	if (ep->state == DAT_EP_STATE_UNCONNECTED)
		return DAT_SUCCESS;
	if (ep->state != DAT_EP_STATE_DISCONNECTED)
		return dapl_ep_bad_state(ep);

	DAT_RETURN ret = dapl_ep_attach(ep);

	if (ret != DAT_SUCCESS)
		return ret;
	dapl_conn_post_held(ep);
	dapl_ep_set_request_mode(ep, DAPL_QUEUE_REFUSE);
	free_slots(ep, DAPL_MAX_EVD_LENGTH);
	set_mode(&ep->receives, DAPL_QUEUE_HOLD);
	ep->failed = false;
	ep->state = DAT_EP_STATE_UNCONNECTED;
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_reset(DAT_EP_HANDLE handle)
{
	return dapl_ep_control(handle, reset, NULL);
}

static void poll_queue(const struct dapl_queue *queue)
{
	if (queue->evd)
		xport_poll(queue->evd);
}

DAT_RETURN dapl_ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE *state, DAT_BOOLEAN *recv_idle,
			      DAT_BOOLEAN *request_idle)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (state)
		*state = ep->state;
	if (recv_idle) {
		poll_queue(&ep->receives);
		*recv_idle = dapl_queue_idle(&ep->receives);
	}
	if (request_idle) {
		poll_queue(&ep->requests);
		*request_idle = dapl_queue_idle(&ep->requests);
	}
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT *allocated, DAT_COUNT *span)
{
	struct dapl_ep *ep = dapl_ep_from(handle);

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	poll_queue(&ep->receives);

	DAT_COUNT held = dapl_ep_held(ep);

	if (allocated)
		*allocated = held;
	if (span)
		*span = held; /* every transport delivers in order */
	return DAT_SUCCESS;
}

static void report_soft_watermark(struct dapl_task *task)
{
	struct dapl_ep *ep = container_of(task, struct dapl_ep, watermark_task);

	dapl_ia_async_event(ep->obj.ia, DAT_NG_WATERMARK_EVENT, ep,
			    DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
}

void dapl_ep_meter(struct dapl_ep *ep, DAT_COUNT held)
{
	int soft = ep->soft_watermark;
	int hard = ep->hard_watermark;

	if (soft != DAT_WATERMARK_INFINITE && held > soft &&
	    atomic_compare_exchange_strong(&ep->soft_watermark, &soft, DAT_WATERMARK_INFINITE))
		dapl_defer(ep->obj.ia, &ep->watermark_task, report_soft_watermark);
	if (hard != DAT_WATERMARK_INFINITE && held > hard)
		dapl_ep_fail(ep);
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
	if (ep->receives.mode == DAPL_QUEUE_LIVE || ep->receives.mode == DAPL_QUEUE_METERED)
		set_mode(&ep->receives, live_receive_mode(ep));
	poll_queue(&ep->receives);
	dapl_ep_meter(ep, dapl_ep_held(ep));
	return DAT_SUCCESS;
}

DAT_RETURN dapl_ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard)
{
	const DAT_COUNT marks[] = { soft, hard };

	return dapl_ep_control(handle, set_watermarks, marks);
}
