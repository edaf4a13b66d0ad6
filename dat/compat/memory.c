/* SPDX-License-Identifier: BSD-2-Clause */
/* LMRs and RMRs. DAT 1.2 addresses both by virtual address only. */
#include "regions.h"
#include "status.h"
#include "triplet.h"

struct dat12_lmr_param {
	DAT_IA_HANDLE ia_handle;
	DAT_MEM_TYPE mem_type;
	DAT_REGION_DESCRIPTION region_desc;
	DAT_VLEN length;
	DAT_PZ_HANDLE pz_handle;
	DAT_MEM_PRIV_FLAGS mem_priv;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
	DAT_VLEN registered_size;
	DAT_VADDR registered_address;
};

struct dat12_rmr_param {
	DAT_IA_HANDLE ia_handle;
	DAT_PZ_HANDLE pz_handle;
	struct dat12_triplet lmr_triplet;
	DAT_MEM_PRIV_FLAGS mem_priv;
	DAT_RMR_CONTEXT rmr_context;
};

enum {
	DAT12_LMR_FIELD_ALL = 0x3ff,
	DAT12_RMR_FIELD_ALL = 0x1f,
};

/* The places of the arguments that only DAT 2.0 has. */
enum {
	LMR_CREATE_VA_TYPE = 7,
	RMR_BIND_LMR = 2,
	RMR_BIND_VA_TYPE = 5,
};

DAT12_CALL(lmr_create, DAT_IA_HANDLE ia, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION where,
	   DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS rights, DAT_LMR_HANDLE *lmr,
	   DAT_LMR_CONTEXT *lmr_context, DAT_RMR_CONTEXT *rmr_context, DAT_VLEN *registered_length,
	   DAT_VADDR *registered_address)
{
	DAT_LMR_CONTEXT context = 0;
	DAT_RETURN ret =
		libdat2.lmr_create(ia, type, where, length, pz, rights, DAT_VA_TYPE_VA, lmr,
				   &context, rmr_context, registered_length, registered_address);

	if (ret == DAT_SUCCESS && !dat12_regions_add(ia, context, *lmr)) {
		libdat2.lmr_free(*lmr);
		*lmr = DAT_HANDLE_NULL;
		ret = DAPL_NO_MEMORY;
	}
	if (ret == DAT_SUCCESS && lmr_context)
		*lmr_context = context;
	return dat12_status(dat12_without_argument(ret, LMR_CREATE_VA_TYPE));
}

DAT12_CALL(lmr_free, DAT_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM param = { 0 };

	/* If the query fails, so will the free. */
	libdat2.lmr_query(lmr, DAT_LMR_FIELD_LMR_CONTEXT, &param);

	DAT_RETURN ret = libdat2.lmr_free(lmr);

	if (ret == DAT_SUCCESS)
		dat12_regions_remove(param.lmr_context, lmr);
	return dat12_status(ret);
}

DAT12_CALL(lmr_query, DAT_LMR_HANDLE lmr, unsigned mask, struct dat12_lmr_param *out)
{
	DAT_LMR_PARAM param = { 0 };

	mask = (unsigned)dat12_mask(mask, DAT12_LMR_FIELD_ALL, DAT_LMR_FIELD_VA_TYPE, 1);

	DAT_RETURN ret = libdat2.lmr_query(lmr, mask, out ? &param : NULL);

	if (ret == DAT_SUCCESS && out)
		*out = (struct dat12_lmr_param){ .ia_handle = param.ia_handle,
						 .mem_type = param.mem_type,
						 .region_desc = param.region_desc,
						 .length = param.length,
						 .pz_handle = param.pz_handle,
						 .mem_priv = param.mem_priv,
						 .lmr_context = param.lmr_context,
						 .rmr_context = param.rmr_context,
						 .registered_size = param.registered_size,
						 .registered_address = param.registered_address };
	return dat12_status(ret);
}

DAT12_CALL(rmr_query, DAT_RMR_HANDLE rmr, unsigned mask, struct dat12_rmr_param *out)
{
	DAT_RMR_PARAM param = { 0 };

	mask = (unsigned)dat12_mask(mask, DAT12_RMR_FIELD_ALL, DAT_RMR_FIELD_RMR_SCOPE, 2);

	DAT_RETURN ret = libdat2.rmr_query(rmr, mask, out ? &param : NULL);

	if (ret == DAT_SUCCESS && out)
		*out = (struct dat12_rmr_param){
			.ia_handle = param.ia_handle,
			.pz_handle = param.pz_handle,
			.lmr_triplet = { .context = param.lmr_triplet.lmr_context,
					 .address = param.lmr_triplet.virtual_address,
					 .length = param.lmr_triplet.segment_length },
			.mem_priv = param.mem_priv,
			.rmr_context = param.rmr_context,
		};
	return dat12_status(ret);
}

/* Translates the segment of a bind, and finds its LMR. An empty segment unbinds, and has none. */
static DAT_RETURN find_window(DAT_RMR_HANDLE rmr, const struct dat12_triplet *given,
			      DAT_LMR_TRIPLET *segment, DAT_LMR_HANDLE *lmr)
{
	DAT_RMR_PARAM param;
	DAT_RETURN ret = libdat2.rmr_query(rmr, DAT_RMR_FIELD_IA_HANDLE, &param);

	if (ret != DAT_SUCCESS)
		return ret;
	if (!given)
		return DAPL_BAD_ARG(2);
	if (!dat12_segment(segment, given))
		return DAT12_TOO_LONG;
	*lmr = dat12_regions_find(param.ia_handle, given->context);
	return *lmr || !given->length ? DAT_SUCCESS : DAPL_BAD_ARG(2);
}

DAT12_CALL(rmr_bind, DAT_RMR_HANDLE rmr, const struct dat12_triplet *given,
	   DAT_MEM_PRIV_FLAGS rights, DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie,
	   DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *context)
{
	DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
	DAT_LMR_TRIPLET segment;
	DAT_RETURN ret = find_window(rmr, given, &segment, &lmr);

	if (ret != DAT_SUCCESS)
		return dat12_status(ret);
	ret = libdat2.rmr_bind(rmr, lmr, &segment, rights, DAT_VA_TYPE_VA, ep, cookie, flags,
			       context);
	ret = dat12_without_argument(ret, RMR_BIND_VA_TYPE);
	return dat12_status(dat12_without_argument(ret, RMR_BIND_LMR));
}
