/* SPDX-License-Identifier: BSD-2-Clause */
/* What a key allows. A key is an index into a table, plus a generation. */
#ifndef SOFT_GRANT_H
#define SOFT_GRANT_H

#include "base/util.h"

#define SOFT_KEY_INDEX_BITS 18
#define SOFT_KEY_COUNT (1U << SOFT_KEY_INDEX_BITS)

/* Through which endpoint an access comes: the ids of its PZ and of itself. */
struct soft_accessor {
	uint32_t zone, scope;
};

struct soft_grant {
	struct soft_accessor to; /* a scope of 0 is any endpoint of the zone */
	uint32_t rights;         /* only a region's include local read; a window's do not */
	uint32_t key;
	uint64_t base, length; /* as transfers name it */
	uint64_t address;      /* where that is in the owner's memory */
};

/* The owner's address for an access that the grant allows, or else 0. */
DAPL_INLINE uint64_t soft_grant_resolve(const struct soft_grant *grant, struct soft_accessor by,
					const DAT_LMR_TRIPLET *range, uint32_t right)
{
	if (unlikely(grant->key != range->lmr_context || !(grant->rights & right) ||
		     grant->to.zone != by.zone ||
		     (grant->to.scope && grant->to.scope != by.scope) ||
		     !dapl_within(range->virtual_address, range->segment_length, grant->base,
				  grant->length)))
		return 0;
	return grant->address + (range->virtual_address - grant->base);
}

#endif
