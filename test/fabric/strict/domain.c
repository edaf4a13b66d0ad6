/* SPDX-License-Identifier: BSD-2-Clause */
/* Domains, which one thread at a time may enter. */
#include "strict.h"

#include <stdlib.h>

static struct strict_domain *domain_of(struct fid *fid)
{
	return container_of(fid, struct strict_domain, domain.fid);
}

void strict_enter(struct strict_domain *domain)
{
	ENFORCE(!atomic_exchange(&domain->entered, true));
}

void strict_leave(struct strict_domain *domain)
{
	domain->entered = false;
}

unsigned strict_random(struct strict_domain *domain, unsigned limit)
{
	return (unsigned)rand_r(&domain->seed) % limit;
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

	free(domain);
	return error;
}

int strict_domain_open(struct fid_fabric *real, struct fi_info *info, struct fid_domain **out)
{
	static struct fi_ops fid_ops = { .size = sizeof(fid_ops), .close = close_domain };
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
	domain->domain = (struct fid_domain){ .fid.ops = &fid_ops, .ops = &ops };
	*out = &domain->domain;
	return 0;
}
