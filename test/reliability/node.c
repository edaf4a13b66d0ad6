/* SPDX-License-Identifier: BSD-2-Clause */
#include "node.h"
#include "harness/payload.h"

#include <stdlib.h>
#include <unistd.h>

/* An end's memory is three areas of the node's capacity, and then room for a probe. */
enum area {
	SEND_AREA,
	RECEIVE_AREA,
	WINDOW,
	SCRATCH
};

enum {
	PROBE_SIZE = 8,
	EVENTS = 8192,
	RECEIVE_COOKIE = 1,
};

struct header {
	uint32_t seed, size;
};

static unsigned char *area(struct end *end, enum area which)
{
	return end->memory.bytes + (size_t)which * end->node->capacity;
}

static DAT_LMR_TRIPLET segment(struct end *end, enum area which, uint32_t size)
{
	return local_at(&end->memory, (size_t)which * end->node->capacity, size);
}

static void fill_payload(unsigned char *bytes, struct header header)
{
	memcpy(bytes, &header, sizeof(header));
	fill(bytes + sizeof(header), header.size - sizeof(header), header.seed);
}

static struct header check_payload(const unsigned char *bytes, uint32_t size)
{
	struct header header;

	memcpy(&header, bytes, sizeof(header));
	REQUIRE_THAT(header.size == size, "%u bytes came, of %u", size, header.size);
	REQUIRE_THAT(holds(bytes + sizeof(header), size - sizeof(header), header.seed),
		     "a message of %u bytes is wrong", size);
	return header;
}

static DAT_DTO_COOKIE next_request(struct end *end)
{
	return (DAT_DTO_COOKIE){ .as_64 = end->requests.posted++ << 1 };
}

static void post_receive(struct end *end)
{
	DAT_LMR_TRIPLET in = segment(end, RECEIVE_AREA, end->node->capacity);
	DAT_DTO_COOKIE cookie = { .as_64 = end->receives.posted++ << 1 | RECEIVE_COOKIE };

	MUST(dat_ep_post_recv(end->ep, 1, &in, cookie, 0));
}

static void post_send(struct end *end, uint32_t size)
{
	DAT_LMR_TRIPLET out = segment(end, SEND_AREA, size);
	DAT_DTO_COOKIE cookie = next_request(end);

	MUST(dat_ep_post_send(end->ep, 1, &out, cookie, 0));
}

static void post_read(struct end *end, enum area into, uint32_t size)
{
	DAT_LMR_TRIPLET sink = segment(end, into, size);
	DAT_DTO_COOKIE cookie = next_request(end);

	MUST(dat_ep_post_rdma_read(end->ep, 1, &sink, cookie, &end->peer_window, 0));
}

static bool is_idle(const struct queue *queue)
{
	return queue->posted == queue->completed;
}

static bool is_healthy(const struct end *end)
{
	return end->established && !end->ending && !end->requests.failed && !end->receives.failed;
}

void end_probe(struct end *end)
{
	if (is_healthy(end) && is_idle(&end->requests))
		post_read(end, SCRATCH, PROBE_SIZE);
}

void end_start_round(struct end *end)
{
	struct node *node = end->node;

	if (!end->active || !is_healthy(end) || end->in_round)
		return;
	if (!end->rounds) {
		DAT_CLOSE_FLAGS flags = random_below(&node->random, 2) ? DAT_CLOSE_GRACEFUL_FLAG
								       : DAT_CLOSE_ABRUPT_FLAG;

		if (end->then_disconnect)
			MUST(dat_ep_disconnect(end->ep, flags));
		return;
	}

	/* Each order of magnitude is as likely as the next. */
	uint32_t limit =
		(node->capacity - sizeof(struct header)) >> random_below(&node->random, 10);
	struct header header = { random_below(&node->random, INT32_MAX),
				 sizeof(header) + random_below(&node->random, limit + 1) };
	DAT_LMR_TRIPLET out = segment(end, SEND_AREA, header.size);
	DAT_DTO_COOKIE cookie = next_request(end);

	end->in_round = true;
	end->echoed = false;
	end->seed = header.seed;
	fill_payload(area(end, SEND_AREA), header);
	MUST(dat_ep_post_rdma_write(end->ep, 1, &out, cookie, &end->peer_window, 0));
	post_read(end, WINDOW, header.size);
	post_send(end, header.size);
}

static void on_message(struct end *end, uint32_t size)
{
	struct header header = check_payload(area(end, RECEIVE_AREA), size);

	post_receive(end);
	if (end->active) {
		REQUIRE(end->in_round && !end->echoed && header.seed == end->seed);
		end->echoed = true;
		return;
	}
	REQUIRE(check_payload(area(end, WINDOW), size).seed == header.seed);
	fill_payload(area(end, SEND_AREA), header);
	post_send(end, size);
	end->node->echoes++;
}

static void on_completion(struct end *end, const DAT_DTO_COMPLETION_EVENT_DATA *dto)
{
	bool receive = dto->user_cookie.as_64 & RECEIVE_COOKIE;
	struct queue *queue = receive ? &end->receives : &end->requests;

	REQUIRE(!is_idle(queue) && dto->user_cookie.as_64 >> 1 == queue->completed);
	queue->completed++;
	if (dto->status != DAT_DTO_SUCCESS) {
		queue->failed = true;
		return;
	}
	REQUIRE(!queue->failed && !end->ending);
	if (receive && !end->established)
		end->early = dto->transfered_length;
	else if (receive)
		on_message(end, dto->transfered_length);

	if (end->in_round && end->echoed && is_idle(&end->requests) && !end->requests.failed) {
		struct header sent;

		memcpy(&sent, area(end, SEND_AREA), sizeof(sent));
		REQUIRE(check_payload(area(end, WINDOW), sent.size).seed == end->seed);
		end->in_round = false;
		end->rounds--;
		end_start_round(end);
	}
}

static void on_connection(struct end *end, const DAT_EVENT *event)
{
	const DAT_CONNECTION_EVENT_DATA *data = &event->event_data.connect_event_data;

	REQUIRE_THAT(!end->ending, "event %#x followed %#x", event->event_number, end->ending);
	/* No node rejects, so this could only be a failure in disguise. */
	REQUIRE(event->event_number != DAT_CONNECTION_EVENT_PEER_REJECTED);
	if (event->event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		end->ending = event->event_number;
		return;
	}
	REQUIRE(!end->established);
	end->established = true;
	if (end->active) {
		REQUIRE(data->private_data_size >= (DAT_COUNT)sizeof(end->peer_window));
		memcpy(&end->peer_window, data->private_data, sizeof(end->peer_window));
		end_start_round(end);
	} else if (end->early) {
		on_message(end, end->early);
	}
}

static struct end *end_new(struct node *node)
{
	size_t size = (size_t)SCRATCH * node->capacity + PROBE_SIZE;
	struct end *end = malloc(sizeof(*end));
	unsigned char *memory = payload_alloc(size);

	REQUIRE(end && memory);
	*end = (struct end){ .node = node,
			     .next = node->ends,
			     .from = &node->ends,
			     .memory = { .bytes = memory, .size = size } };
	if (end->next)
		end->next->from = &end->next;
	node->ends = end;
	node->open++;
	register_buffer(&node->side, &end->memory, node->side.pz, DAT_MEM_PRIV_ALL_FLAG);
	end->own_window = remote_at(&end->memory, (size_t)WINDOW * node->capacity, node->capacity);
	end->ep = make_ep_with(&node->side, NULL);
	MUST(dat_set_consumer_context(end->ep, (DAT_CONTEXT){ .as_ptr = end }));
	post_receive(end);
	return end;
}

static void end_free(struct end *end)
{
	struct node *node = end->node;

	if (end->active && end->established && !end->rounds &&
	    end->ending == DAT_CONNECTION_EVENT_DISCONNECTED)
		node->finished++;
	else if (end->active)
		node->cut_short++;
	node->last_ending = end->ending;
	MUST(dat_ep_free(end->ep));
	MUST(dat_lmr_free(end->memory.lmr));
	*end->from = end->next;
	if (end->next)
		end->next->from = end->from;
	node->open--;
	payload_free(end->memory.bytes);
	free(end);
}

static void on_request(struct node *node, DAT_CR_HANDLE cr)
{
	struct end *end = end_new(node);
	DAT_CR_PARAM param;

	MUST(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	REQUIRE(param.private_data_size >= (DAT_COUNT)sizeof(end->peer_window));
	memcpy(&end->peer_window, param.private_data, sizeof(end->peer_window));
	MUST(dat_cr_accept(cr, end->ep, sizeof(end->own_window), &end->own_window));
}

struct end *node_connect(struct node *node, const struct target *target, int rounds,
			 bool then_disconnect)
{
	struct end *end = end_new(node);

	end->active = true;
	end->rounds = rounds;
	end->then_disconnect = then_disconnect;
	MUST(dat_ep_connect(end->ep, (DAT_IA_ADDRESS_PTR)&target->address, target->qualifier,
			    node->connect_timeout, sizeof(end->own_window), &end->own_window,
			    DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	return end;
}

static DAT_RETURN wait_for_event(struct node *node, DAT_TIMEOUT timeout, DAT_EVENT *event,
				 bool *came)
{
	DAT_COUNT more;
	DAT_RETURN ret = dat_evd_wait(node->evd, timeout, 1, event, &more);

	*came = ret == DAT_SUCCESS;
	return DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED || DAT_GET_TYPE(ret) == DAT_INTERRUPTED_CALL
		       ? DAT_SUCCESS
		       : ret;
}

bool node_step(struct node *node, DAT_TIMEOUT timeout)
{
	DAT_EVENT event;
	DAT_CONTEXT context;
	bool came = false;

	MUST(wait_for_event(node, timeout, &event, &came));
	if (!came)
		return false;
	if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
		on_request(node, ARRIVAL(event).cr_handle);
		return true;
	}

	bool completion = event.event_number == DAT_DTO_COMPLETION_EVENT;

	/* An event too many finds its endpoint freed, and fails here. */
	MUST(dat_get_consumer_context(
		completion ? DTO(event).ep_handle : CONNECTION(event).ep_handle, &context));

	struct end *end = context.as_ptr;

	if (completion)
		on_completion(end, &DTO(event));
	else
		on_connection(end, &event);
	if (end->ending && is_idle(&end->requests) && is_idle(&end->receives))
		end_free(end);
	return true;
}

void node_advance(struct node *node)
{
	const struct end *end = node->ends;

	/* A wait that times out with an event queued would return it, and hide a lost wake-up. */
	for (int64_t deadline = now_us() + node->event_timeout;;) {
		bool came = node_step(node, node->event_timeout);

		if (came && now_us() < deadline)
			return;
		REQUIRE_THAT(came || end, "no request came");
		REQUIRE_THAT(!came, "an event came, but woke nobody");
		REQUIRE_THAT(
			now_us() < deadline,
			"%d ends hang; one has active %d, established %d, ending %#x, %d requests and %d receives out",
			node->open, end->active, end->established, end->ending,
			(int)(end->requests.posted - end->requests.completed),
			(int)(end->receives.posted - end->receives.completed));
	}
}

void node_settle(struct node *node, int open)
{
	while (node->open > open)
		node_advance(node);
}

void node_exercise(struct node *node)
{
	long finished = node->finished;
	int open = node->open;

	node_connect(node, &node->self, 3, true);
	node_settle(node, open);
	REQUIRE_THAT(node->finished == finished + 1, "a connection ended with %#x",
		     node->last_ending);
}

void end_exercise(struct end *end, int rounds)
{
	end->rounds += rounds;
	end_start_round(end);
	while (end->rounds) {
		REQUIRE_THAT(!end->ending && !end->receives.failed, "a healthy connection ended");
		node_advance(end->node);
	}
}

static void start_listening(struct node *node)
{
	struct side *side = &node->side;

	node->evd = make_evd(side, EVENTS,
			     DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_CR_FLAG);
	side->cr_evd = side->connect_evd = side->recv_evd = side->request_evd = node->evd;
	side_listen(side);
	node->self = target_of(side);
}

void node_open(struct node *node, uint32_t capacity)
{
	*node = (struct node){ .capacity = capacity,
			       .connect_timeout = 5 * HANG_TIMEOUT,
			       .event_timeout = HANG_TIMEOUT };
	side_open_bare(&node->side);
	start_listening(node);
}

void node_join(struct node *node, const struct node *host)
{
	*node = (struct node){
		.side = { .ia = host->side.ia, .limits = host->side.limits, .pz = host->side.pz },
		.capacity = host->capacity,
		.connect_timeout = host->connect_timeout,
		.event_timeout = host->event_timeout
	};
	start_listening(node);
}

void node_leave(struct node *node)
{
	MUST(dat_psp_free(node->side.psp));
	while (node_step(node, 0) || node->open)
		node_settle(node, 0);
	MUST(dat_evd_free(node->evd));
}

void node_close(struct node *node)
{
	node_leave(node);
	MUST(dat_pz_free(node->side.pz));
	MUST(dat_ia_close(node->side.ia, DAT_CLOSE_GRACEFUL_FLAG));
}

void node_abort(struct node *node)
{
	side_close(&node->side);
	while (node->ends) {
		struct end *end = node->ends;

		node->ends = end->next;
		payload_free(end->memory.bytes);
		free(end);
	}
}

void await_waiter(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	while (DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY)
		usleep(100);
}

struct resources warm_up(void)
{
	struct node node;

	node_open(&node, SMALL);
	node_exercise(&node);
	node_close(&node);
	return count_resources();
}
