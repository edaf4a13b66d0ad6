/* SPDX-License-Identifier: BSD-2-Clause */
/* Local memory regions. Nothing here takes the IA's lock: see lmr_fini() in provider.h. */
#include "common/api/api.h"

#include <string.h>

static struct dapl_lmr *lmr_from(DAT_HANDLE handle)
{
	return dapl_object_from(handle, DAT_HANDLE_TYPE_LMR);
}

static DAT_RETURN locate(struct dapl_ia *ia, DAT_MEM_TYPE type, const DAT_REGION_DESCRIPTION *where,
			 struct dapl_range *range)
{
	const struct dapl_lmr *under = NULL;

	switch (type) {
	case DAT_MEM_TYPE_VIRTUAL:
		range->address = (uintptr_t)where->for_va;
		break;
	case DAT_MEM_TYPE_SHARED_VIRTUAL:
		if (!where->for_shared_memory.shared_memory_id)
			return DAPL_BAD_ARG(3);
		range->address = (uintptr_t)where->for_shared_memory.virtual_address;
		break;
	case DAT_MEM_TYPE_LMR:
		under = dapl_object_of(ia, where->for_lmr_handle, DAT_HANDLE_TYPE_LMR);
		if (!under)
			return DAPL_BAD_HANDLE(LMR);
		range->address = under->range.address;
		range->length = under->range.length;
		break;
	default:
		return DAPL_UNSUPPORTED;
	}

	if (!range->length)
		return DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
	if (!range->address)
		return DAPL_BAD_ARG(3);
	return range->length > UINTPTR_MAX - range->address ? DAPL_BAD_ARG(4) : DAT_SUCCESS;
}

DAT_RETURN dapl_lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION where,
			   DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS rights,
			   DAT_VA_TYPE va_type, DAT_LMR_HANDLE *out, DAT_LMR_CONTEXT *local_key,
			   DAT_RMR_CONTEXT *remote_key, DAT_VLEN *registered_length,
			   DAT_VADDR *registered_address)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);
	struct dapl_pz *pz = dapl_object_of(ia, pz_handle, DAT_HANDLE_TYPE_PZ);
	struct dapl_range range = { .length = length,
				    .rights = rights,
				    .zero_based = va_type == DAT_VA_TYPE_ZB };

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (!pz)
		return DAPL_BAD_HANDLE(PZ);
	if (rights & ~DAPL_ALL_RIGHTS)
		return DAPL_BAD_ARG(6);
	if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB)
		return DAPL_BAD_ARG(7);
	if (range.zero_based && !ia->attr.zb_supported)
		return DAPL_UNSUPPORTED;
	if (!out)
		return DAPL_BAD_ARG(8);

	DAT_RETURN ret = locate(ia, type, &where, &range);

	if (ret != DAT_SUCCESS)
		return ret;

	struct dapl_lmr *lmr =
		dapl_object_new(ia, DAT_HANDLE_TYPE_LMR, sizeof(*lmr) + dapl_transport.lmr_size);

	if (!lmr)
		return DAPL_NO_MEMORY;
	lmr->pz = pz;
	lmr->range = range;
	lmr->type = type;
	lmr->description = where;
	if (type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
		memcpy(lmr->cookie, where.for_shared_memory.shared_memory_id, sizeof(lmr->cookie));
		lmr->description.for_shared_memory.shared_memory_id = &lmr->cookie;
	}

	ret = dapl_transport.lmr_init(lmr);
	if (ret != DAT_SUCCESS) {
		dapl_object_free(&lmr->obj);
		return ret;
	}
	pz->users++;

	if (local_key)
		*local_key = lmr->local_key;
	if (remote_key)
		*remote_key = lmr->remote_key;
	if (registered_length)
		*registered_length = range.length;
	if (registered_address)
		*registered_address = dapl_range_base(&range);
	*out = dapl_object_publish(&lmr->obj);
	return DAT_SUCCESS;
}

DAT_RETURN dapl_lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM *param)
{
	struct dapl_lmr *lmr = lmr_from(handle);

	if (!lmr)
		return DAPL_BAD_HANDLE(LMR);
	if (!param || mask & ~DAT_LMR_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_LMR_FIELD_ALL);
	*param = (DAT_LMR_PARAM){
		.ia_handle = dapl_ia_handle(lmr->obj.ia),
		.mem_type = lmr->type,
		.region_desc = lmr->description,
		.length = lmr->range.length,
		.pz_handle = lmr->pz,
		.mem_priv = lmr->range.rights,
		.va_type = lmr->range.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA,
		.lmr_context = lmr->local_key,
		.rmr_context = lmr->remote_key,
		.registered_size = lmr->range.length,
		.registered_address = dapl_range_base(&lmr->range),
	};
	return DAT_SUCCESS;
}

static void forget(struct dapl_lmr *lmr)
{
	lmr->pz->users--;
	dapl_object_free(&lmr->obj);
}

void dapl_lmr_destroy(struct dapl_lmr *lmr)
{
	dapl_transport.lmr_fini(lmr);
	forget(lmr);
}

DAT_RETURN dapl_lmr_free(DAT_LMR_HANDLE handle)
{
	struct dapl_lmr *lmr = lmr_from(handle);

	if (!lmr)
		return DAPL_BAD_HANDLE(LMR);

	dapl_catch_up(lmr->obj.ia, NULL);

	DAT_RETURN ret = lmr->windows ? DAPL_BAD_STATE(LMR_IN_USE) : dapl_transport.lmr_fini(lmr);

	if (ret == DAT_SUCCESS)
		forget(lmr);
	return ret;
}

/* Every transport is coherent with the caches, so this need only place arrivals, and order them. */
DAT_RETURN dapl_lmr_sync(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET *segments, DAT_VLEN count)
{
	static atomic_int barrier;

	if (!dapl_ia_from(ia))
		return DAPL_BAD_HANDLE(IA);
	if (count && !segments)
		return DAPL_BAD_ARG(2);
	dapl_catch_up(ia, NULL);
	barrier++;
	return DAT_SUCCESS;
}
