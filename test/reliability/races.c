/* SPDX-License-Identifier: BSD-2-Clause */
/* Many threads on one adapter, one endpoint or one EVD. These are meant for ThreadSanitizer too. */
#include "suites.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	THREADS = 3
};

static pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, run, argument));
	return thread;
}

static atomic_int working;

static void *connect_over_and_over(void *node)
{
	for (int i = 0; i < (options.light ? 4 : 100); i++)
		node_exercise(node);
	working--;
	return NULL;
}

static void resize_and_register(struct node *node, uint64_t *random)
{
	DAT_REGION_DESCRIPTION region = { .for_va = random };
	DAT_EVD_PARAM param;
	DAT_LMR_HANDLE lmr;
	DAT_CNO_HANDLE cno;

	MUST(dat_evd_resize(node->evd, 100 + (DAT_COUNT)random_below(random, 10000)));
	MUST(dat_evd_query(node->evd, DAT_EVD_FIELD_ALL, &param));
	MUST(dat_cno_create(node->side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	MUST(dat_evd_modify_cno(node->evd, cno));
	MUST(dat_lmr_create(node->side.ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof(*random),
			    node->side.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, NULL, NULL,
			    NULL, NULL));
	MUST(dat_lmr_free(lmr));
	MUST(dat_evd_modify_cno(node->evd, DAT_HANDLE_NULL));
	MUST(dat_cno_free(cno));
}

/* The second run never spins, so that every event has to wake its waiter. */
START_TEST(threads_connect_while_another_resizes_and_registers)
{
	struct node nodes[THREADS];
	pthread_t threads[THREADS];
	uint64_t random = options.seed;
	struct node host;

	if (_i)
		setenv("DAPL_WAIT_SPIN_US", "0", true);
	node_open(&host, LARGE);
	working = THREADS;
	for (int i = 0; i < THREADS; i++) {
		node_join(&nodes[i], &host);
		nodes[i].random = options.seed + i;
		threads[i] = start(connect_over_and_over, &nodes[i]);
	}
	for (int i = 0; working && !_i; i++, usleep(options.light ? 10 * MS : 100))
		resize_and_register(&nodes[i % THREADS], &random);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		node_leave(&nodes[i]);
	}
	node_close(&host);
}
END_TEST

enum {
	POSTS = 200, /* by each thread */
	ALL_POSTS = THREADS * POSTS,
};

struct contention {
	struct end *end;
	atomic_int next_cookie, reaped, endings;
	atomic_char seen[ALL_POSTS];
};

static void reap_one(struct contention *contention)
{
	DAT_EVENT event;
	DAT_RETURN ret = dat_evd_dequeue(contention->end->node->evd, &event);
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event.event_data.dto_completion_event_data;

	if (DAT_GET_TYPE(ret) == DAT_QUEUE_EMPTY) {
		usleep(1);
		return;
	}
	REQUIRE(ret == DAT_SUCCESS);
	if (event.event_number != DAT_DTO_COMPLETION_EVENT) {
		REQUIRE_THAT(event.event_number == DAT_CONNECTION_EVENT_DISCONNECTED, "event %#x",
			     event.event_number);
		contention->endings++;
	} else if (dto->operation == DAT_DTO_RDMA_WRITE) {
		REQUIRE(dto->status == DAT_DTO_SUCCESS || dto->status == DAT_DTO_ERR_FLUSHED);
		REQUIRE(dto->user_cookie.as_64 < ALL_POSTS &&
			!contention->seen[dto->user_cookie.as_64]++);
		contention->reaped++;
	}
}

/* The queue is short, so it overflows all the time. */
static void *post_and_reap(void *argument)
{
	struct contention *contention = argument;
	struct end *end = contention->end;
	DAT_LMR_TRIPLET out = local_at(&end->memory, 0, 100);

	for (int i = 0; i < POSTS; i++) {
		DAT_DTO_COOKIE cookie = { .as_64 = contention->next_cookie++ };
		DAT_RETURN ret;

		while ((ret = dat_ep_post_rdma_write(end->ep, 1, &out, cookie, &end->peer_window,
						     0))) {
			REQUIRE_THAT(DAT_GET_TYPE(ret) == DAT_INSUFFICIENT_RESOURCES,
				     "a post gave %#x", ret);
			reap_one(contention);
		}
	}
	while (contention->reaped < ALL_POSTS || !contention->endings)
		reap_one(contention);
	return NULL;
}

static void contend_once(int posts_before_disconnect)
{
	struct contention contention = { 0 };
	pthread_t threads[THREADS];
	struct node client;
	struct node server;

	node_open(&client, SMALL);
	node_join(&server, &client);
	contention.end = node_connect(&client, &server.self, 0, false);
	while (!contention.end->established || !server.ends || !server.ends->established) {
		node_step(&server, MS);
		node_step(&client, 0);
	}

	for (int i = 0; i < THREADS; i++)
		threads[i] = start(post_and_reap, &contention);
	while (contention.next_cookie < posts_before_disconnect)
		sched_yield();
	MUST(dat_ep_disconnect(contention.end->ep, DAT_CLOSE_ABRUPT_FLAG));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(contention.endings, 1);
	node_leave(&server);
	node_abort(&client);
}

START_TEST(threads_post_and_poll_while_another_disconnects)
{
	uint64_t random = options.seed;

	for (int i = 0; i < (options.light ? 2 : 30); i++)
		contend_once((int)random_below(&random, ALL_POSTS));
}
END_TEST

static void *wait_until_aborted(void *evd)
{
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN ret = dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, &more);

	REQUIRE_THAT(DAT_GET_TYPE(ret) == DAT_ABORT, "the wait gave %#x", ret);
	return NULL;
}

START_TEST(a_close_ends_waits_and_transfers)
{
	struct resources before = warm_up();
	uint64_t random = options.seed;

	for (int i = 0; i < (options.light ? 3 : 40); i++) {
		struct node node;
		DAT_EVD_HANDLE idle;

		node_open(&node, LARGE);
		MUST(dat_evd_create(node.side.ia, 4, NULL,
				    i % 2 ? DAT_EVD_DTO_FLAG : DAT_EVD_CONNECTION_FLAG, &idle));

		pthread_t waiter = start(wait_until_aborted, idle);

		await_waiter(idle);
		node_connect(&node, &node.self, 100, true);
		for (uint32_t steps = random_below(&random, 16); steps; steps--)
			node_advance(&node);
		node_abort(&node);
		pthread_join(waiter, NULL);
	}
	require_resources(before);
}
END_TEST

static void *open_over_and_over(void *unused)
{
	(void)unused;
	for (int i = 0; i < (options.light ? 2 : 20); i++) {
		struct node node;

		node_open(&node, SMALL);
		node_exercise(&node);
		node_close(&node);
	}
	return NULL;
}

START_TEST(threads_open_and_close_adapters)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = start(open_over_and_over, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}
END_TEST

void add_races(TCase *tests)
{
	add_test(tests, threads_connect_while_another_resizes_and_registers, 2);
	add_test(tests, threads_post_and_poll_while_another_disconnects, 1);
	add_test(tests, a_close_ends_waits_and_transfers, 1);
	add_test(tests, threads_open_and_close_adapters, 1);
}
