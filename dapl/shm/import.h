/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mapped regions, on the side that accesses them. A link maps each of its peer's exports when it
 * first needs it. All of this needs the link's copy lock.
 */
#ifndef SHM_IMPORT_H
#define SHM_IMPORT_H

#include "shm/wire.h"

/* Our mapping of one directory entry. It is good for as long as the entry has this offset. */
struct shm_import {
	uint64_t offset; /* 0 if nothing is mapped */
	uint64_t start, size;
	unsigned char *memory;
};

struct shm_imports {
	const struct shm_directory *directory;
	int file;
	bool own;       /* the peer is this process, so its addresses are ours */
	unsigned last;  /* the entry that was used last */
	unsigned count; /* nothing from here on is mapped */
	struct shm_import entries[SHM_EXPORTS];
};

/* Returns NULL if there is no memory. The directory and the file must outlast the result. */
struct shm_imports *shm_imports_new(const struct shm_directory *directory, int file, bool own);
/* Accepts NULL. */
void shm_imports_free(struct shm_imports *imports);

unsigned char *shm_import_search(struct shm_imports *imports, uint64_t address, uint32_t *length);

/*
 * Where the peer's `address` is mapped here, or NULL if it is not. Shortens `*length` to the bytes
 * for which that answer holds.
 */
DAPL_INLINE unsigned char *shm_import_find(struct shm_imports *imports, uint64_t address,
					   uint32_t *length)
{
	const struct shm_import *import = &imports->entries[imports->last];
	uint64_t at = address - import->start;

	if (unlikely(at >= import->size || *length > import->size - at ||
		     atomic_load(&imports->directory->entries[imports->last].offset) !=
			     import->offset))
		return shm_import_search(imports, address, length);
	return import->memory + at;
}

#endif
