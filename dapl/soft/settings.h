/* SPDX-License-Identifier: BSD-2-Clause */
/* The software adapters' settings. The table in settings.c says what each means. */
#ifndef SOFT_SETTINGS_H
#define SOFT_SETTINGS_H

#include "base/settings.h"

enum {
	SOFT_ENDLESS_RNR = 7 /* in DAPL_RNR_RETRY */
};

struct soft_settings {
	int64_t bulk_kib;
	int64_t cross_memory;
	int64_t ptracer;
	int64_t tcp_timeout_ms;
	int64_t authenticate;
	const char *secret;
};

extern const struct dapl_setting soft_setting_table[];

/* How long a send waits for a receive before it fails, in InfiniBand's terms; or DAPL_NEVER. */
int64_t soft_rnr_timeout(int64_t retries, int64_t timer);

#endif
