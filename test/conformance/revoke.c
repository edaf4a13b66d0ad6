/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking memory back while it is in use, from peers that run, are stopped or are killed. */
#include "hold.h"

#include <sys/mman.h>

/* The first byte of b's buffer is set when its stream of writes has ended. */
struct stream {
	DAT_EP_HANDLE ep;
	DAT_EVD_HANDLE evd;
	DAT_LMR_TRIPLET source;
	DAT_RMR_TRIPLET target;
};

static size_t region_size(void)
{
	return scaled(8192, 64) * KIB;
}

static DAT_RETURN write_until_refused(void *argument)
{
	struct stream *stream = argument;
	uint8_t *ended = cookie_of(stream->source.virtual_address - 1).as_ptr;

	do
		OK(dat_ep_post_rdma_write(stream->ep, 1, &stream->source, cookie_of(1),
					  &stream->target, 0));
	while (DTO(next_event(stream->evd)).status == DAT_DTO_SUCCESS);
	__atomic_store_n(ended, 1, __ATOMIC_RELEASE);
	return DAT_SUCCESS;
}

/* The peer does nothing but copy, so a signal sent after this nearly always finds it doing so. */
static void start_stream(void)
{
	size_t length = region_size() - 1;
	struct stream stream = { unwrap_handle(b->ep), unwrap_handle(b->request_evd),
				 local_at(b->buffer, 1, length), remote_at(a->buffer, 0, length) };

	memset(b->buffer->bytes + 1, 1, length);
	b->buffer->bytes[0] = 0;
	a->buffer->bytes[0] = 0;
	remote_spawn(write_until_refused, &stream, sizeof(stream));
	EVENTUALLY(__atomic_load_n(a->buffer->bytes, __ATOMIC_RELAXED));
}

static void resume_until_refused(void)
{
	remote_resume();
	EVENTUALLY(__atomic_load_n(b->buffer->bytes, __ATOMIC_ACQUIRE));
}

static DAT_RMR_HANDLE rmr;

static DAT_RMR_CONTEXT bind_window(size_t length)
{
	DAT_LMR_TRIPLET range = local_at(a->buffer, 0, length);
	DAT_RMR_CONTEXT key = 0;

	OK(dat_rmr_bind(rmr, a->buffer->lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
			a->ep, cookie_of(1), 0, &key));
	expect_event(a->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	return key;
}

enum way {
	FREE_REGION,
	REBIND_WINDOW,
	FREE_WINDOW,
	DISCONNECT,
	FREE_ENDPOINT,
	CLOSE_ADAPTER,
	WAYS
};

static void connect_for(enum way way)
{
	/* A write that a device has begun goes on without its process. */
	if (!is_software_adapter())
		skip("the device makes the copy");
	connect_with(usual_attr(), region_size());
	if (way == REBIND_WINDOW || way == FREE_WINDOW) {
		rmr = make_rmr(a);
		a->buffer->remote_key = bind_window(region_size());
	}
}

static void revoke_access(enum way way)
{
	switch (way) {
	case FREE_REGION:
		OK(dat_lmr_free(a->buffer->lmr));
		break;
	case REBIND_WINDOW:
		bind_window(1);
		break;
	case FREE_WINDOW:
		OK(dat_rmr_free(rmr));
		break;
	case DISCONNECT:
		OK(dat_ep_disconnect(a->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_end(a);
		break;
	case FREE_ENDPOINT:
		OK(dat_ep_free(a->ep));
		break;
	default:
		OK(dat_ia_close(a->ia, DAT_CLOSE_ABRUPT_FLAG));
		a->ia = NULL;
	}
}

static void revoke_in_time(enum way way)
{
	int64_t start = now_us();

	revoke_access(way);
	REQUIRE(now_us() - start < event_timeout);
}

REMOTE_TEST_EACH(a_stopped_peer_writes_nothing_once_access_is_revoked, WAYS)
{
	connect_for(_i);
	start_stream();
	remote_stop();
	revoke_in_time(_i);
	memset(a->buffer->bytes, 0, region_size());
	resume_until_refused();
	REQUIRE(is_zero(a->buffer->bytes, region_size()));
}

REMOTE_TEST_EACH(a_running_peer_writes_nothing_once_access_is_revoked, WAYS)
{
	connect_for(_i);
	start_stream();
	revoke_in_time(_i);
	memset(a->buffer->bytes, 0, region_size());
	resume_until_refused();
	REQUIRE(is_zero(a->buffer->bytes, region_size()));
}

REMOTE_TEST_EACH(access_is_revoked_from_a_killed_peer, WAYS)
{
	connect_for(_i);
	start_stream();
	remote_kill();
	revoke_in_time(_i);
}

static enum way errand_way;

static void revoke_as_errand(void)
{
	revoke_access(errand_way);
}

/* If the revocation waits for the peer at all, it does so until the other calls have returned. */
REMOTE_TEST_EACH(waiting_for_a_stopped_peer_holds_up_no_other_call, CLOSE_ADAPTER)
{
	struct errand revocation;

	connect_for(errand_way = _i);

	DAT_EVD_HANDLE idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);

	start_stream();
	remote_stop();
	start_errand(&revocation, revoke_as_errand);
	EVENTUALLY(errand_has_settled(&revocation));
	make_unrelated_calls(a, idle_evd);
	revocation.hurried = true;
	finish_errand(&revocation);
	resume_until_refused();
	expect_end(b);
	if (_i != DISCONNECT && _i != FREE_ENDPOINT)
		expect_end(a);
}

static const struct copy {
	int operation;
	bool ours; /* side a posts it; otherwise b does */
} copies[] = {
	{ DAT_DTO_SEND, true },  { DAT_DTO_RDMA_WRITE, true },  { DAT_DTO_RDMA_READ, true },
	{ DAT_DTO_SEND, false }, { DAT_DTO_RDMA_WRITE, false }, { DAT_DTO_RDMA_READ, false },
};
static const size_t copy_lengths[] = { 2000, 8192, MIB };
static size_t copy_length;

static void *post_copy(void *argument)
{
	const struct copy *copy = argument;
	struct side *poster = copy->ours ? a : b;

	if (copy->operation == DAT_DTO_SEND)
		OK(post(poster->peer, DAT_DTO_RECEIVE, 0, copy_length, 1));
	OK(post(poster, copy->operation, 0, copy_length, 2));
	EQUAL(DTO(next_event(poster->request_evd)).user_cookie.as_64, 2);
	return NULL;
}

/* The copy that is held in a trap would go on after the free, whoever makes it. */
REMOTE_TEST_EACH(a_free_waits_for_a_copy_that_has_begun, COUNT_OF(copies) * COUNT_OF(copy_lengths))
{
	struct errand revocation;
	pthread_t thread;

	copy_length = copy_lengths[_i / COUNT_OF(copies)];
	side_open(a);
	a->buffer = make_trap_buffer(a, MIB);
	connect_with(usual_attr(), MIB);
	set_trap(a->buffer, 0);
	EQUAL(pthread_create(&thread, NULL, post_copy, (void *)&copies[_i % COUNT_OF(copies)]), 0);
	await_trap(a->buffer);
	errand_way = FREE_REGION;
	start_errand(&revocation, revoke_as_errand);
	revocation.hurried = true;
	EVENTUALLY(revocation.id);
	usleep(2 * QUIET_PERIOD);
	REQUIRE(!revocation.done);
	release_trap(a->buffer, 0);
	finish_errand(&revocation);
	EQUAL(pthread_join(thread, NULL), 0);
}

/* The invalidation lets go of the window, but the read before it still has to use the region. */
REMOTE_TEST(a_read_through_an_invalidated_window_ends_before_its_region_is_freed)
{
	size_t size = scaled(32768, 64) * KIB;
	DAT_RMR_CONTEXT key = 0;

	need(ENDPOINT_WINDOWS);
	connect_with(usual_attr(), size);

	DAT_LMR_TRIPLET range = local_at(a->buffer, 0, size);

	memset(a->buffer->bytes, 'o', size);
	OK(dat_rmr_create_for_ep(a->pz, &rmr));
	OK(dat_rmr_bind(rmr, a->buffer->lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
			a->ep, cookie_of(1), 0, &key));
	expect_event(a->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	a->buffer->remote_key = key;
	OK(post(a, DAT_DTO_RECEIVE, 0, 0, 2));
	OK(post(b, DAT_DTO_RDMA_READ, 0, size, 3));
	OK(dat_ep_post_send_with_invalidate(b->ep, 0, NULL, cookie_of(4), 0, DAT_TRUE, key));
	expect_done(a, DAT_DTO_RECEIVE_WITH_INVALIDATE, 0, 2);
	OK(dat_lmr_free(a->buffer->lmr));
	for (size_t end = size; end; end -= 4 * KIB)
		memset(a->buffer->bytes + end - 4 * KIB, 'x', 4 * KIB);
	if (DTO(next_event(b->request_evd)).status == DAT_DTO_SUCCESS)
		REQUIRE(!memchr(b->buffer->bytes, 0, size));
	REQUIRE(!memchr(b->buffer->bytes, 'x', size));
}

/* The least processor time that any of a few batches of registrations takes. */
static int64_t cost_of_regions(void)
{
	struct buffer region = { .bytes = a->buffer->bytes, .size = a->buffer->size };
	int64_t least = INT64_MAX;

	for (int round = 0; round < 10; round++) {
		int64_t start = thread_time_ns();

		for (int i = 0; i < 50; i++) {
			register_buffer(a, &region, a->pz, EVERY_RIGHT);
			OK(dat_lmr_free(region.lmr));
		}
		least = MIN(least, thread_time_ns() - start);
	}
	return least;
}

enum burden {
	CONNECTIONS,
	MAPPINGS,
	COPY_OF_A_KILLED_PEER, /* which might be thought to go on, on any of the connections */
	BURDENS
};

/* A cost that followed any of these would grow far more than the fourfold that noise is allowed. */
REMOTE_TEST_EACH(registering_and_freeing_cost_the_same_in_a_large_process, BURDENS)
{
	struct side idle = { 0 };

	connect_for(FREE_REGION);
	side_open(&idle);

	int64_t before = cost_of_regions();

	for (int i = 0; _i != MAPPINGS && i < scaled(300, 100); i++)
		connect_eps(a, make_ep(a, usual_attr()), &idle, make_ep(&idle, usual_attr()));
	for (int i = 0; _i == MAPPINGS && i < 2000; i++)
		REQUIRE(mmap(NULL, MIB, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0) != MAP_FAILED);
	if (_i == COPY_OF_A_KILLED_PEER) {
		start_stream();
		remote_kill();
		expect_end(a);
		OK(dat_ep_free(a->ep));
	}

	int64_t after = cost_of_regions();

	if (after > 4 * before)
		FAIL("a batch took %lld ns before, and %lld ns after", (long long)before,
		     (long long)after);
	side_close(&idle);
}
