/* SPDX-License-Identifier: BSD-2-Clause */
/* Service points of each kind, their qualifiers and their backlog. */
#include "suite.h"

static DAT_RETURN listen_on(const struct side *side, DAT_CONN_QUAL qualifier, DAT_PSP_FLAGS flags,
			    DAT_PSP_HANDLE *psp)
{
	return dat_psp_create(side->ia, qualifier, side->cr_evd, flags, psp);
}

static void open_both(void)
{
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	side_open(a);
	side_open(b);
}

static DAT_CR_HANDLE expect_arrival(DAT_HANDLE sp, DAT_CONN_QUAL qualifier)
{
	DAT_EVENT event = expect_event(b->cr_evd, DAT_CONNECTION_REQUEST_EVENT);

	EQUAL(ARRIVAL(event).sp_handle.psp_handle, sp);
	EQUAL(ARRIVAL(event).conn_qual, qualifier);
	return ARRIVAL(event).cr_handle;
}

/* Connects a new endpoint, which becomes a->ep, and returns the request that b gets. */
static DAT_CR_HANDLE request(DAT_HANDLE sp, DAT_CONN_QUAL qualifier)
{
	a->ep = make_ep(a, usual_attr());
	OK(connect_to(a->ep, b, qualifier));
	return expect_arrival(sp, qualifier);
}

static void expect_refusal(DAT_CONN_QUAL qualifier)
{
	DAT_EP_HANDLE ep = make_ep(a, usual_attr());

	OK(connect_to(ep, b, qualifier));
	expect_connection(a, ep, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

static DAT_EP_HANDLE ep_of(DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;

	OK(dat_cr_query(cr, DAT_CR_FIELD_LOCAL_EP_HANDLE, &param));
	return param.local_ep_handle;
}

static void accept_and_use(DAT_CR_HANDLE cr)
{
	DAT_EP_HANDLE own = ep_of(cr);

	b->ep = own ? own : make_ep(b, usual_attr());
	OK(dat_cr_accept(cr, own ? NULL : b->ep, 0, NULL));
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
	exchange(a, b, 1000);
	exchange(b, a, 1000);
}

TEST(a_psp_reports_and_checks_its_parameters)
{
	DAT_PSP_HANDLE psp = NULL;
	DAT_CONN_QUAL qualifier = 0;
	DAT_PSP_PARAM param;

	side_listen(b);
	OK(dat_psp_query(b->psp, DAT_PSP_FIELD_ALL, &param));
	REQUIRE(param.conn_qual == b->qualifier && param.evd_handle == b->cr_evd &&
		param.psp_flags == DAT_PSP_CONSUMER_FLAG);
	BAD_HANDLE(dat_psp_create_any(b->ia, &qualifier, b->recv_evd, DAT_PSP_CONSUMER_FLAG, &psp),
		   EVD_CR);
	BAD_HANDLE(dat_psp_create(b->ia, b->qualifier + 1, NULL, DAT_PSP_CONSUMER_FLAG, &psp),
		   EVD_CR);
	BAD_ARG(listen_on(b, b->qualifier + 1, 7, &psp), 4);
}

TEST(a_qualifier_has_one_listener)
{
	DAT_HANDLE sp = NULL;

	open_both();
	side_listen(b);
	FAILS(listen_on(b, b->qualifier, DAT_PSP_CONSUMER_FLAG, &sp), CONN_QUAL_IN_USE);
	b->ep = make_ep(b, usual_attr());
	FAILS(dat_rsp_create(b->ia, b->qualifier, b->ep, b->cr_evd, &sp), CONN_QUAL_IN_USE);
	EQUAL(state_of(b->ep), DAT_EP_STATE_UNCONNECTED);
	/* Adapters that share an IP address share its qualifiers. The code has no class bit. */
	if (b->limits.ia_address_ptr->sa_family == AF_INET && !getenv("PEER_NETWORK"))
		RETURNS(listen_on(a, b->qualifier, DAT_PSP_CONSUMER_FLAG, &sp),
			DAT_CONN_QUAL_IN_USE);
	accept_and_use(request(b->psp, b->qualifier));
}

static bool is_free(const struct side *side, DAT_CONN_QUAL qualifier)
{
	DAT_PSP_HANDLE psp = NULL;

	return listen_on(side, qualifier, DAT_PSP_CONSUMER_FLAG, &psp) == DAT_SUCCESS &&
	       dat_psp_free(psp) == DAT_SUCCESS;
}

/* All connections together may hold one port, and a few more may be taken by chance. */
TEST(outgoing_connections_leave_qualifiers_free)
{
	const DAT_CONN_QUAL scm_offset = 1000;
	const int connections = 12;
	DAT_PORT_QUAL last = 0;
	int taken = 0;

	skip_on_quirk(PORT_PER_CONNECTION);
	open_both();
	side_listen(b);
	for (int i = 0; i < connections; i++) {
		DAT_CR_HANDLE cr = request(b->psp, b->qualifier);
		DAT_CR_PARAM param;

		OK(dat_cr_query(cr, DAT_CR_FIELD_REMOTE_PORT_QUAL, &param));
		accept_and_use(cr);
		if (param.remote_port_qual != last)
			taken += !is_free(a, param.remote_port_qual) ||
				 !is_free(a, param.remote_port_qual - scm_offset);
		last = param.remote_port_qual;
	}
	REQUIRE(taken < connections / 2);
}

/* Finds two free neighbours at or above `first`: their ports may be taken by chance. */
static DAT_CONN_QUAL listen_on_neighbours(DAT_CONN_QUAL first, DAT_PSP_HANDLE psps[2])
{
	for (DAT_CONN_QUAL qualifier = first; qualifier < first + 200; qualifier += 2)
		if (listen_on(b, qualifier, DAT_PSP_CONSUMER_FLAG, &psps[0]) == DAT_SUCCESS &&
		    listen_on(b, qualifier + 1, DAT_PSP_CONSUMER_FLAG, &psps[1]) == DAT_SUCCESS)
			return qualifier;
	FAIL("no free qualifiers from %#llx", (unsigned long long)first);
}

TEST(any_qualifier_works_and_neighbours_differ)
{
	const DAT_CONN_QUAL firsts[] = { 1,
					 65535,
					 1 << 20,
					 UINT64_C(1) << 32,
					 (uint64_t)getpid() << 32 | 77,
					 UINT64_MAX - 200 };

	open_both();
	for (int i = 0; i < COUNT_OF(firsts); i++) {
		DAT_PSP_HANDLE psps[2];
		DAT_CONN_QUAL qualifier = listen_on_neighbours(firsts[i], psps);

		for (int j = 0; j < 2; j++) {
			OK(dat_cr_reject(request(psps[j], qualifier + j), 0, NULL));
			expect_connection(a, a->ep, DAT_CONNECTION_EVENT_PEER_REJECTED);
			OK(dat_psp_free(psps[j]));
		}
	}
}

TEST(a_process_holds_a_service_point_per_peer)
{
	enum {
		POINTS = 50
	};
	DAT_CONN_QUAL qualifiers[POINTS];
	DAT_PSP_HANDLE psps[POINTS];

	open_both();
	for (int i = 0; i < POINTS; i++) {
		OK(dat_psp_create_any(b->ia, &qualifiers[i], b->cr_evd, DAT_PSP_CONSUMER_FLAG,
				      &psps[i]));
		for (int j = 0; j < i; j++)
			REQUIRE(qualifiers[j] != qualifiers[i]);
	}
	for (int i = 0; i < POINTS; i += scaled(1, 24))
		accept_and_use(request(psps[i], qualifiers[i]));
}

TEST(a_freed_psp_gives_up_its_qualifier_but_not_its_requests)
{
	open_both();
	side_listen(b);

	DAT_CR_HANDLE cr = request(b->psp, b->qualifier);
	OK(dat_psp_free(b->psp));
	expect_refusal(b->qualifier);
	accept_and_use(cr);

	struct side near = *a;
	struct side far = *b;
	OK(listen_on(b, b->qualifier, DAT_PSP_CONSUMER_FLAG, &b->psp));
	accept_and_use(request(b->psp, b->qualifier));
	exchange(&near, &far, 100);
}

TEST(the_backlog_is_at_least_the_evds_length)
{
	setenv("DAPL_BACKLOG", "0", 1);
	open_both();
	b->cr_evd = make_evd(b, 2, DAT_EVD_CR_FLAG);
	start_connect(make_ep(a, usual_attr()), b);
	start_connect(make_ep(a, usual_attr()), b);
	EVENTUALLY(counter_of(b->ia, DCNT_IA_SP_CR) == 2);
	expect_refusal(b->qualifier);
	EQUAL(drain(b->cr_evd), 2);
	accept_and_use(request(b->psp, b->qualifier));
}

TEST(a_short_evd_turns_nobody_away)
{
	unsigned count = scaled(40, 6);

	open_both();
	b->cr_evd = make_evd(b, 1, DAT_EVD_CR_FLAG);
	for (unsigned i = 0; i < count; i++)
		start_connect(make_ep(a, usual_attr()), b);
	EVENTUALLY(counter_of(b->ia, DCNT_IA_SP_CR) == count);
	for (unsigned i = 0; i < count; i++)
		OK(dat_cr_accept(expect_request(b), make_ep(b, usual_attr()), 0, NULL));
	for (unsigned i = 0; i < count; i++) {
		expect_event(a->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		expect_event(b->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
}

TEST(an_rsp_reserves_its_endpoint_for_one_request)
{
	DAT_EP_PARAM deeper = { .ep_attr.max_recv_dtos = 100 };
	DAT_RSP_HANDLE rsp = NULL;
	DAT_RSP_HANDLE second = NULL;
	DAT_RSP_PARAM param;

	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(b);
	DAT_EP_HANDLE ep = make_ep(b, usual_attr());
	OK(dat_rsp_create(b->ia, qualifier, ep, b->cr_evd, &rsp));
	OK(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param));
	REQUIRE(param.conn_qual == qualifier && param.ep_handle == ep &&
		param.evd_handle == b->cr_evd);
	BAD_STATE(dat_ep_free(ep), EP_RESERVED);
	BAD_STATE(dat_rsp_create(b->ia, qualifier + 1, ep, b->cr_evd, &second), EP_RESERVED);
	FAILS(dat_rsp_create(b->ia, qualifier, make_ep(b, usual_attr()), b->cr_evd, &second),
	      CONN_QUAL_IN_USE);

	DAT_CR_HANDLE cr = request(rsp, qualifier);
	EQUAL(ep_of(cr), ep);
	BAD_STATE(dat_ep_free(ep), EP_PASSCONNPENDING);
	OK(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &deeper));
	BAD_HANDLE(dat_cr_accept(cr, make_ep(b, usual_attr()), 0, NULL), EP);
	expect_refusal(qualifier);
	accept_and_use(cr);
	OK(dat_rsp_free(rsp));
	exchange(a, b, 100);
}

TEST(an_rsp_gives_its_endpoint_back)
{
	DAT_RSP_HANDLE rsp = NULL;

	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(b);
	DAT_EP_HANDLE ep = make_ep(b, usual_attr());
	OK(dat_rsp_create(b->ia, qualifier, ep, b->cr_evd, &rsp));
	EQUAL(state_of(ep), DAT_EP_STATE_RESERVED);
	OK(dat_rsp_free(rsp));
	EQUAL(state_of(ep), DAT_EP_STATE_UNCONNECTED);

	OK(dat_rsp_create(b->ia, qualifier, ep, b->cr_evd, &rsp));
	OK(dat_cr_reject(request(rsp, qualifier), 0, NULL));
	EQUAL(state_of(ep), DAT_EP_STATE_UNCONNECTED);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_PEER_REJECTED);
}

static void complete_and_accept(DAT_CR_HANDLE cr)
{
	DAT_EP_PARAM param = { .pz_handle = b->pz,
			       .recv_evd_handle = b->recv_evd,
			       .request_evd_handle = b->request_evd,
			       .connect_evd_handle = b->connect_evd };

	BAD_STATE(dat_ep_free(ep_of(cr)), EP_TENTCONNPENDING);
	REQUIRE(dat_cr_accept(cr, NULL, 0, NULL) != DAT_SUCCESS);
	OK(dat_ep_modify(ep_of(cr),
			 DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				 DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			 &param));
	accept_and_use(cr);
}

TEST(the_provider_makes_endpoints_if_asked)
{
	DAT_HANDLE sp = NULL;

	open_both();

	DAT_CONN_QUAL qualifier = free_qualifier(b);
	OK(listen_on(b, qualifier, DAT_PSP_PROVIDER_FLAG, &sp));

	DAT_CR_HANDLE cr = request(sp, qualifier);
	DAT_EP_HANDLE ep = ep_of(cr);
	EQUAL(state_of(ep), DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
	OK(dat_cr_reject(cr, 0, NULL));
	BAD_HANDLE(dat_ep_free(ep), EP);
	expect_connection(a, a->ep, DAT_CONNECTION_EVENT_PEER_REJECTED);
	complete_and_accept(request(sp, qualifier));

	qualifier = free_qualifier(b);
	OK(dat_rsp_create(b->ia, qualifier, NULL, b->cr_evd, &sp));
	complete_and_accept(request(sp, qualifier));
}

TEST(a_request_is_handed_to_another_service_point)
{
	char data[] = "for the other one";
	DAT_RSP_HANDLE rsp = NULL;
	DAT_CR_PARAM param;

	open_both();
	side_listen(b);
	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_connect(a->ep, b->limits.ia_address_ptr, b->qualifier, event_timeout,
			  sizeof(data), data, 0, 0));

	DAT_CR_HANDLE cr = expect_request(b);
	DAT_CONN_QUAL qualifier = free_qualifier(b);
	FAILS(dat_cr_handoff(cr, qualifier), INVALID_PARAMETER);
	b->cr_evd = make_evd(b, 4, DAT_EVD_CR_FLAG);
	OK(dat_rsp_create(b->ia, qualifier, make_ep(b, usual_attr()), b->cr_evd, &rsp));
	OK(dat_cr_handoff(cr, qualifier));
	cr = expect_arrival(rsp, qualifier);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	ck_assert_str_eq(param.private_data, data);
	REQUIRE(param.local_ep_handle);
	accept_and_use(cr);
}

TEST(a_csp_listens_on_the_port_in_its_address)
{
	DAT_COMM comm = { AF_UNIX, SOCK_STREAM, 0 };
	DAT_CSP_HANDLE csp = NULL;
	DAT_CSP_PARAM param;
	struct sockaddr_in6 address;
	DAT_IA_ADDRESS_PTR pointer = (DAT_IA_ADDRESS_PTR)&address;

	open_both();

	DAT_CONN_QUAL port = free_qualifier(b);
	memcpy(&address, b->limits.ia_address_ptr, sizeof(address));
	address.sin6_port = htons((uint16_t)port);
	FAILS(dat_csp_create(b->ia, &comm, pointer, b->cr_evd, &csp), COMM_NOT_SUPPORTED);
	comm.domain = address.sin6_family;
	BAD_ARG(dat_csp_create(b->ia, NULL, pointer, b->cr_evd, &csp), 2);
	BAD_ARG(dat_csp_create(b->ia, &comm, NULL, b->cr_evd, &csp), 3);
	OK(dat_csp_create(b->ia, &comm, pointer, b->cr_evd, &csp));
	OK(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	REQUIRE(!memcmp(param.comm, &comm, sizeof(comm)) && param.evd_handle == b->cr_evd);
	EQUAL(((struct sockaddr_in *)param.address_ptr)->sin_port, address.sin6_port);

	a->ep = make_ep(a, usual_attr());
	OK(dat_ep_common_connect(a->ep, pointer, event_timeout, 0, NULL));
	accept_and_use(expect_arrival(csp, port));
	OK(dat_csp_free(csp));
	expect_refusal(port);
}
