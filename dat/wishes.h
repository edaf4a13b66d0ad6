/* SPDX-License-Identifier: BSD-2-Clause */
/* The adapters that the user has named to a program which will look for them in the list. */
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
