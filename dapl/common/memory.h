/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection zones, and the regions and windows in them. */
#ifndef DAPL_MEMORY_H
#define DAPL_MEMORY_H

#include "common/object/object.h"

#include <dat2/dat_ib_extensions.h>

#define DAPL_REMOTE_RIGHTS                                                                         \
	(DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG |                          \
	 DAT_IB_MEM_PRIV_REMOTE_ATOMIC)
#define DAPL_ALL_RIGHTS (DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC)

struct dapl_ep;
struct dapl_work;

struct dapl_pz {
	struct dapl_object obj;
	atomic_int users;
	DAPL_TRANSPORT_STATE;
};

/* A stretch of this process's memory, and what may be done to it. */
struct dapl_range {
	uint64_t address;
	uint64_t length;
	uint32_t rights; /* DAT_MEM_PRIV_FLAGS */
	bool zero_based; /* named by offset, not by address */
};

struct dapl_lmr {
	struct dapl_object obj;
	struct dapl_pz *pz;
	struct dapl_range range; /* local read is granted whatever this says: programs rely on it */
	uint32_t local_key, remote_key;
	atomic_int windows;
	DAT_MEM_TYPE type;
	DAT_REGION_DESCRIPTION description;
	char cookie[DAT_LMR_COOKIE_SIZE];
	DAPL_TRANSPORT_STATE;
};

struct dapl_rmr {
	struct dapl_object obj;
	struct dapl_pz *pz;
	DAT_RMR_SCOPE scope;
	bool usable;  /* rmr_init() has succeeded */
	uint32_t key; /* the transport's, set as a bind is posted */

	/* The binding last posted, under ia->windows_lock. Unbound if `lmr` is NULL. */
	struct dapl_list link;
	struct dapl_lmr *lmr;
	struct dapl_ep *ep; /* with DAT_RMR_SCOPE_EP */
	struct dapl_range range;
	uint32_t context;
	DAPL_TRANSPORT_STATE;
};

/* The address by which transfers name the start of a range. */
static inline uint64_t dapl_range_base(const struct dapl_range *range)
{
	return range->zero_based ? 0 : range->address;
}

/* Whether [address, address + length) lies in [base, base + size), without overflow. */
static inline bool dapl_within(uint64_t address, uint64_t length, uint64_t base, uint64_t size)
{
	return address >= base && length <= size && address - base <= size - length;
}

void dapl_pz_destroy(struct dapl_pz *pz);
void dapl_lmr_destroy(struct dapl_lmr *lmr);
void dapl_rmr_destroy(struct dapl_rmr *rmr);

/* With the IA locked: unbinds the windows that are tied to a connection that is ending. */
void dapl_rmr_unbind_all(struct dapl_ep *ep);
/* Records the binding of a bind that the transport has taken. */
void dapl_rmr_note_bind(const struct dapl_work *work);
/* The peer has invalidated this context. */
void dapl_rmr_invalidated(struct dapl_ep *ep, uint32_t context);
/* The local segment behind part of a bound window, for an RDMA read to fill. */
DAT_RETURN dapl_rmr_as_sink(struct dapl_ep *ep, const DAT_RMR_TRIPLET *window,
			    DAT_LMR_TRIPLET *segment);

#endif
