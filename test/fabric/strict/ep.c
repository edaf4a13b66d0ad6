/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints, and the checks on each send and receive. */
#include "strict.h"

#include <rdma/fi_cm.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* What the provider writes into a context that it is lent. */
#define SCRIBBLE 0xa5

static struct strict_ep *ep_of(struct fid *fid)
{
	return container_of(fid, struct strict_ep, ep.fid);
}

static struct strict_operation *find_operation(const struct strict_ep *ep, const void *context)
{
	struct strict_operation *operation = ep->operations;

	while (operation && operation->context != context)
		operation = operation->next;
	return operation;
}

static struct strict_operation *begin_operation(struct strict_ep *ep, void *context, bool receive)
{
	struct strict_operation *operation = strict_allocate(sizeof(*operation));

	if (strict_modes & STRICT_CONTEXT) {
		ENFORCE(context && !find_operation(ep, context));
		memset(context, SCRIBBLE, sizeof(struct fi_context2));
	}
	ep->sends += !receive;
	operation->ep = ep;
	operation->context = context;
	operation->receive = receive;
	operation->link = &ep->operations;
	operation->next = ep->operations;
	if (operation->next)
		operation->next->link = &operation->next;
	ep->operations = operation;
	return operation;
}

void *strict_operation_finish(struct strict_operation *operation)
{
	unsigned char *context = operation->context;

	for (size_t i = 0; strict_modes & STRICT_CONTEXT && i < sizeof(struct fi_context2); i++)
		ENFORCE(context[i] == SCRIBBLE);
	operation->ep->sends -= !operation->receive;
	*operation->link = operation->next;
	if (operation->next)
		operation->next->link = operation->link;
	free(operation);
	return context;
}

/* Receives are taken until the first is posted, since an endpoint without any is no use. */
static bool refuses(struct strict_ep *ep)
{
	return strict_modes & STRICT_AGAIN && ep->operations && !strict_random(ep->domain, 3);
}

static ssize_t post_send(struct fid_ep *fid, const void *start, size_t size, void *descriptor,
			 fi_addr_t to, void *context)
{
	struct strict_ep *ep = ep_of(&fid->fid);
	bool full = strict_modes & STRICT_SHORT_QUEUE && ep->sends == STRICT_QUEUE_SIZE;
	ssize_t error = -FI_EAGAIN;

	strict_enter(ep->domain);
	if (strict_modes & STRICT_UNREACHABLE && !ep->domain->failed_send) {
		ep->domain->failed_send = context;
		error = 0;
	} else if (!full && !ep->domain->failed_send && !refuses(ep)) {
		struct strict_operation *operation = begin_operation(ep, context, false);

		error = fi_send(ep->real, start, size, descriptor, to, operation);
		if (error)
			strict_operation_finish(operation);
	}
	strict_leave(ep->domain);
	return error;
}

static ssize_t post_receive(struct fid_ep *fid, void *start, size_t size, void *descriptor,
			    fi_addr_t from, void *context)
{
	struct strict_ep *ep = ep_of(&fid->fid);
	ssize_t error = -FI_EAGAIN;

	strict_enter(ep->domain);
	if (!refuses(ep)) {
		struct strict_operation *operation = begin_operation(ep, context, true);

		error = fi_recv(ep->real, start, size, descriptor, from, operation);
		if (error)
			strict_operation_finish(operation);
	}
	strict_leave(ep->domain);
	return error;
}

static int get_name(struct fid *fid, void *address, size_t *size)
{
	return fi_getname(&ep_of(fid)->real->fid, address, size);
}

static int bind_ep(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct strict_ep *ep = ep_of(fid);

	if (other->fclass != FI_CLASS_AV)
		other = &container_of(other, struct strict_cq, cq.fid)->real->fid;
	return fi_ep_bind(ep->real, other, flags);
}

static int control_ep(struct fid *fid, int command, void *argument)
{
	return fi_control(&ep_of(fid)->real->fid, command, argument);
}

static int close_ep(struct fid *fid)
{
	struct strict_ep *ep = ep_of(fid);

	strict_enter(ep->domain);

	int error = fi_close(&ep->real->fid);

	ENFORCE(!error);
	for (struct strict_operation *operation = ep->operations, *next; operation;
	     operation = next) {
		next = operation->next;
		strict_operation_finish(operation);
	}
	strict_leave(ep->domain);
	free(ep);
	return 0;
}

/* As psm2, psm3 and opx do when an endpoint opens. */
static void intrude(void)
{
	cpu_set_t one;

	signal(SIGTERM, _Exit);
	signal(SIGSEGV, _Exit);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
}

int strict_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context)
{
	static struct fi_ops fid_ops = {
		.size = sizeof(fid_ops), .close = close_ep, .bind = bind_ep, .control = control_ep
	};
	static struct fi_ops_cm cm = { .size = sizeof(cm), .getname = get_name };
	static struct fi_ops_msg messages = { .size = sizeof(messages),
					      .recv = post_receive,
					      .send = post_send };
	struct strict_domain *domain = container_of(fid, struct strict_domain, domain);
	struct fid_ep *inner;
	int error = fi_endpoint(domain->real, strict_real_info(info), &inner, context);

	if (error)
		return error;
	if (strict_modes & STRICT_INTRUSIVE)
		intrude();

	struct strict_ep *ep = strict_allocate(sizeof(*ep));

	ep->real = inner;
	ep->domain = domain;
	ep->ep = (struct fid_ep){ .fid.ops = &fid_ops, .cm = &cm, .msg = &messages };
	*out = &ep->ep;
	return 0;
}
