/* SPDX-License-Identifier: BSD-2-Clause */
#include "openib_common/compat.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(readability-redundant-declaration): weak, so that they are NULL if missing */
__attribute__((weak)) int rdma_establish(struct rdma_cm_id *id);
__attribute__((weak)) int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr,
					    int *qp_attr_mask);
/* Old headers lack the type that this returns, so it is declared under another name. */
__attribute__((weak)) int fork_status(void) __asm__("ibv_is_fork_initialized");
/* NOLINTEND(readability-redundant-declaration) */

/* A kernel that does not show the type has no RoCE v2. */
static bool is_roce_v2(struct ibv_context *context, uint8_t port, unsigned index)
{
	static const char v2[] = "RoCE v2";
	char path[PATH_MAX];
	char text[sizeof(v2)];

	snprintf(path, sizeof(path), "%s/ports/%u/gid_attrs/types/%u", context->device->ibdev_path,
		 port, index);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;

	bool matches = fgets(text, sizeof(text), file) && strcmp(text, v2) == 0;

	fclose(file);
	return matches;
}

int verbs_query_gid(struct ibv_context *context, uint8_t port, unsigned index,
		    struct verbs_gid_entry *entry)
{
	static const union ibv_gid empty;
	struct ibv_port_attr attr;

	*entry = (struct verbs_gid_entry){ .index = index, .type = VERBS_GID_ROCE_V2 };
	if (ibv_query_gid(context, port, (int)index, &entry->gid))
		return EINVAL;
	if (memcmp(entry->gid.raw, empty.raw, sizeof(empty.raw)) == 0)
		return ENODATA;

	int error = ibv_query_port(context, port, &attr);

	if (error)
		return error;
	if (attr.link_layer != IBV_LINK_LAYER_ETHERNET)
		entry->type = VERBS_GID_IB;
	else if (!is_roce_v2(context, port, index))
		entry->type = VERBS_GID_ROCE_V1;
	return 0;
}

bool verbs_kernel_copies_pinned_pages(void)
{
	const int unneeded = 2; /* IBV_FORK_UNNEEDED */

	return fork_status && fork_status() == unneeded;
}

bool verbs_cm_connects_external_qps(void)
{
	return rdma_establish && rdma_init_qp_attr;
}

int verbs_cm_qp_attr(struct rdma_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	int mask = 0;

	*attr = (struct ibv_qp_attr){ .qp_state = state };
	return rdma_init_qp_attr(id, attr, &mask) ? errno : 0;
}

int verbs_cm_establish(struct rdma_cm_id *id)
{
	return rdma_establish(id) ? errno : 0;
}
