/* SPDX-License-Identifier: BSD-2-Clause */
/* Making connections, and failing to. */
#include "suite.h"

#include <sys/mman.h>

static void make_eps(void)
{
	side_open(a);
	side_listen(b);
	a->ep = make_ep(a, usual_attr());
	b->ep = make_ep(b, usual_attr());
}

static DAT_RETURN connect_with_data(DAT_TIMEOUT timeout, DAT_COUNT size, void *data)
{
	return dat_ep_connect(a->ep, b->limits.ia_address_ptr, b->qualifier, timeout, size, data,
			      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

static void accept_and_use(DAT_CR_HANDLE cr)
{
	OK(dat_cr_accept(cr, b->ep, 0, NULL));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	exchange(a, b, 100);
}

/* A transport may pad private data, as uDAPL 2.1's wire formats do. */
static void check_data(const void *data, DAT_COUNT size, DAT_COUNT sent, unsigned seed)
{
	REQUIRE(size >= sent);
	REQUIRE(!sent || holds(data, sent, seed));
	REQUIRE(size == sent || is_zero((const char *)data + sent, size - sent));
}

static DAT_CR_HANDLE request_with_data(DAT_COUNT size)
{
	char data[size + 1];
	DAT_CR_PARAM param;

	fill(data, size, 1);
	OK(connect_with_data(DAT_TIMEOUT_INFINITE, size, data));
	memset(data, 0, size);
	EQUAL(state_of(a->ep), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);

	DAT_EVENT event = expect_event(b->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
	EQUAL(ARRIVAL(event).sp_handle.psp_handle, b->psp);
	EQUAL(ARRIVAL(event).conn_qual, b->qualifier);
	EQUAL(ARRIVAL(event).truncate_flag, DAT_FALSE);
	REQUIRE(!memcmp(ARRIVAL(event).local_ia_address_ptr, b->limits.ia_address_ptr,
			sizeof(DAT_SOCK_ADDR)));
	OK(dat_cr_query(ARRIVAL(event).cr_handle, DAT_CR_FIELD_ALL, &param));
	EQUAL(param.local_ep_handle, NULL);
	EQUAL(param.remote_ia_address_ptr->sa_family, a->limits.ia_address_ptr->sa_family);
	check_data(param.private_data, param.private_data_size, size, 1);
	return ARRIVAL(event).cr_handle;
}

TEST(private_data_goes_with_request_reject_and_accept)
{
	make_eps();

	const DAT_COUNT sizes[] = { 0, 1, 13, provider_attr(a).max_private_data_size };
	char data[sizes[3]];

	fill(data, sizeof(data), 2);
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		OK(dat_cr_reject(request_with_data(sizes[i]), sizes[i], data));
		DAT_EVENT event = expect_connection(a, a->ep, DAT_CONNECTION_EVENT_PEER_REJECTED);
		check_data(CONNECTION(event).private_data, CONNECTION(event).private_data_size,
			   sizes[i], 2);
		EQUAL(state_of(a->ep), DAT_EP_STATE_DISCONNECTED);
		OK(dat_ep_reset(a->ep));
		EQUAL(state_of(a->ep), DAT_EP_STATE_UNCONNECTED);

		OK(dat_cr_accept(request_with_data(sizes[i]), b->ep, sizes[i], data));
		event = expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		EQUAL(CONNECTION(event).private_data_size, 0);
		event = expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		REQUIRE(state_of(a->ep) == DAT_EP_STATE_CONNECTED &&
			state_of(b->ep) == DAT_EP_STATE_CONNECTED);
		exchange(a, b, 100);
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
		expect_connection(b, b->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
		check_data(CONNECTION(event).private_data, CONNECTION(event).private_data_size,
			   sizes[i], 2);
		OK(dat_ep_reset(a->ep));
		OK(dat_ep_reset(b->ep));
	}
}

TEST(a_refused_call_leaves_endpoint_and_request_usable)
{
	struct sockaddr local = { .sa_family = AF_UNIX };

	make_eps();

	DAT_IA_ADDRESS_PTR address = b->limits.ia_address_ptr;
	DAT_COUNT too_much = provider_attr(a).max_private_data_size + 1;
	void *data = a->buffer->bytes;

	BAD_ARG(connect_with_data(0, 0, NULL), 4);
	BAD_ARG(connect_with_data(event_timeout, too_much, data), 5);
	BAD_ARG(connect_with_data(event_timeout, -1, data), 5);
	BAD_ARG(connect_with_data(event_timeout, 1, NULL), 6);
	FAILS(dat_ep_connect(a->ep, NULL, b->qualifier, event_timeout, 0, NULL, 0, 0),
	      INVALID_ADDRESS);
	FAILS(dat_ep_connect(a->ep, &local, b->qualifier, event_timeout, 0, NULL, 0, 0),
	      INVALID_ADDRESS);
	FAILS(dat_ep_connect(a->ep, address, b->qualifier, event_timeout, 0, NULL, DAT_QOS_PREMIUM,
			     0),
	      MODEL_NOT_SUPPORTED);
	FAILS(dat_ep_connect(a->ep, address, b->qualifier, event_timeout, 0, NULL, 0,
			     DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
	      MODEL_NOT_SUPPORTED);

	DAT_CR_HANDLE cr = request_with_data(0);
	BAD_STATE(connect_with_data(event_timeout, 0, NULL), EP_ACTCONNPENDING);
	BAD_STATE(dat_ep_reset(a->ep), EP_ACTCONNPENDING);
	BAD_HANDLE(dat_cr_accept(cr, NULL, 0, NULL), EP);
	if (has(DATAGRAMS))
		BAD_HANDLE(dat_cr_accept(cr, make_ep(b, datagram_attr()), 0, NULL), EP);
	BAD_ARG(dat_cr_accept(cr, b->ep, too_much, data), 3);
	BAD_ARG(dat_cr_accept(cr, b->ep, 1, NULL), 4);
	BAD_ARG(dat_cr_reject(cr, too_much, data), 2);
	accept_and_use(cr);
	BAD_STATE(connect_with_data(event_timeout, 0, NULL), EP_CONNECTED);
	BAD_STATE(dat_ep_reset(a->ep), EP_CONNECTED);
}

TEST(two_sides_connect_to_each_other_at_once)
{
	make_eps();
	start_connect(a->ep, b);
	start_connect(b->ep, a);

	DAT_CR_HANDLE winner = expect_request(b);
	DAT_CR_HANDLE loser = expect_request(a);

	BAD_STATE(dat_cr_accept(winner, b->ep, 0, NULL), EP_ACTCONNPENDING);
	OK(dat_cr_reject(loser, 0, NULL));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_PEER_REJECTED);
	BAD_STATE(dat_cr_accept(winner, b->ep, 0, NULL), EP_DISCONNECTED);
	OK(dat_ep_reset(b->ep));
	accept_and_use(winner);
}

TEST(no_listener_is_not_a_peers_rejection)
{
	setenv("DAPL_CONNECT_GRACE_MS", "20", 1);
	make_eps();
	OK(post(a, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(connect_to(a->ep, b, free_qualifier(b)));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	EQUAL(state_of(a->ep), DAT_EP_STATE_DISCONNECTED);
	expect_status(a->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
	OK(dat_ep_reset(a->ep));
	connect_pair(a, b);
	exchange(b, a, 100);
}

TEST(a_listener_may_be_a_little_late)
{
	setenv("DAPL_CONNECT_GRACE_MS", "60000", 1);
	make_eps();

	DAT_CONN_QUAL qualifier = free_qualifier(b);
	OK(connect_to(a->ep, b, qualifier));
	expect_silence(a->connect_evd);
	OK(dat_psp_create(b->ia, qualifier, b->cr_evd, DAT_PSP_CONSUMER_FLAG, &b->psp));
	accept_and_use(expect_request(b));
}

TEST(an_unanswered_request_times_out)
{
	skip_on_quirk(UNCANCELLED_CONNECT);
	make_eps();

	int64_t start = now_us();
	OK(connect_with_data(100 * MS, 0, NULL));
	EQUAL(poll_event(a->connect_evd).event_number, DAT_CONNECTION_EVENT_TIMED_OUT);
	REQUIRE(now_us() - start >= 100L * MS);
	EQUAL(state_of(a->ep), DAT_EP_STATE_DISCONNECTED);
}

TEST_EACH(a_withdrawn_request_fails_its_accept, 2)
{
	skip_on_quirk(UNCANCELLED_CONNECT);
	make_eps();

	DAT_CR_HANDLE cr = request_with_data(0);
	OK(dat_ep_disconnect(a->ep, _i ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(dat_cr_accept(cr, b->ep, 0, NULL));
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	expect_status(b->recv_evd, DAT_DTO_ERR_FLUSHED, 1);
	expect_empty(a->connect_evd);
}

TEST(closing_the_listener_refuses_its_requests)
{
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	make_eps();
	request_with_data(0);
	side_close(b);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST(sixteen_bytes_of_address_with_any_port_are_enough)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sockaddr_in *address = (struct sockaddr_in *)(pages + page) - 1;

	REQUIRE(pages != MAP_FAILED);
	make_eps();
	memcpy(address, b->limits.ia_address_ptr, sizeof(*address));
	/* On InfiniBand, ucm's address is no IP address: its port field is part of it. */
	if (address->sin_family == AF_INET) {
		EQUAL(mprotect(pages + page, page, PROT_NONE), 0);
		address->sin_port = 0xabcd;
	}
	OK(dat_ep_connect(a->ep, (DAT_IA_ADDRESS_PTR)address, b->qualifier, event_timeout, 0, NULL,
			  0, 0));
	munmap(pages, 2 * page);
	accept_and_use(expect_request(b));
}

TEST(an_address_from_the_resolver_is_enough)
{
	struct sockaddr_in6 address = { 0 };

	make_eps();

	/* A resolver gives the family and the host, which end where sin_zero starts. */
	bool ip = b->limits.ia_address_ptr->sa_family == AF_INET;
	memcpy(&address, b->limits.ia_address_ptr,
	       ip ? offsetof(struct sockaddr_in, sin_zero) : sizeof(address));
	OK(dat_ep_connect(a->ep, (DAT_IA_ADDRESS_PTR)&address, b->qualifier, event_timeout, 0, NULL,
			  0, 0));
	accept_and_use(expect_request(b));
}

TEST(a_duplicate_goes_where_the_original_went)
{
	char data[] = "second";
	DAT_CR_PARAM param;

	make_eps();

	DAT_EP_HANDLE copy = make_ep(a, usual_attr());
	BAD_STATE(dat_ep_dup_connect(copy, a->ep, event_timeout, 0, NULL, 0), EP_UNCONNECTED);
	connect_pair(a, b);
	BAD_HANDLE(dat_ep_dup_connect(copy, NULL, event_timeout, 0, NULL, 0), EP);
	OK(dat_ep_dup_connect(copy, a->ep, event_timeout, sizeof(data), data, DAT_QOS_BEST_EFFORT));

	DAT_CR_HANDLE cr = expect_request(b);
	OK(dat_cr_query(cr, DAT_CR_FIELD_PRIVATE_DATA, &param));
	ck_assert_str_eq(param.private_data, data);
	a->ep = copy;
	b->ep = make_ep(b, usual_attr());
	accept_and_use(cr);
}

TEST(a_program_may_only_ever_dequeue)
{
	need(RNR_RETRY);
	make_eps();
	start_connect(a->ep, b);
	OK(dat_cr_accept(ARRIVAL(poll_event(b->cr_evd)).cr_handle, b->ep, 0, NULL));
	EQUAL(poll_event(a->connect_evd).event_number, DAT_CONNECTION_EVENT_ESTABLISHED);

	/* The active side sends before the passive side has heard that they are connected. */
	OK(post(a, DAT_DTO_SEND, 0, 30000, 1));
	OK(post(b, DAT_DTO_RECEIVE, 0, 30000, 2));
	EQUAL(DTO(poll_event(a->request_evd)).status, DAT_DTO_SUCCESS);
	EQUAL(poll_event(b->connect_evd).event_number, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(DTO(poll_event(b->recv_evd)).transfered_length, 30000);
	OK(dat_ep_disconnect(b->ep, DAT_CLOSE_GRACEFUL_FLAG));
	EQUAL(poll_event(a->connect_evd).event_number, DAT_CONNECTION_EVENT_DISCONNECTED);
}
