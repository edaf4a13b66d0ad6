/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/wait.h"

#include <sched.h>
#include <string.h>

enum {
	SPINS_PER_YIELD = 256,
	HEARTBEAT_SEEN = 0xee,
};

double tool_spin(struct tool_spin *spin)
{
	if (++spin->rounds % SPINS_PER_YIELD)
		return 0;

	/* The peer, or the provider's thread, may need this very processor. */
	sched_yield();
	if (spin->start == 0)
		spin->start = tool_now();
	return (tool_now() - spin->start) / 1e6;
}

static bool is_idle(DAT_RETURN ret)
{
	DAT_UINT32 type = DAT_GET_TYPE(ret);

	return type == DAT_QUEUE_EMPTY || type == DAT_TIMEOUT_EXPIRED ||
	       type == DAT_INTERRUPTED_CALL;
}

static bool succeeded(DAT_RETURN ret, const char *what)
{
	if (!is_idle(ret))
		tool_check(ret, what);
	return ret == DAT_SUCCESS;
}

static bool poll_for(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, double seconds,
		     DAT_EVENT *event)
{
	struct tool_spin spin = { 0 };

	while (!succeeded(dat_evd_dequeue(evd, event), "dat_evd_dequeue")) {
		waiter->empty_polls++;
		if (tool_spin(&spin) > seconds)
			return false;
	}
	return true;
}

static bool block_once(const struct tool_waiter *waiter, DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout,
		       DAT_EVENT *event)
{
	DAT_EVD_HANDLE hint;
	DAT_COUNT more;

	if (!waiter->cno)
		return succeeded(dat_evd_wait(evd, timeout, 1, event, &more), "dat_evd_wait");
	if (succeeded(dat_evd_dequeue(evd, event), "dat_evd_dequeue"))
		return true;
	return succeeded(dat_cno_wait(waiter->cno, timeout, &hint), "dat_cno_wait") &&
	       succeeded(dat_evd_dequeue(evd, event), "dat_evd_dequeue");
}

bool tool_wait_for(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, double seconds, DAT_EVENT *event)
{
	if (waiter->poll)
		return poll_for(waiter, evd, seconds, event);

	double left = seconds * 1e6;
	double deadline = tool_now() + left;

	while (!block_once(waiter, evd, (DAT_TIMEOUT)MIN(left, 1e9), event)) {
		left = deadline - tool_now();
		if (left <= 0)
			return false;
	}
	return true;
}

static bool is_disconnected(DAT_EP_HANDLE ep)
{
	DAT_EP_STATE state;

	TOOL_CALL(dat_ep_get_status, ep, &state, NULL, NULL);
	return state == DAT_EP_STATE_DISCONNECTED;
}

static bool heartbeat_changed(uint8_t *heartbeat)
{
	return __atomic_exchange_n(heartbeat, HEARTBEAT_SEEN, __ATOMIC_RELAXED) != HEARTBEAT_SEEN;
}

DAT_EVENT tool_wait(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, const char *what)
{
	double limit = (double)tool_timeout + waiter->grace;
	double slice = waiter->watch || waiter->heartbeat ? 0.25 : limit;
	double quiet = 0;
	bool ended = false;
	DAT_EVENT event;

	while (!tool_wait_for(waiter, evd, slice, &event)) {
		if (ended)
			tool_fail("%s: the connection ended", what);
		quiet = waiter->heartbeat && heartbeat_changed(waiter->heartbeat) ? 0
										  : quiet + slice;
		if (quiet >= limit)
			tool_fail("%s: DAT_TIMEOUT_EXPIRED after %.0f s", what, limit);
		/* Wait once more, for an event that arrived just before the disconnect. */
		ended = waiter->watch && is_disconnected(waiter->watch);
	}
	return event;
}

DAT_EVENT tool_expect(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, int number, const char *what)
{
	DAT_EVENT event = tool_wait(waiter, evd, what);

	if ((int)event.event_number != number)
		tool_fail("%s: %s", what, tool_event_name(event.event_number));
	return event;
}

void tool_check_completion(const DAT_EVENT *event, const char *what)
{
	DAT_DTO_COMPLETION_STATUS status = event->event_data.dto_completion_event_data.status;
	int number = event->event_number;

	if (number != DAT_DTO_COMPLETION_EVENT && number != DAT_IB_DTO_EVENT)
		tool_fail("%s: %s", what, tool_event_name(number));
	if (status != DAT_DTO_SUCCESS)
		tool_fail("%s: %s%s", what, tool_status_name(status),
			  status == DAT_DTO_ERR_FLUSHED ? " (the connection ended)" : "");
}

DAT_EVENT tool_complete(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, const char *what)
{
	DAT_EVENT event = tool_wait(waiter, evd, what);

	tool_check_completion(&event, what);
	return event;
}

DAT_EVENT tool_complete_bytes(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, size_t size,
			      const char *what)
{
	DAT_EVENT event = tool_complete(waiter, evd, what);
	DAT_SEG_LENGTH moved = event.event_data.dto_completion_event_data.transfered_length;

	if (moved != size)
		tool_fail("%s: %u bytes where %zu were due", what, moved, size);
	return event;
}

double tool_time_for(double operations, double bytes_each)
{
	/* Allow a millisecond for each operation and a second for each megabyte. */
	return operations * (1e-3 + bytes_each / 1e6);
}

DAT_IB_EXTENSION_EVENT_DATA tool_extension_data(const DAT_EVENT *event)
{
	DAT_IB_EXTENSION_EVENT_DATA data;

	_Static_assert(sizeof(data) <= sizeof(event->event_extension_data), "it is an overlay");
	memcpy(&data, event->event_extension_data, sizeof(data));
	return data;
}
