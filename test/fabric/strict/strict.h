/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A libfabric.so.1 for tests, which stands in front of the real one. It makes a software provider
 * demand what only hardware does, and aborts the process if the caller does not comply. The real
 * provider still moves every byte.
 *
 * STRICT_LIBFABRIC is the path of the real library. STRICT_MODES lists the demands, by the names in
 * library.c. Only the calls that the fabric code is meant to make are present.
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
	STRICT_CONTEXT = 1 << 0,       /* FI_CONTEXT2 */
	STRICT_UNORDERED = 1 << 1,     /* completions are held back and shuffled */
	STRICT_NO_WAIT = 1 << 2,       /* a CQ with a wait object is refused */
	STRICT_NO_DESCRIPTOR = 1 << 3, /* it is accepted and has no descriptor, as on opx */
	STRICT_SILENT = 1 << 4,        /* the provider is called psm, and its descriptor is dead */
	STRICT_AGAIN = 1 << 5,         /* posts often fail with -FI_EAGAIN */
	STRICT_SHORT_QUEUE = 1 << 6,   /* all peers share a send queue of STRICT_QUEUE_SIZE */
	STRICT_INTRUSIVE = 1 << 7,     /* an endpoint takes signals and pins the thread */
	STRICT_UNREACHABLE = 1 << 8,   /* sends fail in the CQ, as on Slingshot with a wrong VNI */
	STRICT_LAYERED = 1 << 9,       /* whatever is asked for, only psm2;ofi_rxd is on offer */
};

enum {
	STRICT_QUEUE_SIZE = 128,
	STRICT_MAX_HELD = 64,
};

extern unsigned strict_modes;

struct strict_domain {
	struct fid_domain domain, *real;
	atomic_bool entered; /* FI_THREAD_DOMAIN allows one thread at a time */
	unsigned seed;
	void *failed_send; /* its context, until the error has been read */
};

/* A posted operation. The real provider gets this as its context. */
struct strict_operation {
	struct fi_context2 real_context;
	struct strict_operation *next, **link;
	struct strict_ep *ep;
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
	unsigned sends;
	struct strict_operation *operations;
};

#define ENFORCE(condition) ((condition) ? (void)0 : strict_violation(__func__, #condition))
_Noreturn void strict_violation(const char *function, const char *condition);

/* Returns zeroed memory, or aborts. */
void *strict_allocate(size_t size);

/* domain.c */
int strict_domain_open(struct fid_fabric *real, struct fi_info *info, struct fid_domain **out);
void strict_enter(struct strict_domain *domain);
void strict_leave(struct strict_domain *domain);
/* Returns a number below `limit`, from a seeded sequence. */
unsigned strict_random(struct strict_domain *domain, unsigned limit);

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
