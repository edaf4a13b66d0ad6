/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Selects DAT 1.2. Its headers share their text with those of DAT 2.0, so each of them includes
 * this one and then its namesake in <dat2/...>.
 */
#ifndef DAT_1_2_UDAT_CONFIG_H
#define DAT_1_2_UDAT_CONFIG_H

#ifdef DAT2_UDAT_CONFIG_H
#error "one source file cannot include the headers of both DAT 2.0 and DAT 1.2"
#endif

#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

#include <dat2/udat_config.h>

#endif
