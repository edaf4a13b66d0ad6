/* SPDX-License-Identifier: BSD-2-Clause */
/* Unreliable datagrams. Within one host, none is lost that finds a receive. */
#include "suite.h"

static size_t mtu(void)
{
	DAT_PROVIDER_ATTR attr = provider_attr(a);

	return strtoul(named_attr(&attr, "DAT_IB_TRANSPORT_MTU"), NULL, 10);
}

static DAT_CR_HANDLE request_address(char *text)
{
	DAT_CR_PARAM param;

	need(DATAGRAMS);
	side_open(a);
	side_listen(b);
	a->ep = make_ep(a, datagram_attr());
	b->ep = make_ep(b, datagram_attr());
	OK(dat_ep_connect(a->ep, b->limits.ia_address_ptr, b->qualifier, event_timeout,
			  strlen(text) + 1, text, 0, 0));

	DAT_EVENT event = expect_event(b->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	EQUAL(extension_of(&event).type, DAT_IB_UD_CONNECT_REQUEST);
	OK(dat_cr_query(ARRIVAL(event).cr_handle, DAT_CR_FIELD_ALL, &param));
	ck_assert_str_eq(param.private_data, text);
	return ARRIVAL(event).cr_handle;
}

static DAT_CONTEXT expect_address(struct side *side, DAT_IB_EXT_TYPE type, const char *text)
{
	DAT_EVENT event = expect_connection(
		side, side->ep, (DAT_EVENT_NUMBER)DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
	DAT_IB_EXTENSION_EVENT_DATA extension = extension_of(&event);

	EQUAL(extension.type, type);
	EQUAL(extension.status, DAT_OP_SUCCESS);
	REQUIRE(extension.remote_ah.ah);
	REQUIRE(CONNECTION(event).private_data_size > (int)strlen(text));
	ck_assert_str_eq(CONNECTION(event).private_data, text);
	side->peer_ah = extension.remote_ah;
	return extension.context;
}

TEST(the_handshake_gives_both_sides_an_address)
{
	DAT_CR_HANDLE cr = request_address("question");

	OK(dat_cr_accept(cr, b->ep, sizeof("answer"), "answer"));
	OK(dat_ib_ud_cm_free(a->ep, expect_address(a, DAT_IB_UD_REMOTE_AH, "answer")));
	OK(dat_ib_ud_cm_free(b->ep, expect_address(b, DAT_IB_UD_PASSIVE_REMOTE_AH, "question")));
	send_datagram(a, b, 100);
	send_datagram(b, a, 100);

	EQUAL(state_of(a->ep), DAT_EP_STATE_UNCONNECTED);
	FAILS(post(a, DAT_DTO_SEND, 0, 8, 1), INVALID_STATE);
	FAILS(post(a, DAT_DTO_RDMA_WRITE, 0, 8, 1), INVALID_STATE);
	OK(dat_ep_disconnect(a->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_silence(a->connect_evd);
	expect_empty(b->connect_evd);
}

TEST(a_request_is_rejected_or_finds_no_listener)
{
	setenv("DAPL_CONNECT_GRACE_MS", "0", 1);
	OK(dat_cr_reject(request_address("question"), sizeof("no"), "no"));

	DAT_EVENT event = expect_event(a->connect_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT);
	EQUAL(extension_of(&event).type, DAT_IB_UD_CONNECT_REJECT);
	ck_assert_pstr_eq(CONNECTION(event).private_data, "no");
	OK(connect_to(a->ep, b, free_qualifier(b)));
	expect_event(a->connect_evd, DAT_IB_UD_CONNECTION_REJECT_EVENT);
	connect_datagram_pair(a, b);
	send_datagram(a, b, 100);
}

/* advertised.c has the sizes in between. */
TEST(a_datagram_may_be_empty_full_or_in_segments)
{
	need(DATAGRAMS);
	connect_datagram_pair(a, b);
	send_datagram(a, b, 0);
	send_datagram(b, a, 0);
	send_datagram(a, b, mtu());
	FAILS(post(a, DAT_IB_DTO_SEND_UD, 0, mtu() + 1, 1), LENGTH_ERROR);

	DAT_LMR_TRIPLET from[] = { local_at(a->buffer, 0, 7), local_at(a->buffer, 7, 243) };
	DAT_LMR_TRIPLET to[] = { local_at(b->buffer, 1000, GRH_SIZE), local_at(b->buffer, 0, 250) };
	fill(a->buffer->bytes, 250, 99);
	OK(post_on(b, (struct post){ DAT_DTO_RECEIVE, 2, to, .cookie = 1 }));
	OK(post_on(a, (struct post){ DAT_IB_DTO_SEND_UD, 2, from, .cookie = 2 }));
	expect_done(b, DAT_IB_DTO_RECV_UD, GRH_SIZE + 250, 1);
	REQUIRE(holds(b->buffer->bytes, 250, 99));
}

TEST(a_datagram_with_no_receive_is_dropped)
{
	need(DATAGRAMS);
	side_open(a);
	side_listen(b);

	struct side near = *a;
	struct side far = *b;

	connect_datagram_pair(a, b);
	connect_datagram_pair(&near, &far);
	send_datagram(a, b, 8);
	OK(post(a, DAT_IB_DTO_SEND_UD, 0, 10, 1));
	expect_done(a, DAT_IB_DTO_SEND_UD, 10, 1);
	/* It has arrived once a later one, between the same adapters, has. */
	send_datagram(&near, &far, 8);
	expect_silence(b->recv_evd);
	send_datagram(a, b, 20);
	expect_empty(a->connect_evd);
}

TEST(one_endpoint_serves_many_peers)
{
	enum {
		PEERS = 4
	};
	struct side clients[PEERS];
	DAT_IB_ADDR_HANDLE addresses[PEERS];

	need(DATAGRAMS);
	side_open(a);
	for (int i = 0; i < PEERS; i++) {
		clients[i] = *a;
		connect_datagram_pair(&clients[i], b);
		addresses[i] = b->peer_ah;
	}
	for (int i = 0; i < PEERS; i++) {
		b->peer_ah = addresses[i];
		send_datagram(&clients[i], b, 100);
		send_datagram(b, &clients[i], 100);
		OK(dat_ib_ud_ah_free(b->ep, &addresses[i]));
		FAILS(post(b, DAT_IB_DTO_SEND_UD, 0, 8, 1), INVALID_PARAMETER);
		FAILS(dat_ib_ud_ah_free(b->ep, &addresses[i]), INVALID_PARAMETER);
		OK(dat_ep_free(clients[i].ep));
	}
}

TEST(handles_for_the_same_peer_are_freed_apart)
{
	need(DATAGRAMS);
	connect_datagram_pair(a, b);

	DAT_IB_ADDR_HANDLE first = a->peer_ah;
	connect_datagram_pair(a, b);
	EQUAL(a->peer_ah.qpn, first.qpn);
	OK(dat_ib_ud_ah_free(a->ep, &first));
	send_datagram(a, b, 100);
	send_datagram(b, a, 100);
}

TEST(a_send_to_a_vanished_peer_completes)
{
	need(DATAGRAMS);
	connect_datagram_pair(a, b);
	send_datagram(a, b, 100);
	side_close(b);
	for (int i = 0; i < 2 * DEPTH; i++) {
		OK(post(a, DAT_IB_DTO_SEND_UD, 0, 100, i));
		expect_done(a, DAT_IB_DTO_SEND_UD, 100, i);
	}
}
