/* SPDX-License-Identifier: BSD-2-Clause */
/* The ofi provider's settings. The table in settings.c says what each means. */
#ifndef NET_SETTINGS_H
#define NET_SETTINGS_H

#include "base/settings.h"

struct net_settings {
	int64_t tcp_timeout_ms;
};

extern const struct dapl_setting net_setting_table[];

#endif
