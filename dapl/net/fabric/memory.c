/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Message buffers, and registration for providers that demand FI_MR_LOCAL. The pool grows to the
 * most that has been in use at once, which the window bounds for each channel.
 */
#include "net/fabric/fabric.h"

#include <errno.h>
#include <sys/mman.h>

enum {
	SLAB_BUFFERS = 256,
	CACHE_LINE = 64,
};

/* The start of a slab's mapping. The messages follow, and their pages are touched only on use. */
struct slab_head {
	_Alignas(CACHE_LINE) struct fabric_slab slab;
	struct fabric_buffer buffers[SLAB_BUFFERS];
};

DAT_RETURN fabric_memory_failure(const struct fabric_link *link, const char *call)
{
	if (link->quirks.pins_buffers)
		dapl_name_pin_limit(call, "libfabric cannot pin its buffers");
	return dapl_errno_status(ENOMEM, call, DAT_RESOURCE_MEMORY);
}

int fabric_register(struct fabric_link *link, void *address, size_t size, uint64_t access,
		    struct fid_mr **mr, void **descriptor)
{
	int mode = link->info->domain_attr->mr_mode;
	struct fid_mr *region;

	*mr = NULL;
	*descriptor = NULL;
	if (likely(!(mode & FI_MR_LOCAL)))
		return 0;

	/* Keys must differ unless the provider chooses them, though no peer is ever given one. */
	int error = fi_mr_reg(link->domain, address, size, access, 0, link->next_key++, 0, &region,
			      NULL);

	if (error)
		return error;
	if (mode & FI_MR_ENDPOINT) {
		error = fi_mr_bind(region, &link->ep->fid, 0);
		if (!error)
			error = fi_mr_enable(region);
	}
	if (error) {
		fi_close(&region->fid);
		return error;
	}
	*mr = region;
	*descriptor = fi_mr_desc(region);
	return 0;
}

void fabric_deregister(struct fid_mr **mr)
{
	if (*mr)
		fi_close(&(*mr)->fid);
	*mr = NULL;
}

static int register_slab(struct fabric_link *link, struct fabric_slab *slab)
{
	return fabric_register(link, slab, slab->size, FI_SEND | FI_RECV, &slab->mr,
			       &slab->descriptor);
}

DAPL_COLD int fabric_slab_add(struct fabric_link *link)
{
	/* The spare line keeps the buffers' headers from all falling into one set of the cache. */
	size_t lead = (link->prefix_size / CACHE_LINE + 1) * CACHE_LINE;
	size_t stride = lead + FABRIC_MESSAGE_SIZE;
	size_t size = sizeof(struct slab_head) + SLAB_BUFFERS * stride;
	struct slab_head *head =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (head == MAP_FAILED)
		return -FI_ENOMEM;
	head->slab.size = size;

	int error = register_slab(link, &head->slab);

	if (error) {
		munmap(head, size);
		return error;
	}
	dapl_list_append(&link->slabs, &head->slab.link);
	for (size_t i = 0; i < SLAB_BUFFERS; i++) {
		struct fabric_buffer *buffer = &head->buffers[i];

		buffer->slab = &head->slab;
		buffer->header = (void *)((char *)(head + 1) + i * stride + lead);
		dapl_list_append(&link->free_buffers, &buffer->link);
	}
	return 0;
}

int fabric_slabs_register(struct fabric_link *link)
{
	dapl_list_for_each(item, &link->slabs) {
		int error = register_slab(link, container_of(item, struct fabric_slab, link));

		if (error)
			return error;
	}
	return dapl_list_empty(&link->slabs) ? fabric_slab_add(link) : 0;
}

void fabric_slabs_deregister(struct fabric_link *link)
{
	dapl_list_for_each(item, &link->slabs)
		fabric_deregister(&container_of(item, struct fabric_slab, link)->mr);
}

void fabric_slabs_free(struct fabric_link *link)
{
	for (struct dapl_list *item; (item = dapl_list_pop(&link->slabs));) {
		struct fabric_slab *slab = container_of(item, struct fabric_slab, link);

		munmap(slab, slab->size);
	}
}
