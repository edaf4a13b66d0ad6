/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Biasing locks: the other half of dapl_trylock(). A lock's favourite is the thread that keeps
 * taking it, and may do so with no atomic instruction.
 *
 * The favourite sets `inside` and then checks that it is still the favourite. Any other thread
 * takes `held`, clears `favourite`, makes a heavy fence, and then checks `inside`.
 *
 * A former favourite may have been preempted just before it sets `inside`, and would then clear the
 * flag under its successor. So it stays the `claimant`, and has no successor, until it has itself
 * come this way.
 */
#include "soft/bias.h"

enum {
	STREAK = 1024, /* so that a revocation costs a few nanoseconds for each use, at worst */
	/* Of membarrier(2), whose header older systems lack. */
	PRIVATE_EXPEDITED = 1 << 3,
	REGISTER_PRIVATE_EXPEDITED = 1 << 4,
};

atomic_bool soft_bias_available;
static pthread_key_t renounced; /* not a thread-local variable, whose first use can allocate */

static bool membarrier(int command)
{
#ifdef __NR_membarrier
	return !syscall(__NR_membarrier, command, 0, 0);
#else
	return !command;
#endif
}

static void start(void)
{
	soft_bias_available =
		membarrier(REGISTER_PRIVATE_EXPEDITED) && !pthread_key_create(&renounced, NULL);
}

void soft_bias_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start);
}

void soft_bias_renounce(void)
{
	if (soft_bias_available)
		pthread_setspecific(renounced, &renounced);
}

static void fence_all_threads(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (membarrier(PRIVATE_EXPEDITED))
		return;
	/* A seccomp filter has come since. Outwait other cores' stores, and bias nothing more. */
	soft_bias_available = false;
	for (unsigned i = 0, rounds = 0; i < DAPL_SPIN_ROUNDS + 80; i++)
		dapl_backoff(&rounds);
}

void soft_heavy_fence(void)
{
	if (soft_bias_available)
		fence_all_threads();
	else
		atomic_thread_fence(memory_order_seq_cst);
}

__attribute__((noinline)) bool dapl_bias_trylock(struct dapl_lock *lock)
{
	uintptr_t self = dapl_thread_id();

	if (atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		return false;
	if (unlikely(dapl_peek(&lock->favourite))) {
		dapl_poke(&lock->favourite, 0);
		fence_all_threads(); /* a favourite makes no fence, even once none is available */
	}
	if (unlikely(atomic_load_explicit(&lock->inside, memory_order_acquire))) {
		atomic_store_explicit(&lock->held, false, memory_order_release);
		return false;
	}

	lock->plain = true;
	if (lock->claimant == self)
		lock->claimant = 0;
	if (lock->last != self) {
		lock->last = self;
		lock->streak = 0;
	} else if (unlikely(++lock->streak % STREAK == 0) && !lock->claimant &&
		   soft_bias_available && !pthread_getspecific(renounced)) {
		/* Turn this hold into the favourite's kind. */
		lock->claimant = self;
		lock->plain = false;
		dapl_poke(&lock->inside, true);
		dapl_poke(&lock->favourite, self);
		atomic_store_explicit(&lock->held, false, memory_order_release);
	}
	return true;
}

bool dapl_locks_are_biased(void)
{
	return true;
}
