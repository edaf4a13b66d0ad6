/* SPDX-License-Identifier: BSD-2-Clause */
/* Extensions of dapl-ng's own. Other providers answer DAT_NOT_IMPLEMENTED. */
#ifndef DAT2_DAT_NG_EXTENSIONS_H
#define DAT2_DAT_NG_EXTENSIONS_H

#include <dat2/udat.h>

/* Provider-specific attributes that are "TRUE" where the extension is present. */
#define DAT_NG_ATTR_EVD_PEEK "DAT_NG_EVD_PEEK"
#define DAT_NG_ATTR_EVD_DEQUEUE_MANY "DAT_NG_EVD_DEQUEUE_MANY"
#define DAT_NG_ATTR_ERROR_COUNTERS "DAT_NG_ERROR_COUNTERS"
/* Whether a send waits for a receive; whether one that fails at its target reports that. */
#define DAT_NG_ATTR_RNR_RETRY "DAT_NG_RNR_RETRY"
#define DAT_NG_ATTR_REMOTE_ERRORS "DAT_NG_REMOTE_ERRORS"

/* The number of the asynchronous event for a watermark, to which DAT gives only reasons. */
#define DAT_NG_WATERMARK_EVENT ((DAT_EVENT_NUMBER)0x8010)

typedef enum dat_ng_op {
	DAT_NG_EVD_PEEK_OP = 0x800,
	DAT_NG_EVD_DEQUEUE_MANY_OP = 0x801,
	DAT_NG_QUERY_ERRORS_OP = 0x802
} DAT_NG_OP;

/* Work of one endpoint that did not succeed. The DCNT_EP_RECV* counters leave it out. */
typedef struct dat_ng_error_counters {
	DAT_UINT64 failed;
	DAT_UINT64 flushed;
} DAT_NG_ERROR_COUNTERS;

/* As dat_evd_dequeue(), but the event stays queued. */
#define dat_ng_evd_peek(evd, event)                                                                \
	dat_extension_op((evd), DAT_NG_EVD_PEEK_OP, (DAT_EVENT *)(event))

/* Takes up to `max` events and counts them in *taken. DAT_QUEUE_EMPTY if there is none. */
#define dat_ng_evd_dequeue_many(evd, events, max, taken)                                           \
	dat_extension_op((evd), DAT_NG_EVD_DEQUEUE_MANY_OP, (DAT_EVENT *)(events),                 \
			 (DAT_COUNT)(max), (DAT_COUNT *)(taken))

/* Reads an endpoint's error counters, then zeroes them if `reset` is set. */
#define dat_ng_query_errors(ep, errors, reset)                                                     \
	dat_extension_op((ep), DAT_NG_QUERY_ERRORS_OP, (DAT_NG_ERROR_COUNTERS *)(errors),          \
			 (int)(reset))

#endif
