/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory for the buffers that a test registers.
 *
 * A registered buffer changes hands by way of the peer: the program fills it and tells the peer,
 * and the peer's RDMA read makes one of the library's threads copy it. ThreadSanitizer cannot see
 * that order, just as it cannot see a device's DMA. It is therefore told to ignore these bytes, and
 * still checks every access to the library's own state, in every function.
 */
#ifndef TEST_HARNESS_PAYLOAD_H
#define TEST_HARNESS_PAYLOAD_H

#include "harness/sanitizers.h"

#include <stdlib.h>
#include <string.h>

#if THREAD_SANITIZER
void AnnotateBenignRaceSized(const char *file, int line, const volatile void *address, size_t size,
			     const char *description);

static inline void mark_as_payload(void *bytes, size_t size)
{
	AnnotateBenignRaceSized(__FILE__, __LINE__, bytes, size, "payload");
}

/*
 * The mark cannot be removed, so a block must never go back to malloc. Each thread keeps its own
 * free list, because a lock here would order the threads and hide their races.
 */
struct payload_block {
	struct payload_block *next;
	size_t size;
};

static _Thread_local struct payload_block *free_payloads;

static inline void *payload_alloc(size_t size)
{
	struct payload_block *block;

	for (struct payload_block **link = &free_payloads; (block = *link); link = &block->next) {
		if (block->size == size) {
			*link = block->next;
			return memset(block + 1, 0, size);
		}
	}
	block = calloc(1, sizeof(*block) + size);
	if (!block)
		return NULL;
	block->size = size;
	mark_as_payload(block + 1, size);
	return block + 1;
}

static inline void payload_free(void *bytes)
{
	struct payload_block *block = (struct payload_block *)bytes - 1;

	block->next = free_payloads;
	free_payloads = block;
}
#else
static inline void mark_as_payload(void *bytes, size_t size)
{
	(void)bytes;
	(void)size;
}

/* Returns zeroed memory, or NULL. */
static inline void *payload_alloc(size_t size)
{
	return calloc(1, size);
}

static inline void payload_free(void *bytes)
{
	free(bytes);
}
#endif

#endif
