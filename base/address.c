/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/address.h"

#include "base/proc.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>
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

/* A search of this host's addresses for one that a name stands for. */
struct search {
	const struct ifaddrs *all;
	const char *name;
	union dapl_address *address;
	DAT_RETURN ret;
};

static void consider(struct search *search, const struct ifaddrs *interface,
		     const union dapl_address *address)
{
	if (search->ret == DAT_SUCCESS)
		return;
	*search->address = *address;
	search->ret = is_running(interface) ? DAT_SUCCESS : DAPL_OPEN_LINK_DOWN;
}

static void by_lookup(struct search *search, const char *name, int flags)
{
	const struct addrinfo hints = { .ai_flags = flags,
					.ai_family = flags & AI_NUMERICHOST ? AF_UNSPEC : AF_INET };
	struct addrinfo *found = NULL;
	union dapl_address address;

	if (getaddrinfo(name, NULL, &hints, &found))
		return;
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		for (const struct ifaddrs *i = search->all; i; i = i->ifa_next)
			if (dapl_address_copy(&address, each->ai_addr) && has_address(i, &address))
				consider(search, i, &address);
	freeaddrinfo(found);
}

static bool by_hosts_line(const char *line, void *context)
{
	static const char blanks[] = " \t\r";
	struct search *search = context;
	char words[256], *rest = NULL;

	snprintf(words, sizeof(words), "%.*s", (int)strcspn(line, "#"), line);

	const char *number = strtok_r(words, blanks, &rest);

	for (const char *name; number && (name = strtok_r(NULL, blanks, &rest));)
		if (strcasecmp(name, search->name) == 0)
			by_lookup(search, number, AI_NUMERICHOST);
	return search->ret != DAT_SUCCESS;
}

/* Such as node1, node1.example or node1-ib0, on a host that is called node1. */
static bool is_like_own_name(const char *name)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);

	size_t length = strcspn(host, ".");

	return strcasecmp(name, "localhost") == 0 ||
	       (strncasecmp(name, host, length) == 0 && strchr(".-_", name[length]));
}

/* Old files list many absent interfaces, and no rank should wait for DNS to deny each of them. */
static void by_name(struct search *search)
{
	by_lookup(search, search->name, AI_NUMERICHOST);
	if (search->ret != DAPL_OPEN_NO_INTERFACE)
		return;
	if (is_like_own_name(search->name))
		by_lookup(search, search->name, 0);
	else
		dapl_proc_read(_PATH_HOSTS, by_hosts_line, search);
}

static bool share_prefix(const union dapl_address *a, const union dapl_address *b, unsigned bits)
{
	uint8_t left[16], right[16];

	dapl_address_gid(a, left);
	dapl_address_gid(b, right);
	for (unsigned bit = 0; bit < bits; bit++)
		if ((left[bit / 8] ^ right[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

static void by_subnet(struct search *search)
{
	union dapl_address network = { .in6.sin6_family = AF_INET6 }, own;
	char number[INET6_ADDRSTRLEN], digits[4], stray;

	if (sscanf(search->name, "%45[^/]/%3[0-9]%c", number, digits, &stray) != 2)
		return;

	unsigned long bits = strtoul(digits, NULL, 10);

	if (inet_pton(AF_INET, number, &network.in.sin_addr)) {
		network.sa.sa_family = AF_INET;
		bits += 96; /* as it is compared in its IPv6 form */
	} else if (!inet_pton(AF_INET6, number, &network.in6.sin6_addr)) {
		return;
	}
	for (const struct ifaddrs *i = search->all; i && bits <= 128; i = i->ifa_next)
		if (i->ifa_addr && dapl_address_copy(&own, i->ifa_addr) &&
		    own.sa.sa_family == network.sa.sa_family && share_prefix(&own, &network, bits))
			consider(search, i, &own);
}

static DAT_RETURN by_choice(union dapl_address *address, const struct ifaddrs *all,
			    const char *name)
{
	struct search search = { all, name, address, by_interface(address, all, name) };

	if (search.ret == DAPL_OPEN_NO_INTERFACE)
		(strchr(name, '/') ? by_subnet : by_name)(&search);
	return search.ret;
}

DAT_RETURN dapl_address_of_params(union dapl_address *address, const char *params)
{
	DAT_RETURN ret = DAPL_OPEN_NO_INTERFACE;
	struct ifaddrs *all = NULL;
	char list[256], *rest = NULL;

	if (sscanf(params, "%255s", list) != 1)
		return ret;
	/* This is how systemd's RestrictAddressFamilies= denies netlink. */
	if (getifaddrs(&all))
		return dapl_errno_status(errno == EAFNOSUPPORT ? EPERM : errno,
					 "getifaddrs, which needs a netlink socket",
					 DAT_RESOURCE_MEMORY);

	/* An interface that is there but unusable says more than one that is absent. */
	for (const char *name = strtok_r(list, ",", &rest); name && ret != DAT_SUCCESS;
	     name = strtok_r(NULL, ",", &rest)) {
		DAT_RETURN outcome = by_choice(address, all, name);

		if (outcome != DAPL_OPEN_NO_INTERFACE)
			ret = outcome;
	}
	freeifaddrs(all);
	return ret;
}
