/* SPDX-License-Identifier: BSD-2-Clause */
/* Segments. DAT 1.2 gives them 64-bit lengths, where DAT 2.0 and the devices have 32. */
#ifndef DAT_COMPAT_TRIPLET_H
#define DAT_COMPAT_TRIPLET_H

#include "libdat2.h"

/* Lists are translated on the stack. No provider of ours takes more than half as many. */
#define DAT12_MAX_SEGMENTS 64

#define DAT12_TOO_LONG DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)

/* Local and remote triplets have the same layout. */
struct dat12_triplet {
	DAT_UINT32 context;
	DAT_UINT32 pad;
	DAT_VADDR address;
	DAT_VLEN length;
};

/* Returns false if the segment is too long for DAT 2.0. */
DAPL_INLINE bool dat12_segment(DAT_LMR_TRIPLET *to, const struct dat12_triplet *from)
{
	*to = (DAT_LMR_TRIPLET){ .virtual_address = from->address,
				 .segment_length = (DAT_SEG_LENGTH)from->length,
				 .lmr_context = from->context };
	return from->length <= UINT32_MAX;
}

#endif
