/* SPDX-License-Identifier: BSD-2-Clause */
#include "net/settings.h"

#define FIELD(name) offsetof(struct net_settings, name)

/* The last three columns are the default, the minimum and the maximum. */
const struct dapl_setting net_setting_table[] = {
	{ "DAPL_TCP_TIMEOUT_MS", DAPL_SETTING_TUNING, FIELD(tcp_timeout_ms), "ofi",
	  "Milliseconds that a peer may stay silent with work outstanding", 30000, 100, 86400000 },
	{ 0 },
};
