/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A seeded random walk over two endpoints and their EVDs, compared with a model of the rules.
 * Some steps free, rebind or disconnect right after traffic that the receiver has not polled for.
 */
#include "suite.h"

enum {
	SLOTS = 4,
	SOFTWARE_LIMIT = 6,
	LARGEST = 8192,
};

/* Cookies count up, so three positions describe a queue: dequeued <= finished <= posted. */
struct queue {
	DAT_EVD_HANDLE evd;
	int dequeued, finished, posted;
	DAT_DTO_COMPLETION_STATUS status[SLOTS];
};

struct end {
	struct side *side;
	struct end *peer;
	struct queue sends, receives;
	struct buffer *inboxes[SLOTS]; /* each receive has a region of its own, to be freed alone */
	DAT_RMR_HANDLE window;
	struct side binder; /* a second connection, so that binds stay out of the queues above */
};

static struct {
	struct end ends[2];
	DAT_EP_STATE state;
	DAT_EVD_HANDLE software;
	int length, first, next;
	bool unwaitable;
	int frees, rebinds, disconnects; /* that followed unpolled traffic */
	unsigned short seed[3];
} model;

static int pick(int choices)
{
	return (int)(nrand48(model.seed) % choices);
}

static size_t pick_length(void)
{
	return LARGEST >> pick(14);
}

static void finish(struct queue *queue, DAT_DTO_COMPLETION_STATUS status)
{
	queue->status[queue->finished++ % SLOTS] = status;
}

static void flush(struct queue *queue)
{
	while (queue->finished < queue->posted)
		finish(queue, DAT_DTO_ERR_FLUSHED);
}

static int queued(const struct queue *queue)
{
	DAT_COUNT more = -1;
	DAT_EVENT event;

	FAILS(dat_evd_wait(queue->evd, 0, SLOTS + 1, &event, &more), TIMEOUT_EXPIRED);
	return more;
}

/* Lets the model do all that it can, and waits for the provider to do the same. */
static void settle(struct end *end)
{
	struct queue *sends = &end->sends;
	struct queue *receives = &end->peer->receives;

	while (model.state == DAT_EP_STATE_CONNECTED && sends->finished < sends->posted &&
	       receives->finished < receives->posted) {
		finish(sends, DAT_DTO_SUCCESS);
		finish(receives, DAT_DTO_SUCCESS);
	}
	if (model.state == DAT_EP_STATE_DISCONNECTED) {
		flush(sends);
		flush(receives);
	}
	EVENTUALLY(queued(sends) == sends->finished - sends->dequeued);
	EVENTUALLY(queued(receives) == receives->finished - receives->dequeued);
	EQUAL(state_of(end->side->ep), model.state);
	expect_empty(end->side->connect_evd);
}

static void post_one(struct end *end, struct queue *queue, int operation)
{
	DAT_LMR_TRIPLET segment =
		operation == DAT_DTO_SEND
			? local_at(end->side->buffer, 0, pick_length())
			: local_at(end->inboxes[queue->posted % SLOTS], 0, LARGEST);
	DAT_RETURN ret = post_on(end->side,
				 (struct post){ operation, 1, &segment, .cookie = queue->posted });

	if (operation == DAT_DTO_SEND && model.state == DAT_EP_STATE_UNCONNECTED) {
		FAILS(ret, INVALID_STATE);
	} else if (queue->posted - queue->dequeued == SLOTS) {
		FAILS(ret, INSUFFICIENT_RESOURCES);
	} else {
		OK(ret);
		queue->posted++;
	}
}

static void step_send(struct end *end)
{
	post_one(end, &end->sends, DAT_DTO_SEND);
}

static void step_receive(struct end *end)
{
	post_one(end, &end->receives, DAT_DTO_RECEIVE);
}

/* Looks at the next event in one of three ways. Returns whether it was taken. */
static bool look(DAT_EVD_HANDLE evd, bool present, bool waitable, DAT_EVENT *event)
{
	DAT_COUNT more = 0;
	int way = pick(3);
	DAT_RETURN ret = way == 0   ? dat_evd_dequeue(evd, event)
			 : way == 1 ? dat_ng_evd_peek(evd, event)
				    : dat_evd_wait(evd, 0, 1, event, &more);

	if (way == 2 && !waitable)
		FAILS(ret, INVALID_STATE);
	else if (present)
		OK(ret);
	else if (way == 2)
		FAILS(ret, TIMEOUT_EXPIRED);
	else
		FAILS(ret, QUEUE_EMPTY);
	return ret == DAT_SUCCESS && way != 1;
}

static void reap(const struct end *end, struct queue *queue)
{
	DAT_EVENT event;

	if (!look(queue->evd, queue->dequeued < queue->finished, true, &event))
		return;
	EQUAL(DTO(event).ep_handle, end->side->ep);
	EQUAL(DTO(event).user_cookie.as_64, queue->dequeued);
	EQUAL(DTO(event).status, queue->status[queue->dequeued % SLOTS]);
	queue->dequeued++;
}

static void step_reap(struct end *end)
{
	reap(end, &end->sends);
	reap(end, &end->receives);
}

static void step_status(struct end *end)
{
	DAT_BOOLEAN recv_idle = DAT_FALSE;
	DAT_BOOLEAN request_idle = DAT_FALSE;
	DAT_COUNT held = -1;

	OK(dat_ep_get_status(end->side->ep, NULL, &recv_idle, &request_idle));
	EQUAL(recv_idle, end->receives.finished == end->receives.posted);
	EQUAL(request_idle, end->sends.finished == end->sends.posted);
	OK(dat_ep_recv_query(end->side->ep, &held, NULL));
	EQUAL(held, end->receives.posted - end->receives.dequeued);
}

static void step_connect(struct end *end)
{
	if (model.state != DAT_EP_STATE_UNCONNECTED) {
		FAILS(connect_to(end->side->ep, end->peer->side, end->peer->side->qualifier),
		      INVALID_STATE);
		return;
	}
	connect_pair(end->side, end->peer->side);
	model.state = DAT_EP_STATE_CONNECTED;
}

static void step_disconnect(struct end *end)
{
	bool graceful = end->sends.finished == end->sends.posted && pick(2);
	DAT_RETURN ret = dat_ep_disconnect(end->side->ep, graceful ? DAT_CLOSE_GRACEFUL_FLAG
								   : DAT_CLOSE_ABRUPT_FLAG);

	if (model.state == DAT_EP_STATE_UNCONNECTED) {
		FAILS(ret, INVALID_STATE);
		return;
	}
	OK(ret);
	for (int i = 0; i < 2 && model.state == DAT_EP_STATE_CONNECTED; i++, end = end->peer)
		expect_connection(end->side, end->side->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	model.state = DAT_EP_STATE_DISCONNECTED;
}

static bool can_send_at_once(const struct end *end)
{
	return model.state == DAT_EP_STATE_CONNECTED && end->sends.finished == end->sends.posted &&
	       end->sends.posted - end->sends.dequeued < SLOTS;
}

/* Completes one request at its sender, and makes no call at its receiver. Returns its length. */
static size_t complete_unpolled(struct end *end, int operation, DAT_RMR_TRIPLET target)
{
	struct queue *sends = &end->sends;
	size_t length = pick_length();
	DAT_LMR_TRIPLET segment = local_at(end->side->buffer, 0, length);

	fill(end->side->buffer->bytes, length, sends->posted);
	OK(post_on(end->side,
		   (struct post){ operation, 1, &segment, target, .cookie = sends->posted++ }));
	finish(sends, DAT_DTO_SUCCESS);
	EVENTUALLY(queued(sends) == sends->finished - sends->dequeued);
	return length;
}

static void step_send_and_pull_away(struct end *end)
{
	struct end *peer = end->peer;
	struct buffer *inbox = peer->inboxes[peer->receives.finished % SLOTS];

	if (!can_send_at_once(end) || peer->receives.finished == peer->receives.posted)
		return;

	size_t length = complete_unpolled(end, DAT_DTO_SEND, (DAT_RMR_TRIPLET){ 0 });

	finish(&peer->receives, DAT_DTO_SUCCESS);
	if (pick(6)) {
		OK(dat_lmr_free(inbox->lmr));
		register_buffer(peer->side, inbox, peer->side->pz, EVERY_RIGHT);
		model.frees++;
	} else {
		step_disconnect(peer);
		model.disconnects++;
	}
	REQUIRE(holds(inbox->bytes, length, end->sends.posted - 1));
}

static DAT_RMR_TRIPLET bind_window(struct end *end)
{
	DAT_LMR_TRIPLET range = local_at(end->side->buffer, LARGEST, LARGEST);
	DAT_RMR_TRIPLET target = remote_at(end->side->buffer, LARGEST, LARGEST);

	OK(dat_rmr_bind(end->window, end->side->buffer->lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
			DAT_VA_TYPE_VA, end->binder.ep, cookie_of(0), 0, &target.rmr_context));
	expect_event(end->binder.request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	return target;
}

static void step_write_and_rebind(struct end *end)
{
	if (!can_send_at_once(end) || !has(ZONE_WINDOWS))
		return;

	size_t length = complete_unpolled(end, DAT_DTO_RDMA_WRITE, bind_window(end->peer));

	bind_window(end->peer);
	REQUIRE(holds(end->peer->side->buffer->bytes + LARGEST, length, end->sends.posted - 1));
	model.rebinds++;
}

static void step_reset(struct end *end)
{
	if (model.state == DAT_EP_STATE_CONNECTED) {
		FAILS(dat_ep_reset(end->side->ep), INVALID_STATE);
		return;
	}
	/* A reset may lose completions that have not been dequeued. */
	for (int i = 0; i < 2; i++, end = end->peer) {
		while (end->sends.dequeued < end->sends.finished ||
		       end->receives.dequeued < end->receives.finished)
			step_reap(end);
		OK(dat_ep_reset(end->side->ep));
	}
	model.state = DAT_EP_STATE_UNCONNECTED;
}

static void resize_software(int length)
{
	if (length < model.next - model.first) {
		FAILS(dat_evd_resize(model.software, length), INVALID_STATE);
		return;
	}
	OK(dat_evd_resize(model.software, length));
	model.length = length;
}

static void step_software(struct end *end)
{
	int count = model.next - model.first;
	int action = pick(8);
	DAT_EVENT event;

	(void)end;
	if (action == 0) {
		resize_software(1 + pick(SOFTWARE_LIMIT));
	} else if (action == 1) {
		model.unwaitable = pick(2);
		OK((model.unwaitable ? dat_evd_set_unwaitable
				     : dat_evd_clear_unwaitable)(model.software));
	} else if (action < 5) {
		if (look(model.software, count, !model.unwaitable, &event))
			check_software(&event, model.first++);
	} else if (count == model.length) {
		FAILS(post_software(model.software, 0), QUEUE_FULL);
	} else {
		OK(post_software(model.software, model.next++));
	}
}

static const struct {
	int weight;
	void (*take)(struct end *end);
} steps[] = {
	{ 22, step_send },
	{ 22, step_receive },
	{ 28, step_reap },
	{ 14, step_software },
	{ 4, step_status },
	{ 5, step_connect },
	{ 1, step_disconnect },
	{ 4, step_reset },
	{ 12, step_send_and_pull_away },
	{ 4, step_write_and_rebind },
};

static void prepare_end(struct end *end, struct side *side, struct end *peer)
{
	DAT_EP_ATTR attr = usual_attr();

	side_listen(side);
	*end = (struct end){ side, peer, .sends.evd = side->request_evd,
			     .receives.evd = side->recv_evd, .binder = *side };
	end->binder.request_evd = make_evd(side, 8, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	if (has(ZONE_WINDOWS))
		end->window = make_rmr(side);
	for (int i = 0; i < SLOTS; i++)
		end->inboxes[i] = make_buffer(side, LARGEST, EVERY_RIGHT);
	attr.max_recv_dtos = attr.max_request_dtos = SLOTS;
	side->ep = make_ep(side, attr);
}

TEST_EACH(the_provider_agrees_with_the_model, 3)
{
	int total = 0;

	need(RNR_RETRY);
	memset(&model, 0, sizeof(model));
	model.seed[1] = _i + 1;
	prepare_end(&model.ends[0], a, &model.ends[1]);
	prepare_end(&model.ends[1], b, &model.ends[0]);
	connect_pair(&model.ends[0].binder, &model.ends[1].binder);
	model.length = SOFTWARE_LIMIT;
	model.software = make_evd(a, model.length, DAT_EVD_SOFTWARE_FLAG);
	for (int i = 0; i < COUNT_OF(steps); i++)
		total += steps[i].weight;

	for (int left = scaled(b->host ? 1500 : 4000, 300); left; left--) {
		int step = 0;

		for (int draw = pick(total); draw >= steps[step].weight; step++)
			draw -= steps[step].weight;
		steps[step].take(&model.ends[pick(2)]);
		settle(&model.ends[0]);
		settle(&model.ends[1]);
	}
	REQUIRE(counter_of(a->ep, DCNT_EP_RECV) && counter_of(b->ep, DCNT_EP_RECV));
	if (scaled(true, false))
		REQUIRE(model.frees && model.disconnects && (model.rebinds || !has(ZONE_WINDOWS)));
}
