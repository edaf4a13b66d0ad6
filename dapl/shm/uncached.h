/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Filling a bulk ring past the caches. On AMD's Zen 3 and 4, data gets from one chiplet's caches to
 * another's 1.6 to 6 times more slowly than through memory. Within a chiplet Zen 4 gains too, and
 * Zen 3 takes 1.2 to 1.7 times as long; that is accepted, since most pairs of cores lie apart.
 */
#ifndef SHM_UNCACHED_H
#define SHM_UNCACHED_H

#include "base/util.h"

/* Whether this is such a processor. */
extern bool shm_uncached_is_faster;

/* As memcpy(), with non-temporal stores. They are visible before any later store. */
void shm_copy_uncached(unsigned char *to, const unsigned char *from, size_t size);

#endif
