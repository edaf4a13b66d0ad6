/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device's asynchronous events. They are also read in the middle of detaching an endpoint, so
 * whatever would reach into connections is left to a task.
 */
#include "base/log.h"
#include "openib_common/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#define LAST_WQE_TIMEOUT (100 * DAPL_MS)

void verbs_lose_device(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);

	dapl_ia_assert_locked(ia);
	if (verbs->lost)
		return;
	verbs->lost = true;
	dapl_ia_fail(ia);
}

static void on_device_change(struct dapl_task *task)
{
	struct verbs_ia *verbs = container_of(task, struct verbs_ia, device_task);
	struct dapl_ia *ia = container_of(verbs, struct dapl_ia, xport);
	bool was_active = verbs->port.state == IBV_PORT_ACTIVE;

	if (verbs->failing) {
		verbs_lose_device(ia);
		return;
	}
	if (verbs_query_port(ia))
		return;
	/* A link can come back before any transfer gives up, so connections are left alone. */
	if (was_active && verbs->port.state != IBV_PORT_ACTIVE) {
		dapl_warn(ia, "port %u of %s is no longer active; check its cable and its switch",
			  verbs->port_number, ia->attr.adapter_name);
		dapl_count(ia, DCNT_IA_ASYNC_ERROR);
		dapl_ia_async_event(ia, DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia, DAT_IA_OTHER_ERROR);
	}
	if (verbs->hooks->port_changed)
		verbs->hooks->port_changed(ia);
}

static void schedule_loss(struct dapl_ia *ia)
{
	verbs_ia(ia)->failing = true;
	dapl_defer(ia, &verbs_ia(ia)->device_task, on_device_change);
}

static void on_arrival(struct dapl_task *task)
{
	struct dapl_ep *ep = container_of(task, struct verbs_ep, arrival_task)->ep;

	verbs_ia(ep->obj.ia)->hooks->data_arrived(ep);
}

/* These are the only sign that a peer's RDMA has failed here, since it makes no completion. */
static const char *cause_of(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_QP_ACCESS_ERR:
		return "the peer's RDMA named a wrong key, or memory that its key does not allow";
	case IBV_EVENT_QP_REQ_ERR:
		return "the peer sent an invalid request, such as more RDMA reads than "
		       "max_rdma_read_in allows";
	default:
		return NULL;
	}
}

static void qp_event(struct dapl_ia *ia, struct dapl_ep *ep, enum ibv_event_type type)
{
	if (!ep)
		return;
	if (type == IBV_EVENT_COMM_EST) {
		if (verbs_ia(ia)->hooks->data_arrived)
			dapl_defer(ia, &verbs_ep(ep)->arrival_task, on_arrival);
		return;
	}
	if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
		verbs_ep(ep)->last_wqe = true;
		verbs_ia(ia)->traits.no_last_wqe_event = false;
	} else {
		dapl_count(ia, DCNT_IA_ASYNC_QP_ERROR);
	}
	if (!dapl_ep_is_closing(ep))
		verbs_ep_failed(ep, cause_of(type));
}

/* A failed CQ or SRQ loses completions, so only a flush can return its endpoints' work. */
static void fail_users(struct dapl_ia *ia, const void *object, const char *cause)
{
	for (struct dapl_ep *ep = NULL; (ep = dapl_ia_next_ep(ia, ep));) {
		if (ep->attached && !dapl_ep_is_closing(ep) &&
		    (ep->sq.evd == object || ep->rq.evd == object || ep->srq == object))
			verbs_ep_failed(ep, cause);
	}
}

static void cq_failed(struct dapl_ia *ia, struct dapl_evd *evd)
{
	dapl_count(ia, DCNT_IA_ASYNC_CQ_ERROR);
	if (!evd)
		return;
	dapl_ia_async_event(ia, DAT_ASYNC_ERROR_EVD_OVERFLOW, evd, DAT_EVD_OVERFLOW_ERROR);
	fail_users(ia, evd, "the adapter's completion queue overran or failed");
}

static void srq_failed(struct dapl_ia *ia, struct dapl_srq *srq)
{
	dapl_count(ia, DCNT_IA_ASYNC_ERROR);
	dapl_ia_async_event(ia, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, srq, DAT_SRQ_OTHER_ERROR);
	fail_users(ia, srq, "the adapter reports that the SRQ has failed");
}

static void handle(struct dapl_ia *ia, const struct ibv_async_event *event)
{
	struct verbs_ia *verbs = verbs_ia(ia);

	dapl_log(DAPL_LOG_UTIL, "%s: %s", ia->attr.adapter_name,
		 ibv_event_type_str(event->event_type));
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_COMM_EST:
		qp_event(ia, event->element.qp->qp_context, event->event_type);
		break;
	case IBV_EVENT_CQ_ERR:
		cq_failed(ia, event->element.cq->cq_context);
		break;
	case IBV_EVENT_SRQ_ERR:
		srq_failed(ia, event->element.srq->srq_context);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		dapl_srq_low(event->element.srq->srq_context);
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		if (event->element.port_num == verbs->port_number)
			dapl_defer(ia, &verbs->device_task, on_device_change);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		schedule_loss(ia);
		break;
	default:
		break;
	}
}

/* Each event is acknowledged under the IA's lock, so destroying its object never has to wait. */
static void read_events(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);
	struct ibv_async_event event;

	dapl_ia_assert_locked(ia);
	while (ibv_get_async_event(verbs->context, &event) == 0) {
		handle(ia, &event);
		ibv_ack_async_event(&event);
	}
	/* The descriptor of a removed device stays ready for ever. */
	if (errno != EAGAIN && errno != EINTR) {
		dapl_watch_cancel(ia, &verbs->async);
		schedule_loss(ia);
	}
}

static void on_readable(struct dapl_watch *watch, uint32_t events)
{
	(void)events;
	read_events(
		container_of(container_of(watch, struct verbs_ia, async), struct dapl_ia, xport));
}

void verbs_await_last_wqe(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;
	struct verbs_ia *verbs = verbs_ia(ia);
	struct pollfd async = { .fd = verbs->context->async_fd, .events = POLLIN };
	int64_t deadline = dapl_now() + LAST_WQE_TIMEOUT;

	if (verbs->traits.no_last_wqe_event)
		return;
	while (!verbs_ep(ep)->last_wqe && !verbs->failing && dapl_now() < deadline)
		if (poll(&async, 1, 1) > 0)
			read_events(ia);
}

DAT_RETURN verbs_async_start(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);

	fcntl(verbs->context->async_fd, F_SETFL, O_NONBLOCK);
	return dapl_watch_add(ia, &verbs->async, verbs->context->async_fd, EPOLLIN, on_readable);
}

void verbs_async_stop(struct dapl_ia *ia)
{
	dapl_watch_cancel(ia, &verbs_ia(ia)->async);
	dapl_task_cancel(ia, &verbs_ia(ia)->device_task);
}
