/* SPDX-License-Identifier: BSD-2-Clause */
/* The entry points that common/provider.h declares, but for xport_poll() in progress.c. */
#include "soft/output.h"

static struct soft_keys *keys_of(const struct dapl_object *object)
{
	return &soft_ia(object->ia)->keys;
}

static DAT_RETURN lmr_init(struct dapl_lmr *lmr)
{
	struct soft_region *region = (struct soft_region *)lmr->xport;
	DAT_RETURN ret = soft_region_set(keys_of(&lmr->obj), region, &lmr->range,
					 lmr->range.rights | DAT_MEM_PRIV_LOCAL_READ_FLAG,
					 (struct soft_accessor){ .zone = lmr->pz->obj.id });

	lmr->local_key = region->grant.key;
	lmr->remote_key = region->grant.key;
	return ret;
}

static DAT_RETURN lmr_fini(struct dapl_lmr *lmr)
{
	return soft_region_set(keys_of(&lmr->obj), (struct soft_region *)lmr->xport, NULL, 0,
			       (struct soft_accessor){ 0 });
}

static void rmr_fini(struct dapl_rmr *rmr)
{
	soft_region_set(keys_of(&rmr->obj), (struct soft_region *)rmr->xport, NULL, 0,
			(struct soft_accessor){ 0 });
}

/* It takes effect at once, and completes in its turn. */
static DAPL_COLD DAT_RETURN bind_window(const struct dapl_wqe *wqe)
{
	struct dapl_rmr *rmr = wqe->bind.rmr;
	struct soft_region *region = (struct soft_region *)rmr->xport;
	struct soft_accessor to = { rmr->pz->obj.id,
				    rmr->scope == DAT_RMR_SCOPE_EP ? dapl_wqe_ep(wqe)->obj.id : 0 };
	DAT_RETURN ret =
		soft_region_set(keys_of(&rmr->obj), region, wqe->bind.lmr ? &wqe->bind.range : NULL,
				wqe->bind.range.rights & DAPL_REMOTE_RIGHTS, to);

	rmr->key = region->grant.key;
	return ret;
}

__attribute__((noinline)) DAT_RETURN xport_post(struct dapl_ep *ep, struct dapl_wqe *wqe,
						const DAT_LMR_TRIPLET *iov)
{
	struct soft_conn *conn = dapl_peek(&soft_ep(ep)->conn);

	if (unlikely(wqe->dto.operation == DAT_DTO_BIND_MW)) {
		DAT_RETURN ret = bind_window(wqe);

		if (ret != DAT_SUCCESS)
			return ret;
	}
	dapl_wqe_save(wqe, iov);
	if (likely(conn)) {
		dapl_lock(&conn->lock);
		soft_post(conn, wqe);
		dapl_unlock(&conn->lock);
	} else if (ep->datagram) {
		soft_datagram_post(soft_ep(ep), wqe);
	}
	return DAT_SUCCESS;
}

/* Gives a new receive to the connection that has waited longest, and still wants one. */
static DAPL_COLD void resume(struct soft_waiters *waiters, const struct dapl_srq *srq)
{
	bool wanted = false;

	for (struct soft_conn *conn; !wanted && (conn = soft_waiters_pop(waiters));) {
		dapl_lock(&conn->lock);
		/* It may have ended meanwhile, and even be another endpoint's now. */
		wanted = conn->ep && conn->ep->ep->srq == srq && !conn->failed &&
			 conn->starved_since;
		if (wanted) {
			soft_resume(conn);
			soft_exchange(conn, SOFT_SERVE);
		}
		dapl_unlock(&conn->lock);
	}
}

DAT_RETURN xport_post_recv(struct dapl_ep *ep, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct soft_waiters *waiters = soft_recv_post(soft_ep(ep), wqe, iov);

	if (unlikely(waiters))
		resume(waiters, NULL);
	return DAT_SUCCESS;
}

DAT_RETURN xport_post_shared(struct dapl_srq *srq, struct dapl_wqe *wqe, const DAT_LMR_TRIPLET *iov)
{
	struct soft_waiters *waiters = soft_srq_post(srq, wqe, iov);

	if (unlikely(waiters))
		resume(waiters, srq);
	return DAT_SUCCESS;
}

static DAT_RETURN evd_init(struct dapl_evd *evd)
{
	evd->channel = &soft_ia(evd->obj.ia)->channel;
	return DAT_SUCCESS;
}

static DAT_RETURN ep_attach(struct dapl_ep *ep)
{
	struct soft_ep *self = soft_ep(ep);

	self->ep = ep;
	self->by = (struct soft_accessor){ ep->pz->obj.id, ep->obj.id };
	self->sink = (struct soft_accessor){ (ep->srq ? ep->srq->pz : ep->pz)->obj.id, ep->obj.id };
	soft_recv_attach(self);
	return DAT_SUCCESS;
}

static void ep_detach(struct dapl_ep *ep, bool used)
{
	(void)used;
	if (ep->datagram)
		soft_datagram_detach(soft_ep(ep));
	soft_recv_detach(soft_ep(ep));
}

static struct dapl_ep_stall ep_stall(struct dapl_ep *ep)
{
	const struct soft_conn *conn = soft_ep(ep)->conn;

	if (!conn)
		return (struct dapl_ep_stall){ 0 };

	const struct dapl_ep_stall stalls[] = {
		{ "a message has arrived, and no receive is posted", conn->starved_since },
		{ "the peer has posted no receive", conn->rnr_since },
		{ "the peer is silent: it has not taken a request", conn->silent_since },
	};

	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++)
		if (stalls[i].since)
			return stalls[i];
	return (struct dapl_ep_stall){ 0 };
}

const struct dapl_transport dapl_transport = {
	.ia_size = sizeof(struct soft_ia),
	.lmr_size = sizeof(struct soft_region),
	.rmr_size = sizeof(struct soft_region),
	.evd_size = sizeof(struct soft_evd),
	.srq_size = sizeof(struct soft_srq),
	.ep_size = sizeof(struct soft_ep),
	.settings = soft_setting_table,
	.settings_offset = offsetof(struct soft_ia, settings),
	.catch_up = soft_catch_up,
	.lmr_init = lmr_init,
	.lmr_fini = lmr_fini,
	.rmr_fini = rmr_fini,
	.evd_init = evd_init,
	.srq_init = soft_srq_init,
	.ep_attach = ep_attach,
	.ep_detach = ep_detach,
	.ep_progress = soft_ep_progress,
	.ep_stall = ep_stall,
	.ah_free = soft_datagram_free_ah,
	.forked = soft_forked,
};
