/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric is loaded by the first open, not linked: some builds take half a second to load, and
 * install signal handlers. All but these few of its calls are inline.
 */
#ifndef OFI_LIBRARY_H
#define OFI_LIBRARY_H

#include "base/util.h" /* first, or libfabric defines container_of */

#include <errno.h>
#include <rdma/fabric.h>

/* The interface that we ask for, which later releases go on serving. */
#define OFI_API FI_VERSION(1, 17)

struct ofi_library {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
};

/* A lack of descriptors comes back under other names. Clear errno before the call. */
static inline int ofi_cause(int error)
{
	return error && (errno == EMFILE || errno == ENFILE) ? -errno : error;
}

/* NULL if it cannot be loaded, which has been logged. */
const struct ofi_library *ofi_library(void);

#endif
