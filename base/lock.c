/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/lock.h"

#include "base/times.h"

#include <sys/syscall.h>
#include <unistd.h>

/* GCC may inline this default in spite of an override, so the two must give the same answer. */
__attribute__((weak)) bool dapl_locks_are_biased(void)
{
	return dapl_bias_trylock;
}

void dapl_backoff(unsigned *rounds)
{
	if (*rounds >= DAPL_SPIN_ROUNDS) {
		/* A yield would miss a holder of lower priority, and forfeit a time slice. */
		struct timespec nap = dapl_timespec(DAPL_LOCK_NAP);

		syscall(SYS_nanosleep, &nap, NULL); /* no cancellation point, this way */
	} else {
		++*rounds;
		dapl_cpu_relax();
	}
}

DAPL_COLD void dapl_lock_contended(struct dapl_lock *lock, unsigned rounds)
{
	do {
		if (!dapl_peek(&lock->wanted))
			dapl_poke(&lock->wanted, true);
		dapl_backoff(&rounds);
	} while (dapl_peek(&lock->held) || !dapl_trylock(lock));
	dapl_poke(&lock->wanted, false);
}
