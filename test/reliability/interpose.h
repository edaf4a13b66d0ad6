/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stands between the DAT libraries and the allocator, the system and rdma-core. Calls that pass go
 * to the real thing. Only calls made by the registry and the providers are failed or counted.
 */
#ifndef RELIABILITY_INTERPOSE_H
#define RELIABILITY_INTERPOSE_H

#include <stdbool.h>

/* Finds the libraries, which must be loaded by now, and starts to count their blocks. */
void interpose_start(void);

/* Starts a trial, in which one call that has not failed before fails as if memory had run out. */
void start_failing(void);
void stop_failing(void);
/* The name of the call that failed since then, or NULL. */
const char *failed_call(void);

/* Blocks that they allocated since the start and have not freed, handles excepted. */
int live_blocks(void);

/* If set, runs at every malloc and free in the process, but not from within itself. */
extern void (*_Atomic allocator_hook)(void);
/* If set, runs after every connect() in the process. It must leave errno alone. */
extern void (*_Atomic connect_hook)(void);

#endif
