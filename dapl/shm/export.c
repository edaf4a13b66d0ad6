/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/export.h"

#include "base/compat.h"
#include "base/log.h"
#include "shm/backing.h"
#include "shm/file.h"
#include "shm/wire.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum {
	MAX_RUNS = 16, /* of pages that one registration exports */
	LARGEST_STACK_GUARD = 1 << 20,
};

struct run {
	uint64_t start, end;
};

/* An export lasts while a region overlaps it, even if it has left the directory. */
struct export
{
	uint64_t start, end;
	uint64_t offset; /* 0 if this entry is unused */
};

static struct {
	pthread_mutex_t mutex;
	sigset_t signals; /* the mask that the mutex's holder had */
	unsigned adapters;
	struct shm_backing backing;
	struct shm_directory *directory;
	struct dapl_list regions; /* in order of their start */
	struct export exports[SHM_EXPORTS];
	unsigned count; /* no entry from here on is used */
	uint64_t last_offset;
	struct shm_snapshot *snapshot;
} all = { .mutex = PTHREAD_MUTEX_INITIALIZER, .regions = DAPL_LIST_INIT(all.regions) };

/* A signal handler's store could be lost just as another thread's could, so signals wait too. */
static void lock(void)
{
	sigset_t every;
	sigset_t before;

	sigfillset(&every);
	pthread_sigmask(SIG_BLOCK, &every, &before);
	pthread_mutex_lock(&all.mutex);
	all.signals = before;
}

static void unlock(void)
{
	sigset_t before = all.signals;

	pthread_mutex_unlock(&all.mutex);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool create_file(void)
{
	struct stat status;

	if (sizeof(void *) < sizeof(uint64_t)) {
		errno = EOPNOTSUPP;
		return false;
	}

	int file = shm_file_create("dapl-shm-regions", SHM_EXPORT_FILE_SIZE);

	if (file < 0)
		return false;
	if (!fstat(file, &status))
		all.directory = shm_mmap(NULL, sizeof(*all.directory), PROT_READ | PROT_WRITE,
					 MAP_SHARED, file, 0);
	if (!all.directory) {
		syscall(SYS_close, file);
		return false;
	}
	all.backing = (struct shm_backing){ file, status.st_dev, status.st_ino };
	return true;
}

static void destroy_file(void)
{
	shm_munmap(all.directory, sizeof(*all.directory));
	syscall(SYS_close, all.backing.file);
	all.directory = NULL;
}

int shm_exports_open(void)
{
	lock();

	int file = all.directory || create_file() ? all.backing.file : -1;

	all.adapters += file >= 0;
	unlock();
	return file;
}

void shm_exports_close(void)
{
	lock();
	/* Pages that could not be made private still need the file if the program forks. */
	if (!--all.adapters && !all.count)
		destroy_file();
	unlock();
}

/* Finds the first run of pages in `rest` that no region covers, and takes it off `rest`. */
static bool take_uncovered(struct run *rest, struct run *run)
{
	*run = *rest;
	dapl_list_for_each(entry, &all.regions) {
		const struct shm_region *region = container_of(entry, struct shm_region, entry);

		if (region->start > run->start) {
			run->end = DAPL_MIN(run->end, region->start);
			break;
		}
		run->start = DAPL_MAX(run->start, region->end);
	}
	rest->start = run->end;
	return run->start < run->end;
}

static struct run overlap(const struct export *export, struct run run)
{
	return (struct run){ DAPL_MAX(export->start, run.start), DAPL_MIN(export->end, run.end) };
}

static bool overlaps(const struct export *export, struct run run)
{
	return export->offset && export->start < run.end && run.start < export->end;
}

/* An offset comes round again only after millions of others, since a peer may still map it. */
static uint64_t next_offset(void)
{
	for (;;) {
		unsigned i = 0;

		all.last_offset = all.last_offset % (SHM_EXPORT_FILE_SIZE - SHM_EXPORT_STRIDE) +
				  SHM_EXPORT_STRIDE;
		while (i < all.count && all.exports[i].offset != all.last_offset)
			i++;
		if (i == all.count)
			return all.last_offset;
	}
}

static void export_run(struct run run)
{
	unsigned i = 0;

	while (i < all.count && all.exports[i].offset)
		i++;
	if (i == SHM_EXPORTS) {
		dapl_log(DAPL_LOG_UTIL, "a region is not mapped: %d are already", SHM_EXPORTS);
		return;
	}

	uint64_t size = DAPL_MIN(run.end - run.start, SHM_EXPORT_STRIDE / 2);
	struct export export = { run.start, run.start + size, next_offset() };
	struct shm_directory_entry *entry = &all.directory->entries[i];

	if (!shm_backing_share(&all.backing, export.start, size, export.offset)) {
		dapl_log(DAPL_LOG_UTIL, "a region is not mapped: %m");
		return;
	}
	all.exports[i] = export;
	all.count = DAPL_MAX(all.count, i + 1);
	entry->start = export.start;
	entry->end = export.end;
	entry->offset = export.offset;
	all.directory->count = all.count;
}

static void unlist(const struct export *export)
{
	all.directory->entries[export - all.exports].offset = 0;
}

/* What a registration learns from the process's mappings. */
struct survey {
	struct run touched, wanted;
	struct run guard; /* the last mapping seen that allows no access */
	struct run runs[MAX_RUNS];
	unsigned count;
};

/*
 * A stack is never exported, since its thread writes it during any call. The kernel names only the
 * first thread's. The others have a small guard just below them.
 */
static bool is_heap(const struct survey *survey, const struct dapl_vma *vma)
{
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	if (vma->shared || vma->inode || vma->protection != (PROT_READ | PROT_WRITE) ||
	    (frame >= vma->start && frame < vma->end))
		return false;
	if (survey->guard.end == vma->start &&
	    survey->guard.end - survey->guard.start <= LARGEST_STACK_GUARD)
		return false;
	return !*vma->name || !strcmp(vma->name, "[heap]") || !strncmp(vma->name, "[anon:", 6);
}

/* Peers must not be sent to the file for an address where the program now has other memory. */
static void unlist_replaced(const struct dapl_vma *vma, struct run run)
{
	for (const struct export *export = all.exports; export < all.exports + all.count; export ++)
		if (overlaps(export, run) &&
		    (!shm_backing_holds(&all.backing, vma) ||
		     vma->offset - vma->start != export->offset - export->start))
			unlist(export);
}

static bool survey_line(const char *line, void *context)
{
	struct survey *survey = context;
	struct dapl_vma vma;

	if (!dapl_vma_parse(line, &vma))
		return true;
	if (!vma.protection)
		survey->guard = (struct run){ vma.start, vma.end };
	if (vma.end <= survey->touched.start || vma.start >= survey->touched.end)
		return vma.start < survey->touched.end;
	unlist_replaced(&vma, (struct run){ DAPL_MAX(vma.start, survey->touched.start),
					    DAPL_MIN(vma.end, survey->touched.end) });

	struct run run = { DAPL_MAX(vma.start, survey->wanted.start),
			   DAPL_MIN(vma.end, survey->wanted.end) };

	if (run.start >= run.end || !is_heap(survey, &vma))
		return true;
	if (survey->count && survey->runs[survey->count - 1].end == run.start)
		survey->runs[survey->count - 1].end = run.end;
	else if (survey->count < MAX_RUNS)
		survey->runs[survey->count++] = run;
	return true;
}

static bool any_export_overlaps(struct run run)
{
	for (unsigned i = 0; i < all.count; i++)
		if (overlaps(&all.exports[i], run))
			return true;
	return false;
}

static void insert_region(struct shm_region *region)
{
	struct dapl_list *before = all.regions.prev;

	while (before != &all.regions &&
	       container_of(before, struct shm_region, entry)->start > region->start)
		before = before->prev;
	dapl_list_append(before->next, &region->entry);
}

void shm_region_add(struct shm_region *region, uint64_t address, uint64_t length, bool remote)
{
	struct survey survey = { .touched = { shm_page_floor(address),
					      shm_page_ceiling(address + length) } };
	struct run run;

	if (remote)
		survey.wanted =
			(struct run){ shm_page_ceiling(address), shm_page_floor(address + length) };
	region->start = survey.touched.start;
	region->end = survey.touched.end;

	lock();
	if ((survey.wanted.start < survey.wanted.end || any_export_overlaps(survey.touched)) &&
	    !dapl_proc_read("/proc/self/maps", survey_line, &survey))
		unlist_replaced(&(struct dapl_vma){ 0 }, survey.touched);
	for (unsigned i = 0; i < survey.count; i++)
		while (take_uncovered(&survey.runs[i], &run))
			export_run(run);
	insert_region(region);
	unlock();
}

/* Whether the only other threads are the adapters' own. A task directory has a link for each. */
static bool caller_is_alone(void)
{
	struct stat status;

	return !stat("/proc/self/task", &status) && status.st_nlink == 2 + 1 + all.adapters;
}

static bool make_private(uint64_t offset, uint64_t size, bool alone)
{
	if (shm_backing_unshare(&all.backing, offset, size, alone))
		return true;
	dapl_warn_once("the pages of a freed region could not be made private again: %m");
	return false;
}

static void make_run_private(const struct export *export, struct run run, bool alone)
{
	make_private(export->offset + (run.start - export->start), run.end - run.start, alone);
}

/* Gives up the pages of `freed` that no other region needs, and the export too if that is all. */
static void shrink(struct export *export, struct run freed)
{
	struct run rest = { export->start, export->end };
	struct run run;
	bool alone = caller_is_alone();

	if (take_uncovered(&rest, &run) && run.start == export->start && run.end == export->end) {
		unlist(export);
		/* The whole stride, since the program may have made its mapping longer. */
		if (make_private(export->offset, SHM_EXPORT_STRIDE, alone))
			export->offset = 0;
		return;
	}
	for (rest = overlap(export, freed); take_uncovered(&rest, &run);)
		make_run_private(export, run, alone);
}

void shm_region_remove(struct shm_region *region)
{
	struct run freed = { region->start, region->end };

	lock();
	dapl_list_remove(&region->entry);
	for (unsigned i = 0; i < all.count; i++)
		if (overlaps(&all.exports[i], freed))
			shrink(&all.exports[i], freed);
	while (all.count && !all.exports[all.count - 1].offset)
		all.count--;
	all.directory->count = all.count;
	unlock();
}

void shm_exports_withdraw(uint64_t address, uint64_t length)
{
	struct run run = { shm_page_floor(address), shm_page_ceiling(address + length) };

	lock();
	for (const struct export *export = all.exports; export < all.exports + all.count;
	     export ++) {
		if (overlaps(export, run)) {
			unlist(export);
			make_run_private(export, overlap(export, run), false);
		}
	}
	unlock();
}

static void before_fork(void)
{
	lock();
	all.snapshot = all.count ? shm_snapshot_take(&all.backing, SHM_EXPORT_STRIDE) : NULL;
}

static void after_fork_in_parent(void)
{
	shm_snapshot_discard(all.snapshot);
	unlock();
}

static void after_fork_in_child(void)
{
	if (all.count)
		shm_snapshot_install(all.snapshot, &all.backing, SHM_EXPORT_STRIDE);
	if (all.directory)
		destroy_file();
	memset(all.exports, 0, all.count * sizeof(all.exports[0]));
	all.count = 0;
	all.adapters = 0;
	dapl_list_init(&all.regions);
	unlock();
}

/*
 * Registered ahead of the core's handlers. So the snapshot is taken after they have placed what has
 * arrived, and the child has its own pages before they write anything.
 */
static __attribute__((constructor(101))) void guard_fork(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
