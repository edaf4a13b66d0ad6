/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Before Linux 5.12 a fork makes registered pages copy-on-write, so that the parent and its device
 * can end up with different copies, and transfers are silently lost. libibverbs prevents that, if
 * asked, by withholding those pages from the child.
 */
#include "openib_common/compat.h"
#include "openib_common/verbs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGES_SAFE "RDMAV_HUGEPAGES_SAFE"

static atomic_bool withholding;

void verbs_protect_from_fork(struct dapl_ia *ia)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

	if (withholding || !verbs_ia(ia)->settings.fork_safe || verbs_kernel_copies_pinned_pages())
		return;
	pthread_mutex_lock(&mutex);

	/* This fails if the program has used verbs already, and then the choice was its own. */
	int error = ibv_fork_init();

	withholding = !error;
	pthread_mutex_unlock(&mutex);
	if (error)
		dapl_log(DAPL_LOG_UTIL, "ibv_fork_init: %s", strerror(error));
}

/* ibv_fork_init() reads the variable each time, which is the only way to tell it. */
static void allow_huge_pages(void)
{
	if (getenv(HUGE_PAGES_SAFE) || setenv(HUGE_PAGES_SAFE, "1", 0))
		return;
	ibv_fork_init();
	unsetenv(HUGE_PAGES_SAFE);
}

/*
 * Part of a huge page cannot be withheld unless libibverbs looks up the size of the page. It then
 * reads /proc/self/smaps for every region, so it is asked to only once that has proved necessary.
 * The proof is not left to libibverbs, which miscounts its ranges after a refusal.
 */
void verbs_prepare_to_register(uint64_t address, uint64_t length)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!withholding)
		return;

	uint64_t offset = address % (uint64_t)sysconf(_SC_PAGESIZE);

	if (madvise(dapl_pointer(address - offset), length + offset, MADV_DONTFORK) &&
	    errno == EINVAL)
		pthread_once(&once, allow_huge_pages);
}

void *verbs_pages_alloc(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

void verbs_pages_free(void *pages, size_t size)
{
	if (pages)
		munmap(pages, size);
}
