/* SPDX-License-Identifier: BSD-2-Clause */
/* What each RMR is bound to. Completions and disconnects change that, as well as binds. */
#include "common/object/object.h"

#include <string.h>

static void note_unbound(struct dapl_rmr *rmr)
{
	dapl_assert_locked(&rmr->obj.ia->windows_lock);
	if (rmr->lmr)
		rmr->lmr->windows--;
	dapl_list_remove(&rmr->link);
	rmr->lmr = NULL;
	rmr->range = (struct dapl_range){ 0 };
	rmr->context = 0;
}

static struct dapl_rmr *find_bound(struct dapl_ia *ia, uint32_t context)
{
	dapl_assert_locked(&ia->windows_lock);
	dapl_list_for_each(link, &ia->windows) {
		struct dapl_rmr *rmr = container_of(link, struct dapl_rmr, link);

		if (rmr->context == context)
			return rmr;
	}
	return NULL;
}

struct dapl_lmr *dapl_rmr_bound_lmr(struct dapl_rmr *rmr)
{
	dapl_lock(&rmr->obj.ia->windows_lock);
	struct dapl_lmr *lmr = rmr->lmr;
	dapl_unlock(&rmr->obj.ia->windows_lock);
	return lmr;
}

DAT_RETURN dapl_window_open(struct dapl_rmr *rmr)
{
	memset(rmr->xport, 0, dapl_transport.rmr_size);
	rmr->key = 0;

	DAT_RETURN ret = dapl_transport.rmr_init ? dapl_transport.rmr_init(rmr) : DAT_SUCCESS;

	rmr->usable = ret == DAT_SUCCESS;
	return ret;
}

void dapl_window_close(struct dapl_rmr *rmr)
{
	if (rmr->usable)
		dapl_transport.rmr_fini(rmr);
	dapl_lock(&rmr->obj.ia->windows_lock);
	note_unbound(rmr);
	rmr->ep = NULL;
	dapl_unlock(&rmr->obj.ia->windows_lock);
}

/* A device will not destroy a QP that a window is bound to, so the window is made anew. */
void dapl_windows_unbind(struct dapl_ep *ep)
{
	struct dapl_ia *ia = ep->obj.ia;

	if (!atomic_exchange(&ep->has_windows, false))
		return;
	dapl_list_for_each(link, &ia->objects[DAT_HANDLE_TYPE_RMR]) {
		struct dapl_rmr *rmr = container_of(link, struct dapl_rmr, obj.link);

		dapl_lock(&ia->windows_lock);
		bool bound = rmr->ep == ep;
		dapl_unlock(&ia->windows_lock);
		if (bound) {
			dapl_window_close(rmr);
			dapl_window_open(rmr);
		}
	}
}

void dapl_window_bound(const struct dapl_wqe *wqe)
{
	struct dapl_rmr *rmr = wqe->bind.rmr;
	struct dapl_ep *ep = dapl_wqe_ep(wqe);
	struct dapl_ia *ia = ep->obj.ia;

	dapl_lock(&ia->windows_lock);
	note_unbound(rmr);
	if (rmr->scope == DAT_RMR_SCOPE_EP) {
		rmr->ep = ep;
		ep->has_windows = true;
	}
	if (wqe->bind.lmr) {
		rmr->lmr = wqe->bind.lmr;
		rmr->lmr->windows++;
		rmr->range = wqe->bind.range;
		rmr->context = rmr->key;
		dapl_list_append(&ia->windows, &rmr->link);
	}
	dapl_unlock(&ia->windows_lock);
}

void dapl_window_invalidated(struct dapl_ep *ep, uint32_t context)
{
	struct dapl_ia *ia = ep->obj.ia;

	dapl_lock(&ia->windows_lock);
	struct dapl_rmr *rmr = find_bound(ia, context);
	if (rmr)
		note_unbound(rmr);
	dapl_unlock(&ia->windows_lock);
}

DAT_RETURN dapl_window_as_sink(struct dapl_ep *ep, const DAT_RMR_TRIPLET *window,
			       DAT_LMR_TRIPLET *segment)
{
	struct dapl_ia *ia = ep->obj.ia;
	DAT_RETURN ret = DAT_SUCCESS;

	dapl_lock(&ia->windows_lock);
	const struct dapl_rmr *rmr = find_bound(ia, window->rmr_context);
	if (!rmr || !(rmr->range.rights & DAT_MEM_PRIV_REMOTE_WRITE_FLAG)) {
		ret = DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE);
	} else if (rmr->pz != ep->pz || (rmr->ep && rmr->ep != ep)) {
		ret = DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_PROTECTION_RDMA_WRITE);
	} else if (!dapl_within(window->virtual_address, window->segment_length,
				dapl_range_base(&rmr->range), rmr->range.length)) {
		ret = DAPL_BAD_ARG(2);
	} else {
		const struct dapl_range *region = &rmr->lmr->range;
		uint64_t address =
			window->virtual_address - dapl_range_base(&rmr->range) + rmr->range.address;

		*segment = (DAT_LMR_TRIPLET){ address - region->address + dapl_range_base(region),
					      window->segment_length, rmr->lmr->local_key };
	}
	dapl_unlock(&ia->windows_lock);
	return ret;
}
