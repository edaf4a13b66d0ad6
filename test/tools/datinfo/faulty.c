/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded into datinfo, this gives an adapter three faults that --check must find and survive. */
#include <dat2/udat.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

/* Takes all of a send from its first segment, as some drivers do with inline data. */
DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *segments,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	__typeof__(dat_ep_post_send) *post = dlsym(RTLD_NEXT, "dat_ep_post_send");

	for (DAT_COUNT i = 1; i < count; i++)
		segments[i].virtual_address = segments[0].virtual_address;
	return post(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep,
			  DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
{
	(void)ia, (void)qualifier, (void)ep, (void)evd;
	*rsp = DAT_HANDLE_NULL;
	fputs("faulty: last words\n", stderr);
	raise(SIGKILL);
	return DAT_SUCCESS;
}

/* The advertised depth of an SRQ is refused. */
DAT_RETURN dat_srq_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_SRQ_ATTR *attr,
			  DAT_SRQ_HANDLE *srq)
{
	__typeof__(dat_srq_create) *create = dlsym(RTLD_NEXT, "dat_srq_create");

	if (attr->max_recv_dtos > 1000)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_DEVICE;
	return create(ia, pz, attr, srq);
}
