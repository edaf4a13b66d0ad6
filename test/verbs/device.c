/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to the verbs data path and to cma. The lab runs this on a device. */
#include "harness/fixture.h"
#include "harness/runner.h"
#include "openib_cma/header.h"

#include <check.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	DEEP = 50000, /* more than a CQ of Soft-RoCE holds */
	NOBODY = 65534,
	SIDR_REJECTED = 2,
};

static struct side a, b;

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static void connect_deep(void)
{
	DAT_EP_ATTR attr = usual_attr();

	side_open(&a);
	side_open(&b);
	attr.max_request_dtos = 1024;
	a.ep = make_ep(&a, attr);
	attr.max_recv_dtos = DEEP;
	b.ep = make_ep(&b, attr);
	connect_pair(&a, &b);
}

static int post_deep_receives(void)
{
	int count = b.limits.max_dto_per_ep < DEEP ? b.limits.max_dto_per_ep : DEEP;

	for (int i = 0; i < count; i++)
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i));
	return count;
}

START_TEST(a_flush_does_not_overrun_the_cq)
{
	connect_deep();

	int count = post_deep_receives();

	OK(dat_ep_disconnect(b.ep, DAT_CLOSE_ABRUPT_FLAG));
	for (int i = 0; i < count; i++)
		expect_status(b.recv_evd, DAT_DTO_ERR_FLUSHED, i);
	expect_silence(b.async_evd);
}
END_TEST

START_TEST(unread_completions_do_not_overrun_the_cq)
{
	connect_deep();

	int count = post_deep_receives();

	for (int i = 0; i < count; i++) {
		bool report = i % 512 == 511 || i == count - 1;

		OK(post_flagged(&a, DAT_DTO_SEND, 0, 8, i,
				report ? 0 : DAT_COMPLETION_SUPPRESS_FLAG));
		if (report)
			expect_done(&a, DAT_DTO_SEND, 8, i);
	}
	for (int i = 0; i < count; i++)
		expect_done(&b, DAT_DTO_RECEIVE, 8, i);
	expect_silence(b.async_evd);
}
END_TEST

START_TEST(a_cq_grows_without_losing_what_it_holds)
{
	DAT_EP_ATTR attr = usual_attr();

	connect_pair(&a, &b);
	for (int i = 0; i < DEPTH; i++) {
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i));
		OK(post(&a, DAT_DTO_SEND, 0, 8, i));
		expect_done(&a, DAT_DTO_SEND, 8, i);
	}
	attr.max_recv_dtos = 4096;
	make_ep(&b, attr);
	for (int i = 0; i < DEPTH; i++)
		expect_done(&b, DAT_DTO_RECEIVE, 8, i);
	exchange(&a, &b, 8);
}
END_TEST

static DAT_RETURN try_register(const void *start, size_t size, DAT_MEM_PRIV_FLAGS rights)
{
	DAT_LMR_HANDLE lmr = NULL;

	return dat_lmr_create(a.ia, DAT_MEM_TYPE_VIRTUAL,
			      (DAT_REGION_DESCRIPTION){ .for_va = (void *)start }, size, a.pz,
			      rights, DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL);
}

START_TEST(constants_can_be_registered_for_reading_only)
{
	static const char constant[] = "in a page that cannot be written";

	side_open(&a);
	OK(try_register(constant, sizeof(constant), DAT_MEM_PRIV_READ_FLAG));
	FAILS(try_register(constant, sizeof(constant), DAT_MEM_PRIV_ALL_FLAG), INVALID_PARAMETER);
}
END_TEST

START_TEST(the_locked_memory_limit_is_named)
{
	static char memory[MIB];

	side_open(&a);
	EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 * KIB, 64 * KIB }), 0);
	/* Root is not held to the limit. */
	if (geteuid() == 0)
		EQUAL(seteuid(NOBODY), 0);
	capture_stderr();

	FAILS_WITH(try_register(memory, sizeof(memory), DAT_MEM_PRIV_ALL_FLAG),
		   INSUFFICIENT_RESOURCES, RESOURCE_MEMORY_REGION);
	REQUIRE(captured_count("1048576 bytes") && captured_count("RLIMIT_MEMLOCK allows 65536") &&
		captured_count("ulimit -l"));
}
END_TEST

START_TEST(the_kernels_counters_are_sampled)
{
	DAT_UINT64 counters[DCNT_IA_ALL_COUNTERS];

	side_open(&a);
	OK(dat_ib_start_counter(a.ia, DCNT_IA_CM));
	connect_pair(&a, &b);
	OK(dat_ib_stop_counter(a.ia, DCNT_IA_CM));
	OK(dat_ib_query_counters(a.ia, DCNT_IA_ALL_COUNTERS, counters, 1));
	/* Other programs may share the port, but it has not sent a thousand in that time. */
	REQUIRE(counters[DCNT_IA_CM_RTU_TX] >= 1 && counters[DCNT_IA_CM_RTU_TX] < 1000);

	OK(dat_ib_stop_counter(a.ia, DCNT_IA_CM));
	OK(dat_ib_query_counters(a.ia, DCNT_IA_ALL_COUNTERS, counters, 0));
	EQUAL(counters[DCNT_IA_CM_RTU_TX], 0);
}
END_TEST

/* Datagram requests made with librdmacm itself, so that they can be repeated or spoilt. */
static struct rdma_cm_event *cm_event(struct rdma_cm_id *id)
{
	struct rdma_cm_event *event = NULL;

	EQUAL(rdma_get_cm_event(id->channel, &event), 0);
	return event;
}

static struct rdma_cm_id *send_request(struct cma_header header, int spoilt_byte)
{
	struct sockaddr_in address = *(struct sockaddr_in *)b.limits.ia_address_ptr;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id = NULL;
	uint8_t message[CMA_MESSAGE_MAX];

	REQUIRE(channel && b.qualifier <= UINT16_MAX);
	address.sin_port = htons((uint16_t)b.qualifier);
	EQUAL(rdma_create_id(channel, &id, NULL, RDMA_PS_UDP), 0);
	EQUAL(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 10000), 0);
	rdma_ack_cm_event(cm_event(id));
	EQUAL(rdma_resolve_route(id, 10000), 0);
	rdma_ack_cm_event(cm_event(id));

	header.lid = ntohs(id->route.path_rec->slid);
	memcpy(header.gid, id->route.addr.addr.ibaddr.sgid.raw, sizeof(header.gid));

	struct rdma_conn_param param = {
		.private_data = message,
		.private_data_len = (uint8_t)cma_header_write(message, &header, NULL),
	};

	if (spoilt_byte >= 0)
		message[spoilt_byte] ^= 0x40;
	EQUAL(rdma_connect(id, &param), 0);
	return id;
}

/* Returns the kind of the answer, or 0 for a bare refusal. */
static int take_answer(struct rdma_cm_id *id, const char *data)
{
	struct rdma_event_channel *channel = id->channel;
	struct rdma_cm_event *event = cm_event(id);
	const uint8_t *message = event->param.ud.private_data;
	struct cma_header header = { 0 };

	if (cma_header_read(&header, message, event->param.ud.private_data_len))
		REQUIRE(header.size == strlen(data) &&
			memcmp(message + CMA_HEADER_SIZE, data, header.size) == 0);
	EQUAL(event->status, header.kind == CMA_ACCEPT ? 0 : SIDR_REJECTED);
	rdma_ack_cm_event(event);
	rdma_destroy_id(id);
	rdma_destroy_event_channel(channel);
	return header.kind;
}

START_TEST(a_repeated_datagram_request_gets_the_same_answer)
{
	const struct cma_header request = { .kind = CMA_REQUEST, .qpn = 77, .number = 5 };
	int kind = _i ? CMA_REJECT : CMA_ACCEPT;

	side_listen(&b);

	struct rdma_cm_id *first = send_request(request, -1);
	DAT_EVENT arrival = expect_event(b.cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);

	if (kind == CMA_ACCEPT)
		OK(dat_cr_accept(ARRIVAL(arrival).cr_handle, make_ep(&b, datagram_attr()), 3,
				 "abc"));
	else
		OK(dat_cr_reject(ARRIVAL(arrival).cr_handle, 3, "abc"));
	EQUAL(take_answer(first, "abc"), kind);
	EQUAL(take_answer(send_request(request, -1), "abc"), kind);
	expect_silence(b.cr_evd);
}
END_TEST

START_TEST(a_malformed_datagram_request_is_refused_unseen)
{
	static const int version_kind_and_level[] = { 3, 4, 8 };
	const struct cma_header request = { .kind = CMA_REQUEST, .qpn = 77 };

	side_listen(&b);
	for (int i = 0; i < COUNT_OF(version_kind_and_level); i++)
		EQUAL(take_answer(send_request(request, version_kind_and_level[i]), ""), 0);
	expect_silence(b.cr_evd);
}
END_TEST

static TCase *add_case(Suite *suite, const char *name)
{
	TCase *tcase = tcase_create(name);

	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_set_timeout(tcase, 240);
	suite_add_tcase(suite, tcase);
	return tcase;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: device CMA_IA_NAME    (CK_RUN_CASE: quick or slow)\n");
		return 2;
	}
	ia_name = argv[1];

	Suite *suite = suite_create("verbs");
	TCase *quick = add_case(suite, "quick");

	tcase_add_test(quick, a_flush_does_not_overrun_the_cq);
	tcase_add_test(quick, a_cq_grows_without_losing_what_it_holds);
	tcase_add_test(quick, constants_can_be_registered_for_reading_only);
	tcase_add_test(quick, the_locked_memory_limit_is_named);
	tcase_add_test(quick, the_kernels_counters_are_sampled);
	tcase_add_loop_test(quick, a_repeated_datagram_request_gets_the_same_answer, 0, 2);
	tcase_add_test(quick, a_malformed_datagram_request_is_refused_unseen);
	tcase_add_test(add_case(suite, "slow"), unread_completions_do_not_overrun_the_cq);
	return run_suite(suite);
}
