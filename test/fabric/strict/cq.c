/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues. Shuffling the completions of receives also reorders the messages, as far as
 * the caller can tell.
 */
#include "strict.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static struct strict_cq *cq_of(struct fid *fid)
{
	return container_of(fid, struct strict_cq, cq.fid);
}

static void take(struct strict_cq *cq, size_t index, struct fi_cq_msg_entry *entry)
{
	*entry = cq->held[index];
	cq->held_count--;
	for (size_t i = index; i < cq->held_count; i++)
		cq->held[i] = cq->held[i + 1];

	struct strict_operation *operation = entry->op_context;

	if (!operation->receive)
		entry->len = 12345; /* libfabric defines it only for receives */
	entry->op_context = strict_operation_finish(operation);
}

static ssize_t read_cq(struct fid_cq *fid, void *buffer, size_t count)
{
	struct strict_cq *cq = cq_of(&fid->fid);
	struct fi_cq_msg_entry *entries = buffer;
	bool shuffle = strict_modes & STRICT_UNORDERED;
	size_t room = STRICT_MAX_HELD - cq->held_count, given = 0;

	if (cq->domain->failed_send)
		return -FI_EAVAIL;
	strict_enter(cq->domain);

	ssize_t result = room ? fi_cq_read(cq->real, cq->held + cq->held_count, room) : -FI_EAGAIN;

	if (result > 0)
		cq->held_count += result;
	while (given < count && cq->held_count && !(shuffle && strict_random(cq->domain, 2)))
		take(cq, shuffle ? strict_random(cq->domain, cq->held_count) : 0,
		     &entries[given++]);
	strict_leave(cq->domain);

	if (given)
		return (ssize_t)given;
	return result < 0 ? result : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
	struct strict_cq *cq = cq_of(&fid->fid);

	if (cq->domain->failed_send) {
		entry->op_context = cq->domain->failed_send;
		entry->err = FI_EHOSTUNREACH;
		cq->domain->failed_send = NULL;
		return 1;
	}
	strict_enter(cq->domain);

	ssize_t result = fi_cq_readerr(cq->real, entry, flags);

	if (result == 1 && entry->op_context)
		entry->op_context = strict_operation_finish(entry->op_context);
	strict_leave(cq->domain);
	return result;
}

int strict_cq_trywait(struct fid_fabric *real, struct fid *fid)
{
	struct strict_cq *cq = cq_of(fid);
	struct fid *inner = &cq->real->fid;

	ENFORCE(!(strict_modes & (STRICT_NO_WAIT | STRICT_NO_DESCRIPTOR)));
	strict_enter(cq->domain);

	int result = cq->held_count || cq->domain->failed_send ? -FI_EAGAIN
							       : fi_trywait(real, &inner, 1);

	strict_leave(cq->domain);
	return result;
}

static int control_cq(struct fid *fid, int command, void *argument)
{
	struct strict_cq *cq = cq_of(fid);

	ENFORCE(command == FI_GETWAIT);
	if (strict_modes & STRICT_NO_DESCRIPTOR)
		return -FI_ENOSYS;
	if (!(strict_modes & STRICT_SILENT))
		return fi_control(&cq->real->fid, command, argument);
	if (cq->dead_fd < 0)
		cq->dead_fd = eventfd(0, EFD_CLOEXEC);
	*(int *)argument = cq->dead_fd;
	return 0;
}

static int close_cq(struct fid *fid)
{
	struct strict_cq *cq = cq_of(fid);
	int error = fi_close(&cq->real->fid);

	ENFORCE(!error);
	if (cq->dead_fd >= 0)
		close(cq->dead_fd);
	free(cq);
	return 0;
}

int strict_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **out,
		   void *context)
{
	static struct fi_ops fid_ops = { .size = sizeof(fid_ops),
					 .close = close_cq,
					 .control = control_cq };
	static struct fi_ops_cq ops = { .size = sizeof(ops),
					.read = read_cq,
					.readerr = read_error };
	struct strict_domain *domain = container_of(fid, struct strict_domain, domain);
	struct fid_cq *inner;

	ENFORCE(attr->format == FI_CQ_FORMAT_MSG);
	if (strict_modes & STRICT_NO_WAIT && attr->wait_obj != FI_WAIT_NONE)
		return -FI_ENOSYS;

	int error = fi_cq_open(domain->real, attr, &inner, context);

	if (error)
		return error;

	struct strict_cq *cq = strict_allocate(sizeof(*cq));

	cq->real = inner;
	cq->domain = domain;
	cq->dead_fd = -1;
	cq->cq = (struct fid_cq){ .fid.ops = &fid_ops, .ops = &ops };
	*out = &cq->cq;
	return 0;
}
