/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dat_evd_wait(): look, spin for about as long as a wake-up costs, and then sleep.
 *
 * Programs stop a waiting thread by cancelling it, some of them asynchronously. The wait lets that
 * happen only inside its sleep, where it holds no lock and has a cleanup handler.
 */
#include "common/queue/queue.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

/* One thread's wait, once it has found nothing to take. */
struct evd_wait {
	struct dapl_evd *evd;
	int64_t deadline;
	int cancel_state; /* the thread's own */
	bool leads;       /* it sleeps on the channel's descriptor too */
	bool depends;     /* it has left that to a thread that polls */
};

/* Whether the wait is over, with an event or without. */
static bool is_over(const struct dapl_evd *evd)
{
	return evd->dead || !evd->waitable || dapl_evd_ready(evd, evd->threshold);
}

static bool check_over(struct dapl_evd *evd)
{
	dapl_lock(&evd->lock);
	bool over = is_over(evd);
	dapl_unlock(&evd->lock);
	return over;
}

static bool look(struct dapl_evd *evd)
{
	if (evd->channel)
		xport_poll(evd);
	return dapl_evd_head(evd) && check_over(evd);
}

/* The time runs from the last progress, so a long transfer does not pay a wake-up for each part. */
static bool spin(struct dapl_evd *evd, int64_t deadline)
{
	int64_t now = dapl_now();

	for (int64_t since = now; now - since < evd->obj.ia->spin && now < deadline;) {
		bool shared = dapl_core_is_shared(evd);

		dapl_poke(&evd->advanced, false);
		if (shared)
			dapl_yield_if_idle(evd);
		for (int i = shared ? 1 : DAPL_POLLS_PER_CLOCK_READ; i; i--)
			if (look(evd))
				return true;
		now = dapl_now();
		if (!dapl_peek(&evd->advanced))
			continue;
		/* Other endpoints' traffic could keep this going after it has been dismissed. */
		if (check_over(evd))
			return true;
		since = now;
	}
	dapl_yield_after_spin(evd);
	return false;
}

static DAT_RETURN make_wake_fd(struct dapl_evd *evd)
{
	if (evd->wake_fd >= 0)
		return DAT_SUCCESS;

	int fd = dapl_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));

	if (fd < 0)
		return dapl_errno_status(errno, "eventfd", DAT_RESOURCE_MEMORY);
	dapl_lock(&evd->lock);
	evd->wake_fd = fd;
	dapl_unlock(&evd->lock);
	return DAT_SUCCESS;
}

static void set_waiter(struct dapl_evd *evd, bool present)
{
	atomic_store_explicit(&evd->has_waiter, present, memory_order_relaxed);
	evd->waiting_since = 0;
	evd->watched = present || evd->cno;
}

static void quit_channel(const struct evd_wait *wait)
{
	if (wait->depends)
		wait->evd->channel->dependants--;
	else if (wait->evd->channel)
		dapl_channel_quit(wait->evd);
}

static void on_cancel(void *argument)
{
	const struct evd_wait *wait = argument;
	struct dapl_evd *evd = wait->evd;

	if (wait->leads)
		dapl_channel_leave(evd->channel, false);
	quit_channel(wait);
	dapl_lock(&evd->lock);
	evd->asleep = false;
	set_waiter(evd, false);
	dapl_evd_unlock_and_notify(evd, true);
}

/* Returns 0 or ppoll's error. */
static int poll_cancellably(struct evd_wait *wait, struct pollfd *fds, nfds_t count)
{
	int64_t left = wait->deadline - dapl_now();
	struct timespec timeout = dapl_timespec(DAPL_MAX(left, 0));
	volatile int error = 0;

	pthread_cleanup_push(on_cancel, wait);
	pthread_setcancelstate(wait->cancel_state, NULL);
	if (ppoll(fds, count, wait->deadline == DAPL_NEVER ? NULL : &timeout, NULL) < 0)
		error = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_cleanup_pop(0);
	return error;
}

/* One sleep, unless the wait is over first. Returns 0 or ppoll's error. */
static int sleep_once(struct evd_wait *wait)
{
	struct dapl_evd *evd = wait->evd;
	int error = 0;

	wait->leads = evd->channel && !wait->depends && dapl_channel_join(evd);
	if (wait->leads)
		dapl_channel_enter(evd->channel);

	struct pollfd fds[] = {
		{ .fd = evd->wake_fd, .events = POLLIN },
		{ .fd = wait->leads ? evd->channel->watch.fd : -1, .events = POLLIN },
	};

	dapl_lock(&evd->lock);
	bool asleep = !is_over(evd);
	evd->asleep = asleep;
	evd->stats.sleeps += asleep;
	if (!evd->waiting_since)
		evd->waiting_since = dapl_now();
	dapl_unlock(&evd->lock);

	if (asleep) {
		error = poll_cancellably(wait, fds, ARRAY_SIZE(fds));
		if (fds[0].revents)
			dapl_eventfd_clear(evd->wake_fd);

		/* So that the completions which this thread is about to collect do not wake it. */
		dapl_lock(&evd->lock);
		evd->asleep = false;
		dapl_unlock(&evd->lock);
	}

	if (wait->leads && dapl_channel_leave(evd->channel, fds[1].revents != 0) &&
	    !check_over(evd)) {
		dapl_channel_quit(evd);
		dapl_channel_depend(evd->channel, false);
		wait->depends = true;
	}
	return error;
}

static DAT_RETURN sleep_until_over(struct dapl_evd *evd, int64_t deadline)
{
	struct evd_wait wait = { .evd = evd, .deadline = deadline };
	DAT_RETURN ret = make_wake_fd(evd);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &wait.cancel_state);
	while (ret == DAT_SUCCESS) {
		int error = sleep_once(&wait);

		if (check_over(evd))
			break;
		if (error == EINTR)
			ret = dapl_evd_failure(evd, DAT_INTERRUPTED_CALL);
		else if (error)
			ret = dapl_errno_status(error, "ppoll", DAT_RESOURCE_MEMORY);
		else if (dapl_now() >= deadline)
			ret = dapl_evd_failure(evd, DAT_TIMEOUT_EXPIRED);
	}
	quit_channel(&wait);
	pthread_setcancelstate(wait.cancel_state, NULL);
	return ret;
}

/* Returns when the wait is over, or with the reason why it will not be. */
static DAT_RETURN block(struct dapl_evd *evd, DAT_TIMEOUT timeout)
{
	/* A device tells of a solicited receive only through its descriptor, so that must be read.
	 */
	bool can_poll = !evd->solicited_queues;

	if (!timeout && can_poll) {
		dapl_yield_if_idle(evd);
		return dapl_evd_failure(evd, DAT_TIMEOUT_EXPIRED);
	}

	int64_t deadline = dapl_deadline(timeout);

	if (evd->channel && can_poll && spin(evd, deadline))
		return DAT_SUCCESS;
	return sleep_until_over(evd, deadline);
}

static DAT_RETURN check_wait(const struct dapl_evd *evd, DAT_COUNT threshold)
{
	if (evd->dead)
		return DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE);
	if (threshold < 1 || threshold > evd->length)
		return DAPL_BAD_ARG(3);
	if (threshold > 1 && evd->solicited_queues)
		return DAPL_BAD_STATE(EVD_CONFIG_SOLICITED);
	if (threshold > 1 && evd->unsignalled_queues)
		return DAPL_BAD_STATE(EVD_CONFIG_NOTIFY);
	if (!evd->waitable)
		return DAPL_BAD_STATE(EVD_UNWAITABLE);
	return evd->has_waiter ? DAPL_BAD_STATE(EVD_WAITER) : DAT_SUCCESS;
}

/* Called with the lock held, which it drops. */
static __attribute__((noinline)) DAT_RETURN wait_and_take(struct dapl_evd *evd, DAT_TIMEOUT timeout,
							  DAT_COUNT threshold, DAT_EVENT *event,
							  DAT_COUNT *nmore)
{
	DAT_RETURN ret = DAT_SUCCESS;

	/* From here on the EVD and its IA outlast us: see dapl_evd_abort_waiter(). */
	evd->threshold = threshold;
	evd->waiter = pthread_self();
	set_waiter(evd, true);
	dapl_evd_unlock(evd);

	if (!look(evd))
		ret = block(evd, timeout);

	dapl_lock(&evd->lock);
	if (evd->dead) {
		ret = DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE);
	} else if (evd->waitable && dapl_evd_ready(evd, threshold)) {
		dapl_evd_take(evd, event);
		evd->stats.taken_by_wait++;
		ret = DAT_SUCCESS;
	} else if (!evd->waitable || ret == DAT_SUCCESS) {
		/* It was made unwaitable, if only for a moment. */
		ret = DAPL_BAD_STATE(EVD_UNWAITABLE);
	}
	*nmore = evd->count;
	set_waiter(evd, false);
	dapl_evd_unlock_and_notify(evd, true);
	return ret;
}

/* A thread becomes the EVD's waiter only if there is nothing to take at once. */
static DAT_RETURN take_or_wait(struct dapl_evd *evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			       DAT_EVENT *event, DAT_COUNT *nmore)
{
	dapl_lock(&evd->lock);

	DAT_RETURN ret = check_wait(evd, threshold);

	if (likely(ret == DAT_SUCCESS)) {
		evd->stats.waits++;
		if (evd->watched || !dapl_evd_take_if_ready(evd, threshold, event))
			return wait_and_take(evd, timeout, threshold, event, nmore);
		evd->stats.taken_by_wait++;
		*nmore = evd->count;
	}
	dapl_unlock(&evd->lock);
	return ret;
}

__attribute__((flatten)) DAT_RETURN dapl_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout,
						  DAT_COUNT threshold, DAT_EVENT *event,
						  DAT_COUNT *nmore)
{
	struct dapl_evd *evd = dapl_evd_from(handle);
	int cancel_type;

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (!event)
		return DAPL_BAD_ARG(4);
	if (!nmore)
		return DAPL_BAD_ARG(5);

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &cancel_type);
	DAT_RETURN ret = take_or_wait(evd, timeout, threshold, event, nmore);
	if (unlikely(cancel_type != PTHREAD_CANCEL_DEFERRED))
		pthread_setcanceltype(cancel_type, NULL);
	return ret;
}

bool dapl_evd_waiter_is_current_thread(struct dapl_evd *evd)
{
	dapl_lock(&evd->lock);
	bool caller = evd->has_waiter && pthread_equal(evd->waiter, pthread_self());
	dapl_unlock(&evd->lock);
	return caller;
}

void dapl_evd_abort_waiter(struct dapl_evd *evd)
{
	for (unsigned rounds = 0;; dapl_backoff(&rounds)) {
		dapl_lock(&evd->lock);
		bool present = evd->has_waiter;
		evd->dead = true;
		dapl_evd_unlock_and_notify(evd, true);
		if (!present)
			return;
	}
}
