/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The LMRs that were made through this library, by IA and context. DAT 2.0's dat_rmr_bind() needs
 * an LMR's handle, where a DAT 1.2 program gives only its context.
 *
 * Programs free LMRs from inside malloc hooks, so nothing here calls free(), and malloc() is called
 * only when no lock is held.
 */
#ifndef DAT_COMPAT_REGIONS_H
#define DAT_COMPAT_REGIONS_H

#include "base/util.h"

/* Returns false if memory runs out. */
bool dat12_regions_add(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr);
void dat12_regions_remove(DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr);
void dat12_regions_remove_all(DAT_IA_HANDLE ia);

/* Returns a null handle if there is no such LMR. */
DAT_LMR_HANDLE dat12_regions_find(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context);

#endif
