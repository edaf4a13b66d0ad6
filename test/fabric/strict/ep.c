/* SPDX-License-Identifier: BSD-2-Clause */
/* Endpoints, and the checks on each send and receive. */
#include "strict.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* What the provider writes into the memory that it is lent: contexts and prefixes. */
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
		REQUIRE(context && !find_operation(ep, context));
		memset(context, SCRIBBLE, sizeof(struct fi_context2));
	}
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
		REQUIRE(context[i] == SCRIBBLE);
	*operation->link = operation->next;
	if (operation->next)
		operation->next->link = operation->link;
	free(operation);
	return context;
}

/* Returns the message without its prefix. */
static struct iovec payload_of(const struct iovec *iov, size_t count)
{
	if (!(strict_modes & STRICT_PREFIX)) {
		REQUIRE(count == 1);
		return iov[0];
	}
	REQUIRE(count == 1 ? iov[0].iov_len >= STRICT_PREFIX_SIZE
			   : count == 2 && iov[0].iov_len == STRICT_PREFIX_SIZE);
	memset(iov[0].iov_base, SCRIBBLE, STRICT_PREFIX_SIZE);
	if (count == 2)
		return iov[1];
	return (struct iovec){ (char *)iov[0].iov_base + STRICT_PREFIX_SIZE,
			       iov[0].iov_len - STRICT_PREFIX_SIZE };
}

/* Receives are taken until the first is posted, since an endpoint without any is no use. */
static bool refuses(struct strict_ep *ep)
{
	return strict_modes & STRICT_AGAIN && ep->operations && !strict_random(ep->domain, 3);
}

static ssize_t post_real(struct strict_ep *ep, const struct fi_msg_tagged *tagged, uint64_t kind,
			 uint64_t flags)
{
	const struct fi_msg plain = { .msg_iov = tagged->msg_iov,
				      .iov_count = 1,
				      .addr = tagged->addr,
				      .context = tagged->context };

	if (kind & FI_TAGGED)
		return (kind & FI_RECV ? fi_trecvmsg : fi_tsendmsg)(ep->real, tagged, flags);
	return (kind & FI_RECV ? fi_recvmsg : fi_sendmsg)(ep->real, &plain, flags);
}

/* `kind` is FI_SEND or FI_RECV, with FI_TAGGED if the tag counts. */
static ssize_t post(struct fid_ep *fid, struct fi_msg_tagged message, uint64_t kind, uint64_t flags)
{
	struct strict_ep *ep = ep_of(&fid->fid);
	struct iovec payload = payload_of(message.msg_iov, message.iov_count);
	ssize_t error = -FI_EAGAIN;

	strict_enter(ep->domain);
	REQUIRE(payload.iov_len <= ep->max_msg_size);
	REQUIRE(!(message.tag >> 48)); /* cxi's tags have 48 bits */
	for (size_t i = 0; i < message.iov_count; i++)
		strict_check_region(ep, &message.msg_iov[i], message.desc[i], kind);

	if (!refuses(ep)) {
		message.msg_iov = &payload;
		message.iov_count = 1;
		message.desc = NULL;
		message.context = begin_operation(ep, message.context, kind & FI_RECV);
		error = post_real(ep, &message, kind, flags | FI_COMPLETION);
		if (error)
			strict_operation_finish(message.context);
	}
	strict_leave(ep->domain);
	return error;
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t to, uint64_t tag, void *context)
{
	return post(ep, (struct fi_msg_tagged){ iov, descriptors, count, to, tag, 0, context, 0 },
		    FI_SEND | FI_TAGGED, 0);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t from, uint64_t tag, uint64_t ignore,
			    void *context)
{
	return post(
		ep,
		(struct fi_msg_tagged){ iov, descriptors, count, from, tag, ignore, context, 0 },
		FI_RECV | FI_TAGGED, 0);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *start, size_t size, void *descriptor,
			   fi_addr_t to, uint64_t tag, void *context)
{
	return tagged_sendv(ep, &(struct iovec){ (void *)start, size }, &descriptor, 1, to, tag,
			    context);
}

static ssize_t tagged_recv(struct fid_ep *ep, void *start, size_t size, void *descriptor,
			   fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
	return tagged_recvv(ep, &(struct iovec){ start, size }, &descriptor, 1, from, tag, ignore,
			    context);
}

static ssize_t untagged_sendmsg(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	return post(ep,
		    (struct fi_msg_tagged){ message->msg_iov, message->desc, message->iov_count,
					    message->addr, 0, 0, message->context, 0 },
		    FI_SEND, flags);
}

static ssize_t untagged_send(struct fid_ep *ep, const void *start, size_t size, void *descriptor,
			     fi_addr_t to, void *context)
{
	struct iovec iov = { (void *)start, size };

	return untagged_sendmsg(ep, &(struct fi_msg){ &iov, &descriptor, 1, to, context, 0 }, 0);
}

static ssize_t untagged_recv(struct fid_ep *ep, void *start, size_t size, void *descriptor,
			     fi_addr_t from, void *context)
{
	struct iovec iov = { start, size };

	return post(ep, (struct fi_msg_tagged){ &iov, &descriptor, 1, from, 0, 0, context, 0 },
		    FI_RECV, 0);
}

static ssize_t inject(struct fid_ep *fid, const void *start, size_t size, fi_addr_t to)
{
	struct strict_ep *ep = ep_of(&fid->fid);
	struct iovec payload = payload_of(&(struct iovec){ (void *)start, size }, 1);

	strict_enter(ep->domain);
	REQUIRE(payload.iov_len <= ep->inject_size);

	ssize_t error = refuses(ep) ? -FI_EAGAIN
				    : fi_inject(ep->real, payload.iov_base, payload.iov_len, to);

	strict_leave(ep->domain);
	return error;
}

static ssize_t cancel(struct fid *fid, void *context)
{
	struct strict_ep *ep = ep_of(fid);
	struct strict_operation *operation = find_operation(ep, context);

	REQUIRE(operation);
	return fi_cancel(&ep->real->fid, operation);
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
	for (const struct strict_region *region = ep->domain->regions; region;
	     region = region->next)
		REQUIRE(region->bound_to != ep);

	int error = fi_close(&ep->real->fid);

	REQUIRE(!error);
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
	static struct fi_ops_ep ops = { .size = sizeof(ops), .cancel = cancel };
	static struct fi_ops_cm cm = { .size = sizeof(cm), .getname = get_name };
	static struct fi_ops_msg untagged = { .size = sizeof(untagged),
					      .recv = untagged_recv,
					      .send = untagged_send,
					      .sendmsg = untagged_sendmsg,
					      .inject = inject };
	static struct fi_ops_tagged tagged = { .size = sizeof(tagged),
					       .recv = tagged_recv,
					       .recvv = tagged_recvv,
					       .send = tagged_send,
					       .sendv = tagged_sendv };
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
	ep->inject_size = info->tx_attr->inject_size;
	ep->max_msg_size = info->ep_attr->max_msg_size;
	ep->ep = (struct fid_ep){
		.fid.ops = &fid_ops, .ops = &ops, .cm = &cm, .msg = &untagged, .tagged = &tagged
	};
	*out = &ep->ep;
	return 0;
}
