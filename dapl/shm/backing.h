/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Changing what backs the program's pages, between private memory and a memory file, with their
 * addresses and contents unchanged. The program may have moved, protected or unmapped pages since
 * they were shared, so they are always found again by their place in the file.
 */
#ifndef SHM_BACKING_H
#define SHM_BACKING_H

#include "base/proc.h"

struct shm_backing {
	int file;
	dev_t device;
	ino_t inode;
};

static inline bool shm_backing_holds(const struct shm_backing *backing, const struct dapl_vma *vma)
{
	return vma->shared && vma->inode == backing->inode && vma->device == backing->device;
}

/* Moves private pages into the file. False, with errno, if they stay as they were. */
bool shm_backing_share(const struct shm_backing *backing, uint64_t address, uint64_t size,
		       uint64_t offset);

/*
 * Makes private whatever maps this part of the file, and gives the file's pages back. `alone` says
 * that no other thread can be reading them. False if some are still shared.
 */
bool shm_backing_unshare(const struct shm_backing *backing, uint64_t offset, uint64_t size,
			 bool alone);

/*
 * For fork(). The parent takes a private copy of all that maps the file from `offset` on. Then the
 * child puts the copies in place of the shared pages, and the parent discards its own.
 */
struct shm_snapshot;

struct shm_snapshot *shm_snapshot_take(const struct shm_backing *backing, uint64_t offset);
void shm_snapshot_install(struct shm_snapshot *snapshot, const struct shm_backing *backing,
			  uint64_t offset);
void shm_snapshot_discard(struct shm_snapshot *snapshot);

#endif
