/* SPDX-License-Identifier: BSD-2-Clause */
/* The data path's side of the seam. */
#include "common/provider.h"
#include "ofi/ofi.h"

OFI_OUT_OF_LINE DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_work *work,
				      const DAT_LMR_TRIPLET *iov)
{
	struct ofi_ia *ia = ofi_ia(ep->obj.ia);

	if (unlikely(work->dto.operation == DAT_DTO_BIND_MW)) {
		DAT_RETURN ret = dapl_keys_bind(work);

		if (ret != DAT_SUCCESS)
			return ret;
	}
	dapl_work_keep(work, iov);

	/* With no link the connection is ending, and the core is about to flush. */
	ofi_enter(ia);
	if (ep->datagram)
		ofi_datagram_post(ep, work);
	else if (likely(ofi_ep(ep)->link))
		ofi_request_post(ofi_ep(ep)->link, work);
	ofi_leave(ia);
	return DAT_SUCCESS;
}

OFI_OUT_OF_LINE DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_work *work,
					   const DAT_LMR_TRIPLET *iov)
{
	(void)work;
	(void)iov;
	ofi_feed(ofi_ia(ep->obj.ia), &ofi_ep(ep)->starved);
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_work *work,
			     const DAT_LMR_TRIPLET *iov)
{
	(void)work;
	(void)iov;
	ofi_feed(ofi_ia(srq->obj.ia), (struct ofi_starved *)srq->xport);
	return DAT_SUCCESS;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->source = &ofi_ia(evd->obj.ia)->source;
	return DAT_SUCCESS;
}

static DAT_RETURN srq_init(struct dapl_srq *srq)
{
	dapl_list_init(&((struct ofi_starved *)srq->xport)->links);
	return DAT_SUCCESS;
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	ofi_ep(ep)->core = ep;
	dapl_list_init(&ofi_ep(ep)->starved.links);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep)
{
	struct ofi_ia *ia = ofi_ia(ep->obj.ia);
	struct dapl_work *claimed = ofi_ep(ep)->receive;

	if (ep->datagram) {
		ofi_enter(ia);
		ofi_datagram_withdraw(ep);
		ofi_leave(ia);
	} else if (claimed && ep->srq) {
		dapl_work_failed(claimed, DAT_DTO_ERR_FLUSHED);
	}
}

static void ah_free(struct dapl_ia *core, void *ah)
{
	ofi_enter(ofi_ia(core));
	ofi_datagram_drop_user(ah);
	ofi_leave(ofi_ia(core));
}

const struct dapl_transport dapl_transport = {
	.software = true,
	.ia_size = sizeof(struct ofi_ia),
	.srq_size = sizeof(struct ofi_starved),
	.ep_size = sizeof(struct ofi_ep),
	.lmr_init = dapl_keys_lmr_init,
	.lmr_fini = dapl_keys_lmr_fini,
	.rmr_fini = dapl_keys_rmr_fini,
	.evd_init = evd_init,
	.srq_init = srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ah_free = ah_free,
};
