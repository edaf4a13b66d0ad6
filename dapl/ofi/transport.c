/* SPDX-License-Identifier: BSD-2-Clause */
/* The data path's side of the seam. */
#include "common/provider.h"
#include "ofi/ofi.h"

OFI_OUT_OF_LINE DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe,
				      const DAT_LMR_TRIPLET *iov)
{
	struct ofi_ia *ia = ofi_ia(ep->obj.ia);

	if (unlikely(wqe->dto.operation == DAT_DTO_BIND_MW)) {
		DAT_RETURN ret = soft_bind(wqe);

		if (ret != DAT_SUCCESS)
			return ret;
	}
	dapl_wqe_save(wqe, iov);

	/* With no link the connection is ending, and the core is about to flush. */
	ofi_enter(ia);
	if (ep->datagram)
		ofi_datagram_post(ep, wqe);
	else if (likely(ofi_ep(ep)->link))
		ofi_request_post(ofi_ep(ep)->link, wqe);
	ofi_leave(ia);
	return DAT_SUCCESS;
}

OFI_OUT_OF_LINE DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe,
					   const DAT_LMR_TRIPLET *iov)
{
	soft_post_recv(ep, wqe, iov);
	ofi_feed(ofi_ia(ep->obj.ia), &ofi_ep(ep)->starved);
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	soft_post_shared(srq, wqe, iov);
	ofi_feed(ofi_ia(srq->obj.ia), &((struct ofi_srq *)srq->xport)->starved);
	return DAT_SUCCESS;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->channel = &ofi_ia(evd->obj.ia)->source;
	return DAT_SUCCESS;
}

static DAT_RETURN srq_init(struct dapl_srq *srq)
{
	dapl_list_init(&((struct ofi_srq *)srq->xport)->starved.links);
	return soft_srq_init(srq);
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	soft_ep_attach(ep);
	ofi_ep(ep)->core = ep;
	dapl_list_init(&ofi_ep(ep)->starved.links);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep, bool used)
{
	struct ofi_ia *ia = ofi_ia(ep->obj.ia);
	struct dapl_wqe *claimed = ofi_ep(ep)->receive;

	(void)used;
	if (ep->datagram) {
		ofi_enter(ia);
		ofi_datagram_withdraw(ep);
		ofi_leave(ia);
	} else if (claimed && ep->srq) {
		dapl_wqe_failed(claimed, DAT_DTO_ERR_FLUSHED);
	}
}

static void ah_free(struct dapl_ia *core, void *ah)
{
	ofi_enter(ofi_ia(core));
	ofi_datagram_drop_user(ah);
	ofi_leave(ofi_ia(core));
}

const struct soft_ops soft_ops = { .revoked = ofi_revoked };

const struct dapl_transport dapl_transport = {
	.settings = ofi_setting_table,
	.settings_offset = offsetof(struct ofi_ia, settings),
	.ia_size = sizeof(struct ofi_ia),
	.srq_size = sizeof(struct ofi_srq),
	.ep_size = sizeof(struct ofi_ep),
	.lmr_init = soft_lmr_init,
	.lmr_fini = soft_lmr_fini,
	.rmr_fini = soft_rmr_fini,
	.evd_init = evd_init,
	.srq_init = srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ah_free = ah_free,
};
