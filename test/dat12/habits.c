/* SPDX-License-Identifier: BSD-2-Clause */
/* What real DAT 1.2 programs do and rely on. names.sh has what they expect of the list of adapters.
 */
#include "suite.h"

#include <ifaddrs.h>
#include <pthread.h>
#include <unistd.h>

static bool is_local(const struct sockaddr_in *address)
{
	struct ifaddrs *all = NULL;
	bool found = false;

	EQUAL(getifaddrs(&all), 0);
	for (const struct ifaddrs *i = all; i; i = i->ifa_next)
		found |= i->ifa_addr && i->ifa_addr->sa_family == AF_INET &&
			 ((struct sockaddr_in *)i->ifa_addr)->sin_addr.s_addr ==
				 address->sin_addr.s_addr;
	freeifaddrs(all);
	return found;
}

TEST(the_address_is_an_interfaces_and_its_port_may_be_overwritten)
{
	open_both();

	struct sockaddr_in *address = (struct sockaddr_in *)b.attr.ia_address_ptr;

	EQUAL(address->sin_family, AF_INET);
	REQUIRE(is_local(address));
	address->sin_port = (in_port_t)b.qualifier;
	connect_pair();
	exchange(&a, &b, 8);
}

TEST(queues_grow_to_the_reported_limits)
{
	DAT_EP_ATTR attr = usual_attr();
	DAT_EVD_PARAM param;

	open_both();
	attr.max_recv_dtos = attr.max_request_dtos = a.attr.max_dto_per_ep;
	replace_ep(&a, &attr);
	connect_pair();
	OK(post_recv(&b, 0, 8, 1));
	OK(post_send(&a, 0, 8, 2));
	OK(dat_evd_resize(b.recv_evd, b.attr.max_evd_qlen));
	OK(dat_evd_query(b.recv_evd, DAT_EVD_FIELD_EVD_QLEN, &param));
	EQUAL(param.evd_qlen, b.attr.max_evd_qlen);
	expect_done(b.recv_evd, 8, 1);
}

TEST(default_attributes_allow_large_transfers)
{
	DAT_EP_PARAM param;

	open_both();
	replace_ep(&a, NULL);
	OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
	REQUIRE(param.ep_attr.max_mtu_size >= 65536 && param.ep_attr.max_rdma_size >= BUFFER_SIZE);
	replace_ep(&a, &param.ep_attr);
	replace_ep(&b, &param.ep_attr);
	connect_pair();
	exchange(&a, &b, 65536);

	DAT_LMR_TRIPLET all = local_at(&a, 0, BUFFER_SIZE);
	const DAT_RMR_TRIPLET target = remote_at(&b, 0, BUFFER_SIZE);

	fill(a.bytes, BUFFER_SIZE, 7);
	OK(dat_ep_post_rdma_write(a.ep, 1, &all, cookie_of(1), &target, 0));
	expect_done(a.request_evd, BUFFER_SIZE, 1);
	EQUAL(memcmp(a.bytes, b.bytes, BUFFER_SIZE), 0);
}

TEST(two_requests_wait_unpolled_at_one_listener)
{
	DAT_EP_HANDLE active[2];
	uint8_t data[36];
	int seen = 0;

	open_both();
	for (int i = 0; i < 2; i++) {
		memset(data, i + 1, sizeof(data));
		active[i] = make_ep(&a, NULL);
		OK(dat_ep_connect(active[i], b.attr.ia_address_ptr, b.qualifier,
				  DAT_TIMEOUT_INFINITE, sizeof(data), data, 0,
				  DAT_CONNECT_DEFAULT_FLAG));
	}
	usleep(700 * MS);
	for (int i = 0; i < 2; i++) {
		DAT_CR_HANDLE cr = expect_request();
		DAT_CR_PARAM param;

		OK(dat_cr_query(cr, DAT_CR_FIELD_PRIVATE_DATA, &param));
		memcpy(data, param.private_data, sizeof(data));
		REQUIRE((data[0] == 1 || data[0] == 2) && data[35] == data[0]);
		seen |= data[0];
		a.ep = active[data[0] - 1];
		b.ep = make_ep(&b, NULL);
		OK(dat_cr_accept(cr, b.ep, sizeof(data), data));
		poll_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		poll_event(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		exchange(&a, &b, 100);
	}
	EQUAL(seen, 3);
}

TEST(a_single_connect_may_come_before_the_listener)
{
	/* The default, half a second, could pass on a loaded machine. */
	setenv("DAPL_CONNECT_GRACE_MS", "30000", true);
	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(&b);

	start_connect(a.ep, qualifier);
	usleep(50 * MS);
	OK(dat_psp_create(b.ia, qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &b.psp));
	finish_connect(a.ep, b.ep);
}

TEST(a_send_waits_for_the_first_receive)
{
	connect_pair();
	fill(a.bytes, 100, 1);
	OK(post_send(&a, 0, 100, 1));
	usleep(100 * MS);
	OK(post_recv(&b, 0, 100, 2));
	expect_done(b.recv_evd, 100, 2);
	expect_done(a.request_evd, 100, 1);
	EQUAL(memcmp(a.bytes, b.bytes, 100), 0);
}

static void *send_once_established(void *unused)
{
	poll_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post_send(&a, 0, 8, 1));
	return unused;
}

/* The passive side replies before it looks at its connection events. The message proves the
 * connection. */
TEST(a_reply_may_come_before_the_established_event_is_seen)
{
	pthread_t client;

	open_both();
	for (int round = 0; round < 50; round++) {
		a.ep = make_ep(&a, NULL);
		b.ep = make_ep(&b, NULL);
		OK(post_recv(&a, 8, 8, 2));
		OK(post_recv(&b, 0, 8, 3));
		start_connect(a.ep, b.qualifier);
		EQUAL(pthread_create(&client, NULL, send_once_established, NULL), 0);
		OK(dat_cr_accept(expect_request(), b.ep, 0, NULL));
		poll_event(b.recv_evd, DAT_DTO_COMPLETION_EVENT);
		OK(post_send(&b, 0, 8, 4));
		EQUAL(pthread_join(client, NULL), 0);
		expect_done(a.recv_evd, 8, 2);
		expect_event(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
}

TEST(a_slot_is_free_once_its_completion_is_dequeued)
{
	connect_pair();
	for (int i = 0; i < DEPTH; i++)
		OK(post_recv(&b, 0, 8, i));
	FAILS(post_recv(&b, 0, 8, 0), INSUFFICIENT_RESOURCES);
	for (int i = 0; i < 3 * DEPTH; i++) {
		OK(post_send(&a, 0, 8, 0));
		EQUAL(DTO(poll_event(b.recv_evd, DAT_DTO_COMPLETION_EVENT)).user_cookie.as_64, i);
		OK(post_recv(&b, 0, 8, i + DEPTH));
		expect_done(a.request_evd, 8, 0);
	}

	/* Programs that poll for completions compare this code with ==. */
	EQUAL(dat_evd_dequeue(b.recv_evd, &(DAT_EVENT){ 0 }), DAT_QUEUE_EMPTY);
}

TEST(a_completion_locates_the_trailer_and_the_endpoint)
{
	static const size_t lengths[] = { 1, 61, 4097, 65535, 300001 };

	connect_pair();
	for (int i = 0; i < COUNT_OF(lengths); i++) {
		a.bytes[lengths[i] - 1] = (uint8_t)(i + 1);
		OK(post_recv(&b, 0, BUFFER_SIZE, 0));
		OK(post_send(&a, 0, lengths[i], 0));

		DAT_EVENT event = poll_event(b.recv_evd, DAT_DTO_COMPLETION_EVENT);

		EQUAL(DTO(event).transfered_length, lengths[i]);
		EQUAL(b.bytes[DTO(event).transfered_length - 1], i + 1);
		EQUAL(CONNECTION(event).ep_handle, b.ep);
		expect_done(a.request_evd, lengths[i], 0);
	}
}

TEST(unsignalled_writes_go_50000_deep)
{
	enum {
		WRITES = 50000
	};
	DAT_EP_ATTR attr = usual_attr();

	open_both();
	attr.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
	attr.max_request_dtos = WRITES + 1;
	replace_ep(&a, &attr);
	connect_pair();
	fill(a.bytes, WRITES + 1, 5);
	for (int i = 0; i <= WRITES; i++) {
		DAT_LMR_TRIPLET byte = local_at(&a, i, 1);
		const DAT_RMR_TRIPLET target = remote_at(&b, i, 1);

		OK(dat_ep_post_rdma_write(a.ep, 1, &byte, cookie_of(i), &target,
					  i < WRITES ? DAT_COMPLETION_SUPPRESS_FLAG |
							       DAT_COMPLETION_UNSIGNALLED_FLAG
						     : 0));
	}

	DAT_EVENT event;
	DAT_COUNT more;

	/* An emulated device needs longer for these than for anything else. */
	OK(dat_evd_wait(a.request_evd, 5 * event_timeout, 1, &event, &more));
	EQUAL(DTO(event).status, DAT_DTO_SUCCESS);
	EQUAL(DTO(event).user_cookie.as_64, WRITES);
	EQUAL(memcmp(a.bytes, b.bytes, WRITES + 1), 0);
}

TEST(a_buffer_may_be_registered_twice)
{
	DAT_LMR_HANDLE first;

	connect_pair();
	first = b.lmr;
	OK(dat_lmr_create(b.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = b.bytes },
			  BUFFER_SIZE, b.pz, DAT_MEM_PRIV_ALL_FLAG, &b.lmr, &b.lmr_context,
			  &b.rmr_context, NULL, NULL));
	for (int round = 0; round < 2; round++) {
		DAT_LMR_TRIPLET source = local_at(&a, 0, 9000);
		const DAT_RMR_TRIPLET target = remote_at(&b, 0, 9000);

		fill(a.bytes, 9000, round);
		OK(dat_ep_post_rdma_write(a.ep, 1, &source, cookie_of(1), &target, 0));
		expect_done(a.request_evd, 9000, 1);
		EQUAL(memcmp(a.bytes, b.bytes, 9000), 0);
		if (round == 0)
			OK(dat_lmr_free(first));
	}
}

static void connect_and_send(void)
{
	side_open(&a);
	start_connect(a.ep, b.qualifier);
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post_recv(&a, 0, 8, 1));
	expect_done(a.recv_evd, 8, 1);
	OK(post_send(&a, 0, 8, 2));
	expect_done(a.request_evd, 8, 2);
}

static void serve_one_message(void)
{
	OK(post_recv(&b, 0, 8, 1));
	finish_connect(DAT_HANDLE_NULL, b.ep);
	OK(post_send(&b, 0, 8, 2));
	expect_done(b.recv_evd, 8, 1);
}

static void leave_carelessly(void)
{
	connect_and_send();
	FAILS(dat_evd_free(a.recv_evd), INVALID_STATE);
	FAILS(dat_evd_free(a.connect_evd), INVALID_STATE);
	FAILS_WITH(dat_pz_free(a.pz), INVALID_STATE, INVALID_STATE_PZ_IN_USE);
	FAILS(dat_ia_close(a.ia, DAT_CLOSE_GRACEFUL_FLAG), INVALID_STATE);
}

TEST(a_process_exits_with_everything_still_open)
{
	pid_t client = start_client(leave_carelessly);
	DAT_EVENT event;
	DAT_COUNT more;

	serve_one_message();
	require_clean_exit(client);
	OK(dat_evd_wait(b.connect_evd, event_timeout, 1, &event, &more));
	EQUAL(CONNECTION(event).ep_handle, b.ep);
	EQUAL(state_of(b.ep), DAT_EP_STATE_DISCONNECTED);
}

static void disconnect_and_leave(void)
{
	connect_and_send();
	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	side_close(&a);
}

TEST(the_passive_side_spins_until_it_is_disconnected)
{
	pid_t client = start_client(disconnect_and_leave);

	serve_one_message();
	poll_event(b.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	require_clean_exit(client);
}
