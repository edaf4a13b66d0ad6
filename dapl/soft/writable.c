/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether memory can be written. A device finds that out when it pins a region. Here a peer's write
 * is a store of our own, and one to a read-only page would end the process with SIGSEGV.
 */
#include "base/proc.h"
#include "soft/segments.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Up to this size it is quicker to fault the pages in than to read the list of mappings. */
#define POPULATE_LIMIT 65536

/* Not through the C library, where a program's memory hook could call back into us. */
static bool populate(uint64_t address, uint64_t length)
{
	uint64_t offset = address % (uint64_t)sysconf(_SC_PAGESIZE);

	return !syscall(SYS_madvise, dapl_pointer(address - offset), (size_t)(length + offset),
			MADV_POPULATE_WRITE);
}

struct range {
	uint64_t start, end;
	bool listed; /* some mapping was */
};

/* Takes what a writable mapping covers off the start of the range. Mappings come in order. */
static bool take_mapping(const char *line, void *context)
{
	struct range *unchecked = context;
	struct dapl_vma vma;

	unchecked->listed = true;
	if (!dapl_vma_parse(line, &vma) || vma.end <= unchecked->start)
		return true;
	if (vma.start > unchecked->start || !(vma.protection & PROT_WRITE))
		return false;
	unchecked->start = vma.end;
	return unchecked->start < unchecked->end;
}

bool soft_is_writable(uint64_t address, uint64_t length)
{
	struct range unchecked = { address, address + length, false };

	if (!length || (length <= POPULATE_LIMIT && populate(address, length)))
		return true;
	dapl_proc_read("/proc/self/maps", take_mapping, &unchecked);
	/* With no /proc, or once the main thread has exited, the consumer's word has to do. */
	return !unchecked.listed || unchecked.start >= unchecked.end;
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
