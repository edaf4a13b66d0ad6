/* SPDX-License-Identifier: BSD-2-Clause */
/* Fences whose whole cost falls on the side that is rare. Locks are biased with them. */
#ifndef SOFT_BIAS_H
#define SOFT_BIAS_H

#include "base/lock.h"

extern atomic_bool soft_bias_available;

/* At each open. It is quickest while the process has one thread. */
void soft_bias_init(void);
/* This thread comes and goes, so it must never take a bias that another could use. */
void soft_bias_renounce(void);

/* One of each, between a store and a load in two threads, is as good as two full fences. */
void soft_heavy_fence(void);

DAPL_INLINE void soft_light_fence(void)
{
	if (likely(dapl_peek(&soft_bias_available)))
		atomic_signal_fence(memory_order_seq_cst);
	else
		atomic_thread_fence(memory_order_seq_cst);
}

#endif
