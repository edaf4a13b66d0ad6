/* SPDX-License-Identifier: BSD-2-Clause */
/* A shared receive queue. Its receives finish in any order, so its slots are a pool, not a ring. */
#ifndef DAPL_SRQ_H
#define DAPL_SRQ_H

#include "common/service.h"
#include "common/work.h"

struct dapl_srq_chunk;

struct dapl_srq {
	struct dapl_object obj;
	struct dapl_pz *pz;
	DAT_COUNT max_segments;
	int users; /* under the IA's lock */

	struct dapl_lock lock;
	DAT_COUNT size;
	DAT_COUNT outstanding; /* posted, and not yet dequeued */
	DAT_COUNT available;   /* posted, and not yet claimed by an endpoint */
	DAT_COUNT low_watermark;
	bool armed;
	struct dapl_work *spare;
	struct dapl_work *first, **last; /* the available ones, for a software transport */
	struct dapl_srq_chunk *chunks;
	DAT_COUNT capacity;

	struct dapl_task low_task;
	DAPL_TRANSPORT_STATE;
};

/*
 * An endpoint takes a buffer: `work` if the device chose it, else the oldest. Returns the buffer,
 * or NULL if there is none.
 */
struct dapl_work *dapl_srq_claim(struct dapl_ep *ep, struct dapl_work *work);

/* The completion of a claimed buffer has left its EVD. */
void dapl_srq_recycle(struct dapl_work *work);

/* The device says that the low watermark was passed. */
void dapl_srq_low(struct dapl_srq *srq);

void dapl_srq_destroy(struct dapl_srq *srq);

#endif
