/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/bulk.h"

#include <string.h>

#if defined(__SSE2__)
#include <emmintrin.h>

enum {
	TRY_OTHER_WAY_EVERY = 32
};

/* memcpy() would use a string instruction, which is slower on lines that another core holds. */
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

void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length)
{
	/* Non-temporal stores must win by a margin, because they slow the reader too. */
	bool non_temporal = timing->non_temporal * 4 < timing->cached * 3;
	int64_t start = dapl_now();

	if (!(++timing->fragments % TRY_OTHER_WAY_EVERY))
		non_temporal = !non_temporal;
	if (non_temporal)
		copy_vectors((__m128i *)to, from, length, true);
	else
		copy_vectors((__m128i *)to, from, length, false);
	add_sample(non_temporal ? &timing->non_temporal : &timing->cached, dapl_now() - start);
}

#else

void shm_bulk_copy(struct shm_bulk_timing *timing, unsigned char *to, const unsigned char *from,
		   uint32_t length)
{
	(void)timing;
	memcpy(to, from, length);
}

#endif
