/* SPDX-License-Identifier: BSD-2-Clause */
/* Taking memory back from a peer that is stopped or killed in the middle of writing to it. */
#include "suite.h"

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
	a->ep = b->ep = NULL;
	side_open(a);
	drain(a->connect_evd);
	side_open(b);
	drain(b->connect_evd);
	a->buffer = make_buffer(a, region_size(), EVERY_RIGHT);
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

static _Atomic int64_t revocation_us;

static void *time_revocation(void *way)
{
	int64_t start = now_us();

	revoke_access(*(enum way *)way);
	revocation_us = now_us() - start + 1;
	return NULL;
}

/* Whether the revocation waited for the peer, and an unrelated call for most of that time. */
static bool holds_up_others(enum way way)
{
	int64_t longest = 0;
	pthread_t thread;

	connect_for(way);

	DAT_EVD_HANDLE idle_evd = make_evd(a, 8, DAT_EVD_DTO_FLAG);

	start_stream();
	remote_stop();
	revocation_us = 0;
	EQUAL(pthread_create(&thread, NULL, time_revocation, &way), 0);
	for (; !revocation_us; usleep(MS)) {
		int64_t start = now_us();

		make_unrelated_calls(a, idle_evd);
		longest = MAX(longest, now_us() - start);
	}
	EQUAL(pthread_join(thread, NULL), 0);
	resume_until_refused();
	expect_end(b);
	if (way != DISCONNECT && way != FREE_ENDPOINT)
		expect_end(a);
	return revocation_us > 200L * MS && longest > revocation_us / 4 * 3;
}

/* The scheduler may delay this thread once, but a lock does so every time. */
REMOTE_TEST_EACH(waiting_for_a_stopped_peer_holds_up_no_other_call, CLOSE_ADAPTER)
{
	for (int attempt = 0; attempt < 3; attempt++)
		if (!holds_up_others(_i))
			return;
	FAIL("way %d: unrelated calls waited for the stopped peer too", _i);
}

/* The least processor time that any of a few batches of registrations takes. */
static int64_t cost_of_regions(void)
{
	struct buffer region = { .bytes = a->buffer->bytes, .size = 64 };
	int64_t least = INT64_MAX;

	for (int round = 0; round < 10; round++) {
		int64_t start = thread_time_ns();

		for (int i = 0; i < 200; i++) {
			register_buffer(a, &region, a->pz, EVERY_RIGHT);
			OK(dat_lmr_free(region.lmr));
		}
		least = MIN(least, thread_time_ns() - start);
	}
	return least;
}

/* A copy that is thought to be still in progress would make each free look at every connection. */
REMOTE_TEST(a_peer_killed_in_mid_copy_does_not_make_later_frees_slow)
{
	struct side idle = { 0 };

	connect_for(FREE_REGION);
	side_open(&idle);
	for (int i = 0; i < 150; i++)
		connect_eps(a, make_ep(a, usual_attr()), &idle, make_ep(&idle, usual_attr()));

	int64_t before = cost_of_regions();

	start_stream();
	remote_kill();
	expect_end(a);
	OK(dat_ep_free(a->ep));

	int64_t after = cost_of_regions();

	if (after > 8 * before)
		FAIL("a batch took %lld ns before, and %lld ns after", (long long)before,
		     (long long)after);
	side_close(&idle);
}
