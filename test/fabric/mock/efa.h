/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded, this stands in for libibverbs, libefa and an EFA card under libfabric's real efa
 * provider. It shows how that provider treats us, and nothing about the card.
 *
 * Each card of each process is a host of its own. $SYSFS_PATH/class/infiniband lists the cards, as
 * efa0, efa1 and so on. EFA_MOCK_LOCKED_KIB limits registered memory, as "ulimit -l" would.
 */
#ifndef MOCK_EFA_H
#define MOCK_EFA_H

#include <errno.h>
#include <infiniband/efadv.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

/* The signatures are those of the libraries. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum {
	EFA_MTU = 8928,
	EFA_QUEUE_SIZE = 512,
	EFA_MAX_SEGMENTS = 2,
	EFA_INLINE_SIZE = 32,
	EFA_MAX_QPS = 256,
	EFA_UNKNOWN_HOST = 0xffff,
};

struct efa_ah {
	struct ibv_ah ah;
	uint32_t host;
};

uint32_t efa_host(const struct ibv_context *context);
union ibv_gid efa_gid(uint32_t host);
/* The number that this process's address handles have for the host, or EFA_UNKNOWN_HOST. */
uint16_t efa_host_number(uint32_t host);
int efa_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);

#endif
