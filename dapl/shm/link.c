/* SPDX-License-Identifier: BSD-2-Clause */
/* The making and ending of links, and the little that the service thread does for them between. */
#include "shm/credit.h"
#include "shm/import.h"
#include "shm/ring.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define TRIM_INTERVAL (100 * DAPL_MS)

struct shm_link *shm_link_new(struct dapl_ia *ia, int socket)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_link *link = calloc(1, sizeof(*link));

	dapl_ia_assert_locked(ia);
	if (!link) {
		close(socket);
		dapl_errno_status(ENOMEM, "making a connection", DAT_RESOURCE_MEMORY);
		return NULL;
	}
	link->ia = ia;
	link->socket = socket;
	link->file = -1;
	link->doorbell = adapter->next_doorbell++ % SHM_DOORBELLS;
	dapl_list_append(&adapter->links, &link->entry);
	return link;
}

size_t shm_link_file_size(uint32_t bulk_size)
{
	return shm_page_ceiling(2 * sizeof(struct shm_side)) + 2 * (size_t)bulk_size;
}

uint32_t shm_link_bulk_size(const struct shm_adapter *adapter)
{
	uint32_t size = 1U << (31 - __builtin_clz((uint32_t)adapter->settings.bulk_kib * 1024));
	uint64_t limit = shm_file_size_limit();

	while (size > DAPL_MAX(SHM_MIN_BULK, shm_page_size()) && shm_link_file_size(size) > limit)
		size /= 2;
	return size;
}

bool shm_link_map(struct shm_link *link, int file, uint32_t bulk_size)
{
	struct shm_peer *peer = link->peer;
	struct dapl_ep *ep = link->conn->ep;
	size_t passive = !link->conn->active;

	dapl_ia_assert_locked(link->ia);
	if (peer->directory && !link->datagram && !link->imports) {
		link->imports = shm_imports_new(peer->directory->base, peer->export_file,
						peer->is_this_process);
		if (!link->imports)
			return false;
	}
	link->mapping = shm_mapping_get(file, shm_link_file_size(bulk_size),
					peer->is_this_process && !passive);
	if (!link->mapping)
		return false;

	struct shm_side *sides = link->mapping->base;
	unsigned char *bulk = (unsigned char *)sides + shm_link_file_size(0);

	link->ours = &sides[passive];
	link->theirs = &sides[!passive];
	link->bulk_size = bulk_size;
	link->fragment_size = shm_fragment_size(bulk_size);
	link->out.bulk = bulk + passive * bulk_size;
	link->in.bulk = bulk + (size_t)!passive * bulk_size;
	link->endpoint = link->datagram ? NULL : shm_endpoint(ep);
	shm_progress_add(link);

	if (link->datagram) {
		soft_datagram_enable(ep);
		return true;
	}
	link->endpoint->link = link;
	link->ours->credit = shm_credit_to_give(link);
	return true;
}

void shm_link_destroy(struct shm_link *link)
{
	struct dapl_ia *ia = link->ia;

	dapl_ia_assert_locked(ia);
	if (link->mapping)
		shm_progress_remove(link);
	if (link->endpoint)
		soft_ep_detach(link->endpoint->soft.ep);
	dapl_pending_remove(&link->pending);
	dapl_task_cancel(ia, &link->maintenance);
	dapl_timer_cancel(ia, &link->timer);
	dapl_watch_cancel(ia, &link->watch);
	if (link->socket >= 0)
		close(link->socket);
	if (link->file >= 0)
		close(link->file);
	shm_mapping_put(link->mapping);
	shm_imports_free(link->imports);
	if (link->peer)
		shm_peer_put(link->peer);
	dapl_list_remove(&link->entry);
	free(link);
}

DAPL_COLD void shm_link_break(struct shm_link *link)
{
	if (atomic_exchange(&link->broken, true))
		return;
	if (link->endpoint)
		dapl_ep_break(link->endpoint->soft.ep,
			      "the memory shared with the peer has been overwritten");
	else
		shm_link_maintain_soon(link);
}

static void on_timer(struct dapl_timer *timer);

static void maintain(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);
	int64_t now = dapl_now();

	shm_adapter_lock(adapter);

	int64_t deadline = link->deadline;
	bool finished = link->handle_freed && !link->queued;

	dapl_unlock(&adapter->lock);

	if (finished && link->hung_up) {
		shm_link_destroy(link);
		return;
	}
	/* A datagram link lasts until both ends have shut its socket, which then hangs up. */
	if (finished || (link->broken && link->datagram))
		shutdown(link->socket, link->broken ? SHUT_RDWR : SHUT_WR);
	if (deadline && deadline <= now)
		shm_progress_link(link);

	if (link->next_trim == DAPL_NEVER || link->next_trim <= now) {
		link->next_trim = now + TRIM_INTERVAL;
		if (dapl_trylock(&link->send_lock)) {
			if (!shm_ring_trim(link))
				link->next_trim = DAPL_NEVER;
			dapl_unlock(&link->send_lock);
		}
	}

	int64_t next = shm_requester_check_rnr(link, now);

	if (deadline > now)
		next = DAPL_MIN(next, deadline);
	dapl_timer_set(link->ia, &link->timer, DAPL_MIN(next, link->next_trim), on_timer);
}

static void on_timer(struct dapl_timer *timer)
{
	maintain(container_of(timer, struct shm_link, timer));
}

static void on_task(struct dapl_task *task)
{
	maintain(container_of(task, struct shm_link, maintenance));
}

void shm_link_maintain_soon(struct shm_link *link)
{
	dapl_defer(link->ia, &link->maintenance, on_task);
}
