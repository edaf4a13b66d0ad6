/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded over Soft-RoCE, this library makes the port look like InfiniBand to scm and ucm. The
 * port has a LID, one link-local GID and a P_Key table, datagrams arrive without a GRH, and a send
 * queue stays full until a completion has been polled. The packets are still Soft-RoCE's. cma is
 * not affected, because the kernel does its addressing.
 *
 * The node with the IPv4 address a.b.c.d has the LID 0x100 + d, so changing the address changes the
 * LID. Two variables play the subnet manager, and are read whenever the port is queried:
 *
 *   IB_FACE_PKEYS   The P_Key table, such as "0x7fff 0x8001". The default is "0xffff".
 *   IB_FACE_SUBNET  The last byte of the subnet prefix. The default is 0.
 */
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port

enum {
	FIRST_LID = 0x100,
	GID_TABLE_SIZE = 8,
	PKEY_TABLE_SIZE = 8,
	FULL_MEMBER = 0x8000,
	MAX_QPS = 1 << 16,
};

/* A send queue's accounts. The counters only grow. */
struct queue {
	uint32_t *posted_at_signal; /* a ring of `depth` entries */
	uint32_t depth, posted, freed;
	uint32_t signals_posted, signals_polled;
	bool signals_all, datagram;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue queues[MAX_QPS];
static struct ibv_context_ops driver;
static int (*driver_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
static _Atomic uint32_t own_ipv4, own_gid_index; /* of the port's RoCE v2 GID, in host order */

/* Soft-RoCE's driver calls back into libibverbs, and must then see the real port. */
static _Thread_local int in_driver;

/* Linking libibverbs instead would load it into every shell command of a job. */
static void *find_real(const char *name)
{
	return dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name);
}

#define REAL(name, ...)                                                                            \
	__extension__({                                                                            \
		in_driver++;                                                                       \
		__auto_type result_ = ((__typeof__(&(name)))find_real(#name))(__VA_ARGS__);        \
		in_driver--;                                                                       \
		result_;                                                                           \
	})

static int refuse(const char *why)
{
	fprintf(stderr, "InfiniBand face: ERROR: %s\n", why);
	return errno = EINVAL;
}

/* Addresses. */

static void find_own_address(struct ibv_context *context)
{
	static const uint8_t ipv4_prefix[12] = { [10] = 0xff, 0xff };
	union ibv_gid gid;

	for (int i = 0; i < GID_TABLE_SIZE; i++) {
		if (REAL(ibv_query_gid, context, 1, i, &gid) == 0 &&
		    memcmp(gid.raw, ipv4_prefix, sizeof(ipv4_prefix)) == 0) {
			own_ipv4 = (uint32_t)be64toh(gid.global.interface_id);
			own_gid_index = (uint32_t)i;
			return;
		}
	}
}

static uint16_t own_lid(void)
{
	return FIRST_LID + (own_ipv4 & 0xff);
}

static union ibv_gid gid_of(uint16_t lid)
{
	const char *subnet = getenv("IB_FACE_SUBNET");
	union ibv_gid gid = { { 0xfe, 0x80, [9] = 0x02, 0xc9, 0x03, [14] = lid >> 8, lid & 0xff } };

	gid.raw[7] = subnet ? (uint8_t)strtoul(subnet, NULL, 0) : 0;
	return gid;
}

static uint16_t pkey_at(int index)
{
	char *table = getenv("IB_FACE_PKEYS");
	unsigned long key = index ? 0 : 0xffff;

	for (int i = 0; table && i <= index; i++)
		key = strtoul(table, &table, 0);
	return (uint16_t)key;
}

/* Turns an InfiniBand address into the Soft-RoCE address of the same node. Returns 0 or EINVAL. */
static int to_roce(struct ibv_ah_attr *address)
{
	union ibv_gid expected = gid_of(address->dlid);
	uint32_t ipv4 = (own_ipv4 & ~0xffU) | (address->dlid & 0xff);

	if ((address->dlid & 0xff00) != FIRST_LID)
		return refuse("no port has that LID");
	if (address->is_global &&
	    (address->grh.sgid_index || memcmp(address->grh.dgid.raw, expected.raw, 16) != 0))
		return refuse("the GRH does not match the LID");

	address->grh = (struct ibv_global_route){ .sgid_index = own_gid_index, .hop_limit = 64 };
	address->grh.dgid.global.interface_id = htobe64(0xffffULL << 32 | ipv4);
	address->is_global = 1;
	address->dlid = 0;
	return 0;
}

/* Queries. */

static void disguise(struct ibv_context *context, struct ibv_port_attr *port)
{
	find_own_address(context);
	port->link_layer = IBV_LINK_LAYER_INFINIBAND;
	port->lid = own_lid();
	port->sm_lid = FIRST_LID + 1;
	port->gid_tbl_len = GID_TABLE_SIZE;
	port->pkey_tbl_len = PKEY_TABLE_SIZE;
	port->flags &= ~IBV_QPF_GRH_REQUIRED;
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *port,
		      size_t size)
{
	int error = driver_query_port(context, number, port, size);

	if (!error && !in_driver)
		disguise(context, port);
	return error;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	int error = REAL(ibv_query_port, context, port_num, port_attr);

	if (!error && !in_driver)
		disguise(context, (struct ibv_port_attr *)port_attr);
	return error;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	if (in_driver)
		return REAL(ibv_query_gid, context, port_num, index, gid);
	*gid = index ? (union ibv_gid){ { 0 } } : gid_of(own_lid());
	return 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): libibverbs' name
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	if (in_driver)
		return REAL(_ibv_query_gid_table, context, entries, max_entries, flags, entry_size);
	*entries = (struct ibv_gid_entry){ gid_of(own_lid()), .port_num = 1,
					   .gid_type = IBV_GID_TYPE_IB };
	return 1;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	if (in_driver)
		return REAL(ibv_query_pkey, context, port_num, index, pkey);
	*pkey = htobe16(pkey_at(index));
	return index < PKEY_TABLE_SIZE ? 0 : -1;
}

/* Objects. */

static struct queue *queue_of(uint32_t qpn)
{
	return &queues[qpn % MAX_QPS];
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah_attr address = *attr;

	return to_roce(&address) ? NULL : REAL(ibv_create_ah, pd, &address);
}

/* The send queue is exactly as deep as was asked, where Soft-RoCE would round it up. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	uint32_t depth = qp_init_attr->cap.max_send_wr;
	struct ibv_qp *qp = REAL(ibv_create_qp, pd, qp_init_attr);

	if (!qp)
		return NULL;
	qp_init_attr->cap.max_send_wr = depth;
	pthread_mutex_lock(&lock);
	free(queue_of(qp->qp_num)->posted_at_signal);
	*queue_of(qp->qp_num) = (struct queue){
		.depth = depth,
		.posted_at_signal = calloc(depth + 1, sizeof(uint32_t)),
		.signals_all = qp_init_attr->sq_sig_all,
		.datagram = qp->qp_type == IBV_QPT_UD,
	};
	pthread_mutex_unlock(&lock);
	return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct ibv_qp_attr roce = *attr;
	struct queue *queue = queue_of(qp->qp_num);

	if (attr_mask & IBV_QP_AV && to_roce(&roce.ah_attr))
		return EINVAL;
	/* Every node has the same table, and two limited members cannot talk to each other. */
	if (attr_mask & IBV_QP_PKEY_INDEX && pkey_at(attr->pkey_index) <= FULL_MEMBER)
		return refuse("the port is not a full member at that P_Key index");
	roce.pkey_index = 0;
	if (attr_mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET) {
		pthread_mutex_lock(&lock);
		queue->freed = queue->posted;
		queue->signals_polled = queue->signals_posted;
		pthread_mutex_unlock(&lock);
	}
	return REAL(ibv_modify_qp, qp, &roce, attr_mask);
}

/* The data path. A datagram carries its sender's LID as immediate data, which DAT never uses. */

static int post_one(struct ibv_qp *qp, struct ibv_send_wr request)
{
	struct queue *queue = queue_of(qp->qp_num);
	struct ibv_send_wr *bad = NULL;

	if (queue->posted - queue->freed >= queue->depth)
		return ENOMEM;
	request.next = NULL;
	if (queue->datagram) {
		request.opcode = IBV_WR_SEND_WITH_IMM;
		request.imm_data = own_lid();
	}

	int error = driver.post_send(qp, &request, &bad);

	if (error)
		return error;
	queue->posted++;
	if (queue->signals_all || request.send_flags & IBV_SEND_SIGNALED)
		queue->posted_at_signal[queue->signals_posted++ % queue->depth] = queue->posted;
	return 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
	int error = 0;

	pthread_mutex_lock(&lock);
	for (; list && !error; list = list->next) {
		error = post_one(qp, *list);
		if (error)
			*bad = list;
	}
	pthread_mutex_unlock(&lock);
	return error;
}

static void account_for(struct ibv_wc *wc)
{
	struct queue *queue = queue_of(wc->qp_num);

	if (wc->status != IBV_WC_SUCCESS) {
		/* A failed completion does not say which of the QP's queues it came from. */
		queue->freed = queue->posted;
		queue->signals_polled = queue->signals_posted;
	} else if (!(wc->opcode & IBV_WC_RECV)) {
		if (queue->signals_polled != queue->signals_posted)
			queue->freed =
				queue->posted_at_signal[queue->signals_polled++ % queue->depth];
	} else if (queue->datagram) {
		wc->slid = (uint16_t)wc->imm_data;
		wc->wc_flags &= ~(IBV_WC_WITH_IMM | IBV_WC_GRH);
	}
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wcs)
{
	pthread_mutex_lock(&lock);

	int count = driver.poll_cq(cq, room, wcs);

	for (int i = 0; i < count; i++)
		account_for(&wcs[i]);
	pthread_mutex_unlock(&lock);
	return count;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device, device);

	if (!context)
		return NULL;
	find_own_address(context);
	if (!driver_query_port) {
		driver = context->ops;
		driver_query_port = verbs_get_ctx(context)->query_port;
	}
	context->ops.post_send = post_send;
	context->ops.poll_cq = poll_cq;
	verbs_get_ctx(context)->query_port = query_port;
	return context;
}
