/* SPDX-License-Identifier: BSD-2-Clause */
#include "soft/writable.h"

#include <linux/futex.h>
#include <sys/ioctl.h>

/* The start of the kernel's struct procmap_query, which takes any size from this one up. */
struct mapping {
	uint64_t size, query_flags, query_address;
	uint64_t start, end, flags;
};

#define QUERY_MAPPING _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, 104)
#define MAPPING_WRITABLE 2

/* Where the writable mapping that holds this address ends, or 0. */
static uint64_t writable_until(int maps, uint64_t address)
{
	struct mapping mapping = { sizeof(mapping), MAPPING_WRITABLE, address, 0, 0, 0 };

	return ioctl(maps, QUERY_MAPPING, &mapping) ? 0 : mapping.end;
}

int soft_maps_open(void)
{
	int maps = dapl_descriptor(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));

	if (maps < 0 || writable_until(maps, (uintptr_t)&errno))
		return maps;
	dapl_close(maps);
	return -1;
}

/*
 * Has the kernel fault each page in for writing, as it does for a device. It does that for a range
 * since Linux 5.14, and always for a futex to which it is to add 0. Neither goes through the C
 * library, where a program's memory hook could call back into us.
 */
static bool fault_in(uint64_t address, uint64_t end)
{
	uint64_t page = (uint64_t)getpagesize();

	address -= address % page;
	if (!syscall(SYS_madvise, address, (size_t)(end - address), MADV_POPULATE_WRITE))
		return true;
	for (uint32_t nobody = 0; address < end; address += page)
		if (syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address,
			    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) < 0)
			return false;
	return true;
}

bool soft_is_writable(int maps, uint64_t address, uint64_t length)
{
	uint64_t end = address + length;

	if (maps < 0)
		return !length || fault_in(address, end);
	while (address && address < end)
		address = writable_until(maps, address);
	return address;
}
