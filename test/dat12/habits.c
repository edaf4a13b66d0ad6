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

	struct sockaddr_in *address = (struct sockaddr_in *)b.limits.ia_address_ptr;

	EQUAL(address->sin_family, AF_INET);
	REQUIRE(is_local(address));
	address->sin_port = (in_port_t)b.qualifier;
	connect_both();
	exchange(&a, &b, 8);
}

TEST(queues_grow_to_the_reported_limits)
{
	DAT_EP_ATTR attr = usual_attr();
	DAT_EVD_PARAM param;

	open_both();
	attr.max_recv_dtos = attr.max_request_dtos = a.limits.max_dto_per_ep;
	replace_ep(&a, &attr);
	connect_both();
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(&a, DAT_DTO_SEND, 0, 8, 2));
	OK(dat_evd_resize(b.recv_evd, b.limits.max_evd_qlen));
	OK(dat_evd_query(b.recv_evd, DAT_EVD_FIELD_EVD_QLEN, &param));
	EQUAL(param.evd_qlen, b.limits.max_evd_qlen);
	expect_done(&b, DAT_DTO_RECEIVE, 8, 1);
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
	connect_both();
	exchange(&a, &b, 65536);

	DAT_LMR_TRIPLET all = local_at(a.buffer, 0, BUFFER_SIZE);
	const DAT_RMR_TRIPLET target = remote_at(b.buffer, 0, BUFFER_SIZE);

	fill(a.buffer->bytes, BUFFER_SIZE, 7);
	OK(dat_ep_post_rdma_write(a.ep, 1, &all, cookie_of(1), &target, 0));
	expect_done(&a, DAT_DTO_RDMA_WRITE, BUFFER_SIZE, 1);
	EQUAL(memcmp(a.buffer->bytes, b.buffer->bytes, BUFFER_SIZE), 0);
}

TEST(two_requests_wait_unpolled_at_one_listener)
{
	DAT_EP_HANDLE active[2];
	uint8_t data[36];
	int seen = 0;

	open_both();
	for (int i = 0; i < 2; i++) {
		memset(data, i + 1, sizeof(data));
		active[i] = make_ep_with(&a, NULL);
		OK(dat_ep_connect(active[i], b.limits.ia_address_ptr, b.qualifier,
				  DAT_TIMEOUT_INFINITE, sizeof(data), data, 0,
				  DAT_CONNECT_DEFAULT_FLAG));
	}
	usleep(700 * MS);
	for (int i = 0; i < 2; i++) {
		DAT_CR_HANDLE cr = expect_request(&b);
		DAT_CR_PARAM param;

		OK(dat_cr_query(cr, DAT_CR_FIELD_PRIVATE_DATA, &param));
		memcpy(data, param.private_data, sizeof(data));
		REQUIRE((data[0] == 1 || data[0] == 2) && data[35] == data[0]);
		seen |= data[0];
		a.ep = active[data[0] - 1];
		b.ep = make_ep_with(&b, NULL);
		OK(dat_cr_accept(cr, b.ep, sizeof(data), data));
		poll_for(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		poll_for(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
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

	OK(connect_to(a.ep, &b, qualifier));
	usleep(50 * MS);
	OK(dat_psp_create(b.ia, qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &b.psp));
	finish_connect(&a, &b);
}

TEST(a_send_waits_for_the_first_receive)
{
	connect_both();
	fill(a.buffer->bytes, 100, 1);
	OK(post(&a, DAT_DTO_SEND, 0, 100, 1));
	usleep(100 * MS);
	OK(post(&b, DAT_DTO_RECEIVE, 0, 100, 2));
	expect_done(&b, DAT_DTO_RECEIVE, 100, 2);
	expect_done(&a, DAT_DTO_SEND, 100, 1);
	EQUAL(memcmp(a.buffer->bytes, b.buffer->bytes, 100), 0);
}

static void *send_once_established(void *unused)
{
	poll_for(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post(&a, DAT_DTO_SEND, 0, 8, 1));
	return unused;
}

/* The passive side replies before it looks at its connection events. The message proves the
 * connection. */
TEST(a_reply_may_come_before_the_established_event_is_seen)
{
	pthread_t client;

	open_both();
	for (int round = 0; round < 50; round++) {
		a.ep = make_ep_with(&a, NULL);
		b.ep = make_ep_with(&b, NULL);
		OK(post(&a, DAT_DTO_RECEIVE, 8, 8, 2));
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 3));
		OK(connect_to(a.ep, &b, b.qualifier));
		EQUAL(pthread_create(&client, NULL, send_once_established, NULL), 0);
		OK(dat_cr_accept(expect_request(&b), b.ep, 0, NULL));
		poll_for(b.recv_evd, DAT_DTO_COMPLETION_EVENT);
		OK(post(&b, DAT_DTO_SEND, 0, 8, 4));
		EQUAL(pthread_join(client, NULL), 0);
		expect_done(&a, DAT_DTO_RECEIVE, 8, 2);
		expect_event(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
}

TEST(a_slot_is_free_once_its_completion_is_dequeued)
{
	connect_both();
	for (int i = 0; i < DEPTH; i++)
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i));
	FAILS(post(&b, DAT_DTO_RECEIVE, 0, 8, 0), INSUFFICIENT_RESOURCES);
	for (int i = 0; i < 3 * DEPTH; i++) {
		OK(post(&a, DAT_DTO_SEND, 0, 8, 0));
		EQUAL(DTO(poll_for(b.recv_evd, DAT_DTO_COMPLETION_EVENT)).user_cookie.as_64, i);
		OK(post(&b, DAT_DTO_RECEIVE, 0, 8, i + DEPTH));
		expect_done(&a, DAT_DTO_SEND, 8, 0);
	}

	/* Programs that poll for completions compare this code with ==. */
	EQUAL(dat_evd_dequeue(b.recv_evd, &(DAT_EVENT){ 0 }), DAT_QUEUE_EMPTY);
}

TEST(a_completion_locates_the_trailer_and_the_endpoint)
{
	static const size_t lengths[] = { 1, 61, 4097, 65535, 300001 };

	connect_both();
	for (int i = 0; i < COUNT_OF(lengths); i++) {
		a.buffer->bytes[lengths[i] - 1] = (uint8_t)(i + 1);
		OK(post(&b, DAT_DTO_RECEIVE, 0, BUFFER_SIZE, 0));
		OK(post(&a, DAT_DTO_SEND, 0, lengths[i], 0));

		DAT_EVENT event = poll_for(b.recv_evd, DAT_DTO_COMPLETION_EVENT);

		EQUAL(DTO(event).transfered_length, lengths[i]);
		EQUAL(b.buffer->bytes[DTO(event).transfered_length - 1], i + 1);
		EQUAL(CONNECTION(event).ep_handle, b.ep);
		expect_done(&a, DAT_DTO_SEND, lengths[i], 0);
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
	connect_both();
	fill(a.buffer->bytes, WRITES + 1, 5);
	for (int i = 0; i <= WRITES; i++) {
		DAT_LMR_TRIPLET byte = local_at(a.buffer, i, 1);
		const DAT_RMR_TRIPLET target = remote_at(b.buffer, i, 1);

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
	EQUAL(memcmp(a.buffer->bytes, b.buffer->bytes, WRITES + 1), 0);
}

TEST(a_buffer_may_be_registered_twice)
{
	DAT_LMR_HANDLE first;

	connect_both();
	first = b.buffer->lmr;
	register_buffer(&b, b.buffer, b.pz, DAT_MEM_PRIV_ALL_FLAG);
	for (int round = 0; round < 2; round++) {
		DAT_LMR_TRIPLET source = local_at(a.buffer, 0, 9000);
		const DAT_RMR_TRIPLET target = remote_at(b.buffer, 0, 9000);

		fill(a.buffer->bytes, 9000, round);
		OK(dat_ep_post_rdma_write(a.ep, 1, &source, cookie_of(1), &target, 0));
		expect_done(&a, DAT_DTO_RDMA_WRITE, 9000, 1);
		EQUAL(memcmp(a.buffer->bytes, b.buffer->bytes, 9000), 0);
		if (round == 0)
			OK(dat_lmr_free(first));
	}
}

static void connect_and_send(void)
{
	open_side(&a);
	OK(connect_to(a.ep, &b, b.qualifier));
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(post(&a, DAT_DTO_RECEIVE, 0, 8, 1));
	expect_done(&a, DAT_DTO_RECEIVE, 8, 1);
	OK(post(&a, DAT_DTO_SEND, 0, 8, 2));
	expect_done(&a, DAT_DTO_SEND, 8, 2);
}

static void serve_one_message(void)
{
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 1));
	accept_next(&b);
	OK(post(&b, DAT_DTO_SEND, 0, 8, 2));
	expect_done(&b, DAT_DTO_RECEIVE, 8, 1);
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

	serve_one_message();
	require_clean_exit(client);
	expect_end(&b);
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
	poll_for(b.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	require_clean_exit(client);
}
