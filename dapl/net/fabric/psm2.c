/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What only libpsm2 itself can do for us. libfabric's psm2 provider connects inside the first send
 * to a peer, and aborts the process if the peer does not answer. So we connect first, where that is
 * an error, and the provider then finds the connection made.
 */
#include "net/fabric/fabric.h"

#include <dlfcn.h>
#include <string.h>

enum {
	MAX_ENDPOINTS = 256,  /* more than a card has contexts */
	SHORTEST_TIMEOUT = 1, /* libpsm2 raises it to 2 s, or to PSM2_CONNECT_TIMEOUT */
};

/* These follow psm2.h, which the build does not need. An int is 0 for success. */
struct psm2_endpoint {
	void *handle;
	uint64_t id;
	uint8_t uuid[16];
	uint16_t job_key;
	char uuid_text[64];
};

typedef int psm2_shares_memory(void *endpoint, uint64_t id, int *answer);
typedef int psm2_query(int *count, struct psm2_endpoint *endpoints);
typedef int psm2_connect(void *endpoint, int count, const uint64_t *ids, const int *mask,
			 int *errors, void **addresses, int64_t timeout);

/* Returns NULL on another provider, and in a libfabric that has libpsm2 built in. */
static void *find(const struct fabric *fabric, const char *function)
{
	return fabric->info->addr_format == FI_ADDR_PSMX2 ? dlsym(fabric->library->handle, function)
							  : NULL;
}

static uint64_t id_of(const struct fabric_name *name)
{
	uint64_t id;

	memcpy(&id, name->address, sizeof(id));
	return id;
}

/* Returns libpsm2's handle for our endpoint, or NULL. */
static void *endpoint_of(const struct fabric *fabric)
{
	psm2_query *query = find(fabric, "psm2_ep_query");
	struct psm2_endpoint endpoints[MAX_ENDPOINTS];
	int count = MAX_ENDPOINTS;

	if (!query || query(&count, endpoints))
		return NULL;
	for (int i = 0; i < count; i++)
		if (endpoints[i].id == id_of(&fabric->name))
			return endpoints[i].handle;
	return NULL;
}

bool fabric_psm2_shares_memory(const struct fabric *fabric, const struct fabric_name *peer)
{
	psm2_shares_memory *ask = find(fabric, "psm2_ep_epid_share_memory");
	void *endpoint = endpoint_of(fabric);
	int answer = 0;

	return ask && endpoint && !ask(endpoint, id_of(peer), &answer) && answer;
}

int fabric_psm2_connect(const struct fabric *fabric, const struct fabric_name *peer)
{
	psm2_connect *connect = find(fabric, "psm2_ep_connect");
	void *endpoint = endpoint_of(fabric), *address;
	uint64_t id = id_of(peer);
	int error;

	if (connect && endpoint &&
	    connect(endpoint, 1, &id, NULL, &error, &address, SHORTEST_TIMEOUT))
		return -FI_EHOSTUNREACH;
	return 0;
}
