/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection as its peer sees it: what bad input does, and when things are sent. */
#include "particulars.h"

#include <linux/tcp.h>

static const struct soft_frame bad_frames[] = {
	{ .type = UINT8_MAX },
	{ .type = SOFT_ACK, .ack = 1 },
	{ .type = SOFT_SEND, .size = 9, .length = 8 },
	{ .type = SOFT_READ, .size = 8 },
	{ .type = SOFT_FETCH_ADD, .size = 8, .length = 8 },
	{ .type = SOFT_COMPARE_SWAP, .size = 16, .length = 16 },
	{ .type = SOFT_RESPONSE },
	{ .type = SOFT_RNR },
	{ .type = SOFT_RESUME },
	{ .type = SOFT_DATAGRAM },
	{ .type = SOFT_RELEASE },
};

/* Connects the two sides, and then a second endpoint of b's to the peer. Returns the first. */
static DAT_EP_HANDLE establish_beside_another(struct raw *raw, enum path path)
{
	capture_stderr();
	connect_pair(a, b);

	DAT_EP_HANDLE healthy = b->ep;

	b->ep = NULL;
	raw_establish(raw, b, path);
	return healthy;
}

/* Without it the peer would report a death. */
static void expect_broken_goodbye(const struct raw *raw)
{
	struct soft_frame frame;

	do
		EQUAL(shm_socket_receive(raw->fd, &frame, sizeof(frame), NULL), sizeof(frame));
	while (frame.type == SOFT_KICK);
	REQUIRE(frame.type == SOFT_BYE && frame.flags == SOFT_BROKEN);
}

static void expect_broken_alone(struct raw *raw, DAT_EP_HANDLE healthy)
{
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_BROKEN);
	if (raw->path == SHM)
		expect_broken_goodbye(raw);
	raw_expect_close(raw);
	EVENTUALLY(was_said("BROKEN", "malformed frame"));
	b->ep = healthy;
	exchange(a, b, 100);
}

LOCAL_TEST_EACH(a_bad_frame_breaks_its_own_connection_alone, PATHS *COUNT_OF(bad_frames))
{
	struct raw raw;
	DAT_EP_HANDLE healthy = establish_beside_another(&raw, _i % PATHS);

	raw_send_frame(&raw, bad_frames[_i / PATHS]);
	expect_broken_alone(&raw, healthy);
}

/* Case 0 spoils a slot, and case 1 the words that acknowledge. */
LOCAL_TEST_EACH(corrupted_shared_memory_breaks_its_own_connection_alone, 2)
{
	struct raw raw;
	DAT_EP_HANDLE healthy = establish_beside_another(&raw, SHM);

	OK(post(b, DAT_DTO_SEND, 0, 8, 1));
	if (_i)
		raw.ring.ours->taken = UINT64_C(0x5a5a5a5a5a5a5a5a);
	else
		shm_ring_commit(&raw.ring, &(struct soft_frame){ .size = raw.ring.bulk_size + 1,
								 .length = UINT32_MAX });
	raw_notify(&raw);
	expect_status(b->request_evd, DAT_DTO_ERR_FLUSHED, 1);
	expect_broken_alone(&raw, healthy);
}

LOCAL_TEST_EACH(a_response_longer_than_its_read_changes_no_byte, PATHS)
{
	struct raw raw;
	DAT_EP_HANDLE healthy = establish_beside_another(&raw, _i);

	OK(post(b, DAT_DTO_RDMA_READ, 0, 8, 1));
	raw_send_frame(&raw, (struct soft_frame){ .type = SOFT_RESPONSE, .size = 9, .ack = 1 });
	expect_status(b->request_evd, DAT_DTO_ERR_FLUSHED, 1);
	REQUIRE(is_zero(b->buffer->bytes, 16));
	expect_broken_alone(&raw, healthy);
}

LOCAL_TEST(a_peer_that_stalls_anywhere_in_a_message_delays_no_one)
{
	enum {
		HEADER = sizeof(struct soft_frame),
		LENGTH = 3 * NET_WHOLE
	};
	static const size_t cuts[] = {
		1, HEADER - 1, HEADER, HEADER + 1, 500, HEADER + 10000, HEADER + LENGTH - 1
	};
	const struct soft_frame header =
		soft_frame_swap((struct soft_frame){ .size = LENGTH, .length = LENGTH });
	unsigned char bytes[HEADER + LENGTH];
	size_t sent = 0;
	struct raw raw;
	DAT_EP_HANDLE healthy = establish_beside_another(&raw, TCP);
	const unsigned char *sink = b->buffer->bytes + KIB;

	OK(post(b, DAT_DTO_RECEIVE, KIB, LENGTH, 7));
	memcpy(bytes, &header, HEADER);
	fill(bytes + HEADER, LENGTH, 7);
	b->ep = healthy;
	for (int i = 0; i < COUNT_OF(cuts); sent = cuts[i++]) {
		raw_write(&raw, bytes + sent, cuts[i] - sent);
		exchange(a, b, 100);
		REQUIRE(is_zero(sink + LENGTH - SOFT_TAIL, SOFT_TAIL));
	}
	raw_write(&raw, bytes + sent, sizeof(bytes) - sent);
	expect_status(b->recv_evd, DAT_DTO_SUCCESS, 7);
	REQUIRE(holds(sink, LENGTH, 7));
}

/* The second half is long enough to be read straight into its place. */
LOCAL_TEST(a_write_whose_region_is_freed_halfway_changes_no_more_and_fails)
{
	unsigned char half[2 * NET_WHOLE];
	struct raw raw;

	capture_stderr();
	raw_establish(&raw, b, TCP);

	struct buffer *target = make_buffer(b, 2 * sizeof(half), EVERY_RIGHT);
	const struct soft_frame header =
		soft_frame_swap((struct soft_frame){ .type = SOFT_WRITE,
						     .size = target->size,
						     .length = target->size,
						     .key = target->remote_key,
						     .address = address_in(target, 0) });

	memset(half, 1, sizeof(half));
	raw_write(&raw, &header, sizeof(header));
	raw_write(&raw, half, sizeof(half));
	EVENTUALLY(__atomic_load_n(&target->bytes[sizeof(half) - 1], __ATOMIC_ACQUIRE));
	OK(dat_lmr_free(target->lmr));
	raw_write(&raw, half, sizeof(half));

	struct soft_frame bye = raw_next_frame(&raw);

	EQUAL(bye.type, SOFT_BYE);
	EQUAL(bye.key, DAT_DTO_ERR_REMOTE_ACCESS);
	EQUAL(bye.ack, 0);
	expect_connection(b, b->ep, DAT_CONNECTION_EVENT_BROKEN);
	REQUIRE(is_zero(target->bytes + sizeof(half), sizeof(half)));
}

/* The watchdog would send what waits too, only later. An adapter that seems to have one starts
 * none. */
static void establish_with_no_watchdog(struct raw *raw)
{
	side_open(b);
	b->ep = make_ep(b, usual_attr());
	soft_ia(core_of(b))->watching = true;
	raw_establish(raw, b, TCP);
}

static uint32_t segments_received(int fd)
{
	struct tcp_info info = { 0 };

	EQUAL(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }), 0);
	return info.tcpi_segs_in;
}

LOCAL_TEST(a_batch_leaves_though_no_call_follows)
{
	struct raw raw;

	establish_with_no_watchdog(&raw);
	EVENTUALLY(soft_ia(core_of(b))->channel.state == DAPL_CHANNEL_WATCHING);

	uint32_t before = segments_received(raw.fd);

	/* This keeps the service thread from sending any until all are posted. */
	dapl_ia_lock(core_of(b));
	for (int i = 0; i < DEPTH; i++)
		OK(post(b, DAT_DTO_SEND, 0, 8, i));
	dapl_ia_unlock(core_of(b));
	for (int i = 0; i < DEPTH; i++)
		EQUAL(raw_next_frame(&raw).type, SOFT_SEND);
	REQUIRE(segments_received(raw.fd) - before <= DEPTH / 4);
	raw_close(&raw);
}

LOCAL_TEST(a_burst_of_datagrams_shares_packets_and_leaves_though_no_call_follows)
{
	use_path(TCP);
	connect_datagram_pair(a, b);
	for (int i = 0; i < DEPTH; i++)
		OK(post(b, DAT_DTO_RECEIVE, 0, KIB, i));
	EVENTUALLY(soft_ia(core_of(a))->channel.state == DAPL_CHANNEL_WATCHING);

	int fd = soft_ia(core_of(b))->conns[0]->socket.fd;
	uint32_t before = segments_received(fd);

	dapl_ia_lock(core_of(a));
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_IB_DTO_SEND_UD, 0, 8, i));
	dapl_ia_unlock(core_of(a));
	for (int i = 0; i < DEPTH; i++)
		expect_status(b->recv_evd, DAT_DTO_SUCCESS, i);
	for (int i = 0; i < DEPTH; i++)
		expect_status(a->request_evd, DAT_DTO_SUCCESS, i);
	REQUIRE(segments_received(fd) - before <= DEPTH / 4);
}

/* In case 1 the peer does not even ask. */
LOCAL_TEST_EACH(a_request_is_acknowledged_though_the_usual_reply_never_comes, 2)
{
	struct soft_frame frame;
	struct raw raw;

	establish_with_no_watchdog(&raw);
	for (uint32_t i = 0; i < 100; i++) {
		bool replies = i % 10 != 9;

		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
		raw_send_frame(&raw, (struct soft_frame){ .flags = _i ? SOFT_LAZY_ACK : 0,
							  .size = 8,
							  .ack = i - i / 10,
							  .length = 8 });
		EQUAL(DTO(poll_event(b->recv_evd)).status, DAT_DTO_SUCCESS);
		if (replies)
			OK(post_flagged(b, DAT_DTO_SEND, 8, 8, i, DAT_COMPLETION_SUPPRESS_FLAG));
		do
			frame = raw_next_frame(&raw);
		while (replies && frame.type != SOFT_SEND);
		EQUAL(frame.ack, i + 1);
	}
	raw_close(&raw);
}

/* Connects to side a of a new process, which then runs the function. That must not return. */
static pid_t establish_with_child(struct raw *raw, void (*run)(void))
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(TCP, &qualifier);
	pid_t child = fork_child();

	if (!child) {
		start_calling(a, qualifier);
		expect_connection(a, a->ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		/* The timer will go unheard, and the watchdog will not be started. */
		EQUAL(epoll_ctl(core_of(a)->service.epoll_fd, EPOLL_CTL_DEL,
				soft_ia(core_of(a))->flush_timer.fd, NULL),
		      0);
		soft_ia(core_of(a))->watching = true;
		run();
	}
	raw_answer(raw, listener, TCP);
	EQUAL(raw_hear(raw), SOFT_HELLO);
	raw_prove(raw, false);
	raw_say(raw, SOFT_CHALLENGE);
	EQUAL(raw_hear(raw), SOFT_REQUEST);
	raw_say(raw, SOFT_ACCEPT);
	EQUAL(raw_hear(raw), SOFT_READY);
	return child;
}

static void post_a_batch_and_exit(void)
{
	EVENTUALLY(soft_ia(core_of(a))->channel.state == DAPL_CHANNEL_WATCHING);
	for (int i = 0; i < DEPTH; i++)
		OK(post(a, DAT_DTO_SEND, 0, 8, i));
	exit(0);
}

LOCAL_TEST(a_batch_leaves_at_exit)
{
	struct raw raw;
	pid_t child = establish_with_child(&raw, post_a_batch_and_exit);

	for (int i = 0; i < DEPTH; i++)
		EQUAL(raw_next_frame(&raw).type, SOFT_SEND);
	EQUAL(raw_next_frame(&raw).type, SOFT_EXITING);
	require_clean_exit(child);
}

enum {
	ROUNDS = 50
};

static void reply_to_all_but_the_last(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		OK(post(a, DAT_DTO_RECEIVE, 0, 8, i));
		OK(post_flagged(a, DAT_DTO_SEND, 8, 8, i, DAT_COMPLETION_SUPPRESS_FLAG));
		poll_event(a->recv_evd);
	}
	_exit(0);
}

/* The acknowledgement is then waiting in the kernel for a reply. */
LOCAL_TEST(the_last_message_of_a_ping_pong_is_acknowledged_despite__exit)
{
	struct raw raw;
	pid_t child = establish_with_child(&raw, reply_to_all_but_the_last);

	for (uint32_t i = 0; i < ROUNDS; i++) {
		while (raw_next_frame(&raw).type != SOFT_SEND)
			continue;
		raw_send_frame(&raw, (struct soft_frame){ .size = 8, .ack = i + 1, .length = 8 });
	}
	require_clean_exit(child);
	EQUAL(raw_next_frame(&raw).ack, ROUNDS);
}
