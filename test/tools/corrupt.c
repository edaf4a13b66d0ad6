/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded into a tool, this changes the first byte of each RDMA write, as a bad fabric might. */
#include <dat2/udat.h>
#include <dlfcn.h>

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
				  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
				  DAT_COMPLETION_FLAGS flags)
{
	__typeof__(dat_ep_post_rdma_write) *post = dlsym(RTLD_NEXT, "dat_ep_post_rdma_write");

	*(char *)(uintptr_t)segments->virtual_address = '?';
	return post(ep, count, segments, cookie, remote, flags);
}
