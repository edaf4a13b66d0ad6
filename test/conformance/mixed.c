/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Side a has two peers: b, and one in its own process. Each of its objects serves both at once,
 * even if the adapter reaches them by different paths.
 */
#include "suite.h"

static struct side neighbour;
/* Side a's end of each connection. They have everything in common but the endpoint. */
static struct side ends[2];

static void connect_both(DAT_SRQ_HANDLE srq, bool active)
{
	DAT_EP_ATTR attr = usual_attr();

	side_listen(a);
	for (int i = 0; i < 2; i++) {
		struct side *peer = i ? b : &neighbour;

		ends[i] = *a;
		if (srq)
			OK(dat_ep_create_with_srq(a->ia, a->pz, a->recv_evd, a->request_evd,
						  a->connect_evd, srq, &attr, &ends[i].ep));
		connect_pair(active ? &ends[i] : peer, active ? peer : &ends[i]);
	}
}

REMOTE_TEST_EACH(one_listener_key_and_evd_serve_both_peers, 2)
{
	const size_t length = 20000;

	connect_both(NULL, _i);
	for (int i = 0; i < 2; i++) {
		struct side *writer = ends[i].peer;
		struct side *reader = ends[!i].peer;

		exchange(_i ? &ends[i] : writer, _i ? writer : &ends[i], length);
		exchange(_i ? &ends[!i] : reader, _i ? reader : &ends[!i], length);
		fill(writer->buffer->bytes, length, i);
		OK(post(writer, DAT_DTO_RDMA_WRITE, 0, length, 1));
		expect_done(writer, DAT_DTO_RDMA_WRITE, length, 1);
		exchange(writer, &ends[i], 0);
		OK(post(reader, DAT_DTO_RDMA_READ, 0, length, 2));
		expect_done(reader, DAT_DTO_RDMA_READ, length, 2);
		REQUIRE(holds(reader->buffer->bytes, length, i));
	}
	side_close(&neighbour);
}

REMOTE_TEST(atomics_of_both_peers_exclude_each_other)
{
	int rounds = scaled(20, 2);

	need(ATOMICS);
	connect_both(NULL, false);
	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < 2 * DEPTH; i++)
			OK(post(ends[i % 2].peer, DAT_IB_DTO_FETCH_ADD, 0, 8, i));
		for (int i = 0; i < 2 * DEPTH; i++)
			expect_done(ends[i % 2].peer, DAT_IB_DTO_FETCH_ADD, 8, i);
	}
	EQUAL(*(uint64_t *)a->buffer->bytes, 2 * DEPTH * rounds);
	side_close(&neighbour);
}

/* Both messages wait for the empty queue, and each buffer that is posted releases one. */
REMOTE_TEST(one_srq_serves_both_peers)
{
	need(RNR_RETRY);
	side_open(a);

	DAT_SRQ_HANDLE srq = make_srq(a, 4, 0);
	DAT_LMR_TRIPLET sink = local_at(a->buffer, 0, 5000);
	int seen = 0;

	connect_both(srq, false);
	for (int i = 0; i < 2; i++) {
		fill(ends[i].peer->buffer->bytes, 5000, i);
		OK(post(ends[i].peer, DAT_DTO_SEND, 0, 5000, 1));
	}
	for (int i = 0; i < 2; i++) {
		expect_silence(a->recv_evd);
		OK(dat_srq_post_recv(srq, 1, &sink, cookie_of(i)));

		DAT_EVENT event = expect_status(a->recv_evd, DAT_DTO_SUCCESS, i);
		int from = DTO(event).ep_handle == ends[1].ep;

		REQUIRE(holds(a->buffer->bytes, 5000, from));
		expect_done(ends[from].peer, DAT_DTO_SEND, 5000, 1);
		seen |= 1 << from;
	}
	EQUAL(seen, 3);
	side_close(&neighbour);
}

/* The sleeper waits on the EVD, or in the second case on its CNO. */
REMOTE_TEST_EACH(either_peer_wakes_one_sleeper, 2)
{
	struct waiter waiter;
	DAT_FD fd = -1;

	connect_both(NULL, false);

	DAT_HANDLE handle = _i ? make_fd_cno(a, a->recv_evd, &fd) : a->recv_evd;

	for (int i = 0; i < 4; i++) {
		OK(post(&ends[i % 2], DAT_DTO_RECEIVE, 0, 8, i));
		start_waiter(&waiter, handle, 1);
		OK(post(ends[i % 2].peer, DAT_DTO_SEND, 0, 8, i));
		OK(finish_waiter(&waiter));
		EQUAL(waiter.event.evd_handle, a->recv_evd);
		EQUAL(DTO(_i ? poll_event(a->recv_evd) : waiter.event).ep_handle, ends[i % 2].ep);
		expect_empty(a->recv_evd);
	}
	side_close(&neighbour);
}

REMOTE_TEST(one_datagram_endpoint_serves_both_peers)
{
	struct side *peers[] = { &neighbour, b };
	DAT_IB_ADDR_HANDLE addresses[2];

	need(DATAGRAMS);
	for (int i = 0; i < 2; i++) {
		connect_datagram_pair(peers[i], a);
		addresses[i] = a->peer_ah;
	}
	for (int i = 0; i < 4; i++) {
		a->peer_ah = addresses[i % 2];
		send_datagram(a, peers[i % 2], 200);
		send_datagram(peers[i % 2], a, 200);
	}
	side_close(&neighbour);
}

/* Loopback is what would carry TCP between two processes of one host. */
REMOTE_TEST(only_the_peer_on_another_host_is_reached_over_the_network)
{
	if (!getenv("PEER_NETWORK"))
		skip("both peers are on this host");
	connect_both(NULL, false);

	size_t local = bytes_received_on("lo");
	size_t remote = bytes_received_on("eth0");

	for (int i = 0; i < 2; i++)
		exchange(ends[i].peer, &ends[i], BUFFER_SIZE);
	REQUIRE(bytes_received_on("lo") - local < BUFFER_SIZE);
	REQUIRE(bytes_received_on("eth0") - remote >= BUFFER_SIZE);
	side_close(&neighbour);
}
