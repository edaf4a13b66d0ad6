/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/settings.h"

#define FIELD(name) offsetof(struct shm_settings, name)

/* The last three columns are the default, the minimum and the maximum. */
const struct dapl_setting shm_setting_table[] = {
	{ "DAPL_SHM_BULK_KIB", DAPL_SETTING_TUNING, FIELD(bulk_kib), "shm",
	  "KiB in each direction of a connection's ring for larger messages", 256, 64, 16384 },
	{ "DAPL_SHM_CROSS_MEMORY", DAPL_SETTING_CHOICE, FIELD(cross_memory), "shm",
	  "Copy straight between processes where the kernel allows it", 1, 0, 1 },
	{ "DAPL_SHM_MAP", DAPL_SETTING_CHOICE, FIELD(map), "shm",
	  "Let peers map the heap pages of regions with remote rights; not always safe", 0, 0, 1 },
	{ "DAPL_SHM_PTRACER", DAPL_SETTING_CHOICE, FIELD(ptracer), "shm",
	  "Lift Yama's ban on such copies, which also lets the same user trace this process", 0, 0,
	  1 },
	{ 0 },
};
