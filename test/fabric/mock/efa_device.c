/* SPDX-License-Identifier: BSD-2-Clause */
/* The cards, their attributes, memory regions and address handles. */
#include "efa.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum {
	MAX_CARDS = 4
};

static struct ibv_device cards[MAX_CARDS];
static atomic_size_t pinned;
static pthread_mutex_t hosts_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t hosts[EFA_UNKNOWN_HOST];
static atomic_uint host_count;

struct ibv_device **ibv_get_device_list(int *count)
{
	struct ibv_device **list = calloc(MAX_CARDS + 1, sizeof(void *));
	int found = 0;

	for (; list && found < MAX_CARDS; found++) {
		struct ibv_device *card = &cards[found];

		snprintf(card->name, sizeof(card->name), "efa%d", found);
		snprintf(card->ibdev_path, sizeof(card->ibdev_path), "%s/class/infiniband/efa%d",
			 getenv("SYSFS_PATH") ?: "", found);
		if (access(card->ibdev_path, F_OK))
			break;
		list[found] = card;
	}
	if (count)
		*count = found;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

/* A forked child is on its parent's host, since libfabric reads the GID only once. */
struct ibv_context *ibv_open_device(struct ibv_device *card)
{
	struct ibv_context *context = calloc(1, sizeof(*context));

	if (context) {
		context->device = card;
		context->ops.post_recv = efa_post_recv;
		context->async_fd = getpid() * MAX_CARDS + (int)(card - cards);
	}
	return context;
}

uint32_t efa_host(const struct ibv_context *context)
{
	return context->async_fd;
}

int ibv_close_device(struct ibv_context *context)
{
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.vendor_id = 0x1d0f,
		.vendor_part_id = 0xefa0, /* the first generation, which has no RDMA */
		.max_mr_size = UINT64_C(1) << 36,
		.max_mr = 1 << 18,
		.max_pd = EFA_MAX_QPS,
		.max_qp = EFA_MAX_QPS,
		.max_qp_wr = EFA_QUEUE_SIZE,
		.max_sge = EFA_MAX_SEGMENTS,
		.max_cq = 2 * EFA_MAX_QPS,
		.max_cqe = 1 << 20,
		.max_ah = EFA_UNKNOWN_HOST,
		.phys_port_cnt = 1,
	};
	return 0;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size)
{
	memset(attr, 0, size);
	attr->max_sq_wr = attr->max_rq_wr = EFA_QUEUE_SIZE;
	attr->max_sq_sge = attr->max_rq_sge = EFA_MAX_SEGMENTS;
	attr->inline_buf_size = EFA_INLINE_SIZE;
	attr->device_caps = EFADV_DEVICE_ATTR_CAPS_RNR_RETRY | EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID;
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out)
{
	struct ibv_port_attr *attr = (void *)out;

	attr->state = IBV_PORT_ACTIVE;
	attr->max_mtu = attr->active_mtu = IBV_MTU_4096;
	attr->max_msg_sz = EFA_MTU;
	attr->gid_tbl_len = 1;
	attr->active_width = 2;  /* 4X */
	attr->active_speed = 32; /* EDR */
	return 0;
}

union ibv_gid efa_gid(uint32_t host)
{
	union ibv_gid gid = { .raw = { 0xfe, 0x80 } };

	gid.global.interface_id = host;
	return gid;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	*gid = efa_gid(efa_host(context));
	return 0;
}

static bool fork_safe;

int ibv_fork_init(void)
{
	fork_safe = true;
	return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	if (!getenv("EFA_MOCK_OLD_KERNEL"))
		return IBV_FORK_UNNEEDED;
	return fork_safe ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = calloc(1, sizeof(*pd));

	if (pd)
		pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t size, int access)
{
	static atomic_uint next_key;
	const char *limit = getenv("EFA_MOCK_LOCKED_KIB");
	bool fits = !limit || pinned + size <= strtoul(limit, NULL, 10) * 1024;
	struct ibv_mr *mr = fits ? malloc(sizeof(*mr)) : NULL;
	uint32_t key = ++next_key;

	if (!mr) {
		errno = ENOMEM;
		return NULL;
	}
	*mr = (struct ibv_mr){ pd->context, pd, start, size, 0, key, key };
	pinned += size;
	return mr;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t size, uint64_t iova,
				unsigned access)
{
	return ibv_reg_mr(pd, start, size, (int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	pinned -= mr->length;
	free(mr);
	return 0;
}

uint16_t efa_host_number(uint32_t host)
{
	for (unsigned i = 0; i < host_count; i++)
		if (hosts[i] == host)
			return i;
	return EFA_UNKNOWN_HOST;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct efa_ah *handle = malloc(sizeof(*handle));

	if (!handle)
		return NULL;
	*handle = (struct efa_ah){ { pd->context, pd, 0 }, attr->grh.dgid.global.interface_id };
	pthread_mutex_lock(&hosts_lock);
	if (efa_host_number(handle->host) == EFA_UNKNOWN_HOST && host_count < EFA_UNKNOWN_HOST) {
		hosts[host_count] = handle->host;
		host_count++;
	}
	pthread_mutex_unlock(&hosts_lock);
	return &handle->ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	free(ah);
	return 0;
}

int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size)
{
	attr->ahn = efa_host_number(((struct efa_ah *)ah)->host);
	return 0;
}
