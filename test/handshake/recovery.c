/* SPDX-License-Identifier: BSD-2-Clause */
/* ucm's state machine between two processes, with chosen messages lost, copied or late. */
#include "handshake/fabric.h"
#include "handshake/unit.h"

#include <stdlib.h>

#define A_WHILE (10 * DAPL_SECOND)
#define LONG_ENOUGH (600 * DAPL_SECOND)

enum {
	BURST = 42,
	LOG_SIZE = 1024,
};

static struct fabric *fabric;
static struct process *client, *server;
static struct attempt *attempt;

/* The messages of one op to lose, counted from 1. */
static struct {
	unsigned op, first, last;
} to_lose;

static struct wire_message log_messages[LOG_SIZE];
static int64_t log_times[LOG_SIZE];
static size_t logged;

static bool log_and_drop(struct fabric *from, const struct wire_message *message)
{
	uint64_t number = from->sent[message->op];

	if (logged < LOG_SIZE) {
		log_times[logged] = from->now;
		log_messages[logged++] = *message;
	}
	return message->op == to_lose.op && number >= to_lose.first && number <= to_lose.last;
}

static void lose(unsigned op, unsigned first, unsigned last)
{
	to_lose.op = op;
	to_lose.first = first;
	to_lose.last = last;
}

static void make_fabric(bool by_lid)
{
	fabric = fabric_new(2, BURST, by_lid, 1);
	fabric->filter = log_and_drop;
	client = &fabric->processes[0];
	server = &fabric->processes[1];
	attempt = fabric->attempts;
	logged = 0;
	lose(0, 0, 0);
}

static void set_up(void)
{
	make_fabric(false);
}

/* After every test, no state may remain once all connections have been released. */
static void tear_down(void)
{
	lose(0, 0, 0);
	for (size_t i = 0; i < BURST; i++) {
		fabric_disconnect(&fabric->attempts[i].active);
		fabric_disconnect(&fabric->attempts[i].passive);
	}
	ck_assert(fabric_run(fabric, LONG_ENOUGH));
	ck_assert_uint_eq(fabric_state_left(fabric), 0);
	ck_assert_uint_eq(fabric->faults, 0);
	fabric_free(fabric);
}

static void use_infiniband(void)
{
	fabric_free(fabric);
	make_fabric(true);
}

static void start_connects(size_t count)
{
	for (size_t i = 0; i < count; i++)
		fabric_connect(fabric, i, 0, 1);
	fabric_run(fabric, A_WHILE);
}

static void assert_connected_once(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		ck_assert_uint_eq(attempt[i].requests, 1);
		ck_assert_uint_eq(attempt[i].active.events[UCM_ESTABLISHED], 1);
		ck_assert_uint_eq(attempt[i].passive.events[UCM_ESTABLISHED], 1);
	}
}

static void replay_log(void)
{
	for (size_t i = 0, count = logged; i < count; i++) {
		bool to_server = log_messages[i].dest_port == log_messages[0].dest_port;

		fabric_inject(to_server ? client : server, to_server ? server : client,
			      &log_messages[i]);
	}
	fabric_run(fabric, A_WHILE);
}

START_TEST(a_clean_exchange_has_the_fields_that_peers_match_on)
{
	const unsigned ops[] = { WIRE_REQ, WIRE_REP, WIRE_RTU, WIRE_DREQ, WIRE_DREP };
	const struct wire_message *request = &log_messages[0];
	const struct wire_message *reply = &log_messages[1];

	use_infiniband();
	start_connects(1);
	fabric_disconnect(&attempt->active);
	fabric_run(fabric, A_WHILE);

	ck_assert_uint_eq(logged, ARRAY_SIZE(ops));
	ck_assert(request->source_port && request->source_id && !request->dest_id);
	ck_assert(reply->source_id);
	for (size_t i = 1; i < ARRAY_SIZE(ops); i++) {
		const struct wire_message *message = &log_messages[i];
		bool active = ops[i] == WIRE_RTU || ops[i] == WIRE_DREQ;
		const struct wire_message *own = active ? request : reply;
		const struct wire_message *other = active ? reply : request;

		ck_assert_uint_eq(message->op, ops[i]);
		ck_assert_uint_eq(message->source_port, other->dest_port);
		ck_assert_uint_eq(message->dest_port, other->source_port);
		ck_assert_uint_eq(message->source_id, own->source_id);
		ck_assert_uint_eq(message->dest_id, other->source_id);
		ck_assert_uint_eq(message->dest.qpn, other->source.qpn);
		ck_assert(message->source_qpn == 17 && message->dest_qpn == 17);
		ck_assert_uint_eq(message->retransmissions, 0);
		ck_assert_int_eq(message->size != 0, ops[i] == WIRE_REP);
	}
}
END_TEST

START_TEST(no_timer_runs_while_connected)
{
	start_connects(BURST);
	assert_connected_once(BURST);
	ck_assert_int_eq(ucm_machine_deadline(&client->machine), DAPL_NEVER);
	ck_assert_int_eq(ucm_machine_deadline(&server->machine), DAPL_NEVER);
}
END_TEST

static const unsigned burst_ops[] = { WIRE_REQ, WIRE_REP, WIRE_RTU, WIRE_DREQ, WIRE_DREP };
static const unsigned burst_losses[][2] = { { 17, 17 }, { 1, BURST }, { 11, BURST } };

/* Each op, with one, all or the later ones lost, with a deep send queue and with a shallow one. */
START_TEST(a_burst_recovers)
{
	const unsigned *loss = burst_losses[_i % 3];
	unsigned op = burst_ops[_i / 3 % 5];
	bool shallow = _i >= 15;

	fabric->send_depth = shallow ? 3 : 128;
	lose(op, loss[0], loss[1]);
	start_connects(BURST);
	assert_connected_once(BURST);
	for (size_t i = 0; i < BURST; i++)
		fabric_disconnect(&attempt[i].active);
	fabric_run(fabric, A_WHILE);

	for (size_t i = 0; i < BURST; i++)
		ck_assert_uint_eq(attempt[i].passive.events[UCM_DISCONNECTED], 1);
	ck_assert(ucm_machine_settled(&client->machine));
	ck_assert_int_eq(fabric->full_queues != 0, shallow);
	ck_assert_uint_ge(fabric->sent[op], BURST + loss[1] - loss[0] + 1);
	/* What got through is not sent again. */
	if (op == WIRE_REQ)
		ck_assert_uint_eq(fabric->sent[op], BURST + loss[1] - loss[0] + 1);
}
END_TEST

START_TEST(copies_and_late_packets_change_nothing)
{
	attempt->datagram = _i;
	fabric->copy_percent = 100;
	start_connects(1);
	replay_log();
	fabric_disconnect(&attempt->passive);
	fabric_run(fabric, A_WHILE);
	replay_log();
	assert_connected_once(1);
	ck_assert_uint_eq(attempt->active.events[UCM_DISCONNECTED], !attempt->datagram);
	ck_assert_int_eq(fabric->sent[WIRE_DREQ] != 0, !attempt->datagram);
	ck_assert_uint_gt(server->counters[DCNT_IA_CM_ERR_REQ_DUP], 0);
}
END_TEST

START_TEST(retries_back_off_with_jitter_and_count_up)
{
	int64_t delay = fabric->settings.ucm_rep_ms * DAPL_MS;
	unsigned jittered = 0;

	fabric->settings.ucm_backoff_percent = _i ? 300 : 100;
	lose(WIRE_REQ, 1, 300);
	fabric_connect(fabric, 0, 0, 1);
	ck_assert(fabric_run(fabric, 4 * LONG_ENOUGH));
	assert_connected_once(1);

	for (size_t i = 1; i <= 300; i++) {
		int64_t gap = log_times[i] - log_times[i - 1];

		ck_assert_int_ge(gap, delay);
		ck_assert_int_lt(gap, delay * 3 / 2);
		ck_assert_uint_eq(log_messages[i].retransmissions, DAPL_MIN(i, 255));
		jittered += gap != delay;
		delay = DAPL_MIN(delay * (_i ? 3 : 1), 4 * DAPL_SECOND);
	}
	ck_assert_uint_gt(jittered, 250);
}
END_TEST

START_TEST(a_lost_rejection_is_repeated_without_a_second_request)
{
	attempt->answer = _i ? ANSWER_REJECT : ANSWER_NO_LISTENER;
	lose(_i ? WIRE_REJ_USER : WIRE_REJ_CM, 1, 3);
	start_connects(1);
	ck_assert_uint_eq(attempt->requests, 1);
	ck_assert_uint_eq(attempt->active.events[_i ? UCM_REJECTED : UCM_REFUSED], 1);
	ck_assert_uint_eq(log_messages[1].source.qp_type, WIRE_QP_RC);
}
END_TEST

START_TEST(a_disconnect_that_overtakes_the_rtu_follows_an_established)
{
	attempt->disconnects_at_once = true;
	lose(WIRE_RTU, 1, 100);
	start_connects(1);
	assert_connected_once(1);
	ck_assert_uint_eq(attempt->passive.events[UCM_DISCONNECTED], 1);
}
END_TEST

START_TEST(a_freed_datagram_handshake_still_answers)
{
	attempt->datagram = true;
	lose(WIRE_RTU, 1, 4);
	start_connects(1);
	assert_connected_once(1);
}
END_TEST

/* This runs once with the cancellation delivered, and once with it lost. */
START_TEST(a_cancelled_request_never_connects)
{
	fabric->decision_time = 4 * A_WHILE;
	lose(WIRE_REJ_CM, 1, _i);
	start_connects(1);
	fabric_disconnect(&attempt->active);
	fabric_run(fabric, LONG_ENOUGH);
	ck_assert_uint_eq(attempt->passive.events[UCM_ESTABLISHED], 0);
	ck_assert_uint_eq(attempt->passive.events[UCM_DISCONNECTED], 1);
}
END_TEST

START_TEST(a_peer_that_may_be_udapl_is_not_asked_to_wait)
{
	if (_i)
		use_infiniband();
	attempt->answer = ANSWER_NEVER;
	start_connects(1);
	ck_assert_uint_eq(attempt->requests, 1);
	ck_assert_int_eq(fabric->sent[WIRE_WAIT] != 0, !_i);
	ck_assert_int_eq(fabric->sent[WIRE_REQ] <= 4, !_i);
	ck_assert_int_eq(attempt->active.events[UCM_WAITING] != 0, !_i);
}
END_TEST

START_TEST(a_refusal_without_ids_is_understood)
{
	use_infiniband();
	lose(WIRE_REQ, 1, 100);
	start_connects(1);

	struct wire_message refusal = { .op = WIRE_REJ_CM,
					.source_port = log_messages[0].dest_port,
					.dest_port = log_messages[0].source_port,
					.dest_id = log_messages[0].source_id + 1,
					.source.qp_type = WIRE_QP_UD };

	fabric_inject(server, client, &refusal);
	ck_assert_uint_eq(attempt->active.events[UCM_REFUSED], 0);
	refusal.dest_id = 0;
	fabric_inject(server, client, &refusal);
	ck_assert_uint_eq(attempt->active.events[UCM_REFUSED], 1);
}
END_TEST

START_TEST(a_disconnect_gives_up_on_a_dead_peer)
{
	start_connects(1);
	lose(WIRE_DREQ, 1, 1000);
	fabric_disconnect(&attempt->active);
	ck_assert(!ucm_machine_settled(&client->machine));
	ck_assert(fabric_run(fabric, LONG_ENOUGH));
	ck_assert_uint_eq(fabric->sent[WIRE_DREQ], fabric->settings.ucm_dreq_retries + 1);
	ck_assert_uint_eq(client->machine.conn_count, 0);
}
END_TEST

START_TEST(ports_wrap_around_a_live_connection_and_timewait_is_bounded)
{
	start_connects(1);
	attempt[1].answer = ANSWER_NO_LISTENER;
	for (unsigned i = 1; i <= UCM_MAX_TIMEWAIT + 100; i++) {
		fabric_connect(fabric, 1, 0, 1);
		fabric_run(fabric, 200 * DAPL_US);
		if (attempt[1].active.events[UCM_REFUSED] != i)
			ck_abort_msg("attempt %u was not refused", i);
	}
	ck_assert_uint_eq(server->machine.conn_count, UCM_MAX_TIMEWAIT + 1);
	fabric_disconnect(&attempt->passive);
	fabric_run(fabric, A_WHILE);
	ck_assert_uint_eq(attempt->active.events[UCM_DISCONNECTED], 1);
}
END_TEST

TCase *machine_tests(void)
{
	TCase *tests = tcase_create("machine");

	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_clean_exchange_has_the_fields_that_peers_match_on);
	tcase_add_test(tests, no_timer_runs_while_connected);
	tcase_add_loop_test(tests, a_burst_recovers, 0, 30);
	tcase_add_loop_test(tests, copies_and_late_packets_change_nothing, 0, 2);
	tcase_add_loop_test(tests, retries_back_off_with_jitter_and_count_up, 0, 2);
	tcase_add_loop_test(tests, a_lost_rejection_is_repeated_without_a_second_request, 0, 2);
	tcase_add_test(tests, a_disconnect_that_overtakes_the_rtu_follows_an_established);
	tcase_add_test(tests, a_freed_datagram_handshake_still_answers);
	tcase_add_loop_test(tests, a_cancelled_request_never_connects, 0, 2);
	tcase_add_loop_test(tests, a_peer_that_may_be_udapl_is_not_asked_to_wait, 0, 2);
	tcase_add_test(tests, a_refusal_without_ids_is_understood);
	tcase_add_test(tests, a_disconnect_gives_up_on_a_dead_peer);
	tcase_add_test(tests, ports_wrap_around_a_live_connection_and_timewait_is_bounded);
	return tests;
}
