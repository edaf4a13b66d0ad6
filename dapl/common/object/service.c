/* SPDX-License-Identifier: BSD-2-Clause */
/* An adapter's service thread; provider.h, part 6, says what it does. */
#include "common/object/object.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
	EVENT_BATCH = 64
};

/*
 * epoll reports descriptors, not pointers, so that a watch cancelled meanwhile is simply absent.
 * A forked child reads this, and may lack any page of the heap, so it has pages of its own.
 */
struct dapl_watch_table {
	int size;
	struct dapl_watch *by_fd[];
};

static int epoll_control(struct dapl_service *service, int op, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	return DAPL_NOTED(epoll_ctl, service->epoll_fd, op, fd, &event);
}

static size_t table_bytes(int size)
{
	return sizeof(struct dapl_watch_table) + size * sizeof(void *);
}

static void free_table(struct dapl_watch_table *table)
{
	if (table)
		munmap(table, table_bytes(table->size));
}

static bool make_room(struct dapl_service *service, int fd)
{
	struct dapl_watch_table *old = service->watches;

	if (old && fd < old->size)
		return true;

	int size = 2 * fd + 64;
	struct dapl_watch_table *table = mmap(NULL, table_bytes(size), PROT_READ | PROT_WRITE,
					      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table == MAP_FAILED)
		return false;
	table->size = size;
	if (old)
		memcpy(table->by_fd, old->by_fd, old->size * sizeof(void *));
	/* Not mremap: a fork at any moment must find a whole table. */
	service->watches = table;
	free_table(old);
	return true;
}

DAT_RETURN dapl_watch_add(struct dapl_ia *ia, struct dapl_watch *watch, int fd, uint32_t events,
			  dapl_watch_fn *ready)
{
	struct dapl_service *service = &ia->service;

	dapl_ia_assert_locked(ia);
	if (!make_room(service, fd))
		return DAPL_NO_MEMORY;
	if (epoll_control(service, EPOLL_CTL_ADD, fd, events))
		return dapl_errno_status(errno, "epoll_ctl", DAT_RESOURCE_MEMORY);
	*watch = (struct dapl_watch){ .fd = fd, .ready = ready };
	service->watches->by_fd[fd] = watch;
	return DAT_SUCCESS;
}

void dapl_watch_change(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events)
{
	dapl_ia_assert_locked(ia);
	epoll_control(&ia->service, EPOLL_CTL_MOD, watch->fd, events);
}

void dapl_watch_cancel(struct dapl_ia *ia, struct dapl_watch *watch)
{
	dapl_ia_assert_locked(ia);
	if (!watch->ready)
		return;
	epoll_control(&ia->service, EPOLL_CTL_DEL, watch->fd, 0);
	ia->service.watches->by_fd[watch->fd] = NULL;
	watch->ready = NULL;
}

/* Setting the descriptor also clears it, so it is never read. */
static void set_alarm(struct dapl_service *service, int64_t deadline)
{
	struct itimerspec when = { 0 };

	if (deadline != DAPL_NEVER)
		when.it_value = dapl_timespec(DAPL_MAX(deadline, 1));
	timerfd_settime(service->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
	service->alarm = deadline;
}

void dapl_timer_set(struct dapl_ia *ia, struct dapl_timer *timer, int64_t deadline,
		    dapl_timer_fn *expired)
{
	dapl_ia_assert_locked(ia);
	if (deadline == DAPL_NEVER) {
		dapl_timer_cancel(ia, timer);
		return;
	}
	timer->expired = expired;
	dapl_heap_put(&ia->service.timers, &timer->node, deadline);
	if (deadline < ia->service.alarm)
		set_alarm(&ia->service, deadline);
}

void dapl_timer_cancel(struct dapl_ia *ia, struct dapl_timer *timer)
{
	struct dapl_service *service = &ia->service;

	dapl_ia_assert_locked(ia);
	if (!timer->node.from)
		return;
	dapl_heap_remove(&service->timers, &timer->node);
	/* An early alarm is harmless while other timers run, but an idle IA must not wake. */
	if (!service->timers.top)
		set_alarm(service, DAPL_NEVER);
}

static void run_timers(struct dapl_ia *ia)
{
	struct dapl_service *service = &ia->service;
	int64_t now = dapl_now();

	while (service->timers.top && service->timers.top->key <= now) {
		struct dapl_timer *timer =
			container_of(service->timers.top, struct dapl_timer, node);

		dapl_heap_remove(&service->timers, &timer->node);
		timer->expired(timer);
	}
	set_alarm(service, service->timers.top ? service->timers.top->key : DAPL_NEVER);
}

void dapl_defer(struct dapl_ia *ia, struct dapl_task *task, dapl_task_fn *run)
{
	struct dapl_service *service = &ia->service;

	dapl_lock(&service->tasks_lock);
	bool first = dapl_list_empty(&service->tasks);
	if (!dapl_list_linked(&task->link)) {
		task->run = run;
		dapl_list_append(&service->tasks, &task->link);
	}
	dapl_unlock(&service->tasks_lock);

	if (first)
		dapl_eventfd_set(service->task_fd);
}

void dapl_task_cancel(struct dapl_ia *ia, struct dapl_task *task)
{
	dapl_ia_assert_locked(ia);
	dapl_lock(&ia->service.tasks_lock);
	dapl_list_remove(&task->link);
	dapl_unlock(&ia->service.tasks_lock);
}

static void run_tasks(struct dapl_service *service)
{
	dapl_eventfd_clear(service->task_fd);
	for (int i = 0; i < EVENT_BATCH; i++) {
		dapl_lock(&service->tasks_lock);
		struct dapl_list *link = dapl_list_pop(&service->tasks);
		struct dapl_task *task = link ? container_of(link, struct dapl_task, link) : NULL;
		dapl_task_fn *run = task ? task->run : NULL;
		dapl_unlock(&service->tasks_lock);

		if (!task)
			return;
		run(task);
	}
	/* A task that keeps deferring itself must not starve the descriptors. */
	dapl_eventfd_set(service->task_fd);
}

static void dispatch(struct dapl_ia *ia, const struct epoll_event *event)
{
	struct dapl_service *service = &ia->service;
	int fd = event->data.fd;

	if (fd == service->timer_fd) {
		run_timers(ia);
	} else if (fd == service->task_fd) {
		run_tasks(service);
	} else {
		struct dapl_watch *watch = service->watches->by_fd[fd];

		if (watch)
			watch->ready(watch, event->events);
	}
}

void dapl_service_step(struct dapl_ia *ia, int64_t deadline)
{
	struct epoll_event events[EVENT_BATCH];
	int timeout_ms = -1;

	if (deadline != DAPL_NEVER) {
		int64_t left = (deadline - dapl_now() + DAPL_MS - 1) / DAPL_MS;

		timeout_ms = (int)DAPL_MIN(DAPL_MAX(left, 0), INT32_MAX);
	}

	dapl_ia_unlock(ia);
	int count = epoll_wait(ia->service.epoll_fd, events, EVENT_BATCH, timeout_ms);
	dapl_ia_lock(ia);

	for (int i = 0; i < count; i++)
		dispatch(ia, &events[i]);
}

static void *serve(void *argument)
{
	struct dapl_ia *ia = argument;

	pthread_setname_np(pthread_self(), "dapl");
	dapl_ia_lock(ia);
	while (ia->service.running)
		dapl_service_step(ia, DAPL_NEVER);
	dapl_ia_unlock(ia);
	return NULL;
}

void dapl_service_release_spare_fd(struct dapl_ia *ia)
{
	int fd = ia->service.spare_fd;

	ia->service.spare_fd = -1;
	if (fd >= 0)
		close(fd);
}

void dapl_service_take_spare_fd(struct dapl_ia *ia)
{
	if (ia->service.spare_fd < 0)
		ia->service.spare_fd =
			fcntl(ia->service.task_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

DAT_RETURN dapl_service_init(struct dapl_ia *ia)
{
	struct dapl_service *service = &ia->service;

	dapl_list_init(&service->tasks);
	service->alarm = DAPL_NEVER;
	service->epoll_fd = dapl_descriptor(DAPL_NOTED(epoll_create1, EPOLL_CLOEXEC));
	service->task_fd = dapl_descriptor(DAPL_NOTED(eventfd, 0, EFD_CLOEXEC | EFD_NONBLOCK));
	service->timer_fd = dapl_descriptor(
		DAPL_NOTED(timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	service->spare_fd = -1;

	if (service->epoll_fd < 0 || service->task_fd < 0 || service->timer_fd < 0 ||
	    epoll_control(service, EPOLL_CTL_ADD, service->task_fd, EPOLLIN) ||
	    epoll_control(service, EPOLL_CTL_ADD, service->timer_fd, EPOLLIN)) {
		DAT_RETURN ret =
			dapl_errno_status(errno, "making the service loop", DAT_RESOURCE_MEMORY);

		dapl_service_fini(ia);
		return ret;
	}
	dapl_service_take_spare_fd(ia);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_service_start(struct dapl_ia *ia)
{
	int error = dapl_thread_start(&ia->service.thread, serve, ia);

	ia->service.running = !error;
	return error ? dapl_errno_status(error, "pthread_create", DAT_RESOURCE_MEMORY)
		     : DAT_SUCCESS;
}

bool dapl_service_is_current_thread(struct dapl_ia *ia)
{
	return ia->service.running && pthread_equal(ia->service.thread, pthread_self());
}

void dapl_service_stop(struct dapl_ia *ia)
{
	if (!ia->service.running)
		return;
	ia->service.running = false;
	dapl_eventfd_set(ia->service.task_fd);

	dapl_ia_unlock(ia);
	pthread_join(ia->service.thread, NULL);
	dapl_ia_lock(ia);
}

static void close_own(struct dapl_service *service)
{
	const int fds[] = { service->epoll_fd, service->task_fd, service->timer_fd,
			    service->spare_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

void dapl_service_fini(struct dapl_ia *ia)
{
	close_own(&ia->service);
	free_table(ia->service.watches);
}

void dapl_service_abandon(struct dapl_ia *ia)
{
	struct dapl_watch_table *table = ia->service.watches;

	for (int fd = 0; table && fd < table->size; fd++)
		if (table->by_fd[fd])
			close(fd);
	close_own(&ia->service);
}
