/* SPDX-License-Identifier: BSD-2-Clause */
#include "common/source.h"

/*
 * Whoever serves the source re-arms it if someone relies on it. Those who start to rely on it say
 * so first and arm second, in sequentially consistent order, so one of the two always arms.
 */
static void arm_if_needed(struct dapl_source *source)
{
	bool eager = source->sleepers || source->listeners;

	if (eager || source->state == DAPL_SOURCE_WATCHING)
		source->ops->arm(source, eager);
}

static void start_watching(struct dapl_source *source)
{
	if (source->state != DAPL_SOURCE_WATCHING) {
		dapl_timer_cancel(source->ia, &source->tick);
		dapl_watch_change(source->ia, &source->watch, EPOLLIN);
		source->state = DAPL_SOURCE_WATCHING;
	}
	arm_if_needed(source);
}

static void on_tick(struct dapl_timer *timer);

static void start_ticking(struct dapl_source *source)
{
	source->state = DAPL_SOURCE_TICKING;
	dapl_timer_set(source->ia, &source->tick, dapl_now() + source->ops->tick, on_tick);
}

static void on_tick(struct dapl_timer *timer)
{
	struct dapl_source *source = container_of(timer, struct dapl_source, tick);

	if (atomic_exchange(&source->attended, false)) {
		start_ticking(source);
		return;
	}
	/* Pairs with dapl_source_leave(): it sees that we park, or we see that it has left. */
	source->state = DAPL_SOURCE_PARKED;
	if (!source->sleepers)
		start_watching(source);
}

static void on_unpark(struct dapl_task *task)
{
	struct dapl_source *source = container_of(task, struct dapl_source, unpark);

	if (source->state == DAPL_SOURCE_PARKED)
		start_ticking(source);
}

static void on_readable(struct dapl_watch *watch, uint32_t events)
{
	struct dapl_source *source = container_of(watch, struct dapl_source, watch);
	bool one_sided = source->ops->serve(source);

	(void)events;
	if (atomic_exchange(&source->attended, false) && !one_sided && !source->listeners) {
		dapl_watch_change(source->ia, watch, 0);
		start_ticking(source);
	}
	arm_if_needed(source);
}

DAT_RETURN dapl_source_init(struct dapl_source *source, struct dapl_ia *ia, int fd,
			    const struct dapl_source_ops *ops)
{
	source->ia = ia;
	source->ops = ops;

	DAT_RETURN ret = dapl_watch_add(ia, &source->watch, fd, EPOLLIN, on_readable);

	if (ret == DAT_SUCCESS)
		start_watching(source);
	return ret;
}

void dapl_source_fini(struct dapl_source *source)
{
	if (!source->ia)
		return;
	dapl_watch_cancel(source->ia, &source->watch);
	dapl_timer_cancel(source->ia, &source->tick);
	dapl_task_cancel(source->ia, &source->unpark);
}

void dapl_source_listen(struct dapl_source *source, int change)
{
	source->listeners += change;
	if (change > 0)
		start_watching(source);
}

void dapl_source_enter(struct dapl_source *source)
{
	dapl_source_attend(source);
	source->sleepers++;
	source->ops->arm(source, true);
}

void dapl_source_leave(struct dapl_source *source, bool readable)
{
	dapl_source_attend(source);
	source->sleepers--;
	if (readable) {
		source->ops->serve(source);
		arm_if_needed(source);
	}
	if (source->state == DAPL_SOURCE_PARKED)
		dapl_defer(source->ia, &source->unpark, on_unpark);
}
