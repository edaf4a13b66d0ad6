/* SPDX-License-Identifier: BSD-2-Clause */
/* The frame around each check, and the calls that keep its two halves in step. */
#include "check.h"

#include "support/channel.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

enum {
	BACKLOG = 16,
};

const struct effort full_effort = { 1 << 20, 1, SIZE_MAX, SIZE_MAX, LONG_MAX, 1024, true };
const struct effort quick_effort = { 1 << 13, 20, 1 << 20, 1 << 20, 256, 16, true };

const struct check *check_at(uint64_t index)
{
	const struct check *const tables[] = { connection_checks, operation_checks, memory_checks,
					       limit_checks };

	for (size_t i = 0; i < TOOL_COUNT(tables); i++)
		for (const struct check *check = tables[i]; check->name; check++)
			if (index-- == 0)
				return check;
	return NULL;
}

size_t count_checks(void)
{
	size_t count = 0;

	while (check_at(count))
		count++;
	return count;
}

/* If the other half has failed, its result is left on the socket for this process's parent. */
static struct message exchange(struct end *end, struct message own)
{
	own.kind = MESSAGE_SYNC;
	control_send(end->control, &own);
	if (control_peek(end->control, 2 * tool_timeout) != MESSAGE_SYNC) {
		end->result->verdict = PEER_FAILED;
		tool_fail("the other end failed");
	}
	return control_receive(end->control, tool_timeout);
}

long agree(struct end *end, long value)
{
	uint64_t own = MAX(value, 0);
	uint64_t other = exchange(end, (struct message){ .words = { own } }).words[0];

	return (long)MIN(own, other);
}

void barrier(struct end *end)
{
	agree(end, 0);
}

void need_both(struct end *end, bool present, const char *feature)
{
	if (agree(end, present))
		return;
	end->result->verdict = SKIPPED;
	tool_fail("%s has no %s", present ? "the other adapter" : "the adapter", feature);
}

void note(struct end *end, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(end->result->text, sizeof(end->result->text), format, args);
	va_end(args);
}

DAT_RMR_TRIPLET swap_triplets(struct end *end, DAT_RMR_TRIPLET own)
{
	struct message other =
		exchange(end, (struct message){ .words = { own.virtual_address, own.segment_length,
							   own.rmr_context } });

	return (DAT_RMR_TRIPLET){ other.words[0], other.words[1], other.words[2] };
}

/* No call picks a free qualifier for an RSP, so this takes over one that a PSP has just had. */
static DAT_CONN_QUAL open_listener(struct end *end, DAT_EP_HANDLE reserved)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	if (!reserved)
		return tool_listen_any(&end->scope, end->requests).qualifier;
	TOOL_CALL(dat_psp_create_any, end->adapter.ia, &qualifier, end->requests,
		  DAT_PSP_CONSUMER_FLAG, &psp);
	TOOL_CALL(dat_psp_free, psp);
	tool_listen(&end->scope, qualifier, end->requests, reserved);
	return qualifier;
}

void listen_for_peer(struct end *end, DAT_EP_HANDLE reserved)
{
	union tool_address address = tool_own_address(&end->adapter);

	end->requests = tool_evd(&end->scope, BACKLOG, DAT_EVD_CR_FLAG);

	/* The family is in host byte order, so it travels as a word. */
	struct message own = { .words = { open_listener(end, reserved),
					  address.any.sa_family == AF_INET6 } };

	memcpy(own.text, &address, sizeof(address));

	struct message other = exchange(end, own);

	memcpy(&address, other.text, sizeof(address));
	address.any.sa_family = other.words[1] ? AF_INET6 : AF_INET;
	end->peer = (struct tool_dest){ .address = tool_channel_route(end->control, address),
					.qualifier = other.words[0] };
}

DAT_EVENT connect_link(struct end *end, struct tool_link *link)
{
	DAT_CR_PARAM param;

	if (!end->requests)
		listen_for_peer(end, NULL);
	if (end->active) {
		tool_start_connect(link, &end->peer);
	} else {
		DAT_CR_HANDLE request = tool_request(&link->waiter, end->requests, &param);

		/* A request to an RSP already has its endpoint. */
		TOOL_CALL(dat_cr_accept, request, param.local_ep_handle ? NULL : link->ep, 0, NULL);
	}
	return tool_established(link);
}

struct attempt {
	struct end *end;
	const struct check *check;
	open_fn *open;
	const void *which;
};

static void attempt_check(void *argument)
{
	const struct attempt *attempt = argument;
	struct end *end = attempt->end;

	tool_check(attempt->open(&end->adapter, attempt->which), "dat_ia_open");
	tool_query(&end->adapter);
	tool_scope_open(&end->scope, &end->adapter);
	end->memory = agree(end, (long)end->memory);
	attempt->check->run(end);
	barrier(end);
	tool_shut_down(&end->scope);
	end->result->verdict = PASSED;
}

void run_check(struct end *end, const struct check *check, open_fn *open, const void *which)
{
	struct attempt attempt = { end, check, open, which };
	struct result *result = end->result;
	struct tool_failure failure;
	char progress[128];

	*result = (struct result){ .verdict = FAILED };
	if (tool_try(attempt_check, &attempt, &failure))
		return;
	snprintf(progress, sizeof(progress), "%.127s",
		 result->verdict == FAILED ? result->text : "");
	note(end, "%s%s%s", progress, *progress ? ": " : "", failure.text);
}
