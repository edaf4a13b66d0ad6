/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded, this makes Soft-RoCE as unforgiving as the drivers of real cards are between them:
 *
 *  - An endpoint's queues are tiny, and larger ones are refused without an errno, as by bnxt_re.
 *  - Inline data is limited to STRICT_INLINE bytes. With 0, any size is accepted and none is
 *    granted, as by hfi1.
 *  - A post to a QP in the error state is refused with -EINVAL, as by cxgb4.
 *  - A WR that some driver would get wrong aborts the program.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
	MAX_SEND_WR = 24,
	MAX_RECV_WR = 16
};

static struct ibv_context_ops driver;

static uint32_t inline_limit(void)
{
	const char *text = getenv("STRICT_INLINE");

	return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

static void forbid(bool happened, const char *what)
{
	if (!happened)
		return;
	fprintf(stderr, "strict device: %s\n", what);
	abort();
}

static uint64_t check_segments(const struct ibv_sge *list, int count)
{
	uint64_t length = 0;

	forbid(!list, "a WR has a null segment list");
	for (int i = 0; i < count; i++) {
		forbid(!list[i].length, "a WR has an empty segment");
		length += list[i].length;
	}
	return length;
}

static bool is_in_error(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;

	return ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0 && attr.qp_state == IBV_QPS_ERR;
}

/* Only endpoints' QPs have a context. A connection manager's own are left alone. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
	for (const struct ibv_send_wr *wr = list; wr && qp->qp_context; wr = wr->next) {
		if (wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV)
			continue;

		uint64_t length = check_segments(wr->sg_list, wr->num_sge);

		forbid(wr->opcode == IBV_WR_RDMA_WRITE && !wr->wr.rdma.rkey,
		       "a write has STag 0, which is privileged on iWARP cards");
		if (wr->send_flags & IBV_SEND_INLINE) {
			forbid(wr->num_sge != 1, "inline data is not one segment");
			forbid(length > inline_limit(), "inline data is too long");
		}
	}
	*bad = list;
	return is_in_error(qp) ? -EINVAL : driver.post_send(qp, list, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
	for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next)
		check_segments(wr->sg_list, wr->num_sge);
	*bad = list;
	return is_in_error(qp) ? -EINVAL : driver.post_recv(qp, list, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
	for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next)
		check_segments(wr->sg_list, wr->num_sge);
	return driver.post_srq_recv(srq, list, bad);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_cap asked = qp_init_attr->cap;
	bool too_deep = asked.max_send_wr > MAX_SEND_WR || asked.max_recv_wr > MAX_RECV_WR;

	if ((qp_init_attr->qp_context && too_deep) ||
	    (inline_limit() && asked.max_inline_data > inline_limit()))
		return NULL;

	struct ibv_qp *qp = NEXT(ibv_create_qp)(pd, qp_init_attr);

	qp_init_attr->cap = asked;
	qp_init_attr->cap.max_inline_data = inline_limit();
	return qp;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NEXT(ibv_open_device)(device);

	if (!context)
		return NULL;
	if (!driver.post_send)
		driver = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.post_srq_recv = post_srq_recv;
	return context;
}
