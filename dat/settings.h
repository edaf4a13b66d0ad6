/* SPDX-License-Identifier: BSD-2-Clause */
/* The registry's settings. The table in settings.c says what each means. */
#ifndef DATR_SETTINGS_H
#define DATR_SETTINGS_H

#include "base/settings.h"

struct datr_settings {
	const char *override;
	int64_t discover;
	int64_t registry_log_mask;
	int64_t registry_log_to;
	const char *tcp_interface;
	const char *adapter;
};

extern const struct dapl_setting datr_setting_table[];

#endif
