/* SPDX-License-Identifier: BSD-2-Clause */
/* The settings that all providers share. The table in settings.c says what each means. */
#ifndef DAPL_CORE_SETTINGS_H
#define DAPL_CORE_SETTINGS_H

#include "base/settings.h"

struct dapl_settings {
	int64_t log_mask;
	int64_t log_mask_extra;
	int64_t log_to;
	int64_t wr_max;
	int64_t wait_spin_us;
	int64_t backlog;
	int64_t connect_grace_ms;
	int64_t accept_timeout_ms;
	int64_t drain_timeout_ms;
	int64_t rnr_retry;
	int64_t rnr_timer;
	struct dapl_port_range port_range;
	int64_t hello_timeout_ms;
};

extern const struct dapl_setting dapl_setting_table[];

#endif
