/* SPDX-License-Identifier: BSD-2-Clause */
/* What the adapter says it has, and where the two software RDMA devices differ from hardware. */
#include "suite.h"

#include <arpa/inet.h>
#include <limits.h>

static const char *const feature_names[FEATURE_COUNT] = {
	[ATOMICS] = "atomic operations",
	[IMMEDIATE_DATA] = "immediate data",
	[DATAGRAMS] = "datagrams",
	[SHARED_RECEIVE_QUEUES] = "shared receive queues",
	[ZONE_WINDOWS] = "memory windows for a protection zone",
	[ENDPOINT_WINDOWS] = "memory windows for an endpoint",
	[RNR_RETRY] = "retries for a send that finds no receive",
	[REMOTE_ERRORS] = "errors for a send or write that fails at its target",
};

static bool features[FEATURE_COUNT];
static bool software_adapter, loopback;

enum device {
	OTHER_DEVICE,
	SOFT_ROCE,
	SOFT_IWARP,
};

static enum device device;

static const struct {
	enum device device;
	const char *description;
} quirks[QUIRK_COUNT] = {
	[MESSAGE_SIZE] = { SOFT_ROCE, "a message holds at most 8 MiB" },
	[WINDOW_BOUNDS] = { SOFT_ROCE,
			    "an access outside a memory window but inside its region succeeds" },
	[RECEIVE_STATUS] = { SOFT_ROCE, "a receive that is too short, or into bad memory, "
					"ends with DAT_DTO_ERR_LOCAL_EP" },
	[SOURCE_STATUS] = { SOFT_ROCE,
			    "a send or write from bad memory may end with DAT_DTO_ERR_LOCAL_EP" },
	[MISALIGNED_ATOMIC] = { SOFT_ROCE, "the driver refuses to post a misaligned atomic" },
	[SRQ_ZONE] = { SOFT_ROCE,
		       "a shared buffer is checked against the endpoint's zone, not the queue's" },
	[UNCANCELLED_CONNECT] = { SOFT_IWARP, "the kernel cannot cancel a connect" },
	[PORT_PER_CONNECTION] = { SOFT_IWARP, "each connection takes a TCP port" },
	[LOCAL_MEMORY_STATUS] = { SOFT_IWARP, "bad local memory gives other statuses" },
	[NO_SOLICITED_EVENTS] = { SOFT_IWARP, "a send is never reported as solicited" },
	[FIXED_SRQ] = { SOFT_IWARP, "a shared receive queue cannot be resized" },
};

static bool is_described_as(const char *adapter, const char *prefix)
{
	char path[PATH_MAX];
	char line[80] = "";

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/node_desc", adapter);

	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool found = fgets(line, sizeof(line), file) && !strncmp(line, prefix, strlen(prefix));
	fclose(file);
	return found;
}

void learn_adapter(const DAT_IA_ATTR *adapter, const DAT_PROVIDER_ATTR *provider)
{
	const struct sockaddr_in *address = (const void *)adapter->ia_address_ptr;
	DAT_RMR_SCOPE scope = provider->rmr_scope_supported;

	features[ATOMICS] = !is_denied(provider, DAT_IB_ATTR_FETCH_AND_ADD);
	features[IMMEDIATE_DATA] = !is_denied(provider, DAT_IB_ATTR_IMMED_DATA);
	features[DATAGRAMS] = !is_denied(provider, DAT_IB_ATTR_UD);
	features[SHARED_RECEIVE_QUEUES] = provider->srq_supported;
	features[ZONE_WINDOWS] = adapter->max_rmrs && scope != DAT_RMR_SCOPE_EP;
	features[ENDPOINT_WINDOWS] = adapter->max_rmrs && scope != DAT_RMR_SCOPE_PZ;
	features[RNR_RETRY] = !is_denied(provider, DAT_NG_ATTR_RNR_RETRY);
	features[REMOTE_ERRORS] = !is_denied(provider, DAT_NG_ATTR_REMOTE_ERRORS);
	software_adapter = !is_verbs_provider(provider);
	loopback = address->sin_family == AF_INET &&
		   address->sin_addr.s_addr == htonl(INADDR_LOOPBACK);

	if (is_described_as(adapter->adapter_name, "rxe\n"))
		device = SOFT_ROCE;
	if (is_described_as(adapter->adapter_name, "Software iWARP"))
		device = SOFT_IWARP;
	for (int i = 0; i < QUIRK_COUNT; i++)
		if (has_quirk(i))
			printf("Allowed on %s: %s\n",
			       device == SOFT_ROCE ? "Soft-RoCE" : "Soft-iWARP",
			       quirks[i].description);
}

bool has(enum feature feature)
{
	return features[feature];
}

void need(enum feature feature)
{
	if (!has(feature))
		skip("the adapter says that it has no %s", feature_names[feature]);
}

/* Returns FEATURE_COUNT for an operation that every adapter has. */
static enum feature feature_of(int operation)
{
	switch (operation) {
	case DAT_IB_DTO_FETCH_ADD:
	case DAT_IB_DTO_CMP_SWAP:
		return ATOMICS;
	case DAT_IB_DTO_RDMA_WRITE_IMMED:
		return IMMEDIATE_DATA;
	case DAT_IB_DTO_SEND_UD:
		return DATAGRAMS;
	default:
		return FEATURE_COUNT;
	}
}

bool has_operation(int operation)
{
	return feature_of(operation) == FEATURE_COUNT || has(feature_of(operation));
}

void need_operation(int operation)
{
	if (!has_operation(operation))
		need(feature_of(operation));
}

bool is_software_adapter(void)
{
	return software_adapter;
}

bool uses_loopback(void)
{
	return loopback;
}

bool has_quirk(enum quirk quirk)
{
	return quirks[quirk].device == device;
}

void skip_on_quirk(enum quirk quirk)
{
	if (has_quirk(quirk))
		skip("on this device %s", quirks[quirk].description);
}
