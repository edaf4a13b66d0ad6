/* SPDX-License-Identifier: BSD-2-Clause */
/* A protection zone and the objects and memory made in it, which are freed together. */
#ifndef TOOLS_SUPPORT_SCOPE_H
#define TOOLS_SUPPORT_SCOPE_H

#include "support/adapter.h"

struct tool_owned;

struct tool_scope {
	struct tool_adapter *adapter;
	DAT_PZ_HANDLE pz;
	struct tool_owned *owned;
	/* Microseconds in all, by DAT_HANDLE_TYPE. */
	double create_time[DAT_HANDLE_TYPE_EXTENSION_BASE];
	double free_time[DAT_HANDLE_TYPE_EXTENSION_BASE];
};

/* Zeroed, page-aligned and registered with every right. */
struct tool_buffer {
	uint8_t *data;
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
};

/* The shape of an endpoint. A count of 0 stands for 1. */
struct tool_shape {
	long receives, requests, segments, reads;
	/* If not 0, the endpoint is for datagrams of up to this size. */
	long datagram_size;
	DAT_SRQ_HANDLE srq;
};

/* One EVD may serve both directions, and many endpoints. */
struct tool_evds {
	DAT_EVD_HANDLE receive, request, connect;
};

void tool_scope_open(struct tool_scope *scope, struct tool_adapter *adapter);
/* Frees all it can and returns the first failure. A zeroed or closed scope is fine. */
DAT_RETURN tool_scope_close(struct tool_scope *scope);
/* Closes the scope, then its adapter. */
void tool_shut_down(struct tool_scope *scope);

/* Adds an object that was made elsewhere, so that closing the scope frees it. */
void tool_own(struct tool_scope *scope, DAT_HANDLE_TYPE type, DAT_HANDLE handle);
/* Frees an object of any type but IA, CR and CSP, and returns the outcome. */
DAT_RETURN tool_free_object(DAT_HANDLE_TYPE type, DAT_HANDLE handle);

void *tool_array(struct tool_scope *scope, size_t count, size_t size);
struct tool_buffer tool_buffer(struct tool_scope *scope, size_t size);
DAT_CNO_HANDLE tool_cno(struct tool_scope *scope);
DAT_EVD_HANDLE tool_evd(struct tool_scope *scope, long length, DAT_EVD_FLAGS flags);
DAT_SRQ_HANDLE tool_srq(struct tool_scope *scope, long receives);
/* Three EVDs with room for these many events. */
struct tool_evds tool_evds(struct tool_scope *scope, long receives, long requests, long connects);
DAT_EP_HANDLE tool_endpoint(struct tool_scope *scope, const struct tool_evds *evds,
			    const struct tool_shape *shape);
/* Makes a PSP, or an RSP if there is an endpoint to reserve. */
void tool_listen(struct tool_scope *scope, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
		 DAT_EP_HANDLE reserved);

static inline DAT_LMR_TRIPLET tool_local(const struct tool_buffer *buffer, size_t offset,
					 size_t size)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)(buffer->data + offset), (DAT_SEG_LENGTH)size,
				  buffer->lmr_context };
}

static inline DAT_RMR_TRIPLET tool_remote(const struct tool_buffer *buffer)
{
	return (DAT_RMR_TRIPLET){ (uintptr_t)buffer->data, (DAT_SEG_LENGTH)buffer->size,
				  buffer->rmr_context };
}

static inline DAT_DTO_COOKIE tool_cookie(uint64_t value)
{
	return (DAT_DTO_COOKIE){ .as_64 = value };
}

#endif
