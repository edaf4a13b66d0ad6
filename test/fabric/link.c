/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric link alone, on one libfabric provider: link FABRIC [TEST_CASE]. What shows through the
 * DAT API is left to the conformance and reliability suites.
 */
#include "engine.h"
#include "harness/runner.h"

#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct step small = { .bytes = 40 };
static const struct step one_piece = { 40, FABRIC_PIECE_SIZE, 1, 1 };

/* x and y are the ends of the channel under test. Its neighbour joins the same two links. */
static struct net_link *a, *b;
static struct net_conn x, y, x_neighbour, y_neighbour;

static void exchange(struct net_conn *on_a, struct net_conn *on_b)
{
	static const struct step steps[] = { { .bytes = 100 }, { 40, 100000, 2, 3 } };

	play(on_a, on_b, steps, ARRAY_SIZE(steps));
	play(on_b, on_a, steps, ARRAY_SIZE(steps));
	RUN_UNTIL(a, b, done(&on_a->in) && done(&on_b->in) && done(&on_a->out) && done(&on_b->out));
}

static void set_up(void)
{
	a = open_link();
	b = open_link();
	connect_pair(a, &x, b, &y);
	connect_pair(a, &x_neighbour, b, &y_neighbour);
	exchange(&x_neighbour, &y_neighbour);
}

static void tear_down(void)
{
	close_conn(&x);
	close_conn(&y);
	close_conn(&x_neighbour);
	close_conn(&y_neighbour);
	a->ops->close(a);
	b->ops->close(b);
}

static struct fabric_channel *inside(const struct net_conn *conn)
{
	return fabric_channel_of(conn->channel);
}

/* Lets one link do all that it can while the other is frozen. */
static void run_alone(struct net_link *link)
{
	for (int i = 0; i < 1000; i++)
		link->ops->poll(link, true);
}

static uint32_t random_size(unsigned *seed, unsigned bits)
{
	return 1 + rand_r(seed) % (2U << rand_r(seed) % bits);
}

static void make_steps(struct step *steps, size_t count, unsigned seed)
{
	for (size_t i = 0; i < count; i++) {
		steps[i] = (struct step){ .bytes = random_size(&seed, 16) };
		if (rand_r(&seed) % 8)
			continue;
		steps[i].body = random_size(&seed, 19);
		steps[i].send_segments = random_size(&seed, 5);
		steps[i].receive_segments = random_size(&seed, 5) - 1;
	}
}

START_TEST(random_traffic_arrives_whole_and_in_order)
{
	static struct step steps[4][250];
	struct net_conn *ends[] = { &x, &y, &x_neighbour, &y_neighbour };

	for (unsigned i = 0; i < 4; i++) {
		make_steps(steps[i], ARRAY_SIZE(steps[i]), i + 1);
		play(ends[i], ends[i ^ 1], steps[i], ARRAY_SIZE(steps[i]));
	}
	for (unsigned i = 0; i < 4; i++)
		RUN_UNTIL(a, b, done(&ends[i]->in) && done(&ends[i]->out));
}
END_TEST

START_TEST(a_body_may_be_longer_than_a_piece)
{
	const struct step step = { 40, FABRIC_PIECE_SIZE + 1, 1, 1 };

	play(&x, &y, &step, 1);
	RUN_UNTIL(a, b, done(&x.out) && done(&y.in));
}
END_TEST

START_TEST(sequence_numbers_wrap)
{
	static struct step steps[200];

	inside(&x)->sent = inside(&x)->acked = UINT16_MAX - 50;
	inside(&y)->consumed = inside(&y)->credited = UINT16_MAX - 50;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		steps[i] = small;
	play(&x, &y, steps, ARRAY_SIZE(steps));
	RUN_UNTIL(a, b, done(&y.in));
}
END_TEST

START_TEST(a_channel_keeps_input_until_it_starts_and_blocks_no_other)
{
	const struct step step = { .bytes = 2 * FABRIC_RING * FABRIC_MESSAGE_SIZE };
	struct net_conn early[6], late[6]; /* together they fill more than the posted receives */

	for (size_t i = 0; i < ARRAY_SIZE(early); i++) {
		open_pair(a, &early[i], b, &late[i]);
		start(&early[i], &late[i]);
		play(&early[i], &late[i], &step, 1);
		ck_assert(early[i].blocked);
	}
	exchange(&x, &y);
	for (size_t i = 0; i < ARRAY_SIZE(early); i++) {
		ck_assert_uint_eq(late[i].in.offset, 0);
		start(&late[i], &early[i]);
		RUN_UNTIL(a, b, done(&late[i].in));
		close_conn(&early[i]);
		close_conn(&late[i]);
	}
}
END_TEST

START_TEST(the_end_follows_the_last_bytes)
{
	static struct step steps[FABRIC_WINDOW];

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		steps[i] = small;
	play(&x, &y, steps, ARRAY_SIZE(steps));
	ck_assert(done(&x.out));
	stop(&x);
	RUN_UNTIL(a, b, y.ended);
	ck_assert(done(&y.in));
	ck_assert_int_eq(y.how, NET_END_CLOSED);
}
END_TEST

START_TEST(a_sender_stops_before_its_frozen_peer_has_seen_the_body)
{
	play(&x, &y, &one_piece, 1);
	stop(&x);
	free(x.out.memory);
	x.out.memory = NULL;
	RUN_UNTIL(a, b, y.ended);
	ck_assert(!done(&y.in));
	exchange(&x_neighbour, &y_neighbour);
}
END_TEST

/* Takes the memory of y's body back, lets `a` run again, and checks that nothing writes to it. */
#define EXPECT_NO_LATE_WRITE(until)                                                                \
	do {                                                                                       \
		memset(y.in.memory, 0, one_piece.body);                                            \
		RUN_UNTIL(a, b, until);                                                            \
		ck_assert(!y.in.memory[0] &&                                                       \
			  !memcmp(y.in.memory, y.in.memory + 1, one_piece.body - 1));              \
	} while (0)

/* Runs until y has asked for the first piece, and x has not heard of that. */
static void clear_first_piece(void)
{
	play(&x, &y, &one_piece, 1);
	run_alone(a);
	RUN_UNTIL(b, NULL, inside(&y)->rx.posted);
	run_alone(b);
}

START_TEST(a_receiver_stops_before_its_frozen_peer_has_sent_the_body)
{
	clear_first_piece();
	stop(&y);
	/* The sender's piece must complete, or its stop() would wait for it. */
	x.outlive_end = true;
	EXPECT_NO_LATE_WRITE(x.ended && !inside(&x)->tx.posted);
	exchange(&x_neighbour, &y_neighbour);
}
END_TEST

/* rxm sends a long piece only when the receiver reads it, so this leaves it half done. */
static void freeze_sender_in_mid_piece(void)
{
	clear_first_piece();
	RUN_UNTIL(a, NULL, inside(&x)->tx.posted);
	run_alone(b);
	ck_assert(inside(&y)->rx.posted);
}

static void hang_up(struct net_conn *conn)
{
	close(conn->socket);
	conn->socket = -1;
}

START_TEST(a_peer_frozen_in_mid_piece_resets_the_endpoint)
{
	struct net_conn new_x, new_y;

	freeze_sender_in_mid_piece();
	stop(&y);
	hang_up(&y);
	EXPECT_NO_LATE_WRITE(y_neighbour.ended);
	ck_assert_int_eq(y_neighbour.how, NET_END_ERROR);

	connect_pair(a, &new_x, b, &new_y);
	exchange(&new_x, &new_y);
	close_conn(&new_x);
	close_conn(&new_y);
}
END_TEST

START_TEST(a_peer_that_dies_in_mid_piece_harms_no_other_channel)
{
	freeze_sender_in_mid_piece();
	hang_up(&x);
	stop(&y);
	exchange(&x_neighbour, &y_neighbour);
}
END_TEST

START_TEST(bad_messages_end_only_their_channel)
{
	const struct fabric_clearance clearance = { .size = htole32(8) };
	struct fabric_channel *channel = inside(&x);

	switch (_i) {
	case 0:
		fabric_send_message(channel, 99, NULL, 0);
		break;
	case 1: /* there is no body to clear or skip */
		fabric_send_message(channel, FABRIC_CLEAR_TO_SEND, &clearance, sizeof(clearance));
		break;
	case 2:
		fabric_send_message(channel, FABRIC_SKIP, NULL, 0);
		break;
	case 3:
		fabric_send_message(channel, FABRIC_CLEAR_TO_SEND, &clearance, 1);
		break;
	case 4: /* beyond the window */
		channel->sent += FABRIC_RING;
		fabric_send_message(channel, FABRIC_DATA, NULL, 0);
		break;
	default: /* the same number twice */
		for (int i = 0; i < 2; i++) {
			channel->sent = 5;
			fabric_send_message(channel, FABRIC_DATA, NULL, 0);
		}
	}
	RUN_UNTIL(a, b, y.ended);
	ck_assert_int_eq(y.how, NET_END_ERROR);
	exchange(&x_neighbour, &y_neighbour);
}
END_TEST

START_TEST(a_message_for_no_channel_is_dropped)
{
	inside(&x)->peer_id ^= UINT64_C(1) << 40;
	fabric_send_message(inside(&x), 99, NULL, 0);
	inside(&x)->peer_id ^= UINT64_C(1) << 40;
	exchange(&x, &y);
}
END_TEST

START_TEST(bad_names_are_refused)
{
	struct net_conn p, q;

	open_pair(a, &p, b, &q);

	struct net_channel_name names[] = { q.name, q.name, q.name, q.name, q.name };

	names[0].size = 0;
	names[1].size = NET_MAX_CHANNEL_NAME;
	names[2].bytes[offsetof(struct fabric_name, protocol)] ^= 1;
	names[3].bytes[offsetof(struct fabric_name, address_format)] ^= 1;
	memset(&names[4].bytes[offsetof(struct fabric_name, max_message_size)], 0, 4);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_int_eq(a->ops->start(p.channel, &names[i]), EPROTO);
	close_conn(&p);
	close_conn(&q);
}
END_TEST

START_TEST(addresses_of_past_peers_do_not_pile_up)
{
	const size_t port =
		offsetof(struct fabric_name, address) + offsetof(struct sockaddr_in, sin_port);

	/* Nothing is sent to these ports. */
	for (uint16_t i = 1; i <= 600; i++) {
		struct net_conn p, q;

		open_pair(a, &p, b, &q);
		memcpy(&q.name.bytes[port], &(uint16_t){ htons(i) }, sizeof(i));
		start(&p, &q);
		close_conn(&p);
		close_conn(&q);
	}
	ck_assert_uint_le(fabric_link_of(a)->idle_peer_count, 256);
	exchange(&x, &y);
}
END_TEST

START_TEST(an_arrival_wakes_a_sleeper)
{
	struct pollfd readable = { b->fd, POLLIN, 0 };

	/* After a long pause, the timer that backs up the provider's descriptor is too far away. */
	run_alone(a);
	run_alone(b);
	b->ops->arm(b);
	fabric_link_of(b)->wait.last_active -= 60 * DAPL_SECOND;
	b->ops->arm(b);
	play(&x, &y, &small, 1);
	run_alone(a);
	ck_assert_int_eq(poll(&readable, 1, 500), 1);
	RUN_UNTIL(b, NULL, done(&y.in));
}
END_TEST

START_TEST(a_link_without_channels_never_wakes)
{
	struct net_link *link = open_link();
	struct pollfd readable = { link->fd, POLLIN, 0 };

	link->ops->poll(link, true);
	link->ops->arm(link);
	ck_assert_int_eq(poll(&readable, 1, 20), 0);
	link->ops->close(link);
}
END_TEST

static void on_signal(int number)
{
	(void)number;
}

START_TEST(signal_handlers_and_affinity_stay_the_programs)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT };
	cpu_set_t before, after;

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		signal(signals[i], on_signal);
	ck_assert_int_eq(sched_getaffinity(0, sizeof(before), &before), 0);

	struct net_link *link = open_link();

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		ck_assert(signal(signals[i], SIG_DFL) == on_signal);
	ck_assert_int_eq(sched_getaffinity(0, sizeof(after), &after), 0);
	ck_assert(CPU_EQUAL(&before, &after));
	link->ops->close(link);
}
END_TEST

START_TEST(an_absent_fabric_fails_the_open)
{
	static const char *const names[] = { "no-such-fabric", "", "^efa", "tcp;nothing" };
	struct net_link *link;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_uint_eq(try_open_link(names[i], &link), DAPL_OPEN_NO_DEVICE);
}
END_TEST

/* In the parent, so that each test need not do it again. */
static void load_libfabric(void)
{
	struct net_link *link;

	try_open_link("no-such-fabric", &link);
}

static TCase *add_case(Suite *suite, const char *name, bool connected)
{
	TCase *tcase = tcase_create(name);

	if (connected) {
		tcase_add_unchecked_fixture(tcase, load_libfabric, NULL);
		tcase_add_checked_fixture(tcase, set_up, tear_down);
	}
	tcase_set_timeout(tcase, 120);
	suite_add_tcase(suite, tcase);
	return tcase;
}

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 3) {
		fputs("usage: link FABRIC [open|traffic|stop|mid-piece|input]\n", stderr);
		return 2;
	}
	fabric_name = argv[1];
	if (argc == 3)
		setenv("CK_RUN_CASE", argv[2], 1);

	Suite *suite = suite_create(fabric_name);
	TCase *tcase = add_case(suite, "open", false);

	/* These come first, so that each loads libfabric itself. */
	tcase_add_test(tcase, signal_handlers_and_affinity_stay_the_programs);
	tcase_add_test(tcase, a_link_without_channels_never_wakes);
	tcase_add_test(tcase, an_absent_fabric_fails_the_open);

	tcase = add_case(suite, "traffic", true);
	tcase_add_test(tcase, random_traffic_arrives_whole_and_in_order);
	tcase_add_test(tcase, a_body_may_be_longer_than_a_piece);
	tcase_add_test(tcase, sequence_numbers_wrap);
	tcase_add_test(tcase, a_channel_keeps_input_until_it_starts_and_blocks_no_other);
	tcase_add_test(tcase, the_end_follows_the_last_bytes);
	tcase_add_test(tcase, an_arrival_wakes_a_sleeper);

	tcase = add_case(suite, "stop", true);
	tcase_add_test(tcase, a_sender_stops_before_its_frozen_peer_has_seen_the_body);
	tcase_add_test(tcase, a_receiver_stops_before_its_frozen_peer_has_sent_the_body);

	tcase = add_case(suite, "mid-piece", true);
	tcase_add_test(tcase, a_peer_frozen_in_mid_piece_resets_the_endpoint);
	tcase_add_test(tcase, a_peer_that_dies_in_mid_piece_harms_no_other_channel);

	tcase = add_case(suite, "input", true);
	tcase_add_loop_test(tcase, bad_messages_end_only_their_channel, 0, 6);
	tcase_add_test(tcase, a_message_for_no_channel_is_dropped);
	tcase_add_test(tcase, bad_names_are_refused);
	tcase_add_test(tcase, addresses_of_past_peers_do_not_pile_up);
	return run_suite(suite);
}
