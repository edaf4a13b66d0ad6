/* SPDX-License-Identifier: BSD-2-Clause */
/* The fixed part of the program that abi.awk writes for DAT 2.0. */
#ifndef TEST_REGISTRY_ABI_H
#define TEST_REGISTRY_ABI_H

#include "abi_check.h"

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

#define BAD(subtype) (DAT_CLASS_ERROR | DAT_INVALID_HANDLE | (subtype))

static DAT_PROVIDER table = { .device_name = "table" };
static DAT_PROVIDER *object = &table;

static DAT_RETURN operation_of(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	return op;
}

static DAT_RETURN slot_open(char *name, DAT_COUNT length, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	*ia = &object;
	return DAT_SUCCESS;
}

static DAT_RETURN slot_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	return ia == &object ? DAT_SUCCESS : DAT_ABORT;
}

static DAT_RETURN slot_related(DAT_IA_HANDLE ia, char *name, DAT_BOOLEAN *related)
{
	return strlen(name);
}

static DAT_RETURN slot_ia_query(DAT_IA_HANDLE, DAT_EVD_HANDLE *, DAT_IA_ATTR_MASK, DAT_IA_ATTR *,
				DAT_PROVIDER_ATTR_MASK, DAT_PROVIDER_ATTR *);

static DAT_IA_HANDLE open_table(void)
{
	DAT_PROVIDER_INFO info = { "table", 2, 0, DAT_FALSE };
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia = DAT_HANDLE_NULL;

	table.ia_open_func = slot_open;
	table.ia_close_func = slot_close;
	table.ia_query_func = slot_ia_query;
	table.ia_ha_related_func = slot_related;
	CHECK(dat_registry_add_provider(&table, &info) == DAT_SUCCESS);
	CHECK(dat_ia_open("table", 1, &evd, &ia) == DAT_SUCCESS);
	return ia;
}

static int finish(DAT_IA_HANDLE ia)
{
	/* uDAPL 2.1's forms of these two do not compile. */
	CHECK(DAT_IA_HA_RELATED(&object, "four", NULL) == 4);
	CHECK(DAT_IA_FIELD_IA_MAX_DTO_PER_OP & DAT_IA_FIELD_ALL);

	CHECK(dat_ia_close(ia, DAT_CLOSE_DEFAULT) == DAT_SUCCESS);
	return verdict();
}

#endif
