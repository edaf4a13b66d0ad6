/* SPDX-License-Identifier: BSD-2-Clause */
/* Address handles. A zone has one for each address, which all handshakes with that peer share. */
#include "openib_common/objects.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): make_key() clears the padding
	return memcmp(a, b, sizeof(struct ibv_ah_attr));
}

static void make_key(struct ibv_ah_attr *key, const struct ibv_ah_attr *address)
{
	memset(key, 0, sizeof(*key));
	key->dlid = address->dlid;
	key->sl = address->sl;
	key->src_path_bits = address->src_path_bits;
	key->static_rate = address->static_rate;
	key->port_num = address->port_num;
	key->is_global = address->is_global;
	if (!address->is_global)
		return;
	key->grh.dgid = address->grh.dgid;
	key->grh.flow_label = address->grh.flow_label;
	key->grh.sgid_index = address->grh.sgid_index;
	key->grh.hop_limit = address->grh.hop_limit;
	key->grh.traffic_class = address->grh.traffic_class;
}

static struct verbs_ah *create(struct dapl_pz *pz, const struct ibv_ah_attr *address)
{
	struct verbs_ah *handle = calloc(1, sizeof(*handle));
	struct ibv_ah_attr attr = *address;

	if (!handle)
		return NULL;
	make_key(&handle->address, address);
	handle->pz = pz;
	handle->ah = ibv_create_ah(verbs_pz(pz)->pd, &attr);
	if (handle->ah && tsearch(handle, &verbs_pz(pz)->handles, compare))
		return handle;

	int error = handle->ah ? ENOMEM : errno;

	if (handle->ah)
		ibv_destroy_ah(handle->ah);
	free(handle);
	errno = error;
	return NULL;
}

void *verbs_ah_get(struct dapl_pz *pz, const struct ibv_ah_attr *address)
{
	struct ibv_ah_attr key;

	dapl_ia_assert_locked(pz->obj.ia);
	make_key(&key, address);

	struct verbs_ah **found = tfind(&key, &verbs_pz(pz)->handles, compare);
	struct verbs_ah *handle = found ? *found : create(pz, address);

	if (handle) {
		handle->references++;
		dapl_list_remove(&handle->idle_link);
	}
	return handle;
}

void verbs_ah_free_idle(struct dapl_pz *pz)
{
	struct verbs_pz *zone = verbs_pz(pz);

	for (struct dapl_list *link; (link = dapl_list_pop(&zone->idle));) {
		struct verbs_ah *handle = container_of(link, struct verbs_ah, idle_link);

		tdelete(handle, &zone->handles, compare);
		ibv_destroy_ah(handle->ah);
		free(handle);
	}
}

static bool datagrams_in_flight(struct dapl_ia *ia, const struct dapl_pz *pz)
{
	for (struct dapl_ep *ep = NULL; (ep = dapl_ia_next_ep(ia, ep));) {
		if (ep->datagram && ep->pz == pz && !dapl_wq_idle(&ep->sq))
			return true;
	}
	return false;
}

/*
 * A handle must outlast the sends that use it. While any datagram is queued in the zone, the handle
 * is kept until a later call finds none, or until the zone is freed.
 */
void verbs_ah_put(struct dapl_ia *ia, void *ah)
{
	struct verbs_ah *handle = ah;
	struct dapl_pz *pz = handle->pz;

	dapl_ia_assert_locked(ia);
	if (--handle->references)
		return;
	dapl_list_append(&verbs_pz(pz)->idle, &handle->idle_link);
	if (!datagrams_in_flight(ia, pz))
		verbs_ah_free_idle(pz);
}
