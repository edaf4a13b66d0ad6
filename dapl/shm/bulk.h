/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copying a long message into a bulk ring.
 *
 * The fastest way depends on the processor. memcpy() uses a string instruction, which is twice as
 * fast as a loop of vector stores on some, and on others is slower on lines that another core
 * holds. If the two processors share no cache, each line must be fetched from the other's cache
 * twice, and non-temporal stores, which go through memory, can be three times as fast. Threads
 * move, and a virtual machine hides its layout, so every way is timed as the data flows.
 */
#ifndef SHM_BULK_H
#define SHM_BULK_H

#include "base/util.h"

/* A shorter message is waited for, and is best left in the cache. */
#define SHM_LONG_MESSAGE (256U << 10)

enum shm_bulk_way {
	SHM_MEMCPY,
	SHM_VECTORS,
	SHM_NON_TEMPORAL,
	SHM_BULK_WAYS,
};

/* Zeroed memory is a new one. */
struct shm_bulk_timing {
	uint32_t nanoseconds[SHM_BULK_WAYS]; /* that a fragment has lately taken */
	unsigned fragments;
};

/* `to` is aligned to a cache line, and the length is always the same multiple of one. */
void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length);

#endif
