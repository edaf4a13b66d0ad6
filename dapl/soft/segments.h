/* SPDX-License-Identifier: BSD-2-Clause */
/* How a software transport stores incoming data in a consumer's memory. */
#ifndef DAPL_PLACE_H
#define DAPL_PLACE_H

#include "base/util.h"

#include <string.h>

/* Programs spin on the end of a buffer, so that is stored last, and once. */
DAPL_INLINE void dapl_place(unsigned char *to, const unsigned char *from, size_t length)
{
	size_t body = length > sizeof(uint64_t) ? length - sizeof(uint64_t) : 0;

	if (body)
		memcpy(to, from, body);
	if (length >= sizeof(uint64_t) && !((uintptr_t)(to + body) % sizeof(uint64_t))) {
		uint64_t word;

		memcpy(&word, from + body, sizeof(word));
		atomic_store_explicit((_Atomic(uint64_t) *)(to + body), word, memory_order_release);
		return;
	}
	for (size_t i = body; i < length; i++)
		atomic_store_explicit((_Atomic(unsigned char) *)(to + i), from[i],
				      memory_order_release);
}

#endif
