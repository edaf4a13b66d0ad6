/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/backing.h"

#include "base/compat.h"
#include "shm/file.h"

#include <linux/falloc.h>

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* A copy of one mapping. This header lies in a page of its own, just after the copy. */
struct shm_snapshot {
	struct shm_snapshot *next;
	struct dapl_vma vma;
};

/* A walk over the mappings of one part of the file. */
struct walk {
	const struct shm_backing *backing;
	uint64_t offset, end;
	bool (*visit)(struct walk *walk, const struct dapl_vma *vma);
	bool failed;
	struct shm_snapshot *snapshot;
};

/* The kernel makes the copy, so that a page which has gone gives an error and not a signal. */
static bool transfer(long call, int file, uint64_t address, uint64_t size, uint64_t offset)
{
	for (uint64_t done = 0; done < size;) {
		long part = syscall(call, file, address + done, size - done, offset + done);

		if (part <= 0)
			return false;
		done += (uint64_t)part;
	}
	return true;
}

static void release(const struct shm_backing *backing, uint64_t offset, uint64_t size)
{
	int error = errno;

	syscall(SYS_fallocate, backing->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
		size);
	errno = error;
}

bool shm_backing_share(const struct shm_backing *backing, uint64_t address, uint64_t size,
		       uint64_t offset)
{
	if (transfer(SYS_pwrite64, backing->file, address, size, offset) &&
	    shm_mmap(dapl_pointer(address), size, READ_WRITE, MAP_SHARED | MAP_FIXED, backing->file,
		     offset))
		return true;
	release(backing, offset, size);
	return false;
}

static bool take_line(const char *line, void *context)
{
	struct walk *walk = context;
	struct dapl_vma vma;

	if (!dapl_vma_parse(line, &vma) || !shm_backing_holds(walk->backing, &vma))
		return true;

	uint64_t first = DAPL_MAX(vma.offset, walk->offset);
	uint64_t end = DAPL_MIN(vma.offset + (vma.end - vma.start), walk->end);

	if (first < end) {
		vma.start += first - vma.offset;
		vma.end = vma.start + (end - first);
		vma.offset = first;
		walk->failed |= !walk->visit(walk, &vma);
	}
	return true;
}

static bool run(struct walk *walk)
{
	return dapl_proc_read("/proc/self/maps", take_line, walk) && !walk->failed;
}

/* A private copy of the mapping, followed by `extra` bytes. */
static char *copy_out(const struct walk *walk, const struct dapl_vma *vma, size_t extra)
{
	size_t size = vma->end - vma->start;
	char *copy = shm_mmap(NULL, size + extra, READ_WRITE, ANONYMOUS, -1, 0);

	if (!copy || transfer(SYS_pread64, walk->backing->file, (uintptr_t)copy, size, vma->offset))
		return copy;
	shm_munmap(copy, size + extra);
	return NULL;
}

static void protect(uint64_t address, const struct dapl_vma *vma)
{
	if (vma->protection != READ_WRITE)
		syscall(SYS_mprotect, address, vma->end - vma->start, vma->protection);
}

static bool move_in(char *copy, const struct dapl_vma *vma)
{
	size_t size = vma->end - vma->start;

	protect((uintptr_t)copy, vma);
	if (shm_mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, dapl_pointer(vma->start)))
		return true;
	shm_munmap(copy, size);
	return false;
}

/* Readers see the right contents throughout, but the result stays a mapping of its own. */
static bool replace_with_copy(struct walk *walk, const struct dapl_vma *vma)
{
	char *copy = copy_out(walk, vma, 0);

	return copy && move_in(copy, vma);
}

/* The pages read as zero for a moment, but the kernel joins them to their old neighbours again. */
static bool refill_in_place(struct walk *walk, const struct dapl_vma *vma)
{
	void *address = dapl_pointer(vma->start);
	size_t size = vma->end - vma->start;
	int file = walk->backing->file;

	if (shm_mmap(address, size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) &&
	    transfer(SYS_pread64, file, vma->start, size, vma->offset)) {
		protect(vma->start, vma);
		return true;
	}
	shm_mmap(address, size, vma->protection, MAP_SHARED | MAP_FIXED, file, vma->offset);
	return false;
}

bool shm_backing_unshare(const struct shm_backing *backing, uint64_t offset, uint64_t size,
			 bool alone)
{
	struct walk walk = { backing, offset, offset + size,
			     .visit = alone ? refill_in_place : replace_with_copy };

	if (!run(&walk))
		return false;
	release(backing, offset, size);
	return true;
}

static bool add_to_snapshot(struct walk *walk, const struct dapl_vma *vma)
{
	char *copy = copy_out(walk, vma, shm_page_size());

	if (!copy)
		return false;

	struct shm_snapshot *snapshot = (void *)(copy + (vma->end - vma->start));

	*snapshot = (struct shm_snapshot){ walk->snapshot, *vma };
	walk->snapshot = snapshot;
	return true;
}

struct shm_snapshot *shm_snapshot_take(const struct shm_backing *backing, uint64_t offset)
{
	struct walk walk = { backing, offset, UINT64_MAX, .visit = add_to_snapshot };

	run(&walk);
	return walk.snapshot;
}

static void dispose(struct shm_snapshot *snapshot, bool install)
{
	while (snapshot) {
		struct shm_snapshot header = *snapshot;
		size_t size = header.vma.end - header.vma.start;
		char *copy = (char *)snapshot - size;

		shm_munmap(snapshot, shm_page_size());
		if (install)
			move_in(copy, &header.vma);
		else
			shm_munmap(copy, size);
		snapshot = header.next;
	}
}

void shm_snapshot_install(struct shm_snapshot *snapshot, const struct shm_backing *backing,
			  uint64_t offset)
{
	struct walk walk = { backing, offset, UINT64_MAX, .visit = refill_in_place };

	dispose(snapshot, true);
	/* What the parent had no room to copy is copied now, though it may have changed since. */
	run(&walk);
}

void shm_snapshot_discard(struct shm_snapshot *snapshot)
{
	dispose(snapshot, false);
}
