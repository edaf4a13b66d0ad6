/* SPDX-License-Identifier: BSD-2-Clause */
#include "regions.h"

#include <stdlib.h>

enum {
	BUCKET_BITS = 12,
};

struct region {
	struct region *next;
	DAT_IA_HANDLE ia;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct region *buckets[1 << BUCKET_BITS];
static struct region *spares;

static void lock_regions(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_regions(void)
{
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void guard_fork(void)
{
	pthread_atfork(lock_regions, unlock_regions, unlock_regions);
}

/* Devices vary different bits of a key, so it is mixed by Fibonacci hashing. */
static struct region **bucket_of(DAT_LMR_CONTEXT context)
{
	return &buckets[context * UINT32_C(0x9e3779b9) >> (32 - BUCKET_BITS)];
}

static void move(struct region **from, struct region **to)
{
	struct region *region = *from;

	*from = region->next;
	region->next = *to;
	*to = region;
}

/* The newest comes first, as a context may be used again before its old LMR has been removed. */
bool dat12_regions_add(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr)
{
	struct region *region = NULL;

	lock_regions();
	if (spares)
		move(&spares, &region);
	unlock_regions();
	if (!region)
		region = malloc(sizeof(*region));
	if (!region)
		return false;

	*region = (struct region){ .ia = ia, .lmr = lmr, .context = context };
	lock_regions();
	move(&region, bucket_of(context));
	unlock_regions();
	return true;
}

void dat12_regions_remove(DAT_LMR_CONTEXT context, DAT_LMR_HANDLE lmr)
{
	struct region **link = bucket_of(context);

	lock_regions();
	while (*link && ((*link)->lmr != lmr || (*link)->context != context))
		link = &(*link)->next;
	if (*link)
		move(link, &spares);
	unlock_regions();
}

void dat12_regions_remove_all(DAT_IA_HANDLE ia)
{
	lock_regions();
	for (size_t i = 0; i < ARRAY_SIZE(buckets); i++) {
		for (struct region **link = &buckets[i]; *link;) {
			if ((*link)->ia == ia)
				move(link, &spares);
			else
				link = &(*link)->next;
		}
	}
	unlock_regions();
}

DAT_LMR_HANDLE dat12_regions_find(DAT_IA_HANDLE ia, DAT_LMR_CONTEXT context)
{
	lock_regions();

	const struct region *region = *bucket_of(context);

	while (region && (region->ia != ia || region->context != context))
		region = region->next;

	DAT_LMR_HANDLE lmr = region ? region->lmr : DAT_HANDLE_NULL;

	unlock_regions();
	return lmr;
}
