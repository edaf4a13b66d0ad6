/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Making progress. A pass looks at each link that has had news lately. The others cost nothing
 * until their doorbell rings. A pass holds the adapter's lock, so it only starts and collects
 * direct transfers. The thread then lets go of the lock, and takes one step of copying.
 */
#include "shm/access.h"
#include "shm/doorbell.h"
#include "shm/transfer.h"

enum {
	/* Idleness is counted in looks at any link, which makes it a rough measure of time. */
	WAKE_PEER_AFTER = 2048,
	STOP_POLLING_AFTER = 16384,

	/* So many wake-ups after a peer's RDMA still count as bringing some. */
	ONE_SIDED_WAKEUPS = 4,
	CATCH_UP_STEPS = 8,
};

#define LONGEST_SERVICE (250 * DAPL_US)

DAPL_COLD void shm_adapter_queue_for_lock(struct shm_adapter *adapter)
{
	dapl_lock(&adapter->turnstile);
	dapl_lock(&adapter->lock);
	dapl_unlock(&adapter->turnstile);
}

static void start_polling(struct shm_adapter *adapter, struct shm_link *link)
{
	link->idle = 0;
	if (dapl_list_linked(&link->polled_entry))
		return;
	dapl_list_append(&adapter->polled, &link->polled_entry);
	adapter->polled_count++;
	atomic_store_explicit(&link->ours->polled, true, memory_order_relaxed);
}

static void stop_polling(struct shm_adapter *adapter, struct shm_link *link)
{
	adapter->polled_count -= dapl_list_linked(&link->polled_entry);
	dapl_list_remove(&link->polled_entry);
	atomic_store(&link->ours->polled, false);
}

static __attribute__((noinline)) void answer_doorbells(struct shm_adapter *adapter)
{
	struct shm_doorbells *doorbells = adapter->doorbells;

	for (uint64_t words = atomic_exchange(&doorbells->summary, 0); words; words &= words - 1) {
		unsigned word = __builtin_ctzll(words);

		for (uint64_t bits = atomic_exchange(&doorbells->words[word], 0); bits;
		     bits &= bits - 1)
			for (struct shm_link *link =
				     adapter->by_doorbell[word * 64 + __builtin_ctzll(bits)];
			     link; link = link->next_on_doorbell)
				start_polling(adapter, link);
	}
}

void shm_progress_answer_doorbells(struct shm_adapter *adapter)
{
	dapl_assert_locked(&adapter->lock);
	if (unlikely(atomic_load(&adapter->doorbells->summary)))
		answer_doorbells(adapter);
}

static __attribute__((noinline)) bool note_copying(struct shm_adapter *adapter,
						   struct shm_link *link)
{
	bool helps_rdma = shm_transfer_can_help(link, SHM_RDMA);

	if (!helps_rdma && !shm_transfer_can_help(link, SHM_FETCH) &&
	    !shm_transfer_is_ready(link, SHM_RDMA) && !shm_transfer_is_ready(link, SHM_FETCH))
		return false;
	adapter->one_sided |= helps_rdma;
	adapter->long_rdma |=
		helps_rdma && link->theirs->copies[SHM_RDMA].length >= SHM_LONG_MESSAGE;
	adapter->unfinished = true;
	if (!adapter->copier)
		adapter->copier = link;
	return true;
}

/* True if anything happened, or is about to. */
DAPL_INLINE bool look(struct shm_adapter *adapter, struct shm_link *link, bool polling)
{
	const struct shm_inbound *in = &link->in;
	bool moved = false;

	if (in->one_way >= SHM_STREAM ||
	    atomic_load(&shm_slot_at(link->theirs, in->head)->lap) != shm_lap(in->head) - 1)
		moved = shm_responder_progress(link, polling);
	if (unlikely(atomic_load(&link->out.waiting)))
		moved |= shm_requester_progress(link);
	if (unlikely(shm_transfers_exist(link)))
		moved |= note_copying(adapter, link);
	return moved;
}

/*
 * A peer that has only just stopped polling is not armed, and its service thread will not step in
 * for a tick or two. A message on the link's socket brings that thread at once.
 */
static void wake_slow_peer(struct shm_link *link)
{
	struct shm_outbound *out = &link->out;

	if (!atomic_load_explicit(&out->waiting, memory_order_relaxed) ||
	    !dapl_trylock(&link->send_lock))
		return;

	bool due = out->peer_woken_at != out->head && out->tail != out->head;

	out->peer_woken_at = out->head;
	dapl_unlock(&link->send_lock);
	if (due)
		shm_socket_wake_up(link->socket);
}

static __attribute__((noinline)) void on_idle(struct shm_adapter *adapter, struct shm_link *link)
{
	wake_slow_peer(link);
	if (link->idle < STOP_POLLING_AFTER)
		return;
	stop_polling(adapter, link);
	/* A revocation looks for direct accesses only among the links that are polled. */
	if (look(adapter, link, false) || link->theirs->access || link->local_key)
		start_polling(adapter, link);
}

/* `polling` says that a consumer is polling, and will be back for whatever is left in a ring. */
DAPL_INLINE void pass(struct shm_adapter *adapter, bool polling)
{
	shm_progress_answer_doorbells(adapter);
	dapl_list_for_each(entry, &adapter->polled) {
		struct shm_link *link = container_of(entry, struct shm_link, polled_entry);

		link->idle = look(adapter, link, polling) ? 0 : link->idle + adapter->polled_count;
		if (unlikely(link->idle >= WAKE_PEER_AFTER))
			on_idle(adapter, link);
	}
	if (unlikely(!dapl_list_empty(&adapter->blocked)))
		shm_datagram_retry(adapter);
}

/* If work is left, this sees that some thread comes back for it, and returns true. */
static bool unlock(struct shm_adapter *adapter)
{
	bool unfinished = adapter->unfinished;

	adapter->unfinished = false;
	adapter->copier = NULL;
	dapl_unlock(&adapter->lock);
	if (unfinished)
		shm_doorbell_wake_self(adapter);
	return unfinished;
}

/* The same, after one step of copying and another pass to collect its result. */
static __attribute__((noinline)) bool copy_and_unlock(struct shm_adapter *adapter)
{
	struct shm_link *link = adapter->copier;

	if (!link)
		return unlock(adapter);
	/* Links take turns. */
	dapl_list_remove(&link->polled_entry);
	dapl_list_append(&adapter->polled, &link->polled_entry);
	if (!dapl_trylock(&link->copy_lock))
		return unlock(adapter);

	adapter->unfinished = false;
	adapter->copier = NULL;
	dapl_unlock(&adapter->lock);
	for (int kind = 0; kind < SHM_TRANSFER_KINDS; kind++) {
		shm_transfer_step(link, kind);
		shm_transfer_help(link, kind);
	}
	dapl_unlock(&link->copy_lock);

	shm_adapter_lock(adapter);
	pass(adapter, false);
	return unlock(adapter);
}

void xport_poll(struct dapl_evd *evd)
{
	struct shm_adapter *adapter = container_of(evd->channel, struct shm_adapter, channel);

	dapl_channel_polled(&adapter->channel);
	shm_adapter_lock(adapter);
	pass(adapter, true);
	if (unlikely(adapter->unfinished))
		copy_and_unlock(adapter);
	else
		dapl_unlock(&adapter->lock);
}

void shm_progress_step(struct shm_adapter *adapter)
{
	shm_adapter_lock(adapter);
	pass(adapter, false);
	copy_and_unlock(adapter);
}

/* The first link with a transfer of our own that a catch-up has enough steps to finish. */
static struct shm_link *find_short_transfer(struct shm_adapter *adapter)
{
	dapl_list_for_each(entry, &adapter->polled) {
		struct shm_link *link = container_of(entry, struct shm_link, polled_entry);

		for (int kind = 0; kind < SHM_TRANSFER_KINDS; kind++)
			if (shm_transfer_is_ready(link, kind) &&
			    link->transfers[kind].total <= CATCH_UP_STEPS * SHM_STEP)
				return link;
	}
	return NULL;
}

/*
 * One pass places every send that has completed. The further steps are for a rendezvous. A longer
 * transfer would still be on its way on a device, and the peer can finish its own without help, so
 * those are left to the threads that poll.
 */
void shm_catch_up(struct dapl_ia *ia, struct dapl_ep *ep)
{
	struct shm_adapter *adapter = shm_adapter(ia);
	bool unfinished = true;

	(void)ep;
	soft_establish_wait(ia);
	for (int i = 0; unfinished && i < CATCH_UP_STEPS; i++) {
		shm_adapter_lock(adapter);
		pass(adapter, false);
		if (adapter->copier)
			adapter->copier = find_short_transfer(adapter);
		unfinished = copy_and_unlock(adapter);
	}
}

/*
 * A pass for when no consumer polls. One that spins on its memory also has its own requests
 * acknowledged, and those wake-ups must not be taken to mean that the peer's RDMA has ended.
 */
static void pass_unaided(struct shm_adapter *adapter)
{
	adapter->one_sided = false;
	adapter->long_rdma = false;
	pass(adapter, false);
	if (adapter->one_sided)
		adapter->one_sided_wakeups = ONE_SIDED_WAKEUPS;
}

static void arm(struct dapl_channel *channel, bool eager)
{
	struct shm_adapter *adapter = container_of(channel, struct shm_adapter, channel);

	(void)eager;
	atomic_store(&adapter->doorbells->armed, atomic_fetch_add(&adapter->armings, 2) + 1);
	shm_adapter_lock(adapter);
	pass_unaided(adapter);
	dapl_list_for_each(entry, &adapter->polled) {
		struct shm_link *link = container_of(entry, struct shm_link, polled_entry);

		/* A sleep counts as many looks, or a waiter would go on polling idle links. */
		link->idle += STOP_POLLING_AFTER / 16;
		on_idle(adapter, link);
	}
	copy_and_unlock(adapter);
}

/*
 * A peer's long RDMA comes in pieces, and sleeping between them would halve its speed. So this goes
 * on polling while they keep coming, but not for long, since the service thread has the IA locked.
 */
static void follow_long_rdma(struct shm_adapter *adapter)
{
	int64_t now = dapl_now();
	int64_t end = now + LONGEST_SERVICE;

	for (int64_t last = now; now < DAPL_MIN(last + adapter->ia->spin, end);) {
		shm_adapter_lock(adapter);
		pass_unaided(adapter);

		bool more = adapter->long_rdma;

		copy_and_unlock(adapter);
		now = dapl_now();
		if (more)
			last = now;
	}
}

static bool serve(struct dapl_channel *channel)
{
	struct shm_adapter *adapter = container_of(channel, struct shm_adapter, channel);

	shm_wake_socket_clear(adapter->wake_socket);
	shm_adapter_lock(adapter);
	adapter->one_sided_wakeups -= adapter->one_sided_wakeups > 0;
	pass_unaided(adapter);

	bool one_sided = adapter->one_sided_wakeups;
	bool long_rdma = adapter->long_rdma;

	copy_and_unlock(adapter);
	if (long_rdma)
		follow_long_rdma(adapter);
	return one_sided;
}

const struct dapl_channel_ops shm_channel_ops = { .arm = arm, .serve = serve, .tick = DAPL_MS };

void shm_progress_link(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	shm_adapter_lock(adapter);
	if (link->listed) {
		if (link->in.needs_receive) {
			link->in.needs_receive = false;
			link->in.stopped = false;
			atomic_store_explicit(&link->ours->needs_receive, false,
					      memory_order_relaxed);
		}
		start_polling(adapter, link);
		look(adapter, link, false);
		shm_datagram_retry(adapter);
	}
	unlock(adapter);
}

void shm_progress_add(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	shm_adapter_lock(adapter);
	link->in.stopped = true;
	link->listed = true;
	link->next_on_doorbell = adapter->by_doorbell[link->doorbell];
	adapter->by_doorbell[link->doorbell] = link;
	dapl_unlock(&adapter->lock);
}

void shm_progress_start(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);

	shm_adapter_lock(adapter);
	link->in.stopped = false;
	/* It is not polled until it has news, so that making many links does not slow the others.
	 */
	link->idle = STOP_POLLING_AFTER;
	on_idle(adapter, link);
	unlock(adapter);
}

void shm_progress_remove(struct shm_link *link)
{
	struct shm_adapter *adapter = shm_adapter(link->ia);
	struct shm_link **at = &adapter->by_doorbell[link->doorbell];

	atomic_store(&link->ours->closed, true);
	shm_access_closed(link);
	/* This waits for one step at most. The lock is never dropped, so there is no other. */
	dapl_lock(&link->copy_lock);

	shm_adapter_lock(adapter);
	shm_responder_progress(link, false);
	if (link->endpoint)
		shm_requester_finish(link);
	stop_polling(adapter, link);
	while (*at != link)
		at = &(*at)->next_on_doorbell;
	*at = link->next_on_doorbell;
	link->listed = false;
	dapl_unlock(&adapter->lock);
}
