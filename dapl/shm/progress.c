/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which links a poll looks at. One that has had news lately is hot, and is looked at every time.
 * The rest are cold, and cost nothing until their peer rings their bell on the adapter's board.
 */
#include "common/provider.h"
#include "shm/direct.h"
#include "shm/ring.h"
#include "shm/socket.h"

/* Idleness is counted in looks at any link, which makes it a rough measure of time. */
enum {
	NUDGE_AFTER = 2048,
	COLD_AFTER = 16384,
};

/* How many wake-ups after one-sided work still count as bringing some. */
#define VIGIL 4

static void heat(struct shm_adapter *adapter, struct shm_link *link)
{
	link->idle = 0;
	if (dapl_list_linked(&link->hot_entry))
		return;
	dapl_list_append(&adapter->hot, &link->hot_entry);
	adapter->hot_count++;
	atomic_store_explicit(&link->ours->cold, false, memory_order_relaxed);
}

static void unlist(struct shm_adapter *adapter, struct shm_link *link)
{
	adapter->hot_count -= dapl_list_linked(&link->hot_entry);
	dapl_list_remove(&link->hot_entry);
}

static __attribute__((noinline)) void answer_bells(struct shm_adapter *adapter)
{
	struct shm_board *board = adapter->board;

	for (uint64_t words = atomic_exchange(&board->rung, 0); words; words &= words - 1) {
		unsigned word = __builtin_ctzll(words);

		for (uint64_t bits = atomic_exchange(&board->bells[word], 0); bits;
		     bits &= bits - 1)
			for (struct shm_link *link =
				     adapter->bells[word * 64 + __builtin_ctzll(bits)];
			     link; link = link->next_on_bell)
				heat(adapter, link);
	}
}

/* True if anything happened. */
DAPL_INLINE bool look(struct shm_link *link)
{
	const struct shm_inbound *in = &link->in;
	bool moved = false;

	if (atomic_load(&shm_slot_at(link->theirs, in->head)->lap) != shm_lap(in->head) - 1)
		moved = shm_inbound_progress(link);
	if (unlikely(atomic_load(&link->out.waiting)))
		moved |= shm_outbound_progress(link);
	if (unlikely(shm_direct_wants_help(link)))
		moved |= shm_direct_help(link);
	return moved;
}

/*
 * A peer that has only just stopped polling is not armed, and its service thread will not step in
 * for a tick or two. The socket rouses that thread at once.
 */
static void nudge(struct shm_link *link)
{
	if (!atomic_load_explicit(&link->out.waiting, memory_order_relaxed))
		return;

	dapl_lock(&link->lock);
	bool due = link->out.nudged != link->out.head && link->out.tail != link->out.head;
	link->out.nudged = link->out.head;
	dapl_unlock(&link->lock);

	if (due)
		shm_socket_nudge(link->socket);
}

static __attribute__((noinline)) void on_idle(struct shm_adapter *adapter, struct shm_link *link)
{
	nudge(link);
	if (link->idle < COLD_AFTER)
		return;
	atomic_store(&link->ours->cold, true);
	unlist(adapter, link);
	if (look(link))
		heat(adapter, link);
}

DAPL_INLINE void progress(struct shm_adapter *adapter)
{
	if (unlikely(atomic_load(&adapter->board->rung)))
		answer_bells(adapter);
	dapl_list_for_each(entry, &adapter->hot) {
		struct shm_link *link = container_of(entry, struct shm_link, hot_entry);

		link->idle = look(link) ? 0 : link->idle + adapter->hot_count;
		if (unlikely(link->idle >= NUDGE_AFTER))
			on_idle(adapter, link);
	}
	if (unlikely(!dapl_list_empty(&adapter->blocked)))
		shm_datagram_retry(adapter);
}

void xport_poll(struct dapl_evd *evd)
{
	struct shm_adapter *adapter = container_of(evd->channel, struct shm_adapter, source);

	dapl_channel_polled(&adapter->source);
	dapl_lock(&adapter->lock);
	progress(adapter);
	dapl_unlock(&adapter->lock);
}

/*
 * For when no consumer polls. One that spins on its memory also has its own requests acknowledged,
 * and those wake-ups must not be taken for the end of its need.
 */
static void progress_unaided(struct shm_adapter *adapter)
{
	adapter->one_sided = false;
	progress(adapter);
	if (adapter->one_sided)
		adapter->vigil = VIGIL;
}

static void arm(struct dapl_channel *source, bool eager)
{
	struct shm_adapter *adapter = container_of(source, struct shm_adapter, source);

	(void)eager;
	atomic_store(&adapter->board->armed, atomic_fetch_add(&adapter->armings, 2) + 1);
	dapl_lock(&adapter->lock);
	progress_unaided(adapter);
	dapl_list_for_each(entry, &adapter->hot) {
		struct shm_link *link = container_of(entry, struct shm_link, hot_entry);

		/* A sleep is worth many looks, or a waiter's links would never cool. */
		link->idle += COLD_AFTER / 16;
		on_idle(adapter, link);
	}
	dapl_unlock(&adapter->lock);
}

static bool serve(struct dapl_channel *source)
{
	struct shm_adapter *adapter = container_of(source, struct shm_adapter, source);

	dapl_eventfd_clear(adapter->wake_fd);
	dapl_lock(&adapter->lock);
	adapter->vigil -= adapter->vigil > 0;
	progress_unaided(adapter);
	bool one_sided = adapter->vigil;
	dapl_unlock(&adapter->lock);
	return one_sided;
}

const struct dapl_channel_ops shm_source_ops = { .arm = arm, .serve = serve, .tick = DAPL_MS };

static void resume(struct shm_adapter *adapter, struct shm_link *link)
{
	if (dapl_list_linked(&link->starved_entry)) {
		dapl_list_remove(&link->starved_entry);
		link->in.stopped = false;
	}
	heat(adapter, link);
	look(link);
}

void shm_progress_link(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	dapl_lock(&adapter->lock);
	resume(adapter, link);
	shm_datagram_retry(adapter);
	dapl_unlock(&adapter->lock);
}

void shm_progress_supply(struct dapl_ia *ia, struct shm_supply *supply)
{
	struct shm_adapter *adapter = shm_adapter(ia);

	/* A link that starves again goes to the back, and says that the receives have run out. */
	dapl_lock(&adapter->lock);
	while (!dapl_list_empty(&supply->starved)) {
		struct shm_link *link =
			container_of(supply->starved.next, struct shm_link, starved_entry);

		resume(adapter, link);
		if (dapl_list_linked(&link->starved_entry))
			break;
	}
	dapl_unlock(&adapter->lock);
}

void shm_progress_start(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	dapl_lock(&adapter->lock);
	link->started = true;
	link->next_on_bell = adapter->bells[link->bell];
	adapter->bells[link->bell] = link;
	/* It starts cold, so that making many links does not slow the polling of others. */
	link->idle = COLD_AFTER;
	on_idle(adapter, link);
	dapl_unlock(&adapter->lock);
}

void shm_progress_stop(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	/* Before the lock, so that a slow peer holds up nobody else. */
	atomic_store(&link->ours->closed, true);
	shm_direct_evict(link, 0);

	dapl_lock(&adapter->lock);
	if (link->endpoint) {
		shm_inbound_finish(link);
		shm_outbound_finish(link);
	}
	unlist(adapter, link);
	dapl_list_remove(&link->starved_entry);
	dapl_list_remove(&link->mapped_entry);
	for (struct shm_link **at = &adapter->bells[link->bell]; *at; at = &(*at)->next_on_bell) {
		if (*at == link) {
			*at = link->next_on_bell;
			break;
		}
	}
	dapl_unlock(&adapter->lock);
}
