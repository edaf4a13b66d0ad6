/* SPDX-License-Identifier: BSD-2-Clause */
/* Direct copies between processes: when they are made, revoked and denied. */
#include "particulars.h"
#include "shm/deny.h"

#include <sys/uio.h>

enum {
	WINDOW = 8,
	CELL = 2 * SOFT_STEP + 4096,
};

static bool stops_before_a_copy;
static atomic_int copies, denials;

/* The provider calls this in place of the C library's. */
ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
			  const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
	if (stops_before_a_copy)
		raise(SIGSTOP);

	ssize_t copied = syscall(SYS_process_vm_writev, pid, lvec, liovcnt, rvec, riovcnt, flags);

	copies += copied > 0;
	denials += copied < 0;
	return copied;
}

static void need_cross_memory(pid_t pid)
{
	static char byte;
	struct iovec iov = { &byte, 1 };

	if (process_vm_readv(pid, &iov, 1, &iov, 1, 0) != 1)
		skip("cross-memory attach is denied");
}

/* Waits until a request in the ring would have to wake the side. */
static void await_absence(const struct side *side)
{
	const struct soft_ia *ia = soft_ia(core_of(side));

	/* A connection admits visitors just after its event, in the same hold of this lock. */
	dapl_ia_lock(ia->core);
	dapl_ia_unlock(ia->core);
	EVENTUALLY(ia->channel.state == DAPL_CHANNEL_WATCHING && ia->own.board->armed &&
		   !ia->own.board->attended);
}

static void write_to(struct buffer *target)
{
	fill(a->buffer->bytes, BUFFER_SIZE, 1);
	b->buffer = target;
	await_absence(b);
	OK(post(a, DAT_DTO_RDMA_WRITE, 0, BUFFER_SIZE, 1));
	expect_done(a, DAT_DTO_RDMA_WRITE, BUFFER_SIZE, 1);
	REQUIRE(holds(target->bytes, BUFFER_SIZE, 1));
}

LOCAL_TEST(a_region_beyond_the_boards_keys_is_reached_through_the_ring)
{
	need_cross_memory(getpid());
	connect_pair(a, b);
	write_to(b->buffer);
	REQUIRE(copies > 0);
	for (int i = 0; i < SHM_MAX_KEYS; i++)
		register_buffer(b, b->buffer, b->pz, EVERY_RIGHT);
	copies = 0;
	write_to(make_buffer(b, BUFFER_SIZE, EVERY_RIGHT));
	EQUAL(copies, 0);
}

struct write {
	DAT_EP_HANDLE ep;
	DAT_LMR_TRIPLET from;
	DAT_RMR_TRIPLET to;
};

static DAT_RETURN post_write(void *argument)
{
	struct write *write = argument;

	return dat_ep_post_rdma_write(write->ep, 1, &write->from, cookie_of(1), &write->to, 0);
}

enum revocation {
	NONE,
	FREE,
	DISCONNECT,
	REVOCATIONS
};

/* The visitor has passed every check, and is stopped as it is about to enter the kernel. */
LOCAL_TEST_EACH(a_stopped_visitor_copies_nothing_once_access_is_revoked, REVOCATIONS)
{
	capture_stderr();
	stops_before_a_copy = true;
	b->host = remote_start();
	stops_before_a_copy = false;
	need_cross_memory(remote_pid());
	connect_pair(a, b);
	fill(b->buffer->bytes, KIB, 1);
	await_absence(a);

	struct write write = { unwrap_handle(b->ep), local_at(b->buffer, 0, KIB),
			       remote_at(a->buffer, 0, KIB) };

	remote_spawn(post_write, &write, sizeof(write));
	EVENTUALLY(waitpid(remote_pid(), NULL, WUNTRACED | WNOHANG) > 0);
	if (_i == FREE)
		OK(dat_lmr_free(a->buffer->lmr));
	if (_i == DISCONNECT)
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
	EQUAL(kill(remote_pid(), SIGCONT), 0);
	expect_status(b->request_evd,
		      _i == NONE   ? DAT_DTO_SUCCESS
		      : _i == FREE ? DAT_DTO_ERR_REMOTE_ACCESS
				   : DAT_DTO_ERR_FLUSHED,
		      1);
	REQUIRE(_i == NONE ? holds(a->buffer->bytes, KIB, 1) : is_zero(a->buffer->bytes, KIB));
}

static struct buffer *ours, *theirs;

/* The same sequence in every run. */
static uint32_t next_random(void)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return state >> 32;
}

/* Near a size at which the way changes. */
static size_t awkward_length(void)
{
	static const size_t edges[] = { SOFT_TAIL, SHM_SLOT_DATA,    4 * KIB,
					NET_WHOLE, SHM_MAX_FRAGMENT, 256 * KIB,
					SOFT_STEP, 2 * SOFT_STEP + 8 };

	return edges[next_random() % COUNT_OF(edges)] + next_random() % 3 - 1;
}

static struct post start_transfer(int cell, unsigned seed)
{
	static const int operations[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
					  DAT_IB_DTO_RDMA_WRITE_IMMED };
	size_t length = awkward_length();
	size_t offset = (size_t)cell * CELL + next_random() % 8;
	size_t cut = next_random() % length;
	DAT_LMR_TRIPLET iov[] = { local_at(ours, offset, cut),
				  local_at(ours, offset + cut, length - cut) };
	DAT_LMR_TRIPLET sink[] = { local_at(theirs, offset, cut),
				   local_at(theirs, offset + cut, length - cut) };
	struct post post = { operations[next_random() % COUNT_OF(operations)], 2, iov,
			     remote_at(theirs, offset, length), .cookie = seed };

	if (next_random() % 2) {
		iov[0] = local_at(ours, offset, length);
		post.count = 1;
	}
	fill((post.operation == DAT_DTO_RDMA_READ ? theirs : ours)->bytes + offset, length, seed);
	if (post.operation == DAT_DTO_SEND || post.operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		OK(dat_ep_post_recv(b->ep, 2, sink, cookie_of(seed), 0));
	OK(post_on(a, post));
	post.iov = NULL;
	return post;
}

static void finish_transfer(const struct post *post)
{
	size_t length = post->remote.segment_length;
	size_t offset = post->remote.virtual_address - (uintptr_t)theirs->bytes;

	expect_done(a, post->operation, length, post->cookie);
	if (post->operation == DAT_DTO_SEND || post->operation == DAT_IB_DTO_RDMA_WRITE_IMMED)
		EQUAL(DTO(expect_status(b->recv_evd, DAT_DTO_SUCCESS, post->cookie))
			      .transfered_length,
		      length);
	REQUIRE(holds(ours->bytes + offset, length, post->cookie));
	REQUIRE(holds(theirs->bytes + offset, length, post->cookie));
}

static void mix_transfers(int rounds)
{
	static unsigned seed;
	struct post posts[WINDOW];

	for (int round = 0; round < rounds; round++) {
		int count = 1 + (int)(next_random() % WINDOW);

		await_absence(b);
		for (int i = 0; i < count; i++)
			posts[i] = start_transfer(i, ++seed);
		for (int i = 0; i < count; i++)
			finish_transfer(&posts[i]);
	}
}

/* The cases are TCP, the usual bulk ring, and the smallest. */
LOCAL_TEST_EACH(mixed_transfers_survive_a_late_denial, PATHS + 1)
{
	use_path(_i);
	if (_i == PATHS)
		setenv("DAPL_SHM_BULK_KIB", "64", 1);
	need_cross_memory(getpid());
	connect_pair(a, b);
	ours = make_buffer(a, (size_t)WINDOW * CELL, EVERY_RIGHT);
	theirs = make_buffer(b, (size_t)WINDOW * CELL, EVERY_RIGHT);
	mix_transfers(24);
	write_to(b->buffer);
	EQUAL(copies > 0, _i != TCP);
	if (!deny_cross_memory())
		skip("this process may not have a seccomp filter");
	write_to(b->buffer);
	mix_transfers(12);
	/* It is not tried again. */
	EQUAL(denials, _i != TCP);
}
