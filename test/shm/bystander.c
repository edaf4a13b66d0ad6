/* SPDX-License-Identifier: BSD-2-Clause */
/* A thread that frees or queries something is not made to copy a long transfer. */
#include "shm/wire.h"
#include "suite.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static _Thread_local size_t copied_by_this_thread;
static atomic_size_t copied_by_all;

static ssize_t count(ssize_t copied)
{
	if (copied > 0) {
		copied_by_this_thread += copied;
		copied_by_all += copied;
	}
	return copied;
}

/* The provider calls these two in place of the C library's. */
__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
		 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	return count(syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags));
}

__attribute__((visibility("default"))) ssize_t
process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
		  const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	return count(syscall(SYS_process_vm_writev, pid, lvec, liovcnt, rvec, riovcnt, flags));
}

static const int operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ };

/* Nothing polls, so the service threads must also finish what these calls pass over. */
START_TEST(frees_and_queries_leave_a_long_transfer_to_others)
{
	const size_t length = (size_t)32 * SHM_STEP;
	int operation = operations[_i];

	side_open(a);
	side_open(b);
	a->buffer = make_buffer(a, length, EVERY_RIGHT);
	b->buffer = make_buffer(b, length, EVERY_RIGHT);
	connect_pair(a, b);

	uint8_t *source = (operation == DAT_DTO_RDMA_READ ? b : a)->buffer->bytes;
	uint8_t *sink = (operation == DAT_DTO_RDMA_READ ? a : b)->buffer->bytes;
	int64_t deadline = now_us() + event_timeout;

	memset(source, 1, length);
	memset(sink, 0, length);
	if (operation == DAT_DTO_SEND)
		OK(post(b, DAT_DTO_RECEIVE, 0, length, 1));
	OK(post(a, operation, 0, length, 2));
	copied_by_this_thread = 0;
	while (!__atomic_load_n(&sink[length - 1], __ATOMIC_ACQUIRE)) {
		REQUIRE(now_us() < deadline);
		free_and_query(a, a->recv_evd);
		free_and_query(b, b->recv_evd);
	}
	EQUAL(copied_by_this_thread, 0);
	expect_done(a, operation, length, 2);
	REQUIRE(!memcmp(source, sink, length));
	/* Otherwise the copies went uncounted. */
	REQUIRE(copied_by_all >= length - SHM_LAST_BYTES || !can_attach_to(getpid()));
}
END_TEST

void add_bystander_tests(TCase *tcase)
{
	tcase_add_loop_test(tcase, frees_and_queries_leave_a_long_transfer_to_others, 0,
			    COUNT_OF(operations));
}
