/* SPDX-License-Identifier: BSD-2-Clause */
/* The start and the end of a connection on verbs, as one side sees them. The lab runs this. */
#include "harness/fixture.h"
#include "harness/runner.h"

#include <check.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* With the settings of hurry(), several probes are sent in this time, and could have failed. */
#define SEVERAL_PROBES (2000 * MS)

static struct side a, b;
static sem_t agent_entered, agent_may_leave;

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static void block(DAT_PVOID unused, DAT_EVD_HANDLE evd)
{
	(void)unused;
	(void)evd;
	sem_post(&agent_entered);
	sem_wait(&agent_may_leave);
}

/* An agent runs on the adapter's thread, so no handshake advances until it returns. */
static void hold_service_thread(struct side *side)
{
	DAT_CNO_HANDLE cno = NULL;
	DAT_EVD_HANDLE evd = NULL;

	sem_init(&agent_entered, 0, 0);
	sem_init(&agent_may_leave, 0, 0);
	OK(dat_cno_create(side->ia, (DAT_OS_WAIT_PROXY_AGENT){ NULL, block }, &cno));
	OK(dat_evd_create(side->ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
	OK(dat_evd_post_se(evd, &(DAT_EVENT){ .event_number = DAT_SOFTWARE_EVENT }));
	sem_wait(&agent_entered);
}

START_TEST(a_reply_is_taken_before_the_connection_is_announced)
{
	side_prepare(&a, &b, usual_attr());
	side_prepare(&b, &a, usual_attr());
	start_connect(a.ep, &b);

	DAT_CR_HANDLE request = expect_request(&b);

	FAILS(post(&a, DAT_DTO_RDMA_WRITE, 0, 8, 0), INVALID_STATE);
	hold_service_thread(&b);
	OK(dat_cr_accept(request, b.ep, 0, NULL));
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	fill(a.buffer->bytes, 8, 1);
	OK(post(&a, DAT_DTO_RDMA_WRITE, 0, 8, 1));
	EVENTUALLY(holds(b.buffer->bytes, 8, 1));

	fill(b.buffer->bytes + 8, 8, 2);

	DAT_RETURN replied = post(&b, DAT_DTO_RDMA_WRITE, 8, 8, 2);
	DAT_EP_STATE state = state_of(b.ep);

	sem_post(&agent_may_leave);
	EQUAL(state, DAT_EP_STATE_COMPLETION_PENDING);
	OK(replied);
	expect_done(&b, DAT_DTO_RDMA_WRITE, 8, 2);
	EVENTUALLY(holds(a.buffer->bytes + 8, 8, 2));
	expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
}
END_TEST

static void hurry(void)
{
	setenv("DAPL_KEEPALIVE_MS", "200", 1);
	setenv("DAPL_ACK_TIMER", "15", 1);
}

static void expect_no_line(void)
{
	if (*captured_stderr())
		FAIL("this was logged: %s", captured_stderr());
}

enum order {
	EXIT = 'x',
	DISCONNECT = 'd',
	SEND = 's',
};

static int orders;

static _Noreturn void be_peer(void)
{
	struct target target;
	char order = 0;

	side_prepare(&b, NULL, usual_attr());
	OK(post(&b, DAT_DTO_RECEIVE, 0, BUFFER_SIZE, 0));
	hear(orders, &target, sizeof(target));
	OK(connect_to_target(b.ep, &target, event_timeout));
	expect_connection(&b, b.ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	while (read(orders, &order, 1) == 1 && order != EXIT)
		OK(order == SEND ? post(&b, DAT_DTO_SEND, 0, 8, 0)
				 : dat_ep_disconnect(b.ep, DAT_CLOSE_ABRUPT_FLAG));
	exit(0);
}

static void tell_peer(enum order order)
{
	tell(orders, &(char){ order }, 1);
}

enum role {
	RECEIVER,
	RECEIVER_WITHOUT_REQUEST_EVD,
	TARGET_WITHOUT_EVDS,
	ROLES
};

/* Connects `a` with another process. Both log to what captured_stderr() reads. */
static pid_t start_peer(enum role role)
{
	DAT_EP_ATTR attr = usual_attr();

	hurry();
	capture_stderr();

	pid_t peer = fork_peer_with(&orders);

	if (!peer)
		be_peer();
	side_listen(&a);
	OK(dat_ep_create(a.ia, a.pz, role == TARGET_WITHOUT_EVDS ? NULL : a.recv_evd,
			 role == RECEIVER ? a.request_evd : NULL, a.connect_evd, &attr, &a.ep));
	if (role != TARGET_WITHOUT_EVDS)
		OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 0));

	struct target target = target_of(&a);

	tell(orders, &target, sizeof(target));
	accept_next(&a);
	return peer;
}

START_TEST(a_killed_peer_is_reported_to_a_side_that_sends_nothing)
{
	pid_t peer = start_peer(_i);
	char process[32];

	EQUAL(kill(peer, SIGKILL), 0);
	/* Only ucm has no kernel to speak for the dead. */
	expect_connection(&a, a.ep,
			  strcmp(ia_name, "ucm") == 0 ? DAT_CONNECTION_EVENT_BROKEN
						      : DAT_CONNECTION_EVENT_DISCONNECTED);
	if (_i != TARGET_WITHOUT_EVDS)
		expect_status(a.recv_evd, DAT_DTO_ERR_FLUSHED, 0);
	expect_empty(a.request_evd);

	/* On cma the kernel sends the same message, whatever became of the process. */
	if (strcmp(ia_name, "cma") == 0) {
		expect_no_line();
		return;
	}
	snprintf(process, sizeof(process), "process %d", peer);

	const char *line = captured_stderr();

	if (!strstr(line, process) || !strstr(line, "killed") || strchr(line, '\n')[1])
		FAIL("no single line names %s: %s", process, line);
}
END_TEST

START_TEST(the_mtu_is_not_blamed_once_a_long_message_has_passed)
{
	pid_t peer = start_peer(RECEIVER);

	OK(post(&a, DAT_DTO_SEND, 0, BUFFER_SIZE, 1));
	expect_done(&a, DAT_DTO_SEND, BUFFER_SIZE, 1);
	EQUAL(kill(peer, SIGKILL), 0);
	EQUAL(waitpid(peer, NULL, 0), peer);
	OK(post(&a, DAT_DTO_SEND, 0, BUFFER_SIZE, 2));
	expect_end(&a);
	REQUIRE(!strstr(captured_stderr(), "MTU"));
}
END_TEST

START_TEST(an_orderly_end_is_reported_in_silence)
{
	start_peer(RECEIVER);
	tell_peer(_i ? DISCONNECT : EXIT);
	expect_connection(&a, a.ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_no_line();
}
END_TEST

START_TEST(a_stopped_peer_is_not_dead)
{
	pid_t peer = start_peer(_i);
	DAT_EVENT event;
	DAT_COUNT more = 0;

	EQUAL(kill(peer, SIGSTOP), 0);
	EQUAL(waitpid(peer, NULL, WUNTRACED), peer);
	FAILS(dat_evd_wait(a.request_evd, SEVERAL_PROBES, 1, &event, &more), TIMEOUT_EXPIRED);
	expect_empty(a.connect_evd);
	expect_empty(a.recv_evd);
	EQUAL(kill(peer, SIGCONT), 0);
	tell_peer(SEND);
	expect_done(&a, DAT_DTO_RECEIVE, 8, 0);
	expect_no_line();
}
END_TEST

/* The first send finds no receive, so all of them and a probe are in the device at once. */
START_TEST(probes_take_no_room_from_a_full_queue)
{
	hurry();
	connect_pair(&a, &b);
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < DEPTH; i++) {
			OK(post(&a, DAT_DTO_SEND, 0, 8, i));
			if (i == 0)
				usleep(SEVERAL_PROBES / 2);
		}
		for (int i = 0; i < DEPTH; i++)
			OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i));
		for (int i = 0; i < DEPTH; i++) {
			expect_done(&a, DAT_DTO_SEND, 8, i);
			expect_done(&b, DAT_DTO_RECEIVE, 8, i);
		}
	}
	expect_silence(a.request_evd);
	expect_silence(b.request_evd);
}
END_TEST

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: peers cma|scm|ucm    (CK_RUN_CASE: start or end)\n");
		return 2;
	}
	ia_name = argv[1];

	Suite *suite = suite_create(ia_name);
	TCase *start = tcase_create("start");
	TCase *end = tcase_create("end");

	tcase_add_test(start, a_reply_is_taken_before_the_connection_is_announced);
	tcase_add_loop_test(end, a_killed_peer_is_reported_to_a_side_that_sends_nothing, 0, ROLES);
	tcase_add_test(end, the_mtu_is_not_blamed_once_a_long_message_has_passed);
	tcase_add_loop_test(end, an_orderly_end_is_reported_in_silence, 0, 2);
	tcase_add_loop_test(end, a_stopped_peer_is_not_dead, 0, TARGET_WITHOUT_EVDS);
	tcase_add_test(end, probes_take_no_room_from_a_full_queue);
	for (int i = 0; i < 2; i++) {
		TCase *tcase = i ? end : start;

		tcase_add_checked_fixture(tcase, NULL, close_sides);
		tcase_set_timeout(tcase, 90);
		suite_add_tcase(suite, tcase);
	}
	return run_suite(suite);
}
