/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing the endpoint, with its completion queue and address vector. */
#include "net/fabric/fabric.h"

#include <rdma/fi_cm.h>

enum {
	CQ_SIZE = 4096,
	AV_SIZE = 1024, /* only a hint */
	RECEIVES = 128,
};

static int open_cq(struct fabric_link *link)
{
	struct fi_cq_attr attr = {
		.size = CQ_SIZE,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = FI_WAIT_FD,
	};

	if (!link->quirks.silent_descriptor && !fi_cq_open(link->domain, &attr, &link->cq, NULL))
		return fabric_wait_attach(link);

	/* efa refuses a descriptor in older releases, and in newer ones when it uses shm. */
	attr.wait_obj = FI_WAIT_NONE;

	int error = fi_cq_open(link->domain, &attr, &link->cq, NULL);

	if (error)
		link->cq = NULL;
	return error;
}

static int open_av(struct fabric_link *link)
{
	struct fi_av_attr attr = { .type = link->info->domain_attr->av_type, .count = AV_SIZE };
	struct fid_av *av;

	if (attr.type == FI_AV_UNSPEC)
		attr.type = FI_AV_TABLE;

	int error = fi_av_open(link->domain, &attr, &av, NULL);

	if (!error)
		link->av = av;
	return error;
}

static int open_ep(struct fabric_link *link)
{
	struct fid_ep *ep;
	int error = fi_endpoint(link->domain, link->info, &ep, NULL);

	if (error)
		return error;
	link->ep = ep;
	link->address_size = sizeof(link->address);
	error = fi_ep_bind(ep, &link->av->fid, 0);
	if (!error)
		error = fi_ep_bind(ep, &link->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!error)
		error = fi_enable(ep);
	if (!error)
		error = fi_getname(&ep->fid, link->address, &link->address_size);
	return error;
}

int fabric_endpoint_open(struct fabric_link *link)
{
	size_t queue_size = link->info->rx_attr->size;
	int error = open_cq(link);

	if (!error)
		error = open_av(link);
	if (!error)
		error = open_ep(link);
	if (!error)
		error = fabric_slabs_register(link);
	if (error) {
		fabric_endpoint_close(link);
		return error;
	}

	link->incarnation = dapl_random();
	/* Half of the receive queue is left for pieces. A size of 0 means no stated limit. */
	link->receives_wanted = queue_size ? DAPL_MIN(queue_size / 2, RECEIVES) : RECEIVES;
	fabric_receives_post(link);
	if (link->receives_posted)
		return 0;
	fabric_endpoint_close(link);
	return -FI_ENOMEM;
}

void fabric_endpoint_close(struct fabric_link *link)
{
	/* A region that is bound to the endpoint must close before it; any other, after it. */
	if (link->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
		fabric_slabs_deregister(link);
	if (link->ep)
		fi_close(&link->ep->fid);
	fabric_slabs_deregister(link);
	if (link->av)
		fi_close(&link->av->fid);
	fabric_wait_detach(link);
	if (link->cq)
		fi_close(&link->cq->fid);
	link->ep = NULL;
	link->av = NULL;
	link->cq = NULL;

	fabric_peers_free(link);
	dapl_list_for_each(item, &link->posted_buffers)
		fabric_buffer_put(link, container_of(item, struct fabric_buffer, link));
	link->receives_posted = 0;
}
