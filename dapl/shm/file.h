/* SPDX-License-Identifier: BSD-2-Clause */
/* Nameless memory files, so that nothing is left behind however a process ends. */
#ifndef SHM_FILE_H
#define SHM_FILE_H

#include "base/util.h"

/* A larger file would raise SIGXFSZ. */
uint64_t shm_file_size_limit(void);

/* These set errno if they fail. */

/* A file that cannot change its size, or -1. */
int shm_file_create(const char *name, uint64_t size);
/* Whether a peer's file is so long, and will stay so. */
bool shm_file_is_sound(int file, uint64_t size);
/* Maps a file, or private memory if it is -1. A forked child does not inherit it. Or NULL. */
void *shm_map(int file, size_t size);

#endif
