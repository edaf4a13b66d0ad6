/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/link.h"

#include <inttypes.h>

enum {
	RETRY_SECONDS = 10
};

struct tool_link tool_link(struct tool_scope *scope, const struct tool_shape *shape)
{
	struct tool_link link = {
		.evds = tool_evds(scope, shape->receives, shape->requests, 4),
		.datagrams = shape->datagram_size,
	};

	link.ep = tool_endpoint(scope, &link.evds, shape);
	return link;
}

struct tool_dest tool_listen_any(struct tool_scope *scope, DAT_EVD_HANDLE evd)
{
	struct tool_dest dest = { .address = tool_own_address(scope->adapter) };
	DAT_PSP_HANDLE psp;

	TOOL_CALL(dat_psp_create_any, scope->adapter->ia, &dest.qualifier, evd,
		  DAT_PSP_CONSUMER_FLAG, &psp);
	tool_own(scope, DAT_HANDLE_TYPE_PSP, psp);
	return dest;
}

/* Connection EVDs are not attached to the CNO. */
static struct tool_waiter without_cno(const struct tool_link *link)
{
	return (struct tool_waiter){ .poll = link->waiter.poll, .grace = link->waiter.grace };
}

static int established_number(const struct tool_link *link)
{
	return link->datagrams ? (int)DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED
			       : (int)DAT_CONNECTION_EVENT_ESTABLISHED;
}

void tool_start_connect(const struct tool_link *link, const struct tool_dest *dest)
{
	double seconds = (double)tool_timeout + link->waiter.grace;
	union tool_address address = dest->address;

	TOOL_CALL(dat_ep_connect, link->ep, &address.any, dest->qualifier,
		  (DAT_TIMEOUT)MIN(seconds * 1e6, DAT_TIMEOUT_INFINITE - 1.0), dest->size,
		  (void *)dest->data, dest->qos, DAT_CONNECT_DEFAULT_FLAG);
}

static bool is_refusal(int number)
{
	return number == DAT_CONNECTION_EVENT_PEER_REJECTED ||
	       number == DAT_CONNECTION_EVENT_NON_PEER_REJECTED ||
	       number == DAT_IB_UD_CONNECTION_REJECT_EVENT ||
	       number == DAT_IB_UD_CONNECTION_ERROR_EVENT;
}

static void start_over(const struct tool_link *link, const struct tool_dest *dest)
{
	DAT_EVENT flushed;

	/* A refusal does not change the state of a datagram endpoint. */
	if (link->datagrams)
		return;
	TOOL_CALL(dat_ep_reset, link->ep);
	while (dat_evd_dequeue(link->evds.receive, &flushed) == DAT_SUCCESS)
		continue;
	if (dest->repost)
		dest->repost(dest->argument);
}

DAT_EVENT tool_connect(struct tool_link *link, const struct tool_dest *dest)
{
	double deadline = tool_now() + (double)MIN(tool_timeout, RETRY_SECONDS) * 1e6;
	struct tool_waiter waiter = without_cno(link);
	double pause = 0.01;

	for (;;) {
		tool_start_connect(link, dest);

		DAT_EVENT event = tool_wait(&waiter, link->evds.connect, "connecting");
		if ((int)event.event_number == established_number(link))
			return event;
		if (!is_refusal(event.event_number) || tool_now() > deadline)
			tool_fail("connecting to %s, qualifier %" PRIu64 ": %s",
				  tool_address_text(&dest->address.any), dest->qualifier,
				  tool_event_name(event.event_number));
		start_over(link, dest);
		tool_sleep(pause);
		pause = MIN(2 * pause, 0.5);
	}
}

DAT_EVENT tool_established(struct tool_link *link)
{
	struct tool_waiter waiter = without_cno(link);
	DAT_EVENT event =
		tool_expect(&waiter, link->evds.connect, established_number(link), "connecting");

	link->waiter.empty_polls += waiter.empty_polls;
	return event;
}

DAT_CR_HANDLE tool_request(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, DAT_CR_PARAM *param)
{
	DAT_EVENT event = tool_wait(waiter, evd, "the peer's connection request");
	DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
	int number = event.event_number;

	if (number != DAT_CONNECTION_REQUEST_EVENT && number != DAT_IB_UD_CONNECTION_REQUEST_EVENT)
		tool_fail("the peer's connection request: %s", tool_event_name(number));
	TOOL_CALL(dat_cr_query, request, DAT_CR_FIELD_ALL, param);
	return request;
}

void tool_accept(struct tool_link *link, DAT_CR_HANDLE request, const void *data, DAT_COUNT size)
{
	TOOL_CALL(dat_cr_accept, request, link->ep, size, (void *)data);
	tool_established(link);
}

void tool_disconnect(struct tool_link *link, bool client)
{
	struct tool_waiter waiter = without_cno(link);

	if (client)
		TOOL_CALL(dat_ep_disconnect, link->ep, DAT_CLOSE_ABRUPT_FLAG);
	tool_expect(&waiter, link->evds.connect, DAT_CONNECTION_EVENT_DISCONNECTED,
		    "disconnecting");
}

void tool_post_receive(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment, uint64_t cookie)
{
	TOOL_CALL(dat_ep_post_recv, ep, 1, &segment, tool_cookie(cookie),
		  DAT_COMPLETION_DEFAULT_FLAG);
}

void tool_post_send(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment)
{
	TOOL_CALL(dat_ep_post_send, ep, 1, &segment, tool_cookie(0), DAT_COMPLETION_DEFAULT_FLAG);
}

void tool_post_datagram(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment, DAT_IB_ADDR_HANDLE *to)
{
	tool_check(dat_ib_post_send_ud(ep, 1, &segment, to, tool_cookie(0),
				       DAT_COMPLETION_DEFAULT_FLAG),
		   "dat_ib_post_send_ud");
}

void tool_send(struct tool_link *link, DAT_LMR_TRIPLET segment, const char *what)
{
	tool_post_send(link->ep, segment);
	tool_complete_bytes(&link->waiter, link->evds.request, segment.segment_length, what);
}

void tool_complete_last(struct tool_link *link, const char *what)
{
	DAT_EVENT event = tool_wait(&link->waiter, link->evds.request, what);

	if (event.event_data.dto_completion_event_data.status != DAT_DTO_ERR_FLUSHED)
		tool_check_completion(&event, what);
}

DAT_EVENT tool_receive(struct tool_link *link, size_t size, const char *what)
{
	return tool_complete_bytes(&link->waiter, link->evds.receive, size, what);
}
