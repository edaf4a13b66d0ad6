/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of memory windows, regions and their protection. */
#include "check.h"

#include <dat2/dat_ng_extensions.h>
#include <string.h>

enum {
	REMOTE_RIGHTS = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG
};

/* Binds a window over the start of the buffer, and points end->remote at the other end's. */
static DAT_RMR_TRIPLET bind_window(struct end *end, DAT_RMR_SCOPE scope)
{
	DAT_RMR_SCOPE offered = end->adapter.provider.rmr_scope_supported;

	need_both(end,
		  end->adapter.attr.max_rmrs > 0 &&
			  (offered == scope || offered == DAT_RMR_SCOPE_ANY),
		  "memory windows of this scope");
	prepare_transfers(end, &small_endpoint, SMALL);
	/* On iWARP, the end that connected must send first. */
	transfer(end, SEND, SMALL, 1);

	DAT_LMR_TRIPLET local = buffer_head(end, SMALL);
	DAT_RMR_TRIPLET window = { local.virtual_address, SMALL, 0 };
	DAT_RMR_HANDLE rmr;

	if (scope == DAT_RMR_SCOPE_EP)
		TOOL_CALL(dat_rmr_create_for_ep, end->scope.pz, &rmr);
	else
		TOOL_CALL(dat_rmr_create, end->scope.pz, &rmr);
	tool_own(&end->scope, DAT_HANDLE_TYPE_RMR, rmr);
	TOOL_CALL(dat_rmr_bind, rmr, end->buffer.lmr, &local, (DAT_MEM_PRIV_FLAGS)REMOTE_RIGHTS,
		  DAT_VA_TYPE_VA, end->link.ep, tool_cookie(0), 0, &window.rmr_context);

	DAT_EVENT bound = tool_expect(&end->link.waiter, end->link.evds.request,
				      DAT_RMR_BIND_COMPLETION_EVENT, "binding");

	if (bound.event_data.rmr_completion_event_data.status != DAT_RMR_BIND_SUCCESS)
		tool_fail("binding: %s",
			  tool_status_name(bound.event_data.rmr_completion_event_data.status));
	end->remote = swap_triplets(end, window);
	transfer(end, WRITE, SMALL, 1);
	return window;
}

static void check_pz_window(struct end *end)
{
	DAT_RMR_TRIPLET window = bind_window(end, DAT_RMR_SCOPE_PZ);

	note(end, "a write through it");
	if (!agree(end, can_read(end)))
		return;
	note(end, "a write through it, and a read into it");
	if (end->active) {
		memset(end->buffer.data, 0, SMALL);
		TOOL_CALL(dat_ep_post_rdma_read_to_rmr, end->link.ep, &window, tool_cookie(0),
			  &end->remote, 0);
		complete(end, end->link.evds.request, 0, SMALL);
		verify_pattern(end->buffer.data, SMALL, end->seed);
	}
}

static void check_ep_window(struct end *end)
{
	DAT_RMR_TRIPLET window = bind_window(end, DAT_RMR_SCOPE_EP);
	DAT_LMR_TRIPLET local = buffer_head(end, SMALL);

	note(end, "a write through it, and a send that invalidates it");
	prepare_message(end);
	if (end->active) {
		TOOL_CALL(dat_ep_post_send_with_invalidate, end->link.ep, 1, &local, tool_cookie(0),
			  0, DAT_TRUE, end->remote.rmr_context);
		complete(end, end->link.evds.request, 0, SMALL);
	} else if (receive_message(end).event_data.dto_completion_event_data.rmr_context !=
		   window.rmr_context) {
		tool_fail("the receive does not name the invalidated key");
	}
}

/* Registers the buffer again, and points end->remote at the other end's new region. */
static void register_again(struct end *end, DAT_MEM_TYPE type, DAT_VA_TYPE addressing,
			   DAT_MEM_PRIV_FLAGS rights)
{
	DAT_REGION_DESCRIPTION region = { .for_va = end->buffer.data };
	DAT_RMR_TRIPLET own = tool_remote(&end->buffer);
	DAT_LMR_CONTEXT local_key;
	DAT_LMR_HANDLE lmr;

	if (type == DAT_MEM_TYPE_LMR)
		region.for_lmr_handle = end->buffer.lmr;
	if (addressing == DAT_VA_TYPE_ZB)
		own.virtual_address = 0;
	TOOL_CALL(dat_lmr_create, end->adapter.ia, type, region, end->buffer.size, end->scope.pz,
		  rights, addressing, &lmr, &local_key, &own.rmr_context, NULL, NULL);
	tool_own(&end->scope, DAT_HANDLE_TYPE_LMR, lmr);
	end->remote = swap_triplets(end, own);
}

static void check_nested_region(struct end *end)
{
	prepare_transfers(end, &small_endpoint, SMALL);
	register_again(end, DAT_MEM_TYPE_LMR, DAT_VA_TYPE_VA, DAT_MEM_PRIV_ALL_FLAG);
	transfer(end, WRITE, SMALL, 1);
	note(end, "a write to it");
}

static void check_zero_based(struct end *end)
{
	need_both(end, end->adapter.attr.zb_supported, "zero-based regions");
	prepare_transfers(end, &small_endpoint, SMALL);
	register_again(end, DAT_MEM_TYPE_VIRTUAL, DAT_VA_TYPE_ZB, DAT_MEM_PRIV_ALL_FLAG);
	transfer(end, WRITE, SMALL, 1);
	note(end, "a write to it");
}

/* A write to a region without that right must change nothing, and end the connection. */
static void check_protection(struct end *end)
{
	struct tool_link *link = &end->link;

	prepare_transfers(end, &small_endpoint, SMALL);
	register_again(end, DAT_MEM_TYPE_VIRTUAL, DAT_VA_TYPE_VA, DAT_MEM_PRIV_READ_FLAG);

	bool reported = agree(end, !tool_lacks(&end->adapter, DAT_NG_ATTR_REMOTE_ERRORS));
	DAT_LMR_TRIPLET local = buffer_head(end, SMALL);

	fill_pattern(end->buffer.data, SMALL, end->active);
	barrier(end);
	if (end->active) {
		tool_check(post_request(end, WRITE, 1, &local, 0, 0), "posting");

		DAT_DTO_COMPLETION_STATUS status =
			tool_wait(&link->waiter, link->evds.request, "the forbidden write")
				.event_data.dto_completion_event_data.status;

		if (reported && status != DAT_DTO_ERR_REMOTE_ACCESS)
			tool_fail("a forbidden write ended with %s", tool_status_name(status));
	}
	tool_wait(&link->waiter, link->evds.connect, "the end of the connection");
	verify_pattern(end->buffer.data, SMALL, end->active);
}

const struct check memory_checks[] = {
	{ "window for a PZ", check_pz_window },
	{ "window for an endpoint", check_ep_window },
	{ "region over a region", check_nested_region },
	{ "zero-based region", check_zero_based },
	{ "protection", check_protection },
	{ 0 },
};
