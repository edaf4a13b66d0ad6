/* SPDX-License-Identifier: BSD-2-Clause */
#include "datinfo/settings.h"

#include "common/object/settings.h"
#include "dat/settings.h"
#include "openib_common/settings.h"
#include "soft/settings.h"

#define IGNORED(name)                                                                              \
	{                                                                                          \
		name, DAPL_SETTING_IGNORED, 0, "", "Accepted and ignored", 0, 0, 0                 \
	}

/* Variables of uDAPL 2.1 that have no effect here. */
static const struct dapl_setting ignored[] = {
	IGNORED("DAPL_DBG_SYS_MEM"),
	IGNORED("DAPL_LOOPBACK"),
	IGNORED("DAPL_MAX_CM_RESPONSE_TIME"),
	IGNORED("DAPL_MAX_CM_RETRIES"),
	IGNORED("DAPL_NETWORK_NODES"),
	IGNORED("DAPL_NETWORK_PPN"),
	IGNORED("DAPL_NETWORK_PROCESS_NUM"),
	IGNORED("DAPL_NETWORK_TRESHOLD"),
	IGNORED("DAPL_UCM_RETRY"),
	IGNORED("DAPL_UCM_TIMER"),
	IGNORED("DAPL_UCM_CQ_SIZE"),
	IGNORED("DAPL_UCM_TX_BURST"),
	IGNORED("DAPL_UCM_ENTRY_BITS"),
	IGNORED("DAPL_UCM_ARRAY_BITS"),
	IGNORED("DAPL_MCM_WR_MAX"),
	IGNORED("DAPL_MCM_MSG_MAX"),
	IGNORED("DAPL_MCM_ALWAYS_PROXY"),
	IGNORED("DAPL_MCM_MFO"),
	IGNORED("DAPL_MCM_PORT_ID"),
	{ 0 },
};

static const struct dapl_setting *const tables[] = {
	datr_setting_table, dapl_setting_table, verbs_setting_table, soft_setting_table, ignored,
};

const struct dapl_setting *next_setting(const struct dapl_setting *setting)
{
	bool passed = !setting;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct dapl_setting *entry = tables[i]; entry->name; entry++) {
			if (passed)
				return entry;
			passed = entry == setting;
		}
	}
	return NULL;
}
