/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads and allocator hooks, as MPI libraries use them on a "nonthreadsafe" entry. */
#include "suite.h"

enum {
	MAX_CONNECTIONS = 20
};

static DAT_EP_HANDLE accepted[MAX_CONNECTIONS];
static atomic_int established;

static void *accept_all(void *count)
{
	for (int i = 0; i < *(int *)count; i++) {
		accepted[i] = make_ep(b, usual_attr());
		OK(dat_cr_accept(expect_request(b), accepted[i], 0, NULL));
		expect_connection(b, accepted[i], DAT_CONNECTION_EVENT_ESTABLISHED);
		established++;
	}
	return NULL;
}

TEST(one_thread_accepts_while_another_works)
{
	int count = scaled(MAX_CONNECTIONS, 4);
	pthread_t thread;

	connect_pair(a, b);

	struct side near = *a;
	struct side far = *b;
	EQUAL(pthread_create(&thread, NULL, accept_all, &count), 0);
	for (int i = 0; i < count; i++) {
		DAT_EP_HANDLE ep = make_ep(a, usual_attr());

		start_connect(ep, b);
		for (int64_t deadline = now_us() + event_timeout; established == i;) {
			REQUIRE(now_us() < deadline);
			exchange(&near, &far, 300);
			exchange(&far, &near, 300);
		}
		expect_connection(a, ep, DAT_CONNECTION_EVENT_ESTABLISHED);
		near.ep = ep;
		far.ep = accepted[i];
	}
	EQUAL(pthread_join(thread, NULL), 0);
}

static atomic_int reaped;

static void *reap_sends(void *count)
{
	for (; reaped < *(int *)count; reaped++)
		expect_done(a, DAT_DTO_SEND, 8, reaped);
	return NULL;
}

static void *receive_all(void *count)
{
	for (int i = 0; i < *(int *)count + DEPTH; i++) {
		if (i >= DEPTH)
			expect_done(b, DAT_DTO_RECEIVE, 8, i - DEPTH);
		OK(post(b, DAT_DTO_RECEIVE, 0, 8, i));
	}
	return NULL;
}

TEST(one_thread_posts_while_another_reaps)
{
	int count = scaled_calls(20000, 500);
	pthread_t threads[2];

	need(RNR_RETRY);
	connect_pair(a, b);
	EQUAL(pthread_create(&threads[0], NULL, reap_sends, &count), 0);
	EQUAL(pthread_create(&threads[1], NULL, receive_all, &count), 0);
	for (int i = 0; i < count; i++) {
		EVENTUALLY(i - reaped < DEPTH);
		OK(post(a, DAT_DTO_SEND, 0, 8, i));
	}
	EQUAL(pthread_join(threads[0], NULL), 0);
	EQUAL(pthread_join(threads[1], NULL), 0);
}

/* Sanitizers bring an allocator of their own, which a program cannot hook. */
#if !THREAD_SANITIZER && !ADDRESS_SANITIZER
static DAT_LMR_HANDLE cached[2000];
static atomic_int cached_count;

/* A registration cache frees a region like this when memory is given back. */
static void evict(void)
{
	static _Thread_local bool inside;

	if (inside || cached_count <= 0)
		return;
	inside = true;

	int index = --cached_count;
	if (index >= 0)
		OK(dat_lmr_free(cached[index]));
	inside = false;
}

extern void *glibc_malloc(size_t size) __asm__("__libc_malloc");
extern void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
extern void glibc_free(void *pointer) __asm__("__libc_free");

void *malloc(size_t size)
{
	evict();
	return glibc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	evict();
	return glibc_calloc(count, size);
}

void free(void *pointer)
{
	evict();
	glibc_free(pointer);
}

LOCAL_TEST(regions_are_freed_from_inside_the_allocator)
{
	int count = scaled(COUNT_OF(cached), 300);

	side_open(a);
	side_open(b);

	struct buffer region = { .bytes = b->buffer->bytes, .size = 8 };
	for (int i = 0; i < count; i++) {
		register_buffer(b, &region, b->pz, EVERY_RIGHT);
		cached[i] = region.lmr;
	}
	cached_count = count;
	connect_pair(a, b);
	OK(dat_lmr_free(make_buffer(b, 100, EVERY_RIGHT)->lmr));
	exchange(a, b, 50000);
	if (has(SHARED_RECEIVE_QUEUES))
		OK(dat_srq_free(make_srq(b, 4, 0)));
	reconnect_pair(a, b);
	REQUIRE(cached_count < count);

	/* Every eviction is over before the adapter closes. */
	while (cached_count > 0)
		evict();
	EVENTUALLY(counter_of(b->ia, DCNT_IA_LMR_FREE) == count + 1U);
}
#endif
