/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A source is a descriptor by which a transport announces arrivals: one for each EVD on hardware,
 * one for each IA where the host moves the bytes. This file decides who attends to it.
 *
 * A consumer that waits sleeps on the descriptor itself, and one that polls needs no descriptor;
 * waking the service thread as well would only slow them. But a consumer may stop calling at any
 * moment. So the service thread is in one of three states:
 *
 *   WATCHING  It keeps the source armed, and serves it. Woken while a consumer is about: TICKING.
 *   TICKING   It only checks, each tick, that a consumer came by. If none did: WATCHING, or
 *   PARKED    while a consumer sleeps on the source. When that one wakes: TICKING.
 */
#ifndef DAPL_SOURCE_H
#define DAPL_SOURCE_H

#include "common/service.h"

struct dapl_source;

/* These run on any thread, on several at once, with or without the IA lock; they never take it. */
struct dapl_source_ops {
	/*
	 * Makes the descriptor readable at the next arrival, then completes what has already come.
	 * Unless `eager`, nobody waits for events: a device that moves data unaided need only
	 * announce failures.
	 */
	void (*arm)(struct dapl_source *source, bool eager);
	/*
	 * Clears the descriptor and completes what has come. The source may be left unarmed. True
	 * if that included one-sided work: a consumer may be spinning on its memory, not polling.
	 */
	bool (*serve)(struct dapl_source *source);
	int64_t tick;
};

enum dapl_source_state {
	DAPL_SOURCE_WATCHING,
	DAPL_SOURCE_TICKING,
	DAPL_SOURCE_PARKED,
};

struct dapl_source {
	atomic_bool attended;
	_Atomic(enum dapl_source_state) state;
	atomic_int sleepers;
	atomic_int listeners; /* users of the source that need the service thread to be prompt */
	const struct dapl_source_ops *ops;
	struct dapl_ia *ia;
	struct dapl_watch watch;
	struct dapl_timer tick;
	struct dapl_task unpark;
};

/* These three need the IA locked. The descriptor must not block, and stays the transport's. */
DAT_RETURN dapl_source_init(struct dapl_source *source, struct dapl_ia *ia, int fd,
			    const struct dapl_source_ops *ops);
void dapl_source_fini(struct dapl_source *source);
void dapl_source_listen(struct dapl_source *source, int change);

/* For an xport_poll() that does all the work that serve() would. */
DAPL_INLINE void dapl_source_attend(struct dapl_source *source)
{
	if (unlikely(!atomic_load_explicit(&source->attended, memory_order_relaxed)))
		atomic_store_explicit(&source->attended, true, memory_order_relaxed);
}

/* A consumer brackets its sleep on source->watch.fd with these. */
void dapl_source_enter(struct dapl_source *source);
void dapl_source_leave(struct dapl_source *source, bool readable);

#endif
