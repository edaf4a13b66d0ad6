/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that is stopped or slow is not dead, and waiting for it is cheap. */
#include "suite.h"

#include <signal.h>

/* As a batch system does: this process stops too, and then both go on. */
static void suspend_self(useconds_t duration)
{
	pid_t self = getpid();
	pid_t child = fork_child();

	if (!child) {
		kill(self, SIGSTOP);
		usleep(duration);
		_exit(kill(self, SIGCONT));
	}
	require_clean_exit(child);
}

/* The long send is more than the sockets hold, so that the peer's kernel closes its window. */
REMOTE_TEST_EACH(a_stopped_peer_is_waited_for, 3)
{
	const DAT_TIMEOUT timeout = 500 * MS;
	size_t length = _i ? scaled(16384, 64) * KIB : 8;

	setenv("DAPL_TCP_TIMEOUT_MS", "500", 1);
	capture_stderr();
	connect_with(usual_attr(), length);
	fill(a->buffer->bytes, length, 1);
	OK(post(b, DAT_DTO_RECEIVE, 0, length, 1));
	remote_stop();
	OK(post(a, DAT_DTO_SEND, 0, length, 2));
	OK(post(a, DAT_DTO_RDMA_READ, 0, 8, 3));
	if (_i == 2)
		suspend_self(2 * timeout);
	else
		usleep(2 * timeout);
	if (_i < 2 && uses_tcp()) {
		char pid[16];

		snprintf(pid, sizeof(pid), " %d", remote_pid());
		EVENTUALLY(strstr(captured_stderr(), pid));
	}
	usleep(timeout / 2);
	expect_empty(a->connect_evd);
	remote_resume();
	expect_done(a, DAT_DTO_SEND, length, 2);
	expect_done(a, DAT_DTO_RDMA_READ, 8, 3);
	expect_done(b, DAT_DTO_RECEIVE, length, 1);
	REQUIRE(holds(b->buffer->bytes, length, 1));
	if (captured_lines() > is_software_adapter())
		FAIL("the wait was reported more than once: \"%s\"", captured_stderr());
}

/* Each send waits an eighth of the timeout for its receive. All together take longer than it. */
TEST(a_graceful_disconnect_goes_on_while_sends_complete)
{
	const int count = 12;

	need(RNR_RETRY);
	setenv("DAPL_DRAIN_TIMEOUT_MS", is_software_adapter() ? "1000" : "4000", 1);
	connect_pair(a, b);
	for (int i = 0; i < count; i++)
		OK(post(a, DAT_DTO_SEND, 0, 5000, i));
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	for (int i = 0; i < count; i++) {
		usleep((is_software_adapter() ? 125 : 500) * MS);
		OK(post(b, DAT_DTO_RECEIVE, 0, 5000, i));
		expect_done(b, DAT_DTO_RECEIVE, 5000, i);
	}
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	for (int i = 0; i < count; i++)
		expect_done(a, DAT_DTO_SEND, 5000, i);
}

/* The sender keeps its queue full. The receiver has one receive, in the second case on an SRQ. */
LOCAL_TEST_EACH(a_slow_receiver_is_sent_less_than_twice_the_payload, 2)
{
	const size_t length = 4096;
	const int count = 4 * DEPTH;
	DAT_EP_ATTR attr = usual_attr();
	DAT_SRQ_HANDLE srq = NULL;

	enter_own_network();
	side_open(b);
	if (_i) {
		srq = make_srq(b, 4, 0);
		OK(dat_ep_create_with_srq(b->ia, b->pz, b->recv_evd, b->request_evd, b->connect_evd,
					  srq, &attr, &b->ep));
	}
	connect_pair(a, b);

	DAT_LMR_TRIPLET sink = local_at(b->buffer, 0, length);
	size_t before = bytes_received_on("lo");

	for (int i = 0, posted = 0; i < count; i++) {
		for (; posted < MIN(count, i + DEPTH); posted++)
			OK(post(a, DAT_DTO_SEND, 0, length, posted));
		usleep(200); /* the receiver's work */
		OK(srq ? dat_srq_post_recv(srq, 1, &sink, cookie_of(i))
		       : post(b, DAT_DTO_RECEIVE, 0, length, i));
		expect_done(b, DAT_DTO_RECEIVE, length, i);
		expect_done(a, DAT_DTO_SEND, length, i);
	}

	size_t sent = bytes_received_on("lo") - before;

	if (sent < count * length)
		skip("the messages do not cross the network");
	if (sent >= 2 * count * length)
		FAIL("%zu bytes were sent for a payload of %zu", sent, count * length);
}
