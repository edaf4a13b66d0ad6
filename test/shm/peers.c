/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that die, stop, close, or overwrite the shared memory. */
#include "common/conn/conn.h"
#include "shm/shm.h"
#include "suite.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LARGE (4 * MIB)

struct endpoint_info {
	DAT_CONN_QUAL qualifier;
	DAT_RMR_TRIPLET memory;
};

static struct buffer *large;

/* Connects, and repeats one operation until it fails. */
static __attribute__((noreturn)) void repeat(int channel, int operation, size_t length)
{
	struct endpoint_info endpoint_info;
	DAT_EVENT event;

	EQUAL(read(channel, &endpoint_info, sizeof(endpoint_info)), sizeof(endpoint_info));
	side_open(b);
	b->ep = make_ep(b, usual_attr());

	DAT_LMR_TRIPLET segment = local_at(make_buffer(b, length, EVERY_RIGHT), 0, length);

	fill(dapl_pointer(segment.virtual_address), length, 1);
	OK(dat_ep_connect(b->ep, b->limits.ia_address_ptr, endpoint_info.qualifier, event_timeout,
			  0, NULL, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	do {
		OK(post_on(b, (struct post){ operation, 1, &segment,
					     .remote = endpoint_info.memory }));
		event = next_event(b->request_evd);
	} while (DTO(event).status == DAT_DTO_SUCCESS);
	for (;;)
		pause();
}

/* Returns once side `a` is connected to a process that keeps up the operation on `large`. */
static pid_t start_peer(int operation, size_t length)
{
	int channel[2];

	EQUAL(pipe(channel), 0);

	pid_t pid = fork_child();

	if (!pid)
		repeat(channel[0], operation, length);
	side_open(a);
	side_listen(a);
	a->ep = make_ep(a, usual_attr());
	large = make_buffer(a, LARGE, EVERY_RIGHT);

	struct endpoint_info endpoint_info = { a->qualifier, remote_at(large, 0, LARGE) };

	EQUAL(write(channel[1], &endpoint_info, sizeof(endpoint_info)), sizeof(endpoint_info));
	close(channel[0]);
	close(channel[1]);
	OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	return pid;
}

static const struct {
	int operation;
	size_t length;
} streams[] = {
	{ DAT_DTO_RDMA_WRITE, 8 },   { DAT_DTO_RDMA_WRITE, LARGE }, { DAT_DTO_SEND, 8 },
	{ DAT_DTO_SEND, 40 * KIB },  { DAT_DTO_SEND, LARGE },       { DAT_DTO_RDMA_READ, LARGE },
	{ DAT_IB_DTO_FETCH_ADD, 8 },
};

static void kill_in_mid_stream(int operation, size_t length)
{
	pid_t pid = start_peer(operation, length);
	DAT_LMR_TRIPLET segment = local_at(large, 0, LARGE);

	for (int i = 0; i < DEPTH; i++)
		OK(dat_ep_post_recv(a->ep, 1, &segment, cookie_of(i), 0));
	usleep(next_random() % (3 * MS));
	end_child(pid);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQUAL(drain(a->recv_evd), DEPTH);
	EQUAL(count_mappings("dapl-shm-link", NULL), 0);
	EQUAL(count_mappings("dapl-shm-adapter", NULL), 1);
	side_close(a);
}

START_TEST(a_killed_peer_is_reported_and_leaves_nothing)
{
	int descriptors = count_descriptors();

	for (int i = 0; i < 4; i++)
		kill_in_mid_stream(streams[_i].operation, streams[_i].length);
	EQUAL(count_mappings("dapl-shm", NULL), 0);
	EQUAL(count_descriptors(), descriptors);
}
END_TEST

/*
 * Case bit 0: small writes or large. Bit 1: the writer is stopped. Bit 2: a disconnect revokes the
 * access, and the region stays. Bit 3: the region is mapped.
 */
START_TEST(revoked_memory_is_never_written_again)
{
	setenv("DAPL_SHM_MAP", _i & 8 ? "1" : "0", 1);

	pid_t pid = start_peer(streams[_i & 1].operation, streams[_i & 1].length);

	EVENTUALLY(__atomic_load_n(&large->bytes[streams[_i & 1].length - 1], __ATOMIC_ACQUIRE));
	if (_i & 2) {
		kill(pid, SIGSTOP);
		EQUAL(waitpid(pid, NULL, WUNTRACED), pid);
	}
	OK(_i & 4 ? dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG) : dat_lmr_free(large->lmr));
	memset(large->bytes, 0, LARGE);
	kill(pid, SIGCONT);
	expect_end(a);
	usleep(QUIET_PERIOD);
	REQUIRE(is_zero(large->bytes, LARGE));
	end_child(pid);
}
END_TEST

START_TEST(corrupted_memory_breaks_the_connection)
{
	connect_pair(a, b);
	for (int round = 0; round < 3; round++) {
		/* This is all that b tells a. */
		struct shm_side *side = shm_endpoint(b->ep)->link->ours;
		uint32_t *words = (uint32_t *)side;

		exchange(b, a, 100);
		dapl_ia_lock(((struct dapl_ep *)b->ep)->obj.ia);
		for (size_t i = 0; i < sizeof(*side) / sizeof(*words); i++)
			__atomic_store_n(&words[i], next_random(), __ATOMIC_RELAXED);
		dapl_ia_unlock(((struct dapl_ep *)b->ep)->obj.ia);

		/* A request that waits has a look at the link, and ends one way or another. */
		OK(post(a, DAT_IB_DTO_FETCH_ADD, 0, 8, 1));
		EQUAL(DTO(next_event(a->request_evd)).user_cookie.as_64, 1);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_BROKEN);
		reconnect_pair(a, b);
	}
}
END_TEST

/* Its receive has been flushed, though the sender has credit and has not heard of the end. */
START_TEST(a_send_to_an_endpoint_that_has_closed_does_not_succeed)
{
	struct dapl_ia *ia;

	connect_pair(a, b);
	OK(post(b, DAT_DTO_RECEIVE, 0, KIB, 1));
	ia = ((struct dapl_ep *)a->ep)->obj.ia;
	dapl_ia_lock(ia);
	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_status(b->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
	OK(post(a, DAT_DTO_SEND, 0, _i ? KIB : 8, 2));
	dapl_ia_unlock(ia);
	expect_status(a->request_evd, DAT_DTO_ERR_FLUSHED, 2);
}
END_TEST

void add_peer_tests(TCase *tcase)
{
	tcase_add_loop_test(tcase, a_killed_peer_is_reported_and_leaves_nothing, 0,
			    COUNT_OF(streams));
	tcase_add_loop_test(tcase, revoked_memory_is_never_written_again, 0, 16);
	tcase_add_test(tcase, corrupted_memory_breaks_the_connection);
	tcase_add_loop_test(tcase, a_send_to_an_endpoint_that_has_closed_does_not_succeed, 0, 2);
}
