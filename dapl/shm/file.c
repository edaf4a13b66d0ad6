/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared memory has no name, so it ends with its last user, however that user ends. */
#include "shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int shm_file_create(const char *name, size_t size)
{
	int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (file < 0 || (!ftruncate(file, (off_t)size) &&
			 !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)))
		return file;

	int error = errno;

	close(file);
	errno = error;
	return -1;
}

void *shm_file_map(int file, size_t offset, size_t size, int protection)
{
	int seals = fcntl(file, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || fstat(file, &status))
		return NULL;
	/* A file that is short, or can become so, would end this process with SIGBUS. */
	if (!(seals & F_SEAL_SHRINK) || (uint64_t)status.st_size < offset + size) {
		errno = EPROTO;
		return NULL;
	}

	void *memory = mmap(NULL, size, protection, MAP_SHARED, file, (off_t)offset);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}
