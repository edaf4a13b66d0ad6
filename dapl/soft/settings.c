/* SPDX-License-Identifier: BSD-2-Clause */
#include "soft/settings.h"

#define FIELD(name) offsetof(struct soft_settings, name)

/* The last three columns are the default, the minimum and the maximum. */
const struct dapl_setting soft_setting_table[] = {
	{ "DAPL_SHM_BULK_KIB", DAPL_SETTING_TUNING, FIELD(bulk_kib), "shm ofi",
	  "KiB in each direction of a connection's ring for larger messages", 256, 64, 16384 },
	{ "DAPL_SHM_CROSS_MEMORY", DAPL_SETTING_CHOICE, FIELD(cross_memory), "shm ofi",
	  "Copy straight between processes where the kernel allows it", 1, 0, 1 },
	{ "DAPL_SHM_PTRACER", DAPL_SETTING_CHOICE, FIELD(ptracer), "shm ofi",
	  "Under Yama, admit all of the user's processes and not only the launcher's", 0, 0, 1 },
	{ "DAPL_TCP_TIMEOUT_MS", DAPL_SETTING_TUNING, FIELD(tcp_timeout_ms), "shm ofi",
	  "Milliseconds after which a silent host is given up on, and a silent process is named",
	  30000, 100, 86400000 },
	{ "DAPL_AUTH", DAPL_SETTING_CHOICE, FIELD(authenticate), "ofi",
	  "Have both ends of a TCP connection prove that they know the secret", 1, 0, 1 },
	{ "DAPL_SECRET", DAPL_SETTING_TEXT, FIELD(secret), "ofi",
	  "The secret, in place of the one in ~/.dapl-secret", 0, 0, 0 },
	{ 0 },
};

int64_t soft_rnr_timeout(int64_t retries, int64_t timer)
{
	/* Codes 2, 4, 6... double from 0.02 ms, odd ones lie halfway, and 0 stands for 32. */
	int64_t code = timer ? timer : 32;
	int64_t microseconds = code == 1 ? 10 : (10 + code % 2 * 5) << code / 2;

	if (retries == SOFT_ENDLESS_RNR)
		return DAPL_NEVER;
	return retries * microseconds * DAPL_US;
}
