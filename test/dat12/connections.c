/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way for a connection to begin and to end. */
#include "suite.h"

TEST(private_data_goes_both_ways)
{
	DAT_CR_PARAM param;

	open_both();
	OK(dat_ep_connect(a.ep, b.limits.ia_address_ptr, b.qualifier, DAT_TIMEOUT_INFINITE, 4,
			  "ask", DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));

	DAT_EVENT event = poll_for(b.cr_evd, DAT_CONNECTION_REQUEST_EVENT);

	EQUAL(ARRIVAL(event).sp_handle.psp_handle, b.psp);
	EQUAL(ARRIVAL(event).conn_qual, b.qualifier);
	EQUAL(ARRIVAL(event).local_ia_address_ptr->sa_family, AF_INET);
	OK(dat_cr_query(ARRIVAL(event).cr_handle, DAT_CR_FIELD_ALL, &param));
	REQUIRE(param.private_data_size >= 4);
	ck_assert_str_eq(param.private_data, "ask");

	OK(dat_cr_accept(ARRIVAL(event).cr_handle, b.ep, 7, "answer"));
	event = poll_for(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(CONNECTION(event).ep_handle, a.ep);
	REQUIRE(CONNECTION(event).private_data_size >= 7);
	ck_assert_str_eq(CONNECTION(event).private_data, "answer");
	event = poll_for(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	EQUAL(CONNECTION(event).private_data_size, 0);
	EQUAL(state_of(a.ep), DAT_EP_STATE_CONNECTED);
}

TEST(a_rejected_endpoint_is_reset_and_used)
{
	open_both();
	OK(connect_to(a.ep, &b, b.qualifier));
	OK(dat_cr_reject(expect_request(&b)));
	EQUAL(CONNECTION(expect_event(a.connect_evd, DAT_CONNECTION_EVENT_PEER_REJECTED)).ep_handle,
	      a.ep);
	FAILS_WITH(dat_cr_reject(NULL), INVALID_HANDLE, INVALID_HANDLE_CR);
	OK(dat_ep_reset(a.ep));
	connect_both();
	exchange(&a, &b, 8);
}

TEST(a_connect_with_no_listener_is_refused)
{
	setenv("DAPL_CONNECT_GRACE_MS", "0", true);
	open_both();
	OK(connect_to(a.ep, &b, free_qualifier(&b)));
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST(an_unanswered_request_times_out)
{
	open_both();
	OK(dat_ep_connect(a.ep, b.limits.ia_address_ptr, b.qualifier, 50 * MS, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	EQUAL(CONNECTION(expect_event(a.connect_evd, DAT_CONNECTION_EVENT_TIMED_OUT)).ep_handle,
	      a.ep);
}

TEST(a_withdrawn_request_fails_its_accept)
{
	open_both();
	OK(connect_to(a.ep, &b, b.qualifier));

	DAT_CR_HANDLE cr = expect_request(&b);

	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	OK(dat_cr_accept(cr, b.ep, 0, NULL));
	expect_event(b.connect_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
}

TEST(a_request_is_handed_to_another_listener)
{
	DAT_PSP_HANDLE other;

	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(&b);

	OK(dat_psp_create(b.ia, qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &other));
	FAILS(dat_psp_create(b.ia, qualifier, b.cr_evd, DAT_PSP_CONSUMER_FLAG, &other),
	      CONN_QUAL_IN_USE);
	OK(connect_to(a.ep, &b, qualifier));
	OK(dat_cr_handoff(expect_request(&b), b.qualifier));
	finish_connect(&a, &b);
	exchange(&b, &a, 8);
}

TEST(a_reserved_endpoint_takes_its_request)
{
	DAT_RSP_PARAM param;
	DAT_RSP_HANDLE rsp;

	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(&b);

	OK(dat_rsp_create(b.ia, qualifier, b.ep, b.cr_evd, &rsp));
	OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param));
	REQUIRE(param.ep_handle == b.ep && param.conn_qual == qualifier);
	EQUAL(state_of(b.ep), DAT_EP_STATE_RESERVED);
	OK(connect_to(a.ep, &b, qualifier));
	OK(dat_cr_accept(expect_request(&b), DAT_HANDLE_NULL, 0, NULL));
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_event(b.connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	OK(dat_rsp_free(rsp));
	exchange(&a, &b, 8);
}

TEST(a_connection_is_duplicated)
{
	DAT_EP_PARAM param;

	connect_both();
	OK(dat_ep_query(a.ep, DAT_EP_FIELD_ALL, &param));
	EQUAL(param.remote_port_qual, b.qualifier);
	EQUAL(param.remote_ia_address_ptr->sa_family, AF_INET);

	DAT_EP_HANDLE first = a.ep;

	a.ep = make_ep_with(&a, NULL);
	b.ep = make_ep_with(&b, NULL);
	OK(dat_ep_dup_connect(a.ep, first, event_timeout, 0, NULL, DAT_QOS_BEST_EFFORT));
	finish_connect(&a, &b);
	exchange(&a, &b, 8);
}

TEST(a_disconnect_flushes_the_receives)
{
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_COUNT held, span;

	connect_both();
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 77));
	OK(dat_ep_get_status(b.ep, NULL, &recv_idle, &request_idle));
	REQUIRE(!recv_idle && request_idle);
	OK(dat_ep_recv_query(b.ep, &held, &span));
	EQUAL(held, 1);
	FAILS_WITH(dat_ep_reset(a.ep), INVALID_STATE, INVALID_STATE_EP_CONNECTED);

	OK(dat_ep_disconnect(a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_event(a.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	expect_event(b.connect_evd, DAT_CONNECTION_EVENT_DISCONNECTED);

	DAT_EVENT event = expect_event(b.recv_evd, DAT_DTO_COMPLETION_EVENT);

	EQUAL(DTO(event).status, DAT_DTO_ERR_FLUSHED);
	EQUAL(DTO(event).user_cookie.as_64, 77);
}

TEST(passing_the_hard_watermark_breaks_the_connection)
{
	connect_both();
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 1));
	OK(post(&b, DAT_DTO_RECEIVE, 0, 8, 2));
	OK(dat_ep_set_watermark(b.ep, DAT_WATERMARK_INFINITE, 1));
	EQUAL(CONNECTION(expect_event(b.connect_evd, DAT_CONNECTION_EVENT_BROKEN)).ep_handle, b.ep);
}
