/* SPDX-License-Identifier: BSD-2-Clause */
/* A request succeeds only if it was carried out, and what has succeeded is reported in full. */
#include "suite.h"

enum ending {
	EXITS,
	IS_KILLED,
	DISCONNECTS,
	CLOSES,
	ENDINGS
};

static void end_peer(enum ending ending)
{
	if (ending == EXITS)
		remote_exit();
	else if (ending == IS_KILLED)
		remote_kill();
	else if (ending == DISCONNECTS)
		OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	else
		side_close(b);
}

/* The send has no receive, and the write has a wrong key. A refusal queues behind b's own writes.
 */
REMOTE_TEST_EACH(a_refused_request_fails_however_the_peer_ends, 2 * ENDINGS)
{
	size_t size = scaled(32768, 16) * KIB;
	struct post refused = { _i % 2 ? DAT_DTO_RDMA_WRITE : DAT_DTO_SEND, 1, .cookie = 1 };

	need(REMOTE_ERRORS);
	connect_with_short_retries(size);

	DAT_LMR_TRIPLET segment = local_at(make_buffer(a, 8, EVERY_RIGHT), 0, 8);

	refused.iov = &segment;
	refused.remote = remote_at(b->buffer, 0, 8);
	refused.remote.rmr_context ^= 0x5a5a5a5a;
	for (int i = 0; i < 16; i++)
		OK(post_flagged(b, DAT_DTO_RDMA_WRITE, 0, size, i, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(post_on(a, refused));
	usleep(QUIET_PERIOD); /* any moment is right, but the peer has then seen the request */
	end_peer(_i / 2);
	expect_failure(a->request_evd, 1);
	expect_end(a);
}

static const int operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
				  DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_DTO_FETCH_ADD };

static int connect_for_operation(int index)
{
	need(REMOTE_ERRORS);
	need_operation(operations[index]);
	connect_with_short_retries(BUFFER_SIZE);
	for (int i = 0; i < DEPTH; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
	for (int i = 0; i < 4; i++) {
		OK(post(a, operations[index], 0, 8, i));
		expect_done(a, operations[index], 8, i);
	}
	return operations[index];
}

REMOTE_TEST_EACH(nothing_succeeds_once_the_peer_is_reaped, COUNT_OF(operations))
{
	int operation = connect_for_operation(_i);

	remote_kill();
	for (int i = 0; i < 8; i++)
		OK(post(a, operation, 0, 8, i));
	for (int i = 0; i < 8; i++)
		expect_failure(a->request_evd, i);
	expect_end(a);
}

/* The receiver polls before each round, so that its adapter's thread leaves the work to it. */
REMOTE_TEST(sends_that_completed_in_order_reach_a_shared_evd_in_order)
{
	struct side near[2];
	struct side far[2];

	need(REMOTE_ERRORS);
	side_open(a);
	side_listen(b);
	for (int i = 0; i < 2; i++) {
		near[i] = *a;
		far[i] = *b;
		connect_pair(&near[i], &far[i]);
	}
	for (int round = 0; round < scaled(30, 3); round++) {
		for (int i = 0; i < 8; i++)
			OK(post(&near[i % 2], DAT_DTO_RECEIVE, 0, 8, i));
		expect_empty(a->recv_evd);
		for (int i = 0; i < 8; i++) {
			OK(post(&far[i % 2], DAT_DTO_SEND, 0, 8, i));
			expect_done(&far[i % 2], DAT_DTO_SEND, 8, i);
		}
		for (int i = 0; i < 8; i++)
			EQUAL(DTO(poll_event(a->recv_evd)).user_cookie.as_64, i);
	}
}

TEST(completions_beyond_the_evds_length_outlive_their_endpoint)
{
	DAT_EVENT event;

	need(REMOTE_ERRORS);
	side_open(a);
	a->recv_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);
	connect_pair(a, b);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_RECEIVE, 0, DEPTH, i));
	for (int i = 0; i < DEPTH; i++) {
		OK(post(b, DAT_DTO_SEND, 0, i, i));
		expect_done(b, DAT_DTO_SEND, i, i);
	}
	OK(dat_ep_free(a->ep));
	for (int i = 0; i < DEPTH; i++) {
		OK(dat_evd_dequeue(a->recv_evd, &event));
		EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
		EQUAL(DTO(event).user_cookie.as_64, i);
		EQUAL(DTO(event).transfered_length, i);
	}
	expect_empty(a->recv_evd);
}

struct opening {
	int operation;
	bool accepts; /* the side that speaks first is the passive one */
};

static void *speak_first(void *argument)
{
	const struct opening *opening = argument;

	if (opening->accepts)
		OK(dat_cr_accept(expect_request(b), b->ep, 0, NULL));
	EQUAL(poll_event(b->connect_evd).event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post(b, opening->operation, 0, 1, 1));
	return NULL;
}

/*
 * A message proves the connection, even if it overtakes the last step of the handshake. A graceful
 * disconnect then waits for the reply, as for any request.
 */
TEST_EACH(a_reply_is_taken_before_the_connection_is_announced, 3)
{
	struct opening opening = { operations[_i % 2], _i == 2 };
	pthread_t thread;

	side_open(a);
	side_open(b);
	a->peer = b;
	b->peer = a;
	for (int round = 0; round < scaled(100, 6); round++) {
		a->ep = make_ep(a, usual_attr());
		b->ep = make_ep(b, usual_attr());
		a->buffer->bytes[0] = 0;
		b->buffer->bytes[0] = 1;
		OK(post(a, DAT_DTO_RECEIVE, 0, 1, 2));
		OK(post(b, DAT_DTO_RECEIVE, 8, 8, 3));
		if (opening.accepts)
			start_connect(a->ep, b);
		else
			start_connect(b->ep, a);
		EQUAL(pthread_create(&thread, NULL, speak_first, &opening), 0);
		if (!opening.accepts)
			OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
		if (opening.operation == DAT_DTO_SEND)
			EQUAL(DTO(poll_event(a->recv_evd)).status, DAT_DTO_SUCCESS);
		else
			EVENTUALLY(__atomic_load_n(a->buffer->bytes, __ATOMIC_ACQUIRE));
		OK(post(a, DAT_DTO_SEND, 8, 8, 4));
		if (round % 2)
			OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
		EQUAL(pthread_join(thread, NULL), 0);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		expect_done(a, DAT_DTO_SEND, 8, 4);
		expect_done(b, opening.operation, 1, 1);
		expect_done(b, DAT_DTO_RECEIVE, 8, 3);
		if (round % 2) {
			expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
			expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
		}
	}
}
