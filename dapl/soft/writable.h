/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether memory can be written. A device finds that out when it pins a region. Here a peer's write
 * is a store of our own, and one to a read-only page would end the process with SIGSEGV.
 */
#ifndef SOFT_WRITABLE_H
#define SOFT_WRITABLE_H

#include "base/util.h"

/* A descriptor through which to ask about one mapping, or -1 before Linux 6.11. */
int soft_maps_open(void);
/* Its cost does not depend on how many other mappings there are. It allocates nothing. */
bool soft_is_writable(int maps, uint64_t address, uint64_t length);

#endif
