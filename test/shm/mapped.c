/* SPDX-License-Identifier: BSD-2-Clause */
/* Mapped regions are reached with no help from the target, and otherwise behave as plain memory. */
#include "shm/wire.h"
#include "suite.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())
#define SIZE (16 * PAGE)

static void turn_mapping_on(void)
{
	setenv("DAPL_SHM_MAP", "1", 1);
}

static uint8_t *map_at(void *address, size_t size)
{
	uint8_t *pages = mmap(address, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	REQUIRE(pages != MAP_FAILED);
	return pages;
}

/* The margin keeps the pages from lying just above a stack's guard, and so being taken for one. */
static uint8_t *new_pages(size_t size)
{
	uint8_t *pages = map_at(NULL, size + 2 * PAGE) + PAGE;

	EQUAL(mprotect(pages - PAGE, PAGE, PROT_READ), 0);
	fill(pages, size, 1);
	return pages;
}

static struct buffer region_of(uint8_t *bytes, size_t size, unsigned rights)
{
	struct buffer buffer = { .bytes = bytes, .size = size };

	side_open(b);
	register_buffer(b, &buffer, b->pz, rights);
	return buffer;
}

/* Whether a child's store reaches this process, after a fork that runs no handlers. */
static bool is_shared(uint8_t *byte)
{
	uint8_t before = *byte;
	pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (!pid) {
		*(volatile uint8_t *)byte = ~before;
		syscall(SYS_exit, 0);
	}
	expect_child_success(pid);

	bool shared = *(volatile uint8_t *)byte != before;

	*byte = before;
	return shared;
}

static DAT_DTO_COMPLETION_STATUS request(int operation, DAT_RMR_TRIPLET remote, size_t offset,
					 size_t length)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, length);

	remote.virtual_address += offset;
	OK(post_on(a, (struct post){ operation, 1, &segment, .remote = remote }));
	return DTO(next_event(a->request_evd)).status;
}

static struct buffer *whole_pages(void)
{
	static struct buffer buffer;

	buffer = region_of(new_pages(SIZE), SIZE, EVERY_RIGHT);
	return &buffer;
}

START_TEST(a_stopped_target_is_reached_without_cross_memory_attach)
{
	setenv("DAPL_SHM_CROSS_MEMORY", "0", 1);

	struct target target = connect_to_target(whole_pages, true);
	uint64_t *word = (uint64_t *)a->buffer->bytes;

	EQUAL(request(DAT_DTO_RDMA_READ, target.memory, 0, BUFFER_SIZE), DAT_DTO_SUCCESS);
	REQUIRE(holds(a->buffer->bytes, BUFFER_SIZE, 1));
	*word = 0;
	EQUAL(request(DAT_DTO_RDMA_WRITE, target.memory, 8, 8), DAT_DTO_SUCCESS);
	for (uint64_t i = 0; i < 3; i++) {
		int operation = i ? DAT_IB_DTO_FETCH_ADD : DAT_IB_DTO_CMP_SWAP;

		EQUAL(request(operation, target.memory, 8, 8), DAT_DTO_SUCCESS);
		EQUAL(*word, i);
	}
	end_child(target.pid);
	expect_end(a);
	/* What is left is our own directory, and our own buffer. */
	EQUAL(count_mappings("dapl-shm-regions", NULL), 2);
}
END_TEST

/* The pages stay mapped for a second region, so only the check of the key can refuse these. */
START_TEST(keys_bounds_and_rights_are_still_checked)
{
	enum {
		FREED,
		PAST_THE_END,
		READ_ONLY
	};
	connect_pair(a, b);

	struct buffer *all = whole_pages();
	struct buffer part = region_of(all->bytes, 2 * PAGE,
				       _i == READ_ONLY ? DAT_MEM_PRIV_READ_FLAG : EVERY_RIGHT);
	DAT_RMR_TRIPLET remote = remote_at(&part, 0, part.size);

	EQUAL(request(DAT_DTO_RDMA_READ, remote, PAGE, 8), DAT_DTO_SUCCESS);
	if (_i == FREED)
		OK(dat_lmr_free(part.lmr));
	fill(a->buffer->bytes, 8, 2);
	EQUAL(request(DAT_DTO_RDMA_WRITE, remote, part.size - (_i == PAST_THE_END ? 7 : 8), 8),
	      DAT_DTO_ERR_REMOTE_ACCESS);
	REQUIRE(holds(all->bytes, SIZE, 1));
}
END_TEST

static void *wait_for_end(void *semaphore)
{
	sem_wait(semaphore);
	return NULL;
}

/* Case 1 has another thread, for which the pages are made private in another way. */
START_TEST(freed_pages_are_ordinary_memory_again)
{
	uint8_t *pages = new_pages(SIZE);
	pthread_t thread;
	sem_t end;

	sem_init(&end, 0, !_i);
	EQUAL(pthread_create(&thread, NULL, wait_for_end, &end), 0);
	if (!_i)
		EQUAL(pthread_join(thread, NULL), 0);
	side_open(b);

	int mappings = count_mappings("dapl-shm-regions", NULL);
	struct buffer region = region_of(pages + 1, SIZE - 2, EVERY_RIGHT);

	REQUIRE(holds(pages, SIZE, 1));
	REQUIRE(!is_shared(pages + PAGE - 1) && is_shared(pages + PAGE));
	REQUIRE(is_shared(pages + SIZE - PAGE - 1) && !is_shared(pages + SIZE - PAGE));
	fill(pages, SIZE, 2);
	OK(dat_lmr_free(region.lmr));
	REQUIRE(holds(pages, SIZE, 2) && !is_shared(pages + PAGE));
	EQUAL(count_mappings("dapl-shm-regions", NULL), mappings);
	EQUAL(madvise(pages, SIZE, MADV_DONTNEED), 0);
	REQUIRE(is_zero(pages, SIZE));
	sem_post(&end);
	if (_i)
		EQUAL(pthread_join(thread, NULL), 0);
}
END_TEST

START_TEST(a_forked_child_has_the_contents_of_that_moment)
{
	uint8_t *pages = whole_pages()->bytes;
	pid_t pid = fork_child();

	if (!pid) {
		REQUIRE(holds(pages, SIZE, 1));
		EQUAL(count_mappings("dapl-shm", NULL), 0);
		fill(pages, SIZE, 3);
		_exit(0);
	}
	fill(pages, SIZE, 2);
	expect_child_success(pid);
	REQUIRE(holds(pages, SIZE, 2) && is_shared(pages));
}
END_TEST

START_TEST(pages_may_be_unmapped_replaced_moved_or_protected_before_the_free)
{
	struct buffer *region = whole_pages();
	uint8_t *pages = region->bytes;
	uint8_t *moved = new_pages(2 * PAGE);

	for (unsigned i = 0; i < 5; i++)
		fill(pages + i * PAGE, PAGE, 10 + i);
	fill(map_at(pages + PAGE, PAGE), PAGE, 20);
	REQUIRE(mremap(pages + 2 * PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved) ==
		moved);
	EQUAL(mprotect(pages + 3 * PAGE, PAGE, PROT_READ), 0);
	EQUAL(munmap(pages, PAGE), 0);
	OK(dat_lmr_free(region->lmr));

	REQUIRE(holds(pages + PAGE, PAGE, 20));
	REQUIRE(holds(moved, PAGE, 12) && !is_shared(moved) && !is_shared(moved + PAGE));
	REQUIRE(holds(pages + 3 * PAGE, PAGE, 13) && holds(pages + 4 * PAGE, PAGE, 14));
	/* The kernel reports a page that is still read-only, where a store would crash. */
	EQUAL(syscall(SYS_getcwd, pages + 3 * PAGE, PAGE), -1);
}
END_TEST

/* A registration cache can keep the old region for some time after its memory has gone. */
START_TEST(new_memory_under_an_old_region_gets_the_data)
{
	connect_pair(a, b);

	struct buffer *old = whole_pages();

	EQUAL(request(DAT_DTO_RDMA_WRITE, remote_at(old, 0, SIZE), 0, 8), DAT_DTO_SUCCESS);

	struct buffer fresh = region_of(map_at(old->bytes, SIZE), SIZE, EVERY_RIGHT);

	fill(a->buffer->bytes, 100, 2);
	EQUAL(request(DAT_DTO_RDMA_WRITE, remote_at(&fresh, 0, SIZE), 0, 100), DAT_DTO_SUCCESS);
	OK(dat_lmr_free(old->lmr));
	REQUIRE(holds(fresh.bytes, 100, 2));
}
END_TEST

START_TEST(overlapping_regions_come_and_go_in_any_order)
{
	struct buffer regions[4] = { 0 };
	uint8_t *pages = new_pages(SIZE);

	connect_pair(a, b);
	for (unsigned step = 0; step < 200; step++) {
		struct buffer *region = &regions[next_random() % COUNT_OF(regions)];
		size_t start = next_random() % SIZE;
		size_t size = 1 + next_random() % DAPL_MIN(SIZE - start, (size_t)BUFFER_SIZE);

		if (region->lmr)
			OK(dat_lmr_free(region->lmr));
		*region = region_of(pages + start, size, EVERY_RIGHT);
		region = &regions[next_random() % COUNT_OF(regions)];
		if (!region->lmr)
			continue;
		fill(a->buffer->bytes, region->size, step);
		EQUAL(request(DAT_DTO_RDMA_WRITE, remote_at(region, 0, region->size), 0,
			      region->size),
		      DAT_DTO_SUCCESS);
		REQUIRE(holds(region->bytes, region->size, step));
	}
	fill(pages, SIZE, 1);
	for (int i = 0; i < COUNT_OF(regions); i++)
		OK(dat_lmr_free(regions[i].lmr));
	REQUIRE(holds(pages, SIZE, 1));
	for (size_t offset = 0; offset < SIZE; offset += PAGE)
		REQUIRE(!is_shared(pages + offset));
}
END_TEST

static void *register_stack(void *other)
{
	uint8_t own[3 * 65536];
	int mappings = count_mappings("dapl-shm-regions", NULL);
	struct buffer region = region_of(other ? other : own, sizeof(own), EVERY_RIGHT);
	pthread_t thread;

	EQUAL(count_mappings("dapl-shm-regions", NULL), mappings);
	OK(dat_lmr_free(region.lmr));
	if (!other) {
		EQUAL(pthread_create(&thread, NULL, register_stack, own), 0);
		EQUAL(pthread_join(thread, NULL), 0);
	}
	return NULL;
}

/* Each of two threads registers its own stack, and then has another thread register it. */
START_TEST(a_stack_is_never_mapped)
{
	pthread_t thread;

	side_open(b);
	register_stack(NULL);
	EQUAL(pthread_create(&thread, NULL, register_stack, NULL), 0);
	EQUAL(pthread_join(thread, NULL), 0);
}
END_TEST

START_TEST(many_regions_take_no_descriptors_and_bounded_mappings)
{
	uint8_t *pages = new_pages(2 * PAGE * (SHM_EXPORTS + 1));
	struct buffer region;

	connect_pair(a, b);

	int descriptors = count_descriptors();

	for (int i = 0; i <= SHM_EXPORTS; i++)
		region = region_of(pages + 2 * PAGE * i, PAGE, EVERY_RIGHT);
	/* It can fall, since a handshake closes its descriptors just after its event. */
	REQUIRE(count_descriptors() <= descriptors);
	REQUIRE(is_shared(pages) && !is_shared(region.bytes));
	fill(a->buffer->bytes, 100, 2);
	EQUAL(request(DAT_DTO_RDMA_WRITE, remote_at(&region, 0, PAGE), 0, 100), DAT_DTO_SUCCESS);
	REQUIRE(holds(region.bytes, 100, 2));
}
END_TEST

void add_mapped_tests(TCase *tcase)
{
	/* The export file needs a 64-bit address space. */
	if (sizeof(void *) < sizeof(uint64_t))
		return;
	tcase_add_checked_fixture(tcase, turn_mapping_on, NULL);
	tcase_add_test(tcase, a_stopped_target_is_reached_without_cross_memory_attach);
	tcase_add_loop_test(tcase, keys_bounds_and_rights_are_still_checked, 0, 3);
	tcase_add_loop_test(tcase, freed_pages_are_ordinary_memory_again, 0, 2);
	tcase_add_test(tcase, a_forked_child_has_the_contents_of_that_moment);
	tcase_add_test(tcase, pages_may_be_unmapped_replaced_moved_or_protected_before_the_free);
	tcase_add_test(tcase, new_memory_under_an_old_region_gets_the_data);
	tcase_add_test(tcase, overlapping_regions_come_and_go_in_any_order);
	tcase_add_test(tcase, a_stack_is_never_mapped);
	tcase_add_test(tcase, many_regions_take_no_descriptors_and_bounded_mappings);
}
