/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_ucm/cm_qp.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
	SLOT_SIZE = ROUTE_GRH_SIZE + WIRE_MAX_DATAGRAM,
	/* Receives share this area for excess bytes, which would otherwise put the QP in error. */
	OVERFLOW_SIZE = 4096,
	MAX_SENDS = 128,
	FEWEST_SLOTS = 8,
	BATCH = 16,
	BATCHES = 4, /* in one turn, so that a storm cannot keep the IA locked */
};

_Static_assert((int)SLOT_SIZE >= (int)WIRE_MAX_SIZE, "a slot suits a send too");

static uint8_t *slot(const struct ucm_cm_qp *cm_qp, uint64_t index)
{
	return cm_qp->buffers + index * SLOT_SIZE;
}

static uint8_t *overflow(const struct ucm_cm_qp *cm_qp)
{
	return slot(cm_qp, cm_qp->receive_depth + cm_qp->send_depth);
}

static size_t buffers_size(const struct ucm_cm_qp *cm_qp)
{
	return (size_t)(cm_qp->receive_depth + cm_qp->send_depth) * SLOT_SIZE + OVERFLOW_SIZE;
}

static int post_receive(struct ucm_cm_qp *cm_qp, uint64_t index)
{
	struct ibv_sge segments[] = {
		{ (uintptr_t)slot(cm_qp, index), SLOT_SIZE, cm_qp->mr->lkey },
		{ (uintptr_t)overflow(cm_qp), OVERFLOW_SIZE, cm_qp->mr->lkey },
	};
	struct ibv_recv_wr request = { .wr_id = index, .sg_list = segments, .num_sge = 2 };
	struct ibv_recv_wr *bad = NULL;

	return ibv_post_recv(cm_qp->qp, &request, &bad);
}

static int move_to(struct ucm_cm_qp *cm_qp, enum ibv_qp_state state, int mask)
{
	const struct verbs_ia *verbs = verbs_ia(cm_qp->cache->ia);
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.qkey = VERBS_QKEY,
		.pkey_index = verbs->pkey_index,
		.port_num = verbs->port_number,
	};

	return ibv_modify_qp(cm_qp->qp, &attr, IBV_QP_STATE | mask);
}

/* From RESET. Returns 0 or an errno. */
static int bring_up(struct ucm_cm_qp *cm_qp)
{
	int error = move_to(cm_qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	for (unsigned i = 0; !error && i < cm_qp->receive_depth; i++)
		error = post_receive(cm_qp, i);
	if (!error)
		error = ibv_req_notify_cq(cm_qp->receive_cq, 0);
	if (!error)
		error = move_to(cm_qp, IBV_QPS_RTR, 0);
	return error ? error : move_to(cm_qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

static void release_sends(struct ucm_cm_qp *cm_qp)
{
	while (cm_qp->completed != cm_qp->posted)
		route_put(&cm_qp->refs[cm_qp->completed++ % cm_qp->send_depth]);
}

static void discard_completions(struct ibv_cq *cq)
{
	struct ibv_wc wcs[BATCH];

	while (ibv_poll_cq(cq, BATCH, wcs) > 0)
		continue;
}

/* Peers repeat whatever messages the reset loses. */
void ucm_cm_qp_restart(struct ucm_cm_qp *cm_qp)
{
	struct dapl_ia *ia = cm_qp->cache->ia;

	dapl_ia_assert_locked(ia);
	if (verbs_ia(ia)->lost || move_to(cm_qp, IBV_QPS_RESET, 0))
		return;
	discard_completions(cm_qp->send_cq);
	discard_completions(cm_qp->receive_cq);
	release_sends(cm_qp);
	if (bring_up(cm_qp))
		dapl_warn(ia,
			  "the QP that carries handshakes has failed, so nothing more can connect");
	cm_qp->wants_room = false;
	cm_qp->room(cm_qp);
}

/*
 * A failed send stops the send queue or, on Soft-RoCE, the whole QP. A single send over a link that
 * is down is enough for that.
 */
static void repair(struct dapl_task *task)
{
	struct ucm_cm_qp *cm_qp = container_of(task, struct ucm_cm_qp, repair);

	if (verbs_qp_resume(cm_qp->qp) == IBV_QPS_ERR)
		ucm_cm_qp_restart(cm_qp);
}

/* Send completions are collected here, and raise an event only if sends_below() asked for one. */
static void poll_sends(struct ucm_cm_qp *cm_qp)
{
	struct ibv_wc wcs[BATCH];
	int count;

	while (cm_qp->completed != cm_qp->posted &&
	       (count = ibv_poll_cq(cm_qp->send_cq, BATCH, wcs)) > 0) {
		for (int i = 0; i < count; i++) {
			route_put(&cm_qp->refs[cm_qp->completed++ % cm_qp->send_depth]);
			if (wcs[i].status == IBV_WC_SUCCESS || wcs[i].status == IBV_WC_WR_FLUSH_ERR)
				continue;
			dapl_count(cm_qp->cache->ia, DCNT_IA_CM_ERR);
			dapl_defer(cm_qp->cache->ia, &cm_qp->repair, repair);
		}
	}
}

/* Whether fewer than `limit` sends are outstanding. If not, arranges for room() to be called. */
static bool sends_below(struct ucm_cm_qp *cm_qp, unsigned limit)
{
	poll_sends(cm_qp);
	if (cm_qp->posted - cm_qp->completed >= limit && !cm_qp->wants_room) {
		cm_qp->wants_room = true;
		ibv_req_notify_cq(cm_qp->send_cq, 0);
		poll_sends(cm_qp);
	}
	return cm_qp->posted - cm_qp->completed < limit;
}

bool ucm_cm_qp_drained(struct ucm_cm_qp *cm_qp)
{
	return sends_below(cm_qp, 1);
}

bool ucm_cm_qp_send(struct ucm_cm_qp *cm_qp, const struct route_peer *to,
		    const struct wire_message *message)
{
	const struct route_port *port = cm_qp->cache->port;
	struct ibv_ah_attr address = route_address(port, port->gid, to->lid, to->gid);
	unsigned index = cm_qp->posted % cm_qp->send_depth;
	struct route_ref *ref = &cm_qp->refs[index];
	uint8_t *bytes = slot(cm_qp, cm_qp->receive_depth + index);

	dapl_ia_assert_locked(cm_qp->cache->ia);
	if (!sends_below(cm_qp, cm_qp->send_depth)) {
		dapl_count(cm_qp->cache->ia, DCNT_IA_CM_REQ_FULLQ_POLL);
		return false;
	}
	if (!route_try_get(cm_qp->cache, ref, &address))
		return true;

	struct ibv_sge segment = { (uintptr_t)bytes, (uint32_t)wire_encode(message, false, bytes),
				   cm_qp->mr->lkey };
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr request = {
		.sg_list = &segment,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { ref->path->ah, to->qpn, VERBS_QKEY },
	};

	if (ibv_post_send(cm_qp->qp, &request, &bad)) {
		dapl_count(cm_qp->cache->ia, DCNT_IA_CM_ERR);
		route_put(ref);
	} else {
		cm_qp->posted++;
	}
	return true;
}

static void deliver(struct ucm_cm_qp *cm_qp, const struct ibv_wc *wc)
{
	const uint8_t *bytes = slot(cm_qp, wc->wr_id);
	struct wire_message message;
	struct route_peer from;

	if (wc->status == IBV_WC_WR_FLUSH_ERR) {
		dapl_defer(cm_qp->cache->ia, &cm_qp->repair, repair);
		return;
	}

	bool good = wc->status == IBV_WC_SUCCESS && wc->byte_len >= ROUTE_GRH_SIZE &&
		    wire_decode_datagram(&message, bytes + ROUTE_GRH_SIZE,
					 wc->byte_len - ROUTE_GRH_SIZE) &&
		    route_ucm_sender(cm_qp->cache->port, wc, bytes, &from);

	post_receive(cm_qp, wc->wr_id);
	if (good)
		cm_qp->receive(cm_qp, &from, &message);
	else
		dapl_count(cm_qp->cache->ia, DCNT_IA_CM_ERR_UNEXPECTED);
}

static void poll_receives(struct dapl_task *task)
{
	struct ucm_cm_qp *cm_qp = container_of(task, struct ucm_cm_qp, poll_task);
	struct ibv_wc wcs[BATCH];

	poll_sends(cm_qp);
	for (int batch = 0; batch < BATCHES; batch++) {
		int count = ibv_poll_cq(cm_qp->receive_cq, BATCH, wcs);

		for (int i = 0; i < count; i++)
			deliver(cm_qp, &wcs[i]);
		if (count < BATCH)
			return;
	}
	dapl_defer(cm_qp->cache->ia, task, poll_receives);
}

static void on_completion(struct dapl_watch *watch, uint32_t events)
{
	struct ucm_cm_qp *cm_qp = container_of(watch, struct ucm_cm_qp, watch);
	struct ibv_cq *cq = NULL;
	void *context = NULL;

	(void)events;
	if (ibv_get_cq_event(cm_qp->channel, &cq, &context)) {
		/* The channel of a removed device stays readable for ever, so stop watching it. */
		if (errno == EIO)
			dapl_watch_cancel(cm_qp->cache->ia, watch);
		return;
	}
	ibv_ack_cq_events(cq, 1);
	if (cq == cm_qp->send_cq) {
		cm_qp->wants_room = false;
		cm_qp->room(cm_qp);
	} else {
		ibv_req_notify_cq(cq, 0);
		poll_receives(&cm_qp->poll_task);
	}
}

static DAT_RETURN make_queues(struct ucm_cm_qp *cm_qp)
{
	struct ibv_pd *pd = cm_qp->cache->pd;

	cm_qp->channel = ibv_create_comp_channel(pd->context);
	if (!cm_qp->channel)
		return verbs_open_failure(errno, "ibv_create_comp_channel");
	fcntl(cm_qp->channel->fd, F_SETFL, O_NONBLOCK);

	int vector = verbs_next_vector(cm_qp->cache->ia);

	cm_qp->receive_cq =
		ibv_create_cq(pd->context, (int)cm_qp->receive_depth, NULL, cm_qp->channel, vector);
	if (cm_qp->receive_cq)
		cm_qp->send_cq = ibv_create_cq(pd->context, (int)cm_qp->send_depth, NULL,
					       cm_qp->channel, vector);
	if (!cm_qp->send_cq)
		return verbs_pin_failure(errno, "ibv_create_cq", 0, DAT_RESOURCE_TEVD);

	struct ibv_qp_init_attr attr = {
		.send_cq = cm_qp->send_cq,
		.recv_cq = cm_qp->receive_cq,
		.cap = { cm_qp->send_depth, cm_qp->receive_depth, 1, 2, 0 },
		.qp_type = IBV_QPT_UD,
	};

	cm_qp->qp = ibv_create_qp(pd, &attr);
	return cm_qp->qp ? DAT_SUCCESS
			 : verbs_pin_failure(errno, "ibv_create_qp", 0, DAT_RESOURCE_TEP);
}

static DAT_RETURN make_buffers(struct ucm_cm_qp *cm_qp)
{
	size_t size = buffers_size(cm_qp);

	cm_qp->refs = calloc(cm_qp->send_depth, sizeof(*cm_qp->refs));
	cm_qp->buffers = verbs_pages_alloc(size);
	if (!cm_qp->refs || !cm_qp->buffers)
		return DAPL_NO_MEMORY;
	cm_qp->mr = ibv_reg_mr(cm_qp->cache->pd, cm_qp->buffers, size, IBV_ACCESS_LOCAL_WRITE);
	return cm_qp->mr ? DAT_SUCCESS
			 : verbs_pin_failure(errno, "ibv_reg_mr", size, DAT_RESOURCE_MEMORY_REGION);
}

static DAT_RETURN start(struct ucm_cm_qp *cm_qp)
{
	int error = bring_up(cm_qp);

	if (error)
		return verbs_failure(error, "starting the handshake queue", DAT_RESOURCE_TEP);
	return dapl_watch_add(cm_qp->cache->ia, &cm_qp->watch, cm_qp->channel->fd, EPOLLIN,
			      on_completion);
}

/* Leaves most of RLIMIT_MEMLOCK to the program. A shorter queue only causes more retries. */
static int64_t affordable_depth(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return INT64_MAX;
	return (int64_t)DAPL_MAX(limit.rlim_cur / 4 / (2 * (rlim_t)SLOT_SIZE), FEWEST_SLOTS);
}

DAT_RETURN ucm_cm_qp_open(struct ucm_cm_qp *cm_qp, struct route_cache *cache, int64_t wanted_depth,
			  ucm_receive_fn *receive, ucm_room_fn *room)
{
	const struct ibv_device_attr *device = &verbs_ia(cache->ia)->device;
	int64_t affordable = affordable_depth();
	int64_t limit = DAPL_MIN(affordable, DAPL_MIN(device->max_qp_wr, device->max_cqe));
	unsigned depth = (unsigned)DAPL_MIN(wanted_depth, limit);

	*cm_qp = (struct ucm_cm_qp){
		.cache = cache,
		.receive = receive,
		.room = room,
		.receive_depth = depth,
		.send_depth = DAPL_MIN(depth, MAX_SENDS),
	};

	DAT_RETURN ret = make_queues(cm_qp);

	if (ret == DAT_SUCCESS)
		ret = make_buffers(cm_qp);
	if (ret == DAT_SUCCESS)
		ret = start(cm_qp);
	if (ret != DAT_SUCCESS)
		ucm_cm_qp_close(cm_qp);
	return ret;
}

void ucm_cm_qp_close(struct ucm_cm_qp *cm_qp)
{
	if (!cm_qp->channel)
		return;
	dapl_watch_cancel(cm_qp->cache->ia, &cm_qp->watch);
	dapl_task_cancel(cm_qp->cache->ia, &cm_qp->poll_task);
	dapl_task_cancel(cm_qp->cache->ia, &cm_qp->repair);
	if (cm_qp->qp)
		ibv_destroy_qp(cm_qp->qp);
	release_sends(cm_qp);
	if (cm_qp->mr)
		ibv_dereg_mr(cm_qp->mr);
	if (cm_qp->send_cq)
		ibv_destroy_cq(cm_qp->send_cq);
	if (cm_qp->receive_cq)
		ibv_destroy_cq(cm_qp->receive_cq);
	ibv_destroy_comp_channel(cm_qp->channel);
	verbs_pages_free(cm_qp->buffers, buffers_size(cm_qp));
	free(cm_qp->refs);
	*cm_qp = (struct ucm_cm_qp){ 0 };
}
