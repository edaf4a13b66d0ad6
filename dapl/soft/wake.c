/* SPDX-License-Identifier: BSD-2-Clause */
/* Seeing to it that some thread, ours or the peer's, visits a connection. */
#include "soft/soft.h"

#include <sys/timerfd.h>

void soft_wake_self(struct soft_ia *ia)
{
	if (dapl_channel_is_watched(&ia->channel) && !atomic_exchange(&ia->woken, true))
		dapl_eventfd_set(ia->event_fd);
}

/* Steady traffic keeps putting the timer off, so it costs little and does not fire. */
void soft_flush_later(struct soft_ia *ia, int64_t delay)
{
	const struct itimerspec once = { .it_value = dapl_timespec(delay) };
	int64_t now = dapl_now();
	int64_t left = dapl_peek(&ia->flush_due) - now;

	if (left > delay / 2 && left <= delay)
		return;
	dapl_poke(&ia->flush_due, now + delay);
	timerfd_settime(ia->flush_timer.fd, 0, &once, NULL);
}

void soft_send_aside(struct soft_conn *conn, struct soft_frame frame)
{
	frame.ack = conn->in.accepted;
	frame = soft_frame_swap(frame);
	shm_socket_send(conn->socket.fd, &frame, sizeof(frame), NULL);
}

static DAPL_COLD void wake_peer(struct soft_conn *conn)
{
	if (!shm_board_wake(&conn->ring.peer, conn->ia->wake_socket))
		soft_send_aside(conn, (struct soft_frame){ .type = SOFT_KICK });
}

/*
 * A fence waits for the frame to reach the peer's cache, which would stall a stream at every post.
 * It matters only if the peer stops looking at that very moment. So while our own consumer polls,
 * the fence is left to the connection's next turn, which comes within a tick.
 */
DAPL_HOT void soft_notify_peer(struct soft_conn *conn, bool in_post)
{
	struct shm_board *board = conn->ring.peer.board;

	conn->wrote = in_post && !dapl_channel_is_watched(&conn->ia->channel);
	if (!conn->wrote)
		atomic_thread_fence(memory_order_seq_cst);
	shm_doorbell_ring(board, conn->ring.peer_connection);
	if (unlikely(atomic_load(&board->armed)))
		wake_peer(conn);
}
