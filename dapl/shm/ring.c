/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/ring.h"

#include "shm/file.h"

/* The two sides come first, and the two bulk rings start on the next page. */
static size_t bulk_offset(void)
{
	size_t page = (size_t)getpagesize();

	return (2 * sizeof(struct shm_side) + page - 1) / page * page;
}

static size_t file_size(uint32_t bulk_size)
{
	return bulk_offset() + 2 * (size_t)bulk_size;
}

bool shm_ring_is_possible(void)
{
	return file_size(SHM_MIN_BULK) <= shm_file_size_limit();
}

static bool map(struct shm_ring *ring, int file, uint32_t bulk_size, int side)
{
	struct shm_side *sides = shm_map(file, file_size(bulk_size));

	if (!sides)
		return false;
	ring->ours = &sides[side];
	ring->theirs = &sides[!side];
	ring->bulk_out = (unsigned char *)sides + bulk_offset() + (size_t)side * bulk_size;
	ring->bulk_in = (unsigned char *)sides + bulk_offset() + (size_t)!side * bulk_size;
	ring->bulk_size = bulk_size;
	return true;
}

int shm_ring_create(struct shm_ring *ring, uint32_t wanted_bulk_size)
{
	uint64_t limit = shm_file_size_limit();
	uint32_t bulk_size = SHM_MAX_BULK;

	while (bulk_size > SHM_MIN_BULK &&
	       (bulk_size > wanted_bulk_size || file_size(bulk_size) > limit))
		bulk_size /= 2;

	int file = shm_file_create("dapl-shm-connection", file_size(bulk_size));

	if (file < 0 || map(ring, file, bulk_size, 0))
		return file;
	dapl_close(file);
	return -1;
}

bool shm_ring_map(struct shm_ring *ring, int file, uint32_t bulk_size)
{
	errno = EPROTO;
	return bulk_size >= SHM_MIN_BULK && bulk_size <= SHM_MAX_BULK &&
	       !(bulk_size & (bulk_size - 1)) && shm_file_is_sound(file, file_size(bulk_size)) &&
	       map(ring, file, bulk_size, 1);
}

void shm_ring_unmap(struct shm_ring *ring)
{
	if (ring->ours)
		munmap(DAPL_MIN(ring->ours, ring->theirs), file_size(ring->bulk_size));
	ring->ours = NULL;
	shm_board_unmap(&ring->peer);
}

/* Not through the C library, where a program's memory hook could call back into us. */
void shm_ring_trim(struct shm_ring *ring)
{
	size_t page = (size_t)getpagesize();

	shm_ring_refresh(ring);
	if (ring->freed == ring->written && ring->bulk_size >= page)
		syscall(SYS_madvise, ring->bulk_out, (size_t)ring->bulk_size, MADV_REMOVE);
}
