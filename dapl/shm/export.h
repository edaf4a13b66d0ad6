/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mapped regions, on the side that owns the memory (DAPL_SHM_MAP=1).
 *
 * To export a run of pages is to copy it into the process's export file, and to map that part of
 * the file in its place. Peers find the run in the file's directory, map it too, and then reach it
 * with ordinary instructions: see import.h. Keys are checked just as before.
 *
 * A store that falls between the copy and the mapping would be lost. So pages change their backing
 * only while no other region covers them, when no transfer can be using them.
 *
 * One mutex guards all of this, for all adapters. Nothing is allocated under it.
 */
#ifndef SHM_EXPORT_H
#define SHM_EXPORT_H

#include "base/list.h"

/* The pages that a registered region touches. */
struct shm_region {
	struct dapl_list entry;
	uint64_t start, end;
};

/* For each adapter that maps regions. Returns the export file, or -1 with errno. */
int shm_exports_open(void);
void shm_exports_close(void);

/*
 * Call this for every region, before its key exists. If `remote`, it exports the whole pages inside
 * the region, as far as it can. The rest are reached as if nothing were mapped.
 */
void shm_region_add(struct shm_region *region, uint64_t address, uint64_t length, bool remote);
/* Call this once the key is revoked. Pages that no region covers become private again. */
void shm_region_remove(struct shm_region *region);

/* Makes these pages private at once, to take them from a peer that is stopped while using them. */
void shm_exports_withdraw(uint64_t address, uint64_t length);

#endif
