/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric's completion queues. libfabric 1.17 visits every endpoint of a queue at each read, so
 * there the links are spread over many queues, and only the hot ones are read. A queue is cold
 * while its descriptor can be relied on: from a successful fi_trywait() until we next use one of
 * its links.
 */
#include "ofi/ofi.h"

#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	BATCH = 16,
	FEW_LINKS = 64,
	COLD_AFTER = 64, /* empty reads */
};

static void queue_free(struct ofi_ia *ia, struct ofi_queue *queue)
{
	ia->queues.count -= dapl_list_linked(&queue->link);
	dapl_list_remove(&queue->link);
	dapl_list_remove(&queue->hot_link);
	/* A forked child may hold the descriptor, so closing it would not be enough. */
	epoll_ctl(ia->queues.set, EPOLL_CTL_DEL, queue->fd, NULL);
	if (queue->cq)
		fi_close(&queue->cq->fid);
	free(queue);
}

static int queue_new(struct ofi_ia *ia)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD };
	struct ofi_queue *queue = calloc(1, sizeof(*queue));
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = queue };

	if (!queue)
		return -ENOMEM;
	queue->fd = -1;
	errno = 0;

	int error = ofi_cause(fi_cq_open(ia->domain, &attr, &queue->cq, NULL));

	if (!error)
		error = fi_control(&queue->cq->fid, FI_GETWAIT, &queue->fd);
	if (!error && epoll_ctl(ia->queues.set, EPOLL_CTL_ADD, queue->fd, &event))
		error = -errno;
	if (error) {
		queue_free(ia, queue);
		return error;
	}
	ofi_sockets_seal(queue->fd);
	ofi_bell_find(&queue->bell, queue->fd);
	dapl_list_append(&ia->queues.all, &queue->link);
	ia->queues.count++;
	ofi_queue_heat(ia, queue);
	return 0;
}

int ofi_queues_open(struct ofi_ia *ia)
{
	struct ofi_queues *queues = &ia->queues;
	/* Later releases visit only what is ready, and all their queues share one descriptor. */
	bool visits_all = ia->info->fabric_attr->prov_version < FI_VERSION(118, 0);

	queues->most_links = visits_all ? FEW_LINKS : UINT_MAX;
	queues->set = epoll_create1(EPOLL_CLOEXEC);
	if (queues->set < 0)
		return -errno;
	dapl_list_init(&queues->all);
	dapl_list_init(&queues->hot);

	int error = queue_new(ia);

	if (error)
		close(queues->set);
	return error;
}

void ofi_queues_close(struct ofi_ia *ia)
{
	if (!ia->queues.count)
		return;
	dapl_list_for_each(item, &ia->queues.all)
		queue_free(ia, container_of(item, struct ofi_queue, link));
	close(ia->queues.set);
}

int ofi_queue_join(struct ofi_link *link)
{
	struct ofi_queues *queues = &link->ia->queues;

	dapl_list_for_each(item, &queues->all) {
		struct ofi_queue *queue = container_of(item, struct ofi_queue, link);

		if (queue->links < queues->most_links) {
			link->queue = queue;
			break;
		}
	}
	if (!link->queue) {
		int error = queue_new(link->ia);

		if (error)
			return error;
		link->queue = container_of(queues->all.prev, struct ofi_queue, link);
	}
	link->queue->links++;
	return 0;
}

void ofi_queue_leave(struct ofi_link *link)
{
	if (!--link->queue->links && link->ia->queues.count > 1)
		queue_free(link->ia, link->queue);
}

static void handle_error(struct ofi_queue *queue)
{
	struct fi_cq_err_entry error = { 0 };

	if (fi_cq_readerr(queue->cq, &error, 0) != 1 || !error.op_context)
		return;

	bool broken =
		error.err == FI_ETRUNC || error.err == FI_ETIMEDOUT || error.err == FI_EHOSTUNREACH;
	struct ofi_link *link = *(struct ofi_link **)error.op_context;

	/* The event queue has the better account of a connect that failed. */
	if (link->state != OFI_DIALLING)
		ofi_link_end(link, broken ? DAPL_CM_BROKEN : DAPL_CM_DISCONNECTED);
}

/* Returns the number of completions handled. */
static size_t read_queue(struct ofi_queue *queue)
{
	struct fi_cq_msg_entry entries[BATCH];
	ssize_t count = fi_cq_read(queue->cq, entries, BATCH);

	if (unlikely(count == -FI_EAVAIL)) {
		handle_error(queue);
		return 1;
	}
	for (ssize_t i = 0; i < count; i++) {
		/* A peer that is not ours can cause a completion that we did not ask for. */
		struct ofi_link **context = entries[i].op_context;

		if (unlikely(!context || !(*context)->fid))
			continue;
		if (context == &(*context)->receive_context)
			ofi_received(*context, entries[i].len);
		else
			ofi_sent(*context);
	}
	return DAPL_MAX(count, 0);
}

void ofi_queue_drain(struct ofi_link *link)
{
	struct ofi_queue *queue = link->queue;

	ofi_queue_heat(link->ia, queue);
	/* A link has at most a send and a receive outstanding, and the queue is in order. */
	for (size_t handled = 0, count = 1; count && handled <= 2 * (size_t)queue->links;
	     handled += count)
		count = read_queue(queue);
}

static bool cool(struct ofi_ia *ia, struct ofi_queue *queue)
{
	struct fid *fid = &queue->cq->fid;

	ofi_bell_mute(&queue->bell, false);
	if (fi_trywait(ia->fabric, &fid, 1) != FI_SUCCESS)
		return false;
	dapl_list_remove(&queue->hot_link);
	return true;
}

static void heat_the_ready(struct ofi_ia *ia)
{
	struct ofi_queues *queues = &ia->queues;
	struct epoll_event events[BATCH];

	/* To read a lone queue costs no more than to ask about it. */
	if (likely(queues->count == 1)) {
		ofi_queue_heat(ia, container_of(queues->all.next, struct ofi_queue, link));
		return;
	}
	for (int i = epoll_wait(queues->set, events, BATCH, 0); i-- > 0;)
		ofi_queue_heat(ia, events[i].data.ptr);
}

size_t ofi_queues_step(struct ofi_ia *ia)
{
	size_t handled = 0;

	heat_the_ready(ia);
	dapl_list_for_each(item, &ia->queues.hot) {
		struct ofi_queue *queue = container_of(item, struct ofi_queue, hot_link);
		size_t count = read_queue(queue);

		handled += count;
		if (!count && ia->queues.count > 1 && ++queue->idle > COLD_AFTER)
			cool(ia, queue);
	}
	return handled;
}

bool ofi_queues_cool(struct ofi_ia *ia)
{
	bool all = true;

	dapl_list_for_each(item, &ia->queues.hot)
		all &= cool(ia, container_of(item, struct ofi_queue, hot_link));
	return all;
}

void ofi_queues_signal(struct ofi_ia *ia)
{
	dapl_list_for_each(item, &ia->queues.hot) {
		struct ofi_queue *queue = container_of(item, struct ofi_queue, hot_link);

		ofi_bell_mute(&queue->bell, false);
		fi_cq_signal(queue->cq);
	}
}

void ofi_queues_mute(struct ofi_ia *ia)
{
	dapl_list_for_each(item, &ia->queues.hot)
		ofi_bell_mute(&container_of(item, struct ofi_queue, hot_link)->bell, true);
}
