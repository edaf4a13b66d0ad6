/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/uncached.h"

bool shm_uncached_is_faster;

#ifdef __x86_64__
#include <cpuid.h>
#include <emmintrin.h>

enum {
	LINE = 64,
	FAMILY_BITS = 0x0ff00f00,
	FAMILY_19H = 0x00a00f00, /* no other maker has one */
};

static __attribute__((constructor)) void identify_processor(void)
{
	unsigned signature, ignored[3];

	__cpuid(1, signature, ignored[0], ignored[1], ignored[2]);
	shm_uncached_is_faster = (signature & FAMILY_BITS) == FAMILY_19H;
}

/* Such stores are fast only if they fill a whole cache line. */
void shm_copy_uncached(unsigned char *to, const unsigned char *from, size_t size)
{
	size_t done = DAPL_MIN(-(uintptr_t)to % LINE, size);

	memcpy(to, from, done);
	for (; size - done >= LINE; done += LINE) {
		const __m128i *in = (const __m128i *)(from + done);
		__m128i *out = (__m128i *)(to + done);

		_mm_stream_si128(out, _mm_loadu_si128(in));
		_mm_stream_si128(out + 1, _mm_loadu_si128(in + 1));
		_mm_stream_si128(out + 2, _mm_loadu_si128(in + 2));
		_mm_stream_si128(out + 3, _mm_loadu_si128(in + 3));
	}
	memcpy(to + done, from + done, size - done);
	_mm_sfence();
}
#else
void shm_copy_uncached(unsigned char *to, const unsigned char *from, size_t size)
{
	memcpy(to, from, size);
}
#endif
