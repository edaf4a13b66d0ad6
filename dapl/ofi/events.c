/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric's event queues, which tell of its own connections. */
#include "base/log.h"
#include "ofi/ofi.h"

enum {
	MAX_EVENTS = 64, /* in one turn */
	MAX_FALSE_ALARMS = 8,
};

#define PAUSE DAPL_MS

static void on_error(struct ofi_events *events)
{
	struct fi_eq_err_entry error = { 0 };

	if (fi_eq_readerr(events->eq, &error, 0) < 0 || !error.fid ||
	    error.fid->fclass != FI_CLASS_EP)
		return;

	struct ofi_link *link = error.fid->context;
	bool unreachable =
		error.err == EHOSTUNREACH || error.err == ENETUNREACH || error.err == ETIMEDOUT;

	dapl_log(DAPL_LOG_CM, "link %p: fabric error %d", (void *)link, error.err);
	if (link->state != OFI_DIALLING)
		ofi_link_end(link, DAPL_CM_DISCONNECTED);
	else
		ofi_link_end(link, unreachable ? DAPL_CM_UNREACHABLE : DAPL_CM_REFUSED);
}

bool ofi_events_take(struct ofi_events *events)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[sizeof(struct fi_eq_cm_entry) + 256];
	} event;
	uint32_t kind;
	ssize_t size = fi_eq_read(events->eq, &kind, &event, sizeof(event), 0);

	if (events->listener)
		ofi_listener_check(events->listener);
	if (size == -FI_EAVAIL) {
		on_error(events);
		return true;
	}
	if (size < (ssize_t)sizeof(event.entry))
		return false;
	if (kind == FI_CONNREQ) {
		ofi_listener_request(events->listener, &event.entry, size - sizeof(event.entry));
		return true;
	}

	struct ofi_link *link = event.entry.fid->context;

	ofi_queue_heat(events->ia, link->queue);
	if (kind == FI_CONNECTED)
		ofi_socket_limit(link->socket, events->ia->settings.tcp_timeout_ms);
	if (kind == FI_SHUTDOWN) {
		ofi_link_end(link,
			     link->state == OFI_DIALLING ? DAPL_CM_REFUSED : DAPL_CM_DISCONNECTED);
	} else if (kind == FI_CONNECTED && link->state == OFI_DIALLING) {
		link->state = OFI_ASKING;
		ofi_pump(link);
	}
	return true;
}

static bool arm(struct ofi_events *events)
{
	struct fid *fid = &events->eq->fid;
	bool armed = fi_trywait(events->ia->fabric, &fid, 1) == FI_SUCCESS;

	if (events->listener)
		ofi_listener_check(events->listener);
	return armed;
}

static void on_readable(struct dapl_watch *watch, uint32_t ready);

static void on_pause_over(struct dapl_timer *timer)
{
	struct ofi_events *events = container_of(timer, struct ofi_events, pause);

	dapl_watch_change(events->ia->core, &events->watch, EPOLLIN);
}

/*
 * The descriptor can stay readable with nothing to tell: when a caller cannot be accepted for lack
 * of descriptors, and in libfabric 2 whenever data comes. Then look only now and again.
 */
static void note_false_alarm(struct ofi_events *events)
{
	struct dapl_ia *ia = events->ia->core;
	int64_t now = dapl_now();

	if (now - events->last_alarm > 4 * PAUSE)
		events->false_alarms = 0;
	events->last_alarm = now;
	if (++events->false_alarms < MAX_FALSE_ALARMS)
		return;
	dapl_watch_change(ia, &events->watch, 0);
	dapl_timer_set(ia, &events->pause, now + PAUSE, on_pause_over);
}

static void on_more(struct dapl_timer *timer)
{
	on_pause_over(timer);
	on_readable(&container_of(timer, struct ofi_events, pause)->watch, 0);
}

static void on_readable(struct dapl_watch *watch, uint32_t ready)
{
	struct ofi_events *events = container_of(watch, struct ofi_events, watch);
	struct ofi_ia *ia = events->ia;
	bool any = false, armed = false;

	(void)ready;
	ofi_enter(ia);
	for (int i = 0; i < MAX_EVENTS && !armed; i++) {
		if (ofi_events_take(events))
			any = true;
		else
			armed = arm(events);
	}
	ofi_leave(ia);

	if (!armed)
		dapl_timer_set(ia->core, &events->pause, dapl_now() + (any ? 0 : PAUSE), on_more);
	else if (any)
		events->false_alarms = 0;
	else
		note_false_alarm(events);
}

int ofi_events_open(struct ofi_events *events, struct ofi_ia *ia)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_FD };
	int fd = -1;

	events->ia = ia;
	ofi_enter(ia);
	errno = 0;
	int error = ofi_cause(fi_eq_open(ia->fabric, &attr, &events->eq, NULL));
	if (!error)
		error = fi_control(&events->eq->fid, FI_GETWAIT, &fd);
	ofi_leave(ia);

	if (error)
		return error;
	ofi_sockets_seal(fd);
	return dapl_watch_add(ia->core, &events->watch, fd, EPOLLIN, on_readable) == DAT_SUCCESS
		       ? 0
		       : -ENOMEM;
}

void ofi_events_close(struct ofi_events *events)
{
	struct ofi_ia *ia = events->ia;

	if (!events->eq)
		return;
	dapl_watch_cancel(ia->core, &events->watch);
	dapl_timer_cancel(ia->core, &events->pause);
	ofi_enter(ia);

	fi_close(&events->eq->fid);
	ofi_leave(ia);
}
