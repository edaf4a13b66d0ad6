/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An IA's service thread: it watches descriptors, runs timers, and runs tasks that the data path
 * hands over. It sleeps for as long as none of them is due.
 *
 * Callbacks run with the IA locked, and every function here but dapl_defer() needs it locked. So
 * once a watch, timer or task is cancelled its memory may be freed, even by its own callback.
 * Zeroed memory is a cancelled one.
 */
#ifndef DAPL_SERVICE_H
#define DAPL_SERVICE_H

#include "base/heap.h"
#include "base/list.h"
#include "base/lock.h"

#include <pthread.h>
#include <sys/epoll.h>

struct dapl_ia;
struct dapl_watch;
struct dapl_timer;
struct dapl_task;

typedef void dapl_watch_fn(struct dapl_watch *watch, uint32_t events);
typedef void dapl_timer_fn(struct dapl_timer *timer);
typedef void dapl_task_fn(struct dapl_task *task);

struct dapl_watch {
	int fd;
	dapl_watch_fn *ready;
};

struct dapl_timer {
	struct dapl_heap_node node;
	dapl_timer_fn *expired;
};

struct dapl_task {
	struct dapl_list link;
	dapl_task_fn *run;
};

struct dapl_watch_table;

struct dapl_service {
	pthread_t thread;
	bool running;
	int epoll_fd, task_fd, timer_fd;
	_Atomic(struct dapl_watch_table *) watches;
	struct dapl_heap timers;
	int64_t alarm; /* what timer_fd is set to */
	struct dapl_lock tasks_lock;
	struct dapl_list tasks;
};

/*
 * Level-triggered, with epoll's event bits. The descriptor must not block, since a call can be
 * spurious. Cancel a watch before closing its descriptor. A forked child closes watched ones.
 */
DAT_RETURN dapl_watch_add(struct dapl_ia *ia, struct dapl_watch *watch, int fd, uint32_t events,
			  dapl_watch_fn *ready);
void dapl_watch_change(struct dapl_ia *ia, struct dapl_watch *watch, uint32_t events);
void dapl_watch_cancel(struct dapl_ia *ia, struct dapl_watch *watch);

/* Starts or moves a one-shot timer. DAPL_NEVER cancels it. */
void dapl_timer_set(struct dapl_ia *ia, struct dapl_timer *timer, int64_t deadline,
		    dapl_timer_fn *expired);
void dapl_timer_cancel(struct dapl_ia *ia, struct dapl_timer *timer);

/* Has the task run soon, once however often it is asked for. Callable under any lock, or none. */
void dapl_defer(struct dapl_ia *ia, struct dapl_task *task, dapl_task_fn *run);
void dapl_task_cancel(struct dapl_ia *ia, struct dapl_task *task);

/*
 * One turn of the loop: unlocks the IA, sleeps until something is due or `deadline`, locks it and
 * runs the callbacks. A transport's close may call this to finish a farewell.
 */
void dapl_service_step(struct dapl_ia *ia, int64_t deadline);

DAT_RETURN dapl_service_init(struct dapl_ia *ia);
DAT_RETURN dapl_service_start(struct dapl_ia *ia);
bool dapl_service_is_caller(struct dapl_ia *ia);
/* Unlocks the IA while the thread ends. */
void dapl_service_stop(struct dapl_ia *ia);
void dapl_service_fini(struct dapl_ia *ia);
/* In a forked child: closes its copies of the descriptors, so that peers see the parent die. */
void dapl_service_abandon(struct dapl_ia *ia);

#endif
