/* SPDX-License-Identifier: BSD-2-Clause */
/* Running out: of memory at each call in turn, of descriptors, and of lockable memory. */
#include "interpose.h"
#include "suites.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void create_the_rarer_objects(struct node *node)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	DAT_SRQ_HANDLE srq;
	DAT_EP_HANDLE ep;
	DAT_FD fd;

	MUST(dat_cno_fd_create(node->side.ia, &fd, &cno));
	MUST(dat_evd_create(node->side.ia, 4, cno, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG, &evd));
	MUST(dat_evd_resize(evd, 64));
	MUST(dat_srq_create(node->side.ia, node->side.pz, &attr, &srq));
	MUST(dat_ep_create_with_srq(node->side.ia, node->side.pz, evd, evd, node->evd, srq, NULL,
				    &ep));
	MUST(dat_ep_free(ep));
	MUST(dat_srq_free(srq));
	MUST(dat_evd_free(evd));
	MUST(dat_cno_free(cno));
}

static bool is_shaking_hands(const struct node *node)
{
	for (const struct end *end = node->ends; end; end = end->next)
		if (!end->established)
			return true;
	return false;
}

/*
 * A call that meets the shortage must say so, and succeed when it is made again. A shortage in the
 * background may cost the connection. Either way the next connection must work. A shortage that
 * lasts is relieved once nothing has happened for `patience`.
 */
static void live_through_shortage(void (*relieve)(void), DAT_TIMEOUT patience)
{
	struct node node;

	node_open(&node, SMALL);
	create_the_rarer_objects(&node);

	/* Nothing is sent at first, so that no transfer can bring a stuck handshake to its end. */
	node_connect(&node, &node.self, 0, false);
	while (is_shaking_hands(&node) && node_step(&node, patience))
		continue;
	if (is_shaking_hands(&node))
		relieve();
	while (is_shaking_hands(&node))
		node_advance(&node);

	for (struct end *end = node.ends; end; end = end->next) {
		end->rounds = 1;
		end->then_disconnect = true;
		end_start_round(end);
	}
	while (node.open && node_step(&node, patience))
		continue;
	relieve();
	node_settle(&node, 0);
	node_exercise(&node);
	node_close(&node);
}

static bool excused;

static bool excuse_failed_call(const char *call, DAT_RETURN ret)
{
	if (ret == DAT_SUCCESS || !failed_call() || excused)
		return false;
	REQUIRE_THAT(DAT_GET_TYPE(ret) == DAT_INSUFFICIENT_RESOURCES, "when %s failed, %s gave %#x",
		     failed_call(), call, ret);
	excused = true;
	return true;
}

START_TEST(each_call_fails_in_turn)
{
	struct resources before = warm_up();
	int failures = 0;
	DAT_EVD_HANDLE evd = NULL;
	DAT_IA_HANDLE ia = NULL;

	/* The first open that fails makes the registry list the host's devices, which it keeps. */
	FAILS(dat_ia_open("absent", 8, &evd, &ia), PROVIDER_NOT_FOUND);
	interpose_start();
	live_through_shortage(stop_failing, HANG_TIMEOUT / 4);

	int blocks = live_blocks();

	after_call = excuse_failed_call;
	for (;; failures++) {
		excused = false;
		start_failing();
		live_through_shortage(stop_failing, HANG_TIMEOUT / 4);
		if (!failed_call())
			break;
		REQUIRE_THAT(live_blocks() == blocks, "failing call %d, %s, leaked memory",
			     failures, failed_call());
		require_resources(before);
	}
	printf("%s: %d calls failed in turn\n", ia_name, failures);
	ck_assert_int_gt(failures, 40);
}
END_TEST

enum {
	DESCRIPTOR_LIMIT = 256
};

static int hoard[DESCRIPTOR_LIMIT], hoarded;
static bool ran_out;

static void hoard_all_but(int spare)
{
	for (int fd; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
		hoard[hoarded++] = fd;
	REQUIRE(hoarded > spare);
	while (spare--)
		close(hoard[--hoarded]);
}

static void release_hoard(void)
{
	while (hoarded)
		close(hoard[--hoarded]);
}

static bool excuse_lack_of_descriptors(const char *call, DAT_RETURN ret)
{
	if (ret == DAT_SUCCESS || !hoarded)
		return false;
	REQUIRE_THAT(DAT_GET_TYPE(ret) == DAT_INSUFFICIENT_RESOURCES,
		     "out of descriptors, %s gave %#x", call, ret);
	ran_out = true;
	release_hoard();
	return true;
}

static void limit(int resource, rlim_t value)
{
	REQUIRE(!setrlimit(resource, &(struct rlimit){ value, value }));
}

START_TEST(descriptors_run_out_at_each_point)
{
	struct resources before = warm_up();
	int shortages = 0;

	limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
	after_call = excuse_lack_of_descriptors;
	for (int spare = 0; spare < (options.light ? 18 : 48); spare++) {
		ran_out = false;
		hoard_all_but(spare);
		live_through_shortage(release_hoard, 100 * MS);
		shortages += ran_out;
		require_resources(before);
	}
	ck_assert_int_ge(shortages, 3);
}
END_TEST

START_TEST(little_memory_can_be_locked)
{
	const size_t size = 5 << 20;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	DAT_REGION_DESCRIPTION region = { .for_va = shared_memory(size) };
	DAT_LMR_HANDLE lmr;
	struct node node;

	/* Without its capabilities, root is bound by the limit like anyone else. */
	REQUIRE(!syscall(SYS_capset, &header, none));
	limit(RLIMIT_MEMLOCK, 64 << 10);
	node_open(&node, SMALL);
	node_exercise(&node);

	capture_stderr();
	for (int i = 0; i < 2; i++) {
		DAT_RETURN ret = dat_lmr_create(node.side.ia, DAT_MEM_TYPE_VIRTUAL, region, size,
						node.side.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA,
						&lmr, NULL, NULL, NULL, NULL);

		ck_assert_int_eq(DAT_GET_TYPE(ret),
				 options.pins ? DAT_INSUFFICIENT_RESOURCES : DAT_SUCCESS);
		if (ret == DAT_SUCCESS)
			MUST(dat_lmr_free(lmr));
	}
	node_exercise(&node);
	node_close(&node);
	EQUAL(captured_count("5242880") && captured_count("RLIMIT_MEMLOCK") &&
		      captured_count("ulimit -l"),
	      options.pins);
	EQUAL(*captured_stderr() != '\0', options.pins);
	EQUAL(captured_lines(), options.pins);
}
END_TEST

void add_exhaustion(TCase *tests)
{
	add_test(tests, each_call_fails_in_turn, 1);
	add_test(tests, descriptors_run_out_at_each_point, 1);
	add_test(tests, little_memory_can_be_locked, 1);
}
