/* SPDX-License-Identifier: BSD-2-Clause */
/* The lock, and the turning of libfabric's crank: it moves no byte unless its queue is read. */
#include "common/provider.h"
#include "ofi/ofi.h"

enum {
	MAX_STEPS = 64, /* in one call, however much a peer sends */
};

/* How long an acknowledgement waits for the consumer to send something that can carry it. */
#define ACK_DELAY (5 * DAPL_US)

/* libfabric's system calls are cancellation points. */
static void entered(struct ofi_ia *ia)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &ia->cancel_state);
	atomic_store_explicit(&ia->owner, pthread_self(), memory_order_relaxed);
}

bool ofi_try_enter(struct ofi_ia *ia)
{
	if (!dapl_trylock(&ia->lock))
		return false;
	entered(ia);
	return true;
}

void ofi_enter(struct ofi_ia *ia)
{
	if (likely(ofi_try_enter(ia)))
		return;
	ia->waiters++;
	dapl_lock(&ia->lock);
	ia->waiters--;
	entered(ia);
}

/* Whether a thread sleeps on the descriptor. If not, one is sure to arm it within two ticks. */
static bool watched(const struct ofi_ia *ia)
{
	return ia->source.state == DAPL_CHANNEL_WATCHING || ia->source.sleepers;
}

void ofi_acknowledge_soon(struct ofi_link *link)
{
	struct ofi_ia *ia = link->ia;

	if (dapl_list_linked(&link->owing_link))
		return;
	if (dapl_list_empty(&ia->owing))
		ia->owing_until = dapl_now() + ACK_DELAY;
	dapl_list_append(&ia->owing, &link->owing_link);
}

void ofi_acknowledge_all(struct ofi_ia *ia)
{
	for (struct dapl_list *item; (item = dapl_list_pop(&ia->owing));)
		ofi_owe(container_of(item, struct ofi_link, owing_link), OFI_ACK);
}

void ofi_leave(struct ofi_ia *ia)
{
	int cancel_state = ia->cancel_state;

	if (!dapl_list_empty(&ia->owing) && watched(ia))
		ofi_acknowledge_all(ia);
	atomic_store_explicit(&ia->owner, 0, memory_order_relaxed);
	dapl_unlock(&ia->lock);
	pthread_setcancelstate(cancel_state, NULL);
}

void ofi_settle(struct ofi_ia *ia)
{
	for (int i = 0; i < MAX_STEPS; i++) {
		if (ofi_queues_step(ia))
			continue;
		ofi_acknowledge_all(ia);
		if (ofi_queues_cool(ia))
			return;
	}
	ofi_acknowledge_all(ia);
	ofi_queues_signal(ia);
}

void ofi_catch_up(struct ofi_link *link)
{
	struct ofi_ia *ia = link->ia;

	if (likely(!link->busy))
		return;
	if (watched(ia))
		ofi_settle(ia);
	else
		ofi_queues_step(ia);
}

OFI_OUT_OF_LINE void xport_poll(struct dapl_evd *evd)
{
	struct ofi_ia *ia = ofi_ia(evd->obj.ia);

	dapl_channel_polled(&ia->source);
	/* Whoever is inside completes work for every EVD. */
	if (unlikely(atomic_load_explicit(&ia->waiters, memory_order_relaxed) ||
		     !ofi_try_enter(ia))) {
		sched_yield();
		return;
	}

	if (!dapl_list_empty(&ia->owing) && dapl_now() >= ia->owing_until)
		ofi_acknowledge_all(ia);

	/* Each step costs a system call, so stop as soon as the caller has something. */
	for (int i = 0; i < MAX_STEPS && ofi_queues_step(ia); i++) {
		if (unlikely(watched(ia))) {
			ofi_settle(ia);
			break;
		}
		ofi_queues_mute(ia);
		if (atomic_load_explicit(&evd->head, memory_order_relaxed))
			break;
	}
	ofi_leave(ia);
}

static void arm(struct dapl_channel *source, bool eager)
{
	struct ofi_ia *ia = container_of(source, struct ofi_ia, source);

	(void)eager;
	ofi_enter(ia);
	ofi_settle(ia);
	ofi_leave(ia);
}

static bool serve(struct dapl_channel *source)
{
	struct ofi_ia *ia = container_of(source, struct ofi_ia, source);

	ofi_enter(ia);
	ia->one_sided = false;
	ofi_queues_step(ia);

	bool one_sided = ia->one_sided;

	ofi_leave(ia);
	return one_sided;
}

const struct dapl_channel_ops ofi_source_ops = { .arm = arm, .serve = serve, .tick = DAPL_MS };
