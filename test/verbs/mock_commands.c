/* SPDX-License-Identifier: BSD-2-Clause */
/* The mock's answers to commands. It checks what the kernel's core checks for every driver. */
#include "verbs/mock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
	MAX_FDS = 1024,
	MAX_QPS = 4096,
	FIRST_QPN = 16
};

struct qp {
	uint64_t user_handle;
	enum ibv_qp_state state;
	bool datagram, on_srq, last_wqe_sent;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int event_pipes[MAX_FDS][2]; /* by the context's descriptor */
static int newest_context;
static struct qp qps[MAX_QPS];
static uint32_t qp_count, handles;

static void *pointer(uint64_t address)
{
	return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static uint32_t new_object(void)
{
	mock.objects++;
	return ++handles;
}

static int send_event(int fd, uint64_t element, unsigned type)
{
	struct ib_uverbs_async_event_desc event = { .element = element, .event_type = type };

	return write(event_pipes[fd][1], &event, sizeof(event)) < 0 ? errno : 0;
}

void mock_port_event(unsigned type)
{
	send_event(newest_context, 1, type);
}

static int get_context(int fd, struct ib_uverbs_get_context_resp *reply)
{
	if (fd >= MAX_FDS || pipe2(event_pipes[fd], O_CLOEXEC))
		return EMFILE;
	newest_context = fd;
	reply->async_fd = event_pipes[fd][0];
	reply->num_comp_vectors = MOCK_VECTORS;
	mock.card.describe_context(reply->driver_data);
	return 0;
}

static void query_port(struct ib_uverbs_query_port_resp *reply)
{
	*reply = (struct ib_uverbs_query_port_resp){
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = mock.card.ethernet ? IBV_MTU_1024 : IBV_MTU_4096,
		.max_msg_sz = 1U << 30,
		.gid_tbl_len = 1,
		.pkey_tbl_len = MOCK_PKEYS,
		.lid = mock.card.ethernet ? 0 : 7,
		.link_layer =
			mock.card.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
	};
}

static int create_cq(const struct ib_uverbs_create_cq *request,
		     struct ib_uverbs_create_cq_resp *reply)
{
	if (request->cqe > mock.card.limits.max_cqe || request->comp_vector >= MOCK_VECTORS)
		return EINVAL;
	mock.vectors |= 1U << request->comp_vector;
	reply->cq_handle = new_object();
	reply->cqe = request->cqe;
	return 0;
}

static int resize_cq(const struct ib_uverbs_resize_cq *request,
		     struct ib_uverbs_resize_cq_resp *reply)
{
	if (!mock.card.resizes_cqs)
		return EOPNOTSUPP;
	reply->cqe = request->cqe;
	return request->cqe > mock.card.limits.max_cqe ? EINVAL : 0;
}

static int create_qp(const struct ib_uverbs_create_qp *request,
		     struct ib_uverbs_create_qp_resp *reply)
{
	const struct ib_uverbs_query_device_resp *limits = &mock.card.limits;
	bool datagram = request->qp_type == IBV_QPT_UD;

	if (datagram ? mock.card.no_ud : mock.card.no_rc)
		return EOPNOTSUPP;
	if (request->max_recv_sge > limits->max_sge)
		return EINVAL;
	if (qp_count == MAX_QPS)
		return ENOMEM;
	mock.objects++;
	mock.last_qp = *request;
	qps[qp_count] = (struct qp){ request->user_handle, IBV_QPS_RESET, datagram, request->is_srq,
				     false };
	*reply = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp_count,
		.qpn = FIRST_QPN + qp_count,
		.max_send_wr = request->max_send_wr,
		.max_recv_wr = request->max_recv_wr,
		.max_send_sge = request->max_send_sge,
		.max_recv_sge = request->max_recv_sge,
		.max_inline_data = request->max_inline_data,
	};
	qp_count++;
	if (mock.card.describe_qp)
		mock.card.describe_qp(request, reply);
	return 0;
}

/* The attributes that each step from RESET to RTS needs and allows, as in ibv_modify_qp(3). */
static bool is_valid_step(const struct qp *qp, enum ibv_qp_state to, unsigned mask)
{
	static const struct {
		unsigned required, optional;
	} steps[2][IBV_QPS_RTS + 1] = {
		[false][IBV_QPS_INIT] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
					  0 },
		[false][IBV_QPS_RTR] = { IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
						 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
						 IBV_QP_MIN_RNR_TIMER,
					 IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX },
		[false][IBV_QPS_RTS] = { IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
						 IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
						 IBV_QP_TIMEOUT,
					 IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER },
		[true][IBV_QPS_INIT] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0 },
		[true][IBV_QPS_RTR] = { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
		[true][IBV_QPS_RTS] = { IBV_QP_SQ_PSN, IBV_QP_QKEY },
	};

	if (to == IBV_QPS_ERR || to == IBV_QPS_RESET)
		return mask == IBV_QP_STATE;
	return to <= IBV_QPS_RTS && to == qp->state + 1 &&
	       (mask & ~steps[qp->datagram][to].optional) ==
		       (steps[qp->datagram][to].required | IBV_QP_STATE);
}

static int modify_qp(int fd, const struct ib_uverbs_modify_qp *request)
{
	const struct ib_uverbs_query_device_resp *limits = &mock.card.limits;
	struct qp *qp = &qps[request->qp_handle];
	unsigned mask = request->attr_mask;

	if (!is_valid_step(qp, request->qp_state, mask) ||
	    (mask & IBV_QP_AV && mock.card.ethernet && !request->dest.is_global) ||
	    (mask & IBV_QP_PKEY_INDEX && request->pkey_index >= MOCK_PKEYS) ||
	    (mask & IBV_QP_MAX_DEST_RD_ATOMIC &&
	     request->max_dest_rd_atomic > limits->max_qp_rd_atom) ||
	    (mask & IBV_QP_MAX_QP_RD_ATOMIC &&
	     request->max_rd_atomic > limits->max_qp_init_rd_atom))
		return EINVAL;
	if (mask & IBV_QP_PKEY_INDEX)
		mock.pkey_index = request->pkey_index;
	qp->state = request->qp_state;
	mock.connected_qps += qp->state == IBV_QPS_RTS && !qp->datagram;
	if (qp->state != IBV_QPS_ERR || !qp->on_srq || mock.withhold_last_wqe)
		return 0;
	qp->last_wqe_sent = true;
	return send_event(fd, qp->user_handle, IBV_EVENT_QP_LAST_WQE_REACHED);
}

/* The kernel takes back a QP's unread events, and says how many were read. */
static int destroy_qp(int fd, const struct ib_uverbs_destroy_qp *request,
		      struct ib_uverbs_destroy_qp_resp *reply)
{
	struct ib_uverbs_async_event_desc event;

	mock.objects--;
	if (!qps[request->qp_handle].last_wqe_sent)
		return 0;
	if (read(event_pipes[fd][0], &event, sizeof(event)) > 0)
		mock.undrained_qps++;
	else
		reply->events_reported = 1;
	return 0;
}

static int create_srq(const struct ib_uverbs_create_srq *request,
		      struct ib_uverbs_create_srq_resp *reply)
{
	if (request->max_wr > mock.card.limits.max_srq_wr ||
	    request->max_sge > mock.card.limits.max_srq_sge)
		return EINVAL;
	reply->srq_handle = new_object();
	reply->max_wr = request->max_wr;
	reply->max_sge = request->max_sge;
	return 0;
}

static int carry_out(int fd, unsigned command, const void *request, void *reply)
{
	switch (command) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(fd, reply);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		*(struct ib_uverbs_query_device_resp *)reply = mock.card.limits;
		((struct ib_uverbs_query_device_resp *)reply)->node_guid = MOCK_GUID;
		return 0;
	case IB_USER_VERBS_CMD_QUERY_PORT:
		query_port(reply);
		return 0;
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		*(uint32_t *)reply = eventfd(0, EFD_CLOEXEC);
		return 0;
	case IB_USER_VERBS_CMD_ALLOC_PD:
	case IB_USER_VERBS_CMD_REG_MR:
	case IB_USER_VERBS_CMD_ALLOC_MW:
	case IB_USER_VERBS_CMD_CREATE_AH:
		*(uint32_t *)reply = new_object();
		return 0;
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(request, reply);
	case IB_USER_VERBS_CMD_RESIZE_CQ:
		return resize_cq(request, reply);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(request, reply);
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(fd, request);
	case IB_USER_VERBS_CMD_QUERY_QP:
		((struct ib_uverbs_query_qp_resp *)reply)->qp_state =
			qps[((const struct ib_uverbs_query_qp *)request)->qp_handle].state;
		return 0;
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(fd, request, reply);
	case IB_USER_VERBS_CMD_CREATE_SRQ:
		return create_srq(request, reply);
	case IB_USER_VERBS_CMD_MODIFY_SRQ:
		return 0;
	case IB_USER_VERBS_CMD_DEALLOC_PD:
	case IB_USER_VERBS_CMD_DEREG_MR:
	case IB_USER_VERBS_CMD_DEALLOC_MW:
	case IB_USER_VERBS_CMD_DESTROY_AH:
	case IB_USER_VERBS_CMD_DESTROY_CQ:
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
		mock.objects--;
		return 0;
	default:
		return EOPNOTSUPP;
	}
}

int mock_uverbs_command(int fd, const void *bytes)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;
	const uint64_t *reply_address = (const uint64_t *)(header + 1);
	const void *request = header + 1;
	unsigned command = header->command;
	size_t size = header->out_words * sizeof(uint32_t);
	/* An older driver takes less of a reply than today's headers describe. */
	uint64_t reply[64] = { 0 };

	/* Drivers do without every extended command but this one, which starts as the plain one
	 * does. */
	if (command == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_MODIFY_QP)) {
		command = IB_USER_VERBS_CMD_MODIFY_QP;
		request = (const struct ib_uverbs_ex_cmd_hdr *)request + 1;
	}
	if (size > sizeof(reply))
		return EINVAL;

	pthread_mutex_lock(&mutex);
	int error = carry_out(fd, command, request, reply);
	pthread_mutex_unlock(&mutex);

	if (!error && size)
		memcpy(pointer(*reply_address), reply, size);
	return error;
}

/* Enough of the connection manager to open an adapter: every address is the mock port's. */
int mock_rdma_cm_command(const void *bytes)
{
	static atomic_uint ids;
	static atomic_bool bound;
	const struct rdma_ucm_cmd_hdr *header = bytes;
	const void *request = header + 1;

	switch (header->cmd) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		*(uint32_t *)pointer(((const struct rdma_ucm_create_id *)request)->response) =
			++ids;
		return 0;
	case RDMA_USER_CM_CMD_DESTROY_ID:
		*(uint32_t *)pointer(((const struct rdma_ucm_destroy_id *)request)->response) = 0;
		return 0;
	case RDMA_USER_CM_CMD_BIND:
		/* librdmacm starts by binding to a wildcard of AF_IB, which names no device. */
		bound = ((const struct rdma_ucm_bind *)request)->addr.ss_family != AF_IB;
		return 0;
	case RDMA_USER_CM_CMD_QUERY:
		*(struct rdma_ucm_query_addr_resp *)pointer(
			((const struct rdma_ucm_query *)request)->response) =
			(struct rdma_ucm_query_addr_resp){ .node_guid = bound ? MOCK_GUID : 0,
							   .port_num = 1,
							   .pkey = htons(mock.interface_pkey),
							   .ibdev_index = UINT32_MAX };
		return 0;
	default:
		return EOPNOTSUPP;
	}
}
