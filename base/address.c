/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

bool dapl_address_copy(union dapl_address *to, const struct sockaddr *from)
{
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return false;
	memset(to, 0, sizeof(*to));
	memcpy(to, from, from->sa_family == AF_INET ? sizeof(to->in) : sizeof(to->in6));
	return true;
}

socklen_t dapl_address_size(const union dapl_address *address)
{
	return address->sa.sa_family == AF_INET ? sizeof(address->in) : sizeof(address->in6);
}

static bool is_loopback(const union dapl_address *address)
{
	if (address->sa.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
	return ntohl(address->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool dapl_address_means_this_host(const union dapl_address *address)
{
	return is_loopback(address) ||
	       (address->sa.sa_family == AF_INET && address->in.sin_addr.s_addr == INADDR_ANY);
}

const char *dapl_address_text(const union dapl_address *address, char text[INET6_ADDRSTRLEN])
{
	if (address->sa.sa_family == AF_INET)
		return inet_ntop(AF_INET, &address->in.sin_addr, text, INET6_ADDRSTRLEN);
	if (!address->in6.sin6_flowinfo || !address->in6.sin6_port)
		return inet_ntop(AF_INET6, &address->in6.sin6_addr, text, INET6_ADDRSTRLEN);
	snprintf(text, INET6_ADDRSTRLEN, "LID %#x QP %#x", ntohs(address->in6.sin6_port),
		 ntohl(address->in6.sin6_flowinfo));
	return text;
}

void dapl_address_gid(const union dapl_address *address, uint8_t gid[16])
{
	const uint32_t mapped[] = { 0, 0, htonl(0xffff), address->in.sin_addr.s_addr };

	memcpy(gid,
	       address->sa.sa_family == AF_INET6 ? (const void *)&address->in6.sin6_addr : mapped,
	       sizeof(mapped));
}

_Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
	       "both families keep the port in one place");

uint16_t dapl_address_port(const union dapl_address *address)
{
	return ntohs(address->in.sin_port);
}

void dapl_address_set_port(union dapl_address *address, uint16_t port)
{
	address->in.sin_port = htons(port);
}

uint16_t dapl_qualifier_port(DAT_CONN_QUAL qualifier)
{
	return (uint16_t)(qualifier <= UINT16_MAX ? qualifier : 33534 + qualifier % 32001);
}

static bool is_own_name(const char *name)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	if (strcasecmp(name, host) == 0 || strcasecmp(name, "localhost") == 0)
		return true;

	/* Either may be the short form of the other. */
	size_t length = strcspn(host, ".");

	return (!host[length] || !strchr(name, '.')) && strcspn(name, ".") == length &&
	       strncasecmp(name, host, length) == 0;
}

static bool resolve(union dapl_address *address, const char *name)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	struct addrinfo *found = NULL;

	if (is_own_name(name))
		hints = (struct addrinfo){ .ai_family = AF_INET };
	if (getaddrinfo(name, NULL, &hints, &found))
		return false;

	bool known = dapl_address_copy(address, found->ai_addr);

	freeaddrinfo(found);
	return known;
}

static bool has_address(const struct ifaddrs *interface, const union dapl_address *wanted)
{
	union dapl_address own;

	if (!interface->ifa_addr || !dapl_address_copy(&own, interface->ifa_addr) ||
	    own.sa.sa_family != wanted->sa.sa_family)
		return false;
	if (own.sa.sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&own.in6.sin6_addr, &wanted->in6.sin6_addr);
	if (interface->ifa_flags & IFF_LOOPBACK && is_loopback(wanted))
		return true;
	return own.in.sin_addr.s_addr == wanted->in.sin_addr.s_addr;
}

static bool is_running(const struct ifaddrs *interface)
{
	return (interface->ifa_flags & IFF_UP) && (interface->ifa_flags & IFF_RUNNING);
}

/* IPv4 comes first, since programs pass on only 16 bytes of an address. */
static DAT_RETURN by_interface(union dapl_address *address, const struct ifaddrs *all,
			       const char *name)
{
	DAT_RETURN ret = DAPL_OPEN_NO_INTERFACE;

	for (const struct ifaddrs *i = all; i; i = i->ifa_next) {
		union dapl_address own;

		if (strcmp(i->ifa_name, name) != 0)
			continue;
		if (!is_running(i))
			return DAPL_OPEN_LINK_DOWN;
		if (ret != DAT_SUCCESS)
			ret = DAPL_OPEN_NO_ADDRESS;
		if (!i->ifa_addr || !dapl_address_copy(&own, i->ifa_addr))
			continue;
		if (own.sa.sa_family == AF_INET) {
			*address = own;
			return DAT_SUCCESS;
		}
		if (ret != DAT_SUCCESS && !IN6_IS_ADDR_LINKLOCAL(&own.in6.sin6_addr)) {
			*address = own;
			ret = DAT_SUCCESS;
		}
	}
	return ret;
}

static DAT_RETURN by_address(union dapl_address *address, const struct ifaddrs *all,
			     const char *name)
{
	if (!resolve(address, name))
		return DAPL_OPEN_NO_INTERFACE;
	for (const struct ifaddrs *i = all; i; i = i->ifa_next)
		if (has_address(i, address))
			return is_running(i) ? DAT_SUCCESS : DAPL_OPEN_LINK_DOWN;
	return DAPL_OPEN_NO_INTERFACE;
}

DAT_RETURN dapl_address_of_params(union dapl_address *address, const char *params)
{
	char name[256];
	struct ifaddrs *all = NULL;

	if (sscanf(params, "%255s", name) != 1)
		return DAPL_OPEN_NO_INTERFACE;
	if (getifaddrs(&all))
		return dapl_errno_status(errno, "getifaddrs", DAT_RESOURCE_MEMORY);

	DAT_RETURN ret = by_interface(address, all, name);

	if (ret == DAPL_OPEN_NO_INTERFACE)
		ret = by_address(address, all, name);
	freeifaddrs(all);
	return ret;
}
