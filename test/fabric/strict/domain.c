/* SPDX-License-Identifier: BSD-2-Clause */
/* Domains, and memory regions. A region is only a record here: the real provider needs none. */
#include "strict.h"

#include <stdlib.h>

static struct strict_domain *domain_of(struct fid *fid)
{
	return container_of(fid, struct strict_domain, domain.fid);
}

static struct strict_region *region_of(struct fid *fid)
{
	return container_of(fid, struct strict_region, mr.fid);
}

void strict_enter(struct strict_domain *domain)
{
	REQUIRE(!atomic_exchange(&domain->entered, true));
}

void strict_leave(struct strict_domain *domain)
{
	domain->entered = false;
}

unsigned strict_random(struct strict_domain *domain, unsigned limit)
{
	return (unsigned)rand_r(&domain->seed) % limit;
}

void strict_check_region(const struct strict_ep *ep, const struct iovec *iov,
			 const void *descriptor, uint64_t access)
{
	const struct strict_region *region = ep->domain->regions;
	const char *start = iov->iov_base;

	if (!(strict_modes & STRICT_LOCAL))
		return;
	while (region && region != descriptor)
		region = region->next;
	REQUIRE(region && region->enabled);
	REQUIRE(region->start <= start && start + iov->iov_len <= region->end);
	REQUIRE(region->access & access);
	REQUIRE(!(strict_modes & STRICT_ENDPOINT) || region->bound_to == ep);
}

static int close_region(struct fid *fid)
{
	struct strict_region *region = region_of(fid);
	struct strict_region **link = &region->domain->regions;

	strict_enter(region->domain);
	while (*link != region)
		link = &(*link)->next;
	*link = region->next;
	strict_leave(region->domain);
	free(region);
	return 0;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags)
{
	REQUIRE(strict_modes & STRICT_ENDPOINT && !flags && !region_of(fid)->bound_to);
	region_of(fid)->bound_to = container_of(ep, struct strict_ep, ep.fid);
	return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
	(void)argument;
	REQUIRE(command == FI_ENABLE && region_of(fid)->bound_to);
	region_of(fid)->enabled = true;
	return 0;
}

static int register_region(struct fid *fid, const void *start, size_t size, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
			   void *context)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = close_region,
				     .bind = bind_region,
				     .control = control_region };
	struct strict_domain *domain = domain_of(fid);
	struct strict_region *region = strict_allocate(sizeof(*region));

	(void)context;
	/* With no remote access, it cannot matter whether peers would use offsets or addresses. */
	REQUIRE(size && !offset && !flags && !(access & (FI_REMOTE_READ | FI_REMOTE_WRITE)));
	strict_enter(domain);
	if (strict_modes & STRICT_PROVIDER_KEYS)
		key = (uintptr_t)region;
	for (const struct strict_region *other = domain->regions; other; other = other->next)
		REQUIRE(other->mr.key != key);
	*region = (struct strict_region){
		.mr = { .fid.ops = &ops, .mem_desc = region, .key = key },
		.domain = domain,
		.next = domain->regions,
		.start = start,
		.end = (const char *)start + size,
		.access = access,
		.enabled = !(strict_modes & STRICT_ENDPOINT),
	};
	domain->regions = region;
	strict_leave(domain);
	*out = &region->mr;
	return 0;
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		   void *context)
{
	return fi_av_open(domain_of(&domain->fid)->real, attr, av, context);
}

static int close_domain(struct fid *fid)
{
	struct strict_domain *domain = domain_of(fid);
	int error = fi_close(&domain->real->fid);

	REQUIRE(!domain->regions);
	free(domain);
	return error;
}

int strict_domain_open(struct fid_fabric *real, struct fi_info *info, struct fid_domain **out)
{
	static struct fi_ops fid_ops = { .size = sizeof(fid_ops), .close = close_domain };
	static struct fi_ops_mr mr_ops = { .size = sizeof(mr_ops), .reg = register_region };
	static struct fi_ops_domain ops = { .size = sizeof(ops),
					    .av_open = open_av,
					    .cq_open = strict_cq_open,
					    .endpoint = strict_ep_open };
	struct fid_domain *inner;
	int error = fi_domain(real, strict_real_info(info), &inner, NULL);

	if (error)
		return error;

	struct strict_domain *domain = strict_allocate(sizeof(*domain));

	domain->real = inner;
	domain->seed = 1;
	domain->domain = (struct fid_domain){ .fid.ops = &fid_ops, .ops = &ops, .mr = &mr_ops };
	*out = &domain->domain;
	return 0;
}
