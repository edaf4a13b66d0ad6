/* SPDX-License-Identifier: BSD-2-Clause */
#include "support/adapter.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static DAT_RETURN query(struct tool_adapter *adapter)
{
	return dat_ia_query(adapter->ia, NULL, DAT_IA_FIELD_ALL, &adapter->attr,
			    DAT_PROVIDER_FIELD_ALL, &adapter->provider);
}

void tool_query(struct tool_adapter *adapter)
{
	tool_check(query(adapter), "dat_ia_query");
}

DAT_RETURN tool_open_named(struct tool_adapter *adapter, const char *name)
{
	double start = tool_now();

	memset(adapter, 0, sizeof(*adapter));
	snprintf(adapter->name, sizeof(adapter->name), "%s", name);

	DAT_RETURN ret =
		dat_ia_open(adapter->name, TOOL_ASYNC_EVENTS, &adapter->async_evd, &adapter->ia);
	if (ret != DAT_SUCCESS)
		return ret;
	adapter->open_time = tool_now() - start;

	ret = query(adapter);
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

	DAT_PROVIDER_INFO *entries = tool_list_adapters(&count);

	/* Opening a name that is not listed would make the registry print a warning. */
	for (DAT_COUNT i = 0; preferred && i < count && ret != DAT_SUCCESS; i++)
		if (!strcmp(entries[i].ia_name, preferred))
			ret = tool_open_named(adapter, preferred);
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

bool tool_lacks(const struct tool_adapter *adapter, const char *name)
{
	return tool_attribute(adapter, name) && !tool_supports(adapter, name);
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

	union tool_address address = copy_address(found->ai_addr);

	for (const struct addrinfo *each = found->ai_next; each; each = each->ai_next)
		if (each->ai_family == AF_INET && address.any.sa_family != AF_INET)
			address = copy_address(each->ai_addr);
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
