/* SPDX-License-Identifier: BSD-2-Clause */
/* Waiting for events, always within a limit. */
#ifndef TOOLS_SUPPORT_WAIT_H
#define TOOLS_SUPPORT_WAIT_H

#include "support/tool.h"

/* The `grace` of a server that has no client yet, and may wait for one indefinitely. */
#define TOOL_FOREVER 1e12

/* How to wait. Zeroed, it blocks in dat_evd_wait() for up to tool_timeout. */
struct tool_waiter {
	bool poll;
	/* Attached to the DTO EVDs, and waited on for them. */
	DAT_CNO_HANDLE cno;
	/* Seconds on top of tool_timeout, while the peer is known to be busy. */
	double grace;
	/* If set, a wait fails once this endpoint is disconnected, even with nothing to flush. */
	DAT_EP_HANDLE watch;
	/* If set, a byte that a busy peer keeps writing. Each write restarts the timeout. */
	uint8_t *heartbeat;
	/* Counts the polls that found nothing. */
	long empty_polls;
};

/* The state of a busy wait; start it zeroed. */
struct tool_spin {
	unsigned rounds;
	double start;
};

/* Call after each empty poll. Now and then it yields and returns the seconds so far; else 0. */
double tool_spin(struct tool_spin *spin);

/* False if nothing came in time. */
bool tool_wait_for(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, double seconds,
		   DAT_EVENT *event);
/* `what` names the event in a failure. */
DAT_EVENT tool_wait(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, const char *what);
/* Fails unless the event has this number. */
DAT_EVENT tool_expect(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, int number, const char *what);
/* Fails unless the event is a successful completion. */
DAT_EVENT tool_complete(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, const char *what);
/* Fails unless it also moved this many bytes. */
DAT_EVENT tool_complete_bytes(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, size_t size,
			      const char *what);
void tool_check_completion(const DAT_EVENT *event, const char *what);

/* A generous `grace` for a peer that is busy with this much work. */
double tool_time_for(double operations, double bytes_each);

DAT_IB_EXTENSION_EVENT_DATA tool_extension_data(const DAT_EVENT *event);

#endif
