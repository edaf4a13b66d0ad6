/* SPDX-License-Identifier: BSD-2-Clause */
/* Remote memory regions: windows on an LMR that are bound, and rebound, by posted requests. */
#include "common/api/api.h"

static struct dapl_rmr *rmr_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_RMR);
}

static DAT_RETURN create(DAT_PZ_HANDLE pz_handle, DAT_RMR_SCOPE scope, DAT_RMR_HANDLE *out)
{
	struct dapl_pz *pz = dapl_object_from(pz_handle, DAT_HANDLE_TYPE_PZ);

	if (!pz)
		return DAPL_BAD_HANDLE(PZ);
	if (!out)
		return DAPL_BAD_ARG(2);

	struct dapl_ia *ia = pz->obj.ia;

	if (!(scope == DAT_RMR_SCOPE_EP ? ia->port.ep_windows : ia->port.pz_windows))
		return DAPL_UNSUPPORTED;

	struct dapl_rmr *rmr =
		dapl_object_new(ia, DAT_HANDLE_TYPE_RMR, sizeof(*rmr) + dapl_transport.rmr_size);

	if (!rmr)
		return DAPL_NO_MEMORY;
	rmr->pz = pz;
	rmr->scope = scope;

	dapl_ia_lock(ia);
	DAT_RETURN ret = dapl_window_open(rmr);
	if (ret == DAT_SUCCESS) {
		pz->users++;
		*out = dapl_object_publish(&rmr->obj);
	} else {
		dapl_object_free(&rmr->obj);
	}
	dapl_ia_unlock(ia);
	return ret;
}

DAT_RETURN dapl_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *out)
{
	return create(pz, DAT_RMR_SCOPE_PZ, out);
}

DAT_RETURN dapl_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE *out)
{
	return create(pz, DAT_RMR_SCOPE_EP, out);
}

void dapl_rmr_destroy(struct dapl_rmr *rmr)
{
	dapl_window_close(rmr);
	rmr->pz->users--;
	dapl_object_free(&rmr->obj);
}

DAT_RETURN dapl_rmr_free(DAT_RMR_HANDLE handle)
{
	struct dapl_rmr *rmr = rmr_from(handle);

	if (!rmr)
		return DAPL_BAD_HANDLE(RMR);

	struct dapl_ia *ia = rmr->obj.ia;

	dapl_catch_up(ia, NULL);
	dapl_ia_lock(ia);
	dapl_rmr_destroy(rmr);
	dapl_ia_unlock(ia);
	return DAT_SUCCESS;
}

static DAT_RETURN check_window(const struct dapl_rmr *rmr, const struct dapl_lmr *lmr,
			       const DAT_LMR_TRIPLET *segment, struct dapl_range *range)
{
	const uint32_t writes = DAT_MEM_PRIV_REMOTE_WRITE_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

	if (!lmr)
		return DAPL_BAD_HANDLE(LMR);
	if (lmr->pz != rmr->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	if (!dapl_within(segment->virtual_address, segment->segment_length,
			 dapl_range_base(&lmr->range), lmr->range.length))
		return DAPL_BAD_ARG(3);
	if (range->rights & DAT_MEM_PRIV_REMOTE_READ_FLAG &&
	    !(lmr->range.rights & DAT_MEM_PRIV_LOCAL_READ_FLAG))
		return DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_READ);
	if (range->rights & writes && !(lmr->range.rights & DAT_MEM_PRIV_LOCAL_WRITE_FLAG))
		return DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE);
	if (range->zero_based && !rmr->obj.ia->attr.zb_supported)
		return DAPL_UNSUPPORTED;

	range->address =
		segment->virtual_address - dapl_range_base(&lmr->range) + lmr->range.address;
	range->length = segment->segment_length;
	return DAT_SUCCESS;
}

DAT_RETURN dapl_rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle,
			 const DAT_LMR_TRIPLET *segment, DAT_MEM_PRIV_FLAGS rights,
			 DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle, DAT_RMR_COOKIE cookie,
			 DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	struct dapl_rmr *rmr = rmr_from(handle);

	if (!rmr)
		return DAPL_BAD_HANDLE(RMR);

	struct dapl_ia *ia = rmr->obj.ia;
	struct dapl_ep *ep = dapl_object_of(ia, ep_handle, DAT_HANDLE_TYPE_EP);
	struct dapl_range range = { .rights = rights, .zero_based = va_type == DAT_VA_TYPE_ZB };
	struct dapl_lmr *lmr = NULL;
	DAT_RETURN ret = DAT_SUCCESS;

	if (!ep)
		return DAPL_BAD_HANDLE(EP);
	if (!segment)
		return DAPL_BAD_ARG(3);
	if (rights & ~DAPL_ALL_RIGHTS)
		return DAPL_BAD_ARG(4);
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return DAPL_BAD_ARG(5);
	if (ep->pz != rmr->pz)
		return DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_NO_SUBTYPE);
	if (!rmr->usable)
		return DAT_ERROR(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY_REGION);
	if (segment->segment_length) {
		lmr = dapl_object_of(ia, lmr_handle, DAT_HANDLE_TYPE_LMR);
		ret = check_window(rmr, lmr, segment, &range);
	}

	/* A write or an invalidation that has arrived was for the old binding. */
	dapl_catch_up(ia, NULL);
	dapl_lock(&ia->windows_lock);
	if (ret == DAT_SUCCESS && rmr->lmr && rmr->ep && rmr->ep != ep)
		ret = DAPL_BAD_STATE(LMR_IN_USE); /* it serves one connection at a time */
	dapl_unlock(&ia->windows_lock);

	DAT_RMR_CONTEXT key = 0;

	if (ret == DAT_SUCCESS)
		ret = dapl_post_bind(ep, rmr, lmr, &range, cookie, flags, &key);
	if (ret == DAT_SUCCESS && context)
		*context = key;
	return ret;
}

DAT_RETURN dapl_rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM *param)
{
	struct dapl_rmr *rmr = rmr_from(handle);

	if (!rmr)
		return DAPL_BAD_HANDLE(RMR);
	if (!param || mask & ~DAT_RMR_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_RMR_FIELD_ALL);

	struct dapl_ia *ia = rmr->obj.ia;

	dapl_catch_up(ia, NULL);
	*param = (DAT_RMR_PARAM){ .ia_handle = dapl_ia_handle(ia),
				  .pz_handle = rmr->pz,
				  .rmr_scope = rmr->scope };
	dapl_lock(&ia->windows_lock);
	if (rmr->lmr) {
		const struct dapl_range *region = &rmr->lmr->range;

		param->lmr_triplet =
			(DAT_LMR_TRIPLET){ rmr->range.address - region->address +
						   dapl_range_base(region),
					   (DAT_SEG_LENGTH)rmr->range.length, rmr->lmr->local_key };
		param->mem_priv = rmr->range.rights;
		param->rmr_context = rmr->context;
		param->va_type = rmr->range.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
	}
	dapl_unlock(&ia->windows_lock);
	return DAT_SUCCESS;
}
