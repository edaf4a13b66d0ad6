/* SPDX-License-Identifier: BSD-2-Clause */
/* A host that stops answering on TCP, and a process that does. */
#include "particulars.h"

#include <linux/filter.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#define MORE_THAN_SOCKETS_HOLD (32 * MIB)

static void set_loopback(bool up)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = up ? IFF_UP : 0 };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	EQUAL(ioctl(fd, SIOCSIFFLAGS, &request), 0);
	close(fd);
}

static void use_own_link(void)
{
	enter_own_network();
	use_path(TCP);
	setenv("DAPL_TCP_TIMEOUT_MS", "1000", 1);
	capture_stderr();
}

static void expect_host_down(const struct side *side, DAT_EVD_HANDLE evd)
{
	expect_connection(side, side->ep, DAT_CONNECTION_EVENT_BROKEN);
	expect_status(evd, DAT_DTO_ERR_FLUSHED, 1);
	EVENTUALLY(was_said("BROKEN", SOFT_HOST_DOWN));
}

/* The watchdog finds it for the side that has a request, and keepalive for the other. */
LOCAL_TEST(a_cut_link_breaks_both_ends)
{
	use_own_link();
	connect_pair(a, b);
	exchange(a, b, 100);
	OK(post(b, DAT_DTO_RECEIVE, 0, 8, 1));
	set_loopback(false);
	OK(post(a, DAT_DTO_RDMA_READ, 0, BUFFER_SIZE, 1));
	expect_host_down(a, a->request_evd);
	expect_host_down(b, b->recv_evd);

	set_loopback(true);
	reconnect_pair(a, b);
	exchange(a, b, 100);
}

/* Otherwise a cut would go unnoticed for as long as the connection stayed busy. */
LOCAL_TEST(a_connection_that_is_polled_as_it_starts_is_watched)
{
	struct raw raw;

	raw_call(&raw, a, TCP);
	raw_greet(&raw);
	raw_say(&raw, SOFT_REQUEST);
	a->ep = make_ep(a, usual_attr());
	OK(dat_cr_accept(expect_request(a), a->ep, 0, NULL));
	EQUAL(raw_hear(&raw), SOFT_ACCEPT);

	/* The connection is starting until its event has been posted. */
	struct dapl_evd *evd = a->connect_evd;
	struct soft_conn *conn;

	dapl_lock(&evd->lock);
	raw_say(&raw, SOFT_READY);
	raw_send_frame(&raw, (struct soft_frame){ .type = SOFT_ACK });
	EVENTUALLY((conn = soft_ep(a->ep)->conn));
	EVENTUALLY(!drain(a->recv_evd) && conn->active);
	dapl_unlock(&evd->lock);
	EVENTUALLY(__atomic_load_n(&conn->progress, __ATOMIC_RELAXED));
	raw_close(&raw);
}

static void fill_the_window(struct raw *raw)
{
	raw_establish(raw, a, TCP);
	a->buffer = make_buffer(a, MORE_THAN_SOCKETS_HOLD, EVERY_RIGHT);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, MORE_THAN_SOCKETS_HOLD, 1));
}

LOCAL_TEST(a_cut_link_is_found_though_the_peers_window_is_shut)
{
	struct raw raw;

	use_own_link();
	fill_the_window(&raw);
	EVENTUALLY(was_said("still waiting for", "its host is up"));
	expect_empty(a->connect_evd);
	set_loopback(false);
	expect_host_down(a, a->request_evd);
}

static void lose_segments(const struct raw *raw, bool lose)
{
	struct sock_fprog filter = { 1, &(struct sock_filter)BPF_STMT(BPF_RET,
								      lose ? 0 : UINT32_MAX) };

	EQUAL(setsockopt(raw->fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), 0);
}

static void await_input(const struct raw *raw)
{
	EQUAL(poll(&(struct pollfd){ raw->fd, POLLIN, 0 }, 1, event_timeout / MS), 1);
}

/* With no keepalives, the quiet spell can be as long as the timeout. */
LOCAL_TEST(a_segment_lost_after_a_quiet_spell_breaks_nothing)
{
	struct raw raw;

	setenv("DAPL_TCP_TIMEOUT_MS", "2400", 1);
	use_path(TCP);
	raw_establish(&raw, a, TCP);
	EQUAL(setsockopt(soft_ep(a->ep)->conn->socket.fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 0 },
			 sizeof(int)),
	      0);
	usleep(2400 * MS);
	lose_segments(&raw, true);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, 8, 1));
	usleep(150 * MS);
	lose_segments(&raw, false);
	await_input(&raw);
	expect_empty(a->connect_evd);
}

/*
 * A segment is lost, and by the time that it comes again the peer's kernel has no memory for it. It
 * is then repeated at intervals which outgrow the timeout, and is answered each time.
 */
LOCAL_TEST(a_stopped_peer_that_drops_segments_is_not_dead)
{
	struct raw raw;

	use_own_link();
	/* Otherwise the first repeat is a loss probe, which is not counted as a retransmission. */
	EQUAL(write(open("/proc/sys/net/ipv4/tcp_early_retrans", O_WRONLY), "0", 1), 1);
	raw_establish(&raw, a, TCP);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, 8 * KIB, 1));
	await_input(&raw);
	usleep(100 * MS); /* for its delayed acknowledgement */
	EQUAL(setsockopt(raw.fd, SOL_SOCKET, SO_RCVBUF, &(int){ 1 }, sizeof(int)), 0);
	lose_segments(&raw, true);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, 8 * KIB, 2));
	lose_segments(&raw, false);
	sleep(3);
	expect_empty(a->connect_evd);
	set_loopback(false);
	expect_host_down(a, a->request_evd);
}

/* The peer reads nothing, so its kernel never takes the goodbye. */
LOCAL_TEST(a_close_does_not_wait_long_for_a_stopped_peer)
{
	struct raw raw;

	fill_the_window(&raw);
	signal(SIGALRM, SIG_DFL);
	alarm(event_timeout / MS / 1000);
	side_close(a);
}
