/* SPDX-License-Identifier: BSD-2-Clause */
/* The copy that the rings use on some processors, tested here on any. */
#include "shm/uncached.h"
#include "particulars.h"

LOCAL_TEST(an_uncached_copy_stores_its_bytes_and_no_others)
{
	_Alignas(64) unsigned char from[400], to[400], wanted[400];

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (unsigned char)(i % 251 + 1);
	for (size_t start = 0; start < 64; start++) {
		for (size_t size = 0; size <= 300; size++) {
			memset(to, 0, sizeof(to));
			memset(wanted, 0, sizeof(wanted));
			memcpy(wanted + start, from + size % 19, size);
			shm_copy_uncached(to + start, from + size % 19, size);
			if (memcmp(to, wanted, sizeof(to)) != 0)
				FAIL("%zu bytes at offset %zu were copied wrongly", size, start);
		}
	}
}
