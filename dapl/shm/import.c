/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/import.h"

#include "shm/file.h"

#include <stdlib.h>
#include <sys/mman.h>

/* An eighth of the mappings that Linux allows a process by default. The rest are the program's. */
enum {
	MAX_IMPORTS = 8192
};

static atomic_int imports_in_process;

struct shm_imports *shm_imports_new(const struct shm_directory *directory, int file, bool own)
{
	struct shm_imports *imports = calloc(1, sizeof(*imports));

	if (imports) {
		imports->directory = directory;
		imports->file = file;
		imports->own = own;
	}
	return imports;
}

static void unmap(const struct shm_imports *imports, struct shm_import *import)
{
	if (import->offset && !imports->own) {
		shm_munmap(import->memory, import->size);
		imports_in_process--;
	}
	*import = (struct shm_import){ 0 };
}

void shm_imports_free(struct shm_imports *imports)
{
	for (unsigned i = 0; imports && i < imports->count; i++)
		unmap(imports, &imports->entries[i]);
	free(imports);
}

static void unmap_stale(struct shm_imports *imports)
{
	for (unsigned i = 0; i < imports->count; i++)
		if (imports->entries[i].offset != imports->directory->entries[i].offset)
			unmap(imports, &imports->entries[i]);
}

static unsigned char *map(const struct shm_imports *imports, const struct shm_import *import)
{
	if (imports->own)
		return dapl_pointer(import->start);
	if (imports_in_process >= MAX_IMPORTS)
		return NULL;

	unsigned char *memory = shm_mmap(NULL, import->size, PROT_READ | PROT_WRITE, MAP_SHARED,
					 imports->file, import->offset);

	if (memory) {
		shm_madvise(memory, import->size, MADV_DONTFORK);
		imports_in_process++;
	}
	return memory;
}

/* False if the entry is unused, is changing, or makes no sense. */
static bool read_entry(const struct shm_directory_entry *entry, struct shm_import *import)
{
	import->offset = entry->offset;
	import->start = entry->start;
	import->size = entry->end - import->start;
	return import->offset && import->offset == entry->offset &&
	       import->offset <= SHM_EXPORT_FILE_SIZE - SHM_EXPORT_STRIDE &&
	       import->size <= SHM_EXPORT_STRIDE && !(import->start % sizeof(uint64_t));
}

static unsigned char *use(struct shm_imports *imports, unsigned index, struct shm_import found)
{
	struct shm_import *import = &imports->entries[index];

	if (import->offset != found.offset || import->start != found.start ||
	    import->size != found.size) {
		unmap(imports, import);
		unmap_stale(imports);
		found.memory = map(imports, &found);
		if (!found.memory)
			return NULL;
		*import = found;
		imports->count = DAPL_MAX(imports->count, index + 1);
	}
	imports->last = index;
	return import->memory;
}

unsigned char *shm_import_search(struct shm_imports *imports, uint64_t address, uint32_t *length)
{
	unsigned count = imports->directory->count;

	for (unsigned i = 0; i < DAPL_MIN(count, SHM_EXPORTS); i++) {
		struct shm_import found = { 0 };

		if (!read_entry(&imports->directory->entries[i], &found))
			continue;
		if (found.start > address) {
			*length = DAPL_MIN(*length, found.start - address);
		} else if (address - found.start < found.size) {
			unsigned char *memory = use(imports, i, found);

			*length = DAPL_MIN(*length, found.size - (address - found.start));
			return memory ? memory + (address - found.start) : NULL;
		}
	}
	return NULL;
}
