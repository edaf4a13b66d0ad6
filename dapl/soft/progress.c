/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which connections get a turn: in a consumer's poll, for a thread that sleeps on the channel, and
 * when the core catches up.
 *
 * Only those whose doorbell is rung do. A peer on this host rings it itself; for a stream we ring
 * it when epoll or the fabric has news. The channel's descriptor is an epoll set of the TCP sockets
 * and of whatever else can wake us.
 */
#include "net/fabric/stream.h"
#include "soft/bias.h"
#include "soft/output.h"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

enum {
	HARVEST = 64,
	/* A round is so many polls of rings. A system call or a frame counts for several. */
	ROUND = 256,
	WEIGHT = 8,
	/*
	 * After so many polls without input, sockets are looked at once a round, if there are
	 * rings. That delays their next message by a small part of the time for which they have
	 * been quiet.
	 */
	QUIET_POLLS = 256,
	STREAM_WORK = 4,      /* in one turn; that much shows a stream */
	STREAM_SHARE = 16384, /* the most work that the service thread does in one hold of the IA */
};

/* A thread that cannot have the lock leaves the work to its holder. */
struct sweep {
	enum soft_visitor visitor;
	const struct dapl_evd *evd; /* for a poll; NULL is every EVD */
	bool new_round;
	bool catching_up;
	uint32_t work;
};

static void mark_readable(struct soft_conn *conn)
{
	conn->readable = true;
	shm_doorbell_ring(conn->ia->own.board, conn->id);
}

/* Returns the last stream that has news, or NULL. */
static struct soft_conn *harvest(struct soft_ia *ia, bool wait)
{
	struct soft_conn *last = NULL;

	if (ia->fabric) {
		void *owners[HARVEST];
		unsigned count = fabric_poll(ia->fabric, wait, owners, ARRAY_SIZE(owners));

		for (unsigned i = 0; i < count; i++)
			mark_readable(owners[i]);
		/* The fabric tells its news once, and a poll may not get to all of it. */
		if (count == HARVEST || (count && !wait))
			soft_wake_self(ia);
		return count ? owners[count - 1] : NULL;
	}

	struct epoll_event events[HARVEST];
	/* epoll goes round, so this many reach every socket that is ready. */
	unsigned most = wait ? dapl_peek(&ia->sockets) : 1;
	long count = HARVEST;

	for (unsigned seen = 0; seen < most && count == HARVEST; seen += HARVEST / 2) {
		count = syscall(SYS_epoll_pwait, ia->epoll_fd, events, HARVEST, 0, NULL, 0);
		for (long i = 0; i < count; i++)
			if (events[i].data.ptr)
				mark_readable(last = events[i].data.ptr);
	}
	return last;
}

void soft_harvest(struct soft_ia *ia)
{
	harvest(ia, true);
}

/* Whether the holder of the lock may be keeping something that has arrived from taking effect. */
static bool has_input(struct soft_conn *conn)
{
	dapl_lock(&conn->map_lock);
	bool input = conn->mapped && shm_ring_has_untaken(conn->mapped);
	dapl_unlock(&conn->map_lock);
	return input || conn->readable || conn->draining;
}

/* A consumer that has been told of the connection may already depend on what it has received. */
static bool lock_to_catch_up(struct soft_conn *conn)
{
	if (!dapl_trylock(&conn->lock)) {
		if (!has_input(conn))
			return false;
		dapl_lock(&conn->lock);
	}
	if (conn->state == SOFT_STARTING && dapl_ep_is_connected(conn->ep->ep))
		conn->state = SOFT_OPEN;
	return true;
}

DAPL_INLINE bool serves(const struct soft_conn *conn, const struct dapl_evd *evd)
{
	return dapl_peek(&conn->evds[0]) == evd || dapl_peek(&conn->evds[1]) == evd || !evd;
}

/* Threads with EVDs of their own keep off each other's connections. */
DAPL_INLINE bool lock_to_poll(struct soft_conn *conn, const struct sweep *sweep)
{
	unsigned neglect = dapl_peek(&conn->neglect);

	if (likely(serves(conn, sweep->evd))) {
		if (unlikely(neglect))
			dapl_poke(&conn->neglect, 0);
		if (unlikely(dapl_peek(&conn->poller) != dapl_thread_id()))
			dapl_poke(&conn->poller, dapl_thread_id());
	} else if (neglect < SOFT_NEGLECTED && dapl_peek(&conn->poller) != dapl_thread_id()) {
		if (!sweep->new_round)
			return false;
		dapl_poke(&conn->neglect, neglect + 1);
		return false;
	}
	return dapl_trylock_politely(&conn->lock);
}

/*
 * The service thread has probably taken the core from the holder, so it does not spin. It need not
 * wait at all if it can stand back, for the holder is a consumer that is calling the library.
 */
static __attribute__((noinline)) bool lock_to_serve(struct soft_conn *conn,
						    enum soft_visitor visitor)
{
	if (!dapl_ia_is_locked(conn->ia->core)) {
		dapl_lock_politely(&conn->lock);
	} else if (!dapl_trylock_politely(&conn->lock)) {
		if (visitor == SOFT_SERVE && dapl_channel_polled(&conn->ia->channel))
			return false;
		dapl_lock_contended(&conn->lock, DAPL_SPIN_ROUNDS);
	}
	return true;
}

/* Gives a turn to those that share a doorbell. Returns whether it should stay rung. */
DAPL_INLINE bool answer(struct soft_ia *ia, uint32_t doorbell, struct sweep *sweep)
{
	bool active = false;

	for (struct soft_conn *conn = ia->conns[doorbell]; conn; conn = conn->next) {
		bool locked = true;

		if (sweep->visitor == SOFT_POLL)
			locked = lock_to_poll(conn, sweep);
		else if (sweep->catching_up)
			locked = lock_to_catch_up(conn);
		else
			locked = lock_to_serve(conn, sweep->visitor);
		if (unlikely(!locked)) {
			active = true;
			continue;
		}
		sweep->work += soft_exchange(conn, sweep->visitor);
		active |= conn->active;
		dapl_unlock(&conn->lock);
	}
	return active;
}

static __attribute__((noinline)) void silence(struct soft_ia *ia, uint32_t doorbell,
					      struct sweep *sweep)
{
	shm_doorbell_clear(ia->own.board, doorbell);
	atomic_thread_fence(memory_order_seq_cst);
	if (answer(ia, doorbell, sweep))
		shm_doorbell_ring(ia->own.board, doorbell);
}

DAPL_INLINE uint32_t sweep_all(struct soft_ia *ia, struct sweep sweep)
{
	const struct shm_board *board = ia->own.board;

	for (uint64_t summary = board->summary; summary; summary &= summary - 1) {
		uint32_t word = (uint32_t)__builtin_ctzll(summary);

		for (uint64_t bits = board->words[word]; bits; bits &= bits - 1) {
			uint32_t doorbell = word * 64 + (uint32_t)__builtin_ctzll(bits);

			if (unlikely(!answer(ia, doorbell, &sweep)))
				silence(ia, doorbell, &sweep);
		}
	}
	if (unlikely(dapl_peek(&ia->has_backlog)))
		soft_datagram_retry(ia);
	return sweep.work;
}

static __attribute__((noinline)) uint32_t sweep_as(struct soft_ia *ia, struct sweep sweep)
{
	return sweep_all(ia, sweep);
}

uint32_t soft_visit(struct soft_conn *conn, enum soft_visitor visitor)
{
	dapl_lock(&conn->lock);
	uint32_t work = soft_exchange(conn, visitor);
	dapl_unlock(&conn->lock);
	return work;
}

/*
 * Finding a socket through epoll and then reading it takes two system calls. So the one that keeps
 * having the input is simply read. Returns whether this poll makes a system call.
 */
static __attribute__((noinline)) bool poll_streams(struct soft_ia *ia, const struct dapl_evd *evd,
						   struct soft_evd *own, bool new_round)
{
	unsigned quiet = dapl_peek(&own->quiet);
	struct soft_conn *last = dapl_peek(&own->last);
	bool lively = quiet < QUIET_POLLS || !dapl_peek(&ia->rings);

	dapl_poke(&own->quiet, quiet + (quiet < QUIET_POLLS));
	if (lively && last && dapl_peek(&own->again) && dapl_peek(&last->on_socket)) {
		mark_readable(last);
		if (dapl_peek(&last->had_input)) {
			dapl_poke(&last->had_input, false);
			dapl_poke(&own->quiet, 0);
		}
		if (dapl_peek(&ia->sockets) == 1 || dapl_peek(&own->credit) / WEIGHT % 8)
			return true;
	} else if (!lively && !new_round) {
		return false;
	}

	struct soft_conn *found = harvest(ia, false);

	if (found)
		dapl_poke(&own->quiet, 0);
	if (found && (serves(found, evd) || dapl_peek(&found->neglect) >= SOFT_NEGLECTED)) {
		dapl_poke(&own->last, found);
		own->again = found == last;
	}
	return true;
}

DAPL_INLINE bool poll_for(struct soft_ia *ia, const struct dapl_evd *evd, struct soft_evd *own)
{
	unsigned credit = dapl_peek(&own->credit) + 1;
	bool new_round = credit >= ROUND;

	dapl_channel_called(&ia->channel);
	if (unlikely(new_round)) {
		credit = 0;
		if (dapl_channel_polled(&ia->channel) && !dapl_peek(&ia->own.board->attended))
			dapl_poke(&ia->own.board->attended, 1);
	}
	if (unlikely(dapl_peek(&ia->sockets) || ia->fabric) &&
	    poll_streams(ia, evd, own, new_round))
		credit += WEIGHT - 1;

	uint32_t work = sweep_all(ia, (struct sweep){ SOFT_POLL, evd, new_round, false, 0 });

	dapl_poke(&own->credit, credit + work * WEIGHT);
	return work;
}

void xport_poll(struct dapl_evd *evd)
{
	if (poll_for(soft_ia(evd->obj.ia), evd, (struct soft_evd *)evd->xport))
		dapl_poke(&evd->advanced, true);
}

static bool poll_all(struct dapl_channel *channel)
{
	struct soft_ia *ia = container_of(channel, struct soft_ia, channel);

	return poll_for(ia, NULL, &ia->every_evd);
}

void soft_catch_up(struct dapl_ia *core, struct dapl_ep *ep)
{
	struct soft_ia *ia = soft_ia(core);
	struct soft_conn *conn = ep ? soft_ep(ep)->conn : NULL;

	if ((ep && !ep->datagram && !conn) || (ia->fabric && fabric_is_reentered(ia->fabric)))
		return;
	soft_harvest(ia);
	if (!conn) {
		sweep_as(ia, (struct sweep){ .visitor = SOFT_PUSH, .catching_up = true });
	} else if (lock_to_catch_up(conn)) {
		soft_exchange(conn, SOFT_PUSH);
		dapl_unlock(&conn->lock);
	}
}

static void arm(struct dapl_channel *channel, bool eager)
{
	struct soft_ia *ia = container_of(channel, struct soft_ia, channel);

	(void)eager;
	dapl_poke(&ia->own.board->attended, 0);
	ia->own.board->armed = atomic_fetch_add(&ia->armings, 2) + 1;
	sweep_as(ia, (struct sweep){ .visitor = SOFT_ARM });
	if (ia->fabric)
		fabric_arm(ia->fabric);
}

/* Going back to sleep in the middle of a stream on a ring would cost its writer a system call. */
static void follow_stream(struct soft_ia *ia)
{
	int64_t until = dapl_now() + DAPL_STREAM_LINGER;

	for (uint32_t total = 0; total < STREAM_SHARE && !dapl_peek(&ia->own.board->attended);) {
		uint32_t work = sweep_as(ia, (struct sweep){ .visitor = SOFT_SERVE });

		total += work;
		if (work) {
			until = dapl_now() + DAPL_STREAM_LINGER;
		} else if (dapl_now() > until) {
			return;
		}
	}
}

static bool serve(struct dapl_channel *channel)
{
	struct soft_ia *ia = container_of(channel, struct soft_ia, channel);
	bool on_service_thread = dapl_ia_is_locked(ia->core);

	/* In this order, so that the flag is set whenever the descriptor is, or is about to be. */
	if (ia->woken && dapl_eventfd_clear(ia->event_fd))
		ia->woken = false;
	if (ia->wake_socket >= 0)
		shm_wake_socket_clear(ia->wake_socket);
	harvest(ia, true);

	uint32_t work = sweep_as(ia, (struct sweep){ .visitor = SOFT_SERVE });

	if (work >= STREAM_WORK && on_service_thread && ia->rings && ia->core->spin)
		follow_stream(ia);
	return work;
}

static void on_flush_timer(struct dapl_watch *watch, uint32_t events)
{
	struct soft_ia *ia = container_of(watch, struct soft_ia, flush_timer);

	(void)events;
	dapl_eventfd_clear(watch->fd);
	sweep_as(ia, (struct sweep){ .visitor = SOFT_PUSH });
}

static bool add_waker(struct soft_ia *ia, int fd)
{
	return fd >= 0 && !epoll_ctl(ia->epoll_fd, EPOLL_CTL_ADD, fd,
				     &(struct epoll_event){ .events = EPOLLIN });
}

/* Runs on the service thread. Since Linux 6.12 a thread that asks for a short slice runs sooner. */
static void on_first_task(struct dapl_task *task)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} schedule = { 0 };

	(void)task;
	soft_bias_renounce();
	prctl(PR_SET_TIMERSLACK, 1); /* by default a nap would last 50 us longer */
	if (syscall(SYS_sched_getattr, 0, &schedule, sizeof(schedule), 0) ||
	    schedule.policy != SCHED_OTHER)
		return;
	schedule.runtime = DAPL_SERVICE_SLICE;
	syscall(SYS_sched_setattr, 0, &schedule, 0);
}

DAT_RETURN soft_progress_init(struct soft_ia *ia)
{
	static const struct dapl_channel_ops ops = { arm, serve, DAPL_FIRST_TICK, poll_all };
	int timer = -1;

	if ((ia->epoll_fd = dapl_descriptor(epoll_create1(EPOLL_CLOEXEC))) < 0 ||
	    !add_waker(ia,
		       ia->event_fd = dapl_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))) ||
	    (ia->reach & SOFT_LOCAL &&
	     !add_waker(ia, ia->wake_socket = shm_wake_socket_new(ia->own.name))) ||
	    (ia->fabric && !fabric_watch(ia->fabric, ia->epoll_fd)) ||
	    (timer = dapl_descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))) <
		    0)
		return dapl_errno_status(errno, "making the adapter's descriptors",
					 DAT_RESOURCE_MEMORY);

	DAT_RETURN ret = dapl_watch_add(ia->core, &ia->flush_timer, timer, EPOLLIN, on_flush_timer);

	if (ret != DAT_SUCCESS) {
		dapl_close(timer);
		return ret;
	}
	dapl_defer(ia->core, &ia->first_task, on_first_task);
	return dapl_channel_init(&ia->channel, ia->core, ia->epoll_fd, &ops);
}

void soft_progress_fini(struct soft_ia *ia)
{
	if (ia->flush_timer.ready) {
		dapl_watch_cancel(ia->core, &ia->flush_timer);
		dapl_close(ia->flush_timer.fd);
	}
	dapl_task_cancel(ia->core, &ia->first_task);
	dapl_channel_fini(&ia->channel);
	dapl_close(ia->wake_socket);
	dapl_close(ia->event_fd);
	dapl_close(ia->epoll_fd);
}
