/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/file.h"

#include "base/compat.h"
#include "base/lock.h"

#include <sys/resource.h>
#include <sys/stat.h>

/* The mappings of this process, hashed by inode. */
static struct shm_mapping *mappings[256];
static struct dapl_lock mappings_lock;

static void lock_mappings(void)
{
	dapl_lock(&mappings_lock);
}

static void unlock_mappings(void)
{
	dapl_unlock(&mappings_lock);
}

static __attribute__((constructor)) void guard_fork(void)
{
	pthread_atfork(lock_mappings, unlock_mappings, unlock_mappings);
}

size_t shm_page_size(void)
{
	return (size_t)getpagesize();
}

uint64_t shm_file_size_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return UINT64_MAX;
	return limit.rlim_cur;
}

int shm_file_create(const char *name, uint64_t size)
{
	if (size > shm_file_size_limit()) {
		errno = EFBIG;
		return -1;
	}

	int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (file < 0 || (!ftruncate(file, (off_t)size) &&
			 !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)))
		return file;

	int error = errno;

	close(file);
	errno = error;
	return -1;
}

bool shm_file_is_sound(int file, uint64_t size)
{
	int seals = fcntl(file, F_GET_SEALS);
	struct stat status;

	/* Touching a page beyond the end of a file would kill this process with SIGBUS. */
	if (seals >= 0 && seals & F_SEAL_SHRINK && !fstat(file, &status) &&
	    (uint64_t)status.st_size >= size)
		return true;
	errno = EPROTO;
	return false;
}

static struct shm_mapping **bucket(ino_t inode)
{
	return &mappings[inode % ARRAY_SIZE(mappings)];
}

/* A forked child inherits the table but not the mappings, so the process must match too. */
static struct shm_mapping *find(ino_t inode, size_t size)
{
	pid_t process = getpid();

	lock_mappings();

	struct shm_mapping *mapping = *bucket(inode);

	while (mapping &&
	       (mapping->inode != inode || mapping->process != process || mapping->size < size))
		mapping = mapping->next;
	if (mapping)
		mapping->users++;
	unlock_mappings();
	return mapping;
}

struct shm_mapping *shm_mapping_get(int file, size_t size, bool own)
{
	struct stat status;

	if (!shm_file_is_sound(file, size) || fstat(file, &status))
		return NULL;

	struct shm_mapping *mapping = own ? find(status.st_ino, size) : NULL;

	if (mapping)
		return mapping;
	mapping = malloc(sizeof(*mapping));
	if (!mapping)
		return NULL;
	*mapping = (struct shm_mapping){
		.base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0),
		.size = size,
		.users = 1,
		.process = getpid(),
		.inode = status.st_ino,
	};
	if (mapping->base == MAP_FAILED) {
		free(mapping);
		return NULL;
	}
	shm_madvise(mapping->base, size, MADV_DONTFORK);

	lock_mappings();
	mapping->next = *bucket(mapping->inode);
	*bucket(mapping->inode) = mapping;
	unlock_mappings();
	return mapping;
}

void shm_mapping_put(struct shm_mapping *mapping)
{
	if (!mapping)
		return;

	lock_mappings();

	bool last = !--mapping->users;

	if (last) {
		struct shm_mapping **at = bucket(mapping->inode);

		while (*at != mapping)
			at = &(*at)->next;
		*at = mapping->next;
	}
	unlock_mappings();

	if (last) {
		munmap(mapping->base, mapping->size);
		free(mapping);
	}
}

static void *as_address(long result)
{
	return result == -1 ? NULL : dapl_pointer((unsigned long)result);
}

void *shm_mmap(void *address, size_t size, int protection, int flags, int file, uint64_t offset)
{
#ifdef SYS_mmap2
	return as_address(
		syscall(SYS_mmap2, address, size, protection, flags, file, (long)(offset / 4096)));
#elif defined(__s390x__)
	/* Here the system call takes its arguments in a block. */
	return as_address((long)mmap(address, size, protection, flags, file, (off_t)offset));
#else
	return as_address(syscall(SYS_mmap, address, size, protection, flags, file, offset));
#endif
}

void *shm_mremap(void *address, size_t size, size_t new_size, int flags, void *new_address)
{
	return as_address(syscall(SYS_mremap, address, size, new_size, flags, new_address));
}

void shm_munmap(void *address, size_t size)
{
	syscall(SYS_munmap, address, size);
}

void shm_madvise(void *address, size_t size, int advice)
{
	syscall(SYS_madvise, address, size, advice);
}
