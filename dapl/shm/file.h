/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shared memory. It lives in sealed memory files that have no name, so it goes away with its last
 * user, however that user ends. Failures set errno.
 */
#ifndef SHM_FILE_H
#define SHM_FILE_H

#include "base/list.h"

#include <sys/types.h>

/* A file, mapped from its start. */
struct shm_mapping {
	void *base;
	size_t size;

	unsigned users;
	pid_t process;
	ino_t inode;
	struct shm_mapping *next;
};

size_t shm_page_size(void);

static inline uint64_t shm_page_floor(uint64_t address)
{
	return address & ~(uint64_t)(shm_page_size() - 1);
}

static inline uint64_t shm_page_ceiling(uint64_t address)
{
	return shm_page_floor(address + shm_page_size() - 1);
}

/* The size of the largest file that RLIMIT_FSIZE allows. */
uint64_t shm_file_size_limit(void);

/* Returns a descriptor, or -1. A size past the limit gives EFBIG, and raises no SIGXFSZ. */
int shm_file_create(const char *name, uint64_t size);

/* Whether a peer's file has this size at least, and can never shrink. */
bool shm_file_is_sound(int file, uint64_t size);

/*
 * Maps the first `size` bytes of a file, or returns NULL. If the file was made by this very
 * process, `own` lets its two users share one mapping. That saves address space, and lets
 * ThreadSanitizer see that they synchronise.
 */
struct shm_mapping *shm_mapping_get(int file, size_t size, bool own);
/* Accepts NULL. */
void shm_mapping_put(struct shm_mapping *mapping);

/*
 * These go straight to the kernel. MPI libraries hook the C library's versions, and their hooks
 * free regions, which would come back into this provider while it holds a lock.
 */
void *shm_mmap(void *address, size_t size, int protection, int flags, int file, uint64_t offset);
void *shm_mremap(void *address, size_t size, size_t new_size, int flags, void *new_address);
void shm_munmap(void *address, size_t size);
void shm_madvise(void *address, size_t size, int advice);

#endif
