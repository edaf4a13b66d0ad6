/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An EVD's CQ and its completion channel. The CQ is sized for all the work that the device can hold
 * for it, whatever the EVD's length, so it cannot overrun unless the device refuses that size.
 */
#include "base/times.h"
#include "openib_common/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	FIRST_SIZE = 255,
	FIXED_SIZE = 4095, /* the least, on a device whose CQs cannot grow */
	BUCKETS = 1024,
};

static struct dapl_evd *evd_of(struct dapl_channel *channel)
{
	return container_of(container_of(channel, struct verbs_evd, channel), struct dapl_evd,
			    xport);
}

static void arm(struct dapl_channel *channel, bool eager)
{
	struct dapl_evd *evd = evd_of(channel);
	struct verbs_evd *queue = verbs_evd(evd);
	/* On most devices a failure counts as solicited, which is a way to hear of failures alone.
	 */
	bool failures_only = !eager && !verbs_ia(evd->obj.ia)->traits.silent_failures;
	/* This is also true with no queues, since arming for every completion cannot be undone. */
	bool solicited_only = evd->solicited_queues == evd->queues;

	ibv_req_notify_cq(queue->cq, !queue->drain_reasons && (failures_only || solicited_only));
	verbs_collect(evd);
}

/* The channel of a removed device is always readable. This replaces it with one that never is. */
static void silence(int fd)
{
	int quiet = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (quiet < 0)
		return;
	dup3(quiet, fd, O_CLOEXEC);
	close(quiet);
}

static bool serve(struct dapl_channel *channel)
{
	struct dapl_evd *evd = evd_of(channel);
	struct verbs_evd *queue = verbs_evd(evd);
	struct ibv_cq *cq = NULL;
	void *context = NULL;
	bool notified = ibv_get_cq_event(queue->comp_channel, &cq, &context) == 0;

	if (notified)
		ibv_ack_cq_events(cq, 1);
	else if (errno == EIO)
		silence(queue->comp_channel->fd);

	/* Only the notification shows that a receive was solicited, so such a CQ stays armed. */
	if (notified && evd->solicited_queues) {
		arm(channel, false);
		dapl_evd_solicit(evd);
	} else {
		verbs_collect(evd);
	}
	return false;
}

int verbs_next_vector(struct dapl_ia *ia)
{
	struct verbs_ia *verbs = verbs_ia(ia);

	return (int)(verbs->next_vector++ % DAPL_MAX(verbs->context->num_comp_vectors, 1));
}

static DAT_RETURN create_queue(struct dapl_evd *evd)
{
	static const struct dapl_channel_ops ops = { arm, serve, DAPL_WATCHDOG_PERIOD, NULL };
	struct verbs_ia *verbs = verbs_ia(evd->obj.ia);
	struct verbs_evd *queue = verbs_evd(evd);
	int size = verbs->traits.resizes_cqs ? FIRST_SIZE : DAPL_MAX(evd->length, FIXED_SIZE);
	unsigned placeholders = dapl_placeholders_open();

	queue->comp_channel = ibv_create_comp_channel(verbs->context);
	dapl_placeholders_close(placeholders);
	if (!queue->comp_channel)
		return verbs_failure(errno, "ibv_create_comp_channel", DAT_RESOURCE_TEVD);
	fcntl(queue->comp_channel->fd, F_SETFL, O_NONBLOCK);

	queue->cq = ibv_create_cq(verbs->context, DAPL_MIN(size, verbs->device.max_cqe), evd,
				  queue->comp_channel, verbs_next_vector(evd->obj.ia));
	if (!queue->cq)
		return verbs_pin_failure(errno, "ibv_create_cq", 0, DAT_RESOURCE_TEVD);
	return dapl_channel_init(&queue->channel, evd->obj.ia, queue->comp_channel->fd, &ops);
}

DAT_RETURN verbs_evd_init(struct dapl_evd *evd)
{
	DAT_RETURN ret = create_queue(evd);

	if (ret == DAT_SUCCESS)
		evd->channel = &verbs_evd(evd)->channel;
	else
		verbs_evd_fini(evd);
	return ret;
}

void verbs_evd_fini(struct dapl_evd *evd)
{
	struct verbs_evd *queue = verbs_evd(evd);

	dapl_channel_fini(&queue->channel);
	/* On a removed device the CQ cannot be destroyed, and so holds on to the channel. */
	if (queue->cq && ibv_destroy_cq(queue->cq))
		close(queue->comp_channel->fd);
	else if (queue->comp_channel)
		ibv_destroy_comp_channel(queue->comp_channel);
	free(queue->by_qpn);
}

void verbs_evd_keep_drained(struct dapl_evd *evd, int change)
{
	dapl_ia_assert_locked(evd->obj.ia);
	verbs_evd(evd)->drain_reasons += change;
	dapl_channel_subscribe(&verbs_evd(evd)->channel, change);
}

/* A size that the driver calls invalid is no failure: irdma takes only half of its max_cqe. */
static DAT_RETURN grow(struct dapl_evd *evd, int64_t needed)
{
	const struct verbs_ia *verbs = verbs_ia(evd->obj.ia);
	struct ibv_cq *cq = verbs_evd(evd)->cq;
	int64_t size = DAPL_MIN(DAPL_MAX(needed, 2 * (int64_t)cq->cqe + 1), verbs->device.max_cqe);

	if (needed <= cq->cqe || size <= cq->cqe || !verbs->traits.resizes_cqs)
		return DAT_SUCCESS;

	int error = abs(ibv_resize_cq(cq, (int)size));

	return error && error != EINVAL
		       ? verbs_pin_failure(error, "ibv_resize_cq", 0, DAT_RESOURCE_TEVD)
		       : DAT_SUCCESS;
}

DAT_RETURN verbs_evd_reserve(struct dapl_evd *evd, int64_t change)
{
	if (!evd)
		return DAT_SUCCESS;
	dapl_ia_assert_locked(evd->obj.ia);

	struct verbs_evd *queue = verbs_evd(evd);
	int64_t shared = queue->srq_users ? verbs_ia(evd->obj.ia)->shared_depth : 0;
	int64_t needed = queue->depth + change + shared;
	DAT_RETURN ret = change >= 0 ? grow(evd, needed) : DAT_SUCCESS;

	if (ret != DAT_SUCCESS)
		return ret;
	queue->depth += change;
	if (queue->may_overrun != (needed > queue->cq->cqe)) {
		queue->may_overrun = !queue->may_overrun;
		verbs_evd_keep_drained(evd, queue->may_overrun ? 1 : -1);
	}
	if (change >= 0)
		arm(&queue->channel, dapl_channel_is_eager(&queue->channel));
	return DAT_SUCCESS;
}

static struct dapl_ep **link_to(struct dapl_evd *evd, uint32_t qpn)
{
	struct dapl_ep **link = &verbs_evd(evd)->by_qpn[qpn % BUCKETS];

	while (*link && verbs_ep(*link)->qpn != qpn)
		link = &verbs_ep(*link)->next_by_qpn;
	return link;
}

struct dapl_ep *verbs_evd_find_srq_user(struct dapl_evd *evd, uint32_t qpn)
{
	return *link_to(evd, qpn);
}

DAT_RETURN verbs_evd_add_srq_user(struct dapl_ep *ep)
{
	struct dapl_evd *evd = ep->rq.evd;
	struct verbs_evd *queue = verbs_evd(evd);

	if (!queue->by_qpn)
		queue->by_qpn = calloc(BUCKETS, sizeof(struct dapl_ep *));
	if (!queue->by_qpn)
		return DAPL_NO_MEMORY;

	dapl_evd_lock(evd);
	*link_to(evd, verbs_ep(ep)->qpn) = ep;
	dapl_evd_unlock(evd);
	queue->srq_users++;

	DAT_RETURN ret = verbs_evd_reserve(evd, 0);

	if (ret != DAT_SUCCESS)
		verbs_evd_remove_srq_user(ep);
	return ret;
}

void verbs_evd_remove_srq_user(struct dapl_ep *ep)
{
	struct dapl_evd *evd = ep->rq.evd;

	dapl_evd_lock(evd);
	*link_to(evd, verbs_ep(ep)->qpn) = verbs_ep(ep)->next_by_qpn;
	dapl_evd_unlock(evd);
	verbs_evd(evd)->srq_users--;
}
