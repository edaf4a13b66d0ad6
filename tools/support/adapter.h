/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing, opening and describing an interface adapter. */
#ifndef TOOLS_SUPPORT_ADAPTER_H
#define TOOLS_SUPPORT_ADAPTER_H

#include "support/tool.h"

/* The room for a received datagram's routing header, before its payload. */
#define TOOL_GRH_SIZE 40
/* The asynchronous EVD's length. Every endpoint of an SRQ leaves an event when it disconnects. */
#define TOOL_ASYNC_EVENTS 256

union tool_address {
	DAT_SOCK_ADDR any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct tool_adapter {
	char name[DAT_NAME_MAX_LENGTH];
	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE async_evd;
	DAT_IA_ATTR attr;
	DAT_PROVIDER_ATTR provider;
	/* Microseconds. */
	double open_time, close_time;
};

/* Opens and queries the named IA, and returns the outcome. */
DAT_RETURN tool_open_named(struct tool_adapter *adapter, const char *name);
/*
 * Opens `name`. If that is null, opens `preferred` if there is such an IA, and otherwise the
 * registry's first that opens.
 */
void tool_open(struct tool_adapter *adapter, const char *name, const char *preferred);
/* Fills in `attr` and `provider`, for an IA that was opened elsewhere. */
void tool_query(struct tool_adapter *adapter);
/* Closes gracefully, so it fails if an object is left. */
void tool_close(struct tool_adapter *adapter);
/* Prints "PID: Running as ROLE on IA, address ADDRESS". */
void tool_announce(const struct tool_adapter *adapter, bool client);

/* Returns the registry's entries. The caller frees the array. */
DAT_PROVIDER_INFO *tool_list_adapters(DAT_COUNT *count);

/* A provider-specific attribute, or null. */
const char *tool_attribute(const struct tool_adapter *adapter, const char *name);
bool tool_supports(const struct tool_adapter *adapter, const char *name);
/* True only if the provider has the attribute and denies it. Older providers know fewer. */
bool tool_lacks(const struct tool_adapter *adapter, const char *name);
/* The largest datagram. */
long tool_mtu(const struct tool_adapter *adapter);

/* The address to which a peer connects. */
union tool_address tool_own_address(const struct tool_adapter *adapter);
/* The host's first IPv4 address or, if it has none, its first IPv6 address. */
union tool_address tool_resolve(const char *host);
socklen_t tool_address_size(const DAT_SOCK_ADDR *address);
/* The result lasts until the thread's next call. */
const char *tool_address_text(const DAT_SOCK_ADDR *address);

#endif
