/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing a libfabric provider and device. We ask for little: untagged and tagged messages, with
 * no ordering (opx has none), one segment each (cxi and opx take no more), and no RMA.
 */
#include "net/fabric/fabric.h"

#include <arpa/inet.h>
#include <string.h>

/*
 * The modes that cost us nothing. Those about keys, offsets and endpoints apply to memory that is
 * registered for RMA, which ours never is.
 */
#define FREE_MODES (FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV)
#define FREE_MR_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

/* What we need to know of some providers, and libfabric's attributes do not say. */
static const struct {
	const char *name;
	struct fabric_quirks quirks;
} known_providers[] = {
	{ "efa", { .pins_buffers = true } },
	{ "psm", { .silent_descriptor = true } },
	{ "psm2", { .silent_descriptor = true } },
	{ "psm3", { .silent_descriptor = true } },
	{ "sockets", { .defers_sends = true } },
	{ "verbs;ofi_rxm", { .keeps_device = true, .pins_buffers = true } },
};

static int query(const struct fabric_link *link, const char *name, const char *source,
		 bool all_modes, struct fi_info **list)
{
	uint64_t mode = FREE_MODES | (all_modes ? FI_MSG_PREFIX : 0);
	struct fi_info hints = {
		.caps = FI_MSG | FI_TAGGED,
		.mode = mode,
		.tx_attr = &(struct fi_tx_attr){ .mode = mode },
		.rx_attr = &(struct fi_rx_attr){ .mode = mode },
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_RDM },
		.domain_attr =
			&(struct fi_domain_attr){
				.threading = FI_THREAD_DOMAIN,
				.data_progress = FI_PROGRESS_MANUAL,
				.resource_mgmt = FI_RM_ENABLED,
				.mr_mode = FREE_MR_MODES | (all_modes ? FI_MR_LOCAL : 0),
			},
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = (char *)name },
	};

	return link->library->getinfo(link->library->api, source, NULL, source ? FI_SOURCE : 0,
				      &hints, list);
}

/*
 * A provider that is offered FI_MR_LOCAL may take it even if it can do without, and efa then turns
 * off its registration cache. So the costly modes are offered only to one that insists.
 */
static int find(const struct fabric_link *link, const char *name, const char *source,
		struct fi_info **list)
{
	int error = query(link, name, source, false, list);

	return error == -FI_ENODATA ? query(link, name, source, true, list) : error;
}

static bool uses_ip(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
	       info->addr_format == FI_SOCKADDR_IN6;
}

/* A provider with IP addresses should use the adapter's, if it has a device there. */
static void prefer_adapter_address(struct fabric_link *link, const struct net_link_config *config)
{
	const union dapl_address *address = config->address;
	char text[INET6_ADDRSTRLEN];
	struct fi_info *list;

	if (address->sa.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->in.sin_addr, text, sizeof(text));
	else
		inet_ntop(AF_INET6, &address->in6.sin6_addr, text, sizeof(text));
	if (find(link, config->fabric, text, &list))
		return;
	link->library->freeinfo(link->info);
	link->info = list;
}

static int read_limits(struct fabric_link *link)
{
	const struct fi_info *info = link->info;

	if ((info->mode | info->tx_attr->mode | info->rx_attr->mode) & FI_MSG_PREFIX)
		link->prefix_size = info->ep_attr->msg_prefix_size;
	link->inject_size = info->tx_attr->inject_size;
	link->max_message_size = DAPL_MIN(info->ep_attr->max_msg_size, FABRIC_PIECE_SIZE);

	/* A prefix needs a segment of its own in front of the consumer's memory. */
	if (link->prefix_size && (link->prefix_size > FABRIC_MAX_PREFIX ||
				  info->tx_attr->iov_limit < 2 || info->rx_attr->iov_limit < 2))
		return -FI_EOPNOTSUPP;
	/* Addresses in the form of text are those of providers that serve a single host. */
	if (link->max_message_size < FABRIC_MIN_MESSAGE_SIZE || info->addr_format == FI_ADDR_STR)
		return -FI_EOPNOTSUPP;
	return 0;
}

int fabric_provider_find(struct fabric_link *link, const struct net_link_config *config)
{
	struct fi_info *list;
	/* To libfabric an empty name means any provider, and "^name" any other. */
	int error = *config->fabric && *config->fabric != '^'
			    ? find(link, config->fabric, NULL, &list)
			    : -FI_ENODATA;

	if (error)
		return error;
	link->info = list;
	if (uses_ip(list))
		prefer_adapter_address(link, config);
	for (size_t i = 0; i < ARRAY_SIZE(known_providers); i++)
		if (!strcmp(link->info->fabric_attr->prov_name, known_providers[i].name))
			link->quirks = known_providers[i].quirks;
	return read_limits(link);
}
