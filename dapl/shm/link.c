/* SPDX-License-Identifier: BSD-2-Clause */
/* The making and ending of links and peers, and a link's occasional chores. */
#include "base/log.h"
#include "shm/direct.h"
#include "shm/ring.h"
#include "shm/socket.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TRIM_INTERVAL (100 * DAPL_MS)

static void peer_put(struct shm_peer *peer)
{
	if (--peer->users)
		return;
	if (peer->board)
		munmap(peer->board, SHM_PART);
	if (peer->keys)
		munmap((void *)peer->keys, SOFT_KEY_TABLE_SIZE);
	close(peer->wake_fd);
	dapl_list_remove(&peer->entry);
	free(peer);
}

static struct shm_peer *peer_get(struct dapl_ia *ia, pid_t pid, const struct shm_hello *hello,
				 int file, int *wake_fd)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_peer *peer;

	dapl_list_for_each(entry, &adapter->peers) {
		peer = container_of(entry, struct shm_peer, entry);
		if (peer->pid == pid && peer->nonce == hello->nonce) {
			peer->users++;
			return peer;
		}
	}

	peer = malloc(sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct shm_peer){
		.board = shm_file_map(file, 0, SHM_PART, PROT_READ | PROT_WRITE),
		.keys = shm_file_map(file, SHM_PART, SOFT_KEY_TABLE_SIZE, PROT_READ),
		.wake_fd = *wake_fd,
		.pid = pid,
		.reachable = shm_adapter(ia)->settings.shm_cross_memory &&
			     shm_direct_probe(pid, hello->nonce_address, hello->nonce),
		.nonce = hello->nonce,
		.users = 1,
	};
	*wake_fd = -1;
	dapl_list_append(&adapter->peers, &peer->entry);
	dapl_log(DAPL_LOG_CM, "process %d: cross-memory attach is %s", pid,
		 peer->reachable ? "on" : "off");
	if (peer->board && peer->keys)
		return peer;
	peer_put(peer);
	return NULL;
}

struct shm_link *shm_link_new(struct dapl_ia *ia, int socket)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	struct shm_link *link = calloc(1, sizeof(*link));

	if (!link) {
		close(socket);
		return NULL;
	}
	link->ia = ia;
	link->socket = socket;
	link->file = -1;
	link->bell = adapter->next_bell++ % SHM_BELLS;
	dapl_list_append(&adapter->links, &link->entry);
	return link;
}

bool shm_link_meet(struct shm_link *link, const struct shm_hello *hello, int file, int *wake_fd)
{
	pid_t pid;

	if (!shm_socket_same_user(link->socket, &pid))
		return false;
	link->peer_bell = hello->bell;
	link->peer_id = hello->endpoint;
	link->patience = hello->patience;
	link->peer = peer_get(link->ia, pid, hello, file, wake_fd);
	return link->peer;
}

size_t shm_link_file_size(uint32_t bulk_size)
{
	return SHM_PART + 2 * (size_t)bulk_size;
}

bool shm_link_map(struct shm_link *link, int file, uint32_t bulk_size)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);
	struct dapl_ep *ep = link->conn->ep;
	size_t passive = !link->conn->active;
	unsigned char *memory =
		shm_file_map(file, 0, shm_link_file_size(bulk_size), PROT_READ | PROT_WRITE);

	if (!memory)
		return false;
	link->bulk_size = bulk_size;
	link->ours = (struct shm_side *)memory + passive;
	link->theirs = (struct shm_side *)memory + !passive;
	link->out.bulk = memory + SHM_PART + passive * bulk_size;
	link->in.bulk = memory + SHM_PART + (size_t)!passive * bulk_size;

	dapl_lock(&adapter->lock);
	dapl_list_append(&adapter->mapped, &link->mapped_entry);
	dapl_unlock(&adapter->lock);

	if (link->datagram) {
		shm_datagram_list(ep);
		return true;
	}
	link->endpoint = shm_endpoint(ep);
	dapl_lock(&ep->rq.lock);
	link->endpoint->link = link;
	shm_credit_publish(link->endpoint);
	dapl_unlock(&ep->rq.lock);
	return true;
}

void shm_link_destroy(struct shm_link *link)
{
	struct dapl_ia *ia = link->ia;

	if (link->ours) {
		shm_progress_stop(link);
		munmap(DAPL_MIN(link->ours, link->theirs), shm_link_file_size(link->bulk_size));
	}
	dapl_pending_remove(&link->pending);
	dapl_task_cancel(ia, &link->chores);
	dapl_timer_cancel(ia, &link->timer);
	dapl_watch_cancel(ia, &link->watch);
	close(link->socket);
	if (link->file >= 0)
		close(link->file);
	if (link->peer)
		peer_put(link->peer);
	dapl_list_remove(&link->entry);
	free(link);
}

DAPL_COLD void shm_link_break(struct shm_link *link)
{
	if (atomic_exchange(&link->broken, true))
		return;
	if (link->endpoint)
		dapl_ep_break(link->endpoint->ep, NULL);
	shm_link_remind(link);
}

static void on_timer(struct dapl_timer *timer);

static void do_chores(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);
	int64_t now = dapl_now();

	dapl_lock(&adapter->lock);
	int64_t deadline = link->deadline;
	bool finished = link->unused && !link->queued;
	dapl_unlock(&adapter->lock);

	if (finished && link->hung_up) {
		shm_link_destroy(link);
		return;
	}
	/* The socket hangs up once both ends have shut it. */
	if (finished || (link->broken && link->datagram))
		shutdown(link->socket, link->broken ? SHUT_RDWR : SHUT_WR);
	if (deadline && deadline <= now)
		shm_progress_link(link);

	if (link->next_trim == DAPL_NEVER || link->next_trim <= now) {
		dapl_lock(&link->lock);
		link->next_trim = shm_ring_trim(link) ? now + TRIM_INTERVAL : DAPL_NEVER;
		dapl_unlock(&link->lock);
	}
	dapl_timer_set(link->ia, &link->timer,
		       deadline > now ? DAPL_MIN(deadline, link->next_trim) : link->next_trim,
		       on_timer);
}

static void on_timer(struct dapl_timer *timer)
{
	do_chores(container_of(timer, struct shm_link, timer));
}

static void on_reminder(struct dapl_task *task)
{
	do_chores(container_of(task, struct shm_link, chores));
}

void shm_link_remind(struct shm_link *link)
{
	dapl_defer(link->ia, &link->chores, on_reminder);
}
