/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric's streams alone, on one libfabric provider: streams PROVIDER [TAGS]. Tests that need a
 * special setting run only if their tag is given. What shows through the DAT API is left to the
 * conformance and reliability suites.
 */
#include "echo.h"
#include "harness/entries.h"
#include "harness/peer.h"
#include "harness/runner.h"
#include "net/fabric/fabric.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

enum {
	MIB = 1 << 20,
	ENDLESS = 1 << 30,
	VICTIMS = 6,
};

/* The bystander's connection must work after every test. */
static struct peer peer, victims[VICTIMS], bystander_peer;
static struct conn conn, bystander;

static void open_fabric(void)
{
	ck_assert_uint_eq(try_open(provider, NULL), DAT_SUCCESS);
}

static void set_up(void)
{
	peer = start_peer();
	bystander_peer = start_peer();
	open_fabric();
	open_conn(&bystander, bystander_peer);
	exchange(&bystander, 100);
}

static void set_up_victims(void)
{
	for (size_t i = 0; i < VICTIMS; i++)
		victims[i] = start_peer();
	set_up();
}

static void tear_down(void)
{
	exchange(&bystander, MIB);
	fabric_stream_close(bystander.stream);
	fabric_close(ours);
}

/* rxd cannot reach a new peer at an old address, which must be an error and not a stall. */
static void visit(struct peer host)
{
	begin_conn(&conn, host);

	int error = fabric_stream_join(conn.stream, &conn.peer_name);

	if (error != EADDRINUSE || ours->info->ep_attr->protocol != FI_PROTO_RXD) {
		ck_assert_int_eq(error, 0);
		exchange(&conn, 20000);
	}
	fabric_stream_close(conn.stream);
}

START_TEST(random_traffic_arrives_whole_and_in_order)
{
	struct conn conns[6];

	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		open_conn(&conns[i], peer);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++)
		start_writing(&conns[i], 4 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(conns); i++) {
		exchange(&conns[i], 1);
		fabric_stream_close(conns[i].stream);
	}
}
END_TEST

START_TEST(a_stream_that_is_not_read_stops_its_writer_and_no_other)
{
	struct conn deaf[6];

	for (size_t i = 0; i < ARRAY_SIZE(deaf); i++) {
		open_conn(&deaf[i], peer);
		deaf[i].deaf = true;
		start_writing(&deaf[i], 2 * MIB);
	}
	open_conn(&conn, peer);
	exchange(&conn, 8 * MIB);
	fabric_stream_close(conn.stream);
	for (size_t i = 0; i < ARRAY_SIZE(deaf); i++) {
		/* A window each way, and what the peer has in hand. */
		ck_assert_uint_le(deaf[i].written, 2UL * FABRIC_WINDOW_BYTES + 40000);
		deaf[i].deaf = false;
		exchange(&deaf[i], 1);
		fabric_stream_close(deaf[i].stream);
	}
}
END_TEST

START_TEST(a_stream_keeps_what_arrives_before_it_is_joined)
{
	struct conn early = { .deaf = true }, late = { .deaf = true };
	struct fabric_stream_name early_name, late_name;
	char text[8] = "";

	ck_assert_int_eq(fabric_stream_open(ours, &early, &early.stream, &early_name), 0);
	ck_assert_int_eq(fabric_stream_open(ours, &late, &late.stream, &late_name), 0);
	ck_assert_int_eq(fabric_stream_join(early.stream, &late_name), 0);
	ck_assert_int_eq(fabric_stream_write(early.stream, &(struct iovec){ "hello", 5 }, 1), 5);
	for (void *owner = NULL; owner != &late;)
		fabric_poll(ours, true, &owner, 1);
	ck_assert_int_eq(fabric_stream_join(late.stream, &early_name), 0);
	ck_assert_int_eq(fabric_stream_read(late.stream, &(struct iovec){ text, 7 }, 1), 5);
	ck_assert_str_eq(text, "hello");
	fabric_stream_close(early.stream);
	fabric_stream_close(late.stream);
}
END_TEST

START_TEST(closed_streams_give_their_buffers_back)
{
	size_t first = 0;

	for (int i = 0; i < 40; i++) {
		open_conn(&conn, peer);
		start_writing(&conn, ENDLESS);
		exchange(&bystander, 100000);
		fabric_stream_close(conn.stream);
		hang_up(peer, false);
		first = first ?: ours->pool_size;
	}
	ck_assert_uint_le(ours->pool_size, first + 2UL * FABRIC_RECEIVES);
	ck_assert_uint_le(ours->sends, FABRIC_PEER_SENDS);
}
END_TEST

/* The rewind repeats a message that has been read, and the leap goes beyond the window. */
START_TEST(a_message_out_of_sequence_ends_only_its_stream)
{
	open_conn(&conn, peer);
	exchange(&conn, 1);
	conn.stream->read += _i ? 1 : -ours->window;
	conn.stream->credited = conn.stream->read;
	start_writing(&conn, 1);
	await_echo(&conn);
	ck_assert_int_eq(conn.error, EPROTO);
	fabric_stream_close(conn.stream);
}
END_TEST

START_TEST(a_name_of_another_kind_is_refused)
{
	static const size_t fields[] = { offsetof(struct fabric_name, protocol),
					 offsetof(struct fabric_name, address_format),
					 offsetof(struct fabric_name, address_size) + 3 };

	begin_conn(&conn, peer);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		struct fabric_stream_name name = conn.peer_name;

		name.bytes[fields[i]] ^= 0x40;
		ck_assert_int_eq(fabric_stream_join(conn.stream, &name), EPROTO);
	}
	fabric_stream_close(conn.stream);
}
END_TEST

/* The first bit of _i is whether the peer dies, and the second whether that is before our join. */
START_TEST(a_peer_that_stops_or_dies_as_it_connects_harms_no_other)
{
	int error = 0;

	(_i & 2 ? begin_conn : open_conn)(&conn, peer);
	(_i & 1 ? kill_peer : stop_peer)(peer);
	if (_i & 2)
		error = fabric_stream_join(conn.stream, &conn.peer_name);
	if (!error)
		start_writing(&conn, ENDLESS);
	exchange(&bystander, MIB);
	ck_assert_uint_eq(conn.read, 0);
	fabric_stream_close(conn.stream);
	if (!(_i & 1)) {
		kill(peer.pid, SIGCONT);
		visit(peer);
	}
}
END_TEST

START_TEST(a_peer_that_freezes_holds_up_no_other_and_can_go_on)
{
	static struct conn conns[64];
	/* libpsm2 waits inside a send once 256 packets are queued for a peer on this host. */
	size_t count = strcmp(provider, "psm2") ? ARRAY_SIZE(conns) : 6;

	for (size_t i = 0; i < count; i++) {
		open_conn(&conns[i], peer);
		exchange(&conns[i], 1);
	}
	stop_peer(peer);
	for (size_t i = 0; i < count; i++)
		start_writing(&conns[i], MIB / 2);
	exchange(&bystander, 4 * MIB);
	for (size_t i = 0; i < count; i += 2)
		fabric_stream_close(conns[i].stream);
	exchange(&bystander, MIB);
	kill(peer.pid, SIGCONT);
	for (size_t i = 1; i < count; i += 2) {
		exchange(&conns[i], 1);
		fabric_stream_close(conns[i].stream);
	}
}
END_TEST

/* On psm2 each takes the address of the last. */
START_TEST(peers_that_die_in_mid_stream_harm_no_other)
{
	for (size_t i = 0; i < VICTIMS; i++) {
		(i % 2 ? accept_conn : open_conn)(&conn, victims[i]);
		exchange(&conn, 100000);
		start_writing(&conn, ENDLESS);
		exchange(&bystander, 100000 * (i + 1));
		kill_peer(victims[i]);
		exchange(&bystander, MIB);
		fabric_stream_close(conn.stream);
	}
}
END_TEST

/* The others have one process, and so on some providers one address. */
START_TEST(a_peer_comes_back_after_many_others)
{
	visit(peer);
	hang_up(peer, false);
	for (int i = 0; i < (_i ? 260 : 12); i++) {
		visit(victims[0]);
		hang_up(victims[0], true);
	}
	visit(peer);
}
END_TEST

START_TEST(a_send_that_fails_later_fails_its_stream)
{
	peer = start_peer();
	open_fabric();
	open_conn(&conn, peer);
	start_writing(&conn, 1);
	await_echo(&conn);
	ck_assert_int_eq(conn.error, EHOSTUNREACH);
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
	open_fabric();
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		ck_assert(signal(signals[i], SIG_DFL) == on_signal);
	ck_assert_int_eq(sched_getaffinity(0, sizeof(after), &after), 0);
	ck_assert(CPU_EQUAL(&before, &after));
	fabric_close(ours);
}
END_TEST

START_TEST(a_fabric_that_has_had_no_streams_never_wakes)
{
	void *owner;

	open_fabric();
	/* A provider's descriptor may start out readable. */
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_eq(fabric_poll(ours, true, &owner, 1), 0);
		fabric_arm(ours);
	}
	ck_assert_int_eq(poll(&(struct pollfd){ wake_fd, POLLIN, 0 }, 1, 50), 0);
	fabric_close(ours);
}
END_TEST

START_TEST(an_absent_fabric_fails_the_open)
{
	static const char *const names[] = { "no-such-fabric", "", "^efa", "tcp;nothing" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ck_assert_uint_eq(try_open(names[i], NULL), DAPL_OPEN_NO_DEVICE);
	ck_assert_uint_eq(try_open(provider, "no-such-domain"), DAPL_OPEN_NO_DEVICE);
}
END_TEST

START_TEST(a_layer_does_not_stand_in_for_a_native_provider)
{
	ck_assert_uint_eq(try_open("psm2", NULL), DAPL_OPEN_NO_DEVICE);
	ck_assert_uint_eq(try_open("psm2;ofi_rxd", NULL), DAT_SUCCESS);
}
END_TEST

static void expect_domain(const char *asked, const char *expected)
{
	ck_assert_uint_eq(try_open(provider, asked), DAT_SUCCESS);
	ck_assert_str_eq(ours->info->domain_attr->name, expected);
	fabric_close(ours);
}

static void place_card(int card, unsigned node)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/0000:00:%02x.0/numa_node", card);

	FILE *file = fopen(path, "w");

	ck_assert(file && fprintf(file, "%u\n", node) > 0 && !fclose(file));
}

/* common.bash makes the mock's two cards, and a folder that stands in for sysfs. */
START_TEST(the_card_is_the_named_one_or_else_a_near_one)
{
	static const char *const domains[] = { "efa0-rdm", "efa1-rdm" };
	unsigned cpu, node;
	cpu_set_t one;

	ck_assert_int_eq(syscall(SYS_getcpu, &cpu, &node, NULL), 0);
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	for (int near = 0; near < 2; near++) {
		place_card(near, node);
		place_card(!near, node + 1);
		expect_domain(NULL, domains[near]);
		expect_domain(domains[!near], domains[!near]);
	}
	place_card(0, node);
	expect_domain(NULL, domains[cpu % 2]);
}
END_TEST

/* Whatever the limit, either the open fails or the fabric works. */
START_TEST(a_lack_of_locked_memory_fails_the_open)
{
	DAT_RETURN ret = DAPL_NO_MEMORY;

	peer = start_peer();
	setenv("EFA_MOCK_LOCKED_KIB", "64", 1);
	ck_assert_uint_eq(try_open(provider, NULL), DAPL_NO_MEMORY);
	for (int kib = 1024; ret == DAPL_NO_MEMORY && kib < MIB; kib += 1024) {
		char text[16];

		snprintf(text, sizeof(text), "%d", kib);
		setenv("EFA_MOCK_LOCKED_KIB", text, 1);
		ret = try_open(provider, NULL);
	}
	ck_assert_uint_eq(ret, DAT_SUCCESS);
	open_conn(&conn, peer);
	exchange(&conn, MIB);
}
END_TEST

START_TEST(a_fork_is_survived_on_an_old_kernel)
{
	setenv("EFA_MOCK_OLD_KERNEL", "1", 1);
	ck_assert_uint_eq(try_open(provider, NULL), DAT_SUCCESS);
	ck_assert_ptr_null(getenv("FI_EFA_FORK_SAFE"));

	pid_t child = fork_child();

	if (!child)
		_exit(0);
	require_clean_exit(child);
}
END_TEST

START_TEST(an_open_starts_no_name_server)
{
	int threads = count_entries("/proc/self/task");

	open_fabric();
	ck_assert_int_eq(count_entries("/proc/self/task"), threads);
	ck_assert_ptr_null(getenv("FI_PSM2_NAME_SERVER"));
}
END_TEST

/* In the parent, so that each test need not do it again. */
static void load_libfabric(void)
{
	struct fabric_guard guard;

	fabric_guard_begin(&guard);
	fabric_library();
	fabric_guard_end(&guard);
}

static TCase *add_case(Suite *suite, const char *name, const char *tag, SFun begin)
{
	TCase *tcase = tcase_create(name);

	if (begin) {
		tcase_add_unchecked_fixture(tcase, load_libfabric, NULL);
		tcase_add_checked_fixture(tcase, begin, tear_down);
	}
	tcase_set_tags(tcase, tag);
	tcase_set_timeout(tcase, 120);
	suite_add_tcase(suite, tcase);
	return tcase;
}

int main(int argc, char **argv)
{
	if (argc < 2 || argc > 3) {
		fputs("usage: streams PROVIDER [TAGS]\n", stderr);
		return 2;
	}
	provider = argv[1];
	setenv("CK_INCLUDE_TAGS", argc == 3 ? argv[2] : "open traffic fates return", 1);

	Suite *suite = suite_create(provider);
	TCase *tcase = add_case(suite, "open", "open", NULL);

	/* These come first, so that each loads libfabric itself. */
	tcase_add_test(tcase, signal_handlers_and_affinity_stay_the_programs);
	tcase_add_test(tcase, a_fabric_that_has_had_no_streams_never_wakes);
	tcase_add_test(tcase, an_absent_fabric_fails_the_open);
	tcase_add_test(add_case(suite, "psm", "psm", NULL), an_open_starts_no_name_server);

	tcase = add_case(suite, "traffic", "traffic", set_up);
	tcase_add_test(tcase, random_traffic_arrives_whole_and_in_order);
	tcase_add_test(tcase, a_stream_that_is_not_read_stops_its_writer_and_no_other);
	tcase_add_test(tcase, a_stream_keeps_what_arrives_before_it_is_joined);
	tcase_add_test(tcase, closed_streams_give_their_buffers_back);
	tcase_add_loop_test(tcase, a_message_out_of_sequence_ends_only_its_stream, 0, 2);
	tcase_add_test(tcase, a_name_of_another_kind_is_refused);

	tcase = add_case(suite, "stops", "fates", set_up);
	tcase_add_loop_test(tcase, a_peer_that_stops_or_dies_as_it_connects_harms_no_other, 0, 4);
	tcase_add_test(tcase, a_peer_that_freezes_holds_up_no_other_and_can_go_on);
	tcase_add_test(add_case(suite, "deaths", "fates", set_up_victims),
		       peers_that_die_in_mid_stream_harm_no_other);
	tcase_add_loop_test(add_case(suite, "return", "return", set_up_victims),
			    a_peer_comes_back_after_many_others, 0, 1);
	tcase_add_loop_test(add_case(suite, "crowd", "crowd", set_up_victims),
			    a_peer_comes_back_after_many_others, 1, 2);

	tcase_add_test(add_case(suite, "unreachable", "unreachable", NULL),
		       a_send_that_fails_later_fails_its_stream);
	tcase_add_test(add_case(suite, "layered", "layered", NULL),
		       a_layer_does_not_stand_in_for_a_native_provider);
	tcase = add_case(suite, "cards", "cards", NULL);
	tcase_add_test(tcase, the_card_is_the_named_one_or_else_a_near_one);
	tcase_add_test(tcase, a_lack_of_locked_memory_fails_the_open);
	tcase_add_test(tcase, a_fork_is_survived_on_an_old_kernel);
	return run_suite(suite);
}
