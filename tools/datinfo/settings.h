/* SPDX-License-Identifier: BSD-2-Clause */
/* Every environment variable that the registry or a provider knows. */
#ifndef DATINFO_SETTINGS_H
#define DATINFO_SETTINGS_H

#include "base/settings.h"

/* The setting after this one, or the first if given NULL. NULL after the last. */
const struct dapl_setting *next_setting(const struct dapl_setting *setting);

#endif
