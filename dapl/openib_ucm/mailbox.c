/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_ucm/mailbox.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
	SLOT_SIZE = ROUTE_GRH_SIZE + WIRE_MAX_DATAGRAM,
	/* A datagram too long for its receive would put the queue pair in error. */
	OVERFLOW_SIZE = 4096,
	MAX_SENDS = 128,
	FEWEST_SLOTS = 8,
	BATCH = 16,
	BATCHES = 4, /* in one turn, so that a storm cannot keep the IA locked */
};

_Static_assert((int)SLOT_SIZE >= (int)WIRE_MAX_SIZE, "a slot suits a send too");

static uint8_t *slot(const struct ucm_mailbox *mailbox, uint64_t index)
{
	return mailbox->buffers + index * SLOT_SIZE;
}

static uint8_t *overflow(const struct ucm_mailbox *mailbox)
{
	return slot(mailbox, mailbox->receive_depth + mailbox->send_depth);
}

static int post_receive(struct ucm_mailbox *mailbox, uint64_t index)
{
	struct ibv_sge segments[] = {
		{ (uintptr_t)slot(mailbox, index), SLOT_SIZE, mailbox->mr->lkey },
		{ (uintptr_t)overflow(mailbox), OVERFLOW_SIZE, mailbox->mr->lkey },
	};
	struct ibv_recv_wr request = { .wr_id = index, .sg_list = segments, .num_sge = 2 };
	struct ibv_recv_wr *bad = NULL;

	return ibv_post_recv(mailbox->qp, &request, &bad);
}

static int move_to(struct ucm_mailbox *mailbox, enum ibv_qp_state state, int mask)
{
	const struct verbs_ia *verbs = verbs_ia(mailbox->cache->ia);
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.qkey = VERBS_QKEY,
		.pkey_index = verbs->pkey_index,
		.port_num = verbs->port_number,
	};

	return ibv_modify_qp(mailbox->qp, &attr, IBV_QP_STATE | mask);
}

/* From RESET. Returns 0 or an errno. */
static int bring_up(struct ucm_mailbox *mailbox)
{
	int error = move_to(mailbox, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	for (unsigned i = 0; !error && i < mailbox->receive_depth; i++)
		error = post_receive(mailbox, i);
	if (!error)
		error = ibv_req_notify_cq(mailbox->receive_cq, 0);
	if (!error)
		error = move_to(mailbox, IBV_QPS_RTR, 0);
	return error ? error : move_to(mailbox, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

static void forget_sends(struct ucm_mailbox *mailbox)
{
	while (mailbox->completed != mailbox->posted)
		route_drop(&mailbox->claims[mailbox->completed++ % mailbox->send_depth]);
}

static void discard_completions(struct ibv_cq *cq)
{
	struct ibv_wc wcs[BATCH];

	while (ibv_poll_cq(cq, BATCH, wcs) > 0)
		continue;
}

/*
 * A failed send stops the send queue or, on Soft-RoCE, the whole queue pair; one over a link that
 * is down is enough. A reset keeps the number by which peers know us, and they repeat what it
 * loses.
 */
static void repair(struct dapl_task *task)
{
	struct ucm_mailbox *mailbox = container_of(task, struct ucm_mailbox, repair);
	enum ibv_qp_state state = verbs_qp_resume(mailbox->qp);

	if (state != IBV_QPS_ERR || verbs_ia(mailbox->cache->ia)->lost ||
	    move_to(mailbox, IBV_QPS_RESET, 0))
		return;
	discard_completions(mailbox->send_cq);
	discard_completions(mailbox->receive_cq);
	forget_sends(mailbox);
	if (bring_up(mailbox))
		dapl_warn_once(
			"ucm's handshake queue has failed, so this adapter makes no more connections");
	mailbox->wants_room = false;
	mailbox->room(mailbox);
}

/* Sends wake nobody when they complete, unless somebody waits for that. */
static void reap(struct ucm_mailbox *mailbox)
{
	struct ibv_wc wcs[BATCH];
	int count;

	while (mailbox->completed != mailbox->posted &&
	       (count = ibv_poll_cq(mailbox->send_cq, BATCH, wcs)) > 0) {
		for (int i = 0; i < count; i++) {
			route_drop(&mailbox->claims[mailbox->completed++ % mailbox->send_depth]);
			if (wcs[i].status == IBV_WC_SUCCESS || wcs[i].status == IBV_WC_WR_FLUSH_ERR)
				continue;
			dapl_count(mailbox->cache->ia, DCNT_IA_CM_ERR);
			dapl_defer(mailbox->cache->ia, &mailbox->repair, repair);
		}
	}
}

/* Whether fewer than `limit` sends are outstanding. If not, arranges for room() to be called. */
static bool sends_below(struct ucm_mailbox *mailbox, unsigned limit)
{
	reap(mailbox);
	if (mailbox->posted - mailbox->completed >= limit && !mailbox->wants_room) {
		mailbox->wants_room = true;
		ibv_req_notify_cq(mailbox->send_cq, 0);
		reap(mailbox);
	}
	return mailbox->posted - mailbox->completed < limit;
}

bool ucm_mailbox_drained(struct ucm_mailbox *mailbox)
{
	return sends_below(mailbox, 1);
}

bool ucm_mailbox_send(struct ucm_mailbox *mailbox, const struct route_peer *to,
		      const struct wire_message *message)
{
	const struct route_port *port = mailbox->cache->port;
	struct ibv_ah_attr address = route_address(port, port->gid, to->lid, to->gid);
	unsigned index = mailbox->posted % mailbox->send_depth;
	struct route_claim *claim = &mailbox->claims[index];
	uint8_t *bytes = slot(mailbox, mailbox->receive_depth + index);

	if (!sends_below(mailbox, mailbox->send_depth)) {
		dapl_count(mailbox->cache->ia, DCNT_IA_CM_REQ_FULLQ_POLL);
		return false;
	}
	if (!route_claim_ready(mailbox->cache, claim, &address))
		return true;

	struct ibv_sge segment = { (uintptr_t)bytes, (uint32_t)wire_encode(message, false, bytes),
				   mailbox->mr->lkey };
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr request = {
		.sg_list = &segment,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { claim->path->ah, to->qpn, VERBS_QKEY },
	};

	if (ibv_post_send(mailbox->qp, &request, &bad)) {
		dapl_count(mailbox->cache->ia, DCNT_IA_CM_ERR);
		route_drop(claim);
	} else {
		mailbox->posted++;
	}
	return true;
}

static void deliver(struct ucm_mailbox *mailbox, const struct ibv_wc *wc)
{
	const uint8_t *bytes = slot(mailbox, wc->wr_id);
	struct wire_message message;
	struct route_peer from;

	if (wc->status == IBV_WC_WR_FLUSH_ERR) {
		dapl_defer(mailbox->cache->ia, &mailbox->repair, repair);
		return;
	}

	bool good = wc->status == IBV_WC_SUCCESS && wc->byte_len >= ROUTE_GRH_SIZE &&
		    wire_decode_datagram(&message, bytes + ROUTE_GRH_SIZE,
					 wc->byte_len - ROUTE_GRH_SIZE) &&
		    route_ucm_sender(mailbox->cache->port, wc, bytes, &from);

	post_receive(mailbox, wc->wr_id);
	if (good)
		mailbox->receive(mailbox, &from, &message);
	else
		dapl_count(mailbox->cache->ia, DCNT_IA_CM_ERR_UNEXPECTED);
}

static void collect(struct dapl_task *task)
{
	struct ucm_mailbox *mailbox = container_of(task, struct ucm_mailbox, backlog);
	struct ibv_wc wcs[BATCH];

	reap(mailbox);
	for (int batch = 0; batch < BATCHES; batch++) {
		int count = ibv_poll_cq(mailbox->receive_cq, BATCH, wcs);

		for (int i = 0; i < count; i++)
			deliver(mailbox, &wcs[i]);
		if (count < BATCH)
			return;
	}
	dapl_defer(mailbox->cache->ia, task, collect);
}

static void on_completion(struct dapl_watch *watch, uint32_t events)
{
	struct ucm_mailbox *mailbox = container_of(watch, struct ucm_mailbox, watch);
	struct ibv_cq *cq = NULL;
	void *context = NULL;

	(void)events;
	if (ibv_get_cq_event(mailbox->channel, &cq, &context)) {
		/* The channel of a removed device is always ready. */
		if (errno == EIO)
			dapl_watch_cancel(mailbox->cache->ia, watch);
		return;
	}
	ibv_ack_cq_events(cq, 1);
	if (cq == mailbox->send_cq) {
		mailbox->wants_room = false;
		mailbox->room(mailbox);
	} else {
		ibv_req_notify_cq(cq, 0);
		collect(&mailbox->backlog);
	}
}

static DAT_RETURN make_queues(struct ucm_mailbox *mailbox)
{
	struct ibv_pd *pd = mailbox->cache->pd;

	mailbox->channel = ibv_create_comp_channel(pd->context);
	if (!mailbox->channel)
		return verbs_open_failure(errno, "ibv_create_comp_channel");
	fcntl(mailbox->channel->fd, F_SETFL, O_NONBLOCK);

	mailbox->receive_cq =
		ibv_create_cq(pd->context, (int)mailbox->receive_depth, NULL, mailbox->channel, 0);
	if (mailbox->receive_cq)
		mailbox->send_cq = ibv_create_cq(pd->context, (int)mailbox->send_depth, NULL,
						 mailbox->channel, 0);
	if (!mailbox->send_cq)
		return verbs_pin_failure(errno, "ibv_create_cq", 0, DAT_RESOURCE_TEVD);

	struct ibv_qp_init_attr attr = {
		.send_cq = mailbox->send_cq,
		.recv_cq = mailbox->receive_cq,
		.cap = { mailbox->send_depth, mailbox->receive_depth, 1, 2, 0 },
		.qp_type = IBV_QPT_UD,
	};

	mailbox->qp = ibv_create_qp(pd, &attr);
	return mailbox->qp ? DAT_SUCCESS
			   : verbs_pin_failure(errno, "ibv_create_qp", 0, DAT_RESOURCE_TEP);
}

static DAT_RETURN make_buffers(struct ucm_mailbox *mailbox)
{
	size_t size =
		(size_t)(mailbox->receive_depth + mailbox->send_depth) * SLOT_SIZE + OVERFLOW_SIZE;

	mailbox->claims = calloc(mailbox->send_depth, sizeof(*mailbox->claims));
	mailbox->buffers = calloc(1, size);
	if (!mailbox->claims || !mailbox->buffers)
		return DAPL_NO_MEMORY;
	mailbox->mr =
		ibv_reg_mr(mailbox->cache->pd, mailbox->buffers, size, IBV_ACCESS_LOCAL_WRITE);
	return mailbox->mr
		       ? DAT_SUCCESS
		       : verbs_pin_failure(errno, "ibv_reg_mr", size, DAT_RESOURCE_MEMORY_REGION);
}

static DAT_RETURN start(struct ucm_mailbox *mailbox)
{
	int error = bring_up(mailbox);

	if (error)
		return verbs_failure(error, "starting the handshake queue", DAT_RESOURCE_TEP);
	return dapl_watch_add(mailbox->cache->ia, &mailbox->watch, mailbox->channel->fd, EPOLLIN,
			      on_completion);
}

/* Most of what a process may lock is left for the program. A short queue costs only retries. */
static int64_t affordable_depth(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return INT64_MAX;
	return (int64_t)DAPL_MAX(limit.rlim_cur / 4 / (2 * (rlim_t)SLOT_SIZE), FEWEST_SLOTS);
}

DAT_RETURN ucm_mailbox_open(struct ucm_mailbox *mailbox, struct route_cache *cache,
			    ucm_receive_fn *receive, ucm_room_fn *room)
{
	const struct ibv_device_attr *device = &verbs_ia(cache->ia)->device;
	int64_t affordable = affordable_depth();
	int64_t limit = DAPL_MIN(affordable, DAPL_MIN(device->max_qp_wr, device->max_cqe));
	unsigned depth = (unsigned)DAPL_MIN(verbs_ia(cache->ia)->settings.ucm_qp_size, limit);

	*mailbox = (struct ucm_mailbox){
		.cache = cache,
		.receive = receive,
		.room = room,
		.receive_depth = depth,
		.send_depth = DAPL_MIN(depth, MAX_SENDS),
	};

	DAT_RETURN ret = make_queues(mailbox);

	if (ret == DAT_SUCCESS)
		ret = make_buffers(mailbox);
	if (ret == DAT_SUCCESS)
		ret = start(mailbox);
	if (ret != DAT_SUCCESS)
		ucm_mailbox_close(mailbox);
	return ret;
}

void ucm_mailbox_close(struct ucm_mailbox *mailbox)
{
	if (!mailbox->channel)
		return;
	dapl_watch_cancel(mailbox->cache->ia, &mailbox->watch);
	dapl_task_cancel(mailbox->cache->ia, &mailbox->backlog);
	dapl_task_cancel(mailbox->cache->ia, &mailbox->repair);
	if (mailbox->qp)
		ibv_destroy_qp(mailbox->qp);
	forget_sends(mailbox);
	if (mailbox->mr)
		ibv_dereg_mr(mailbox->mr);
	if (mailbox->send_cq)
		ibv_destroy_cq(mailbox->send_cq);
	if (mailbox->receive_cq)
		ibv_destroy_cq(mailbox->receive_cq);
	ibv_destroy_comp_channel(mailbox->channel);
	free(mailbox->buffers);
	free(mailbox->claims);
	*mailbox = (struct ucm_mailbox){ 0 };
}
