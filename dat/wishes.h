/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A wish is an adapter's name that the user has given to a DAT 1.2 program. Such a program opens
 * only what dat_registry_list_providers() shows, so the list must include it.
 */
#ifndef DAT_WISHES_H
#define DAT_WISHES_H

#include "catalog.h"

typedef void datr_wish_fn(void *context, const char *name);

/*
 * Visits each name in Open MPI's btl_udapl_if_include, and each word of the command line that is
 * a name in the catalog. A name may come more than once.
 */
void datr_each_wish(const struct datr_catalog *catalog, datr_wish_fn *visit, void *context);

#endif
