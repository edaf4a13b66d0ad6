/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sleeping until there is work. The fabric has three descriptors:
 *
 *  - The completion queue's descriptor, if the provider has one.
 *  - An eventfd. What fi_trywait() promises ends with the next call that moves data, so a thread
 *    that makes one wakes the sleepers, who then arm again.
 *  - A timer. Without a descriptor it is the only way to notice an arrival. With one, it runs while
 *    sends are unfinished, because providers retry them only when polled.
 */
#include "base/times.h"
#include "net/fabric/fabric.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

int fabric_wait_open(struct fabric *fabric)
{
	fabric->event_fd = dapl_descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (fabric->event_fd >= 0)
		fabric->timer_fd = dapl_descriptor(
			timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	return fabric->timer_fd < 0 ? -errno : 0;
}

void fabric_wait_close(struct fabric *fabric)
{
	dapl_close(fabric->event_fd);
	dapl_close(fabric->timer_fd);
}

bool fabric_watch(struct fabric *fabric, int epoll_fd)
{
	const int fds[] = { fabric->event_fd, fabric->timer_fd, fabric->cq_fd };
	struct epoll_event event = { .events = EPOLLIN };

	fabric->epoll_fd = epoll_fd;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fds[i], &event))
			return false;
	return true;
}

static void wake(struct fabric *fabric)
{
	if (!fabric->signalled)
		dapl_eventfd_set(fabric->event_fd);
	fabric->signalled = true;
	fabric->armed = false;
}

void fabric_note_activity(struct fabric *fabric)
{
	fabric->active = true;
	if (unlikely(fabric->armed))
		wake(fabric);
}

static bool may_sleep(struct fabric *fabric)
{
	if (!dapl_list_empty(&fabric->news))
		return false;
	if (fabric->cq_fd < 0 || fabric_finalised)
		return true;

	struct fid *cq = &fabric->cq->fid;
	int error = fi_trywait(fabric->network, &cq, 1);

	/* A provider that cannot be asked gets the timer instead. */
	if (error && error != -FI_EAGAIN) {
		epoll_ctl(fabric->epoll_fd, EPOLL_CTL_DEL, fabric->cq_fd, NULL);
		fabric->cq_fd = -1;
	}
	return !error;
}

/* The interval grows with the time since the last traffic. 0 if the timer is not needed. */
static int64_t timer_interval(struct fabric *fabric)
{
	int64_t now = dapl_now();

	if (fabric->active)
		fabric->last_active = now;
	fabric->active = false;

	int64_t half_idle = (now - fabric->last_active) / 2 + 1;

	if (!fabric->stream_count && !(fabric->quirks.connects_in_send && fabric->next_stream))
		return 0;
	if (fabric->cq_fd < 0)
		return DAPL_MIN(half_idle, DAPL_FIRST_TICK);
	return fabric->sends ? DAPL_MAX(half_idle, DAPL_FIRST_TICK) : 0;
}

void fabric_arm(struct fabric *fabric)
{
	struct dapl_cancel cancel = fabric_lock(fabric);

	if (may_sleep(fabric)) {
		struct itimerspec timer = { 0 };
		int64_t interval = timer_interval(fabric);

		/* Setting the timer also clears an expiry. */
		timer.it_value = dapl_timespec(interval);
		if (interval || fabric->timer_running)
			timerfd_settime(fabric->timer_fd, 0, &timer, NULL);
		fabric->timer_running = interval;
		if (fabric->signalled)
			dapl_eventfd_clear(fabric->event_fd);
		fabric->signalled = false;
		fabric->armed = true;
	} else {
		wake(fabric);
	}
	fabric_unlock(fabric, cancel);
}
