/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric's own connections: its event queues, and listeners. Any caller that gives our magic is
 * connected at once; the DAT handshake then runs over the link.
 */
#include "common/log.h"
#include "ofi/ofi.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

enum {
	MAX_EVENTS = 64, /* in one turn */
	MAX_FALSE_ALARMS = 8,
	FIRST_FREE_PORT = 1024,
};

#define PAUSE DAPL_MS

/* Port 0 cannot be asked for, and those just above it need privilege. */
uint16_t ofi_port(DAT_CONN_QUAL qualifier)
{
	return dapl_qualifier_port(qualifier < FIRST_FREE_PORT ? qualifier + UINT16_MAX + 1
							       : qualifier);
}

static void on_request(struct ofi_events *events, const struct fi_eq_cm_entry *entry, size_t size)
{
	struct ofi_ia *ia = events->ia;
	struct ofi_link *link = NULL;

	if (size != OFI_MAGIC_SIZE || memcmp(entry->data, OFI_MAGIC, size) != 0) {
		dapl_log(DAPL_LOG_CM, "refused a caller of another protocol or version");
		fi_reject(events->listener, entry->info->handle, NULL, 0);
	} else if (ofi_link_new(ia, entry->info, &link) == 0) {
		link->state = OFI_GREETING;
		ofi_link_limit(link, ia->core->settings.hello_timeout_ms);
		if (fi_accept(link->fid, NULL, 0))
			ofi_link_end(link, DAPL_CM_BROKEN);
	}
	ia->library->freeinfo(entry->info);
}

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

/* False if there was no event. */
static bool take_event(struct ofi_events *events)
{
	union {
		struct fi_eq_cm_entry entry;
		char room[sizeof(struct fi_eq_cm_entry) + 256];
	} event;
	uint32_t kind;
	ssize_t size = fi_eq_read(events->eq, &kind, &event, sizeof(event), 0);

	if (size == -FI_EAVAIL) {
		on_error(events);
		return true;
	}
	if (size < (ssize_t)sizeof(event.entry))
		return false;
	if (kind == FI_CONNREQ) {
		on_request(events, &event.entry, size - sizeof(event.entry));
		return true;
	}

	struct ofi_link *link = event.entry.fid->context;

	if (kind == FI_SHUTDOWN) {
		ofi_link_end(link,
			     link->state == OFI_DIALLING ? DAPL_CM_REFUSED : DAPL_CM_DISCONNECTED);
	} else if (kind == FI_CONNECTED && link->state == OFI_DIALLING) {
		link->state = OFI_ASKING;
		ofi_pump(link);
	}
	return true;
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
	struct fid *fid = &events->eq->fid;
	bool any = false, armed = false;

	(void)ready;
	ofi_enter(ia);
	for (int i = 0; i < MAX_EVENTS && !armed; i++) {
		if (take_event(events))
			any = true;
		else
			armed = fi_trywait(ia->fabric, &fid, 1) == FI_SUCCESS;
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
	int error = fi_eq_open(ia->fabric, &attr, &events->eq, NULL);
	if (!error)
		error = fi_control(&events->eq->fid, FI_GETWAIT, &fd);
	ofi_leave(ia);

	if (!error &&
	    dapl_watch_add(ia->core, &events->watch, fd, EPOLLIN, on_readable) != DAT_SUCCESS)
		error = -ENOMEM;
	return error;
}

void ofi_events_close(struct ofi_events *events)
{
	struct ofi_ia *ia = events->ia;

	if (!events->eq)
		return;
	dapl_watch_cancel(ia->core, &events->watch);
	dapl_timer_cancel(ia->core, &events->pause);
	ofi_enter(ia);
	if (events->listener)
		fi_close(&events->listener->fid);
	fi_close(&events->eq->fid);
	ofi_leave(ia);
}

static int start_listening(struct ofi_events *events, DAT_CONN_QUAL qualifier)
{
	struct ofi_ia *ia = events->ia;
	union dapl_address address = ia->core->address;
	struct fi_info info = *ia->info;

	dapl_address_set_port(&address, ofi_port(qualifier));
	info.src_addr = &address;
	info.next = NULL;

	ofi_enter(ia);
	int error = fi_passive_ep(ia->fabric, &info, &events->listener, NULL);
	if (!error)
		error = fi_pep_bind(events->listener, &events->eq->fid, 0);
	if (!error)
		error = fi_listen(events->listener);
	ofi_leave(ia);
	return error;
}

/* Each listener has its own queue, so that its half-made connections go when it does. */
DAT_RETURN ofi_listen(struct dapl_sp *sp)
{
	struct ofi_events *events = calloc(1, sizeof(*events));

	if (!events)
		return DAPL_NO_MEMORY;

	int error = ofi_events_open(events, ofi_ia(sp->obj.ia));

	if (!error)
		error = start_listening(events, sp->qualifier);
	sp->cm = events;
	if (!error)
		return DAT_SUCCESS;
	ofi_unlisten(sp);
	return error == -FI_EADDRINUSE
		       ? DAT_CONN_QUAL_IN_USE
		       : dapl_errno_status(-error, "fi_listen", DAT_RESOURCE_DEVICE);
}

void ofi_unlisten(struct dapl_sp *sp)
{
	ofi_events_close(sp->cm);
	free(sp->cm);
	sp->cm = NULL;
}
