/* SPDX-License-Identifier: BSD-2-Clause */
/* What the verbs providers need from rdma-core and its older releases, back to 22, do not have. */
#ifndef OPENIB_COMMON_COMPAT_H
#define OPENIB_COMMON_COMPAT_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

/* These travel in handshakes, and have the values of rdma-core 32's enum ibv_gid_type. */
enum verbs_gid_type {
	VERBS_GID_IB,
	VERBS_GID_ROCE_V1,
	VERBS_GID_ROCE_V2,
};

struct verbs_gid_entry {
	union ibv_gid gid;
	unsigned index;
	enum verbs_gid_type type;
};

/* Reads one entry of a port's GID table. Returns 0, ENODATA for an empty one, or another errno. */
int verbs_query_gid(struct ibv_context *context, uint8_t port, unsigned index,
		    struct verbs_gid_entry *entry);

/* Whether a fork is known to leave registered memory alone. rdma-core 35 is the first to ask. */
bool verbs_kernel_copies_pinned_pages(void);

/*
 * Whether librdmacm has rdma_init_qp_attr() and rdma_establish(), which came with rdma-core 23.
 * Without them only librdmacm can connect a QP, and only while that QP stands in the id's `qp`.
 */
bool verbs_cm_connects_external_qps(void);

/* Those two calls, for use where they exist. They return 0 or an errno. */
int verbs_cm_qp_attr(struct rdma_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr);
int verbs_cm_establish(struct rdma_cm_id *id);

#endif
