/* SPDX-License-Identifier: BSD-2-Clause */
/* The ofi provider's settings. The table in settings.c says what each means. */
#ifndef OFI_SETTINGS_H
#define OFI_SETTINGS_H

#include "base/settings.h"

struct ofi_settings {
	int64_t tcp_timeout_ms;
};

extern const struct dapl_setting ofi_setting_table[];

#endif
