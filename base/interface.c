/* SPDX-License-Identifier: BSD-2-Clause */
#include "base/interface.h"

#include "base/address.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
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
	DEFAULT_ROUTE,
};

#define LINK_LOCAL_NETWORK 0xa9fe0000U /* 169.254.0.0 */
#define GUEST_NAT_ADDRESS 0x0a00020fU  /* 10.0.2.15, which QEMU and VirtualBox give every guest */

static const char *const host_only_names[] = {
	"docker*",  "br-????????????", "virbr*", "podman*",  "cni*",     "lxcbr*", "lxdbr*",
	"incusbr*", "vboxnet*",        "vmnet*", "flannel*", "cilium_*", "kube-*", "nodelocaldns",
};

/* The kernel lists the route with the lowest metric first. */
static void find_default_route(char interface[IF_NAMESIZE])
{
	FILE *routes = fopen("/proc/net/route", "re");
	char line[256];
	char mask[16];
	bool found = false;

	while (routes && !found && fgets(line, sizeof(line), routes))
		found = sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %15s", interface, mask) == 2 &&
			strcmp(mask, "00000000") == 0;
	if (routes)
		fclose(routes);
	if (!found)
		interface[0] = '\0';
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

static enum rank rank_of(const struct ifaddrs *interface, const char *default_route)
{
	const unsigned running = IFF_UP | IFF_RUNNING;
	bool routed = strcmp(interface->ifa_name, default_route) == 0;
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
	if (number == GUEST_NAT_ADDRESS || interface->ifa_flags & IFF_LOOPBACK)
		return VIRTUAL;
	if (routed)
		return DEFAULT_ROUTE;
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
	char default_route[IF_NAMESIZE];

	snprintf(chosen, INET6_ADDRSTRLEN, "lo");
	if (getifaddrs(&all))
		return;
	find_default_route(default_route);
	for (const struct ifaddrs *interface = all; interface; interface = interface->ifa_next) {
		enum rank rank = rank_of(interface, default_route);

		if (rank > best_rank) {
			best = interface;
			best_rank = rank;
		}
	}
	if (best)
		name_address(best, chosen);
	freeifaddrs(all);
}
