/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Forking with memory registered. Before Linux 5.12 that is safe only if libibverbs withholds the
 * registered pages from the child. The lab runs this, as root, with two huge pages to spare.
 */
#include "harness/fixture.h"
#include "harness/runner.h"

#include <check.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE (4 * KIB)
#define HUGE_PAGE (2 * MIB)

static struct side a, b;
static bool old_kernel = true;

/* libibverbs asks over netlink whether the kernel copies pinned pages, and takes no answer as no.
 */
int socket(int domain, int type, int protocol)
{
	if (old_kernel && domain == AF_NETLINK && protocol == NETLINK_RDMA) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return (int)syscall(SYS_socket, domain, type, protocol);
}

static void close_sides(void)
{
	side_close(&a);
	side_close(&b);
}

static void *map(size_t size, int flags)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			   -1, 0);

	REQUIRE(start != MAP_FAILED);
	return start;
}

static struct buffer registered(void *bytes, size_t size)
{
	struct buffer buffer = { .bytes = bytes, .size = size };

	side_open(&a);
	register_buffer(&a, &buffer, a.pz, DAT_MEM_PRIV_ALL_FLAG);
	return buffer;
}

static int exit_code(pid_t child)
{
	int status = 0;

	EQUAL(waitpid(child, &status, 0), child);
	if (!WIFEXITED(status))
		FAIL("the child died of signal %d", WTERMSIG(status));
	return WEXITSTATUS(status);
}

static bool a_child_has(void *page)
{
	pid_t child = fork_child();

	if (!child)
		_exit(msync(page, PAGE, MS_ASYNC) == 0);
	return exit_code(child);
}

START_TEST(registered_pages_are_withheld_where_the_kernel_needs_it)
{
	void *page = map(PAGE, 0);
	struct buffer buffer = registered(page, PAGE);

	REQUIRE(!a_child_has(page));
	OK(dat_lmr_free(buffer.lmr));
	REQUIRE(a_child_has(page));
}
END_TEST

START_TEST(they_are_not_withheld_otherwise)
{
	void *page = map(PAGE, 0);

	old_kernel = _i;
	if (old_kernel)
		setenv("DAPL_FORK_SAFE", "0", 1);
	registered(page, PAGE);
	REQUIRE(a_child_has(page));
}
END_TEST

/* The library's own allocations lie between the buffers, and so on the pages that are withheld. */
START_TEST(a_child_survives_small_buffers_on_the_heap)
{
	setenv("RDMAV_FORK_SAFE", "1", 1);
	connect_pair(&a, &b);
	for (int i = 0; i < 16; i++) {
		make_ep(&a, usual_attr());
		registered(malloc(256), 256);
	}

	pid_t child = fork_child();

	if (!child)
		_exit(DAT_GET_TYPE(dat_ep_free(a.ep)) != DAT_INVALID_HANDLE);
	EQUAL(exit_code(child), 0);
	exchange(&a, &b, 300);
}
END_TEST

START_TEST(part_of_a_huge_page_can_be_registered)
{
	char *page = map(HUGE_PAGE, MAP_HUGETLB);
	struct buffer buffer = registered(page + 3 * PAGE + 5, 100);

	REQUIRE(!a_child_has(page));
	OK(dat_lmr_free(buffer.lmr));
	REQUIRE(a_child_has(page));
}
END_TEST

START_TEST(a_program_may_have_used_verbs_first)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	REQUIRE(devices && *devices);

	struct ibv_context *context = ibv_open_device(*devices);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, map(PAGE, 0), PAGE, 0) : NULL;

	REQUIRE(mr);
	connect_pair(&a, &b);
	exchange(&a, &b, 300);
	EQUAL(ibv_dereg_mr(mr), 0);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
}
END_TEST

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: fork IA_NAME\n");
		return 2;
	}
	ia_name = argv[1];

	Suite *suite = suite_create("fork");
	TCase *tcase = tcase_create("fork");

	tcase_add_checked_fixture(tcase, NULL, close_sides);
	tcase_set_timeout(tcase, 60);
	suite_add_tcase(suite, tcase);
	tcase_add_test(tcase, registered_pages_are_withheld_where_the_kernel_needs_it);
	tcase_add_loop_test(tcase, they_are_not_withheld_otherwise, 0, 2);
	tcase_add_test(tcase, a_child_survives_small_buffers_on_the_heap);
	tcase_add_test(tcase, part_of_a_huge_page_can_be_registered);
	tcase_add_test(tcase, a_program_may_have_used_verbs_first);
	return run_suite(suite);
}
