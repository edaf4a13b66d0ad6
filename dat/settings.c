/* SPDX-License-Identifier: BSD-2-Clause */
#include "dat/settings.h"

#define FIELD(name) offsetof(struct datr_settings, name)

/* The last three columns are the default, the minimum and the maximum. */
const struct dapl_setting datr_setting_table[] = {
	{ "DAT_OVERRIDE", DAPL_SETTING_TEXT, FIELD(override), "registry",
	  "The dat.conf to read, in place of the search path and of discovery", 0, 0, 0 },
	{ "DAT_ADAPTER", DAPL_SETTING_TEXT, FIELD(adapter), "registry",
	  "The adapter to open, whatever name a program asks for", 0, 0, 0 },
	{ "DAT_DISCOVER", DAPL_SETTING_CHOICE, FIELD(discover), "registry",
	  "List the devices present that dat.conf does not name", 1, 0, 1 },
	{ "DAT_DBG_TYPE", DAPL_SETTING_TUNING, FIELD(registry_log_mask), "registry",
	  "What the registry logs: 1 errors, 2 general, 4 dat.conf, 8 loading providers", 0x1,
	  INT32_MIN, UINT32_MAX },
	{ "DAT_DBG_DEST", DAPL_SETTING_TUNING, FIELD(registry_log_to), "registry",
	  "Where the registry logs: 1 standard error, 2 syslog, 3 both", 1, 0, 3 },
	{ "DAPL_TCP_INTERFACE", DAPL_SETTING_TEXT, FIELD(tcp_interface), "registry",
	  "The interface, address or subnet of the discovered TCP adapters, or a list of them", 0,
	  0, 0 },
	{ 0 },
};
