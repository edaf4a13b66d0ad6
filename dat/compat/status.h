/* SPDX-License-Identifier: BSD-2-Clause */
/* Return codes. Everything here works with DAT 2.0's numbers, and translates them last. */
#ifndef DAT_COMPAT_STATUS_H
#define DAT_COMPAT_STATUS_H

#include "libdat2.h"

DAT_RETURN dat12_renumber(DAT_RETURN status);

/* Success and an empty queue, which the data path returns all the time, are the same in both. */
DAPL_INLINE DAT_RETURN dat12_status(DAT_RETURN status)
{
	if (likely(status == DAT_SUCCESS || (status & ~DAT_CLASS_ERROR) == DAT_QUEUE_EMPTY))
		return status;
	return dat12_renumber(status);
}

/* Makes DAT_INVALID_ARGn count as it would if the call had no argument number `absent`. */
DAT_RETURN dat12_without_argument(DAT_RETURN status, unsigned absent);

#endif
