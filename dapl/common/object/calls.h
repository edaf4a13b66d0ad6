/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The functions behind DAT_PROVIDER: dapl_ep_create() serves dat_ep_create(), and so on. Each takes
 * its prototype from its slot, and is defined in the lowest layer that can do its work.
 */
#ifndef DAPL_CALLS_H
#define DAPL_CALLS_H

#include "base/util.h"

#include <dat2/dat_registry.h>

#define DAPL_SLOT(name) __typeof__(*((DAT_PROVIDER *)NULL)->name##_func)

/* clang-format off */
#define DAPL_CALLS(X) \
	X(ia_open) X(ia_query) X(ia_close) X(set_consumer_context) X(get_consumer_context) \
	X(get_handle_type) X(cno_create) X(cno_modify_agent) X(cno_query) X(cno_free) \
	X(cno_wait) X(cr_query) X(cr_accept) X(cr_reject) X(cr_handoff) X(evd_create) \
	X(evd_query) X(evd_modify_cno) X(evd_enable) X(evd_disable) X(evd_wait) X(evd_resize) \
	X(evd_post_se) X(evd_dequeue) X(evd_free) X(ep_create) X(ep_query) X(ep_modify) \
	X(ep_connect) X(ep_dup_connect) X(ep_disconnect) X(ep_post_send) X(ep_post_recv) \
	X(ep_post_rdma_read) X(ep_post_rdma_write) X(ep_get_status) X(ep_free) X(lmr_create) \
	X(lmr_query) X(lmr_free) X(rmr_create) X(rmr_query) X(rmr_bind) X(rmr_free) \
	X(psp_create) X(psp_query) X(psp_free) X(rsp_create) X(rsp_query) X(rsp_free) \
	X(pz_create) X(pz_query) X(pz_free) X(psp_create_any) X(ep_reset) X(evd_set_unwaitable) \
	X(evd_clear_unwaitable) X(ep_create_with_srq) X(ep_recv_query) X(ep_set_watermark) \
	X(srq_create) X(srq_free) X(srq_post_recv) X(srq_query) X(srq_resize) X(srq_set_lw) \
	X(csp_create) X(csp_query) X(csp_free) X(ep_common_connect) X(rmr_create_for_ep) \
	X(ep_post_send_with_invalidate) X(ep_post_rdma_read_to_rmr) X(cno_fd_create) \
	X(cno_trigger) X(ia_ha_related) X(handle_extendedop)
/* clang-format on */

#define DAPL_DECLARE(name) DAPL_SLOT(name) dapl_##name;
DAPL_CALLS(DAPL_DECLARE)
DAPL_SLOT(lmr_sync_rdma_read) dapl_lmr_sync;

/* The result of a query whose structure is null, or whose mask goes beyond `all`. */
static inline DAT_RETURN dapl_unusable_query(uint64_t mask, uint64_t all)
{
	if (mask & ~all)
		return DAPL_BAD_ARG(2);
	return mask ? DAPL_BAD_ARG(3) : DAT_SUCCESS;
}

#endif
