/* SPDX-License-Identifier: BSD-2-Clause */
/* The software provider, with shared memory alone. */
#include "soft/soft.h"

const enum soft_reach soft_default_reach = SOFT_LOCAL;
const struct dapl_cm dapl_cm = { .name = "shm", SOFT_CM_ENTRIES };
