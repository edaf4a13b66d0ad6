/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The data path's lock. Zeroed memory is an open lock. Never sleep while holding one.
 *
 * It takes one exchange, and one store to drop. An exchange waits for all earlier stores, which is
 * dear after a store to a line that another core is reading. So a library that links soft/bias.c
 * biases each lock to the thread that keeps taking it, which then needs only plain stores.
 */
#ifndef DAPL_LOCK_H
#define DAPL_LOCK_H

#include "base/util.h"

struct dapl_lock {
	atomic_bool held;   /* by an exchange */
	atomic_bool wanted; /* by a thread that is waiting */

	atomic_bool inside; /* the favourite holds it, or is about to find that it cannot */
	bool plain;         /* the holder took it by the exchange */
	uint32_t streak;    /* how often in a row `last` has taken it */
	_Atomic(uintptr_t) favourite; /* the thread that it is biased to, or 0 */
	uintptr_t last, claimant;     /* see soft/bias.c */
};

/* Whether soft/bias.c is linked. Providers override it with a constant, which the linker folds. */
bool dapl_locks_are_biased(void);
/* If so: takes the lock by an exchange, and grants or revokes the bias. */
__attribute__((weak, visibility("hidden"))) bool dapl_bias_trylock(struct dapl_lock *lock);

DAPL_INLINE uintptr_t dapl_thread_id(void)
{
#if defined(__x86_64__)
	uintptr_t self;

	__asm__("mov %%fs:0, %0" : "=r"(self));
	return self;
#else
	return (uintptr_t)pthread_self();
#endif
}

DAPL_INLINE bool dapl_lock_is_held(const struct dapl_lock *lock)
{
	return dapl_peek(&lock->held) || (dapl_locks_are_biased() && dapl_peek(&lock->inside));
}

/* It can tell only that some thread holds the lock. */
#define dapl_assert_locked(lock) dapl_assert(dapl_lock_is_held(lock))

/* Waits for the lock, as if it had already spun for so many rounds. */
void dapl_lock_contended(struct dapl_lock *lock, unsigned rounds);

enum {
	DAPL_SPIN_ROUNDS = 1000 /* long enough for a holder that is running to write to a socket */
};

/* One step of waiting for another thread: spins at first, and then naps. */
void dapl_backoff(unsigned *rounds);

static inline void dapl_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

DAPL_INLINE bool dapl_trylock(struct dapl_lock *lock)
{
	if (!dapl_locks_are_biased())
		return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);

	uintptr_t self = dapl_thread_id();

	if (likely(dapl_peek(&lock->favourite) == self && !dapl_peek(&lock->inside))) {
		dapl_poke(&lock->inside, true);
		/* A revoker makes this a full fence, by interrupting every core that runs us. */
		atomic_signal_fence(memory_order_seq_cst);
		if (likely(atomic_load_explicit(&lock->favourite, memory_order_acquire) == self))
			return true;
		atomic_store_explicit(&lock->inside, false, memory_order_release);
	}
	return dapl_bias_trylock(lock);
}

/* For a thread that polls, which could otherwise keep the lock from a waiter for ever. */
DAPL_INLINE bool dapl_trylock_politely(struct dapl_lock *lock)
{
	return likely(!dapl_peek(&lock->wanted)) && dapl_trylock(lock);
}

DAPL_INLINE void dapl_lock(struct dapl_lock *lock)
{
	if (unlikely(!dapl_trylock(lock)))
		dapl_lock_contended(lock, 0);
}

/* For a thread that takes the lock again and again, for long steps. */
static inline void dapl_lock_politely(struct dapl_lock *lock)
{
	for (unsigned rounds = 0; dapl_peek(&lock->wanted);)
		dapl_backoff(&rounds);
	dapl_lock(lock);
}

DAPL_INLINE void dapl_unlock(struct dapl_lock *lock)
{
	if (dapl_locks_are_biased()) {
		if (likely(!lock->plain)) {
			atomic_store_explicit(&lock->inside, false, memory_order_release);
			return;
		}
		lock->plain = false;
	}
	atomic_store_explicit(&lock->held, false, memory_order_release);
}

#endif
