/* SPDX-License-Identifier: BSD-2-Clause */
/* The biased lock, of which this program has its own copy. */
#include "particulars.h"
#include "shm/deny.h"
#include "soft/bias.h"

static struct dapl_lock locks[2];

static void win_bias(struct dapl_lock *lock)
{
	soft_bias_init();
	if (!soft_bias_available)
		skip("this kernel has no expedited membarrier");
	for (int i = 0; lock->favourite != dapl_thread_id(); i++) {
		REQUIRE(i < 100000);
		dapl_lock(lock);
		dapl_unlock(lock);
	}
}

static bool taken;
static int error;

static void *try_lock(void *lock)
{
	errno = 0;
	taken = dapl_trylock(lock);
	error = errno;
	if (taken)
		dapl_unlock(lock);
	return NULL;
}

static bool another_thread_takes(struct dapl_lock *lock)
{
	pthread_t thread;

	EQUAL(pthread_create(&thread, NULL, try_lock, lock), 0);
	EQUAL(pthread_join(thread, NULL), 0);
	return taken;
}

LOCAL_TEST(a_favourite_keeps_others_out_only_while_it_holds_the_lock)
{
	win_bias(locks);
	dapl_lock(locks);
	REQUIRE(!locks->held);
	REQUIRE(!another_thread_takes(locks));
	REQUIRE(!another_thread_takes(locks));
	REQUIRE(!dapl_trylock(locks));
	dapl_unlock(locks);
	REQUIRE(another_thread_takes(locks));

	win_bias(locks);
	REQUIRE(another_thread_takes(locks));
	EQUAL(locks->favourite, 0);
}

/* A filter makes each fence fail, which shows that it was tried; the first failure too. */
LOCAL_TEST(every_revocation_fences_the_other_cores)
{
	win_bias(&locks[0]);
	win_bias(&locks[1]);
	if (!deny_calls(SYS_membarrier, SYS_membarrier))
		skip("this process may not have a seccomp filter");
	for (int i = 0; i < COUNT_OF(locks); i++) {
		REQUIRE(another_thread_takes(&locks[i]));
		EQUAL(error, EPERM);
		REQUIRE(!soft_bias_available);
	}
}

enum {
	THREADS = 3,
	TURNS = 300000,
};

static volatile unsigned long total;

static void *count(void *unused)
{
	for (int i = 1; i <= TURNS; i++) {
		dapl_lock(locks);

		unsigned long seen = total;

		/* Others must come while a favourite is inside, though all share one core. */
		if (i % 4099 == 0)
			sched_yield();
		total = seen + 1;
		dapl_unlock(locks);
	}
	return unused;
}

LOCAL_TEST(threads_that_win_and_lose_the_bias_exclude_each_other)
{
	pthread_t threads[THREADS];

	soft_bias_init();
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&threads[i], NULL, count, NULL), 0);
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_join(threads[i], NULL), 0);
	EQUAL(total, THREADS * TURNS);
}
