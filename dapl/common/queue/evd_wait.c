/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_evd_wait(): look, spin for about as long as a wake-up costs, then sleep. */
#include "common/object/calls.h"
#include "common/queue/queue.h"
#include "common/ia.h"
#include "common/provider.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

/* Under the lock: whether the wait is over, for better or worse. */
static bool settled(const struct dapl_evd *evd)
{
	return evd->dead || !evd->waitable || dapl_evd_ready(evd, evd->threshold);
}

static bool look(struct dapl_evd *evd)
{
	if (evd->source)
		xport_poll(evd);
	if (!atomic_load_explicit(&evd->head, memory_order_relaxed))
		return false;

	dapl_lock(&evd->lock);
	bool over = settled(evd);
	dapl_unlock(&evd->lock);
	return over;
}

static bool spin(struct dapl_evd *evd, int64_t until)
{
	while (dapl_now() < until) {
		for (int i = 0; i < 8; i++)
			if (look(evd))
				return true;
	}
	return false;
}

static DAT_RETURN make_wake_fd(struct dapl_evd *evd)
{
	if (evd->wake_fd >= 0)
		return DAT_SUCCESS;

	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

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
	evd->watched = present || evd->cno;
}

static void on_cancel(void *argument)
{
	struct dapl_evd *evd = argument;

	if (evd->source)
		dapl_source_leave(evd->source, false);
	dapl_lock(&evd->lock);
	evd->asleep = false;
	set_waiter(evd, false);
	dapl_evd_unlock_and_notify(evd, true);
}

/* Programs stop a waiting thread by cancelling it. This is where that may happen. */
static int poll_until(struct dapl_evd *evd, struct pollfd *fds, nfds_t count, int64_t deadline,
		      int cancel_state)
{
	int64_t left = deadline - dapl_now();
	struct timespec timeout = dapl_timespec(DAPL_MAX(left, 0));
	volatile int error = 0;

	pthread_cleanup_push(on_cancel, evd);
	pthread_setcancelstate(cancel_state, NULL);
	if (ppoll(fds, count, deadline == DAPL_NEVER ? NULL : &timeout, NULL) < 0)
		error = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_cleanup_pop(0);
	return error;
}

/* One sleep, unless the wait is over first. Returns 0 or ppoll's error. */
static int sleep_once(struct dapl_evd *evd, int64_t deadline, int cancel_state)
{
	struct dapl_source *source = evd->source;
	struct pollfd fds[] = {
		{ .fd = evd->wake_fd, .events = POLLIN },
		{ .fd = source ? source->watch.fd : -1, .events = POLLIN },
	};
	int error = 0;

	if (source)
		dapl_source_enter(source);

	dapl_lock(&evd->lock);
	bool asleep = !settled(evd);
	evd->asleep = asleep;
	evd->stats.sleeps += asleep;
	dapl_unlock(&evd->lock);

	if (asleep) {
		error = poll_until(evd, fds, ARRAY_SIZE(fds), deadline, cancel_state);
		if (fds[0].revents)
			dapl_eventfd_clear(evd->wake_fd);

		/* So that the completions which this thread is about to collect do not wake it. */
		dapl_lock(&evd->lock);
		evd->asleep = false;
		dapl_unlock(&evd->lock);
	}

	if (source)
		dapl_source_leave(source, fds[1].revents != 0);
	return error;
}

/* Returns when the wait is settled, or with the reason why it will not be. */
static DAT_RETURN block(struct dapl_evd *evd, DAT_TIMEOUT timeout, int cancel_state)
{
	/* A device tells of a solicited receive only through its descriptor, so even a poll looks.
	 */
	if (!timeout && !evd->solicited_streams)
		return dapl_evd_failure(evd, DAT_TIMEOUT_EXPIRED);

	int64_t deadline = dapl_deadline(timeout);

	if (evd->source && !evd->solicited_streams) {
		int64_t until = dapl_now() + evd->obj.ia->spin;

		if (spin(evd, DAPL_MIN(until, deadline)))
			return DAT_SUCCESS;
	}

	DAT_RETURN ret = make_wake_fd(evd);

	while (ret == DAT_SUCCESS) {
		int error = sleep_once(evd, deadline, cancel_state);

		dapl_lock(&evd->lock);
		bool over = settled(evd);
		dapl_unlock(&evd->lock);

		if (over)
			break;
		if (error == EINTR)
			ret = dapl_evd_failure(evd, DAT_INTERRUPTED_CALL);
		else if (error)
			ret = dapl_errno_status(error, "ppoll", DAT_RESOURCE_MEMORY);
		else if (dapl_now() >= deadline)
			ret = dapl_evd_failure(evd, DAT_TIMEOUT_EXPIRED);
	}
	return ret;
}

static DAT_RETURN check_wait(const struct dapl_evd *evd, DAT_COUNT threshold)
{
	if (evd->dead)
		return DAT_ERROR(DAT_ABORT, DAT_NO_SUBTYPE);
	if (threshold < 1 || threshold > evd->length)
		return DAPL_BAD_ARG(3);
	if (threshold > 1 && evd->solicited_streams)
		return DAPL_BAD_STATE(EVD_CONFIG_SOLICITED);
	if (threshold > 1 && evd->unsignalled_streams)
		return DAPL_BAD_STATE(EVD_CONFIG_NOTIFY);
	if (!evd->waitable)
		return DAPL_BAD_STATE(EVD_UNWAITABLE);
	return evd->has_waiter ? DAPL_BAD_STATE(EVD_WAITER) : DAT_SUCCESS;
}

DAT_RETURN dapl_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			 DAT_EVENT *event, DAT_COUNT *nmore)
{
	struct dapl_evd *evd = dapl_evd_from(handle);

	if (!evd)
		return DAPL_BAD_HANDLE(EVD_REQUEST);
	if (!event)
		return DAPL_BAD_ARG(4);
	if (!nmore)
		return DAPL_BAD_ARG(5);

	dapl_lock(&evd->lock);
	DAT_RETURN ret = check_wait(evd, threshold);
	if (ret != DAT_SUCCESS) {
		dapl_unlock(&evd->lock);
		return ret;
	}
	/* From here on the EVD and its IA outlast us: see dapl_evd_abort_waiter(). */
	evd->threshold = threshold;
	evd->waiter = pthread_self();
	evd->stats.waits++;
	set_waiter(evd, true);
	dapl_evd_end(evd);

	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (!look(evd))
		ret = block(evd, timeout, cancel_state);
	pthread_setcancelstate(cancel_state, NULL);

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

bool dapl_evd_waiter_is_caller(struct dapl_evd *evd)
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
