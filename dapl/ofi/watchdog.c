/* SPDX-License-Identifier: BSD-2-Clause */
/* Breaks a link whose peer is silent while we wait for it. It runs only while there is work. */
#include "base/log.h"
#include "ofi/ofi.h"

enum {
	TICKS = 8, /* in DAPL_TCP_TIMEOUT_MS */
};

static bool is_waiting(const struct ofi_link *link)
{
	return link->state == OFI_OPEN && !link->ended &&
	       (link->done != link->posted || link->busy);
}

static void check(struct ofi_link *link)
{
	/* The first tick may come just after the peer was heard, so it proves nothing. */
	if (++link->silent >= TICKS) {
		dapl_log(DAPL_LOG_CM, "link %p: the peer is silent", (void *)link);
		ofi_link_end(link, DAPL_CM_BROKEN);
	} else if (link->silent > 1) {
		/* A peer that has no receive posted has nothing else to say. */
		ofi_owe(link, OFI_PING);
	}
}

static void on_tick(struct dapl_timer *timer);

static void schedule(struct ofi_ia *ia)
{
	dapl_timer_set(ia->core, &ia->watchdog.tick,
		       dapl_now() + ia->settings.tcp_timeout_ms * DAPL_MS / TICKS, on_tick);
}

static void on_tick(struct dapl_timer *timer)
{
	struct ofi_ia *ia = container_of(timer, struct ofi_ia, watchdog.tick);

	ofi_enter(ia);
	ofi_settle(ia);
	ia->watchdog.running = ia->watchdog.posted;
	ia->watchdog.posted = false;
	dapl_list_for_each(item, &ia->links) {
		struct ofi_link *link = container_of(item, struct ofi_link, link);

		if (is_waiting(link)) {
			ia->watchdog.running = true;
			check(link);
		} else {
			link->silent = 0;
		}
	}
	if (ia->watchdog.running)
		schedule(ia);
	ofi_leave(ia);
}

static void on_start(struct dapl_task *task)
{
	schedule(container_of(task, struct ofi_ia, watchdog.start));
}

void ofi_watchdog_start(struct ofi_ia *ia)
{
	ia->watchdog.running = true;
	dapl_defer(ia->core, &ia->watchdog.start, on_start);
}
