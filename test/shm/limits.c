/* SPDX-License-Identifier: BSD-2-Clause */
/* What a peer in another process costs, and what happens under a file size limit. */
#include "shm/peer.h"
#include "suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	PEERS = 6
};

static size_t shared_address_space(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	size_t total = 0;

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *end;
		size_t start = strtoull(line, &end, 16);

		if (strstr(line, "dapl-shm"))
			total += strtoull(end + 1, NULL, 16) - start;
	}
	fclose(maps);
	return total;
}

static struct buffer *usual_buffer(void)
{
	return b->buffer;
}

static void write_to(const struct target *target)
{
	DAT_LMR_TRIPLET segment = local_at(a->buffer, 0, BUFFER_SIZE);

	OK(post_on(a, (struct post){ DAT_DTO_RDMA_WRITE, 1, &segment, .remote = target->memory }));
	expect_status(a->request_evd, DAT_DTO_SUCCESS, 0);
}

START_TEST(a_peer_takes_one_descriptor_and_under_a_mebibyte)
{
	struct target targets[1 + PEERS];

	setenv("DAPL_SHM_MAP", "0", 1);
	targets[0] = connect_to_target(usual_buffer, false);

	int descriptors = count_descriptors();
	size_t space = shared_address_space();

	for (int i = 1; i <= PEERS; i++) {
		targets[i] = connect_to_target(usual_buffer, false);
		write_to(&targets[i]);
	}
	/* Each of the two EVDs that a wait may have slept on has a descriptor too. */
	EVENTUALLY(count_descriptors() <= descriptors + PEERS + 2);
	REQUIRE(shared_address_space() - space <= PEERS * MIB);
	for (int i = 0; i <= PEERS; i++)
		end_child(targets[i].pid);
}
END_TEST

static struct buffer *buffer_behind_many_keys(void)
{
	for (unsigned i = 0; i < 3 * SHM_FIRST_KEYS; i++)
		register_buffer(b, b->buffer, b->pz, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	return make_buffer(b, BUFFER_SIZE, EVERY_RIGHT);
}

/* Only a direct write can complete, since the target is stopped. */
START_TEST(a_key_beyond_the_first_mapping_is_used_directly)
{
	struct target target = connect_to_target(buffer_behind_many_keys, true);

	if (can_attach_to(target.pid))
		write_to(&target);
	end_child(target.pid);
	expect_end(a);
	EQUAL(count_mappings("dapl-shm-adapter", NULL), 1);
}
END_TEST

static void limit_file_size(rlim_t size)
{
	struct rlimit limit;

	EQUAL(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = size;
	EQUAL(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

START_TEST(a_file_size_limit_gives_smaller_rings_and_fewer_keys)
{
	DAT_RETURN ret = DAT_SUCCESS;
	DAT_LMR_HANDLE lmr;

	capture_errors();
	setenv("DAPL_SHM_MAP", "1", 1);
	limit_file_size(DAPL_MAX(100 * KIB, 4 * (size_t)getpagesize()));
	connect_pair(a, b);
	exchange(a, b, 8);
	exchange(b, a, BUFFER_SIZE - 1);
	REQUIRE(errors_mention("DAPL_SHM_MAP is ignored"));
	for (unsigned i = 0; i < SOFT_KEY_COUNT && ret == DAT_SUCCESS; i++)
		ret = dat_lmr_create(a->ia, DAT_MEM_TYPE_VIRTUAL,
				     (DAT_REGION_DESCRIPTION){ .for_va = a->buffer->bytes }, 8,
				     a->pz, DAT_MEM_PRIV_LOCAL_READ_FLAG, DAT_VA_TYPE_VA, &lmr,
				     NULL, NULL, NULL, NULL);
	FAILS(ret, INSUFFICIENT_RESOURCES);
	REQUIRE(errors_mention("regions; raise it with 'ulimit -f'"));
}
END_TEST

START_TEST(a_file_size_limit_that_is_too_low_is_named)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	capture_errors();
	limit_file_size(8 * KIB);
	FAILS(dat_ia_open(ia_name, 8, &async_evd, &ia), INSUFFICIENT_RESOURCES);
	REQUIRE(errors_mention("ulimit -f"));
}
END_TEST

void add_limit_tests(TCase *tcase)
{
	tcase_add_test(tcase, a_peer_takes_one_descriptor_and_under_a_mebibyte);
	tcase_add_test(tcase, a_key_beyond_the_first_mapping_is_used_directly);
	tcase_add_test(tcase, a_file_size_limit_gives_smaller_rings_and_fewer_keys);
	tcase_add_test(tcase, a_file_size_limit_that_is_too_low_is_named);
}
