/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's watermarks: limits on how many receive buffers it may hold. */
#include "common/queue/queue.h"

DAT_COUNT dapl_ep_held(struct dapl_ep *ep)
{
	return ep->srq ? ep->shared_held : dapl_wq_count(&ep->rq);
}

static void report_soft_watermark(struct dapl_task *task)
{
	struct dapl_ep *ep = container_of(task, struct dapl_ep, watermark_task);

	dapl_ia_async_event(ep->obj.ia, DAT_NG_WATERMARK_EVENT, ep,
			    DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
}

void dapl_ep_meter(struct dapl_ep *ep, DAT_COUNT held)
{
	int soft = ep->soft_watermark;
	int hard = ep->hard_watermark;

	if (soft != DAT_WATERMARK_INFINITE && held > soft &&
	    atomic_compare_exchange_strong(&ep->soft_watermark, &soft, DAT_WATERMARK_INFINITE))
		dapl_defer(ep->obj.ia, &ep->watermark_task, report_soft_watermark);
	/* An endpoint that is not connected yet is metered again when it is. */
	if (hard != DAT_WATERMARK_INFINITE && held > hard &&
	    (ep->state == DAPL_EP_CONNECTED || ep->state == DAPL_EP_DRAINING))
		dapl_ep_break(ep, "the endpoint holds more receives than its hard watermark");
}
