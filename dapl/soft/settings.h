/* SPDX-License-Identifier: BSD-2-Clause */
/* The software adapters' settings. The table in settings.c says what each means. */
#ifndef SOFT_SETTINGS_H
#define SOFT_SETTINGS_H

#include "base/settings.h"

struct soft_settings {
	int64_t bulk_kib;
	int64_t cross_memory;
	int64_t ptracer;
	int64_t tcp_timeout_ms;
	int64_t authenticate;
	const char *secret;
};

extern const struct dapl_setting soft_setting_table[];

#endif
