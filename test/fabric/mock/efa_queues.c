/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queue pairs and their completion queues. A queue pair is a datagram socket with an abstract name.
 * A full socket is "receiver not ready", and an absent one is a bad queue pair number.
 */
#include "efa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

/* The card's status codes. */
enum {
	BAD_DESTINATION = 9,
	NOT_READY = 10,
};

/* What travels in front of each packet. */
struct envelope {
	uint32_t host, qp_number, qkey;
};

struct completion {
	uint64_t id;
	enum ibv_wc_opcode opcode;
	uint32_t status, size;
	struct envelope from;
};

/* The provider gives each endpoint one, for sends and receives. */
struct cq {
	struct ibv_cq_ex verbs;
	struct efadv_cq efa;
	struct qp *qp;
	struct completion current, sends[EFA_QUEUE_SIZE];
	unsigned sends_done, sends_ahead, sends_polled;
};

struct qp {
	struct ibv_qp_ex verbs;
	struct cq *cq;
	int socket;
	uint32_t qkey;

	struct {
		uint64_t id;
		struct iovec memory;
	} receives[EFA_QUEUE_SIZE];
	unsigned receives_posted, receives_used;

	/* The send that is being built. Its first segment is kept for the envelope. */
	bool building;
	uint64_t id;
	struct envelope to;
	struct iovec segments[1 + EFA_MAX_SEGMENTS];
	size_t segment_count;
};

static struct iovec memory_of(const struct ibv_sge *segment)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	return (struct iovec){ (void *)(uintptr_t)segment->addr, segment->length };
}

static struct sockaddr_un address_of(uint32_t host, uint32_t qp_number)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "mock-efa/%u/%u", host,
		 qp_number);
	return address;
}

static bool receive(struct qp *qp, struct completion *completion)
{
	while (qp->receives_used != qp->receives_posted) {
		unsigned slot = qp->receives_used % EFA_QUEUE_SIZE;
		struct envelope from;
		struct iovec parts[] = { { &from, sizeof(from) }, qp->receives[slot].memory };
		ssize_t size = readv(qp->socket, parts, 2);

		if (size < 0)
			break;
		if (from.qkey != qp->qkey)
			continue; /* for an earlier owner of this number */
		*completion = (struct completion){ qp->receives[slot].id, IBV_WC_RECV, 0,
						   size - sizeof(from), from };
		qp->receives_used++;
		return true;
	}
	return false;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	struct cq *cq = (struct cq *)verbs;

	/* Packets that have arrived wait behind earlier sends, but not behind later ones. */
	if (cq->sends_polled != cq->sends_ahead || !cq->qp || !receive(cq->qp, &cq->current)) {
		if (cq->sends_polled == cq->sends_done)
			return ENOENT;
		if (cq->sends_polled == cq->sends_ahead)
			cq->sends_ahead = cq->sends_done;
		cq->current = cq->sends[cq->sends_polled++ % EFA_QUEUE_SIZE];
	}
	verbs->wr_id = cq->current.id;
	verbs->status = cq->current.status == NOT_READY ? IBV_WC_RNR_RETRY_EXC_ERR
			: cq->current.status            ? IBV_WC_REM_INV_RD_REQ_ERR
							: IBV_WC_SUCCESS;
	return 0;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	return next_poll(verbs);
}

static void end_poll(struct ibv_cq_ex *verbs)
{
}

#define DEFINE_READER(name, type, value)                                                           \
	static type name(struct ibv_cq_ex *verbs)                                                  \
	{                                                                                          \
		const struct cq *cq __attribute__((unused)) = (struct cq *)verbs;                  \
		return value;                                                                      \
	}

DEFINE_READER(read_opcode, enum ibv_wc_opcode, cq->current.opcode)
DEFINE_READER(read_status, uint32_t, cq->current.status)
DEFINE_READER(read_size, uint32_t, cq->current.size)
DEFINE_READER(read_own_number, uint32_t, cq->qp->verbs.qp_base.qp_num)
DEFINE_READER(read_source_number, uint32_t, cq->current.from.qp_number)
DEFINE_READER(read_source_host, uint32_t, efa_host_number(cq->current.from.host))
DEFINE_READER(read_flags, unsigned, 0)

/* The card gives the GID only of a host for which there is no address handle. */
static int read_source_gid(struct efadv_cq *efa, union ibv_gid *gid)
{
	const struct cq *cq = (void *)((char *)efa - offsetof(struct cq, efa));

	if (efa_host_number(cq->current.from.host) != EFA_UNKNOWN_HOST)
		return -ENOENT;
	*gid = efa_gid(cq->current.from.host);
	return 0;
}

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				  struct efadv_cq_init_attr *efa_attr, uint32_t size)
{
	struct cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	cq->efa.wc_read_sgid = read_source_gid;
	cq->verbs = (struct ibv_cq_ex){
		.context = context,
		.cqe = (int)attr->cqe,
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_status,
		.read_byte_len = read_size,
		.read_qp_num = read_own_number,
		.read_src_qp = read_source_number,
		.read_slid = read_source_host,
		.read_wc_flags = read_flags,
	};
	return &cq->verbs;
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *verbs)
{
	return &((struct cq *)verbs)->efa;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	free(cq);
	return 0;
}

int efa_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)verbs;

	for (; request; request = request->next) {
		unsigned slot = qp->receives_posted % EFA_QUEUE_SIZE;

		if (qp->receives_posted - qp->receives_used == EFA_QUEUE_SIZE) {
			*bad = request;
			return ENOMEM;
		}
		qp->receives[slot].id = request->wr_id;
		qp->receives[slot].memory = memory_of(request->sg_list);
		qp->receives_posted++;
	}
	return 0;
}

/* Each packet leaves from a new socket, since a socket's unread packets count against it. */
static int finish_send(struct ibv_qp_ex *verbs)
{
	struct qp *qp = (struct qp *)verbs;
	struct envelope from = { efa_host(verbs->qp_base.context), verbs->qp_base.qp_num,
				 qp->to.qkey };
	struct sockaddr_un address = address_of(qp->to.host, qp->to.qp_number);
	struct msghdr packet = { .msg_name = &address,
				 .msg_namelen = sizeof(address),
				 .msg_iov = qp->segments,
				 .msg_iovlen = 1 + qp->segment_count };
	uint32_t status = 0;

	if (!qp->building)
		return 0;
	qp->building = false;
	qp->segments[0] = (struct iovec){ &from, sizeof(from) };

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (sendmsg(fd, &packet, 0) < 0)
		status = errno == ECONNREFUSED ? BAD_DESTINATION : NOT_READY;
	close(fd);
	qp->cq->sends[qp->cq->sends_done++ % EFA_QUEUE_SIZE] =
		(struct completion){ .id = qp->id, .opcode = IBV_WC_SEND, .status = status };
	return 0;
}

static void start_sends(struct ibv_qp_ex *verbs)
{
}

static void begin_send(struct ibv_qp_ex *verbs)
{
	struct qp *qp = (struct qp *)verbs;

	finish_send(verbs);
	qp->building = true;
	qp->id = verbs->wr_id;
}

static void set_destination(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t qp_number,
			    uint32_t qkey)
{
	((struct qp *)verbs)->to =
		(struct envelope){ ((struct efa_ah *)ah)->host, qp_number, qkey };
}

static void set_segments(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *segments)
{
	struct qp *qp = (struct qp *)verbs;

	qp->segment_count = count;
	for (size_t i = 0; i < count; i++)
		qp->segments[1 + i] = memory_of(&segments[i]);
}

/* The provider keeps a packet until it completes, so there is no need to copy it. */
static void set_inline(struct ibv_qp_ex *verbs, size_t count, const struct ibv_data_buf *parts)
{
	struct qp *qp = (struct qp *)verbs;

	qp->segment_count = count;
	for (size_t i = 0; i < count; i++)
		qp->segments[1 + i] = (struct iovec){ parts[i].addr, parts[i].length };
}

/* Like the card, this gives out the lowest number that is free. */
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *efa_attr, uint32_t size)
{
	struct qp *qp = calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	for (uint32_t number = 0; qp->socket >= 0 && number < EFA_MAX_QPS; number++) {
		struct sockaddr_un address = address_of(efa_host(context), number);

		if (bind(qp->socket, (struct sockaddr *)&address, sizeof(address)))
			continue;
		qp->verbs = (struct ibv_qp_ex){
			.qp_base = { .context = context,
				     .qp_context = attr->qp_context,
				     .pd = attr->pd,
				     .qp_num = number },
			.wr_start = start_sends,
			.wr_send = begin_send,
			.wr_set_ud_addr = set_destination,
			.wr_set_sge_list = set_segments,
			.wr_set_inline_data_list = set_inline,
			.wr_complete = finish_send,
		};
		qp->cq = (struct cq *)attr->send_cq;
		qp->cq->qp = qp;
		return &qp->verbs.qp_base;
	}
	if (qp->socket >= 0)
		close(qp->socket);
	free(qp);
	return NULL;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return (struct ibv_qp_ex *)qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_QKEY)
		((struct qp *)qp)->qkey = attr->qkey;
	return 0;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct qp *qp = (struct qp *)verbs;

	qp->cq->qp = NULL;
	qp->cq->sends_polled = qp->cq->sends_ahead = qp->cq->sends_done;
	close(qp->socket);
	free(qp);
	return 0;
}

/* With these, newer than our headers, the provider would reach the card's queues by itself. */
int efadv_query_cq(void *cq, void *attr, uint32_t size);
int efadv_query_qp_wqs(void *qp, void *send_attr, void *receive_attr, uint32_t size);

int efadv_query_cq(void *cq, void *attr, uint32_t size)
{
	return EOPNOTSUPP;
}

int efadv_query_qp_wqs(void *qp, void *send_attr, void *receive_attr, uint32_t size)
{
	return EOPNOTSUPP;
}
