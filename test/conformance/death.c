/* SPDX-License-Identifier: BSD-2-Clause */
/* The bounds in doc/reliability.md, against a peer process that is stopped and one that is killed.
 */
#include "harness/entries.h"
#include "suite.h"

enum fate {
	STOPPED,
	KILLED,
	FATES
};

static void strike(enum fate fate)
{
	if (fate == STOPPED)
		remote_stop();
	else
		remote_kill();
}

static void expect_death_noticed(void)
{
	if (!is_software_adapter()) {
		OK(post(a, DAT_DTO_RDMA_READ, 0, 8, 99));
		expect_failure(a->request_evd, 99);
	}
	expect_end(a);
}

REMOTE_TEST_EACH(a_connect_ends_though_the_listener_never_answers, FATES)
{
	skip_on_quirk(UNCANCELLED_CONNECT);
	setenv("DAPL_CONNECT_GRACE_MS", "20", 1);
	side_open(a);
	side_listen(b);
	a->ep = make_ep(a, usual_attr());
	strike(_i);
	OK(dat_ep_connect(a->ep, b->limits.ia_address_ptr, b->qualifier, 300 * MS, 0, NULL, 0, 0));

	/* On ucm nobody is left to refuse, and a busy machine may be slow to. */
	DAT_EVENT_NUMBER number = next_event(a->connect_evd).event_number;

	if (_i == STOPPED || (number != DAT_CONNECTION_EVENT_NON_PEER_REJECTED &&
			      number != DAT_CONNECTION_EVENT_UNREACHABLE))
		EQUAL(number, DAT_CONNECTION_EVENT_TIMED_OUT);
	EQUAL(state_of(a->ep), DAT_EP_STATE_DISCONNECTED);
}

REMOTE_TEST(a_listener_that_dies_refuses_its_requests_and_frees_its_qualifier)
{
	if (!is_software_adapter())
		skip("on ucm a listener's death goes unnoticed");
	setenv("DAPL_CONNECT_GRACE_MS", "20", 1);
	side_open(a);
	a->ep = make_ep(a, usual_attr());
	start_connect(a->ep, b);
	expect_request(b);
	remote_kill();
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	OK(dat_psp_create(a->ia, b->qualifier, a->cr_evd, DAT_PSP_CONSUMER_FLAG, &a->psp));
}

/* A handshake may need nothing more from the active side, and then the accept succeeds. */
REMOTE_TEST_EACH(an_accept_ends_though_the_peer_never_answers, FATES)
{
	setenv("DAPL_ACCEPT_TIMEOUT_MS", "100", 1);
	side_open(b);
	b->ep = make_ep(b, usual_attr());
	start_connect(b->ep, a);
	a->ep = make_ep(a, usual_attr());
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));

	DAT_CR_HANDLE cr = expect_request(a);

	strike(_i);
	OK(dat_cr_accept(cr, a->ep, 0, NULL));

	DAT_EVENT_NUMBER number = next_event(a->connect_evd).event_number;

	if (number == DAT_CONNECTION_EVENT_ESTABLISHED) {
		if (_i == STOPPED)
			remote_kill();
		expect_end(a);
	} else {
		EQUAL(number, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	}
	expect_status(a->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
}

/* The first send finds no receive, so none of this can finish. It is more than a socket holds. */
static void post_stuck_sends(void)
{
	need(RNR_RETRY);
	for (int i = 0; i < 8; i++)
		OK(post(a, DAT_DTO_SEND, 0, a->buffer->size, i));
}

static void expect_stuck_sends_failed(void)
{
	for (int i = 0; i < 8; i++)
		expect_failure(a->request_evd, i);
	expect_empty(a->request_evd);
}

enum ending {
	GRACEFUL,
	ABRUPT,
	FREE_ENDPOINT,
	CLOSE_ADAPTER,
	ENDINGS
};

REMOTE_TEST_EACH(a_connection_can_be_ended_without_the_peer, ENDINGS *FATES)
{
	enum ending ending = _i / FATES;

	setenv("DAPL_DRAIN_TIMEOUT_MS", "50", 1);
	connect_with_short_retries(scaled(1024, 16) * KIB);
	exchange(a, b, 100);
	post_stuck_sends();
	strike(_i % FATES);

	int64_t start = now_us();

	if (ending == CLOSE_ADAPTER) {
		side_close(a);
	} else if (ending == FREE_ENDPOINT) {
		OK(dat_ep_free(a->ep));
	} else {
		OK(dat_ep_disconnect(a->ep, ending == GRACEFUL ? DAT_CLOSE_GRACEFUL_FLAG
							       : DAT_CLOSE_ABRUPT_FLAG));
		expect_end(a);
		expect_stuck_sends_failed();
		expect_empty(a->connect_evd);
	}
	REQUIRE(now_us() - start < event_timeout);
	if (_i % FATES == STOPPED && ending != CLOSE_ADAPTER) {
		remote_resume();
		expect_end(b);
	}
}

REMOTE_TEST_EACH(a_send_waits_for_a_receive_while_the_peer_lives, FATES)
{
	need(RNR_RETRY);
	connect_with_short_retries(BUFFER_SIZE);
	fill(a->buffer->bytes, 5000, 1);
	OK(post(a, DAT_DTO_RECEIVE, 8000, 8, 1));
	OK(post(a, DAT_DTO_SEND, 0, 5000, 2));
	remote_stop();
	usleep(10 * QUIET_PERIOD);
	expect_empty(a->request_evd);
	expect_empty(a->connect_evd);
	if (_i == KILLED) {
		remote_kill();
		expect_failure(a->request_evd, 2);
		expect_end(a);
		expect_status(a->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
		return;
	}
	remote_resume();
	OK(post(b, DAT_DTO_RECEIVE, 0, 5000, 3));
	expect_done(b, DAT_DTO_RECEIVE, 5000, 3);
	expect_done(a, DAT_DTO_SEND, 5000, 2);
	REQUIRE(holds(b->buffer->bytes, 5000, 1));
}

/* A device says for a stopped peer that it has no receive. A software adapter waits to be told. */
REMOTE_TEST_EACH(limited_retries_run_out_without_the_peer, FATES)
{
	setenv("DAPL_RNR_RETRY", "1", 1);
	connect_with_short_retries(BUFFER_SIZE);
	strike(_i);
	post_stuck_sends();
	if (_i == STOPPED && is_software_adapter())
		remote_resume();
	expect_stuck_sends_failed();
	expect_end(a);
}

/* Every kind of request, to a peer that cannot help, must finish in order once the peer has died.
 */
REMOTE_TEST(requests_to_a_stopped_peer_end_when_it_dies)
{
	static const int operations[] = { DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					  DAT_IB_DTO_FETCH_ADD, DAT_DTO_SEND };
	size_t size = scaled(4096, 16) * KIB;
	bool failed = false;
	int count = 0;

	connect_with_short_retries(size);
	exchange(a, b, size);
	remote_stop();
	for (int i = 0; i < 2 * COUNT_OF(operations); i++) {
		int operation = operations[i / 2];

		if (has_operation(operation))
			OK(post(a, operation, 0,
				i % 2 && operation != DAT_IB_DTO_FETCH_ADD ? size : 8, count++));
	}
	remote_kill();
	for (int i = 0; i < count; i++) {
		DAT_EVENT event = next_event(a->request_evd);

		EQUAL(DTO(event).user_cookie.as_64, i);
		REQUIRE(!failed || DTO(event).status == DAT_DTO_ERR_FLUSHED);
		failed = DTO(event).status != DAT_DTO_SUCCESS;
	}
	REQUIRE(failed || !has(RNR_RETRY));
	expect_end(a);
}

REMOTE_TEST_EACH(a_dead_peer_leaves_nothing_behind, 2)
{
	struct side first = { 0 };

	/* A first connection makes whatever the adapter keeps for all of them. */
	if (!is_software_adapter())
		setenv("DAPL_ACK_TIMER", "16", 1);
	connect_pair(&first, a);
	exchange(&first, a, BUFFER_SIZE);
	OK(dat_ep_free(a->ep));
	side_close(&first);
	drain(a->connect_evd);
	sleep_on_each_evd(a);

	int descriptors = count_entries("/proc/self/fd");
	int mappings = count_shared_mappings();

	a->ep = NULL;
	connect_pair(_i ? a : b, _i ? b : a);
	exchange(a, b, BUFFER_SIZE);
	exchange(b, a, BUFFER_SIZE);
	remote_kill();
	expect_death_noticed();
	OK(dat_ep_free(a->ep));
	EVENTUALLY(count_entries("/proc/self/fd") <= descriptors);
	EVENTUALLY(count_shared_mappings() <= mappings);
}

REMOTE_TEST(a_completed_send_survives_its_senders_death)
{
	need(REMOTE_ERRORS);
	connect_with_short_retries(BUFFER_SIZE);
	for (int i = 0; i < 8; i++)
		OK(post(a, DAT_DTO_RECEIVE, 8000L * i, 8000, i));
	for (int i = 0; i < 8; i++) {
		expect_empty(a->request_evd);
		fill(b->buffer->bytes, 1000L * i, i);
		OK(post(b, DAT_DTO_SEND, 0, 1000L * i, i));
		expect_done(b, DAT_DTO_SEND, 1000L * i, i);
	}
	remote_kill();
	expect_death_noticed();
	for (int i = 0; i < 8; i++) {
		expect_done(a, DAT_DTO_RECEIVE, 1000L * i, i);
		REQUIRE(holds(a->buffer->bytes + 8000L * i, 1000L * i, i));
	}
}

struct last_messages {
	DAT_EVD_HANDLE evd;
	int count;
	bool wait;
};

static DAT_RETURN receive_and_exit(void *argument)
{
	const struct last_messages *messages = argument;

	for (int i = 0; i < messages->count; i++) {
		DAT_EVENT event = (messages->wait ? next_event : poll_event)(messages->evd);

		EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
	}
	_exit(0);
}

/* The acknowledgement must be on its way before the program sees the message. */
REMOTE_TEST_EACH(a_send_succeeds_though_its_receiver_then_exits_at_once, 8)
{
	size_t length = _i & 2 ? 8 : 20000;
	int count = _i & 4 ? 1 : DEPTH;

	connect_pair(a, b);
	for (int i = 0; i < count; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, length, i));

	struct last_messages messages = { unwrap_handle(b->recv_evd), count, _i & 1 };

	remote_spawn(receive_and_exit, &messages, sizeof(messages));
	for (int i = 0; i < count; i++) {
		OK(post(a, DAT_DTO_SEND, 0, length, i));
		expect_done(a, DAT_DTO_SEND, length, i);
	}
	remote_await_exit();
}

/* Far more goes to the silent peer than any transport buffers, and every send must complete. */
REMOTE_TEST_EACH(datagrams_to_a_silent_peer_do_not_hold_up_the_others, FATES)
{
	const size_t length = 1024;
	struct side healthy = { 0 };

	need(DATAGRAMS);
	connect_datagram_pair(a, b);

	DAT_IB_ADDR_HANDLE silent_ah = a->peer_ah;

	connect_datagram_pair(a, &healthy);

	DAT_IB_ADDR_HANDLE healthy_ah = a->peer_ah;

	strike(_i);
	for (int round = 0; round < scaled(500, 4); round++) {
		a->peer_ah = silent_ah;
		for (int i = 0; i < DEPTH / 2; i++)
			OK(post(a, DAT_IB_DTO_SEND_UD, 0, length, i));
		a->peer_ah = healthy_ah;
		OK(post(&healthy, DAT_DTO_RECEIVE, 0, GRH_SIZE + length, round));
		OK(post(a, DAT_IB_DTO_SEND_UD, 0, length, DEPTH / 2));
		expect_done(&healthy, DAT_IB_DTO_RECV_UD, GRH_SIZE + length, round);
		for (int i = 0; i <= DEPTH / 2; i++)
			expect_done(a, DAT_IB_DTO_SEND_UD, length, i);
	}
	side_close(&healthy);
}
