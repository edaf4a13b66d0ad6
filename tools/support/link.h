/* SPDX-License-Identifier: BSD-2-Clause */
/* Making, using and ending connections. */
#ifndef TOOLS_SUPPORT_LINK_H
#define TOOLS_SUPPORT_LINK_H

#include "support/scope.h"
#include "support/wait.h"

/* An endpoint and its EVDs. */
struct tool_link {
	DAT_EP_HANDLE ep;
	struct tool_evds evds;
	struct tool_waiter waiter;
	bool datagrams;
};

/* Where to connect, and with what. */
struct tool_dest {
	union tool_address address;
	DAT_CONN_QUAL qualifier;
	DAT_QOS qos;
	const void *data;
	DAT_COUNT size;
	/* Posts the receives again after a refusal has flushed them. May be null. */
	void (*repost)(void *);
	void *argument;
};

/* An endpoint with EVDs of its own. */
struct tool_link tool_link(struct tool_scope *scope, const struct tool_shape *shape);

/* Makes a PSP on a free qualifier, and returns where it is. */
struct tool_dest tool_listen_any(struct tool_scope *scope, DAT_EVD_HANDLE evd);

/* Starts a connection, and returns without waiting for it. */
void tool_start_connect(const struct tool_link *link, const struct tool_dest *dest);
/* Connects, and waits for the outcome. A server that is not yet listening gets up to ten seconds.
 */
DAT_EVENT tool_connect(struct tool_link *link, const struct tool_dest *dest);
/* Waits for the next connection, active or passive, on the link's connect EVD. */
DAT_EVENT tool_established(struct tool_link *link);
/* Waits for a connection request and queries it. */
DAT_CR_HANDLE tool_request(struct tool_waiter *waiter, DAT_EVD_HANDLE evd, DAT_CR_PARAM *param);
/* Accepts on the link's endpoint and waits for the connection. */
void tool_accept(struct tool_link *link, DAT_CR_HANDLE request, const void *data, DAT_COUNT size);
/* The client ends the connection; either end waits until it has ended. */
void tool_disconnect(struct tool_link *link, bool client);

void tool_post_receive(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment, uint64_t cookie);
void tool_post_send(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment);
void tool_post_datagram(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET segment, DAT_IB_ADDR_HANDLE *to);
/* Sends, and waits for the completion. */
void tool_send(struct tool_link *link, DAT_LMR_TRIPLET segment, const char *what);
/* Waits for a send that the peer may answer by disconnecting, which can flush it. */
void tool_complete_last(struct tool_link *link, const char *what);
/* Waits for a message of exactly this size. */
DAT_EVENT tool_receive(struct tool_link *link, size_t size, const char *what);

#endif
