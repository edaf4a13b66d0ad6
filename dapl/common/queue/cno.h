/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A consumer notification object. An attached EVD is "ready" while it is enabled, has no waiter of
 * its own and holds a notifying event. The descriptor is readable exactly while some EVD is ready.
 *
 * dat_cno_wait() consumes a trigger, so that a program which leaves events queued still sleeps. A
 * new event triggers again, and so does any dequeue that leaves an EVD ready, so that a program
 * which waits before every dequeue is never stranded.
 */
#ifndef DAPL_CNO_H
#define DAPL_CNO_H

#include "common/queue/queue.h"

struct dapl_cno {
	struct dapl_object obj;
	int evds; /* under the IA's lock */
	int fd;
	/*
	 * Without a device, a waiter polls this channel before it sleeps. So only a CNO that has
	 * had a descriptor or an agent is `prompt`, and needs the service thread to be.
	 */
	_Atomic(struct dapl_channel *) channel;
	atomic_bool prompt;
	bool subscribed; /* to that channel; under the IA's lock */
	struct dapl_task agent_task;

	struct dapl_lock lock;
	struct dapl_list ready;
	atomic_bool triggered;
	struct dapl_evd *last;
	DAT_OS_WAIT_PROXY_AGENT agent;
	unsigned dismissals; /* how often the waiters were told to return with no EVD */
	bool closing;
	atomic_int waiters;
	int sleepers;     /* those of them that need the futex woken */
	pthread_t waiter; /* the newest, while it waits */
	atomic_uint futex;
};

/* With the EVD locked. If true, call dapl_cno_wake() after unlocking. */
bool dapl_cno_update(struct dapl_evd *evd, bool taken);
void dapl_cno_wake(struct dapl_cno *cno);

/* As dapl_evd_waiter_is_current_thread(). */
bool dapl_cno_waiter_is_current_thread(struct dapl_cno *cno);

/* These need the IA locked. `cno` may be NULL, to detach. */
void dapl_cno_attach(struct dapl_evd *evd, struct dapl_cno *cno);
/* Releases the waiters and the agent, with a null EVD. Unlocks the IA around the agent. */
void dapl_cno_abort(struct dapl_cno *cno);
/* A CNO that has not been through dapl_cno_abort(), or NULL. */
struct dapl_cno *dapl_cno_next_open(struct dapl_ia *ia);
void dapl_cno_destroy(struct dapl_cno *cno);

#endif
