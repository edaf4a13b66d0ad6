/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sending late on purpose. Each send on a link costs microseconds, whatever its size, so two kinds
 * of output wait a little in order to share one.
 *
 * Batches. The first posts of a burst leave at once. Later ones are held until the consumer polls
 * or sleeps, input arrives, or the batch is full.
 *
 * Acknowledgements. While the consumer replies promptly to the peer's lone requests, the
 * acknowledgement waits to travel with the reply. TCP's delayed ACK follows the same rule. A
 * ping-pong then costs one send for each hop. In a ping-pong of RDMA writes, it also means that a
 * consumer is still polling for its completion when the reply arrives, and so places that itself.
 *
 * The consumer may make no further call, so a timer sends what is left. Each time that happens the
 * connection becomes less willing to delay. The timer's period grows while it finds nothing to do,
 * until it stops: then the service thread sends what is left, when it takes over from a consumer
 * that has stopped polling.
 *
 * Both kinds of delay are first announced to the peer: see net_requester_peer_gone() and
 * net_catch_up().
 */
#include "net/net.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Posts that are closer together than this are a burst. */
#define BURST_GAP (5 * DAPL_US)
/* A consumer that still polls this long after a request has no reply in hand. */
#define ACK_DELAY (5 * DAPL_US)
/* A post this soon after a request is a prompt reply to it. Also the timer's shortest period. */
#define PROMPT (50 * DAPL_US)
#define LONGEST_PERIOD DAPL_MS

/* See note_reply(). */
#define UNPOLLED (500 * DAPL_US)
#define SPINNING_TIME (100 * DAPL_MS)

enum {
	/* How many posts of a burst leave at once: in a stream, as a rule, and at most. */
	STREAM_THRESHOLD = 1,
	USUAL_THRESHOLD = 4,
	MAX_THRESHOLD = 32,
	STREAM_DEPTH = 8, /* this many held or outstanding requests make a stream */
	BATCH_BYTES = 32768,
	MAX_PENALTY = 1024,
};

static void arm_timer(struct net_ia *ia)
{
	/* Pairs with net_delay_watched(): we see that the channel is watched, or it sees our work.
	 */
	if (ia->delay.period == LONGEST_PERIOD && !dapl_channel_is_watched(&ia->channel))
		return;
	if (ia->delay.armed || atomic_exchange(&ia->delay.armed, true))
		return;

	const struct itimerspec when = { .it_value = dapl_timespec(ia->delay.period) };

	timerfd_settime(ia->delay.timer.fd, 0, &when, NULL);
}

/* Has a poll or the timer call net_delay_expire(). The connection need not be locked. */
static void schedule(struct net_conn *conn)
{
	struct net_ia *ia = conn->ia;

	if (conn->delayed || atomic_exchange(&conn->delayed, true))
		return;
	conn->next_delayed = ia->delay.conns;
	while (!atomic_compare_exchange_weak(&ia->delay.conns, &conn->next_delayed, conn))
		continue;
	arm_timer(ia);
}

void net_delay_flush(struct net_conn *conn)
{
	conn->pacing.held++;
	schedule(conn);
}

static unsigned threshold_of(const struct net_pacing *pacing)
{
	return pacing->threshold ? pacing->threshold : USUAL_THRESHOLD;
}

uint8_t net_delay_hints(const struct net_conn *conn)
{
	const struct net_pacing *pacing = &conn->pacing;

	return (pacing->delays_acks ? NET_DELAYS_ACKS : 0) |
	       (pacing->burst >= threshold_of(pacing) ? NET_BATCHING : 0);
}

static void note_reply(struct net_conn *conn, int64_t now)
{
	struct net_pacing *pacing = &conn->pacing;
	bool prompt = now - pacing->request_at < PROMPT;

	/*
	 * A consumer that replies at once to an RDMA write, without having polled for it, spins on
	 * its memory. For a while the service thread will watch for arrivals even between polls.
	 */
	if (unlikely(pacing->unpolled) && prompt && conn->ia->polled_at < pacing->request_at)
		conn->ia->spinning_until = now + SPINNING_TIME;

	if (pacing->delays_acks && prompt && pacing->penalty)
		pacing->penalty--;
	pacing->delays_acks = prompt && !pacing->probation;
	if (prompt && pacing->probation)
		pacing->probation--;
	pacing->request_at = 0;
}

/* Counts a post, and returns whether it continues a burst. */
static bool note_post(struct net_conn *conn, int64_t now)
{
	struct net_pacing *pacing = &conn->pacing;
	uint32_t earlier = conn->requester.posted - conn->requester.done - 1;
	bool in_stream = pacing->threshold == STREAM_THRESHOLD;

	if (earlier &&
	    (now - pacing->posted_at < BURST_GAP || (in_stream && earlier >= STREAM_DEPTH))) {
		pacing->burst += pacing->burst < MAX_THRESHOLD;
		return true;
	}
	if (in_stream && pacing->burst == 1)
		pacing->threshold = USUAL_THRESHOLD;
	pacing->burst = 1;
	return false;
}

void net_delay_post(struct net_conn *conn, const struct dapl_wqe *wqe)
{
	struct net_pacing *pacing = &conn->pacing;
	uint32_t length = wqe->dto.transfered_length;
	int64_t now = dapl_now();

	if (!conn->silent_since)
		atomic_store_explicit(&conn->silent_since, now, memory_order_relaxed);
	if (pacing->request_at)
		note_reply(conn, now);
	if (note_post(conn, now) && conn->output.hints & NET_BATCHING &&
	    length <= conn->ia->link->eager && pacing->held_bytes < BATCH_BYTES) {
		pacing->held_bytes += NET_HEADER_SIZE + length;
		pacing->posted_at = now;
		net_delay_flush(conn);
		return;
	}
	net_flush(conn);
	pacing->posted_at = dapl_now();
}

void net_delay_ack(struct net_conn *conn)
{
	conn->input.took_request = true;
	if (!(conn->input.header.flags & NET_LONE) || !(conn->output.hints & NET_DELAYS_ACKS))
		net_owe(conn, NET_ACK);
}

static bool ack_is_delayed(const struct net_conn *conn)
{
	return conn->output.ack != net_ack(conn) && !(conn->output.owed & 1U << NET_ACK);
}

void net_delay_input_done(struct net_conn *conn)
{
	struct net_input *input = &conn->input;
	struct net_ia *ia = conn->ia;
	/* RDMA that comes with a completion finds the consumer polling for that. */
	bool unannounced = input->took_rdma && !input->took_ack;

	if (unannounced && !ia->saw_rdma)
		ia->saw_rdma = true;
	if (input->took_request) {
		int64_t now = dapl_now();

		conn->pacing.request_at = now;
		conn->pacing.unpolled = unannounced && now - ia->polled_at > UNPOLLED;
		if (input->took_rdma && input->took_ack && ia->spinning_until)
			ia->spinning_until = 0;
		if (conn->running && ack_is_delayed(conn))
			schedule(conn);
	}
	input->took_request = input->took_rdma = input->took_ack = false;
}

static bool expire_batch(struct net_pacing *pacing, enum net_occasion occasion, int64_t now)
{
	if (occasion != NET_AT_TIMER) {
		if (pacing->held >= STREAM_DEPTH)
			pacing->threshold = STREAM_THRESHOLD;
		return true;
	}
	if (now - pacing->posted_at < PROMPT / 2)
		return false;
	pacing->threshold =
		DAPL_MIN(2 * DAPL_MAX(pacing->threshold, USUAL_THRESHOLD), MAX_THRESHOLD);
	pacing->burst = 0;
	return true;
}

static bool expire_ack(struct net_pacing *pacing, enum net_occasion occasion, int64_t now)
{
	int64_t age = now - pacing->request_at;

	if ((occasion == NET_AT_POLL && age < ACK_DELAY) ||
	    (occasion == NET_AT_TIMER && age < PROMPT))
		return false;
	if (occasion == NET_AT_TIMER) {
		pacing->probation = pacing->penalty;
		pacing->penalty = DAPL_MIN(2 * pacing->penalty + 1, MAX_PENALTY);
	}
	pacing->delays_acks = false;
	return true;
}

bool net_delay_expire(struct net_conn *conn, enum net_occasion occasion, int64_t now)
{
	struct net_pacing *pacing = &conn->pacing;

	if (!conn->running || (!pacing->held && !ack_is_delayed(conn)))
		return false;
	if (pacing->held ? !expire_batch(pacing, occasion, now)
			 : !expire_ack(pacing, occasion, now)) {
		schedule(conn);
		return false;
	}
	if (ack_is_delayed(conn))
		net_owe(conn, NET_ACK);
	net_flush(conn);
	return true;
}

bool net_delay_expire_all(struct net_ia *ia, enum net_occasion occasion, int64_t now)
{
	bool any = false;

	if (!ia->delay.conns)
		return false;
	for (struct net_conn *conn = atomic_exchange(&ia->delay.conns, NULL), *next; conn;
	     conn = next) {
		next = conn->next_delayed;
		conn->delayed = false;
		if (!net_trylock(conn)) {
			schedule(conn);
			continue;
		}
		any |= net_delay_expire(conn, occasion, now);
		net_unlock(conn);
	}
	return any;
}

void net_delay_watched(struct net_ia *ia, bool eager)
{
	/* What the period has learnt does not outlast a pause in the consumer's polling. */
	if (ia->delay.period == LONGEST_PERIOD)
		ia->delay.period = PROMPT;
	if (eager)
		net_delay_expire_all(ia, NET_AT_SLEEP, dapl_now());
	if (ia->delay.conns)
		arm_timer(ia);
}

static void on_timer(struct dapl_watch *watch, uint32_t events)
{
	struct net_ia *ia = container_of(watch, struct net_ia, delay.timer);
	int64_t now = dapl_now();

	(void)events;
	dapl_eventfd_clear(watch->fd);

	bool needed = net_delay_expire_all(ia, NET_AT_TIMER, now);

	ia->delay.period = needed ? PROMPT : DAPL_MIN(2 * ia->delay.period, LONGEST_PERIOD);

	/* Pairs with schedule(): it sees that the timer is idle, or we see its connection. */
	ia->delay.armed = false;
	if (ia->delay.conns)
		arm_timer(ia);
}

DAT_RETURN net_delay_init(struct net_ia *ia)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	if (fd < 0)
		return dapl_errno_status(errno, "timerfd_create", DAT_RESOURCE_DEVICE);
	ia->delay.period = PROMPT;

	DAT_RETURN ret = dapl_watch_add(ia->core, &ia->delay.timer, fd, EPOLLIN, on_timer);

	if (ret != DAT_SUCCESS)
		close(fd);
	return ret;
}

void net_delay_fini(struct net_ia *ia)
{
	if (!ia->delay.timer.ready)
		return;
	dapl_watch_cancel(ia->core, &ia->delay.timer);
	close(ia->delay.timer.fd);
}
