/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Message buffers. Each stream brings enough for its worst case, so sends and polls never allocate
 * and no stream waits for another's. That costs address space only: the buffer that was used last
 * is used next, so no more are ever touched than have been in use at once.
 */
#include "net/fabric/fabric.h"

#include <sys/mman.h>

#define CACHE_LINE 64

/* The end of a mapping, after its messages. */
struct slab {
	struct dapl_list link;
	void *start;
	size_t size;
	struct fabric_buffer buffers[];
};

/* Buffers in use are not counted, since libfabric may never return those of a dead peer. */
int fabric_pool_reserve(struct fabric *fabric, size_t streams)
{
	size_t wanted = FABRIC_RECEIVES + streams * (fabric->window + fabric->stream_sends);
	size_t have = fabric->pool_size + (fabric->receives_posted - fabric->receives_matched);

	if (have >= wanted)
		return 0;

	/* The spare line keeps the headers from all falling into one set of the cache. */
	size_t stride = fabric->message_size + CACHE_LINE;
	size_t count = wanted - have;
	size_t size = sizeof(struct slab) + count * (stride + sizeof(struct fabric_buffer));
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return -FI_ENOMEM;
	/* A huge page would make the unused buffers resident along with the slab's end. */
	madvise(start, size, MADV_NOHUGEPAGE);

	struct slab *slab = (void *)(start + count * stride);

	*slab = (struct slab){ .start = start, .size = size };
	dapl_list_append(&fabric->slabs, &slab->link);
	for (size_t i = 0; i < count; i++) {
		slab->buffers[i].header = (void *)(start + i * stride);
		dapl_list_append(&fabric->pool, &slab->buffers[i].link);
	}
	fabric->pool_size += count;
	return 0;
}

void fabric_pool_free(struct fabric *fabric)
{
	for (struct dapl_list *item; (item = dapl_list_pop(&fabric->slabs));) {
		const struct slab *slab = container_of(item, struct slab, link);

		munmap(slab->start, slab->size);
	}
}

struct fabric_buffer *fabric_buffer_get(struct fabric *fabric)
{
	if (unlikely(!fabric->pool_size))
		return NULL;
	fabric->pool_size--;
	return container_of(dapl_list_pop(&fabric->pool), struct fabric_buffer, link);
}

void fabric_buffer_put(struct fabric *fabric, struct fabric_buffer *buffer)
{
	dapl_list_append(fabric->pool.next, &buffer->link);
	fabric->pool_size++;
}
