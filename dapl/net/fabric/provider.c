/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing a libfabric provider and device. We ask for little: untagged messages of one segment, in
 * any order, from memory that is not registered.
 */
#include "base/log.h"
#include "net/fabric/fabric.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PSM_QUIRKS .native = true, .silent_descriptor = true, .connects_in_send = true

static const struct {
	const char *name;
	struct fabric_quirks quirks;
} known_providers[] = {
	{ "cxi", { .native = true } },
	{ "efa",
	  { .packet_size = 8192,
	    .native = true,
	    .silent_descriptor = true,
	    .needs_event_queue = true,
	    .hides_refusals = true,
	    .layers_shm = true,
	    .pins_buffers = true,
	    .aborts_on_fork = true } },
	{ "opx", { .native = true } },
	{ "psm", { .silent_descriptor = true } },
	{ "psm2", { .packet_size = 8000, .name_server = "FI_PSM2_NAME_SERVER", PSM_QUIRKS } },
	{ "psm3", { .packet_size = 8000, .name_server = "FI_PSM3_NAME_SERVER", PSM_QUIRKS } },
	{ "sockets", { .peer_sends = 3, .defers_sends = true } },
	{ "verbs;ofi_rxm", { .keeps_device = true, .pins_buffers = true } },
};

static struct fabric_quirks quirks_of(const char *provider)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_providers); i++)
		if (!strcasecmp(provider, known_providers[i].name))
			return known_providers[i].quirks;
	return (struct fabric_quirks){ 0 };
}

/* The modes of registration that are accepted here apply only to memory that we never register. */
static int query(const struct fabric *fabric, const char *provider, const char *source,
		 struct fi_info **offers)
{
	uint64_t mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
	struct fi_info hints = {
		.caps = FI_MSG,
		.mode = mode,
		.tx_attr = &(struct fi_tx_attr){ .mode = mode },
		.rx_attr = &(struct fi_rx_attr){ .mode = mode },
		.ep_attr = &(struct fi_ep_attr){ .type = FI_EP_RDM },
		.domain_attr =
			&(struct fi_domain_attr){
				.threading = FI_THREAD_DOMAIN,
				.data_progress = FI_PROGRESS_MANUAL,
				.resource_mgmt = FI_RM_ENABLED,
				.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
					   FI_MR_ENDPOINT,
			},
		.fabric_attr = &(struct fi_fabric_attr){ .prov_name = (char *)provider },
	};

	return fabric->library->getinfo(fabric->library->api, source, NULL, source ? FI_SOURCE : 0,
					&hints, offers);
}

static bool uses_ip(const struct fi_info *info)
{
	return info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
	       info->addr_format == FI_SOCKADDR_IN6;
}

bool fabric_offer_matches(const struct fi_info *offer, const char *provider, const char *domain)
{
	return (!provider || !strcasecmp(offer->fabric_attr->prov_name, provider)) &&
	       (!domain || !strcmp(offer->domain_attr->name, domain));
}

/* Returns the first offer, from this one on, that matches. */
static struct fi_info *next_match(struct fi_info *offer, const char *provider, const char *domain)
{
	while (offer && !fabric_offer_matches(offer, provider, domain))
		offer = offer->next;
	return offer;
}

/* A provider with IP addresses should use the adapter's, if it has a device there. */
static void prefer_address(struct fabric *fabric, const struct fabric_config *config)
{
	const union dapl_address *address = config->address;
	char text[INET6_ADDRSTRLEN];
	struct fi_info *offers;

	if (address->sa.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->in.sin_addr, text, sizeof(text));
	else
		inet_ntop(AF_INET6, &address->in6.sin6_addr, text, sizeof(text));
	if (query(fabric, config->provider, text, &offers))
		return;

	struct fi_info *match =
		next_match(offers, fabric->info->fabric_attr->prov_name, config->domain);

	fabric->library->freeinfo(match ? fabric->offers : offers);
	if (match) {
		fabric->offers = offers;
		fabric->info = match;
	}
}

static const struct fi_pci_attr *pci_of(const struct fi_info *info)
{
	const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;

	return bus && bus->bus_type == FI_BUS_PCI ? &bus->attr.pci : NULL;
}

static bool is_on_node(const struct fi_pci_attr *pci, unsigned node)
{
	char path[64], text[16] = "";

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%04x:%02x:%02x.%x/numa_node",
		 pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;

	bool found = fgets(text, sizeof(text), file) && strtol(text, NULL, 10) == node;

	fclose(file);
	return found;
}

/* Takes a card on this thread's NUMA node, or else any. Threads on other cores take other cards. */
static void prefer_near_card(struct fabric *fabric)
{
	struct fi_info *cards[2][64];
	unsigned counts[2] = { 0, 0 }, cpu = 0, node = 0;

	syscall(SYS_getcpu, &cpu, &node, NULL);
	for (struct fi_info *offer = fabric->info; offer;
	     offer = next_match(offer->next, offer->fabric_attr->prov_name, NULL)) {
		bool near = pci_of(offer) && is_on_node(pci_of(offer), node);

		if (pci_of(offer) && counts[near] < ARRAY_SIZE(cards[near]))
			cards[near][counts[near]++] = offer;
	}

	bool near = counts[true];

	if (counts[near])
		fabric->info = cards[near][cpu % counts[near]];
}

/* efa refuses to combine this with huge pages, or with a program that has used verbs already. */
static bool can_expect_forks(const struct fabric *fabric)
{
	int (*fork_init)(void) = dlsym(fabric->library->handle, "ibv_fork_init");

	return !getenv("FI_EFA_USE_HUGE_PAGE") && !getenv("RDMAV_HUGEPAGES_SAFE") && fork_init &&
	       !fork_init();
}

/*
 * Providers read their variables once, in libfabric's first query. This sets one for that query,
 * unless the user has, and returns its name or NULL.
 */
static const char *lend_variable(const struct fabric *fabric, struct fabric_quirks quirks)
{
	const char *name = quirks.aborts_on_fork ? "FI_EFA_FORK_SAFE" : quirks.name_server;

	if (!name || getenv(name) || (quirks.aborts_on_fork && !can_expect_forks(fabric)))
		return NULL;
	return setenv(name, quirks.aborts_on_fork ? "1" : "0", 0) ? NULL : name;
}

int fabric_provider_find(struct fabric *fabric, const struct fabric_config *config)
{
	const char *exact = quirks_of(config->provider).native ? config->provider : NULL;
	const char *lent = lend_variable(fabric, quirks_of(config->provider));
	struct fi_info *offers;
	/* To libfabric an empty name means any provider, and "^name" any other. */
	int error = *config->provider && *config->provider != '^'
			    ? query(fabric, config->provider, NULL, &offers)
			    : -FI_ENODATA;

	if (lent)
		unsetenv(lent);
	if (error)
		return error;
	fabric->offers = offers;
	fabric->info = next_match(offers, exact, config->domain);
	if (!fabric->info) {
		if (next_match(offers, exact, NULL))
			dapl_log(
				DAPL_LOG_ERROR,
				"fabric %s has no domain %s; it has %s, and fi_info lists them all",
				config->provider, config->domain,
				next_match(offers, exact, NULL)->domain_attr->name);
		return -FI_ENODATA;
	}

	/* If the first offer names no card, as with psm2, the provider chooses one. */
	if (uses_ip(fabric->info))
		prefer_address(fabric, config);
	else if (!config->domain && pci_of(fabric->info))
		prefer_near_card(fabric);
	fabric->quirks = quirks_of(fabric->info->fabric_attr->prov_name);
	fabric->message_size = fabric->quirks.packet_size ?: FABRIC_MESSAGE_SIZE;
	fabric->window = DAPL_MIN(FABRIC_WINDOW_BYTES / fabric->message_size, FABRIC_MAX_WINDOW);
	fabric->stream_sends = fabric->window * 3 / 4;
	if (fabric->quirks.layers_shm)
		fabric->info->caps &= ~FI_LOCAL_COMM; /* the card then carries local traffic too */
	dapl_log(DAPL_LOG_UTIL, "fabric %s, domain %s", fabric->info->fabric_attr->prov_name,
		 fabric->info->domain_attr->name);

	/* Addresses in the form of text are those of providers that serve a single host. */
	if (fabric->info->ep_attr->max_msg_size < fabric->message_size ||
	    fabric->info->addr_format == FI_ADDR_STR)
		return -FI_EOPNOTSUPP;
	return 0;
}
