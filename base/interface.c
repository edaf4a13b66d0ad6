/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/interface.h"

#include "base/address.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* How good an address is, from worst to best. Of equals, the first is taken. */
enum rank {
	UNUSABLE,
	HOST_ONLY,  /* on a bridge for containers or guests, and so the same on every host */
	LINK_LOCAL, /* 169.254.0.0/16: nobody configured it, or it leads to the BMC */
	IPV6,       /* comes after IPv4, since programs pass on only 16 bytes of an address */
	VIRTUAL, /* a tunnel, some other bridge, an alias of loopback, or a guest's NAT address */
	ORDINARY,
	ROUTED,       /* on the interface of the default route */
	ROUTE_SOURCE, /* what that route sends from */
};

#define DUMMY_ADDRESS 0xc0000008U /* 192.0.0.8 is no host's, so only a default route covers it */
#define LINK_LOCAL_NETWORK 0xa9fe0000U /* 169.254.0.0 */
#define GUEST_NAT_ADDRESS 0x0a00020fU  /* 10.0.2.15, which QEMU and VirtualBox give every guest */

static const char *const host_only_names[] = {
	"docker*",  "br-????????????", "virbr*", "podman*",  "cni*",     "lxcbr*", "lxdbr*",
	"incusbr*", "vboxnet*",        "vmnet*", "flannel*", "cilium_*", "kube-*", "nodelocaldns",
};

struct route {
	char interface[IF_NAMESIZE];
	struct in_addr source;
};

/* Asks the kernel as `ip route get` does, so policy rules and a route's "src" count. */
static struct route find_default_route(void)
{
	const struct {
		struct nlmsghdr header;
		struct rtmsg message;
		struct rtattr attribute;
		uint32_t destination;
	} request = {
		{ .nlmsg_len = sizeof(request), RTM_GETROUTE, NLM_F_REQUEST },
		{ .rtm_family = AF_INET, .rtm_dst_len = 32 },
		{ RTA_LENGTH(sizeof(request.destination)), RTA_DST },
		htonl(DUMMY_ADDRESS),
	};
	union {
		struct nlmsghdr header;
		char bytes[1024];
	} reply;
	struct route route = { .interface = "" };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (fd < 0)
		return route;

	ssize_t size =
		send(fd, &request, sizeof(request), 0) > 0 ? recv(fd, &reply, sizeof(reply), 0) : 0;

	close(fd);
	size -= (ssize_t)NLMSG_SPACE(sizeof(struct rtmsg));
	if (size <= 0 || reply.header.nlmsg_type != RTM_NEWROUTE)
		return route;
	for (struct rtattr *attribute = RTM_RTA(NLMSG_DATA(&reply.header)); RTA_OK(attribute, size);
	     attribute = RTA_NEXT(attribute, size)) {
		if (attribute->rta_type == RTA_PREFSRC)
			memcpy(&route.source, RTA_DATA(attribute), sizeof(route.source));
		else if (attribute->rta_type == RTA_OIF)
			if_indextoname(*(unsigned *)RTA_DATA(attribute), route.interface);
	}
	return route;
}

bool dapl_interface_is_host_only(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_only_names); i++)
		if (fnmatch(host_only_names[i], name, 0) == 0)
			return true;
	return false;
}

/* sysfs would tell too, but it may be that of another network namespace. */
static bool is_bridge(const char *name)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (char *)&info };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return strcmp(info.driver, "bridge") == 0;
}

static enum rank rank_of(const struct ifaddrs *interface, const struct route *route)
{
	const unsigned running = IFF_UP | IFF_RUNNING;
	bool routed = strcmp(interface->ifa_name, route->interface) == 0;
	union dapl_address address;

	if ((interface->ifa_flags & running) != running || !interface->ifa_addr ||
	    !dapl_address_copy(&address, interface->ifa_addr) ||
	    dapl_address_means_this_host(&address))
		return UNUSABLE;

	bool ipv6 = address.sa.sa_family == AF_INET6;

	if (ipv6 && IN6_IS_ADDR_LINKLOCAL(&address.in6.sin6_addr))
		return UNUSABLE;
	if (!routed && dapl_interface_is_host_only(interface->ifa_name))
		return HOST_ONLY;
	if (ipv6)
		return IPV6;

	uint32_t number = ntohl(address.in.sin_addr.s_addr);

	if ((number & IN_CLASSB_NET) == LINK_LOCAL_NETWORK)
		return LINK_LOCAL;
	if (number == GUEST_NAT_ADDRESS)
		return VIRTUAL;
	if (address.in.sin_addr.s_addr == route->source.s_addr)
		return ROUTE_SOURCE;
	if (interface->ifa_flags & IFF_LOOPBACK)
		return VIRTUAL;
	if (routed)
		return ROUTED;
	return interface->ifa_flags & IFF_POINTOPOINT || is_bridge(interface->ifa_name) ? VIRTUAL
											: ORDINARY;
}

static void name_address(const struct ifaddrs *interface, char name[INET6_ADDRSTRLEN])
{
	union dapl_address wanted, by_name;

	dapl_address_copy(&wanted, interface->ifa_addr);
	if (dapl_address_of_params(&by_name, interface->ifa_name) == DAT_SUCCESS &&
	    memcmp(&by_name.sa, &wanted.sa, dapl_address_size(&wanted)) == 0)
		snprintf(name, INET6_ADDRSTRLEN, "%s", interface->ifa_name);
	else if (wanted.sa.sa_family == AF_INET)
		inet_ntop(AF_INET, &wanted.in.sin_addr, name, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, &wanted.in6.sin6_addr, name, INET6_ADDRSTRLEN);
}

void dapl_choose_interface(char chosen[INET6_ADDRSTRLEN])
{
	const struct ifaddrs *best = NULL;
	enum rank best_rank = UNUSABLE;
	struct ifaddrs *all = NULL;

	snprintf(chosen, INET6_ADDRSTRLEN, "lo");
	if (getifaddrs(&all))
		return;

	const struct route route = find_default_route();

	for (const struct ifaddrs *interface = all; interface; interface = interface->ifa_next) {
		enum rank rank = rank_of(interface, &route);

		if (rank > best_rank) {
			best = interface;
			best_rank = rank;
		}
	}
	if (best)
		name_address(best, chosen);
	freeifaddrs(all);
}

void dapl_describe_interfaces(char *text, size_t size)
{
	const struct route no_route = { .interface = "" };
	struct ifaddrs *all = NULL;
	size_t used = 0;

	snprintf(text, size, "only lo");
	if (getifaddrs(&all))
		return;
	for (const struct ifaddrs *i = all; i && used < size; i = i->ifa_next) {
		char number[INET6_ADDRSTRLEN];
		union dapl_address address;

		if (rank_of(i, &no_route) > HOST_ONLY && dapl_address_copy(&address, i->ifa_addr))
			used += (size_t)snprintf(text + used, size - used, "%s%s (%s)",
						 used ? ", " : "", i->ifa_name,
						 dapl_address_text(&address, number));
	}
	freeifaddrs(all);
}
