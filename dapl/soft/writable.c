/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether memory can be written. A device finds that out when it pins a region. Here a peer's write
 * is a store of our own, and one to a read-only page would end the process with SIGSEGV.
 *
 * The system calls are made directly, so that they are neither cancellation points nor seen by a
 * program's memory hooks.
 */
#include "soft/segments.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	/* Up to this size it is quicker to fault the pages in than to read the list of mappings. */
	POPULATE_LIMIT = 65536,
	/* Enough of a line of that list for "START-END rwxp". */
	LINE_START = 40,
};

static bool populate(uint64_t address, uint64_t length)
{
	uint64_t offset = address % (uint64_t)sysconf(_SC_PAGESIZE);

	return !syscall(SYS_madvise, dapl_pointer(address - offset), (size_t)(length + offset),
			MADV_POPULATE_WRITE);
}

/* Moves *from past the mapping on this line, if that holds it. False if it cannot be written. */
static bool pass_mapping(const char *line, uint64_t *from)
{
	char *rest = NULL;
	uint64_t start = strtoull(line, &rest, 16);
	uint64_t end = strtoull(rest + 1, &rest, 16);

	if (end <= *from)
		return true;
	if (start > *from || rest[2] != 'w')
		return false;
	*from = end;
	return true;
}

static bool is_mapped_writable(uint64_t from, uint64_t end)
{
	long maps = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char buffer[2048];
	char line[LINE_START + 1] = "";
	size_t used = 0;
	bool writable = true;
	bool listed = false;

	for (long size; maps >= 0 && writable && from < end &&
			(size = syscall(SYS_read, maps, buffer, sizeof(buffer))) > 0;) {
		listed = true;
		for (long i = 0; i < size && writable && from < end; i++) {
			if (buffer[i] == '\n') {
				writable = pass_mapping(line, &from);
				used = 0;
			} else if (used < LINE_START) {
				line[used++] = buffer[i];
			}
		}
	}
	if (maps >= 0)
		syscall(SYS_close, maps);
	/* Where there is no list to read, the consumer's word has to do. */
	return !listed || from >= end;
}

bool soft_is_writable(uint64_t address, uint64_t length)
{
	return !length || (length <= POPULATE_LIMIT && populate(address, length)) ||
	       is_mapped_writable(address, address + length);
}

DAPL_COLD unsigned char *soft_segment_if_writable(const struct soft_access *access,
						  const DAT_LMR_TRIPLET *segment, uint32_t rights)
{
	uint64_t address = soft_key_resolve(access->keys, access->count, segment->lmr_context,
					    access->by, segment->virtual_address,
					    segment->segment_length, SOFT_IF_WRITABLE(rights));

	return address && soft_is_writable(address, segment->segment_length) ? dapl_pointer(address)
									     : NULL;
}
