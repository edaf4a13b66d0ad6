/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection zones. */
#include "common/api/api.h"

DAT_RETURN dapl_pz_create(DAT_IA_HANDLE ia_handle, DAT_PZ_HANDLE *out)
{
	struct dapl_ia *ia = dapl_ia_from(ia_handle);

	if (!ia)
		return DAPL_BAD_HANDLE(IA);
	if (!out)
		return DAPL_BAD_ARG(2);

	struct dapl_pz *pz =
		dapl_object_new(ia, DAT_HANDLE_TYPE_PZ, sizeof(*pz) + dapl_transport.pz_size);

	if (!pz)
		return DAPL_NO_MEMORY;

	DAT_RETURN ret = dapl_transport.pz_init ? dapl_transport.pz_init(pz) : DAT_SUCCESS;

	if (ret == DAT_SUCCESS)
		*out = dapl_object_publish(&pz->obj);
	else
		dapl_object_free(&pz->obj);
	return ret;
}

DAT_RETURN dapl_pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM *param)
{
	struct dapl_pz *pz = dapl_object_from(handle, DAT_HANDLE_TYPE_PZ);

	if (!pz)
		return DAPL_BAD_HANDLE(PZ);
	if (!param || mask & ~DAT_PZ_FIELD_ALL)
		return dapl_unusable_query(mask, DAT_PZ_FIELD_ALL);
	param->ia_handle = dapl_ia_handle(pz->obj.ia);
	return DAT_SUCCESS;
}

void dapl_pz_destroy(struct dapl_pz *pz)
{
	if (dapl_transport.pz_fini)
		dapl_transport.pz_fini(pz);
	dapl_object_free(&pz->obj);
}

DAT_RETURN dapl_pz_free(DAT_PZ_HANDLE handle)
{
	struct dapl_pz *pz = dapl_object_from(handle, DAT_HANDLE_TYPE_PZ);

	if (!pz)
		return DAPL_BAD_HANDLE(PZ);
	if (pz->users)
		return DAPL_BAD_STATE(PZ_IN_USE);
	dapl_pz_destroy(pz);
	return DAT_SUCCESS;
}
