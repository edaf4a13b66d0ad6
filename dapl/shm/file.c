/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/file.h"

#include <sys/resource.h>
#include <sys/stat.h>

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

	int file = dapl_descriptor(DAPL_NOTED(memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING));

	if (file < 0 ||
	    (!DAPL_NOTED(ftruncate, file, (off_t)size) &&
	     !DAPL_NOTED(fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)))
		return file;
	dapl_close(file);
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

void *shm_map(int file, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}
