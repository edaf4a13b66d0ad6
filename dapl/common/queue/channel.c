/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion channels: deciding which thread attends to a transport's descriptor.
 *
 * A consumer that waits sleeps on the descriptor itself, and one that polls needs no descriptor;
 * waking the service thread as well would only slow them. But a consumer may stop calling at any
 * moment. So the service thread is in one of three states:
 *
 *   WATCHING  It keeps the channel armed and serves it. When it learns that a consumer has
 *             polled, it goes to TICKING.
 *   TICKING   It only checks, once a tick, that a consumer has polled. If none has, it goes to
 *             WATCHING, or to PARKED if a consumer sleeps on the descriptor.
 *   PARKED    It does nothing until that consumer wakes, and then goes to TICKING.
 *
 * Each check takes the core from a consumer that is polling, so the ticks lengthen.
 *
 * Some consumers poll briefly and then watch their memory, and would lose a tick for each message.
 * Such a one stops polling as soon as the service thread has stood back, leaves a message waiting,
 * and is back as soon as that has been placed. It then has to poll many more times before it is
 * believed again, and more still each time, until it has once kept polling for a few ticks. One
 * that stays away for longer was computing, and is believed at once.
 *
 * Many EVDs can share one channel. If all of their waiters slept on the descriptor, every arrival
 * would wake them all. So only the first, the leader, does. It serves the channel for the others,
 * who sleep until their own EVD has an event, and it hands the lead on when its own wait ends. If
 * it is woken for what another thread is polling for, it leaves the channel to that thread and to
 * the service thread, and sleeps as a dependant.
 */
#include "base/times.h"
#include "common/queue/queue.h"

enum {
	EARLY_TICKS = 2, /* the first may still see the polls that ended the watch */
	MOST_DOUBT = 4096,
};

static dapl_task_fn on_relief;

/* Returns whether there was any left. */
static bool lessen_doubt(struct dapl_channel *channel)
{
	unsigned doubt = dapl_peek(&channel->doubt);

	if (doubt)
		dapl_poke(&channel->doubt, doubt - 1);
	return doubt;
}

DAPL_HOT bool dapl_channel_polled(struct dapl_channel *channel)
{
	/* Testing first keeps the cache line shared among threads that poll. */
	if (likely(dapl_peek(&channel->polled)))
		return true;
	if (lessen_doubt(channel))
		return false;
	dapl_poke(&channel->polled, true);
	/* The service thread may not find out otherwise, since we take each arrival before it runs.
	 */
	if (channel->ops->poll && channel->state == DAPL_CHANNEL_WATCHING && !channel->subscribers)
		dapl_defer(channel->ia, &channel->relief, on_relief);
	return true;
}

static DAPL_COLD void welcome_back(struct dapl_channel *channel)
{
	int64_t since = atomic_exchange(&channel->taken_over, 0);

	if (since && dapl_now() - since > DAPL_LONGEST_SPIN) {
		dapl_poke(&channel->distrust, 0);
		dapl_poke(&channel->doubt, 0);
	}
}

DAPL_HOT void dapl_channel_called(struct dapl_channel *channel)
{
	if (unlikely(dapl_peek(&channel->taken_over)))
		welcome_back(channel);
}

DAPL_HOT bool dapl_channel_is_eager(const struct dapl_channel *channel)
{
	return channel->sleepers || channel->subscribers || channel->dependants;
}

DAPL_HOT bool dapl_channel_is_watched(const struct dapl_channel *channel)
{
	return channel->sleepers || channel->state == DAPL_CHANNEL_WATCHING;
}

/*
 * Whoever serves the channel re-arms it if someone relies on it. Those who start to rely on it say
 * so first and arm second, in sequentially consistent order, so one of the two always arms.
 */
static void arm_if_needed(struct dapl_channel *channel)
{
	if (dapl_channel_is_watched(channel))
		channel->ops->arm(channel, dapl_channel_is_eager(channel));
}

static void start_watching(struct dapl_channel *channel)
{
	if (channel->state != DAPL_CHANNEL_WATCHING) {
		dapl_timer_cancel(channel->ia, &channel->tick);
		dapl_watch_change(channel->ia, &channel->watch, EPOLLIN);
		channel->state = DAPL_CHANNEL_WATCHING;
	}
	arm_if_needed(channel);
}

static void on_tick(struct dapl_timer *timer);

static void set_tick(struct dapl_channel *channel)
{
	int64_t first = channel->ops->tick;
	int64_t length = DAPL_MIN(channel->ticks * first / 4, DAPL_LONGEST_TICK);

	if (++channel->ticks > EARLY_TICKS)
		dapl_poke(&channel->distrust, 0);
	dapl_timer_set(channel->ia, &channel->tick, dapl_now() + DAPL_MAX(length, first), on_tick);
}

static void start_ticking(struct dapl_channel *channel)
{
	channel->state = DAPL_CHANNEL_TICKING;
	channel->ticks = 0;
	dapl_poke(&channel->doubt, 0);
	set_tick(channel);
}

static void on_tick(struct dapl_timer *timer)
{
	struct dapl_channel *channel = container_of(timer, struct dapl_channel, tick);

	if (atomic_exchange(&channel->polled, false)) {
		set_tick(channel);
		return;
	}
	/* Pairs with dapl_channel_leave(): it sees that we park, or we see that it has left. */
	channel->state = DAPL_CHANNEL_PARKED;
	dapl_channel_take_over(channel);
}

void dapl_channel_take_over(struct dapl_channel *channel)
{
	dapl_ia_assert_locked(channel->ia);
	if (channel->state == DAPL_CHANNEL_WATCHING || channel->sleepers)
		return;
	channel->polled = false;
	channel->taken_over = dapl_now();

	bool kept_waiting = channel->ops->serve(channel);

	if (kept_waiting && channel->ticks <= EARLY_TICKS)
		channel->doubt = channel->distrust =
			DAPL_MIN(16 * channel->distrust + 16, MOST_DOUBT);
	start_watching(channel);
}

static void on_unpark(struct dapl_task *task)
{
	struct dapl_channel *channel = container_of(task, struct dapl_channel, unpark);

	if (channel->state == DAPL_CHANNEL_PARKED)
		start_ticking(channel);
}

static void stand_back_if_polled(struct dapl_channel *channel)
{
	if (channel->state == DAPL_CHANNEL_WATCHING &&
	    (atomic_exchange(&channel->polled, false) || channel->sleepers) &&
	    !channel->subscribers) {
		dapl_watch_change(channel->ia, &channel->watch, 0);
		start_ticking(channel);
	}
}

static void on_relief(struct dapl_task *task)
{
	stand_back_if_polled(container_of(task, struct dapl_channel, relief));
}

static void on_readable(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_channel *channel = container_of(watch, struct dapl_channel, watch);

	(void)events;
	/* Otherwise a consumer that is always served before it polls would be doubted for ever. */
	lessen_doubt(channel);
	channel->ops->serve(channel);
	stand_back_if_polled(channel);
	arm_if_needed(channel);
}

DAT_RETURN dapl_channel_init(struct dapl_channel *channel, struct dapl_ia *ia, int fd,
			     const struct dapl_channel_ops *ops)
{
	channel->ia = ia;
	channel->ops = ops;
	dapl_list_init(&channel->waiters);

	DAT_RETURN ret = dapl_watch_add(ia, &channel->watch, fd, EPOLLIN, on_readable);

	if (ret == DAT_SUCCESS)
		start_watching(channel);
	return ret;
}

void dapl_channel_fini(struct dapl_channel *channel)
{
	if (!channel->ia)
		return;
	dapl_watch_cancel(channel->ia, &channel->watch);
	dapl_timer_cancel(channel->ia, &channel->tick);
	dapl_task_cancel(channel->ia, &channel->unpark);
	dapl_task_cancel(channel->ia, &channel->recall);
	dapl_task_cancel(channel->ia, &channel->relief);
}

void dapl_channel_subscribe(struct dapl_channel *channel, int change)
{
	dapl_ia_assert_locked(channel->ia);
	channel->subscribers += change;
	if (change > 0)
		start_watching(channel);
}

static void on_recall(struct dapl_task *task)
{
	struct dapl_channel *channel = container_of(task, struct dapl_channel, recall);

	if (channel->dependants && !channel->sleepers && !channel->polled)
		start_watching(channel);
}

void dapl_channel_depend(struct dapl_channel *channel, bool after_polling)
{
	channel->dependants++;
	if (after_polling) {
		channel->polled = false;
		if (channel->state != DAPL_CHANNEL_WATCHING)
			dapl_defer(channel->ia, &channel->recall, on_recall);
	}
	arm_if_needed(channel);
}

void dapl_channel_enter(struct dapl_channel *channel)
{
	channel->sleepers++;
	/* If `polled` is set again by the time that we wake, another thread is polling. */
	dapl_poke(&channel->polled, !channel->ops->poll);
	channel->ops->arm(channel, true);
}

bool dapl_channel_leave(struct dapl_channel *channel, bool readable)
{
	bool others_poll = dapl_peek(&channel->polled);

	dapl_channel_polled(channel);
	channel->sleepers--;
	if (readable) {
		channel->ops->serve(channel);
		arm_if_needed(channel);
	}
	if (channel->state == DAPL_CHANNEL_PARKED)
		dapl_defer(channel->ia, &channel->unpark, on_unpark);
	return others_poll && channel->ops->poll;
}

bool dapl_channel_join(struct dapl_evd *evd)
{
	struct dapl_channel *channel = evd->channel;

	dapl_lock(&channel->waiters_lock);
	if (!dapl_list_linked(&evd->channel_link))
		dapl_list_append(&channel->waiters, &evd->channel_link);
	bool leads = channel->waiters.next == &evd->channel_link;
	dapl_unlock(&channel->waiters_lock);
	return leads;
}

void dapl_channel_quit(struct dapl_evd *evd)
{
	struct dapl_channel *channel = evd->channel;
	struct dapl_evd *heir = NULL;

	dapl_lock(&channel->waiters_lock);
	bool led = channel->waiters.next == &evd->channel_link;
	dapl_list_remove(&evd->channel_link);
	if (led && !dapl_list_empty(&channel->waiters)) {
		heir = container_of(channel->waiters.next, struct dapl_evd, channel_link);
		heir->wakers++;
	}
	dapl_unlock(&channel->waiters_lock);

	if (heir) {
		dapl_eventfd_set(heir->wake_fd);
		heir->wakers--;
	}
}
