/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copying a long message into a bulk ring.
 *
 * If the two processors share a cache, ordinary stores are fastest. If they do not, each line must
 * be fetched from the other's cache twice, and non-temporal stores, which go through memory, can be
 * three times as fast. Threads move, and a virtual machine hides its layout, so both ways are
 * timed.
 */
#ifndef SHM_BULK_H
#define SHM_BULK_H

#include "base/util.h"

/* A shorter message is waited for, and is best left in the cache. */
#define SHM_LONG_MESSAGE (256U << 10)

/* Zeroed memory is a new one. */
struct shm_bulk_timing {
	uint32_t cached, non_temporal; /* recent nanoseconds for a fragment */
	unsigned fragments;
};

/* `to` is aligned to a cache line, and the length is always the same multiple of one. */
void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length);

#endif
