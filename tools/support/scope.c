/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/scope.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Two more kinds of thing to release: heap memory, and an EVD's unanswered requests. */
#define MEMORY DAT_HANDLE_TYPE_EXTENSION_BASE
#define BACKLOG DAT_HANDLE_TYPE_CR

struct tool_owned {
	struct tool_owned *next;
	DAT_HANDLE_TYPE type;
	DAT_HANDLE handle;
};

void tool_own(struct tool_scope *scope, DAT_HANDLE_TYPE type, DAT_HANDLE handle)
{
	struct tool_owned *owned = tool_alloc(1, sizeof(*owned));

	*owned = (struct tool_owned){ scope->owned, type, handle };
	scope->owned = owned;
}

static DAT_HANDLE made(struct tool_scope *scope, DAT_HANDLE_TYPE type, DAT_HANDLE handle,
		       double start)
{
	scope->create_time[type] += tool_now() - start;
	tool_own(scope, type, handle);
	return handle;
}

void tool_scope_open(struct tool_scope *scope, struct tool_adapter *adapter)
{
	double start = tool_now();

	*scope = (struct tool_scope){ .adapter = adapter };
	TOOL_CALL(dat_pz_create, adapter->ia, &scope->pz);
	made(scope, DAT_HANDLE_TYPE_PZ, scope->pz, start);
}

DAT_RETURN tool_free_object(DAT_HANDLE_TYPE type, DAT_HANDLE handle)
{
	static DAT_RETURN (*const free_by_type[])(DAT_HANDLE) = {
		[DAT_HANDLE_TYPE_EP] = dat_ep_free,   [DAT_HANDLE_TYPE_EVD] = dat_evd_free,
		[DAT_HANDLE_TYPE_LMR] = dat_lmr_free, [DAT_HANDLE_TYPE_PSP] = dat_psp_free,
		[DAT_HANDLE_TYPE_PZ] = dat_pz_free,   [DAT_HANDLE_TYPE_RMR] = dat_rmr_free,
		[DAT_HANDLE_TYPE_RSP] = dat_rsp_free, [DAT_HANDLE_TYPE_CNO] = dat_cno_free,
		[DAT_HANDLE_TYPE_SRQ] = dat_srq_free,
	};

	return free_by_type[type](handle);
}

/* A request left unanswered would pin its reserved endpoint and keep its sender waiting. */
static void refuse_backlog(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
		if (event.event_number == DAT_CONNECTION_REQUEST_EVENT ||
		    (int)event.event_number == DAT_IB_UD_CONNECTION_REQUEST_EVENT)
			dat_cr_reject(event.event_data.cr_arrival_event_data.cr_handle, 0, NULL);
}

static DAT_RETURN release(struct tool_scope *scope, const struct tool_owned *owned)
{
	DAT_RETURN ret = DAT_SUCCESS;
	double start = tool_now();

	if (owned->type == MEMORY) {
		free(owned->handle);
	} else if (owned->type == BACKLOG) {
		refuse_backlog(owned->handle);
	} else {
		ret = tool_free_object(owned->type, owned->handle);
		scope->free_time[owned->type] += tool_now() - start;
	}
	return ret;
}

DAT_RETURN tool_scope_close(struct tool_scope *scope)
{
	/* Each kind of object is freed before the kinds that it uses. */
	static const DAT_HANDLE_TYPE order[] = {
		DAT_HANDLE_TYPE_PSP,
		DAT_HANDLE_TYPE_RSP,
		BACKLOG,
		DAT_HANDLE_TYPE_EP,
		DAT_HANDLE_TYPE_SRQ,
		DAT_HANDLE_TYPE_RMR,
		DAT_HANDLE_TYPE_LMR,
		DAT_HANDLE_TYPE_EVD,
		DAT_HANDLE_TYPE_CNO,
		DAT_HANDLE_TYPE_PZ,
		MEMORY,
	};
	DAT_RETURN first = DAT_SUCCESS;

	for (size_t i = 0; i < TOOL_COUNT(order); i++) {
		for (struct tool_owned *owned = scope->owned; owned; owned = owned->next) {
			DAT_RETURN ret = owned->type == order[i] ? release(scope, owned) : 0;

			first = first ? first : ret;
		}
	}
	while (scope->owned) {
		struct tool_owned *owned = scope->owned;

		scope->owned = owned->next;
		free(owned);
	}
	return first;
}

void tool_shut_down(struct tool_scope *scope)
{
	tool_check(tool_scope_close(scope), "freeing the test's objects");
	tool_close(scope->adapter);
}

void *tool_array(struct tool_scope *scope, size_t count, size_t size)
{
	void *memory = tool_alloc(count, size);

	tool_own(scope, MEMORY, memory);
	return memory;
}

struct tool_buffer tool_buffer(struct tool_scope *scope, size_t size)
{
	DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_ALL_FLAG;
	DAT_REGION_DESCRIPTION region;

	if (posix_memalign(&region.for_va, getpagesize(), size))
		tool_fail("no memory for a buffer of %zu bytes", size);
	tool_own(scope, MEMORY, region.for_va);
	if (tool_supports(scope->adapter, DAT_IB_ATTR_FETCH_AND_ADD) ||
	    tool_supports(scope->adapter, DAT_IB_ATTR_CMP_AND_SWAP))
		rights |= (DAT_MEM_PRIV_FLAGS)DAT_IB_MEM_PRIV_REMOTE_ATOMIC;

	struct tool_buffer buffer = { .data = memset(region.for_va, 0, size), .size = size };
	double start = tool_now();
	DAT_RETURN ret = dat_lmr_create(scope->adapter->ia, DAT_MEM_TYPE_VIRTUAL, region, size,
					scope->pz, rights, DAT_VA_TYPE_VA, &buffer.lmr,
					&buffer.lmr_context, &buffer.rmr_context, NULL, NULL);
	if (ret != DAT_SUCCESS)
		tool_fail("dat_lmr_create of %zu bytes: %s; see ulimit -l", size,
			  tool_strerror(ret));
	made(scope, DAT_HANDLE_TYPE_LMR, buffer.lmr, start);
	return buffer;
}

DAT_CNO_HANDLE tool_cno(struct tool_scope *scope)
{
	double start = tool_now();
	DAT_CNO_HANDLE cno;

	TOOL_CALL(dat_cno_create, scope->adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno);
	return made(scope, DAT_HANDLE_TYPE_CNO, cno, start);
}

static DAT_COUNT at_least_one(long count)
{
	return (DAT_COUNT)MAX(count, 1);
}

DAT_EVD_HANDLE tool_evd(struct tool_scope *scope, long length, DAT_EVD_FLAGS flags)
{
	double start = tool_now();
	DAT_EVD_HANDLE evd;

	TOOL_CALL(dat_evd_create, scope->adapter->ia, at_least_one(length), DAT_HANDLE_NULL, flags,
		  &evd);
	if (flags & DAT_EVD_CR_FLAG)
		tool_own(scope, BACKLOG, evd);
	return made(scope, DAT_HANDLE_TYPE_EVD, evd, start);
}

DAT_SRQ_HANDLE tool_srq(struct tool_scope *scope, long receives)
{
	DAT_SRQ_ATTR attr = { at_least_one(receives), 1, DAT_SRQ_LW_DEFAULT };
	double start = tool_now();
	DAT_SRQ_HANDLE srq;

	TOOL_CALL(dat_srq_create, scope->adapter->ia, scope->pz, &attr, &srq);
	return made(scope, DAT_HANDLE_TYPE_SRQ, srq, start);
}

struct tool_evds tool_evds(struct tool_scope *scope, long receives, long requests, long connects)
{
	return (struct tool_evds){
		.receive = tool_evd(scope, receives, DAT_EVD_DTO_FLAG),
		.request = tool_evd(scope, requests, DAT_EVD_DTO_FLAG),
		.connect = tool_evd(scope, connects, DAT_EVD_CONNECTION_FLAG),
	};
}

static DAT_EP_ATTR attributes_of(const struct tool_shape *shape, const DAT_IA_ATTR *limits)
{
	DAT_COUNT segments = at_least_one(shape->segments);
	DAT_COUNT reads = at_least_one(shape->reads);
	bool datagrams = shape->datagram_size;

	return (DAT_EP_ATTR){
		.service_type =
			datagrams ? (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD : DAT_SERVICE_TYPE_RC,
		.max_message_size = datagrams ? shape->datagram_size : limits->max_message_size,
		.max_rdma_size = datagrams ? 0 : limits->max_rdma_size,
		.max_recv_dtos = at_least_one(shape->receives),
		.max_request_dtos = at_least_one(shape->requests),
		.max_recv_iov = segments,
		.max_request_iov = segments,
		.max_rdma_read_in = MIN(reads, limits->max_rdma_read_per_ep_in),
		.max_rdma_read_out = MIN(reads, limits->max_rdma_read_per_ep_out),
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = MIN(segments, limits->max_iov_segments_per_rdma_read),
		.max_rdma_write_iov = MIN(segments, limits->max_iov_segments_per_rdma_write),
	};
}

DAT_EP_HANDLE tool_endpoint(struct tool_scope *scope, const struct tool_evds *evds,
			    const struct tool_shape *shape)
{
	const struct tool_adapter *adapter = scope->adapter;
	DAT_EP_ATTR attr = attributes_of(shape, &adapter->attr);
	double start = tool_now();
	DAT_EP_HANDLE ep;

	if (attr.max_request_iov > adapter->attr.max_iov_segments_per_dto)
		tool_fail("%s takes at most %d segments, not %d", adapter->name,
			  adapter->attr.max_iov_segments_per_dto, attr.max_request_iov);
	if (shape->datagram_size && !tool_supports(adapter, DAT_IB_ATTR_UD))
		tool_fail("%s has no unreliable datagrams", adapter->name);

	if (shape->srq)
		TOOL_CALL(dat_ep_create_with_srq, adapter->ia, scope->pz, evds->receive,
			  evds->request, evds->connect, shape->srq, &attr, &ep);
	else
		TOOL_CALL(dat_ep_create, adapter->ia, scope->pz, evds->receive, evds->request,
			  evds->connect, &attr, &ep);
	return made(scope, DAT_HANDLE_TYPE_EP, ep, start);
}

void tool_listen(struct tool_scope *scope, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
		 DAT_EP_HANDLE reserved)
{
	DAT_IA_HANDLE ia = scope->adapter->ia;
	double start = tool_now();
	DAT_HANDLE point;
	DAT_RETURN ret =
		reserved ? dat_rsp_create(ia, qualifier, reserved, evd, &point)
			 : dat_psp_create(ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, &point);

	if (ret != DAT_SUCCESS)
		tool_fail("listening on qualifier %" PRIu64 ": %s", qualifier, tool_strerror(ret));
	made(scope, reserved ? DAT_HANDLE_TYPE_RSP : DAT_HANDLE_TYPE_PSP, point, start);
}
