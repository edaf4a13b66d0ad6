/* SPDX-License-Identifier: BSD-2-Clause */
/* A seeded random walk over two endpoints and their EVDs, compared with a model of the rules. */
#include "suite.h"

enum {
	SLOTS = 4,
	SOFTWARE_LIMIT = 6,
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
};

static struct {
	struct end ends[2];
	DAT_EP_STATE state;
	DAT_EVD_HANDLE software;
	int length, first, next;
	bool unwaitable;
	unsigned short seed[3];
} model;

static int pick(int choices)
{
	return (int)(nrand48(model.seed) % choices);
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
	DAT_RETURN ret =
		post(end->side, operation, 0,
		     operation == DAT_DTO_SEND ? (size_t)1 << pick(14) : 8192, queue->posted);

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
	{ 22, step_send },  { 22, step_receive }, { 28, step_reap },      { 14, step_software },
	{ 4, step_status }, { 5, step_connect },  { 1, step_disconnect }, { 4, step_reset },
};

TEST_EACH(the_provider_agrees_with_the_model, 3)
{
	DAT_EP_ATTR attr = usual_attr();
	int total = 0;

	attr.max_recv_dtos = attr.max_request_dtos = SLOTS;
	memset(&model, 0, sizeof(model));
	model.seed[1] = _i + 1;
	for (int i = 0; i < 2; i++) {
		struct side *side = i ? b : a;

		side_listen(side);
		side->ep = make_ep(side, attr);
		model.ends[i] = (struct end){ side,
					      &model.ends[!i],
					      { .evd = side->request_evd },
					      { .evd = side->recv_evd } };
	}
	model.length = SOFTWARE_LIMIT;
	model.software = make_evd(a, model.length, DAT_EVD_SOFTWARE_FLAG);
	for (int i = 0; i < COUNT_OF(steps); i++)
		total += steps[i].weight;

	for (int left = scaled(4000, 300); left; left--) {
		int step = 0;

		for (int draw = pick(total); draw >= steps[step].weight; step++)
			draw -= steps[step].weight;
		steps[step].take(&model.ends[pick(2)]);
		settle(&model.ends[0]);
		settle(&model.ends[1]);
	}
	REQUIRE(counter_of(a->ep, DCNT_EP_RECV) && counter_of(b->ep, DCNT_EP_RECV));
}
