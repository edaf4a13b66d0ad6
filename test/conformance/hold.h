/* SPDX-License-Identifier: BSD-2-Clause */
/* Ways to hold the library at a known point, so that a test orders events without timing them. */
#ifndef TEST_CONFORMANCE_HOLD_H
#define TEST_CONFORMANCE_HOLD_H

#include "suite.h"

/*
 * A trap is a page that stops whoever touches it, in any process and in the kernel too, until it is
 * released. It then holds zeros. Where the kernel does not allow this, the test is skipped.
 */
struct buffer *make_trap_buffer(struct side *side, size_t size);
/* Makes a trap of the page that holds this byte. */
void set_trap(const struct buffer *buffer, size_t offset);
/* Returns the offset of a page in which something is caught. */
size_t await_trap(const struct buffer *buffer);
void release_trap(const struct buffer *buffer, size_t offset);

/*
 * An errand is a function that runs on a thread of its own, whose clock all but stands still. If it
 * waits for something, it therefore goes on waiting, even if the library would soon have given up.
 */
struct errand {
	void (*function)(void);
	pthread_t thread;
	int64_t start_ns;
	atomic_int id, clock_reads;
	atomic_bool done, hurried;
};

void start_errand(struct errand *errand, void (*function)(void));
/* Whether it has returned, sleeps, or spins on the clock. */
bool errand_has_settled(const struct errand *errand);
/* The errand must return without the help of its clock, unless it has been hurried. */
void finish_errand(struct errand *errand);
void run_errand(void (*function)(void));

#endif
