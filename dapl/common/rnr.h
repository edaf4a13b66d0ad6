/* SPDX-License-Identifier: BSD-2-Clause */
/* "Receiver not ready", for transports that must keep InfiniBand's time themselves. */
#ifndef DAPL_RNR_H
#define DAPL_RNR_H

#include "base/settings.h"

/* How long a send waits for a receive before it fails. DAPL_NEVER by default. */
static inline int64_t dapl_rnr_patience(const struct dapl_settings *settings)
{
	/* Codes 2, 4, 6... double from 0.02 ms, odd ones lie halfway, and 0 stands for 32. */
	int64_t code = settings->rnr_timer ? settings->rnr_timer : 32;
	int64_t delay = code == 1 ? 10 * DAPL_US : (10 + code % 2 * 5) * DAPL_US << code / 2;

	return settings->rnr_retry == 7 ? DAPL_NEVER : settings->rnr_retry * delay;
}

#endif
