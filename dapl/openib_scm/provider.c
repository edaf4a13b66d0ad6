/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an scm adapter. */
#include "common/provider.h"
#include "base/interface.h"
#include "openib_scm/scm.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

/* How suitable an interface's address is, from worst to best. Of equals, the first is taken. */
enum rank {
	UNUSABLE,
	LOOPBACK,
	HOST_ONLY, /* link-local, or on a bridge for containers, and so the same on many hosts */
	IPOIB,     /* ranked as in uDAPL 2.1, since a peer may have no route to that network */
	ORDINARY,
};

#define LINK_LOCAL_NETWORK 0xa9fe /* 169.254 */

static enum rank rank_of(const struct ifaddrs *interface)
{
	union dapl_address address;

	if (!interface->ifa_addr || interface->ifa_addr->sa_family != AF_INET ||
	    !(interface->ifa_flags & IFF_UP) || !(interface->ifa_flags & IFF_RUNNING))
		return UNUSABLE;
	if (interface->ifa_flags & IFF_LOOPBACK)
		return LOOPBACK;
	dapl_address_copy(&address, interface->ifa_addr);
	if (ntohl(address.in.sin_addr.s_addr) >> 16 == LINK_LOCAL_NETWORK ||
	    dapl_interface_is_host_only(interface->ifa_name))
		return HOST_ONLY;
	return strstr(interface->ifa_name, "ib") ? IPOIB : ORDINARY;
}

static DAT_RETURN default_address(union dapl_address *address)
{
	struct ifaddrs *all = NULL;
	enum rank best = UNUSABLE;

	if (getifaddrs(&all))
		return dapl_errno_status(errno, "getifaddrs", DAT_RESOURCE_MEMORY);
	for (const struct ifaddrs *i = all; i; i = i->ifa_next) {
		if (rank_of(i) > best) {
			best = rank_of(i);
			dapl_address_copy(address, i->ifa_addr);
		}
	}
	freeifaddrs(all);
	return best ? DAT_SUCCESS : DAPL_OPEN_NO_ADDRESS;
}

static DAT_RETURN named_address(union dapl_address *address, const char *name)
{
	DAT_RETURN ret = dapl_address_of_params(address, name);

	if (ret == DAT_SUCCESS && address->sa.sa_family != AF_INET)
		ret = DAPL_OPEN_NO_ADDRESS;
	if (ret != DAT_SUCCESS)
		dapl_log(DAPL_LOG_ERROR,
			 "DAPL_SCM_NETDEV: \"%s\" is not a running interface with an IPv4 address",
			 name);
	return ret;
}

/* scm needs librdmacm only to hear of the device's removal, so it still opens if this fails. */
static void watch_for_removal(struct scm *scm)
{
	union dapl_address address;

	if (route_own_ipv4(&scm->route.port, &address) &&
	    verbs_channel_open(&scm->channel, scm->ia) == DAT_SUCCESS &&
	    verbs_channel_anchor(&scm->channel, &address) != DAT_SUCCESS)
		verbs_channel_close(&scm->channel);
}

static void scm_close(struct dapl_ia *ia)
{
	struct scm *scm = ia->cm;

	verbs_channel_close(&scm->channel);
	route_close(&scm->route);
	free(scm);
}

static void on_port_changed(struct dapl_ia *ia)
{
	struct scm *scm = ia->cm;

	route_refresh(&scm->route);
}

static DAT_CONN_QUAL qualifier_of_port(uint16_t port)
{
	return (uint16_t)(port - SCM_PORT_OFFSET);
}

static DAT_RETURN scm_open(struct dapl_ia *ia, const char *params)
{
	static const struct verbs_hooks hooks = { .port_changed = on_port_changed };
	const char *interface = verbs_ia(ia)->settings.scm_netdev;
	struct scm *scm = calloc(1, sizeof(*scm));
	DAT_RETURN ret = scm ? route_open(&scm->route, ia, params, &hooks) : DAPL_NO_MEMORY;

	if (ret != DAT_SUCCESS) {
		free(scm);
		return ret;
	}
	ia->cm = scm;
	scm->ia = ia;
	scm->one_interface = interface && *interface;

	ret = scm->one_interface ? named_address(&ia->address, interface)
				 : default_address(&ia->address);
	if (ret != DAT_SUCCESS)
		scm_close(ia);
	else if (!ia->query_only)
		watch_for_removal(scm);
	return ret;
}

const struct dapl_cm dapl_cm = {
	.name = "scm",
	.open = scm_open,
	.close = scm_close,
	.listen = scm_listen,
	.unlisten = scm_unlisten,
	.qualifier_of_port = qualifier_of_port,
	.connect = scm_connect,
	.accept = scm_accept,
	.reject = scm_reject,
	.release = scm_release,
	.exiting = scm_exiting,
};
