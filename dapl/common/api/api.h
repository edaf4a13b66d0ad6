/* SPDX-License-Identifier: BSD-2-Clause */
/* The core's top layer: the calls that reach across objects, and the library's entry points. */
#ifndef DAPL_API_H
#define DAPL_API_H

#include "common/conn/conn.h"

#include <stdio.h>

/* entry.c */

const struct dapl_entry *dapl_entry_find(const char *name);

/* handle.c */

/* The table for invalid handles: `calls`, plus one line if a fork is the likely cause. */
const DAT_PROVIDER *dapl_stale_table(const DAT_PROVIDER *calls);
void dapl_handles_inherited(void);

/* ia.c: an open for dat_ia_query() alone */

DAT_RETURN dapl_ia_open_query(const char *name, DAT_IA_HANDLE *out);
DAT_RETURN dapl_ia_close_query(DAT_IA_HANDLE handle);

/* ia_query.c: what the provider's open starts from, and what follows from its answers */

void dapl_ia_preset_attrs(struct dapl_ia *ia);
void dapl_ia_finish_attrs(struct dapl_ia *ia);

/* fork.c */

void dapl_fork_install_handlers(void);
/* Between these two, a fork leaves the child with the adapter's handles invalid. */
void dapl_fork_guard(struct dapl_ia *ia);
void dapl_fork_unguard(struct dapl_ia *ia);

/* pz.c, lmr.c and rmr.c */

void dapl_pz_destroy(struct dapl_pz *pz);
void dapl_lmr_destroy(struct dapl_lmr *lmr);
void dapl_rmr_destroy(struct dapl_rmr *rmr);

/* post.c: the posts that have no slot in DAT_PROVIDER */

DAT_RETURN dapl_post_atomic(DAT_EP_HANDLE handle, DAT_IB_DTOS operation, uint64_t operand,
			    uint64_t swap, const DAT_LMR_TRIPLET *result, DAT_DTO_COOKIE cookie,
			    const DAT_RMR_TRIPLET *remote, DAT_COMPLETION_FLAGS flags);
DAT_RETURN dapl_post_write_immediate(DAT_EP_HANDLE handle, DAT_COUNT count,
				     const DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
				     const DAT_RMR_TRIPLET *remote, uint32_t immediate,
				     DAT_COMPLETION_FLAGS flags);
DAT_RETURN dapl_post_datagram(DAT_EP_HANDLE handle, DAT_COUNT count, const DAT_LMR_TRIPLET *iov,
			      const DAT_IB_ADDR_HANDLE *to, DAT_DTO_COOKIE cookie,
			      DAT_COMPLETION_FLAGS flags);

/* Stores the new key, unless this unbinds or is flushed at once. */
DAT_RETURN dapl_post_bind(struct dapl_ep *ep, struct dapl_rmr *rmr, struct dapl_lmr *lmr,
			  const struct dapl_range *range, DAT_RMR_COOKIE cookie,
			  DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT *key);

/* status.c and status_report.c: answering `datinfo --pid`. All need the IA locked. */

/* An adapter works without this, so a failure is only logged. */
void dapl_status_open(struct dapl_ia *ia);
void dapl_status_close(struct dapl_ia *ia);
void dapl_status_report(struct dapl_ia *ia, FILE *out);

#endif
