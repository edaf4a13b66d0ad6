/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The data path's lock: one exchange to take, one store to drop, so that thread safety costs too
 * little to be worth a switch. Zeroed memory is an open lock. Never sleep while holding one.
 */
#ifndef DAPL_LOCK_H
#define DAPL_LOCK_H

#include "base/util.h"

struct dapl_lock {
	atomic_uint held;
};

DAPL_INLINE bool dapl_lock_is_held(const struct dapl_lock *lock)
{
	return atomic_load_explicit(&lock->held, memory_order_relaxed);
}

/* It can tell only that some thread holds the lock. */
#define dapl_assert_locked(lock) dapl_assert(dapl_lock_is_held(lock))

void dapl_lock_contended(struct dapl_lock *lock);

/* One step of waiting for another thread: spins at first, then yields, then naps. */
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
	return !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire);
}

DAPL_INLINE void dapl_lock(struct dapl_lock *lock)
{
	if (unlikely(!dapl_trylock(lock)))
		dapl_lock_contended(lock);
}

/* A full fence, for a thread that has taken a lock since the stores that it must order. */
DAPL_INLINE void dapl_fence_after_lock(void)
{
#if defined(__x86_64__) || defined(__i386__)
	atomic_signal_fence(memory_order_seq_cst); /* the exchange was one */
#else
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

DAPL_INLINE void dapl_unlock(struct dapl_lock *lock)
{
	atomic_store_explicit(&lock->held, 0, memory_order_release);
}

#endif
