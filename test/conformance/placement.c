/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A transfer that has completed at its sender has taken effect at its receiver.
 *
 * A device places data without the program's help. A software adapter may leave it in a ring or a
 * socket while the program is polling, and must then place it before any call that could tell.
 * In each test side a polls, stops, and makes such a call right after b's transfer has completed.
 */
#include "suite.h"

enum {
	COOKIE = 77,
	WRITE_RIGHT = DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
};

/* Providers move small, medium and large transfers in different ways. */
static const struct transfer {
	int operation;
	size_t length;
} transfers[] = {
	{ DAT_DTO_SEND, 8 },           { DAT_DTO_SEND, 5000 },
	{ DAT_DTO_SEND, BUFFER_SIZE }, { DAT_IB_DTO_RDMA_WRITE_IMMED, 100 },
	{ DAT_DTO_RDMA_WRITE, 8 },     { DAT_DTO_RDMA_WRITE, 5000 },
};

static const struct transfer *transfer;
static DAT_SRQ_HANDLE srq;
static unsigned seed;

static void post_receive(size_t length, uint64_t cookie)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, length);

	OK(srq ? dat_srq_post_recv(srq, length > 0, &segment, cookie_of(cookie))
	       : dat_ep_post_recv(a->ep, length > 0, &segment, cookie_of(cookie), 0));
}

/* This makes the adapter's own thread leave the placing of data to the program. */
static void poll_for_a_while(void)
{
	for (int i = 0; i < scaled(10, 1); i++) {
		post_receive(0, i);
		OK(post(b, DAT_DTO_SEND, 0, 0, i));
		EQUAL(DTO(poll_event(a->recv_evd)).status, DAT_DTO_SUCCESS);
		expect_done(b, DAT_DTO_SEND, 0, i);
	}
}

static bool takes_a_receive(void)
{
	return transfer->operation != DAT_DTO_RDMA_WRITE;
}

static void get_ready(void)
{
	fill(b->buffer->bytes, transfer->length, ++seed);
	poll_for_a_while();
	if (takes_a_receive())
		post_receive(transfer->length, COOKIE);
	expect_empty(a->recv_evd);
}

static void start_transfer(void)
{
	get_ready();
	OK(post(b, transfer->operation, 0, transfer->length, COOKIE));
}

static void expect_sent(void)
{
	expect_done(b, transfer->operation, transfer->length, COOKIE);
}

static void deliver(void)
{
	start_transfer();
	expect_sent();
}

static void expect_data(void)
{
	if (!holds(a->buffer->bytes, transfer->length, seed))
		FAIL("operation %d of %zu bytes is not in place", transfer->operation,
		     transfer->length);
}

/* The completion must be there without a wait. */
static void expect_received(void)
{
	DAT_EVENT event;

	if (!takes_a_receive())
		return;
	OK(dat_evd_dequeue(a->recv_evd, &event));
	EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
	EQUAL(DTO(event).user_cookie.as_64, COOKIE);
	EQUAL(DTO(event).transfered_length, transfer->length);
}

static void expect_orderly_end(void)
{
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

enum kind {
	ANY,
	SHARED, /* those that take a receive, from an SRQ */
	SENDS,
};

/* Runs a scenario on a new adapter for each transfer. The race is narrow, so it does so twice. */
static void for_each_transfer(void (*scenario)(void), enum kind kind)
{
	/* Without this, a completion says only that the data has left the sender. */
	need(REMOTE_ERRORS);
	for (int i = 0; i < 2 * COUNT_OF(transfers); i += scaled(1, 4)) {
		transfer = &transfers[i % COUNT_OF(transfers)];
		if (!has_operation(transfer->operation) || (kind == SHARED && !takes_a_receive()) ||
		    (kind == SENDS && transfer->operation != DAT_DTO_SEND))
			continue;
		side_open(a);
		if (kind == SHARED) {
			DAT_EP_ATTR attr = usual_attr();

			srq = make_srq(a, 4, 0);
			OK(dat_ep_create_with_srq(a->ia, a->pz, a->recv_evd, a->request_evd,
						  a->connect_evd, srq, &attr, &a->ep));
		}
		connect_pair(a, b);
		scenario();
		side_close(a);
		side_close(b);
	}
}

#define SCENARIO(name, kind)                                                                       \
	static void name##_once(void);                                                             \
	REMOTE_TEST(name)                                                                          \
	{                                                                                          \
		for_each_transfer(name##_once, kind);                                              \
	}                                                                                          \
	static void name##_once(void)

/* This is the order in which an MPI library shuts down. */
SCENARIO(data_is_placed_before_its_region_is_freed, ANY)
{
	deliver();
	OK(dat_lmr_free(a->buffer->lmr));
	expect_data();
	expect_received();
	expect_orderly_end();
}

/* The transfer may fail. If it succeeds it came before the free, and nothing comes after. */
SCENARIO(an_outstanding_transfer_comes_before_a_free_or_not_at_all, ANY)
{
	start_transfer();
	OK(dat_lmr_free(a->buffer->lmr));

	bool placed = holds(a->buffer->bytes, transfer->length, seed);

	memset(a->buffer->bytes, 0, transfer->length);
	if (DTO(next_event(b->request_evd)).status == DAT_DTO_SUCCESS) {
		REQUIRE(placed);
		expect_received();
		expect_orderly_end();
	} else {
		expect_end(b);
		expect_end(a);
	}
	REQUIRE(is_zero(a->buffer->bytes, transfer->length));
}

/* Spinning, this thread sees the event before the adapter's has finished with the connection. */
static void send_and_free_once_established(struct buffer *source)
{
	DAT_LMR_TRIPLET segment = local_at(source, 0, source->size);
	int64_t deadline = now_us() + event_timeout;
	DAT_EVENT event;

	while (dat_evd_dequeue(a->connect_evd, &event) != DAT_SUCCESS)
		if (now_us() > deadline)
			FAIL("the connection was not established");

	/* A check can take longer than that, so the checks come last. */
	DAT_RETURN posted = dat_ep_post_send(a->ep, 1, &segment, cookie_of(COOKIE), 0);
	DAT_RETURN freed = dat_lmr_free(source->lmr);

	memset(source->bytes, 0, source->size);
	EQUAL(event.event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(posted);
	OK(freed);
}

/* The send may fail, as it does on a device that reads the region after the post has returned. */
REMOTE_TEST(a_send_on_a_new_connection_carries_nothing_stored_after_a_free)
{
	const size_t length = 4000; /* too long to be inline, which would need no key */

	for (int i = 0; i < scaled(100, 5); i++) {
		side_open(a);
		side_open(b);

		struct buffer *source = make_buffer(a, length, EVERY_RIGHT);

		fill(source->bytes, length, i);
		a->ep = make_ep(a, usual_attr());
		b->ep = make_ep(b, usual_attr());
		OK(post(b, DAT_DTO_RECEIVE, 0, length, COOKIE));
		start_connect(b->ep, a);
		OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
		send_and_free_once_established(source);

		bool sent = DTO(next_event(a->request_evd)).status == DAT_DTO_SUCCESS;
		bool received = DTO(next_event(b->recv_evd)).status == DAT_DTO_SUCCESS;

		REQUIRE(received ? holds(b->buffer->bytes, length, i) : !sent);
		if (sent) {
			expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		} else {
			side_close(a);
			side_close(b);
		}
	}
}

static void disconnect_after_delivery(DAT_CLOSE_FLAGS flags)
{
	deliver();
	OK(dat_ep_disconnect(a->ep, flags));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_data();
	expect_received();
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

SCENARIO(data_is_placed_before_an_abrupt_disconnect, ANY)
{
	disconnect_after_delivery(DAT_CLOSE_ABRUPT_FLAG);
}

SCENARIO(data_is_placed_before_a_graceful_disconnect, ANY)
{
	disconnect_after_delivery(DAT_CLOSE_GRACEFUL_FLAG);
}

SCENARIO(data_is_placed_before_the_sender_disconnects, ANY)
{
	deliver();
	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_data();
	expect_received();
}

SCENARIO(data_is_placed_before_its_endpoint_is_freed, ANY)
{
	deliver();
	OK(dat_ep_free(a->ep));
	expect_data();
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

SCENARIO(data_is_placed_before_the_adapter_is_closed, ANY)
{
	deliver();
	OK(dat_ia_close(a->ia, DAT_CLOSE_ABRUPT_FLAG));
	a->ia = NULL;
	expect_data();
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
}

SCENARIO(data_is_placed_before_a_fork, ANY)
{
	deliver();

	pid_t child = fork_child();

	if (!child)
		_exit(!holds(a->buffer->bytes, transfer->length, seed));
	require_clean_exit(child);
	expect_received();
}

SCENARIO(data_is_placed_before_a_sync, ANY)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, transfer->length);

	deliver();
	OK(dat_lmr_sync_rdma_write(a->ia, &segment, 1));
	expect_data();
}

SCENARIO(one_dequeue_finds_what_was_delivered, ANY)
{
	deliver();
	expect_received();
}

SCENARIO(the_status_counts_what_was_delivered, ANY)
{
	DAT_BOOLEAN recv_idle = DAT_FALSE;

	deliver();
	OK(dat_ep_get_status(a->ep, NULL, &recv_idle, NULL));
	EQUAL(recv_idle, DAT_TRUE);
}

/* Opens a second connection between the same adapters, with EVDs of its own. */
static void connect_second(struct side *near, struct side *far)
{
	*near = *a;
	*far = *b;
	near->ep = far->ep = NULL;
	near->recv_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	far->request_evd = make_evd(b, 8, DAT_EVD_DTO_FLAG);
	connect_pair(near, far);
}

SCENARIO(data_is_placed_before_a_later_message_on_another_connection, ANY)
{
	struct side near;
	struct side far;

	connect_second(&near, &far);
	OK(post(&near, DAT_DTO_RECEIVE, 0, 0, 1));
	deliver();
	OK(post(&far, DAT_DTO_SEND, 0, 0, 2));
	EQUAL(DTO(poll_event(near.recv_evd)).status, DAT_DTO_SUCCESS);
	expect_data();
}

SCENARIO(data_is_placed_before_it_is_read_back, ANY)
{
	deliver();
	memset(b->buffer->bytes, 0, transfer->length);
	OK(post(b, DAT_DTO_RDMA_READ, 0, transfer->length, 1));
	expect_done(b, DAT_DTO_RDMA_READ, transfer->length, 1);
	REQUIRE(holds(b->buffer->bytes, transfer->length, seed));
}

SCENARIO(a_shared_queue_is_resized_after_delivery, SHARED)
{
	skip_on_quirk(FIXED_SRQ);
	deliver();
	OK(dat_srq_resize(srq, 40));
	expect_received();
	expect_data();
	expect_orderly_end();
}

SCENARIO(a_shared_queue_is_freed_after_delivery, SHARED)
{
	deliver();
	OK(dat_ep_free(a->ep));
	OK(dat_srq_free(srq));
	expect_data();
}

SCENARIO(a_shared_buffers_region_is_freed_after_delivery, SHARED)
{
	deliver();
	OK(dat_lmr_free(a->buffer->lmr));
	expect_data();
	expect_received();
	expect_orderly_end();
}

SCENARIO(a_shared_queue_counts_what_was_delivered, SHARED)
{
	DAT_SRQ_PARAM param;

	deliver();
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	EQUAL(param.available_dto_count, 0);
}

/* A length of 0 unbinds. */
static DAT_RMR_CONTEXT bind_window(DAT_RMR_HANDLE rmr, size_t length)
{
	DAT_LMR_TRIPLET range = local_at(a->buffer, 0, length);
	DAT_RMR_CONTEXT key = 0;

	OK(dat_rmr_bind(rmr, a->buffer->lmr, &range, length ? WRITE_RIGHT : 0, DAT_VA_TYPE_VA,
			a->ep, cookie_of(1), 0, &key));
	EQUAL(expect_event(a->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)
		      .event_data.rmr_completion_event_data.status,
	      DAT_DTO_SUCCESS);
	return key;
}

static DAT_RMR_HANDLE deliver_through_a_window(void)
{
	DAT_RMR_HANDLE rmr = make_rmr(a);

	a->buffer->remote_key = bind_window(rmr, BUFFER_SIZE);
	deliver();
	return rmr;
}

static void expect_window_was_open(void)
{
	expect_data();
	expect_received();
	expect_orderly_end();
}

SCENARIO(data_is_placed_before_its_window_is_rebound, ANY)
{
	bind_window(deliver_through_a_window(), 1);
	expect_window_was_open();
}

SCENARIO(data_is_placed_before_its_window_is_unbound, ANY)
{
	bind_window(deliver_through_a_window(), 0);
	expect_window_was_open();
}

SCENARIO(data_is_placed_before_its_window_is_freed, ANY)
{
	OK(dat_rmr_free(deliver_through_a_window()));
	expect_window_was_open();
}

/* A bound window holds its region, so the free succeeds only if the invalidation has happened. */
SCENARIO(a_window_is_invalid_once_the_send_has_completed, SENDS)
{
	DAT_LMR_TRIPLET segment = local_at(b->buffer, 0, transfer->length);
	DAT_RMR_HANDLE rmr = NULL;

	need(ENDPOINT_WINDOWS);
	OK(dat_rmr_create_for_ep(a->pz, &rmr));

	DAT_RMR_CONTEXT key = bind_window(rmr, BUFFER_SIZE);

	get_ready();
	OK(dat_ep_post_send_with_invalidate(b->ep, 1, &segment, cookie_of(COOKIE), 0, DAT_TRUE,
					    key));
	expect_sent();
	expect_received();
	OK(dat_lmr_free(a->buffer->lmr));
	expect_data();
}
