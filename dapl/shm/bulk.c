/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/bulk.h"

#include <string.h>

#if defined(__SSE2__)
#include <emmintrin.h>

enum {
	TRY_ANOTHER_WAY_EVERY = 32
};

DAPL_INLINE void copy_vectors(__m128i *to, const unsigned char *from, uint32_t length,
			      bool non_temporal)
{
	for (size_t i = 0; i < length / sizeof(*to); i++) {
		__m128i vector = _mm_loadu_si128((const __m128i *)from + i);

		if (non_temporal)
			_mm_stream_si128(to + i, vector);
		else
			*(volatile __m128i *)(to + i) = vector;
	}
	if (non_temporal)
		_mm_sfence();
}

/* One sample can only double the estimate, since the thread may have been preempted. */
static void add_sample(uint32_t *estimate, int64_t sample)
{
	int64_t old = *estimate ? *estimate : DAPL_MIN(sample, DAPL_MS);

	*estimate = DAPL_MIN((old + DAPL_MIN(sample, 3 * old)) / 2 + 1, DAPL_MS);
}

/* A way that has not been timed yet has an estimate of 0, so it is tried soon. */
static enum shm_bulk_way choose_way(struct shm_bulk_timing *timing)
{
	const uint32_t *time = timing->nanoseconds;
	enum shm_bulk_way best = time[SHM_VECTORS] < time[SHM_MEMCPY] ? SHM_VECTORS : SHM_MEMCPY;

	/* Non-temporal stores must win by a margin, because they slow the reader too. */
	if (time[SHM_NON_TEMPORAL] * 4 < time[best] * 3)
		best = SHM_NON_TEMPORAL;
	if (++timing->fragments % TRY_ANOTHER_WAY_EVERY)
		return best;

	unsigned trial = timing->fragments / TRY_ANOTHER_WAY_EVERY;

	return (best + 1 + trial % (SHM_BULK_WAYS - 1)) % SHM_BULK_WAYS;
}

void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length)
{
	enum shm_bulk_way way = choose_way(timing);
	int64_t start = dapl_now();

	if (way == SHM_MEMCPY)
		memcpy(to, from, length);
	else if (way == SHM_VECTORS)
		copy_vectors((__m128i *)to, from, length, false);
	else
		copy_vectors((__m128i *)to, from, length, true);
	add_sample(&timing->nanoseconds[way], dapl_now() - start);
}

#else

void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length)
{
	(void)timing;
	memcpy(to, from, length);
}

#endif
