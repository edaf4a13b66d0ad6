/* SPDX-License-Identifier: BSD-2-Clause */
/* The shm provider's settings. The table in settings.c says what each means. */
#ifndef SHM_SETTINGS_H
#define SHM_SETTINGS_H

#include "base/settings.h"

struct shm_settings {
	int64_t bulk_kib;
	int64_t cross_memory;
	int64_t map;
	int64_t ptracer;
};

extern const struct dapl_setting shm_setting_table[];

#endif
