/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sleeping until there is work. The link's descriptor is an epoll set of three:
 *
 *  - The completion queue's descriptor, if the provider has one.
 *  - An eventfd. What fi_trywait() promises ends with the next call that moves data, so a thread
 *    that makes one wakes the sleepers, who then arm again.
 *  - A timer. Without a descriptor it is the only way to notice an arrival. With one, it drives the
 *    retransmissions and connection set-up that providers do only when polled. Its interval grows
 *    with the time since the last traffic, and it stops when there are no channels.
 */
#include "net/fabric/fabric.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* The timer's bounds when it is all that we have, and when it only backs up a descriptor. */
#define POLL_MIN (20 * DAPL_US)
#define POLL_MAX DAPL_MS
#define BACKUP_MIN (10 * DAPL_MS)
#define BACKUP_MAX DAPL_SECOND

static int watch(const struct fabric_link *link, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd < 0 || epoll_ctl(link->base.fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int fabric_wait_open(struct fabric_link *link)
{
	struct fabric_wait *wait = &link->wait;

	link->base.fd = epoll_create1(EPOLL_CLOEXEC);
	if (link->base.fd < 0)
		return -errno;
	wait->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int error = watch(link, wait->event_fd);

	if (error)
		return error;
	wait->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	return watch(link, wait->timer_fd);
}

void fabric_wait_close(struct fabric_link *link)
{
	const int fds[] = { link->base.fd, link->wait.event_fd, link->wait.timer_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

int fabric_wait_attach(struct fabric_link *link)
{
	int fd = -1;

	/* opx accepts the request for a descriptor, and then has none to give. */
	if (fi_control(&link->cq->fid, FI_GETWAIT, &fd) || fd < 0)
		return 0;

	int error = watch(link, fd);

	if (!error)
		link->wait.cq_fd = fd;
	return error;
}

void fabric_wait_detach(struct fabric_link *link)
{
	if (link->wait.cq_fd >= 0)
		epoll_ctl(link->base.fd, EPOLL_CTL_DEL, link->wait.cq_fd, NULL);
	link->wait.cq_fd = -1;
}

void fabric_wake(struct fabric_link *link)
{
	if (!link->wait.signalled)
		dapl_eventfd_set(link->wait.event_fd);
	link->wait.signalled = true;
	link->wait.armed = false;
}

/* Returns whether the provider allows a sleep. */
static bool try_wait(struct fabric_link *link)
{
	if (link->wait.cq_fd < 0)
		return true;

	struct fid *cq = &link->cq->fid;
	int error = fi_trywait(link->fabric, &cq, 1);

	if (error && error != -FI_EAGAIN)
		fabric_wait_detach(link);
	return !error;
}

/* Returns 0 if the timer is not needed. */
static int64_t timer_interval(struct fabric_link *link)
{
	struct fabric_wait *wait = &link->wait;
	int64_t now = dapl_now();

	if (wait->active)
		wait->last_active = now;
	wait->active = false;
	if (!link->open_channels && dapl_list_empty(&link->closed))
		return 0;

	int64_t idle = now - wait->last_active;

	if (wait->cq_fd < 0 || !dapl_list_empty(&link->retry))
		return DAPL_MIN(DAPL_MAX(idle / 4, POLL_MIN), POLL_MAX);
	/* A long piece gives no completions as it moves, but its lost packets must be sent again.
	 */
	if (!dapl_list_empty(&link->sending))
		return POLL_MAX;
	return DAPL_MIN(DAPL_MAX(idle, BACKUP_MIN), BACKUP_MAX);
}

static void arm(struct fabric_link *link)
{
	struct fabric_wait *wait = &link->wait;

	if (link->ep)
		fabric_receives_post(link);
	if (!dapl_list_empty(&link->ready) || !try_wait(link)) {
		fabric_wake(link);
		return;
	}

	int64_t interval = timer_interval(link);

	/* Setting the timer also clears an expiry. */
	if (interval || wait->timer_running)
		timerfd_settime(wait->timer_fd, 0,
				&(struct itimerspec){ .it_value = dapl_timespec(interval) }, NULL);
	wait->timer_running = interval;
	if (wait->signalled)
		dapl_eventfd_clear(wait->event_fd);
	wait->signalled = false;
	wait->armed = true;
}

void fabric_arm(struct net_link *base)
{
	int cancel_state = fabric_cancel_disable();

	arm(fabric_link_of(base));
	fabric_cancel_restore(cancel_state);
}
