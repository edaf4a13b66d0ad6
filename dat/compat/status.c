/* SPDX-License-Identifier: BSD-2-Clause */
#include "status.h"

#define DAT12_NOT_IMPLEMENTED 0xffff0000U
#define DAT12_LAST_TYPE DAT_CONN_QUAL_UNAVAILABLE

/* DAT 2.0 inserted these subtypes, and so moved the later ones up. */
static const DAT_RETURN_SUBTYPE inserted[] = { DAT_INVALID_HANDLE_CSP,
					       DAT_INVALID_STATE_SRQ_SHUTDOWN };

static DAT_RETURN subtype_to_1_2(DAT_RETURN subtype)
{
	if (subtype == DAT_INVALID_STATE_SRQ_SHUTDOWN)
		subtype = DAT_INVALID_STATE_SRQ_ERROR;
	if (subtype == DAT_INVALID_HANDLE_CSP || subtype > DAT_THREAD_SAFETY_NOT_FOUND)
		return DAT_NO_SUBTYPE;
	return subtype - (subtype > inserted[0]) - (subtype > inserted[1]);
}

static DAT_RETURN subtype_to_2_0(DAT_RETURN subtype)
{
	for (size_t i = 0; i < ARRAY_SIZE(inserted); i++)
		subtype += subtype >= inserted[i];
	return DAPL_MIN(subtype, DAT_SUBTYPE_MASK);
}

/* The class bits are kept as they are, since programs compare some codes with ==. */
DAT_RETURN dat12_renumber(DAT_RETURN status)
{
	DAT_RETURN class = status & ~(DAT_TYPE_MASK | DAT_SUBTYPE_MASK);
	DAT_RETURN type = DAT_GET_TYPE(status);

	if (type == DAT_NOT_IMPLEMENTED)
		type = DAT12_NOT_IMPLEMENTED;
	else if (type > DAT12_LAST_TYPE)
		type = DAT_INTERNAL_ERROR;
	return class | type | subtype_to_1_2(DAT_GET_SUBTYPE(status));
}

DAT_RETURN dat12_without_argument(DAT_RETURN status, unsigned absent)
{
	DAT_RETURN subtype = DAT_GET_SUBTYPE(status);

	return subtype >= DAT_INVALID_ARG1 + absent && subtype <= DAT_INVALID_ARG10 ? status - 1
										    : status;
}

DAT12_CALL(strerror, DAT_RETURN value, const char **major_message, const char **minor_message)
{
	DAT_RETURN type = DAT_GET_TYPE(value);

	/* libdat2 has no name for this one either. */
	if (type > DAT12_LAST_TYPE && type != DAT_NOT_IMPLEMENTED)
		type = DAT_EXTENSION_BASE;
	return libdat2.strerror(type | subtype_to_2_0(DAT_GET_SUBTYPE(value)), major_message,
				minor_message);
}
