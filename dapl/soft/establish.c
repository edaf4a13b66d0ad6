/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection is announced before it starts to move data, so that no receive completes ahead of
 * the event. A consumer can act on the event in between, when a catch-up would pass the connection
 * over. So a catch-up first waits for the start.
 */
#include "soft/soft.h"

/* The waiter may be in a malloc hook, and hold a lock that the other thread needs. */
#define START_LIMIT (100 * DAPL_MS)

void soft_establish_begin(struct dapl_ia *ia)
{
	soft_ia(ia)->establisher = pthread_self();
}

void soft_establish_end(struct dapl_ia *ia)
{
	soft_ia(ia)->establisher = 0;
}

void soft_establish_wait(struct dapl_ia *ia)
{
	pthread_t establisher = soft_ia(ia)->establisher;

	if (likely(!establisher) || pthread_equal(establisher, pthread_self()))
		return;

	int64_t deadline = dapl_now() + START_LIMIT;

	for (unsigned rounds = 0; soft_ia(ia)->establisher && dapl_now() < deadline;)
		dapl_backoff(&rounds);
}
