/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening and closing an scm adapter. */
#include "common/provider.h"
#include "base/log.h"
#include "openib_scm/scm.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

/* uDAPL 2.1's order, since its peers may have no route to the fabric's own network. */
static int preference(const struct ifaddrs *interface)
{
	if (!interface->ifa_addr || interface->ifa_addr->sa_family != AF_INET ||
	    !(interface->ifa_flags & IFF_UP) || !(interface->ifa_flags & IFF_RUNNING))
		return 0;
	if (interface->ifa_flags & IFF_LOOPBACK)
		return 1;
	return strstr(interface->ifa_name, "ib") ? 2 : 3;
}

static DAT_RETURN default_address(union dapl_address *address)
{
	struct ifaddrs *all = NULL;
	int best = 0;

	if (getifaddrs(&all))
		return dapl_errno_status(errno, "getifaddrs", DAT_RESOURCE_MEMORY);
	for (const struct ifaddrs *i = all; i; i = i->ifa_next) {
		if (preference(i) > best) {
			best = preference(i);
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

/* scm needs librdmacm for nothing else, so it opens without. */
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
	route_close(&scm->route, ia);
	free(scm);
}

static DAT_RETURN scm_open(struct dapl_ia *ia, const char *params)
{
	const char *interface = verbs_ia(ia)->settings.scm_netdev;
	struct scm *scm = calloc(1, sizeof(*scm));
	DAT_RETURN ret = scm ? route_open(&scm->route, ia, params) : DAPL_NO_MEMORY;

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
	.connect = scm_connect,
	.accept = scm_accept,
	.reject = scm_reject,
	.release = scm_release,
};
