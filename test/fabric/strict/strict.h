/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libfabric.so.1 for tests, which stands in front of the real one. It makes a software provider
 * demand what only hardware does, and aborts the process if the caller does not comply. The real
 * provider still moves every byte.
 *
 * STRICT_LIBFABRIC is the path of the real library. STRICT_MODES lists the demands, by the names in
 * library.c. Only the calls that the fabric link is meant to make are present.
 */
#ifndef STRICT_H
#define STRICT_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
	STRICT_LOCAL = 1 << 0,         /* FI_MR_LOCAL */
	STRICT_ENDPOINT = 1 << 1,      /* FI_MR_ENDPOINT */
	STRICT_PROVIDER_KEYS = 1 << 2, /* FI_MR_PROV_KEY; without it, keys must be unique */
	STRICT_ADDRESSES = 1 << 3,     /* FI_MR_VIRT_ADDR; without it, regions use offsets */
	STRICT_CONTEXT = 1 << 4,       /* FI_CONTEXT2 */
	STRICT_PREFIX = 1 << 5,        /* FI_MSG_PREFIX */
	STRICT_UNORDERED = 1 << 6,     /* completions are held back and shuffled */
	STRICT_NO_WAIT = 1 << 7,       /* a CQ with a wait object is refused, as by efa */
	STRICT_NO_DESCRIPTOR = 1 << 8, /* it is accepted and has no descriptor, as on opx */
	STRICT_SILENT = 1 << 9,        /* the provider is called psm2, and its descriptor is dead */
	STRICT_AGAIN = 1 << 10,        /* posts often fail with -FI_EAGAIN */
	STRICT_SMALL = 1 << 11,        /* opx's inject size and a short max_msg_size */
	STRICT_INTRUSIVE = 1 << 12,    /* an endpoint takes signals and pins the thread */
};

enum {
	STRICT_PREFIX_SIZE = 40,
	STRICT_SMALL_INJECT = 16,
	STRICT_SMALL_MESSAGE = 8000,
	STRICT_MAX_HELD = 64,
};

extern unsigned strict_modes;

struct strict_region {
	struct fid_mr mr;
	struct strict_domain *domain;
	struct strict_region *next;
	const char *start, *end;
	uint64_t access;
	const struct strict_ep *bound_to;
	bool enabled;
};

struct strict_domain {
	struct fid_domain domain, *real;
	atomic_bool entered; /* FI_THREAD_DOMAIN allows one thread at a time */
	unsigned seed;
	struct strict_region *regions;
};

/* A posted operation. The real provider gets this as its context. */
struct strict_operation {
	struct fi_context2 real_context;
	struct strict_operation *next, **link;
	void *context;
	bool receive;
};

struct strict_cq {
	struct fid_cq cq, *real;
	struct strict_domain *domain;
	int dead_fd;
	size_t held_count;
	struct fi_cq_msg_entry held[STRICT_MAX_HELD];
};

struct strict_ep {
	struct fid_ep ep, *real;
	struct strict_domain *domain;
	size_t inject_size, max_msg_size;
	struct strict_operation *operations;
};

#define REQUIRE(condition) ((condition) ? (void)0 : strict_violation(__func__, #condition))
_Noreturn void strict_violation(const char *function, const char *condition);

/* Returns zeroed memory, or aborts. */
void *strict_allocate(size_t size);

/* domain.c */
int strict_domain_open(struct fid_fabric *real, struct fi_info *info, struct fid_domain **out);
void strict_enter(struct strict_domain *domain);
void strict_leave(struct strict_domain *domain);
/* Returns a number below `limit`, from a seeded sequence. */
unsigned strict_random(struct strict_domain *domain, unsigned limit);
void strict_check_region(const struct strict_ep *ep, const struct iovec *iov,
			 const void *descriptor, uint64_t access);

/* cq.c */
int strict_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
		   void *context);
int strict_cq_trywait(struct fid_fabric *real, struct fid *fid);

/* ep.c */
int strict_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		   void *context);
/* Frees the operation, and returns the caller's context. */
void *strict_operation_finish(struct strict_operation *operation);

/* library.c: the description that the real provider gave. */
struct fi_info *strict_real_info(struct fi_info *info);

#endif
