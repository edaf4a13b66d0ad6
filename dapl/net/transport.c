/* SPDX-License-Identifier: BSD-2-Clause */
/* The data path's entry points, as common/provider.h declares them. */
#include "net/net.h"

NET_OUT_OF_LINE DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe,
				      const DAT_LMR_TRIPLET *iov)
{
	if (unlikely(wqe->dto.operation == DAT_DTO_BIND_MW)) {
		DAT_RETURN ret = soft_bind(wqe);

		if (ret != DAT_SUCCESS)
			return ret;
	}
	dapl_wqe_save(wqe, iov);
	if (ep->datagram) {
		net_datagram_post(ep, wqe);
		return DAT_SUCCESS;
	}

	/* Without a connection the endpoint is disconnecting, and the core is about to flush. */
	struct net_conn *conn = net_ep(ep)->conn;

	if (likely(conn)) {
		net_lock(conn);
		if (likely(conn->ep == ep))
			net_requester_post(conn, wqe);
		net_unlock(conn);
	}
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	soft_post_recv(ep, wqe, iov);
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	soft_post_shared(srq, wqe, iov);
	return DAT_SUCCESS;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->channel = &net_ia(evd->obj.ia)->channel;
	return DAT_SUCCESS;
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	soft_ep_attach(ep);
	if (ep->datagram)
		net_count_evd_users(ep, NULL, 1);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep, bool used)
{
	(void)used;
	if (ep->datagram) {
		net_datagram_detach(ep);
		net_count_evd_users(ep, NULL, -1);
	}
	soft_ep_detach(ep);
}

const struct soft_ops soft_ops = { .revoked = net_revoked, .resume = net_responder_resume };

const struct dapl_transport dapl_transport = {
	.ia_size = sizeof(struct net_ia),
	.evd_size = sizeof(struct net_evd),
	.srq_size = sizeof(struct soft_srq),
	.ep_size = sizeof(struct net_ep),
	.settings = net_setting_table,
	.settings_offset = offsetof(struct net_ia, settings),
	.catch_up = net_catch_up,
	.lmr_init = soft_lmr_init,
	.lmr_fini = soft_lmr_fini,
	.rmr_fini = soft_rmr_fini,
	.evd_init = evd_init,
	.srq_init = soft_srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ep_stall = net_ep_stall,
	.ah_free = net_datagram_free_ah,
	.forked = net_forked,
};
