/* SPDX-License-Identifier: BSD-2-Clause */
#include "shm/doorbell.h"

/* The datagram goes first, so that being killed between the two does not silence other writers. */
static bool wake(int socket, const struct shm_name *name, struct shm_doorbells *doorbells,
		 uint32_t arming)
{
	if (!shm_wake_socket_send(socket, name))
		return false;
	atomic_compare_exchange_strong(&doorbells->armed, &arming, 0);
	return true;
}

void shm_doorbell_wake_armed_peer(struct shm_link *link, uint32_t arming)
{
	struct shm_peer *peer = link->peer;

	/* Unread datagrams count against the sender, so hundreds of stopped peers can use it up. */
	if (!wake(shm_adapter(link->ia)->wake_socket, &peer->wake_name, peer->doorbells, arming))
		shm_socket_wake_up(link->socket);
}

static void on_wake_task(struct dapl_task *task)
{
	shm_progress_step(container_of(task, struct shm_adapter, wake_task));
}

void shm_doorbell_wake_self(struct shm_adapter *adapter)
{
	uint32_t arming = atomic_load(&adapter->doorbells->armed);

	if (arming && !wake(adapter->wake_socket, &adapter->wake_name, adapter->doorbells, arming))
		dapl_defer(adapter->ia, &adapter->wake_task, on_wake_task);
}
