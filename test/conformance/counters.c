/* SPDX-License-Identifier: BSD-2-Clause */
/* Counters, and the extensions that are absent. */
#include "suite.h"

#include <sys/mman.h>

/* Reads and resets all of an object's counters; afterwards they must read zero. */
static void take_counters(DAT_HANDLE handle, int count, DAT_UINT64 *values)
{
	DAT_UINT64 after[DCNT_IA_ALL_COUNTERS + 1];

	OK(dat_ib_query_counters(handle, count, values, 1));
	memset(after, 0xff, sizeof(after));
	OK(dat_ib_query_counters(handle, count, after, 0));
	REQUIRE(is_zero(after, count * sizeof(after[0])));
	EQUAL(after[count], UINT64_MAX);
}

static void expect_ep_counters(DAT_EP_HANDLE ep, const DAT_UINT64 *wanted)
{
	DAT_UINT64 values[DCNT_EP_ALL_COUNTERS];

	take_counters(ep, DCNT_EP_ALL_COUNTERS, values);
	for (int i = 0; i < DCNT_EP_ALL_COUNTERS; i++)
		if (values[i] != wanted[i])
			FAIL("counter %d is %d, not %d", i, (int)values[i], (int)wanted[i]);
}

static void request(int operation, size_t length)
{
	if (!has_operation(operation))
		return;
	OK(post(a, operation, 0, length, 1));
	expect_done(a, operation, length, 1);
}

TEST(an_endpoint_counts_its_work_and_its_errors_apart)
{
	DAT_UINT64 immediates = has(IMMEDIATE_DATA);
	DAT_UINT64 atomics = has(ATOMICS);
	DAT_NG_ERROR_COUNTERS errors;

	connect_pair(a, b);
	for (int i = 0; i < 5; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, 1000, i));
	request(DAT_DTO_SEND, 10);
	request(DAT_DTO_SEND, 900);
	request(DAT_DTO_RDMA_WRITE, 300);
	request(DAT_DTO_RDMA_READ, 400);
	request(DAT_IB_DTO_RDMA_WRITE_IMMED, 500);
	request(DAT_IB_DTO_FETCH_ADD, 8);
	request(DAT_IB_DTO_FETCH_ADD, 8);
	request(DAT_IB_DTO_CMP_SWAP, 8);
	BAD_ARG(dat_ep_post_send(a->ep, 1, NULL, cookie_of(0), 0), 3);
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);

	expect_ep_counters(a->ep, (DAT_UINT64[DCNT_EP_ALL_COUNTERS]){
					  [DCNT_EP_CONNECT] = 1,
					  [DCNT_EP_DISCONNECT] = 1,
					  [DCNT_EP_POST_SEND] = 2,
					  [DCNT_EP_POST_SEND_DATA] = 910,
					  [DCNT_EP_POST_WRITE] = 1,
					  [DCNT_EP_POST_WRITE_DATA] = 300,
					  [DCNT_EP_POST_READ] = 1,
					  [DCNT_EP_POST_READ_DATA] = 400,
					  [DCNT_EP_POST_WRITE_IMM] = immediates,
					  [DCNT_EP_POST_WRITE_IMM_DATA] = 500 * immediates,
					  [DCNT_EP_POST_FETCH_ADD] = 2 * atomics,
					  [DCNT_EP_POST_CMP_SWAP] = atomics,
				  });
	expect_ep_counters(b->ep, (DAT_UINT64[DCNT_EP_ALL_COUNTERS]){
					  [DCNT_EP_POST_RECV] = 5,
					  [DCNT_EP_POST_RECV_DATA] = 5000,
					  [DCNT_EP_RECV] = 2,
					  [DCNT_EP_RECV_DATA] = 910,
					  [DCNT_EP_RECV_RDMA_IMM] = immediates,
					  [DCNT_EP_RECV_RDMA_IMM_DATA] = 500 * immediates,
				  });
	OK(dat_ng_query_errors(b->ep, &errors, 1));
	REQUIRE(errors.failed == 0 && errors.flushed == 3 - immediates);
	OK(dat_ng_query_errors(b->ep, &errors, 0));
	EQUAL(errors.flushed, 0);
	BAD_ARG(dat_ng_query_errors(b->ep, NULL, 0), 2);
}

TEST(datagrams_are_counted)
{
	need(DATAGRAMS);
	connect_datagram_pair(a, b);
	OK(post(b, DAT_DTO_RECEIVE, 0, 1000, 1));
	request(DAT_IB_DTO_SEND_UD, 100);
	expect_done(b, DAT_IB_DTO_RECV_UD, GRH_SIZE + 100, 1);
	EQUAL(counter_of(a->ep, DCNT_EP_POST_SEND_UD), 1);
	EQUAL(counter_of(a->ep, DCNT_EP_POST_SEND_UD_DATA), 100);
	EQUAL(counter_of(b->ep, DCNT_EP_RECV_UD), 1);
	EQUAL(counter_of(b->ep, DCNT_EP_RECV_UD_DATA), GRH_SIZE + 100);
}

LOCAL_TEST(an_evd_counts_waits_and_dequeues)
{
	DAT_UINT64 values[DCNT_EVD_ALL_COUNTERS];
	struct waiter waiter;

	side_open(a);

	DAT_EVD_HANDLE evd = make_evd(a, 8, DAT_EVD_SOFTWARE_FLAG);
	start_waiter(&waiter, evd, 1);
	OK(post_software(evd, 0));
	OK(finish_waiter(&waiter));
	for (int i = 0; i < 4; i++)
		OK(post_software(evd, i));
	next_event(evd);
	EQUAL(drain(evd), 3);
	take_counters(evd, DCNT_EVD_ALL_COUNTERS, values);
	EQUAL(values[DCNT_EVD_WAIT], 2);
	EQUAL(values[DCNT_EVD_WAIT_BLOCKED], 1);
	EQUAL(values[DCNT_EVD_DEQUEUE], 4);
	EQUAL(values[DCNT_EVD_DEQUEUE_FOUND], 3);
	EQUAL(values[DCNT_EVD_DEQUEUE_NOT_FOUND], 1);
}

TEST(an_adapter_counts_objects_and_requests)
{
	DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];

	side_open(b);
	take_counters(b->ia, DCNT_IA_ALL_COUNTERS, values);
	EQUAL(values[DCNT_IA_PZ_CREATE], 1);
	EQUAL(values[DCNT_IA_LMR_CREATE], 1);
	connect_pair(a, b);
	start_connect(make_ep(a, usual_attr()), b);
	OK(dat_cr_reject(expect_request(b), 0, NULL));
	OK(dat_ep_free(make_ep(b, usual_attr())));
	if (has(SHARED_RECEIVE_QUEUES))
		OK(dat_srq_free(make_srq(b, 4, 0)));
	OK(dat_ib_query_counters(b->ia, DCNT_IA_ALL_COUNTERS, values, 0));
	REQUIRE(values[DCNT_IA_EP_CREATE] == 2 && values[DCNT_IA_EP_FREE] == 1);
	EQUAL(values[DCNT_IA_SRQ_CREATE], has(SHARED_RECEIVE_QUEUES));
	EQUAL(values[DCNT_IA_SRQ_FREE], has(SHARED_RECEIVE_QUEUES));
	REQUIRE(values[DCNT_IA_SP_CR] == 2 && values[DCNT_IA_SP_CR_ACCEPTED] == 1 &&
		values[DCNT_IA_SP_CR_REJECTED] == 1);
	EQUAL(values[DCNT_IA_PZ_CREATE], 0);

	for (int type = DCNT_IA_CM; type <= DCNT_IA_DIAG; type++) {
		OK(dat_ib_start_counter(b->ia, type));
		OK(dat_ib_stop_counter(b->ia, type));
	}
	FAILS(dat_ib_start_counter(b->ia, DCNT_IA_DIAG + 1), INVALID_PARAMETER);
}

TEST(one_counter_is_read_into_its_own_place)
{
	DAT_UINT64 values[DCNT_EP_ALL_COUNTERS] = { 0 };

	connect_pair(a, b);
	exchange(a, b, 100);
	OK(dat_ib_query_counters(a->ep, DCNT_EP_POST_SEND_DATA, values, 1));
	for (int i = 0; i < DCNT_EP_ALL_COUNTERS; i++)
		EQUAL(values[i], i == DCNT_EP_POST_SEND_DATA ? 100 : 0);
	EQUAL(counter_of(a->ep, DCNT_EP_POST_SEND_DATA), 0);
	EQUAL(counter_of(a->ep, DCNT_EP_POST_SEND), 1);
	FAILS(dat_ib_query_counters(a->ep, DCNT_EP_ALL_COUNTERS + 1, values, 0), INVALID_PARAMETER);
	FAILS(dat_ib_query_counters(a->ep, 0, NULL, 0), INVALID_PARAMETER);
	FAILS(dat_ib_query_counters(a->pz, 0, values, 0), INVALID_HANDLE);
}

TEST(counters_are_printed_by_name)
{
	int output = memfd_create("output", MFD_CLOEXEC);
	int saved = dup(STDOUT_FILENO);
	char text[256] = "";

	connect_pair(a, b);
	exchange(a, b, 123);
	REQUIRE(dup2(output, STDOUT_FILENO) >= 0);
	OK(dat_ib_print_counters(a->ep, DCNT_EP_ALL_COUNTERS, 1));
	fflush(stdout);
	dup2(saved, STDOUT_FILENO);
	REQUIRE(pread(output, text, sizeof(text) - 1, 0) > 0);
	REQUIRE(strstr(text, "DCNT_EP_POST_SEND_DATA = 123\n"));
	EQUAL(counter_of(a->ep, DCNT_EP_POST_SEND_DATA), 0);
	close(output);
	close(saved);
}

LOCAL_TEST(collectives_are_not_implemented)
{
	side_open(a);
	for (int op = DAT_IB_PRINT_COUNTERS_OP + 1; op < DAT_IB_START_COUNTERS_OP; op++)
		FAILS(dat_extension_op(a->ia, op), NOT_IMPLEMENTED);
}
