/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting and dequeuing allocate nothing. A sanitizer has its own malloc, which stays in place. */
#include "suite.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

#if defined(__GLIBC__) && !defined(SANITIZED)
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");

static _Thread_local volatile int allocations;

void *malloc(size_t size)
{
	allocations++;
	return glibc_malloc(size);
}

void *calloc(size_t count,
	     size_t size) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
	allocations++;
	return glibc_calloc(count, size);
}

static void use_the_data_path(void)
{
	DAT_LMR_TRIPLET list[] = { local_at(a.buffer, 0, 8), local_at(a.buffer, 100, 8),
				   local_at(a.buffer, 200, 8) };
	const DAT_RMR_TRIPLET remote = remote_at(b.buffer, 0, 24);

	OK(post(&b, DAT_DTO_RECEIVE, 0, 100, 0));
	OK(dat_ep_post_rdma_write(a.ep, COUNT_OF(list), list, cookie_of(0), &remote, 0));
	OK(dat_ep_post_send(a.ep, COUNT_OF(list), list, cookie_of(0), 0));
	poll_for(b.recv_evd, DAT_DTO_COMPLETION_EVENT);
	poll_for(a.request_evd, DAT_DTO_COMPLETION_EVENT);
	expect_event(a.request_evd, DAT_DTO_COMPLETION_EVENT);
}

TEST(the_data_path_allocates_nothing)
{
	allocations = 0;
	connect_both();
	use_the_data_path();
	REQUIRE(allocations > 1); /* the libraries' calls do reach the counter */
	allocations = 0;
	for (int i = 0; i < 20; i++)
		use_the_data_path();
	EQUAL(allocations, 0);
}
#endif
