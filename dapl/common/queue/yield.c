/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Giving way when there are more processes than cores.
 *
 * A thread that polls in vain may be keeping the very process that it waits for off the core. It
 * should then yield; but a yield is a system call, and if the core goes to a process that merely
 * computes, it also costs a whole time slice. So each EVD learns two things from its empty polls.
 *
 * Is the core shared? Until there is a sign of that, one poll in DAPL_YIELD_INTERVAL reads the
 * clock. There are three signs: a long gap between two readings; an event that ends a long run of
 * empty polls, which is all that a peer that yields promptly lets us see; and a wait that spun in
 * vain. Each prompts a look at how often the kernel has taken the core from this thread. If that
 * count has risen, the core is shared, and it stays so while yields are needed and really do switch
 * to another thread.
 *
 * How long is it worth spinning first? For a small part of what the last yield cost. A peer that
 * gives the core straight back makes that almost nothing.
 */
#include "base/times.h"
#include "common/queue/queue.h"

#include <sched.h>
#include <sys/resource.h>

enum {
	SPIN_SHARE = 16, /* spin for this fraction of what a yield costs */
	TRIAL_YIELDS = 32,
	TRIAL_SWITCHES = 4,      /* fewer in a trial, and the core is our own again */
	UNAIDED_ARRIVALS = 1024, /* so many with no yield between show that none is needed */
	MAX_EVDS_COUNTED = 64,
};

/* How often this thread has lost the core while it could run, since the last call. */
static long new_preemptions(struct dapl_yield *self)
{
	struct rusage usage = { 0 };
	long before = self->preemptions;

	getrusage(RUSAGE_THREAD, &usage);
	self->preemptions = usage.ru_nivcsw;
	return self->preemptions - before;
}

static void set_shared(struct dapl_yield *self, bool shared)
{
	self->unaided = 0;
	atomic_store_explicit(&self->skip_mask, shared ? 0 : DAPL_YIELD_INTERVAL - 1,
			      memory_order_relaxed);
}

static void probe(struct dapl_yield *self, int64_t now)
{
	if (now < self->next_probe)
		return;
	self->next_probe = now + DAPL_PROBE_PERIOD;
	if (new_preemptions(self) > 0)
		set_shared(self, true);
}

static uint64_t events_taken(struct dapl_evd *evd)
{
	/* An EVD that is locked is in use, which is what the callers want to know. */
	if (!dapl_trylock(&evd->lock))
		return UINT64_MAX;

	uint64_t taken = evd->stats.taken;

	dapl_unlock(&evd->lock);
	return taken;
}

/* A program that polls several EVDs in turn is not idle just because one of them is. */
static uint64_t events_taken_elsewhere(struct dapl_evd *evd)
{
	uint64_t taken = 0;
	unsigned counted = 0;

	dapl_objects_lock();
	dapl_list_for_each(link, &evd->obj.ia->objects[DAT_HANDLE_TYPE_EVD]) {
		if (link != &evd->obj.link)
			taken += events_taken(container_of(link, struct dapl_evd, obj.link));
		if (++counted == MAX_EVDS_COUNTED)
			break;
	}
	dapl_objects_unlock();
	return taken;
}

static void yield(struct dapl_evd *evd, int64_t now)
{
	struct dapl_yield *self = &evd->yield;
	uint64_t progress = events_taken_elsewhere(evd);

	if (progress != self->progress) {
		self->progress = progress;
		self->spinning_since = now;
		return;
	}

	sched_yield();
	self->unaided = 0;
	self->spinning_since = dapl_now();
	self->spin = DAPL_MIN((self->spinning_since - now) / SPIN_SHARE, DAPL_LONGEST_SPIN);
	if (++self->yields % TRIAL_YIELDS)
		return;
	if (new_preemptions(self) >= TRIAL_SWITCHES)
		self->shared_until = now + DAPL_SHARED_GRACE;
	else if (now >= self->shared_until)
		set_shared(self, false);
}

DAPL_COLD void dapl_yield_if_idle(struct dapl_evd *evd)
{
	struct dapl_yield *self = &evd->yield;

	/* Nobody ever waits for this lock, so it may be held across the yield. */
	if (!dapl_trylock(&self->lock))
		return;

	int64_t now = dapl_now();
	uint64_t taken = events_taken(evd);
	int64_t idle_since = self->last_look;

	if (taken != self->taken || !self->empty_since) {
		idle_since = self->empty_since;
		self->taken = taken;
		self->unaided++;
		self->spinning_since = now;
		self->empty_since = now;
	}
	if (!dapl_core_is_shared(evd)) {
		if (idle_since && now - idle_since >= DAPL_PREEMPTED_GAP)
			probe(self, now);
	} else if (self->unaided >= UNAIDED_ARRIVALS) {
		set_shared(self, false);
	} else if (now - self->last_look >= DAPL_WORKING_GAP) {
		self->spinning_since = now;
	} else if (now - self->spinning_since >= self->spin) {
		yield(evd, now);
		now = self->spinning_since;
	}
	self->last_look = now;
	dapl_unlock(&self->lock);
}

void dapl_yield_after_spin(struct dapl_evd *evd)
{
	struct dapl_yield *self = &evd->yield;

	if (dapl_core_is_shared(evd) || !dapl_trylock(&self->lock))
		return;
	probe(self, dapl_now());
	dapl_unlock(&self->lock);
}
