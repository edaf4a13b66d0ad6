/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What is particular to the tcp adapter between real processes: peers that exit, die or stop, and
 * what it takes from the process. With --cut, the tests that take the loopback interface down,
 * which need a network namespace of their own.
 */
#include "conformance/fixture.h"
#include "harness/entries.h"
#include "harness/runner.h"

#include <check.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIMIT_MS 1000
#define LIMIT_TEXT "1000"
#define MORE_THAN_SOCKETS_HOLD (64 * MIB)

static struct side a, b;

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

/* Connects `a` to a process of its own, which posts one receive and then runs `rest`. */
static pid_t connect_to_child(void (*rest)(void))
{
	DAT_CONN_QUAL qualifier = 0;
	int ends[2];

	REQUIRE(pipe(ends) == 0);

	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		side_listen(&b);
		b.ep = make_ep(&b, usual_attr());
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 0));
		EQUAL(write(ends[1], &b.qualifier, sizeof(qualifier)), sizeof(qualifier));
		OK(dat_cr_accept(expect_request(&b), b.ep, 0, NULL));
		expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		rest();
		exit(0);
	}
	close(ends[1]);
	side_open(&a);
	a.ep = make_ep(&a, usual_attr());
	EQUAL(read(ends[0], &qualifier, sizeof(qualifier)), sizeof(qualifier));
	close(ends[0]);
	OK(dat_ep_connect(a.ep, a.limits.ia_address_ptr, qualifier, event_timeout, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	return child;
}

static void linger(void)
{
	pause();
}

static void stop(pid_t child)
{
	REQUIRE(kill(child, SIGSTOP) == 0 && waitpid(child, NULL, WUNTRACED) == child);
}

static void end(pid_t child)
{
	REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static void expect_flush(struct side *side, DAT_EVENT_NUMBER number, uint64_t request)
{
	expect_connection(side, side->ep, number);
	expect_status(side->recv_evd, DAT_DTO_ERR_FLUSHED, 0);
	if (request)
		expect_status(side->request_evd, DAT_DTO_ERR_FLUSHED, request);
}

static int orphan_pipe[2];

/* Leaves a process that has inherited all it can, and lasts until the test ends. */
static void fork_and_answer(void)
{
	char byte;

	close(orphan_pipe[1]);
	if (!fork())
		_exit((int)read(orphan_pipe[0], &byte, 1));
	OK(post(&b, DAT_DTO_SEND, 0, 8, 0));
	pause();
}

START_TEST(a_killed_peer_disconnects_though_its_child_lives)
{
	REQUIRE(pipe(orphan_pipe) == 0);

	pid_t child = connect_to_child(fork_and_answer);

	for (int i = 0; i < 2; i++) {
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));
		OK(post(&a, DAT_DTO_SEND, 8, 8, i));
	}
	expect_done(&a, DAT_DTO_RECEIVE, 8, 0);
	expect_done(&a, DAT_DTO_SEND, 8, 0);
	end(child);
	expect_flush(&a, DAT_CONNECTION_EVENT_DISCONNECTED, 1);
}

static void poll_for_message(void)
{
	poll_event(b.recv_evd);
}

START_TEST(a_peer_that_takes_a_message_and_exits_acknowledges_it)
{
	pid_t child = connect_to_child(poll_for_message);

	/* Writes keep its service thread out of the way, as in any busy program. */
	for (int i = 0; i < 100; i++) {
		OK(post_on(&a, (struct post){ .operation = DAT_DTO_RDMA_WRITE }));
		expect_done(&a, DAT_DTO_RDMA_WRITE, 0, 0);
	}
	OK(post(&a, DAT_DTO_SEND, 0, 8, 1));
	expect_done(&a, DAT_DTO_SEND, 8, 1);
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQUAL(waitpid(child, NULL, 0), child);
}

static void receive_then_send_and_die(void)
{
	poll_for_message();
	OK(post(&b, DAT_DTO_SEND, 0, 8, 0));
	raise(SIGKILL);
}

START_TEST(a_lone_post_has_left_when_the_call_returns)
{
	pid_t child = connect_to_child(receive_then_send_and_die);

	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(&a, DAT_DTO_SEND, 8, 8, 2));
	expect_done(&a, DAT_DTO_RECEIVE, 8, 1);
	EQUAL(waitpid(child, NULL, 0), child);
}

static void receive_then_send_many(void)
{
	poll_for_message();
	for (int i = 0; i < DEPTH; i++)
		OK(post(&b, DAT_DTO_SEND, 0, 8, i));
}

START_TEST(a_batch_leaves_at_exit)
{
	pid_t child = connect_to_child(receive_then_send_many);

	for (int i = 0; i < DEPTH; i++)
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, i));
	OK(post(&a, DAT_DTO_SEND, 8, 8, 0));
	for (int i = 0; i < DEPTH; i++)
		expect_done(&a, DAT_DTO_RECEIVE, 8, i);
	EQUAL(waitpid(child, NULL, 0), child);
}

enum {
	ROUNDS = 300
};

static void reply_to_all_but_the_last(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 0));
		poll_for_message();
		OK(post_flagged(&b, DAT_DTO_SEND, 8, 8, 0, DAT_COMPLETION_SUPPRESS_FLAG));
	}
	poll_for_message();
	_exit(0);
}

/* In a ping-pong the acknowledgement waits for a reply, and here none comes. */
START_TEST(the_last_send_of_a_ping_pong_succeeds_though_the_peer_calls__exit)
{
	pid_t child = connect_to_child(reply_to_all_but_the_last);

	for (int i = 0; i < ROUNDS; i++) {
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, i));
		OK(post(&a, DAT_DTO_SEND, 8, 8, i));
		EQUAL(DTO(poll_event(a.request_evd)).status, DAT_DTO_SUCCESS);
		EQUAL(DTO(poll_event(a.recv_evd)).status, DAT_DTO_SUCCESS);
	}
	OK(post(&a, DAT_DTO_SEND, 8, 8, ROUNDS));
	expect_done(&a, DAT_DTO_SEND, 8, ROUNDS);
	EQUAL(waitpid(child, NULL, 0), child);
}

static void become_datagram_peer(int ends[2])
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	side_listen(&b);
	EQUAL(write(ends[1], &b.qualifier, sizeof(b.qualifier)), sizeof(b.qualifier));
	OK(dat_cr_accept(ARRIVAL(next_event(b.cr_evd)).cr_handle, make_ep(&b, datagram_attr()), 0,
			 NULL));
	pause();
}

/* More is sent to the stopped peer than its sockets hold. */
START_TEST(a_stopped_peer_does_not_hold_up_datagrams_for_others)
{
	DAT_CONN_QUAL qualifier = 0;
	int ends[2];

	REQUIRE(pipe(ends) == 0);

	pid_t child = fork();

	if (!child)
		become_datagram_peer(ends);
	EQUAL(read(ends[0], &qualifier, sizeof(qualifier)), sizeof(qualifier));
	connect_datagram_pair(&a, &b);
	OK(dat_ep_connect(a.ep, a.limits.ia_address_ptr, qualifier, event_timeout, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	DAT_EVENT event = expect_event(a.connect_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
	DAT_IB_ADDR_HANDLE stopped = extension_of(&event).remote_ah;
	DAT_LMR_TRIPLET page = local_at(a.buffer, 0, 4 * KIB);

	stop(child);
	for (size_t i = 0; i < MORE_THAN_SOCKETS_HOLD / 4 / page.segment_length; i++) {
		OK(post(&b, DAT_DTO_RECEIVE, 0, GRH_SIZE + 8, i));
		OK(dat_ib_post_send_ud(a.ep, 1, &page, &stopped, cookie_of(i), 0));
		OK(post(&a, DAT_IB_DTO_SEND_UD, 0, 8, i));
		expect_status(a.request_evd, DAT_DTO_SUCCESS, i);
		expect_status(a.request_evd, DAT_DTO_SUCCESS, i);
		expect_status(b.recv_evd, DAT_DTO_SUCCESS, i);
	}
	end(child);
}

START_TEST(a_stopped_peer_breaks_a_connection_with_requests)
{
	setenv("DAPL_TCP_TIMEOUT_MS", LIMIT_TEXT, 1);

	pid_t child = connect_to_child(linger);

	stop(child);

	int64_t start = now_us();

	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));
	OK(post(&a, DAT_DTO_SEND, 8, 8, 1));
	expect_flush(&a, DAT_CONNECTION_EVENT_BROKEN, 1);
	REQUIRE(now_us() - start >= LIMIT_MS * MS / 2);
	end(child);
}

START_TEST(a_live_peer_may_keep_a_send_waiting_past_the_limit)
{
	setenv("DAPL_TCP_TIMEOUT_MS", LIMIT_TEXT, 1);
	connect_pair(&a, &b);
	OK(post(&a, DAT_DTO_SEND, 0, 8, 1));
	usleep(LIMIT_MS * MS * 3 / 2);
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 2));
	expect_done(&b, DAT_DTO_RECEIVE, 8, 2);
	expect_done(&a, DAT_DTO_SEND, 8, 1);
}

START_TEST(freeing_memory_in_mid_transfer_does_not_wait_for_the_peer)
{
	pid_t child = connect_to_child(linger);
	struct buffer *big = make_buffer(&a, MORE_THAN_SOCKETS_HOLD, EVERY_RIGHT);
	DAT_LMR_TRIPLET all = local_at(big, 0, big->size);

	stop(child);
	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));
	OK(post_on(&a, (struct post){ DAT_DTO_SEND, 1, &all, .cookie = 1 }));
	OK(dat_lmr_free(big->lmr));
	expect_flush(&a, DAT_CONNECTION_EVENT_BROKEN, 1);
	end(child);
}

/* Cuts a buffer at other places on each side. */
static void split(DAT_LMR_TRIPLET *iov, int count, const struct buffer *buffer, size_t step)
{
	for (int i = 0; i < count; i++)
		iov[i] = local_at(buffer, i * step, i < count - 1 ? step : buffer->size - i * step);
}

START_TEST(long_messages_survive_any_segments)
{
	static const size_t sizes[] = { 8 * KIB, 8 * KIB + 1, MIB + 64, MIB + 65, 3 * MIB + 7 };
	size_t size = sizes[_i];
	DAT_EP_ATTR attr = usual_attr();
	DAT_LMR_TRIPLET from[32], to[32];

	attr.max_recv_iov = attr.max_request_iov = COUNT_OF(from);
	side_open(&a);
	side_open(&b);
	a.ep = make_ep(&a, attr);
	b.ep = make_ep(&b, attr);
	connect_pair(&a, &b);

	struct buffer *source = make_buffer(&a, size, EVERY_RIGHT);
	struct buffer *sink = make_buffer(&b, size, EVERY_RIGHT);

	for (int count = 1; count <= COUNT_OF(from); count += 3) {
		int other = COUNT_OF(to) + 1 - count;

		fill(source->bytes, size, count);
		split(from, count, source, size / count);
		split(to, other, sink, size / other / 2 + 1);
		OK(post_on(&b, (struct post){ DAT_DTO_RECEIVE, other, to, .cookie = 1 }));
		OK(post_on(&a, (struct post){ DAT_DTO_SEND, count, from, .cookie = 2 }));
		expect_done(&b, DAT_DTO_RECEIVE, size, 1);
		expect_done(&a, DAT_DTO_SEND, size, 2);
		REQUIRE(holds(sink->bytes, size, count));
	}
}

START_TEST(many_connections_are_all_heard_and_leave_nothing)
{
	enum {
		CONNECTIONS = 200,
		STRIDE = 67
	};
	DAT_EVENT (*take)(DAT_EVD_HANDLE) = _i ? poll_event : next_event;
	DAT_EP_HANDLE ends[CONNECTIONS][2];

	connect_pair(&a, &b);

	int descriptors = count_entries("/proc/self/fd");

	for (int i = 0; i < CONNECTIONS; i++) {
		ends[i][0] = make_ep(&a, usual_attr());
		ends[i][1] = make_ep(&b, usual_attr());
		connect_eps(&a, ends[i][0], &b, ends[i][1]);
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		size_t length = i % 2 ? 8 : BUFFER_SIZE;

		a.ep = ends[i * STRIDE % CONNECTIONS][0];
		b.ep = ends[i * STRIDE % CONNECTIONS][1];
		OK(post(&b, DAT_DTO_RECEIVE, 0, length, i));
		OK(post(&a, DAT_DTO_SEND, 0, length, i));
		EQUAL(DTO(take(b.recv_evd)).transfered_length, length);
		EQUAL(DTO(take(a.request_evd)).status, DAT_DTO_SUCCESS);
		for (int polls = 0; polls < 100; polls++)
			expect_empty(b.recv_evd);
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		OK(dat_ep_free(ends[i][0]));
		expect_connection(&b, ends[i][1], DAT_CONNECTION_EVENT_DISCONNECTED);
	}
	/* Each EVD that a wait has slept on keeps one. */
	EVENTUALLY(count_entries("/proc/self/fd") <= descriptors + 5);
}

START_TEST(libfabric_is_not_loaded_or_heeded)
{
	setenv("FI_PROVIDER", "psm2", 1);
	connect_pair(&a, &b);
	exchange(&a, &b, 100);
	REQUIRE(!dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

START_TEST(a_listener_and_a_connection_take_one_descriptor_each)
{
	DAT_PSP_HANDLE psp;
	DAT_CONN_QUAL qualifier;

	connect_pair(&a, &b);

	int before = count_entries("/proc/self/fd");

	OK(dat_psp_create_any(b.ia, &qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
	for (int i = 0; i < 20; i++)
		connect_eps(&a, make_ep(&a, usual_attr()), &b, make_ep(&b, usual_attr()));

	/* Each of the three EVDs that a wait may have slept on since keeps one more. */
	int taken = count_entries("/proc/self/fd") - before;

	REQUIRE(taken >= 1 + 2 * 20 && taken <= 1 + 2 * 20 + 3);
}

static int count_inheritable(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += fcntl(fd, F_GETFD) == 0;
	return count;
}

START_TEST(no_descriptor_survives_exec)
{
	int before = count_inheritable();

	connect_pair(&a, &b);
	EQUAL(count_inheritable(), before);
}

static void read_text(const char *directory, const char *name, char *text, int size)
{
	char path[64];

	snprintf(path, sizeof(path), "%s/%s", directory, name);

	FILE *file = fopen(path, "r");

	REQUIRE(file && fgets(text, size, file));
	fclose(file);
}

/* The processor time of the adapters' threads, in nanoseconds. A sanitizer may have others. */
static int64_t service_time(void)
{
	int64_t total = 0;
	glob_t found;

	REQUIRE(glob("/proc/self/task/*", 0, NULL, &found) == 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char name[16] = "", times[64] = "";

		read_text(found.gl_pathv[i], "comm", name, sizeof(name));
		if (strcmp(name, "dapl\n") != 0)
			continue;
		read_text(found.gl_pathv[i], "schedstat", times, sizeof(times));
		total += strtoll(times, NULL, 10);
	}
	globfree(&found);
	REQUIRE(total > 0);
	return total;
}

static bool stays_asleep(void)
{
	int64_t before = service_time();

	usleep(300 * MS);
	return service_time() == before;
}

START_TEST(an_idle_adapter_sleeps)
{
	setenv("DAPL_TCP_TIMEOUT_MS", LIMIT_TEXT, 1);
	connect_pair(&a, &b);
	exchange(&a, &b, 20000);
	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));
	EVENTUALLY(stays_asleep());
}

static bool has_ipv6(void)
{
	struct sockaddr_in6 loopback = { .sin6_family = AF_INET6,
					 .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	int fd = socket(AF_INET6, SOCK_STREAM, 0);
	bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&loopback, sizeof(loopback)) == 0;

	if (fd >= 0)
		close(fd);
	return bound;
}

START_TEST(ipv6_works)
{
	ia_name = "tcp6";
	connect_pair(&a, &b);
	EQUAL(a.limits.ia_address_ptr->sa_family, AF_INET6);
	exchange(&a, &b, 100);
}

static void set_loopback(bool up)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = up ? IFF_UP : 0 };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	REQUIRE(ioctl(fd, SIOCSIFFLAGS, &request) == 0);
	close(fd);
}

/* One side has a request outstanding, and the other only a receive. */
START_TEST(a_cut_link_breaks_both_ends)
{
	setenv("DAPL_TCP_TIMEOUT_MS", LIMIT_TEXT, 1);
	set_loopback(true);
	connect_pair(&a, &b);
	exchange(&a, &b, 100);
	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 0));
	set_loopback(false);
	OK(post(&a, _i ? DAT_DTO_RDMA_READ : DAT_DTO_SEND, 0, BUFFER_SIZE, 1));
	expect_flush(&a, DAT_CONNECTION_EVENT_BROKEN, 1);
	expect_flush(&b, DAT_CONNECTION_EVENT_BROKEN, 0);

	set_loopback(true);
	reconnect_pair(&a, &b);
	exchange(&a, &b, 100);
}

static void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_killed_peer_disconnects_though_its_child_lives);
	tcase_add_test(tests, a_peer_that_takes_a_message_and_exits_acknowledges_it);
	tcase_add_test(tests, a_lone_post_has_left_when_the_call_returns);
	tcase_add_test(tests, a_batch_leaves_at_exit);
	tcase_add_test(tests, the_last_send_of_a_ping_pong_succeeds_though_the_peer_calls__exit);
	tcase_add_test(tests, a_stopped_peer_does_not_hold_up_datagrams_for_others);
	tcase_add_test(tests, a_stopped_peer_breaks_a_connection_with_requests);
	tcase_add_test(tests, a_live_peer_may_keep_a_send_waiting_past_the_limit);
	tcase_add_test(tests, freeing_memory_in_mid_transfer_does_not_wait_for_the_peer);
	tcase_add_loop_test(tests, long_messages_survive_any_segments, 0, 5);
	tcase_add_loop_test(tests, many_connections_are_all_heard_and_leave_nothing, 0, 2);
	tcase_add_test(tests, libfabric_is_not_loaded_or_heeded);
	tcase_add_test(tests, a_listener_and_a_connection_take_one_descriptor_each);
	tcase_add_test(tests, no_descriptor_survives_exec);
	tcase_add_test(tests, an_idle_adapter_sleeps);
	if (has_ipv6())
		tcase_add_test(tests, ipv6_works);
}

int main(int argc, char **argv)
{
	Suite *suite = suite_create("net");
	TCase *tests = tcase_create("network");

	/* Well short of the default limits, so that a setting that is ignored shows. */
	event_timeout = 8000 * MS;
	ia_name = "tcp";
	tcase_set_timeout(tests, 60);
	tcase_add_checked_fixture(tests, NULL, close_sides);
	if (argc > 1 && strcmp(argv[1], "--cut") == 0)
		tcase_add_loop_test(tests, a_cut_link_breaks_both_ends, 0, 2);
	else
		add_tests(tests);
	suite_add_tcase(suite, tests);
	return run_suite(suite);
}
