/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/adapter.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every endpoint of an SRQ leaves an asynchronous event when it disconnects. */
enum {
	ASYNC_EVENTS = 256
};

DAT_RETURN tool_open_named(struct tool_adapter *adapter, const char *name)
{
	double start = tool_now();

	memset(adapter, 0, sizeof(*adapter));
	snprintf(adapter->name, sizeof(adapter->name), "%s", name);

	DAT_RETURN ret =
		dat_ia_open(adapter->name, ASYNC_EVENTS, &adapter->async_evd, &adapter->ia);
	if (ret != DAT_SUCCESS)
		return ret;
	adapter->open_time = tool_now() - start;

	ret = dat_ia_query(adapter->ia, NULL, DAT_IA_FIELD_ALL, &adapter->attr,
			   DAT_PROVIDER_FIELD_ALL, &adapter->provider);
	if (ret != DAT_SUCCESS)
		dat_ia_close(adapter->ia, DAT_CLOSE_ABRUPT_FLAG);
	return ret;
}

DAT_PROVIDER_INFO *tool_list_adapters(DAT_COUNT *count)
{
	*count = 0;
	dat_registry_list_providers(0, count, NULL);

	DAT_PROVIDER_INFO *entries = tool_alloc(*count, sizeof(*entries));
	DAT_PROVIDER_INFO **pointers = tool_alloc(*count, sizeof(DAT_PROVIDER_INFO *));

	for (DAT_COUNT i = 0; i < *count; i++)
		pointers[i] = &entries[i];
	if (*count && dat_registry_list_providers(*count, count, pointers) != DAT_SUCCESS)
		*count = 0;
	free(pointers);
	return entries;
}

void tool_open(struct tool_adapter *adapter, const char *name, const char *preferred)
{
	DAT_RETURN ret = DAT_PROVIDER_NOT_FOUND;
	DAT_COUNT count;

	if (name) {
		ret = tool_open_named(adapter, name);
		if (ret != DAT_SUCCESS)
			tool_fail("IA %s does not open: %s; datinfo tells why", name,
				  tool_strerror(ret));
		return;
	}
	if (preferred && tool_open_named(adapter, preferred) == DAT_SUCCESS)
		return;

	DAT_PROVIDER_INFO *entries = tool_list_adapters(&count);
	for (DAT_COUNT i = 0; i < count && ret != DAT_SUCCESS; i++)
		ret = tool_open_named(adapter, entries[i].ia_name);
	free(entries);
	if (ret != DAT_SUCCESS)
		tool_fail("no IA opens, of %d in the registry; datinfo tells why", count);
}

void tool_close(struct tool_adapter *adapter)
{
	double start = tool_now();

	TOOL_CALL(dat_ia_close, adapter->ia, DAT_CLOSE_GRACEFUL_FLAG);
	adapter->ia = DAT_HANDLE_NULL;
	adapter->close_time = tool_now() - start;
}

void tool_announce(const struct tool_adapter *adapter, bool client)
{
	printf("%d: Running as %s on %s, address %s\n", getpid(), client ? "client" : "server",
	       adapter->name, tool_address_text(adapter->attr.ia_address_ptr));
}

const char *tool_attribute(const struct tool_adapter *adapter, const char *name)
{
	const DAT_NAMED_ATTR *attrs = adapter->provider.provider_specific_attr;

	for (DAT_COUNT i = 0; i < adapter->provider.num_provider_specific_attr; i++)
		if (!strcmp(attrs[i].name, name))
			return attrs[i].value;
	return NULL;
}

bool tool_supports(const struct tool_adapter *adapter, const char *name)
{
	const char *value = tool_attribute(adapter, name);

	return value && !strcmp(value, "TRUE");
}

long tool_mtu(const struct tool_adapter *adapter)
{
	const char *value = tool_attribute(adapter, "DAT_IB_TRANSPORT_MTU");
	long mtu = value ? strtol(value, NULL, 10) : 0;

	/* Every InfiniBand port carries 256 bytes. */
	return MAX(mtu, 256);
}

socklen_t tool_address_size(const DAT_SOCK_ADDR *address)
{
	return address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
					     : sizeof(struct sockaddr_in6);
}

static union tool_address copy_address(const DAT_SOCK_ADDR *from)
{
	union tool_address address = { .v6 = { 0 } };

	memcpy(&address, from, tool_address_size(from));
	return address;
}

union tool_address tool_own_address(const struct tool_adapter *adapter)
{
	return copy_address(adapter->attr.ia_address_ptr);
}

union tool_address tool_resolve(const char *host)
{
	struct addrinfo *found;
	int error = getaddrinfo(host, NULL, NULL, &found);

	if (error)
		tool_fail("no address for host '%s': %s", host, gai_strerror(error));

	const struct addrinfo *ipv4 = found;

	while (ipv4 && ipv4->ai_family != AF_INET)
		ipv4 = ipv4->ai_next;

	union tool_address address = copy_address((ipv4 ? ipv4 : found)->ai_addr);

	freeaddrinfo(found);
	return address;
}

const char *tool_address_text(const DAT_SOCK_ADDR *address)
{
	static _Thread_local char text[128];
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;

	if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
		return "unknown";
	if (address->sa_family == AF_INET)
		return inet_ntop(AF_INET, &v4->sin_addr, text, sizeof(text));

	/* ucm keeps its queue pair and LID here. Scripts pass them on to dtestsrq -q and -l. */
	size_t used = strlen(inet_ntop(AF_INET6, &v6->sin6_addr, text, sizeof(text)));
	if (v6->sin6_flowinfo)
		snprintf(text + used, sizeof(text) - used, " flowinfo(QPN)=0x%x port(LID)=0x%x",
			 ntohl(v6->sin6_flowinfo), ntohs(v6->sin6_port));
	return text;
}
