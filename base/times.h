/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The time constants of the data path, each with what gets worse without it. None decides whether a
 * request succeeded. A name in `quotes` is a test, or a row or grid of scripts/bench.
 */
#ifndef DAPL_TIMES_H
#define DAPL_TIMES_H

#include "base/util.h"

/* Sharing a core: see queue/yield.c. Without any of these five, `one core` takes a time slice. */

/* A gap between polls that suggests preemption. It is shorter than a time slice. */
#define DAPL_PREEMPTED_GAP (500 * DAPL_US)
/* A program that leaves this long between polls has work of its own, and must not yield. */
#define DAPL_WORKING_GAP (10 * DAPL_US)
/* How often the kernel may be asked whether the core is shared. */
#define DAPL_PROBE_PERIOD (10 * DAPL_MS)
/* Finding that it is shared costs a time slice, so yielding goes on through a pause this long. */
#define DAPL_SHARED_GRACE (20 * DAPL_MS)
/*
 * The longest spin before a yield, however dear the last yield was. And a program that stays away
 * longer once its message is placed was not spinning on it:
 * `a_program_that_computes_between_bursts_is_believed_at_once`.
 */
#define DAPL_LONGEST_SPIN (200 * DAPL_US)

/* A lock's waiter sleeps this long. If it yields instead, tcp's `watch` takes a time slice. */
#define DAPL_LOCK_NAP (20 * DAPL_US)

/*
 * How often the service thread checks that a program still polls, at first and at most. Without
 * the check, the `placement` tests hang. A check takes the core from the poller, so ticks lengthen.
 * A fabric with no descriptor to wake a sleeper is looked at every first tick too.
 */
#define DAPL_FIRST_TICK DAPL_MS
#define DAPL_LONGEST_TICK (4 * DAPL_MS)
/* The service thread's time slice. A short one lets it preempt a program in `watch` at once. */
#define DAPL_SERVICE_SLICE (100 * DAPL_US)
/* It waits this long for more of a stream. Without that, the `passive` grid pays for wake-ups. */
#define DAPL_STREAM_LINGER (10 * DAPL_US)

/*
 * Requests that wait to share a packet leave after this time, though the program makes no call:
 * `a_batch_leaves_though_no_call_follows`. Without sharing, tcp's streams are ten times slower.
 * Acknowledgements wait for DAPL_FIRST_TICK instead, since setting a timer so often would add a
 * third to tcp's `send_lat` in a virtual machine.
 */
#define DAPL_FLUSH_DELAY (200 * DAPL_US)
/*
 * A peer that takes no datagram for this long loses them:
 * `datagrams_to_a_silent_peer_do_not_hold_up_the_others`.
 */
#define DAPL_DATAGRAM_STALL (250 * DAPL_MS)
/*
 * Connections in use are examined this often: `a_cut_link_breaks_both_ends`,
 * `an_idle_connection_gives_its_pages_back`. It is also the tick on verbs, where data does not
 * wait for a thread.
 */
#define DAPL_WATCHDOG_PERIOD (100 * DAPL_MS)
/*
 * A host has this long to answer a segment, however quiet it was before:
 * `a_segment_lost_after_a_quiet_spell_breaks_nothing`.
 */
#define DAPL_ANSWER_TIME (2 * DAPL_SECOND)
/*
 * How long a close waits for peers to take its goodbyes:
 * `a_close_does_not_wait_long_for_a_stopped_peer`.
 */
#define DAPL_CLOSE_LIMIT DAPL_SECOND

#endif
